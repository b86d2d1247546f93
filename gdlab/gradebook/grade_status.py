"""Determines whether a student's grade is final and can be exported."""

from dataclasses import dataclass

from ..course.assignment import Assignment
from ..results import StudentResult
from ..submissions.history import has_unreadable_submission, load_history


@dataclass(frozen=True)
class GradeStatus:
    result: StudentResult
    blocking_reason: str  # Empty if the grade is final.
    awaits_only_marking: bool  # Only manual grades are missing.
    warnings: list[str]  # From `gdlab collect`.

    @property
    def is_final(self) -> bool:
        return not self.blocking_reason

    @property
    def is_graded(self) -> bool:
        """Whether at least one exercise is graded."""
        return any(exercise.points is not None for exercise in self.result.exercises.values())


def get_grade_status(assignment: Assignment, result: StudentResult) -> GradeStatus:
    """Return whether `result` is final and, if it is not, the reason."""
    history = load_history(assignment, result.id)
    exercises = [exercise for exercise in result.exercises.values() if exercise.max_points]
    ungraded = [exercise for exercise in exercises if exercise.points is None]
    reason, awaits_only_marking = "", False
    if history.has_unreadable_attempt and has_unreadable_submission(assignment, result.id):
        reason = "a submission that may replace earlier work has no notebook that can be opened"
    elif not all(exercise.awaits_marking for exercise in ungraded):
        reason = " ".join(result.problems).rstrip(".") or "not graded"
    elif ungraded:
        reason, awaits_only_marking = "answers await marking", True
    return GradeStatus(result, reason, awaits_only_marking, history.warnings)
