"""Text formatting of students, points, counts and holds."""

from collections import defaultdict

from .results import Hold, StudentResult

_MAX_LISTED_EXERCISES = 3


def format_student(result: StudentResult) -> str:
    return f"{result.name} ({result.id})" if result.name else result.id


def format_points(points: float | None) -> str:
    return "" if points is None else f"{round(points, 4):.10g}"


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def join_truncated(items: list[str], separator: str = "; ", max_count: int = 10) -> str:
    """Join the first `max_count` of `items`, followed by the number of omitted items."""
    if len(items) > max_count:
        items = [*items[:max_count], f"and {len(items) - max_count} more"]
    return separator.join(items)


def summarize_holds(results: list[StudentResult]) -> list[str]:
    """Return one line per hold with its cause, remedy and students, most frequent first."""
    entries_by_hold: dict[Hold, list[str]] = defaultdict(list)
    for student in results:
        names_by_hold = defaultdict(list)
        for name, result in student.exercises.items():
            if result.hold and result.is_held:
                names_by_hold[result.hold].append(name)
        for hold, names in names_by_hold.items():
            is_short = len(names) <= _MAX_LISTED_EXERCISES
            exercises = ", ".join(names) if is_short else format_count(len(names), "exercise")
            entries_by_hold[hold].append(f"{format_student(student)}: {exercises}")
    return [
        f"{format_count(len(entries), 'student')} held: {hold.cause}. {hold.remedy}. "
        f"[{join_truncated(entries)}]"
        for hold, entries in sorted(entries_by_hold.items(), key=lambda item: -len(item[1]))
    ]
