"""The schema of submitted/<id>/received.json, which lists a student's submission attempts.

received/<digest>/ contains the files of each attempt. Every assignment except the main one has
its name in both paths, as in received.week1/ and received.week1.json. The aliases are the stored
field names, and must not change.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Final, Literal

from pydantic import ConfigDict, Field, TypeAdapter, with_config

from ..course.assignment import TIMESTAMP_FILENAME, Assignment
from ..exceptions import CourseError
from ..filesystem.writing import write_atomically
from .storage import compute_files_digest, read_directory
from .upload_names import CANVAS, MOODLE, PlatformName

EXCHANGE: Final = "exchange"
DROP: Final = "drop"
MANUAL: Final = "found"  # Written into the submission directory by the instructor or nbgrader.
type Origin = PlatformName | Literal["exchange", "drop", "found"]


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class SubmissionAttempt:
    """The metadata of the files that a student submitted at one time.

    Attributes:
        received_at: The Unix time of the latest download, the submission or the drop.
        name: The name of the student or group in the platform's download.
        entries: The names of the attempt's entries in the download.
        attachment_id: The highest of Canvas's attachment ids.
        rejected: The reason why each upload was not extracted, by filename.
        moved_from: The original assignment, if a notebook has since moved to this one.
    """

    origin: Annotated[Origin, Field(alias="system")]
    received_at: Annotated[float, Field(alias="seen")]
    name: str = ""
    entries: list[str] = field(default_factory=list)
    attachment_id: Annotated[int, Field(alias="attachment")] = 0
    is_late: Annotated[bool, Field(alias="late")] = False
    rejected: Annotated[dict[str, str], Field(alias="refused")] = field(default_factory=dict)
    warning: str = ""
    digest: str = ""
    moved_from: str = ""

    @property
    def sort_key(self) -> float:
        """Orders the attempts of one origin. Attempts with equal keys are treated as one."""
        return self.attachment_id if self.origin == CANVAS else self.received_at

    @property
    def is_from_platform(self) -> bool:
        return self.origin in (MOODLE, CANVAS)


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class SubmissionHistory:
    """A student's attempts, and the state of the submission directory built from them.

    Attributes:
        attempts: In chronological order.
        directory_digest: The digest of the submission directory when gdlab last wrote it.
        earlier_notebooks: The selected notebooks that predate the latest attempt.
        has_unreadable_attempt: Whether an attempt later than the selected ones is unreadable.
        selection_notes: Messages about the files that were not selected.
    """

    attempts: Annotated[list[SubmissionAttempt], Field(alias="hand_ins")]
    directory_digest: Annotated[str, Field(alias="placed")] = ""
    earlier_notebooks: Annotated[list[str], Field(alias="carried")] = field(default_factory=list)
    has_unreadable_attempt: Annotated[bool, Field(alias="lacks_notebook")] = False
    selection_notes: Annotated[list[str], Field(alias="remarks")] = field(default_factory=list)

    @property
    def latest_platform_attempt(self) -> SubmissionAttempt | None:
        """The latest attempt that was downloaded from Moodle or Canvas."""
        return next((item for item in reversed(self.attempts) if item.is_from_platform), None)

    @property
    def moodle_name(self) -> str | None:
        """The name in `latest_platform_attempt`, or None unless that attempt is from Moodle."""
        attempt = self.latest_platform_attempt
        return attempt.name if attempt and attempt.origin == MOODLE else None

    @property
    def warnings(self) -> list[str]:
        """Messages for the instructor about the latest attempt."""
        if not self.attempts:
            return []
        latest, downloaded = self.attempts[-1], self.latest_platform_attempt
        lines = [f"{name} was not extracted: {reason}." for name, reason in latest.rejected.items()]
        if downloaded and downloaded.is_late:
            lines.append("Canvas marks this submission as late.")
        if self.earlier_notebooks and latest.origin != DROP:
            lines.append(f"Taken from an earlier submission: {', '.join(self.earlier_notebooks)}.")
        if latest.warning:
            lines.append(latest.warning)
        return lines + self.selection_notes


_HISTORY_ADAPTER = TypeAdapter(SubmissionHistory)


def get_history_path(assignment: Assignment, student_id: str) -> Path:
    return Path(f"{assignment.get_history_directory(student_id)}.json")


def list_storage_paths(assignment: Assignment, student_id: str) -> list[Path]:
    """Return the paths of the student's submission directory, attempt files and history file."""
    return [
        assignment.course.submitted_directory / student_id / assignment.name,
        assignment.get_history_directory(student_id),
        get_history_path(assignment, student_id),
    ]


def load_history(assignment: Assignment, student_id: str) -> SubmissionHistory:
    """Return the student's history, which is empty if it has no file."""
    path = get_history_path(assignment, student_id)
    if not path.is_file():
        return SubmissionHistory([])
    try:
        # Pydantic's own parser rejects the lone surrogates of undecodable filenames.
        return _HISTORY_ADAPTER.validate_python(json.loads(path.read_bytes()))
    except ValueError as error:
        raise CourseError(f"{path} is damaged. Delete it and collect again.\n{error}") from None


def save_history(assignment: Assignment, student_id: str, history: SubmissionHistory) -> None:
    text = json.dumps(_HISTORY_ADAPTER.dump_python(history, by_alias=True), indent=1)
    write_atomically(get_history_path(assignment, student_id), text.encode())


def has_identity_conflict(assignment: Assignment, student_id: str) -> bool:
    """Return whether `student_id` is a Moodle id that has another name in another assignment."""
    others = assignment.other_assignments
    submitted = [other for other in others if other.get_submission_directory(student_id).is_dir()]
    was_removed = any(other.get_archive_directory(student_id).exists() for other in others)
    if not submitted and not was_removed:
        return False
    names = {load_history(other, student_id).moodle_name for other in (assignment, *submitted)}
    return names != {None} and (was_removed or len(names) > 1)


def has_unreadable_submission(assignment: Assignment, student_id: str) -> bool:
    """Return whether a later attempt is unreadable, and the directory is unedited since."""
    history = load_history(assignment, student_id)
    if not history.has_unreadable_attempt:
        return False
    files = read_directory(assignment.course.submitted_directory / student_id / assignment.name)
    without_timestamp = {name: file for name, file in files.items() if name != TIMESTAMP_FILENAME}
    return history.directory_digest in map(compute_files_digest, (files, without_timestamp))
