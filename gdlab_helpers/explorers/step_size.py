"""Gradient descent on a valley: the effect of the step size and condition number on the rate."""

import numpy as np

from ..inspection import Inspector
from ..methods import METHODS
from ..widgets import AnswerRunner, ControlValues, Explorer, Scene, Timeline
from ..widgets.controls import make_slider
from . import plotting
from .valley import ValleyModel

_ITERATION_COUNT = 60


def explore_step_size() -> Explorer:
    """Run your `gd` on a valley, and compare its convergence rate with the theoretical rate."""
    step_slider = make_slider("step × L", 1.7, 0.02, 2.2, 0.02)
    controls = {"step": step_slider, "kappa": plotting.make_kappa_selector(10)}
    return Explorer("Step size", _draw_scene, controls, start=(-2.1, 1.1))


def _draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
    scene, model, step = Scene(372), ValleyModel(values.kappa), values.step
    path_panel = plotting.add_contour_panel(scene, model)
    gap_panel = plotting.add_gap_panel(scene, Timeline("iteration", _ITERATION_COUNT))
    inspector = Inspector(model, _ITERATION_COUNT)
    run = runner.run_method(scene.notes, METHODS["gd"], inspector, values.start, step=step)
    measured = _measure_last_factor(run.objectives) if run else np.nan
    plotting.draw_run(scene, run, METHODS["gd"], is_diverging=measured > 1 + 1e-9)
    factor = max(abs(1 - step), abs(1 - step / values.kappa)) ** 2
    setting = f"step {step:.2f}/L and κ = {values.kappa}"
    suffix = f" (measured: × {plotting.format_factor(measured)})" if np.isfinite(measured) else ""
    plotting.draw_theory(gap_panel, model.loss(values.start), factor, setting, suffix)
    plotting.annotate_endpoints(path_panel, values.start)
    return scene


def _measure_last_factor(gaps: list[float]) -> float:
    """Return the ratio of the last two `gaps`, or NaN if there is only one or they underflow."""
    return gaps[-1] / gaps[-2] if len(gaps) > 1 and gaps[-2] > 1e-290 else np.nan
