"""Copies marking decisions and flags to another student id, when two ids are merged."""

import re

from sqlalchemy import Connection, Table, delete, insert, inspect, select

from .marking_tables import decisions, flags

type RowKey = dict[str, str]  # The values of `assignment`, `exercise` and `student_id`.


def has_marking_tables(db: Connection) -> bool:
    """Return whether the marking tables exist. The first `gdlab mark` creates them."""
    return inspect(db).has_table(decisions.name)


def remove_comment(merged_comment: str, comment: str) -> str:
    """Return `merged_comment` without `comment`, which must match complete paragraphs."""
    pattern = rf"(?:\A|\n\n)\s*{re.escape(comment.strip())}\s*(?:\n\n|\Z)"
    return re.sub(pattern, "\n\n", merged_comment, count=1).strip()


def copy_flag(db: Connection, key: RowKey, student_id: str) -> None:
    """If the answer at `key` is flagged, also flag the answer of `student_id`."""
    if db.execute(select(flags).filter_by(**key)).first():
        _replace_row(db, flags, key | {"student_id": student_id}, {})


def copy_decision(
    db: Connection, key: RowKey, student_id: str, expected: tuple[float | None, str], comment: str
) -> None:
    """Copy the decision at `key` to `student_id`.

    Args:
        expected: The current points and comment at `key`. A decision that produced other values
            is outdated, and is not copied.
        comment: The merged comment of `student_id`, which includes the decision's comment.
    """
    row = db.execute(select(decisions).filter_by(**key)).first()
    if row is None or (row.points, row.comment) != expected:
        return
    # The text that `comment` adds to `row.comment` is appended to the decision's note, so that
    # editing the rubric does not remove that text.
    extra_comment = remove_comment(comment, row.comment)
    decision = row.decision | {"note": f"{row.decision['note']}\n\n{extra_comment}".strip()}
    values = row._asdict() | {"comment": comment, "decision": decision}
    _replace_row(db, decisions, key | {"student_id": student_id}, values)


def _replace_row(db: Connection, table: Table, key: RowKey, values: dict) -> None:
    db.execute(delete(table).filter_by(**key))
    db.execute(insert(table), values | key)
