"""Loads an answer from a saved notebook into this process, with a sliced run."""

import dis
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

from ..checks.evaluation import evaluate_observation
from ..checks.public_checks import CHECK_TIMEOUT_SECONDS, load_public_reference
from ..context import RuntimeContext, get_context, use_context
from ..exceptions import LabError, NotWrittenError
from ..execution.imports import isolate_imports
from ..execution.namespaces import PlainNamespace, run_setup, run_steps
from ..execution.protocol import StepReport, WorkerTask
from ..manifest import AssignmentManifest
from ..notebook.dependencies import DependencyGraph
from ..notebook.discovery import find_notebooks, match_notebook_name
from ..reference_data import ReferenceData
from ..scoring import GradingContext, describe_syntax_error
from ..selection import select_best_notebook, sort_by_preference

type Answer = Callable[..., Any]
type _FileStats = tuple[tuple[str, int, int], ...]  # Each file's name, modification time and size.


@dataclass(frozen=True)
class UnavailableAnswer:
    """A placeholder for an answer that is blank or fails to load. Calling it raises the reason."""

    name: str
    advice: str = ""
    load_error: str = ""  # Empty if the answer is only blank.

    def __call__(self, *arguments: object, **options: object) -> NoReturn:
        if self.load_error:
            raise LabError(f"`{self.name}` cannot be loaded: {self.load_error}")
        raise NotWrittenError(self.name, self.advice)


def is_blank(function: object) -> bool:
    """Return whether the body of `function` is only `raise NotImplementedError()`."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_names != ("NotImplementedError",):
        return False
    # A written answer may use no other global name, and still end with that `raise`.
    return not any("RETURN" in instruction.opname for instruction in dis.get_instructions(code))


def load_saved_answer(name: str, directory: Path, reference_data: ReferenceData) -> Answer | None:
    """Return the answer `name` from the notebooks in `directory`, or None if it is blank there."""
    snapshot = _get_snapshot(
        directory.resolve(), _get_file_stats(directory), reference_data.manifest
    )
    return snapshot.get_answer(name, reference_data)


def _get_file_stats(directory: Path) -> _FileStats:
    """Return a cache key that changes when a notebook or a module in `directory` is saved."""
    with os.scandir(directory) as entries:
        return tuple(
            (entry.name, entry.stat().st_mtime_ns, entry.stat().st_size)
            for entry in entries
            if (".ipynb" in entry.name.lower() or entry.name.endswith(".py")) and entry.is_file()
        )


class _DirectorySnapshot:
    """The notebooks of `directory` in one saved state, with a cache of the loaded answers."""

    def __init__(self, directory: Path, stats: _FileStats, manifest: AssignmentManifest) -> None:
        paths = [directory / name for name, *_ in stats if not name.startswith("._")]
        self._directory, self._manifest = directory, manifest
        self._discovered = find_notebooks(directory, paths, manifest)
        self._graphs: dict[str, DependencyGraph] = {}
        self._answers: dict[str, Answer | None] = {}

    def get_answer(self, name: str, reference_data: ReferenceData) -> Answer | None:
        if name not in self._answers:
            # Only code that loads this answer recursively gets the placeholder.
            self._answers[name] = UnavailableAnswer(name, "", "it needs itself in order to load.")
            try:
                with _enter_assignment(self._directory, reference_data):
                    answer = self._load_answer(name)
            finally:
                self._answers.pop(name, None)
            self._answers[name] = answer
        return self._answers[name]

    def _load_answer(self, name: str) -> Answer | None:
        entry = self._manifest.exercises.get(name)
        for notebook_name in [entry.notebook_name] if entry else self._manifest.notebooks:
            graph = self._get_graph(notebook_name)
            if graph and (answer := _execute_definition(graph, name)):
                return answer
        for filename, reason in self._discovered.unreadable.items():
            if entry and match_notebook_name(filename, self._manifest) == entry.notebook_name:
                load_error = f"{filename} is not a readable notebook: {reason}."
                return UnavailableAnswer(name, load_error=load_error)
        return None

    def _get_graph(self, notebook_name: str) -> DependencyGraph | None:
        """Return the graph of the version of `notebook_name` that the grader would select."""
        versions = sort_by_preference(self._discovered.notebooks[notebook_name])
        if versions and notebook_name not in self._graphs:
            self._graphs[notebook_name] = DependencyGraph(versions[0])
            if len(versions) > 1:
                context = GradingContext(_InProcessRunner(), allows_full_run=False)
                self._graphs[notebook_name] = select_best_notebook(versions, context).best.graph
        return self._graphs.get(notebook_name)


_get_snapshot = lru_cache(maxsize=16)(_DirectorySnapshot)


@contextmanager
def _enter_assignment(directory: Path, reference_data: ReferenceData) -> Iterator[None]:
    """If `directory` is another assignment's, use its reference data and modules in the block."""
    context = get_context()
    if reference_data is context.reference_data:
        yield
        return
    directories = directory, *(other.resolve() for other in context.notebook_directories)
    other_context = RuntimeContext(
        reference_data, directories, explorers_enabled=context.explorers_enabled
    )
    with use_context(other_context), isolate_imports(directory):
        yield


class _InProcessRunner:
    """A `TaskRunner` whose only isolation is a new namespace for each task."""

    is_tainted = False

    def run(self, task: WorkerTask) -> Generator[StepReport]:
        yield from run_steps(task, _create_namespace(task))

    def reset_worker(self) -> None:
        pass


def _create_namespace(task: WorkerTask) -> PlainNamespace:
    namespace = PlainNamespace(Path(task.directory))
    run_setup(task.setup_source, namespace.names)
    return namespace


def _execute_definition(graph: DependencyGraph, name: str) -> Answer | None:
    """Run the slice that defines `name`, and return the definition that the grader would score."""
    notebook = graph.notebook
    steps = graph.build_sliced_run([name], CHECK_TIMEOUT_SECONDS)
    # The cases are run only if the function is redefined after its check, to choose a definition.
    test_count = sum(bool(step.test_name) for step in steps)
    reference = None
    if name in notebook.manifest.function_names and test_count > 1:
        reference = load_public_reference(name)
    cases = {name: reference.cases if reference else []}
    task = WorkerTask(
        str(notebook.path.parent), notebook.manifest.setup_source, steps, cases, False
    )
    namespace = _create_namespace(task)
    function, errors = None, []
    for step, report in zip(steps, run_steps(task, namespace)):
        # Keep the function if its name is later reused for a value, as in `average = 0`.
        if callable(namespace.names.get(name)):
            function = namespace.names[name]
        if step.test_name and report.error:  # A lazy import of the answer failed.
            errors.append(f"in {notebook.name}, its import fails. {report.error}")
        elif step.test_name:
            observation = report.observation
            if reference and observation and evaluate_observation(reference, observation).is_right:
                break
        elif report.error or report.stopped:
            cause = report.error or f"Its code was stopped ({report.stopped})."
            errors.append(f"in {notebook.name}, line {step.line} of a cell fails. {cause}")
    if function and not is_blank(function):
        return function
    syntax_errors = graph.find_invalid_cells(name).values()
    errors += [describe_syntax_error(notebook, error) for error in syntax_errors]
    if errors and graph.has_student_code(name):
        return UnavailableAnswer(name, load_error=errors[-1])
    return None
