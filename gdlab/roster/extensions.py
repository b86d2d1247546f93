"""Deadline extensions. They are stored as nbgrader's own, which its late policy reads."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nbgrader import api
from nbgrader.api import SubmittedAssignment

from ..course.assignment import Assignment
from ..exceptions import CourseError
from ..feedback_files import discard_feedback
from ..gradebook import GradebookSession
from ..gradebook.late_penalties import apply_late_penalties
from .student_ids import validate_student_id

_MAX_DURATION = timedelta(days=3650)


@dataclass(frozen=True)
class DeadlineExtension:
    student_id: str
    assignment_name: str
    duration: timedelta
    due_date: datetime | None  # In UTC. None if the assignment has no due date.
    has_submitted: bool


def grant_extension(
    assignment: Assignment, student_id: str, extension: timedelta | datetime
) -> DeadlineExtension:
    """Replace the student's extension. `extension` is a duration or the new due date."""
    with assignment.course.lock():
        validate_student_id(assignment, student_id)
        with GradebookSession(assignment) as session:
            gradebook = session.nbgrader
            assignment_row = gradebook.update_or_create_assignment(assignment.name)
            if isinstance(extension, datetime):
                extension = _compute_duration(assignment_row, extension)
            if extension > _MAX_DURATION:
                raise CourseError(
                    f"An extension is at most {_MAX_DURATION.days} days, not {extension.days}."
                )
            student = gradebook.update_or_create_student(student_id)
            # nbgrader stores an extension on the submission row. Grading populates an empty row.
            key = {"assignment": assignment_row, "student": student}
            submission = gradebook.db.query(SubmittedAssignment).filter_by(**key).first()
            submission = submission or SubmittedAssignment(**key)
            submission.extension = extension or None
            gradebook.db.add(submission)
            gradebook.db.commit()
            apply_late_penalties(session)
            discard_feedback(assignment, [student_id])
            return _make_extension(assignment, submission)


def load_extensions(assignment: Assignment) -> dict[str, DeadlineExtension]:
    """Return the nonzero extensions for `assignment`, by student id."""
    with assignment.course.lock(), GradebookSession(assignment) as session:
        return {
            submission.student_id: _make_extension(assignment, submission)
            for submission in session.nbgrader.assignment_submissions(assignment.name)
            if submission.extension
        }


def _make_extension(assignment: Assignment, submission: SubmittedAssignment) -> DeadlineExtension:
    student_id, duration = submission.student_id, submission.extension or timedelta()
    due = submission.assignment.duedate
    has_submitted = assignment.get_submission_directory(student_id).is_dir()
    return DeadlineExtension(
        student_id, assignment.name, duration, due and due + duration, has_submitted
    )


def _compute_duration(assignment_row: api.Assignment, new_due: datetime) -> timedelta:
    if (due := assignment_row.duedate) is None:
        raise CourseError(
            "The assignment has no due date to extend. Set one with `nbgrader db assignment add "
            f'{assignment_row.name} --duedate "YYYY-MM-DD HH:MM:SS UTC"`.'
        )
    if (duration := new_due - due.replace(tzinfo=UTC)) < timedelta():
        raise CourseError(f"{new_due} is before the due date, {due:%Y-%m-%d %H:%M:%S} UTC.")
    return duration
