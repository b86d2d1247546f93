"""Filename patterns for the files that editors, installers and operating systems generate."""

import re
from collections.abc import Container

_ALWAYS_IGNORED = re.compile(
    r"(?:^|/)(?:\.virtual_documents/|\._[^/]*$|(?:\.DS_Store|Thumbs\.db|desktop\.ini)$)"
)
_TOOL_DIRECTORY = re.compile(
    r"(?:^|/)(?:(?:__MACOSX|\.ipynb_checkpoints|__pycache__|\.git|site-packages|node_modules"
    r"|gdlab_helpers|gdlab_runtime|\.venv|venv/(?i:bin|etc|include|lib|lib64|scripts|share))/|venv/pyvenv\.cfg$)"
)
# Jupyter's checkpoint of NAME.ipynb, and the temporary copy that it writes while saving.
_BACKUP = re.compile(r"\.ipynb_checkpoints/([^/]*)-checkpoint(?=\.ipynb$)|\.~(?=[^/]*$)")
_NOTEBOOK_OR_ARCHIVE = re.compile(
    r"(?i)\.ipynb(\.json|\.txt)?$|\.(zip|rar|7z|tar|tgz|tar\.(gz|bz2|xz))$"
)


def is_notebook_or_archive(name: str) -> bool:
    """Return whether `name` has the extension of a notebook or an archive."""
    return _NOTEBOOK_OR_ARCHIVE.search(name) is not None


def is_in_tool_directory(name: str) -> bool:
    """Return whether the relative path `name` is inside .git/, a virtualenv or the like."""
    return _TOOL_DIRECTORY.search(name) is not None


def is_ignored_file(name: str, all_names: Container[str] = ()) -> bool:
    """Return whether the relative path `name` shows that the file contains no student work.

    A backup file is ignored only if its original is in `all_names`.
    """
    original = _BACKUP.sub(r"\1", name)
    if _ALWAYS_IGNORED.search(name) or (original != name and original in all_names):
        return True
    return is_in_tool_directory(name) and not name.lower().endswith(".ipynb")


def is_course_notebook(data: bytes) -> bool:
    """Return whether `data` is a notebook of the course, and not one that a package ships."""
    return b'"cells"' in data and b"gdlab_helpers" in data
