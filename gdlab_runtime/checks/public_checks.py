"""Checks an answer on the public inputs that the release contains."""

from collections.abc import Callable
from typing import Any

from .. import context
from ..exceptions import LabError
from ..execution.harness import ExecutionFailure, try_call
from .evaluation import evaluate_observation
from .reference import ExerciseReference
from .result import STOPPED_RESULTS, CheckResult
from .runner import Observation, observe_function

CHECK_TIMEOUT_SECONDS = 3


def load_public_reference(name: str) -> ExerciseReference:
    """Return the reference of the exercise `name`. Raise `LabError` if it has none."""
    reference_data = context.get_context().reference_data
    if name not in (function_names := reference_data.manifest.function_names):
        raise LabError(
            f"There is no check called {name!r}. There are: {', '.join(function_names)}."
        )
    data = reference_data.read(f"checks/{name}")
    return ExerciseReference.from_json(
        data, lambda: data["mistakes"], lambda: reference_data.read(f"further/{name}")
    )


def run_check(
    function: Callable[..., Any],
    reference: ExerciseReference,
    timeout_seconds: float = CHECK_TIMEOUT_SECONDS,
) -> tuple[CheckResult, Observation]:
    """Return the result and the observation of `function`, which is stopped at the timeout."""
    observation = try_call(lambda: observe_function(function, reference.cases), timeout_seconds)
    if isinstance(observation, ExecutionFailure):
        return STOPPED_RESULTS.get(observation.kind, STOPPED_RESULTS["crash"]), {}
    return evaluate_observation(reference, observation), observation
