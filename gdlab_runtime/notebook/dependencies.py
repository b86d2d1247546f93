"""Builds the steps that grade a notebook, from the dependencies between its statements.

A sliced run executes only the statements on which the answers depend. The analysis can miss a
dependency, so a failure is final only if `is_slice_exact`. Otherwise a full run follows.
"""

import builtins
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from ..execution.protocol import TaskStep
from .cell_matching import MatchedCell, SubmittedNotebook
from .reader import MAX_CELL_CHARACTERS
from .statements import Statement, StatementKind, analyze_cell

# Timeouts in a full run, as multiples of a test's timeout.
_CELL_TIMEOUT_FACTOR = 20
_TEST_TIMEOUT_FACTOR = 2  # The grader's computer may be slower than the student's.
_BUILTIN_NAMES = {*vars(builtins), "__name__"}
# Finds the names that a cell with a syntax error binds. Exactly one of its two groups matches.
_BINDING = re.compile(r"^(?:(?:def|class|type)\s+(\w+)|(\w+)\s*[:=])", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class LocatedStatement:
    """A statement, with its cell and its first line in that cell."""

    statement: Statement
    cell: MatchedCell
    line: int
    is_from_course: bool  # Whether it is unchanged from the released notebook.

    @property
    def location(self) -> tuple[int, int]:
        return self.cell.index, self.line


@dataclass
class AnswerDependencies:
    """The statements and the global names on which one answer depends, transitively."""

    statements: set[LocatedStatement] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    unresolved_names: set[str] = field(default_factory=set)  # Those that no statement binds.


class DependencyGraph:
    """The statements of `notebook`, indexed by the global names that they bind and read."""

    def __init__(self, notebook: SubmittedNotebook) -> None:
        self.notebook = notebook
        self._syntax_errors: dict[MatchedCell, SyntaxError] = {}
        self._has_oversized_cell = False
        statements = [item for cell in notebook.matched_cells for item in self._analyze_cell(cell)]
        course_statements = [located for located in statements if located.is_from_course]
        self._student_statements = [located for located in statements if not located.is_from_course]
        self._setup_kinds = {
            name: statement.kind
            for _, statement in analyze_cell(notebook.manifest.setup_source)
            for name in statement.writes
        }
        self._course_writers = _group_by_name(course_statements, lambda item: item.writes)
        self._writers = _group_by_name(self._student_statements, lambda item: item.writes)
        self._readers = _group_by_name(self._student_statements, lambda item: item.reads)
        self._mutators = _group_by_name(self._student_statements, lambda item: item.may_mutate)
        self._test_cells = [cell for cell in notebook.matched_cells if cell.role == "test"]
        self.find_dependencies = cache(self._compute_dependencies)

    def _analyze_cell(self, matched: MatchedCell) -> list[LocatedStatement]:
        if not matched.cell.is_code or not (matched.is_edited or matched.role == "experiment"):
            return []
        if len(matched.cell.source) > MAX_CELL_CHARACTERS:
            self._has_oversized_cell = True
            return []
        try:
            statements = analyze_cell(matched.cell.source)
        except SyntaxError as error:
            self._syntax_errors[matched] = error
            return []
        if not matched.is_edited:
            return [LocatedStatement(item, matched, line, True) for line, item in statements]
        released = []
        if matched.cell_id and matched.role in ("setup", "experiment", "test"):
            with suppress(SyntaxError):
                released_source = self.notebook.manifest.cell_sources[matched.cell_id]
                released = [item for _, item in analyze_cell(released_source)]
        if matched.role == "setup":  # The released set-up always runs, so only additions count.
            statements = [(line, item) for line, item in statements if item not in released]
        return [
            LocatedStatement(item, matched, line, item in released) for line, item in statements
        ]

    def _compute_dependencies(self, answer_name: str) -> AnswerDependencies:
        dependencies = AnswerDependencies()
        self._add_closure(self._resolve_name(answer_name, None, dependencies), dependencies)
        if not dependencies.statements:
            # The answer cell does not define the function. Running the cell reveals the error.
            cells = self.notebook.find_defining_cells(answer_name)
            in_cells = [located for located in self._student_statements if located.cell in cells]
            self._add_closure(in_cells, dependencies)
        self._add_closure(self._filter_by_kind(StatementKind.IMPORT_SETUP), dependencies)
        if dependencies.unresolved_names:
            self._add_closure(self._filter_by_kind(StatementKind.OPAQUE), dependencies)
        return dependencies

    def _add_closure(self, roots: list[LocatedStatement], dependencies: AnswerDependencies) -> None:
        """Add `roots`, and all statements on which they depend, to `dependencies`."""
        pending = list(roots)
        while pending:
            located = pending.pop()
            if located not in dependencies.statements:
                dependencies.statements.add(located)
                implied_reads = self._writers.keys() & located.statement.implied_reads
                for name in located.statement.reads | implied_reads:
                    pending += self._resolve_name(name, located, dependencies)

    def _resolve_name(
        self, name: str, reader: LocatedStatement | None, dependencies: AnswerDependencies
    ) -> list[LocatedStatement]:
        """Return the statements that can affect the value of `name` in `reader`."""
        # Experiments reuse variable names, so only the last one before `reader` counts.
        course_writers = self._course_writers.get(name, [])
        nearest = [item for item in course_writers if reader and item.location < reader.location]
        nearest = nearest[-1:]
        if name in dependencies.names:
            return nearest
        dependencies.names.add(name)
        writers = list(self._writers.get(name, []))
        if not (writers or nearest or name in self._setup_kinds or name in _BUILTIN_NAMES):
            dependencies.unresolved_names.add(name)
        if any(located.statement.is_mutable for located in writers + nearest):
            writers += self._mutators.get(name, [])
        # A function that binds or mutates a global does so where it is called.
        for function_name in {located.statement.defined_name for located in writers} - {"", name}:
            writers += self._readers.get(function_name, [])
        return writers + nearest

    def _filter_by_kind(self, kind: StatementKind) -> list[LocatedStatement]:
        return [located for located in self._student_statements if located.statement.kind is kind]

    def find_definitions(self, answer_name: str) -> list[LocatedStatement]:
        """Return the student's statements that bind `answer_name`."""
        return self._writers.get(answer_name, [])

    def has_student_code(self, answer_name: str) -> bool:
        """Return whether the student wrote code for `answer_name`, even with a syntax error."""
        return bool(
            self.find_definitions(answer_name) or self.notebook.find_defining_cells(answer_name)
        )

    def is_attempted(self, answer_name: str) -> bool:
        """Return whether any code in the notebook may define `answer_name`."""
        return bool(self.find_dependencies(answer_name).statements or self._has_oversized_cell)

    def is_slice_exact(self, answer_name: str) -> bool:
        """Return whether a sliced run with no error defines `answer_name` as a kernel would."""
        dependencies, pure = self.find_dependencies(answer_name), StatementKind.PURE
        return (
            not self._has_oversized_cell
            and not self._filter_by_kind(StatementKind.OPAQUE)
            and dependencies.unresolved_names <= {answer_name}
            and all(self._setup_kinds.get(name, pure) is pure for name in dependencies.names)
            and all(
                located.statement.kind is pure
                and not (located.is_from_course or located.cell.is_joined)
                for located in dependencies.statements
            )
        )

    def find_invalid_cells(self, answer_name: str) -> dict[MatchedCell, SyntaxError]:
        """Return the cells with a syntax error that appear to bind a name that the answer needs."""
        names = self.find_dependencies(answer_name).names
        return {
            matched: error
            for matched, error in self._syntax_errors.items()
            if matched in self.notebook.find_defining_cells(answer_name)
            or names.intersection(map("".join, _BINDING.findall(matched.cell.source)))
        }

    def build_definition_steps(self, answer_name: str, timeout_seconds: float) -> list[TaskStep]:
        """Return the steps that define `answer_name` and its dependencies, in notebook order."""
        return _sort_steps(
            TaskStep(timeout_seconds, located.cell.index, located.statement.source, located.line)
            for located in self.find_dependencies(answer_name).statements
        )

    def build_sliced_run(
        self, answer_names: Iterable[str], timeout_seconds: float
    ) -> list[TaskStep]:
        """Return the steps that define the answers, with a test after each cell that alters one."""
        steps = set()
        for name in answer_names:
            definition_steps = self.build_definition_steps(name, timeout_seconds)
            steps.update(definition_steps)
            test_indices = self._list_test_indices(name)
            for cell_index in {step.cell_index for step in definition_steps}:
                test_index = next(index for index in test_indices if index >= cell_index)
                steps.add(TaskStep(timeout_seconds, test_index, test_name=name))
        return _sort_steps(steps)

    def build_full_run(self, answer_names: list[str], timeout_seconds: float) -> list[TaskStep]:
        """Return a step for each saved code cell, with the answers' tests in place of `check`."""
        last_index = max(map(self._find_last_relevant_index, answer_names))
        check_indices = {cell.index for cell in self._test_cells if not cell.is_edited}
        steps = [
            TaskStep(_CELL_TIMEOUT_FACTOR * timeout_seconds, index, cell.source)
            for index, cell in enumerate(self.notebook.saved_cells[: last_index + 1])
            if cell.is_code and index not in check_indices
        ]
        steps += [
            TaskStep(_TEST_TIMEOUT_FACTOR * timeout_seconds, index, test_name=name)
            for name in answer_names
            for index in self._list_test_indices(name)
        ]
        return _sort_steps(steps)

    def _find_last_relevant_index(self, answer_name: str) -> int:
        """Return the cell index after which there are only released cells and unrelated answers."""
        dependencies = self.find_dependencies(answer_name)
        if dependencies.unresolved_names or self._has_oversized_cell:
            return len(self.notebook.saved_cells)
        impure_statements = [
            located
            for located in self._student_statements
            if located.cell.role != "answer" or located.statement.kind is not StatementKind.PURE
        ]
        indices = [item.cell.index for item in [*dependencies.statements, *impure_statements]]
        return max([*indices, *self._list_test_indices(answer_name)[:-1]], default=0)

    def _list_test_indices(self, answer_name: str) -> list[int]:
        """Return the cell indices at which the answer is tested.

        They are its test cells, its last definition if no test cell follows that, and the end.
        """
        cells = [cell for cell in self._test_cells if cell.cell_id == f"test-{answer_name}"]
        last_definition = self.notebook.find_defining_cells(answer_name)[-1:]
        if last_definition and not any(cell.index >= last_definition[0].index for cell in cells):
            cells += last_definition
        return [*(cell.index for cell in cells), len(self.notebook.saved_cells)]


def _group_by_name(
    statements: list[LocatedStatement], get_names: Callable[[Statement], frozenset[str]]
) -> dict[str, list[LocatedStatement]]:
    groups = defaultdict(list)
    for located in statements:
        for name in get_names(located.statement):
            groups[name].append(located)
    return groups


def _sort_steps(steps: Iterable[TaskStep]) -> list[TaskStep]:
    return sorted(steps, key=lambda step: (step.cell_index, step.test_name or "", step.line))
