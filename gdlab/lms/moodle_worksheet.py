"""Parses Moodle's grading worksheet, in any language."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..exceptions import CourseError
from .csv_files import Rows, find_column, parse_number, read_rows

_EXPECTED_FILE = (
    'a Moodle grading worksheet: no column has identifiers such as "Participant 70412". Get it '
    'with "Download grading worksheet" in the assignment, not from the course\'s gradebook.'
)
_IDENTIFIER = re.compile(r"([^\W\d][^\d,;\t|]*?)([0-9]+)")
_COLUMN_TITLES = {
    "id": ["Identifier", "ID", "Identifiant", "Identificador"],
    "name": ["Full name", "Vollständiger Name", "Nom complet", "Nombre completo"],
    "status": ["Status", "Statut", "Estado", "Estatus"],
    "group": ["Group", "Gruppe", "Groupe", "Grupo"],
    "marker": ["Marker", "Bewerter/in", "Évaluateur", "Corrector"],
    "grade": ["Grade", "Bewertung", "Note", "Calificación"],
    "max_grade": ["Maximum Grade", "Bestwertung", "Note maximale", "Calificación máxima"],
}
_DRAFT_STATUS = re.compile("Draft|Entwurf|Brouillon|Borrador", re.IGNORECASE)
_TRAILING_PARENTHESIS = re.compile(r"[)）]$")


@dataclass(frozen=True)
class WorksheetColumns:
    """The index of each column in a worksheet."""

    id: int
    name: int | None  # None with anonymous marking.
    status: int | None
    group: int | None
    grade: int
    max_grade: int
    modified: int
    unrecognized: list[int]  # The columns before `grade` whose titles are unknown.
    is_known_language: bool


@dataclass(frozen=True)
class GradingWorksheet:
    header: list[str]
    columns: WorksheetColumns
    rows: dict[str, list[str]]  # By participant id.

    def get_cell(self, participant_id: str, column: int | None) -> str:
        """Return the participant's value in `column`, or "" if `column` is None."""
        return "" if column is None else self.rows[participant_id][column]

    def get_name(self, participant_id: str) -> str:
        return self.get_cell(participant_id, self.columns.name)

    def format_participant(self, participant_id: str) -> str:
        name = self.get_name(participant_id)
        return f"{name} ({participant_id})" if name else participant_id

    def get_draft_status(self, participant_id: str, group_column: int | None) -> str:
        """Return the participant's status if it denotes a draft, and otherwise ""."""
        column = self.columns.status
        if column is None:  # Moodle's column order is status, group, grade.
            column = (group_column or self.columns.grade) - 1
        status = self.get_cell(participant_id, column).partition(" - ")[0]
        # In every language, "Draft (not submitted)" is the only status with parentheses.
        pattern = _DRAFT_STATUS if self.columns.is_known_language else _TRAILING_PARENTHESIS
        return status if pattern.search(status) else ""


def read_worksheet(path: Path) -> GradingWorksheet:
    """Parse `path`. Raise `CourseError` if it is not a usable grading worksheet."""
    header, *rows = read_rows(path, _find_header_row, _EXPECTED_FILE)
    id_column = _find_id_column(header)
    rows_by_id = {_parse_participant_id(row[id_column]): row for row in rows}
    rows_by_id.pop("", None)
    return GradingWorksheet(
        header, _find_columns(path, header, list(rows_by_id.values())), rows_by_id
    )


def _parse_participant_id(cell: str) -> str:
    return match[2] if (match := _IDENTIFIER.fullmatch(cell)) else ""


def _find_id_column(header: list[str]) -> int:
    first_nonempty = next(index for index, cell in enumerate(header) if cell)
    return find_column(header, *_COLUMN_TITLES["id"]) or first_nonempty


def _find_header_row(rows: Rows) -> int | None:
    for index, (row, next_row) in enumerate(zip(rows[:20], rows[1:])):
        if sum(map(bool, row)) >= 4 and _parse_participant_id(next_row[_find_id_column(row)]):
            return index
    return None


def _find_columns(path: Path, header: list[str], rows: Rows) -> WorksheetColumns:
    """Identify the columns by title in a known language, and otherwise by Moodle's order."""
    id_column = _find_id_column(header)
    by_title = {kind: find_column(header, *titles) for kind, titles in _COLUMN_TITLES.items()}
    name, grade, max_grade = by_title["name"], by_title["grade"], by_title["max_grade"]
    if max_grade is None:
        # It directly follows the grade. If that is unknown too, search from the right, excluding
        # the identifier and the two columns after it.
        start = id_column + 3 if grade is None else grade + 1
        stop = len(header) if grade is None else min(start + 1, len(header))
        candidates = reversed(range(start, stop))
        max_grade = next((index for index in candidates if _is_max_grade_column(rows, index)), None)
    if max_grade is None:
        raise CourseError(
            f"{path.name} has no column with the maximum grade. If the assignment is graded on "
            'a scale, set its grade type to "Point" and download the worksheet again.'
        )
    grade = max_grade - 1 if grade is None else grade
    if name is None and id_column + 1 not in (by_title["status"], grade - 1):
        name = id_column + 1
    # Both "Last modified" titles end in a parenthesis, and the grade's is the second.
    dates = [index for index, title in enumerate(header) if _TRAILING_PARENTHESIS.search(title)]
    grade_dates = [index for index in dates if header[grade].casefold() in header[index].casefold()]
    if not grade_dates and len(dates) < 2:
        raise CourseError(
            f'{path.name} has no column "Last modified (grade)", which Moodle requires. '
            "Download the worksheet again."
        )
    recognized = name, *by_title.values()
    return WorksheetColumns(
        id=id_column,
        name=name,
        status=by_title["status"],
        group=by_title["group"],
        grade=grade,
        max_grade=max_grade,
        modified=(grade_dates or dates)[-1],
        unrecognized=[index for index in range(id_column + 1, grade) if index not in recognized],
        is_known_language=by_title["grade"] is not None,
    )


def _is_max_grade_column(rows: Rows, index: int) -> bool:
    """Return whether column `index` is a nonzero constant, after a numeric or blank column."""
    values = {parse_number(row[index]) for row in rows}
    grades = (row[index - 1] for row in rows if row[index - 1])
    return len(values) == 1 and all(values) and None not in map(parse_number, grades)
