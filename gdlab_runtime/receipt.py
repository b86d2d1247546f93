"""receipt.json: the statuses that `hand_in` reported, and the student's Python version.

The receipt is part of the submission, so the student can edit it. It never earns points: the
grader uses it only to decide whether to hold an exercise.
"""

import json
import platform
import re
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from .checks.result import CheckResult, Status

if TYPE_CHECKING:
    from pydantic import TypeAdapter

RECEIPT_FILENAME = "receipt.json"


@dataclass(frozen=True)
class _Receipt:
    """The schema of receipt.json. The field names are the stored keys."""

    exercises: dict[str, object] = field(default_factory=dict)  # Status by exercise name.
    python: str = ""  # For example "3.13.5".


def serialize_receipt(results: dict[str, CheckResult]) -> str:
    """Return the receipt's JSON for `results`, which are keyed by exercise name."""
    statuses: dict[str, object] = {name: result.status for name, result in results.items()}
    return json.dumps(asdict(_Receipt(statuses, platform.python_version())), indent=1)


def read_passed_exercises(path: Path) -> set[str]:
    """Return the names of the exercises that passed according to the receipt at `path`."""
    statuses = _read_receipt(path).exercises
    return {name for name, status in statuses.items() if status == Status.RIGHT}


def read_python_version(path: Path) -> tuple[int, int] | None:
    """Return the (major, minor) version in the receipt at `path`, or None if it has none."""
    match = re.match(r"(\d{1,3})\.(\d{1,3})", _read_receipt(path).python)
    return (int(match[1]), int(match[2])) if match else None


def _read_receipt(path: Path) -> _Receipt:
    """Parse the file at `path`. Return an empty receipt if it does not match the schema."""
    try:
        return _get_receipt_adapter().validate_python(json.loads(path.read_bytes()))
    except (ValueError, RecursionError):
        return _Receipt()


@cache
def _get_receipt_adapter() -> "TypeAdapter[_Receipt]":
    # Imported on first use: only the grader reads receipts, so students do not need pydantic.
    from pydantic import TypeAdapter

    return TypeAdapter(_Receipt)
