"""Verifies the claims of part 6, and of its model answers A to J, about plots and rates."""

import numpy as np
import pytest
from experiments import (
    SLOW_SEEDS,
    compute_mean,
    count_increases,
    count_passes_to_tolerance,
    fit_slope,
    get_curve_value_at,
    is_decreasing,
    open_experiments,
)
from pytest import approx

from gdlab_helpers import methods, optimum


@pytest.fixture(params=SLOW_SEEDS)
def runner(main_source, request):
    with open_experiments(main_source, "06_comparison", request.param) as experiment_runner:
        yield experiment_runner


def compute_condition_number(model):
    return model.lip() / optimum(model).mu


def test_registry_has_15_solver_exercises_and_18_methods(main_source):
    names = {method.solver for method in methods.METHODS.values()} | {"average"}
    assert len(names & main_source.exercises.keys()) == 15 and len(methods.METHODS) == 18


def test_final_gaps_span_orders_of_magnitude_and_tuning_reverses_ranking(runner):
    namespace = runner("plot-all-losses", "table-settings")
    gaps = np.array([trace.final_gap for trace in namespace.everyone])
    assert all(gaps < namespace.everyone[0].gaps[0] / 2)
    assert sum(trace.final_gap < 0.005 for trace in namespace.some) >= 5
    assert gaps.max() > 1e10 * max(gaps.min(), 1e-14)
    assert namespace.everyone[-1].passes.tolist() == [0, 11, 22, 33]
    (sag, adam), (proven_sag, tuned_adam) = namespace.before, namespace.retuned
    assert sag.final_gap < adam.final_gap / 1000
    assert tuned_adam.final_gap < proven_sag.final_gap / 2000


def test_newton_converges_quadratically_but_needs_most_passes(runner):
    _, agd, lbfgs, newton = runner("plot-baselines").traces
    assert -np.log10(newton.gaps[1:4]) == approx([2, 4, 8], rel=0.2) and newton.gaps[4] < 1e-12
    assert (
        count_passes_to_tolerance(lbfgs, 1e-10)
        < count_passes_to_tolerance(agd, 1e-10)
        < count_passes_to_tolerance(newton, 1e-10)
        == 4 * 51
    )


def test_race_winner_depends_on_correlation(main_source):
    with open_experiments(main_source, "06_comparison", 0) as experiment_runner:
        namespace = experiment_runner()
        for corr, ridge, winner in (0.8, 1e-3, "SAGA"), (0.9, 1e-3, "L-BFGS"):
            model = namespace.make_problem(corr=corr, strength=ridge)
            traces = namespace.compare(model, ["gd", "saga", "lbfgs"], 30)
            assert min(traces, key=lambda trace: trace.final_gap).label == winner
        assert traces[0].final_gap > traces[0].gaps[0] / 10


def test_question_a_convergence_rates_match_theory(runner):
    namespace = runner("experiment-a")
    assert -fit_slope(namespace.strong[0], 30) == approx(
        2 / compute_condition_number(namespace.model), rel=0.3
    )
    assert [-fit_slope(trace, 30) for trace in namespace.strong] == approx([0.06, 0.4], rel=0.25)
    assert [fit_slope(trace, 10, loglog=True) for trace in namespace.flat] == approx(
        [-1, -2], abs=0.15
    )
    assert fit_slope(namespace.noisy[0], 5, loglog=True) == approx(-0.5, abs=0.15)


def test_question_a_only_power_law_has_constant_loglog_slope(runner):
    namespace = runner("table-a")
    early, late = namespace.slope_between(10, 40), namespace.slope_between(50, 200)
    flat, logistic = namespace.traces
    assert early(flat) == approx(late(flat), abs=0.05) and late(logistic) < 2 * early(logistic)


