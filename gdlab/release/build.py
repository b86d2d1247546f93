"""`gdlab release`. It builds in a staging directory, so a failure keeps the last release intact."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import nbformat
from nbformat import NotebookNode
from nbgrader.nbgraderformat import MetadataValidator, ValidationError

from gdlab_runtime.packages import RELEASE_PACKAGES

from ..course.assignment import Assignment
from ..course.settings import write_config_guard
from ..course.source_files import GENERATED_NAMES, list_files
from ..exceptions import CourseError
from ..formatting import format_count
from ..gradebook import GradebookSession
from . import backups, contents, student_guide
from .crash_detection import reject_crashes
from .leak_detection import reject_leaks

# Receives the paths of the edited files, relative to the course root, and their backup directory.
type BackupCallback = Callable[[list[Path], Path], None]


def release_assignment(
    assignment: Assignment, on_backup: BackupCallback | None = None, *, check_leaks: bool = True
) -> Path:
    """Write the student version of `assignment`, and return the path of its zip archive.

    Args:
        on_backup: Called if the release replaces manually edited files.
        check_leaks: False skips the search for solutions. Use it only for an unmodified bundled
            assignment, because gdlab's test suite searches those for leaks.
    """
    source_directory, release_directory = assignment.source_directory, assignment.release_directory
    archive_directory = release_directory.parent
    with _open_staging_directory(assignment) as staging_directory:
        if check_leaks:
            reject_leaks(assignment, contents.list_extra_files(assignment))
        build_directory = _build_release(assignment, assignment.blank_notebooks, staging_directory)
        reject_crashes(assignment, build_directory)
        archive_path = _write_archive(assignment, build_directory)
        # The source notebooks need their own copy of the generated files.
        source_copy = shutil.copytree(build_directory, staging_directory / "source-copy")
        with GradebookSession(assignment) as gradebook:
            gradebook.sync_cells(assignment.blank_notebooks)

        edited_paths = [
            path
            for path in backups.find_edited_files(source_directory, archive_directory, source_copy)
            if any(path.parent.is_relative_to(source_directory / name) for name in RELEASE_PACKAGES)
        ]
        edited_paths += backups.find_edited_files(release_directory, archive_directory, source_copy)
        archive_destination = archive_directory / archive_path.name
        _archive_edited_files(assignment, edited_paths, archive_destination, on_backup)

        for name in GENERATED_NAMES:
            if not _has_same_content(source_copy / name, source_directory / name):
                _replace_path(source_copy / name, source_directory / name, staging_directory)
        contents.write_release_digest(assignment)
        write_config_guard(assignment.course.root)
        _replace_path(build_directory, release_directory, staging_directory)
        return _replace_path(archive_path, archive_destination, staging_directory)


def release_solutions(assignment: Assignment, on_backup: BackupCallback | None = None) -> Path:
    """Write the solved notebooks, to publish after the deadline, and return their zip's path."""
    with _open_staging_directory(assignment) as staging_directory:
        notebooks = contents.make_solved_notebooks(assignment)
        build_directory = _build_release(assignment, notebooks, staging_directory)
        archive_path = _write_archive(assignment, build_directory)
        solutions_directory = assignment.course.root / "solutions"
        solutions_directory.mkdir(mode=0o700, exist_ok=True)
        destination = solutions_directory / assignment.name
        archive_destination = solutions_directory / f"{assignment.name}-solutions.zip"
        edited_paths = backups.find_edited_files(destination, solutions_directory, build_directory)
        _archive_edited_files(assignment, edited_paths, archive_destination, on_backup)
        _replace_path(build_directory, destination, staging_directory)
        return _replace_path(archive_path, archive_destination, staging_directory)


def describe_changes(assignment: Assignment) -> list[str]:
    """Return one line per change to the exercises or their points since the last release."""
    manifest_path = contents.get_released_reference_directory(assignment) / "lab.json"
    if not manifest_path.is_relative_to(assignment.release_directory):
        return []
    released_exercises = json.loads(manifest_path.read_bytes())["exercises"]
    old_points = {name: exercise["points"] for name, exercise in released_exercises.items()}
    new_points = {name: exercise.points for name, exercise in assignment.source.exercises.items()}
    others = assignment.readable_other_assignments
    owners = {name: other.name for other in others for name in other.source.exercises}
    removed = [name for name in old_points if name not in new_points]
    lines = [f"Dropped {name} ({old_points[name]:g})." for name in removed if name not in owners]
    for owner, count in Counter(owners[name] for name in removed if name in owners).items():
        lines.append(f"Moved {format_count(count, 'exercise')} to {owner}.")
    for name, points in new_points.items():
        if name not in old_points:
            lines.append(f"Added {name} ({points:g}).")
        elif old_points[name] != points:
            lines.append(f"Reweighted {name} from {old_points[name]:g} to {points:g}.")
    total = f"The total goes from {sum(old_points.values()):g} to {sum(new_points.values()):g}."
    return [*lines, total] if lines else []


@contextmanager
def _open_staging_directory(assignment: Assignment) -> Iterator[Path]:
    """Lock the course, and yield an empty staging directory that is deleted on exit."""
    staging_directory = assignment.course.root / ".gdlab-staging"
    with assignment.course.lock():
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir(mode=0o700)
        try:
            yield staging_directory
        finally:
            shutil.rmtree(staging_directory)


def _build_release(
    assignment: Assignment, notebooks: dict[str, NotebookNode], staging_directory: Path
) -> Path:
    """Write `notebooks`, the extra files and the generated files, and return their directory."""
    build_directory = staging_directory / "build" / assignment.name
    build_directory.mkdir(parents=True)
    for path in contents.list_extra_files(assignment):
        (build_directory / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(assignment.source_directory / path, build_directory / path)
    for name, notebook in notebooks.items():
        try:
            MetadataValidator().validate_nb(notebook)
        except ValidationError as error:
            raise CourseError(f"{name}.ipynb: {error.message}") from error
        nbformat.write(notebook, build_directory / f"{name}.ipynb")
    contents.write_generated_files(assignment, build_directory)
    return build_directory


def _write_archive(assignment: Assignment, build_directory: Path) -> Path:
    """Add the release record to `build_directory`, zip it, and return the archive's path."""
    backups.write_record(build_directory, student_guide.list_custom_filenames(assignment))
    archive_path = build_directory.with_name(f"{build_directory.name}.zip")
    with ZipFile(archive_path, "w", ZIP_DEFLATED) as archive:
        for path in list_files(build_directory):
            archive.write(build_directory / path, build_directory.name / path)
    return archive_path


def _archive_edited_files(
    assignment: Assignment, paths: list[Path], archive_path: Path, on_backup: BackupCallback | None
) -> None:
    """Move `paths` to a backup directory. Include `archive_path` if that zip was edited."""
    if backups.is_archive_edited(archive_path):
        paths = [*paths, archive_path]
    if paths:
        root = assignment.course.root
        backup_directory = backups.move_to_backup(root, paths)
        if on_backup:
            on_backup([path.relative_to(root) for path in paths], backup_directory)


def _has_same_content(first: Path, second: Path) -> bool:
    return first.is_file() and second.is_file() and first.read_bytes() == second.read_bytes()


def _replace_path(source: Path, destination: Path, staging_directory: Path) -> Path:
    """Move `source` to `destination`, after moving a directory there to `staging_directory`."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    if destination.is_dir():
        shutil.move(destination, staging_directory / f"old-{destination.name}")
    return Path(shutil.move(source, destination))
