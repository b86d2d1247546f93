"""Validates the student ids that an instructor passes to a command."""

import re

from ..course.assignment import Assignment
from ..exceptions import CourseError
from ..gradebook import GradebookSession


def require_submission(assignment: Assignment, student_id: str) -> None:
    """Raise `CourseError` unless `student_id` has a submission for `assignment`."""
    if student_id not in assignment.list_student_ids():
        validate_student_id(assignment, student_id)
        directory = assignment.course.submitted_directory
        raise CourseError(f"{student_id} has no submission in {directory}.")


def validate_student_id(assignment: Assignment, student_id: str) -> None:
    """Reject a new id that is no valid directory name, or matches a student's name or id."""
    existing_ids = assignment.list_student_ids()
    if student_id in existing_ids:
        return
    with GradebookSession(assignment) as session:
        names = {
            student.id: f"{student.first_name or ''} {student.last_name or ''}".strip()
            for student in session.nbgrader.students
        }
    for existing_id in existing_ids:
        aliases = existing_id.casefold(), names.get(existing_id, "").casefold()
        if student_id and student_id.casefold() in aliases:
            raise CourseError(f"No student has the id {student_id}. Do you mean {existing_id}?")
    if not re.fullmatch(r"[^./\s][^/]{0,99}", student_id) or not student_id.isprintable():
        raise CourseError(f"{student_id!r} cannot be an id: it must be a valid directory name.")
