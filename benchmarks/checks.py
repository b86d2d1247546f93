"""Times each check, with and without rendering its card, and times fault localization."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from timing import measure_seconds

from gdlab.answer_key import AnswerKey
from gdlab.course.discovery import ADVANCED_ASSIGNMENT, MAIN_ASSIGNMENT
from gdlab.course.source import AssignmentSource
from gdlab.release.contents import get_bundled_reference_directory
from gdlab_runtime import context
from gdlab_runtime.checks.card import ResultCard
from gdlab_runtime.checks.public_checks import load_public_reference, run_check
from gdlab_runtime.fault_localization.search import locate_fault
from gdlab_runtime.reference_data import ReferenceData

ROOT = Path(__file__).parent.parent
REPEAT_COUNT = 5
MISTAKES_PER_EXERCISE = 3

type Namespaces = dict[str, dict[str, Any]]  # The solutions' global variables, by notebook name.


def measure_median_ms(function: Callable[[], object]) -> float:
    return 1000 * median(measure_seconds(function) for _ in range(REPEAT_COUNT))


def check_answer(name: str, function: Callable[..., Any], render: bool) -> None:
    reference = load_public_reference(name)
    card = ResultCard(reference, *run_check(function, reference))
    if render:
        repr(card), card._repr_html_()


def list_mistakes(key: AnswerKey, name: str) -> list[str]:
    """Return the code of each known mistake of the exercise `name`."""
    return [code for kind, _, code in key.list_examples(name) if kind == "mistake"]


def measure_fault_localization(
    source: AssignmentSource, key: AnswerKey, namespaces: Namespaces
) -> None:
    seconds, located_count = [], 0
    for name in source.solutions:
        for code in list_mistakes(key, name)[:MISTAKES_PER_EXERCISE]:
            namespace = dict(namespaces[source.exercises[name].notebook_name])
            exec(code, namespace)
            start = time.perf_counter()
            located_count += bool(locate_fault(code, namespace, load_public_reference(name)).lines)
            seconds.append(time.perf_counter() - start)
    print(
        f"Fault localization on {len(seconds)} known mistakes: {located_count} located; "
        f"median {median(seconds):.2f} s, maximum {max(seconds):.2f} s. Goals: 1 s and 3 s."
    )


def measure_checks(source: AssignmentSource, key: AnswerKey, namespaces: Namespaces) -> None:
    print(f"{'median ms':28}{'right':>10}{'rendered':>10}{'wrong':>10}{'rendered':>10}")
    rows = []
    for name, solution in source.solutions.items():
        namespace = dict(namespaces[source.exercises[name].notebook_name])
        exec(list_mistakes(key, name)[0], namespace)
        row = [
            measure_median_ms(partial(check_answer, name, function, render))
            for function in (solution, namespace[name])
            for render in (False, True)
        ]
        print(f"{name:28}" + "".join(f"{milliseconds:10.1f}" for milliseconds in row))
        rows.append(row)
    print(f"{'slowest':28}" + "".join(f"{max(column):10.1f}" for column in zip(*rows)))
    print("Goals: 100 ms for a check, and 300 ms with its card and plot rendered.")


def main() -> None:
    for assignment_name in MAIN_ASSIGNMENT, ADVANCED_ASSIGNMENT:
        print(f"\n{assignment_name}")
        reference_data = ReferenceData(get_bundled_reference_directory(assignment_name))
        with context.use_context(context.RuntimeContext(reference_data)):
            source = AssignmentSource(ROOT / "source" / assignment_name)
            key = AnswerKey(ROOT / "answer_key", source, seed=0)
            namespaces = {name: each.build_namespace() for name, each in source.notebooks.items()}
            measure_checks(source, key, namespaces)
            measure_fault_localization(source, key, namespaces)


if __name__ == "__main__":
    main()
