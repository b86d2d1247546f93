"""`hand_in`, which writes the saved work to a zip, scores that zip and reports on it."""

import getpass
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from .. import colab
from ..bundle import SubmissionBundle, build_bundle
from ..checks.result import UNANSWERED, CheckResult
from ..context import get_context
from ..cross_assignment import DEPENDENCY_PREFIX
from ..display.status import show_status_line
from ..notebook.discovery import match_notebook_name
from ..receipt import RECEIPT_FILENAME, serialize_receipt
from ..selection import NotebookSelection, merge_written_answers
from .local_grading import grade_locally, is_being_graded
from .logins import is_generic_login
from .summary import ExerciseRow, ResultSummary, describe_errors, format_score
from .unsaved_changes import is_unsaved

_MAX_LISTED_FILES = 8  # For each reason of exclusion.


def hand_in(name: str = "") -> None:
    """Write your saved work to the zip to upload, and display the score of that zip.

    Args:
        name: your name, for the zip's file name. The default is your login, unless it is generic.
    """
    from IPython.display import display

    if is_being_graded():
        return
    kernel_globals = sys._getframe(1).f_globals
    with show_status_line() as set_status:
        summary = write_submission(name, kernel_globals, set_status)
    display(summary)
    if summary.archive:
        colab.download_file(summary.archive)


def write_submission(
    student_name: str,
    kernel_globals: dict[str, Any],
    set_status: Callable[[str], None] = lambda text: None,
) -> ResultSummary:
    """Write the submission's zip, and return a summary of its content and its score.

    Args:
        student_name: for the zip's file name. If it is empty, the login is used.
        kernel_globals: the functions as last run, to detect unsaved changes.
        set_status: receives progress messages.
    """
    manifest, bundle = get_context().reference_data.manifest, build_bundle()
    files = bundle.read_files()
    selections = grade_locally(files | bundle.reference_files, manifest.notebooks, set_status)
    version_notes = list(_remove_redundant_versions(bundle, selections, files))
    results = dict.fromkeys(manifest.function_names, UNANSWERED)
    answered_names: set[str] = set()
    for best in (selection.best for selection in selections.values()):
        results |= {name: score.result for name, score in best.scores.items()}
        answered_names.update(
            filter(best.notebook.get_answer, best.notebook.manifest.written_names)
        )
    written_points = [entry.points for entry in manifest.exercises.values() if entry.is_written]
    archive, instruction = _write_zip(student_name, bundle.directory, files, results)
    notebook_filenames = [name for name in files if name in bundle.notebook_filenames]
    lines = [
        f"As saved, your work scores {format_score(results)} points on the checks.",
        instruction,
        *colab.describe_drive_directory(bundle.directory),
        f"Written answers: {len(answered_names)} of {len(written_points)}, marked by hand "
        f"out of {sum(written_points):g} more points.",
        *_describe_unsaved_answers(selections, kernel_globals),
        *_describe_missing_notebooks(bundle),
        *describe_errors(results),
        *version_notes,
        *_describe_dependencies(bundle),
        *_describe_excluded_files(bundle),
        "What you typed after a notebook was last saved is not in the zip:",
        *(_describe_save_time(bundle.directory, name) for name in notebook_filenames),
    ]
    rows = [
        ExerciseRow(name, results.get(name, UNANSWERED), f"in {entry.notebook_name}")
        for name, entry in manifest.exercises.items()
        if name not in answered_names and not results.get(name, UNANSWERED).is_right
    ]
    return ResultSummary(lines, rows, archive)


def _remove_redundant_versions(
    bundle: SubmissionBundle, selections: dict[str, NotebookSelection], files: dict[str, bytes]
) -> Iterator[str]:
    """Delete from `files` the notebooks that add nothing. Yield a note on each unusual choice."""
    required_filenames = bundle.referenced_filenames | bundle.discovered.unreadable.keys()
    for notebook_name, selection in selections.items():
        best, merged_names = selection.best.notebook, merge_written_answers(selection)
        required_filenames |= {best.name, *merged_names}
        released_name = f"{notebook_name}.ipynb"
        others = (other.notebook for other in selection.others)
        if any(other.name == released_name and other.answered_names for other in others):
            required_filenames.add(released_name)  # It may score higher on the hidden cases.
            yield f"For {notebook_name}, {best.name} counts: it scores better than {released_name}."
        elif best.name != released_name:
            yield f"For {notebook_name}, {best.name} counts."
        for filename, names in merged_names.items():
            yield f"Your marker will also see {', '.join(names)} from {filename}."
    for filename in bundle.notebook_filenames - required_filenames:
        del files[filename]
        bundle.excluded_files[filename] = "another copy scores at least as well"


