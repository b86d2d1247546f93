"""SGD's noise ball, and the effect of step size, batch size, averaging and variance reduction."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from ipywidgets import Checkbox

from ..inspection import Inspector
from ..methods import METHODS, RunParameters
from ..models import ModelLinReg
from ..runs import ROUNDING_ERROR
from ..simulation import simu_linreg
from ..style import THEORY
from ..widgets import AnswerRunner, ControlValues, Explorer, Panel, Scene, Timeline
from ..widgets.controls import NO_METHOD, make_dropdown, make_selector
from . import plotting

_SAMPLE_COUNT, _PASS_COUNT, _RECORDS_PER_PASS = 24, 30, 3
_TIMELINE = Timeline("pass", _PASS_COUNT * _RECORDS_PER_PASS, 1 / _RECORDS_PER_PASS)
_STEP_SIZES = 0.02, 0.05, 0.1, 0.15, 0.25, 0.35, 0.5, 1, 2, 4, 8, 16
_SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "1 / √(1 + passes)": lambda passes: (1 + passes) ** -0.5,
    "1 / (1 + passes)": lambda passes: 1 / (1 + passes),
}


def explore_noise() -> Explorer:
    """Run your `sgd` near an optimum, and compare it with `average`, `sag`, `saga` or `svrg`."""
    X, noise = simu_linreg([0, 0], _SAMPLE_COUNT, corr=0.3, std=1.5, rng=3)
    # The targets are orthogonal to the columns of X, so the minimiser is the origin.
    model = ModelLinReg(X, noise - X @ np.linalg.lstsq(X, noise)[0], 0)
    # With seed 0, the sample frequencies are so uneven that SGD would stay outside its ball.
    indices = RunParameters(model, _PASS_COUNT, 1).draw(_SAMPLE_COUNT)
    options = [(METHODS[name].label, name) for name in ("sag", "saga", "svrg")]
    controls = {
        "step": make_selector("step × Lmax", 0.5, _STEP_SIZES),
        "batch_size": make_selector("SGD's batch", 1, [1, 2, 4, 8, 12, 24]),
        "schedule": make_dropdown("SGD's schedule", "constant", zip(_SCHEDULES, _SCHEDULES)),
        "comparison": make_dropdown("compare with", "", [NO_METHOD, *options]),
        "averaged": Checkbox(False, description="average SGD's iterates"),
    }
    return Explorer("Noise", partial(_draw_scene, model, indices), controls, start=(-2.1, -1.2))


def _draw_scene(
    model: ModelLinReg, indices: np.ndarray, values: ControlValues, runner: AnswerRunner
) -> Scene:
    def plot_method(name: str, row: int, objective: ModelLinReg, **settings: Any) -> bool:
        """Run and draw the method `name`. Return whether it ran without an error."""
        inspector = Inspector(objective, _PASS_COUNT, per_pass=_RECORDS_PER_PASS)
        if objective is batch_model and values.batch_size > 1:
            _count_batch_cost(inspector.model, values.batch_size)
        run = runner.run_method(scene.notes, METHODS[name], inspector, values.start, **settings)
        plotting.draw_run(scene, run, METHODS[name], row, optimal_value, min_gap=ROUNDING_ERROR)
        return run is not None

    scene, optimal_value, step = Scene(372), model.loss(np.zeros(2)), values.step / model.lip_max()
    path_panel = plotting.add_contour_panel(scene, model)
    plotting.add_gap_panel(scene, _TIMELINE)
    batches = indices.reshape(-1, values.batch_size)
    batch_model, batch_ids = _make_batch_model(model, batches), np.arange(len(batches))
    steps = step * _SCHEDULES[values.schedule](batch_ids * values.batch_size / _SAMPLE_COUNT)
    if plot_method("sgd", 0, batch_model, idx_samples=batch_ids, steps=steps) and values.averaged:
        plot_method("sgd_averaged", 1, batch_model, idx_samples=batch_ids, steps=steps)
    if values.comparison:
        plot_method(values.comparison, 1 + values.averaged, model, idx_samples=indices, step=step)
    radius = _compute_ball_radius(model, steps[-1], values.batch_size)
    _draw_ball(path_panel, radius, is_decaying=steps[-1] != steps[0])
    plotting.annotate_endpoints(path_panel, values.start)
    return scene


def _compute_ball_radius(model: ModelLinReg, step: float, batch_size: int) -> float:
    """Return SGD's stationary RMS distance from the minimiser 0, or infinity if it is unstable.

    A short run may not have reached the stationary distribution. An update is an affine map of
    E[w wᵀ], so its fixed point is the solution of four linear equations.
    """
    X, y, identity, hessian = model.X, model.y, np.eye(2), model.hessian(np.zeros(2))
    outer_products = np.einsum("ij,ik->ijk", X, X).reshape(-1, 4)
    covariance = outer_products.T @ outer_products / len(X) - np.kron(hessian, hessian)
    contraction = identity - step * hessian
    transition = np.kron(contraction, contraction) + step**2 / batch_size * covariance
    if np.abs(np.linalg.eigvalsh(transition)).max() >= 1:
        return np.inf
    noise_term = step**2 / batch_size * y**2 @ outer_products / len(X)
    return float(np.sqrt(np.linalg.solve(np.eye(4) - transition, noise_term) @ identity.ravel()))


def _draw_ball(panel: Panel, radius: float, is_decaying: bool) -> None:
    if np.isfinite(radius):
        circle = radius * plotting.compute_ellipse(np.eye(2))
        panel.draw_path(circle, width=1.5, dash=THEORY, name="ball")
        label = f"noise ball: radius {radius:.2g}, SGD's typical (RMS) distance from w*"
    else:
        label = "no noise ball: SGD's mean squared distance from w* grows without bound"
    if is_decaying:
        label += " at the last step size"
    panel.scene.add_legend(plotting.LEFT_BOX[0], panel.scene.height + 8, label, dash=THEORY)
    panel.scene.height += 18


def _make_batch_model(model: ModelLinReg, batches: np.ndarray) -> ModelLinReg:
    """Return a view of `model` whose `grad_i(k, w)` is the mean gradient over `batches[k]`."""
    X, y, batch_size = model.X[batches], model.y[batches], batches.shape[1]
    hessians, offsets = X.mT @ X / batch_size, np.einsum("kij,ki->kj", X, y) / batch_size
    view: Any = model.subset(slice(None))
    view.grad_i = lambda k, w: hessians[k].dot(w) - offsets[k]
    return view


def _count_batch_cost(counting_model: Any, batch_size: int) -> None:
    """Patch `counting_model` so that one `grad_i` call costs `batch_size` samples."""
    original_grad_i = counting_model.grad_i

    def grad_i(k: int, w: np.ndarray) -> np.ndarray:
        counting_model.cost += (batch_size - 1) * counting_model.n_features
        return original_grad_i(k, w)

    counting_model.grad_i = grad_i
