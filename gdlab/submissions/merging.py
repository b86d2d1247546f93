"""Merges the files of several uploads into one directory, keeping each notebook's dependencies."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from gdlab_runtime.receipt import RECEIPT_FILENAME

from ..course.assignment import EXCHANGE_FILENAMES
from .extraction import Files, make_unique_name
from .ignored_files import is_in_tool_directory, is_notebook_or_archive

_METADATA_FILENAMES = *EXCHANGE_FILENAMES, RECEIPT_FILENAME


def merge_files(files: Files, new_files: Files) -> str:
    """Add `new_files` to `files`, in a new subdirectory if any name conflicts.

    Returns:
        The subdirectory with a trailing slash, or "" if none was needed.
    """
    prefix = ""
    differing = (name for name, file in new_files.items() if files.get(name) != file)
    if any(has_name_conflict(name, files) for name in differing):
        top_level_names = {name.partition("/")[0].casefold() for name in files}
        prefix = make_unique_name("earlier", top_level_names) + "/"
    files |= {prefix + name: file for name, file in new_files.items()}
    return prefix


def add_missing_files(files: Files, new_files: Files) -> None:
    """Add to `files` those of `new_files` whose names do not conflict."""
    files |= {name: file for name, file in new_files.items() if not has_name_conflict(name, files)}


def has_name_conflict(name: str, names: Iterable[str]) -> bool:
    """Return whether `name` equals, contains or is inside one of `names`, ignoring case."""
    path = f"{name.casefold()}/"
    others = (f"{other.casefold()}/" for other in names)
    return any(other.startswith(path) or path.startswith(other) for other in others)


def copy_referenced_files(files: Files) -> Files:
    """Return `files`, with support files copied next to the notebooks that reference them.

    A student may upload a corrected notebook next to the zip that has its module, or vice versa.
    """
    notebook_data: dict[PurePosixPath, bytes] = defaultdict(bytes)  # Concatenated, by directory.
    for name, file in files.items():
        if name.endswith(".ipynb") and not is_in_tool_directory(name):
            notebook_data[PurePosixPath(name).parent] += file.data
    support_files: dict[PurePosixPath, Files] = defaultdict(dict)
    for name, file in files.items():
        path = PurePosixPath(name)
        base = next((parent for parent in path.parents if parent in notebook_data), PurePosixPath())
        if not is_notebook_or_archive(name) and path.name not in _METADATA_FILENAMES:
            support_files[base][str(path.relative_to(base))] = file
    result = dict(files)
    for directory, data in notebook_data.items():
        for group in support_files.values():
            missing = [
                name for name in group if not has_name_conflict(str(directory / name), result)
            ]
            if any(_is_referenced(name, data) for name in missing):
                add_missing_files(result, {str(directory / name): group[name] for name in missing})
    return result


def _is_referenced(name: str, notebook_data: bytes) -> bool:
    if not name.endswith(".py"):
        return name.encode() in notebook_data
    module = re.escape(name.partition("/")[0].removesuffix(".py")).encode()
    return re.search(rb"(?:import|from|%run) +" + module + rb"\b", notebook_data) is not None
