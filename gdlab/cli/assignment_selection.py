"""The `--assignment` option, and the selection of the assignments that a command applies to."""

from collections.abc import Callable
from pathlib import Path

import click

from ..exceptions import CourseError
lazy from ..course.assignment import Assignment, filter_active_assignments
lazy from ..course.discovery import find_course_root

# Pass the option's value to `find_assignment` or `find_assignments`.
assignment_option = click.option(
    "--assignment",
    "assignment_name",
    metavar="NAME",
    help="A directory in source/. Required only if the assignment is ambiguous.",
)


def find_assignments(name: str | None = None) -> list[Assignment]:
    """Return the assignment `name`, or all assignments, of the course at the current directory."""
    assignment = Assignment.open(find_course_root(Path.cwd()), name)
    return [assignment] if name else assignment.all_assignments


def find_assignment(
    name: str | None = None, predicate: Callable[[Assignment], object] | None = None
) -> Assignment:
    """Return the assignment `name` of the course at the current directory.

    If `name` is None, return the only assignment that satisfies `predicate`, or else the only
    active one. Raise `CourseError` if there are several.
    """
    assignments = find_assignments(name)
    if len(assignments) > 1:
        matching = list(filter(predicate, assignments)) if predicate else []
        assignments = matching or filter_active_assignments(assignments)
    if len(assignments) > 1:
        names = ", ".join(assignment.name for assignment in assignments)
        raise CourseError(f"Select an assignment with --assignment NAME: {names}.")
    return assignments[0]


def apply_to_each(assignments: list[Assignment], action: Callable[[Assignment], None]) -> None:
    """Call `action` on all `assignments`, then raise one `CourseError` for those that failed."""
    messages = []
    for assignment in assignments:
        try:
            action(assignment)
        except CourseError as error:
            messages.append(f"{assignment.name}: {error}" if len(assignments) > 1 else str(error))
    if messages:
        raise CourseError("\n".join(messages))
