"""Merges two student ids, preserving the order of attempts and each answer's manual grade."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path
from typing import TypedDict

from nbgrader.api import Grade, Gradebook

from ..course.assignment import TIMESTAMP_FILENAME, Assignment
from ..exceptions import CourseError
from ..feedback_files import discard_feedback
from ..filesystem.writing import write_atomically
from ..gradebook import GradebookSession, decisions, load_results
from ..grading import grade_assignment
from ..results import ExerciseResult, StudentResult
from ..submissions.attempts import add_attempt
from ..submissions.extraction import Files, extract_entries, extract_path, list_disk_entries
from ..submissions.files import Submission
from ..submissions.history import DROP, SubmissionAttempt, has_identity_conflict, load_history
from .extensions import grant_extension, load_extensions
from .removal import is_work_for, remove_student
from .student_ids import require_submission, validate_student_id


@dataclass
class MergeResult:
    archive_directory: Path  # Contains the files of the source id.
    backup_path: Path  # Lists the manual grades before the merge.
    is_new: bool  # The target id had no submission.
    moved_exercises: list[str]  # The manual grade or comment was copied to the target.
    unmoved_exercises: list[str]  # The target has another answer or manual grade.
    exercises_to_review: list[str]  # The target's manually graded answer was replaced.


class _GradeBackup(TypedDict):
    """One manual grade in marks-before-merging.jsonl, which gdlab writes but never reads."""

    points: float | None
    extra_credit: float | None
    comment: str
    answer: str


def merge_students(assignment: Assignment, source_id: str, target_id: str) -> MergeResult:
    """Merge `source_id` into `target_id`, regrade the target and archive the source.

    Every step is idempotent, so an interrupted merge can be run again.
    """
    with assignment.course.lock():
        require_submission(assignment, source_id)
        validate_student_id(assignment, target_id)
        if source_id == target_id:
            raise CourseError(f"{source_id} cannot be merged into itself.")
        is_new = target_id not in assignment.list_student_ids()
        before = _grade_students(assignment, [source_id] if is_new else [source_id, target_id])
        backup_path = _write_grade_backup(assignment, source_id, before)
        _copy_attempts(assignment, source_id, target_id)
        after = _grade_students(assignment, [target_id])[target_id]
        with GradebookSession(assignment) as session:
            moved, unmoved = _copy_manual_grades(
                assignment, session.nbgrader, before[source_id], after
            )
            if not any(has_identity_conflict(assignment, key) for key in (source_id, target_id)):
                _copy_name(session.nbgrader, source_id, target_id)
        extensions = load_extensions(assignment)
        if source_id in extensions:
            durations = (
                extensions[key].duration for key in (source_id, target_id) if key in extensions
            )
            grant_extension(assignment, target_id, max(durations))
        discard_feedback(assignment, [target_id])
        to_review = [
            name
            for name, exercise in before.get(target_id, after).exercises.items()
            if exercise.marked_by_hand
            and name not in moved
            and not after.exercises[name].marked_by_hand
        ]
        archive = remove_student(assignment, source_id)
        return MergeResult(archive, backup_path, is_new, moved, unmoved, to_review)


def _grade_students(assignment: Assignment, student_ids: list[str]) -> dict[str, StudentResult]:
    grade_assignment(assignment, student_ids=student_ids).raise_failures()
    return {result.id: result for result in load_results(assignment, student_ids)}


def _write_grade_backup(
    assignment: Assignment, source_id: str, results: dict[str, StudentResult]
) -> Path:
    """Log the manual grades with their answers, since the gradebook stores one per exercise."""
    backup: dict[str, dict[str, _GradeBackup]] = {student_id: {} for student_id in results}
    with GradebookSession(assignment) as session:
        for student_id, result in results.items():
            for name, exercise in result.exercises.items():
                grade = _find_grade(assignment, session.nbgrader, student_id, name)
                if _has_manual_input(grade, exercise):
                    backup[student_id][name] = {
                        "points": grade.manual_score,
                        "extra_credit": grade.extra_credit,
                        "comment": exercise.comment,
                        "answer": exercise.answer,
                    }
    path = assignment.get_archive_directory(source_id) / "marks-before-merging.jsonl"
    existing_lines = path.read_bytes() if path.exists() else b""
    write_atomically(path, existing_lines + json.dumps(backup).encode() + b"\n")
    return path


def _copy_attempts(assignment: Assignment, source_id: str, target_id: str) -> None:
    submitted_at = _read_submission_time(assignment, target_id)
    # Files from `nbgrader collect` have a timestamp but no history, and would rank as the earliest.
    if submitted_at and not load_history(assignment, target_id).attempts:
        for attempt, files in _load_attempts(assignment, target_id, submitted_at):
            add_attempt(assignment, target_id, attempt, files)
    default_time = max(time.time(), submitted_at + 0.001)
    for attempt, files in _load_attempts(assignment, source_id, default_time):
        by_digest = {item.digest: item for item in load_history(assignment, target_id).attempts}
        if duplicate := by_digest.get(attempt.digest):
            attempt = replace(
                duplicate, received_at=max(duplicate.received_at, attempt.received_at)
            )
        elif attempt.is_from_platform:
            # As a platform attempt, it would send the feedback to the source's account.
            attempt = replace(attempt, origin=DROP, name="", attachment_id=0)
            files.pop(TIMESTAMP_FILENAME, None)  # A download has no reliable submission time.
        add_attempt(assignment, target_id, attempt, files)


def _read_submission_time(assignment: Assignment, student_id: str) -> float:
    """Return the Unix time in timestamp.txt, or 0. The grader reports an invalid timestamp."""
    if student_id in assignment.list_student_ids():
        with suppress(ValueError):
            if timestamp := Submission(assignment, student_id).read_timestamp():
                return timestamp.replace(tzinfo=UTC).timestamp()
    return 0


def _load_attempts(
    assignment: Assignment, student_id: str, default_time: float
) -> list[tuple[SubmissionAttempt, Files]]:
    """Return the student's attempts, plus a last one if their directory has unrecorded files.

    That attempt is dated `default_time` if there is no earlier attempt and no timestamp.
    """
    directory = assignment.get_submission_directory(student_id)
    history_directory = assignment.get_history_directory(student_id)
    attempts = [
        (attempt, extract_path(history_directory / attempt.digest).files)
        for attempt in load_history(assignment, student_id).attempts
    ]
    recorded_contents = {file.data for _, files in attempts for file in files.values()}
    current_files = extract_entries(
        entry
        for entry in list_disk_entries(directory)
        if directory.parent != assignment.course.submitted_directory
        or is_work_for(assignment, directory / entry.name.split("/")[0])
    ).files
    if any(file.data not in recorded_contents for file in current_files.values()):
        times = [attempt.received_at + 0.001 for attempt, _ in attempts]
        if submitted_at := _read_submission_time(assignment, student_id):
            times.append(submitted_at)
        attempts.append((SubmissionAttempt(DROP, max(times, default=default_time)), current_files))
    return attempts


def _copy_manual_grades(
    assignment: Assignment, gradebook: Gradebook, source: StudentResult, target: StudentResult
) -> tuple[list[str], list[str]]:
    """Copy the grades, comments and flags of identical answers from `source` to `target`.

    Returns:
        The exercises whose manual grade or comment was copied, and those where it was not.
    """
    moved: list[str] = []
    unmoved: list[str] = []
    connection = gradebook.db.connection()
    has_decisions = decisions.has_marking_tables(connection)
    for name, old in source.exercises.items():
        new = target.exercises[name]
        old_grade = _find_grade(assignment, gradebook, source.id, name)
        key = {"assignment": assignment.name, "exercise": name, "student_id": source.id}
        is_same_answer = (old.answer, old.image_digest) == (new.answer, new.image_digest)
        if has_decisions and is_same_answer:
            decisions.copy_flag(connection, key, target.id)
        if not _has_manual_input(old_grade, old):
            continue
        if not is_same_answer:
            unmoved.append(name)
            continue
        grade = _find_grade(assignment, gradebook, target.id, name)
        comment = gradebook.find_comment(name, new.notebook_name, assignment.name, target.id)
        uses_source_grade = old.marked_by_hand and not new.marked_by_hand
        if uses_source_grade:
            if grade.manual_score is not None:  # It belongs to the answer that was replaced.
                grade.extra_credit = comment.manual_comment = None
            grade.manual_score, grade.needs_manual_grade = old_grade.manual_score, False
        if grade.extra_credit is None:
            grade.extra_credit = old_grade.extra_credit
        target_comment = comment.manual_comment or ""
        if old.comment and old.comment not in target_comment:
            comment.manual_comment = f"{target_comment}\n\n{old.comment}".strip()
        if has_decisions:
            decision_comment = old.comment
            if not uses_source_grade and (new.marked_by_hand or target_comment):
                # The target's own decision takes precedence.
                key, decision_comment = key | {"student_id": target.id}, target_comment
            previous = grade.manual_score, decision_comment
            merged_comment = comment.manual_comment or ""
            decisions.copy_decision(connection, key, target.id, previous, merged_comment)
        (moved if old_grade.manual_score in (None, grade.manual_score) else unmoved).append(name)
    gradebook.db.commit()
    return moved, unmoved


def _find_grade(assignment: Assignment, gradebook: Gradebook, student_id: str, name: str) -> Grade:
    exercise = assignment.source.exercises[name]
    cell = exercise.grade_cell_id, exercise.notebook_name
    return gradebook.find_grade(*cell, assignment.name, student_id)


def _has_manual_input(grade: Grade, exercise: ExerciseResult) -> bool:
    return (
        grade.manual_score is not None or grade.extra_credit is not None or bool(exercise.comment)
    )


def _copy_name(gradebook: Gradebook, source_id: str, target_id: str) -> None:
    source, target = gradebook.find_student(source_id), gradebook.find_student(target_id)
    if not (target.first_name or target.last_name):
        target.first_name, target.last_name = source.first_name, source.last_name
        gradebook.db.commit()
