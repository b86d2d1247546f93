"""Moves gradebook rows, with their manual grades, to another assignment or student id."""

from dataclasses import dataclass, field

from sqlalchemy import Connection, Row, Table, delete, insert, select, update

from . import marking_tables, tables
from .cell_sync import drop_notebook, drop_submitted_notebooks
from .decisions import RowKey, has_marking_tables
from .tables import assignments, gradings, notebooks, submissions, submitted_notebooks
from .writer import find_grading


@dataclass
class NotebookMove:
    """Notebooks that move from the assignment named `source` to the one named `target`."""

    source: str
    target: str
    notebook_ids: dict[str, str] = field(default_factory=dict)  # Row ids, by notebook name.
    student_ids: dict[str, str] = field(default_factory=dict)  # Ids in `target`, by id in `source`.
    copies_due_date: bool = False  # Copy the due date of `source`, if `target` has none.


def list_notebook_rows(db: Connection) -> list[Row]:
    """Return each notebook's `id`, name (as `part`) and assignment name (as `assignment`)."""
    columns = notebooks.c.name.label("part"), assignments.c.name.label("assignment")
    return list(db.execute(select(notebooks.c.id, *columns).join(assignments)))


def list_cell_names(db: Connection, notebook_id: str) -> set[str]:
    return set(db.scalars(select(tables.cells.c.name).filter_by(notebook_id=notebook_id)))


def is_graded(db: Connection, notebook_id: str) -> bool:
    """Return whether any student has a graded submission of the notebook."""
    query = select(submitted_notebooks.c.id).filter_by(notebook_id=notebook_id)
    return db.scalar(query.limit(1)) is not None


def find_marked_students(db: Connection, move: NotebookMove) -> set[str]:
    """Return the ids of the students with a manual grade or comment in `move.notebooks`."""
    is_moved = submitted_notebooks.c.notebook_id.in_(move.notebook_ids.values())
    student_ids: set[str] = set()
    for table in tables.MANUAL_COLUMNS:
        query = tables.select_manual_rows(table, submissions.c.student_id).where(is_moved)
        student_ids.update(db.scalars(query))
    return student_ids


def move_notebooks(db: Connection, move: NotebookMove) -> None:
    """Apply `move`. The manual grades of students who are not in `move.students` are archived."""
    source, target = _get_assignment(db, move.source), _get_assignment(db, move.target)
    move.copies_due_date &= source.duedate is not None and target.duedate is None
    if move.copies_due_date:
        db.execute(update(assignments).filter_by(id=target.id), {"duedate": source.duedate})
    query = select(notebooks.c.id).filter_by(assignment_id=target.id)
    for notebook_id in db.scalars(query.where(notebooks.c.name.in_(move.notebook_ids))).all():
        drop_notebook(db, notebook_id)  # A release already inserted this row. It has no grades.
    notebook_ids = list(move.notebook_ids.values())
    cell_names = {name for row_id in notebook_ids for name in list_cell_names(db, row_id)}
    submitted = submitted_notebooks.c
    for submission in db.execute(select(submissions).filter_by(assignment_id=source.id)).all():
        query = select(submitted.id).filter_by(assignment_id=submission.id)
        submitted_ids = list(db.scalars(query.where(submitted.notebook_id.in_(notebook_ids))))
        if student_id := move.student_ids.get(submission.student_id):
            new_id = tables.ensure_submission(db, target.id, student_id, submission._asdict())
            statement = update(submitted_notebooks).where(submitted.id.in_(submitted_ids))
            db.execute(statement, {"assignment_id": new_id})
            _move_grading(db, move, submission.student_id, submitted_ids, cell_names)
        else:
            drop_submitted_notebooks(db, submitted_ids)
    if has_marking_tables(db):
        _move_marking_rows(db, move, cell_names)
    is_moved = notebooks.c.id.in_(notebook_ids)
    db.execute(update(notebooks).where(is_moved), {"assignment_id": target.id})


def rename_student(db: Connection, assignment_name: str, old_id: str, new_id: str) -> None:
    """Change the student id from `old_id` to `new_id` in the rows of one assignment."""
    tables.ensure_student(db, new_id)
    key = {"assignment_id": _get_assignment(db, assignment_name).id, "student_id": old_id}
    db.execute(update(submissions).filter_by(**key).values(student_id=new_id))
    student_tables = [gradings, tables.archived_grades]
    if has_marking_tables(db):
        student_tables += [marking_tables.decisions, marking_tables.flags]
    for table in student_tables:
        statement = update(table).filter_by(assignment=assignment_name, student_id=old_id)
        db.execute(statement.values(student_id=new_id))
    db.execute(update(tables.students).filter_by(id=old_id).values(first_name=None, last_name=None))


def _move_marking_rows(db: Connection, move: NotebookMove, exercise_names: set[str]) -> None:
    """Move the rubrics, decisions and flags of `exercise_names`, replacing those at the target."""

    def move_rows(table: Table, old_key: RowKey, new_key: RowKey) -> None:
        is_moved = table.c.exercise.in_(exercise_names)
        db.execute(delete(table).filter_by(**new_key).where(is_moved))
        db.execute(update(table).filter_by(**old_key).where(is_moved).values(new_key))

    source, target = {"assignment": move.source}, {"assignment": move.target}
    move_rows(marking_tables.rubrics, source, target)
    for old_id, new_id in move.student_ids.items():
        for table in marking_tables.decisions, marking_tables.flags:
            move_rows(table, source | {"student_id": old_id}, target | {"student_id": new_id})


def _move_grading(
    db: Connection, move: NotebookMove, student_id: str, submitted_ids: list[str], names: set[str]
) -> None:
    """Move the penalties of `submitted_ids`, and copy the versions of the exercises in `names`.

    With their answer versions, the moved manual grades need no review.
    """
    old_key = {"assignment": move.source, "student_id": student_id}
    new_key = {"assignment": move.target, "student_id": move.student_ids[student_id]}
    if not (old_row := find_grading(db, move.source, student_id)):
        return
    penalties = dict(old_row.penalties or {})
    moved_penalties = {key: penalties.pop(key) for key in submitted_ids if key in penalties}
    db.execute(update(gradings).filter_by(**old_key), {"penalties": penalties})
    target_row = find_grading(db, move.target, move.student_ids[student_id])
    values = target_row._asdict() if target_row else old_row._asdict() | {"penalties": {}}
    values["versions"] |= {name: old_row.versions[name] for name in old_row.versions.keys() & names}
    # Without a due date a penalty cannot be recomputed, so it is kept like a manual one.
    if move.copies_due_date:
        values["penalties"] = (values["penalties"] or {}) | moved_penalties
    db.execute(delete(gradings).filter_by(**new_key))
    # The empty digests force a regrade.
    db.execute(insert(gradings), values | new_key | {"rules": "", "grader": ""})


def _get_assignment(db: Connection, name: str) -> Row:
    return db.execute(select(assignments).filter_by(name=name)).one()
