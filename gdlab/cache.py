"""Disk caches of results that derive from the solutions. A cache miss only costs time."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from gdlab_runtime.packages import PACKAGE_ROOT, RELEASE_PACKAGES

from .digest import compute_bytes_digest, compute_digest
from .filesystem.writing import write_atomically

# The schema of keys.json and ran.json: for each result in a release, the digest of its inputs.
type CacheKeys = dict[str, str]


class DiskCache:
    """A cache with one JSON file per entry in `directory`. It is disabled if that is None."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory

    def get_or_compute[T](self, name: str, inputs: object, compute: Callable[[], T]) -> T:
        """Return the entry `name`, calling `compute` if it is missing, stale or corrupt.

        Args:
            inputs: JSON-serializable values that the result depends on, besides gdlab's code.
            compute: Returns a JSON-serializable result. Tuples in it are read back as lists.
        """
        if self._directory is None:
            return compute()
        path = self._directory / f"{name}.json"
        cache_key = compute_digest(inputs, _compute_code_version())
        with suppress(OSError, ValueError):
            checksum, text = path.read_text().split("\n", 1)
            if checksum == compute_digest(cache_key, text):
                return json.loads(text)
        text = json.dumps(compute(), separators=(",", ":"))
        with suppress(OSError):
            self._directory.mkdir(mode=0o700, exist_ok=True)
            write_atomically(path, f"{compute_digest(cache_key, text)}\n{text}".encode())
        return json.loads(text)


NO_CACHE = DiskCache(None)


def load_cache_keys(path: Path) -> CacheKeys:
    """Return the cache keys stored at `path`, or an empty dict if it is missing or invalid."""
    with suppress(OSError, ValueError):
        return TypeAdapter(CacheKeys).validate_json(path.read_bytes())
    return {}


def format_json(value: object) -> str:
    """Return `value` as indented JSON, the format of a release's small generated files."""
    return json.dumps(value, indent=1) + "\n"


def list_release_modules() -> list[Path]:
    """Return the Python files of the installed `RELEASE_PACKAGES`, in a stable order."""
    directories = [PACKAGE_ROOT / package for package in RELEASE_PACKAGES]
    return [path for directory in directories for path in sorted(directory.rglob("*.py"))]


@cache
def _compute_code_version() -> list[str]:
    """Return a digest of gdlab's source code, with the NumPy and Python versions."""
    paths = [*sorted(Path(__file__).parent.rglob("*.py")), *list_release_modules()]
    code_digest = compute_bytes_digest(b"".join(map(Path.read_bytes, paths)))
    return [code_digest, np.__version__, sys.version]
