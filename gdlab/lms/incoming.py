"""Polls nbgrader's exchange and the drop directory for new submissions."""

import re
import tempfile
import time
from contextlib import suppress
from datetime import UTC
from pathlib import Path, PurePosixPath

from nbgrader.exchange.default import Exchange
from nbgrader.utils import parse_utc

from gdlab_runtime.notebook.discovery import find_notebooks
from gdlab_runtime.notebook.reader import UnreadableNotebookError, is_notebook_file, read_cells

from ..course.assignment import TIMESTAMP_FILENAME, Assignment
from ..exceptions import CourseError
from ..submissions.attempts import add_attempt
from ..submissions.extraction import (
    MAX_BYTES,
    Files,
    RejectedUploadError,
    extract_path,
    list_disk_entries,
    list_symlinks,
    list_zip_entries,
)
from ..submissions.history import DROP, EXCHANGE, SubmissionAttempt, load_history
from ..submissions.ignored_files import is_notebook_or_archive
from ..submissions.storage import compute_files_digest
from ..submissions.upload_names import parse_upload
from .assignment_detection import find_assignments_in_files
from .collect import UnknownPlatformError, collect_download
from .drop_directory import infer_student_id

_PARTIAL_SUFFIXES = ".part", ".partial", ".crdownload", ".download", ".tmp", ".filepart"

type _Snapshot = dict[Path, tuple[float, ...]]  # The mtime and size of each file.


class _UnknownStudentError(RejectedUploadError):
    """A support file is in the directory of a student who has not submitted a notebook yet."""


class SubmissionPoller:
    """Collects a file once it is unchanged between two polls, and again whenever it changes.

    An mtime only signals a possible change. Attempts are ordered by the time of the poll.
    """

    def __init__(self, assignment: Assignment, drop_directory: Path) -> None:
        course = assignment.course
        self.assignment, self.drop_directory = assignment, drop_directory.resolve()
        for directory in course.root, course.submitted_directory:
            if directory.resolve().is_relative_to(self.drop_directory):
                raise CourseError(
                    f"The drop directory {drop_directory} contains {directory}. "
                    "Choose one of its own."
                )
        self.drop_directory.mkdir(parents=True, exist_ok=True)
        exchange_root = Exchange(coursedir=course.coursedir, config=course.config).root
        self.inbound_directory = (
            course.root / exchange_root / course.coursedir.course_id / "inbound"
        )
        self.directories = self.drop_directory, self.inbound_directory
        self.unmatched: dict[str, str] = {}  # The reason why a file was not collected, by label.
        self._previous: _Snapshot = {}
        self._processed: _Snapshot = {}
        self._deferred: set[Path] = set()  # Paths to retry after a submission changes.
        self._drop_times: dict[str, float] = {}  # This poll's attempt times, by student id.

    def collect_new_submissions(self) -> list[str]:
        """Poll once, and return the ids of the students whose files changed."""
        snapshot = self._scan_directories()
        ready = [
            path
            for path, state in snapshot.items()
            if self._previous.get(path) == state != self._processed.get(path)
        ]
        for path in self._previous.keys() - snapshot.keys():
            self.unmatched.pop(self._get_path_label(path), None)
        self._previous, self._drop_times, changed_ids = snapshot, {}, set()
        # Notebooks and zips come first, because a support file requires an existing submission.
        for path in sorted(ready, key=lambda path: (not is_notebook_or_archive(path.name), path)):
            self._processed[path] = snapshot[path]
            self.unmatched.pop(self._get_path_label(path), None)
            is_in_exchange = path.is_relative_to(self.inbound_directory)
            collect = self._collect_from_exchange if is_in_exchange else self._collect_from_drop
            try:
                with self.assignment.course.lock():
                    changed_ids.update(collect(path))
            except (CourseError, UnreadableNotebookError, OSError) as error:
                self.unmatched[self._get_path_label(path)] = str(error)
                if isinstance(error, _UnknownStudentError):
                    self._deferred.add(path)
        while changed_ids and self._deferred:
            self._processed.pop(self._deferred.pop(), None)
        return sorted(changed_ids)

    def _scan_directories(self) -> _Snapshot:
        snapshot: _Snapshot = {}
        with suppress(OSError):  # A file was removed during the scan; the next poll retries.
            # nbgrader writes a submission's timestamp after its files.
            for path in self.inbound_directory.glob(
                f"*+{self.assignment.name}+*/{TIMESTAMP_FILENAME}"
            ):
                stat = path.stat()
                snapshot[path] = stat.st_mtime_ns, stat.st_size
            for entry in list_disk_entries(self.drop_directory):
                if is_notebook_or_archive(entry.name) or not _is_partial_or_hidden(entry.name):
                    snapshot[self.drop_directory / entry.name] = entry.mtime, entry.size
            for name in list_symlinks(self.drop_directory):
                snapshot[self.drop_directory / name] = ()
        return snapshot

    def _get_path_label(self, path: Path) -> str:
        """Return the key of `path` in `unmatched`."""
        if self.drop_directory in path.parents:
            return str(path.relative_to(self.drop_directory))
        return path.parent.name

    def _collect_from_exchange(self, timestamp_path: Path) -> list[str]:
        directory = timestamp_path.parent
        student_id, _, suffix = directory.name.partition(f"+{self.assignment.name}+")
        if not student_id or student_id.startswith(".") or directory.is_symlink():
            raise RejectedUploadError("it is not a submission that nbgrader created")
        attempts = load_history(self.assignment, student_id).attempts
        if any(directory.name in attempt.entries for attempt in attempts):
            return []
        try:
            timestamp = timestamp_path.read_text()
            if not timestamp or not suffix.startswith(timestamp):
                raise RejectedUploadError(
                    "its timestamp.txt does not match its name; the copy may be incomplete"
                )
            submitted_at = parse_utc(timestamp).replace(tzinfo=UTC).timestamp()
        except ValueError, OverflowError:
            raise RejectedUploadError("its timestamp.txt cannot be parsed") from None
        owner = str(directory.stat().st_uid)
        with suppress(KeyError):
            owner = directory.owner()
        warnings = [f"{name} is a link, and was skipped." for name in list_symlinks(directory)]
        if owner != student_id:
            warnings.insert(0, f"It was put in the exchange by the account {owner}.")
        extracted = extract_path(directory)
        attempt = SubmissionAttempt(
            EXCHANGE,
            submitted_at,
            entries=[directory.name],
            rejected=extracted.rejected,
            warning=" ".join(warnings),
        )
        has_changed = add_attempt(self.assignment, student_id, attempt, extracted.files)
        return [student_id] if has_changed else []

    def _collect_from_drop(self, path: Path) -> list[str]:
        label = self._get_path_label(path)
        if path.is_symlink():
            raise RejectedUploadError("it is a link")
        if path.suffix.lower() == ".zip" and _is_platform_download(path):
            with suppress(UnknownPlatformError):
                result = collect_download(self.assignment, path)
                self.unmatched |= dict(result.unmatched + result.rejected)
                return result.changed_ids
        top_level_name, _, subpath = label.partition("/")
        if re.search(r"(^|/)[.~](?!ipynb$)", label):
            raise RejectedUploadError("it is hidden, or in a hidden directory; rename or move it")
        files = _read_dropped_file(path, is_in_subdirectory=bool(subpath))
        # A file in a student's directory keeps its relative path, which a notebook may use.
        files = {str(PurePosixPath(subpath).parent / name): file for name, file in files.items()}
        files.pop(TIMESTAMP_FILENAME, None)
        if not subpath:
            _reject_other_assignments(self.assignment, files)
        student_id = infer_student_id(self.assignment, top_level_name)
        attempts = load_history(self.assignment, student_id).attempts
        digests = [
            item.digest for item in attempts if (item.origin, item.entries) == (DROP, [label])
        ]
        if (subpath and not files) or digests[-1:] == [compute_files_digest(files)]:
            return []
        if not _has_assignment_notebook(self.assignment, files):
            if not subpath:
                raise RejectedUploadError("it holds no part of this lab")
            if student_id not in self.assignment.list_student_ids():
                raise _UnknownStudentError("its directory has no notebook of this assignment yet")
        # The attempt must sort after `attempts`, even if a `received_at` is in the future.
        now = max([time.time(), *(item.received_at + 1e-3 for item in attempts)])
        dropped_at = self._drop_times.setdefault(student_id, now)
        attempt = SubmissionAttempt(DROP, dropped_at, entries=[label])
        return [student_id] if add_attempt(self.assignment, student_id, attempt, files) else []


