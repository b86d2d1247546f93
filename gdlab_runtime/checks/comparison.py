"""Parses an untrusted observation, and compares values within a tolerance."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from ..display.html import remove_control_characters
from .schema import Case
from .values import (
    InvalidObservationError,
    Value,
    compute_short_hash,
    get_numbers,
    get_shape,
    parse_value,
)

_MAX_MAGNITUDE = 1e300
# Ten times the largest float32 error of any solution. The error of the subtlest known mistake is
# thirty times as large.
_FLOAT32_RTOL = 5e-5


@dataclass(frozen=True)
class CaseRun:
    """The behaviour of a function on one case."""

    is_generator: bool
    value_count: int  # All values produced. `values` has only those at the case's `keep` indices.
    values: list[Value]
    has_overflow: bool = False
    changed_arguments: tuple[int, ...] = ()
    full_pass_count: int = 0  # From `CallCounter.full_pass_count`.
    data: list[Any] = field(default_factory=list)  # The serialized `values`, for messages.
    is_too_costly: bool = False  # It exceeds the case's `max_passes`.
    has_iteration_limit: bool = False  # It has a hard-coded limit on an `endless` case.
    has_leftover_raise: bool = False  # It reaches the stub's `raise` after its last value.
    has_overrun: bool = False  # It keeps running after the last value of a `must_stop` case.
    raises_at_end: bool = False  # It raises any other exception after that value.

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.concatenate([np.empty(0), *map(get_numbers, self.values)])

    @cached_property
    def layout(self) -> tuple[bool, int, list[tuple[int, ...] | str]]:
        """The structure of the output, without its numbers."""
        return self.is_generator, self.value_count, [*map(get_shape, self.values)]


@dataclass(frozen=True)
class ParsedObservation:
    runs: list[CaseRun]  # After a failure, the last run is incomplete.
    failure: str | None  # The name of the exception's class.
    error: str  # The exception's text.
    error_location: str
    has_wrong_signature: bool
    raised_in_callee: bool  # The exception comes from a function that the answer calls.
    raised_after_loop: bool
    unused_parameters: list[int]
    global_names: list[str]  # The global arrays and plugin objects that the answer reads.


def parse_observation(data: Any, cases: list[Case]) -> ParsedObservation:
    """Parse and validate `data`.

    Raises:
        InvalidObservationError: `data` is not a possible result of `observe_function` on `cases`.
    """
    failure = _get_field(data, "failure", str | None)
    runs = _get_field(data, "runs", list)
    if not (len(runs) == len(cases) if failure is None else 0 < len(runs) <= len(cases)):
        raise InvalidObservationError(f"expected {len(cases)} runs, got {len(runs)}")
    error = _get_field(data, "error", dict, {})
    line, code = _get_field(error, "line", str, ""), _get_field(error, "code", str, "")
    return ParsedObservation(
        runs=[_parse_run(run, case) for run, case in zip(runs, cases)],
        failure=None if failure is None else _sanitize_text(failure),
        error=_sanitize_text(_get_field(error, "text", str, "")),
        error_location=_sanitize_text(f"{line}: {code}" if code else line),
        has_wrong_signature=_get_field(error, "signature", bool, False),
        raised_in_callee=_get_field(error, "elsewhere", bool, False),
        raised_after_loop=_get_field(error, "after_loop", bool, False),
        unused_parameters=_get_list_field(data, "unused", int),
        global_names=[_sanitize_text(name) for name in _get_list_field(data, "globals", str)[:5]],
    )


def _parse_run(data: Any, case: Case) -> CaseRun:
    count, values = _get_field(data, "count", int), _get_field(data, "values", list)
    indices, changed = case["keep"] or [0], _get_list_field(data, "changed", int)
    if not 0 <= count <= indices[-1] + 1 or len(values) != sum(k < count for k in indices):
        raise InvalidObservationError(f"`count` is invalid for a run with {len(values)} values")
    if not set(changed) <= set(range(len(case["arguments"]))):
        raise InvalidObservationError("`changed` contains an argument index that is out of range")
    return CaseRun(
        is_generator=_get_field(data, "generator", bool),
        value_count=count,
        values=[parse_value(value, "choice" in case) for value in values],
        has_overflow=_get_field(data, "overflow", bool),
        changed_arguments=tuple(changed),
        full_pass_count=_get_field(data, "full_gradients", int, 0),
        data=values,
        is_too_costly=_get_field(data, "passes", int | float, 0) > case.get("max_passes", np.inf),
        has_iteration_limit=_get_field(data, "limited", bool, False),
        has_leftover_raise=_get_field(data, "leftover", bool, False),
        has_overrun=_get_field(data, "overrun", bool, False),
        raises_at_end=_get_field(data, "raises_at_end", bool, False),
    )


def _get_field(data: Any, name: str, expected_type: Any, default: Any = ...) -> Any:
    value = data.get(name, default) if isinstance(data, dict) else ...
    if not isinstance(value, expected_type):
        raise InvalidObservationError(f"field `{name}` is missing or has the wrong type")
    return value


def _get_list_field[T](data: Any, name: str, item_type: type[T]) -> list[T]:
    items = _get_field(data, name, list, [])
    if not all(isinstance(item, item_type) for item in items):
        raise InvalidObservationError(f"field `{name}` must be a list of {item_type.__name__}")
    return items


def _sanitize_text(text: str) -> str:
    return remove_control_characters(text[:2000])


def flatten_numbers(runs: list[CaseRun]) -> np.ndarray:
    return np.concatenate([np.empty(0), *(run.numbers for run in runs)])


def get_layouts(runs: list[CaseRun]) -> list[Any]:
    return [run.layout for run in runs]


def _compute_max_rounding_error(expected: np.ndarray) -> float:
    return _FLOAT32_RTOL * np.abs(expected[np.isfinite(expected)]).max(initial=0)


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float
    is_for_generator: bool = False

    def is_same_value(self, actual: Value, expected: Value) -> bool:
        if get_shape(actual) != get_shape(expected):
            return False
        actual, expected = get_numbers(actual), get_numbers(expected)
        if self._is_close(actual, expected):
            return True
        return self._is_close(actual, expected, self._compute_float32_margin(actual, expected))

    def has_same_output(self, actual: list[CaseRun], expected: list[CaseRun]) -> bool:
        if get_layouts(actual) != get_layouts(expected):
            return False
        # Two vectorized comparisons of all the numbers decide nearly every case.
        numbers, expected_numbers = flatten_numbers(actual), flatten_numbers(expected)
        if self._is_close(numbers, expected_numbers):
            return True
        max_margin = _compute_max_rounding_error(expected_numbers)
        if not self._is_close(numbers, expected_numbers, max_margin):
            return False
        return [*map(self.count_matches, actual, expected)] == [len(run.values) for run in actual]

    def count_matches(self, actual: CaseRun, expected: CaseRun) -> int:
        """Return the number of matching values before the first mismatch."""
        return sum(takewhile(bool, map(self.is_same_value, actual.values, expected.values)))

    def compute_fingerprint(self, runs: list[CaseRun]) -> tuple[str, np.ndarray]:
        """Return a hash of the layouts of `runs`, and two weighted means of their numbers.

        If the numbers vary within the tolerance, each mean varies by less than `rtol`.
        """
        numbers = np.clip(flatten_numbers(runs), -_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        with np.errstate(all="ignore"):
            scaled = np.arcsinh(numbers * (self.rtol / self.atol))
            weights = np.cos(np.outer([0.7, 1.9], np.arange(numbers.size) ** 2))
            means = (weights * scaled).sum(axis=1) / max(numbers.size, 1)
        return compute_short_hash(get_layouts(runs)), means

    def _is_close(self, actual: np.ndarray, expected: np.ndarray, margin: Any = 0) -> bool:
        with np.errstate(all="ignore"):
            close = np.abs(actual - expected) <= self.atol + self.rtol * np.abs(expected) + margin
        return bool(np.where(np.isfinite(expected), close, actual == expected).all())

    def _compute_float32_margin(self, actual: np.ndarray, expected: np.ndarray) -> Any:
        """Return the extra tolerance that lets a correct float32 answer pass on every input."""
        if self.is_for_generator:  # Rounding errors propagate between the entries of an iterate.
            return _compute_max_rounding_error(expected)
        with np.errstate(all="ignore"):
            is_float32 = (actual.astype(np.float32) == actual).all() and (actual % 1).any()
        return _FLOAT32_RTOL * np.abs(expected) if is_float32 else 0
