"""Diagnoses an answer from its behaviour, when its values match no known mistake.

Each message states only an observation, so it is true for any cause. No message quotes an input.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..plugin import get_plugin
from .comparison import CaseRun, ParsedObservation, flatten_numbers, get_layouts
from .printing import describe_type
from .reference import Diagnosis, ExerciseReference
from .values import CHOICE_PREFIX, Value, get_shape

MESSAGES = {
    "leftover-raise": "It runs your code, and then reaches `raise NotImplementedError()`. "
    "That line only marked the place to write in: delete it.",
    "needs-unwritten-function": "It calls another function, which is not written yet or still "
    "holds its `raise NotImplementedError()`. Finish that one first.",
    "wrong-signature": "It cannot be called as `{call}`. Keep the `def` line as it was given.",
    "unknown-name": "It uses a name that is not defined. Is it a typing slip, a missing import, "
    "or a variable of another cell?",
    "used-before-set": "It reads one of its own variables before giving it a value.",
    "unknown-attribute": "It asks an object for an attribute or a method that it does not have.",
    "index-out-of-range": "It uses an index that does not fit: out of range, not a whole number, "
    "or one too many.",
    "array-for-index": "It passes an array where one whole number is expected, such as an index, "
    "a size or an axis.",
    "array-for-condition": "It needs one `True` or `False`, and has an array. Python's `if`, "
    "`and`, `or`, `max` and `min` do not work entry by entry.",
    "divides-by-zero": "It divides by zero.",
    "mismatched-shapes": "An array does not have the shape that an operation needs. Print the "
    "shapes on that line.",
    "overflows": "An intermediate result overflows.",
    "returns-instead-of-yielding": "It is not a generator. It should `yield` each value in turn.",
    "yields-instead-of-returning": "It gives a generator or another iterator, where it should "
    "`return` the whole result.",
    "yields-nothing": "On one of the check's inputs, it ends without yielding anything.",
    "gives-none": "It gives `None` where a value is expected. Does every path end in a `{verb}`, "
    "and is what follows it a value?",
    "wrong-type": "It gives {actual} where the check expects {expected}.",
    "wrong-shape": "It gives {actual} where the check expects {expected}.",
    "stuck-after-first-step": "The values stop changing after the first one.",
    "stops-early": "Its values are right, but it stops too soon. The caller decides when to "
    "stop: go on for as long as the inputs last, or without end if they set no limit.",
    "does-not-stop": "Its values are right, but it does not stop when its input is exhausted. "
    "Yield one value for each item, and then return.",
    "skips-iterates": "Its first values are among the expected ones, but it leaves some out. "
    "Is there one `yield` for each?",
    "repeats-iterates": "It yields some of the expected values more than once.",
    "not-finite": "It gives NaN or infinity where a finite number is expected. The usual causes "
    "are a division by zero, the root or logarithm of a negative number, an overflow, and a "
    "starting value that is never replaced.",
    "ignores-argument": "It never uses the value of its argument `{parameter}`.",
    "wrong-sign": "The result has the right size and the wrong sign.",
    "constant-factor": "The result is off by the same factor on each of the check's inputs.",
    "varying-factor": "The result has the right direction but the wrong size, by a factor that "
    "depends on the inputs.",
    "constant-offset": "The result is off by the same amount on each of the check's inputs.",
    "reciprocal": "The result is the reciprocal of the expected one.",
    "wrong-from-step-2": "The first value is right and the second is not. Look at whatever has "
    "no effect on the first, such as what is carried from one update to the next.",
    "wrong-later": "The first values are right, and a later one is not. Look at whatever has no "
    "effect at first, such as what is carried along or happens only now and then.",
    "right-on-some-inputs": "It is right on some of the check's inputs, and wrong on others.",
    "too-few-values": "It yields too few values, and not all of those are right.",
    **get_plugin().diagnosis_messages,
}

_DIAGNOSIS_BY_EXCEPTION = {
    "NameError": "unknown-name",
    "UnboundLocalError": "used-before-set",
    "AttributeError": "unknown-attribute",
    "IndexError": "index-out-of-range",
    "ZeroDivisionError": "divides-by-zero",
    "OverflowError": "overflows",
}
# NumPy has no exception classes for these errors, so only the message identifies them.
_SHAPE_ERROR_PATTERN = re.compile(r"broadcast|shape|core dimension|with a sequence")
_FACTOR_RTOL = 1e-5


def make_diagnosis(name: str, **fields: str) -> Diagnosis:
    """Return the diagnosis `name`, with `fields` substituted into its message."""
    return Diagnosis(name, MESSAGES[name].format(**fields))


def diagnose_error(observed: ParsedObservation, reference: ExerciseReference) -> Diagnosis | None:
    """Diagnose the exception in `observed` from its class and its message."""
    if observed.has_wrong_signature:
        call = f"{reference.name}({', '.join(reference.parameters)})"
        return make_diagnosis("wrong-signature", call=call)
    if observed.failure in _DIAGNOSIS_BY_EXCEPTION:
        return make_diagnosis(_DIAGNOSIS_BY_EXCEPTION[observed.failure])
    if observed.failure == "TypeError" and "scalar index" in observed.error:
        return make_diagnosis("array-for-index")
    if observed.failure == "ValueError" and "truth value" in observed.error:
        return make_diagnosis("array-for-condition")
    if observed.failure == "ValueError" and _SHAPE_ERROR_PATTERN.search(observed.error):
        return make_diagnosis("reads-global" if observed.global_names else "mismatched-shapes")
    return None


@dataclass(frozen=True)
class Diagnoser:
    """Compares an answer's runs on the ordinary cases with the nearest accepted output."""

    observed: ParsedObservation
    reference: ExerciseReference
    actual: list[CaseRun]
    expected: list[CaseRun]

    @property
    def run_pairs(self) -> list[tuple[CaseRun, CaseRun]]:
        """The actual run and the expected run of each case."""
        return list(zip(self.actual, self.expected))

    @staticmethod
    def fit_factor(actual: np.ndarray, expected: np.ndarray) -> float:
        """Return the scalar c such that `actual` is c * `expected`, or NaN if there is none."""
        factor = np.vdot(actual, expected) / np.vdot(expected, expected)
        is_fit = np.abs(actual - factor * expected).max() <= _FACTOR_RTOL * np.abs(actual).max()
        return float(factor) if is_fit else np.nan

    def is_true_for_all(self, predicate: Callable[[list[Value], list[Value]], bool]) -> bool:
        """Return whether `predicate(actual_values, expected_values)` is true on every case."""
        return all(predicate(actual.values, expected.values) for actual, expected in self.run_pairs)

    def diagnose_types(self) -> Iterator[Diagnosis]:
        """Yield type and shape errors. `diagnose_values` assumes that there are none."""
        for actual, expected in self.run_pairs:
            if actual.is_generator and not expected.is_generator:
                yield make_diagnosis("yields-instead-of-returning")
            if expected.is_generator and not actual.is_generator:
                yield make_diagnosis("returns-instead-of-yielding")
            if not actual.values:
                yield make_diagnosis("yields-nothing")
            for k, shape in enumerate(map(get_shape, actual.values[: len(expected.values)])):
                is_choice = str(shape).startswith(CHOICE_PREFIX)
                if shape != get_shape(expected.values[k]) and not is_choice:
                    yield from _diagnose_type(actual.data[k], expected.data[k], actual.is_generator)

    def diagnose_values(self) -> Iterator[Diagnosis]:
        """Yield diagnoses of wrong values, the most informative first."""
        runs = self.actual + self.expected
        if not all(isinstance(value, np.ndarray) for run in runs for value in run.values):
            # For a choice, these diagnoses would reveal the answer by trial and error.
            if "choice" not in self.reference.cases[0]:
                yield from self._diagnose_input_use()
                yield from self._diagnose_mismatch_index()
            return
        if self.actual[0].is_generator:
            yield from map(make_diagnosis, get_plugin().diagnose_sequence(self))
            yield from self._diagnose_sequence()
        if _is_finite(self.expected) and not _is_finite(self.actual):
            yield make_diagnosis("not-finite")
        yield from self._diagnose_input_use()
        if get_layouts(self.actual) != get_layouts(self.expected):
            if any(run.value_count < expected.value_count for run, expected in self.run_pairs):
                yield make_diagnosis("too-few-values")
        elif not self._has_closer_variant():
            if get_plugin().is_solver(self.reference):
                yield from map(make_diagnosis, get_plugin().diagnose_first_update(self))
            else:
                yield from self._diagnose_scale()
            yield from self._diagnose_mismatch_index()

    def _has_closer_variant(self) -> bool:
        """Return whether another accepted output matches more values than `expected` does."""
        reference = self.reference
        count = sum(map(reference.tolerance.count_matches, self.actual, self.expected))
        return any(
            reference.count_matches(self.actual, other) > count for other in reference.accepted
        )

    def _diagnose_mismatch_index(self) -> Iterator[Diagnosis]:
        counts = map(self.reference.tolerance.count_matches, self.actual, self.expected)
        indices = [count for count, run in zip(counts, self.expected) if count < len(run.values)]
        if min(indices, default=0) and get_layouts(self.actual) == get_layouts(self.expected):
            yield make_diagnosis("wrong-from-step-2" if set(indices) == {1} else "wrong-later")
        if len(indices) < len(self.expected):
            yield make_diagnosis("right-on-some-inputs")

    def _diagnose_sequence(self) -> Iterator[Diagnosis]:
        is_same = self.reference.tolerance.is_same_value

        def compute_strides(actual: list[Value], expected: list[Value]) -> list[int]:
            """Return the index increments of `actual` within `expected`, or [] if ambiguous."""
            matches = [[k for k, value in enumerate(expected) if is_same(a, value)] for a in actual]
            if any(len(indices) != 1 for indices in matches):
                return []
            return [later - earlier for earlier, later in pairwise([-1, *sum(matches, [])])]

        def has_repeats(actual: list[Value], expected: list[Value]) -> bool:
            strides = compute_strides(actual, expected)
            return set(strides) == set(strides[2:]) == {0, 1}

        def has_skips(actual: list[Value], expected: list[Value]) -> bool:
            strides = compute_strides(actual[:3], expected)
            return bool(strides) and min(strides) >= 1 and max(strides) > 1

        def is_constant(actual: list[Value], _: list[Value]) -> bool:
            return len(actual) > 2 and all(is_same(value, actual[0]) for value in actual)

        if self.is_true_for_all(lambda actual, expected: all(map(is_same, actual, expected))):
            yield make_diagnosis("stops-early")
        if self.is_true_for_all(is_constant):
            yield make_diagnosis("stuck-after-first-step")
        if self.is_true_for_all(has_repeats):
            yield make_diagnosis("repeats-iterates")
        if self.is_true_for_all(has_skips):
            yield make_diagnosis("skips-iterates")

    def _diagnose_input_use(self) -> Iterator[Diagnosis]:
        if self.observed.global_names:
            yield make_diagnosis("reads-global")
        yield from map(make_diagnosis, get_plugin().diagnose_calls(self))
        for index, name in enumerate(self.reference.parameters):
            if index in self.observed.unused_parameters and name not in self.reference.optional:
                yield make_diagnosis("ignores-argument", parameter=name)

    def _diagnose_scale(self) -> Iterator[Diagnosis]:
        actual, expected = flatten_numbers(self.actual), flatten_numbers(self.expected)
        if np.unique(expected).size < 2 or np.isin(expected, [0, 1]).all():
            return  # With so few distinct numbers, a relation could hold by coincidence.
        factor = self.fit_factor(actual, expected)
        if abs(factor + 1) < _FACTOR_RTOL:
            yield make_diagnosis("wrong-sign")
        if abs(factor - 1) > 1e-3 and factor != 0:
            yield make_diagnosis("constant-factor")
        if abs(self.fit_factor(actual * expected, np.ones_like(actual)) - 1) < _FACTOR_RTOL:
            yield make_diagnosis("reciprocal")
        if abs(self.fit_factor(actual - expected, np.ones_like(actual))) > 1e-3:
            yield make_diagnosis("constant-offset")
        factors = [
            self.fit_factor(run.numbers, expected_run.numbers) if run.numbers.size > 1 else np.nan
            for run, expected_run in self.run_pairs
        ]
        if all(factor > 0 and abs(factor - 1) > 1e-3 for factor in factors):
            yield make_diagnosis("varying-factor")


