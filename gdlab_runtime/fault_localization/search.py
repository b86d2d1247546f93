"""Searches for a mutant of a wrong answer that passes, and reports only the mutated lines."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from ..checks.reference import ExerciseReference
from ..execution.harness import ExecutionFailure, capture_output, try_call
from .evaluator import Answer, MutantEvaluator, MutantFitness, SearchBudget
from .guarded_namespace import MUTANT_FILENAME, GuardedNamespace
from .location import MAX_LINES, SEARCH_TIMEOUT_SECONDS, FaultLocation
from .mutant import Mutant
from .mutations import (
    ORIGINAL_VALUE,
    STAGES,
    ObservedScope,
    iter_expression_mutations,
    iter_statement_mutants,
)

_FULL_BUDGET = 1_100_000  # In executed lines, not seconds, so that the result is deterministic.
_BUDGET_AFTER_REPAIR = 200_000  # The maximum that is spent on other lines after the first repair.
_MAX_ANSWER_LINES = 150
_BEAM_WIDTH = 4  # The number of improving mutants that are mutated a second time.
_IMPROVEMENT_RATIO, _REPORTING_RATIO = 0.7, 0.3  # Of a mutant's distance to the original's.
_SELECTOR = "_choice_"  # The global variable that selects a replacement in a mutant schema.


def locate_fault(
    source: str, namespace: dict[str, Any], reference: ExerciseReference, effort: float = 1
) -> FaultLocation:
    """Return the lines of `source` that probably contain the bug. There may be none.

    Args:
        source: the Python code of the cell that defines the wrong answer.
        namespace: the globals in which `source` has run. They are not modified.
        reference: the exercise's public reference.
        effort: the fraction of the full budget to spend.
    """
    random_state = np.random.get_state()
    with capture_output(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        location = try_call(
            lambda: _RepairSearch(source, namespace, reference, round(effort * _FULL_BUDGET)).run(),
            SEARCH_TIMEOUT_SECONDS,
        )
    np.random.set_state(random_state)
    return FaultLocation() if isinstance(location, ExecutionFailure) else location


class _RepairSearch:
    """A beam search over mutants with one or two mutations."""

    def __init__(
        self, source: str, namespace: dict[str, Any], reference: ExerciseReference, budget: int
    ) -> None:
        self._reference, self._initial_budget, self._budget = (
            reference,
            budget,
            SearchBudget(budget),
        )
        self._original = _extract_definitions(source, reference.name)
        names = set(re.findall(r"\w+", self._original.text.decode()))
        self._namespace = GuardedNamespace(namespace, names)
        self._repairs: list[frozenset[int]] = []  # The changed lines of each passing mutant.
        self._expanded: list[Mutant] = []
        self._improvements: list[tuple[MutantFitness, Mutant]] = []

    def run(self) -> FaultLocation:
        evaluator = self._create_evaluator(self._original)
        if evaluator.is_correct(self._load_function(self._compile(self._original))):
            return FaultLocation()  # The bug is in code that this cell does not define.
        for stage in STAGES:
            self._run_stage(self._original, evaluator, stage, reserve=0.3)
            # A mutant with more correct values has probably fixed one of two bugs.
            for mutant in self._select(lambda fitness: fitness.match_count > evaluator.match_count):
                self._expand(mutant, STAGES[:2], reserve=0.45 if stage < 2 else 0.15)
            if self._repairs:
                return _locate_repairs(self._repairs)
        for mutant in self._select(lambda fitness: True):
            self._expand(mutant, STAGES[:1], reserve=0)
        return (
            _locate_repairs(self._repairs) if self._repairs else self._estimate_location(evaluator)
        )

    def _create_evaluator(self, mutant: Mutant) -> MutantEvaluator:
        function = self._load_function(self._compile(mutant))
        return MutantEvaluator(self._reference, function, self._budget)

    def _expand(self, mutant: Mutant, stages: tuple[int, ...], reserve: float) -> None:
        """Apply the mutations of `stages` to `mutant`, unless a repair is already known."""
        has_budget = self._budget.remaining > reserve * self._initial_budget
        if has_budget and not self._repairs and mutant not in self._expanded:
            self._expanded.append(mutant)
            evaluator = self._create_evaluator(mutant)
            for stage in stages:
                self._run_stage(mutant, evaluator, stage, reserve)

    def _run_stage(
        self, parent: Mutant, evaluator: MutantEvaluator, stage: int, reserve: float
    ) -> None:
        """Evaluate mutants of `parent` until only the fraction `reserve` of the budget remains."""
        min_budget, is_first_order = reserve * self._initial_budget, parent is self._original
        if self._repairs or self._budget.remaining < min_budget:
            return
        for function, build_mutant in self._iter_candidates(parent, evaluator, stage):
            fitness = evaluator.evaluate(function)
            if fitness.passes:
                self._repairs.append(build_mutant().changed_lines)
                if not is_first_order or len(_select_single_lines(self._repairs)) == MAX_LINES:
                    return
                # The first repair often compensates for a bug on another line.
                min_budget = max(min_budget, self._budget.remaining - _BUDGET_AFTER_REPAIR)
            elif is_first_order and (
                fitness.match_count > evaluator.match_count
                or fitness.distance < _IMPROVEMENT_RATIO * evaluator.distance
            ):
                self._improvements.append((fitness, build_mutant()))
            if self._budget.remaining < min_budget:
                return

    def _iter_candidates(
        self, parent: Mutant, evaluator: MutantEvaluator, stage: int
    ) -> Iterator[tuple[Answer, Callable[[], Mutant]]]:
        """Yield each mutated function, with a callback that builds its source."""
        executed_lines = {parent.get_cell_line(line) for line in evaluator.executed_lines}
        scope = ObservedScope(evaluator.variable_types, executed_lines)
        for mutant in iter_statement_mutants(parent, scope, stage):
            if mutant.changed_lines not in self._repairs and (code := self._compile(mutant)):
                yield self._load_function(code), partial(replace, mutant)
        for node, replacements in iter_expression_mutations(parent, scope, stage):
            if not replacements or frozenset([parent.get_cell_line(node.lineno)]) in self._repairs:
                continue
            # Compiling costs more than running, so one mutant schema holds all the replacements.
            original, schema = f"({parent.get_source(node)})", _build_schema(replacements, 0)
            schema = f"(lambda {ORIGINAL_VALUE}: {schema})({original})" if stage else f"({schema})"
            if code := self._compile(parent.replace_node(node, schema)):
                for index, replacement in enumerate(replacements):
                    text = f"({replacement.replace(ORIGINAL_VALUE, original)})"
                    yield self._load_function(code, index), partial(parent.replace_node, node, text)

    def _compile(self, mutant: Mutant) -> CodeType | None:
        self._budget.remaining -= len(mutant.text) // 3
        try:
            return compile(mutant.text, MUTANT_FILENAME, "exec")
        except (SyntaxError, RecursionError):
            return None

    def _load_function(self, code: CodeType | None, replacement_index: int = 0) -> Answer:
        """Execute `code` in new globals and return the answer, or a stub if that fails."""
        self._budget.remaining -= self._namespace.copy_cost
        namespace = self._namespace.create_globals()
        namespace[_SELECTOR] = replacement_index
        try:
            exec(code, namespace)  # type: ignore[arg-type]  # None raises `TypeError`.
        except Exception:
            return lambda *arguments: None
        return namespace[self._reference.name]

    def _select(self, predicate: Callable[[MutantFitness], bool]) -> list[Mutant]:
        """Return the fittest improving mutants that satisfy `predicate`, one per changed line."""
        ranked = sorted(
            self._improvements, key=lambda pair: (-pair[0].match_count, pair[0].distance)
        )
        mutants_by_lines: dict[frozenset[int], Mutant] = {}
        for fitness, mutant in ranked:
            if predicate(fitness):
                mutants_by_lines.setdefault(mutant.changed_lines, mutant)
        return list(mutants_by_lines.values())[:_BEAM_WIDTH]

    def _estimate_location(self, evaluator: MutantEvaluator) -> FaultLocation:
        """Return the line of an error, or else the lines of the best mutants, if none passes."""
        for kind in "raises", "overflows":
            function = self._load_function(self._compile(self._original))
            if line := evaluator.find_error_line(function, on_overflow=kind == "overflows"):
                return FaultLocation([self._original.get_cell_line(line)], kind)
        if evaluator.is_known_mistake:  # Its message is more reliable than an estimate.
            return FaultLocation()
        kind = "helps"
        mutants = self._select(lambda fitness: fitness.match_count > evaluator.match_count)
        if not mutants and evaluator.distance < np.inf:
            max_distance = _REPORTING_RATIO * evaluator.distance
            kind, mutants = "nears", self._select(lambda fitness: fitness.distance < max_distance)
        return FaultLocation(_select_single_lines([each.changed_lines for each in mutants]), kind)


def _extract_definitions(source: str, name: str) -> Mutant:
    """Return the function `name` and the functions and constants of `source` that it uses.

    Other statements are dropped: they may be slow, and they have already run.
    """
    lines = source.expandtabs(4).encode().split(b"\n")
    cell = Mutant(tuple((text, number) for number, text in enumerate(lines, start=1)))
    definitions: dict[str, ast.stmt] = {}
    for node in cell.tree.body:
        match node:
            case ast.FunctionDef(name=target):
                definitions[target] = node
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(
                ast.Name(target), _, ast.expr() as value
            ):
                if not any(isinstance(child, ast.Call) for child in ast.walk(value)):
                    definitions[target] = node
    used_names, line_numbers = [name], list[int]()
    for used_name in used_names:
        node = definitions[used_name]
        words = set(re.findall(r"\w+", cell.get_source(node)))
        used_names += sorted(words & definitions.keys() - {*used_names})
        first_line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
        line_numbers += range(first_line, (node.end_lineno or 0) + 1)
    if len(line_numbers) > _MAX_ANSWER_LINES:
        raise ValueError(f"the answer has {len(line_numbers)} lines, over {_MAX_ANSWER_LINES}")
    answer = Mutant(tuple(cell.lines[number - 1] for number in sorted(line_numbers)))
    return Mutant(_wrap_exponents(answer).lines)


def _wrap_exponents(mutant: Mutant) -> Mutant:
    """Wrap each non-constant exponent in `_exponent_`, which `GuardedNamespace` defines."""
    for node in ast.walk(mutant.tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            exponent = mutant.get_source(node.right)
            if not isinstance(node.right, ast.Constant) and not exponent.startswith("_exponent_"):
                return _wrap_exponents(mutant.replace_node(node.right, f"_exponent_({exponent})"))
    return mutant


def _build_schema(replacements: list[str], first_index: int) -> str:
    """Return an expression that evaluates the replacement whose index is in `_SELECTOR`."""
    if len(replacements) == 1:
        return f"({replacements[0]})"
    half = len(replacements) // 2
    low = _build_schema(replacements[:half], first_index)
    high = _build_schema(replacements[half:], first_index + half)
    return f"({low} if {_SELECTOR} < {first_index + half} else {high})"


def _locate_repairs(repairs: list[frozenset[int]]) -> FaultLocation:
    if lines := _select_single_lines(repairs):
        return FaultLocation(lines, "repair")
    if len(repairs[0]) <= MAX_LINES:
        return FaultLocation(sorted(repairs[0]), "repairs")
    return FaultLocation()


def _select_single_lines(changes: list[frozenset[int]]) -> list[int]:
    """Return the lines of the first `MAX_LINES` distinct single-line `changes`, sorted."""
    single_lines = dict.fromkeys(min(lines) for lines in changes if len(lines) == 1)
    return sorted(list(single_lines)[:MAX_LINES])
