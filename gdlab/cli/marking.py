"""The `mark` command."""

import click

from ..exceptions import CourseError
from .assignment_selection import assignment_option, find_assignment
from .output import show_spinner
lazy from ..marking.launcher import serve_marking_page
lazy from ..marking.service import MarkingService


@click.command("mark")
@click.option("--no-browser", is_flag=True, help="Only print the page's URL.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: a fixed port per course.")
@click.option("--marker", default="", help="Name stored with your grades (default: your login).")
@assignment_option
def run_mark(no_browser: bool, port: int | None, marker: str, assignment_name: str | None) -> None:
    """Mark written answers, and wrong or held code, in the browser."""
    assignment = find_assignment(assignment_name)
    if not assignment.list_student_ids():
        raise CourseError("There are no submissions yet. Run `gdlab collect`, then `gdlab grade`.")
    with show_spinner("Reading the answers"):
        service = MarkingService(assignment)
    if not service.answer_cache.answers:
        raise CourseError("No submission has an up-to-date grade. Run `gdlab grade` first.")
    serve_marking_page(service, port, marker, not no_browser, _print_url)


def _print_url(url: str) -> None:
    click.echo(f"Mark at {url}\nEach grade is saved immediately. Ctrl-C stops the server.")


COMMANDS = [run_mark]
