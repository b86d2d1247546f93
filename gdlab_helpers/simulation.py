"""Simulated regression and classification data with correlated features."""

import numpy as np
from numpy.typing import ArrayLike

Seed = int | np.random.Generator | None


def sparse_weights(n_features: int = 50, n_nonzero: int = 20) -> np.ndarray:
    """Return weights of alternating sign and decaying size that are 0 from index `n_nonzero` on.

    Args:
        n_features: the length of the vector.
        n_nonzero: the number of leading nonzero entries.
    """
    j = np.arange(n_features)
    return np.where(j < n_nonzero, (-1.0) ** (j + 1) * np.exp(-j / 10), 0.0)


def simu_linreg(
    w0: ArrayLike, n_samples: int = 1000, corr: float = 0.5, std: float = 0.5, *, rng: Seed = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return features X, with covariance corr^|j-k|, and targets y = X w0 + std * noise.

    Args:
        w0: the true weights, one for each feature.
        n_samples: the number of rows of X.
        corr: the correlation of neighbouring features, strictly between -1 and 1.
        std: the standard deviation of the noise.
        rng: a seed or a NumPy generator. Without one, each call gives different data.
    """
    if not 0 <= std < np.inf:
        raise ValueError(f"std is the noise's standard deviation and must be 0 or more, not {std}")
    rng = np.random.default_rng(rng)
    X, scores = _simulate_features_and_scores(w0, n_samples, corr, rng)
    return X, scores + std * rng.standard_normal(n_samples)


def simu_logreg(
    w0: ArrayLike, n_samples: int = 1000, corr: float = 0.5, *, rng: Seed = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return features X, with covariance corr^|j-k|, and labels ±1 with P(+1) = sigmoid(x · w0).

    Args:
        w0: the true weights, one for each feature.
        n_samples: the number of rows of X.
        corr: the correlation of neighbouring features, strictly between -1 and 1.
        rng: a seed or a NumPy generator. Without one, each call gives different data.
    """
    rng = np.random.default_rng(rng)
    X, scores = _simulate_features_and_scores(w0, n_samples, corr, rng)
    return X, np.where(rng.logistic(size=n_samples) < scores, 1.0, -1.0)


def _simulate_features_and_scores(
    w0: ArrayLike, n_samples: int, corr: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    weights = np.asarray(w0, dtype=float)
    if weights.ndim != 1 or not weights.size:
        raise ValueError(f"w0 must be a vector, one weight per feature, not shape {weights.shape}")
    if not np.isfinite(weights).all():
        raise ValueError("w0 contains NaN or infinity")
    if not -1 < corr < 1:
        raise ValueError(f"corr must lie strictly between -1 and 1, not {corr}")
    if not isinstance(n_samples, int | np.integer) or n_samples < 1:
        raise ValueError(f"n_samples must be a positive integer, not {n_samples!r}")
    # An AR(1) process over the features has this covariance, and costs O(n·d) instead of O(n·d²).
    columns = rng.standard_normal((weights.size, n_samples))
    for j in range(1, weights.size):
        columns[j] = corr * columns[j - 1] + np.sqrt(1 - corr**2) * columns[j]
    X = np.ascontiguousarray(columns.T)
    return X, X @ weights
