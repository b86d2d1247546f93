"""Tests of the linear models, the simulators and `MiniBatch`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from scipy.special import expit

from gdlab_helpers import (
    LogisticBase,
    MiniBatch,
    ModelLinReg,
    inspector,
    optimum,
    simu_linreg,
    simu_logreg,
    sparse_weights,
)

problems = st.tuples(
    st.booleans(), st.integers(1, 12), st.integers(1, 6), st.floats(0, 2), st.integers(0, 2**32)
)


def build_model(main_source, problem):
    is_logistic, n, d, strength, seed = problem
    rng = np.random.default_rng(seed)
    u, w = rng.normal(size=(2, d))
    if not is_logistic:
        return ModelLinReg(*simu_linreg(u, n, rng=rng), strength), u, w
    names = "loss", "grad", "grad_i", "grad_coordinate", "hessian"
    model_class = type(
        "Logistic", (LogisticBase,), {n: main_source.solutions[f"logistic_{n}"] for n in names}
    )
    return model_class(*simu_logreg(u, n, rng=rng), strength), u, w


def compute_finite_differences(function, w, h=1e-5):
    return np.array([(function(w + e) - function(w - e)) / (2 * h) for e in h * np.eye(len(w))])


@given(problems)
def test_derivatives_match_finite_differences(main_source, problem):
    model, _, w = build_model(main_source, problem)
    # A second model must not share state with the first.
    build_model(main_source, (*problem[:4], problem[4] + 1))
    grad = model.grad(w)
    np.testing.assert_allclose(grad, compute_finite_differences(model.loss, w), atol=1e-7)
    np.testing.assert_allclose(
        model.hessian(w), compute_finite_differences(model.grad, w), atol=1e-7
    )
    by_sample = [model.grad_i(i, w) for i in range(model.n_samples)]
    np.testing.assert_allclose(np.mean(by_sample, axis=0), grad, atol=1e-12)
    np.testing.assert_allclose(
        [model.grad_coordinate(j, w) for j in range(len(w))], grad, atol=1e-12
    )


@given(problems)
def test_lipschitz_constants_are_valid_and_tight(main_source, problem):
    model, u, w = build_model(main_source, problem)
    distance = np.linalg.norm(u - w) * (1 + 1e-9)
    assert np.linalg.norm(model.grad(u) - model.grad(w)) <= model.lip() * distance
    for i in range(model.n_samples):
        assert np.linalg.norm(model.grad_i(i, u) - model.grad_i(i, w)) <= model.lip_max() * distance
    # The squared loss and the logistic loss both attain their maximum curvature at w = 0.
    hessian_at_zero = model.hessian(0 * w)
    assert model.lip() == pytest.approx(np.linalg.eigvalsh(hessian_at_zero)[-1])
    assert model.lip_coordinates() == pytest.approx(np.diag(hessian_at_zero))
    samples = [model.subset([i]).hessian(0 * w) for i in range(model.n_samples)]
    assert model.lip_max() == pytest.approx(np.linalg.eigvalsh(samples).max())


def mutate_features(model):
    model.X[:, 0] *= 3


def mutate_labels(model):
    model.y[:5] *= -1


def truncate_data(model):
    model.X, model.y = model.X[:9, :2].tolist(), model.y[:9]


MUTATIONS = {
    "strength": lambda model: setattr(model, "strength", 1),
    "new X": lambda model: setattr(model, "X", 2 * model.X),
    "new y": lambda model: setattr(model, "y", -model.y),
    "X in place": mutate_features,
    "y in place": mutate_labels,
    "another size": truncate_data,
}


@pytest.mark.parametrize("is_logistic", [False, True])
@pytest.mark.parametrize("mutate", MUTATIONS.values(), ids=MUTATIONS)
def test_mutated_model_gives_same_results_as_new_model(main_source, is_logistic, mutate):
    def run_descent(model, w):
        while True:
            w = w - model.grad_i(0, w) / (model.lip() + model.lip_max())
            yield w

    def collect_results(model, history):
        result = optimum(model)
        history.run(run_descent, np.zeros(model.n_features))
        constants = model.lip(), model.lip_max(), *model.lip_coordinates(), *model.lip_samples()
        return [*result.w, result.value, result.mu, result.lip, *constants, *history.objectives]

    model, *_ = build_model(main_source, (is_logistic, 12, 3, 0.1, 0))
    history = inspector(model, 2)
    before = collect_results(model, history)
    mutate(model)
    new_model = type(model)(np.array(model.X), model.y.copy(), model.strength)
    assert (
        collect_results(model, history)
        == pytest.approx(collect_results(new_model, inspector(new_model, 2)))
        != before
    )


def test_optimum_cache_handles_mutated_result_and_redefined_loss():
    class ShiftedLossModel(ModelLinReg):
        pass

    model = ShiftedLossModel([[1.0]], [2.0], 0)
    optimum(model).w[:] = -2
    assert optimum(model).w == pytest.approx([2])
    ShiftedLossModel.loss = lambda self, w: ModelLinReg.loss(self, w) + 5
    assert optimum(model).value == pytest.approx(5)


def test_simulators_sample_documented_distribution():
    w = np.array([1.0, -2.0, 0.5, 0.0])
    X, y = simu_linreg(w, 100_000, corr=-0.7, std=0.3, rng=0)
    np.testing.assert_allclose(np.cov(X.T), toeplitz((-0.7) ** np.arange(4)), atol=0.02)
    assert np.std(y - X @ w) == pytest.approx(0.3, rel=0.02)
    X, y = simu_logreg(w, 100_000, rng=0)
    has_high_score = X @ w > 1
    assert set(y) == {-1, 1}
    assert np.mean(y[has_high_score] == 1) == pytest.approx(
        expit(X @ w)[has_high_score].mean(), abs=0.01
    )
    np.testing.assert_array_equal(simu_logreg(w, 100_000, rng=0)[1], y)


def test_sparse_weights_returns_decaying_prefix():
    w = sparse_weights()
    assert w[:2] == pytest.approx([-1, np.exp(-0.1)])
    assert np.flatnonzero(w).tolist() == list(range(20))


def test_mini_batch_gradient_is_unbiased_and_noisy():
    model = ModelLinReg(*simu_linreg([1.0, 2.0], 20, rng=0), 0.1)
    w, mini_batch = np.ones(2), MiniBatch(model, 5, rng=0)
    gradients = np.array([mini_batch.grad(w) for _ in range(4000)])
    np.testing.assert_allclose(gradients.mean(axis=0), model.grad(w), atol=0.03)
    assert gradients.std(axis=0).min() > 0.1
    np.testing.assert_allclose(MiniBatch(model, 20).grad(w), model.grad(w))


X, Y = np.ones((3, 2)), np.ones(3)


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: simu_linreg([1], corr=1), "corr"),
        (lambda: simu_logreg([1], corr=-1.5), "corr"),
        (lambda: simu_logreg([1], corr=np.nan), "corr"),
        (lambda: simu_linreg([1], std=-1), "std"),
        (lambda: simu_linreg([[1]]), "w0"),
        (lambda: simu_linreg([1], 0), "n_samples"),
        (lambda: ModelLinReg(X, Y[:2], 0), r"y must have shape \(3,\)"),
        (lambda: ModelLinReg(X, Y[:, None], 0), r"y must have shape \(3,\)"),
        (lambda: ModelLinReg(Y, Y, 0), "X must have shape"),
        (lambda: ModelLinReg(X * np.nan, Y, 0), "X contains NaN"),
        (lambda: ModelLinReg(X, Y, -0.1), "strength"),
        (lambda: ModelLinReg(X, Y, 0).grad(np.ones((2, 1))), r"w must have shape \(2,\)"),
        (lambda: LogisticBase(X, [0, 1, 1], 0), "labels must be -1 or"),
        (lambda: MiniBatch(ModelLinReg(X, Y, 0), 4), "batch_size"),
    ],
)
def test_invalid_argument_raises_value_error_with_parameter_name(call, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        call()
