"""Detects the assignment that a download or a Moodle worksheet belongs to."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path, PurePath

from gdlab_runtime.cross_assignment import is_bundled_dependency
from gdlab_runtime.manifest import AssignmentManifest
from gdlab_runtime.notebook.discovery import find_matching_assignments, match_notebook_name

from ..course.assignment import Assignment, filter_active_assignments
from ..course.discovery import ADVANCED_ASSIGNMENT
from ..exceptions import CourseError
from ..submissions.extraction import Files, RejectedUploadError
from .moodle_roster import (
    get_worksheet_path,
    load_stored_worksheet,
    load_submission_names,
    match_moodle_submissions,
)
from .moodle_worksheet import GradingWorksheet, read_worksheet

_SAMPLE_SIZE = 25  # The number of recognized submissions that vote on a download's assignment.


def detect_download_assignment(
    assignment: Assignment, submissions: Iterable[Files], is_explicit: bool
) -> Assignment:
    """Return the assignment whose notebooks occur in the most `submissions`.

    If `is_explicit`, return `assignment`, provided that it has at least half as many matches.
    """
    if not assignment.other_assignments:
        return assignment
    assignments = assignment.all_assignments
    readable = [other for other in assignments if other.is_readable]
    matches = filter(None, (find_assignments_in_files(files, readable) for files in submissions))
    votes = Counter(chain.from_iterable(islice(matches, _SAMPLE_SIZE)))
    max_votes = max(votes.values(), default=0)
    candidates = [other for other in assignments if votes[other] == max_votes]
    if not votes and not any(other.list_student_ids() for other in assignments):
        candidates = filter_active_assignments(assignments)
    names = ", ".join(other.name for other in candidates)
    if is_explicit and 2 * votes[assignment] < max_votes:
        raise RejectedUploadError(f"its notebooks are those of {names}, not of {assignment.name}")
    if not is_explicit and len(candidates) > 1:
        raise RejectedUploadError(f"its assignment is ambiguous. Add --assignment NAME: {names}")
    return assignment if is_explicit else candidates[0]


def find_assignments_in_files(files: Files, assignments: list[Assignment]) -> list[Assignment]:
    """Return the `assignments` that match a notebook in `files` by content, or else by name."""
    manifests = [assignment.manifest for assignment in assignments]
    matches: set[AssignmentManifest] = set()
    with tempfile.TemporaryDirectory() as directory:
        for name, file in files.items():
            is_dependency = (is_bundled_dependency(name, manifest) for manifest in manifests)
            if name.endswith(".ipynb") and not any(is_dependency):
                path = Path(directory, PurePath(name).name)
                path.write_bytes(file.data)
                by_name = (
                    manifest for manifest in manifests if match_notebook_name(name, manifest)
                )
                matches.update(find_matching_assignments(path, manifests) or by_name)
    return [assignment for assignment in assignments if assignment.manifest in matches]


def find_worksheet_assignments(assignments: list[Assignment], roster: Path) -> list[Assignment]:
    """Return the `assignments` that `roster` may belong to, if it is a Moodle worksheet."""
    try:
        worksheet = read_worksheet(roster)
    except CourseError:
        return []
    matches = {item: match_moodle_submissions(item, worksheet) for item in assignments}
    match_counts = {item: len(result.participants) for item, result in matches.items()}
    candidates = [item for item in assignments if match_counts[item]]
    if not any(result.group_ids for result in matches.values()):
        return [item for item in candidates if match_counts[item] == max(match_counts.values())]
    # A group has the same name in every assignment. Only its members' ids differ.
    candidates = [item for item in candidates if not _has_conflicting_worksheet(item, worksheet)]
    stored = {item: load_stored_worksheet(item) for item in candidates}
    confirmed = [item for item, old in stored.items() if old and _has_same_ids(old, worksheet)]
    return confirmed or [item for item, old in stored.items() if not old] or candidates


def validate_worksheet(assignment: Assignment, roster: Path, is_explicit: bool) -> None:
    """Raise `CourseError` if `roster` is not the worksheet of `assignment`.

    Unless `is_explicit` (the user named `assignment`), an ambiguous `roster` is an error too.
    """
    worksheet = read_worksheet(roster)
    matches = match_moodle_submissions(assignment, worksheet)
    if not matches.participants:
        if others := find_worksheet_assignments(assignment.other_assignments, roster):
            raise CourseError(
                f"{roster.name} is the worksheet of {others[0].name}, not of {assignment.name}."
            )
        if matches.unmatched:
            student_id, reason = min(matches.unmatched.items())
            raise CourseError(
                f"{roster.name} does not match the submissions of {assignment.name}. If it is "
                "another assignment's worksheet, collect that one first. Otherwise, for example, "
                f"{load_submission_names(assignment)[student_id]} ({student_id}): {reason}."
            )
    if not matches.group_ids:
        return
    if _has_conflicting_worksheet(assignment, worksheet):
        raise CourseError(
            f"{roster.name} is not the worksheet of {assignment.name}: the stored worksheet has "
            "other ids for the same students. Collect its own assignment first. "
            f"If the stored one is wrong, delete {get_worksheet_path(assignment)}."
        )
    stored = load_stored_worksheet(assignment)
    # Every course has the advanced assignment, used or not, so it alone causes no ambiguity.
    others = [other for other in assignment.other_assignments if other.name != ADVANCED_ASSIGNMENT]
    uncollected = [other.name for other in others if not other.list_student_ids()]
    if uncollected and not is_explicit and not (stored and _has_same_ids(stored, worksheet)):
        raise CourseError(
            f"Groups have the same names in every assignment, so {roster.name} may be the "
            f"worksheet of {' or '.join(uncollected)}, for which nothing is collected. "
            f"If it is that of {assignment.name}, add --assignment {assignment.name}."
        )


def _has_conflicting_worksheet(assignment: Assignment, worksheet: GradingWorksheet) -> bool:
    """Return whether the stored worksheet gives the students of `worksheet` other ids."""
    stored = load_stored_worksheet(assignment)
    if not stored or _has_same_ids(stored, worksheet) is not False:
        return False
    # A notebook move copies the worksheet of the old assignment, which is no evidence here.
    other_worksheets = filter(None, map(load_stored_worksheet, assignment.other_assignments))
    return not any(_has_same_ids(stored, other) for other in other_worksheets)


def _has_same_ids(first: GradingWorksheet, second: GradingWorksheet) -> bool | None:
    """Return whether most names in both worksheets have the same id; None if none is in both."""
    first_ids, second_ids = _index_ids_by_name(first), _index_ids_by_name(second)
    common_names = first_ids.keys() & second_ids.keys()
    match_count = sum(bool(first_ids[name] & second_ids[name]) for name in common_names)
    return 2 * match_count > len(common_names) if common_names else None


def _index_ids_by_name(worksheet: GradingWorksheet) -> dict[str, set[str]]:
    """Return the participant ids by full name and, for anonymous marking, by group name."""
    ids_by_name = defaultdict(set)
    for participant_id in worksheet.rows:
        for column in worksheet.columns.name, worksheet.columns.group:
            if name := worksheet.get_cell(participant_id, column):
                ids_by_name[name].add(participant_id)
    return ids_by_name
