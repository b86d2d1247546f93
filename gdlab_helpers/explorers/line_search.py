"""One backtracking line search: its trial points, and the Armijo condition along the direction."""

import numpy as np
from numpy.typing import ArrayLike

from gdlab_runtime.exceptions import LabError

from ..style import GREEN, PURPLE, RED, THEORY
from ..widgets import Answer, AnswerRunner, ControlValues, Explorer, Panel, Scene, SceneText
from ..widgets.controls import make_dropdown, make_selector, make_slider
from .plotting import LEFT_HALF, RIGHT_HALF, add_contour_panel, annotate_endpoints
from .valley import ValleyModel

_VALLEY = ValleyModel(5)
_DIRECTIONS = {"minus the gradient": "gradient", "Newton's": "Newton"}
_ARMIJO_CONSTANTS = 0.0001, 0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9, 0.99
_MAX_LABELLED_TRIALS = 6
# The step axis extends at least this far, to show the step sizes that a small first trial misses.
_MIN_STEP_RANGE = {"gradient": 4, "Newton": 1}
_MIN_VALUE_RANGE = 2.5e-3  # With a smaller range, the tick labels would overlap the axis label.


def _compute_loss(points: np.ndarray) -> np.ndarray:
    """Evaluate the loss of `PseudoHuberModel` along the last axis of `points`."""
    return np.sqrt(1 + np.sum(points @ _VALLEY.hessian_matrix * points, axis=-1)) - 1


class PseudoHuberModel:
    """f(w) = √(1 + w · A w) − 1, which has a valley's contours and asymptotically linear growth.

    `evaluated_points` records the arguments of `loss`, which are a line search's trial points.
    """

    n_samples, n_features = 1, 2

    def __init__(self) -> None:
        self.evaluated_points: list[np.ndarray] = []

    def loss(self, w: np.ndarray) -> float:
        if np.shape(w) != (2,):
            raise ValueError(f"w must have shape (2,), not {np.shape(w)}")
        self.evaluated_points.append(np.array(w, dtype=float))
        return float(_compute_loss(w))

    def grad(self, w: np.ndarray) -> np.ndarray:
        return _VALLEY.hessian_matrix @ w / (1 + _compute_loss(w))

    def hessian(self, w: np.ndarray) -> np.ndarray:
        gradient = self.grad(w)
        return (_VALLEY.hessian_matrix - np.outer(gradient, gradient)) / (1 + _compute_loss(w))


class _SearchLine:
    """The line w + t p along which the search runs, and its Armijo condition."""

    def __init__(self, model: PseudoHuberModel, values: ControlValues) -> None:
        self.w, self.gradient, self._c = values.start, model.grad(values.start), values.c
        metric = model.hessian(self.w) if values.direction == "Newton" else np.eye(2)
        self.direction = -np.linalg.solve(metric, self.gradient)
        self.start_loss, self.slope = float(_compute_loss(self.w)), self.gradient @ self.direction

    def compute_points(self, steps: ArrayLike) -> np.ndarray:
        return self.w + np.multiply.outer(np.asarray(steps), self.direction)

    def compute_armijo_bound(self, steps: ArrayLike) -> np.ndarray:
        return self.start_loss + self._c * self.slope * np.asarray(steps)

    def is_accepted(self, steps: ArrayLike) -> np.ndarray:
        return _compute_loss(self.compute_points(steps)) <= self.compute_armijo_bound(steps) + 1e-12


def explore_line_search(direction: str = "gradient") -> Explorer:
    """Run your `backtrack`, and plot each trial step size against the Armijo condition.

    Args:
        direction: the initial search direction, "gradient" or "Newton".
    """
    if direction not in _DIRECTIONS.values():
        raise ValueError(f'direction must be "gradient" or "Newton", not {direction!r}')
    initial_step = 1 if direction == "Newton" else 8
    controls = {
        "direction": make_dropdown("direction", direction, _DIRECTIONS.items()),
        "step": make_selector("first trial", initial_step, [0.5, 1, 2, 4, 8, 16]),
        "shrink": make_slider("shrink", 0.5, 0.1, 0.9, 0.05),
        "c": make_selector("share c", 0.2, _ARMIJO_CONSTANTS),
    }
    return Explorer("Line search", _draw_scene, controls, start=(-1.5, 0.95))


