"""Parses a free-form marking guide into rubric items and remaining text."""

import re
from fractions import Fraction

from .rubric import RubricItem

_VALUE = r"(?P<value>[-+−]?(?:\d+/[1-9]\d*|\d*[.,]\d+|\d+|[½¼¾]))"
_UNIT = r"\s*(?:points?|pts?|marks?)\b"
_BULLET = re.compile(r"\s*(?:[-*+•]|\d+[.)]|\(?[a-z]\))\s+")
# Notations for an entry's points. The first valid match is used, and is removed from the text.
_POINTS_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"^[(\[]{_VALUE}(?:{_UNIT})?[)\]]\s*:?",  # (1 pt) the rate
        rf"^{_VALUE}(?:{_UNIT}\.?)?\s*(?::|[-–—]\s|for\s|(?=if\s))",  # 0.5: the rate
        rf"^{_VALUE}{_UNIT}",  # 1 point the rate
        rf"\s[(\[]{_VALUE}(?:{_UNIT})?[)\]]\.?$",  # the rate (0.5)
        rf"(?::|\s[-–—])\s+{_VALUE}{_UNIT}\.?$",  # the rate: 1 point
        rf"(?=(?:^|\s){_VALUE}{_UNIT})",  # Give 1 point for the rate
        rf"(?=^(?:give|award|deduct|subtract)\s{_VALUE}\s(?:for|if)\s)",  # Give 0.5 for the rate
    )
]
_DEDUCTION = re.compile(r"(?i)\b(?:deduct|subtract|minus|lose|take off|remove)\s+[\d.½¼¾]")
_TO_ASCII_NUMBER = str.maketrans({"½": "1/2", "¼": "1/4", "¾": "3/4", ",": ".", "−": "-"})


def parse_guide(guide: str, max_points: float) -> tuple[list[RubricItem], str]:
    """Return the rubric items in `guide`, and the text of the entries that specify no points."""
    criteria: list[tuple[str, float]] = []
    remarks = []
    for entry in _split_entries(guide):
        text = _strip_bullet(entry)
        clauses = re.split(r"(?<=[;.,])\s+", text)
        clause_criteria = [_parse_criterion(clause, max_points) for clause in clauses]
        if all(clause_criteria):
            criteria += filter(None, clause_criteria)
        elif criterion := _parse_criterion(text, max_points):
            criteria.append(criterion)
        else:
            remarks.append(entry)
    bullets = [entry for entry in remarks if _BULLET.match(entry)]
    if bullets and not criteria:  # Without explicit points, divide `max_points` equally.
        criteria = [(_strip_bullet(entry), max_points / len(bullets)) for entry in bullets]
        remarks = [entry for entry in remarks if entry not in bullets]
    items = [
        RubricItem(f"guide-{number}", text, points, is_required=points > 0)
        for number, (text, points) in enumerate(criteria, 1)
    ]
    return items, "\n\n".join(remarks)


def _split_entries(guide: str) -> list[str]:
    """Return the non-blank lines of `guide`, with indented continuation lines joined."""
    entries: list[str] = []
    for line in filter(str.strip, guide.splitlines()):
        has_points = any(pattern.match(line.strip()) for pattern in _POINTS_PATTERNS)
        if entries and line[0].isspace() and not (_BULLET.match(line) or has_points):
            entries[-1] += f" {line.strip()}"
        else:
            entries.append(line.strip())
    return entries


def _strip_bullet(entry: str) -> str:
    bullet = _BULLET.match(entry)
    text = entry[bullet.end() :] if bullet else entry
    return re.sub(r"^\*\*(.*?)\*\*", r"\1", text)


def _parse_criterion(text: str, max_points: float) -> tuple[str, float] | None:
    """Split `text` into a description and points. Return None if it has no points in range."""
    for pattern in _POINTS_PATTERNS:
        if match := pattern.search(text):
            points = float(Fraction(match["value"].translate(_TO_ASCII_NUMBER)))
            description = (text[: match.start()] + text[match.end() :]).strip(" ;,")
            if description and abs(points) <= max_points:
                return description, -abs(points) if _DEDUCTION.search(text) else points
    return None
