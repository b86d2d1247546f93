"""The smoothed hinge classifier of part 7, whose curvature varies strongly with w."""

import numpy as np

from .models import BinaryModel


class ModelSmoothHinge(BinaryModel):
    """The loss of a sample is √(1 + z²) − y_i z, where z = x_i · w is its score.

    This is a smoothed version of the hinge loss max(0, −2 y_i z). Its curvature is largest at z = 0
    and tends to 0 as |z| grows. `gdlab_helpers.protocols` documents the methods.

    Args:
        X: the features, of shape (n_samples, n_features).
        y: the labels, -1 or +1, one for each row of X.
        strength: the weight λ of the penalty λ/2 · ‖w‖², 0 or more.
    """

    curvature = 1.0

    def loss(self, w: np.ndarray) -> float:
        scores = self._compute_scores(w)
        losses = np.hypot(1, scores) - self.y * scores
        return float(losses.mean() + self.strength * np.dot(w, w) / 2)

    def grad(self, w: np.ndarray) -> np.ndarray:
        derivatives = _compute_loss_derivative(self._compute_scores(w), self.y)
        return derivatives @ self.X / self.n_samples + self.strength * w

    def grad_i(self, i: int, w: np.ndarray) -> np.ndarray:
        return _compute_loss_derivative(self.X[i] @ w, self.y[i]) * self.X[i] + self.strength * w

    def grad_coordinate(self, j: int, w: np.ndarray) -> float:
        derivatives = _compute_loss_derivative(self._compute_scores(w), self.y)
        return derivatives @ self.X[:, j] / self.n_samples + self.strength * w[j]

    def hessian(self, w: np.ndarray) -> np.ndarray:
        # Each row of X is scaled by the square root of its sample's curvature (1 + z²)^(-3/2).
        rows = self.X / np.hypot(1, self._compute_scores(w))[:, None] ** 1.5
        return rows.T @ rows / self.n_samples + self.strength * np.eye(self.n_features)


def _compute_loss_derivative(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the derivative of each sample's loss with respect to its score."""
    return scores / np.hypot(1, scores) - labels
