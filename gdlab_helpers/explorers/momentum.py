"""Heavy ball and AGD: the convergence rate by step size and momentum, and the oscillations."""

import numpy as np

from ..inspection import Inspector
from ..methods import METHODS
from ..style import BLUE, GREEN, PURPLE
from ..widgets import AnswerRunner, ControlValues, Explorer, Panel, Scene, SceneText, Timeline
from ..widgets.controls import make_dropdown, make_slider
from . import plotting
from .rates import MAX_STEP, compute_rate, compute_rate_map
from .valley import ValleyModel

_TIMELINE = Timeline("iteration", 80)
_RATE_MAP_TARGET = "step and momentum"


def explore_momentum() -> Explorer:
    """Run your `heavy_ball` and `agd` on a valley, with a clickable map of the convergence rate."""

    def set_sliders(point: np.ndarray) -> None:
        controls["step"].value, controls["momentum"].value = point.round(2).tolist()

    options = [(METHODS[name].label, name) for name in ("heavy_ball", "agd")]
    controls = {
        "method": make_dropdown("method", "heavy_ball", options),
        "kappa": plotting.make_kappa_selector(30),
        "step": make_slider("step × L", 1, 0.01, MAX_STEP, 0.01),
        "momentum": make_slider("momentum", 0.2, 0, 0.99, 0.01),
    }
    return Explorer("Momentum", _draw_scene, controls, (-2.1, 1), {_RATE_MAP_TARGET: set_sliders})


def _draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
    scene, model, method = Scene(552), ValleyModel(values.kappa), METHODS[values.method]
    path_panel = plotting.add_contour_panel(scene, model, (54, 28, 340, 200))
    gap_panel = plotting.add_gap_panel(scene, _TIMELINE, (466, 298, 240, 150))
    step, momentum, inspector = values.step, values.momentum, Inspector(model, _TIMELINE.tick_count)
    momenta = np.full(_TIMELINE.tick_count, momentum)
    settings = {"momenta": momenta} if values.method == "agd" else {"momentum": momentum}
    run = runner.run_method(scene.notes, method, inspector, values.start, step=step, **settings)
    factor = float(compute_rate(values.method, step, momentum, values.kappa))
    is_unstable = factor > 1 + 1e-7  # At the boundary, a square root amplifies rounding error.
    is_diverging = is_unstable and run is not None and _is_increasing(run.objectives)
    plotting.draw_run(scene, run, method, is_diverging=is_diverging)
    setting = f"step {step:.2f}/L, momentum {momentum:.2f} and κ = {values.kappa}"
    suffix = " (unstable)" if is_unstable else ""
    plotting.draw_theory(gap_panel, model.loss(values.start), factor**2, setting, suffix)
    plotting.annotate_endpoints(path_panel, values.start)
    _draw_rate_map(scene, values)
    _draw_errors(scene, run)
    return scene


def _is_increasing(losses: list[float]) -> bool:
    """Return whether the last quarter of `losses` exceeds the first value and the recent peak."""
    head, tail = np.split(np.array(losses), [len(losses) * 3 // 4])
    return bool(tail.max() > 1.01 * head[len(head) // 2 :].max() and tail.max() > head[0])


def _draw_rate_map(scene: Scene, values: ControlValues) -> None:
    labels = "Rate (click; bluer is faster)", "step × L", "momentum"
    panel = Panel(scene, (466, 28, 240, 200), (0, MAX_STEP), (0, 1), labels)
    regions, optimum = compute_rate_map(values.method, values.kappa)
    for region in regions:
        panel.draw_path(region, BLUE, kind="area", opacity=0.15)
    panel.draw_path(regions[0], BLUE, width=1)
    scene.add(SceneText(700, 220, "unstable", "end"), SceneText(474, 220, "stable"))
    panel.annotate_point(optimum, "optimum", "optimum")
    point, colour = (values.step, values.momentum), METHODS[values.method].style.colour
    panel.draw_path(point, kind="dots", width=13)
    panel.draw_path(point, colour, kind="dots", width=10, name="setting")
    panel.accept_clicks(_RATE_MAP_TARGET, point, optimum)


def _draw_errors(scene: Scene, run: Inspector | None) -> None:
    labels = "Error along each eigendirection", "iteration", "w − w*"
    panel = Panel(scene, (54, 298, 340, 150), (0, _TIMELINE.tick_count), (-2.5, 2.5), labels)
    panel.plot_xy(panel.xlim, (0, 0), width=1, opacity=0.3)
    for axis, (name, colour) in enumerate([("flat (w₁)", GREEN), ("steep (w₂)", PURPLE)]):
        panel.add_annotation(name, colour, row=axis)
        if run:
            errors = np.array(run.iterates)[:, axis]
            panel.plot_xy(run.passes, errors, colour, name=name, animated=True)