def _is_partial_or_hidden(name: str) -> bool:
    return name.endswith(_PARTIAL_SUFFIXES) or re.search(r"(^|/)[.~]", name) is not None


def _read_dropped_file(path: Path, is_in_subdirectory: bool) -> Files:
    """Extract `path`. A truncated file raises an error, so it never replaces a complete one."""
    if path.stat().st_size > MAX_BYTES:
        raise RejectedUploadError(f"it exceeds the limit of {MAX_BYTES // 10**6} MB")
    if path.suffix.lower() != ".zip":
        if is_notebook_file(path):
            read_cells(path)
        elif not is_in_subdirectory or is_notebook_or_archive(path.name):
            raise RejectedUploadError("it is neither a notebook nor a zip")
    extracted = extract_path(path)
    if extracted.rejected:
        raise RejectedUploadError("; ".join(extracted.rejected.values()))
    return extracted.files


def _reject_other_assignments(assignment: Assignment, files: Files) -> None:
    """Reject `files` of another assignment: they may bundle old notebooks of `assignment`."""
    matches = find_assignments_in_files(files, [assignment, *assignment.readable_other_assignments])
    if matches and assignment not in matches:
        name = matches[0].name
        raise RejectedUploadError(
            f"it is for {name}; to collect it, watch with --assignment {name}"
        )


def _has_assignment_notebook(assignment: Assignment, files: Files) -> bool:
    """Return whether `files` has a notebook of `assignment`, or an unreadable notebook."""
    with tempfile.TemporaryDirectory() as directory:
        for name in filter(is_notebook_or_archive, files):
            path = Path(directory, PurePosixPath(name).name)
            path.write_bytes(files[name].data)
            result = find_notebooks(path.parent, [path], assignment.manifest)
            if result.unreadable or any(result.notebooks.values()):
                return True
    return False


def _is_platform_download(path: Path) -> bool:
    """Return whether most entry names in the zip `path` have a platform's format."""
    with path.open("rb") as stream:
        entries = list_zip_entries(stream)
    return 2 * sum(parse_upload(entry.name) is not None for entry in entries) > len(entries)
