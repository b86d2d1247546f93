"""The tables of `gdlab mark`. Grades are computed from nbgrader's tables, never from these."""

from sqlalchemy import JSON, Column, Engine, Float, Integer, MetaData, String, Table, Text, select

from ..exceptions import CourseError

FORMAT_VERSION = 1
_metadata = MetaData()


def _make_key_columns(*names: str) -> list[Column]:
    return [Column(name, String(128), primary_key=True) for name in ("assignment", *names)]


formats = Table("gdlab_marking_format", _metadata, Column("format", Integer, primary_key=True))

# A rubric is stored when it is first used or edited. Until then it is parsed from the guide.
rubrics = Table(
    "gdlab_rubric",
    _metadata,
    *_make_key_columns("exercise"),
    Column("guide", Text, nullable=False),  # The marking guide that the rubric was parsed from.
    Column("lines", JSON, nullable=False),  # A list of `RubricItem`.
)

# The decision that produced a manual grade. It is valid only while `points` and `comment` equal
# the values in nbgrader's tables.
decisions = Table(
    "gdlab_decision",
    _metadata,
    *_make_key_columns("exercise", "student_id"),
    Column("points", Float),
    Column("comment", Text, nullable=False),
    Column("decision", JSON, nullable=False),  # A `MarkingDecision`.
    Column("marker", Text, nullable=False),
    Column("action", String(128), nullable=False),
)

flags = Table("gdlab_flag", _metadata, *_make_key_columns("exercise", "student_id"))

# The log of applied actions, for idempotency and undo.
actions = Table(
    "gdlab_action",
    _metadata,
    *_make_key_columns("id"),
    Column("exercise", String(128), nullable=False),
    Column("kind", String(16), nullable=False),
    Column("marker", Text, nullable=False),
    Column("time", String(32), nullable=False),  # UTC, in ISO 8601.
    Column("before", JSON, nullable=False),  # The previous `ManualGrade`, by student id.
)


def create_marking_tables(engine: Engine) -> None:
    """Create the missing marking tables. Raise `CourseError` if the stored format is newer."""
    with engine.begin() as db:
        formats.create(db, checkfirst=True)
        stored_version = db.scalar(select(formats.c.format))
        if stored_version is not None and stored_version > FORMAT_VERSION:
            raise CourseError(
                f"A newer gdlab wrote this gradebook's marking tables (format {stored_version}; "
                f"this version reads up to {FORMAT_VERSION}). Upgrade gdlab."
            )
        _metadata.create_all(db)
        if stored_version is None:
            db.execute(formats.insert(), {"format": FORMAT_VERSION})