def _write_zip(
    student_name: str, directory: Path, files: dict[str, bytes], results: dict[str, CheckResult]
) -> tuple[Path | None, str]:
    """Return the zip's path, or None if there is no name for it, and an instruction."""
    safe_name = re.sub(r"[^\w.]+", "-", student_name or _get_personal_login())[:80].strip("-.")
    if not safe_name:
        return None, (
            "No zip is written yet: it needs your name, since your login does not tell who you "
            'are. Run `hand_in("Your Name")`.'
        )
    prefix = get_context().reference_data.manifest.assignment_name
    if prefix.split("-")[0] != "gdlab":
        prefix = f"gdlab-{prefix}"
    temporary_path, path = directory / ".gdlab-draft.zip", directory / f"{prefix}-{safe_name}.zip"
    with ZipFile(temporary_path, "w", ZIP_DEFLATED) as archive:
        for filename, content in files.items():
            archive.writestr(filename, content)
        archive.writestr(RECEIPT_FILENAME, serialize_receipt(results))
    temporary_path.replace(path)
    return path, f"Upload `{path.name}`, which is beside your notebooks."


def _get_personal_login() -> str:
    """Return the student's login, or "" if it is a generic one."""
    login = os.environ.get("JUPYTERHUB_USER", "")
    with suppress(KeyError, OSError):  # A container's user may have no name.
        login = login or getpass.getuser()
    return "" if is_generic_login(login) else login


def _describe_unsaved_answers(
    selections: dict[str, NotebookSelection], kernel_globals: dict[str, Any]
) -> Iterator[str]:
    names = [
        f"`{name}`"
        for selection in selections.values()
        for name in selection.best.scores
        if is_unsaved(name, kernel_globals, selection.best.graph)
    ]
    if names:
        yield f"Not saved as last run: {', '.join(names)}. Save the notebook, and hand in again."


def _describe_missing_notebooks(bundle: SubmissionBundle) -> Iterator[str]:
    manifest, unreadable = get_context().reference_data.manifest, bundle.discovered.unreadable
    for filename, reason in unreadable.items():
        yield f"{filename} is not a readable notebook: {reason}."
    unreadable_names = {match_notebook_name(filename, manifest) for filename in unreadable}
    for notebook_name, versions in bundle.discovered.notebooks.items():
        if not versions and notebook_name not in unreadable_names:
            yield f"{notebook_name}.ipynb is missing from this folder."


def _describe_dependencies(bundle: SubmissionBundle) -> Iterator[str]:
    for directory_name in sorted({name.partition("/")[0] for name in bundle.dependency_files}):
        assignment_name = directory_name.removeprefix(DEPENDENCY_PREFIX)
        yield f"Your code loads answers of {assignment_name}, so the zip has them too."


def _describe_excluded_files(bundle: SubmissionBundle) -> Iterator[str]:
    filenames_by_reason = defaultdict(list)
    for filename, reason in sorted(bundle.excluded_files.items()):
        filenames_by_reason[reason].append(filename)
    for reason, filenames in filenames_by_reason.items():
        unlisted_count = len(filenames) - _MAX_LISTED_FILES
        suffix = f" and {unlisted_count} more" if unlisted_count > 0 else ""
        yield f"Left out of the zip ({reason}): {', '.join(filenames[:_MAX_LISTED_FILES])}{suffix}."


def _describe_save_time(directory: Path, filename: str) -> str:
    save_time = (directory / filename).stat().st_mtime
    age_minutes = max(0, int(time.time() - save_time) // 60)
    suffix = f" ({age_minutes} min ago)" if age_minutes < 120 else ""
    timestamp = time.strftime("%Y-%m-%d at %H:%M", time.localtime(save_time))
    return f"`{filename}` was saved on {timestamp}{suffix}."
