"""`check`, which a notebook's test cells call."""

import linecache
import sys
from collections.abc import Callable
from inspect import unwrap
from types import FunctionType
from typing import Any

from ..checks.bytecode import find_reachable_functions
from ..checks.card import STATUS_STYLES, ResultCard
from ..checks.public_checks import load_public_reference, run_check
from ..checks.result import CheckResult, Status
from ..context import get_context
from ..exceptions import LabError
from ..fault_localization.location import HighlightedSource
from ..fault_localization.search import locate_fault
from ..introspection import get_global
from ..notebook import cells
from .failing_answers import check_answer, is_exercise_function
from .local_grading import is_being_graded


class CheckFailedError(LabError):
    """Raised by a failed check, so that stock nbgrader gives the test cell no points."""


def check(name: str) -> None:
    """Test your function, as last run in this notebook, and display the result.

    Args:
        name: the function's name, such as "gd".
    """
    from IPython.display import display

    name = getattr(name, "__name__", name)
    reference = load_public_reference(name)
    namespace = sys._getframe(1).f_globals
    function = get_global(namespace, name)
    if function is None:
        raise CheckFailedError(
            f"`{name}` is not defined. Run the cell that defines it, fix any error that it shows, "
            "then run this one."
        )
    if not callable(function):
        raise CheckFailedError(
            f"`{name}` is no longer a function: another cell assigned a different value to that "
            "name. Run the cell that defines your answer again."
        )
    result, observation = run_check(function, reference)
    if result.is_failure:
        result = result.with_failing_dependency(_check_dependencies(name, function))
    display(ResultCard(reference, result, observation))
    if result.status == Status.UNANSWERED:
        raise CheckFailedError(f"`{name}` is not written yet.")
    if result.is_right:
        return
    if not is_being_graded() and (source := _find_defining_source(name, function)):
        location = locate_fault(cells.transform_cell(source)[0], namespace, reference)
        is_already_displayed = location.kind == "raises" and result.detail
        if location.lines and not is_already_displayed:
            display(HighlightedSource(source, location, STATUS_STYLES[Status.WRONG].colour))
    raise CheckFailedError(f"`{name}` does not pass yet ({result.mistake or result.status}).")


def _check_dependencies(name: str, function: Callable[..., Any]) -> dict[str, CheckResult]:
    """Return the results of the other exercises that `function`, the answer `name`, calls."""
    callees = find_reachable_functions(function)[1:] if isinstance(function, FunctionType) else []
    manifest = get_context().reference_data.manifest
    notebook = manifest.notebooks[manifest.exercises[name].notebook_name]
    return {
        callee.__name__: check_answer(callee.__name__, callee)
        for callee in callees
        if callee.__name__ in notebook.function_names or is_exercise_function(callee)
    }


def _find_defining_source(name: str, function: Callable[..., Any]) -> str:
    """Return the untransformed source of the last executed cell that defines `name`, or ""."""
    from IPython import get_ipython

    if shell := get_ipython():
        sources = shell.history_manager.input_hist_raw
    else:
        code = getattr(unwrap(function), "__code__", None)
        sources = ["".join(linecache.getlines(code.co_filename))] if code else []
    definitions = (source for source in reversed(sources) if cells.has_definition(source, name))
    return next(filter(cells.is_valid_python, definitions), "")
