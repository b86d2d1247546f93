"""Renders a check's result for the notebook, as HTML and as plain text."""

from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from ..display.html import render_box, render_inline_code
from ..plugin import get_plugin
from .comparison import parse_observation
from .difference import find_first_difference
from .reference import ExerciseReference
from .result import CheckResult, Status
from .schema import Observation


class StatusStyle(NamedTuple):
    symbol: str
    label: str
    colour: str


# The colours are legible on light and dark themes. The text inherits the page's colour.
STATUS_STYLES: dict[Status, StatusStyle] = {
    Status.RIGHT: StatusStyle("✓", "right", "#009e73"),
    Status.WRONG: StatusStyle("✗", "not right yet", "#d55e00"),
    Status.ERROR: StatusStyle("✗", "fails to run", "#d55e00"),
    Status.TIMEOUT: StatusStyle("✗", "does not finish", "#d55e00"),
    Status.UNANSWERED: StatusStyle("○", "not written yet", "#888888"),
}
_MAX_OUTPUT_LINES = 10


@dataclass(frozen=True)
class ResultCard:
    reference: ExerciseReference
    result: CheckResult
    observation: Observation

    def __repr__(self) -> str:
        sections = self._format_title(), self.result.message, *self._list_text_blocks()
        return "\n".join(filter(None, sections))

    def _repr_html_(self) -> str:
        html = f"<b>{render_inline_code(self._format_title())}</b>"
        if self.result.message:
            html += f'<div style="margin-top:4px">{render_inline_code(self.result.message)}</div>'
        for block in filter(None, self._list_text_blocks()):
            html += (
                '<pre style="margin:6px 0 0;padding:0;background:none;white-space:pre-wrap;'
                f'word-break:normal">{escape(block)}</pre>'
            )
        colour = STATUS_STYLES[self.result.status].colour
        return render_box(html, colour, side_content=self._render_plot())

    def _format_title(self) -> str:
        style, name = STATUS_STYLES[self.result.status], self.reference.name
        suffix = self.result.mistake or self.result.variant
        return f"{style.symbol} `{name}`: {style.label}" + (f" ({suffix})" if suffix else "")

    def _list_text_blocks(self) -> list[str]:
        """Return the result's detail and the answer's printed output. Either may be empty."""
        detail = "" if self.result.status == Status.UNANSWERED else self.result.detail
        lines = self.observation.get("printed", "").splitlines()
        if len(lines) > _MAX_OUTPUT_LINES:
            lines = [*lines[:_MAX_OUTPUT_LINES], "..."]
        return [detail, "\n".join(["It printed:", *lines]) if lines else ""]

    def _render_plot(self) -> str:
        plugin, reference = get_plugin(), self.reference
        if self.result.status not in (Status.RIGHT, Status.WRONG):
            return ""
        if not plugin.is_solver(reference):
            return ""
        runs = parse_observation(self.observation, reference.cases).runs
        return plugin.render_plot(reference, runs, find_first_difference(reference, runs))