def _is_finite(runs: list[CaseRun]) -> bool:
    return bool(np.isfinite(flatten_numbers(runs)).all())


def _diagnose_type(actual: Any, expected: Any, is_generator: bool) -> Iterator[Diagnosis]:
    """Diagnose two serialized values that differ in type or in shape."""
    actual_type, expected_type = describe_type(actual), describe_type(expected)
    actual_rank, expected_rank = _describe_rank(actual), _describe_rank(expected)
    if actual is None:
        yield make_diagnosis("gives-none", verb="yield" if is_generator else "return")
    elif actual_rank and expected_rank:
        description = "one of another size" if actual_rank == expected_rank else expected_rank
        yield make_diagnosis("wrong-shape", actual=actual_rank, expected=description)
    elif expected_rank and expected != [] and actual_type == expected_type:
        description = "a list or a tuple that is no array of numbers"
        yield make_diagnosis("wrong-type", actual=description, expected=expected_rank)
    elif actual_type != expected_type:
        yield make_diagnosis("wrong-type", actual=actual_type, expected=expected_type)


def _describe_rank(data: Any) -> str:
    """Describe the number of dimensions of `data`. Return "" if it is not numeric."""
    if not isinstance(data, int | float | list):
        return ""
    names = describe_type(data), "a list or a 1-D array", "a list of lists or a 2-D array"
    return names[np.ndim(data)] if np.ndim(data) < len(names) else "an array of many dimensions"
