"""Convergence rates of momentum methods on a quadratic, from their iteration matrices."""

from functools import lru_cache
from typing import Any

import numpy as np
from contourpy import contour_generator

from ..widgets.scene import join_lines

MAX_STEP = 4.0


def compute_rate(method: str, step: np.ndarray, momentum: np.ndarray, kappa: float) -> np.ndarray:
    """Return the spectral radius of `method`'s iteration matrix, with L = 1 and μ = 1/`kappa`."""
    radii = []
    for eigenvalue in 1, 1 / kappa:
        contraction = 1 - step * eigenvalue
        trace = (1 + momentum) * contraction if method == "agd" else contraction + momentum
        determinant = momentum * contraction if method == "agd" else momentum
        discriminant = trace**2 - 4 * determinant
        real_radius = (np.abs(trace) + np.sqrt(np.abs(discriminant))) / 2
        radii.append(np.where(discriminant < 0, np.sqrt(np.abs(determinant)), real_radius))
    return np.maximum(*radii)


@lru_cache(maxsize=32)
def compute_rate_map(method: str, kappa: float) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the rate's sublevel sets, stable region first, and the best (step, momentum)."""
    # Search the sliders' grid: the exact optimum, rounded to the grid, can be much slower.
    grid = np.mgrid[1 : 100 * MAX_STEP + 1, 0:100].reshape(2, -1) / 100
    rates = compute_rate(method, grid[0], grid[1], kappa)
    optimum = grid[:, rates <= rates.min() + 1e-7][:, -1]
    steps, momenta = np.meshgrid(np.linspace(1e-4, MAX_STEP, 65), np.linspace(0, 0.9999, 41))
    contours: Any = contour_generator(steps, momenta, compute_rate(method, steps, momenta, kappa))
    levels = np.linspace(1, float(compute_rate(method, optimum[0], optimum[1], kappa)), 7)[:-1]
    return [join_lines(contours.filled(-1, level)[0]) for level in levels], optimum
