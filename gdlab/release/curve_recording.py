"""Records the experiments' curves with the solutions, as a fallback for missing answers."""

import ast
import json
import os
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from gdlab_helpers.recordings import RecordingKey
from gdlab_runtime.execution.worker import WORKER_ENVIRONMENT
from gdlab_runtime.packages import COURSE_PACKAGE, PACKAGE_ROOT

from ..course.settings import DEFAULT_CELL_TIMEOUT_SECONDS
from ..course.source import AssignmentSource, Exercise, SourceNotebook, find_omitted_sources
from ..course.source_files import find_referenced_data_files, iter_syntax_nodes
from ..digest import compute_digest, compute_file_digest
from ..exceptions import CourseError
from .notebook_process import ProcessExitError, run_notebook_process
from .schemas import CurveRecording, CustomSolver

_HELPERS_DIRECTORY = PACKAGE_ROOT / COURSE_PACKAGE
# A notebook may skip its experiments if NBGRADER_EXECUTION is set.
_ENVIRONMENT = {
    name: value for name, value in WORKER_ENVIRONMENT.items() if name != "NBGRADER_EXECUTION"
}


@dataclass(frozen=True)
class _RecordingContext:
    """The inputs that all the notebooks of one assignment share."""

    exercises: dict[str, Exercise]  # Those of every assignment, by name.
    other_directories: list[str]  # The source directories of the other assignments.
    custom_solvers: dict[str, object]  # The content of methods.json.
    timeout_seconds: float

    def compute_solution_digest(self, name: str) -> str | None:
        """Return the digest of the solution of `name`, or None if that exercise was removed."""
        return compute_digest(self.exercises[name].solution) if name in self.exercises else None


def get_recording_path(reference_directory: Path, notebook_name: str) -> Path:
    return reference_directory / "curves" / f"{notebook_name}.json"