def test_question_b_gd_overtakes_sgd(runner):
    namespace = runner("experiment-b")
    for gd, sgd in namespace.duels.values():
        assert get_curve_value_at(sgd, 3) < get_curve_value_at(gd, 3)
        assert namespace.overtaking_pass(gd.passes, gd.gaps, sgd.gaps) == approx(10, abs=5)


def test_question_c_agd_speedup_is_sqrt_kappa(runner):
    namespace = runner("experiment-c")
    for corr, expected, slopes in (0.6, 20, [0.11, 0.5]), (0.9, 400, [0.006, 0.1]):
        gd, agd = namespace.results[corr]
        model = namespace.make_problem("linear", corr=corr)
        measured = [-fit_slope(trace, gd.passes[-1] / 20) for trace in (gd, agd)]
        assert compute_condition_number(model) == approx(expected, rel=0.2) and measured == approx(
            slopes, rel=0.2
        )
        predicted = namespace.predicted_speedup(model.lip(), optimum(model).mu)
        assert measured[1] / measured[0] == approx(predicted, rel=0.2)


def test_question_c_untuned_momenta_give_smaller_speedup(runner):
    namespace = runner()
    model = namespace.make_problem("linear")
    beta = runner.source.solutions["strongly_convex_momentum"]
    ridge_momenta = np.full(100, beta(model.lip(), model.strength))
    gd = -fit_slope(namespace.run("gd", model, 100), 10)
    for agd in (
        namespace.run("agd", model, 100),
        namespace.run("agd", model, 100, momenta=ridge_momenta),
    ):
        assert -fit_slope(agd, 10) / gd < compute_condition_number(model) ** 0.5 / 2


def test_question_d_momentum_and_noise_are_nonmonotone(runner):
    namespace = runner("experiment-d")
    gd, cgd, tuned = map(count_increases, namespace.left_runs)
    assert gd == cgd == 0 and tuned <= 5
    *oscillating_traces, sgd = namespace.right_runs
    assert all(
        15 <= count_increases(trace) <= 27 and compute_mean(trace, 45) < compute_mean(sgd, 45)
        for trace in oscillating_traces
    )
    assert namespace.count_bumps(sgd.objectives[10:]) == approx(25, abs=5)


def test_question_e_only_least_squares_diverges_above_two_over_l(runner):
    namespace = runner("experiment-e")
    _, below_threshold, above_threshold = namespace.on_linear
    assert (
        fit_slope(below_threshold, 200) < 0 < fit_slope(above_threshold, 200)
        and above_threshold.final_gap > above_threshold.gaps[0]
    )
    _, converging, *oscillating = namespace.on_logistic
    assert converging.final_gap < 1e-12
    assert all(0.01 < trace.final_gap < 20 for trace in oscillating)
    max_curvature = optimum(namespace.logistic).lip
    assert max_curvature / namespace.logistic.lip() == approx(0.75, abs=0.06)
    below_threshold, above_threshold = (
        namespace.run("gd", namespace.logistic, 400, step=c / max_curvature) for c in (1.9, 2.1)
    )
    assert below_threshold.final_gap < 1e-9 and above_threshold.final_gap > 1e-4


def test_question_e_stochastic_methods_diverge_at_largest_step(runner):
    namespace = runner("experiment-e-stochastic")
    for traces in namespace.by_sgd, namespace.by_saga:
        *stable, unstable = traces
        assert all(trace.final_gap < trace.gaps[0] for trace in stable) and unstable.final_gap > 1e3
    assert namespace.L_mean > 5 * namespace.model.lip()


def test_question_e_stability_threshold_is_tight(runner):
    gaps = runner("table-e").limit_gaps
    assert len(gaps) == 3 and all(
        stable_gap < 1e-12 and unstable_gap > 1e9 for stable_gap, unstable_gap in gaps.values()
    )


