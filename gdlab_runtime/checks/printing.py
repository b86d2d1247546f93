"""Formats encoded arguments and serialized results for messages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..plugin import get_plugin
from .arguments import ArgumentDecoder


@dataclass(frozen=True)
class _ValueFormatter:
    """Formats JSON-encoded containers in Python syntax, and other values with `format_leaf`."""

    format_leaf: Callable[[Any], str]
    max_item_count: int
    sort_keys: bool = False

    def format(self, data: Any) -> str:
        match data:
            case list(items) | {"items": list(items)}:
                return "[" + self._join_items([*map(self.format, items)]) + "]"
            case {"tuple": items}:
                comma = "," if len(items) == 1 else ""
                return "(" + self._join_items([*map(self.format, items)]) + comma + ")"
            case {"set": list(items)}:
                elements = sorted(map(self.format, items))
                return "{" + self._join_items(elements) + "}" if items else "set()"
            case {"dict": list(pairs)}:
                entries = [": ".join(map(self.format, pair)) for pair in pairs]
                return "{" + self._join_items(sorted(entries) if self.sort_keys else entries) + "}"
            case {"series": [values, *axes]} | {"frame": [values, *axes]}:
                arguments = [self.format(values)] + [
                    f"{name}={self.format(labels)}"
                    for name, labels in zip(("index", "columns"), axes)
                    if labels is not None
                ]
                return f"{'Series' if 'series' in data else 'DataFrame'}({', '.join(arguments)})"
        return self.format_leaf(data)

    def _join_items(self, items: list[str]) -> str:
        """Join `items` with commas, and elide the middle of a long list."""
        if len(items) > self.max_item_count:
            end_count = self.max_item_count // 2
            items = [*items[:end_count], "...", *items[-end_count:]]
        return ", ".join(items)


def format_result(data: Any, digits: int) -> str:
    """Format a serialized value that `parse_value` accepts, with `digits` significant digits."""

    def format_leaf(leaf: Any) -> str:
        match leaf:
            case None | bool():
                return str(leaf)
            case int() | float():
                return f"{leaf:.0f}" if leaf % 1 == 0 and abs(leaf) < 1e16 else f"{leaf:.{digits}g}"
            case {"text": str(text)}:
                return repr(text)
        return describe_type(leaf)

    return _ValueFormatter(format_leaf, max_item_count=30, sort_keys=True).format(data)


def format_argument(data: Any) -> str:
    """Format an encoded argument. A callable is shown as its formula, to reproduce the call."""
    match data:
        case {"formula": source, "values": {"dict": pairs}}:
            bindings = [f"{name}={_ARGUMENT_PRINTER.format(value)}" for name, value in pairs]
            return f"({source}, with {', '.join(bindings)})" if bindings else f"({source})"
    return _ARGUMENT_PRINTER.format(data)


def _format_argument_leaf(data: Any) -> str:
    match value := ArgumentDecoder().decode(data):
        case np.ndarray():
            return _ARGUMENT_PRINTER.format(value.tolist())
        case float():
            return f"{value:g}"
        case None | int() | str():
            return repr(value)
    is_object = isinstance(value, get_plugin().object_types)
    return get_plugin().format_object(value) if is_object else f"<{type(value).__name__}>"


_ARGUMENT_PRINTER = _ValueFormatter(_format_argument_leaf, max_item_count=16)


def describe_type(data: Any) -> str:
    """What sort of thing it is, in texts. Lists, tuples and arrays are of one sort."""
    match data:
        case None:
            return "`None`"
        case bool():
            return "`True` or `False`"
        case int() | float():
            return "a single number"
        case list() | {"items": _}:
            return "a list, a tuple or an array"
        case {"text": _}:
            return "text, in quotes"
        case {"dict": _}:
            return "a dictionary"
        case {"set": _}:
            return "a set"
        case {"series": _}:
            return "a pandas Series"
        case {"frame": _}:
            return "a pandas DataFrame"
    return "something that the check cannot read"