def write_curves(
    source: AssignmentSource,
    reference_directory: Path,
    previous_directories: list[Path],
    other_sources: Sequence[AssignmentSource] = (),
    custom_solvers: dict[str, CustomSolver] | None = None,
    timeout_seconds: float = DEFAULT_CELL_TIMEOUT_SECONDS,
) -> None:
    """Write a `CurveRecording` of each notebook of `source` to `reference_directory`.

    Args:
        previous_directories: Reference data of earlier releases. A notebook is run only if none
            of them has a current recording of it.
        other_sources: The course's other assignments, whose solutions `my_work` returns.
        timeout_seconds: The timeout of each cell.
    """
    sources = [source, *other_sources, *find_omitted_sources([source, *other_sources])]
    context = _RecordingContext(
        {name: exercise for each in sources[::-1] for name, exercise in each.exercises.items()},
        [str(other.directory.absolute()) for other in other_sources],
        {name: solver.model_dump() for name, solver in (custom_solvers or {}).items()},
        timeout_seconds,
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(
            lambda notebook: _load_or_record(context, notebook, previous_directories),
            source.notebooks.values(),
        )
        recordings = dict(zip(source.notebooks, results))
    for name, recording in recordings.items():
        path = get_recording_path(reference_directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(recording.model_dump(), separators=(",", ":"))
        path.write_text(text.replace('{"name"', '\n{"name"') + "\n")  # One entry per line.


def _load_or_record(
    context: _RecordingContext, notebook: SourceNotebook, previous_directories: list[Path]
) -> CurveRecording:
    """Return a current recording of `notebook` from `previous_directories`, or else a new one."""
    previous_recordings = {}
    for directory in previous_directories:
        if recording := CurveRecording.load(get_recording_path(directory, notebook.name)):
            if _is_current(context, notebook, recording):
                return recording
            previous_recordings[directory] = recording
    directory = next(iter(previous_recordings), previous_directories[0])
    recording = _record_notebook(context, notebook, directory)
    if directory in previous_recordings:
        _copy_curves_of_removed_exercises(context, previous_recordings[directory], recording)
    return recording


def _is_current(
    context: _RecordingContext, notebook: SourceNotebook, recording: CurveRecording
) -> bool:
    """Return whether the code, helper files and solutions that `recording` used are unchanged."""
    if recording.code_digest != _compute_code_digest(context, notebook):
        return False
    if recording.helper_digests != _hash_helper_files(recording.helper_digests):
        return False
    referenced_names = _find_names(cell["source"] for cell in notebook.experiment_cells)
    return all(
        context.compute_solution_digest(name) == digest
        for name, digest in recording.solution_digests.items()
        # Removing a solver matters only if a cell references it by name, and so might fail.
        if name in context.exercises or name in referenced_names
    )


def _record_notebook(
    context: _RecordingContext, notebook: SourceNotebook, previous_directory: Path
) -> CurveRecording:
    """Run the experiment cells of `notebook` in a subprocess, and return their recording."""
    path = notebook.directory / f"{notebook.name}.ipynb"
    arguments: dict[str, object] = {
        "reference_directory": str(previous_directory.absolute()),
        "other_directories": context.other_directories,
        "custom_solvers": context.custom_solvers,
    }
    # -P imports the installed packages, not the last release's copies in the source directory.
    options = ["-P", "-m", "gdlab.release.curve_recorder"]
    try:
        result = run_notebook_process(
            options, path, arguments, _ENVIRONMENT, context.timeout_seconds
        )
    except ProcessExitError as error:
        raise CourseError(f"{path.name}: {error}") from None
    referenced_names = _find_names(cell["source"] for cell in notebook.experiment_cells)
    names = {*result["requested_solutions"], *(referenced_names & notebook.exercises.keys())}
    names |= _find_called_exercises(context.exercises, names)
    paths = sorted([*map(Path, result["module_paths"]), *_HELPERS_DIRECTORY.glob("data/*.csv")])
    return CurveRecording(
        digest=_compute_code_digest(context, notebook),
        solutions={name: context.compute_solution_digest(name) for name in sorted(names)},
        helpers=_hash_helper_files(
            path.relative_to(_HELPERS_DIRECTORY).as_posix() for path in paths
        ),
        entries=result["entries"],
    )


def _find_called_exercises(exercises: dict[str, Exercise], names: set[str]) -> set[str]:
    """Return the exercises that the solutions of `names` call, transitively, in their notebooks."""
    called_names: set[str] = set()
    pending_names = list(names & exercises.keys())
    while pending_names:
        caller = exercises[pending_names.pop()]
        for name in (_find_names([caller.solution]) & exercises.keys()) - called_names:
            if exercises[name].notebook_name == caller.notebook_name:
                called_names.add(name)
                pending_names.append(name)
    return called_names


def _copy_curves_of_removed_exercises(
    context: _RecordingContext, old: CurveRecording, new: CurveRecording
) -> None:
    """Add to `new` the entries of `old` that cannot be recorded again without their solution."""
    if removed_names := [name for name in old.solution_digests if name not in context.exercises]:
        keys = [RecordingKey(entry["name"], entry["numbers"]) for entry in new.entries]
        new.entries += [
            entry for entry in old.entries if not any(key.matches(entry) for key in keys)
        ]
        new.solution_digests |= dict.fromkeys(removed_names)


def _compute_code_digest(context: _RecordingContext, notebook: SourceNotebook) -> str:
    """Return a digest of the code of `notebook`, and of the modules, solvers and data it uses."""
    experiments = [cell["source"] for cell in notebook.experiment_cells]
    words = set(re.findall(r"\w+", "\n".join(experiments)))
    # A custom solver is used by a cell that names it, or that may iterate over all the methods.
    solvers = [
        (name, solver)
        for name, solver in context.custom_solvers.items()
        if words & {name, "compare", "METHODS"}
    ]
    sources = [cell["source"] for cell in notebook.content["cells"] if cell["cell_type"] == "code"]
    code = "\n".join([*sources, *notebook.module_sources])
    paths = find_referenced_data_files(notebook.directory, code, include_scripts=True)
    file_digests = [(path.name, compute_file_digest(path)) for path in paths]
    setup = notebook.setup_cell["source"]
    return compute_digest(setup, experiments, *notebook.module_sources, *solvers, *file_digests)


def _hash_helper_files(relative_paths: Iterable[str]) -> dict[str, str | None]:
    """Return the digest of each of `relative_paths` in gdlab_helpers, or None if it is missing."""
    paths = {name: _HELPERS_DIRECTORY / name for name in relative_paths}
    return {
        name: compute_digest(path.read_text("utf-8")) if path.is_file() else None
        for name, path in paths.items()
    }


def _find_names(sources: Iterable[str]) -> set[str]:
    """Return the variable names in `sources`, and the exercise names passed to `my_work`."""
    names = set()
    for source in sources:
        for node in iter_syntax_nodes(source):
            match node:
                case ast.Name(name) | ast.Call(ast.Name("my_work"), [ast.Constant(str(name))]):
                    names.add(name)
    return names
