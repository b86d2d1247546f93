"""Runs methods on models. Falls back to a recording if a student's answer is missing or fails."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from math import ceil
from typing import Any
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike

from gdlab_runtime import context
from gdlab_runtime.api.failing_answers import track_failing_answers
from gdlab_runtime.display.status import show_progress_bar
from gdlab_runtime.exceptions import LabError, LabWarning, NotWrittenError
from gdlab_runtime.execution.harness import ExecutionFailure, capture_failure, try_call

from .inspection import Inspector
from .methods import METHODS, STUDENT_METHODS, Method, RunParameters
from .models import MiniBatch, validate_shape
from .optima import find_optimal_value
from .protocols import DataModel, Objective
from .recordings import RecordingKey, find_recording, make_recording_key, record_result
from .style import BOUND, CurveStyle

ROUNDING_ERROR = 1e-14  # A gap below this is floating-point noise.
_NEGATIVE_GAP_TOLERANCE = 1e-11  # Relative to the magnitude of the objective.
_MAX_RECORD_COUNT = 300
_CURVE_TIMEOUT_SECONDS = 15


@dataclass
class Curve:
    """Values `y` against `x`. Both are empty if the computation failed and has no recording."""

    label: str
    x: np.ndarray
    y: np.ndarray
    style: CurveStyle | None = None
    band: np.ndarray | None = None  # The minimum and the maximum of y over several seeds.
    recorded: bool = False
    diverged: bool = False
    note: str = ""  # The reason why the student's code did not produce the curve.
    failing_answers: tuple[str, ...] = ()  # The curve's dependencies that fail their checks.

    @property
    def qualifier(self) -> str:
        """Text to display with the label if the curve is recorded or uses a failing answer."""
        if self.recorded:
            return "recorded"
        if len(self.failing_answers) > 1:
            return f"your {' and '.join(self.failing_answers)} fail their checks"
        return f"your {self.failing_answers[0]} fails its check" if self.failing_answers else ""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.label!r}, {len(self.x)} points) {self.note}".strip()


@dataclass(repr=False)
class Trace(Curve):
    """The history of a run: the `gaps` f(w) - f* and the `objectives` f(w), against `passes`.

    `least` is f*. If it is unknown, `least` and the gaps are NaN, and `y` contains the objectives.
    """

    least: float = np.nan
    budget: float = np.nan  # The run's `n_passes`, which may exceed `passes[-1]`.
    spacing: float = np.inf  # Passes between two records, unless one iteration costs more.
    settings: str = ""  # Caption text, such as "γ = 1/L, β = 0.7".
    has_custom_label: bool = False  # If False, a figure lists the settings in its caption.

    @property
    def has_gaps(self) -> bool:
        return not np.isnan(self.least)

    @property
    def passes(self) -> np.ndarray:
        return self.x

    @property
    def gaps(self) -> np.ndarray:
        return self.y if self.has_gaps else np.full_like(self.y, np.nan)

    @property
    def objectives(self) -> np.ndarray:
        return self.y + self.least if self.has_gaps else self.y

    @property
    def final_gap(self) -> float:
        """The last gap: infinite if the run diverged, and NaN if there was no run or no f*."""
        return np.inf if self.diverged else float(self.gaps[-1]) if len(self.y) else np.nan


def make_step_curve(
    passes: ArrayLike, values: ArrayLike, budget: float, spacing: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices of a line that stays constant during each expensive iteration.

    Args:
        passes: the cost at which each value was recorded.
        values: the recorded values. Several rows are allowed, as for a band.
        budget: the number of passes up to which the last value is extended.
        spacing: the usual passes between two records. An interval over 1.5 × `spacing` is
            drawn as a horizontal segment followed by a vertical one.
    """
    x, y = np.asarray(passes, dtype=float), np.asarray(values, dtype=float)
    (step_indices,) = np.nonzero(np.diff(x) > 1.5 * spacing)
    x = np.insert(x, step_indices + 1, x[step_indices + 1])
    y = np.insert(y, step_indices + 1, y[..., step_indices], axis=-1)
    if len(x) and budget > x[-1]:
        x, y = np.append(x, budget), np.concatenate([y, y[..., -1:]], axis=-1)
    return x, y


