"""Resolves id collisions: a submission that moved with a notebook keeps its old Moodle id."""

from ..course.assignment import Assignment
from ..feedback_files import discard_feedback
from ..gradebook import GradebookSession
from ..gradebook.moves import rename_student
from ..submissions.history import list_storage_paths, load_history
from ..submissions.storage import move_path
from ..submissions.upload_names import MOODLE


def resolve_id_collisions(assignment: Assignment, names: dict[str, str]) -> list[tuple[str, str]]:
    """Rename each moved submission whose id a new download assigns to another student.

    Args:
        names: The student names in the download, by id.

    Returns:
        A ("name (id)", warning) pair for each student who may also own a moved submission.
    """
    warnings = []
    for student_id in assignment.list_student_ids():
        attempt = load_history(assignment, student_id).latest_platform_attempt
        if not (attempt and attempt.origin == MOODLE and attempt.moved_from):
            continue
        if names.get(student_id) == attempt.name:
            continue
        moved_id = student_id
        if student_id in names:
            moved_id = f"{student_id}-{attempt.moved_from}"
            _rename_submission(assignment, student_id, moved_id)
        for new_id in (key for key, name in names.items() if name == attempt.name):
            warning = (
                f"{moved_id}, moved from {attempt.moved_from}, has the same name. If they "
                f"are one person: gdlab merge {moved_id} {new_id} --assignment {assignment.name}"
            )
            warnings.append((f"{attempt.name} ({new_id})", warning))
    return warnings


def _rename_submission(assignment: Assignment, old_id: str, new_id: str) -> None:
    """Move the gradebook rows and the files of `old_id` to the unused `new_id`."""
    discard_feedback(assignment, [old_id])
    with GradebookSession(assignment) as session, session.engine.begin() as connection:
        rename_student(connection, assignment.name, old_id, new_id)
    autograded = assignment.course.autograded_directory
    old_paths, new_paths = (
        [autograded / student_id / assignment.name, *list_storage_paths(assignment, student_id)]
        for student_id in (old_id, new_id)
    )
    for source, target in zip(old_paths, new_paths):
        if source.exists():
            move_path(source, target)
