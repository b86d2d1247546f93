"""Paths of the feedback files, and deletion of outdated feedback."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .course.assignment import Assignment
from .course.discovery import MAIN_ASSIGNMENT

FEEDBACK_ZIP_COMMENT = b"gdlab feedback"  # Lets `gdlab collect` recognize a feedback zip.


def get_feedback_page_path(assignment: Assignment, student_id: str) -> Path:
    return assignment.course.feedback_directory / student_id / assignment.name / "feedback.html"


def get_feedback_zip_path(assignment: Assignment, platform_name: str) -> Path:
    filename = assignment.get_qualified_filename(f"{platform_name}-feedback.zip")
    return assignment.course.feedback_directory / filename


def discard_feedback(assignment: Assignment, student_ids: Iterable[str]) -> None:
    """Delete the feedback pages of `student_ids`, and the zips that may contain them."""
    for platform_name in "moodle", "canvas":
        zip_path = get_feedback_zip_path(assignment, platform_name)
        zip_path.unlink(missing_ok=True)
        if MAIN_ASSIGNMENT not in assignment.course.assignment_names:
            # Versions with one assignment per course wrote an unqualified filename.
            zip_path.with_name(f"{platform_name}-feedback.zip").unlink(missing_ok=True)
    for student_id in student_ids:
        page_path = get_feedback_page_path(assignment, student_id)
        page_path.unlink(missing_ok=True)
        for notebook_name in assignment.source.notebooks:  # Pages written by unpatched nbgrader.
            page_path.with_name(f"{notebook_name}.html").unlink(missing_ok=True)
        with suppress(OSError):  # The directory is missing or not empty.
            page_path.parent.rmdir()
