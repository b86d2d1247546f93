"""Finds the answers of other assignments that a student's code loads, and their directories."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from .context import get_context
from .exceptions import LabError
from .manifest import AssignmentManifest
from .notebook.cell_matching import SubmittedNotebook
from .plugin import get_plugin
from .reference_data import REFERENCE_DATA_PATH, ReferenceData

# In a submission, the directory from-week1/ contains the files that its code needs from week1.
DEPENDENCY_PREFIX = "from-"


def find_assignment_directories(exercise_name: str) -> Iterator[tuple[Path, ReferenceData]]:
    """Yield each directory of the assignment that has `exercise_name`, with its reference data."""
    context = get_context()
    exercise = context.reference_data.manifest.external_exercises[exercise_name]
    directories = [directory.resolve() for directory in context.notebook_directories]
    siblings = _iter_sibling_directories(directories, exercise.assignment_name)
    for directory in dict.fromkeys([*directories, *siblings]):
        reference_data = ReferenceData(directory / REFERENCE_DATA_PATH)
        with suppress(LabError, OSError, ValueError):  # It is not a release, or is corrupt.
            if exercise_name in reference_data.manifest.function_names:
                yield directory, reference_data


def _iter_sibling_directories(directories: list[Path], assignment_name: str) -> Iterator[Path]:
    """Yield the siblings of `directories` that are named after `assignment_name`.

    This includes `week1 (1)`, and week1/week1, which Windows creates when it extracts a zip.
    """
    parents = [directory.parent for directory in directories]
    parents += [
        path.parent.parent for path in directories if path.parent.name.startswith(path.name)
    ]
    for parent in dict.fromkeys(parents) if assignment_name else ():
        with suppress(OSError):
            for path in sorted(parent.iterdir()):
                if re.match(rf"{re.escape(assignment_name)}($|\W)", path.name):
                    yield from (path, path / assignment_name)


def find_requested_answers(source: str, manifest: AssignmentManifest) -> list[str]:
    """Return the exercises of other assignments that `source` appears to load."""
    words = set(re.findall(r"\w+", source))
    names = get_plugin().find_loaded_answers(words) | (words if "my_work" in words else set())
    return [
        name
        for name, exercise in manifest.external_exercises.items()
        if name in names and exercise.assignment_name
    ]


def collect_student_code(notebooks: Iterable[SubmittedNotebook], paths: Iterable[Path]) -> str:
    """Return the source of the edited code cells of `notebooks`, and of the modules in `paths`."""
    cells = [cell for notebook in notebooks for cell in notebook.matched_cells]
    sources = [matched.cell.source for matched in cells if matched.is_student_code]
    sources += [path.read_text("utf-8", "replace") for path in paths if path.suffix == ".py"]
    return "\n".join(sources)


def is_bundled_dependency(filename: PurePath | str, manifest: AssignmentManifest) -> bool:
    """Return whether `hand_in` copied the submitted `filename` from another assignment."""
    exercises = manifest.external_exercises.values()
    directory_names = {DEPENDENCY_PREFIX + exercise.assignment_name for exercise in exercises}
    return not directory_names.isdisjoint(PurePath(filename).parent.parts)


def read_reference_files(directory_name: str, reference_directory: Path) -> dict[str, bytes]:
    """Return the reference files that make `directory_name` a loadable assignment, by path."""
    paths = [reference_directory / "lab.json", *reference_directory.glob("checks/*.json")]
    target = PurePath(directory_name, REFERENCE_DATA_PATH)
    return {
        (target / path.relative_to(reference_directory)).as_posix(): path.read_bytes()
        for path in paths
    }
