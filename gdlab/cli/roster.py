"""The commands that change the roster: `extend`, `remove`, `restore` and `merge`."""

from contextlib import suppress
from datetime import datetime, timedelta

import click

from .assignment_selection import assignment_option, find_assignment
from .output import print_list
lazy from ..course.assignment import Assignment
lazy from ..roster.extensions import DeadlineExtension, grant_extension, load_extensions
lazy from ..roster.merging import merge_students
lazy from ..roster.removal import remove_student, restore_student

_REGENERATE_HINT = "Write the report, the export and the feedback again."
_RECOLLECT_HINT = "Collecting their files again adds them to the roster."


def _parse_due_date(
    ctx: click.Context, param: click.Parameter, text: str | None
) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError):
        due_date = datetime.fromisoformat(text.strip().replace(" UTC", "Z"))
        if due_date.tzinfo is not None:
            return due_date
    raise click.BadParameter(
        'expected the date, the time and the zone, such as "2027-03-08 23:59 UTC" or '
        f'"2027-03-08 23:59-05:00", not {text!r}.'
    )


@click.command("extend")
@click.argument("student", required=False)
@click.option("--days", type=click.IntRange(0, 3650), help="Extra days. 0 removes the extension.")
@click.option("--hours", type=click.IntRange(0, 87600), help="Extra hours, added to any --days.")
@click.option("--until", callback=_parse_due_date, help='New due date, as "2027-03-08 23:59 UTC".')
@assignment_option
def run_extend(
    student: str | None,
    days: int | None,
    hours: int | None,
    until: datetime | None,
    assignment_name: str | None,
) -> None:
    """Extend a student's due date. Without STUDENT, list the extensions."""
    has_duration = days is not None or hours is not None
    if student is None and not has_duration and until is None:
        extensions = load_extensions(find_assignment(assignment_name)).values()
        print_list("Extensions:", sorted(map(_format_extension, extensions)) or ["none"])
        return
    if student is None or has_duration == (until is not None):
        raise click.UsageError("Specify a student id, and either --days or --hours, or --until.")
    duration = timedelta(days=days or 0, hours=hours or 0)
    extension = grant_extension(find_assignment(assignment_name), student, until or duration)
    click.echo(_format_extension(extension))
    if extension.has_submitted:
        click.echo(_REGENERATE_HINT)


def _format_extension(extension: DeadlineExtension) -> str:
    duration = "no extension"
    if extension.duration:
        duration = f"{extension.duration / timedelta(hours=1):.6g} hours more"
    line = f"{extension.student_id}: {duration} for {extension.assignment_name}."
    if extension.due_date:
        line += f" Due {extension.due_date:%Y-%m-%d %H:%M:%S} UTC."
    else:
        line += " The assignment has no due date yet."
    if not extension.has_submitted:
        line += " This id has no submission yet."
    return line


def _find_submitted_assignment(name: str | None, student_id: str) -> Assignment:
    """Return the assignment `name`, or else the one for which `student_id` has a submission."""
    return find_assignment(name, lambda candidate: student_id in candidate.list_student_ids())


@click.command("remove")
@click.argument("student")
@assignment_option
def run_remove(student: str, assignment_name: str | None) -> None:
    """Remove a student, and archive their submission and grades."""
    directory = remove_student(_find_submitted_assignment(assignment_name, student), student)
    click.echo(f"Removed {student}. Their files are in {directory}, and their grades are kept.")
    click.echo(f"`gdlab restore` undoes this. {_RECOLLECT_HINT}\n{_REGENERATE_HINT}")


@click.command("restore")
@click.argument("student")
@assignment_option
def run_restore(student: str, assignment_name: str | None) -> None:
    """Restore a removed student, with their grades."""
    assignment = find_assignment(
        assignment_name, lambda candidate: candidate.get_archive_directory(student).exists()
    )
    restore_student(assignment, student)
    click.echo(f"Restored {student}. {_REGENERATE_HINT}")


@click.command("merge")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="INTO")
@assignment_option
def run_merge(source: str, target: str, assignment_name: str | None) -> None:
    """Merge two ids of one student, with their submissions and grades."""
    result = merge_students(_find_submitted_assignment(assignment_name, source), source, target)
    suffix = ", who had no submission before" if result.is_new else ""
    click.echo(f"Merged {source} into {target}{suffix}, and graded the result.")
    print_list("Marks and comments that went with their answers:", result.moved_exercises)
    unmoved_heading = f"Not moved, since another answer or mark counts for {target}:"
    print_list(unmoved_heading, result.unmoved_exercises)
    print_list("To mark again, since the answer changed:", result.exercises_to_review)
    click.echo(f"The previous manual grades are listed in {result.backup_path}.")
    click.echo(f"{source} is archived in {result.archive_directory}. {_RECOLLECT_HINT}")
    click.echo(_REGENERATE_HINT)


COMMANDS = [run_extend, run_remove, run_restore, run_merge]
