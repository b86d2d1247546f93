"""Parsing and validation of the instructor's source notebooks."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gdlab_runtime.execution.imports import isolate_imports
from gdlab_runtime.execution.namespaces import PlainNamespace
from gdlab_runtime.execution.timeout import TimeLimit
from gdlab_runtime.notebook import cells

from ..exceptions import CourseError
from .discovery import ADVANCED_ASSIGNMENT, BUNDLED_COURSE, MAIN_ASSIGNMENT, list_notebooks
from .source_files import find_imported_modules

Cell = dict[str, Any]

_DEFINITION_TIMEOUT_SECONDS = 60  # Per setup cell or solution cell.

_MARK_SCHEME_PATTERN = re.compile(r"(?m)^.*BEGIN MARK SCHEME.*\n((?s:.*?))^.*END MARK SCHEME.*\n?")
_SOLUTION_DELIMITER_PATTERN = re.compile(r"(?m)^.*(?:BEGIN|END) SOLUTION.*\n?")


@dataclass(frozen=True)
class Exercise:
    name: str
    notebook_name: str
    points: float
    is_written: bool  # True for manually graded Markdown, False for an autograded function.
    solution: str  # The cell's source without the solution delimiters and the marking guide.
    marking_guide: str

    @property
    def grade_cell_id(self) -> str:
        """The id of the nbgrader grade cell, which defines the points."""
        return self.name if self.is_written else f"test-{self.name}"


@dataclass(frozen=True)
class SourceNotebook:
    name: str
    content: dict[str, Any]  # The notebook's JSON, with each cell's source as one string.
    setup_cell: Cell  # The first code cell.
    exercises: dict[str, Exercise]
    experiment_cells: list[Cell]  # The other code cells: plots, explorers and experiments.
    directory: Path

    @cached_property
    def module_sources(self) -> list[str]:
        """The source code of each module in `directory` that the notebook imports."""
        code = [cell["source"] for cell in self.content["cells"] if cell["cell_type"] == "code"]
        return list(find_imported_modules(self.directory, code).values())

    def build_namespace(self) -> dict[str, Any]:
        """Run the setup cell and the solution cells, and return their global variables."""
        namespace = PlainNamespace(self.directory)
        namespace.names["__name__"] = self.name
        sources = {self.setup_cell["id"]: self.setup_cell["source"]}
        for name, exercise in self.exercises.items():
            if not exercise.is_written:
                sources[name] = exercise.solution
        with isolate_imports(self.directory):
            for cell_id, source in sources.items():
                try:
                    with TimeLimit(_DEFINITION_TIMEOUT_SECONDS):
                        namespace.run(cells.transform_cell(source)[0])
                except Exception as error:
                    cause = f"{type(error).__name__}: {error}"
                    raise CourseError(f"{self.name}.ipynb: `{cell_id}` fails ({cause}).") from error
        return namespace.names


class AssignmentSource:
    """The validated source notebooks in `directory`, except those in `excluded_names`."""

    def __init__(self, directory: Path, excluded_names: Container[str] = ()) -> None:
        paths = [path for path in list_notebooks(directory) if path.stem not in excluded_names]
        if not paths:
            raise CourseError(f"{directory} contains no notebook.")
        self.directory = directory
        self.notebooks = {path.stem: _read_notebook(path) for path in paths}
        self.exercises: dict[str, Exercise] = {}
        for notebook in self.notebooks.values():
            for name, exercise in notebook.exercises.items():
                if name in self.exercises:
                    raise CourseError(
                        f"`{name}` is in both {self.exercises[name].notebook_name}.ipynb and "
                        f"{notebook.name}.ipynb. If one is a backup, move it out of {directory}."
                    )
                self.exercises[name] = exercise

    @cached_property
    def solutions(self) -> dict[str, Callable[..., Any]]:
        """The function that each solution cell defines, by exercise name."""
        namespaces = {name: notebook.build_namespace() for name, notebook in self.notebooks.items()}
        return {
            name: namespaces[exercise.notebook_name][name]
            for name, exercise in self.exercises.items()
            if not exercise.is_written
        }


def find_omitted_sources(sources: Sequence[AssignmentSource]) -> list[AssignmentSource]:
    """Return the notebooks of the bundled main assignment that are missing from `sources`.

    The remaining notebooks still plot their recorded curves and refer to their exercises. The
    result is empty if `sources` contains no bundled notebook, and otherwise has at most one item.
    """
    directory = BUNDLED_COURSE / "source" / MAIN_ASSIGNMENT
    present = {name for source in sources for name in source.notebooks}
    main = {path.stem for path in list_notebooks(directory)}
    advanced = {path.stem for path in list_notebooks(directory.with_name(ADVANCED_ASSIGNMENT))}
    if (main | advanced) & present and main - present:
        return [AssignmentSource(directory, excluded_names=present)]
    return []


def _read_notebook(path: Path) -> SourceNotebook:
    try:
        content = json.loads(path.read_bytes())
        for cell in content["cells"]:
            cell["source"] = cells.get_cell_source(cell)
    except (ValueError, KeyError, TypeError) as error:
        raise CourseError(f"{path} is not a readable notebook ({error}).") from None
    try:
        return _parse_notebook(path.stem, content, path.parent.absolute())
    except CourseError as error:
        raise CourseError(f"{path.name}: {error}") from None


def _parse_notebook(notebook_name: str, content: dict[str, Any], directory: Path) -> SourceNotebook:
    answer_cells, test_cells, code_cells = {}, {}, []
    for cell in content["cells"]:
        flags = cell["metadata"].get("nbgrader", {})
        if not (cell_ids := cells.list_cell_ids(cell)):
            raise CourseError("a cell has no id. Save the notebook in JupyterLab 4.")
        # JupyterLab cannot set a cell's id, so nbgrader's `grade_id` takes precedence.
        cell["id"] = cell_ids[0]
        if flags.get("task"):
            raise CourseError(f"`{cell['id']}` is a task cell. Make it a manually graded answer.")
        if flags.get("solution"):
            answer_cells[cell["id"]] = cell
        elif flags.get("grade"):
            test_cells[cell["id"]] = cell
        elif cell["cell_type"] == "code":
            code_cells.append(cell)
    for cell_id, count in Counter(cell["id"] for cell in content["cells"]).items():
        if count > 1:
            raise CourseError(f"{count} cells have the id `{cell_id}`.")
    if not code_cells:
        raise CourseError("the notebook has no set-up cell.")
    exercises = {
        name: _parse_exercise(notebook_name, cell, test_cells.pop(f"test-{name}", None))
        for name, cell in answer_cells.items()
    }
    if test_cells:
        raise CourseError(f"the test cell `{next(iter(test_cells))}` has no answer cell.")
    setup_cell, *experiment_cells = code_cells
    return SourceNotebook(
        notebook_name, content, setup_cell, exercises, experiment_cells, directory
    )


def _parse_exercise(notebook_name: str, answer_cell: Cell, test_cell: Cell | None) -> Exercise:
    name, source = answer_cell["id"], answer_cell["source"]
    is_written = bool(answer_cell["metadata"]["nbgrader"].get("grade"))
    if is_written and answer_cell["cell_type"] != "markdown":
        raise CourseError(f"the manually graded answer `{name}` must be a Markdown cell.")
    if not is_written:
        if not cells.has_definition(source, name) or not cells.is_valid_python(source):
            raise CourseError(f"the answer cell `{name}` must be valid and define `{name}`.")
        if test_cell is None:
            raise CourseError(f"the answer cell `{name}` has no test cell `test-{name}`.")
        # The grader calls the function directly, so any other test would be silently ignored.
        if not _is_single_check_call(test_cell["source"], name):
            raise CourseError(f'the test cell `test-{name}` must contain only `check("{name}")`.')
    points = (test_cell or answer_cell)["metadata"]["nbgrader"].get("points")
    if not isinstance(points, int | float) or points < 0:
        raise CourseError(f"the points of `{name}` must be a number, 0 or more, not {points!r}.")
    marking_guide = "\n".join(_MARK_SCHEME_PATTERN.findall(source)).strip()
    solution = _SOLUTION_DELIMITER_PATTERN.sub("", _MARK_SCHEME_PATTERN.sub("", source)).strip()
    return Exercise(name, notebook_name, float(points), is_written, solution, marking_guide)


def _is_single_check_call(code: str, exercise_name: str) -> bool:
    statements = cells.parse_cell(code) if cells.is_valid_python(code) else []
    return list(map(ast.unparse, statements)) == [f"check({exercise_name!r})"]
