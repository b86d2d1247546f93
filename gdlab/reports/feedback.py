"""Writes each student's feedback page: points, diagnosed mistakes and the marker's comments."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from gdlab_runtime.notebook.cells import get_cell_source, list_cell_ids

from ..course.assignment import Assignment
from ..exceptions import CourseError
from ..feedback_files import discard_feedback, get_feedback_page_path
from ..filesystem.writing import write_atomically
from ..formatting import format_student
from ..gradebook import load_results
from ..gradebook.grade_status import GradeStatus, get_grade_status
from ..grading.figures import CAPTIONS_KEY, CaptionedImage, read_stored_figures
from ..release.student_guide import get_assignment_title
from ..results import ExerciseResult
from .markup import load_template
from .uploads import TemplateContext, write_feedback_zips


@dataclass
class FeedbackResult:
    pages: dict[str, Path] = field(default_factory=dict)  # By student id.
    zips: dict[str, Path] = field(default_factory=dict)  # By platform.
    provisional_count: int = 0  # Number of pages whose grade is not final.
    # The reason for each omission, keyed by `format_student`.
    omitted_students: dict[str, str] = field(default_factory=dict)
    omitted_from_zip: dict[str, str] = field(default_factory=dict)


def write_feedback(
    assignment: Assignment, student_ids: Collection[str] | None = None
) -> FeedbackResult:
    """Write the pages of `student_ids` or, by default, all pages and the upload archives.

    Raises:
        CourseError: None of the students has a graded submission.
    """
    with assignment.course.lock():
        results = load_results(assignment, student_ids)
        statuses = [get_grade_status(assignment, result) for result in results]
        directories = assignment.course.feedback_directory.glob("*/")
        discard_feedback(assignment, student_ids or [directory.name for directory in directories])
        if not any(status.is_graded for status in statuses):
            reason = statuses[0].blocking_reason if statuses else "there are no submissions"
            subject = ", ".join(student_ids) + ": not" if student_ids else "No submission is"
            raise CourseError(f"{subject} graded ({reason}). Any older feedback was removed.")
        feedback, contexts, statements = FeedbackResult(), {}, _load_statements(assignment)
        title = get_assignment_title(assignment)
        for status in statuses:
            if not status.is_graded:
                feedback.omitted_students[format_student(status.result)] = status.blocking_reason
                continue
            student_id = status.result.id
            contexts[student_id] = context = _build_context(assignment, status, statements)
            feedback.pages[student_id] = get_feedback_page_path(assignment, student_id)
            page = load_template("feedback.html").render(context, title=title)
            write_atomically(feedback.pages[student_id], page.encode(errors="replace"))
            if not status.is_final:
                feedback.provisional_count += 1
        if student_ids is None:
            feedback.zips, feedback.omitted_from_zip = write_feedback_zips(assignment, contexts)
    return feedback


def _build_context(
    assignment: Assignment, status: GradeStatus, statements: dict[str, str]
) -> TemplateContext:
    exercises_by_notebook: dict[str, list[ExerciseResult]] = {}
    for exercise in status.result.exercises.values():
        exercises_by_notebook.setdefault(exercise.notebook_name, []).append(exercise)
    return {
        "student": status.result,
        "grade_status": status,
        "exercises_by_notebook": exercises_by_notebook,
        "statements": statements,
        "figures": _load_figures(assignment, status.result.id),
    }


def _load_figures(assignment: Assignment, student_id: str) -> dict[str, list[CaptionedImage]]:
    """Return the figures in the autograded notebooks of `student_id`, by cell id."""
    figures: dict[str, list[CaptionedImage]] = {}
    directory = assignment.course.autograded_directory / student_id / assignment.name
    for path in directory.glob("*.ipynb"):
        if CAPTIONS_KEY.encode() in (data := path.read_bytes()):
            figures |= {cell["id"]: read_stored_figures(cell) for cell in json.loads(data)["cells"]}
    return figures


def _load_statements(assignment: Assignment) -> dict[str, str]:
    """Return the Markdown cell before each answer, by exercise name.

    It is read from the release, so that feedback discloses no unreleased text.
    """
    statements = {}
    for path in assignment.release_directory.glob("*.ipynb"):
        last_markdown = ""
        for cell in json.loads(path.read_bytes())["cells"]:
            if (name := list_cell_ids(cell)[0]) in assignment.source.exercises:
                statements[name], last_markdown = last_markdown, ""
            elif cell["cell_type"] == "markdown":
                last_markdown = get_cell_source(cell)
    return statements
