"""The structure of a released assignment, as stored in lab.json. It contains no solution."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

type CellRole = Literal["setup", "answer", "test", "experiment", "written", "prose"]


class ExerciseJson(TypedDict):
    part: str  # The notebook's name.
    points: float
    written: bool


class ManifestJson(TypedDict):
    """The schema of lab.json. Every notebook reads it at start-up, so it does not use pydantic."""

    assignment: NotRequired[str]
    elsewhere: NotRequired[dict[str, tuple[str, str]]]  # By exercise: assignment and notebook.
    exercises: dict[str, ExerciseJson]
    parts: dict[str, list[tuple[str, CellRole, str]]]  # By notebook: each cell's id, role, source.


@dataclass(frozen=True)
class ExerciseEntry:
    """An exercise of this assignment."""

    notebook_name: str
    points: float
    is_written: bool  # True if it is graded manually, false if it is a function with a check.


@dataclass(frozen=True)
class ExternalExercise:
    """The location of a function exercise that belongs to another assignment."""

    assignment_name: str  # Empty if the course omits that notebook.
    notebook_name: str


class NotebookManifest:
    """The cells and exercises of one blank notebook.

    Args:
        name: the notebook's file name, without its extension.
        cells: each cell's id, role and source, in order.
        exercises: the exercises of the whole assignment, by name.
    """

    def __init__(
        self, name: str, cells: list[tuple[str, CellRole, str]], exercises: dict[str, ExerciseEntry]
    ) -> None:
        self.name = name
        self.exercises = {
            key: entry for key, entry in exercises.items() if entry.notebook_name == name
        }
        self.function_names = [key for key, entry in self.exercises.items() if not entry.is_written]
        self.written_names = [key for key, entry in self.exercises.items() if entry.is_written]
        self.cell_roles = {cell_id: role for cell_id, role, _ in cells}
        self.cell_sources = {cell_id: source.strip() for cell_id, _, source in cells}
        self.setup_source = next(source for _, role, source in cells if role == "setup")
        source_counts = Counter(self.cell_sources.values())
        self.cell_ids_by_source = {
            source: cell_id
            for cell_id, source in self.cell_sources.items()
            if source_counts[source] == 1
        }
        cell_ids = list(self.cell_sources)
        previous_ids = dict(zip(cell_ids[1:], cell_ids))
        # A written answer's question is in the preceding cell.
        self.question_cell_ids = {key: previous_ids.get(key, key) for key in self.written_names}

    def has_exercise(self, name: str, cell_ids: Container[str | None]) -> bool:
        """Return whether `cell_ids` include the answer, question or test cell of `name`."""
        return name in cell_ids or self.question_cell_ids.get(name, f"test-{name}") in cell_ids


class AssignmentManifest:
    """The notebooks and exercises of an assignment. `data` is the content of lab.json."""

    def __init__(self, data: ManifestJson) -> None:
        self.data = data
        self.assignment_name = data.get("assignment", "gdlab")
        self.external_exercises = {
            name: ExternalExercise(*entry) for name, entry in data.get("elsewhere", {}).items()
        }
        self.exercises = {
            name: ExerciseEntry(entry["part"], entry["points"], entry["written"])
            for name, entry in data["exercises"].items()
        }
        self.function_names = [
            name for name, entry in self.exercises.items() if not entry.is_written
        ]
        self.notebooks = {
            name: NotebookManifest(name, cells, self.exercises)
            for name, cells in data["parts"].items()
        }
