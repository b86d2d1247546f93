"""Reads CSV files as spreadsheets save them, and writes CSV files that are safe to open."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from gdlab_runtime.decoding import decode_text

from ..exceptions import CourseError

MAX_BYTES = 50_000_000
type Rows = list[list[str]]
# The fraction of the maximum points, by student id. None leaves the platform's grade unchanged.
type GradeFractions = dict[str, float | None]


@dataclass
class GradeFile:
    """The rows to upload to a platform, and a report on them."""

    rows: Rows
    graded_ids: list[str] = field(default_factory=list)
    unmatched: dict[str, str] = field(default_factory=dict)  # The reason, by student id.
    absent: list[str] = field(default_factory=list)  # Students in the roster with no submission.
    absence_reason: str = "no submission was collected"
    notes: list[str] = field(default_factory=list)


def read_rows(path: Path, find_header: Callable[[Rows], int | None], expected: str) -> Rows:
    """Return the header and the rows of `path`, stripped and padded to the same length.

    Args:
        find_header: Returns the index of the header row, or None if there is none.
        expected: Describes the expected file in the error message.
    """
    if path.stat().st_size > MAX_BYTES:
        raise CourseError(f"{path.name} exceeds the limit of {MAX_BYTES // 10**6} MB for a roster.")
    text = unicodedata.normalize("NFC", decode_text(path.read_bytes()))
    if "\0" in text:
        raise CourseError(f'{path.name} is not a CSV file in UTF-8. Save it as "CSV UTF-8".')
    csv.field_size_limit(MAX_BYTES)  # Moodle's worksheet contains complete online texts.
    for delimiter in ",;\t|":
        stream = io.StringIO(text, newline="")
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
        column_count = max(map(len, rows), default=0)
        rows = [row + [""] * (column_count - len(row)) for row in rows]
        if (header_index := find_header(rows)) is not None:
            header, *body = rows[header_index:]
            return [header, *(row for row in body if row != header)]
    raise CourseError(f"{path.name} is not {expected}")


def find_column(header: list[str], *titles: str) -> int | None:
    """Return the index of the first column with one of `titles`, ignoring case."""
    expected = {title.casefold() for title in titles}
    normalized = (" ".join(cell.replace("_", " ").casefold().split()) for cell in header)
    return next((index for index, cell in enumerate(normalized) if cell in expected), None)


def parse_number(cell: str) -> float | None:
    """Parse `cell`, taking its last dot or comma as the decimal separator, or return None."""
    pattern = r"\+?([0-9][0-9.,]*?)(?:[.,]([0-9]+))?([eE][+-]?[0-9]{1,2})?"
    if not (match := re.fullmatch(pattern, re.sub(r"[\s']", "", cell))):
        return None
    return float(f"{re.sub('[.,]', '', match[1])}.{match[2] or 0}{match[3] or ''}")


def parse_max_grade(cell: str, location: str) -> float:
    """Parse `cell` as a positive number. `location` identifies it in error messages."""
    if re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", cell):
        raise CourseError(
            f"{location} is {cell!r}, which is ambiguous. Write it with two decimals."
        )
    if not (value := parse_number(cell)):
        raise CourseError(f"{location} is {cell[:40]!r}, not a number above 0. Grade it in points.")
    return value


def format_grade(fraction: float, max_grade: float) -> str:
    """Format `fraction * max_grade`, capped at `max_grade`.

    The decimal separator is a dot, which both platforms accept in every language.
    """
    rounded = round(fraction * max_grade, 2)
    return f"{rounded:.2f}" if rounded <= max_grade else f"{max_grade:.10g}"


def encode_csv(rows: Iterable[list[str]], encoding: str) -> bytes:
    stream = io.StringIO()
    csv.writer(stream).writerows(map(_escape_formula, row) for row in rows)
    return stream.getvalue().encode(encoding)


def _escape_formula(cell: str) -> str:
    """Prevent a spreadsheet from evaluating `cell` as a formula."""
    return f"'{cell}" if re.match(r"\s*[=+@-].", cell, re.DOTALL) else cell
