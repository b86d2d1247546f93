"""Moves submissions and grades when a source notebook moves to another assignment.

The files are copied before the gradebook changes, so an interrupted move is repeated.
"""

import shutil
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

from sqlalchemy import Connection

from gdlab_runtime.notebook.discovery import find_matching_assignments, find_notebooks

from ..course.assignment import Assignment
from ..course.course import Course
from ..feedback_files import discard_feedback
from ..formatting import format_count
from ..gradebook import GradebookSession
from ..gradebook.cell_sync import drop_notebook
from ..gradebook.moves import (
    NotebookMove,
    find_marked_students,
    is_graded,
    list_cell_names,
    list_notebook_rows,
    move_notebooks,
)
from ..lms.moodle_roster import get_worksheet_path, store_worksheet
from ..submissions.attempts import add_attempt
from ..submissions.extraction import Files, SubmittedFile
from ..submissions.files import Submission
from ..submissions.history import (
    DROP,
    SubmissionAttempt,
    list_storage_paths,
    load_history,
    save_history,
)
from ..submissions.ignored_files import is_notebook_or_archive
from ..submissions.storage import move_path
from .identity import IdentityResolver

type _Targets = dict[str, Assignment]  # The assignments with readable sources, by name.


def apply_notebook_moves(assignment: Assignment) -> list[str]:
    """Apply the pending moves of the entire course, and describe those that moved submissions."""
    messages = []
    with assignment.course.lock(), GradebookSession(assignment) as session:
        targets = {other.name: other for other in assignment.all_assignments if other.is_readable}
        with session.engine.begin() as connection:
            pending = _find_pending_moves(connection, assignment.course, targets)
        for source_name, moves in pending.items():
            source = Assignment(assignment.course, source_name)
            obsolete_ids = [
                student_id
                for student_id in source.list_student_ids()
                if _is_obsolete(source, student_id, targets)
            ]
            for move in moves:
                session.nbgrader.update_or_create_assignment(move.target)
            with session.engine.begin() as connection:
                _copy_submissions(connection, source, moves, targets, obsolete_ids)
                for move in moves:
                    move_notebooks(connection, move)
            _archive_submissions(source, obsolete_ids)
            messages += [_describe_move(move) for move in moves if move.student_ids]
    return messages


def _find_pending_moves(
    connection: Connection, course: Course, targets: _Targets
) -> dict[str, list[NotebookMove]]:
    """Return the moves by the notebooks' assignment in the gradebook. Drop deleted notebooks."""
    rows = list_notebook_rows(connection)
    row_ids = {(source, name): row_id for row_id, name, source in rows}
    moves: dict[tuple[str, str], NotebookMove] = {}
    for row_id, name, source in rows:
        is_unreadable = source in course.assignment_names and source not in targets
        if is_unreadable or (course.source_directory / source / f"{name}.ipynb").exists():
            continue
        for target in targets.values():
            if not (target.source_directory / f"{name}.ipynb").exists():
                continue
            exercises = target.source.notebooks[name].exercises.keys()
            is_same_notebook = exercises & list_cell_names(connection, row_id)
            if is_same_notebook and not is_graded(connection, row_ids.get((target.name, name), "")):
                move = moves.setdefault((source, target.name), NotebookMove(source, target.name))
                move.notebook_ids[name] = row_id
                break
        else:
            # The notebook was deleted, even if another assignment has one with the same name.
            # While any assignment is unreadable, that cannot be determined.
            if source in targets and len(targets) == len(course.assignment_names):
                drop_notebook(connection, row_id)
    moves_by_source = defaultdict(list)
    for move in sorted(moves.values(), key=lambda move: course.assignment_names.index(move.target)):
        moves_by_source[move.source].append(move)
    return moves_by_source


def _copy_submissions(
    connection: Connection,
    source: Assignment,
    moves: list[NotebookMove],
    targets: _Targets,
    obsolete_ids: list[str],
) -> None:
    """Copy the submissions with answers in the moved notebooks, and those of `obsolete_ids`.

    The other students may still submit the notebooks to the target assignment.
    """
    student_ids = source.list_student_ids()
    ids_by_target = {}
    for move in moves:
        marked_ids = find_marked_students(connection, move)
        ids_by_target[move.target] = {
            student_id
            for student_id in student_ids
            if student_id in marked_ids
            or _can_have_answers(source, student_id, targets[move.target], move)
        }
    for student_id in set(obsolete_ids).difference(*ids_by_target.values()):
        matches = set(chain.from_iterable(_match_files(source, student_id, targets)))
        target_name = next((name for name in ids_by_target if name in matches), moves[0].target)
        ids_by_target[target_name].add(student_id)
    for move in moves:
        target = targets[move.target]
        resolver = IdentityResolver([source, target])
        move.student_ids = {
            student_id: _resolve_target_id(source, student_id, target, resolver)
            for student_id in ids_by_target[move.target]
        }
        move.copies_due_date = 2 * len(move.student_ids) > len(student_ids)
        for source_id, target_id in move.student_ids.items():
            _copy_submission(source, source_id, target, target_id)
        discard_feedback(target, move.student_ids.values())
        worksheet_path = get_worksheet_path(source)
        if move.student_ids and worksheet_path.exists() and not get_worksheet_path(target).exists():
            store_worksheet(target, worksheet_path)


