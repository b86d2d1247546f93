"""Runs mutants under a line tracer, and measures how close they are to the expected output."""

import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, product, starmap
from types import FrameType
from typing import Any

import numpy as np

from ..checks.arguments import ArgumentDecoder, BudgetExceededError
from ..checks.comparison import CaseRun, parse_observation
from ..checks.evaluation import evaluate_observation
from ..checks.reference import ExerciseReference
from ..checks.runner import observe_function, run_cases
from ..checks.schema import Case
from ..checks.serialization import has_bounded_size, serialize_value
from ..checks.values import parse_value
from ..plugin import get_plugin
from .guarded_namespace import HELPER_FILENAME, MAX_ITEM_COUNT, MUTANT_FILENAME
from .mutations import VariableType

type Answer = Callable[..., Any]
type _Tracer = Callable[[FrameType, str, Any], Any]

_MAX_MATCH_DISTANCE = 1e-4  # A mutant within this relative distance gets a full check.
_CHECK_LINE_LIMIT = 50_000
# The fixed costs of operations, in executed lines.
_PROBE_COST, _PARSE_COST, _CHECK_COST, _COMPARISON_COST = 50, 200, 1500, 10


@dataclass
class SearchBudget:
    """The remaining work of a search, in executed lines."""

    remaining: int


@dataclass(frozen=True)
class MutantFitness:
    match_count: int  # Correct values over all cases, or -1 if the mutant got no full check.
    distance: float  # The relative error at the original function's first mismatch.
    passes: bool = False


