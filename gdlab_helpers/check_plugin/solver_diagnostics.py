"""Diagnoses that apply to solvers and to calls to models."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from gdlab_runtime.checks.comparison import CaseRun
    from gdlab_runtime.checks.diagnostics import Diagnoser
    from gdlab_runtime.checks.reference import ExerciseReference

MESSAGES = {
    "never-yields": "It keeps calling the model and hands nothing over. "
    "Is there a `yield` inside the loop, after each update? Does each inner loop end?",
    "never-ends": "It was stopped, after far more calls to the model than the task needs. "
    "What ends each of its loops?",
    "yields-w0-first": "The first value yielded equals `w0`, and the first iterate comes second. "
    "The first value must already be the result of an update.",
    "never-moves": "Every iterate equals `w0`. Is the move 0, or is it not stored in the variable "
    "that you yield?",
    "too-costly": "Its values are right, but it asks the model for far more than the method "
    "needs. Which of its calls read all of the data, and how often are they made?",
    "reads-global": "It reads an array or a model from outside the function. "
    "An answer must work from its own arguments.",
    "full-gradient": "It calls the full gradient `model.grad` as often as it updates. "
    "The point of this method is that an update costs much less.",
    "goes-uphill": "The first update goes against the expected direction.",
    "wrong-step-length": "The first update has the right direction but the wrong length.",
}


def is_solver(reference: ExerciseReference) -> bool:
    return reference.cases[0]["keep"] is not None and "w0" in reference.parameters


def get_w0(reference: ExerciseReference, case_index: int) -> np.ndarray:
    arguments = reference.cases[case_index]["arguments"]
    return np.array(arguments[reference.parameters.index("w0")]["array"])


def is_stationary(reference: ExerciseReference, runs: list[CaseRun]) -> bool:
    return is_solver(reference) and all(
        run.value_count > 1
        and all(reference.tolerance.is_same_value(w, get_w0(reference, k)) for w in run.values)
        for k, run in enumerate(runs)
    )


def diagnose_sequence(diagnoser: Diagnoser) -> Iterator[str]:
    reference, runs = diagnoser.reference, diagnoser.actual
    is_same = reference.tolerance.is_same_value
    if is_stationary(reference, runs):
        yield "never-moves"
    if (
        is_solver(reference)
        and all(is_same(run.values[0], get_w0(reference, k)) for k, run in enumerate(runs))
        and diagnoser.is_true_for_all(
            lambda actual, expected: all(map(is_same, actual[1:2], expected))
        )
    ):
        yield "yields-w0-first"


def diagnose_calls(diagnoser: Diagnoser) -> Iterator[str]:
    if all(
        actual.full_pass_count >= actual.value_count > 2 * expected.full_pass_count + 2
        for actual, expected in diagnoser.run_pairs
    ):
        yield "full-gradient"


def diagnose_first_update(diagnoser: Diagnoser) -> Iterator[str]:
    updates = []
    for case_index, (actual, expected) in enumerate(diagnoser.run_pairs):
        w0 = get_w0(diagnoser.reference, case_index)
        updates.append((np.asarray(actual.values[0]) - w0, np.asarray(expected.values[0]) - w0))
    factors = [diagnoser.fit_factor(*pair) for pair in updates]
    if all(factor < 0 for factor in factors) or all((a * b < 0).all() for a, b in updates):
        yield "goes-uphill"
    if all(factor > 0 and abs(factor - 1) > 1e-3 for factor in factors):
        yield "wrong-step-length"
