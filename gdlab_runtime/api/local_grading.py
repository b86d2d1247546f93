"""Scores a submission on the student's computer, in a temporary directory and a new process."""

import os
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from ..context import get_context
from ..cross_assignment import is_bundled_dependency
from ..execution.local_worker import LocalSupervisor
from ..notebook.discovery import find_notebooks
from ..scoring import GradingContext
from ..selection import NotebookSelection, select_best_notebook


def is_being_graded() -> bool:
    """Return whether the grader or nbgrader's Validate is running this notebook."""
    return "NBGRADER_EXECUTION" in os.environ


def grade_locally(
    files: dict[str, bytes], notebook_names: Collection[str], set_status: Callable[[str], None]
) -> dict[str, NotebookSelection]:
    """Score those of `notebook_names` that `files` contain, on the public cases."""
    with tempfile.TemporaryDirectory(prefix="gdlab-", ignore_cleanup_errors=True) as directory:
        root = Path(directory).resolve()
        for filename, content in files.items():
            (root / filename).parent.mkdir(parents=True, exist_ok=True)
            (root / filename).write_bytes(content)
        manifest = get_context().reference_data.manifest
        paths = [root / name for name in files if not is_bundled_dependency(name, manifest)]
        discovered = find_notebooks(root, paths, manifest)
        selections = {}
        with LocalSupervisor(root) as supervisor:
            for number, name in enumerate(notebook_names, start=1):
                set_status(f"Checking your saved {name} ({number} of {len(notebook_names)})...")
                if versions := discovered.notebooks[name]:
                    selections[name] = select_best_notebook(versions, GradingContext(supervisor))
    return selections
