"""Packages the feedback as zip archives for bulk upload to Moodle or Canvas."""

import io
import json
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from ..course.assignment import Assignment
from ..feedback_files import FEEDBACK_ZIP_COMMENT, get_feedback_page_path, get_feedback_zip_path
from ..filesystem.writing import write_atomically
from ..formatting import format_student
from ..lms.moodle import resolve_feedback_recipients
from ..submissions.history import SubmissionAttempt, load_history
from ..submissions.upload_names import MOODLE
from .markup import load_template, truncate_text

type TemplateContext = dict[str, Any]


def write_feedback_zips(
    assignment: Assignment, contexts: dict[str, TemplateContext]
) -> tuple[dict[str, Path], dict[str, str]]:
    """Write one archive for each platform, given the feedback `contexts` by student id.

    Returns:
        The archive paths by platform, and the reason for each omitted student.
    """
    entries: dict[str, dict[str, bytes]] = defaultdict(dict)  # By platform, then entry name.
    omitted = {}
    participant_numbers, withheld_reasons = resolve_feedback_recipients(assignment)
    for student_id, context in contexts.items():
        if (attempt := load_history(assignment, student_id).latest_platform_attempt) is None:
            continue
        page = get_feedback_page_path(assignment, student_id).read_bytes()
        student_label = format_student(context["student"])
        if attempt.origin == MOODLE:
            # Moodle ignores the name. Versions before 4.1 use the trailing underscore.
            name = attempt.name.lstrip(".~") or "Participant"
            for number in participant_numbers.get(student_id, []):
                entries[MOODLE][f"{name}_{number}_assignsubmission_file_/feedback.html"] = page
            if student_id in withheld_reasons:
                omitted[student_label] = withheld_reasons[student_id]
        elif entry := _build_canvas_entry(attempt, page, context):
            entries[attempt.origin] |= entry
        else:
            omitted[student_label] = "their latest upload is neither a zip archive nor a notebook"
    paths = {platform: get_feedback_zip_path(assignment, platform) for platform in entries}
    for platform, path in paths.items():
        write_atomically(path, _create_zip(entries[platform]))
    return paths, omitted


def _build_canvas_entry(
    attempt: SubmissionAttempt, page: bytes, context: TemplateContext
) -> dict[str, bytes]:
    """Return the feedback in the file type of the upload, whose filename Canvas gives to it."""
    names = [entry.rpartition("/")[2] for entry in attempt.entries]
    for name in names:
        if name.lower().endswith(".zip"):
            return {name: _create_zip({"feedback.html": page})}
    for name in names:
        if re.search(r"(?i)\.ipynb|\.json$", name):
            return {name: _render_notebook(context)}
    return {}


def _render_notebook(context: TemplateContext) -> bytes:
    template = load_template("feedback.md")
    text = template.render(context, escape_markdown=_escape_markdown, code_block=_format_code_block)
    cells = [
        {"cell_type": "markdown", "id": f"feedback-{index}", "metadata": {}, "source": cell.strip()}
        for index, cell in enumerate(text.split("\0"))
    ]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1).encode()


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with all Markdown syntax escaped except simple code spans."""
    segments = re.split(r"(`[\w.(), =*+/-]+`)", " ".join(text.replace("\0", "").split()))
    segments[::2] = [
        re.sub(r"[&<>\\`*_\[\]|$~#]", lambda match: f"&#{ord(match[0])};", segment)
        for segment in segments[::2]
    ]
    return "".join(segments)


def _format_code_block(text: str, language: str = "text") -> str:
    text = truncate_text(text).replace("\0", "")
    fence = "`" * (1 + max([2, *map(len, re.findall("`+", text))]))
    return f"{fence}{language}\n{text}\n{fence}"


def _create_zip(entries: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = FEEDBACK_ZIP_COMMENT
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()
