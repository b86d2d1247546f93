"""An assignment's README.md and requirements.txt: the instructor's versions, or the defaults."""

import re
from functools import cache
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement

from ..course.assignment import Assignment
from ..course.discovery import (
    ADVANCED_ASSIGNMENT,
    BUNDLED_COURSE,
    MAIN_ASSIGNMENT,
    list_assignment_names,
)
from ..course.source import AssignmentSource
from ..course.source_files import README_FILENAME, REQUIREMENTS_FILENAME
from .backups import is_custom_file

_HEADING_PATTERN = re.compile(r"^# +(.*\S)", re.MULTILINE)
_COURSE_TITLE = "Gradient descent lab"
_BUNDLED_TITLES = {
    MAIN_ASSIGNMENT: _COURSE_TITLE,
    ADVANCED_ASSIGNMENT: f"{_COURSE_TITLE}: curvature, sparsity and networks",
}
# Starts the last section of docs/students.md, which applies only to the bundled exercises.
_SUBJECT_HEADING = "\n## In the gradient descent course\n"
_STUDENT_PACKAGES = (
    "anywidget",
    "beautifulsoup4",
    "contourpy",
    "ipywidgets",
    "jupyterlab",
    "matplotlib",
    "numpy",
    "pandas",
    "psutil",
    "scipy",
)


def list_custom_filenames(assignment: Assignment) -> list[str]:
    """Return which of README.md and requirements.txt the instructor wrote or edited."""
    return list(_read_custom_files(assignment))


def write_readme_and_requirements(assignment: Assignment, build_directory: Path) -> None:
    """Write both files. A custom requirements.txt is extended with the packages that it omits."""
    custom_files = _read_custom_files(assignment)
    readme = custom_files.get(README_FILENAME, _make_default_readme(assignment).encode())
    (build_directory / README_FILENAME).write_bytes(readme)
    requirements = custom_files.get(REQUIREMENTS_FILENAME, b"")
    names = re.findall(r"(?m)^[\w.-]+", requirements.decode("utf-8-sig", "replace").lower())
    missing = "".join(line for name, line in _get_requirement_lines().items() if name not in names)
    if requirements and missing and not requirements.endswith(b"\n"):
        requirements += b"\n"
    (build_directory / REQUIREMENTS_FILENAME).write_bytes(requirements + missing.encode())


def get_assignment_title(assignment: Assignment) -> str:
    """Return the first heading of the README of `assignment`, or else the assignment's name."""
    text = _make_default_readme(assignment)
    if README_FILENAME in list_custom_filenames(assignment):
        text = (assignment.source_directory / README_FILENAME).read_text("utf-8-sig", "replace")
    return heading[1] if (heading := _HEADING_PATTERN.search(text)) else assignment.name


def _read_custom_files(assignment: Assignment) -> dict[str, bytes]:
    """Return the content of a custom README.md and requirements.txt, by filename."""
    defaults = {
        README_FILENAME: _make_default_readme(assignment),
        REQUIREMENTS_FILENAME: "".join(_get_requirement_lines().values()),
    }
    return {
        name: content
        for name, default in defaults.items()
        if is_custom_file(assignment.source_directory / name, assignment.release_directory.parent)
        and (content := (assignment.source_directory / name).read_bytes()) != default.encode()
    }


def _make_default_readme(assignment: Assignment) -> str:
    """Return docs/students.md with a title for `assignment`."""
    text = (BUNDLED_COURSE / "docs/students.md").read_text("utf-8").partition("\n")[2]
    if _load_bundled_exercise_ids() & _get_exercise_ids(assignment.source):
        title = _BUNDLED_TITLES.get(assignment.name, f"{_COURSE_TITLE}, {assignment.name}")
        return f"# {title}\n{text}"
    first_notebook, *other_notebooks = assignment.source.notebooks.values()
    cell = first_notebook.content["cells"][0]
    heading = _HEADING_PATTERN.match(cell["source"]) if cell["cell_type"] == "markdown" else None
    title = heading[1] if heading and not other_notebooks else assignment.name
    return f"# {title}\n{text.partition(_SUBJECT_HEADING)[0]}"


@cache
def _load_bundled_exercise_ids() -> set[tuple[str, str]]:
    directory = BUNDLED_COURSE / "source"
    sources = [AssignmentSource(directory / name) for name in list_assignment_names(directory)]
    return {exercise_id for source in sources for exercise_id in _get_exercise_ids(source)}


def _get_exercise_ids(source: AssignmentSource) -> set[tuple[str, str]]:
    """Return the notebook name and the exercise name of each exercise of `source`."""
    return {(exercise.notebook_name, name) for name, exercise in source.exercises.items()}


def _get_requirement_lines() -> dict[str, str]:
    """Return the requirements.txt line of each student package, with gdlab's version bounds."""
    packages = {package.name: package for package in map(Requirement, requires("gdlab") or [])}
    return {
        name: f"{name}{','.join(sorted(map(str, packages[name].specifier), reverse=True))}\n"
        for name in _STUDENT_PACKAGES
    }
