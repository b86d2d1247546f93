"""Decodes a case's arguments from JSON, and detects whether an answer has modified them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..plugin import get_plugin

_STREAM_REPEAT_COUNT = 100


class BudgetExceededError(BaseException):
    """An answer has exceeded its budget of calls, lines or memory.

    It is not an `Exception`, so that a student's `except Exception` does not catch it.
    """


@dataclass
class CallCounter:
    """Counts the calls to a case's objects, and stops a loop that exceeds `budget` calls."""

    budget: float = np.inf
    call_count: int = 0
    full_pass_count: int = 0  # The calls that the plugin classifies as one full pass.
    passes: float = 0  # The total cost of the calls, in passes over the data.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return `self`, so that calls to a deep copy of an object are counted too."""
        return self

    def record_call(self, passes: float) -> None:
        self.call_count += 1
        self.passes += passes
        if self.call_count > self.budget:
            raise BudgetExceededError


@dataclass
class ArgumentDecoder:
    """Builds new arguments. `namespace` holds the globals of the function that receives them."""

    namespace: dict[str, Any] = field(default_factory=dict)
    counter: CallCounter = field(default_factory=CallCounter)

    def decode(self, data: Any) -> Any:
        match data:
            case list():
                return [self.decode(item) for item in data]
            case {"array": values, "dtype": dtype}:
                return np.array(values, dtype=dtype)
            case {"empty": shape, "dtype": dtype}:
                return np.empty(shape, dtype=dtype)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"set": items}:
                return set(self.decode(items))
            case {"dict": items}:
                return dict(self.decode(items))
            case {"stream": rows, "repeat": True}:
                return _iter_repeated_rows(np.array(rows, dtype=float))
            case {"stream": rows}:
                return _iter_rows_in_buffer(np.array(rows, dtype=float))
            case {"formula": source, "values": values}:
                return eval(source, {"np": np, **self.decode(values)})
            case dict():
                return get_plugin().decode_object(data, self)
        return data


def _iter_rows_in_buffer(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each of `rows` in one reused array, like a generator that updates in-place."""
    buffer = np.empty_like(rows[0])
    for row in rows:
        buffer[...] = row
        yield buffer


def _iter_repeated_rows(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Simulate an infinite stream. It eventually raises, so that `list(stream)` terminates."""
    for _ in range(_STREAM_REPEAT_COUNT):
        yield from _iter_rows_in_buffer(rows)
    raise RuntimeError("the input generator is infinite, and cannot be read to its end")


def is_unmodified(actual: Any, original: Any) -> bool:
    """Return whether the argument `actual` still equals `original`, a newly decoded copy."""
    if actual is original:  # An immutable number or string.
        return True
    if isinstance(original, get_plugin().object_types):
        return all(
            is_unmodified(getattr(actual, name, None), getattr(original, name))
            for name in get_plugin().state_attributes
        )
    if isinstance(original, np.ndarray):
        if not isinstance(actual, np.ndarray) or actual.shape != original.shape:
            return False
        # Adding and then subtracting a step leaves a rounding error, which is tolerated.
        return actual.tobytes() == original.tobytes() or np.allclose(actual, original, 1e-12, 1e-14)
    if isinstance(original, list | tuple):
        has_same_shape = type(actual) is type(original) and len(actual) == len(original)
        return has_same_shape and all(map(is_unmodified, actual, original))
    if isinstance(original, dict):
        return isinstance(actual, dict) and is_unmodified([*actual.items()], [*original.items()])
    if isinstance(original, set | str):
        return type(actual) is type(original) and actual == original
    if isinstance(original, int | float):
        return np.shape(actual) == () and bool(actual == original)
    return True
