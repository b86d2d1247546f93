"""Converts an observation into a result. The notebook and the grader both use it."""

from itertools import chain
from typing import Any

import numpy as np

from .comparison import (
    CaseRun,
    ParsedObservation,
    flatten_numbers,
    get_layouts,
    parse_observation,
)
from .diagnostics import Diagnoser, diagnose_error, make_diagnosis
from .difference import find_first_difference
from .reference import Diagnosis, ExerciseReference
from .result import CheckResult, Status
from .values import InvalidObservationError, compute_short_hash

_UNIMPLEMENTED_FAILURES = "NotImplementedError", "NotWrittenYet"
_LEFTOVER_RAISE_NOTE = (
    "Delete the `raise NotImplementedError()` below your loop: it stops whoever asks for a value "
    "after the last."
)
_RAISES_AT_END_NOTE = (
    "It raises an exception when asked for a value after the last. End the loop when the input is "
    "exhausted."
)


def evaluate_observation(reference: ExerciseReference, observation: Any) -> CheckResult:
    """Return the result for `observation`, which may be arbitrary JSON data."""
    try:
        observed = parse_observation(observation, reference.cases)
    except InvalidObservationError as error:
        message = "Its results could not be read."
        return CheckResult(Status.ERROR, message=message, detail=str(error))
    with np.errstate(all="ignore"):
        if observed.failure is not None:
            return _evaluate_failure(reference, observed)
        return _evaluate_values(reference, observed)


def _evaluate_values(reference: ExerciseReference, observed: ParsedObservation) -> CheckResult:
    runs = observed.runs
    accepted = reference.find_match(runs)
    if not accepted:
        diagnosis = _diagnose_values(reference, observed)
    elif not (diagnosis := _diagnose_side_effects(reference, runs) or _diagnose_limits(runs)):
        message = accepted.message
        if any(run.has_leftover_raise for run in runs):
            message = f"{message} {_LEFTOVER_RAISE_NOTE}".strip()
        if any(run.raises_at_end for run in runs):
            message = f"{message} {_RAISES_AT_END_NOTE}".strip()
        behaviour = compute_short_hash(accepted.variant)
        return CheckResult(Status.RIGHT, None, accepted.variant, message, behaviour=behaviour)
    name, message = _add_hint(reference, diagnosis, "Its values are not the expected ones.")
    difference = None if accepted else find_first_difference(reference, runs)
    lines = [difference.describe()] if difference else []
    if name == "reads-global":
        lines.append(f"It reads: {', '.join(observed.global_names)}.")
    detail = "\n".join(lines)
    return CheckResult(Status.WRONG, name, None, message, detail, _hash_behaviour(observed))


def _diagnose_values(reference: ExerciseReference, observed: ParsedObservation) -> Diagnosis | None:
    """Diagnose an answer that raises no exception and matches no accepted output."""
    runs = observed.runs
    if mistake := reference.find_known_mistake(runs):
        return mistake
    side_effect = _diagnose_side_effects(reference, runs)
    actual = runs[: reference.ordinary_case_count]
    if reference.find_match(actual):
        return side_effect or _diagnose_edge_case(reference, observed)
    expected = reference.find_nearest_output(actual).runs[: reference.ordinary_case_count]
    diagnoser = Diagnoser(observed, reference, actual, expected)
    # An overflow on an edge case does not explain wrong values on the ordinary cases.
    modification = side_effect if any(run.changed_arguments for run in runs) else None
    diagnoses = chain(diagnoser.diagnose_types(), [modification], diagnoser.diagnose_values())
    return next(filter(None, diagnoses), None)


def _diagnose_limits(runs: list[CaseRun]) -> Diagnosis | None:
    """Diagnose a violation of `must_stop`, `max_passes` or `endless`."""
    if any(run.has_overrun for run in runs):
        return make_diagnosis("does-not-stop")
    if any(run.is_too_costly for run in runs):
        return make_diagnosis("too-costly")
    if any(run.has_iteration_limit for run in runs):
        return make_diagnosis("stops-early")
    return None


