"""One assignment of a course: its paths, its source notebooks and its answer key."""

import os
import re
from functools import cached_property
from pathlib import Path

from nbformat import NotebookNode

from gdlab_runtime.manifest import AssignmentManifest
from gdlab_runtime.notebook.discovery import find_matching_assignments

from ..digest import compute_digest
from ..exceptions import CourseError
from .blank_notebooks import build_manifest, make_blank_notebook
from .course import Course
from .discovery import MAIN_ASSIGNMENT
from .source import AssignmentSource
lazy from ..answer_key import AnswerKey
lazy from ..cache import DiskCache

TIMESTAMP_FILENAME = "timestamp.txt"
SECRET_FILENAME = "submission_secret.txt"
EXCHANGE_FILENAMES = TIMESTAMP_FILENAME, SECRET_FILENAME  # Required to release feedback.
_HISTORY_NAME = "received"


def is_history_entry(name: str) -> bool:
    """Return whether `name`, in submitted/<id>/, is a history directory or its JSON index."""
    return name.partition(".")[0] == _HISTORY_NAME and not name.endswith((".ipynb", ".zip"))


def filter_active_assignments(assignments: list[Assignment]) -> list[Assignment]:
    """Return the `assignments` that have submissions, or else the main one, or else all."""
    return (
        [assignment for assignment in assignments if assignment.list_student_ids()]
        or [assignment for assignment in assignments if assignment.name == MAIN_ASSIGNMENT]
        or assignments
    )


def _add_assignment_suffix(name: str, assignment_name: str) -> str:
    return name if assignment_name == MAIN_ASSIGNMENT else f"{name}.{assignment_name}"


