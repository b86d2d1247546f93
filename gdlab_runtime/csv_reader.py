"""Reads a CSV file as a spreadsheet program saves it, in any locale."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .decoding import decode_text
from .exceptions import LabError

_SEPARATORS = "\t;|, "  # By preference. Commas and spaces also occur in titles and numbers.
_MAX_HEADER_LINE = 100
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}
# Strings that mean a missing value in a numeric column. In a text column they are valid labels.
_MISSING_VALUES = "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"


@dataclass
class CsvTable:
    table: pd.DataFrame  # Stripped strings. The index is the data row, from 0.
    separator: str
    decimal: str | None  # The decimal separator, if the caller specified it.
    header: list[str]  # The file's column names. In `table`, a repeated "y" becomes "y.1".

    def resolve_columns(self, names: str | Sequence[str]) -> list[str]:
        """Return the columns that match `names`, ignoring case and spacing."""
        resolved = []
        for name in [names] if isinstance(names, str | int) else names:
            matches = [
                column for column in self.table if _normalize_text(column) == _normalize_text(name)
            ]
            if (
                len(matches) != 1
                or [*map(_normalize_text, self.header)].count(_normalize_text(name)) > 1
            ):
                columns = ", ".join(map(repr, self.table.columns[:12]))
                raise LabError(
                    f"One column must be called {name!r}, but the columns are {columns}. The file "
                    'needs a line of column names. If they look garbled, save it as "CSV UTF-8".'
                )
            resolved += matches
        return resolved

    def require_complete_columns(self, names: list[str]) -> None:
        """Raise `LabError` if one of the columns `names` is unnamed or has an empty cell."""
        for name in names:
            if _is_unnamed(name):
                raise LabError(f"A column has no name. Give it one, or add `drop=[{name!r}]`.")
            if len(empty_rows := self.table.index[self.table[name] == ""]):
                raise LabError(
                    f"The column {name!r} has {len(empty_rows)} gap(s), the first in data row "
                    f"{empty_rows[0] + 1}. Fill them in, or delete those rows."
                )

    def normalize_column(self, name: str) -> pd.Series:
        """Return the column `name`, with normalized case and spacing."""
        return self.table[name].map(_normalize_text)

    def is_numeric(self, name: str) -> bool:
        """Return whether every cell of the column `name` is a number."""
        return bool(self._parsed_columns[name].notna().any(axis=1).all())

    def is_text(self, name: str) -> bool:
        """Return whether at least half of column `name` is text, excluding malformed numbers."""
        unparsed = self.normalize_column(name)[self._parsed_columns[name].isna().all(axis=1)]
        is_word = ~unparsed.isin(_MISSING_VALUES) & ~unparsed.str.fullmatch(r"\W*\d[\d\W]*")
        return bool(is_word.sum() >= len(self.table) / 2)

    def parse_numbers(self, name: str) -> pd.Series:
        """Return the column `name` as floats. Raise if a cell, such as 1,234, is ambiguous."""
        cells, parsed = self.table[name], self._parsed_columns[name]
        complete = parsed.dropna(axis=1)
        if complete.empty:
            row = parsed.index[parsed[parsed.count().idxmax()].isna()][0]
            raise LabError(
                f"The column {name!r} must hold numbers, but data row {row + 1} has "
                f"{cells[row][:40]!r}. Write plain numbers, all with the same decimal mark, or "
                f"delete such rows. If it is no feature, add `drop=[{name!r}]`."
            )
        decimal = complete.columns[0]
        if len(ambiguous := cells[complete.min(axis=1) != complete.max(axis=1)]):
            if len(self._decimal_separators) == 1:
                (decimal,) = self._decimal_separators
            elif self._decimal_separators or self.separator == ";" or "," in ambiguous.iloc[0]:
                raise LabError(
                    f"In the column {name!r}, data row {ambiguous.index[0] + 1} has "
                    f"{ambiguous.iloc[0]!r}, which reads two ways. Say which is the decimal mark: "
                    'add `decimal=","` or `decimal="."` to load_csv.'
                )
        return complete[decimal].rename(name)

    @cached_property
    def _parsed_columns(self) -> dict[str, pd.DataFrame]:
        """Each column's numbers under each decimal separator, with NaN for invalid cells."""
        decimals = [self.decimal] if self.decimal else list(_THOUSANDS_SEPARATORS)
        return {
            name: pd.DataFrame({decimal: _parse_numbers(cells, decimal) for decimal in decimals})
            for name, cells in self.table.items()
        }

    @cached_property
    def _decimal_separators(self) -> set[str]:
        """The decimal separators of the columns that parse with exactly one separator."""
        candidates = (parsed.dropna(axis=1).columns for parsed in self._parsed_columns.values())
        return {decimals[0] for decimals in candidates if len(decimals) == 1}


