"""The subprocess of `curve_recording`: runs a notebook's experiment cells with the solutions.

It starts no kernel and displays nothing. Its working directory is the source directory.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypedDict

from gdlab_runtime import context
from gdlab_runtime.api.my_work import UnavailableAnswer, my_work
from gdlab_runtime.execution.imports import isolate_imports
from gdlab_runtime.execution.namespaces import PlainNamespace
from gdlab_runtime.notebook import cells
from gdlab_runtime.reference_data import ReferenceData

from ..course.source import AssignmentSource, Cell, SourceNotebook, find_omitted_sources
from ..exceptions import CourseError
from .notebook_process import serve_request, start_cell_timer

# The functions of these modules only display output, so the recorder replaces them with no-ops.
_DISPLAY_MODULES = (
    "gdlab_helpers.explorers",
    *(f"gdlab_runtime.api.{name}" for name in ("check", "share", "hand_in", "progress")),
)
# A recording depends on every loaded module of gdlab_helpers except these, which compute no curve.
_NON_NUMERICAL_MODULES = tuple(
    f"gdlab_helpers.{name}"
    for name in ("check_plugin", "explorers", "widgets", "plots", "style", "tables")
)


class RecorderResult(TypedDict):
    entries: list[dict[str, Any]]
    requested_solutions: list[str]
    module_paths: list[str]  # The loaded numerical modules of gdlab_helpers.


class CurveRecorder:
    """Runs experiment cells in the namespace of the solved `notebook`.

    `my_work` looks up a solution in `source` first, and then in `other_sources`.
    """

    def __init__(
        self,
        source: AssignmentSource,
        notebook: SourceNotebook,
        other_sources: Sequence[AssignmentSource] = (),
    ) -> None:
        self.source, self._other_sources = source, other_sources
        self.requested_solutions: set[str] = set()  # Those that were looked up by name.
        self.recorded_entries: list[dict[str, Any]] | None = None
        self._executor = PlainNamespace(source.directory)
        self.namespace = self._executor.names
        self.namespace |= notebook.build_namespace()
        for name, value in self.namespace.items():
            if str(getattr(value, "__module__", "")).startswith(_DISPLAY_MODULES):
                self.namespace[name] = lambda *args, **kwargs: None
            elif value is my_work:
                self.namespace[name] = _require_answer

    def run_cell(self, cell: Cell) -> None:
        """Run `cell`, and close the figures that it opens."""
        with self.use_solutions():
            self._executor.run(cells.transform_cell(cell["source"])[0])
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")

    def use_solutions(self) -> AbstractContextManager[context.RuntimeContext]:
        """Return a context manager in which the solutions replace the student's answers."""
        runtime_context = context.RuntimeContext(
            context.get_context().reference_data,
            get_solution=self._get_solution,
            recorded_entries=self.recorded_entries,
        )
        return context.use_context(runtime_context)

    def _get_solution(self, name: str) -> Callable[..., Any]:
        self.requested_solutions.add(name)
        for source in self.source, *self._other_sources:
            if name in source.exercises and name in source.solutions:
                return source.solutions[name]
        return self.namespace.get(name, UnavailableAnswer(name, "It is not among the exercises."))


def _require_answer(name: str) -> Callable[..., Any]:
    """Return `my_work(name)`. Raise immediately for a removed exercise, as it does for students."""
    function = my_work(name)
    return function() if isinstance(function, UnavailableAnswer) else function


def record_notebook(
    notebook_name: str,
    reference_directory: str,
    other_directories: list[str],
    custom_solvers: dict[str, Any],
) -> RecorderResult:
    """Run the experiment cells of `notebook_name`, and return what they record.

    Args:
        reference_directory: The last release's reference data, for removed exercises' curves.
        other_directories: The source directories of the course's other assignments.
        custom_solvers: The content of methods.json.
    """
    source, *others = [AssignmentSource(Path(path)) for path in (".", *other_directories)]
    others += find_omitted_sources([source, *others])
    notebook = source.notebooks[notebook_name]
    reference_data = ReferenceData(Path(reference_directory))
    reference_data.methods = custom_solvers
    with context.use_context(context.RuntimeContext(reference_data)), isolate_imports(Path()):
        start_cell_timer(notebook.setup_cell["id"])
        return _record_cells(CurveRecorder(source, notebook, others), notebook.experiment_cells)


def _record_cells(recorder: CurveRecorder, experiment_cells: list[Cell]) -> RecorderResult:
    """Run `experiment_cells`. Raise a `CourseError` that lists every cell that fails."""
    entries: list[dict[str, Any]] = []
    failures = []
    for cell in experiment_cells:
        start_cell_timer(cell["id"])
        recorder.recorded_entries = []
        try:
            recorder.run_cell(cell)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            failures.append(f"the cell `{cell['id']}` fails when run with the solutions ({cause})")
        entries += [entry for entry in recorder.recorded_entries if entry not in entries]
    if failures:
        remedy = "If a cell needs an exercise that you removed, edit or delete that cell too."
        raise CourseError(f"{'; '.join(failures)}. {remedy}")
    paths = [
        str(module.__file__)
        for name, module in sys.modules.items()
        if name.startswith("gdlab_helpers.") and not name.startswith(_NON_NUMERICAL_MODULES)
    ]
    solution_names = sorted(recorder.requested_solutions)
    return RecorderResult(entries=entries, requested_solutions=solution_names, module_paths=paths)


if __name__ == "__main__":
    serve_request(record_notebook)
