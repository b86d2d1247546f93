"""Rejects a release if a cell crashes in the blank or the solved version of a notebook.

The notebooks run without the other assignments, as for a student who skipped those. ran.json in
the reference data has the cache key of each successful run, so that later releases skip it.
"""

import operator
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal

import nbformat
from nbformat import NotebookNode

from gdlab_runtime.execution.worker import WORKER_ENVIRONMENT
from gdlab_runtime.reference_data import REFERENCE_DATA_PATH

from ..cache import format_json, load_cache_keys
from ..course.assignment import Assignment
from ..course.settings import Release
from ..digest import compute_digest, compute_file_digest
from ..exceptions import CourseError
from . import contents
from .curve_recording import get_recording_path
from .notebook_process import ProcessExitError, run_notebook_process
from .schemas import CurveRecording

type Version = Literal["blank", "solved"]
type Notebooks = dict[str, NotebookNode]

_CACHE_KEYS_FILENAME = "ran.json"
_REMEDY = (
    "A cell that needs an answer must not raise while that answer is missing: use `run` or "
    "`curve`, or put the code under `with kindly():`. Tag a cell `raises-exception` if it is "
    "expected to fail."
)


def reject_crashes(assignment: Assignment, build_directory: Path) -> None:
    """Run the release in `build_directory`, and write its ran.json.

    Raises:
        CourseError: A cell crashes or times out. The message lists every cell that crashes.
    """
    versions: dict[Version, Notebooks] = {
        "blank": _restore_source_tags(assignment, assignment.blank_notebooks),
        "solved": _restore_source_tags(assignment, contents.make_solved_notebooks(assignment)),
    }
    paths = contents.list_distributed_files(assignment)
    file_digests = [(str(path), compute_file_digest(build_directory / path)) for path in paths]
    reference_directory = build_directory / REFERENCE_DATA_PATH
    passed_keys = _load_passed_keys(contents.list_previous_reference_directories(assignment))
    timeout_seconds = Release(config=assignment.course.config).cell_timeout_seconds
    cache_keys, pending_runs = {}, []
    for name in assignment.source.notebooks:
        recording_path = get_recording_path(reference_directory, name)
        recording = CurveRecording.model_validate_json(recording_path.read_bytes())
        for version, notebooks in versions.items():
            inputs = _list_run_inputs(assignment, notebooks[name], version, recording)
            cache_key = cache_keys[f"{name} {version}"] = compute_digest(file_digests, inputs)
            if cache_key not in passed_keys:
                arguments = build_directory, name, version, notebooks, timeout_seconds
                pending_runs.append(partial(_find_crashes, *arguments))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(operator.call, pending_runs))
    if crashes := [crash for result in results for crash in result]:
        raise CourseError("\n".join([*crashes, _REMEDY]))
    (reference_directory / _CACHE_KEYS_FILENAME).write_text(format_json(cache_keys))


def _restore_source_tags(assignment: Assignment, notebooks: Notebooks) -> Notebooks:
    """Return copies of `notebooks` with the cell tags of the source notebooks.

    A release tags every cell `raises-exception`. Only the instructor's tag marks an expected error.
    """
    copies = {name: nbformat.from_dict(notebook) for name, notebook in notebooks.items()}
    for name, notebook in copies.items():
        source_cells = assignment.source.notebooks[name].content["cells"]
        tags = {cell["id"]: cell["metadata"].get("tags", []) for cell in source_cells}
        for cell in notebook.cells:
            cell.metadata.tags = tags[cell.id]
    return copies


def _list_run_inputs(
    assignment: Assignment, notebook: NotebookNode, version: Version, recording: CurveRecording
) -> list[object]:
    """Return the values that a run of `notebook` depends on, besides the distributed files."""
    code = [
        (cell.source, cell.metadata.tags) for cell in notebook.cells if cell.cell_type == "code"
    ]
    # In a blank notebook every answer is missing, whichever assignment it belongs to.
    external_names = assignment.manifest.external_exercises if version == "solved" else ()
    missing_answers = [name for name in recording.solution_digests if name in external_names]
    return [code, recording.solution_digests, recording.helper_digests, missing_answers]


def _load_passed_keys(reference_directories: list[Path]) -> set[str]:
    """Return the cache keys of the successful runs of previous releases."""
    paths = [directory / _CACHE_KEYS_FILENAME for directory in reference_directories]
    return {cache_key for path in paths for cache_key in load_cache_keys(path).values()}


def _find_crashes(
    build_directory: Path,
    notebook_name: str,
    version: Version,
    notebooks: Notebooks,
    timeout_seconds: float,
) -> list[str]:
    """Run `notebook_name` from `notebooks`, and return one message per cell that crashes."""
    with tempfile.TemporaryDirectory(dir=build_directory.parent) as temporary_directory:
        # Run in a copy, because a cell may write files.
        directory = Path(temporary_directory, build_directory.name)
        shutil.copytree(build_directory, directory)
        for name, notebook in notebooks.items():
            nbformat.write(notebook, directory / f"{name}.ipynb")
        try:
            crashes = run_notebook_process(
                ["-m", "gdlab.release.notebook_runner"],
                directory / f"{notebook_name}.ipynb",
                {"is_blank": version == "blank"},
                WORKER_ENVIRONMENT | {"TMPDIR": temporary_directory},
                timeout_seconds,
            )
        except ProcessExitError as error:
            crashes = [f"a cell that terminates Python ({str(error)[-500:]})"]
    return [f"{notebook_name}.ipynb, run {version}, crashes in {crash}." for crash in crashes]
