"""Parses an answer's serialized return value, which is untrusted, into a comparable form."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_NUMBERS = 2000  # In one value, where each string counts as one.
MAX_CHARACTERS = 2000  # In one string.
MAX_DEPTH = 12
NONE_VALUE, UNSUPPORTED, CHOICE_PREFIX = "nothing", "other", "text:"

_SEPARATORS = re.compile(r"[\s_-]+")


class InvalidObservationError(ValueError):
    """The data does not have the format that `observe_function` returns."""


@dataclass(frozen=True)
class CompoundValue:
    """A string, a dictionary, a set, a pandas object, or a list that is not a numeric array."""

    shape: str  # A hash of its structure and strings.
    numbers: np.ndarray


# A string is `NONE_VALUE`, `UNSUPPORTED`, or `CHOICE_PREFIX` followed by a hash. The hash hides
# the correct choice from students.
Value = np.ndarray | CompoundValue | str


def parse_value(data: Any, is_choice: bool) -> Value:
    """Parse `data`. If `is_choice`, strings are normalized and hashed.

    Raises:
        InvalidObservationError: `data` is not a possible result of `serialize_value`.
    """
    if data is None:
        return NONE_VALUE
    if isinstance(data, str):
        return UNSUPPORTED
    if not isinstance(data, dict):
        return _parse_array(data)
    if is_choice and (texts := extract_texts(data)):
        return CHOICE_PREFIX + compute_short_hash(normalize_choice(",".join(texts)))
    shape, numbers = _split_numbers(data, 0)
    return CompoundValue(compute_short_hash(shape), np.array(numbers))


def _parse_array(data: Any) -> np.ndarray:
    try:
        array = np.array(data, dtype=float)
    except (TypeError, ValueError, OverflowError, RecursionError):
        raise InvalidObservationError("a value is not an array of numbers") from None
    if array.size > MAX_NUMBERS:
        raise InvalidObservationError(f"a value has {array.size} numbers, over {MAX_NUMBERS}")
    # Shape (1,) counts as a scalar, since `np.atleast_1d` converts a scalar to it.
    return array.reshape(()) if array.shape == (1,) else array


def _split_numbers(data: Any, depth: int) -> tuple[str, list[float]]:
    """Return the structure of `data` and its numbers. Sets and dictionaries are sorted."""
    if depth > 2 * MAX_DEPTH + 2:
        raise InvalidObservationError(f"a value is nested deeper than {MAX_DEPTH} levels")
    if isinstance(data, dict) and len(data) != 1:
        raise InvalidObservationError(f"expected a dictionary with 1 key, got {len(data)}")
    match data:
        case None:
            return NONE_VALUE, []
        case {"text": str(text)}:
            return ascii(text), []
        case {"items": list(items)} | {"series": [_, _] as items} | {"frame": [_, _, _] as items}:
            children = [_split_numbers(item, depth + 1) for item in items]
        case {"set": list(items)}:
            children = sorted(_split_numbers(item, depth + 1) for item in items)
        case {"dict": list(pairs)}:
            children = sorted(_split_numbers({"items": pair}, depth + 1) for pair in pairs)
        case _:
            array = _parse_array(data)
            return str(array.shape), array.ravel().tolist()
    shape = f"{min(data)}({','.join(shape for shape, _ in children)})"
    return shape, [number for _, numbers in children for number in numbers]


def extract_texts(data: Any) -> list[str]:
    """Return the strings of a serialized string or list of strings, or else an empty list."""
    match data:
        case {"text": str(text)}:
            return [text]
        case {"items": list(items)}:
            texts: list[Any] = [item.get("text") for item in items if isinstance(item, dict)]
            if len(texts) == len(items) and all(isinstance(text, str) for text in texts):
                return texts
    return []


def normalize_choice(text: str) -> str:
    """Return `text` case-folded, without whitespace, underscores and hyphens."""
    return _SEPARATORS.sub("", text.casefold())


def compute_short_hash(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:10]


def get_shape(value: Value) -> tuple[int, ...] | str:
    return value if isinstance(value, str) else value.shape


def get_numbers(value: Value) -> np.ndarray:
    if isinstance(value, str):
        return np.empty(0)
    return value.numbers if isinstance(value, CompoundValue) else value.ravel()
