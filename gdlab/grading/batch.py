"""Grades submissions concurrently. Workers return results; only the calling thread stores them."""

import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import IO

from gdlab_runtime.packages import PACKAGE_ROOT

from ..course.assignment import Assignment
from ..course.discovery import BUNDLED_COURSE
from ..course.settings import write_config_guard
from ..digest import compute_digest
from ..exceptions import CourseError
from ..feedback_files import discard_feedback
from ..filesystem.writing import describe_os_error
from ..gradebook import GradebookSession
from ..gradebook.late_penalties import apply_late_penalties
from ..gradebook.tables import gradings
from ..gradebook.writer import save_fault_locations, save_grading
from ..release.contents import get_released_reference_directory
from ..results import SubmissionGrading
from ..roster.notebook_moves import apply_notebook_moves
from ..sandbox.client import Sandbox
from ..submissions.files import compute_submission_digest
from .cross_assignment import CrossAssignmentResolver
from .fault_localization import FailedAnswer, compute_search_budgets, locate_fault
from .holds import compute_environment_digest
from .submission import get_resource_limits, grade_submission

# Wraps an iterator of completed futures. The other arguments are their count and a label.
type ProgressTracker = Callable[[Iterator[Future], int, str], Iterable[Future]]


@dataclass
class GradingSummary:
    log_path: Path
    graded_ids: list[str] = field(default_factory=list)  # Student ids.
    errors: dict[str, str] = field(default_factory=dict)  # Internal errors, by student id.
    submission_digests: dict[str, str] = field(default_factory=dict)  # Of all selected submissions.
    sandbox_description: str = ""  # Describes the sandbox. Empty if no code was run.

    def raise_failures(self) -> None:
        """Raise `CourseError` if the grader failed on any submission."""
        if self.errors:
            reasons = "; ".join(dict.fromkeys(self.errors.values()))
            student_ids = ", ".join(sorted(self.errors))
            raise CourseError(f"The grader failed on {student_ids}: {reasons} See {self.log_path}.")


class _CacheKeys:
    """Digests of all grading inputs except the submission. A changed key causes a regrade."""

    def __init__(self, assignment: Assignment, resolver: CrossAssignmentResolver) -> None:
        self._resolver = resolver
        self._base_key = compute_digest(
            assignment.grading_digest,
            version("gdlab"),
            assignment.course.limits.trait_values(config=True),
            [notebook.content for notebook in assignment.source.notebooks.values()],
            *assignment.answer_key.data_file_digests,
        )
        # Installing a package can remove the cause of a hold.
        self._held_key = compute_digest(self._base_key, compute_environment_digest())

    def get_key(self, grading: SubmissionGrading) -> str:
        if grading.has_cross_assignment_dependency:
            return self._compute_cross_assignment_key(grading.student_id)
        has_hold = any(outcome.hold for outcome in grading.outcomes.values())
        return self._held_key if has_hold else self._base_key

    def is_current(self, key: str, student_id: str) -> bool:
        if key in (self._base_key, self._held_key):
            return True
        return key == self._compute_cross_assignment_key(student_id)

    def _compute_cross_assignment_key(self, student_id: str) -> str:
        return compute_digest(self._held_key, self._resolver.compute_dependency_digest(student_id))


