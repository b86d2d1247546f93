"""Adds an attempt to a student's history, and rebuilds the submission directory from it.

The history file is written last, so an interrupted command can simply be run again.
"""

from dataclasses import replace
from itertools import groupby
from pathlib import Path

from ..course.assignment import TIMESTAMP_FILENAME, Assignment
from .extraction import Files, SubmittedFile, extract_path, list_disk_entries, sanitize_filename
from .files import PLACEHOLDER_DIRECTORY
from .history import DROP, MANUAL, SubmissionAttempt, SubmissionHistory, load_history, save_history
from .ignored_files import is_notebook_or_archive
from .merging import copy_referenced_files
from .selection import AttemptSelection, StoredAttempt, select_files
from .storage import (
    compute_files_digest,
    read_directory,
    restore_interrupted_write,
    write_directory,
)
from .upload_names import CANVAS, MOODLE, parse_upload, strip_duplicate_suffix


def add_attempt(
    assignment: Assignment, student_id: str, attempt: SubmissionAttempt, files: Files
) -> bool:
    """Store `attempt` with its `files`, and return whether the files to grade changed.

    The caller must hold the course lock.
    """
    history = load_history(assignment, student_id)
    history_directory = assignment.get_history_directory(student_id)
    directory = assignment.course.submitted_directory / student_id / assignment.name
    restore_interrupted_write(directory)
    attempt = _store_attempt(history_directory, attempt, files)
    attempts = _insert_attempt(history.attempts, attempt)
    current_files = read_directory(directory)
    current_digest = compute_files_digest(current_files)
    is_edited = directory.is_dir() and current_digest != history.directory_digest
    if is_edited and _list_digests(attempts) == _list_digests(history.attempts):
        save_history(assignment, student_id, replace(history, attempts=attempts))
        return False

    selection = _select_from_attempts(assignment, student_id, attempts)
    # A directory that already equals the selection was written by an interrupted command.
    if is_edited and current_files and current_digest != compute_files_digest(selection.files):
        previous = _select_from_attempts(assignment, student_id, history.attempts)
        edits = _find_manual_edits(directory, current_files, previous.files)
        edited_at = max((stored.received_at for stored in history.attempts), default=0) + 1e-3
        manual = _store_attempt(history_directory, SubmissionAttempt(MANUAL, edited_at), edits)
        attempts = _insert_attempt([*history.attempts, manual], attempt)
        selection = _select_from_attempts(assignment, student_id, attempts)
    digest = compute_files_digest(selection.files)
    if has_changed := digest != current_digest or not directory.is_dir():
        write_directory(directory, selection.files)
    history = SubmissionHistory(
        attempts, digest, selection.earlier_notebooks, selection.is_uncertain, selection.notes
    )
    save_history(assignment, student_id, history)
    return has_changed


def _store_attempt(
    history_directory: Path, attempt: SubmissionAttempt, files: Files
) -> SubmissionAttempt:
    """Write `files` under `history_directory`, and return `attempt` with their digest."""
    attempt = replace(attempt, digest=compute_files_digest(files))
    if not (directory := history_directory / attempt.digest).is_dir():
        write_directory(directory, files)
    return attempt


def _find_manual_edits(directory: Path, current_files: Files, expected_files: Files) -> Files:
    """Return the files to store as a manual attempt.

    If only a timestamp or a module was edited, the notebooks are omitted, so they keep their rank.
    """
    edits = {name: file for name, file in current_files.items() if expected_files.get(name) != file}
    if edits and not any(map(is_notebook_or_archive, edits)):
        return edits
    extracted = extract_path(directory)
    has_zip = any(name.lower().endswith(".zip") for name in edits)
    return extracted.files if has_zip and not extracted.rejected else current_files


def _insert_attempt(
    attempts: list[SubmissionAttempt], new: SubmissionAttempt
) -> list[SubmissionAttempt]:
    """Return `attempts` with `new` inserted in order, and deduplicated by origin and digest."""
    for index, stored in enumerate(attempts):
        is_other_file = new.origin == DROP and stored.entries != new.entries
        if (stored.origin, stored.digest) == (new.origin, new.digest) and not is_other_file:
            new = max(new, stored, key=lambda attempt: attempt.sort_key)
            before, after = attempts[:index], attempts[index + 1 :]
            if all(_is_earlier(new, later) for later in after if later.origin == new.origin):
                return [*before, new, *after]
            attempts = before + after
            break
    position = len(attempts)
    for index, stored in reversed(list(enumerate(attempts))):
        if stored.origin != MANUAL:  # A manual edit stays directly after the attempt it changed.
            if not _is_earlier(new, stored):
                break
            position = index
    return [*attempts[:position], new, *attempts[position:]]


def _is_earlier(first: SubmissionAttempt, second: SubmissionAttempt) -> bool:
    if first.origin == second.origin:
        return (first.sort_key, first.digest) < (second.sort_key, second.digest)
    return first.received_at < second.received_at


def _select_from_attempts(
    assignment: Assignment, student_id: str, attempts: list[SubmissionAttempt]
) -> AttemptSelection:
    """Load the files of `attempts`, and select those to grade."""

    def get_rank_key(attempt: SubmissionAttempt) -> tuple[str, str | float]:
        return attempt.origin, attempt.digest if attempt.origin == MANUAL else attempt.sort_key

    stored = []
    for rank, (_, simultaneous) in enumerate(groupby(attempts, get_rank_key)):
        for attempt in simultaneous:
            directory = assignment.get_history_directory(student_id) / attempt.digest
            files = read_directory(directory) | _make_placeholders(attempt, directory)
            if attempt.origin == MOODLE:
                files.pop(TIMESTAMP_FILENAME, None)  # Earlier versions of gdlab guessed one.
            filenames = _get_upload_filenames(attempt)
            stored.append(StoredAttempt(directory, files, rank, filenames, attempt.origin))
    if len(stored) < 2:  # There is nothing to select, so no notebook needs to be parsed.
        files = stored[0].files if stored else {}
        return AttemptSelection(copy_referenced_files(files), is_uncertain=not files)
    return select_files(assignment.manifest, stored)


def _make_placeholders(attempt: SubmissionAttempt, directory: Path) -> Files:
    """Return a file for each rejected notebook or archive that is not stored in `directory`.

    A placeholder prevents the grade from becoming final.
    """
    stored_names = {entry.name.rpartition("/")[2] for entry in list_disk_entries(directory)}
    placeholders = {}
    for path, reason in attempt.rejected.items():
        name = sanitize_filename(path.rpartition("/")[2])
        if is_notebook_or_archive(name) and name not in stored_names:
            content = f"Not collected: {reason}.\n".encode()
            placeholders[f"{PLACEHOLDER_DIRECTORY}/{name}"] = SubmittedFile(
                content, attempt.received_at
            )
    return placeholders


def _get_upload_filenames(attempt: SubmissionAttempt) -> set[str]:
    """Return the original names of the files that the student uploaded to the platform."""
    names = {upload.filename for upload in map(parse_upload, attempt.entries) if upload}
    return set(map(strip_duplicate_suffix, names)) if attempt.origin == CANVAS else names


def _list_digests(attempts: list[SubmissionAttempt]) -> list[str]:
    return [attempt.digest for attempt in attempts]