def test_question_f_schedules_have_predicted_rates(runner):
    namespace = runner("experiment-f")
    exponents = {"flat": 0, "1/sqrt(k)": -0.5, "1/k": -1}
    for trace in namespace.last:
        expected = exponents[namespace.schedule_rate(trace.label)]
        assert fit_slope(trace, 5, loglog=True) == approx(expected, abs=0.2)
    constant, root, tuned, fast_decay = (compute_mean(trace, 70) for trace in namespace.last)
    # These step sizes sum to γ₀ ln k, so an eigendirection with curvature a decays as k^(-2 γ₀ a).
    curvature = -fit_slope(namespace.last[3], 5, loglog=True) / (2 * namespace.first)
    assert optimum(namespace.model).mu < curvature < namespace.model.lip()
    assert fast_decay > 10 * constant > 30 * root > 30 * tuned
    assert (
        fit_slope(namespace.means[0], 5, loglog=True) < -1
        and namespace.means[3].final_gap > fast_decay
    )


def test_question_f_averaging_lowers_logistic_noise_floor(runner):
    last, mean = runner("experiment-f-logistic").traces
    assert compute_mean(mean, 50) < compute_mean(last, 50) / 5
    assert fit_slope(mean, 30, loglog=True) > -0.5


def test_question_g_best_momentum_depends_on_mu(runner):
    namespace = runner("experiment-d", "experiment-g")
    weak, strong, correlated = namespace.results.values()
    for strength, traces in (0.001, weak), (0.1, strong):
        passes = {trace.label: count_passes_to_tolerance(trace, 1e-10) for trace in traces[:3]}
        assert min(passes, key=passes.get) == namespace.best_momentum(strength)
    assert count_passes_to_tolerance(weak[3], 1e-10) < 0.6 * count_passes_to_tolerance(
        weak[1], 1e-10
    )
    assert count_passes_to_tolerance(strong[2], 1e-10) == approx(
        count_passes_to_tolerance(strong[3], 1e-10), rel=0.2
    )
    assert correlated[0].final_gap < correlated[1].final_gap / 5
    mus = [optimum(model).mu for model, _ in namespace.settings.values()]
    assert mus[:2] == approx([0.03, 0.15], rel=0.2)


def test_question_h_variance_reduction_converges_linearly(runner):
    namespace = runner("experiment-h")
    for name, trace in zip(["sgd", "sgd_averaged", "sag", "saga", "svrg"], namespace.traces):
        linear = fit_slope(trace, 15) < -0.13 if trace.final_gap > 1e-10 else True
        assert namespace.constant_step_outcome(name) == ("linear" if linear else "floor")
    assert namespace.traces[4].final_gap > namespace.traces[3].final_gap
    sgd_noise, reduced_noise = namespace.noises
    assert sgd_noise.y[-1] > 0.6 * sgd_noise.y[0] and reduced_noise.y[-1] < reduced_noise.y[0] / 100


def test_question_i_correlation_slows_gd_most(runner):
    namespace = runner("experiment-i")
    costs = {
        name: [*map(namespace.passes_per_digit, traces)]
        for name, traces in namespace.results.items()
    }
    gd, agd, cgd, saga = (cost[-1] / cost[0] for cost in costs.values())
    kappas = [*map(compute_condition_number, namespace.models.values())]
    assert kappas == approx([14, 45, 380], rel=0.4)
    assert costs["gd"] == approx([namespace.gd_passes(kappa, 10) for kappa in kappas], rel=0.25)
    assert gd == approx(25, rel=0.4) and agd == approx((kappas[-1] / kappas[0]) ** 0.5, rel=0.3)
    assert min(cgd, saga) > 1.5 and max(cgd, saga) < gd / 2
    # SAGA runs long enough to approach its predicted cost: one pass equals n GD updates at SAGA's
    # step size.
    predicted_costs = [
        namespace.gd_passes(3 * model.lip_max() / optimum(model).mu, 10) / model.n_samples
        for model in namespace.models.values()
    ]
    assert costs["saga"] == approx(predicted_costs, rel=0.25)
    uncorrelated, _, correlated = namespace.models.values()
    assert (
        correlated.lip() > 6 * uncorrelated.lip()
        and optimum(correlated).mu < optimum(uncorrelated).mu / 2
    )
    assert (
        1
        < correlated.lip_max() / uncorrelated.lip_max()
        < 0.6 * correlated.lip() / uncorrelated.lip()
    )
    assert correlated.lip_coordinates().max() == approx(
        uncorrelated.lip_coordinates().max(), rel=0.2
    )


