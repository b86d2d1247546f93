"""Finds the answers that a computation used and that fail their checks, for a figure's label."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType, FunctionType

from ..checks.bytecode import find_reachable_functions
from ..checks.public_checks import CHECK_TIMEOUT_SECONDS, load_public_reference, run_check
from ..checks.reference import ExerciseReference
from ..checks.result import STOPPED_RESULTS, UNANSWERED, CheckResult
from ..context import RuntimeContext, get_context, use_context
from ..introspection import get_signature
from ..plugin import get_plugin
from ..reference_data import ReferenceData
from .my_work import iter_search_directories, track_loaded_answers
from .saved_answers import Answer

_TIMEOUT_SECONDS = 0.5  # An answer that needs longer is not reported as failing.


@contextmanager
def track_failing_answers(sources: Iterable[object]) -> Iterator[list[str]]:
    """Yield a list that, after the block, names the failing answers that the block used.

    Args:
        sources: the functions and data objects through which the block may call an answer.
            Answers that it loads with `my_work` are tracked too.
    """
    failing_names: list[str] = []
    if get_context().recorded_entries is not None:  # A release runs only the solutions.
        yield failing_names
        return
    functions = dict.fromkeys(item for source in sources for item in _list_functions(source))
    failing_functions = [item for item in functions if _is_failing(item.__name__, item)]
    with track_loaded_answers() as loaded_answers, _track_calls(failing_functions) as called_names:
        yield failing_names
    loaded_names = {name for name, answer in loaded_answers.items() if _is_failing(name, answer)}
    failing_names += sorted(loaded_names | called_names)


def _list_functions(source: object) -> list[FunctionType]:
    """Return the methods of a data object, or the exercise functions that a function calls."""
    if isinstance(source, get_plugin().object_types):
        members = [member for base in type(source).__mro__ for member in vars(base).values()]
        return [member for member in members if isinstance(member, FunctionType)]
    reachable = find_reachable_functions(source) if isinstance(source, FunctionType) else []
    return list(filter(is_exercise_function, reachable))


def is_exercise_function(function: FunctionType) -> bool:
    """Return whether `function` has the name and the parameters of an exercise."""
    reference = _find_reference(function.__name__)
    return reference is not None and [*get_signature(function).parameters] == reference.parameters


def _is_failing(name: str, answer: Answer) -> bool:
    if isinstance(answer, FunctionType) and not _has_live_globals(answer):
        result = _check_answer_cached(name, answer, get_context().reference_data)
    else:
        result = check_answer(name, answer, _TIMEOUT_SECONDS)
    return result.is_failure and result != STOPPED_RESULTS["timeout"]


def _has_live_globals(function: FunctionType) -> bool:
    """Return whether `function` is from the kernel or a module, whose globals can change."""
    module = sys.modules.get(function.__module__)
    return module is not None and vars(module) is function.__globals__


@lru_cache(maxsize=128)
def _check_answer_cached(
    name: str, function: FunctionType, reference_data: ReferenceData
) -> CheckResult:
    """`reference_data` is only part of the cache key."""
    return check_answer(name, function, _TIMEOUT_SECONDS)


def check_answer(
    name: str, answer: Answer, timeout_seconds: float = CHECK_TIMEOUT_SECONDS
) -> CheckResult:
    """Run the check `name` of any assignment on `answer`. Return UNANSWERED if there is none."""
    reference = _find_reference(name)
    return run_check(answer, reference, timeout_seconds)[0] if reference else UNANSWERED


def _find_reference(name: str) -> ExerciseReference | None:
    for _, reference_data in iter_search_directories(name):
        if name in reference_data.manifest.function_names:
            with use_context(RuntimeContext(reference_data)):
                return load_public_reference(name)
    return None


@contextmanager
def _track_calls(functions: list[FunctionType]) -> Iterator[set[str]]:
    """Yield a set that receives the names of those `functions` that the block calls.

    Profiling is slow, so it stops once all of them have been called.
    """
    pending: dict[CodeType, str] = {function.__code__: function.__name__ for function in functions}
    called_names: set[str] = set()
    previous_profiler = sys.getprofile()

    def record_call(frame: FrameType, event: str, argument: object) -> None:
        if event == "call" and frame.f_code in pending:
            called_names.add(pending.pop(frame.f_code))
            if not pending:
                sys.setprofile(previous_profiler)

    if not pending:
        yield called_names
        return
    sys.setprofile(record_call)
    try:
        yield called_names
    finally:
        sys.setprofile(previous_profiler)
