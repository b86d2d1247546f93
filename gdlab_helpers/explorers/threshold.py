"""Soft thresholding: the minimiser of ½ (w − v)² + τ |w|, as a function of v."""

import numpy as np

from gdlab_runtime.exceptions import LabError

from ..lasso import ModelLasso
from ..style import BLUE, GREY, RED
from ..widgets import Answer, AnswerRunner, ControlValues, Explorer, Panel, Scene
from ..widgets.controls import make_slider

_LIMITS = -3, 3
_GRID = np.arange(20 * _LIMITS[0], 20 * _LIMITS[1] + 1) / 20  # Contains every slider value.


def explore_threshold() -> Explorer:
    """Plot the problem that defines the proximal operator, and your `soft_threshold`."""
    controls = {
        "v": make_slider("v", 2, -2.5, 2.5, 0.05),
        "tau": make_slider("threshold τ", 1, 0, 2, 0.05),
    }
    return Explorer("Soft thresholding", _draw_scene, controls)


def _draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
    scene, v, tau = Scene(366), values.v, values.tau
    problem = ModelLasso([[1]], [v], tau)
    minimiser = round(problem.minimiser()[0], 9) + 0.0  # Adding 0.0 converts -0.0 to 0.0.

    panel = Panel(scene, (54, 28, 330, 240), _LIMITS, (-0.8, 7), ("What is minimised", "w", "cost"))
    parabola = (_GRID - v) ** 2 / 2
    panel.plot_xy(_GRID, parabola, GREY, width=1.2)
    panel.plot_xy(_GRID, parabola + tau * np.abs(_GRID), RED, name="cost")
    panel.annotate_point(
        (minimiser, problem.least()), f"w = {minimiser:.2f}", "minimum", below=True
    )
    if minimiser == 0:
        panel.add_annotation("the minimum is at 0")
    scene.add_legend(54, 324, "½ (w − v)²", GREY)
    scene.add_legend(54, 342, "½ (w − v)² + τ |w|", RED)

    panel = Panel(scene, (466, 28, 240, 240), _LIMITS, _LIMITS, ("Where its minimum is", "v", "w"))
    panel.plot_xy(_LIMITS, _LIMITS, GREY, width=1.2)
    scene.add_legend(466, 324, "no penalty: w = v", GREY)
    curve = runner.call_with_answer(scene.notes, "soft_threshold", _evaluate_on_grid, tau)
    if curve is not None:
        panel.plot_xy(_GRID, curve, BLUE, name="soft_threshold")
        scene.add_legend(466, 342, "your soft_threshold", BLUE)
    panel.annotate_point((v, minimiser), "minimum", "moved minimum", below=v > 0)
    return scene


def _evaluate_on_grid(soft_threshold: Answer, threshold: float) -> np.ndarray:
    values = np.asarray(soft_threshold(_GRID.copy(), threshold), dtype=float)
    if values.shape != _GRID.shape:
        raise LabError(f"An array of shape {_GRID.shape} was expected, not {values.shape}.")
    return values
