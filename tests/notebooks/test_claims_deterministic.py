"""Verifies the claims of part 3 about its plots and convergence rates."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from experiments import (
    SEEDS,
    ExperimentRunner,
    assert_under_bounds,
    count_increases,
    count_passes_to_tolerance,
    fit_slope,
    get_curve_value_at,
    is_decreasing,
)
from pytest import approx

from gdlab_helpers import optimum

parametrize_seeds = pytest.mark.parametrize("seed", SEEDS)


@parametrize_seeds
def test_gd_converges_linearly_at_twice_bound_rate(main_source, seed):
    namespace = ExperimentRunner(main_source, "03_deterministic", seed)("plot-gd")
    assert_under_bounds(namespace.traces, namespace.bounds)
    assert namespace.L / namespace.best.mu == approx(20, rel=0.15)
    assert (
        1
        < -fit_slope(namespace.traces[0], 100) / namespace.gd_rate(namespace.L, namespace.best.mu)
        < 1.2
    )
    assert -fit_slope(namespace.traces[0], 100) == approx(0.1, rel=0.2)
    assert count_increases(namespace.traces[0]) == 0
    (gd,) = namespace.traces
    passes_per_digit = np.diff(
        [count_passes_to_tolerance(gd, gd.gaps[0] / 10**digits) for digits in range(9)]
    )
    assert passes_per_digit[[2, 7]] == approx([20, 20], abs=4)


@parametrize_seeds
def test_gd_gap_decays_at_rate_of_smallest_eigenvalue(main_source, seed):
    namespace = ExperimentRunner(main_source, "03_deterministic", seed)("plot-directions")
    total, *components = namespace.traces
    rates = 2 * np.log(1 - namespace.curvatures[[0, 25, 40]])
    assert [fit_slope(trace, 1) for trace in components] == approx(rates, rel=1e-3)
    assert fit_slope(total, 100) == approx(rates[0], rel=0.2)


@parametrize_seeds
def test_gd_gap_is_below_and_parallel_to_prediction(main_source, seed):
    for gd, prediction in ExperimentRunner(main_source, "03_deterministic", seed)(
        "plot-forecast"
    ).pairs:
        assert all(gd.y[1:] < prediction.y[1:])
        assert fit_slope(gd, 100) == approx(fit_slope(prediction, 100), rel=0.25)


@parametrize_seeds
def test_heavy_ball_improves_until_critical_damping_then_oscillates(main_source, seed):
    namespace = ExperimentRunner(main_source, "03_deterministic", seed)("plot-heavy-ball")
    no_momentum, low_momentum, critical_momentum, high_momentum = namespace.traces
    assert is_decreasing(
        [trace.final_gap for trace in (high_momentum, no_momentum, low_momentum, critical_momentum)]
    )
    assert count_increases(high_momentum) > 15
    assert fit_slope(high_momentum, 0) == approx(np.log(0.95), rel=0.25)
    assert (1 - np.sqrt(optimum(namespace.model).mu / namespace.model.lip())) ** 2 == approx(
        0.6, abs=0.02
    )
    *overdamped, underdamped = namespace.springs
    assert underdamped.y.min() < -0.5
    assert all(
        count_passes_to_tolerance(trace, 0.01) > count_passes_to_tolerance(underdamped, 0)
        for trace in overdamped
    )


def test_heavy_ball_error_follows_damped_oscillator_recurrence(main_source):
    namespace = ExperimentRunner(main_source, "03_deterministic", 0)("plot-heavy-ball")
    stiffness = optimum(namespace.model).mu / namespace.model.lip()
    for beta, spring in zip((0, 0.3, 0.6, 0.95), namespace.springs):
        error = spring.y
        assert error[2:] == approx((1 + beta - stiffness) * error[1:-1] - beta * error[:-2])


def test_tuned_heavy_ball_cycles_on_nonquadratic_where_agd_converges(main_source):
    # The curvature is 1 between 1 and 2, and 25 elsewhere.
    model = SimpleNamespace(grad=lambda w: 25 * w - 24 * (np.clip(w, 1, 2) - 1))
    start, solutions = np.array([3.3]), main_source.solutions
    q = solutions["strongly_convex_momentum"](25, 1)
    heavy_ball = np.ravel([*islice(solutions["heavy_ball"](model, start, 4 / 36, q**2), 300)])
    assert heavy_ball[-3:] == approx(heavy_ball[-6:-3]) and all(np.abs(heavy_ball[-3:]) > 0.5)
    *_, last = solutions["agd"](model, start, 1 / 25, np.full(300, q))
    assert last == approx(0)


@parametrize_seeds
def test_tuned_agd_is_fastest_and_excess_momentum_oscillates(main_source, seed):
    namespace = ExperimentRunner(main_source, "03_deterministic", seed)("plot-agd")
    gd, convex, fixed, tuned = namespace.traces
    assert_under_bounds(namespace.traces, namespace.bounds)
    assert get_curve_value_at(tuned, 50) < 1e-3 * min(
        get_curve_value_at(trace, 50) for trace in (gd, fixed, convex)
    )
    assert get_curve_value_at(convex, 10) < get_curve_value_at(gd, 10) / 4
    assert (
        min(count_increases(fixed), count_increases(convex)) >= 10 and count_increases(tuned) == 0
    )


def test_convex_momenta_exceed_tuned_momentum_within_ten_updates(main_source):
    _, tuned_momenta, convex = ExperimentRunner(main_source, "03_deterministic", 0)(
        "plot-momenta"
    ).curves
    assert tuned_momenta.y == approx(0.63, abs=0.01)
    assert convex.y[0] == 0 and 0.64 < get_curve_value_at(convex, 10) < 0.97 < convex.y[-1] < 1


@parametrize_seeds
def test_tuned_heavy_ball_overshoots_then_beats_agd(main_source, seed):
    namespace = ExperimentRunner(main_source, "03_deterministic", seed)("plot-tuned-ball")
    agd, heavy_ball = namespace.traces
    assert_under_bounds(namespace.traces, namespace.bounds)
    assert namespace.q == approx(namespace.strongly_convex_momentum(namespace.L, namespace.best.mu))
    assert namespace.step * namespace.L == approx(2.7, abs=0.1)
    assert heavy_ball.gaps.max() > 2 * heavy_ball.gaps[0]
    assert heavy_ball.final_gap < agd.final_gap / 100


@parametrize_seeds
def test_best_coordinate_order_depends_on_data(main_source, seed):
    namespace = ExperimentRunner(main_source, "03_deterministic", seed)("plot-cgd")
    assert_under_bounds(namespace.traces, namespace.bounds)
    gd, random, shuffled, cyclic = (trace.final_gap for trace in namespace.traces)
    assert gd > 30 * random > 30**2 * shuffled > 30**3 * cyclic
    _, random, shuffled, cyclic = (trace.final_gap for trace in namespace.all_alike)
    assert cyclic > 1000 * random > 1000 * shuffled
    assert not any(map(count_increases, namespace.traces + namespace.all_alike))
