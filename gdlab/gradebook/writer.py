"""Saves the automatic grading of one submission, in one transaction."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from nbgrader.api import new_uuid
from sqlalchemy import (
    JSON,
    Connection,
    Row,
    Table,
    bindparam,
    delete,
    insert,
    select,
    type_coerce,
    update,
)

from gdlab_runtime.fault_localization.location import FaultLocation

from ..digest import compute_digest
from ..results import AnswerOutcome, SubmissionGrading
from . import tables
from .cell_sync import CellIds, RowIds
from .schemas import AnswerVersion
from .session import GradebookSession
from .tables import archived_grades, gradings

type RowValues = dict[str, Any]  # By column name.

# Stored in place of a version's key if a manual grade needs review because the automatic score
# increased. It equals no key, so only saving the grade again ends the review.
_SCORE_INCREASED = "verdict"


def find_grading(db: Connection, assignment_name: str, student_id: str) -> Row | None:
    """Return the student's row of `gradings`, or None if there is none."""
    query = select(gradings).filter_by(assignment=assignment_name, student_id=student_id)
    return db.execute(query).first()


def save_grading(session: GradebookSession, grading: SubmissionGrading, cache_key: str) -> None:
    """Store `grading`. Keep manual grades, and flag those that need review.

    Args:
        cache_key: A digest of the grader's inputs. An empty key forces a regrade.
    """
    assignment, row_ids = session.assignment, session.row_ids
    key = {"assignment": assignment.name, "student_id": grading.student_id}
    with session.engine.begin() as db:
        # This write takes SQLite's lock, so no manual grade can change before the commit.
        submitted_ids = _save_submission(db, row_ids, grading)
        grades = _load_cell_rows(db, tables.grades, key, submitted_ids, row_ids.grade_cells)
        comments = _load_cell_rows(db, tables.comments, key, submitted_ids, row_ids.solution_cells)
        previous = find_grading(db, assignment.name, grading.student_id)
        versions: dict[str, AnswerVersion] = previous.versions if previous else {}
        old_outcomes: dict[str, AnswerOutcome] = previous.outcomes if previous else {}
        outcomes = dict(grading.outcomes)
        if previous and previous.files == grading.submission_digest:
            for name in old_outcomes.keys() & outcomes.keys():
                if _is_still_settled(old_outcomes[name], outcomes[name]):
                    outcomes[name] = replace(outcomes[name], is_settled=True)

        for name, exercise in assignment.source.exercises.items():
            outcome, grade = outcomes[name], grades[exercise.grade_cell_id]
            answer_digest = compute_digest(outcome.answer + outcome.image_digest)
            version = AnswerVersion(answer_digest, grading.submission_digest, exercise.points)
            old_answer = old_outcomes[name].answer if name in old_outcomes else ""
            if name in versions:
                version = _merge_versions(versions[name], version, grade, old_answer)
            score = outcome.get_points(exercise.points)
            if _has_score_increased(score, grade) and not version.manually_graded_key:
                version = replace(
                    version, manually_graded_key=_SCORE_INCREASED, marked_answer=old_answer
                )
            versions[name] = version
            is_ungraded = score is None and grade["manual_score"] is None
            grade["auto_score"] = score
            grade["needs_manual_grade"] = is_ungraded or version.manually_graded_key is not None
            comments[name]["auto_comment"] = outcome.apply_hold().message or None
        _upsert_rows(db, tables.grades, grades.values(), "auto_score", "needs_manual_grade")
        _upsert_rows(db, tables.comments, comments.values(), "auto_comment")

        db.execute(delete(gradings).filter_by(**key))
        values = {
            "format": tables.FORMAT_VERSION,
            "files": grading.submission_digest,
            "rules": assignment.grading_digest,
            "grader": cache_key,
            "outcomes": outcomes,
            "versions": versions,
            "problems": grading.problems,
            "notes": grading.notes,
            "penalties": previous.penalties if previous else None,
        }
        db.execute(insert(gradings), key | values)


def save_fault_locations(
    session: GradebookSession, student_id: str, locations: dict[str, FaultLocation], cache_key: str
) -> None:
    """Add `locations`, keyed by exercise name, to a stored grading, and set its `cache_key`."""
    key = {"assignment": session.assignment.name, "student_id": student_id}
    with session.engine.begin() as db:
        # Edited as plain JSON: the schema would omit the empty `lines` of an unsuccessful search.
        query = select(type_coerce(gradings.c.outcomes, JSON)).filter_by(**key)
        outcomes = db.execute(query).scalar_one()
        for name, location in locations.items():
            outcomes[name] |= {"lines": location.lines, "lines_claim": location.message}
        statement = update(gradings).filter_by(**key)
        db.execute(statement.values(outcomes=type_coerce(outcomes, JSON), grader=cache_key))


