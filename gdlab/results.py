"""Grading results, as the gradebook stores them and as exports and reports read them.

`Hold` and `AnswerOutcome` are also the schema of the gradebook's `outcomes` column. A field's
stored key is its alias, or else its name: add an alias before renaming a field.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated

from pydantic import Field

from gdlab_runtime.checks.result import CheckResult, Status


@dataclass(frozen=True)
class Hold:
    """The reason why an automatic result does not count yet."""

    cause: str  # Shown to the student.
    remedy: str  # Shown to the instructor.


@dataclass(frozen=True)
class AnswerOutcome(CheckResult):
    """The automatic result for one exercise, with the answer that was graded."""

    status: Annotated[Status, Field(alias="verdict")]
    answer: str = ""  # The student's code or text.
    # The digest of a written answer's images. Empty if it has none.
    image_digest: Annotated[str, Field(alias="pictures")] = ""
    lines: list[int] = field(default_factory=list)  # The faulty lines of `answer`, 1-based.
    lines_claim: str = ""  # A sentence for the student about `lines`.
    has_no_cell: bool = False  # The submitted notebook has no cell for this exercise.
    hold: Hold | None = None
    # The instructor accepted the result despite `hold`.
    is_settled: Annotated[bool, Field(alias="settled")] = False

    @property
    def is_held(self) -> bool:
        return self.hold is not None and not self.is_settled

    def apply_hold(self) -> AnswerOutcome:
        """Return the outcome to report: `not_graded` while it is held, and otherwise unchanged."""
        if self.hold is None or self.is_settled:
            return self
        message = f"Not graded yet: {self.hold.cause}."
        return replace(self, status=Status.NOT_GRADED, mistake=None, variant=None, message=message)

    def get_points(self, max_points: float) -> float | None:
        """Return `max_points` if the answer is right, None if it is not graded, and else 0."""
        if self.is_held or self.status == Status.NOT_GRADED:
            return None
        return max_points if self.is_right else 0.0


@dataclass(frozen=True)
class SubmissionGrading:
    """The automatic results for one submission."""

    student_id: str
    submission_digest: str
    timestamp: datetime | None
    outcomes: dict[str, AnswerOutcome]  # By exercise name.
    problems: list[str]
    notes: list[str]
    has_cross_assignment_dependency: bool = False  # It loads answers of another assignment.


@dataclass(frozen=True, kw_only=True)
class ExerciseResult(AnswerOutcome):
    """An automatic outcome combined with the manual grade and comment."""

    name: str
    notebook_name: str
    is_written: bool
    max_points: float
    points: float | None  # None if `status` is `not_graded`.
    comment: str = ""
    marked_by_hand: bool = False
    awaits_marking: bool = False  # If False, `not_graded` means held or outdated.


@dataclass(frozen=True)
class StudentResult:
    """One student's results for an assignment."""

    id: str
    name: str  # Empty if unknown.
    exercises: dict[str, ExerciseResult]
    late_penalty: float = 0.0
    submitted_at: datetime | None = None  # UTC
    problems: list[str] = field(default_factory=list)  # Reasons why work was not graded.
    notes: list[str] = field(default_factory=list)  # E.g. which notebook version was graded.

    @property
    def points(self) -> float:
        """The points of the graded exercises minus the late penalty, and at least 0."""
        earned_points = sum(exercise.points or 0 for exercise in self.exercises.values())
        return round(max(0.0, earned_points - self.late_penalty), 6)

    @property
    def max_points(self) -> float:
        return round(sum(exercise.max_points for exercise in self.exercises.values()), 6)

    @property
    def is_final(self) -> bool:
        """Whether every exercise with nonzero `max_points` is graded."""
        return all(
            result.points is not None for result in self.exercises.values() if result.max_points
        )