def has_negative_gap(gaps: np.ndarray | float, least: float, initial_objective: float) -> bool:
    """Return whether any of `gaps` is below 0 by more than the objective's rounding error."""
    scale = max(abs(least), abs(initial_objective))
    return bool(np.any(gaps < -_NEGATIVE_GAP_TOLERANCE * scale))


def run(
    method: str,
    model: DataModel,
    n_passes: float = 50,
    label: str | None = None,
    *,
    w0: ArrayLike | None = None,
    least: float | None = None,
    seed: int = 0,
    n_seeds: int = 1,
    batch_size: int | None = None,
    per_pass: float | None = None,
    show_progress: bool = True,
    **settings: Any,
) -> Trace:
    """Run one of your methods, as in `run("gd", model, step=0.1)`.

    Args:
        method: a method name, such as "gd" or "saga", or a label given to `add_method`.
        model: the problem.
        n_passes: the budget, in passes over the data.
        label: the label in figures. It should state the relevant settings.
        w0: the initial point. By default it is 0, or the model's `start(seed)` if it has one.
        least: f*, if you know it. By default it is the model's `least()`, or is computed. Where it
            is not known, or is given as NaN, the trace contains the loss and no gap.
        seed: the seed for the samples of a stochastic method.
        n_seeds: the trace is the median of this many runs, with a min-max band.
        batch_size: if given, `grad` uses a random mini-batch of this size.
        per_pass: the number of records per pass.
        show_progress: whether a long run shows a progress bar.
        settings: hyperparameters that override the defaults of `method`.
    """
    registered_method = _get_method(method, settings)
    has_custom_label, label = bool(label), label or registered_method.label
    if not 0 < n_passes < np.inf or n_seeds < 1:
        raise ValueError(f"n_passes and n_seeds must be positive, not {n_passes} and {n_seeds}")
    seeds = range(seed, seed + n_seeds)
    initial_points = [_get_initial_point(model, w0, run_seed) for run_seed in seeds]
    run_models: list[Any] = [
        MiniBatch(model, batch_size, rng=run_seed) if batch_size else model for run_seed in seeds
    ]
    per_pass = per_pass or 1 / ceil(n_passes / _MAX_RECORD_COUNT)
    # A callable setting has no fingerprint, so the key includes the label to distinguish such runs.
    name = " ".join([method, *settings, label if any(map(callable, settings.values())) else ""])
    inputs = n_passes, seed, n_seeds, batch_size or 0, per_pass, *settings.values()
    name += (" w0" if w0 is not None else "") + (" least" if least is not None else "")

    def compute_curve_fields() -> dict[str, Any]:
        optimal_value = find_optimal_value(model) if least is None else least
        with show_progress_bar(label, n_seeds * n_passes, show_progress) as advance_progress:
            inspectors = [
                _ReportingInspector(run_model, n_passes, per_pass, advance_progress)
                for run_model in run_models
            ]
            for inspector, run_seed, initial_point in zip(inspectors, seeds, initial_points):
                solver = _make_solver(registered_method, n_passes, run_seed, settings)
                inspector.run(solver, initial_point)
        optimal_value = _validate_optimal_value(optimal_value, inspectors)
        return _aggregate_runs(inspectors, optimal_value, n_passes)

    # The defaults passed to `add_method` are in the notebook, where a student can edit them, so
    # they are part of the key.
    defaults = registered_method.settings.values() if method in STUDENT_METHODS else []
    key = make_recording_key(name.strip(), model, *inputs, w0, least, *defaults)
    values, provenance = _compute_or_load_recording(
        label, key, compute_curve_fields, [registered_method.solver, model, *settings.values()]
    )
    overrides = settings | ({"batch_size": batch_size} if batch_size else {})
    return Trace(
        label,
        values["x"],
        values["y"],
        registered_method.style,
        values.get("band"),
        diverged=bool(values.get("diverged")),
        least=float(values.get("least", np.nan)),
        budget=n_passes,
        spacing=max(1, 1 / per_pass),
        settings=registered_method.describe(RunParameters(model, ceil(n_passes), seed), overrides),
        has_custom_label=has_custom_label,
        **provenance,
    )


