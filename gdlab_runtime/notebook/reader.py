"""Reads a submitted notebook as a list of cells, in any encoding and from any editor."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from . import cells
from .cells import RELEASED_DIGEST_KEY, compute_text_digest

MAX_CELLS = 2000
MAX_CELL_CHARACTERS = 50_000  # A longer cell is never parsed.
MAX_CHARACTERS = 1_000_000  # The total over all cells that are not longer than that.


class UnreadableNotebookError(Exception):
    """A file cannot be read as a notebook. The message gives the reason."""


@dataclass
class SavedCell:
    is_code: bool
    source: str
    ids: list[str] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    attachments: Any = None
    # Whether it is a Markdown cell whose source is that of any release.
    is_released_text: bool = False

    @cached_property
    def defined_functions(self) -> list[str]:
        return cells.list_defined_functions(self.source)

    @property
    def images(self) -> list[Any]:
        """The data of the images in its attachments and its outputs."""
        bundles = list(self.attachments.values()) if isinstance(self.attachments, dict) else []
        bundles += [output.get("data") for output in self.outputs if isinstance(output, dict)]
        return [
            content
            for bundle in bundles
            if isinstance(bundle, dict)
            for mime_type, content in bundle.items()
            if mime_type.startswith("image/")
        ]


def is_notebook_file(path: Path) -> bool:
    """Return whether the name or the first bytes of `path` are those of a notebook."""
    if ".ipynb" in path.name.lower():
        return True
    with path.open("rb") as file:
        header = file.read(4096).replace(b"\0", b"")  # This converts ASCII text in UTF-16.
    return header.lstrip(b"\xef\xbb\xbf\xff\xfe \r\n").startswith(b"{") and any(
        key in header for key in (b'"cells"', b'"nbformat"')
    )


def read_cells(path: Path) -> list[SavedCell]:
    """Return the cells of the notebook at `path`, or raise `UnreadableNotebookError`."""
    data = path.read_bytes()
    # An invalid byte can only be in a comment or in Markdown, so replacing it is harmless.
    text = data.decode(json.detect_encoding(data), errors="replace").strip()
    if not text:
        raise UnreadableNotebookError("the file is empty")
    try:
        notebook = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "truncated or damaged" if text.startswith("{") else "not a notebook"
        raise UnreadableNotebookError(f"the file is {cause} ({error})") from None
    try:
        if "worksheets" in notebook:
            notebook = _convert_from_version_3(text)
        if len(notebook["cells"]) > MAX_CELLS:
            raise UnreadableNotebookError(f"it is over the limit of {MAX_CELLS} cells")
        saved_cells = [_parse_cell(cell) for cell in notebook["cells"]]
    except (KeyError, TypeError, AttributeError, ValueError):
        raise UnreadableNotebookError("the file is JSON, but not a notebook") from None
    lengths = (len(cell.source) for cell in saved_cells)
    if sum(length for length in lengths if length <= MAX_CELL_CHARACTERS) > MAX_CHARACTERS:
        raise UnreadableNotebookError(
            f"its cells are over the limit of {MAX_CHARACTERS:,} characters"
        )
    return saved_cells


def _convert_from_version_3(text: str) -> Any:
    import nbformat

    try:
        return nbformat.convert(nbformat.reader.reads(text), 4)
    except nbformat.ValidationError as error:
        raise ValueError(error) from None


def _parse_cell(cell: dict[str, Any]) -> SavedCell:
    outputs, metadata = cell.get("outputs"), cell.get("metadata")
    source = replace_surrogates(cells.get_cell_source(cell))
    return SavedCell(
        is_code=cell.get("cell_type", "code") == "code",
        source=source,
        ids=cells.list_cell_ids(cell),
        outputs=outputs if isinstance(outputs, list) else [],
        attachments=cell.get("attachments"),
        is_released_text=isinstance(metadata, dict)
        and RELEASED_DIGEST_KEY in metadata
        and metadata[RELEASED_DIGEST_KEY] == compute_text_digest(source),
    )


def replace_surrogates(text: str) -> str:
    """Replace each lone surrogate, which JSON allows and UTF-8 does not, with `?`."""
    return text.encode(errors="replace").decode()