def _is_obsolete(source: Assignment, student_id: str, targets: _Targets) -> bool:
    """Return whether `source` was deleted, or all the student's notebooks have moved out of it."""
    if source.name not in source.course.assignment_names:
        return True
    matches = _match_files(source, student_id, targets)
    return bool(matches) and all(names and source.name not in names for names in matches)


def _match_files(source: Assignment, student_id: str, targets: _Targets) -> list[list[str]]:
    """Return the names of the `targets` that match each notebook or archive in a submission."""
    manifests = [target.manifest for target in targets.values()]
    return [
        [manifest.assignment_name for manifest in find_matching_assignments(path, manifests)]
        for path in Submission(source, student_id).files
        if is_notebook_or_archive(path.name)
    ]


def _can_have_answers(
    source: Assignment, student_id: str, target: Assignment, move: NotebookMove
) -> bool:
    """Return whether the submission has answers in the moved notebooks, or an unreadable file."""
    submission = Submission(source, student_id)
    result = find_notebooks(submission.directory, submission.files, target.manifest)
    filenames = (path.name.lower() for path in submission.files)
    has_archive = any(is_notebook_or_archive(name) and ".ipynb" not in name for name in filenames)
    has_answer = any(
        notebook.answered_names for name in move.notebook_ids for notebook in result.notebooks[name]
    )
    return bool(has_answer or has_archive or result.unreadable or submission.rejected)


def _resolve_target_id(
    source: Assignment, student_id: str, target: Assignment, resolver: IdentityResolver
) -> str:
    """Return the person's id in `target`; by default `student_id`, suffixed if it is in use."""
    if target_id := resolver.find_person(source, student_id).ids.get(target.name):
        return target_id
    if not (target.course.submitted_directory / student_id / target.name).exists():
        return student_id
    names = {load_history(assignment, student_id).moodle_name for assignment in (source, target)}
    return student_id if len(names) == 1 else f"{student_id}-{source.name}"


def _copy_submission(
    source: Assignment, source_id: str, target: Assignment, target_id: str
) -> None:
    source_directory, source_attempts, _ = list_storage_paths(source, source_id)
    target_directory, target_attempts, _ = list_storage_paths(target, target_id)
    if not source_directory.is_dir():
        return  # The files are directly in submitted/<id>/, where `target` finds them too.
    if target_directory.exists():
        if (files := _read_files(source, source_id)) != _read_files(target, target_id):
            attempt = SubmissionAttempt(DROP, received_at=0, moved_from=source.name)
            add_attempt(target, target_id, attempt, files)
        return
    history = load_history(source, source_id)
    if history.attempts:
        shutil.copytree(source_attempts, target_attempts, dirs_exist_ok=True)
        attempts = [replace(attempt, moved_from=source.name) for attempt in history.attempts]
        save_history(target, target_id, replace(history, attempts=attempts))
    staging = target_directory.with_name(".new")
    shutil.rmtree(staging, ignore_errors=True)
    shutil.copytree(source_directory, staging, symlinks=True).rename(target_directory)


def _read_files(assignment: Assignment, student_id: str) -> Files:
    submission = Submission(assignment, student_id)
    return {
        submission.get_relative_name(path): SubmittedFile(path.read_bytes(), path.stat().st_mtime)
        for path in submission.files
    }


def _archive_submissions(source: Assignment, student_ids: list[str]) -> None:
    """Move the submissions to submitted/.moved/, where no assignment finds them."""
    if not student_ids:
        return
    (parent := source.course.submitted_directory / ".moved").mkdir(exist_ok=True)
    archive = Path(tempfile.mkdtemp(prefix=f"{source.name}-", dir=parent))
    for student_id in student_ids:
        for path in filter(Path.exists, list_storage_paths(source, student_id)):
            move_path(path, archive / student_id / path.name)


def _describe_move(move: NotebookMove) -> str:
    extras = "their marks and the due date" if move.copies_due_date else "their marks"
    return (
        f"{', '.join(sorted(move.notebook_ids))} moved from {move.source} to {move.target}, with "
        f"{format_count(len(move.student_ids), 'submission')}, {extras}."
    )
