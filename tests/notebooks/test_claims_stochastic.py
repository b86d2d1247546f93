"""Verifies the claims of part 4 about its plots and convergence rates."""

import numpy as np
import pytest
from experiments import (
    SLOW_SEEDS,
    assert_under_bounds,
    compute_mean,
    fit_slope,
    get_curve_value_at,
    is_decreasing,
    open_experiments,
)
from pytest import approx

from gdlab_helpers import optimum
from gdlab_helpers.problems import make_model


@pytest.fixture(params=SLOW_SEEDS)
def runner(main_source, request):
    with open_experiments(main_source, "04_stochastic", request.param) as experiment_runner:
        yield experiment_runner


def test_most_sample_gradients_point_to_distant_optimum(runner):
    model, start = runner().make_problem(), np.zeros(50)
    directions = -np.array([model.grad_i(i, start) for i in range(model.n_samples)])
    assert np.mean(directions @ (optimum(model).w - start) > 0) > 2 / 3


def test_sgd_leaves_optimum_for_noise_floor_and_gd_stays(runner):
    long, short, gd = runner("plot-noise-floor").traces
    assert gd.gaps == approx(0, abs=1e-14)
    for trace in long, short:
        assert trace.band[:, 0] == approx(0, abs=1e-14) and all(trace.band[0, 1:] > 1e-5)
        assert compute_mean(trace, 6) == approx(compute_mean(trace, 2, 6), rel=0.3)


def test_target_noise_raises_sgd_noise_floor(runner):
    namespace = runner()
    models = [namespace.make_problem("linear", 100, 10, std=std) for std in (0.5, 5)]
    low_noise, noisy = (namespace.run("sgd", model, 30) for model in models)
    assert compute_mean(noisy, 20) > 30 * compute_mean(low_noise, 20)


def test_smaller_step_gives_proportionally_lower_noise_floor_later(runner):
    traces = runner("plot-dilemma").traces
    long, middle, short = (compute_mean(trace, 45) for trace in traces)
    assert 2 < long / middle < 5 and 2 < middle / short < 5
    assert is_decreasing([-get_curve_value_at(trace, 2) for trace in traces])


def test_sgd_leads_early_and_agd_leads_late(runner):
    namespace = runner("plot-first-passes")
    for n_passes in *range(1, 6), *range(20, 41):
        gaps = dict(
            zip(
                ["gd", "agd", "sgd"],
                (get_curve_value_at(trace, n_passes) for trace in namespace.traces),
            )
        )
        assert min(gaps, key=gaps.get) == namespace.leader(n_passes)


def test_decay_and_averaging_converge_sublinearly_below_noise_floor(runner):
    constant, decaying, averaged = runner("plot-cures").traces
    assert get_curve_value_at(averaged, 2) > get_curve_value_at(constant, 2)
    assert (
        compute_mean(constant, 100)
        > 4 * compute_mean(decaying, 100)
        > 4 * compute_mean(averaged, 100)
    )
    assert all(-2.1 < fit_slope(trace, 30, loglog=True) < -0.2 for trace in (decaying, averaged))


def test_averaging_is_biased_on_logistic_but_not_least_squares(main_source):
    def compute_gaps(kind):
        model = make_model(kind, np.ones((4, 1)), [1, 1, 1, -1])
        samples = np.random.default_rng(0).integers(4, size=20_000)
        steps = np.full(len(samples), 1 / (2 * model.lip_max()))
        iterates = list(main_source.solutions["sgd"](model, np.zeros(1), samples, steps))
        means = list(main_source.solutions["average"](iterates))
        optimal_value = optimum(model).value
        floor = np.mean([model.loss(w) for w in iterates[::50]]) - optimal_value
        return floor, model.loss(means[5000]) - optimal_value, model.loss(means[-1]) - optimal_value

    with open_experiments(main_source, "04_stochastic", 0):
        floor, early, late = compute_gaps("logistic")
    assert floor / 100 < late < floor / 5 and late == approx(early, rel=0.5)
    floor, _, late = compute_gaps("linear")
    assert late < floor / 1000


def test_sag_starts_slowly_with_partly_empty_table(runner):
    namespace = runner("plot-sag-start")
    sgd, sag = namespace.traces
    assert get_curve_value_at(sag, 0.3) > 1.2 * get_curve_value_at(sgd, 0.3)
    sample_indices = np.random.default_rng(runner.seed).integers(1000, size=1000)
    assert 1 - len(set(sample_indices)) / 1000 == approx(
        namespace.empty_fraction(1000, 1000), abs=0.03
    )
    assert namespace.empty_fraction(1000, 1000) == approx(0.37, abs=0.005)


