"""Exports one assignment's grades as CSV, as JSON, or as a platform's grade file."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from ..course.assignment import Assignment
from ..exceptions import CourseError
from ..feedback_files import get_feedback_zip_path
from ..filesystem.writing import write_atomically
from ..formatting import format_points, format_student
from ..gradebook import load_results
from ..gradebook.grade_status import GradeStatus, get_grade_status
from ..lms.csv_files import GradeFractions, Rows, encode_csv
from ..lms.platforms import PLATFORMS
from ..results import ExerciseResult, StudentResult
from ..submissions.history import load_history
from ..submissions.upload_names import CANVAS, PlatformName

NO_SUBMISSIONS_MESSAGE = "There are no submissions. Run `gdlab collect ZIP`, then `gdlab grade`."
TABLE_ENCODING = "utf-8-sig"  # Excel needs the byte order mark.


@dataclass
class ExportResult:
    exported_ids: list[str] = field(default_factory=list)  # The ids with a grade in the file.
    # The reason why a student's grade is omitted, by student label (name and id).
    omitted_students: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    upload_instructions: list[str] = field(default_factory=list)
    has_unmarked_answers: bool = False  # A grade is omitted only because answers await marking.


def export_grades(
    assignment: Assignment,
    format: str,
    output: Path,
    roster: Path | None = None,
    column: str | None = None,
    provisional: bool = False,
    is_explicit: bool = True,
) -> ExportResult:
    """Write the grades of `assignment` to `output`.

    Args:
        format: "csv", "json" or the name of a platform.
        roster: The platform's worksheet or gradebook to fill in.
        column: The title or id of the grade column in Canvas's gradebook.
        provisional: Count unmarked answers as 0, instead of omitting the student's grade.
        is_explicit: Whether the user named `assignment`. If not, an ambiguous `roster` is rejected.
    """
    platform_name = next((name for name in PLATFORMS if name == format), None)
    _validate_options(platform_name, output, roster, column)
    with assignment.course.lock():
        statuses = [get_grade_status(assignment, result) for result in load_results(assignment)]
    if not statuses:
        raise CourseError(NO_SUBMISSIONS_MESSAGE)
    export = ExportResult()
    for status in statuses:
        if is_exportable(status, provisional):
            export.exported_ids.append(status.result.id)
        else:
            export.omitted_students[format_student(status.result)] = status.blocking_reason
        export.has_unmarked_answers |= not provisional and status.awaits_only_marking
    if roster and platform_name:
        PLATFORMS[platform_name].validate_roster(assignment, roster, is_explicit)
        results = {status.result.id: status.result for status in statuses}
        data = _encode_grade_file(assignment, platform_name, roster, column, results, export)
        export.upload_instructions = _format_upload_instructions(assignment, platform_name, output)
    elif format == "json":
        students = {status.result.id: _serialize_student(status) for status in statuses}
        data = encode_json({"students": students})
    else:
        data = encode_csv(_build_grade_rows(statuses, provisional), TABLE_ENCODING)
    for status in statuses:
        if status.result.id in export.exported_ids:
            lines = status.warnings
            if not status.is_final:
                lines = [f"provisional: {status.blocking_reason}.", *lines]
            export.notes += [f"{format_student(status.result)}: {line}" for line in lines]
    try:
        write_atomically(output, data, assignment.course.private_mode)
    except OSError as error:
        raise CourseError(f"{output} cannot be written: {error.strerror}.") from None
    return export


def infer_export_format(assignment: Assignment, output: Path | None, roster: Path | None) -> str:
    """Return the submissions' platform if there is a `roster`, or else the format of `output`."""
    if roster is None:
        return "json" if output and output.suffix.lower() == ".json" else "csv"
    for student_id in assignment.list_student_ids():
        if attempt := load_history(assignment, student_id).latest_platform_attempt:
            return attempt.origin
    return "csv"


def is_exportable(status: GradeStatus, provisional: bool) -> bool:
    return status.is_final or provisional and status.awaits_only_marking


def encode_json(document: dict[str, object]) -> bytes:
    return json.dumps(document, indent=1).encode() + b"\n"


