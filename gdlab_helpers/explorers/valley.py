"""The two-dimensional quadratic valley on which most explorers run."""

import numpy as np

from ..models import ModelLinReg


def make_rotation(degrees: float) -> np.ndarray:
    """Return the matrix of a counterclockwise rotation by `degrees`."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


class ValleyModel(ModelLinReg):
    """Least squares with eigenvalues 1/`kappa` and 1, rotated by `degrees`, and f* = f(0) = 0.

    `loss` and `grad` use the precomputed Hessian, because one frame calls them 600 times.
    """

    def __init__(self, kappa: float, degrees: float = 0) -> None:
        X = np.diag(np.sqrt([2 / kappa, 2])) @ make_rotation(degrees).T
        super().__init__(X, np.zeros(2), 0)
        self.hessian_matrix = self.hessian(np.zeros(2))

    def loss(self, w: np.ndarray) -> float:
        return float(self.hessian_matrix.dot(w).dot(w)) / 2

    def grad(self, w: np.ndarray) -> np.ndarray:
        return self.hessian_matrix.dot(w)
