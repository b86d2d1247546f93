"""The stored Moodle worksheet of an assignment, and the Moodle names of its submissions."""

from pathlib import Path

from ..course.assignment import Assignment
from ..filesystem.writing import write_atomically
from ..submissions.history import load_history
from .moodle_identity import MatchResult, SubmissionNames, match_submissions
from .moodle_worksheet import GradingWorksheet, read_worksheet


def get_worksheet_path(assignment: Assignment) -> Path:
    return assignment.course.submitted_directory / f".{assignment.name}-worksheet.csv"


def store_worksheet(assignment: Assignment, roster: Path) -> None:
    """Store a copy of `roster`: only it maps ids to participants, and identifies group ids."""
    write_atomically(get_worksheet_path(assignment), roster.read_bytes())


def load_stored_worksheet(assignment: Assignment) -> GradingWorksheet | None:
    path = get_worksheet_path(assignment)
    return read_worksheet(path) if path.is_file() else None


def load_submission_names(assignment: Assignment) -> SubmissionNames:
    """Return the Moodle name of each submission, omitting those from another platform."""
    names = {}
    for student_id in assignment.list_student_ids():
        history = load_history(assignment, student_id)
        if history.moodle_name is not None or history.latest_platform_attempt is None:
            names[student_id] = history.moodle_name
    return names


def has_moodle_submissions(assignment: Assignment) -> bool:
    return any(name is not None for name in load_submission_names(assignment).values())


def match_moodle_submissions(assignment: Assignment, worksheet: GradingWorksheet) -> MatchResult:
    """Match only the submissions that came from Moodle to the participants in `worksheet`."""
    names = load_submission_names(assignment).items()
    return match_submissions(worksheet, {key: name for key, name in names if name is not None})
