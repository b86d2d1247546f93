"""The registry of methods, with each method's label, plot style and default hyperparameters."""

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from math import ceil
from numbers import Real
from typing import Any

import numpy as np

from gdlab_runtime import context
from gdlab_runtime.api.my_work import load_answer
from gdlab_runtime.execution.harness import capture_failure
from gdlab_runtime.introspection import get_signature
from gdlab_runtime.notebook import cells

from . import style
from .baselines import lbfgs, newton
from .optima import optimum
from .protocols import Objective, Solver
from .style import ADAPTIVE, CURVATURE, DETERMINISTIC, STOCHASTIC, CurveStyle

_SETTING_TIMEOUT_SECONDS = 0.5
# The notation that the notebooks use for each hyperparameter.
_SYMBOLS = {
    "step": "γ",
    "steps": "γ",
    "momentum": "β",
    "momenta": "β",
    "beta1": "β₁",
    "beta2": "β₂",
    "rho": "ρ",
    "epsilon": "ε",
    "n_inner": "epoch",
    "idx_samples": "samples",
    "batch_size": "batch",
}


@dataclass(frozen=True)
class RunParameters:
    """The parameters of a run. A setting that is a function is called with this object."""

    model: Objective
    n_passes: int
    seed: int

    @property
    def n_updates(self) -> int:
        """The number of single-sample updates in the budget."""
        return self.n_passes * self.model.n_samples

    def draw(self, n_choices: int) -> np.ndarray:
        """Return uniform random indices below `n_choices`, drawn with replacement.

        There are `n_choices` indices for each pass. Runs with the same `seed` get the same indices.
        """
        # Independent of the random stream that simulated the data with the same seed.
        rng = np.random.default_rng([self.seed, 1])
        return rng.integers(n_choices, size=self.n_passes * n_choices)


@dataclass(frozen=True)
class DerivedHyperparameter:
    """A setting computed from `RunParameters`. `description` is its caption text, if any."""

    description: str
    function: Callable[[RunParameters], Any]

    def __call__(self, job: RunParameters) -> Any:
        return self.function(job)


class Method:
    """A solver (a function, or the name of a student's answer) with its default `settings`."""

    def __init__(
        self, label: str, style: CurveStyle, solver: str | Solver, /, **settings: Any
    ) -> None:
        self.label, self.style, self.solver, self.settings = label, style, solver, settings

    def create_iterator(
        self, model: Objective, w0: np.ndarray, n_passes: float, seed: int = 0, /, **overrides: Any
    ) -> Iterator[np.ndarray]:
        """Return the solver's iterates on `model`, with settings sized for `n_passes`.

        `overrides` replace the default settings of the same name.
        """
        job = RunParameters(model, ceil(n_passes), seed)
        settings = {
            name: value(job) if callable(value) else value
            for name, value in (self.settings | overrides).items()
        }
        if isinstance(self.solver, str):
            return _call_answer(self.solver, model, w0, settings)
        return self.solver(model, w0, **settings)

    def describe(self, job: RunParameters, overrides: dict[str, Any]) -> str:
        """Return the caption text of the settings for `job`, with `overrides` applied."""
        settings = self.settings | overrides
        descriptions = [_describe_setting(name, value, job) for name, value in settings.items()]
        if self.solver is newton:
            descriptions.append("d + 1 passes a step")
        return ", ".join(filter(None, descriptions))


def _describe_setting(name: str, value: Any, job: RunParameters) -> str:
    if isinstance(value, DerivedHyperparameter):
        return value.description
    if callable(value):
        # Ignore an error or timeout in `value(job)`: running the method reports it.
        with capture_failure(_SETTING_TIMEOUT_SECONDS):
            value = value(job)
    return f"{_SYMBOLS.get(name, name)} = {_format_setting_value(value)}"


def _format_setting_value(value: Any) -> str:
    if isinstance(value, str | bool):
        return str(value)
    if isinstance(value, Real):
        return f"{float(value):.3g}".replace("e-0", "e-")
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size:
        first, last = value.flat[0], value.flat[-1]
        return f"{first:.3g}" if (value == first).all() else f"{first:.3g} … {last:.3g}"
    return "a given rule" if callable(value) else "given values"


