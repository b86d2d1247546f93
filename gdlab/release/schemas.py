"""Schemas of the JSON files that a release stores. Aliases are the stored field names."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field


class StoredModel(BaseModel, serialize_by_alias=True):
    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Return the content of the JSON file at `path`, or None if it is missing or invalid."""
        with suppress(OSError, ValueError):
            return cls.model_validate(json.loads(path.read_bytes()))
        return None


class ReleaseRecord(StoredModel):
    """written.json: the files that a release wrote."""

    # The instructor's replacements for the default README.md and requirements.txt.
    custom_filenames: list[str] = Field(default=[], alias="own")
    file_digests: dict[str, str] = Field(alias="files")  # By path relative to the release.


class CurveRecording(StoredModel):
    """curves/<notebook_name>.json: a notebook's recorded curves, and digests of their inputs."""

    code_digest: str = Field(alias="digest")
    # By exercise name. The digest is None for an exercise that was removed from the course.
    solution_digests: dict[str, str | None] = Field(alias="solutions")
    # By path relative to the gdlab_helpers package.
    helper_digests: dict[str, str | None] = Field(alias="helpers")
    entries: list[dict[str, Any]]  # `gdlab_helpers.recordings` defines their format.


class CustomSolver(StoredModel):
    """An entry of methods.json: a solver that has a `[method]` table in its key file."""

    label: str
    # In the order of the solver's parameters. A string is a formula.
    hyperparameters: dict[str, bool | int | float | str] = Field(alias="settings")