def test_sag_table_row_is_multiple_of_its_sample(runner):
    namespace = runner("table-rows")
    assert np.ptp(namespace.row / namespace.model.X[0]) < 1e-9
    assert namespace.sag_table_bytes(1000, 50) == np.zeros((1000, 50)).nbytes == 400_000


def test_sag_table_fits_in_16_gb_only_for_first_task(main_source):
    with open_experiments(main_source, "04_stochastic", 0) as experiment_runner:
        namespace = experiment_runner("table-fits")
    pixels, words, network = (
        namespace.sag_table_bytes(*sizes) for sizes in namespace.tasks.values()
    )
    assert pixels < 16e9 < min(words, network)
    articles = 700_000 * 100 * (8 + 4)  # Bytes: a float and an index per nonzero word count.
    assert articles < 1e9 and 200 < words / articles < 1000


def test_saga_rate_is_limited_by_table_refresh_if_well_conditioned(runner):
    namespace = runner("plot-speed-limit")
    gd, *sagas, stale = namespace.traces
    assert namespace.model.lip() / optimum(namespace.model).mu < 2
    for saga in sagas:
        assert fit_slope(saga, 3) == approx(fit_slope(stale, 3), rel=0.5)
        assert gd.final_gap < saga.final_gap / 10


def test_svrg_is_fastest_with_intermediate_epoch_length(runner):
    namespace = runner("plot-epoch-length")
    short, middle, long = namespace.traces
    assert middle.final_gap < 1e-5 * min(short.final_gap, long.final_gap)
    assert 1 / namespace.svrg_epoch_passes(200, 10) == approx(0.9, abs=0.01)
    # The first epoch of the `long` trace runs from pass 1 to pass 11.
    assert compute_mean(long, 8, 11) > compute_mean(long, 5, 8) / 2 > 2 * compute_mean(long, 16, 22)


def test_variance_reduction_converges_linearly_where_sgd_stalls(runner):
    sgd, *reduced = runner("plot-variance-reduction").traces
    assert compute_mean(sgd, 20) > 0.5 * compute_mean(sgd, 10, 20)
    for trace in reduced:
        assert trace.final_gap < compute_mean(sgd, 20) / 10
        assert fit_slope(trace, 18) < 0.5 * fit_slope(trace, 6, 18) < 0
    assert reduced[2].final_gap > max(reduced[0].final_gap, reduced[1].final_gap)


def test_sag_and_saga_ranking_depends_on_problem(main_source):
    with open_experiments(main_source, "04_stochastic", 0) as experiment_runner:
        namespace = experiment_runner()
        logistic_model, linear_model = (
            namespace.make_problem("logistic", 300, 15),
            namespace.make_problem("linear", 300, 5, 0),
        )
        for model, leader in (logistic_model, "SAG"), (linear_model, "SAGA"):
            traces = namespace.compare(model, ["sag", "saga"], 15, step=1 / (3 * model.lip_max()))
            assert min(traces, key=lambda trace: trace.final_gap).label == leader


@pytest.mark.parametrize("name", ["plot-sgd-bounds", "plot-table-bounds"])
def test_stochastic_bounds_hold_for_median_and_worst_run(runner, name):
    namespace = runner("constants", name)
    assert_under_bounds(namespace.traces, namespace.bounds)
    # The bounds apply to the mean, which is at most the maximum over the seeds.
    for trace in namespace.traces:
        assert trace.band[1, -1] <= namespace.bounds[trace.label](trace.passes[-1]) + 1e-12
    if "SVRG" in namespace.bounds:
        assert namespace.epoch == approx(namespace.svrg_epoch_passes(namespace.n, namespace.m))


def test_only_weighted_sampling_is_stable_at_large_step(runner):
    short, long, weighted = runner("plot-sampling").traces
    assert long.final_gap > long.gaps[0]
    assert weighted.final_gap < 1e-3 * short.final_gap
    assert all(trace.band is not None for trace in (short, long, weighted))


def test_local_steps_speed_up_early_rounds_and_correction_removes_drift(runner):
    results = runner("plot-federated").results
    for one_step, five_steps, twenty_steps, corrected in results.values():
        assert get_curve_value_at(one_step, 4) > 2 * max(
            get_curve_value_at(five_steps, 4), get_curve_value_at(twenty_steps, 4)
        )
        assert fit_slope(one_step, 50) < -0.05
        assert five_steps.y[-1] < twenty_steps.y[-1] == approx(get_curve_value_at(twenty_steps, 50))
        assert corrected.x[:3].tolist() == [0, 2, 4]
        assert (
            get_curve_value_at(corrected, 10) < get_curve_value_at(twenty_steps, 10)
            and corrected.y[-1] < 1e-13
        )
    assert results[1][2].y[-1] > 30 * results[0][2].y[-1]
