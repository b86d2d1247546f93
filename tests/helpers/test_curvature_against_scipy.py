"""Tests part 7's model against finite differences, and its solutions against SciPy's iterates."""

import json
from itertools import islice

import numpy as np
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from gdlab_helpers.hinge import ModelSmoothHinge

REFERENCE = json.loads((ROOT / "tests/reference/scipy_curvature.json").read_text())
MODEL = ModelSmoothHinge(**REFERENCE["problem"])
W0 = np.array(REFERENCE["bfgs"]["iterates"][0])


@pytest.fixture(scope="module")
def solutions(advanced_source):
    return advanced_source.solutions


def load_secant_pairs(method):
    """Return the gradients at SciPy's iterates for `method`, and the secant pairs s and y."""
    iterates = np.array(REFERENCE[method]["iterates"])
    gradients = np.array([MODEL.grad(w) for w in iterates])
    assert len(iterates) == 10
    return gradients, np.diff(iterates, axis=0), np.diff(gradients, axis=0)


def assert_same_direction(first, second):
    """Compare `first` and `second` normalised, since SciPy uses different step sizes."""
    assert_allclose(
        *(vector / np.linalg.norm(vector) for vector in (first, second)), rtol=0, atol=1e-10
    )


def test_smooth_hinge_derivatives_match_finite_differences():
    gradient = MODEL.grad(W0)
    assert MODEL.loss(0 * W0) == 1
    assert_allclose(gradient, approx_fprime(W0, MODEL.loss), atol=1e-6)
    assert_allclose(MODEL.hessian(W0), approx_fprime(W0, MODEL.grad), atol=1e-6)
    assert_allclose(gradient, np.mean([MODEL.grad_i(i, W0) for i in range(14)], axis=0))
    assert_allclose(gradient, [MODEL.grad_coordinate(j, W0) for j in range(5)])
    with pytest.raises(ValueError, match=r"shape \(5,\), not \(5, 1\)"):
        MODEL.loss(W0[:, None])


def test_bfgs_update_matches_scipy_directions_and_inverse_hessian(solutions):
    inverse_hessian = np.eye(5)
    for gradient, s, y in zip(*load_secant_pairs("bfgs")):
        assert_same_direction(-inverse_hessian @ gradient, s)
        inverse_hessian = solutions["bfgs_update"](inverse_hessian, s, y)
    assert_allclose(inverse_hessian, REFERENCE["bfgs"]["inverse_hessian"], rtol=0, atol=1e-10)


def test_lbfgs_direction_matches_scipy(solutions):
    gradients, displacements, gradient_differences = load_secant_pairs("lbfgs")
    lbfgs_direction, memory = solutions["lbfgs_direction"], REFERENCE["lbfgs"]["memory"]
    scale = 1
    for k, (s, y) in enumerate(zip(displacements, gradient_differences)):
        memory_slice = slice(max(k - memory, 0), k)
        assert_same_direction(
            lbfgs_direction(
                gradients[k], displacements[memory_slice], gradient_differences[memory_slice], scale
            ),
            s,
        )
        scale = (y @ s) / (y @ y)
    product = -lbfgs_direction(gradients[0], displacements, gradient_differences, 1)
    assert_allclose(product, REFERENCE["lbfgs"]["product"], rtol=0, atol=1e-10)


def test_curvature_solvers_converge_to_scipy_optimum(solutions):
    def find_armijo_step(*arguments):
        return solutions["backtrack"](*arguments, 0.5, 1e-4)

    reference_optimum = REFERENCE["optimum"]
    # `gd_backtracking` and `polyak_gd` compare losses, so they resolve w only to the square root
    # of the rounding error.
    for iterates, n_updates, tolerance in [
        (solutions["damped_newton"](MODEL, W0, find_armijo_step), 12, 1e-8),
        (solutions["gd_backtracking"](MODEL, W0, 1.0, find_armijo_step), 400, 1e-6),
        (solutions["polyak_gd"](MODEL, W0, reference_optimum["value"]), 400, 1e-6),
    ]:
        errors = [np.abs(w - reference_optimum["w"]).max() for w in islice(iterates, n_updates)]
        assert min(errors) < tolerance
