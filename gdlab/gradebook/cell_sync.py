"""Synchronizes the gradebook's notebook and cell rows with the source, keeping manual grades."""

import json
from dataclasses import dataclass, field

from nbformat import NotebookNode
from nbgrader.api import new_uuid
from nbgrader.utils import is_grade, is_locked, is_solution
from sqlalchemy import Connection, Table, delete, insert, literal, select, update

from . import tables

type CellIds = dict[str, dict[str, str]]  # Row ids by notebook id, then by cell name.

_CELL_TYPES = {tables.grade_cells: "GradeCell", tables.solution_cells: "SolutionCell"}


@dataclass
class RowIds:
    """The row ids of an assignment and its cells. Each `CellIds` has a key for every notebook."""

    assignment_id: str
    grade_cells: CellIds = field(default_factory=dict)
    solution_cells: CellIds = field(default_factory=dict)


def sync_notebooks(
    db: Connection, assignment_id: str, notebooks: dict[str, NotebookNode], moved_names: set[str]
) -> RowIds:
    """Insert, update and delete the assignment's rows to match `notebooks`.

    Args:
        notebooks: The blank notebooks, by name.
        moved_names: Notebooks of other assignments. Their rows are left for `move_notebooks`.
    """
    row_ids = RowIds(assignment_id)
    query = select(tables.notebooks).filter_by(assignment_id=assignment_id)
    stored_ids = {row.name: row.id for row in db.execute(query)}
    for name in stored_ids.keys() - notebooks.keys() - moved_names:
        drop_notebook(db, stored_ids[name])
    for name, notebook in notebooks.items():
        notebook_id = stored_ids.get(name) or new_uuid()
        if name not in stored_ids:
            kernelspec = json.dumps(notebook.metadata.get("kernelspec", {}))
            row = {"id": notebook_id, "name": name, "kernelspec": kernelspec}
            db.execute(insert(tables.notebooks), row | {"assignment_id": assignment_id})
        cell_ids = _sync_cells(db, notebook_id, notebook.cells)
        row_ids.grade_cells[notebook_id], row_ids.solution_cells[notebook_id] = cell_ids
    return row_ids


def drop_notebook(db: Connection, notebook_id: str) -> None:
    """Delete a notebook with its cells and submissions, and archive its manual grades."""
    _sync_cells(db, notebook_id, [])
    _delete_rows(db, tables.submitted_notebooks, "notebook_id", [notebook_id])
    _delete_rows(db, tables.notebooks, "id", [notebook_id])


def drop_submitted_notebooks(db: Connection, submitted_notebook_ids: list[str]) -> None:
    """Delete submitted notebooks, and archive their manual grades."""
    _archive_grades(db, "notebook_id", submitted_notebook_ids)
    _delete_rows(db, tables.submitted_notebooks, "id", submitted_notebook_ids)


def _sync_cells(
    db: Connection, notebook_id: str, cells: list[NotebookNode]
) -> tuple[dict[str, str], dict[str, str]]:
    """Synchronize one notebook. Return the ids of its grade cells and solution cells, by name."""
    # gdlab does not read `source_cells`, but `nbgrader generate_assignment` compares its rows with
    # the source notebook.
    _delete_rows(db, tables.source_cells, "notebook_id", [notebook_id])
    source_rows = [
        {
            "name": cell.id,
            "notebook_id": notebook_id,
            "cell_type": cell.cell_type,
            "locked": is_locked(cell),
            "source": cell.source,
            "checksum": cell.metadata.nbgrader.checksum,
        }
        for cell in cells
        if is_grade(cell) or is_solution(cell) or is_locked(cell)
    ]
    if source_rows:
        db.execute(insert(tables.source_cells), source_rows)

    grade_rows = {
        cell.id: {"max_score": float(cell.metadata.nbgrader.points), "cell_type": cell.cell_type}
        for cell in cells
        if is_grade(cell)
    }
    solution_rows: dict[str, dict] = {cell.id: {} for cell in cells if is_solution(cell)}
    return (
        _sync_cell_table(db, tables.grade_cells, notebook_id, grade_rows),
        _sync_cell_table(db, tables.solution_cells, notebook_id, solution_rows),
    )


def _sync_cell_table(
    db: Connection, table: Table, notebook_id: str, expected_rows: dict[str, dict]
) -> dict[str, str]:
    """Make the notebook's rows in `table` equal `expected_rows`. Return their ids by cell name."""
    cells = tables.cells
    query = select(cells.c.name, table).join(table).where(cells.c.notebook_id == notebook_id)
    stored_rows = {row.name: row for row in db.execute(query)}
    if deleted_ids := [row.id for name, row in stored_rows.items() if name not in expected_rows]:
        _archive_grades(db, "cell_id", deleted_ids)
        _delete_rows(db, table, "id", deleted_ids)
        _delete_rows(db, cells, "id", deleted_ids)
    cell_ids = {}
    for name, values in expected_rows.items():
        cell_id = cell_ids[name] = stored_rows[name].id if name in stored_rows else new_uuid()
        if name not in stored_rows:
            row = {"id": cell_id, "name": name, "notebook_id": notebook_id}
            db.execute(insert(cells), row | {"type": _CELL_TYPES[table]})
            db.execute(insert(table), {"id": cell_id, **values})
        elif any(getattr(stored_rows[name], column) != value for column, value in values.items()):
            db.execute(update(table).filter_by(id=cell_id), values)
    return cell_ids


def _archive_grades(db: Connection, column_name: str, ids: list[str]) -> None:
    """Delete the grades and comments whose `column_name` is in `ids`. Archive manual values."""
    key_columns = tables.assignments.c.name, tables.submissions.c.student_id, tables.cells.c.name
    for table, manual_columns in tables.MANUAL_COLUMNS.items():
        query = (
            tables.select_manual_rows(table, *key_columns)
            .add_columns(literal(table.name), *(table.c[name] for name in manual_columns))
            .where(table.c[column_name].in_(ids))
        )
        target_columns = ["assignment", "student_id", "cell", "kind", *manual_columns]
        db.execute(insert(tables.archived_grades).from_select(target_columns, query))
        _delete_rows(db, table, column_name, ids)


def _delete_rows(db: Connection, table: Table, column_name: str, values: list[str]) -> None:
    db.execute(delete(table).where(table.c[column_name].in_(values)))
