"""Collects a Moodle or Canvas download into submitted/."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from nbgrader.api import Student

from ..course.assignment import TIMESTAMP_FILENAME, Assignment
from ..exceptions import CourseError
from ..feedback_files import FEEDBACK_ZIP_COMMENT
from ..gradebook import GradebookSession
from ..submissions.attempts import add_attempt
from ..submissions.extraction import (
    MAX_BYTES,
    ExtractionResult,
    LazyFileEntry,
    RejectedUploadError,
    extract_entries,
    list_zip_entries,
)
from ..submissions.history import SubmissionAttempt, has_identity_conflict, load_history
from ..submissions.ignored_files import is_ignored_file
from ..submissions.upload_names import PlatformName, UploadInfo, parse_upload
from .assignment_detection import detect_download_assignment
from .moodle_identity import match_submissions
from .moodle_roster import store_worksheet
from .moodle_worksheet import read_worksheet
from .platforms import PLATFORMS
from .renumbering import resolve_id_collisions

MAX_DOWNLOAD_BYTES = 10 * 10**9
_SUBMISSION_EXTENSION = re.compile(r"\.(ipynb|zip|json)", re.IGNORECASE)

type Uploads = list[tuple[LazyFileEntry, UploadInfo]]


class UnknownPlatformError(CourseError):
    """The zip is valid, but its entry names match no platform's format."""


@dataclass
class CollectionResult:
    """The student ids that were collected, and the problems as (subject, message) pairs."""

    platform: PlatformName
    assignment_name: str = ""
    changed_ids: list[str] = field(default_factory=list)
    unchanged_ids: list[str] = field(default_factory=list)
    unmatched: list[tuple[str, str]] = field(default_factory=list)  # Entries with no student.
    rejected: list[tuple[str, str]] = field(default_factory=list)  # Unsafe, corrupt or too large.
    warnings: list[tuple[str, str]] = field(default_factory=list)  # About students.


def collect_download(
    assignment: Assignment, download: Path, roster: Path | None = None, is_explicit: bool = True
) -> CollectionResult:
    """Add each submission in the zip `download` to its student's history.

    Args:
        roster: Moodle's worksheet for the download. A copy is stored.
        is_explicit: Whether the user named `assignment`. If not, it is detected from the notebooks.
    """
    worksheet = read_worksheet(roster) if roster else None
    if download.suffix.lower() == ".csv":
        raise RejectedUploadError(
            f"{download.name} is not a zip of submissions. Pass a worksheet to "
            "`gdlab export --roster`."
        )
    with download.open("rb") as stream, assignment.course.lock():
        try:
            entries = _list_download_entries(stream)
            result = CollectionResult(_detect_platform(assignment, download, entries))
            uploads_by_id = _group_uploads(entries, result)
            submissions = (
                _extract_uploads(result.platform, uploads).files
                for uploads in uploads_by_id.values()
            )
            assignment = detect_download_assignment(assignment, submissions, is_explicit)
            names = {key: uploads[0][1].name for key, uploads in uploads_by_id.items()}
            if worksheet and not match_submissions(worksheet, names).participants:
                raise RejectedUploadError(f"the worksheet {roster} lists none of its students")
            _reject_other_platform_ids(assignment, result.platform, list(names))
            is_resubmission = any(
                assignment.get_submission_directory(key).exists() for key in names
            )
            has_notebooks = any(_SUBMISSION_EXTENSION.search(entry.name) for entry in entries)
            if is_resubmission and not has_notebooks:
                raise RejectedUploadError(
                    "it contains no notebook and no zip, so it may belong to another assignment"
                )
        except RejectedUploadError as error:
            raise CourseError(f"Nothing was collected from {download.name}: {error}.") from None
        result.assignment_name = assignment.name
        result.warnings += resolve_id_collisions(assignment, names)
        downloaded_at = max(entry.mtime for entry in entries)
        for student_id, uploads in uploads_by_id.items():
            _collect_uploads(assignment, student_id, uploads, downloaded_at, result)
        _store_student_names(assignment, names)
        if roster:
            store_worksheet(assignment, roster)
    return result