def compare(
    model: DataModel, methods: Iterable[str] = METHODS, n_passes: float = 50, **options: Any
) -> list[Trace]:
    """Call `run` for each of `methods` on `model`. A plot of the traces lists their settings.

    Args:
        model: the problem.
        methods: the method names. The default is all registered methods.
        n_passes: the budget of each run, in passes over the data.
        options: passed on to `run`, such as `n_seeds=3`.
    """
    return [run(method, model, n_passes, **options) for method in methods]


def curve(
    label: str,
    x: ArrayLike,
    function: Callable[..., ArrayLike],
    *inputs: Any,
    like: str = "",
    n_seeds: int = 1,
) -> Curve:
    """Evaluate `function`, which may call your answers, and return a curve for `plot_curves`.

    Args:
        label: the label in the figure.
        x: the points at which `function` is evaluated.
        function: called as `function(x, *inputs)`. It returns one value per point.
        inputs: the additional arguments of `function`.
        like: a method's name, or "theory", whose style the curve takes.
        n_seeds: if above 1, `function` also takes `seed=`, and the curve is the median over seeds.
    """
    style = BOUND if like == "theory" else _get_method(like, {}).style if like else None
    points = np.asarray(x)

    def evaluate_function(**seed: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            y = np.asarray(function(points, *inputs, **seed), dtype=float)
        if y.shape != points.shape:
            raise LabError(f"Expected values of shape {points.shape}, got {y.shape}.")
        return y

    def compute_curve_fields() -> dict[str, Any]:
        if n_seeds == 1:
            return {"x": points, "y": evaluate_function()}
        values_by_seed = np.array([evaluate_function(seed=seed) for seed in range(n_seeds)])
        return {"x": points} | _aggregate_seeds(values_by_seed)

    name = label if n_seeds == 1 else f"{label}, {n_seeds} seeds"
    key = make_recording_key(name, points, *inputs)
    values, provenance = _compute_or_load_recording(
        label, key, compute_curve_fields, [function, *inputs], _CURVE_TIMEOUT_SECONDS
    )
    return Curve(label, values["x"], values["y"], style, values.get("band"), **provenance)


@contextmanager
def kindly() -> Iterator[None]:
    """Print one line instead of a traceback if an answer in the block is missing or fails."""
    with capture_failure(_CURVE_TIMEOUT_SECONDS) as failures:
        yield
    for failure in failures:
        _raise_if_recording(failure)
        print(failure.describe())


def _raise_if_recording(failure: ExecutionFailure) -> None:
    """Re-raise `failure` during a release, unless it is caused by a dropped exercise."""
    is_recording = context.get_context().recorded_entries is not None
    if is_recording and not isinstance(failure.error, NotWrittenError):
        raise failure.error


class _ReportingInspector(Inspector):
    """An inspector that reports each record to a progress bar."""

    def __init__(
        self,
        model: Objective,
        n_passes: float,
        per_pass: float,
        advance_progress: Callable[[float], None],
    ) -> None:
        super().__init__(model, n_passes, per_pass=per_pass)
        self._advance_progress = advance_progress

    def __call__(self, w: np.ndarray) -> None:
        previous_passes = self.passes[-1] if self.passes else 0
        super().__call__(w)
        self._advance_progress(self.passes[-1] - previous_passes)


def _get_method(name: str, settings: dict[str, Any]) -> Method:
    """Return the method `name`. Raise `LabError` if it or a key of `settings` is unknown."""
    if name not in METHODS:
        raise LabError(
            f"Unknown method {name!r}. Available methods: {', '.join(METHODS)}. "
            "Register your own with `add_method`."
        )
    method = METHODS[name]
    if isinstance(method.solver, str) and (unknown := settings.keys() - method.settings.keys()):
        raise LabError(
            f"{name} has no setting `{min(unknown)}`. It takes: {', '.join(method.settings)}."
        )
    return method


def _get_initial_point(model: Objective, w0: ArrayLike | None, seed: int) -> np.ndarray:
    """Return a validated copy of `w0` or, if it is None, the default initial point of `model`."""
    if w0 is None:
        return model.start(seed) if hasattr(model, "start") else np.zeros(model.n_features)
    initial_point = np.array(w0, dtype=float)
    validate_shape("w0", initial_point, model.n_features)
    if not np.isfinite(initial_point).all():
        raise ValueError("w0 contains NaN or infinity")
    return initial_point


def _make_solver(
    method: Method, n_passes: float, seed: int, settings: dict[str, Any]
) -> Callable[..., Any]:
    """Return `method` as a solver of (model, w0) that raises `LabError` if it yields nothing."""

    def start_solver(model: Any, w0: np.ndarray) -> Any:
        iterates = method.create_iterator(model, w0, n_passes, seed, **settings)
        if not isinstance(iterates, Iterator):
            return iterates  # `Inspector.run` raises `SolverError` for a non-iterator.
        first = list(islice(iterates, 1))
        if not first:
            raise LabError("The solver ended without yielding an iterate.")
        return chain(first, iterates)

    return start_solver


def _validate_optimal_value(least: float, inspectors: list[_ReportingInspector]) -> float:
    """Return `least`. If a run reached a lower objective, warn and return NaN instead."""
    min_objective = min(min(inspector.objectives) for inspector in inspectors)
    if not has_negative_gap(min_objective - least, least, inspectors[0].objectives[0]):
        return least
    message = (
        f"A run reached {min_objective:.6g}, "
        f"which is {least - min_objective:.3g} below f* = {least:.6g}."
    )
    if context.get_context().recorded_entries is not None:
        raise LabError(message)
    warn(f"{message} The trace contains the loss instead of the gap.", LabWarning, stacklevel=1)
    return np.nan


def _aggregate_runs(runs: list[_ReportingInspector], least: float, budget: float) -> dict[str, Any]:
    """Return the median over `runs` of the gap or, if `least` is NaN, of the objective."""
    passes = np.unique(np.concatenate([run.passes for run in runs]))
    passes = passes[passes <= min(run.passes[-1] if run.diverged else budget for run in runs)]
    if len(passes) == 1:  # No iteration fits in the budget: extend the initial value to its end.
        passes = np.array([0, budget])
    # An iteration's cost can differ between seeds, so take each run's latest record at each cost.
    values_by_seed = np.array(
        [np.take(run.objectives, np.searchsorted(run.passes, passes, "right") - 1) for run in runs]
    )
    if not np.isnan(least):
        values_by_seed -= least
    values_by_seed[np.isnan(values_by_seed)] = np.inf
    values = {"x": passes} | _aggregate_seeds(values_by_seed)
    return values | {"least": least, "diverged": any(run.diverged for run in runs)}


def _aggregate_seeds(values_by_seed: np.ndarray) -> dict[str, Any]:
    """Return the median `y` of `values_by_seed` and, for several seeds, the min-max `band`."""
    if len(values_by_seed) == 1:
        return {"y": values_by_seed[0]}
    band = np.array([values_by_seed.min(axis=0), values_by_seed.max(axis=0)])
    return {"y": np.median(values_by_seed, axis=0), "band": band}


def _compute_or_load_recording(
    subject: str,
    key: RecordingKey,
    compute_curve_fields: Callable[[], dict[str, Any]],
    sources: list[Any],
    timeout_seconds: float | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Call `compute_curve_fields`, and fall back to the recording under `key` if it fails.

    Returns the values, and the `Curve` fields that describe their origin.

    Args:
        subject: the name of the curve in an error message.
        key: the key under which a release records the values.
        compute_curve_fields: returns the values, by name.
        sources: the functions and models that `compute_curve_fields` uses. They are searched for
            failing answers.
        timeout_seconds: the CPU time limit of `compute_curve_fields`, or None for no limit.
    """
    with track_failing_answers(sources) as failing_answers:
        values = try_call(compute_curve_fields, timeout_seconds)
    if isinstance(values, ExecutionFailure):
        _raise_if_recording(values)
        recording = find_recording(key)
        provenance = {"recorded": recording is not None, "note": values.describe(subject)}
        return recording or {"x": np.empty(0), "y": np.empty(0)}, provenance
    record_result(key, 4, **values)
    return values, {"failing_answers": tuple(failing_answers)}
