"""The gradebook's tables. gdlab queries them directly, as nbgrader's API commits once per cell."""

from nbgrader import api
from sqlalchemy import (
    Column,
    Connection,
    Float,
    Integer,
    MetaData,
    Select,
    String,
    Table,
    Text,
    or_,
    select,
)

from . import schemas

assignments = api.Assignment.__table__
notebooks = api.Notebook.__table__
cells = api.BaseCell.__table__
grade_cells = api.GradeCell.__table__
solution_cells = api.SolutionCell.__table__
source_cells = api.SourceCell.__table__
students = api.Student.__table__
submissions = api.SubmittedAssignment.__table__
submitted_notebooks = api.SubmittedNotebook.__table__
grades = api.Grade.__table__
comments = api.Comment.__table__

MANUAL_COLUMNS = {grades: ["manual_score", "extra_credit"], comments: ["manual_comment"]}

FORMAT_VERSION = 2  # Version 1 had no `assignment` column and no holds: see `migration`.
metadata = MetaData()

# The latest automatic grading of each submission.
gradings = Table(
    "gdlab_grading",
    metadata,
    Column("assignment", String(128), primary_key=True),  # The assignment's name.
    Column("student_id", String(128), primary_key=True),
    Column("format", Integer, nullable=False),
    Column("files", String(64), nullable=False),  # The submission digest.
    Column("rules", String(64), nullable=False),  # `Assignment.grading_digest`.
    Column("grader", String(64), nullable=False),  # The cache key: all other grading inputs.
    Column("outcomes", schemas.OUTCOMES, nullable=False),
    Column("versions", schemas.VERSIONS, nullable=False),
    Column("problems", schemas.MESSAGES, nullable=False),
    Column("notes", schemas.MESSAGES, nullable=False),
    Column("penalties", schemas.PENALTIES),  # The late policy's latest result.
)

# Manual grades and comments of deleted cells. They are restored if the cell is added again.
archived_grades = Table(
    "gdlab_set_aside",
    metadata,
    Column("assignment", String(128), primary_key=True),  # The assignment's name.
    Column("student_id", String(128), primary_key=True),
    Column("cell", String(128), primary_key=True),
    Column("kind", String(16), primary_key=True),  # The original table: "grade" or "comment".
    Column("manual_score", Float),
    Column("extra_credit", Float),
    Column("manual_comment", Text),
)


def select_manual_rows(table: Table, *columns: Column | Table) -> Select:
    """Select `columns` for the rows of `table` (`grades` or `comments`) with a manual value.

    Each row is joined with its cell, submitted notebook, submission and assignment.
    """
    return (
        select(*columns)
        .select_from(table.join(submitted_notebooks).join(submissions).join(assignments))
        .join(cells, cells.c.id == table.c.cell_id)
        .where(or_(*(table.c[name].is_not(None) for name in MANUAL_COLUMNS[table])))
    )


def ensure_student(db: Connection, student_id: str) -> None:
    """Insert a row for `student_id` into `students` unless it has one."""
    if db.scalar(select(students.c.id).filter_by(id=student_id)) is None:
        db.execute(students.insert(), {"id": student_id})


def ensure_submission(db: Connection, assignment_id: str, student_id: str, values: dict) -> str:
    """Return the id of the student's submission. If there is none, insert one with `values`."""
    key = {"assignment_id": assignment_id, "student_id": student_id}
    if submission_id := db.scalar(select(submissions.c.id).filter_by(**key)):
        return submission_id
    ensure_student(db, student_id)
    submission_id = api.new_uuid()
    db.execute(submissions.insert(), values | key | {"id": submission_id})
    return submission_id
