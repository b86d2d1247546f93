"""Locates the faulty lines of failed answers: once per distinct answer, on public inputs."""

import re
import tempfile
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path

from gdlab_runtime.checks import diagnostics
from gdlab_runtime.execution.protocol import ResourceLimits, TaskStep, WorkerTask
from gdlab_runtime.fault_localization.location import (
    MAX_LINES,
    SEARCH_TIMEOUT_SECONDS,
    FaultLocation,
)
from gdlab_runtime.notebook.dependencies import DependencyGraph
from gdlab_runtime.notebook.reader import MAX_CELL_CHARACTERS

from ..sandbox.client import Sandbox
from ..sandbox.supervisor import SandboxSupervisor

_MIN_FULL_SEARCH_COUNT = 30
# A search with this fraction of the budget takes 25% of the time and locates 70% of the faults.
_SHORT_SEARCH_FRACTION = 0.04
_SHORT_SEARCHES_PER_FULL_SEARCH = 1.5
# String literals are matched too, so that a `#` inside one is not treated as a comment.
_COMMENT = re.compile(
    r"""(?P<string> ("{3}|'{3}|"|') (?: \\.?+ | [^\\] )*? (?: \2 | \Z ) ) | \#[^\n]*""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class FailedAnswer:
    """The input of a search. Instances that differ only in comments compare equal."""

    name: str  # The exercise's name.
    normalized_code: tuple[str, ...]  # The dependencies, then the answer, without comments.
    source: str = field(compare=False)
    setup_source: str = field(compare=False)
    dependencies: list[TaskStep] = field(compare=False)
    is_diagnosed: bool = field(compare=False)  # It matches a mistake in the answer key.


def build_failed_answer(
    graph: DependencyGraph, name: str, mistake: str | None, timeout_seconds: float
) -> FailedAnswer | None:
    """Return the search input for the exercise `name`.

    Return None if its cell is missing, is too long, or has a syntax error. The message of a
    syntax error already gives the line.
    """
    cells = graph.notebook.find_defining_cells(name)
    if not cells or any(cell in cells for cell in graph.find_invalid_cells(name)):
        return None
    source = graph.notebook.get_answer(name)
    if len(source) > MAX_CELL_CHARACTERS:
        return None
    dependencies = graph.build_definition_steps(name, timeout_seconds)
    sources = *(step.code for step in dependencies), source
    normalized_code = tuple(_COMMENT.sub(r"\g<string>", code) for code in sources)
    setup_source = graph.notebook.manifest.setup_source
    is_diagnosed = mistake not in (None, *diagnostics.MESSAGES)
    return FailedAnswer(name, normalized_code, source, setup_source, dependencies, is_diagnosed)


def compute_search_budgets(
    by_student: Collection[list[FailedAnswer]],
) -> dict[FailedAnswer, float]:
    """Return the distinct answers to search, each with its fraction of the full search budget.

    An undiagnosed answer always gets the full budget. A full search costs more than grading a
    submission, so diagnosed answers get about one per student. If there are more of them, the
    most frequent get a short search instead, which locates more faults in less time.
    """
    # Ties in frequency are broken round-robin: each student's first answer, then each second.
    interleaved = filter(None, chain.from_iterable(zip_longest(*by_student)))
    distinct = [answer for answer, _ in Counter(interleaved).most_common()]
    budgets = {answer: 1.0 for answer in distinct if not answer.is_diagnosed}
    diagnosed = [answer for answer in distinct if answer.is_diagnosed]
    full_search_count = max(len(by_student), _MIN_FULL_SEARCH_COUNT)
    if len(diagnosed) <= full_search_count:
        return budgets | dict.fromkeys(diagnosed, 1.0)
    short_search_count = round(_SHORT_SEARCHES_PER_FULL_SEARCH * full_search_count)
    return budgets | dict.fromkeys(diagnosed[:short_search_count], _SHORT_SEARCH_FRACTION)


def locate_fault(
    sandbox: Sandbox, limits: ResourceLimits, answer: FailedAnswer, budget_fraction: float
) -> FaultLocation:
    """Search `answer` in `sandbox`, with `budget_fraction` of the full search budget.

    The working directory is empty, because the result is shared among students.
    """
    search_step = TaskStep(
        2 * SEARCH_TIMEOUT_SECONDS, 0, answer.source, test_name=answer.name, effort=budget_fraction
    )
    steps = [*answer.dependencies, search_step]
    with (
        tempfile.TemporaryDirectory(
            dir=sandbox.scratch_directory, ignore_cleanup_errors=True
        ) as directory,
        SandboxSupervisor(sandbox, Path(directory), limits) as supervisor,
    ):
        reports = list(supervisor.run(WorkerTask(directory, answer.setup_source, steps, {}, False)))
    # If a dependency fails here, the search did not run the code that was graded.
    if any(report.error or report.stopped for report in reports):
        return FaultLocation()
    return _parse_fault_location(reports[-1].observation, answer.source)


def _parse_fault_location(data: object, source: str) -> FaultLocation:
    """Validate untrusted `data` from the sandbox. Return an empty location if it is invalid."""
    match data:
        case {"lines": list(lines), "kind": str(kind)} if len(lines) <= MAX_LINES:
            line_numbers = range(1, source.count("\n") + 2)
            has_valid_lines = all(type(line) is int and line in line_numbers for line in lines)
            if kind in FaultLocation.MESSAGE_TEMPLATES and has_valid_lines:
                return FaultLocation(lines, kind)
    return FaultLocation()
