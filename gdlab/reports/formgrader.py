"""Injects the marking guides into formgrader's page at request time, so no file contains them."""

from typing import Any

import nbformat
from nbformat.v4 import new_markdown_cell

from ..course.assignment import Assignment
from ..course.course import Course
from ..course.source import SourceNotebook

_IMAGE_STYLE = "<style>.rendered_html img { max-width: 100%; }</style>"


class MarkingGuideExporter:
    """Wraps the nbconvert exporter of formgrader's `SubmissionHandler`."""

    def __init__(self, handler: Any) -> None:
        self._exporter = handler.settings["nbgrader_exporter"]
        self._coursedir = handler.coursedir

    def from_filename(self, filename: str, resources: dict[str, Any]) -> tuple[str, Any]:
        assignment = Assignment(Course(self._coursedir), resources["assignment_id"])
        if assignment.name not in assignment.course.assignment_names:
            return self._exporter.from_filename(filename, resources=resources)
        notebook = nbformat.read(filename, as_version=4)
        source_notebook = assignment.source.notebooks.get(resources["notebook_id"])
        guide_cells = _create_guide_cells(source_notebook) if source_notebook else {}
        cells = [new_markdown_cell(_IMAGE_STYLE)]
        for cell in notebook.cells:
            cells.append(cell)
            if cell.id in guide_cells:
                cells.append(guide_cells[cell.id])
        notebook.cells = cells
        return self._exporter.from_notebook_node(notebook, resources=resources)


def _create_guide_cells(notebook: SourceNotebook) -> dict[str, nbformat.NotebookNode]:
    """Return a cell with the model answer and marking guide of each written exercise, by name."""
    return {
        exercise.name: new_markdown_cell(
            f"**Model answer.** {exercise.solution}\n\n**Marking guide.** {exercise.marking_guide}",
            attachments=cell.get("attachments", {}),
        )
        for cell in notebook.content["cells"]
        if (exercise := notebook.exercises.get(cell["id"])) and exercise.is_written
    }
