"""The blank and solved versions of a source notebook, and the manifest of the blank ones."""

from collections.abc import Sequence
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader import preprocessors
from nbgrader.utils import is_solution
from traitlets.config import Config

from gdlab_runtime.manifest import AssignmentManifest, CellRole, ExerciseJson, ManifestJson
from gdlab_runtime.notebook.cells import RELEASED_DIGEST_KEY, compute_text_digest

from ..exceptions import CourseError
from .source import AssignmentSource, SourceNotebook, find_omitted_sources

type Resources = dict[str, Any]  # The state that nbconvert passes between preprocessors.


class PrepareForStudents(preprocessors.NbGraderPreprocessor):
    """Removes widget state and solution attachments, and stores each Markdown cell's digest."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        nb.metadata.pop("widgets", None)
        # The tag lets "Run All" continue after a failed check or an exception from an answer.
        # The setup cell is not tagged, because every other cell depends on it.
        for cell in [cell for cell in nb.cells if cell.cell_type == "code"][1:]:
            cell.metadata.tags = sorted({*cell.metadata.get("tags", []), "raises-exception"})
        for cell in nb.cells:
            if is_solution(cell):
                cell.pop("attachments", None)
            elif cell.cell_type == "markdown":
                cell.metadata[RELEASED_DIGEST_KEY] = compute_text_digest(cell.source)
        return nb, resources


_PREPROCESSOR_CLASSES = (
    PrepareForStudents,
    preprocessors.LockCells,
    preprocessors.ClearSolutions,
    preprocessors.ClearOutput,
    preprocessors.ClearHiddenTests,
    preprocessors.ClearMarkScheme,
    preprocessors.ComputeChecksums,
)


def make_blank_notebook(source: SourceNotebook, config: Config) -> NotebookNode:
    """Return the student version of `source`, as `nbgrader generate_assignment` writes it."""
    notebook = nbformat.from_dict(source.content)
    notebook.nbformat_minor = max(notebook.nbformat_minor, 5)  # Cell ids require nbformat 4.5.
    try:
        for preprocessor_class in _PREPROCESSOR_CLASSES:
            notebook, _ = preprocessor_class(config=config).preprocess(notebook, {})
    except (RuntimeError, ValueError) as error:
        raise CourseError(f"{source.name}.ipynb: {error}") from error
    return notebook


def make_solved_notebook(source: SourceNotebook, config: Config) -> NotebookNode:
    """Return the student version of `source` with the solution in each answer cell."""
    notebook = make_blank_notebook(source, config)
    for cell in notebook.cells:
        if cell.id in source.exercises:
            cell.source = source.exercises[cell.id].solution
    return notebook


def build_manifest(
    source: AssignmentSource,
    blank_notebooks: dict[str, NotebookNode],
    other_sources: Sequence[AssignmentSource] = (),
) -> AssignmentManifest:
    """Return the manifest against which the runtime and the grader match students' notebooks.

    Args:
        source: The assignment to describe.
        blank_notebooks: The student version of each notebook of `source`, by name.
        other_sources: The course's other assignments, whose functions the notebooks may use.
    """
    exercises: dict[str, ExerciseJson] = {
        name: {
            "part": exercise.notebook_name,
            "points": exercise.points,
            "written": exercise.is_written,
        }
        for name, exercise in source.exercises.items()
    }
    notebooks = {
        name: _list_manifest_cells(notebook, blank_notebooks[name])
        for name, notebook in source.notebooks.items()
    }
    external: dict[str, tuple[str, str]] = {}
    for other in *other_sources, *find_omitted_sources([source, *other_sources]):
        assignment_name = other.directory.name if other in other_sources else ""
        for name, exercise in other.exercises.items():
            if not exercise.is_written and name not in exercises:
                external.setdefault(name, (assignment_name, exercise.notebook_name))
    return AssignmentManifest(
        ManifestJson(
            assignment=source.directory.name,
            exercises=exercises,
            elsewhere=external,
            parts=notebooks,
        )
    )


def _list_manifest_cells(
    source: SourceNotebook, blank_notebook: NotebookNode
) -> list[tuple[str, CellRole, str]]:
    """Return the id, role and source of each cell of `blank_notebook`."""
    roles: dict[str, CellRole] = {cell["id"]: "experiment" for cell in source.experiment_cells}
    roles[source.setup_cell["id"]] = "setup"
    for name, exercise in source.exercises.items():
        roles[name] = "written" if exercise.is_written else "answer"
        if not exercise.is_written:
            roles[exercise.grade_cell_id] = "test"
    return [(cell.id, roles.get(cell.id, "prose"), cell.source) for cell in blank_notebook.cells]
