"""The output of `gdlab grade`: a progress bar, a table of points, and a list of warnings."""

from collections.abc import Iterator
from concurrent.futures import Future
from statistics import median

from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from gdlab_runtime.checks.result import Status
from gdlab_runtime.display.html import remove_control_characters

from ..course.assignment import Assignment
from ..formatting import format_student, summarize_holds
from ..gradebook import load_results
from ..gradebook.grade_status import get_grade_status
from ..grading import grade_assignment
from ..results import StudentResult

_MAX_STUDENTS = 20  # A larger class is summarized by notebook.


def grade_and_print_summary(
    assignment: Assignment, job_count: int | None = None, force: bool = False
) -> None:
    """Grade `assignment` and print the results. With `force`, regrade unchanged submissions."""
    # Markup is disabled because the output contains students' ids and filenames.
    console = Console(markup=False, highlight=False, emoji=False)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task_id = bar.add_task("Looking for changes", total=None)

        def track_progress(futures: Iterator[Future], total: int, label: str) -> Iterator[Future]:
            bar.reset(task_id, total=total, description=label)
            for future in futures:
                yield future
                bar.advance(task_id)

        summary = grade_assignment(assignment, job_count, force, progress=track_progress)
        results = load_results(assignment, digests=summary.submission_digests)
    if not results:
        console.print(f"{assignment.name} has no submissions yet.", soft_wrap=True)
        return
    build_table = _build_notebook_table if len(results) > _MAX_STUDENTS else _build_student_table
    console.print(build_table(results))
    unchanged_count = len(results) - len(summary.graded_ids) - len(summary.errors)
    graded_count = len(summary.graded_ids)
    lines = [f"Graded {graded_count}, unchanged {unchanged_count}. Log: {summary.log_path.name}"]
    lines += [summary.sandbox_description] if summary.sandbox_description else []
    if warnings := list(_generate_warnings(assignment, results)):
        lines += ["", "Needs attention:", *(f"  {warning}" for warning in warnings)]
    console.print("\n".join(map(remove_control_characters, lines)), soft_wrap=True)
    summary.raise_failures()


def _build_student_table(results: list[StudentResult]) -> Table:
    points_heading = f"Points of {results[0].max_points:g}"
    table = _create_table("Student", points_heading, "Right", "To mark", "Not graded")
    for student in results:
        exercises = student.exercises.values()
        ungraded = [result for result in exercises if result.points is None]
        table.add_row(
            remove_control_characters(f"{student.id} {student.name}".strip()),
            f"{student.points:g}",
            str(sum(result.status == Status.RIGHT for result in exercises)),
            str(sum(result.awaits_marking for result in exercises) or ""),
            str(sum(not result.awaits_marking for result in ungraded) or ""),
        )
    return table


def _build_notebook_table(results: list[StudentResult]) -> Table:
    table = _create_table(f"{len(results)} students", "Points", "Lowest", "Median", "Highest")
    exercises = results[0].exercises.values()
    for notebook_name in dict.fromkeys(result.notebook_name for result in exercises):
        selected = [result for result in exercises if result.notebook_name == notebook_name]
        rows = [[student.exercises[each.name].points for each in selected] for student in results]
        totals = [sum(filter(None, row)) for row in rows if set(row) != {None}] or [0]
        max_points = sum(result.max_points for result in selected)
        values = max_points, min(totals), median(totals), max(totals)
        table.add_row(notebook_name, *(f"{value:g}" for value in values))
    return table


def _create_table(label_heading: str, *numeric_headings: str) -> Table:
    table = Table(label_heading, box=None, pad_edge=False)
    for heading in numeric_headings:
        table.add_column(heading, justify="right")
    return table


def _generate_warnings(assignment: Assignment, results: list[StudentResult]) -> Iterator[str]:
    format_command = assignment.format_command
    if hold_lines := summarize_holds(results):
        yield from hold_lines
        yield f"{format_command('settle ID')} (or `--all`) accepts held exercises' current points."
        yield f"{format_command('mark')} shows them, and lets you enter points manually."
    for student in results:
        status = get_grade_status(assignment, student)
        hold_causes = {result.hold.cause for result in student.exercises.values() if result.hold}
        problems = [problem for problem in student.problems if problem not in hold_causes]
        if student.is_final and not status.is_final:
            problems.append(status.blocking_reason)
        yield from (f"{format_student(student)}: {line}" for line in problems + status.warnings)
    for name, exercise in assignment.source.exercises.items():
        missing_count = sum(student.exercises[name].has_no_cell for student in results)
        if exercise.points and 2 * missing_count > len(results):
            yield (
                f"{missing_count} submission(s) have no cell for `{name}`, and so get 0 of its "
                f"{exercise.points:g}. If you added it since, give it 0 points or ask for new ones."
            )
    exercises = [result for student in results for result in student.exercises.values()]
    if count := sum(result.awaits_marking for result in exercises):
        yield f"{count} answer(s) await a mark or its review: run {format_command('mark')}."
    if count := sum(bool(student.notes) for student in results):
        yield f"{count} submission(s) had renamed or extra files: see {format_command('report')}."
