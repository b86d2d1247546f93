"""Tests the optima of the lasso and the ℓ1 ball, and part 8's solvers, against scikit-learn."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx

from gdlab_helpers import ModelL1Ball, ModelLasso, inspector
from gdlab_helpers.exceptions import SolverError

REFERENCE = json.loads((Path(__file__).parent.parent / "reference/sklearn_lasso.json").read_text())


@pytest.fixture(
    params=[(problem, fit) for problem in REFERENCE["problems"] for fit in problem["fits"]]
)
def equivalent_problems(request):
    """A lasso, the ℓ1-ball problem with the same minimiser, and scikit-learn's minimiser."""
    problem, fit = request.param
    data, w = (problem["X"], problem["y"]), np.array(fit["w"])
    return ModelLasso(*data, fit["l1"]), ModelL1Ball(*data, np.abs(w).sum()), w


def test_minimiser_matches_scikit_learn(equivalent_problems):
    *models, w = equivalent_problems
    for model in models:
        assert_allclose(model.minimiser(), w, rtol=0, atol=1e-12)
        assert np.array_equal(model.minimiser() == 0, w == 0)
        assert model.least() == approx(model.loss(w) + model.penalty(w), rel=0, abs=1e-14)


def test_sparse_solvers_converge_to_scikit_learn_optimum(advanced_source, equivalent_problems):
    (lasso, ball, w), solutions = equivalent_problems, advanced_source.solutions
    w0, step = np.zeros(len(w)), 1 / lasso.lip()

    def compute_last_iterate(name, *settings):
        return next(islice(solutions[name](lasso, w0, *settings), 2999, None))

    for iterate in (
        compute_last_iterate("ista", step, lasso.l1),
        compute_last_iterate("fista", step, lasso.l1),
        compute_last_iterate(
            "projected_gd", step, lambda v: solutions["project_l1_ball"](v, ball.radius)
        ),
    ):
        assert_allclose(iterate, w, rtol=0, atol=1e-10)
        assert np.array_equal(iterate == 0, w == 0)
    assert solutions["frank_wolfe_gap"](ball.grad(w), w, ball.radius) == approx(0, abs=1e-12)
    # Frank-Wolfe and subgradient descent converge sublinearly, so `atol` is larger.
    assert_allclose(compute_last_iterate("frank_wolfe", ball.radius), w, rtol=0, atol=0.02)
    steps = step * np.geomspace(1, 1e-3, 3000)
    assert_allclose(
        compute_last_iterate("subgradient_descent", steps, lasso.l1), w, rtol=0, atol=0.02
    )


DEGENERATE_TRANSFORMS = {
    "unchanged": lambda X, y: (X, y),
    "repeated columns": lambda X, y: (np.hstack([X, X, -X]), y),
    "ties": lambda X, y: (X.round(), y.round()),
    "zero column": lambda X, y: (np.hstack([X, 0 * X[:, :1]]), y),
    "large features": lambda X, y: (1e6 * X, y),
    "small targets": lambda X, y: (X, 1e-6 * y),
    "zero targets": lambda X, y: (X, 0 * y),
}


@pytest.mark.parametrize("kind", DEGENERATE_TRANSFORMS)
def test_minimiser_satisfies_optimality_conditions_on_degenerate_data(kind):
    rng = np.random.default_rng(0)
    for l1_fraction in [0, 1e-6, 0.01, 0.5, 1, 100] * 3:
        n, d = rng.integers(1, 15, 2)
        X, y = DEGENERATE_TRANSFORMS[kind](rng.normal(size=(n, d)), rng.normal(size=n))
        max_gradient = np.abs(y @ X / n).max() or 1
        lasso = ModelLasso(X, y, l1_fraction * max_gradient)
        w = lasso.minimiser()
        g = lasso.grad(w)
        kkt_violation = np.where(w == 0, np.abs(g) - lasso.l1, np.abs(g + lasso.l1 * np.sign(w)))
        assert kkt_violation.max() < 1e-12 * max_gradient
        if w.any():
            assert ModelL1Ball(X, y, np.abs(w).sum()).least() == approx(
                lasso.loss(w), rel=0, abs=1e-13 * (y @ y)
            )


def test_minimiser_solves_unpenalised_problem_where_scipy_nnls_fails():
    X = [[-1, 0, -1, 0], [0, 1, -1, 0], [-1, -1, 3, 1], [-1, -1, -1, 0]]
    y = [0, -1, -1, 1]
    assert ModelLasso(X, y, l1=0).minimiser() == approx(np.linalg.solve(X, y))


def test_l1_ball_minimiser_equals_interior_unconstrained_minimiser():
    ball = ModelL1Ball([[1, 0], [1, 1], [0, 2]], [1, 0, -2], radius=50)
    assert ball.minimiser() == approx([1, -1])


def test_minimiser_reflects_modified_attributes():
    lasso, ball = ModelLasso([[1]], [3], l1=2), ModelL1Ball([[1]], [3], radius=1)
    assert [lasso.least(), ball.least()] == approx([4, 2])
    lasso.l1, ball.radius, lasso.strength, ball.strength = 1, 2, 1, 1
    assert [*lasso.minimiser(), *ball.minimiser()] == approx([1, 1.5])


def test_l1_ball_rejects_infeasible_iterate_and_rescales_within_tolerance():
    def yield_fixed_point(model, w0, point):
        model.grad(w0)
        yield np.array([point])

    history = inspector(ModelL1Ball([[1]], [3], radius=1))
    with pytest.raises(SolverError, match=r"outside the ball: its ℓ1 norm is 1\.001, .* is 1\."):
        history.run(yield_fixed_point, [0], 1.001)
    assert history.run(yield_fixed_point, [0], 1 + 1e-6).objectives == approx(
        [4.5, 2], rel=0, abs=1e-15
    )


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_models_reject_invalid_l1_or_radius(value):
    with pytest.raises(ValueError, match="l1 must be 0 or more"):
        ModelLasso([[1]], [1], value)
    with pytest.raises(ValueError, match="radius must be a positive"):
        ModelL1Ball([[1]], [1], value)
