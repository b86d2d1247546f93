"""An in-memory cache of the graded answers, reloaded for each student whose grading changes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from sqlalchemy import Row, Text, cast

from gdlab_runtime.checks.result import Status

from ..course.assignment import Assignment
from ..course.source import Exercise
from ..digest import compute_digest
from ..gradebook import GradebookSession, tables
from ..gradebook.reader import load_student_names, resolve_student_name
from ..gradebook.schemas import OUTCOMES, VERSIONS, AnswerVersion
from ..results import AnswerOutcome
from ..submissions.files import compute_submission_digest
from .repository import ManualGrade
from .similarity import normalize_text

# "wrong" and "final" are autograder results that require no manual grade.
type AnswerState = Literal["marked", "review", "held", "unmarked", "wrong", "final"]


@dataclass(frozen=True)
class GradedAnswer:
    student_id: str
    exercise: Exercise
    outcome: AnswerOutcome
    history: AnswerVersion

    @cached_property
    def version(self) -> str:
        """A digest of all the data on which a marker bases a decision."""
        outcome = self.outcome
        result = outcome.status, outcome.mistake, outcome.hold and outcome.hold.cause
        return compute_digest(outcome.answer, outcome.image_digest, result, self.exercise.points)

    @cached_property
    def normalized_text(self) -> str:
        return normalize_text(self.outcome.answer)

    def get_state(self, grade: ManualGrade) -> AnswerState:
        """Return the state of this answer, given its manual `grade`."""
        if grade.points is not None:
            return (
                "review" if grade.is_unconfirmed and self.history.manually_graded_key else "marked"
            )
        if self.outcome.is_held:
            return "held"
        if self.outcome.status == Status.NOT_GRADED:
            return "unmarked"
        return "final" if self.outcome.status in (Status.RIGHT, Status.UNANSWERED) else "wrong"


class AnswerCache:
    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.answers: dict[str, dict[str, GradedAnswer]] = {}  # By student id, then exercise name.
        self.student_names: dict[str, str] = {}
        self.outdated_student_ids: list[str] = []  # Their submissions require `gdlab grade`.
        self._row_hashes: dict[str, int] = {}  # Hashes of the grading rows behind `answers`.
        self._submission_digests: dict[str, str] = {}

    def refresh(self, session: GradebookSession, recheck_ids: Iterable[str] = ()) -> None:
        """Reload the answers of each student whose grading row has changed.

        Args:
            recheck_ids: Students whose submission digest is recomputed even if their row is
                unchanged. Recomputing it for all students would be slow.
        """
        assignment = self.assignment
        for student_id in self._submission_digests.keys() & set(recheck_ids):
            digest = compute_submission_digest(assignment, student_id)
            if digest != self._submission_digests[student_id]:
                del self._row_hashes[student_id], self._submission_digests[student_id]
        columns = tables.gradings.c
        json_columns = (cast(columns[name], Text).label(name) for name in ("outcomes", "versions"))
        rows = session.load_gradings(columns.files, columns.rules, *json_columns)
        with session.engine.connect() as db:
            roster_names = load_student_names(db)
        student_ids = assignment.list_student_ids()
        answers = {}
        for student_id in student_ids:
            row = rows.get(student_id)
            if row is None or row.rules != assignment.grading_digest:
                continue
            if student_id in self.answers and self._row_hashes.get(student_id) == hash(row):
                answers[student_id] = self.answers[student_id]
            elif row.files == compute_submission_digest(assignment, student_id):
                answers[student_id] = self._parse_answers(row)
                name = roster_names.get(student_id, "")
                self.student_names[student_id] = resolve_student_name(assignment, student_id, name)
                self._row_hashes[student_id] = hash(row)
                self._submission_digests[student_id] = row.files
        self.answers = answers
        self.outdated_student_ids = [key for key in student_ids if key not in answers]

    def _parse_answers(self, row: Row) -> dict[str, GradedAnswer]:
        outcomes, versions = OUTCOMES.parse_text(row.outcomes), VERSIONS.parse_text(row.versions)
        return {
            name: GradedAnswer(
                row.student_id,
                exercise,
                outcomes[name],
                versions[name],
            )
            for name, exercise in self.assignment.source.exercises.items()
        }