class MutantEvaluator:
    """Compares mutants of `function` with `reference`, first at the function's first mismatch.

    Attributes:
        match_count, distance: the fitness of `function` itself.
        executed_lines: the lines that `function` executes up to its first mismatch.
        variable_types: the type of each of its local variables.
    """

    def __init__(
        self, reference: ExerciseReference, function: Answer, budget: SearchBudget
    ) -> None:
        self._reference, self._budget, self._remaining_lines = reference, budget, _CHECK_LINE_LIMIT
        self.executed_lines: set[int] = set()
        self.variable_types: dict[str, VariableType] = {}
        runs = self._run_traced(lambda: self._run_cases(function))
        self.match_count, self._case_index, self._value_index = self._find_first_mismatch(runs)
        self.is_known_mistake = reference.find_known_mistake(runs) is not None
        self._has_overrun = any(run.has_overrun for run in runs)
        expected_runs = [output.runs[self._case_index] for output in reference.accepted]
        self._expected_values = [run.values[self._value_index] for run in expected_runs]
        arrays = [value for value in self._expected_values if isinstance(value, np.ndarray)]
        self._expected = np.array(arrays) if len({a.shape for a in arrays}) == 1 else None
        if self._expected is not None:
            min_scale = reference.tolerance.atol / _MAX_MATCH_DISTANCE
            self._scale = np.abs(self._expected).max(initial=0) + min_scale
        self._probe_line_limit = _CHECK_LINE_LIMIT // 10
        self.distance = self._measure_distance(function, self._record_line)
        line_count = self._probe_line_limit - self._remaining_lines
        self._probe_line_limit = 3 * line_count + 100 if self._remaining_lines > 0 else 300

    def evaluate(self, function: Answer) -> MutantFitness:
        """Return the fitness of `function`. One cheap comparison rejects nearly every mutant."""
        distance = self._measure_distance(function, self._count_line)
        if distance > _MAX_MATCH_DISTANCE:
            return MutantFitness(-1, distance)
        accepted = self._reference.accepted
        runs = self._run_traced(lambda: self._run_cases(function))
        match_count = self._find_first_mismatch(runs)[0]
        self._budget.remaining -= _CHECK_COST + _COMPARISON_COST * match_count * len(accepted)
        is_full_match = match_count >= sum(len(run.values) for run in accepted[0].runs)
        # The check tolerates an exception after the last value, but that does not repair a loop.
        hides_overrun = self._has_overrun and any(run.raises_at_end for run in runs)
        passes = is_full_match and not hides_overrun and self.is_correct(function)
        return MutantFitness(match_count, distance, passes)

    def is_correct(self, function: Answer) -> bool:
        """Check `function` on the public cases and, to detect overfitting, on the extra cases."""

        def is_accepted(reference: ExerciseReference) -> bool:
            self._budget.remaining -= _CHECK_COST
            observation = self._run_traced(lambda: observe_function(function, reference.cases))
            return evaluate_observation(reference, observation).is_right

        return all(map(is_accepted, [self._reference, self._reference.extra_reference]))

    def find_error_line(self, function: Answer, on_overflow: bool) -> int | None:
        """Return the line where `function` raises or, if `on_overflow`, where it overflows."""

        def run_case(case: Case) -> None:
            result = function(*ArgumentDecoder(function.__globals__).decode(case["arguments"]))
            if isinstance(result, Iterator) and case["keep"]:
                list(islice(result, case["keep"][-1] + 1))

        try:
            with np.errstate(over="raise" if on_overflow else "ignore"):
                for case in self._reference.cases:
                    self._run_traced(partial(run_case, case))
        except BudgetExceededError:
            return None
        except Exception as error:
            frames = traceback.walk_tb(error.__traceback__)
            lines = [line for frame, line in frames if frame.f_code.co_filename == MUTANT_FILENAME]
            if lines and on_overflow == isinstance(error, FloatingPointError):
                return lines[-1]
        return None

    def _run_cases(self, function: Answer) -> list[CaseRun]:
        """Run `function` on all cases, without the test for an iteration limit."""
        cases = [case | {"endless": False} for case in self._reference.cases]
        return parse_observation(run_cases(function, cases), cases).runs

    def _find_first_mismatch(self, runs: list[CaseRun]) -> tuple[int, int, int]:
        """Return the total match count, and the case and value indices of the first mismatch."""
        expected = self._reference.find_nearest_output(runs).runs
        counts = list(map(self._reference.tolerance.count_matches, runs, expected))
        for case_index, count in enumerate(counts):
            if count < len(expected[case_index].values):
                return sum(counts), case_index, count
        return sum(counts), 0, len(expected[0].values) - 1

    def _measure_distance(self, function: Answer, tracer: _Tracer) -> float:
        """Return the relative error of `function` at the first mismatch; infinity if it fails."""
        self._budget.remaining -= _PROBE_COST
        case = self._reference.cases[self._case_index]
        arguments = ArgumentDecoder(getattr(function, "__globals__", {})).decode(case["arguments"])

        def compute_value() -> Any:
            result = function(*arguments)
            if case["keep"] is None:
                return result
            index = case["keep"][self._value_index]
            return next(islice(result, index, None)) if isinstance(result, Iterator) else None

        try:
            actual = self._run_traced(compute_value, tracer, self._probe_line_limit)
            if not has_bounded_size(actual):
                return np.inf
            if self._expected is None:
                return 0.0 if self._is_expected_value(actual, case) else np.inf
            errors = np.asarray(actual, float).reshape(self._expected.shape[1:]) - self._expected
            max_errors = np.abs(errors).reshape(len(errors), -1).max(axis=1, initial=0)
            distance = float(max_errors.min() / self._scale)
        except (Exception, SystemExit, BudgetExceededError):
            return np.inf
        if np.isnan(distance):  # Subtracting an expected infinity also gives NaN.
            return np.inf if np.isfinite(self._expected).all() else 0.0
        return distance

    def _is_expected_value(self, actual: Any, case: Case) -> bool:
        """Compare a value that is not a numeric array, and therefore has no distance."""
        self._budget.remaining -= _PARSE_COST
        data = serialize_value(actual, case.get("strict", False))
        values = [parse_value(data, is_choice) for is_choice in (False, True)]
        is_same = self._reference.tolerance.is_same_value
        return any(starmap(is_same, product(values, self._expected_values)))

    def _run_traced[T](
        self,
        callback: Callable[[], T],
        tracer: _Tracer | None = None,
        line_limit: int = _CHECK_LINE_LIMIT,
    ) -> T:
        """Call `callback`, and charge the student's lines that it executes to the budget."""
        self._remaining_lines, previous_tracer = line_limit, sys.gettrace()
        tracer, filenames = tracer or self._count_line, (MUTANT_FILENAME, HELPER_FILENAME)
        sys.settrace(lambda frame, *_: tracer if frame.f_code.co_filename in filenames else None)
        try:
            return callback()
        finally:
            sys.settrace(previous_tracer)
            self._budget.remaining -= line_limit - self._remaining_lines

    def _count_line(self, frame: FrameType, event: str, argument: Any) -> _Tracer:
        self._remaining_lines -= 1
        if self._remaining_lines < 0:
            raise BudgetExceededError
        # A list or an integer that doubles in each iteration must be stopped early.
        if not self._remaining_lines % 4 and any(map(_is_too_large, frame.f_locals.values())):
            raise BudgetExceededError
        return self._count_line

    def _record_line(self, frame: FrameType, event: str, argument: Any) -> _Tracer:
        """Call `_count_line`, and update `executed_lines` and `variable_types`."""
        if frame.f_code.co_filename != MUTANT_FILENAME:
            return self._count_line
        self.executed_lines.add(frame.f_lineno)
        for name, value in frame.f_locals.items():
            if name.isidentifier() and self.variable_types.get(name) not in ("array", "number"):
                self.variable_types[name] = _classify_value(value)
        self._count_line(frame, event, argument)
        return self._record_line


def _is_too_large(value: Any) -> bool:
    if type(value) is list and value and isinstance(value[-1], list | tuple):
        return not has_bounded_size(value)  # The list may have just been appended to itself.
    return sys.getsizeof(value) > 10 * MAX_ITEM_COUNT


def _classify_value(value: Any) -> VariableType:
    match value:
        case int() | np.integer():
            return "int"
        case float() | np.floating():
            return "number"
        case np.ndarray():
            return "array"
        case list() | dict() | set() | tuple() | str():
            return "collection"
    return "object" if isinstance(value, get_plugin().object_types) else "other"