def _merge_versions(
    old: AnswerVersion, new: AnswerVersion, grade: RowValues, old_answer: str
) -> AnswerVersion:
    """Return `new`, flagged for review if the manual `grade` was given to a different version."""
    if old.submission_digest == new.submission_digest:
        # The answer is unchanged, even if an edit of the assignment changes how it is extracted.
        new = replace(new, answer_digest=old.answer_digest)
    if grade["manual_score"] is None:
        return new
    if not (
        old.manually_graded_key and grade.get("needs_manual_grade", True)
    ):  # No review is pending.
        old = replace(old, manually_graded_key=old.key, marked_answer=old_answer)
    if old.manually_graded_key == new.key:
        return new
    return replace(
        new, manually_graded_key=old.manually_graded_key, marked_answer=old.marked_answer
    )


def _has_score_increased(score: float | None, grade: RowValues) -> bool:
    """Return whether `score` exceeds both the manual and the automatic score in `grade`."""
    if score is None or grade["manual_score"] is None:
        return False
    return score > max(grade["manual_score"], grade.get("auto_score", score) or 0)


def _is_still_settled(old: AnswerOutcome, new: AnswerOutcome) -> bool:
    """Return whether `old` was settled and `new` is held for the same cause."""
    return old.is_settled and (old.hold and old.hold.cause) == (new.hold and new.hold.cause)


def _save_submission(db: Connection, row_ids: RowIds, grading: SubmissionGrading) -> dict[str, str]:
    """Upsert the submission and its notebooks. Return submitted notebook ids by notebook id."""
    student_id, values = grading.student_id, {"timestamp": grading.timestamp}
    key = {"student_id": student_id, "assignment_id": row_ids.assignment_id}
    db.execute(update(tables.submissions).filter_by(**key), values)
    submission_id = tables.ensure_submission(db, row_ids.assignment_id, student_id, values)
    query = select(tables.submitted_notebooks).filter_by(assignment_id=submission_id)
    stored_ids = {row.notebook_id: row.id for row in db.execute(query)}
    new_rows = [
        {"id": new_uuid(), "notebook_id": notebook_id, "assignment_id": submission_id}
        for notebook_id in row_ids.grade_cells
        if notebook_id not in stored_ids
    ]
    if new_rows:
        db.execute(insert(tables.submitted_notebooks), new_rows)
    return stored_ids | {row["notebook_id"]: row["id"] for row in new_rows}


def _load_cell_rows(
    db: Connection, table: Table, key: RowValues, submitted_ids: dict[str, str], cell_ids: CellIds
) -> dict[str, RowValues]:
    """Return one student's rows of `table` (`grades` or `comments`), by cell name.

    A missing row is returned without an "id", and with any manual values that were archived
    under `key`. Those are removed from the archive.
    """
    rows: dict[str, RowValues] = {
        name: {"notebook_id": submitted_ids[notebook_id], "cell_id": cell_id}
        for notebook_id, ids_by_name in cell_ids.items()
        for name, cell_id in ids_by_name.items()
    }
    query = select(table).where(
        table.c.notebook_id.in_(submitted_ids.values()),
        # Lets SQLite use the table's index, whose first column is `cell_id`.
        table.c.cell_id.in_([row["cell_id"] for row in rows.values()]),
    )
    stored_rows = {row.cell_id: row._asdict() for row in db.execute(query)}
    if missing_names := [name for name, row in rows.items() if row["cell_id"] not in stored_rows]:
        conditions = (
            *(archived_grades.c[column] == value for column, value in key.items()),
            archived_grades.c.kind == table.name,
            archived_grades.c.cell.in_(missing_names),
        )
        archived = {row.cell: row for row in db.execute(select(archived_grades).where(*conditions))}
        if archived:
            db.execute(delete(archived_grades).where(*conditions))
        for name in missing_names:
            for column in tables.MANUAL_COLUMNS[table]:
                rows[name][column] = getattr(archived.get(name), column, None)
    return {name: stored_rows.get(row["cell_id"], row) for name, row in rows.items()}


def _upsert_rows(db: Connection, table: Table, rows: Collection[RowValues], *columns: str) -> None:
    """Insert the `rows` that have no "id", and update `columns` in the others."""
    if new_rows := [row | {"id": new_uuid()} for row in rows if "id" not in row]:
        db.execute(insert(table), new_rows)
    updates = [
        {"row_id": row["id"]} | {column: row[column] for column in columns}
        for row in rows
        if "id" in row
    ]
    if updates:
        db.execute(update(table).where(table.c.id == bindparam("row_id")), updates)
