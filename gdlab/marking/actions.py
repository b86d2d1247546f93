"""What a marker does to answers. Each action is checked against what their page showed."""

from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import insert, select

from ..exceptions import CourseError
from ..formatting import format_points
from ..gradebook import marking_tables as own
from .answer_cache import AnswerCache
from .repository import NO_MARK, ManualGrade, ManualGradeRepository, under
from .rubric import Decision


class Refused(CourseError):
    """Nothing of the action was stored."""


@dataclass(frozen=True)
class Action:
    id: str  # Chosen by the page, which sends an action again until it has a reply.
    kind: str  # mark, undo, flag, unflag or settle
    exercise: str
    marker: str
    seen: dict[str, list[str]]  # By student: the versions of the answer and of the mark.
    decision: Decision = field(default_factory=Decision)
    points: float | None = None  # What the page said that the decision comes to.
    undoes: str = ""

    @classmethod
    def sent(cls, data: dict[str, Any]) -> Action:
        return cls(**{**data, "decision": Decision(**data.get("decision", {}))})


def carry_out(action: Action, roll: AnswerCache, ledger: ManualGradeRepository) -> None:
    """Once, however often it is sent. For `settle`, this only checks and records it."""
    key = {"assignment": roll.assignment.name, "id": action.id}
    if ledger.db.execute(select(own.actions.c.id).filter_by(**key)).first():
        return
    if not action.seen:
        raise Refused("It names no answer.")
    before = dict.fromkeys(action.seen, NO_MARK) | ledger.marks(action.seen)
    if action.kind in ("flag", "unflag"):
        ledger.flag(action.seen, raised=action.kind == "flag")
    else:
        _require_unchanged(action, roll, before)
        if action.kind == "mark":
            ledger.write(dict.fromkeys(action.seen, _new_mark(action, ledger)))
        elif action.kind == "undo":
            ledger.write(_earlier_marks(action, roll, ledger))
        elif action.kind != "settle":
            raise Refused(f"There is no action {action.kind!r}.")
    row = {
        **vars(action),
        **key,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "before": {student: asdict(mark) for student, mark in before.items()},
    }
    ledger.db.execute(insert(own.actions), row)


def _require_unchanged(action: Action, roll: AnswerCache, marks: dict[str, ManualGrade]) -> None:
    for student, (answer_version, mark_version) in action.seen.items():
        if student in roll.outdated:
            raise Refused("The hand-in or the course changed meanwhile. Run `gdlab grade` first.")
        if student not in roll.answers:
            raise Refused("The student is no longer in the class.")
        if roll.answers[student][action.exercise].version != answer_version:
            raise Refused("The answer, or its grading, changed after it was shown.")
        if (mark := marks[student]).version != mark_version:
            who = f" by {mark.marker}" if mark.marker else ""
            now = "no points" if mark.points is None else format_points(mark.points)
            raise Refused(f"Its mark changed meanwhile: it now has {now}{who}.")


def _new_mark(action: Action, ledger: ManualGradeRepository) -> ManualGrade:
    decision, rubric = action.decision, ledger.rubric()
    if decision.points is not None and not 0 <= decision.points <= rubric.max_points:
        raise Refused(f"The points must be from 0 to {format_points(rubric.max_points)}.")
    if not set(decision.lines) <= {line.id for line in rubric.lines}:
        raise Refused("A line that it uses has left the rubric.")
    decision = replace(decision, note=decision.note.encode(errors="replace").decode().strip())
    mark = under(rubric, ManualGrade(decision=decision, marker=action.marker, action=action.id))
    if not _agree(mark.points, action.points):
        raise Refused("The rubric's points changed after it was shown.")
    if decision.lines:
        ledger.keep(rubric)
    return mark


def _agree(points: float | None, shown: float | None) -> bool:
    if points is None or shown is None:
        return points == shown
    return abs(points - shown) < 0.001  # Python and JavaScript round a half differently.


def _earlier_marks(
    action: Action, roll: AnswerCache, ledger: ManualGradeRepository
) -> dict[str, ManualGrade]:
    key = {"assignment": roll.assignment.name, "id": action.undoes}
    stored = ledger.db.scalar(select(own.actions.c.before).filter_by(**key))
    if stored is None or stored.keys() != action.seen.keys():
        raise Refused("The mark that it would undo was not stored.")
    rubric = ledger.rubric()
    known = {line.id for line in rubric.lines}
    marks = {student: ManualGrade.stored(data) for student, data in stored.items()}
    for student, mark in marks.items():
        if mark.unconfirmed and not roll.answers[student][action.exercise].history.marked:
            raise Refused("It was graded again since, so the earlier answer's mark cannot return.")
        if not known.issuperset(mark.decision.lines):
            raise Refused("The earlier mark used a line that has left the rubric.")
    return {student: under(rubric, mark) for student, mark in marks.items()}
