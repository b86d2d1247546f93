"""The instructor's modules and data files in an assignment's source directory."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gdlab_runtime.execution.imports import list_module_names
from gdlab_runtime.notebook import cells
from gdlab_runtime.packages import RELEASE_PACKAGES

README_FILENAME, REQUIREMENTS_FILENAME = "README.md", "requirements.txt"
# The top-level entries that `gdlab release` writes next to the notebooks.
GENERATED_NAMES = *RELEASE_PACKAGES, REQUIREMENTS_FILENAME, README_FILENAME
# Files and directories that tools create, and that a release never contains.
IGNORED_NAMES = frozenset({"__pycache__", ".ipynb_checkpoints", ".DS_Store"})


def list_files(directory: Path) -> list[Path]:
    """Return the sorted relative paths of the files under `directory`, without `IGNORED_NAMES`."""
    paths = [path.relative_to(directory) for path in directory.rglob("*") if path.is_file()]
    return sorted(path for path in paths if IGNORED_NAMES.isdisjoint(path.parts))


def list_data_files(directory: Path) -> list[Path]:
    """Return the instructor's files in `directory`, including modules but not notebooks.

    `IGNORED_NAMES` applies to the top level only, because stored digests depend on this list.
    """
    excluded_names = {*GENERATED_NAMES, *IGNORED_NAMES}
    entries = [path for path in directory.glob("[!.]*") if path.name not in excluded_names]
    paths = sorted([*entries, *(path for entry in entries for path in entry.rglob("*"))])
    return [path for path in paths if path.is_file() and path.suffix not in (".ipynb", ".pyc")]


def find_referenced_data_files(
    directory: Path, code: str, *, include_scripts: bool = False
) -> list[Path]:
    """Return the data files in `directory` that `code` may read.

    Filenames may be computed, so a file matches if a string literal ends with its extension, or
    has its name or its top-level directory as a path component.

    Args:
        include_scripts: Also return Python files whose name occurs in `code`, as in `%run x.py`.
    """

    def is_referenced(path: Path) -> bool:
        if path.suffix == ".py":
            return include_scripts and path.name in code
        top_level_name = re.escape(path.relative_to(directory).parts[0])
        suffix = re.escape(path.suffix or f"/{path.name}")
        return bool(re.search(rf"""["'/]{top_level_name}["'/]|{suffix}["']""", code))

    return list(filter(is_referenced, list_data_files(directory)))


def find_imported_modules(directory: Path, code: Iterable[str]) -> dict[Path, str]:
    """Return the source of each module in `directory` that `code` imports, by relative path.

    Imports are followed transitively. Importing a package includes all of its modules.
    """
    remaining_names, pending_sources, modules = list_module_names(directory), list(code), {}
    while remaining_names and pending_sources:
        for name in remaining_names.intersection(_iter_imported_names(pending_sources.pop())):
            remaining_names.remove(name)
            for path in *directory.glob(f"{name}.py"), *(directory / name).rglob("*.py"):
                if IGNORED_NAMES.isdisjoint(path.parts):
                    pending_sources.append(path.read_text("utf-8-sig", "replace"))
                    modules[path.relative_to(directory)] = pending_sources[-1]
    return dict(sorted(modules.items()))


def iter_syntax_nodes(code: str) -> Iterator[ast.AST]:
    """Yield every AST node of the cell or module `code`, or none if it has a syntax error."""
    with suppress(SyntaxError):  # The release reports the error when it runs the cell.
        for statement in cells.parse_cell(code):
            yield from ast.walk(statement)


def _iter_imported_names(code: str) -> Iterator[str]:
    """Yield the top-level module name of each absolute import in `code`."""
    for node in iter_syntax_nodes(code):
        match node:
            case ast.Import(aliases):
                yield from (alias.name.partition(".")[0] for alias in aliases)
            case ast.ImportFrom(str(module), level=0):
                yield module.partition(".")[0]
