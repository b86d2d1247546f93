"""`gdlab init`: creates a course directory with the bundled assignments, and releases them."""

import shutil
from pathlib import Path

from ..course.assignment import Assignment
from ..course.discovery import BUNDLED_COURSE
from ..exceptions import CourseError
from .build import release_assignment
from .bundled import copy_bundled_files

_PRIVATE_DIRECTORY_NAMES = "source", "answer_key", "submitted", "autograded", "feedback"


def init_course(directory: Path) -> Assignment:
    """Create a course in `directory`, and return its main assignment.

    Raises:
        CourseError: `directory` is a file, or contains anything but hidden files.
    """
    if directory.exists() and (
        not directory.is_dir() or any(map(_is_visible, directory.iterdir()))
    ):
        raise CourseError(f"{directory} is not an empty directory. Specify a new one.")
    directory.mkdir(parents=True, exist_ok=True)
    existing_paths = set(directory.iterdir())
    try:
        return _populate_course(directory)
    except BaseException:  # For example a full disk. A retry needs an empty directory again.
        for path in set(directory.iterdir()) - existing_paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise


def _populate_course(directory: Path) -> Assignment:
    for name in _PRIVATE_DIRECTORY_NAMES:
        (directory / name).mkdir(mode=0o700)
    (directory / "exchange").mkdir()
    for pattern in "nbgrader_config.py", "source/*/*.ipynb", "answer_key/**/*.toml":
        copy_bundled_files(BUNDLED_COURSE.glob(pattern), directory)
    main_assignment = Assignment.open(directory)
    for assignment in main_assignment.all_assignments:
        release_assignment(assignment, check_leaks=False)
    return main_assignment


def _is_visible(path: Path) -> bool:
    return not path.name.startswith(".")
