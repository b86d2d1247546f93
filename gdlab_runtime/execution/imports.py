"""Runs code with a notebook's directory as the working directory and first import path."""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib import invalidate_caches
from pathlib import Path
from threading import RLock
from types import ModuleType

from ..packages import RELEASE_PACKAGES

_process_state_lock = RLock()  # The working directory and `sys.path` are process-wide.
_directory_stack: list[Path] = []


def list_module_names(directory: Path) -> set[str]:
    """Return the top-level modules in `directory`, except the release's and the standard ones."""
    names = {path.stem for path in directory.glob("*.py")}
    names |= {path.parent.name for path in directory.glob("*/*.py")}
    return names - sys.stdlib_module_names - {*RELEASE_PACKAGES, "__main__"}


@contextmanager
def isolate_imports(directory: Path) -> Iterator[None]:
    """Run the block in `directory`, whose modules are imported anew and unloaded afterwards.

    Another assignment may have modules with the same names.
    """
    with _process_state_lock:
        directory = directory.resolve()
        names = set() if _directory_stack[-1:] == [directory] else list_module_names(directory)
        _directory_stack.append(directory)
        shadowed_modules, was_bytecode_disabled = (
            _remove_imported_modules(names),
            sys.dont_write_bytecode,
        )
        sys.path.insert(0, str(directory))
        sys.dont_write_bytecode = was_bytecode_disabled or bool(names)
        invalidate_caches()
        try:
            with chdir(directory):
                yield
        finally:
            _directory_stack.pop()
            sys.dont_write_bytecode = was_bytecode_disabled
            sys.path.remove(str(directory))
            _remove_imported_modules(names)
            sys.modules.update(shadowed_modules)


def _remove_imported_modules(package_names: set[str]) -> dict[str, ModuleType]:
    """Remove `package_names` and their submodules from `sys.modules`, and return them."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] in package_names]
    return {name: sys.modules.pop(name) for name in names}
