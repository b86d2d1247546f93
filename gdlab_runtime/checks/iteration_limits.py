"""Detects a hard-coded iteration limit in a generator, without running it up to the limit.

A constant in the code is such a limit if, when it is replaced by 2, 3 and 4, the generator's
length grows linearly. That holds for `range(N)`, `while k < N` and `islice` alike.
"""

import dis
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from .bytecode import find_reachable_functions, list_names

MAX_TRIAL_VALUE_COUNT = 40

_MIN_LIMIT = 10
_INFINITE_LIMIT = 10**6  # A limit that is at least this large counts as infinite.
_MAX_CANDIDATE_COUNT = 8
# From Python 3.14, an integer below 256 is an instruction's argument, and is not in `co_consts`.
_LOAD_SMALL_INT = dis.opmap.get("LOAD_SMALL_INT")


def has_fixed_limit(
    function: Callable[..., Any], count_values: Callable[[Callable[..., Any]], int | None]
) -> bool:
    """Return whether the generator `function` stops after a hard-coded number of values.

    Args:
        function: the answer.
        count_values: runs a modified copy of `function`. It returns the number of values, or None
            if the copy fails or does not stop within `MAX_TRIAL_VALUE_COUNT` values.
    """
    if not isinstance(function, FunctionType):
        return False
    candidates = {
        number
        for reachable in find_reachable_functions(function)
        for number in _iter_numbers(_collect_constants(reachable))
        if _MIN_LIMIT <= number < _INFINITE_LIMIT and number % 1 == 0
    }
    for candidate in sorted(candidates)[-_MAX_CANDIDATE_COUNT:]:
        counts = []
        for limit in 2, 3, 4:
            if (count := count_values(_patch_function(function, candidate, limit))) is None:
                break
            counts.append(count)
        else:
            if counts[2] - counts[1] == counts[1] - counts[0] > 0:
                return True
    return False


def _collect_constants(function: FunctionType) -> tuple[Any, ...]:
    """Return the code and defaults of `function`, and the values of the globals it references."""
    variables = tuple(map(function.__globals__.get, list_names(function.__code__)))
    keywords = tuple((function.__kwdefaults__ or {}).values())
    return function.__code__, function.__defaults__, keywords, variables


def _iter_numbers(value: Any) -> Iterator[float]:
    match value:
        case int() | float():
            yield value
        case tuple():
            for item in value:
                yield from _iter_numbers(item)
        case slice():  # A constant from Python 3.14, as in `momenta[:100]`.
            yield from _iter_numbers(value.stop)
        case CodeType():
            yield from _iter_numbers(value.co_consts)
            yield from (
                number for opcode, number in _iter_instructions(value) if opcode == _LOAD_SMALL_INT
            )


def _patch_function(function: FunctionType, old: float, new: int) -> FunctionType:
    """Return a copy of `function` with `old` replaced by `new`, also in the functions it calls."""
    namespace = dict(function.__globals__)
    copies = {}
    for original in find_reachable_functions(function):
        code, defaults = _replace_number((original.__code__, original.__defaults__), old, new)
        copy = FunctionType(code, namespace, original.__name__, defaults, original.__closure__)
        keywords = (original.__kwdefaults__ or {}).items()
        copy.__kwdefaults__ = {name: _replace_number(value, old, new) for name, value in keywords}
        copies[original] = copy
    for name in {name for original in copies for name in list_names(original.__code__)}:
        if isinstance(value := namespace.get(name), FunctionType):
            namespace[name] = copies.get(value, value)
        elif value is not None:
            namespace[name] = _replace_number(value, old, new)
    return copies[function]


def _replace_number(value: Any, old: float, new: int) -> Any:
    match value:
        case int() | float() if value == old:
            return type(value)(new)
        case tuple() if type(value) is tuple:
            return tuple(_replace_number(item, old, new) for item in value)
        case slice():
            return slice(value.start, _replace_number(value.stop, old, new), value.step)
        case CodeType():
            instructions = [
                (opcode, new if (opcode, number) == (_LOAD_SMALL_INT, old) else number)
                for opcode, number in _iter_instructions(value)
            ]
            return value.replace(
                co_consts=_replace_number(value.co_consts, old, new),
                co_code=b"".join(map(bytes, instructions)),
            )
    return value


def _iter_instructions(code: CodeType) -> Iterator[tuple[int, int]]:
    return zip(code.co_code[::2], code.co_code[1::2])
