"""The race: compares the methods on the 50-feature problem, computing one new curve per frame."""

from collections import OrderedDict
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from ipywidgets import Checkbox

from gdlab_runtime.api.my_work import load_answer

from ..inspection import Inspector
from ..methods import INSTRUCTOR_METHODS, METHODS, STUDENT_METHODS, Method
from ..optima import find_optimum
from ..problems import make_problem
from ..protocols import Objective
from ..runs import ROUNDING_ERROR, make_step_curve
from ..widgets import AnswerRunner, ControlValues, Explorer, Panel, Scene, SceneText
from ..widgets.controls import make_dropdown, make_selector
from ..widgets.runner import LOAD_TIMEOUT_SECONDS

_PASS_COUNT, _CURVE_CACHE_SIZE, _PROBLEM_CACHE_SIZE = 30, 200, 12
_DEFAULT_METHODS = "gd", "agd", "cgd", "sgd", "saga", "adam", "lbfgs"
_MODEL_KINDS = {"logistic": "logistic", "least squares": "linear"}
# The answers that a curve may depend on, in addition to its method's solver.
_DEPENDENCIES = (
    *("sgd", "average", "convex_momenta", "strongly_convex_momentum"),
    *(f"logistic_{name}" for name in ("loss", "grad", "grad_i", "grad_coordinate", "hessian")),
)


class _RunHistory(NamedTuple):
    passes: list[float]
    objectives: np.ndarray
    diverged: bool


def race() -> Explorer:
    """Compare your solvers. Each curve is displayed as soon as it is computed, and is cached."""
    method_names = list(METHODS)
    curves: OrderedDict[object, tuple[_RunHistory | None, list[str]]] = OrderedDict()

    @lru_cache(_PROBLEM_CACHE_SIZE)
    def build_problem(
        kind: str, corr: float, ridge: float, answers: object
    ) -> tuple[Objective, float]:
        """Return the model and its optimal value. `answers` only serves as a cache key."""
        model = make_problem(kind, corr=corr, strength=ridge)
        return model, find_optimum(model).value

    def draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
        if runner.has_namespace_changed():  # An answer may call a redefined function.
            curves.clear()
            build_problem.cache_clear()
        scene, kind = Scene(400), values.model
        call = partial(runner.call_function, scene.notes)
        answers = call("Your work", _load_dependencies, LOAD_TIMEOUT_SECONDS)
        parameters = values.corr, values.ridge, answers
        problem = call("The model", partial(build_problem, kind, *parameters), 5)
        if not problem and kind == "logistic":
            scene.notes.append("The logistic model needs part 2, so this race is on least squares.")
            kind = "linear"
            problem = call("The model", partial(build_problem, kind, *parameters), 5)
        model_label = "Logistic" if kind == "logistic" else "Least squares"
        title = f"{model_label}, correlation {values.corr:g}, ridge {values.ridge:g}"
        labels, ylim = (title, "passes over the data", "f(w) − f*"), (ROUNDING_ERROR, 10)
        panel = Panel(scene, (60, 28, 390, 330), (0, _PASS_COUNT), ylim, labels, log=True)
        methods = [METHODS[name] for name in method_names if getattr(values, f"run {name}")]
        has_new_curve, legend_entries = False, []
        for method in methods if problem else []:
            assert problem
            key = kind, parameters, method, runner.resolve_answer([], method.solver)
            if key not in curves and not has_new_curve:
                curves[key] = _compute_curve(runner, method, problem[0])
                has_new_curve = curves[key][0] is not None
                if len(curves) > _CURVE_CACHE_SIZE:
                    curves.popitem(last=False)
            if key in curves:
                curves.move_to_end(key)
                history, notes = curves[key]
                scene.notes += notes
                legend_entries.append((*_draw_curve(panel, method, history, problem[1]), method))
            else:
                scene.is_incomplete = True
                legend_entries.append((-1, "running…", method))
        _draw_ranking(scene, legend_entries)
        if not scene.is_incomplete:  # Evict failed runs, because their cause may be fixed later.
            for failed_key in [key for key, (history, _) in curves.items() if history is None]:
                del curves[failed_key]
        return scene

    controls = {
        "corr": make_selector("correlation", 0.6, [0, 0.3, 0.6, 0.8, 0.9, 0.95, 0.99]),
        "ridge": make_selector("ridge", 1e-3, [1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1]),
        "model": make_dropdown("model", "logistic", _MODEL_KINDS.items()),
    }
    for name, method in METHODS.items():
        is_selected = name in (*_DEFAULT_METHODS, *INSTRUCTOR_METHODS, *STUDENT_METHODS)
        controls[f"run {name}"] = Checkbox(is_selected, description=method.label, indent=False)
    explorer = Explorer("The race", draw_scene, controls)
    explorer.control_box.add_class("gdlab-checkbox-grid")
    return explorer


def _load_dependencies() -> tuple[object, ...]:
    return tuple(map(load_answer, _DEPENDENCIES))


def _compute_curve(
    runner: AnswerRunner, method: Method, model: Objective
) -> tuple[_RunHistory | None, list[str]]:
    """Return the history of `method` on `model`, or None if it fails, and the runner's notes."""
    notes: list[str] = []
    start = np.zeros(model.n_features)
    # A short run first, so that a solver that never yields is stopped by the default timeout.
    run = runner.run_method(notes, method, Inspector(model, 0.05), start)
    run = run and runner.run_method(notes, method, Inspector(model, _PASS_COUNT), start, 15)
    return _RunHistory(run.passes, np.array(run.objectives), run.diverged) if run else None, notes


def _draw_curve(
    panel: Panel, method: Method, history: _RunHistory | None, optimal_value: float
) -> tuple[float, str]:
    """Plot `history`, and return its final gap and the status text for the legend."""
    if history is None:
        return -1, "see below"
    gaps = np.maximum(history.objectives - optimal_value, ROUNDING_ERROR)
    x, y = make_step_curve(history.passes, gaps, 0 if history.diverged else _PASS_COUNT)
    panel.plot_xy(x, y, method.style.colour, name=method.label)
    if history.diverged:
        return np.inf, "diverges"
    if len(gaps) == 1:
        return gaps[0], f"no step in {_PASS_COUNT} passes"
    return gaps[-1], f"{gaps[-1]:.1e}" if gaps[-1] > ROUNDING_ERROR else f"below {ROUNDING_ERROR:g}"


def _draw_ranking(scene: Scene, entries: list[tuple[float, str, Method]]) -> None:
    """Draw the legend from (final gap, status, method) `entries`, in descending order of gap."""
    scene.add(SceneText(464, 40, f"The gap after {_PASS_COUNT} passes", bold=True))
    for row, (_, status, method) in enumerate(sorted(entries, key=lambda entry: -entry[0])):
        y = 60 + row * min(19, 335 / len(entries))
        scene.add_legend(464, y, f"{method.label}: {status}", method.style.colour)
