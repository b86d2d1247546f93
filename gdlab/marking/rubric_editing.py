"""Computes the effect of a rubric edit on the rubric and on the manual grades that use it."""

from dataclasses import dataclass, replace

from ..formatting import format_count, format_points
from .actions import RequestRejectedError
from .repository import ManualGrade, ManualGradeRepository
from .rubric import Rubric, RubricItem


@dataclass(frozen=True)
class RubricEdit:
    rubric: Rubric
    changed_grades: dict[str, ManualGrade]  # The new values, by student id.
    change_counts: dict[str, int]  # Number of grades whose "points" and "comments" change.


def compute_rubric_edit(
    repository: ManualGradeRepository, old_item: RubricItem | None, new_item: RubricItem | None
) -> RubricEdit:
    """Return the result of replacing `old_item` with `new_item`, without storing it.

    Args:
        old_item: The item as the client loaded it, or None to add `new_item`.
        new_item: The replacement, or None to delete `old_item`.

    Raises:
        RequestRejectedError: `new_item` is invalid, or `old_item` is outdated or still in use.
    """
    rubric, grades = repository.load_rubric(), repository.load_grades()
    if new_item and not abs(new_item.points) <= rubric.max_points:
        limit = format_points(rubric.max_points)
        raise RequestRejectedError(f"A rubric line's points must be from -{limit} to {limit}.")
    if new_item and not new_item.text.strip():
        raise RequestRejectedError("A rubric line requires a text or a comment.")
    items = list(rubric.items)
    if old_item is None:
        items += [new_item] if new_item and new_item not in items else []
    elif old_item not in items:
        raise RequestRejectedError("Another marker changed this rubric line. Reopen the dialog.")
    elif new_item:
        items[items.index(old_item)] = replace(new_item, id=old_item.id)
    elif use_count := sum(old_item.id in grade.decision.item_ids for grade in grades.values()):
        raise RequestRejectedError(
            f"This line is ticked in {format_count(use_count, 'mark')}. Untick it there first."
        )
    else:
        items.remove(old_item)
    rubric = replace(rubric, items=items)
    changed_grades, change_counts = {}, {"points": 0, "comments": 0}
    for student_id, old_grade in grades.items():
        if (new_grade := old_grade.apply_rubric(rubric)) != old_grade:
            changed_grades[student_id] = new_grade
            change_counts["points"] += new_grade.points != old_grade.points
            change_counts["comments"] += new_grade.comment != old_grade.comment
    return RubricEdit(rubric, changed_grades, change_counts)