def _validate_options(
    platform_name: PlatformName | None, output: Path, roster: Path | None, column: str | None
) -> None:
    if platform_name and not roster:
        description = f"{platform_name.title()}'s {PLATFORMS[platform_name].ROSTER_DESCRIPTION}"
        raise CourseError(f"--format {platform_name} needs --roster FILE: {description}.")
    if roster and not platform_name:
        raise CourseError(f"--roster requires --format {' or '.join(PLATFORMS)}.")
    if column and platform_name != CANVAS:
        raise CourseError("--column requires --format canvas.")
    if roster and output.exists() and output.samefile(roster):
        raise CourseError(
            f"{output} is the roster, which the export would overwrite. Pass another path to -o."
        )


def _encode_grade_file(
    assignment: Assignment,
    platform_name: PlatformName,
    roster: Path,
    column: str | None,
    results: dict[str, StudentResult],
    export: ExportResult,
) -> bytes:
    """Return the platform's grade file, and record the omitted students in `export`."""
    fractions: GradeFractions = {}
    for student_id, result in results.items():
        attempt = load_history(assignment, student_id).latest_platform_attempt
        # An id from another platform may denote a different person in `platform_name`.
        if attempt and attempt.origin != platform_name:
            reason = f"collected from {attempt.origin.title()}"
            export.omitted_students[format_student(result)] = reason
        elif student_id in export.exported_ids:
            fractions[student_id] = result.points / (result.max_points or 1)
        else:
            fractions[student_id] = None
    file = PLATFORMS[platform_name].build_grade_file(assignment, roster, fractions, column)
    export.exported_ids, export.notes = file.graded_ids, file.notes
    for student_id, reason in sorted(file.unmatched.items()):
        export.omitted_students[format_student(results[student_id])] = reason
    export.omitted_students |= dict.fromkeys(file.absent, file.absence_reason)
    return encode_csv(file.rows, "utf-8")


def _format_upload_instructions(
    assignment: Assignment, platform_name: PlatformName, output: Path
) -> list[str]:
    zip_path = get_feedback_zip_path(assignment, platform_name)
    feedback = os.path.relpath(zip_path, assignment.course.root)
    command = assignment.format_command("feedback")
    steps = PLATFORMS[platform_name].UPLOAD_INSTRUCTIONS
    return [step.format(output=output, feedback=feedback, command=command) for step in steps]


def _serialize_student(status: GradeStatus) -> dict[str, object]:
    result = status.result
    return {
        "name": result.name,
        "points": result.points if status.is_graded else None,
        "max_points": result.max_points,
        "final": status.is_final,
        "status": _format_status(status),
        "late_penalty": result.late_penalty,
        "submitted_at": _format_submission_time(result) or None,
        "problems": result.problems,
        "notes": result.notes + status.warnings,
        "exercises": {name: _serialize_exercise(item) for name, item in result.exercises.items()},
    }


def _serialize_exercise(exercise: ExerciseResult) -> dict[str, object]:
    return {
        "points": exercise.points,
        "max_points": exercise.max_points,
        "verdict": exercise.status,
        "mistake": exercise.mistake,
        "lines": exercise.lines,
        "lines_claim": exercise.lines_claim,
        "variant": exercise.variant,
        "part": exercise.notebook_name,
        "written": exercise.is_written,
        "awaits_marking": exercise.awaits_marking,
        "message": exercise.message,
        "comment": exercise.comment,
    }


def _build_grade_rows(statuses: list[GradeStatus], provisional: bool) -> Rows:
    exercise_names = list(statuses[0].result.exercises)
    titles = ["id", "name", "points", "max_points", "status", "late_penalty", "submitted_at"]
    rows = [titles + exercise_names]
    for status in statuses:
        result = status.result
        total = format_points(result.points) if is_exportable(status, provisional) else ""
        rows.append(
            [
                result.id,
                result.name,
                total,
                format_points(result.max_points),
                _format_status(status),
            ]
            + [format_points(result.late_penalty), _format_submission_time(result)]
            + [format_points(result.exercises[name].points) for name in exercise_names]
        )
    return rows


def _format_status(status: GradeStatus) -> str:
    return "final" if status.is_final else f"not final: {status.blocking_reason}"


def _format_submission_time(result: StudentResult) -> str:
    return f"{result.submitted_at:%Y-%m-%dT%H:%M:%S}Z" if result.submitted_at else ""
