"""Embeds the image files that written answers link to as cell attachments."""

import base64
import hashlib
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from gdlab_runtime.notebook.cell_matching import SubmittedNotebook

from .markdown_links import find_links, replace_spans

_MIME_SUBTYPES = {"jpg": "jpeg", "svg": "svg+xml"}
# A link target that is the path of an image file: it has no URL scheme.
_IMAGE_PATH = re.compile(
    r"""(?P<indent>\s*+)<?+(?!\w{2,}:)"""
    r"""(?P<path>[^<>"'\n]{1,300}?\.(?P<extension>png|jpe?g|gif|webp|svg))>?""",
    re.IGNORECASE,
)


def attach_image_files(
    notebook: SubmittedNotebook, files: list[Path], remaining_bytes: float
) -> list[str]:
    """Replace links to `files` with attachments in the written answers of `notebook`, in place.

    Return a note for each image that is missing or exceeds `remaining_bytes`.
    """
    notes = []
    for exercise_name, matched_cells in notebook.written_cells.items():
        for matched in matched_cells:
            cell, replacements, attachments = matched.cell, {}, {}
            for span in sorted({link.target_span for link in find_links(cell.source)}):
                if not (match := _IMAGE_PATH.match(cell.source, *span)):
                    continue
                relative_path = unquote(match["path"]).replace("\\", "/")
                path = _find_file(notebook.path.parent / relative_path, files)
                if path is None or path.stat().st_size > remaining_bytes:
                    reason = "is too large to show" if path else "was not handed in"
                    notes.append(f"the picture {relative_path} in {exercise_name} {reason}")
                    continue
                data, extension = path.read_bytes(), match["extension"].lower()
                remaining_bytes -= len(data)
                # The name is a digest, so that changing the image changes the answer's text.
                name = f"{hashlib.sha256(data).hexdigest()[:12]}.{extension}"
                mime_type = f"image/{_MIME_SUBTYPES.get(extension, extension)}"
                attachments[name] = {mime_type: base64.b64encode(data).decode()}
                replacements[match.span()] = f"{match['indent']}attachment:{name}"
            if replacements:
                existing = cell.attachments if isinstance(cell.attachments, dict) else {}
                source = replace_spans(cell.source, replacements)
                matched.cell = replace(cell, source=source, attachments=existing | attachments)
    return notes


def _find_file(path: Path, files: list[Path]) -> Path | None:
    """Return `path` if it is in `files`, or else a file with the same name.

    Uploading to a platform can flatten directories.
    """
    candidates = [file for file in files if file.name.casefold() == path.name.casefold()]
    return path if path in candidates else next(iter(candidates), None)
