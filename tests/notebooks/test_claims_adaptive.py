"""Verifies the claims of part 5 about its plots and convergence rates."""

from itertools import islice

import numpy as np
import pytest
from experiments import (
    SEEDS,
    assert_under_bounds,
    compute_mean,
    count_passes_to_tolerance,
    get_curve_value_at,
    is_decreasing,
    open_experiments,
)
from pytest import approx

from gdlab_helpers import optimum


@pytest.fixture(params=SEEDS)
def runner(main_source, request):
    with open_experiments(main_source, "05_adaptive", request.param) as experiment_runner:
        yield experiment_runner


def collect_iterates(solver, model, n_updates, *settings):
    start = np.zeros(model.n_features)
    return np.array([start, *islice(solver(model, start, *settings), n_updates)])


def test_adagrad_is_scale_invariant_and_first_update_is_largest(runner):
    namespace = runner()
    model = namespace.make_problem("linear", 50, 5, strength=0)
    scaled_model = namespace.make_model(
        "linear", model.X * 1000**0.5, model.y * 1000**0.5, strength=0
    )
    iterates = collect_iterates(namespace.adagrad, model, 20, 0.3, 1e-12)
    assert collect_iterates(namespace.adagrad, scaled_model, 20, 0.3, 1e-12) == approx(iterates)
    updates = np.abs(np.diff(iterates, axis=0))
    assert updates[0] == approx(0.3) and (updates[1:] < 0.3).all()


def test_feature_scaling_slows_gd_and_changes_best_adagrad_step(runner):
    namespace = runner("plot-scales")
    original, larger, smaller = (
        [trace.final_gap for trace in traces] for traces in namespace.results.values()
    )
    assert original[0] < 1e-9 and max(original) < 0.01
    assert larger[0] > 0.1 and max(larger[1:]) < 1e-6
    assert min(smaller[:2]) > 0.1 and smaller[2] < 1e-8
    assert np.abs(optimum(namespace.model).w).max() == approx(15, rel=0.1)
    models = [
        namespace.make_model(
            "linear", namespace.plain.X * np.tile([factor, 1], 25), namespace.plain.y
        )
        for factor in namespace.factors.values()
    ]
    before, *after = (model.lip() / optimum(model).mu for model in models)
    assert all(200 < kappa / before < 1000 for kappa in after)


def test_adagrad_mean_gap_is_below_bound(runner):
    mean, bound = runner("plot-adagrad-bound").curves
    assert len(mean.y) == 100 and all(mean.y < bound.y)


def test_rmsprop_error_floor_grows_with_step_size(runner):
    namespace = runner("plot-rmsprop")
    adagrad, long, short = namespace.traces
    assert compute_mean(long, 250) / compute_mean(short, 250) == approx(100, rel=0.3)
    assert compute_mean(short, 250) > 1000 * adagrad.final_gap
    updates = np.diff(
        collect_iterates(namespace.rmsprop, namespace.model, 300, 0.01, 0.9, 1e-8)[250:], axis=0
    )
    assert np.abs(updates).mean() == approx(0.01, rel=0.2)
    assert compute_mean(short, 250) == approx(compute_mean(short, 200, 250), rel=0.3)


def test_adadelta_improves_with_rho_and_tends_to_gd(runner):
    namespace = runner("plot-adadelta")
    assert is_decreasing([trace.final_gap for trace in namespace.results["logistic"]])
    short, long, longest_memory = namespace.results["linear"]
    assert long.final_gap < short.final_gap and longest_memory.diverged
    gd = namespace.run("gd", namespace.make_problem(), step=1)
    assert namespace.results["logistic"][2].gaps == approx(gd.gaps)
    for rho, update_size in (0.95, 0.0045), (0.999, 0.032):
        first = next(namespace.adadelta(namespace.model, np.zeros(50), rho, 1e-6))
        assert np.abs(first).max() == approx(update_size, rel=0.03)


def test_adam_bias_correction_normalises_update_size(runner):
    namespace = runner("plot-correction")
    assert namespace.curves[0].y == approx(1)
    m = v = 0
    updates = []
    for _ in range(50):
        m, v = 0.9 * m + 0.1, 0.999 * v + 0.001
        updates.append(m / v**0.5)
    assert namespace.bounds["without the correction"](np.arange(1, 51)) == approx(updates)
    assert updates[0] == approx(3, abs=0.2) and 6 < updates[11] == max(updates)


