"""Runs the notebooks' experiment cells with the solutions, other seeds and mocked plots."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np
import pytest

from gdlab.release.curve_recorder import CurveRecorder
from gdlab_helpers.methods import METHODS, STUDENT_METHODS

# Students use seed 0. The other seeds check that a notebook's claim is seed-independent.
SEEDS = 0, 1, 2
# For slow tests: `make test` uses the first seed, and `make test-long` the others.
SLOW_SEEDS = [SEEDS[0], *(pytest.param(seed, marks=pytest.mark.long) for seed in SEEDS[1:])]
_SEEDED_FUNCTIONS = "make_problem", "outlier_problem", "federated_problem", "run", "compare"
_PLOTTING_NAMES = "plt", "plot_curves", "plot_gaps", "plot_heat_map", "plot_losses"


class ExperimentRunner(CurveRecorder):
    """A callable that runs the cells with the given ids and returns the resulting namespace."""

    def __init__(self, source, notebook_name, seed):
        super().__init__(source, source.notebooks[notebook_name])
        self.seed = seed
        self._cells = {
            cell["id"]: cell for cell in source.notebooks[notebook_name].experiment_cells
        }
        namespace = self.namespace
        namespace |= {
            name: partial(namespace[name], seed=10 * seed)
            for name in _SEEDED_FUNCTIONS
            if name in namespace
        }
        namespace |= {name: MagicMock() for name in _PLOTTING_NAMES}
        namespace["panels"] = lambda *titles, **options: [MagicMock() for _ in titles]
        for name in "simu_linreg", "simu_logreg":
            if name in namespace:
                namespace[name] = partial(_simulate_with_seed_offset, namespace[name], seed)

    def __call__(self, *cell_ids):
        for cell_id in cell_ids:
            self.run_cell(self._cells[cell_id])
        return SimpleNamespace(**self.namespace)


@contextmanager
def open_experiments(source, notebook_name, seed):
    """Yield an `ExperimentRunner` that uses the solutions, then restore the method registry."""
    runner = ExperimentRunner(source, notebook_name, seed)
    with runner.use_solutions(), patch.dict(METHODS), patch.dict(STUDENT_METHODS):
        yield runner


def _simulate_with_seed_offset(simulate, seed, *args, rng, **kwargs):
    return simulate(*args, rng=rng + seed, **kwargs)


def get_curve_value_at(curve, x):
    """Return the value of `curve` at `x`, or at the first record after `x`."""
    return curve.y[np.searchsorted(curve.x, x - 1e-9)]


def compute_mean(curve, start, end=np.inf):
    """Return the mean of `curve.y` for `start` ≤ x ≤ `end`."""
    return curve.y[(start <= curve.x) & (curve.x <= end)].mean()


def fit_slope(curve, start, end=np.inf, loglog=False):
    """Return the least-squares slope of log y against x (log x if `loglog`) on [start, end]."""
    is_in_range = (start <= curve.x) & (curve.x <= end) & (curve.y > 1e-12)
    x = np.log(curve.x[is_in_range]) if loglog else curve.x[is_in_range]
    return np.polyfit(x, np.log(curve.y[is_in_range]), 1)[0]


def count_passes_to_tolerance(curve, tolerance):
    """Return the first x at which `curve.y` ≤ `tolerance`, or infinity if there is none."""
    return min(curve.x[curve.y <= tolerance], default=np.inf)


def count_increases(curve):
    """Return the number of increases in `curve.y`, ignoring values of at most 1e-12."""
    return int(np.sum((np.diff(curve.y) > 0) & (curve.y[1:] > 1e-12)))


def is_decreasing(values):
    return all(np.diff(values) < 0)


def assert_under_bounds(curves, bounds):
    """Assert that `curve.y` ≤ `bounds[label](curve.x)` for each curve with that `label`.

    A bound whose label matches no curve applies to all `curves`.
    """
    for label, bound in bounds.items():
        for curve in [curve for curve in curves if curve.label == label] or curves:
            with np.errstate(all="ignore"):
                bound_values = bound(curve.x)
            assert len(curve.x) > 10
            assert np.all(curve.y <= bound_values * (1 + 1e-9) + 1e-12), label
