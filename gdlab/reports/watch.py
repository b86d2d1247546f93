"""`gdlab report --watch`: collects and grades new submissions, and updates the class report."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from ..course.assignment import Assignment
from ..exceptions import CourseError
from ..filesystem.writing import write_atomically
from ..formatting import format_count
from ..gradebook import load_results
from ..gradebook.grade_status import GradeStatus, get_grade_status
from ..grading import GradingSummary, grade_assignment, open_sandbox
from ..lms.incoming import SubmissionPoller
from .class_report import create_report_directory, write_report_files

_POLL_INTERVAL_SECONDS = 0.25
_HEARTBEAT_INTERVAL_SECONDS = 0.5
# A full scan detects manual grades, and submissions that did not arrive through the poller.
_FULL_SCAN_INTERVAL_SECONDS = 30


class ReportWatcher:
    """Updates the class report. Reuses one sandbox: startup is slower than grading a student."""

    def __init__(self, assignment: Assignment, drop_directory: Path) -> None:
        self.assignment = assignment
        self.poller = SubmissionPoller(assignment, drop_directory)
        self.report_path = assignment.report_directory / "index.html"
        self._statuses: dict[str, GradeStatus] = {}  # By student id.
        self._written_state: tuple | None = None  # (statuses, unmatched) at the last write.
        self._sandbox_stack = ExitStack()
        self._heartbeat_stack = ExitStack()

    def __enter__(self) -> Self:
        self._restart_sandbox()
        directory = create_report_directory(self.assignment)
        self._heartbeat_stack.enter_context(_run_heartbeat(directory / "heartbeat.js"))
        return self

    def __exit__(self, *exc_info: object) -> None:
        with self._heartbeat_stack, self._sandbox_stack, self.assignment.course.lock():
            if self._written_state:  # Replace the live report with a static one.
                write_report_files(self.assignment, list(self._statuses.values()))

    def run(self, log: Callable[[str, Iterable[str]], None]) -> None:
        """Poll until SIGINT or SIGTERM. `log(title, lines)` must print nothing for no lines."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        last_scan_time, logged_warnings = -math.inf, set[str]()
        while True:
            full_scan = time.monotonic() > last_scan_time + _FULL_SCAN_INTERVAL_SECONDS
            try:
                graded_ids = self.poll_once(full_scan)
                warnings = {f"{name}: {reason}" for name, reason in self.poller.unmatched.items()}
            except CourseError as error:  # For example, a source notebook is being edited.
                graded_ids, warnings = [], {str(error)}
            if last_scan_time == -math.inf:
                hint = f"Open {self.report_path}. Ctrl+C stops."
                directories = map(str, self.poller.directories)
                log(f"{hint} Watching for {self.assignment.name}:", directories)
            last_scan_time = time.monotonic() if full_scan else last_scan_time
            count_text = format_count(len(graded_ids), "submission")
            log(f"{time.strftime('%H:%M:%S')} graded {count_text}:", graded_ids)
            log("For your attention:", sorted(warnings - logged_warnings))
            logged_warnings |= warnings
            time.sleep(_POLL_INTERVAL_SECONDS)

    def poll_once(self, full_scan: bool = False) -> list[str]:
        """Collect and grade new submissions, or all if `full_scan`. Return the graded ids."""
        if full_scan:
            reloaded = Assignment.open(self.assignment.course.root, self.assignment.name)
            # `self.assignment` caches the answer key, so replace it only if the source changed.
            if reloaded.grading_digest != self.assignment.grading_digest:
                self.assignment = self.poller.assignment = reloaded
                self._restart_sandbox()
        collected_ids = self.poller.collect_new_submissions()
        return self.refresh(None if full_scan else collected_ids)

    def refresh(self, student_ids: list[str] | None) -> list[str]:
        """Grade the outdated submissions of `student_ids` (None: all), and return the graded ids.

        The report is rewritten only if its content changes.
        """
        summary = self._grade_submissions(student_ids) if student_ids != [] else None
        graded_ids = summary.graded_ids if summary else []
        unmatched = dict(self.poller.unmatched)
        if graded_ids or self._written_state != (self._statuses, unmatched):
            self._written_state = self._statuses, unmatched
            with self.assignment.course.lock():
                write_report_files(self.assignment, list(self._statuses.values()), unmatched)
        if summary and summary.errors:
            self._restart_sandbox()
            summary.raise_failures()
        return graded_ids

    def _grade_submissions(self, student_ids: list[str] | None) -> GradingSummary:
        with self.assignment.course.lock():
            summary = grade_assignment(
                self.assignment, student_ids=student_ids, sandbox=self._sandbox
            )
            results = load_results(self.assignment, student_ids, summary.submission_digests)
            statuses = {result.id: get_grade_status(self.assignment, result) for result in results}
            self._statuses = statuses if student_ids is None else self._statuses | statuses
        return summary

    def _restart_sandbox(self) -> None:
        self._sandbox_stack.close()
        self._sandbox = self._sandbox_stack.enter_context(open_sandbox(self.assignment))


@contextmanager
def _run_heartbeat(script_path: Path) -> Iterator[None]:
    """Rewrite `script_path` periodically, in a thread so that grading does not block it."""
    stop_event = threading.Event()

    def write_heartbeats() -> None:
        while not stop_event.is_set():
            with suppress(OSError):  # Without a heartbeat, the page reports that updates stopped.
                write_atomically(script_path, f"onHeartbeat({time.time()})".encode())
            stop_event.wait(_HEARTBEAT_INTERVAL_SECONDS)

    thread = threading.Thread(target=write_heartbeats, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
