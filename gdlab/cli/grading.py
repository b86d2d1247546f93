"""The grading commands: `grade` and `settle`."""

import click

from .assignment_selection import (
    assignment_option,
    find_assignment,
    find_assignments,
    process_assignments,
)
from .output import print_list, show_spinner
lazy from ..course.assignment import Assignment
lazy from ..gradebook.holds import settle_holds
lazy from ..roster.notebook_moves import apply_notebook_moves
lazy from .grade_summary import grade_and_print_summary


@click.command("grade")
@click.option("--jobs", type=click.IntRange(min=1), help="Parallel workers (default: cores + 1).")
@click.option("--force", is_flag=True, help="Grade unchanged submissions too.")
@assignment_option
def run_grade(jobs: int | None, force: bool, assignment_name: str | None) -> None:
    """Grade the submissions that are new or changed."""
    with show_spinner("Reading the course"):
        assignments = find_assignments(assignment_name)
    if assignments[0].other_assignments:
        print_list("Moved:", apply_notebook_moves(assignments[0]))
    submitted = [assignment for assignment in assignments if assignment.list_student_ids()]

    def grade_and_print_heading(assignment: Assignment) -> None:
        if len(submitted) > 1:
            click.secho(f"\n{assignment.name}", bold=True)
        grade_and_print_summary(assignment, jobs, force)

    process_assignments(submitted or assignments[:1], grade_and_print_heading)


@click.command("settle")
@click.argument("students", nargs=-1)
@click.option("--all", "settle_all", is_flag=True, help="Every student who has a held exercise.")
@click.option("--exercise", "exercises", multiple=True, help="Only this exercise. Repeatable.")
@assignment_option
def run_settle(
    students: tuple[str, ...],
    settle_all: bool,
    exercises: tuple[str, ...],
    assignment_name: str | None,
) -> None:
    """Accept the current points of held exercises: 0 for code that could not run."""
    if settle_all == bool(students):
        raise click.UsageError("Specify either student ids or --all.")
    assignment = find_assignment(
        assignment_name, lambda candidate: set(students) & set(candidate.list_student_ids())
    )
    settled = settle_holds(assignment, None if settle_all else students, exercises)
    lines = [f"{student_id}: {', '.join(names)}" for student_id, names in settled.items()]
    print_list("Settled:", lines)
    if not settled:
        click.echo("None of the selected exercises is held.")


COMMANDS = [run_grade, run_settle]
