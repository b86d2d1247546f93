"""The commands that make a course and its student version."""

from pathlib import Path

import click

from .options import assignment_option, for_each
from .printing import working

_NAMED = 8  # Of the changed files that a release has replaced.


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def init(folder: Path) -> None:
    """Make a ready course folder, with its student version."""
    with working("Making the course"):
        from ..release.new_course import init_course

        first, *others = (
            f"{assignment_name.name}.zip" for assignment_name in init_course(folder).all_assignments
        )
    click.echo(f"The course is in {folder}. Hand out {folder / 'release' / first}.")
    for name in others:
        click.echo(f"A further assignment is ready too: {folder / 'release' / name}.")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), default="demo")
@click.option(
    "--students",
    type=click.IntRange(min=1),
    default=12,
    show_default=True,
    metavar="N",
    help="The size of the class.",
)
def demo(folder: Path, students: int) -> None:
    """Show a week with a made-up class, in FOLDER (default: demo)."""
    from .demo import show_week

    show_week(folder, students)


@click.command()
@click.argument("name")
def new(name: str) -> None:
    """Add an assignment of one small notebook, to write your own in.

    `gdlab new gdlab-advanced` adds parts 7 to 9 instead, ready to hand out.
    """
    from ..course.assignment import Assignment
    from ..course.discovery import ADVANCED_ASSIGNMENT
    from ..release.bundled import add_bundled_assignment
    from ..release.new_assignment import create_assignment

    assignment = Assignment.find_all()[0]
    if name == ADVANCED_ASSIGNMENT:
        with working(f"Adding {name}"):
            archive = add_bundled_assignment(assignment, name)
        click.echo(f"Hand out {archive}.")
        return
    notebook, key = create_assignment(assignment, name)
    click.echo(f"Write your exercises in {notebook}, each with a key file like {key}.")
    click.echo("Then run `gdlab release`.")


@click.command()
@click.option("--solutions", is_flag=True, help="Write the corrected notebooks instead.")
@assignment_option
def release(solutions: bool, assignment_name: str | None) -> None:
    """Write each assignment's student version, and a zip of it to hand out."""
    from ..course.assignment import Assignment, filter_active_assignments
    from ..release import build
    from ..roster.notebook_moves import apply_notebook_moves

    def write(assignment: Assignment) -> None:
        if solutions:
            with working(f"Writing the solutions of {assignment.name}"):
                archive = build.release_solutions(assignment, _tell_of_kept)
            click.echo(f"Publish {archive} after the deadline.")
            return
        changes = build.describe_changes(assignment)
        with working(f"Releasing {assignment.name}"):
            archive = build.release_assignment(assignment, _tell_of_kept)
        changes += apply_notebook_moves(assignment)
        click.echo("\n".join([*changes, f"Hand out {archive}."]))
        if changes and assignment.list_student_ids():
            click.echo("Work is in already: run `gdlab grade`.")

    assignments = Assignment.find_all(assignment_name)
    # Written solutions count as published, and the search for leaks no longer guards them.
    for_each(filter_active_assignments(assignments) if solutions else assignments, write)


def _tell_of_kept(files: list[Path], folder: Path) -> None:
    names = ", ".join(map(str, files[:_NAMED]))
    if len(files) > _NAMED:
        names += f" and {len(files) - _NAMED} more"
    click.echo(
        f"Not on record as gdlab's, so left out of this release and kept in {folder}: {names}. "
        "What students should get belongs in source/, outside gdlab_helpers: in a notebook, in "
        "README.md, or in a module of your own."
    )


COMMANDS = [init, demo, new, release]
