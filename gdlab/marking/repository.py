"""Loads and saves manual grades, rubrics and flags. Points and comments use nbgrader's tables."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field

from ..course.assignment import Assignment
from ..course.source import Exercise
from ..digest import compute_digest
from ..gradebook import tables
from ..gradebook.marking_tables import decisions, flags, rubrics
from .guides import parse_guide
from .rubric import MarkingDecision, Rubric, RubricItem
from .serialization import from_json, schema, to_json


@schema
@dataclass(frozen=True)
class ManualGrade:
    """A marker's points and comment for one answer. Stored in `gdlab_action.before`."""

    points: float | None = None
    comment: str = ""
    extra_credit: float | None = None  # Set only by formgrader.
    # True if nbgrader's `needs_manual_grade` is set although `points` is not None.
    is_unconfirmed: Annotated[bool, Field(alias="unconfirmed")] = False
    decision: MarkingDecision = field(default_factory=MarkingDecision)
    # `marker` and `action_id` are empty for a grade that was entered outside the marking page.
    marker: str = ""
    action_id: Annotated[str, Field(alias="action")] = ""

    @property
    def version(self) -> str:
        """The value that a client must send in order to replace this grade.

        It is `action_id` if there is one, which the client that sent the action already has.
        """
        return self.action_id or compute_digest(self.points, self.comment)

    def apply_rubric(self, rubric: Rubric) -> ManualGrade:
        """Return this grade recomputed with `rubric`, or unchanged if it has no `action_id`."""
        if not self.action_id:
            return self
        points, comment = rubric.compute_points(self.decision), rubric.build_comment(self.decision)
        return replace(self, points=points, comment=comment)


EMPTY_GRADE = ManualGrade()


class ManualGradeRepository:
    """The manual grades, rubric and flags of one exercise, within the transaction of `db`."""

    def __init__(self, db: sa.Connection, assignment: Assignment, exercise: Exercise) -> None:
        self.db, self.exercise = db, exercise
        self._key = {"assignment": assignment.name, "exercise": exercise.name}

    def load_grades(self, student_ids: Collection[str] | None = None) -> dict[str, ManualGrade]:
        """Return the existing manual grades of `student_ids` (default: all), by student id."""
        grade_rows = self._load_rows(tables.grades, student_ids, manual_only=True)
        comment_rows = self._load_rows(tables.comments, student_ids, manual_only=True)
        query = sa.select(decisions).filter_by(**self._key)
        if student_ids is not None:
            query = query.where(decisions.c.student_id.in_(student_ids))
        decision_rows = {row.student_id: row for row in self.db.execute(query)}
        grades = {}
        for student_id in grade_rows | comment_rows | decision_rows:
            grade_row, decision_row = grade_rows.get(student_id), decision_rows.get(student_id)
            points = grade_row.manual_score if grade_row else None
            comment = comment_rows[student_id].manual_comment if student_id in comment_rows else ""
            decision, marker, action_id = MarkingDecision([], points, comment), "", ""
            # A stored decision is obsolete if formgrader has changed the points or the comment.
            if decision_row and (decision_row.points, decision_row.comment) == (points, comment):
                decision = from_json(MarkingDecision, decision_row.decision)
                marker, action_id = decision_row.marker, decision_row.action
            extra_credit = grade_row.extra_credit if grade_row else None
            is_unconfirmed = bool(grade_row and points is not None and grade_row.needs_manual_grade)
            grades[student_id] = ManualGrade(
                points, comment, extra_credit, is_unconfirmed, decision, marker, action_id
            )
        return grades

    def save_grades(self, grades: dict[str, ManualGrade]) -> None:
        """Store `grades`, which is keyed by student id."""
        grade_rows = self._load_rows(tables.grades, grades)
        comment_rows = self._load_rows(tables.comments, grades)
        self._delete_rows(decisions, grades)
        for student_id, grade in grades.items():
            has_no_score = grade.points is None and grade_rows[student_id].auto_score is None
            needs_grading = grade.is_unconfirmed or has_no_score
            self.db.execute(
                sa.update(tables.grades).filter_by(id=grade_rows[student_id].id),
                {"manual_score": grade.points, "needs_manual_grade": needs_grading},
            )
            self.db.execute(
                sa.update(tables.comments).filter_by(id=comment_rows[student_id].id),
                {"manual_comment": grade.comment or None},
            )
            if grade.action_id:  # SQLAlchemy ignores the keys for which there is no column.
                row = {**to_json(grade), **self._key, "student_id": student_id}
                self.db.execute(sa.insert(decisions), row)

    def load_rubric(self) -> Rubric:
        """Return the stored rubric or, if there is none, the parsed marking guide."""
        max_points, guide = self.exercise.points, self.exercise.marking_guide
        if row := self.db.execute(sa.select(rubrics).filter_by(**self._key)).first():
            return Rubric(from_json(list[RubricItem], row.lines), max_points, row.guide)
        items, _ = parse_guide(guide, max_points)
        return Rubric(items, max_points, guide)

    def save_rubric(self, rubric: Rubric) -> None:
        """Store `rubric`, so that later edits of the marking guide do not affect its item ids."""
        self.db.execute(sa.delete(rubrics).filter_by(**self._key))
        row = {"guide": rubric.guide, "lines": [to_json(item) for item in rubric.items]}
        self.db.execute(sa.insert(rubrics), row | self._key)

    def load_flagged_student_ids(self) -> set[str]:
        return set(self.db.scalars(sa.select(flags.c.student_id).filter_by(**self._key)))

    def set_flags(self, student_ids: Collection[str], is_flagged: bool) -> None:
        self._delete_rows(flags, student_ids)
        if is_flagged:
            rows = [{**self._key, "student_id": student_id} for student_id in student_ids]
            self.db.execute(sa.insert(flags), rows)

    def _delete_rows(self, table: sa.Table, student_ids: Collection[str]) -> None:
        statement = sa.delete(table).filter_by(**self._key)
        self.db.execute(statement.where(table.c.student_id.in_(student_ids)))

    def _load_rows(
        self, table: sa.Table, student_ids: Collection[str] | None, manual_only: bool = False
    ) -> dict[str, sa.Row]:
        """Return the exercise's rows of nbgrader's grade or comment `table`, by student id."""
        cell_name = self.exercise.grade_cell_id if table is tables.grades else self.exercise.name
        query = _build_row_query(table, manual_only)
        if student_ids is not None:
            query = query.where(tables.submissions.c.student_id.in_(student_ids))
        rows = self.db.execute(query, {"cell": cell_name, "assignment": self._key["assignment"]})
        return {row.student_id: row for row in rows}


@cache
def _build_row_query(table: sa.Table, manual_only: bool) -> sa.Select:
    """Build the query for `_load_rows`. Cached, because building is slower than executing it."""
    cell_ids = (
        sa.select(tables.cells.c.id)
        .select_from(tables.cells.join(tables.notebooks).join(tables.assignments))
        .where(tables.cells.c.name == sa.bindparam("cell"))
        .where(tables.assignments.c.name == sa.bindparam("assignment"))
    )
    query = (
        sa.select(tables.submissions.c.student_id, table)
        .select_from(table.join(tables.submitted_notebooks).join(tables.submissions))
        .where(table.c.cell_id.in_(cell_ids))
    )
    is_manual = sa.or_(*(table.c[column].is_not(None) for column in tables.MANUAL_COLUMNS[table]))
    return query.where(is_manual) if manual_only else query
