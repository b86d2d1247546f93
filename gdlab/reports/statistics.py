"""Aggregates results for the class report: state counts, failure groups, scores and warnings."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from gdlab_runtime.checks.result import Status

from ..gradebook.grade_status import GradeStatus
from ..results import ExerciseResult, StudentResult
from .markup import get_display_state

_FAILURE_STATUSES = Status.WRONG, Status.ERROR, Status.TIMEOUT
_BIN_COUNT = 10


@dataclass(frozen=True)
class FailureGroup:
    """The students whose answers to one exercise fail in the same way."""

    example: ExerciseResult
    students: list[StudentResult]


@dataclass(frozen=True)
class ExerciseCounts:
    exercise: ExerciseResult  # An arbitrary student's result, for the exercise and notebook names.
    right_count: int
    wrong_count: int
    unanswered_count: int
    pending_count: int  # Not graded, or awaiting a manual grade.


def count_exercise_states(results: list[StudentResult]) -> list[ExerciseCounts]:
    """Return the number of students in each state, for each exercise."""
    rows = []
    for name, exercise in results[0].exercises.items() if results else ():
        counts = Counter(get_display_state(result.exercises[name]) for result in results)
        right = counts[Status.RIGHT] + counts["accepted"]
        wrong = sum(counts[state] for state in (*_FAILURE_STATUSES, "partly", "adjusted"))
        pending = counts[Status.NOT_GRADED] + counts["waiting"]
        rows.append(ExerciseCounts(exercise, right, wrong, counts[Status.UNANSWERED], pending))
    return rows


def group_failures(results: list[StudentResult]) -> list[FailureGroup]:
    """Group the failed code answers by diagnosed mistake or, if there is none, by behaviour.

    The groups are sorted by decreasing size, with those of optional exercises last.
    """
    students_by_key: dict[tuple, list[StudentResult]] = defaultdict(list)
    for result in results:
        for answer in result.exercises.values():
            if answer.status in _FAILURE_STATUSES and not answer.is_written:
                failure = answer.mistake or (answer.status, answer.behaviour or answer.message)
                students_by_key[answer.name, failure].append(result)
    groups = [
        FailureGroup(_select_example([student.exercises[name] for student in students]), students)
        for (name, _), students in students_by_key.items()
    ]
    return sorted(groups, key=lambda group: (not group.example.max_points, -len(group.students)))


def _select_example(answers: list[ExerciseResult]) -> ExerciseResult:
    """Return the shortest non-empty answer, which has the least code unrelated to the mistake."""
    return min(answers, key=lambda exercise: (not exercise.answer, len(exercise.answer)))


def compute_histogram(results: list[StudentResult]) -> list[int]:
    """Return the number of students in each of `_BIN_COUNT` equal-width score bins."""
    fractions = (result.points / (result.max_points or 1) for result in results)
    counts = Counter(min(_BIN_COUNT - 1, int(round(value * _BIN_COUNT, 6))) for value in fractions)
    return [counts[index] for index in range(_BIN_COUNT)]


def collect_warnings(statuses: list[GradeStatus]) -> dict[str, list[tuple[StudentResult, str]]]:
    """Return (student, detail) pairs for the "Needs attention" section, by category."""
    warnings: dict[str, list[tuple[StudentResult, str]]] = {}
    for status in statuses:
        result, exercises = status.result, status.result.exercises.values()
        unmarked_names = [exercise.name for exercise in exercises if exercise.awaits_marking]
        has_answers = any(exercise.status != Status.UNANSWERED for exercise in exercises)
        blocking_reason = "" if status.awaits_only_marking else status.blocking_reason
        details = {
            "Not graded, or only in part": blocking_reason,
            "Late, or something to know from collecting": " ".join(status.warnings),
            "A late penalty": f"{result.late_penalty:g} points off" if result.late_penalty else "",
            "Nothing answered": "" if has_answers else "perhaps an unsaved or blank copy",
            "Answers that await marking": ", ".join(unmarked_names),
            "Files renamed, repaired or not used": "; ".join(result.notes),
        }
        for category, detail in details.items():
            entries = warnings.setdefault(category, [])  # Even if empty, to fix the key order.
            if detail:
                entries.append((result, detail))
    return {category: entries for category, entries in warnings.items() if entries}
