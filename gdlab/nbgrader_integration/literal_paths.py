"""Support for special characters in the course path, which nbgrader puts in URLs and globs."""

import glob
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from sqlalchemy import make_url
from traitlets.config import Config

from ..filesystem.sqlite_urls import make_sqlite_url
from ..filesystem.writing import write_atomically

_MODULES_USING_GLOB = """apps.api converters.base utils exchange.default.collect
    exchange.default.exchange exchange.default.fetch_feedback exchange.default.list
    exchange.default.release_feedback"""
_course_roots: set[str] = set()  # One Jupyter server can open several courses.


def escape_course_path(config: Config, root: Path) -> None:
    """Make nbgrader treat `root` literally. No effect unless it contains `?`, `%`, `*` or `[`."""
    gradebook_path = root / "gradebook.db"
    misparsed_path = Path(make_url(f"sqlite:///{gradebook_path}").database or "")
    if misparsed_path != gradebook_path:
        config.CourseDirectory.db_url = make_sqlite_url(gradebook_path)
        _migrate_misplaced_gradebook(misparsed_path, gradebook_path)
    if glob.escape(str(root)) != str(root):
        _course_roots.add(f"{root}/")
        for name in _MODULES_USING_GLOB.split():
            vars(import_module(f"nbgrader.{name}"))["glob"] = SimpleNamespace(glob=_expand_glob)


def _migrate_misplaced_gradebook(misparsed_path: Path, gradebook_path: Path) -> None:
    """Copy the database that gdlab 1.0 wrote to `misparsed_path`, if `gradebook_path` is empty."""
    if gradebook_path.is_file() and gradebook_path.stat().st_size == 0 and misparsed_path.is_file():
        mode = gradebook_path.stat().st_mode
        write_atomically(gradebook_path, misparsed_path.read_bytes())
        gradebook_path.chmod(mode)


def _expand_glob(pattern: str) -> list[str]:
    """Return `glob.glob(pattern)`, with the course root at the start of `pattern` escaped."""
    root = max((root for root in _course_roots if pattern.startswith(root)), key=len, default="")
    return glob.glob(glob.escape(root) + pattern.removeprefix(root))