def _call_answer(
    name: str, model: Objective, w0: np.ndarray, settings: dict[str, Any]
) -> Iterator[np.ndarray]:
    """Call the student's solver `name`, matching `settings` to its parameters.

    A key of `settings` may be a parameter name from the student's signature or from the stub's.
    """
    solver = load_answer(name)
    parameters = list(get_signature(solver).parameters.values())[2:]
    if settings.keys() <= {p.name for p in parameters if p.kind is not p.POSITIONAL_ONLY}:
        return solver(model, w0, **settings)
    # The student renamed a parameter. Match by position, as the checks do.
    declared_names = _get_declared_parameters(name)
    positional_names = list(takewhile(settings.__contains__, declared_names))
    student_names = dict(zip(declared_names, (parameter.name for parameter in parameters)))
    keyword_names = [key for key in settings if key not in positional_names]
    keyword_settings = {student_names.get(key, key): settings[key] for key in keyword_names}
    return solver(model, w0, *(settings[key] for key in positional_names), **keyword_settings)


def _get_declared_parameters(name: str) -> list[str]:
    """Return the names of the parameters after w0 that the course declares for solver `name`."""
    for label, method in METHODS.items():
        if method.solver == name and label not in STUDENT_METHODS:
            return list(method.settings)
    manifest = context.get_context().reference_data.manifest
    stub_source = (
        manifest.notebooks[manifest.exercises[name].notebook_name].cell_sources[name]
        if name in manifest.function_names
        else ""
    )
    for statement in cells.parse_cell(stub_source):
        if isinstance(statement, ast.FunctionDef) and statement.name == name:
            return [argument.arg for argument in statement.args.args[2:]]
    return []


def _make_stochastic_step(divisor: int) -> DerivedHyperparameter:
    """Return the step size 1 / (`divisor` · L_max) as a setting."""
    description = "1/L_max" if divisor == 1 else f"1/({divisor} L_max)"
    return DerivedHyperparameter(
        f"γ = {description}", lambda job: 1 / divisor / job.model.lip_max()
    )


def _make_cyclic_coordinates(job: RunParameters) -> np.ndarray:
    return np.tile(np.arange(job.model.n_features), job.n_passes)


def _compute_convex_momenta(job: RunParameters) -> np.ndarray:
    return np.fromiter(islice(load_answer("convex_momenta")(), job.n_passes), float)


def _compute_tuned_momenta(job: RunParameters) -> np.ndarray:
    momentum = load_answer("strongly_convex_momentum")(job.model.lip(), optimum(job.model).mu)
    return np.full(job.n_passes, momentum)


def _run_averaged_sgd(
    model: Objective, w0: np.ndarray, idx_samples: Iterable[int], steps: Iterable[float]
) -> Iterator[np.ndarray]:
    return load_answer("average")(load_answer("sgd")(model, w0, idx_samples, steps))


_DEFAULT_STEP = DerivedHyperparameter("γ = 1/L", lambda job: 1 / job.model.lip())
_RANDOM_SAMPLES = DerivedHyperparameter("", lambda job: job.draw(job.model.n_samples))
_SGD_SETTINGS = {
    "idx_samples": _RANDOM_SAMPLES,
    "steps": DerivedHyperparameter(
        "γ = 1/(4 L_max)", lambda job: np.full(job.n_updates, 0.25 / job.model.lip_max())
    ),
}
_ADAM_SETTINGS = {"step": 0.1, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}

