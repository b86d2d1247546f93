"""Creates a gradebook, or migrates one from format 1, which had one assignment per course."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from nbgrader.api import Base
from nbgrader.dbutil import ALEMBIC_DIR
from sqlalchemy import Engine, MetaData, Table, create_engine, insert, inspect, select
lazy from alembic.migration import MigrationContext
lazy from alembic.script import ScriptDirectory

from ..course.assignment import Assignment
from ..course.discovery import MAIN_ASSIGNMENT
from ..filesystem.sqlite_urls import make_sqlite_url
from . import tables


def create_gradebook(path: Path, mode: int) -> None:
    """Create an SQLite gradebook at `path` with the permissions `mode`.

    nbgrader would run the `alembic` command, which is slow and often not on the PATH.
    """
    with _create_atomically(path, mode) as temporary_path:
        engine = create_engine(make_sqlite_url(temporary_path))
        with engine.begin() as db:
            Base.metadata.create_all(db)
            MigrationContext.configure(db).stamp(ScriptDirectory(ALEMBIC_DIR), "head")
        engine.dispose()


def migrate_gradebook(assignment: Assignment, engine: Engine, sqlite_path: Path | None) -> None:
    """Back up format 1 tables and add their `assignment` column, in one transaction.

    Args:
        sqlite_path: The database file, or None for a database server.
    """
    if not _find_outdated_tables(engine):
        return
    with assignment.course.lock():
        outdated_tables = _find_outdated_tables(engine)  # Another process may have migrated them.
        if outdated_tables and sqlite_path:
            _create_backup(sqlite_path, assignment.course.private_mode)
        with engine.begin() as db:
            if engine.dialect.name == "sqlite":
                # Python's driver would run DROP and CREATE outside the transaction.
                db.exec_driver_sql("BEGIN IMMEDIATE")
            for table in outdated_tables:
                # Reflected tables have plain JSON columns, so the values are copied unchanged.
                old_table = Table(table.name, MetaData(), autoload_with=db)
                rows = [row._asdict() for row in db.execute(select(old_table))]
                if not sqlite_path:  # On a database server, the backup is a table.
                    select_all = f"SELECT * FROM {table.name}"
                    db.exec_driver_sql(f"CREATE TABLE {table.name}_format_1 AS {select_all}")
                old_table.drop(db)
                table.create(db)
                for row in rows:
                    row["assignment"] = MAIN_ASSIGNMENT
                    if table is tables.gradings:
                        row["format"] = max(row["format"], tables.FORMAT_VERSION)
                if rows:
                    db.execute(insert(Table(table.name, MetaData(), autoload_with=db)), rows)


def _find_outdated_tables(engine: Engine) -> list[Table]:
    inspector = inspect(engine)
    return [
        table
        for table in (tables.gradings, tables.archived_grades)
        if inspector.has_table(table.name)
        and "assignment" not in [column["name"] for column in inspector.get_columns(table.name)]
    ]


def _create_backup(path: Path, mode: int) -> None:
    with (
        _create_atomically(path.with_name(f"{path.name}.format-1"), mode) as temporary_path,
        closing(sqlite3.connect(path)) as original,
        closing(sqlite3.connect(temporary_path)) as backup,
    ):
        original.backup(backup)


@contextmanager
def _create_atomically(path: Path, mode: int) -> Iterator[Path]:
    """Yield an empty temporary file, and rename it to `path` if the block succeeds."""
    temporary_path = path.with_name(f"{path.name}.partial")
    temporary_path.unlink(missing_ok=True)
    temporary_path.touch(mode)
    yield temporary_path
    temporary_path.replace(path)
