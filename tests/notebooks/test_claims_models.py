"""Verifies the claims of parts 1 and 2 about their data, models and plots."""

import numpy as np
import pytest
from experiments import SEEDS, ExperimentRunner, assert_under_bounds, get_curve_value_at
from pytest import approx

from gdlab_helpers import make_problem, optimum

parametrize_seeds = pytest.mark.parametrize("seed", SEEDS)


def test_naive_sigmoid_formula_overflows(main_source):
    namespace = ExperimentRunner(main_source, "01_simulation", 0)("overflow")
    assert namespace.first.tolist() == [0, 1]
    assert namespace.second[0] == 0 and np.isnan(namespace.second[1])


def test_negative_gradient_points_along_high_curvature_direction(main_source):
    namespace = ExperimentRunner(main_source, "01_simulation", 0)("plot-valleys")
    high_curvature_component, low_curvature_component = (
        namespace.downhill @ [1, 1],
        namespace.downhill @ [1, -1],
    )
    assert abs(high_curvature_component) > 10 * abs(low_curvature_component)
    for title, corr in zip(namespace.titles, namespace.corrs):
        assert title.endswith(f"κ = {np.linalg.cond([[1, corr], [corr, 1]]):.0f}")


def test_condition_number_increases_with_correlation_up_to_limit(main_source):
    namespace = ExperimentRunner(main_source, "01_simulation", 0)("plot-condition-number")
    kappa_2, kappa_10, kappa_50 = namespace.curves
    assert get_curve_value_at(kappa_2, 0.9) == approx(19)
    assert [get_curve_value_at(kappa_50, corr) for corr in (0, 0.6, 0.9)] == approx(
        [1, 16, 300], rel=0.05
    )
    assert all(kappa_2.y <= kappa_10.y) and all(kappa_10.y <= kappa_50.y)
    assert_under_bounds(namespace.curves, namespace.limit)
    assert namespace.condition_number(0.9, 400) == approx(361, rel=0.01)


@parametrize_seeds
def test_extreme_eigenvalues_depend_on_correlation_but_not_noise(seed):
    def compute_extreme_eigenvalues(corr, std):
        result = optimum(make_problem("linear", corr=corr, std=std, seed=seed))
        return result.mu, result.lip

    assert compute_extreme_eigenvalues(0.6, 0.1) == compute_extreme_eigenvalues(0.6, 3)
    assert (
        compute_extreme_eigenvalues(0.9, 1)[0]
        < compute_extreme_eigenvalues(0.6, 1)[0]
        < compute_extreme_eigenvalues(0.6, 1)[1]
        < compute_extreme_eigenvalues(0.9, 1)[1]
    )


@parametrize_seeds
def test_gradient_oracles_agree_and_lipschitz_constants_are_ordered(main_source, seed):
    namespace = ExperimentRunner(main_source, "02_models", seed)("least-squares", "model-logreg")
    assert np.mean(namespace.by_sample, axis=0) == approx(namespace.linear.grad(namespace.point))
    assert namespace.by_coordinate == approx(namespace.linear.grad(namespace.point))
    for model in namespace.linear, namespace.logistic:
        assert model.lip_coordinates().max() < model.lip() < model.lip_max()


def test_convexity_plot_functions_match_their_titles(main_source):
    namespace = ExperimentRunner(main_source, "02_models", 0)("plot-convex")
    (nonconvex, _, local_minimiser), (convex, _, _), (strong, mu, _) = namespace.shapes.values()
    w = np.linspace(-20, 20, 4001)
    assert nonconvex(local_minimiser) < min(
        nonconvex(local_minimiser - 0.02), nonconvex(local_minimiser + 0.02)
    )
    assert nonconvex(local_minimiser) > nonconvex(w).min() + 0.5
    assert all(np.diff(convex(w), 2) > 0) and all(np.diff(convex(w)) < 0)
    assert np.diff(strong(w), 2).min() / 0.01**2 == approx(mu, rel=1e-3)


def test_logistic_strong_convexity_comes_only_from_ridge(main_source):
    namespace = ExperimentRunner(main_source, "02_models", 0)("least-squares", "model-logreg")
    min_eigenvalues = [
        np.linalg.eigvalsh(model.hessian(1e6 * namespace.point))[0]
        for model in (namespace.logistic, namespace.linear)
    ]
    assert (
        min_eigenvalues[0] == approx(namespace.logistic.strength)
        and min_eigenvalues[1] > 100 * namespace.linear.strength
    )


def test_logistic_loss_values_at_zero_and_large_negative_margin(main_source):
    namespace = ExperimentRunner(main_source, "02_models", 0)("model-logreg", "plot-losses")
    assert namespace.logistic.loss(np.zeros(50)) == approx(0.693, abs=5e-4)
    one_sample = namespace.ModelLogReg([[1.0]], [1], strength=0)
    assert one_sample.loss(np.array([-1000.0])) == approx(1000)


def test_logistic_slope_is_bounded_and_squared_loss_grows_with_margin(main_source):
    logistic, squares = ExperimentRunner(main_source, "02_models", 0)("plot-losses").curves
    slopes = np.diff(logistic.y) / np.diff(logistic.x)
    assert all((slopes > -1) & (slopes < 0))
    assert get_curve_value_at(squares, 4) > get_curve_value_at(squares, 0)


@parametrize_seeds
def test_finite_differences_detect_missing_ridge_term(main_source, seed):
    runner = ExperimentRunner(main_source, "02_models", seed)
    correct, without_ridge = runner("model-logreg", "plot-gradient-error").curves
    assert all(correct.y < 1e-6)
    assert without_ridge.y[0] < 1e-6 and get_curve_value_at(
        without_ridge, 1
    ) > 1000 * get_curve_value_at(correct, 1)


@parametrize_seeds
def test_descent_lemma_is_tight_along_top_eigenvector_of_least_squares(main_source, seed):
    runner = ExperimentRunner(main_source, "02_models", seed)
    namespace = runner("least-squares", "model-logreg", "plot-descent-lemma")
    from_zero, (logistic, squares) = namespace.results[False], namespace.results[True]
    assert_under_bounds([*from_zero, logistic], namespace.lemma)
    assert squares.y == approx(namespace.lemma["descent lemma"](namespace.steps), abs=1e-9)
    assert (
        get_curve_value_at(logistic, 2.5)
        < 0
        < min(get_curve_value_at(squares, 2.5), get_curve_value_at(logistic, 3))
    )
    assert all(get_curve_value_at(curve, 2.5) < -0.8 for curve in from_zero)
