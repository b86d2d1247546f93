"""Migration of a format 1 gradebook, which had one assignment per course."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

from course_archives import extract_course, query_gradebook

from gdlab.course.assignment import Assignment
from gdlab.gradebook import GradebookSession, tables

# A script that sends itself SIGKILL after the migration has replaced the first table and dropped
# the second, `archived_grades`.
INTERRUPTED_MIGRATION = """
import os, signal
from pathlib import Path
from gdlab.course.assignment import Assignment
from gdlab.gradebook import GradebookSession, tables
tables.archived_grades.create = lambda db: os.kill(os.getpid(), signal.SIGKILL)
GradebookSession(Assignment.open(Path())).__enter__()
"""
SELECT_GRADINGS = "SELECT student_id, files, outcomes, versions, penalties FROM gdlab_grading"


def dump_database(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


def test_migration_creates_backup_and_is_atomic(tmp_path):
    root = extract_course("1.0", tmp_path)
    path, backup_path = root / "gradebook.db", root / "gradebook.db.format-1"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO gdlab_set_aside VALUES ('101', 'gone', 'grade', 0.5, NULL, NULL)")
    original_dump = dump_database(path)
    gradings = query_gradebook(root, SELECT_GRADINGS)

    process = subprocess.run([sys.executable, "-c", INTERRUPTED_MIGRATION], cwd=root)
    assert process.returncode == -signal.SIGKILL
    assert dump_database(path) == dump_database(backup_path) == original_dump

    with GradebookSession(Assignment.open(root)) as session:
        assert {row.format for row in session.load_gradings().values()} == {tables.FORMAT_VERSION}
    assert dump_database(backup_path) == original_dump
    assert backup_path.stat().st_mode & 0o077 == 0
    migrated_gradings = query_gradebook(root, f"{SELECT_GRADINGS} WHERE assignment = 'gdlab'")
    assert gradings and set(migrated_gradings) == set(gradings)
    assert query_gradebook(root, "SELECT * FROM gdlab_set_aside") == [
        ("gdlab", "101", "gone", "grade", 0.5, None, None)
    ]
