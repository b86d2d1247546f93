"""The result of fault localization: line numbers and a message, but never the repair."""

from dataclasses import dataclass, field
from html import escape
from typing import ClassVar

from ..display.html import render_box

MAX_LINES = 3
# The timeout for a search that executes lines too slowly to exhaust its `SearchBudget`.
SEARCH_TIMEOUT_SECONDS = 10
_ESTIMATE_NOTE = "This is only a guess, as no small change was found that makes it pass."
_CONTEXT_LINE_COUNT = 2  # The number of lines displayed above and below the highlighted lines.


@dataclass(frozen=True)
class FaultLocation:
    lines: list[int] = field(default_factory=list)  # 1-based line numbers in the answer's cell.
    kind: str = "repair"  # A key of `MESSAGE_TEMPLATES`.

    MESSAGE_TEMPLATES: ClassVar = {
        "repair": "A small change on {} makes this check pass.",
        "repairs": "Small changes on {} make this check pass.",
        "raises": "It fails on {}.",
        "overflows": "A number overflows on {}.",
        "helps": f"{_ESTIMATE_NOTE} One on {{}} makes more of its values right.",
        "nears": f"{_ESTIMATE_NOTE} One on {{}} brings a wrong value much nearer.",
    }

    @property
    def message(self) -> str:
        separator = " and " if self.kind == "repairs" else " or "
        line_list = separator.join(f"line {number}" for number in self.lines)
        return self.MESSAGE_TEMPLATES[self.kind].format(line_list) if self.lines else ""


@dataclass(frozen=True)
class HighlightedSource:
    """Displays the lines of `source` at `location`, below a check's result."""

    source: str
    location: FaultLocation
    colour: str

    def __repr__(self) -> str:
        rows = [f"{'→' if is_marked else ' '} {text}" for text, is_marked in self._list_rows()]
        return "\n".join([self.location.message, *rows])

    def _repr_html_(self) -> str:
        styles = {True: f"background:{self.colour}33;font-weight:600", False: "opacity:.7"}
        rows = "".join(
            f'<div style="{styles[is_marked]}">{"→" if is_marked else " "} {escape(text)}</div>'
            for text, is_marked in self._list_rows()
        )
        code = f'<pre style="margin:6px 0 0;padding:0;background:none">{rows}</pre>'
        return render_box(f"<b>{self.location.message}</b>{code}", self.colour)

    def _list_rows(self) -> list[tuple[str, bool]]:
        lines, numbers = self.source.rstrip().split("\n"), self.location.lines
        first = max(min(numbers) - _CONTEXT_LINE_COUNT, 1)
        last = min(max(numbers) + _CONTEXT_LINE_COUNT, len(lines))
        return [(f"{k:2}  {lines[k - 1]}", k in numbers) for k in range(first, last + 1)]
