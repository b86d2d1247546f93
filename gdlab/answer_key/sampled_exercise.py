"""Runs an exercise's solution, variants and mistakes on one sample of its inputs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from gdlab_runtime.checks import ExerciseReference
from gdlab_runtime.checks.bytecode import find_unused_parameters
from gdlab_runtime.checks.comparison import CaseRun, flatten_numbers, parse_observation
from gdlab_runtime.checks.runner import Case, run_cases
from gdlab_runtime.checks.values import (
    CHOICE_PREFIX,
    NONE_VALUE,
    UNSUPPORTED,
    extract_texts,
    get_shape,
)

from ..exceptions import CourseError
from .choices import is_choice
from .edits import InapplicableEditError, SolutionSource
from .input_generation import InputGenerator, encode_argument
from .key_file import KeyFile, SolutionMutation
from .schema import DEFAULT_RTOL

_DEFAULT_YIELD_COUNT = 10
_MAX_COMPARED_YIELD_COUNT = 30  # Of a longer run, only a random sample of values is compared.
_SOLUTION_CALL_BUDGET = 100_000
_MIN_RTOL = 1e-13

type Variants = tuple[SolutionMutation, ...]


class UnusableSolutionError(Exception):
    """An edited solution cannot be used as a reference. The message is a verb phrase."""


@dataclass(frozen=True)
class AcceptedSolution:
    """The solution with zero or more variants applied."""

    variants: Variants
    body: str
    runs: list[CaseRun]


class SampledExercise:
    """An exercise with the hidden test cases for `seed`, or the public ones if `seed` is None.

    `cases` starts with the regular cases, and ends with one case per `[edge]` table of `key`.
    """

    def __init__(self, key: KeyFile, solution: SolutionSource, seed: int | None) -> None:
        self.key, self.solution, self._options = key, solution, key.options
        self.is_hidden = seed is not None
        self._function = solution.compile_function(solution.body)
        self._regular_runs: dict[str, list[CaseRun]] = {}  # By function body.
        for name in key.options.may_change:
            if name not in solution.parameters:
                raise CourseError(f"{key.path}: `may_change` lists `{name}`, an unknown parameter.")
        self._regular_count = key.options.draws if solution.parameters else 1
        cases = self._generate_cases(seed)
        self._case_flags = {"choice": True} if self._is_choice(cases) else {}
        if self._needs_strict_serialization(cases):
            self._case_flags["strict"] = True
        self.cases = [case | self._case_flags for case in cases]

    def _generate_cases(self, seed: int | None) -> list[Case]:
        edge_scripts = [""] * self._regular_count + [
            edge.inputs for edge in self.key.edges.values()
        ]
        return [
            self._generate_case(InputGenerator(self.solution.name, index, seed), edge_script)
            for index, edge_script in enumerate(edge_scripts)
        ]

    def _is_choice(self, cases: list[Case]) -> bool:
        if self._options.choice is not None:
            return self._options.choice
        if not any(map(extract_texts, self._compute_results(cases[: self._regular_count]))):
            return False
        # Inferred from the public inputs, so that the notebook and the grader agree.
        return is_choice(self.solution, self._compute_results(self._generate_cases(None)))

    def _needs_strict_serialization(self, cases: list[Case]) -> bool:
        """Return whether a result of the solution has content, such as labels, that arrays omit.

        Content that strict serialization cannot represent either is `UNSUPPORTED`, and rejected.
        """
        cases = [case | {"endless": False, "must_stop": False, "strict": True} for case in cases]
        return any(map(_has_non_array_content, self._compute_results(cases)))

    def _compute_results(self, cases: list[Case]) -> list[Any]:
        """Return the serialized values that the solution returns or yields on `cases`."""
        return [data for run in run_cases(self._function, cases)["runs"] for data in run["values"]]

    def _generate_case(self, generator: InputGenerator, edge_script: str = "") -> Case:
        """Generate the arguments of a case, and derive its limits from a run of the solution."""
        path, parameters = self.key.path, self.solution.parameters
        try:
            variables = generator.run_scripts([*self.key.inputs, edge_script])
            arguments = [
                encode_argument(variables[name]) for name in parameters if name in variables
            ]
            yield_count = int(variables.get("yields", _DEFAULT_YIELD_COUNT))
            spare_passes = float(variables.get("spare_passes", np.inf))
        except Exception as error:
            raise CourseError(f"{path}: its `inputs` raise {error!r}") from None
        for name in parameters:
            if name not in variables:
                raise CourseError(f"{path}: its `inputs` assign no value to `{name}`.")
        case: Case = {"arguments": arguments, "keep": None, "budget": _SOLUTION_CALL_BUDGET}
        observation = run_cases(self._function, [case | {"keep": [max(yield_count, 1) - 1]}])
        if observation["failure"]:
            cause = observation["error"]["text"]
            raise CourseError(f"{path}: the solution fails on its `inputs`: {cause}")
        run = observation["runs"][0]
        if run["generator"]:
            case["keep"] = _select_compared_indices(max(run["count"], 1), generator.rng)
            if variables.get("endless") is True:
                case["endless"] = True
            if self._options.must_stop and self._is_exhausted(case, run["count"]):
                # `endless` rejects a hard-coded iteration limit, which longer inputs would reach.
                case |= {"must_stop": True, "endless": True}
        if spare_passes < np.inf:
            case["max_passes"] = round(run["passes"] + spare_passes * run["count"], 6)
        if self._options.may_change:
            case["may_change"] = [*map(parameters.index, self._options.may_change)]
        # The budget allows for inefficient correct answers, such as rebuilding a table per update.
        return case | {"budget": 2000 + 30 * run["calls"]}

    def _is_exhausted(self, case: Case, value_count: int) -> bool:
        """Return whether the solution stops after `value_count` values on `case`."""
        longer_case = case | {"keep": [value_count], "endless": False}
        observation = run_cases(self._function, [longer_case])
        return not observation["failure"] and observation["runs"][0]["count"] == value_count

    def _run_body(self, body: str, cases: Sequence[Case]) -> list[CaseRun]:
        """Run the function with `body` on `cases`. Raise `UnusableSolutionError` if it fails."""
        try:
            function = self.solution.compile_function(body)
        except SyntaxError as error:
            cause = f"{error.msg}: {error.text!r}"
            raise UnusableSolutionError(f"is not valid Python ({cause})") from None
        cases = [
            case | {"arguments": [*map(_enable_skew_access, case["arguments"])]} for case in cases
        ]
        observation = parse_observation(run_cases(function, cases), cases)
        if observation.failure:
            raise UnusableSolutionError(f"raises {observation.error}")
        if np.isnan(flatten_numbers(observation.runs)).any():
            raise UnusableSolutionError("returns NaN")
        return observation.runs

    def apply_variants(self, variants: Variants) -> AcceptedSolution:
        """Apply `variants` to the solution, and run the result on all cases.

        Raises:
            InapplicableEditError: An edit does not match the solution.
            UnusableSolutionError: The result fails, or violates a requirement of the key file.
        """
        body = self.solution.apply_edits([variant.edit for variant in variants])
        runs = self._run_body(body, self.cases)
        if violation := self._find_violation(runs):
            raise UnusableSolutionError(violation)
        return AcceptedSolution(variants, body, runs)

    def _find_violation(self, runs: list[CaseRun]) -> str | None:
        """Return the reason why `runs` cannot be those of a correct answer, or None."""
        shapes = {get_shape(value) for run in runs for value in run.values}
        if UNSUPPORTED in shapes:
            return (
                "returns a value that is too large, or does not consist of numbers, strings, "
                "booleans and None, in arrays, lists, tuples, sets, dictionaries, pandas Series "
                "or DataFrames. A check cannot compare any other type"
            )
        if shapes <= {NONE_VALUE} or not all(run.values for run in runs):
            return "returns no value to compare"
        for run in runs:
            if run.changed_arguments:
                name = self.solution.parameters[run.changed_arguments[0]]
                return f"changes its argument `{name}`, which `may_change` does not list"
            if run.has_overrun:
                return "continues after the solution's last value, despite `must_stop`"
            if run.has_iteration_limit:
                return "stops after a fixed number of values, although `endless` is set"
            if run.is_too_costly:
                return "uses more passes over the data than `spare_passes` allows"
            if run.has_overflow and self._options.overflow:
                return "overflows"
        return None

    @cached_property
    def accepted_solutions(self) -> list[AcceptedSolution]:
        """The solution, then each valid combination of variants, in order of increasing size."""
        try:
            solutions = [self.apply_variants(())]
        except UnusableSolutionError as error:
            raise CourseError(f"{self.key.path}: on its `inputs`, the solution {error}.") from None
        groups: dict[str, list[Variants]] = {}
        for variant in self.key.variants:
            groups.setdefault(variant.group, [()]).append((variant,))
        combinations = [sum(selection, ()) for selection in product(*reversed(groups.values()))]
        for variants in sorted(combinations, key=len)[1:]:
            with suppress(InapplicableEditError, UnusableSolutionError):
                solutions.append(self.apply_variants(variants[::-1]))
        return solutions

    @cached_property
    def _rtol(self) -> float:
        """The relative tolerance. The default is tightened to distinguish consecutive integers."""
        numbers = flatten_numbers(self.accepted_solutions[0].runs)
        numbers = np.abs(numbers[np.isfinite(numbers)])
        if self._options.rtol != DEFAULT_RTOL or (numbers % 1).any():
            return self._options.rtol
        return float(np.clip(0.1 / numbers.max(initial=1), _MIN_RTOL, DEFAULT_RTOL))

    @cached_property
    def reference_data(self) -> dict[str, Any]:
        """The JSON form of `reference`, without the mistakes and the supplementary cases."""
        functions = [
            self.solution.compile_function(accepted.body) for accepted in self.accepted_solutions
        ]
        unused = {index for function in functions for index in find_unused_parameters(function)}
        return {
            "name": self.solution.name,
            "parameters": self.solution.parameters,
            "optional": [self.solution.parameters[index] for index in sorted(unused)],
            "cases": self.cases,
            "edges": [[name, edge.message] for name, edge in self.key.edges.items()],
            "rtol": self._rtol,
            "atol": self._options.atol,
            "overflow": self._options.overflow,
            "hints": self.key.hints,
            "accepted": [
                {
                    "variant": ", ".join(variant.name for variant in accepted.variants) or None,
                    "message": " ".join(variant.message for variant in accepted.variants),
                    "runs": [*map(self._serialize_run, accepted.runs)],
                }
                for accepted in self.accepted_solutions
            ],
        }

    @cached_property
    def supplementary_data(self) -> dict[str, Any]:
        """A second public sample of the regular cases, and each accepted solution's runs on it."""
        bodies = [accepted.body for accepted in self.accepted_solutions]
        cases, runs_by_case = [], []
        for index in range(self._regular_count):
            generator = InputGenerator(self.solution.name, index, None, is_supplementary=True)
            # These cases do not affect the status, so skip one that fails rather than raise.
            with suppress(CourseError, UnusableSolutionError):
                case = self._generate_case(generator) | self._case_flags
                runs_by_case.append([self._run_body(body, [case])[0] for body in bodies])
                cases.append(case)
        runs_by_solution = [
            [self._serialize_run(runs[index]) for runs in runs_by_case]
            for index in range(len(bodies))
        ]
        return {"cases": cases, "runs": runs_by_solution}

    @cached_property
    def reference(self) -> ExerciseReference:
        return ExerciseReference.from_json(
            self.reference_data, lambda: self.mistakes, lambda: self.supplementary_data
        )

    def apply_mistake(
        self, mistake: SolutionMutation, variants: Variants
    ) -> tuple[str, list[CaseRun]]:
        """Apply `variants` and `mistake` to the solution, and return the body and its runs.

        The runs include the edge cases only if the regular cases do not detect `mistake`.
        """
        body = self.solution.apply_edits([mutation.edit for mutation in (*variants, mistake)])
        if body not in self._regular_runs:
            self._regular_runs[body] = self._run_body(body, self.cases[: self._regular_count])
        runs = self._regular_runs[body]
        if self.reference.is_stationary(runs):
            raise UnusableSolutionError("never moves, which has many possible causes; use `hints`")
        if self.reference.find_match(runs):
            runs = runs + self._run_body(body, self.cases[self._regular_count :])
            if self.reference.find_match(runs):
                raise UnusableSolutionError("is indistinguishable from a correct answer")
        return body, runs

    @cached_property
    def mistakes(self) -> list[dict[str, Any]]:
        """The fingerprints of each mistake on every accepted solution, as JSON.

        If several mistakes have the same fingerprint, it is attributed to the first.
        """
        first_mistakes: dict[tuple[Any, ...], SolutionMutation] = {}
        for accepted, mistake in product(self.accepted_solutions, self.key.mistakes):
            with suppress(InapplicableEditError, UnusableSolutionError):
                _, runs = self.apply_mistake(mistake, accepted.variants)
                first_mistakes.setdefault(self.compute_fingerprint(runs), mistake)
        grouped: dict[tuple[str, str], dict[str, list[Any]]] = {}
        for fingerprint, mistake in first_mistakes.items():
            by_layout = grouped.setdefault((mistake.name, mistake.message), {})
            by_layout.setdefault(fingerprint[0], []).append(fingerprint[1:])
        return [
            {"name": name, "message": message, "fingerprints": fingerprints}
            for (name, message), fingerprints in grouped.items()
        ]

    def compute_fingerprint(self, runs: list[CaseRun]) -> tuple[Any, ...]:
        """Return the layout of `runs`, followed by their means rounded to the tolerance."""
        layout, means = self.reference.tolerance.compute_fingerprint(runs)
        return layout, *(means.round(_count_digits(self._rtol)) + 0.0).tolist()

    def _serialize_run(self, run: CaseRun) -> dict[str, Any]:
        """Return `run` as JSON, with floats rounded to one digit more than the tolerance needs."""
        digits, decimals = _count_digits(self._rtol), _count_digits(self._options.atol)

        def round_floats(value: Any) -> Any:
            match value:
                case list():
                    return [*map(round_floats, value)]
                case dict():
                    return {kind: round_floats(content) for kind, content in value.items()}
                case float() if value % 1 or abs(value) >= 2**53:
                    return float(f"{round(value, decimals) + 0.0:.{digits}g}")
            return value

        values = [
            value
            if isinstance(value, str) and value.startswith(CHOICE_PREFIX)
            else round_floats(data)
            for value, data in zip(run.values, run.data)
        ]
        serialized = {"generator": run.is_generator, "count": run.value_count, "values": values}
        if run.full_pass_count:
            serialized["full_gradients"] = run.full_pass_count
        return serialized


def _has_non_array_content(data: object) -> bool:
    """Return whether the serialized value `data` contains `UNSUPPORTED` or a pandas object."""
    match data:
        case {"series": _} | {"frame": _}:
            return True
        case list(items) | {"items": items} | {"set": items} | {"dict": items}:
            return any(map(_has_non_array_content, items))
    return data == UNSUPPORTED


def _enable_skew_access(argument: object) -> object:
    """Let edited solutions read `model.skew`. It is hidden from students: it reveals the answer."""
    if isinstance(argument, dict) and "skew" in argument:
        return argument | {"show_skew": True}
    return argument


def _count_digits(tolerance: float) -> int:
    """Return the number of decimal digits that resolve `tolerance`, plus one guard digit."""
    return int(np.ceil(-np.log10(tolerance) - 1e-9)) + 1


def _select_compared_indices(value_count: int, rng: np.random.Generator) -> list[int]:
    """Return the indices of the values to compare, in a run that yields `value_count` values."""
    if value_count <= _MAX_COMPARED_YIELD_COUNT:
        return list(range(value_count))
    random_indices = rng.integers(_DEFAULT_YIELD_COUNT, value_count, size=4).tolist()
    return sorted({0, *random_indices, value_count - 1})
