"""Subclasses of nbgrader's preprocessor, converters and exchange that delegate to gdlab."""

import fnmatch
import math
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from logging import Logger
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.converters import Autograde, BaseConverter, GenerateFeedback, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.exchange import ExchangeError
from nbgrader.exchange.default import ExchangeReleaseFeedback
from nbgrader.preprocessors import NbGraderPreprocessor

from ..course.assignment import Assignment
from ..course.blank_notebooks import Resources
from ..course.course import Course
from ..exceptions import CourseError
from ..formatting import format_count

# Every command loads this module through nbgrader_config.py, and few commands need these.
lazy from ..gradebook import load_results, load_student_ids
lazy from ..grading import grade_assignment
lazy from ..release.contents import require_current_release
lazy from ..reports.exchange import publish_feedback
lazy from ..reports.feedback import FeedbackResult, write_feedback


class ValidateRelease(NbGraderPreprocessor):
    """Aborts `generate_assignment` if it would release stale reference data or an unknown file."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        course = Course(CourseDirectory(config=self.config))
        if (name := resources["nbgrader"]["assignment"]) in course.assignment_names:
            require_current_release(Assignment(course, name))
        return nb, resources


class _DelegatingConverter(BaseConverter):
    """Calls `convert_assignment` for gdlab's assignments, and the stock converter for others."""

    def convert_assignment(self, assignment: Assignment, student_ids: list[str]) -> None:
        raise NotImplementedError

    def start(self) -> None:
        pattern = self.coursedir.assignment_id
        self._gdlab_assignment_names = Course(self.coursedir).assignment_names
        with translate_course_errors(self.log):
            for name in self._gdlab_assignment_names:
                if name == pattern or fnmatch.fnmatchcase(name, pattern):
                    assignment = open_assignment(self.coursedir, name)
                    if student_ids := _select_students(assignment, is_required=name == pattern):
                        self.convert_assignment(assignment, student_ids)
        if pattern not in self._gdlab_assignment_names:
            super().start()

    def init_destination(self, assignment_id: str, student_id: str) -> bool:
        if assignment_id in self._gdlab_assignment_names:
            return False
        return super().init_destination(assignment_id, student_id)


class GdlabAutograde(_DelegatingConverter, Autograde):
    def convert_assignment(self, assignment: Assignment, student_ids: list[str]) -> None:
        if not self.create_student and (unknown := set(student_ids) - load_student_ids(assignment)):
            raise CourseError(f"Not in the gradebook: {', '.join(sorted(unknown))}.")
        summary = grade_assignment(
            assignment, force=self.force, student_ids=student_ids, progress=self._log_progress
        )
        self.log.info(
            "Graded %d student(s). %s", len(summary.graded_ids), summary.sandbox_description
        )
        for student in load_results(assignment, summary.graded_ids, summary.submission_digests):
            for problem in student.problems:
                self.log.warning("%s: %s", student.id, problem)
        summary.raise_failures()

    def _log_progress(self, futures: Iterator[Future], total: int, label: str) -> Iterator[Future]:
        """Yield `futures` and log every 10% of `total`, because nbgrader has no progress bar."""
        for index, future in enumerate(futures):
            if index % math.ceil(total / 10) == 0:
                self.log.info("%s: %d of %d done.", label, index, total)
            yield future


class GdlabGenerateFeedback(_DelegatingConverter, GenerateFeedback):
    def convert_assignment(self, assignment: Assignment, student_ids: list[str]) -> None:
        _write_and_log_feedback(assignment, student_ids, self.log)


class GdlabReleaseFeedback(ExchangeReleaseFeedback):
    """Regenerates the feedback before releasing it, because a grade may have changed."""

    def copy_files(self) -> None:
        if self.coursedir.assignment_id not in Course(self.coursedir).assignment_names:
            super().copy_files()
            return
        with translate_course_errors(self.log, ExchangeError):
            assignment = open_assignment(self.coursedir, self.coursedir.assignment_id)
            student_ids = _select_students(assignment)
            with assignment.course.lock():
                pages = _write_and_log_feedback(assignment, student_ids, self.log).pages
                delivered = publish_feedback(assignment, Path(self.course_path), student_ids, pages)
        self.log.info("Released feedback to %s.", format_count(len(delivered), "student"))
        for student_id in sorted(pages.keys() - delivered):
            message = "%s submitted no notebook that the Assignment List recognizes. Send them %s."
            self.log.warning(message, student_id, pages[student_id])


@contextmanager
def translate_course_errors(
    log: Logger, error_class: type[Exception] = NbGraderException
) -> Iterator[None]:
    """Log a `CourseError` and raise `error_class`, on which nbgrader exits without a traceback."""
    try:
        yield
    except CourseError as error:
        log.error("%s", error)
        raise error_class(str(error)) from error


def open_assignment(coursedir: CourseDirectory, name: str | None = None) -> Assignment:
    """Return the assignment `name`. Raise `CourseError` if nbgrader_config.py cannot be loaded."""
    # nbgrader ignores a config file that raises an exception, so load it again strictly.
    Course.open(Path(coursedir.root))
    return Assignment(Course(coursedir), name)


def _write_and_log_feedback(
    assignment: Assignment, student_ids: list[str], log: Logger
) -> FeedbackResult:
    course = assignment.course
    result = write_feedback(assignment, None if course.coursedir.student_id == "*" else student_ids)
    page_count = format_count(len(result.pages), "page")
    log.info("Wrote %s under %s.", page_count, course.feedback_directory)
    if result.provisional_count:
        log.warning("%d say that the grade is not final.", result.provisional_count)
    for student_id, reason in result.omitted_students.items():
        log.warning("No page for %s: %s.", student_id, reason)
    return result


def _select_students(assignment: Assignment, is_required: bool = True) -> list[str]:
    """Return the ids that match nbgrader's `--student`. If `is_required`, at least one must."""
    pattern, all_ids = assignment.course.coursedir.student_id, assignment.list_student_ids()
    # An id may contain brackets, so an exact match takes precedence over a glob match.
    student_ids = [pattern] if pattern in all_ids else fnmatch.filter(all_ids, pattern)
    if is_required and not student_ids:
        directory = assignment.course.submitted_directory
        raise CourseError(f"No submission in {directory} matches the student {pattern!r}.")
    return student_ids