def _diagnose_side_effects(reference: ExerciseReference, runs: list[CaseRun]) -> Diagnosis | None:
    """Diagnose a modified argument or an overflow. Either fails an answer with correct values."""
    for run in runs:
        if run.changed_arguments:
            parameter = reference.parameters[run.changed_arguments[0]]
            message = (
                f"It changes the caller's `{parameter}`. Operations such as `+=`, `x[j] = ...` or "
                "`.sort()` write into an array or a list, under every name that it has. "
                "Work on a copy."
            )
            return Diagnosis(f"changes-{parameter}", message)
    if reference.overflow and any(run.has_overflow for run in runs):
        return Diagnosis("overflows", reference.overflow)
    return None


def _diagnose_edge_case(reference: ExerciseReference, observed: ParsedObservation) -> Diagnosis:
    """Diagnose the first failing edge case of an answer that passes the ordinary cases."""
    runs = observed.runs
    completed_count = len(runs) if observed.failure is None else len(runs) - 1
    indices = range(reference.ordinary_case_count, completed_count)
    index = next((k for k in indices if not reference.find_match(runs[: k + 1])), completed_count)
    actual, expected = runs[index], reference.find_nearest_output(runs).runs[index]
    is_correct_prefix = reference.tolerance.count_matches(actual, expected) == len(actual.values)
    if index < completed_count and actual.is_generator and is_correct_prefix:
        return make_diagnosis("stops-early")
    return Diagnosis(*reference.edges[index - reference.ordinary_case_count])


def _evaluate_failure(reference: ExerciseReference, observed: ParsedObservation) -> CheckResult:
    behaviour, location = _hash_behaviour(observed), observed.error_location
    has_yielded = observed.runs[-1].value_count > 0
    if observed.failure in _UNIMPLEMENTED_FAILURES:
        if observed.raised_in_callee:
            reason = "needs-unwritten-function"
        elif has_yielded or observed.raised_after_loop:
            reason = "leftover-raise"
        else:
            message = "Put your code in place of `raise NotImplementedError()`."
            return CheckResult(Status.UNANSWERED, None, None, message, location, behaviour)
        name, message = _add_hint(reference, make_diagnosis(reason))
        return CheckResult(Status.ERROR, name, None, message, location, behaviour)
    if observed.failure == "OutOfCalls":
        is_function = reference.cases[0]["keep"] is None
        reason = "never-ends" if has_yielded or is_function else "never-yields"
        name, message = _add_hint(reference, make_diagnosis(reason))
        return CheckResult(Status.TIMEOUT, name, message=message, behaviour=behaviour)
    diagnosis, completed_runs = diagnose_error(observed, reference), observed.runs[:-1]
    if len(completed_runs) >= reference.ordinary_case_count:
        if reference.find_match(completed_runs[: reference.ordinary_case_count]):
            diagnosis = _diagnose_edge_case(reference, observed)
        else:
            diagnosis = reference.find_known_mistake(completed_runs) or diagnosis
    name, message = _add_hint(reference, diagnosis)
    detail = "\n".join(filter(None, [observed.error, location]))
    message = f"It raises an exception. {message}".strip()
    return CheckResult(Status.ERROR, name, None, message, detail, behaviour)


def _add_hint(
    reference: ExerciseReference, diagnosis: Diagnosis | None, default_message: str = ""
) -> tuple[str | None, str]:
    """Return the name and the message of `diagnosis`, with the key file's hint appended.

    If `diagnosis` is None, the hint is the one whose key is the empty string.
    """
    name, message = diagnosis or ("", default_message)
    if message and (hint := reference.hints.get(name)):
        # A hint is static text, so it may be unrelated to this answer's bug.
        message += f" A general reminder, which may not be where your fault lies: {hint}"
    return name or None, message


def _hash_behaviour(observed: ParsedObservation) -> str:
    """Return the stored hash that groups answers with the same output and side effects."""
    runs = observed.runs
    numbers = [f"{round(number, 9) + 0:.4g}" for number in flatten_numbers(runs).tolist()]
    effects = [(run.changed_arguments, run.is_too_costly, run.has_iteration_limit) for run in runs]
    # Appended only if set, so that stored hashes of answers without an overrun stay valid.
    overruns = [index for index, run in enumerate(runs) if run.has_overrun]
    return compute_short_hash((observed.failure, get_layouts(runs), numbers, effects, *overruns))
