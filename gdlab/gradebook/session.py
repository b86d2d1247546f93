"""A connection to the course's gradebook."""

from typing import Self

from nbformat import NotebookNode
from nbgrader.api import Gradebook
from sqlalchemy import ColumnElement, Row, make_url, select
from sqlalchemy.exc import DatabaseError

from ..course.assignment import Assignment
from ..course.discovery import list_notebooks
from ..exceptions import CourseError
from ..filesystem.sqlite_urls import parse_sqlite_url
from . import tables
from .cell_sync import RowIds, sync_notebooks
from .migration import create_gradebook, migrate_gradebook


class GradebookSession:
    """A context manager that opens the gradebook for one assignment.

    It creates or migrates the gradebook if necessary, and raises database errors as `CourseError`.
    """

    row_ids: RowIds  # Set by `sync_cells`.

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self._url = assignment.course.coursedir.db_url
        self._sqlite_path = parse_sqlite_url(self._url)

    def __enter__(self) -> Self:
        course = self.assignment.course
        try:
            if self._sqlite_path and not self._sqlite_path.exists():
                create_gradebook(self._sqlite_path, course.private_mode)
            self.nbgrader = Gradebook(self._url, course.coursedir.course_id)
            self.engine = self.nbgrader.engine
            migrate_gradebook(self.assignment, self.engine, self._sqlite_path)
            tables.metadata.create_all(self.engine)
        except DatabaseError as error:
            raise self._convert_error(error) from error
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self.nbgrader.close()
        if isinstance(error, DatabaseError):
            raise self._convert_error(error) from error

    def sync_cells(self, blank_notebooks: dict[str, NotebookNode]) -> None:
        """Update the stored cells and points to match `blank_notebooks`. Keep manual grades."""
        assignment_id = self.nbgrader.update_or_create_assignment(self.assignment.name).id
        moved_names = {
            path.stem
            for other in self.assignment.other_assignments
            for path in list_notebooks(other.source_directory)
        }
        with self.engine.begin() as db:
            self.row_ids = sync_notebooks(db, assignment_id, blank_notebooks, moved_names)

    def load_gradings(self, *columns: ColumnElement) -> dict[str, Row]:
        """Return `columns` of the gradings whose submission row still exists, by student id."""
        grading = tables.gradings.c
        query = (
            select(grading.student_id, grading.format, *columns)
            .join(tables.submissions, tables.submissions.c.student_id == grading.student_id)
            .join(tables.assignments)
            .where(tables.assignments.c.name == self.assignment.name)
            .where(grading.assignment == self.assignment.name)
        )
        with self.engine.connect() as db:
            rows = {row.student_id: row for row in db.execute(query)}
        stored_version = max((row.format for row in rows.values()), default=0)
        if stored_version > tables.FORMAT_VERSION:
            raise CourseError(
                f"A newer gdlab wrote this gradebook (format {stored_version}; this version "
                f"reads up to {tables.FORMAT_VERSION}). Upgrade gdlab."
            )
        return rows

    def _convert_error(self, error: DatabaseError) -> CourseError:
        location = self._sqlite_path or make_url(self._url)  # `str(URL)` hides the password.
        return CourseError(f"The gradebook {location} failed: {error.orig}.")


def load_student_ids(assignment: Assignment) -> set[str]:
    """Return the ids of all students in the course's gradebook."""
    with GradebookSession(assignment) as session, session.engine.connect() as db:
        return set(db.scalars(select(tables.students.c.id)))
