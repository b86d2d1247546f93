"""Access to the courses that `make_old_course.py` archived with released gdlab versions.

Version 1.0 is commit 8f446b5, 1.1 is commit 5fc42ef, and 1.2 is commit 1b52a46.
"""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path


def extract_course(version, directory):
    """Extract the course of `version` into `directory`, and return the course's root."""
    with tarfile.open(Path(__file__).with_name(f"course-{version}.tar.xz")) as archive:
        archive.extractall(directory, filter="data")
    return directory / "course"


def query_gradebook(course_directory, sql):
    with closing(sqlite3.connect(course_directory / "gradebook.db")) as db:
        return db.execute(sql).fetchall()
