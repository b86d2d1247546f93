"""A multi-start search for the global minimum of a function of two variables."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from .objectives import BivariateFunction

_DIVERGENCE_RADIUS = 1e7  # A local search that exceeds this radius is treated as unbounded.
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(15)
# Points on circles around the origin, by increasing radius, for sampling outside the view.
PROBE_POINTS = (np.geomspace(0.01, 1e6, 33)[:, None, None] * _DIRECTIONS).reshape(-1, 2)


class MinimumEstimate(NamedTuple):
    value: float
    precision: float  # A smaller gap is indistinguishable from 0.
    points: list[np.ndarray]  # The isolated minimisers. Excludes plateaus and asymptotes.


def find_minimum(
    function: BivariateFunction, starts: Iterable[np.ndarray]
) -> MinimumEstimate | None:
    """Return the best result of local searches from `starts` and the two lowest `PROBE_POINTS`.

    Return None if `function` appears to be unbounded below, at infinity or at a pole.
    """
    probe_values = np.array([_evaluate_point(point, function) for point in PROBE_POINTS])
    best_indices = [i for i in probe_values.argsort(kind="stable")[:2] if probe_values[i] < np.inf]
    results = [_find_local_minimum(function, w) for w in (*starts, *PROBE_POINTS[best_indices])]
    value, point, has_converged = min(results, key=lambda result: result[0])
    if not has_converged:
        return None
    # At a pole, such as that of log(x) at 0, a tiny perturbation changes the value significantly.
    inner, outer = (_compute_max_increase(function, point, radius) for radius in (1e-10, 1e-2))
    if inner > 0.01 * outer + 1e-14 * abs(value):
        return None
    precision = max(inner, 1e-14 * abs(value))
    points: list[np.ndarray] = []
    for local_value, w, _ in results:
        is_new = all(np.linalg.norm(w - other) > 1e-3 * _compute_scale(w) for other in points)
        if local_value <= value + precision and is_new and _is_isolated(function, w, precision):
            points.append(w)
    return MinimumEstimate(value, precision, points)


def _evaluate_point(point: np.ndarray, function: BivariateFunction) -> float:
    """Return the value of `function` at `point`, with NaN replaced by infinity."""
    value = function(*point)
    return np.inf if np.isnan(value) else value


def _compute_scale(point: np.ndarray) -> float:
    return max(1, np.abs(point).max())


def _find_local_minimum(f: BivariateFunction, point: np.ndarray) -> tuple[float, np.ndarray, bool]:
    """Return the final value, the final point, and whether the search from `point` converged.

    Nelder-Mead needs no gradient. It can stall where `f` is not differentiable, so it is
    restarted until the value stops decreasing.
    """
    value = _evaluate_point(point, f)
    for restart in range(8):
        scale, offsets = _compute_scale(point), np.array([(0, 0), *_DIRECTIONS[restart::8][:2]])
        options = {
            "initial_simplex": point + 0.05 * scale * offsets,
            "xatol": 1e-12 * scale,
            "fatol": np.inf,
            "maxfev": 1000,
        }
        result = minimize(_evaluate_point, point, (f,), "Nelder-Mead", options=options)
        decrease, value, point = value - result.fun, float(result.fun), result.x
        is_unbounded = _compute_scale(point) > _DIVERGENCE_RADIUS or not np.isfinite(value)
        if is_unbounded or (restart > 0 and not result.success):
            break
        if decrease <= 1e-14 * abs(value) + 1e-6 * _compute_max_increase(f, point, 1e-6):
            return value, point, True
    return value, point, False


def _compute_max_increase(function: BivariateFunction, point: np.ndarray, radius: float) -> float:
    """Return the largest finite increase of `function` at relative `radius` from `point`, or 0."""
    values = np.array([function(*w) for w in point + radius * _compute_scale(point) * _DIRECTIONS])
    return (values[np.isfinite(values)] - function(*point)).max(initial=0)


def _is_isolated(function: BivariateFunction, point: np.ndarray, precision: float) -> bool:
    """Return whether `function` increases by more than `precision` in all directions."""

    def compute_increase(angle: float) -> float:
        neighbour = point + 0.01 * _compute_scale(point) * np.array([np.cos(angle), np.sin(angle)])
        return _evaluate_point(neighbour, function) - function(*point)

    flattest_angle, spacing = min(_ANGLES, key=compute_increase), _ANGLES[1]
    bounds = flattest_angle - spacing, flattest_angle + spacing
    result = minimize_scalar(compute_increase, bounds=bounds, options={"xatol": 1e-12})
    rounding_error = 1e-12 * _compute_max_increase(function, point, 0.01)
    return bool(min(result.fun, compute_increase(flattest_angle)) > precision + rounding_error)
