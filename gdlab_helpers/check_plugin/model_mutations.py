"""Mutations that use a model's attributes and methods, for fault localization."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gdlab_runtime.fault_localization.mutations import ObservedScope

SIMILAR_NAMES = [
    {"n_samples", "n_features", "strength"},
    {"X", "y"},
    {"grad", "loss"},
    {"lip", "lip_max", "lip_coordinates"},
]


def iter_method_calls(name: str, scope: ObservedScope) -> Iterator[str]:
    """Yield calls to the gradients and coordinate Lipschitz constants of the model `name`."""
    for index in scope.get_names("int"):
        yield f"{name}.lip_coordinates()[{index}]"
        for point in scope.get_names("array"):
            yield f"{name}.grad_i({index}, {point})"
            yield f"{name}.grad_coordinate({index}, {point})"
    yield from (f"{name}.grad({point})" for point in scope.get_names("array"))


def list_operands(name: str, scope: ObservedScope, source: bytes) -> tuple[list[str], list[str]]:
    """Return normalization factors and ridge penalty terms of the model `name`."""
    arrays, indices = scope.get_names("array"), scope.get_names("int")
    factors = [f"{name}.{attribute}" for attribute in ("n_samples", "n_features", "strength")]
    terms = [f"{name}.strength * {term}" for term in (*arrays[:3], "1")]
    if b".X" in source:  # The answer computes a loss or a derivative from the data.
        identity = f"np.eye({name}.n_features)"
        factors += [f"{name}.y", *(f"{name}.y[{index}]" for index in indices), identity]
        terms += [f"{name}.strength * {w}[{index}]" for w in arrays[:1] for index in indices]
        terms += [f"{name}.strength * {identity}"]
        terms += [f"{name}.strength / 2 * {w} @ {w}" for w in arrays[:1]]
    return factors, terms
