"""The steps of `gdlab demo`: the instructor's workflow, run on a synthetic class."""

import shlex
from pathlib import Path

import click

from ..course.assignment import Assignment
from ..demo.synthetic_class import (
    is_class_synthetic,
    mark_written_answers,
    write_synthetic_download,
    write_synthetic_worksheet,
)
from ..export.grades import export_grades
from ..formatting import format_count
from ..lms.collect import collect_download
from ..release.new_course import init_course
from ..reports.class_report import write_report
from ..reports.feedback import write_feedback
from ..sandbox.client import SandboxSelfTestError
from .grade_summary import grade_and_print_summary

_SENTINEL_FILENAME = "MADE-UP.txt"  # Identifies the directory of an earlier demo.
_WORKSHEET_FILENAME = "moodle-worksheet.csv"
_UNMARKED_STUDENT_COUNT = 4


def run_demo_workflow(directory: Path, student_count: int) -> None:
    """Create a course in `directory`, then collect, grade, mark and export a synthetic class."""
    click.secho("Every student, answer and mark in this demo is synthetic.", bold=True)
    _print_heading("gdlab init")
    sentinel_path = directory / _SENTINEL_FILENAME
    assignment = Assignment.open(directory) if sentinel_path.exists() else init_course(directory)
    course = assignment.course
    sentinel_path.write_text("`gdlab demo` generated the synthetic class in this directory.\n")
    click.echo(f"The students get {assignment.release_directory}.zip")

    _print_heading("gdlab collect moodle-download.zip")
    zip_path = directory / "moodle-download.zip"
    write_synthetic_download(assignment, student_count, zip_path)
    click.echo(f"{len(collect_download(assignment, zip_path).changed_ids)} new submissions.")

    _print_heading("gdlab grade")
    try:
        grade_and_print_summary(assignment)
    except SandboxSelfTestError:
        if not is_class_synthetic(assignment):
            raise
        course.limits.allow_unconfined = True  # This override is not saved to nbgrader_config.py.
        grade_and_print_summary(assignment)

    _print_heading("gdlab mark")
    student_ids = assignment.list_student_ids()
    mark_written_answers(assignment, student_ids[:-_UNMARKED_STUDENT_COUNT])
    unmarked = format_count(len(student_ids[-_UNMARKED_STUDENT_COUNT:]), "student")
    click.echo(f"The written answers of {unmarked} are left for you to mark:")
    click.secho(f"  cd {shlex.quote(str(course.root))} && gdlab mark", bold=True)
    write_synthetic_worksheet(assignment, directory / _WORKSHEET_FILENAME)
    click.echo("Then fill in the class's Moodle worksheet:")
    click.secho(f"  gdlab export --roster {_WORKSHEET_FILENAME}", bold=True)

    _print_heading("gdlab export, feedback and report")
    export_grades(assignment, "csv", directory / "grades.csv")
    page_path = next(iter(write_feedback(assignment).pages.values()))
    click.echo(f"Grades:        {course.root / 'grades.csv'}")
    click.echo(f"Class report:  {write_report(assignment)}")
    click.echo(f"Feedback page: {page_path}")


def _print_heading(heading: str) -> None:
    click.secho(f"\n{heading}", fg="cyan")
