"""Copies feedback pages to nbgrader's exchange, for the Assignment List extension.

The extension expects one page for each submitted notebook, named by a hash of the notebook name and
the submission secret. It offers feedback only if all of these pages exist.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nbgrader.utils import notebook_hash

from ..course.assignment import SECRET_FILENAME, Assignment
from ..filesystem.writing import write_atomically

_MAX_SECRET_BYTES = 1000


def publish_feedback(
    assignment: Assignment, exchange_directory: Path, student_ids: list[str], pages: dict[str, Path]
) -> list[str]:
    """Copy the pages of `student_ids` to the exchange, and return the ids that received one.

    Args:
        exchange_directory: The course's directory in the exchange.
        pages: Feedback paths by student id. Released feedback of other `student_ids` is deleted.
    """
    # The files in submitted/ may have been renamed, so the names in inbound/ take precedence.
    inbound_files = exchange_directory.glob(f"inbound/*+{assignment.name}+*/{SECRET_FILENAME}")
    inbound_names = _list_notebooks_by_secret(inbound_files)
    delivered_ids = []
    for student_id in student_ids:
        secret_files = assignment.get_submission_directory(student_id).rglob(SECRET_FILENAME)
        hashes = [
            notebook_hash(secret=secret, notebook_id=name)
            for secret, names in _list_notebooks_by_secret(secret_files).items()
            for name in inbound_names.get(secret, names)
        ]
        for name_hash in hashes:
            path = exchange_directory / "feedback" / f"{name_hash}.html"
            if student_id in pages:
                write_atomically(path, pages[student_id].read_bytes())
                path.chmod(0o644)  # Overrides the umask. The unguessable name protects the file.
            else:
                path.unlink(missing_ok=True)
        if hashes and student_id in pages:
            delivered_ids.append(student_id)
    return delivered_ids


def _list_notebooks_by_secret(secret_files: Iterable[Path]) -> dict[str, list[str]]:
    """Return the notebook names in the directory of each of `secret_files`, by secret."""
    names_by_secret = {}
    for path in secret_files:
        with suppress(OSError, UnicodeError):  # Skip an unreadable submission, and continue.
            if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_SECRET_BYTES:
                continue
            names = [notebook.stem for notebook in path.parent.glob("*.ipynb")]
            if secret := path.read_text():
                names_by_secret[secret] = [name.encode(errors="replace").decode() for name in names]
    return names_by_secret
