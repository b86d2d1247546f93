"""The commands that write HTML pages: `feedback` and `report`."""

from contextlib import suppress
from pathlib import Path

import click

from .assignment_selection import assignment_option, find_assignment
from .output import print_list, print_reasons, show_spinner
lazy from ..formatting import format_count
lazy from ..reports.class_report import write_report
lazy from ..reports.feedback import write_feedback
lazy from ..reports.watch import ReportWatcher


@click.command("feedback")
@assignment_option
def run_feedback(assignment_name: str | None) -> None:
    """Write a feedback page for each student, and the zip to upload."""
    with show_spinner("Writing the feedback"):
        assignment = find_assignment(assignment_name)
        result = write_feedback(assignment)
    page_count = format_count(len(result.pages), "page")
    click.echo(f"Wrote {page_count} under {assignment.course.feedback_directory}.")
    if count := result.provisional_count:
        command = assignment.format_command("report")
        click.echo(f"{count} say that the grade is not final. {command} shows why.")
    print_reasons("No page:", result.omitted_students)
    print_reasons("A page, but not in the zip:", result.omitted_from_zip)
    for platform, path in result.zips.items():
        click.echo(f"Upload {path} to {platform.title()}, after the grades.")


@click.command("report")
@click.option("--watch", is_flag=True, help="Collect, grade and show submissions as they arrive.")
@click.option(
    "--drop",
    type=click.Path(file_okay=False, path_type=Path),
    help="With --watch: the directory to watch for new files (default: drop).",
)
@assignment_option
def run_report(watch: bool, drop: Path | None, assignment_name: str | None) -> None:
    """Write the class report, report/index.html."""
    if drop and not watch:
        raise click.UsageError("--drop requires --watch.")
    with show_spinner("Reading the course" if watch else "Writing the report"):
        assignment = find_assignment(assignment_name)
        report_path = None if watch else write_report(assignment)
    if report_path:
        click.echo(f"Open {report_path}")
        return
    drop_directory = drop or assignment.course.root / "drop"
    with suppress(KeyboardInterrupt), ReportWatcher(assignment, drop_directory) as watcher:
        watcher.run(print_list)


COMMANDS = [run_feedback, run_report]
