"""Settles held exercises: their automatic results count despite the hold."""

from collections.abc import Collection
from dataclasses import replace

from ..course.assignment import Assignment
from ..exceptions import CourseError
from ..feedback_files import discard_feedback
from ..results import SubmissionGrading
from .reader import load_results
from .session import GradebookSession
from .writer import find_grading, save_grading


def settle_holds(
    assignment: Assignment, student_ids: Collection[str] | None, exercises: Collection[str] = ()
) -> dict[str, list[str]]:
    """Accept the automatic results of held exercises. Return the exercise names by student id.

    Args:
        student_ids: The students whose holds to settle. None selects all students.
        exercises: The names of the exercises to settle. Empty selects all that are held.

    Raises:
        CourseError: A student id or an exercise name is unknown.
    """
    with assignment.course.lock():
        results = {result.id: result for result in load_results(assignment)}
        for kind, requested_names, known_names in (
            ("student", student_ids or (), results),
            ("exercise", exercises, assignment.source.exercises),
        ):
            if unknown := [name for name in requested_names if name not in known_names]:
                raise CourseError(f"There is no {kind} {unknown[0]!r}. Nothing was settled.")
        settled_names = {}
        for student_id in results if student_ids is None else student_ids:
            held = [name for name, item in results[student_id].exercises.items() if item.is_held]
            if names := [name for name in held if name in exercises or not exercises]:
                settled_names[student_id] = names
        with GradebookSession(assignment) as session:
            session.sync_cells(assignment.blank_notebooks)
            for student_id, names in settled_names.items():
                with session.engine.connect() as db:
                    row = find_grading(db, assignment.name, student_id)
                assert row is not None  # A student with held exercises has a stored grading.
                for name in names:
                    row.outcomes[name] = replace(row.outcomes[name], is_settled=True)
                timestamp = results[student_id].submitted_at
                grading = SubmissionGrading(
                    student_id, row.files, timestamp, row.outcomes, row.problems, row.notes
                )
                discard_feedback(assignment, [student_id])
                save_grading(session, grading, row.grader)
    return settled_names
