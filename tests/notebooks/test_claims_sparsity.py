"""Verifies the claims of part 8 about its plots, formulas and questions."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from experiments import (
    SEEDS,
    assert_under_bounds,
    compute_mean,
    count_increases,
    count_passes_to_tolerance,
    fit_slope,
    get_curve_value_at,
    open_experiments,
)
from pytest import approx

from gdlab_helpers import ModelL1Ball, ModelLasso
from gdlab_helpers.plots import plot_weights


@pytest.fixture(scope="module", params=SEEDS)
def namespaces(advanced_source, request):
    """Maps the id of each experiment cell to the notebook's namespace after that cell."""
    with open_experiments(advanced_source, "08_sparsity", request.param) as runner:
        cells = advanced_source.notebooks["08_sparsity"].experiment_cells
        yield {cell["id"]: runner(cell["id"]) for cell in cells}


def test_lasso_is_sparse_and_least_squares_is_dense(namespaces):
    namespace = namespaces["problem"]
    assert np.all(np.linalg.lstsq(namespace.tall.X, namespace.tall.y)[0] != 0)
    w = namespace.lasso.minimiser()
    assert np.all(w[:20] != 0) and np.sum(w[20:] == 0) >= 25


def test_subgradient_method_needs_decaying_steps_and_stays_dense(namespaces):
    namespace = namespaces["plot-subgradient"]
    long, short, decaying = namespace.traces
    for trace in long, short:
        assert compute_mean(trace, 600, 800) == approx(compute_mean(trace, 800), rel=0.2)
    assert compute_mean(long, 600) > 4 * compute_mean(short, 600)
    assert (
        compute_mean(long, 100, 150) < 1.5 * compute_mean(long, 600) < compute_mean(short, 100, 150)
    )
    assert (
        1e-5
        < compute_mean(decaying, 950)
        < min(compute_mean(short, 950), compute_mean(decaying, 600, 800) / 2)
    )
    for weight in namespace.weights:
        assert np.sum(np.diff(np.sign(weight.y)) != 0) >= 4
    for steps in namespace.schedules.values():
        assert namespace.iterates(
            1000, "subgradient_descent", namespace.lasso, steps, namespace.lasso.l1
        ).all()


def test_ista_converges_and_finds_support(namespaces):
    namespace = namespaces["plot-ista"]
    (subgradient, ista), (dense, sparse) = namespace.traces, namespace.counts
    assert ista.final_gap < 1e-9 < 1e-3 < subgradient.final_gap
    assert np.all(dense.y == 50) and sparse.y[-1] == np.count_nonzero(namespace.lasso.minimiser())


@pytest.mark.parametrize("step", [0.01, 0.2])
def test_ista_retains_zero_iff_derivative_is_below_l1(namespaces, step):
    namespace = namespaces["iterates"]
    model, g = namespace.lasso, namespace.lasso.grad(np.zeros(50))
    assert namespace.iterates(1, "subgradient_descent", model, [step], 0.03)[0] == approx(-step * g)
    assert np.array_equal(
        namespace.iterates(1, "ista", model, step, 0.03)[0] == 0, np.abs(g) <= 0.03
    )
    l1_threshold = np.abs(model.X.T @ model.y).max() / model.n_samples
    assert not namespace.iterates(5, "ista", model, step, 1.000001 * l1_threshold).any()
    assert namespace.iterates(5, "ista", model, step, 0.999999 * l1_threshold).any()


def test_fista_speedup_is_larger_on_wide_problem(namespaces):
    namespace = namespaces["plot-fista"]
    ista, fista = namespace.on_tall
    assert count_increases(ista) == 0 and count_increases(fista) > 20
    assert fit_slope(ista, 50, 100) == approx(fit_slope(ista, 150, 200), rel=0.2)
    assert (
        get_curve_value_at(fista, 30) < get_curve_value_at(ista, 30) / 20
        and compute_mean(fista, 230) > compute_mean(ista, 230) / 3
    )
    ista, fista = namespace.on_wide
    assert compute_mean(fista, 200) < compute_mean(ista, 200) / 1000
    assert np.linalg.matrix_rank(namespace.wide.X) == 200 - 80


def test_fista_zeroes_irrelevant_weights_sooner(namespaces):
    namespace = namespaces["plot-fista"]
    model = namespace.wide_lasso
    settings = model, 1 / model.lip(), model.l1
    ista, fista = (
        namespace.iterates(500, "ista", *settings),
        namespace.iterates(500, "fista", *settings),
    )
    slow, fast = (
        np.argmax(np.count_nonzero(iterates[:, 20:], axis=1) < 45) for iterates in (ista, fista)
    )
    assert slow > 3 * fast > 0
    assert fista[:2] == approx(ista[:2]) and fista[2] != approx(ista[2])


