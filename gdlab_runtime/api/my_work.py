"""`my_work`, which returns a student's answer from the running kernel or from a saved notebook."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path

from ..context import get_context
from ..cross_assignment import find_assignment_directories
from ..exceptions import LabError
from ..reference_data import ReferenceData
from .saved_answers import Answer, UnavailableAnswer, is_blank, load_saved_answer

# Thread-local, because an explorer may load answers while a cell runs.
_trackers: ContextVar[tuple[dict[str, Answer], ...]] = ContextVar("trackers", default=())


def my_work(name: str) -> Answer:
    """Return your function: as last run in this notebook, or else as saved in its own notebook.

    If it is not written yet or cannot be loaded, the returned function raises an error with the
    reason when it is called.

    Args:
        name: the function's name, such as "adam".
    """
    answer, context = load_answer(name), get_context()
    if not isinstance(answer, UnavailableAnswer) or answer.load_error or context.get_solution:
        return answer
    manifest = context.reference_data.manifest
    if name not in (exercise_names := [*manifest.function_names, *manifest.external_exercises]):
        matches = get_close_matches(name, exercise_names, 1, 0.8)
        suggestion = f" Did you mean {matches[0]!r}?" if matches else ""
        raise LabError(f"This course has no exercise {name!r}.{suggestion}")
    return answer


def load_answer(name: str) -> Answer:
    """Return the answer `name` as `my_work` does, but also for an exercise that was dropped."""
    answer = _find_answer(name)
    for tracker in _trackers.get():
        tracker[name] = answer
    return answer


@contextmanager
def track_loaded_answers() -> Iterator[dict[str, Answer]]:
    """Yield a dictionary that receives each result of `load_answer` in the block, by name."""
    tracker: dict[str, Answer] = {}
    token = _trackers.set((*_trackers.get(), tracker))
    try:
        yield tracker
    finally:
        _trackers.reset(token)


def iter_search_directories(name: str) -> Iterator[tuple[Path, ReferenceData]]:
    """Yield each directory that may contain the answer `name`, with its reference data."""
    context = get_context()
    yield from ((directory, context.reference_data) for directory in context.notebook_directories)
    if name in context.reference_data.manifest.external_exercises:
        yield from find_assignment_directories(name)


def _find_answer(name: str) -> Answer:
    kernel_globals = vars(sys.modules["__main__"])
    function = kernel_globals.get(name)
    if getattr(function, "__globals__", None) is kernel_globals and not is_blank(function):
        return kernel_globals[name]
    if get_solution := get_context().get_solution:
        return get_solution(name)
    for directory, reference_data in iter_search_directories(name):
        with suppress(OSError):
            if answer := load_saved_answer(name, directory, reference_data):
                return answer
    return UnavailableAnswer(name, _describe_missing_answer(name))


def _describe_missing_answer(name: str) -> str:
    """Return the advice for a student who has not written the answer `name`."""
    manifest = get_context().reference_data.manifest
    if exercise := manifest.external_exercises.get(name):
        assignment_name, notebook_name = exercise.assignment_name, exercise.notebook_name
        if not assignment_name:
            return f"It is from {notebook_name}, which this course leaves out."
        if any(find_assignment_directories(name)):
            return f"Write it in {assignment_name}/{notebook_name}.ipynb, run its check, and save."
        return f"It is from {assignment_name}: to use yours, put that folder beside this one."
    if entry := manifest.exercises.get(name):
        return f"Write it in {entry.notebook_name}.ipynb, run its check, and save."
    return "It is not among this course's exercises."
