"""The JSON formats of a check's cases and observations."""

from typing import Any, TypedDict

# One call of an answer. Required keys:
#   arguments: a list in the encoding of `ArgumentDecoder`.
#   keep: the indices of the yielded values to record, or None for a function.
#   budget: the maximum number of calls to the arguments' methods.
# Optional keys:
#   endless: whether a hard-coded iteration limit is rejected.
#   must_stop: whether the generator must be exhausted after the last index of `keep`.
#   max_passes: the maximum cost, in passes over the data.
#   may_change: the indices of the arguments that may be modified.
#   choice, strict: see `parse_value` and `serialize_value`.
Case = dict[str, Any]


class RunRecord(TypedDict, total=False):
    """The result of one case. `CaseRun` is its parsed form, and documents the fields."""

    generator: bool
    count: int
    values: list[Any]
    overflow: bool
    changed: list[int]
    calls: int
    passes: float
    full_gradients: int
    limited: bool
    leftover: bool
    overrun: bool
    raises_at_end: bool


class ErrorRecord(TypedDict):
    """An exception that an answer raised. `ParsedObservation` documents the fields."""

    text: str
    line: str
    code: str
    signature: bool
    elsewhere: bool
    after_loop: bool


class Observation(TypedDict, total=False):
    """The result of all cases. It is empty if the answer was terminated."""

    runs: list[RunRecord]
    failure: str | None
    error: ErrorRecord
    unused: list[int]
    globals: list[str]
    printed: str