def test_question_j_kappa_is_unbounded_only_if_underdetermined(runner):
    small_n, medium_n, large_n = runner("plot-ridge").curves
    assert small_n.y[-1] * small_n.x[-1] == approx(small_n.y[-10] * small_n.x[-10], rel=0.01)
    assert [medium_n.y[-1], large_n.y[-1]] == approx([medium_n.y[-10], large_n.y[-10]], rel=0.02)
    assert small_n.y[-1] > 100 * medium_n.y[-1] > 300 * large_n.y[-1]


def test_question_j_ridge_speeds_up_convergence_with_few_samples(runner):
    namespace = runner("experiment-j")
    for traces in zip(*namespace.results.values()):
        assert is_decreasing([trace.final_gap for trace in traces[::-1]])
    small_n_optima = {
        strength: optimum(namespace.make_problem(n_samples=100, strength=strength))
        for strength in namespace.results
    }
    assert all(strength < result.mu < 3 * strength for strength, result in small_n_optima.items())
    assert is_decreasing([-np.linalg.norm(result.w) for result in small_n_optima.values()])
    large_n_mus = [
        optimum(namespace.make_problem(strength=strength)).mu for strength in (1e-3, 1e-6)
    ]
    assert large_n_mus[0] == approx(0.03, rel=0.2) and large_n_mus[1] == approx(
        large_n_mus[0], rel=0.1
    )


def test_standardising_speeds_up_all_methods_except_newton(main_source):
    with open_experiments(main_source, "06_comparison", 0) as experiment_runner:
        namespace = experiment_runner("real-problems", "experiment-real")
    kappas = [*map(compute_condition_number, namespace.problems.values())]
    assert kappas == approx([1e6, 1e4, 400, 4e8, 1e5, 3000], rel=0.12)
    scaled_only = namespace.problems["diabetes, scaled only"]
    means = scaled_only.X.mean(axis=0)
    assert means @ means == approx(scaled_only.lip(), rel=0.02)
    for data in "diabetes", "cancer":
        raw, scaled = (namespace.results[f"{data}, {form}"] for form in ("raw", "standardised"))
        gap_ratios = [a.final_gap / max(b.final_gap, 1e-14) for a, b in zip(raw[:-1], scaled)]
        assert (
            min(gap_ratios) > 10 and max(gap_ratios) == gap_ratios[namespace.methods.index("lbfgs")]
        )
        assert raw[-1].gaps == approx(scaled[-1].gaps, rel=1, abs=0.03)
        adam = raw[namespace.methods.index("adam")]
        assert adam.gaps.max() > 10 * adam.gaps[0]


def test_held_out_loss_increases_only_with_few_samples(runner):
    results = runner("experiment-test-loss").results
    (fitted, many), (train, few) = results[1000], results[200]
    assert get_curve_value_at(many, 60) == approx(many.y.min(), abs=0.005)
    assert (
        3e-4 < get_curve_value_at(fitted, 60) - fitted.y[-1] < 3e-3 and few.x[few.y.argmin()] < 30
    )
    assert few.y[-1] > few.y.min() + 0.05 and count_increases(train) == 0


def test_restarted_agd_approaches_tuned_agd(runner):
    convex, tuned, restarted, _ = runner("experiment-own-method").traces
    assert (
        count_passes_to_tolerance(restarted, 1e-8)
        < 1.5 * count_passes_to_tolerance(tuned, 1e-8)
        < count_passes_to_tolerance(convex, 1e-8)
    )