def test_convergence_bounds_hold(namespaces):
    namespace = namespaces["plot-frank-wolfe"]
    ista, fista = lambda k: 1 / (2 * k), lambda k: 2 / (k + 1) ** 2
    for model, traces, rates in (
        (namespace.lasso, namespace.on_tall, [ista, fista]),
        (namespace.wide_lasso, namespace.on_wide, [ista, fista]),
        (namespace.ball, namespace.traces[:1], [ista]),
    ):
        size = model.lip() * np.sum(model.minimiser() ** 2)
        for trace, rate in zip(traces, rates):
            assert_under_bounds([trace], {"": lambda k, size=size, rate=rate: size * rate(k)})
    size = 8 * namespace.ball.lip() * namespace.ball.radius**2
    assert_under_bounds([namespaces["plot-certificate"].true_gap], {"": lambda k: size / (k + 2)})


def test_lasso_shrinks_weights_and_refit_reduces_error(namespaces):
    namespace = namespaces["plot-recovery"]
    least_squares, lasso, refit = (estimate.y for estimate in namespace.estimates)
    assert namespace.wide.loss(least_squares) < 1e-20 and least_squares.all()
    assert lasso[:20].all() and 24 <= np.count_nonzero(lasso) <= 60
    assert np.sum(np.abs(lasso[:20]) < np.abs(namespace.truth[:20])) >= 17
    errors = [np.linalg.norm(w - namespace.truth) for w in (least_squares, lasso, refit)]
    assert errors[0] > 4 * errors[1] > 8 * errors[2]


def test_plot_weights_reports_counts_of_plotted_weights(namespaces):
    namespace = namespaces["plot-recovery"]
    plot_weights(
        [namespace.curve("three", [0, 1, 2, 3], lambda j: [3, 0, 0, 3])], np.array([3, 4, 0, 0])
    )
    (ax,) = plt.gcf().axes
    plt.close()
    assert ax.texts[0].get_text() == "true features kept: 1\nothers kept: 1\nrelative error: 100%"
    assert ax.lines[-1].get_xydata().tolist() == [[0, 3], [3, 3]]


def test_soft_threshold_and_projection_solve_their_defining_problems(advanced_source):
    threshold, project = map(advanced_source.solutions.get, ["soft_threshold", "project_l1_ball"])
    assert project(np.array([3, -2, 0.5]), 2) == approx([1.5, -0.5, 0])
    rng = np.random.default_rng(0)
    for size in rng.uniform(0.1, 3, 30):
        v = rng.normal(size=4)
        data = 2 * np.eye(4), 2 * v  # The loss is ‖w - v‖² / 2.
        assert threshold(v, size) == approx(ModelLasso(*data, size).minimiser(), abs=1e-12)
        assert project(v, size) == approx(ModelL1Ball(*data, size).minimiser(), abs=1e-12)


def test_larger_l1_is_equivalent_to_smaller_radius(namespaces):
    data = namespaces["problem"].tall.X, namespaces["problem"].tall.y
    weakly_penalised, strongly_penalised = (ModelLasso(*data, l1).minimiser() for l1 in (0.03, 0.1))
    assert np.abs(strongly_penalised).sum() < np.abs(weakly_penalised).sum()
    assert ModelL1Ball(*data, np.abs(strongly_penalised).sum()).minimiser() == approx(
        strongly_penalised, abs=1e-12
    )


def test_projected_gd_is_faster_and_frank_wolfe_is_sparser(namespaces):
    namespace = namespaces["plot-frank-wolfe"]
    (projected, frank_wolfe), (dense, sparse) = namespace.traces, namespace.counts
    assert projected.final_gap < frank_wolfe.final_gap / 100
    assert frank_wolfe.y[1] > frank_wolfe.y[0]
    assert np.diff(sparse.y, prepend=0).max() == 1 and np.all(sparse.y <= dense.y)
    assert dense.y[-1] < 25


def test_frank_wolfe_gap_overestimates_true_gap(namespaces):
    namespace = namespaces["plot-certificate"]
    true_gaps, certificates = namespace.true_gap.y[1:], namespace.certificate.y
    assert np.all(certificates > 2 * true_gaps)
    stop = count_passes_to_tolerance(namespace.certificate, 0.1)
    assert (
        get_curve_value_at(namespace.true_gap, stop)
        < get_curve_value_at(namespace.certificate, stop) / 10
    )
    assert 3 * count_passes_to_tolerance(namespace.true_gap, 0.1) < stop < 300


def test_frank_wolfe_gap_bounds_gap_at_any_feasible_point(namespaces):
    namespace, rng = namespaces["plot-certificate"], np.random.default_rng(0)
    ball, optimal_value = namespace.ball, namespace.true_gap.least
    for v in ball.minimiser() + rng.normal(size=(20, 50)) * np.geomspace(1e-4, 1, 20)[:, None]:
        w = namespace.project_l1_ball(v, 4)
        assert 0 < ball.loss(w) - optimal_value < namespace.frank_wolfe_gap(ball.grad(w), w, 4)


def test_run_reports_iterate_outside_ball(namespaces):
    namespace = namespaces["plot-frank-wolfe"]
    trace = namespace.run("Projected GD", namespace.ball, 61, project=lambda job: lambda v: v)
    assert "outside the ball" in trace.note and not len(trace.x)
