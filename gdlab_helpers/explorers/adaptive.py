"""Adaptive methods on a rotated valley: their per-coordinate scaling is not rotation invariant."""

import numpy as np

from ..inspection import Inspector
from ..methods import METHODS, Method
from ..style import GREY, CurveStyle
from ..widgets import AnswerRunner, ControlValues, Explorer, Scene, Timeline
from ..widgets.controls import make_dropdown, make_log_range, make_selector, make_slider
from . import plotting
from .valley import ValleyModel, make_rotation

_ITERATION_COUNT, _KAPPA = 100, 50
_METHOD_NAMES = "adagrad", "rmsprop", "adadelta", "adam", "adamax"
_BASELINE = Method("GD at 1/L", CurveStyle(GREY), "gd", step=1.0)


def explore_adaptive() -> Explorer:
    """Run your adaptive solvers on a valley that you can rotate, with your `gd` as a baseline."""

    def draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
        scene, model = Scene(372), ValleyModel(_KAPPA, values.rotation)
        path_panel = plotting.add_contour_panel(scene, model)
        gap_panel = plotting.add_gap_panel(scene, Timeline("iteration", _ITERATION_COUNT))
        method, start = METHODS[values.method], make_rotation(values.rotation) @ values.start
        settings = {name: vars(values)[name.replace("rho", "beta2")] for name in method.settings}
        for name in "step", "beta1":
            controls[name].disabled = name not in settings
        controls["beta2"].disabled = not settings.keys() & {"beta2", "rho"}
        run = runner.run_method(scene.notes, _BASELINE, Inspector(model, _ITERATION_COUNT), start)
        plotting.draw_run(scene, run, _BASELINE, row=1)
        inspector = Inspector(model, _ITERATION_COUNT)
        run = runner.run_method(scene.notes, method, inspector, start, **settings)
        plotting.draw_run(scene, run, method)
        if run and values.rotation:
            run, colour = Inspector(ValleyModel(_KAPPA), _ITERATION_COUNT), method.style.colour
            if runner.run_method(scene.notes, method, run, values.start, **settings):
                gap_panel.plot_xy(run.passes, run.objectives, colour, width=1, opacity=0.45)
                label = f"{method.label}, unrotated (faint)"
                scene.add_legend(plotting.LEFT_BOX[0], scene.height - 10, label, colour)
        plotting.annotate_endpoints(path_panel, start)
        return scene

    def set_start(point: np.ndarray) -> None:
        # Store the unrotated point: it rotates with the valley, so that only the axes change.
        explorer.start = make_rotation(-controls["rotation"].value) @ point

    options = [(METHODS[name].label, name) for name in _METHOD_NAMES]
    controls = {
        "method": make_dropdown("method", "adam", options),
        "rotation": make_selector("rotation (°)", 0, range(0, 95, 5)),
        "step": make_selector("step", 0.1, make_log_range(-3, 1)),
        "epsilon": make_selector("ε", 1e-8, [1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1, 10]),
        "beta1": make_slider("β₁", 0.7, 0, 0.99, 0.01),
        "beta2": make_selector("β₂ or ρ", 0.999, [0, 0.5, 0.8, 0.9, 0.95, 0.99, 0.999]),
    }
    click_handlers = {plotting.START_TARGET: set_start}
    explorer = Explorer("Adaptive methods", draw_scene, controls, (-1.5, 0.6), click_handlers)
    return explorer
