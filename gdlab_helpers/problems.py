"""Factories for the optimisation problems that the experiments use."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from gdlab_runtime.api.my_work import load_answer

from .models import LogisticBase, ModelLinReg
from .protocols import DataModel
from .simulation import simu_linreg, simu_logreg, sparse_weights

_LOGISTIC_METHODS = "loss", "grad", "grad_i", "grad_coordinate", "hessian"


def my_logistic_model() -> type[LogisticBase]:
    """Return the class `ModelLogReg`, built from your answers to part 2."""
    methods = {method: load_answer(f"logistic_{method}") for method in _LOGISTIC_METHODS}
    return type("ModelLogReg", (LogisticBase,), methods)


def make_model(kind: str, X: ArrayLike, y: ArrayLike, strength: float = 1e-3) -> DataModel:
    """Return a "linear" model, or a "logistic" one built from your answers to part 2.

    Args:
        kind: "linear" for least squares, or "logistic".
        X: the features, of shape (n_samples, n_features).
        y: the targets, or the labels -1 and +1.
        strength: the weight λ of the penalty λ/2 · ‖w‖², 0 or more.
    """
    if kind not in ("linear", "logistic"):
        raise ValueError(f'kind must be "linear" or "logistic", not {kind!r}')
    if kind == "linear":
        return ModelLinReg(X, y, strength)
    return cast(DataModel, my_logistic_model()(X, y, strength))


def make_problem(
    kind: str = "logistic",
    n_samples: int = 1000,
    n_features: int = 50,
    corr: float = 0.6,
    strength: float = 1e-3,
    *,
    std: float = 0.5,
    seed: int = 0,
) -> DataModel:
    """Return a model of simulated data. The defaults give the course's standard problem.

    Args:
        kind: "linear" for least squares, or "logistic".
        n_samples: the number of rows of X.
        n_features: the number of columns of X.
        corr: the correlation of neighbouring features, strictly between -1 and 1.
        strength: the weight λ of the penalty λ/2 · ‖w‖², 0 or more.
        std: the standard deviation of the noise, for "linear".
        seed: the random seed of the simulated data.
    """
    weights = sparse_weights(n_features)
    if kind == "linear":
        X, y = simu_linreg(weights, n_samples, corr, std, rng=seed)
    else:
        X, y = simu_logreg(weights, n_samples, corr, rng=seed)
    return make_model(kind, X, y, strength)


def flat_problem(size: int = 300) -> ModelLinReg:
    """Return least squares with Hessian eigenvalues 1, 1/4, 1/9, ...: barely strongly convex.

    Args:
        size: the number of features, and of samples.
    """
    j = np.arange(1, size + 1)
    X = np.sqrt(size) * np.diag(1 / j)
    return ModelLinReg(X, X @ j**-0.5, strength=0)


def outlier_problem(n_samples: int = 500, scale: float = 10, *, seed: int = 0) -> ModelLinReg:
    """Return least squares in which every hundredth row of X is multiplied by `scale`.

    Args:
        n_samples: the number of rows of X.
        scale: the factor by which the outlier rows are multiplied.
        seed: the random seed of the simulated data.
    """
    weights = sparse_weights(20)
    X, y = simu_linreg(weights, n_samples, corr=0.6, rng=seed)
    noise = y - X @ weights
    X[::100] *= scale
    return ModelLinReg(X, X @ weights + noise, strength=1e-3)


def federated_problem(spread: float, *, seed: int = 0) -> tuple[ModelLinReg, list[ModelLinReg]]:
    """Return the pooled model and the models of its ten clients.

    Args:
        spread: the standard deviation of the true weights across clients. At 0 they are identical.
        seed: the random seed of the simulated data.
    """
    rng = np.random.default_rng(seed)
    weights = sparse_weights(20) + spread * rng.standard_normal((10, 20))
    data = [simu_linreg(w, 100, corr=0.6, rng=rng) for w in weights]
    X, y = map(np.concatenate, zip(*data))
    return ModelLinReg(X, y, 0.01), [ModelLinReg(*client, 0.01) for client in data]
