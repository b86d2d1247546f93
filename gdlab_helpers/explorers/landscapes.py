"""The playground: runs any solver on the loss landscape of any function of two variables."""

from collections.abc import Callable
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gdlab_runtime.introspection import get_signature

from ..inspection import Inspector
from ..methods import METHODS, Method, RunParameters
from ..protocols import Solver
from ..style import GREY, SKY, get_student_method_style
from ..widgets import AnswerRunner, ControlValues, Explorer, Panel, Scene, SceneText, Timeline
from ..widgets.controls import NO_METHOD, make_dropdown, make_log_range, make_selector, make_slider
from . import plotting
from .minimum import MinimumEstimate
from .objective_analysis import ContourGrid, ObjectiveAnalysis
from .objectives import BUILT_IN_OBJECTIVES, FiniteDifferenceModel, ObjectiveSpec, wrap_objective

_TIMELINE = Timeline("gradient call", 150)
_CUSTOM = "your own"
_STEP_SETTINGS, _MOMENTUM_SETTINGS = {"step", "steps"}, {"momentum", "beta1", "rho"}
_AXIS_SNAP_FRACTION = 0.014  # A click within this fraction of the view's radius snaps to an axis.

type _Runs = list[tuple[Method, Inspector | None]]


def playground(
    objective: object = None, solver: str | Solver | None = None, start: ArrayLike | None = None
) -> Explorer:
    """Run any solver on any function of two variables. The view contains the start and minimum.

    Args:
        objective: "Himmelblau", "Rosenbrock", "Saddle", "Valley", or your own f(w) or f(x, y).
        solver: a method's name or label, such as "adam", or your own `solver(model, w0, ...)`.
        start: the initial starting point, as (x, y).
    """
    specs, methods = dict(BUILT_IN_OBJECTIVES), dict(METHODS)
    # Its momentum is tuned to the optimum of a convex model, which `objective` may not have.
    methods.pop("agd_tuned", None)
    if objective is None:
        objective = "Himmelblau"
    elif isinstance(objective, str) and objective.capitalize() in specs:
        objective = objective.capitalize()
    else:
        specs[_CUSTOM], objective = ObjectiveSpec(wrap_objective(objective)), _CUSTOM
    if callable(solver):
        methods[_CUSTOM], solver = _make_method(solver), _CUSTOM
    elif solver is not None:
        solver = _find_method_name(solver, methods)
    starts = {} if start is None else {objective: _validate_start(start)}
    analyses: dict[str, ObjectiveAnalysis] = {}

    def inspect_objective(values: ControlValues) -> tuple[ContourGrid, float, float]:
        """Return the grid, f(start) and an estimate of L. Calls the objective, but no solver."""
        name = values.objective
        if name not in analyses:
            analyses[name] = ObjectiveAnalysis(specs[name], starts.get(name))
        analysis = analyses[name]
        if not values.start.size:
            values.start = analysis.start
        start_value = analysis.function(*values.start)
        return analysis.get_grid(values.zoom), start_value, analysis.estimate_lip(values.start)

    def draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
        scene, names = Scene(372), dict.fromkeys(filter(None, (values.method, values.comparison)))
        setting_names = {setting for name in names for setting in methods[name].settings}
        controls["step"].disabled = not setting_names & _STEP_SETTINGS
        controls["momentum"].disabled = not setting_names & _MOMENTUM_SETTINGS
        if runner.has_namespace_changed():  # A custom objective may read a redefined variable.
            analyses.pop(_CUSTOM, None)
        result = runner.call_function(
            scene.notes, "The objective", lambda: inspect_objective(values), 3
        )
        if not result:
            return Scene(8, notes=scene.notes)
        (grid, start_value, lip), analysis = result, analyses[values.objective]
        runs: _Runs = []
        if np.isfinite(start_value):
            for method in map(methods.__getitem__, names):
                model = FiniteDifferenceModel(analysis.function, lip)
                inspector = Inspector(model, _TIMELINE.tick_count)
                settings = _make_settings(method, values.step, values.momentum)
                run = runner.run_method(scene.notes, method, inspector, values.start, **settings)
                runs.append((method, run))
        else:
            scene.notes.append("The objective has no value at the start. Click elsewhere.")
        _draw_runs(scene, grid, analysis.minimum, values.start, runs)
        return scene

    def reset_start(change: object) -> None:
        explorer.start = np.empty(0)  # Use `ObjectiveAnalysis.start` until the next click.

    def set_start(point: np.ndarray) -> None:
        left, right = explorer.scene.targets[plotting.START_TARGET].xlim
        is_near_axis = np.abs(point) < _AXIS_SNAP_FRACTION * (right - left) / 2
        explorer.start = np.where(is_near_axis, 0.0, point)

    options = [(method.label, name) for name, method in methods.items()]
    controls = {
        "method": make_dropdown("solver", solver or "adam", options),
        "comparison": make_dropdown("compare with", "" if solver else "gd", [NO_METHOD, *options]),
        "step": make_selector("step ÷ default", 1, make_log_range(-3, 3)),
        "momentum": make_slider("β, β₁ or ρ", 0.9, 0, 0.99, 0.01),
        "objective": make_dropdown("objective", objective, zip(specs, specs)),
        "zoom": make_selector("zoom", 1, make_log_range(-2, 2)),
    }
    controls["objective"].observe(reset_start, "value")
    explorer = Explorer("Playground", draw_scene, controls, (), {plotting.START_TARGET: set_start})
    return explorer