METHODS = {
    "gd": Method("GD", CurveStyle(style.BLUE, DETERMINISTIC), "gd", step=_DEFAULT_STEP),
    "heavy_ball": Method(
        "Heavy ball",
        CurveStyle(style.BROWN, DETERMINISTIC),
        "heavy_ball",
        step=_DEFAULT_STEP,
        momentum=0.7,
    ),
    "agd": Method(
        "AGD",
        CurveStyle(style.RED, DETERMINISTIC),
        "agd",
        step=_DEFAULT_STEP,
        momenta=DerivedHyperparameter("convex momenta", _compute_convex_momenta),
    ),
    "agd_tuned": Method(
        "AGD, tuned",
        CurveStyle(style.PURPLE, DETERMINISTIC),
        "agd",
        step=_DEFAULT_STEP,
        momenta=DerivedHyperparameter("β from the true μ", _compute_tuned_momenta),
    ),
    "cgd": Method(
        "CGD",
        CurveStyle(style.SKY, DETERMINISTIC),
        "cgd",
        coordinates=DerivedHyperparameter("γ = 1/L_j, in turn", _make_cyclic_coordinates),
    ),
    "sgd": Method("SGD", CurveStyle(style.ORANGE, STOCHASTIC), "sgd", **_SGD_SETTINGS),
    "sgd_averaged": Method(
        "Averaged SGD", CurveStyle(style.MOSS, STOCHASTIC), _run_averaged_sgd, **_SGD_SETTINGS
    ),
    "sag": Method(
        "SAG",
        CurveStyle(style.MAGENTA, STOCHASTIC),
        "sag",
        idx_samples=_RANDOM_SAMPLES,
        step=_make_stochastic_step(1),
    ),
    "saga": Method(
        "SAGA",
        CurveStyle(style.GREEN, STOCHASTIC),
        "saga",
        idx_samples=_RANDOM_SAMPLES,
        step=_make_stochastic_step(3),
    ),
    "svrg": Method(
        "SVRG",
        CurveStyle(style.LILAC, STOCHASTIC),
        "svrg",
        idx_samples=_RANDOM_SAMPLES,
        step=_make_stochastic_step(1),
        n_inner=DerivedHyperparameter("n updates an epoch", lambda job: job.model.n_samples),
    ),
    "adagrad": Method(
        "Adagrad", CurveStyle(style.PINK, ADAPTIVE), "adagrad", step=0.1, epsilon=1e-8
    ),
    "adagrad_sto": Method(
        "Stochastic Adagrad",
        CurveStyle(style.MUSTARD, ADAPTIVE),
        "adagrad_sto",
        idx_samples=_RANDOM_SAMPLES,
        step=0.1,
        epsilon=1e-8,
    ),
    "rmsprop": Method(
        "RMSProp", CurveStyle(style.PINE, ADAPTIVE), "rmsprop", step=0.01, rho=0.9, epsilon=1e-8
    ),
    "adadelta": Method(
        "Adadelta", CurveStyle(style.SALMON, ADAPTIVE), "adadelta", rho=0.95, epsilon=1e-3
    ),
    "adam": Method("Adam", CurveStyle(style.PLUM, ADAPTIVE), "adam", **_ADAM_SETTINGS),
    "adamax": Method("Adamax", CurveStyle(style.FOREST, ADAPTIVE), "adamax", **_ADAM_SETTINGS),
    "lbfgs": Method(
        "L-BFGS",
        CurveStyle(style.GREY, CURVATURE),
        lbfgs,
        max_passes=DerivedHyperparameter("", lambda job: job.n_passes),
    ),
    "newton": Method("Newton", CurveStyle(style.CRIMSON, CURVATURE), newton),
}


def parse_settings(raw_settings: dict[str, float | str]) -> dict[str, Any]:
    """Convert a key file's settings: numbers, or expressions in `model`, `job` and `np`."""

    def parse_formula(name: str, text: str) -> DerivedHyperparameter:
        return DerivedHyperparameter(
            f"{name} = {text}", lambda job: eval(text, {"model": job.model, "job": job, "np": np})
        )

    return {
        key: parse_formula(key, value) if isinstance(value, str) else value
        for key, value in raw_settings.items()
    }


# The methods that the instructor defines in the `[method]` tables of key files. They are also in
# METHODS.
INSTRUCTOR_METHODS = {
    name: Method(
        entry["label"],
        style.get_instructor_method_style(index),
        name,
        **parse_settings(entry["settings"]),
    )
    for index, (name, entry) in enumerate(context.get_context().reference_data.methods.items())
}
METHODS |= INSTRUCTOR_METHODS

# The methods that the student registers with `add_method`, by label. They are also in METHODS.
STUDENT_METHODS: dict[str, Method] = {}


def add_method(label: str, solver: str | Solver, /, **settings: Any) -> None:
    """Register `solver(model, w0, **settings)` for `run`, `compare`, `race` and `playground`.

    Args:
        label: the name in `run` and in figures. Reusing a label replaces its method.
        solver: a generator function, or the name of one of your answers, such as "heavy_ball".
        settings: its arguments after w0, by name and in any order. A value may be a function of the
            `RunParameters`: `step=lambda job: 1 / job.model.lip()`.
    """
    if label in METHODS and label not in STUDENT_METHODS:
        raise ValueError(f"label {label!r} is one of the course's methods. Choose another label")
    if not isinstance(solver, str) and not callable(solver):
        raise ValueError(f"solver must be the function itself, not called, but it is {solver!r}")
    method_style = (
        STUDENT_METHODS[label].style
        if label in STUDENT_METHODS
        else style.get_student_method_style(len(STUDENT_METHODS))
    )
    METHODS[label] = STUDENT_METHODS[label] = Method(label, method_style, solver, **settings)