class Assignment:
    """One assignment of `course`. `name` defaults to the main assignment, or else the first."""

    def __init__(self, course: Course, name: str | None = None) -> None:
        names = course.assignment_names
        self.course = course
        self.name = name or (MAIN_ASSIGNMENT if MAIN_ASSIGNMENT in names else names[0])
        self.source_directory = course.source_directory / self.name
        self.release_directory = course.release_directory / self.name
        self.report_directory = course.root / "report"
        if not self.has_unqualified_paths:
            self.report_directory /= self.name

    @classmethod
    def open(cls, directory: Path, name: str | None = None) -> Assignment:
        """Open the course in `directory` and return its assignment `name`."""
        course = Course.open(directory)
        if name and name not in course.assignment_names:
            raise CourseError(
                f"{name!r} is not one of gdlab's assignments in {directory / 'source'}. "
                f"They are: {', '.join(course.assignment_names)}."
            )
        return cls(course, name)

    @cached_property
    def other_assignments(self) -> list[Assignment]:
        """The course's other assignments, in course order."""
        names = [name for name in self.course.assignment_names if name != self.name]
        return [Assignment(self.course, name) for name in names]

    @cached_property
    def is_readable(self) -> bool:
        """Whether the source is valid. An invalid notebook must not block other assignments."""
        try:
            return bool(self.source)
        except CourseError:
            return False

    @property
    def readable_other_assignments(self) -> list[Assignment]:
        return [other for other in self.other_assignments if other.is_readable]

    @property
    def all_assignments(self) -> list[Assignment]:
        """All assignments of the course, including this object, in course order."""
        by_name = {assignment.name: assignment for assignment in (self, *self.other_assignments)}
        return [by_name[name] for name in self.course.assignment_names]

    @property
    def has_unqualified_paths(self) -> bool:
        """Whether the paths of the report, grades and feedback zips omit the assignment's name."""
        return self.name == MAIN_ASSIGNMENT or self.course.assignment_names == [self.name]

    def format_command(self, arguments: str) -> str:
        """Return "`gdlab <arguments>`" for a message, with `--assignment` if it is required."""
        is_default = filter_active_assignments(self.all_assignments) == [self]
        return f"`gdlab {arguments}{'' if is_default else f' --assignment {self.name}'}`"

    def get_qualified_filename(self, filename: str) -> str:
        """Prefix `filename` with the assignment's name if it would otherwise be ambiguous."""
        return filename if self.has_unqualified_paths else f"{self.name}-{filename}"

    @cached_property
    def source(self) -> AssignmentSource:
        return AssignmentSource(self.source_directory)

    @cached_property
    def blank_notebooks(self) -> dict[str, NotebookNode]:
        """The student version of each notebook, by notebook name."""
        return {
            name: make_blank_notebook(notebook, self.course.config)
            for name, notebook in self.source.notebooks.items()
        }

    @cached_property
    def manifest(self) -> AssignmentManifest:
        other_sources = [other.source for other in self.readable_other_assignments]
        return build_manifest(self.source, self.blank_notebooks, other_sources)

    @cached_property
    def answer_key(self) -> AnswerKey:
        other_exercise_names = {
            name for other in self.readable_other_assignments for name in other.source.exercises
        }
        directory, seed = self.course.answer_key_directory, self.course.load_secret_seed()
        return AnswerKey(directory, self.source, seed, other_exercise_names, self.cache)

    @property
    def cache(self) -> DiskCache:
        """The course's cache. It is stored in answer_key/ because it contains expected values."""
        return DiskCache(self.course.answer_key_directory / ".cache")

    @cached_property
    def grading_digest(self) -> str:
        """A digest of the answer key and of each exercise's notebook and points."""
        weights = [
            (exercise.name, exercise.notebook_name, exercise.points)
            for exercise in self.source.exercises.values()
        ]
        return compute_digest(self.answer_key.digest, weights)

    def get_history_directory(self, student_id: str) -> Path:
        """Return the directory of the student's attempts. Its index is `<directory>.json`."""
        name = _add_assignment_suffix(_HISTORY_NAME, self.name)
        return self.course.submitted_directory / student_id / name

    def get_archive_directory(self, student_id: str) -> Path:
        """Return the directory that has a numbered subdirectory for each removal of the student."""
        name = _add_assignment_suffix(".removed", self.name)
        return self.course.submitted_directory / name / student_id

    def get_submission_directory(self, student_id: str) -> Path:
        """Return the directory to grade.

        It is submitted/<id>/<assignment>/, or submitted/<id>/ if files of this assignment are
        outside that subdirectory.
        """
        directory = self.course.submitted_directory / student_id
        is_accessible = os.access(directory, os.R_OK) and directory.is_dir()
        if is_accessible and self._is_owner_of(self._list_unassigned_files(directory)):
            return directory
        return directory / self.name

    def is_for_another_assignment(self, directory: Path) -> bool:
        """Return whether `directory`, in submitted/<id>/, belongs to another assignment.

        That assignment may have been removed from source/.
        """
        index_filename = f"{_add_assignment_suffix(_HISTORY_NAME, directory.name)}.json"
        return directory.name != self.name and (
            (self.source_directory.parent / directory.name).is_dir()
            or os.path.exists(directory / TIMESTAMP_FILENAME)
            or os.path.exists(directory.with_name(index_filename))
        )

    def _list_unassigned_files(self, student_directory: Path) -> list[Path]:
        """Return the notebooks and zips that are outside every assignment's subdirectory."""
        paths: list[Path] = []
        for path in student_directory.iterdir():
            if is_history_entry(path.name) or path.name == self.name:
                continue
            if not path.is_dir():
                if re.search(r"(?i)^(?!\._).*\.(ipynb|zip$)", path.name):
                    paths.append(path)
            elif not path.name.startswith(".") and not self.is_for_another_assignment(path):
                paths += path.rglob("*.ipynb")
        return paths

    def _is_owner_of(self, paths: list[Path]) -> bool:
        """Return whether any of `paths` contains a notebook of this assignment.

        If the files match no assignment, they belong to the first one of the course.
        """
        if not paths or not self.other_assignments or self.name not in self.course.assignment_names:
            return bool(paths)
        manifests = [
            assignment.manifest for assignment in self.all_assignments if assignment.is_readable
        ]
        owner_names = [
            manifest.assignment_name
            for path in paths
            if path.is_file() and not path.is_symlink()
            for manifest in find_matching_assignments(path, manifests)
        ]
        return self.name in (owner_names or self.course.assignment_names[:1])

    def list_student_ids(self) -> list[str]:
        """Return the sorted ids of the students who have a submission."""
        excluded_ids = self.course.coursedir.student_id_exclude.split(",")
        return sorted(
            path.name
            for path in self.course.submitted_directory.glob("[!.]*/")
            if path.name not in excluded_ids
            and os.path.isdir(self.get_submission_directory(path.name))
        )
