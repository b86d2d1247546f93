"""Functions of two variables, and an adapter that gives them the model interface."""

from collections.abc import Callable
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from gdlab_runtime.introspection import get_signature

from ..inspection import evaluate_objective


class BivariateFunction:
    """Wraps f(x, y) so that it returns a float, which is NaN outside its domain."""

    def __init__(self, function: Callable[[float, float], Any]) -> None:
        self._function = function
        self.last_error = ""  # The most recent exception that was converted to NaN.

    def __call__(self, x: float, y: float) -> float:
        try:
            value = self._function(x, y)
        except OverflowError:
            return np.inf
        except (ValueError, ZeroDivisionError) as error:  # For example, from `math.log(-1)`.
            self.last_error = f"{type(error).__name__}: {error}"
            return np.nan
        if type(value) is float:
            return value
        if isinstance(value, complex):
            return np.nan if value.imag else float(value.real)
        return np.nan if value is None else float(value)  # None: a branch without `return`.

    def has_overflow(self, x: float, y: float) -> bool:
        """Return whether f(`x`, `y`) overflows a float, as opposed to being undefined."""
        try:
            with np.errstate(over="raise"):
                self._function(x, y)
        except (ArithmeticError, ValueError) as error:
            return isinstance(error, OverflowError | FloatingPointError)
        return False


class ObjectiveSpec(NamedTuple):
    """An objective, with its default starting point and view."""

    function: Callable[[float, float], Any]
    start: tuple[float, float] = (-2, 1)
    radius: float = 2.9  # Half the width of the initial view.


BUILT_IN_OBJECTIVES = {
    "Himmelblau": ObjectiveSpec(
        lambda x, y: (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2, (-0.8, -0.6), 7
    ),
    "Rosenbrock": ObjectiveSpec(lambda x, y: (1 - x) ** 2 + 100 * (y - x**2) ** 2, (-1, -1.5)),
    "Saddle": ObjectiveSpec(lambda x, y: x**2 / 2 + (y**2 - 1) ** 2 / 4, (-2, 0.1)),
    "Valley": ObjectiveSpec(lambda x, y: (x**2 / 20 + y**2) / 2, (-2.1, 1.1)),
}


def wrap_objective(objective: Any) -> Callable[[float, float], Any]:
    """Convert `objective`, which is f(w), f(x, y) or a model with two features, to f(x, y)."""
    if hasattr(objective, "loss"):
        if getattr(objective, "n_features", 2) != 2:
            raise ValueError(f"objective.n_features must be 2, not {objective.n_features}")
        return lambda x, y: evaluate_objective(objective, np.array([x, y]))
    if not callable(objective):
        names = ", ".join(BUILT_IN_OBJECTIVES)
        raise ValueError(f"objective must be a function or one of {names}, not {objective!r}")
    parameters = get_signature(objective).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    if len(required) == 2:
        # Pass NumPy floats, so that the unused branch of an `np.where` does not raise.
        return lambda x, y: objective(np.float64(x), np.float64(y))
    return lambda x, y: objective(np.array([x, y]))


class FiniteDifferenceModel:
    """A model with one sample, whose derivatives are central differences of `function`."""

    n_samples, n_features, strength = 1, 2, 0.0

    def __init__(self, function: BivariateFunction, lip: float) -> None:
        self._function, self._lip = function, lip
        self.has_left_domain = False  # Whether `function` was evaluated outside its domain.

    def loss(self, w: np.ndarray) -> float:
        return self._evaluate_point(float(w[0]), float(w[1]))

    def grad(self, w: np.ndarray) -> np.ndarray:
        x, y, f = float(w[0]), float(w[1]), self._evaluate_point  # Faster than NumPy scalars.
        dx, dy = 1e-6 * max(1, abs(x)), 1e-6 * max(1, abs(y))
        x_difference, y_difference = f(x + dx, y) - f(x - dx, y), f(x, y + dy) - f(x, y - dy)
        return np.array([x_difference / (2 * dx), y_difference / (2 * dy)])

    def grad_i(self, i: int, w: np.ndarray) -> np.ndarray:
        return self.grad(w)

    def grad_coordinate(self, j: int, w: np.ndarray) -> float:
        return self.grad(w)[j]

    def hessian(self, w: np.ndarray) -> np.ndarray:
        steps = 1e-4 * np.maximum(1, np.abs(w))
        differences = [self.grad(w + shift) - self.grad(w - shift) for shift in np.diag(steps)]
        return np.array(differences) / (2 * steps[:, None])

    def lip(self) -> float:
        return self._lip

    lip_max = lip

    def lip_coordinates(self) -> np.ndarray:
        return np.full(2, self.lip())

    def _evaluate_point(self, x: float, y: float) -> float:
        value = self._function(x, y)
        if not isfinite(value) and isfinite(x + y) and not self._function.has_overflow(x, y):
            self.has_left_domain = True
        return value
