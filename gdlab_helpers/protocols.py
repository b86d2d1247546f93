"""The protocols for models and solvers. Any object with these members is accepted."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np


class Objective(Protocol):
    """f(w), the mean of f_i(w) over `n_samples` samples, for w with `n_features` entries.

    A solver may use only these members of its `model`. `run` also uses three optional members:

    - `penalty(w)`, a term that is minimised with the loss, but is not in `loss` or `grad`;
    - `least()`, the optimal value f* of the loss plus the penalty, or None if it is unknown;
    - `start(seed)`, the initial point of a run, which is otherwise 0.
    """

    n_samples: int
    n_features: int

    def loss(self, w: np.ndarray, /) -> float:
        """Return f(w). It costs one pass, which includes the gradient at the same w."""

    def grad(self, w: np.ndarray, /) -> np.ndarray:
        """Return the gradient of f at w. It costs one pass over the data."""

    def grad_i(self, i: int, w: np.ndarray, /) -> np.ndarray:
        """Return the gradient of f_i at w. It costs 1 / n_samples of a pass."""

    def grad_coordinate(self, j: int, w: np.ndarray, /) -> float:
        """Return the partial derivative of f in w_j. It costs 1 / n_features of a pass."""

    def hessian(self, w: np.ndarray, /) -> np.ndarray:
        """Return the Hessian of f at w. It costs n_features passes."""

    def lip(self) -> float:
        """Return L, the Lipschitz constant of `grad`."""

    def lip_coordinates(self) -> np.ndarray:
        """Return L_j for each j, the Lipschitz constant of `grad_coordinate(j, ·)` in w_j."""

    def lip_max(self) -> float:
        """Return L_max, the largest Lipschitz constant of any `grad_i(i, ·)`."""


class DataModel(Objective, Protocol):
    """An objective defined by data and a ridge penalty, such as `ModelLinReg` or `ModelLogReg`."""

    y: np.ndarray
    strength: float

    @property
    def X(self) -> np.ndarray:
        """The features, one row for each sample."""

    def lip_samples(self) -> np.ndarray:
        """Return L_i for each i, the Lipschitz constant of `grad_i(i, ·)`."""

    def subset(self, rows: np.ndarray | slice, /) -> "DataModel":
        """Return a copy of the model that is restricted to the samples `rows`."""


class Solver(Protocol):
    """An update rule, as a generator. `settings` are its hyperparameters, such as `step`."""

    def __call__(
        self, model: Objective, w0: np.ndarray, /, *args: Any, **settings: Any
    ) -> Iterator[np.ndarray]:
        """Yield the new iterate after each update, without modifying `w0`."""
