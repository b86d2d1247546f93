"""Ridge-penalised linear models: f(w) = mean of loss(x_i · w, y_i) + strength/2 · ‖w‖²."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .protocols import DataModel
from .simulation import Seed


def validate_shape(name: str, vector: ArrayLike, n_features: int) -> None:
    """Raise `ValueError` unless `vector`, the argument `name`, has shape (n_features,)."""
    if np.shape(vector) != (n_features,):
        raise ValueError(f"{name} must have shape ({n_features},), not {np.shape(vector)}")


class Model:
    """Base class of the linear models: holds the data and computes the Lipschitz constants."""

    curvature: float  # The maximum second derivative of the loss with respect to x_i · w.

    def __init__(self, X: ArrayLike, y: ArrayLike, strength: float) -> None:
        self.X = X
        self.y = np.asarray(y, dtype=float)
        if self.y.shape != (self.n_samples,):
            raise ValueError(
                f"y must have shape ({self.n_samples},), one value per row of X, not {self.y.shape}"
            )
        for name, values in ("X", self.X), ("y", self.y):
            if not np.isfinite(values).all():
                raise ValueError(f"{name} contains NaN or infinity")
        if not 0 <= strength < np.inf:
            raise ValueError(f"strength must be 0 or more, not {strength}")
        self.strength = float(strength)
        self._norm_cache: tuple[object, float] = None, 0.0  # A fingerprint of X, and ‖X‖².

    @property
    def X(self) -> np.ndarray:
        """The features, one row for each sample."""
        return self._X

    @X.setter
    def X(self, values: ArrayLike) -> None:
        X = np.asarray(values, dtype=float)
        if X.ndim != 2 or not X.size:
            raise ValueError(f"X must have shape (n_samples, n_features), not {X.shape}")
        self._X = X
        self.n_samples, self.n_features = X.shape

    def __repr__(self) -> str:
        size = f"{self.n_samples} samples, {self.n_features} features"
        return f"{type(self).__name__}({size}, strength={self.strength:g})"

    def lip(self) -> float:
        """Return L, the Lipschitz constant of `grad`."""
        # A matrix-vector product detects a modified X at a much lower cost than the eigenvalue.
        fingerprint = self.X.shape, (self.X @ np.cos(np.arange(self.n_features))).tobytes()
        if fingerprint != self._norm_cache[0]:
            tall = self.X if self.n_samples >= self.n_features else self.X.T
            self._norm_cache = fingerprint, np.linalg.eigvalsh(tall.T @ tall)[-1]
        return float(self.curvature * self._norm_cache[1] / self.n_samples + self.strength)

    def lip_coordinates(self) -> np.ndarray:
        """Return L_j for each j, the Lipschitz constant of `grad_coordinate(j, ·)` in w_j."""
        squared_columns = np.einsum("ij,ij->j", self.X, self.X)
        return self.curvature * squared_columns / self.n_samples + self.strength

    def lip_samples(self) -> np.ndarray:
        """Return L_i for each i, the Lipschitz constant of `grad_i(i, ·)`."""
        squared_rows = np.einsum("ij,ij->i", self.X, self.X)
        return self.curvature * squared_rows + self.strength

    def lip_max(self) -> float:
        """Return L_max, the largest L_i."""
        return float(self.lip_samples().max())

    def subset(self, rows: np.ndarray | slice) -> Self:
        """Return a copy restricted to the samples `rows`: indices, a boolean mask or a slice."""
        submodel = copy(self)
        submodel.X, submodel.y = self.X[rows], self.y[rows]
        return submodel

    def _compute_scores(self, w: np.ndarray) -> np.ndarray:
        # A column vector would silently broadcast against y and give a wrong result.
        validate_shape("w", w, self.n_features)
        return self.X @ w


class ModelLinReg(Model):
    """Least squares: the loss of a sample is (y_i - x_i · w)² / 2.

    `gdlab_helpers.protocols` documents the methods.

    Args:
        X: the features, of shape (n_samples, n_features).
        y: the targets, one for each row of X.
        strength: the weight λ of the penalty λ/2 · ‖w‖², 0 or more.
    """

    curvature = 1.0

    def loss(self, w: np.ndarray) -> float:
        residuals = self._compute_residuals(w)
        return float(residuals @ residuals / self.n_samples + self.strength * np.dot(w, w)) / 2

    def grad(self, w: np.ndarray) -> np.ndarray:
        return self._compute_residuals(w) @ self.X / self.n_samples + self.strength * w

    def grad_i(self, i: int, w: np.ndarray) -> np.ndarray:
        x = self.X[i]
        return (x.dot(w) - self.y[i]) * x + self.strength * w

    def grad_coordinate(self, j: int, w: np.ndarray) -> float:
        return self._compute_residuals(w) @ self.X[:, j] / self.n_samples + self.strength * w[j]

    def hessian(self, w: np.ndarray) -> np.ndarray:
        return self.X.T @ self.X / self.n_samples + self.strength * np.eye(self.n_features)

    def _compute_residuals(self, w: np.ndarray) -> np.ndarray:
        return self._compute_scores(w) - self.y


class BinaryModel(Model):
    """Base class of the binary classifiers, whose labels y are -1 and +1."""

    def __init__(self, X: ArrayLike, y: ArrayLike, strength: float) -> None:
        super().__init__(X, y, strength)
        if (np.abs(self.y) != 1).any():
            labels = np.unique(self.y)[:5].tolist()
            raise ValueError(
                f"labels must be -1 or +1, but y contains {labels}. "
                "For labels 0 and 1, pass 2 * y - 1"
            )


class LogisticBase(BinaryModel):
    """Logistic regression without its loss and derivatives, which are part 2's exercises.

    Args:
        X: the features, of shape (n_samples, n_features).
        y: the labels, -1 or +1, one for each row of X.
        strength: the weight λ of the penalty λ/2 · ‖w‖², 0 or more.
    """

    curvature = 0.25


class MiniBatch:
    """A view of `model` whose `grad` averages over a new random mini-batch at each call.

    It turns any full-gradient solver into a stochastic one.

    Args:
        model: the model on all the data.
        batch_size: the number of samples that each call of `grad` draws, without replacement.
        rng: a seed or a NumPy generator, for the batches.
    """

    def __init__(self, model: DataModel, batch_size: int, *, rng: Seed = None) -> None:
        if not isinstance(batch_size, int | np.integer) or not 1 <= batch_size <= model.n_samples:
            raise ValueError(
                f"batch_size must be an integer from 1 to {model.n_samples}, not {batch_size!r}"
            )
        self.full_model = model
        self.batch_size = int(batch_size)
        self._rng = np.random.default_rng(rng)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "full_model"), name)

    def grad(self, w: np.ndarray) -> np.ndarray:
        batch_indices = self._rng.choice(self.n_samples, self.batch_size, replace=False)
        return self.full_model.subset(batch_indices).grad(w)
