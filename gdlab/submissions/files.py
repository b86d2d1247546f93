"""Read-only access to the files in a student's directory under submitted/."""

import hashlib
import os
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from nbgrader.utils import parse_utc

from ..course.assignment import TIMESTAMP_FILENAME, Assignment, is_history_entry
from ..course.settings import MB
from .ignored_files import (
    is_course_notebook,
    is_ignored_file,
    is_in_tool_directory,
    is_notebook_or_archive,
)

MAX_FILES = 500
TOTAL_SIZE_FACTOR = 10  # The size limit of a submission, as a multiple of the limit per file.
PLACEHOLDER_DIRECTORY = "not-collected"  # Has a placeholder file for each rejected upload.


class Submission:
    """The files to grade for one student.

    Attributes:
        files: The readable files that are within the size limits.
        rejected: The reason why each other file will not be read, by path.
    """

    def __init__(self, assignment: Assignment, student_id: str) -> None:
        self._assignment = assignment
        self.directory = assignment.get_submission_directory(student_id)
        self.files: list[Path] = []
        self.rejected: dict[Path, str] = {}
        max_file_mb = assignment.course.limits.notebook_mb
        remaining_bytes = TOTAL_SIZE_FACTOR * max_file_mb * MB
        paths = self._iter_candidate_paths(remaining_bytes)
        # Notebooks first, so that other files cannot use up their quota.
        for path in sorted(paths, key=lambda path: (path.suffix != ".ipynb", path)):
            size = path.lstat().st_size
            # A symlink could point to the solutions, or to another student's submission.
            if path.is_symlink():
                self.rejected[path] = "it is a link"
            elif not path.is_file() or not os.access(path, os.R_OK):
                self.rejected[path] = "it is not a file that you have permission to read"
            elif path.parent.name == PLACEHOLDER_DIRECTORY:
                self.rejected[path] = "the upload could not be collected; this is a placeholder"
            elif size > max_file_mb * MB:
                self.rejected[path] = f"it is over the limit of {max_file_mb:g} MB"
            elif len(self.files) >= MAX_FILES or size > remaining_bytes:
                limit = f"{MAX_FILES} files or {TOTAL_SIZE_FACTOR * max_file_mb:g} MB"
                self.rejected[path] = f"the submission is over the limit of {limit}"
            else:
                self.files.append(path)
                remaining_bytes -= size

    def get_relative_name(self, path: Path) -> str:
        """Return `path` relative to `directory`, with undecodable bytes replaced."""
        return os.fsencode(path.relative_to(self.directory)).decode(errors="replace")

    def compute_digest(self) -> str:
        """Hash the names and contents of `files`, and the names of `rejected`."""
        rejected_names = [self.get_relative_name(path) for path in self.rejected]
        digest = hashlib.sha256(repr(rejected_names).encode())
        for path in self.files:
            with path.open("rb") as file:
                file_digest = hashlib.file_digest(file, "sha256")
            digest.update(self.get_relative_name(path).encode() + file_digest.digest())
        return digest.hexdigest()

    def read_timestamp(self) -> datetime | None:
        """Return the UTC time in timestamp.txt, if any. Raise `ValueError` if it is invalid."""
        directories = self.directory, self.directory / self._assignment.name
        candidates = (directory / TIMESTAMP_FILENAME for directory in directories)
        path = next((candidate for candidate in candidates if candidate in self.files), None)
        text = path.read_text("utf-8-sig").strip() if path else ""
        # After a space, nbgrader parses the offset +0100 as 100 seconds.
        text = re.sub(r" +(?=[+-]\d\d:?\d\d$)", "", text)
        try:
            return parse_utc(text) if text else None
        except OverflowError:
            raise ValueError(text) from None

    def _iter_candidate_paths(self, max_bytes: float) -> Iterator[Path]:
        """Yield the visible files, and the hidden or tool files that may contain student work."""
        paths = {self.get_relative_name(path): path for path in self._walk_directory()}
        for name, path in paths.items():
            if is_in_tool_directory(f"{name}/" if path.is_dir() else name):
                if not is_ignored_file(name, paths) and _is_misplaced_notebook(path, max_bytes):
                    yield path
            elif "/." in f"/{name}":
                if not is_ignored_file(name, paths) and is_notebook_or_archive(name):
                    yield path
            else:
                yield path

    def _walk_directory(self) -> Iterator[Path]:
        """Yield the files, directory symlinks and unreadable directories under `directory`."""
        errors: list[OSError] = []
        # submitted/<id>/ itself also contains the history, and other assignments' submissions.
        is_student_root = self.directory.parent == self._assignment.course.submitted_directory
        for parent, subdirectories, filenames in os.walk(self.directory, onerror=errors.append):
            if is_student_root and Path(parent) == self.directory:
                filenames = [name for name in filenames if not is_history_entry(name)]
                subdirectories[:] = [
                    name for name in subdirectories if not self._is_other_submission(name)
                ]
            yield from filter(Path.is_symlink, (Path(parent, name) for name in subdirectories))
            yield from (Path(parent, name) for name in filenames)
        yield from (Path(error.filename) for error in errors)

    def _is_other_submission(self, name: str) -> bool:
        """Return whether subdirectory `name` has earlier attempts or another assignment's files."""
        if is_history_entry(name) or name.startswith((".new", ".old")):
            return True
        return self._assignment.is_for_another_assignment(self.directory / name)


def compute_submission_digest(assignment: Assignment, student_id: str) -> str:
    return Submission(assignment, student_id).compute_digest()


def _is_misplaced_notebook(path: Path, max_bytes: float) -> bool:
    """Return whether `path`, a file in a tool directory, may be a notebook of the course."""
    if path.suffix.lower() != ".ipynb" or path.is_symlink() or not path.is_file():
        return False
    if not os.access(path, os.R_OK) or path.stat().st_size > max_bytes:
        return True  # Its content cannot be checked, so it is reported as rejected.
    return is_course_notebook(path.read_bytes())
