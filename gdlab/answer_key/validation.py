"""Validates the variants and mistakes of a key file by running them."""

from collections.abc import Iterable

from gdlab_runtime.checks.comparison import CaseRun

from ..exceptions import CourseError
from .edits import InapplicableEditError
from .key_file import SolutionMutation
from .sampled_exercise import SampledExercise, UnusableSolutionError


def validate_mutations(
    exercise: SampledExercise, mutations: Iterable[SolutionMutation]
) -> dict[SolutionMutation, str]:
    """Return the edited function body for each of `mutations` that is valid for `exercise`.

    An invalid mutation from a shared file is skipped, because it was written for many solutions.

    Raises:
        CourseError: A mutation from the exercise's own key file is invalid.
    """
    bodies = {}
    names_by_fingerprint: dict[object, str] = {}
    for mutation in mutations:
        try:
            if mutation.kind == "variant":
                bodies[mutation] = _validate_variant(exercise, mutation)
            else:
                bodies[mutation] = _validate_mistake(exercise, mutation, names_by_fingerprint)
            continue
        except InapplicableEditError as error:
            reason = f"no longer applies: the solution does not contain `{error}`"
        except UnusableSolutionError as error:
            reason = f"{error}, on the {'hidden' if exercise.is_hidden else 'public'} inputs"
        if not mutation.is_shared:
            raise CourseError(f"{mutation.path}: {mutation.kind} `{mutation.name}` {reason}.")
    return bodies


def _validate_variant(exercise: SampledExercise, variant: SolutionMutation) -> str:
    """Return the body of `variant`, whose values must differ from those of the solution."""
    accepted = exercise.apply_variants((variant,))
    if exercise.reference.find_match(accepted.runs) is exercise.reference.accepted[0]:
        raise UnusableSolutionError("returns the solution's own values, so it needs no entry")
    return accepted.body


def _validate_mistake(
    exercise: SampledExercise, mistake: SolutionMutation, names_by_fingerprint: dict[object, str]
) -> str:
    """Return the body of `mistake`, and add its fingerprint to `names_by_fingerprint`."""
    body, runs = _apply_to_first_solution(exercise, mistake)
    first_name = names_by_fingerprint.setdefault(exercise.compute_fingerprint(runs), mistake.name)
    if first_name != mistake.name:
        raise UnusableSolutionError(f"returns the same values as the mistake `{first_name}`")
    return body


def _apply_to_first_solution(
    exercise: SampledExercise, mistake: SolutionMutation
) -> tuple[str, list[CaseRun]]:
    """Return the body and runs of `mistake` on the first accepted solution that it applies to."""
    errors = []
    for accepted in exercise.accepted_solutions:
        try:
            return exercise.apply_mistake(mistake, accepted.variants)
        except (InapplicableEditError, UnusableSolutionError) as error:
            errors.append(error)
    raise errors[0]
