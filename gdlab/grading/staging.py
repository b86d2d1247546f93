"""Prepares the working directory in which a submission's code runs."""

import shutil
from functools import lru_cache
from pathlib import Path

from gdlab_runtime.bundle import MAX_FILE_MB
from gdlab_runtime.execution.protocol import MB

from ..course.assignment import Assignment
from ..release.contents import list_distributed_files
from ..submissions.extraction import (
    MAX_BYTES,
    can_contain_notebooks,
    extract_path,
)
from ..submissions.files import Submission

_ARCHIVE_SUFFIXES = {".zip", ".rar", ".7z", ".tar", ".tgz"}
_UNEXTRACTED_REASON = "it is an archive; unpack it there"  # Part of a stored `Hold.cause`.


def stage_submission(submission: Submission, directory: Path) -> tuple[list[Path], dict[str, str]]:
    """Copy `submission` into `directory`, and extract its zip archives that contain notebooks.

    Returns:
        The staged files; and, by relative name, the reason for each file that may contain a
        notebook but cannot be read.
    """
    files, unreadable = [], {}
    for path, reason in submission.rejected.items():
        if ".ipynb" in path.name.lower() or _is_archive(path) or path.is_dir():
            unreadable[submission.get_relative_name(path)] = reason
    for path in submission.files:
        files.append(directory / path.relative_to(submission.directory))
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, files[-1])
    remaining_bytes = MAX_BYTES
    for path in filter(_is_archive, submission.files):
        archive_name = submission.get_relative_name(path)
        if path.suffix.lower() != ".zip" or remaining_bytes < 0:
            if can_contain_notebooks(path):
                unreadable[archive_name] = _UNEXTRACTED_REASON
            continue
        extracted = extract_path(path)
        contents = {name: file.data for name, file in extracted.files.items()}
        remaining_bytes -= sum(map(len, contents.values()))
        if extracted.rejected:
            reason = next(iter(extracted.rejected.values()))
            unreadable[archive_name] = f"{_UNEXTRACTED_REASON} ({reason})"
        elif any(name.endswith(".ipynb") for name in contents):
            target = directory / f"{path.relative_to(submission.directory)} (unpacked)"
            files += write_files(target, contents)
    return files, unreadable


def write_files(directory: Path, contents: dict[str, bytes]) -> list[Path]:
    """Write `contents`, keyed by relative path, into `directory`. Return the paths."""
    for name, data in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return [directory / name for name in contents]


def copy_instructor_files(assignment: Assignment, directory: Path) -> None:
    """Copy the instructor's modules and data files that are missing from `directory`.

    An existing file is kept, because it is the version that the student's notebook ran with.
    """
    for path in _list_instructor_files(assignment):
        has_file_as_parent = any((directory / parent).is_file() for parent in path.parents)
        if not has_file_as_parent and not (directory / path).exists():
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(assignment.source_directory / path, directory / path)


@lru_cache(maxsize=16)
def _list_instructor_files(assignment: Assignment) -> list[Path]:
    """Return the relative paths of the distributed files of at most `MAX_FILE_MB`."""
    return [
        path
        for path in list_distributed_files(assignment)
        if (assignment.source_directory / path).stat().st_size <= MAX_FILE_MB * MB
    ]


def _is_archive(path: Path) -> bool:
    """Return whether `path` is an archive. A single compressed file (data.csv.gz) is not."""
    return any(suffix.lower() in _ARCHIVE_SUFFIXES for suffix in path.suffixes[-2:])