def test_library_default_steps_converge_slowly_except_pytorch_rmsprop(runner):
    namespace = runner("plot-defaults")
    improved_labels = [
        trace.label for trace in namespace.library if trace.final_gap < trace.gaps[0] / 10
    ]
    assert improved_labels == ["RMSProp, γ = 0.01"]
    for slow, fast in zip(namespace.library, namespace.tuned):
        assert fast.final_gap < slow.final_gap / 10
    assert np.abs(
        collect_iterates(namespace.rmsprop, namespace.model, 1, 0.01, 0.99, 1e-8)[1]
    ) == approx(0.1, rel=1e-3)
    assert namespace.tuned[2].gaps == approx(namespace.reference.gaps, rel=0.3)
    keras = namespace.run("rmsprop", namespace.model, step=0.001, rho=0.9)
    assert keras.final_gap > keras.gaps[0] / 2
    assert namespace.reference.gaps[[0, -1]] == approx([0.13, 0.002], rel=0.5)


def test_adaptive_methods_need_at_least_min_updates(runner):
    namespace = runner("plot-journey")
    adagrad, adam, adamax, line = namespace.curves
    passes_to_zero = count_passes_to_tolerance(line, 0)
    assert passes_to_zero == approx(1000, rel=0.3)
    for trace in adam, adamax:
        assert 1 - get_curve_value_at(trace, passes_to_zero) / trace.y[0] == approx(0.75, abs=0.08)
        assert all(trace.y > line.y - 0.01)
    assert adagrad.y[0] - get_curve_value_at(adagrad, 1000) == approx(0.06, abs=0.01)


def test_update_size_bounds_hold_and_are_tight_at_first_update(runner):
    namespace = runner("plot-moves")
    assert_under_bounds(namespace.curves, namespace.bounds)
    assert [trace.y[0] for trace in namespace.curves] == approx([1, 10**0.5, 1, 1], rel=1e-4)


def test_adaptive_methods_converge_faster_with_small_batches(runner):
    namespace = runner("plot-batches")
    full, single = namespace.adagrads
    assert get_curve_value_at(full, 5) / get_curve_value_at(single, 5) > max(
        2, get_curve_value_at(full, 30) / get_curve_value_at(single, 30)
    )
    assert is_decreasing([trace.final_gap for trace in namespace.adams])
    assert namespace.adams[1].final_gap < namespace.adams[0].final_gap / 2


def test_grid_search_has_interior_optimum_dominated_by_step_size(runner):
    namespace = runner("plot-grid")
    beta, step = namespace.best_setting(namespace.scores, namespace.betas, namespace.steps)
    assert 0 < beta < 0.99 and 0.03 <= step <= 0.3
    assert all(namespace.scores[:, 0] > 0.5 * namespace.grid[0][0].gaps[0])
    assert namespace.scores.min() < namespace.scores[0].min() / 10
    if runner.seed == 0:  # The notebook states the best momentum per step size only for seed 0.
        best_beta_by_step = dict(
            zip(namespace.steps, np.take(namespace.betas, namespace.scores.argmin(axis=0)))
        )
        assert beta < 0.9 and all(
            best_beta_by_step[other] == 0.9 for other in namespace.steps if other > step
        )
    assert sum(trace.passes[-1] for row in namespace.grid for trace in row) == 2000


def test_rotation_slows_adam_but_not_gd(runner):
    namespace = runner()
    angle = np.pi / 4 + 0.1 * runner.seed
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    X = np.diag([10.0, 1.0])
    models = [
        namespace.make_model("linear", features, X @ [0.2, 1]) for features in (X, X @ rotation)
    ]
    gd, rotated_gd = (namespace.run("gd", model, 100) for model in models)
    adam, rotated_adam = (namespace.run("adam", model, 300, beta1=0.5) for model in models)
    assert rotated_gd.gaps == approx(gd.gaps)
    assert count_passes_to_tolerance(rotated_adam, 1e-4) > 2 * count_passes_to_tolerance(adam, 1e-4)
