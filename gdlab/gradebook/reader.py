"""Loads results: automatic outcomes combined with manual grades, comments and late penalties."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from sqlalchemy import Connection, Row, Table, Text, cast, func, select

from gdlab_runtime.checks.result import Status

from ..course.assignment import Assignment
from ..course.source import Exercise
from ..results import AnswerOutcome, ExerciseResult, StudentResult
from ..submissions.files import compute_submission_digest
from ..submissions.history import has_identity_conflict, load_history
from . import schemas, tables
from .late_penalties import apply_late_penalties
from .session import GradebookSession
from .tables import assignments, submissions, submitted_notebooks


def load_results(
    assignment: Assignment,
    student_ids: Collection[str] | None = None,
    digests: dict[str, str] | None = None,
) -> list[StudentResult]:
    """Return the students' results, sorted by id. An outdated grading is reported as not graded.

    Args:
        student_ids: None selects all students with a submission.
        digests: Submission digests that the caller already computed, by student id.
    """
    with assignment.course.lock(), GradebookSession(assignment) as session:
        apply_late_penalties(session)
        columns = tables.gradings.c
        # These columns are large, so they are selected as text and decoded on demand.
        text_columns = (cast(columns[name], Text).label(name) for name in ("outcomes", "versions"))
        gradings = session.load_gradings(
            columns.files, columns.rules, columns.problems, columns.notes, *text_columns
        )
        with session.engine.connect() as db:
            names = load_student_names(db)
            submission_rows = _load_submissions(db, assignment.name)
            grades = _load_manual_rows(db, assignment.name, tables.grades)
            comments = _load_manual_rows(db, assignment.name, tables.comments)

        results = []
        student_ids = assignment.list_student_ids() if student_ids is None else set(student_ids)
        for student_id in sorted(student_ids):
            name = resolve_student_name(assignment, student_id, names.get(student_id, ""))
            if reason := _get_regrade_reason(assignment, gradings.get(student_id), digests or {}):
                results.append(_build_ungraded_result(assignment, student_id, name, reason))
                continue
            grading, submission = gradings.pop(student_id), submission_rows[student_id]
            outcomes = schemas.OUTCOMES.parse_text(grading.outcomes)
            versions = schemas.VERSIONS.parse_text(grading.versions) if grades[student_id] else {}
            exercises = {
                key: _build_exercise_result(
                    exercise,
                    outcomes[key].apply_hold(),
                    grades[student_id].get(exercise.grade_cell_id),
                    comments[student_id].get(key),
                    has_changed=key in versions and versions[key].manually_graded_key is not None,
                )
                for key, exercise in assignment.source.exercises.items()
            }
            holds = [result.hold for result in exercises.values() if result.hold and result.is_held]
            problems = [*dict.fromkeys(hold.cause for hold in holds), *grading.problems]
            penalty, timestamp = submission.penalty or 0.0, submission.timestamp
            results.append(
                StudentResult(
                    student_id, name, exercises, penalty, timestamp, problems, grading.notes
                )
            )
        return results


def resolve_student_name(assignment: Assignment, student_id: str, stored_name: str) -> str:
    """Return `stored_name`, or else the name in the student's latest platform submission.

    nbgrader stores one name per id, but an id can denote different people in two assignments.
    """
    if stored_name and not has_identity_conflict(assignment, student_id):
        return stored_name
    attempt = load_history(assignment, student_id).latest_platform_attempt
    return attempt.name if attempt else ""


def load_student_names(db: Connection) -> dict[str, str]:
    """Return the full names that the gradebook stores, by student id."""
    rows = db.execute(select(tables.students))
    return {row.id: " ".join(filter(None, [row.first_name, row.last_name])) for row in rows}


def _get_regrade_reason(
    assignment: Assignment, grading: Row | None, digests: dict[str, str]
) -> str:
    """Return why `grading` is missing or outdated, or "" if it is current."""
    if grading is None:
        return "not graded yet"
    if grading.rules != assignment.grading_digest:
        return "the exercises changed since this was graded"
    student_id = grading.student_id
    digest = digests.get(student_id) or compute_submission_digest(assignment, student_id)
    return "" if grading.files == digest else "the submission changed since it was graded"


def _build_ungraded_result(
    assignment: Assignment, student_id: str, student_name: str, reason: str
) -> StudentResult:
    exercises = {
        name: _build_exercise_result(exercise, AnswerOutcome(Status.NOT_GRADED))
        for name, exercise in assignment.source.exercises.items()
    }
    problems = [f"{reason}: run `gdlab grade`"]
    return StudentResult(student_id, student_name, exercises, problems=problems)


def _build_exercise_result(
    exercise: Exercise,
    outcome: AnswerOutcome,
    grade: Row | None = None,
    comment: Row | None = None,
    has_changed: bool = False,
) -> ExerciseResult:
    """Combine `outcome` with the manual `grade` and `comment`.

    Args:
        has_changed: The answer or its automatic score changed after `grade` was given.
    """
    status, points = outcome.status, outcome.get_points(exercise.points)
    has_manual_score = needs_review = False
    if grade is not None and grade.manual_score is not None:
        # Saving the grade again in formgrader clears `needs_manual_grade`, which ends the review.
        has_manual_score, needs_review = True, has_changed and bool(grade.needs_manual_grade)
        points = grade.manual_score
        if needs_review:
            status, points = Status.NOT_GRADED, None
        elif exercise.is_written or status == Status.NOT_GRADED:
            status = Status.RIGHT if grade.manual_score >= exercise.points else Status.WRONG
    if grade is not None and points is not None:
        points += grade.extra_credit or 0
    is_unmarked = (
        exercise.is_written and bool(outcome.answer) and points is None and not outcome.is_held
    )
    if has_manual_score and outcome.is_held:  # A manual score also settles a hold.
        outcome = replace(outcome, is_settled=True, message="")
    return ExerciseResult(
        **{**vars(outcome), "status": status},
        name=exercise.name,
        notebook_name=exercise.notebook_name,
        is_written=exercise.is_written,
        max_points=exercise.points,
        points=points,
        comment=comment.manual_comment if comment else "",
        marked_by_hand=has_manual_score and not needs_review,
        awaits_marking=is_unmarked or needs_review,
    )


def _load_submissions(db: Connection, assignment_name: str) -> dict[str, Row]:
    """Return each submission's `timestamp` and total `penalty`, by student id."""
    penalty = func.sum(submitted_notebooks.c.late_submission_penalty).label("penalty")
    query = (
        select(submissions.c.student_id, submissions.c.timestamp, penalty)
        .select_from(submitted_notebooks.join(submissions).join(assignments))
        .where(assignments.c.name == assignment_name)
        .group_by(submissions.c.id)
    )
    return {row.student_id: row for row in db.execute(query)}


def _load_manual_rows(
    db: Connection, assignment_name: str, table: Table
) -> dict[str, dict[str, Row]]:
    """Return the rows of `table` that have a manual value, by student id and cell name."""
    query = tables.select_manual_rows(table, submissions.c.student_id, tables.cells.c.name, table)
    rows: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in db.execute(query.where(assignments.c.name == assignment_name)):
        rows[row.student_id][row.name] = row
    return rows
