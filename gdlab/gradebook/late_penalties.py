"""Applies nbgrader's late policy, whose result depends on due dates, extensions and grades."""

from collections import defaultdict

from nbgrader.api import Grade
from nbgrader.preprocessors import AssignLatePenalties
from sqlalchemy import func, select, update

from .session import GradebookSession
from .tables import assignments, grades, gradings, submissions, submitted_notebooks


def apply_late_penalties(session: GradebookSession) -> None:
    """Recompute the late penalties, and store those that changed."""
    penalties = _compute_penalties(session)
    stored_gradings = session.load_gradings(gradings.c.penalties)
    with session.engine.begin() as db:
        for student_id, row in stored_gradings.items():
            old_penalties, new_penalties = row.penalties or {}, penalties.get(student_id, {})
            # A manually set penalty is kept until the policy's result changes.
            if old_penalties == new_penalties:
                continue
            for notebook_id in old_penalties | new_penalties:
                statement = update(submitted_notebooks).filter_by(id=notebook_id)
                db.execute(statement, {"late_submission_penalty": new_penalties.get(notebook_id)})
            key = {"assignment": session.assignment.name, "student_id": student_id}
            db.execute(update(gradings).filter_by(**key), {"penalties": new_penalties})


def _compute_penalties(session: GradebookSession) -> dict[str, dict[str, float]]:
    """Return the penalties of late submissions, by student id and submitted notebook id."""
    preprocessor = AssignLatePenalties(config=session.assignment.course.config)
    preprocessor.init_plugin()
    query = (
        select(
            submissions.c.student_id,
            submissions.c.timestamp,
            submissions.c.extension,
            assignments.c.duedate,
            submitted_notebooks.c.id,
            func.sum(Grade.score).label("score"),
        )
        .select_from(grades.join(submitted_notebooks).join(submissions).join(assignments))
        .where(assignments.c.name == session.assignment.name)
        .where(submissions.c.timestamp > assignments.c.duedate)
        .group_by(submissions.c.id, assignments.c.id, submitted_notebooks.c.id)
    )
    penalties: dict[str, dict[str, float]] = defaultdict(dict)
    with session.engine.connect() as db:
        for row in db.execute(query).all():
            due_date = row.duedate + row.extension if row.extension else row.duedate
            seconds_late = (row.timestamp - due_date).total_seconds()
            if seconds_late <= 0:
                continue
            penalty = preprocessor.plugin_inst.late_submission_penalty(
                row.student_id, row.score, seconds_late
            )
            if penalty is not None:
                penalties[row.student_id][row.id] = min(max(penalty, 0), row.score)
    return penalties
