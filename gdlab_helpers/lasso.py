"""Least squares with an ℓ1 penalty, and least squares on an ℓ1 ball.

Their optima are computed by non-negative least squares (NNLS), which terminates after finitely many
iterations and is independent of the solvers that are compared with it. For this reduction, w is
written as the difference of two non-negative vectors, so each column of X appears with both signs.
"""

import numpy as np
from numpy.typing import ArrayLike

from .exceptions import SolverError
from .models import ModelLinReg

_RADIUS_TOLERANCE = 1e-4  # Relative distance by which an inexact projection may exceed the radius.
_DESCENT_TOLERANCE = 1e-15  # The rounding error of the inner product of two unit vectors.


class ModelLasso(ModelLinReg):
    """The lasso: minimise `loss(w) + l1 · ‖w‖₁`. `loss` and `grad` are those of least squares.

    Args:
        X: the features, of shape (n_samples, n_features).
        y: the targets, one for each row of X.
        l1: the weight of the penalty, 0 or more.
    """

    def __init__(self, X: ArrayLike, y: ArrayLike, l1: float) -> None:
        super().__init__(X, y, strength=0)
        if not 0 <= l1 < np.inf:
            raise ValueError(f"l1 must be 0 or more, not {l1}")
        self.l1 = float(l1)

    def __repr__(self) -> str:
        return f"ModelLasso({self.n_samples} samples, {self.n_features} features, l1={self.l1:g})"

    def penalty(self, w: np.ndarray) -> float:
        """Return the penalty term `l1 · ‖w‖₁`."""
        return self.l1 * float(np.abs(w).sum())

    def minimiser(self) -> np.ndarray:
        """Return weights that minimise `loss(w) + penalty(w)`."""
        X, y = _append_ridge_rows(self)
        y_norm = np.linalg.norm(y) or 1.0
        # Dual problem: the optimal residual is the projection of y onto the vectors whose inner
        # product with every signed column is at most n · l1. The weights are the Lagrange
        # multipliers of these constraints.
        columns = np.hstack([X, -X])
        excess = (y @ columns - self.n_samples * self.l1) / y_norm
        coefficients = _solve_nnls(np.vstack([columns, excess]))
        return y_norm * _combine_signed_parts(coefficients) / (1 - excess @ coefficients)

    def least(self) -> float:
        """Return the optimal value of `loss(w) + penalty(w)`."""
        w = self.minimiser()
        return self.loss(w) + self.penalty(w)


class ModelL1Ball(ModelLinReg):
    """Least squares under the constraint ‖w‖₁ ≤ radius.

    Args:
        X: the features, of shape (n_samples, n_features).
        y: the targets, one for each row of X.
        radius: the radius of the ball, greater than 0.
    """

    def __init__(self, X: ArrayLike, y: ArrayLike, radius: float) -> None:
        super().__init__(X, y, strength=0)
        if not 0 < radius < np.inf:
            raise ValueError(f"radius must be a positive number, not {radius}")
        self.radius = float(radius)

    def __repr__(self) -> str:
        dimensions = f"{self.n_samples} samples, {self.n_features} features"
        return f"ModelL1Ball({dimensions}, radius={self.radius:g})"

    def penalty(self, w: np.ndarray) -> float:
        """Return 0 if `w` is in the ball. Raise `SolverError` if it is outside.

        A point within `_RADIUS_TOLERANCE` of the ball gets the objective of the point rescaled onto
        the boundary.
        """
        norm = float(np.abs(w).sum())
        if norm <= self.radius:
            return 0.0
        if norm > (1 + _RADIUS_TOLERANCE) * self.radius:
            raise SolverError(
                f"A point is outside the ball: its ℓ1 norm is {norm:.6g}, "
                f"and the radius is {self.radius:g}."
            )
        return self.loss(w * self.radius / norm) - self.loss(w)

    def minimiser(self) -> np.ndarray:
        """Return weights in the ball that minimise `loss(w)`."""
        X, y = _append_ridge_rows(self)
        y_norm = np.linalg.norm(y) or 1.0
        # A point of the ball is a convex combination of its vertices, and its residual is the same
        # combination of their residuals.
        residuals = (self.radius * np.hstack([X, -X]) - y[:, None]) / y_norm
        coefficients = _solve_nnls(np.vstack([residuals, np.ones(2 * self.n_features)]))
        return self.radius * _combine_signed_parts(coefficients) / coefficients.sum()

    def least(self) -> float:
        """Return the optimal value of `loss(w)` in the ball."""
        return self.loss(self.minimiser())


def _append_ridge_rows(model: ModelLinReg) -> tuple[np.ndarray, np.ndarray]:
    """Return X and y, with additional rows that represent the ridge term if `model` has one."""
    if not model.strength:
        return model.X, model.y
    rows = np.sqrt(model.n_samples * model.strength) * np.eye(model.n_features)
    return np.vstack([model.X, rows]), np.append(model.y, np.zeros(model.n_features))


def _solve_nnls(matrix: np.ndarray) -> np.ndarray:
    """Return the u ≥ 0 that minimises ‖matrix @ u − (0, ..., 0, 1)‖, by the Lawson-Hanson method.

    `scipy.optimize.nnls` is not used: with linearly dependent columns it raises in SciPy 1.13, and
    it can silently return a suboptimal u in 1.15.0, 1.16 and 1.18.
    """
    target = np.append(np.zeros(len(matrix) - 1), 1)
    column_norms = np.linalg.norm(matrix, axis=0)
    column_norms[column_norms == 0] = 1
    columns, u, visited_supports = matrix / column_norms, np.zeros(len(column_norms)), set()
    # Each iteration reduces the residual, so a support can repeat only through rounding error.
    while (support := (u > 0).tobytes()) not in visited_supports:
        visited_supports.add(support)
        descent_rates = np.where(u > 0, 0, (target - columns @ u) @ columns)
        if descent_rates.max() <= _DESCENT_TOLERANCE:
            break
        u = _extend_support(columns, target, u, descent_rates.argmax())
    return u / column_norms


def _extend_support(
    columns: np.ndarray, target: np.ndarray, u: np.ndarray, new_index: np.intp
) -> np.ndarray:
    """Add `new_index` to the support of `u` and refit, dropping entries that would be negative."""
    support = u > 0
    support[new_index] = True
    while True:
        fit = np.zeros_like(u)
        fit[support] = np.linalg.lstsq(columns[:, support], target, rcond=None)[0]
        (negative_indices,) = np.nonzero(fit < 0)
        if not len(negative_indices):
            return fit
        # Move towards `fit` until the first entry reaches 0, and remove it from the support.
        fractions = u[negative_indices] / (u - fit)[negative_indices]
        u = np.maximum(u + fractions.min() * (fit - u), 0)
        support[negative_indices[fractions.argmin()]] = False


def _combine_signed_parts(values: np.ndarray) -> np.ndarray:
    positive, negative = np.split(values, 2)
    return positive - negative
