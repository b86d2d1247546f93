"""The reference data of one exercise: its cases, accepted outputs and known mistakes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..plugin import get_plugin
from .comparison import CaseRun, Tolerance
from .schema import Case, RunRecord
from .values import parse_value

# The extra matches per case that attribute an answer to a variant. One can be a coincidence.
_MIN_EXTRA_MATCH_COUNT = 2


class Diagnosis(NamedTuple):
    name: str
    message: str


@dataclass(frozen=True)
class AcceptedOutput:
    """The runs of the solution, or of one of its variants."""

    variant: str | None
    message: str
    runs: list[CaseRun]


@dataclass(frozen=True)
class ExerciseReference:
    name: str
    parameters: list[str]
    optional: list[str]  # The parameters that at least one accepted solution does not read.
    cases: list[Case]  # The ordinary cases, then the edge cases.
    edges: list[tuple[str, str]]  # The diagnosis name and message of each edge case.
    tolerance: Tolerance
    overflow: str  # The message for an overflow. If it is empty, overflows are accepted.
    hints: dict[str, str]  # Text to append to a message, keyed by diagnosis name.
    accepted: list[AcceptedOutput]  # The solution is first.
    load_mistakes: Callable[[], list[dict[str, Any]]]
    load_extra_data: Callable[[], dict[str, Any]]

    @classmethod
    def from_json(
        cls,
        data: dict[str, Any],
        load_mistakes: Callable[[], list[dict[str, Any]]],
        load_extra_data: Callable[[], dict[str, Any]],
    ) -> Self:
        """Build a reference from its stored form.

        Args:
            data: the content of `checks/<name>.json`.
            load_mistakes: returns the known mistakes. It is called only for a wrong answer.
            load_extra_data: returns the content of `further/<name>.json`, for `extra_reference`.
        """
        accepted = [
            AcceptedOutput(entry["variant"], entry["message"], [*map(_parse_run, entry["runs"])])
            for entry in data["accepted"]
        ]
        copied_keys = "name", "parameters", "optional", "cases", "edges", "overflow", "hints"
        return cls(
            **{key: data[key] for key in copied_keys},
            tolerance=Tolerance(data["rtol"], data["atol"], accepted[0].runs[0].is_generator),
            accepted=accepted,
            load_mistakes=load_mistakes,
            load_extra_data=load_extra_data,
        )

    @cached_property
    def extra_reference(self) -> Self:
        """The same accepted solutions on additional public cases, which affect no grade."""
        data = self.load_extra_data()
        accepted = [
            replace(output, runs=[*map(_parse_run, runs)])
            for output, runs in zip(self.accepted, data["runs"])
        ]
        return replace(self, cases=data["cases"], edges=[], accepted=accepted, load_mistakes=list)

    @property
    def ordinary_case_count(self) -> int:
        return len(self.cases) - len(self.edges)

    def is_stationary(self, runs: list[CaseRun]) -> bool:
        """Return whether this is a solver, and every value in `runs` is its starting point."""
        return get_plugin().is_stationary(self, runs)

    def find_match(self, runs: list[CaseRun]) -> AcceptedOutput | None:
        """Return the accepted output that equals `runs` on the first `len(runs)` cases."""
        return next((output for output in self.accepted if self._is_match(runs, output)), None)

    def find_nearest_output(self, runs: list[CaseRun]) -> AcceptedOutput:
        """Return the solution's output, unless `runs` match a variant significantly better."""
        solution = self.accepted[0]
        best = max(self.accepted, key=lambda output: self.count_matches(runs, output))
        ordinary = runs[: self.ordinary_case_count]
        extra_count = self.count_matches(ordinary, best) - self.count_matches(ordinary, solution)
        is_significant = extra_count >= _MIN_EXTRA_MATCH_COUNT * len(ordinary)
        return best if is_significant or self._is_match(ordinary, best) else solution

    def count_matches(self, runs: list[CaseRun], output: AcceptedOutput) -> int:
        """Return the number of values that match `output`, up to each run's first mismatch."""
        return sum(map(self.tolerance.count_matches, runs, output.runs))

    def find_known_mistake(self, runs: list[CaseRun]) -> Diagnosis | None:
        """Return the first known mistake whose fingerprint matches `runs`."""
        case_counts = self.ordinary_case_count, len(runs)
        means = dict(self.tolerance.compute_fingerprint(runs[:count]) for count in case_counts)
        for mistake in self.load_mistakes():
            for layout in means.keys() & mistake["fingerprints"].keys():
                distances = np.abs(means[layout] - mistake["fingerprints"][layout]).max(axis=1)
                if (distances <= self.tolerance.rtol).any():
                    # Other code may return the same values, so the message claims only a match.
                    message = f"Its values match a known mistake. {mistake['message']}"
                    return Diagnosis(mistake["name"], message)
        return None

    def _is_match(self, runs: list[CaseRun], output: AcceptedOutput) -> bool:
        return self.tolerance.has_same_output(runs, output.runs[: len(runs)])


def _parse_run(run: RunRecord) -> CaseRun:
    """Parse a reference run, in which a choice is stored as its hash."""
    data = run["values"]
    values = [value if isinstance(value, str) else parse_value(value, False) for value in data]
    data = [{"text": ""} if isinstance(value, str) else value for value in data]
    full_pass_count = run.get("full_gradients", 0)
    return CaseRun(
        run["generator"], run["count"], values, full_pass_count=full_pass_count, data=data
    )
