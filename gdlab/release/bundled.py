"""Copies the assignments that are bundled with gdlab into a course."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from ..course.assignment import Assignment
from ..course.discovery import BUNDLED_COURSE
from ..course.source import AssignmentSource
from ..exceptions import CourseError
from .build import release_assignment


def copy_bundled_files(paths: Iterable[Path], course_root: Path) -> None:
    """Copy `paths` from the bundled course to `course_root`, skipping files that exist there."""
    for path in paths:
        destination = course_root / path.relative_to(BUNDLED_COURSE)
        if not destination.exists():
            destination.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, destination)


def add_bundled_assignment(assignment: Assignment, name: str) -> Path:
    """Add the bundled assignment `name` to the course of `assignment`, and release it.

    No existing file is overwritten. Return the path of the release's zip archive.
    """
    source, course = AssignmentSource(BUNDLED_COURSE / "source" / name), assignment.course
    functions = [exercise.name for exercise in source.exercises.values() if not exercise.is_written]
    paths = [BUNDLED_COURSE / "answer_key" / f"{function}.toml" for function in functions]
    paths += BUNDLED_COURSE.glob("answer_key/shared/*.toml")
    paths += [source.directory / f"{notebook_name}.ipynb" for notebook_name in source.notebooks]
    with course.lock():
        if (course.source_directory / name).exists():
            raise CourseError(f"{course.source_directory / name} exists already.")
        for other in assignment.all_assignments:
            if other.is_readable and (duplicates := other.source.exercises.keys() & functions):
                raise CourseError(
                    f"{name} and {other.name} both have an exercise `{min(duplicates)}`. All "
                    f"assignments share answer_key/, so first rename the one in {other.name}."
                )
        copy_bundled_files(paths, course.root)
        return release_assignment(Assignment.open(course.root, name))
