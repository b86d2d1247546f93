"""The interface that each learning management system implements, and the implementations."""

from pathlib import Path
from typing import Protocol

from ..course.assignment import Assignment
from ..submissions.upload_names import CANVAS, MOODLE, PlatformName, UploadInfo
from . import canvas, moodle
from .csv_files import GradeFile, GradeFractions


class Platform(Protocol):
    """A learning management system. Each implementation is a module of this package."""

    ROSTER_DESCRIPTION: str  # The platform's term for the file that --roster takes.
    UPLOAD_INSTRUCTIONS: list[str]  # Templates with the fields output, command and feedback.

    def parse_entry_name(self, entry_name: str) -> UploadInfo | None:
        """Parse the name of an entry in a download, or return None if it has another format."""

    def restore_filenames(self, filenames: list[str]) -> list[str]:
        """Undo the platform's renaming of one student's uploads."""

    def validate_roster(self, assignment: Assignment, roster: Path, is_explicit: bool) -> None:
        """Raise `CourseError` if `roster` belongs to another assignment.

        Unless `is_explicit` (the user named `assignment`), an ambiguous `roster` is an error too.
        """

    def build_grade_file(
        self, assignment: Assignment, roster: Path, fractions: GradeFractions, column: str | None
    ) -> GradeFile:
        """Return the grade file to upload. `column` is the value of --column."""


# Moodle comes first, because Canvas's less specific pattern also matches some Moodle entries.
PLATFORMS: dict[PlatformName, Platform] = {MOODLE: moodle, CANVAS: canvas}
