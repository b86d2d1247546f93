"""The files that a release contains besides its notebooks, and the check that they are current."""

import shutil
from pathlib import Path

from nbformat import NotebookNode

from gdlab_runtime.packages import PACKAGE_ROOT, RELEASE_PACKAGES
from gdlab_runtime.reference_data import REFERENCE_DATA_PATH

from ..cache import format_json, list_release_modules
from ..course.assignment import Assignment
from ..course.blank_notebooks import make_solved_notebook
from ..course.discovery import ADVANCED_ASSIGNMENT, MAIN_ASSIGNMENT
from ..course.settings import Release
from ..course.source_files import GENERATED_NAMES, IGNORED_NAMES, find_imported_modules, list_files
from ..digest import compute_digest, compute_file_digest
from ..exceptions import CourseError
from . import student_guide
from .curve_recording import write_curves
from .custom_solvers import write_custom_solvers
from .leak_detection import reject_leaks


def make_solved_notebooks(assignment: Assignment) -> dict[str, NotebookNode]:
    """Return each notebook of `assignment` with its solutions, by name."""
    notebooks, config = assignment.source.notebooks, assignment.course.config
    return {name: make_solved_notebook(notebook, config) for name, notebook in notebooks.items()}


def write_generated_files(assignment: Assignment, build_directory: Path) -> None:
    """Write the packages, the reference data, README.md and requirements.txt."""
    ignore = shutil.ignore_patterns(REFERENCE_DATA_PATH.name, *IGNORED_NAMES)
    for package in RELEASE_PACKAGES:
        source, destination = PACKAGE_ROOT / package, build_directory / package
        shutil.copytree(source, destination, ignore=ignore, copy_function=shutil.copyfile)
    student_guide.write_readme_and_requirements(assignment, build_directory)

    reference_directory = build_directory / REFERENCE_DATA_PATH
    reference_directory.mkdir()
    (reference_directory / "lab.json").write_text(format_json(assignment.manifest.data))
    bundled_directory = get_bundled_reference_directory(assignment.name)
    assignment.answer_key.write_reference_data(reference_directory, bundled_directory)
    write_curves(
        assignment.source,
        reference_directory,
        list_previous_reference_directories(assignment),
        [other.source for other in assignment.readable_other_assignments],
        write_custom_solvers(assignment, reference_directory),
        Release(config=assignment.course.config).cell_timeout_seconds,
    )


def get_bundled_reference_directory(assignment_name: str) -> Path:
    """Return the bundled reference data of `assignment_name`, or else of the main assignment."""
    directory = PACKAGE_ROOT / REFERENCE_DATA_PATH
    return directory / ADVANCED_ASSIGNMENT if assignment_name == ADVANCED_ASSIGNMENT else directory


def get_released_reference_directory(assignment: Assignment) -> Path:
    """Return the reference data of the last release of `assignment`, or else the bundled data."""
    path = next(assignment.release_directory.glob("gdlab_helpers/**/lab.json"), None)
    return path.parent if path else get_bundled_reference_directory(assignment.name)


def list_previous_reference_directories(assignment: Assignment) -> list[Path]:
    """Return the reference data that may have cached results for `assignment`, in search order.

    Other assignments are included, because a notebook may have been moved from one of them.
    """
    return [
        get_released_reference_directory(assignment),
        *sorted(assignment.release_directory.parent.glob(f"*/{REFERENCE_DATA_PATH}")),
        *map(get_bundled_reference_directory, (MAIN_ASSIGNMENT, ADVANCED_ASSIGNMENT)),
    ]


def list_distributed_files(assignment: Assignment) -> list[Path]:
    """Return the relative paths of the instructor's modules and data that students receive.

    These match `c.Release.extra_files`, or are modules that the blank notebooks import.
    """
    patterns = Release(config=assignment.course.config).extra_files
    cells = [cell for notebook in assignment.blank_notebooks.values() for cell in notebook.cells]
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    modules = find_imported_modules(assignment.source_directory, code)
    paths = _list_instructor_files(assignment)
    return [path for path in paths if path in modules or any(map(path.match, patterns))]


def list_extra_files(assignment: Assignment) -> list[Path]:
    """Return the distributed files, and any custom README.md or requirements.txt.

    Raises:
        CourseError: The source directory contains another file, which may be confidential.
    """
    paths = list_distributed_files(assignment)
    if unlisted := [str(path) for path in _list_instructor_files(assignment) if path not in paths]:
        raise CourseError(
            f"Students would receive {', '.join(unlisted)} from {assignment.source_directory}. "
            "Move it out of that directory, or add it to c.Release.extra_files in "
            "nbgrader_config.py."
        )
    return [*paths, *map(Path, student_guide.list_custom_filenames(assignment))]


def _list_instructor_files(assignment: Assignment) -> list[Path]:
    """Return the source directory's files that are neither source notebooks nor generated."""
    excluded_names = {*GENERATED_NAMES, *(f"{name}.ipynb" for name in assignment.source.notebooks)}
    paths = list_files(assignment.source_directory)
    return [path for path in paths if path.parts[0] not in excluded_names]


def write_release_digest(assignment: Assignment) -> None:
    """Store the digest that `require_current_release` compares against."""
    _get_release_digest_path(assignment).write_text(_compute_release_digest(assignment))


def require_current_release(assignment: Assignment) -> None:
    """Raise `CourseError` if `assignment` leaks a solution, or its generated files are stale."""
    reject_leaks(assignment, list_extra_files(assignment))
    path = _get_release_digest_path(assignment)
    if not path.is_file() or path.read_text() != _compute_release_digest(assignment):
        raise CourseError(
            f"The helper packages and the reference data in {assignment.source_directory} are "
            "missing or stale. Run `gdlab release`."
        )


def _get_release_digest_path(assignment: Assignment) -> Path:
    suffix = "" if assignment.name == MAIN_ASSIGNMENT else f".{assignment.name}"
    return assignment.course.root / f".gdlab-released{suffix}"


def _compute_release_digest(assignment: Assignment) -> str:
    """Return a digest of the generated files in the source directory, and of their inputs."""
    directory, notebooks = assignment.source_directory, assignment.source.notebooks.values()
    paths = [directory / path for path in list_files(directory) if path.parts[0] in GENERATED_NAMES]
    experiment_cells = [cell for notebook in notebooks for cell in notebook.experiment_cells]
    return compute_digest(
        assignment.answer_key.digest,
        assignment.manifest.data["elsewhere"],
        [(name, exercise.points) for name, exercise in assignment.source.exercises.items()],
        [(cell["id"], cell["source"]) for cell in experiment_cells],
        [(path.name, compute_file_digest(path)) for path in paths + list_release_modules()],
    )
