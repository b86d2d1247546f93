"""Generates a test case's arguments from a key file's `inputs`, and encodes them as JSON."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdlab_helpers.check_plugin.models import RobustRegression
from gdlab_helpers.models import LogisticBase, Model, ModelLinReg

type Shape = int | tuple[int, ...] | None

_DECIMALS = 3
# Fewer than a float has, so that derived inputs are identical on every machine.
_SIGNIFICANT_DIGITS = 12


@dataclass(frozen=True)
class _EncodedValue:
    data: dict[str, Any]


class InputGenerator:
    """Runs `inputs` scripts. Each public attribute but `run_scripts` is a global of the scripts.

    Args:
        draw: The index of the test case.
        seed: The course's secret seed for hidden inputs, or None for public inputs.
        is_supplementary: Whether to generate the second set of public inputs.
    """

    def __init__(
        self, exercise_name: str, draw: int, seed: int | None, is_supplementary: bool = False
    ) -> None:
        name_hash = zlib.crc32(exercise_name.encode())
        entropy = [name_hash, draw]
        if seed is not None:
            entropy += [1, abs(seed)]
        elif is_supplementary:
            entropy += [2]
        self.rng = np.random.default_rng(entropy)
        self.draw = draw
        self._size_offset = draw % 2 + (0 if seed is None else 2 + (seed + name_hash) % 2)

    def run_scripts(self, scripts: Sequence[str]) -> dict[str, Any]:
        """Run `scripts` in order in one namespace, and return the variables that they assign."""
        names = [name for name in dir(self) if not name.startswith("_") and name != "run_scripts"]
        predefined = {"np": np} | {name: getattr(self, name) for name in names}
        namespace = dict(predefined)
        for script in scripts:
            exec(script, namespace)
        return {
            name: value
            for name, value in namespace.items()
            if predefined.get(name, ...) is not value
        }

    def size(self, base: int) -> int:
        """Return `base` plus an offset that differs by `draw`, and for hidden inputs."""
        return base + self._size_offset

    def uniform(self, low: float, high: float, shape: Shape = None) -> Any:
        decimals = _DECIMALS - int(np.floor(np.log10(high - low)))
        return np.round(self.rng.uniform(low, high, shape), decimals)

    def normal(self, shape: Shape = None) -> Any:
        return np.round(self.rng.standard_normal(shape), _DECIMALS)

    def weights(self, d: int) -> np.ndarray:
        """Return a vector of length `d` with entries of both signs, none of them near 0."""
        return self.uniform(0.5, 1.5, d) * self._sample_signs(d)

    def indices(self, n: int, count: int) -> np.ndarray:
        """Return `count` shuffled indices with repeats, covering `range(n)` if `count` allows."""
        order = 1 + self.rng.permutation(n - 1)
        # After two distinct indices, the first repeats twice, before all the others have occurred.
        prefix = [*order[:2], order[0], order[0], 0, *order[2:]]
        return np.array([*prefix, *self.rng.integers(n, size=count)])[:count]

    def least_squares(self, n: int, d: int, skew: np.ndarray | None = None) -> ModelLinReg:
        """Return a least-squares model. With `skew`, its `grad(w)` has an error of `skew * w`."""
        model = ModelLinReg(self._sample_features(n, d), self.normal(n), self.uniform(0.3, 0.45))
        vars(model)["skew"] = skew
        return model

    def with_another_loss(self, model: ModelLinReg, curvature: float = 1.0) -> RobustRegression:
        """Return the data of `model` with a non-quadratic loss that students have no formula for.

        Args:
            curvature: The bound on the loss's second derivative that the Lipschitz constants use.
        """
        robust_model = RobustRegression(model.X, model.y, model.strength)
        robust_model.curvature = curvature
        return robust_model

    def far_start(self, model: ModelLinReg) -> np.ndarray:
        """Return a point at which no partial derivative of `model` is near 0."""
        origin = np.zeros(model.n_features)
        gradient_change = 10 * self.weights(model.n_features) - model.grad(origin)
        return np.linalg.solve(model.hessian(origin), gradient_change).round(_DECIMALS)

    def logistic(self, n: int, d: int) -> LogisticBase:
        features, labels = self._sample_features(n, d), self._sample_signs(n)
        return LogisticBase(features, labels, self.uniform(0.3, 0.45))

    def stream(self, rows: Any, repeat: bool = False) -> _EncodedValue:
        """Return a generator argument that yields each of `rows` in the same reused array.

        With `repeat`, it cycles through `rows`, and raises an exception if it is read to its end.
        """
        data = {"stream": encode_argument(np.array(rows))["array"]}
        return _EncodedValue(data | {"repeat": True} if repeat else data)

    def formula(self, source: str, **values: object) -> _EncodedValue:
        """Return a callable argument. `source` is a lambda that may use `np` and `values`."""
        return _EncodedValue({"formula": source, "values": encode_argument(values)})

    def _sample_features(self, n: int, d: int) -> np.ndarray:
        # The entries are bounded, so that typical step sizes are stable for every seed.
        return self.uniform(0.3, 1.3, (n, d)) * self.rng.choice([-1, 1], (n, d))

    def _sample_signs(self, count: int) -> np.ndarray:
        return self.rng.permutation((-1.0) ** np.arange(count))


def encode_argument(value: object) -> Any:
    """Return `value` in the JSON format that `gdlab_runtime.checks.arguments` decodes."""
    match value:
        case np.generic():
            return encode_argument(value.item())
        case float():
            return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
        case None | int() | str():
            return value
        case list():
            return [*map(encode_argument, value)]
        case tuple() | range():
            return {"tuple": encode_argument(list(value))}
        case set() | frozenset():
            return {"set": encode_argument(sorted(value, key=repr))}
        case dict():
            return {"dict": encode_argument([list(pair) for pair in value.items()])}
        case np.ndarray() if value.ndim > 1 and not value.size:
            # As a list, a matrix without rows would lose its column count.
            return {"empty": list(value.shape), "dtype": value.dtype.name}
        case np.ndarray():
            return {"array": encode_argument(value.tolist()), "dtype": value.dtype.name}
        case _EncodedValue():
            return value.data
        case Model():
            data = {"X": value.X.tolist(), "y": value.y.tolist(), "strength": value.strength}
            data = {name: encode_argument(field) for name, field in data.items()}
            if isinstance(value, LogisticBase):
                return {"model": "logistic", **data}
            if isinstance(value, RobustRegression):
                if value.curvature != RobustRegression.curvature:
                    data["curvature"] = encode_argument(value.curvature)
                return {"model": "robust", **data}
            skew = encode_argument(vars(value).get("skew"))
            return {"model": "least squares", "skew": skew, **data}
    raise TypeError(f"a {type(value).__name__} cannot be an input; for a callable, use formula()")
