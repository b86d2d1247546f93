"""The models that checks pass to answers."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gdlab_runtime.introspection import get_global

from ..models import LogisticBase, ModelLinReg

if TYPE_CHECKING:
    from gdlab_runtime.checks.arguments import ArgumentDecoder, CallCounter


class RobustRegression(ModelLinReg):
    """Log-cosh regression. It detects answers that hard-code the least-squares gradient."""

    def loss(self, w: np.ndarray) -> float:
        residuals = self._compute_residuals(w)
        losses = np.logaddexp(residuals, -residuals) - np.log(2)
        return float(losses.mean() + self.strength * np.dot(w, w) / 2)

    def grad(self, w: np.ndarray) -> np.ndarray:
        return np.tanh(self._compute_residuals(w)) @ self.X / self.n_samples + self.strength * w

    def grad_i(self, i: int, w: np.ndarray) -> np.ndarray:
        return np.tanh(self.X[i] @ w - self.y[i]) * self.X[i] + self.strength * w

    def grad_coordinate(self, j: int, w: np.ndarray) -> float:
        return (
            np.tanh(self._compute_residuals(w)) @ self.X[:, j] / self.n_samples
            + self.strength * w[j]
        )

    def hessian(self, w: np.ndarray) -> np.ndarray:
        curvatures = 1 - np.tanh(self._compute_residuals(w)) ** 2
        ridge = self.strength * np.eye(self.n_features)
        return (self.X.T * curvatures) @ self.X / self.n_samples + ridge


class CountedLeastSquares(ModelLinReg):
    """Records each call in `counter`, with the cost that the inspector assigns to it."""

    counter: CallCounter
    total_sample_count: int  # A `subset` has fewer samples, and costs proportionally less.

    def loss(self, w: np.ndarray) -> float:
        self.counter.record_call(0)
        return super().loss(w)

    def grad(self, w: np.ndarray) -> np.ndarray:
        self.counter.record_call(self.n_samples / self.total_sample_count)
        if self.n_samples == self.total_sample_count:
            self.counter.full_pass_count += 1
        return super().grad(np.asarray(w))

    def grad_i(self, i: int, w: np.ndarray) -> np.ndarray:
        self.counter.record_call(1 / self.total_sample_count)
        return super().grad_i(i, np.asarray(w))

    def grad_coordinate(self, j: int, w: np.ndarray) -> float:
        self.counter.record_call(self.n_samples / self.total_sample_count / self.n_features)
        return super().grad_coordinate(j, w)

    def hessian(self, w: np.ndarray) -> np.ndarray:
        self.counter.record_call(self.n_samples / self.total_sample_count * self.n_features)
        return super().hessian(w)


class CountedRobustRegression(CountedLeastSquares, RobustRegression):
    pass


def decode_model(data: dict[str, Any], decoder: ArgumentDecoder) -> Any:
    """Return the model that `data` encodes, or `data` itself if it encodes none."""
    model_class: type[CountedLeastSquares]
    match data:
        case {"model": "logistic"}:
            return _make_logistic_class(decoder.namespace)(data["X"], data["y"], data["strength"])
        case {"model": "robust"}:
            model_class = CountedRobustRegression
        case {"model": "least squares", "skew": None}:
            model_class = CountedLeastSquares
        case {"model": "least squares", "skew": skew}:
            model_class = _make_skewed_class(decoder.decode(skew))
        case _:
            return data
    model = model_class(data["X"], data["y"], data["strength"])
    model.counter, model.total_sample_count = decoder.counter, model.n_samples
    if "curvature" in data:
        model.curvature = data["curvature"]
    if data.get("show_skew"):
        vars(model)["skew"] = decoder.decode(data.get("skew"))
    return model


def _make_skewed_class(skew: np.ndarray) -> type[CountedLeastSquares]:
    """Return a model class whose `grad(w)` has the error `skew * w`, to test a gradient checker.

    The loss is modified instead of the gradient, so only finite differences reveal the error.
    """

    class SkewedLeastSquares(CountedLeastSquares):
        def loss(self, w: np.ndarray) -> float:
            return super().loss(w) - float(skew @ np.square(w)) / 2

    return SkewedLeastSquares


def _make_logistic_class(namespace: dict[str, Any]) -> type[LogisticBase]:
    """Return a model class whose method `grad` calls `logistic_grad` in `namespace`, and so on."""

    class ModelLogReg(LogisticBase):
        def __getattr__(self, name: str) -> Any:
            if f"logistic_{name}" not in namespace:
                raise AttributeError(f"the model has no attribute {name!r}")
            return partial(get_global(namespace, f"logistic_{name}"), self)

    return ModelLogReg
