"""Verifies the claims of part 7 about its plots, on the full data set and on random subsets."""

from contextlib import contextmanager
from itertools import islice

import numpy as np
import pytest
from experiments import (
    SEEDS,
    count_increases,
    count_passes_to_tolerance,
    get_curve_value_at,
    is_decreasing,
    open_experiments,
)
from pytest import approx

from gdlab_helpers import load_dataset

SOLVER_CELL_IDS = "searches", "plot-newton", "bfgs-solver", "lbfgs-solver"


@pytest.fixture(scope="module", params=SEEDS)
def runner(advanced_source, request):
    """An experiment runner. Seed 0 uses all 569 samples, as students do; other seeds use 540."""
    X, y = load_dataset("breast_cancer")
    if request.param:
        rows = np.random.default_rng(request.param).permutation(len(y))[:540]
        X, y = X[rows], y[rows]
    with open_experiments(advanced_source, "07_curvature", request.param) as experiment_runner:
        experiment_runner.namespace["load_dataset"] = lambda name: (X, y)
        experiment_runner("problem", *SOLVER_CELL_IDS)
        yield experiment_runner


@contextmanager
def capture_armijo_steps(runner):
    """Yield a list of the step sizes that `armijo` returns within the block."""
    namespace, steps = runner.namespace, []
    armijo = namespace["armijo"]
    namespace["armijo"] = lambda *arguments: steps.append(armijo(*arguments)) or steps[-1]
    yield steps
    namespace["armijo"] = armijo


def compute_max_curvature(model, w):
    return np.linalg.eigvalsh(model.hessian(w))[-1]


def test_curvature_is_l_at_zero_and_much_smaller_at_optimum(runner):
    namespace = runner()
    model, reference_optimum = namespace.model, namespace.best
    assert compute_max_curvature(model, np.zeros(30)) == approx(model.lip())
    assert 40 < model.lip() / reference_optimum.lip < 70
    assert 200 < reference_optimum.lip / reference_optimum.mu < 350
    assert np.mean(np.abs(model.X @ reference_optimum.w) > 2) > 0.8
    largest = np.abs(namespace.measurements).max(axis=0)
    assert largest.max() > 2000 and np.sum(largest < 0.1) > 1


def test_backtracking_beats_fixed_step_at_two_passes_per_iteration(runner):
    namespace = runner("plot-backtracking")
    fixed_step, line_search = namespace.traces
    assert line_search.final_gap < fixed_step.final_gap / 30
    assert count_increases(fixed_step) == count_increases(line_search) == 0
    assert np.mean(namespace.steps.y * namespace.model.lip() > 100) > 0.5
    assert np.diff(line_search.passes)[10:].mean() == approx(2, abs=0.1)


def test_polyak_step_requires_exact_optimal_value(runner):
    namespace = runner("plot-polyak")
    (line_search, polyak), (low, high) = namespace.exact, namespace.guessed
    assert polyak.final_gap < line_search.final_gap / 1000 and count_increases(polyak) > 20
    assert np.diff(polyak.passes) == approx(1)
    assert high.final_gap == approx(0.1 * namespace.best.value, rel=1e-3)
    min_index = low.gaps[:150].argmin()
    assert low.gaps[min_index:].max() > 30 * low.gaps[min_index] > 1e-4


def test_polyak_step_decreases_distance_to_minimiser(runner):
    namespace = runner()
    iterates = list(
        islice(namespace.polyak_gd(namespace.model, np.zeros(30), namespace.best.value), 100)
    )
    assert is_decreasing(np.linalg.norm(np.array(iterates) - namespace.best.w, axis=1))


def test_newton_needs_damping_and_converges_quadratically(runner):
    namespace = runner("plot-newton")
    undamped, damped = namespace.traces
    assert undamped.gaps[1:].min() > 100 * undamped.gaps[0]
    assert count_increases(damped) == 0 and damped.final_gap < 1e-9
    assert np.diff(damped.passes)[1:] == approx(31)
    digits = -np.log10(damped.gaps[(damped.gaps > 1e-15) & (damped.gaps < 1e-3)])
    assert len(digits) > 1 and digits[1:] / digits[:-1] == approx(1.9, abs=0.3)
    with capture_armijo_steps(runner) as steps:
        runner("newton-steps")
    assert steps[0] < 0.2 and steps[-4:] == [1] * 4
    model, start = namespace.model, np.ones(30)
    assert compute_max_curvature(model, start) < model.lip() / 50
    assert np.linalg.norm(model.grad(start)) > 0.3


def test_lbfgs_improves_with_memory_and_initial_scaling(runner, advanced_source):
    namespace = runner("plot-memory")
    full, *limited = (count_passes_to_tolerance(trace, 1e-8) for trace in namespace.traces)
    assert is_decreasing(limited) and limited[1] < 0.7 * full
    for trace in namespace.traces[0], namespace.traces[2]:
        assert np.diff(trace.passes[trace.gaps > 1e-10]).mean() < 1.2
    assert np.linalg.eigvalsh(np.linalg.inv(namespace.model.hessian(namespace.best.w)))[0] > 3

    experiment_cells = advanced_source.notebooks["07_curvature"].experiment_cells
    source = next(cell["source"] for cell in experiment_cells if cell["id"] == "lbfgs-solver")
    unscaled = source.replace("scale = (y @ s) / (y @ y)", "").replace("Your L-BFGS", "Unscaled")
    exec(unscaled, dict(runner.namespace))
    assert count_passes_to_tolerance(namespace.run("Unscaled", namespace.model, 160), 1e-8) > full


def test_lbfgs_is_fastest_on_standardised_data_and_bfgs_on_raw_data(runner):
    standardised, raw = runner("plot-race").results.values()
    gd, newton, bfgs, student_lbfgs, scipy = (
        count_passes_to_tolerance(trace, 1e-8) for trace in standardised
    )
    assert (
        student_lbfgs == approx(scipy, rel=0.2) and max(student_lbfgs, scipy) < bfgs < newton < gd
    )
    raw_gd, raw_newton, raw_bfgs, *raw_limited = raw
    assert (
        count_passes_to_tolerance(raw_bfgs, 1e-8)
        < count_passes_to_tolerance(raw_newton, 1e-8)
        == approx(newton, abs=40)
    )
    assert all(get_curve_value_at(trace, 300) > 1e-4 for trace in [raw_gd, *raw_limited])


def test_raw_features_increase_condition_number(runner):
    namespace = runner()
    raw = namespace.optimum(
        namespace.ModelSmoothHinge(namespace.measurements, namespace.labels, 1e-3)
    )
    assert raw.lip / raw.mu > 1e5 * namespace.best.lip / namespace.best.mu


@pytest.mark.parametrize("seed", SEEDS)
def test_bfgs_update_satisfies_secant_equation_and_matches_lbfgs_direction(advanced_source, seed):
    rng = np.random.default_rng(seed)
    displacements, gradient = rng.normal(size=(8, 6)), rng.normal(size=6)
    gradient_differences = displacements * rng.uniform(0.1, 9, displacements.shape)
    inverse_hessian = 0.3 * np.eye(6)
    for s, y in zip(displacements, gradient_differences):
        inverse_hessian = advanced_source.solutions["bfgs_update"](inverse_hessian, s, y)
        assert inverse_hessian @ y == approx(s) and np.linalg.eigvalsh(inverse_hessian)[0] > 0
    direction = advanced_source.solutions["lbfgs_direction"](
        gradient, displacements, gradient_differences, 0.3
    )
    assert direction == approx(-inverse_hessian @ gradient, abs=1e-12)
