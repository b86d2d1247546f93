"""BFGS on a valley: the ellipse of its Hessian estimate converges to that of the true Hessian."""

import numpy as np
from ipywidgets import Checkbox, IntSlider

from gdlab_runtime.exceptions import LabError

from ..style import GREY, RED, SKY
from ..widgets import Answer, AnswerRunner, ControlValues, Explorer, Scene
from ..widgets.controls import make_selector
from . import plotting
from .plotting import LEFT_HALF, RIGHT_HALF, compute_ellipse
from .valley import ValleyModel

_ROTATION_DEGREES = 25  # An axis-aligned valley would hide errors in the off-diagonal entries.
_GRADIENT_TOLERANCE = 1e-10  # Below this gradient norm, a further update is rounding error.


def explore_bfgs() -> Explorer:
    """Run your `bfgs_update` on a valley, and compare its estimate with the true Hessian."""
    controls = {
        "updates": IntSlider(0, min=0, max=8, description="updates"),
        "kappa": make_selector("condition κ", 7, [2, 3, 5, 7, 10, 20, 50]),
        "exact": Checkbox(True, description="exact line search"),
    }
    return Explorer("BFGS", _draw_scene, controls, start=(-2.2, -0.2))


def _draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
    scene, model = Scene(390), ValleyModel(values.kappa, _ROTATION_DEGREES)
    hessian, radius = model.hessian_matrix, 1.3 * values.kappa**0.5
    path_panel = plotting.add_contour_panel(scene, model, LEFT_HALF)
    shape_panel = plotting.add_plane_panel(scene, RIGHT_HALF, "The shape of a contour", "v", radius)
    shape_panel.draw_path(compute_ellipse(hessian), SKY, kind="area", opacity=0.25)
    shape_panel.draw_path(compute_ellipse(hessian), SKY, width=3, name="true shape")
    scene.add_legend(LEFT_HALF[0], scene.height - 64, "the true contours, of the Hessian H", SKY)
    if result := runner.call_with_answer(scene.notes, "bfgs_update", _run_bfgs, hessian, values):
        _draw_estimate(scene, hessian, *result)
    plotting.annotate_endpoints(path_panel, values.start)
    return scene


def _run_bfgs(
    bfgs_update: Answer, hessian: np.ndarray, values: ControlValues
) -> tuple[np.ndarray, np.ndarray]:
    """Return the iterates of `values.updates` updates, and the final inverse Hessian estimate."""
    iterates, estimate = [values.start], np.eye(2)
    # Call it once, so that a missing answer is reported even if `values.updates` is 0.
    bfgs_update(np.eye(2), np.ones(2), np.ones(2))
    for _ in range(values.updates):
        gradient = hessian @ iterates[-1]
        if np.linalg.norm(gradient) < _GRADIENT_TOLERANCE:
            break
        s = -estimate @ gradient
        if values.exact:
            s *= -(gradient @ s) / (s @ hessian @ s)
        iterates.append(iterates[-1] + s)
        estimate = _validate_estimate(bfgs_update(estimate, s.copy(), hessian @ s))
    return np.array(iterates), estimate


def _validate_estimate(result: np.ndarray) -> np.ndarray:
    """Return `result` as a matrix. Raise `LabError` unless it is symmetric positive definite."""
    if np.shape(result) != (2, 2):
        raise LabError(f"It should return a matrix of shape (2, 2), not {result!r:.50}.")
    matrix = np.array(result, dtype=float)
    if not np.isfinite(matrix).all():
        raise LabError("Its matrix holds NaN or infinity.")
    if not np.allclose(matrix, matrix.T, atol=1e-5 * np.abs(matrix).max()):
        raise LabError("Its matrix is not symmetric, so it stands for no ellipse.")
    smallest, largest = np.linalg.eigvalsh(matrix)
    if smallest <= 1e-12 * abs(largest):
        raise LabError("Its matrix is not positive definite, so it stands for no ellipse.")
    return matrix


def _draw_estimate(
    scene: Scene, hessian: np.ndarray, iterates: np.ndarray, estimate: np.ndarray
) -> None:
    (path_panel, shape_panel), w, curvature = scene.panels, iterates[-1], np.linalg.inv(estimate)
    ellipse = compute_ellipse(curvature)
    shape_panel.draw_path(ellipse, RED, name="estimated shape")
    # BFGS's quadratic model has the gradient of f at w. Draw its contour through w.
    direction = -estimate @ hessian @ w
    path_panel.draw_path(w + direction + np.sqrt(direction @ curvature @ direction) * ellipse, RED)
    path_panel.draw_path(w + direction, RED, kind="dots", width=7, name="bottom")
    path_panel.draw_path(iterates, width=1.3, name="path")
    path_panel.draw_path(iterates, kind="dots", width=5)
    label = "a contour of the bowl that M stands for. The next move heads for its centre"
    scene.add_legend(LEFT_HALF[0], scene.height - 46, label, RED)
    if update_count := len(iterates) - 1:
        s = w - iterates[-2]
        endpoint = 2 * shape_panel.xlim[1] * s / np.linalg.norm(s)
        shape_panel.draw_path([-endpoint, endpoint], GREY, width=1, name="last move")
        scene.add_legend(RIGHT_HALF[0], scene.height - 64, "the line of the last move s", GREY)
    # Round to 12 decimals, so that rounding error is displayed as 0.
    error = round(float(np.linalg.norm(estimate @ hessian - np.eye(2), 2)), 12)
    gap = round(w @ hessian @ w / 2, 12)
    updates = "1 update" if update_count == 1 else f"{update_count} updates"
    label = f"the path: after {updates}, ‖M H − I‖ = {error:.2g} and the gap is {gap:.2g}"
    scene.add_legend(LEFT_HALF[0], scene.height - 28, label)