def grade_assignment(
    assignment: Assignment,
    jobs: int | None = None,
    force: bool = False,
    student_ids: list[str] | None = None,
    sandbox: Sandbox | None = None,
    progress: ProgressTracker = lambda futures, count, label: futures,
) -> GradingSummary:
    """Grade the submissions whose stored grading is missing or outdated.

    Args:
        jobs: The number of worker threads. The default is the CPU count plus one.
        force: Also regrade submissions whose grading is current.
        student_ids: The student ids to consider. None selects all.
        sandbox: An open sandbox to reuse. By default, one is opened if necessary.
    """
    course = assignment.course
    summary = GradingSummary(course.log_path)
    with course.lock(), GradebookSession(assignment) as session, course.open_log() as log:
        for line in apply_notebook_moves(assignment):
            print(line, file=log)
        session.sync_cells(assignment.blank_notebooks)
        resolver = CrossAssignmentResolver(assignment)
        cache_keys = _CacheKeys(assignment, resolver)
        student_ids = assignment.list_student_ids() if student_ids is None else student_ids
        # Computed before grading, so that a file that changes meanwhile is regraded next time.
        for student_id in student_ids:
            summary.submission_digests[student_id] = compute_submission_digest(
                assignment, student_id
            )
        if not force:
            student_ids = _find_outdated_students(session, summary.submission_digests, cache_keys)
        print(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC: {len(student_ids)} to grade", file=log)
        write_config_guard(course.root)
        if student_ids:
            with ExitStack() as stack:
                # Threads suffice, because students' code runs in the sandbox's processes. The
                # extra thread compensates for time spent waiting for the GIL.
                executor = ThreadPoolExecutor(jobs or (os.process_cpu_count() or 1) + 1)
                stack.callback(executor.shutdown, cancel_futures=True)
                sandbox = sandbox or stack.enter_context(open_sandbox(assignment))
                course.autograded_directory.mkdir(mode=0o700, exist_ok=True)
                discard_feedback(assignment, student_ids)
                pending = {}
                for student_id in student_ids:
                    arguments = (
                        sandbox,
                        resolver,
                        student_id,
                        summary.submission_digests[student_id],
                    )
                    pending[executor.submit(grade_submission, assignment, *arguments)] = student_id
                summary.sandbox_description = sandbox.describe_backends()
                failed_answers, deferred_keys = {}, {}
                for future in progress(as_completed(pending), len(pending), "Grading"):
                    student_id = pending.pop(future)
                    try:
                        grading, answers = future.result()
                    except Exception as error:
                        summary.errors[student_id] = _describe_error(error)
                        print(f"{student_id}: {traceback.format_exc()}", file=log)
                        continue
                    _log_grading(grading, log)
                    cache_key = cache_keys.get_key(grading)
                    if answers:
                        # The key is stored after fault localization, so that an interrupted
                        # search causes a regrade.
                        failed_answers[student_id], deferred_keys[student_id] = answers, cache_key
                    save_grading(session, grading, "" if answers else cache_key)
                    summary.graded_ids.append(student_id)
                _locate_faults(session, sandbox, executor, failed_answers, deferred_keys, progress)
        apply_late_penalties(session)
    summary.graded_ids.sort()
    return summary


def open_sandbox(assignment: Assignment) -> Sandbox:
    """Start the sandbox's fork server. Pass the result to `grade_assignment` to reuse it."""
    course = assignment.course
    hidden_paths = [
        course.root,
        assignment.source_directory,
        course.submitted_directory,
        course.autograded_directory,
        course.feedback_directory,
        Path.home(),
        BUNDLED_COURSE,
        Path(__file__).parent.parent,
        PACKAGE_ROOT / "gdlab_helpers/explorers",  # Some explorers compute an exercise's answer.
    ]
    reference_directory = get_released_reference_directory(assignment)
    manifest = assignment.manifest.data
    with course.open_log() as log:
        return Sandbox(manifest, reference_directory, hidden_paths, log, course.limits)


def _locate_faults(
    session: GradebookSession,
    sandbox: Sandbox,
    executor: ThreadPoolExecutor,
    failed_answers: dict[str, list[FailedAnswer]],
    cache_keys: dict[str, str],
    progress: ProgressTracker,
) -> None:
    """Store the fault locations of `failed_answers` with `cache_keys`, both by student id."""
    budgets = compute_search_budgets(
        [failed_answers[student_id] for student_id in sorted(failed_answers)]
    )
    limits = get_resource_limits(session.assignment)
    pending = {
        executor.submit(locate_fault, sandbox, limits, answer, budget_fraction): answer
        for answer, budget_fraction in budgets.items()
    }
    completed = progress(as_completed(pending), len(pending), "Finding the faulty lines")
    locations = {pending[future]: future.result() for future in completed}
    for student_id, answers in failed_answers.items():
        by_exercise = {answer.name: locations[answer] for answer in answers if answer in locations}
        save_fault_locations(session, student_id, by_exercise, cache_keys[student_id])


def _find_outdated_students(
    session: GradebookSession, digests: dict[str, str], cache_keys: _CacheKeys
) -> list[str]:
    """Return the student ids in `digests` whose grading or autograded notebooks are not current."""
    assignment = session.assignment
    rows = session.load_gradings(gradings.c.files, gradings.c.grader)

    def is_current(student_id: str) -> bool:
        directory = assignment.course.autograded_directory / student_id / assignment.name
        return (
            student_id in rows
            and rows[student_id].files == digests[student_id]
            and cache_keys.is_current(rows[student_id].grader, student_id)
            and all((directory / f"{name}.ipynb").is_file() for name in assignment.source.notebooks)
        )

    return [student_id for student_id in digests if not is_current(student_id)]


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError):
        return describe_os_error(error)
    return str(error) if isinstance(error, CourseError) else f"{error!r}."


def _log_grading(grading: SubmissionGrading, log: IO[str]) -> None:
    """Write the problems, notes, holds and failure details of `grading` to `log`."""
    for line in *grading.problems, *grading.notes:
        print(f"{grading.student_id}: {line}", file=log)
    for name, outcome in grading.outcomes.items():
        if outcome.hold or (outcome.detail and not outcome.is_right):
            suffix = f" Held: {outcome.hold.cause}." if outcome.hold else ""
            message = outcome.detail or outcome.message
            print(f"{grading.student_id}: {name}: {outcome.status}: {message!r}{suffix}", file=log)
