"""Least squares constrained to a norm ball, and the solution as a function of the radius."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq

from gdlab_runtime.api.my_work import load_answer

from ..inspection import Inspector
from ..lasso import ModelL1Ball
from ..methods import Method
from ..models import ModelLinReg
from ..style import BLUE, GREY, ORANGE, PURPLE, RED, SKY, CurveStyle
from ..widgets import AnswerRunner, ControlValues, Explorer, Panel, Scene, Timeline
from ..widgets.controls import make_dropdown, make_slider
from .plotting import LEFT_BOX, RIGHT_BOX, add_plane_panel, compute_ellipse, find_record_indices

_UPDATE_COUNT = 30
_RADII = np.arange(31) / 10
_UNIT_L1_BALL = np.array([[1, 0], [0, 1], [-1, 0], [0, -1], [1, 0]])
_VIEWS = {
    "ℓ1 ball, projected GD": "projected_gd",
    "ℓ1 ball, Frank-Wolfe": "frank_wolfe",
    "round ball, projected GD": "round",
}


def explore_l1_ball(view: str = "projected_gd") -> Explorer:
    """Run your solver for least squares on a ball, and plot the solution for every radius.

    Args:
        view: the initial view: "projected_gd" or "frank_wolfe" on the ℓ1 ball, or "round" for
            projected gradient descent on the Euclidean ball.
    """
    if view not in _VIEWS.values():
        raise ValueError(f"view must be one of {', '.join(_VIEWS.values())}, not {view!r}")
    controls = {
        "radius": make_slider("radius r", 1.5, 0.1, 3, 0.1),
        "corr": make_slider("correlation", 0.3, -0.9, 0.9, 0.1),
        "view": make_dropdown("show", view, _VIEWS.items()),
    }
    return Explorer("The ℓ1 ball", _draw_scene, controls, start=(2, 1))


def _draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
    scene, centre, radius = Scene(366), values.start, values.radius
    model, norm_order = _make_model(centre, values.corr), 2 if values.view == "round" else 1
    solution = _solve_on_ball(model, centre, radius, norm_order)

    panel = add_plane_panel(scene, LEFT_BOX, "Contours (click to move them)", "w", 3.2)
    ellipse = compute_ellipse(model.hessian(centre))
    for scale in 0.5, 1, 1.5, 2, 2.5:
        panel.draw_path(centre + scale * ellipse, SKY, width=0.7, opacity=0.6)
    optimal_contour = centre + np.sqrt(2 * model.loss(solution)) * ellipse
    panel.draw_path(optimal_contour, SKY, kind="area", opacity=0.15)
    panel.draw_path(optimal_contour, SKY, name="touching contour")
    ball = radius * (compute_ellipse(np.eye(2)) if norm_order == 2 else _UNIT_L1_BALL)
    panel.draw_path(ball, ORANGE, kind="area", opacity=0.2)
    panel.draw_path(ball, ORANGE, name="ball")
    method = _make_method(values.view, radius)
    if run := runner.run_method(scene.notes, method, Inspector(model, _UPDATE_COUNT), np.zeros(2)):
        scene.timeline = Timeline("pass", _UPDATE_COUNT)
        points = np.array(run.iterates)[find_record_indices(run, scene.timeline)]
        panel.draw_path(points, PURPLE, width=1.2, animated=True, name=f"path {method.label}")
        panel.draw_path(points, PURPLE, kind="dots", width=4, animated=True)
        scene.add_legend(LEFT_BOX[0], 324, f"your {method.solver}, from 0", PURPLE)
        if not (np.linalg.norm(run.iterates, norm_order, axis=1) <= 1.001 * radius).all():
            panel.add_annotation(f"{method.label} leaves the ball", PURPLE)
    if not np.array_equal(centre, solution):
        panel.annotate_point(centre, "free minimum", "free minimum")
    panel.annotate_point(solution, "w*", "best", below=True)
    panel.accept_clicks("free minimum", centre)
    _draw_solution_path(scene, values, solution, norm_order)
    return scene


def _make_model(centre: np.ndarray, corr: float) -> ModelLinReg:
    """Return least squares on two features with correlation `corr`, and loss 0 at `centre`."""
    X = np.sqrt(2) * np.linalg.cholesky([[1, corr], [corr, 1]]).T
    return ModelLinReg(X, X @ centre, 0)


def _solve_on_ball(
    model: ModelLinReg, centre: np.ndarray, radius: float, norm_order: int
) -> np.ndarray:
    """Return the minimiser of `model` on the ball. `centre` is its unconstrained minimiser."""
    if np.linalg.norm(centre, norm_order) <= radius + 1e-9:
        return centre
    if norm_order == 1:
        return ModelL1Ball(model.X, model.y, radius).minimiser().round(12) + 0.0
    eigenvalues, eigenvectors = np.linalg.eigh(model.hessian(centre))
    rhs = eigenvalues * (centre @ eigenvectors)
    # The solution is the ridge minimiser, at the strength for which its norm equals `radius`.
    strength = brentq(lambda ridge: np.hypot(*rhs / (eigenvalues + ridge)) - radius, 0, 1e3)
    return (eigenvectors @ (rhs / (eigenvalues + strength))).round(12) + 0.0


@lru_cache(maxsize=8)
def _compute_solution_path(centre: tuple[float, float], corr: float, norm_order: int) -> np.ndarray:
    """Return the constrained minimiser for each radius in `_RADII`."""
    point = np.array(centre)
    model = _make_model(point, corr)
    return np.array([(0, 0), *(_solve_on_ball(model, point, r, norm_order) for r in _RADII[1:])])


def _make_method(view: str, radius: float) -> Method:
    if view == "frank_wolfe":
        return Method("Frank-Wolfe", CurveStyle(PURPLE), "frank_wolfe", radius=radius)

    def make_projection(job: object) -> Callable[[np.ndarray], np.ndarray]:
        if view == "round":
            return lambda v: v / max(1, np.linalg.norm(v) / radius)
        project_l1_ball = load_answer("project_l1_ball")
        return lambda v: project_l1_ball(v, radius)

    # A small step size, so that the iterates before and along the boundary are distinguishable.
    return Method(
        "Projected GD", CurveStyle(PURPLE), "projected_gd", step=0.3, project=make_projection
    )


def _draw_solution_path(
    scene: Scene, values: ControlValues, solution: np.ndarray, norm_order: int
) -> None:
    path = _compute_solution_path(tuple(values.start), values.corr, norm_order)
    title = "The ridge's path" if norm_order == 2 else "The lasso's path"
    ylim = min(path.min(), 0) - 0.3, max(path.max(), 0) + 0.3
    panel = Panel(scene, RIGHT_BOX, (0, _RADII[-1]), ylim, (title, "radius r", "weights of w*"))
    panel.plot_xy((values.radius, values.radius), ylim, ORANGE, width=1.2)
    panel.plot_xy(panel.xlim, (0, 0), GREY, width=0.7)
    for j, (name, colour) in enumerate([("w₁", BLUE), ("w₂", RED)]):
        panel.plot_xy(_RADII, path[:, j], colour, width=2.2, name=f"path of {name}")
        panel.draw_path((values.radius, solution[j]), colour, kind="dots", width=8)
        weight = f"{solution[j]:.3g}" if solution[j] else "exactly 0"
        scene.add_legend(RIGHT_BOX[0], 324 + 18 * j, f"{name} = {weight}", colour)