def _draw_runs(
    scene: Scene, grid: ContourGrid, minimum: MinimumEstimate | None, start: np.ndarray, runs: _Runs
) -> None:
    """Draw the paths of `runs`, and their gaps to `minimum`, or f(w) if that is not reliable."""
    values = np.array([value for _, run in runs if run for value in run.objectives])
    values = values[np.isfinite(values)]
    if minimum and (values < minimum.value - 10 * minimum.precision).any():
        minimum = None  # A solver found a lower value, so `minimum` is not global.
    title = "Path (click to set the start)"
    panel = plotting.add_plane_panel(scene, plotting.LEFT_BOX, title, "w", grid.radius, grid.centre)
    for sublevel_set in grid.sublevel_sets:
        panel.draw_path(sublevel_set, SKY, kind="area", opacity=0.09)
    if not grid.is_finite.all():
        panel.draw_path(grid.undefined_region, GREY, kind="area", opacity=0.35, name="void")
        scene.add(SceneText(706, 362, "grey: f has no finite value", "end"))
    typical_values = np.r_[grid.levels, values[:1]]
    if minimum:
        f_star = minimum.value
        top = 10 ** np.ceil(np.log10(3 * (typical_values.max(initial=f_star) - f_star) or 1))
        min_gap = float(10 ** np.ceil(np.log10(max(minimum.precision, top / 1e13)) - 1e-9))
        plotting.add_gap_panel(scene, _TIMELINE, top=top)
        rounded = 0 if abs(f_star) <= minimum.precision else f_star
        caption = f"f* = {rounded:.7g}, the lowest value found"
        for point in filter(grid.contains_point, minimum.points):
            panel.annotate_point(point, "w*", "minimum", below=True)
    else:
        f_star, min_gap, caption = None, 0, "no least value was found"
        _add_value_panel(scene, typical_values, values)
    for row, (method, run) in enumerate(runs):
        reason = _get_stop_reason(run)
        plotting.draw_run(scene, run, method, row, f_star, min_gap=min_gap, stop_reason=reason)
    scene.add(SceneText(706, 326, f"start = ({start[0]:.4g}, {start[1]:.4g})", "end"))
    scene.add(SceneText(706, 344, caption, "end"))
    plotting.annotate_endpoints(panel, start, show_origin=False)


def _add_value_panel(scene: Scene, typical_values: np.ndarray, run_values: np.ndarray) -> None:
    """Add a panel of f(w) for `typical_values`, extended by up to 3 spans down to `run_values`."""
    low, high = (typical_values.min(), typical_values.max()) if len(typical_values) else (0, 1)
    span = max(high - low, 1e-6 * abs(high)) or 1
    low = max(run_values.min(initial=low), low - 3 * span)
    scene.timeline = _TIMELINE
    xlim, ylim = (0, _TIMELINE.tick_count), (low - 0.05 * span, high + 0.05 * span)
    Panel(scene, plotting.RIGHT_BOX, xlim, ylim, ("Objective", _TIMELINE.unit, "f(w)"))


def _get_stop_reason(run: Inspector | None) -> str:
    """Return the reason why `run` was stopped, or "" if it was not stopped or it diverged."""
    if not run or not run.diverged:
        return ""
    if run.model.has_left_domain:
        return "leaves the domain of f"
    return "runs off downhill" if run.objectives[-1] < run.objectives[0] else ""


def _validate_start(start: Any) -> np.ndarray:
    if np.shape(start) != (2,) or not all(isinstance(x, Real) and isfinite(x) for x in start):
        raise ValueError(f"start must be two finite numbers, such as (1, -2), not {start!r}")
    return np.array(start, dtype=float)


def _find_method_name(solver: str, methods: dict[str, Method]) -> str:
    """Return the key in `methods` whose name or label equals `solver`, ignoring case."""
    for name, method in methods.items():
        if str(solver).casefold() in (name.casefold(), method.label.casefold()):
            return solver if solver in methods else name
    raise ValueError(f"solver must be a function or one of {', '.join(methods)}, not {solver!r}")


def _make_settings(method: Method, step_factor: float, momentum: float) -> dict[str, Any]:
    """Return the sliders' overrides. The step size is relative, as each method needs its own."""

    def scale_step(default: Any) -> Callable[[RunParameters], Any]:
        return lambda job: step_factor * (default(job) if callable(default) else default)

    defaults = method.settings
    steps = {name: scale_step(defaults[name]) for name in defaults.keys() & _STEP_SETTINGS}
    return steps | dict.fromkeys(defaults.keys() & _MOMENTUM_SETTINGS, momentum)


def _make_method(solver: Solver) -> Method:
    """Wrap `solver`. A required parameter gets the first default for its name in `METHODS`."""
    all_defaults = [method.settings for method in METHODS.values()]
    settings = {}
    for name, parameter in list(get_signature(solver).parameters.items())[2:]:
        if parameter.default is parameter.empty:
            if candidates := [defaults[name] for defaults in all_defaults if name in defaults]:
                settings[name] = candidates[0]
        elif name in _STEP_SETTINGS | _MOMENTUM_SETTINGS and parameter.default is not None:
            settings[name] = parameter.default
    label = getattr(solver, "__name__", "your solver")
    return Method(label, get_student_method_style(0), solver, **settings)
