"""Archives and restores a student's files. Their manual grades stay in the gradebook."""

import os
from contextlib import suppress
from pathlib import Path

from ..course.assignment import Assignment, is_history_entry
from ..exceptions import CourseError
from ..feedback_files import discard_feedback
from ..submissions.extraction import extract_path
from ..submissions.history import DROP, list_storage_paths, load_history
from ..submissions.storage import move_path
from .student_ids import require_submission, validate_student_id


def remove_student(assignment: Assignment, student_id: str) -> Path:
    """Move the student's files to a new numbered archive directory, and return its path."""
    course = assignment.course
    with course.lock():
        require_submission(assignment, student_id)
        number = max(_list_archive_numbers(assignment, student_id), default=0) + 1
        archive = assignment.get_archive_directory(student_id) / str(number)
        student_directory = course.submitted_directory / student_id
        discard_feedback(assignment, [student_id])
        for path in _find_dropped_files(assignment, student_id):  # Else they are collected again.
            move_path(path, archive / path.relative_to(course.root))
        paths = list_storage_paths(assignment, student_id)
        has_loose_files = assignment.get_submission_directory(student_id) == student_directory
        if has_loose_files or not assignment.other_assignments:
            paths += [path for path in student_directory.iterdir() if is_work_for(assignment, path)]
        for path in filter(os.path.lexists, paths):
            move_path(path, archive / "submitted" / path.name)
        # Formgrader and nbgrader's feedback list students by this directory.
        autograded = course.autograded_directory / student_id / assignment.name
        if autograded.exists():
            move_path(autograded, archive / "autograded")
        _remove_if_empty(student_directory, autograded.parent)
    return archive


def is_work_for(assignment: Assignment, path: Path) -> bool:
    """Return whether `path` in submitted/<id>/ is neither history nor another assignment's."""
    return not is_history_entry(path.name) and not assignment.is_for_another_assignment(path)


def restore_student(assignment: Assignment, student_id: str) -> None:
    """Undo the student's latest removal."""
    course = assignment.course
    with course.lock():
        validate_student_id(assignment, student_id)
        if not (numbers := _list_archive_numbers(assignment, student_id, containing="submitted")):
            raise CourseError(f"Student {student_id} has no archived submission to restore.")
        archive = assignment.get_archive_directory(student_id) / str(max(numbers))
        student_directory = course.submitted_directory / student_id
        paths = list((archive / "submitted").iterdir())
        if any((student_directory / path.name).exists() for path in paths):
            raise CourseError(
                f"{student_id} has a new submission, which has their manual grades. Nothing was "
                f"changed. The archived files are in {archive}."
            )
        autograded = course.autograded_directory / student_id / assignment.name
        if (archive / "autograded").exists() and not autograded.exists():
            move_path(archive / "autograded", autograded)
        for path in paths:
            move_path(path, student_directory / path.name)
        _remove_if_empty(archive / "submitted", archive)
        discard_feedback(assignment, [student_id])


def _list_archive_numbers(
    assignment: Assignment, student_id: str, containing: str = ""
) -> list[int]:
    """Return the numbers of the student's archive directories that have the entry `containing`."""
    paths = assignment.get_archive_directory(student_id).glob("*/")
    return [
        int(path.name) for path in paths if path.name.isdecimal() and (path / containing).exists()
    ]


def _remove_if_empty(*directories: Path) -> None:
    for directory in directories:
        with suppress(OSError):
            directory.rmdir()


def _find_dropped_files(assignment: Assignment, student_id: str) -> set[Path]:
    """Return the files in drop/ that were collected for `student_id` and are unchanged since."""
    drop_directory, paths = assignment.course.root / "drop", set()
    for attempt in load_history(assignment, student_id).attempts:
        stored = assignment.get_history_directory(student_id) / attempt.digest
        for name in attempt.entries if attempt.origin == DROP else []:
            path = drop_directory / name
            is_in_drop = path.is_file() and path.resolve().is_relative_to(drop_directory.resolve())
            if is_in_drop and _read_contents(path) == _read_contents(stored):
                paths.add(path)
    return paths


def _read_contents(path: Path) -> set[bytes]:
    return {file.data for file in extract_path(path).files.values()}
