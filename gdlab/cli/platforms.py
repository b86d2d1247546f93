"""The commands that exchange files with Moodle and Canvas: `collect` and `export`."""

from pathlib import Path

import click

from .assignment_selection import assignment_option, find_assignment, find_assignments
from .output import print_list, print_reasons, show_spinner
lazy from ..course.assignment import Assignment
lazy from ..export.grades import export_grades, infer_export_format
lazy from ..export.term import export_term
lazy from ..formatting import format_count
lazy from ..lms.assignment_detection import find_worksheet_assignments
lazy from ..lms.collect import collect_download
lazy from ..roster.notebook_moves import apply_notebook_moves

_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("collect")
@click.argument("download", metavar="ZIP", type=_EXISTING_FILE)
@click.option("--roster", type=_EXISTING_FILE, help="Moodle's worksheet, to identify students.")
@assignment_option
def run_collect(download: Path, roster: Path | None, assignment_name: str | None) -> None:
    """Extract a Moodle or Canvas download into submitted/."""
    assignment = find_assignments(assignment_name)[0]
    print_list("Moved:", apply_notebook_moves(assignment))
    with show_spinner("Collecting"):
        result = collect_download(assignment, download, roster, assignment_name is not None)
    suffix = f", for {result.assignment_name}" if assignment.other_assignments else ""
    total = format_count(len(result.changed_ids) + len(result.unchanged_ids), "submission")
    click.echo(
        f"{result.platform.title()}{suffix}: {total}, {len(result.changed_ids)} new or changed, "
        f"{len(result.unchanged_ids)} already here or older than what is here."
    )
    print_list("Not placed:", (f"{entry}: {reason}." for entry, reason in result.unmatched))
    print_list("For your attention:", (f"{name}: {message}" for name, message in result.warnings))
    if result.rejected:
        uploads = format_count(len(result.rejected), "upload")
        raise click.ClickException(f"Rejected {uploads}, as listed. The rest was collected.")
    click.echo("Next: gdlab grade")


@click.command("export")
@click.option(
    "--format",
    type=click.Choice(["csv", "json", "moodle", "canvas"]),
    help="Default: the platform's format with --roster, else the extension of --output.",
)
@click.option("--term", is_flag=True, help="Export all assignments, with one column for each.")
@click.option(
    "--roster",
    "rosters",
    type=_EXISTING_FILE,
    multiple=True,
    help="Moodle's grading worksheet, or Canvas's gradebook. With --term, one for each assignment.",
)
@click.option("--column", help="Canvas: the assignment's title or id, if its title lacks the name.")
@click.option("--provisional", is_flag=True, help="Count unmarked written answers as 0 points.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Default: grades.csv or grades.json.",
)
@assignment_option
def run_export(
    format: str | None,
    term: bool,
    rosters: tuple[Path, ...],
    column: str | None,
    provisional: bool,
    output: Path | None,
    assignment_name: str | None,
) -> None:
    """Write the grades to a file."""
    if term and (assignment_name or column):
        raise click.UsageError("--term cannot be combined with --assignment or --column.")
    if len(rosters) > 1 and not term:
        raise click.UsageError("More than one --roster requires --term.")
    roster = rosters[0] if rosters and not term else None
    assignment = find_assignments()[0] if term else _find_roster_assignment(assignment_name, roster)
    format = format or infer_export_format(assignment, output, roster)
    is_json = format == "json"
    with show_spinner("Exporting"):
        if term:
            output = output or Path(f"term.{format}")
            result = export_term(assignment, format, output, rosters, provisional)
        else:
            filename = assignment.get_qualified_filename("grades.json" if is_json else "grades.csv")
            output, named = output or Path(filename), assignment_name is not None
            result = export_grades(assignment, format, output, roster, column, provisional, named)

    noun = "final grade" if is_json and not provisional else "grade"
    suffix = f" of {assignment.name}" if assignment.other_assignments and not term else ""
    click.echo(f"Wrote {output}, with {format_count(len(result.exported_ids), noun)}{suffix}.")
    heading = {
        "json": "With no total" if term else 'Marked "final": false',
        "csv": "Listed with no total",
    }.get(format, "Left out, so that any grade they have stays as it is")
    print_reasons(f"{heading} ({len(result.omitted_students)}):", result.omitted_students)
    if not is_json and result.has_unmarked_answers:
        command = assignment.format_command("mark")
        click.echo(f"Run {command}, or count unmarked answers as 0 with --provisional.")
    print_list("For your attention:", result.notes)
    if result.exported_ids:
        steps = enumerate(result.upload_instructions, 1)
        print_list("To upload:", (f"{number}. {step}" for number, step in steps))


def _find_roster_assignment(name: str | None, roster: Path | None) -> Assignment:
    """Return the assignment `name`, or else the one that the worksheet `roster` belongs to."""

    def is_roster_assignment(candidate: Assignment) -> bool:
        assignments = candidate.all_assignments
        return roster is not None and candidate in find_worksheet_assignments(assignments, roster)

    return find_assignment(name, is_roster_assignment)


COMMANDS = [run_collect, run_export]
