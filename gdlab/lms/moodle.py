"""The `Platform` for Moodle: fills the grading worksheet, and finds the recipients of feedback."""

from pathlib import Path

from ..course.assignment import Assignment
from ..submissions.upload_names import parse_moodle_upload
from . import csv_files
from .assignment_detection import validate_worksheet
from .csv_files import GradeFile, GradeFractions
from .moodle_identity import SubmissionNames, match_submissions
from .moodle_roster import load_stored_worksheet, load_submission_names, store_worksheet
from .moodle_worksheet import read_worksheet

ROSTER_DESCRIPTION = "grading worksheet"
UPLOAD_INSTRUCTIONS = [
    'In the assignment\'s settings, enable the feedback types "Offline grading worksheet" and '
    '"Feedback files". Use Moodle in the language in which you downloaded the worksheet.',
    'Grades first: under Submissions, choose "Upload grading worksheet" and give it {output} '
    '(UTF-8, comma). If these students already have a grade or feedback, tick "Allow updating '
    'records that have been modified more recently". Check the list of changes, and confirm.',
    'Feedback second: run {command}, choose "Upload multiple feedback files in a zip" and '
    "give it {feedback}. In the other order, Moodle skips the grades.",
]

parse_entry_name = parse_moodle_upload
validate_roster = validate_worksheet


def restore_filenames(filenames: list[str]) -> list[str]:
    """Return `filenames` unchanged, because Moodle does not rename uploads."""
    return filenames


def build_grade_file(
    assignment: Assignment, roster: Path, fractions: GradeFractions, column: str | None
) -> GradeFile:
    """Fill the worksheet `roster` and store a copy. It has one grade column: `column` is unused."""
    file = fill_worksheet(roster, fractions, load_submission_names(assignment))
    store_worksheet(assignment, roster)
    return file


def fill_worksheet(roster: Path, fractions: GradeFractions, names: SubmissionNames) -> GradeFile:
    """Return the grade file for the worksheet `roster`. Each group member gets the same grade."""
    worksheet = read_worksheet(roster)
    columns = worksheet.columns
    matches = match_submissions(worksheet, {key: names.get(key) for key in fractions})
    student_ids = {member: key for key, group in matches.participants.items() for member in group}
    # No other column is uploaded: Moodle would overwrite each stored comment with the cell's text.
    required = columns.id, columns.name, columns.grade, columns.max_grade, columns.modified
    output_columns = [index for index in required if index is not None]
    header = [worksheet.header[index] for index in output_columns]
    file = GradeFile([header], unmatched=matches.unmatched, notes=matches.notes)
    if any(map(names.get, file.unmatched)):  # An unmatched submission may be their group's.
        file.absence_reason = "no submission was matched to them"
    for participant_id, row in worksheet.rows.items():
        label = worksheet.format_participant(participant_id)
        student_id = student_ids.get(participant_id)
        old_grade, row[columns.grade] = row[columns.grade], ""  # Moodle skips a blank grade.
        if student_id is None:
            file.absent.append(label)
        elif (fraction := fractions[student_id]) is not None:
            location = f"In {roster.name}, the maximum grade of {label}"
            max_grade = csv_files.parse_max_grade(row[columns.max_grade], location)
            row[columns.grade] = grade = csv_files.format_grade(fraction, max_grade)
            if student_id not in file.graded_ids:
                file.graded_ids.append(student_id)
            if old_grade and csv_files.parse_number(old_grade) != float(grade):
                file.notes.append(f"{label}: {grade} replaces the grade {old_grade}.")
        status = worksheet.get_draft_status(participant_id, matches.group_column)
        if student_id and status:
            file.notes.append(
                f"{label}: the work is a draft that was never submitted (Moodle status "
                f'"{status}"). It is graded like any submission.'
            )
        file.rows.append([row[index] for index in output_columns])
    return file


def resolve_feedback_recipients(
    assignment: Assignment,
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Return the Moodle ids to which each submission's feedback is addressed.

    In a group assignment, newer Moodle versions interpret an id as a group's, and older ones as a
    participant's. An id is used only if neither interpretation selects a non-member.

    Returns:
        By student id: the recipient ids, and the reason if that id is not among them.
    """
    names = load_submission_names(assignment)
    if not (worksheet := load_stored_worksheet(assignment)):
        reason = (
            "the recipient is unknown without Moodle's worksheet; run "
            "`gdlab export --format moodle --roster FILE` first"
        )
        return {}, dict.fromkeys(names, reason)
    matches = match_submissions(worksheet, names)
    # A group's id is known only from its submission.
    matched_ids = {member for members in matches.participants.values() for member in members}
    has_all_group_ids = matched_ids == worksheet.rows.keys()
    recipients: dict[str, list[str]] = {student_id: [] for student_id in names}
    omitted = {}
    for student_id in names:
        members = matches.participants.get(student_id, [])
        if student_id in matches.group_ids and has_all_group_ids:
            recipients[student_id] = [member for member in members if member not in names]
        is_unambiguous = student_id not in worksheet.rows and (members or matches.is_individual)
        if student_id in members or is_unambiguous:
            recipients[student_id].append(student_id)
        elif members:
            omitted[student_id] = (
                "a participant outside the group has the group's id, and some Moodle versions "
                "would send them the feedback; attach it in Moodle's grading page"
            )
        else:
            omitted[student_id] = matches.unmatched[student_id]
    return recipients, omitted
