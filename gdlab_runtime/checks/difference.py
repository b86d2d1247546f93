"""Finds and describes the first value that differs from the nearest accepted output."""

from dataclasses import dataclass
from typing import Any

from ..plugin import get_plugin
from .comparison import CaseRun
from .printing import format_argument, format_result
from .reference import ExerciseReference


@dataclass(frozen=True)
class ValueDifference:
    reference: ExerciseReference
    case_index: int
    actual: CaseRun
    expected: CaseRun
    value_index: int  # An index into `CaseRun.values`.
    variant: str | None  # The variant that produces `expected`.

    def describe(self) -> str:
        """Return the call, the expected value and the actual value, as text."""
        case, index = self.reference.cases[self.case_index], self.value_index
        if not case["arguments"] and not self.expected.is_generator:
            return ""  # The expected value would reveal the solution.
        arguments = map(format_argument, case["arguments"])
        bindings = ", ".join(map("{}={}".format, self.reference.parameters, arguments))
        lines = [call := f"{self.reference.name}({bindings})"]
        if self.actual.is_generator != self.expected.is_generator:
            return call
        if index == len(self.actual.values):
            count, expected_count = self.actual.value_count, self.expected.value_count
            return f"{call}\nyields {count} values; the check asks for {expected_count}."
        actual, expected = self.actual.data[index], self.expected.data[index]
        if self.variant:
            lines.append(f"follows the accepted variant {self.variant}, and is compared with it")
        if self.expected.is_generator:
            noun = "iterate" if get_plugin().is_solver(self.reference) else "value"
            lines.append(f"first differs at {noun} {case['keep'][index] + 1}:")
        if "choice" not in case:
            digits = 5 if format_result(actual, 5) != format_result(expected, 5) else 9
            lines.append(f"  expected {format_result(expected, digits)}")
            lines.append(f"  obtained {format_result(actual, digits)}")
            lines += _describe_key_mismatch(actual, expected)
        return "\n".join(lines)


def find_first_difference(
    reference: ExerciseReference, runs: list[CaseRun]
) -> ValueDifference | None:
    nearest = reference.find_nearest_output(runs)
    for case_index, (actual, expected) in enumerate(zip(runs, nearest.runs)):
        if not reference.tolerance.has_same_output([actual], [expected]):
            value_index = reference.tolerance.count_matches(actual, expected)
            return ValueDifference(
                reference, case_index, actual, expected, value_index, nearest.variant
            )
    return None


def _describe_key_mismatch(actual: Any, expected: Any) -> list[str]:
    """For two serialized dictionaries, describe the first missing and the first extra key."""
    match actual, expected:
        case {"dict": list(actual_pairs)}, {"dict": list(expected_pairs)}:
            keys = [format_result(key, 9) for key, _ in actual_pairs]
            expected_keys = [format_result(key, 9) for key, _ in expected_pairs]
            missing = [f"  the key {key} is missing" for key in expected_keys if key not in keys]
            extra = [f"  the key {key} is not expected" for key in keys if key not in expected_keys]
            return missing[:1] + extra[:1]
    return []