def read_table(path: Path, column: str, max_megabytes: float, options: dict[str, Any]) -> CsvTable:
    """Read the table whose header contains `column`. `options` are those of `pandas.read_csv`."""
    if not path.is_file():
        raise LabError(f"There is no file {path.resolve()}. Put yours beside this notebook.")
    if path.stat().st_size > max_megabytes * 1e6:
        raise LabError(f"{path.name} is over {max_megabytes} MB. Keep a sample of its rows.")
    options = dict(options)
    if encoding := options.pop("encoding", None):
        text = path.read_text(encoding, errors="replace").removeprefix("\ufeff")
    else:
        text = decode_text(path.read_bytes())
    if "\0" in text:
        raise LabError(f'{path.name} cannot be read as text. Save it as "CSV UTF-8".')
    lines = io.StringIO(unicodedata.normalize("NFC", text), newline=None).readlines()
    try:
        separator, start = _find_header(lines[:_MAX_HEADER_LINE], column)
        header = next(csv.reader(lines[start:], delimiter=separator, skipinitialspace=True), [])
        if options.keys() & {"skiprows", "header", "names"}:
            start = 0
        layout = {"delimiter": options.pop("sep", separator), "skipinitialspace": True}
        text_options = {"engine": "python", "dtype": str, "keep_default_na": False}
        table = pd.read_csv(io.StringIO("".join(lines[start:])), **layout | text_options | options)
    except (ValueError, csv.Error) as error:
        raise LabError(f"{path.name} is not a table with a column {column!r} ({error}).") from None
    # When the rows are longer than the header, pandas shifts the names to the right.
    if not table.index.equals(pd.RangeIndex(len(table))) and "index_col" not in options:
        raise LabError(
            f"{path.name} has rows longer than its line of names. Does each column have a name, "
            f"and is one of them {column!r}?"
        )
    table = table.reset_index(drop=True).astype(object).fillna("")
    table = table.map(lambda cell: str(cell).strip()).astype(object)
    table = table.rename(columns=str)
    is_filled = table != ""
    is_retained = [is_filled[name].any() or not _is_unnamed(name) for name in table]
    decimal = options.get("decimal") or _THOUSANDS_SEPARATORS.get(options.get("thousands", ""))
    return CsvTable(table.loc[is_filled.any(axis=1), is_retained], separator, decimal, header)


def _find_header(lines: list[str], column: str) -> tuple[str, int]:
    """Return the separator and the line index of the header, preferring a row with `column`."""
    headers = []
    for priority, separator in enumerate(_SEPARATORS):
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        start = 0
        for row in reader:
            names = [_normalize_text(cell) for cell in row if cell.strip()]
            if len(names) > 1:
                rank = _normalize_text(column) not in names, priority, -len(names)
                headers.append((rank, start, separator))
            start = reader.line_num
    _, start, separator = min(headers, default=(None, 0, ","))
    return separator, start


def _parse_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    thousands_separator = f"[{_THOUSANDS_SEPARATORS.get(decimal, '')}\\s'’]"
    integer_part = rf"[1-9]\d{{0,2}}(?:{thousands_separator}\d{{3}})+|\d*"
    number = re.compile(rf"[+-]?(?:{integer_part})(?:{re.escape(decimal)}\d*)?(?:e[+-]?\d+)?")

    def normalize_number(cell: str) -> str:
        cell = cell.lower().replace("−", "-")
        if number.fullmatch(cell):
            return re.sub(thousands_separator, "", cell).replace(decimal, ".")
        return {"true": "1", "false": "0"}.get(cell, "")

    numbers = pd.to_numeric(cells.map(normalize_number), errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def _normalize_text(text: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def _is_unnamed(name: str) -> bool:
    return name.startswith("Unnamed: ") or not name.strip()
