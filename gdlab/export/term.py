"""Exports the term's grades, with a row for each person and a column for each assignment."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from ..course.assignment import Assignment
from ..exceptions import CourseError
from ..filesystem.writing import write_atomically
from ..formatting import format_points
from ..gradebook import load_results
from ..gradebook.grade_status import GradeStatus, get_grade_status
from ..lms import moodle_roster
from ..lms.assignment_detection import find_worksheet_assignments
from ..lms.csv_files import Rows, encode_csv
from ..lms.moodle_identity import tokenize_name
from ..lms.moodle_worksheet import GradingWorksheet, read_worksheet
from ..roster.identity import IdentityResolver, StudentIdentity
from .grades import NO_SUBMISSIONS_MESSAGE, TABLE_ENCODING, ExportResult, encode_json, is_exportable


class _AssignmentGrade(TypedDict):
    id: str
    points: float | None
    max_points: float
    final: bool


class _TermRow(TypedDict):
    """One person in the JSON export."""

    id: str
    name: str
    assignments: dict[str, _AssignmentGrade]
    points: float | None
    status: str


def export_term(
    assignment: Assignment,
    format: str,
    output: Path,
    rosters: Sequence[Path] = (),
    provisional: bool = False,
) -> ExportResult:
    """Write the grades of all assignments in the course of `assignment` to `output`.

    Args:
        format: "csv" or "json".
        rosters: Moodle worksheets to store first, in any order.
        provisional: Count unmarked answers as 0, instead of omitting the person's total.
    """
    if format not in ("csv", "json"):
        raise CourseError(
            f"--term needs --format csv or json. {format.title()} computes term totals itself."
        )
    if any(output.exists() and output.samefile(roster) for roster in rosters):
        raise CourseError(f"{output} is a worksheet given to --roster. Pass another path to -o.")
    course = assignment.course
    with course.lock():
        assignments = [other for other in assignment.all_assignments if other.list_student_ids()]
        if not assignments:
            raise CourseError(NO_SUBMISSIONS_MESSAGE)
        _store_worksheets(assignments, rosters)
        statuses = {
            other.name: {
                result.id: get_grade_status(other, result) for result in load_results(other)
            }
            for other in assignments
        }
        people = IdentityResolver(assignments).identities
    max_points = sum(
        exercise.points for other in assignments for exercise in other.source.exercises.values()
    )
    unresolved = [person for person in people if person.unresolved_reason]
    rows = [_build_row(person, unresolved, statuses, provisional) for person in people]
    rows.sort(key=lambda row: (row["name"].casefold(), row["id"]))
    if format == "json":
        data = encode_json({"max_points": max_points, "students": rows})
    else:
        data = encode_csv(_build_table(rows, course.assignment_names, max_points), TABLE_ENCODING)
    write_atomically(output, data, course.private_mode)
    export = ExportResult([row["id"] for row in rows if row["points"] is not None])
    for row in rows:
        label = f"{row['name']} ({row['id']})".strip()
        if row["points"] is None:
            export.omitted_students[label] = row["status"]
        elif row["status"] != "final":
            export.notes.append(f"{label}: {row['status']}.")
    return export


def _store_worksheets(assignments: list[Assignment], rosters: Sequence[Path]) -> None:
    """Store each of `rosters` for its assignment, and require one for each Moodle assignment."""
    worksheets = {roster: read_worksheet(roster) for roster in rosters}
    candidates = {roster: find_worksheet_assignments(assignments, roster) for roster in worksheets}
    for roster, matches in candidates.items():
        if not matches:
            raise CourseError(f"{roster.name} lists no submission of any assignment.")
        # If each assignment in `matches` has a worksheet with the same group memberships, every
        # pairing of worksheets with assignments gives the same table.
        memberships = _get_memberships(matches[0], worksheets[roster])
        equivalent = [
            other
            for other, worksheet in worksheets.items()
            if candidates[other] == matches
            and _get_memberships(matches[0], worksheet) == memberships
        ]
        if len(equivalent) < len(matches):
            names = " or ".join(assignment.name for assignment in matches)
            raise CourseError(
                f"{roster.name} may be the worksheet of {names}. Store each assignment's "
                "worksheet once, with `gdlab export --assignment NAME --roster FILE`."
            )
        moodle_roster.store_worksheet(matches[equivalent.index(roster) % len(matches)], roster)
    missing = [
        assignment.name
        for assignment in filter(moodle_roster.has_moodle_submissions, assignments)
        if not moodle_roster.get_worksheet_path(assignment).exists()
    ]
    if missing and len(assignments) > 1:
        raise CourseError(
            "Moodle gives a student a new id in each assignment, so only its worksheets identify "
            f"students. Add --roster FILE with the grading worksheet of: {', '.join(missing)}."
        )


def _get_memberships(assignment: Assignment, worksheet: GradingWorksheet) -> set[tuple[str, str]]:
    """Return the name and group of each participant in `worksheet`."""
    column = moodle_roster.match_moodle_submissions(assignment, worksheet).group_column
    return {(worksheet.get_name(key), worksheet.get_cell(key, column)) for key in worksheet.rows}


def _build_row(
    person: StudentIdentity,
    unresolved: list[StudentIdentity],
    statuses: dict[str, dict[str, GradeStatus]],
    provisional: bool,
) -> _TermRow:
    """Return the row of `person`. It has no total if one of `unresolved` may be the same person."""
    grades = {}
    notes = []
    for assignment_name, student_id in person.ids.items():
        status = statuses[assignment_name][student_id]
        grades[assignment_name] = _AssignmentGrade(
            id=student_id,
            points=status.result.points if is_exportable(status, provisional) else None,
            max_points=status.result.max_points,
            final=status.is_final,
        )
        person.name = person.name or status.result.name
        if not status.is_final:
            notes.append(f"{assignment_name} is not final: {status.blocking_reason}")
    points = [grade["points"] for grade in grades.values() if grade["points"] is not None]
    total = round(sum(points), 6) if len(points) == len(grades) else None
    if person.unresolved_reason and len(statuses) > 1:
        total = None
        notes.append(f"not joined to other assignments: {person.unresolved_reason}")
    elif same_name := _find_submissions_with_same_name(person, unresolved):
        total = None
        notes.append(f"a submission with the same name was not joined: {', '.join(same_name)}")
    summary = "; ".join(notes) or "final"
    return _TermRow(
        id=person.identity_key, name=person.name, assignments=grades, points=total, status=summary
    )


def _find_submissions_with_same_name(
    person: StudentIdentity, unresolved: list[StudentIdentity]
) -> list[str]:
    """Describe `unresolved` submissions named like `person`, in assignments not in `person.ids`."""
    return [
        f"{student_id} in {assignment_name}"
        for other in unresolved
        if other.name and tokenize_name(other.name) == tokenize_name(person.name)
        for assignment_name, student_id in other.ids.items()
        if assignment_name not in person.ids
    ]


def _build_table(rows: list[_TermRow], assignment_names: list[str], max_points: float) -> Rows:
    table = [["id", "name", *assignment_names, "points", "max_points", "status"]]
    for row in rows:
        points = {name: grade["points"] for name, grade in row["assignments"].items()}
        values = *map(points.get, assignment_names), row["points"], max_points
        table.append([row["id"], row["name"], *map(format_points, values), row["status"]])
    return table
