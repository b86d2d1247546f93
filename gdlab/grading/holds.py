"""Decides which exercises to hold. An answer that the grader cannot run is held, not scored 0.

A settled hold is matched by its stored `cause`, so rewording a cause reopens settled holds.
"""

import os
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from gdlab_runtime.checks.result import Status
from gdlab_runtime.notebook.cells import has_definition
from gdlab_runtime.receipt import RECEIPT_FILENAME, read_passed_exercises, read_python_version
from gdlab_runtime.selection import MAX_NOTEBOOK_VERSIONS, NotebookSelection, ScoredNotebook

from ..digest import compute_digest
from ..results import Hold

_PACKAGES_BY_MODULE = {
    "sklearn": "scikit-learn",
    "PIL": "pillow",
    "cv2": "opencv-python",
    "yaml": "pyyaml",
}
_REPLACE_FILE_REMEDY = "Put a readable copy in the student's directory, then grade again"
_RECEIPT_MISMATCH_HOLD = Hold(
    "an answer that `hand_in()` called right fails to run here",
    "Read its error in grading.log and fix the cause (often a library version, or a limit in "
    "nbgrader_config.py), or grade it manually",
)
_TRUNCATED_RUN_HOLD = Hold(
    "a notebook takes too long to be run in full",
    "Raise `c.Limits.cpu_seconds` in nbgrader_config.py, then grade again",
)
_TOO_MANY_VERSIONS_HOLD = Hold(
    f"a part has over {MAX_NOTEBOOK_VERSIONS} different copies, and not all were run",
    "Delete the obsolete notebooks from the student's directory, then grade again",
)


@dataclass(frozen=True)
class ReceiptSummary:
    """The combined contents of a submission's receipts."""

    passed_names: set[str]
    python_version: tuple[int, int]  # The newest Python version in any receipt, or (0, 0).


def read_receipts(files: list[Path]) -> ReceiptSummary:
    """Combine the receipts among a submission's `files`."""
    paths = [path for path in files if path.name == RECEIPT_FILENAME]
    return ReceiptSummary(
        {name for path in paths for name in read_passed_exercises(path)},
        max(filter(None, map(read_python_version, paths)), default=(0, 0)),
    )


def make_unreadable_file_hold(filename: str, reason: str) -> Hold:
    return Hold(f"{filename}: {reason}", _REPLACE_FILE_REMEDY)


def make_no_notebook_hold(filenames: list[str]) -> Hold:
    cause = f"no notebook of this lab was handed in, only {', '.join(filenames[:5])}"
    return Hold(cause, _REPLACE_FILE_REMEDY)


def make_missing_dependency_hold(exercise_name: str, assignment_name: str) -> Hold:
    return Hold(
        f"an answer loads `{exercise_name}`, but no {assignment_name} hand-in known to be this "
        "student's has it",
        f"Collect {assignment_name} (from Moodle, with `--roster` and its worksheet), or put that "
        "notebook in the student's directory, then grade again",
    )


def find_holds(selection: NotebookSelection, receipts: ReceiptSummary) -> dict[str, Hold]:
    """Return the holds for the selected notebook, by exercise name."""
    best = selection.best
    failed_names = [name for name in best.scores if name not in best.passed_names]
    holds = _find_notebook_holds(best, receipts)
    for other in selection.others:
        other_holds = _find_notebook_holds(other, receipts)
        held_points = sum(other.notebook.manifest.exercises[name].points for name in other_holds)
        if other.points + held_points > best.points:  # Without its holds, `other` could be best.
            holds = {
                name: other_holds[name] for name in failed_names if name in other_holds
            } | holds
            if not holds:
                passed_in_other = [name for name in failed_names if name in other.passed_names]
                holds = dict.fromkeys(passed_in_other, next(iter(other_holds.values())))
    if selection.skipped:
        return dict.fromkeys(failed_names, _TOO_MANY_VERSIONS_HOLD) | holds
    return holds


def compute_environment_digest() -> str:
    """Return a digest of the Python version and the installed packages."""
    directories = [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]
    listings = [sorted(set(os.listdir(directory)) - {"__pycache__"}) for directory in directories]
    return compute_digest(sys.version, listings)


def _find_notebook_holds(scored: ScoredNotebook, receipts: ReceiptSummary) -> dict[str, Hold]:
    failed_names = (name for name, score in scored.scores.items() if not score.result.is_right)
    return {name: hold for name in failed_names if (hold := _find_hold(scored, name, receipts))}


def _find_hold(scored: ScoredNotebook, name: str, receipts: ReceiptSummary) -> Hold | None:
    """Return a hold if the exercise `name` may have failed because of the grader's environment."""
    score, graph = scored.scores[name], scored.graph
    has_run = score.result.status == Status.WRONG
    if score.missing_module and score.missing_module != "gdlab":
        return _make_missing_module_hold(score.missing_module)
    if receipts.python_version > sys.version_info[:2] and any(
        not has_run or has_definition(invalid.cell.source, name)
        for invalid in graph.find_invalid_cells(name)
    ):
        version = "{}.{}".format(*receipts.python_version)
        return Hold(
            f"an answer has a syntax error here, but was written for the newer Python {version}",
            f"Install gdlab under Python {version} or later, then grade again",
        )
    if score.is_truncated:
        return _TRUNCATED_RUN_HOLD
    failed_to_run = not has_run and (graph.has_student_code(name) or graph.is_attempted(name))
    return _RECEIPT_MISMATCH_HOLD if failed_to_run and name in receipts.passed_names else None


def _make_missing_module_hold(module: str) -> Hold:
    remedy = f"`pip install {_PACKAGES_BY_MODULE.get(module, module)}`, then grade again"
    if module in sys.modules or find_spec(module):
        return Hold(
            f"an answer imports {module}, which lies where students' code may not read",
            f"It is only on PYTHONPATH, or an editable install. Without PYTHONPATH, {remedy}",
        )
    return Hold(
        f"an answer imports {module}, which is neither installed here nor handed in",
        f"If it is a package that you trust: {remedy}",
    )
