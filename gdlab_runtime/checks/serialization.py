"""Converts the value that an answer returns into JSON data."""

import sys
from collections.abc import Iterable, Mapping, Sequence, Set, ValuesView
from numbers import Number
from typing import Any

import numpy as np

from .values import MAX_CHARACTERS, MAX_DEPTH, MAX_NUMBERS, UNSUPPORTED


def serialize_value(value: Any, strict: bool = False) -> Any:
    """Return `value` as JSON data, or `UNSUPPORTED` if it is too large or of another type.

    Numbers become nested lists. Any other value but None becomes a dictionary with the one key
    `text`, `items`, `set`, `dict`, `series` or `frame`.

    Args:
        value: the answer's result.
        strict: whether to keep all of the content. If true, a pandas object keeps its labels, and
            other array-like objects are unsupported. If false, both count as arrays.
    """
    if type(value) is np.ndarray and value.dtype == float and value.size <= MAX_NUMBERS:
        return value.tolist()  # The common case.
    try:
        return _ValueSerializer(strict).serialize(value, 0) if is_small(value) else UNSUPPORTED
    except (TypeError, ValueError, OverflowError):
        return UNSUPPORTED


def is_small(value: Any) -> bool:
    """Return whether the nested lists and tuples in `value` have a bounded number of items.

    NumPy does not terminate on a self-referential list, and cannot be interrupted.
    """
    items = [value]
    for item in items:
        if isinstance(item, list | tuple):
            items += item
        if len(items) > MAX_DEPTH * MAX_NUMBERS:
            return False
    return True


class _ValueSerializer:
    """Serializes one value. It raises `ValueError` or `TypeError` if the value is unsupported."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._remaining_count = MAX_NUMBERS

    def serialize(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"the value is nested deeper than {MAX_DEPTH}")
        array = (
            _to_numeric_array(value) if not self._strict or _is_plain_array(value, depth) else None
        )
        self._remaining_count -= 1 if array is None else array.size
        if self._remaining_count < 0:
            raise ValueError(f"the value has over {MAX_NUMBERS} items")
        if array is not None:
            return array.tolist()
        match value:
            case None:
                return None
            case str() if len(value) <= MAX_CHARACTERS:
                return {"text": str(value)}
            case np.ndarray() if type(value) is np.ndarray and value.dtype.kind in "UOT":
                return self.serialize(value.tolist(), depth + 1)
            case Mapping():
                return {"dict": [self._serialize_each(pair, depth) for pair in value.items()]}
            case Set():
                return {"set": self._serialize_each(value, depth)}
            case Sequence() | ValuesView() if not isinstance(value, str):
                return {"items": self._serialize_each(value, depth)}
        return self._serialize_pandas(value, depth)

    def _serialize_each(self, values: Iterable[Any], depth: int) -> list[Any]:
        return [self.serialize(value, depth + 1) for value in values]

    def _serialize_pandas(self, value: Any, depth: int) -> Any:
        pd = sys.modules.get("pandas")  # If nothing has imported it, `value` is not from it.
        if pd is None or getattr(value, "size", 0) > MAX_NUMBERS:
            raise TypeError(f"{type(value).__name__} is unsupported or too large")
        if isinstance(value, pd.DataFrame):
            kind, content = "frame", [value.astype(object).to_numpy().tolist(), *value.axes]
        elif isinstance(value, pd.Series):
            kind, content = "series", [value.tolist(), value.index]
        elif isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
            return self.serialize(value.tolist(), depth + 1)
        else:
            raise TypeError(f"{type(value).__name__} is unsupported")
        entries, *axes = content
        if not self._strict:
            return self.serialize(entries, depth + 1)
        return {kind: self._serialize_each([entries, *map(_list_labels, axes)], depth)}


def _list_labels(axis: Any) -> list[Any] | None:
    """Return the labels of a pandas `axis`, or None if they are the default 0, 1, 2, ..."""

    def convert_label(label: Any) -> Any:
        if isinstance(label, tuple):
            return list(map(convert_label, label))
        # Dates, intervals and missing labels are compared as text.
        return label if isinstance(label, Number) and label == label else str(label)

    labels = list(map(convert_label, axis))
    return None if labels == list(range(len(labels))) else labels


def _is_plain_array(value: Any, depth: int) -> bool:
    """Return whether converting `value` to an array cannot drop labels, units or a mask."""
    if isinstance(value, list | tuple):
        return depth <= MAX_DEPTH and all(_is_plain_array(item, depth + 1) for item in value)
    if isinstance(value, np.ndarray):
        return type(value) in (np.ndarray, np.matrix) and value.dtype.kind != "O"
    # Tensors, such as PyTorch's, implement DLPack.
    return isinstance(value, Number | np.bool) or hasattr(type(value), "__dlpack__")


def _to_numeric_array(value: Any) -> np.ndarray | None:
    """Return `value` as an array of floats or booleans, or None if it is ragged or non-numeric."""
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        return None
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and all(hasattr(item, "__float__") for item in array.flat):
            return array.astype(float)
    except (TypeError, ValueError, OverflowError):
        return None
    if array.dtype.kind == "c" and not array.imag.any():
        return array.real
    if array.dtype.kind in "iuf":
        return array.astype(float)
    return array if array.dtype.kind == "b" else None
