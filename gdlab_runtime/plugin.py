"""The interface through which checks learn about a subject's objects and exercises.

The runtime calls `get_plugin` while it is being imported. A plugin must therefore import the
modules of `checks` and `fault_localization` only under `TYPE_CHECKING`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from .packages import COURSE_PACKAGE

if TYPE_CHECKING:
    from .checks.arguments import ArgumentDecoder
    from .checks.comparison import CaseRun
    from .checks.diagnostics import Diagnoser
    from .checks.difference import ValueDifference
    from .checks.reference import ExerciseReference
    from .fault_localization.mutations import ObservedScope


class SubjectPlugin(Protocol):
    """What the runtime needs to know about the objects that a subject's exercises use."""

    # The classes of the subject's data objects. Their methods may be students' answers.
    object_types: tuple[type, ...]
    # The attributes of an object that an answer must not modify.
    state_attributes: Sequence[str]
    # The attributes of an object that hold its dimensions. Mutations insert them.
    size_attributes: Sequence[str]
    # The name prefixes of the answers that `find_implied_reads` can return.
    implied_answer_prefixes: tuple[str, ...]
    # Groups of attribute names that mutations substitute for one another.
    similar_names: Sequence[set[str]]
    # A message for each diagnosis that the `diagnose_*` methods yield, and for the runtime's
    # diagnoses that concern objects: never-yields, never-ends, too-costly and reads-global.
    diagnosis_messages: Mapping[str, str]

    def find_implied_reads(self, source: str) -> frozenset[str]:
        """Return the answers that `source` calls without naming them, through an argument."""

    def find_loaded_answers(self, words: set[str]) -> set[str]:
        """Return the answers that are loaded by the subject's functions among `words`."""

    def decode_object(self, data: dict[str, Any], decoder: ArgumentDecoder) -> Any:
        """Return the object that `data` encodes, or `data` itself if it encodes none."""

    def format_object(self, value: Any) -> str:
        """Return a short description of `value`, an instance of `object_types`."""

    def get_object_size(self, value: Any) -> int:
        """Return the number of array elements in `value`, an instance of `object_types`."""

    def is_solver(self, reference: ExerciseReference) -> bool:
        """Return whether the exercise is a generator of iterates from a starting point."""

    def is_stationary(self, reference: ExerciseReference, runs: list[CaseRun]) -> bool:
        """Return whether the exercise is a solver and every value in `runs` is its start."""

    def diagnose_sequence(self, diagnoser: Diagnoser) -> Iterator[str]:
        """Yield diagnosis names for a generator of arrays. They precede the generic ones."""

    def diagnose_calls(self, diagnoser: Diagnoser) -> Iterator[str]:
        """Yield diagnosis names from the answer's calls to objects."""

    def diagnose_first_update(self, diagnoser: Diagnoser) -> Iterator[str]:
        """Yield diagnosis names from the first iterate of a solver whose shapes are correct."""

    def iter_method_calls(self, name: str, scope: ObservedScope) -> Iterator[str]:
        """Yield expressions that can replace a method call on the object variable `name`."""

    def list_operands(
        self, name: str, scope: ObservedScope, source: bytes
    ) -> tuple[list[str], list[str]]:
        """Return the factors and the terms, built on the object `name`, that `source` may lack."""

    def render_plot(
        self, reference: ExerciseReference, runs: list[CaseRun], difference: ValueDifference | None
    ) -> str:
        """Return an SVG of a solver's `runs` for the result card, or an empty string."""


@cache
def get_plugin() -> SubjectPlugin:
    """Return the object `plugin` of the course package's module `check_plugin`."""
    return import_module(f"{COURSE_PACKAGE}.check_plugin").plugin
