"""Rubrics, and the points and comment that result from a marker's decision.

static/rubric.js implements the same calculation, so that the page does not wait for the server.
A manual grade is stored only if both implementations compute the same points.
"""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from .serialization import schema


@schema
@dataclass(frozen=True)
class RubricItem:
    """One criterion of a rubric. Stored in `gdlab_rubric.lines`."""

    id: str
    text: str  # Visible to markers only.
    points: float  # Negative for a deduction; 0 for a reusable comment.
    comment: str = ""  # Visible to the student.
    # If true, `comment` is given when the item is not selected, instead of when it is.
    is_required: Annotated[bool, Field(alias="expected")] = False


@schema
@dataclass(frozen=True)
class MarkingDecision:
    """A marker's input for one answer. Stored in `gdlab_decision.decision`."""

    item_ids: Annotated[list[str], Field(alias="lines")] = field(default_factory=list)
    points: float | None = None  # Overrides the sum of the selected items.
    note: str = ""  # A comment specific to this answer.


@dataclass(frozen=True)
class Rubric:
    items: list[RubricItem]
    max_points: float
    guide: str  # The marking guide from which `items` were first parsed.

    def has_items(self, item_ids: list[str]) -> bool:
        return {item.id for item in self.items}.issuperset(item_ids)

    def compute_points(self, decision: MarkingDecision) -> float | None:
        """Return the points for `decision`, or None if it has only a note."""
        if decision.points is not None or not decision.item_ids:
            return decision.points
        item_points = [item.points for item in self.items]
        has_only_deductions = min(item_points) < 0 and max(item_points) <= 0
        total = self.max_points if has_only_deductions else 0.0
        total += sum(item.points for item in self.items if item.id in decision.item_ids)
        return round(min(max(total, 0.0), self.max_points), 4)

    def build_comment(self, decision: MarkingDecision) -> str:
        """Return the comments of the items that apply to `decision`, followed by its note."""
        points = self.compute_points(decision)
        # Partial points with no selected item do not identify which required items are missing.
        has_scored_item = any(item.points and item.id in decision.item_ids for item in self.items)
        reports_missing = points != self.max_points and (points == 0 or has_scored_item)
        comments = []
        for item in self.items:
            is_selected = item.id in decision.item_ids
            if (reports_missing and not is_selected) if item.is_required else is_selected:
                comments.append(item.comment)
        return "\n\n".join(filter(None, [*comments, decision.note]))