def _draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
    def run_search(backtrack: Answer) -> float:
        arrays = line.w.copy(), line.gradient.copy(), line.direction.copy()
        step = backtrack(model, *arrays, values.step, values.shrink, values.c)
        if np.size(step) != 1 or np.asarray(step).dtype.kind not in "iuf":
            raise LabError(f"It should return the step, one number, and not {step!r:.50}.")
        return float(np.ravel(step)[0])

    scene, model = Scene(390), PseudoHuberModel()
    line, path_panel = _SearchLine(model, values), add_contour_panel(scene, _VALLEY, LEFT_HALF)
    _add_line_panel(scene, line, values)
    path_panel.draw_path(line.compute_points([0, values.step]), width=1, opacity=0.6)
    if (step := runner.call_with_answer(scene.notes, "backtrack", run_search)) is not None:
        _draw_trials(scene, line, model.evaluated_points, step)
    annotate_endpoints(path_panel, line.w)
    return scene


def _add_line_panel(scene: Scene, line: _SearchLine, values: ControlValues) -> None:
    """Add a panel of f along `line`, with its Taylor approximation and the Armijo bound."""
    steps = np.linspace(0, 1.1 * max(values.step, _MIN_STEP_RANGE[values.direction]), 221)
    losses = _compute_loss(line.compute_points(steps))
    taylor, taylor_label = line.start_loss + steps * line.slope, "the tangent"
    scale = max(line.start_loss, _MIN_VALUE_RANGE)
    bottom, top = -0.6 * scale, 1.25 * max(scale, min(losses.max(), 8 * scale))
    if values.direction == "Newton":
        # Along the Newton direction, the curvature p · H p equals minus the slope.
        taylor -= steps**2 * line.slope / 2
        bottom, taylor_label = min(bottom, 1.2 * taylor.min()), "the fitted bowl, lowest at t = 1"
    labels = "Along the direction p", "step t", "f(w + t p)"
    panel = Panel(scene, RIGHT_HALF, (0, steps[-1]), (bottom, top), labels)
    max_step = steps[line.is_accepted(steps)].max()
    corners = [(0, bottom), (max_step, bottom), (max_step, top), (0, top)]
    panel.draw_path(corners, GREEN, kind="area", opacity=0.13, name="passing steps")
    panel.plot_xy(steps, losses, width=2.2, name="f")
    panel.plot_xy(steps, line.compute_armijo_bound(steps), GREEN, name="Armijo's line")
    panel.plot_xy(steps, taylor, PURPLE, dash=THEORY, name="fit")
    y = scene.height - 64
    scene.add_legend(LEFT_HALF[0], y, "f")
    scene.add_legend(LEFT_HALF[0], y + 18, "Armijo's line: the shaded steps pass", GREEN)
    scene.add_legend(RIGHT_HALF[0], y, taylor_label, PURPLE, THEORY)


def _draw_trials(scene: Scene, line: _SearchLine, points: list[np.ndarray], step: float) -> None:
    """Draw the trial `points`, and whether the returned `step` satisfies the Armijo condition."""
    path_panel, line_panel = scene.panels
    distinct = dict.fromkeys(tuple(point) for point in points if not np.array_equal(point, line.w))
    trials = np.array(list(distinct)).reshape(-1, 2)
    path_panel.draw_path(trials, RED, kind="dots", width=7, name="trial points")
    steps = (trials - line.w) @ line.direction / (line.direction @ line.direction)
    # An incorrect search may evaluate points off the line, which `line_panel` cannot show.
    steps = steps[np.isclose(line.compute_points(steps), trials).all(axis=1)]
    losses, top = _compute_loss(line.compute_points(steps)), line_panel.ylim[1]
    for number, (trial_step, loss) in enumerate(zip(steps[:_MAX_LABELLED_TRIALS], losses), 1):
        if loss > top:
            line_panel.annotate_point((trial_step, 0.999 * top), f"{number} ↑", below=True)
        else:
            line_panel.annotate_point((trial_step, loss), str(number))
    line_panel.plot_xy(steps, losses, RED, kind="dots", width=9, name="trials")

    endpoint = line.compute_points(step)
    end_loss = float(_compute_loss(endpoint))
    colour, status = (GREEN, "passes") if line.is_accepted(step) else (RED, "fails")
    path_panel.draw_path(endpoint, colour, kind="dots", width=12, name="end")
    line_panel.draw_path((step, end_loss), colour, kind="dots", width=12, name="returned")
    trial_count = "1 trial" if len(trials) == 1 else f"{len(trials)} trials"
    caption = f"After {trial_count} it returns t = {step:.3g}, which {status}: "
    caption += f"f goes from {line.start_loss:.2g} to {end_loss:.2g}"
    scene.add(SceneText(LEFT_HALF[0], scene.height - 28, caption))
