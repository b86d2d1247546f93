"""The playground's analysis of an objective: its minimum, start, view, contours and curvature."""

from typing import Any

import numpy as np
from contourpy import contour_generator
from scipy.ndimage import binary_erosion, minimum_filter

from gdlab_runtime.exceptions import LabError

from ..widgets.scene import join_lines
from .minimum import PROBE_POINTS, find_minimum
from .objectives import BivariateFunction, ObjectiveSpec
from .plotting import LEFT_BOX

_ASPECT = np.array([1, LEFT_BOX[3] / LEFT_BOX[2]])  # The view's half width and height at radius 1.
_LEVEL_QUANTILES = [0.01, 0.04, 0.1, 0.2, 0.33, 0.5, 0.68, 0.85]


class ContourGrid:
    """The `values` of a function on a grid of `points` that covers one view."""

    def __init__(self, function: BivariateFunction, centre: np.ndarray, radius: float) -> None:
        self.centre, self.radius = centre, radius
        low, high = centre - radius * _ASPECT, centre + radius * _ASPECT
        self._xs, self._ys = np.linspace(low[0], high[0], 80), np.linspace(low[1], high[1], 60)
        self.points = np.stack(np.meshgrid(self._xs, self._ys), axis=-1)
        self.values = np.array([[function(x, y) for x, y in row] for row in self.points.tolist()])
        self.is_finite = np.isfinite(self.values)
        finite = self.values[self.is_finite]
        self.levels = np.quantile(finite, _LEVEL_QUANTILES) if len(finite) else np.empty(0)
        self.sublevel_sets = [self._trace_sublevel_set(self.values, level) for level in self.levels]
        self.undefined_region = self._trace_sublevel_set(self.is_finite.astype(float), 0.5)

    def contains_point(self, point: np.ndarray, margin: float = 0) -> bool:
        """Return whether `point` is in the view, shrunk by the fraction `margin`."""
        return bool((np.abs(point - self.centre) <= (1 - margin) * self.radius * _ASPECT).all())

    def find_local_minima(self, max_count: int) -> np.ndarray:
        """Return the `max_count` lowest grid points that have no lower neighbour."""
        values = np.where(self.is_finite, self.values, np.inf)
        is_minimum = self.is_finite & (values == minimum_filter(values, 5))
        return self.points[is_minimum][values[is_minimum].argsort(kind="stable")[:max_count]]

    def compute_hessian_norms(self) -> np.ndarray:
        """Return the Frobenius norm of the finite-difference Hessian at each grid point."""
        partials = np.gradient(self.values, self._ys, self._xs)
        hessians = [np.gradient(partial, self._ys, self._xs) for partial in partials]
        return np.linalg.norm(hessians, axis=(0, 1))

    def _trace_sublevel_set(self, values: np.ndarray, level: float) -> np.ndarray:
        contours: Any = contour_generator(self._xs, self._ys, values)
        polygons = zip(*contours.filled(-np.inf, level))
        return join_lines(ring for xy, offsets in polygons for ring in np.split(xy, offsets[1:-1]))


class ObjectiveAnalysis:
    """An objective's `minimum` or None, a `start` in its domain, and grids that cover both."""

    def __init__(self, spec: ObjectiveSpec, start: np.ndarray | None = None) -> None:
        self.function = function = BivariateFunction(spec.function)
        grid = ContourGrid(function, np.zeros(2), spec.radius)
        self.start = _find_feasible_start(function, spec.start, grid) if start is None else start
        starts = [w for w in (self.start, *grid.find_local_minima(5)) if np.isfinite(function(*w))]
        self.minimum = find_minimum(function, starts) if starts else None
        minimisers = self.minimum.points if self.minimum else []
        self._focus = min(minimisers, key=lambda w: np.hypot(*(w - self.start)), default=self.start)
        if not (grid.contains_point(self.start, 0.05) and grid.contains_point(self._focus, 0.05)):
            radius = 0.8 * np.abs((self.start - self._focus) / _ASPECT).max()
            grid = ContourGrid(function, (self.start + self._focus) / 2, max(radius, spec.radius))
        self._grids_by_zoom = {1.0: grid}
        self._hessian_norms = grid.compute_hessian_norms()

    def get_grid(self, zoom: float) -> ContourGrid:
        """Return the grid at `zoom`. Zooming in centres it on the minimiser nearest to `start`."""
        if zoom not in self._grids_by_zoom:
            base = self._grids_by_zoom[1]
            centre = self._focus + (base.centre - self._focus) / max(zoom, 1)
            self._grids_by_zoom[zoom] = ContourGrid(self.function, centre, base.radius / zoom)
        return self._grids_by_zoom[zoom]

    def estimate_lip(self, start: np.ndarray) -> float:
        """Estimate L as the largest Hessian norm in the visible sublevel set of f(`start`)."""
        grid, norms = self._grids_by_zoom[1], self._hessian_norms
        if not grid.contains_point(start):
            grid = ContourGrid(self.function, start, grid.radius)
            norms = grid.compute_hessian_norms()
        nearest_index = np.linalg.norm(grid.points - start, axis=-1).argmin()
        level = np.fmax(grid.values.flat[nearest_index], self.function(*start))
        is_reachable = (grid.values <= level) & np.isfinite(norms)
        lip = float(norms[is_reachable].max(initial=0))
        # For an affine function, `lip` is only rounding error.
        rounding_error = 1e-10 * np.abs(grid.values[is_reachable]).max(initial=0) / grid.radius**2
        return lip if lip > rounding_error else 1.0


def _find_feasible_start(
    function: BivariateFunction, default: tuple[float, float], grid: ContourGrid
) -> np.ndarray:
    """Return `default`, the highest interior point of `grid`, or a probe point in the domain."""
    if np.isfinite(function(*(start := np.array(default, dtype=float)))):
        return start
    for margin in 8, 1:
        if (is_interior := binary_erosion(grid.is_finite, iterations=margin)).any():
            return grid.points[is_interior][grid.values[is_interior].argmax()].round(2)
    for point in PROBE_POINTS:
        if np.isfinite(function(*point)):
            return point
    reason = f" ({function.last_error})" if function.last_error else ""
    raise LabError(f"no point was found where it has a value{reason}. Give one as `start=(x, y)`.")
