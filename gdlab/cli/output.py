"""Terminal output shared by the commands: lists and the progress spinner."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager

import click
lazy from rich.console import Console
lazy from rich.text import Text

lazy from gdlab_runtime.display.html import remove_control_characters

lazy from ..formatting import join_truncated


def show_spinner(label: str) -> AbstractContextManager[object]:
    """Show a spinner with `label` during a `with` block, if standard error is a terminal."""
    return Console(stderr=True).status(Text(label))


def print_list(title: str, lines: Iterable[str]) -> None:
    """Print `title` and the indented `lines`, or nothing if `lines` is empty.

    Control characters are removed, because `lines` may contain students' names and filenames.
    """
    if lines := list(lines):
        click.echo(title)
    for line in lines:
        click.echo("  " + remove_control_characters(line))


def print_reasons(title: str, reasons_by_student: dict[str, str]) -> None:
    """Print each distinct reason once, followed by the students to whom it applies."""
    groups = defaultdict(list)
    for student, reason in reasons_by_student.items():
        groups[reason].append(student)
    print_list(title, (f"{reason}: {join_truncated(names)}" for reason, names in groups.items()))
