"""The `Platform` for Canvas. Its grade file has one column, and only the graded students."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..course.assignment import Assignment
from ..course.discovery import MAIN_ASSIGNMENT
from ..exceptions import CourseError
from ..submissions.upload_names import parse_canvas_upload, strip_duplicate_suffix
from . import csv_files
from .csv_files import GradeFile, GradeFractions, Rows, find_column

ROSTER_DESCRIPTION = "exported gradebook"
UPLOAD_INSTRUCTIONS = [
    "Grades first: under Grades, choose Import and give it {output}. If Canvas asks about the "
    "students or assignments that the file omits, continue: it does not change them.",
    'Check the list of changes, and choose "Save Changes".',
    'Feedback second: run {command}, choose "Re-Upload Submissions" on the assignment\'s '
    "page and give it {feedback}. Each upload adds a comment, so do it once.",
]
_EXPECTED_FILE = (
    'a Canvas gradebook: no row has the titles "Student" and "ID". Get it with Export under Grades.'
)
# Canvas's importer treats a column with such a title as a total, and skips it.
_TOTAL_TITLE = re.compile(r"(Current|Final|Override)\s+(Score|Points|Grade|Status)", re.IGNORECASE)

parse_entry_name = parse_canvas_upload


def restore_filenames(filenames: list[str]) -> list[str]:
    """Strip Canvas's duplicate suffixes, except where two of `filenames` would then collide."""
    stripped = list(map(strip_duplicate_suffix, filenames))
    counts = Counter(stripped)
    return [new if counts[new] == 1 else old for old, new in zip(filenames, stripped)]


def validate_roster(assignment: Assignment, roster: Path, is_explicit: bool) -> None:
    """Accept any `roster`, because one Canvas gradebook covers all assignments."""


def build_grade_file(
    assignment: Assignment, roster: Path, fractions: GradeFractions, column: str | None
) -> GradeFile:
    names = [other.name for other in (assignment, *assignment.other_assignments)]
    return fill_gradebook(roster, fractions, column, names)


def fill_gradebook(
    roster: Path,
    fractions: GradeFractions,
    title: str | None,
    assignment_names: Sequence[str] = (MAIN_ASSIGNMENT,),
) -> GradeFile:
    """Return the grade file for the exported gradebook `roster`.

    Args:
        title: The title or id of the grade column. By default it matches the assignment's name.
        assignment_names: The name of this assignment, followed by those of the course's others.
    """
    header, *rows = csv_files.read_rows(roster, _find_header_row, _EXPECTED_FILE)
    id_column, section_column = find_column(header, "ID"), find_column(header, "Section")
    assert id_column is not None
    name_columns = [find_column(header, label) for label in ("Student", "LastName", "FirstName")]
    grade_column = _find_grade_column(roster, header, title, assignment_names)
    max_row = next((row for row in rows if find_column(row, "Points Possible") is not None), None)
    if max_row is None:
        raise CourseError(f'{roster.name} has no "Points Possible" row. Export it again.')
    heading = old_heading = header[grade_column]
    max_grade = csv_files.parse_max_grade(max_row[grade_column], f'"Points Possible" of {heading}')
    if _TOTAL_TITLE.search(heading):  # Canvas identifies the assignment by the id in parentheses.
        heading = f"{assignment_names[0]} {heading[heading.rindex('(') :]}"
    file = GradeFile(
        [["Student", "ID", "Section", heading], ["    Points Possible", "", "", str(max_grade)]]
    )
    if heading != old_heading:
        file.notes.append(
            f'Canvas would skip a column called "{old_heading}", so it is "{heading}" in the '
            "file. The id refers to the same assignment."
        )
    rows_by_id = {_parse_user_id(row[id_column]): row for row in rows}
    rows_by_id.pop("", None)
    for student_id, row in rows_by_id.items():
        name = ", ".join(row[index] for index in name_columns if index is not None)
        label, old_grade = f"{name} ({student_id})", row[grade_column]
        if student_id not in fractions:
            file.absent.append(label)
        elif (fraction := fractions[student_id]) is None:
            continue  # Omit the row: a blank cell would make Canvas remove the grade.
        elif old_grade.upper() == "EX":
            file.unmatched[student_id] = "excused in Canvas, which a grade would undo"
        else:
            grade = csv_files.format_grade(fraction, max_grade)
            section = "" if section_column is None else row[section_column]
            file.rows.append([name, student_id, section, grade])
            file.graded_ids.append(student_id)
            if csv_files.parse_number(old_grade) not in (None, float(grade)):
                file.notes.append(f"{label}: {grade} replaces the grade {old_grade}.")
    for student_id in fractions.keys() - rows_by_id.keys():
        file.unmatched[student_id] = (
            "anonymous: post the assignment's grades, then download and collect it again"
            if student_id.startswith("anon_")
            else "not in the gradebook"
        )
    return file


def _find_header_row(rows: Rows) -> int | None:
    for index, row in enumerate(rows[:20]):
        if None not in (find_column(row, "ID"), find_column(row, "Student", "LastName")):
            return index
    return None


def _parse_user_id(cell: str) -> str:
    """Return the id in `cell`, which a spreadsheet may have formatted as 4021.0 or 4,021."""
    match = re.fullmatch(r"'?([0-9]+(?:[\s.,'][0-9]{3})*)(?:[.,]00?)?", cell)
    return re.sub(r"\D", "", match[1]) if match else ""


def _match_assignment_name(title: str, names: Sequence[str]) -> str | None:
    """Return the longest of `names` in `title`. week1 matches "week 1", but not "week10"."""
    for name in sorted(names, key=len, reverse=True):
        tokens = re.findall(r"\d+|[^\W\d_]+", name.casefold())
        boundary = r"(?!\d)" if name[-1].isdigit() else ""
        if re.search(r"[\W_]*".join(tokens) + boundary, title):
            return name
    return None


def _find_grade_column(
    roster: Path, header: list[str], title: str | None, names: Sequence[str]
) -> int:
    """Return the index of the only column that matches `title`, or else `names[0]`."""
    # Totals, such as "gdlab Current Score" for an assignment group, have no id in parentheses.
    columns = {  # The full heading, the title and the id, by index.
        index: (match[0].casefold(), match[1].casefold(), match[2])
        for index, cell in enumerate(header)
        if (match := re.fullmatch(r"(.*?)\s*\(([0-9]+)\)", cell, re.DOTALL))
    }
    query = (title or names[0]).strip().casefold()
    exact_matches = [index for index, labels in columns.items() if title and query in labels]
    matches = exact_matches or [
        index
        for index, (_, label, _) in columns.items()
        if (query in label if title else _match_assignment_name(label, names) == names[0])
    ]
    if len(matches) == 1:
        return matches[0]
    choices = "".join(f"\n  {header[index]}" for index in matches or columns)
    raise CourseError(
        f"{len(matches) or 'No'} assignments in {roster.name} have {query!r} in their title. "
        f"Select one with --column:{choices}"
    )
