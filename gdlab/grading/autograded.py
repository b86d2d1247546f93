"""Builds the notebooks in `autograded/`: the blank notebook with a student's work and results."""

import re
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt

from gdlab_runtime.notebook.cell_matching import MatchedCell
from gdlab_runtime.notebook.cells import SHARE_KEY
from gdlab_runtime.notebook.reader import SavedCell, replace_surrogates

from .figures import (
    CAPTIONS_KEY,
    build_figures,
    extract_image,
    format_attachment_name,
    join_lines,
    replace_images_with_labels,
)
from .notebook import GradedNotebook

type Json = dict[str, Any]

# The first character of an HTML tag, of an image, or of a link target that is not an HTTP(S) URL.
_UNSAFE_MARKUP = re.compile(r"<(?=[A-Za-z/!?])|!(?=\[)|\](?=[(:](?!\s*https?://))")
_OUTPUT_MIME_TYPES = "image/png", "image/jpeg"  # Formgrader would inline an SVG in its page.
_MAX_OUTPUT_CHARACTERS = 2000
_OUTPUT_OVERHEAD_BYTES = 100  # Counted per output, so that many small outputs reach the limit.


class AutogradedNotebookBuilder:
    """Builds one notebook, keeping at most `max_output_bytes` of the student's saved outputs."""

    def __init__(self, graded: GradedNotebook, max_output_bytes: float) -> None:
        self._notebook, self._outcomes = graded.notebook, graded.outcomes
        self._notice = graded.notice
        self._remaining_bytes = max_output_bytes

    def build_notebook(self, blank_notebook: Json) -> Json:
        """Return `blank_notebook` with the student's cells and the results inserted."""
        # Both are keyed by the id of a cell of `blank_notebook`. None is the top of the notebook.
        primary_cells: dict[str | None, MatchedCell] = {}
        added_cells: dict[str | None, list[SavedCell]] = {}
        answer_cells = [cell for cells in self._notebook.written_cells.values() for cell in cells]
        for matched in sorted(self._notebook.matched_cells, key=lambda cell: not cell.is_edited):
            if matched.role != "added" and matched.cell_id not in primary_cells:
                primary_cells[matched.cell_id] = matched
            elif matched.is_edited and not (
                matched in answer_cells or matched.cell.is_released_text
            ):
                added_cells.setdefault(matched.cell_id, []).append(matched.cell)
        notice = _escape_markdown(self._notice)
        cells = [_make_markdown_cell("notice", f"**{notice}**")] if notice else []
        for blank_cell in None, *blank_notebook["cells"]:
            cell_id = blank_cell and blank_cell["id"]
            if blank_cell and (cell := self._fill_cell(blank_cell, primary_cells.get(cell_id))):
                cells.append(cell)
            for saved_cell in added_cells.get(cell_id, []):
                cells.append(self._build_added_cell(f"added-{len(cells)}", saved_cell))
        return {**blank_notebook, "cells": cells}

    def _fill_cell(self, blank_cell: Json, matched: MatchedCell | None) -> Json | None:
        """Return `blank_cell` with the student's work or the result.

        Return None for an experiment cell that is unedited and has no outputs.
        """
        cell_id = blank_cell["id"]
        metadata = {
            key: value for key, value in blank_cell["metadata"].items() if key == "nbgrader"
        }
        cell = {**blank_cell, "metadata": metadata}
        role = self._notebook.manifest.cell_roles[cell_id]
        if role == "written":
            if answer := self._outcomes[cell_id].answer:
                answer_cells = [item.cell for item in self._notebook.written_cells[cell_id]]
                adjacent_cells = self._notebook.find_adjacent_cells(cell_id)
                outputs = [output for item in adjacent_cells for output in item.cell.outputs]
                cell = _add_figures(cell, answer, answer_cells, outputs)
        elif role == "test":
            outcome = self._outcomes[cell_id.removeprefix("test-")]
            text = f"{outcome.status}: {outcome.message}".removesuffix(": ")
            cell["outputs"] = [_make_stream_output(text)]
        elif matched and role != "prose":
            cell |= {"source": matched.cell.source, "outputs": self._filter_outputs(matched.cell)}
        if role == "experiment" and not (matched and (matched.is_edited or cell["outputs"])):
            return None
        return cell

    def _build_added_cell(self, cell_id: str, saved_cell: SavedCell) -> Json:
        """Convert a cell that the student added."""
        cell = _make_markdown_cell(cell_id, saved_cell.source)
        if not saved_cell.is_code:
            return _add_figures(cell, saved_cell.source, [saved_cell], [])
        outputs = self._filter_outputs(saved_cell)
        return cell | {"cell_type": "code", "execution_count": None, "outputs": outputs}

    def _filter_outputs(self, saved_cell: SavedCell) -> list[Json]:
        """Return the image and text outputs. Other types could run scripts in the browser."""
        outputs = []
        for output in saved_cell.outputs:
            if not isinstance(output, dict):
                continue
            image = extract_image(output.get("data"))
            if image and image.mime_type in _OUTPUT_MIME_TYPES:
                if not self._try_allocate_bytes(len(image.encoded)):
                    continue
                metadata = output.get("metadata")
                title = metadata.get(SHARE_KEY) if isinstance(metadata, dict) else None
                metadata = {}
                if isinstance(title, str):
                    metadata[SHARE_KEY] = replace_surrogates(title[:200])
                data = {image.mime_type: image.encoded}
                outputs.append({"output_type": "display_data", "data": data, "metadata": metadata})
            else:
                text = join_lines(output.get("text"))[:_MAX_OUTPUT_CHARACTERS]
                if text and self._try_allocate_bytes(len(text)):
                    outputs.append(_make_stream_output(replace_surrogates(text)))
        return outputs

    def _try_allocate_bytes(self, byte_count: int) -> bool:
        """Subtract `byte_count` from the output limit. Return False if it exceeds the limit."""
        if byte_count > self._remaining_bytes:
            return False
        self._remaining_bytes -= byte_count + _OUTPUT_OVERHEAD_BYTES
        return True


