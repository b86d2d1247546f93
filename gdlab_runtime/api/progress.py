"""`progress`, which displays the results of all checks of one notebook."""

import sys
from collections.abc import Callable
from typing import Any

from ..bundle import build_bundle
from ..checks.public_checks import load_public_reference, run_check
from ..checks.result import UNANSWERED, CheckResult, Status
from ..context import get_context
from ..display.status import show_status_line
from ..exceptions import LabError
from ..notebook.dependencies import DependencyGraph
from .local_grading import grade_locally, is_being_graded
from .saved_answers import is_blank
from .summary import ExerciseRow, ResultSummary, describe_errors, format_score


def progress(part: str) -> None:
    """Show which checks pass, with your functions as last run, or else as saved.

    Args:
        part: the notebook's name, such as "03_deterministic".
    """
    from IPython.display import display

    if is_being_graded():
        return
    kernel_globals = sys._getframe(1).f_globals
    try:
        with show_status_line() as set_status:
            summary = _summarize_notebook(part, kernel_globals, set_status)
    except LabError as error:
        summary = ResultSummary([str(error)])
    display(summary)


def _summarize_notebook(
    notebook_name: str, kernel_globals: dict[str, Any], set_status: Callable[[str], None]
) -> ResultSummary:
    notebooks = get_context().reference_data.manifest.notebooks
    if notebook_name not in notebooks:
        known_names = ", ".join(notebooks)
        raise LabError(f"No notebook is called {notebook_name!r}. There are: {known_names}.")
    names = notebooks[notebook_name].function_names
    kernel_results = {
        name: run_check(kernel_globals[name], load_public_reference(name))[0]
        for name in names
        if callable(kernel_globals.get(name)) and not is_blank(kernel_globals[name])
    }
    other_names = [name for name in names if name not in kernel_results]
    saved_results = _check_saved_answers(notebook_name, other_names, set_status)
    results = dict.fromkeys(names, UNANSWERED) | saved_results | kernel_results
    pass_count = sum(result.is_right for result in results.values())
    headline = f"{pass_count} of {len(names)} checks pass: {format_score(results)} points."
    rows = [
        ExerciseRow(name, results[name], "as saved" if name in saved_results else "")
        for name in names
    ]
    return ResultSummary([headline, *describe_errors(saved_results)], rows)


def _check_saved_answers(
    notebook_name: str, names: list[str], set_status: Callable[[str], None]
) -> dict[str, CheckResult]:
    """Return the results of those answers among `names` that the saved notebook contains."""
    if not names:
        return {}
    try:
        bundle = build_bundle()
    except LabError:  # The directory has no saved notebook.
        return {}
    graphs = map(DependencyGraph, bundle.discovered.notebooks[notebook_name])
    if not any(graph.has_student_code(name) for graph in graphs for name in names):
        return {}
    files = bundle.read_files() | bundle.reference_files
    scores = grade_locally(files, [notebook_name], set_status)[notebook_name].best.scores
    results = {name: scores[name].result for name in names}
    return {name: result for name, result in results.items() if result.status != Status.UNANSWERED}
