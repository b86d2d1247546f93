"""The output of `progress` and `hand_in`: lines of text, and a row for each exercise."""

from dataclasses import dataclass, field
from html import escape
from pathlib import Path

from ..checks.card import STATUS_STYLES
from ..checks.result import CheckResult, Status
from ..context import get_context
from ..display.html import render_inline_code


@dataclass(frozen=True)
class ExerciseRow:
    name: str
    result: CheckResult
    note: str = ""

    @property
    def status_text(self) -> str:
        is_optional = not get_context().reference_data.manifest.exercises[self.name].points
        notes = self.result.mistake, "optional" if is_optional else "", self.note
        return STATUS_STYLES[self.result.status].label + "".join(
            f" ({text})" for text in notes if text
        )


@dataclass(frozen=True)
class ResultSummary:
    lines: list[str]
    rows: list[ExerciseRow] = field(default_factory=list)
    archive: Path | None = None  # The zip that `hand_in` wrote.

    def __repr__(self) -> str:
        rows = [
            f"  {STATUS_STYLES[row.result.status].symbol} {row.name}: {row.status_text}"
            for row in self.rows
        ]
        return "\n".join([*self.lines, *rows])

    def _repr_html_(self) -> str:
        first, *others = map(render_inline_code, self.lines)
        lines = "".join(f"<div>{line}</div>" for line in [f"<b>{first}</b>", *others])
        rows = "".join(map(_render_row, self.rows))
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.6">{lines}'
            f'<div style="columns:28em;margin-top:6px">{rows}</div></div>'
        )


def _render_row(row: ExerciseRow) -> str:
    symbol, _, colour = STATUS_STYLES[row.result.status]
    name, status_text = escape(row.name), escape(row.status_text)
    return f'<div><b style="color:{colour}">{symbol}</b> <code>{name}</code> {status_text}</div>'


def format_score(results: dict[str, CheckResult]) -> str:
    """Return the earned and the possible points of `results`, such as "3 of 5"."""
    exercises = get_context().reference_data.manifest.exercises
    earned = sum(exercises[name].points for name, result in results.items() if result.is_right)
    return f"{earned:g} of {sum(exercises[name].points for name in results):g}"


def describe_errors(results: dict[str, CheckResult]) -> list[str]:
    """Return a line for each error in `results`. The check may not show a saved answer's error."""
    return [
        " ".join([f"`{name}`, as saved:", result.message, *result.detail.splitlines()])
        for name, result in results.items()
        if result.status == Status.ERROR
    ]
