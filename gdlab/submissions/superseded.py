"""Rewrites a file that is still needed although a later attempt supersedes a notebook in it."""

import ast
import json
import re
from contextlib import suppress
from pathlib import PurePosixPath

from gdlab_runtime.manifest import NotebookManifest
from gdlab_runtime.notebook import cells
from gdlab_runtime.notebook.cell_matching import SubmittedNotebook
from gdlab_runtime.notebook.reader import MAX_CELL_CHARACTERS, SavedCell

# Written into submitted files, so a change would invalidate stored submission digests.
_NOTICE = "# From a part that a later hand-in replaces: run, but not graded."


def is_notebook_referenced(notebook_path: str, code: str) -> bool:
    """Return whether `code` contains the notebook's filename, or runs or imports its stem."""
    path = PurePosixPath(notebook_path)
    stem_pattern = rf"(?:%run|\bimport|\bfrom)\b.{{0,200}}\b{re.escape(path.stem)}\b"
    return path.name in code or re.search(stem_pattern, code) is not None


def strip_superseded_notebooks(
    superseded: list[SubmittedNotebook], selected: list[SubmittedNotebook]
) -> bytes:
    """Return the file of these notebooks, rewritten so that the grader matches only `selected`.

    The code of `superseded` still runs, because `selected` may call it.
    """
    superseded_functions = {name for item in superseded for name in item.manifest.function_names}
    new_cells = []
    for cell in superseded[0].saved_cells:
        cell_ids = (_match_cell_id(cell, notebook.manifest) for notebook in selected)
        if cell_id := next(filter(None, cell_ids), None):
            new_cells.append(_serialize_cell(cell, cell.source) | {"id": cell_id})
        elif not any(_is_removable(cell, notebook.manifest) for notebook in superseded):
            source = cell.source
            if cell.is_code and not selected:
                # `%run` sets __file__. The grader, which matches this file by name, does not.
                source = f'{_NOTICE}\nif "__file__" in globals():\n    {_wrap_in_exec(source)}'
            elif not superseded_functions.isdisjoint(cells.list_defined_functions(source)):
                source = f"{_NOTICE}\n{_wrap_in_exec(source)}"
            new_cells.append(_serialize_cell(cell, source))
    document = {"cells": new_cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(document, indent=1).encode()


def _match_cell_id(cell: SavedCell, manifest: NotebookManifest) -> str | None:
    """Return the id in `manifest` that matches `cell` by source, or else by id."""
    known_id = next((cell_id for cell_id in cell.ids if cell_id in manifest.cell_roles), None)
    return manifest.cell_ids_by_source.get(cell.source.strip(), known_id)


def _is_removable(cell: SavedCell, manifest: NotebookManifest) -> bool:
    """Return whether `cell` is in `manifest` and has no code that another notebook could need."""
    cell_id = _match_cell_id(cell, manifest)
    if cell_id is None or manifest.cell_roles[cell_id] == "setup":
        return False
    return not cell.is_code or cell.source.strip() == manifest.cell_sources[cell_id]


def _wrap_in_exec(code: str) -> str:
    if len(code) <= MAX_CELL_CHARACTERS:
        with suppress(SyntaxError, RecursionError):  # Parsing converts magics to function calls.
            code = "\n".join(map(ast.unparse, cells.parse_cell(code)))
    return f"exec({code!r})"


def _serialize_cell(cell: SavedCell, source: str) -> dict[str, object]:
    if cell.is_code:
        code_fields = {"cell_type": "code", "execution_count": None, "outputs": cell.outputs}
        return {**code_fields, "metadata": {}, "source": source}
    metadata = {}
    if cell.is_released_text:
        metadata[cells.RELEASED_DIGEST_KEY] = cells.compute_text_digest(source)
    text_fields = {"cell_type": "markdown", "metadata": metadata, "source": source}
    return {**text_fields, "attachments": cell.attachments or {}}
