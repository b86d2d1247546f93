"""Reads the JSON files that `gdlab release` derives from the solutions."""

import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from .exceptions import LabError
from .manifest import AssignmentManifest
from .packages import COURSE_PACKAGE, PACKAGE_ROOT

REFERENCE_DATA_PATH = Path(
    COURSE_PACKAGE, "shipped/generated"
)  # Relative to the release directory.


class ReferenceData:
    """The manifest, the checks' expected values and the recorded curves of one assignment.

    Args:
        directory: the directory of the JSON files. The default is in this package's release.
        manifest: overrides lab.json. The grader passes the manifest of the current source.
    """

    def __init__(
        self,
        directory: Path = PACKAGE_ROOT / REFERENCE_DATA_PATH,
        manifest: AssignmentManifest | None = None,
    ) -> None:
        self.directory, self._manifest = directory, manifest

    @property
    def manifest(self) -> AssignmentManifest:
        return self._manifest or _load_manifest(*self._get_cache_key("lab"))

    @cached_property
    def methods(self) -> dict[str, Any]:
        """The label and hyperparameters of each solver that the instructor added."""
        return self.read("methods") if (self.directory / "methods.json").is_file() else {}

    def read(self, name: str) -> Any:
        """Return the parsed `<name>.json`. The result is cached, so do not modify it."""
        return _load_json(*self._get_cache_key(name))

    def _get_cache_key(self, name: str) -> tuple[Path, int]:
        """Return the path and the modification time of `<name>.json`."""
        path = self.directory / f"{name}.json"
        if not path.is_file():
            raise LabError(
                f"{path} is missing. Students: extract all files of the assignment's zip again. "
                "Instructors: run `gdlab release`."
            )
        return path, path.stat().st_mtime_ns


@lru_cache(maxsize=128)
def _load_json(path: Path, modification_time: int) -> Any:
    return json.loads(path.read_bytes())


@lru_cache(maxsize=4)
def _load_manifest(path: Path, modification_time: int) -> AssignmentManifest:
    return AssignmentManifest(_load_json(path, modification_time))