def _list_download_entries(stream: IO[bytes]) -> list[LazyFileEntry]:
    """Return the entries of the download, which may be wrapped in a second zip."""
    entries = list_zip_entries(stream)
    if ZipFile(stream).comment == FEEDBACK_ZIP_COMMENT:
        raise RejectedUploadError("it is gdlab's feedback zip, not a download of submissions")
    if len(entries) == 1 and entries[0].size <= MAX_BYTES:
        name = entries[0].name
        if name.lower().endswith(".zip") and not parse_upload(name):
            entries = list_zip_entries(io.BytesIO(entries[0].read()))
    if sum(entry.size for entry in entries) > MAX_DOWNLOAD_BYTES:
        raise RejectedUploadError(
            f"its extracted size exceeds the limit of {MAX_DOWNLOAD_BYTES // 10**9} GB"
        )
    return entries


def _detect_platform(
    assignment: Assignment, download: Path, entries: list[LazyFileEntry]
) -> PlatformName:
    for name, platform in PLATFORMS.items():
        if any(platform.parse_entry_name(entry.name) for entry in entries):
            return name
    detail = f"Its first file is {entries[0].name!r}." if entries else "It contains no file."
    raise UnknownPlatformError(
        f"{download.name} is neither Moodle's \"Download all submissions\" nor Canvas's "
        f'"Download Submissions". {detail} Put a single student\'s files in '
        f"submitted/ID/{assignment.name}/, or in drop/ID/ while `gdlab report --watch` runs."
    )


def _group_uploads(entries: list[LazyFileEntry], result: CollectionResult) -> dict[str, Uploads]:
    """Group `entries` by student id, and add the remaining ones to `result.unmatched`."""
    uploads_by_id = defaultdict(list)
    for entry in entries:
        upload = PLATFORMS[result.platform].parse_entry_name(entry.name)
        if upload is None:
            result.unmatched.append((entry.name, "its name contains no student id"))
        elif upload.skip_reason:
            result.unmatched.append((entry.name, upload.skip_reason))
        elif not is_ignored_file(upload.filename):
            uploads_by_id[upload.student_id].append((entry, upload))
    return uploads_by_id


def _reject_other_platform_ids(
    assignment: Assignment, platform: PlatformName, student_ids: list[str]
) -> None:
    for student_id in student_ids:
        attempt = load_history(assignment, student_id).latest_platform_attempt
        if attempt and attempt.origin != platform:
            raise CourseError(
                f"Nothing was collected: {student_id} is already the id of {attempt.name} in "
                f"{attempt.origin.title()}. Use one course directory for each platform."
            )


def _extract_uploads(platform: PlatformName, uploads: Uploads) -> ExtractionResult:
    names = PLATFORMS[platform].restore_filenames([upload.filename for _, upload in uploads])
    return extract_entries(replace(entry, name=name) for (entry, _), name in zip(uploads, names))


def _collect_uploads(
    assignment: Assignment,
    student_id: str,
    uploads: Uploads,
    downloaded_at: float,
    result: CollectionResult,
) -> None:
    """Store one student's `uploads` as an attempt, and record the outcome in `result`."""
    uploads = sorted(uploads, key=lambda pair: pair[1].attachment_id)
    extracted = _extract_uploads(result.platform, uploads)
    extracted.files.pop(TIMESTAMP_FILENAME, None)  # A student must not set the submission time.
    latest = uploads[-1][1]
    attempt = SubmissionAttempt(
        result.platform,
        downloaded_at,
        latest.name,
        [entry.name for entry, _ in uploads],
        latest.attachment_id,
        latest.is_late,
        extracted.rejected,
    )
    has_changed = add_attempt(assignment, student_id, attempt, extracted.files)
    (result.changed_ids if has_changed else result.unchanged_ids).append(student_id)
    label = f"{latest.name} ({student_id})".strip()
    result.rejected += [(f"{name} of {label}", reason) for name, reason in attempt.rejected.items()]
    result.warnings += [(label, line) for line in load_history(assignment, student_id).warnings]


def _store_student_names(assignment: Assignment, names: dict[str, str]) -> None:
    """Add `names` to nbgrader's gradebook, without overwriting existing names."""
    with GradebookSession(assignment) as session:
        gradebook = session.nbgrader
        students = {student.id: student for student in gradebook.students}
        for student_id, name in names.items():
            student = students.get(student_id) or Student(id=student_id)
            # Formgrader would display one name for two different people.
            if has_identity_conflict(assignment, student_id):
                student.first_name = student.last_name = None
            elif name and not (student.first_name or student.last_name):
                first_name, _, student.last_name = name.rpartition(" ")
                student.first_name = first_name or None
                gradebook.db.add(student)
        gradebook.db.commit()