def _escape_markdown(markdown: str) -> str:
    """Disable HTML, images and non-HTTP links with a space, which leaves `$a<b$` valid LaTeX."""
    return _UNSAFE_MARKUP.sub(r"\g<0> ", markdown)


def _add_figures(cell: Json, markdown: str, saved_cells: list[SavedCell], outputs: list) -> Json:
    """Return `cell` with the text `markdown`, then the images of `saved_cells` and `outputs`."""
    text, urls = replace_images_with_labels(markdown)
    bundles = [item for saved in saved_cells for item in _list_referenced_attachments(saved)]
    bundles += [("output", output.get("data")) for output in outputs if isinstance(output, dict)]
    images = [(url, image) for url, bundle in bundles if (image := extract_image(bundle))]
    figures = build_figures(urls, images)
    if not figures:
        return cell | {"source": _escape_markdown(text)}
    paragraphs, attachments = [_close_code_fence(_escape_markdown(text))], {}
    for number, figure in enumerate(figures, 1):
        paragraphs.append(_escape_markdown(" ".join(figure.caption.split())))
        if figure.image:
            name = format_attachment_name(number)
            attachments[name] = {figure.image.mime_type: figure.image.encoded}
            paragraphs.append(f"![{figure.caption}](attachment:{name})")
    metadata = {**cell["metadata"], CAPTIONS_KEY: [figure.caption for figure in figures]}
    source = "\n\n".join(paragraphs)
    return cell | {"source": source, "attachments": attachments, "metadata": metadata}


def _list_referenced_attachments(cell: SavedCell) -> list[tuple[str, object]]:
    """Return (URL, MIME bundle) pairs. Jupyter keeps an attachment after its link is deleted."""
    if not isinstance(cell.attachments, dict):
        return []
    source = unquote(cell.source)
    attachments = [(f"attachment:{name}", bundle) for name, bundle in cell.attachments.items()]
    return [(url, bundle) for url, bundle in attachments if unquote(url) in source]


def _close_code_fence(markdown: str) -> str:
    """Close an unterminated code block, which would include any text appended to `markdown`."""
    last_token = MarkdownIt().parse(f"{markdown}\n\nmore")[-1]
    return f"{markdown}\n{last_token.markup}" if last_token.type == "fence" else markdown


def _make_markdown_cell(cell_id: str, source: str) -> Json:
    return {"cell_type": "markdown", "id": cell_id, "metadata": {}, "source": source}


def _make_stream_output(text: str) -> Json:
    return {"output_type": "stream", "name": "stdout", "text": text}
