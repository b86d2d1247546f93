"""Courses created by released versions keep their data, and their notebooks still run."""

import json

import nbformat
import pytest
from course_archives import extract_course, query_gradebook
from minimal_course import invoke_gdlab
from nbclient import NotebookClient

from gdlab.course.assignment import Assignment
from gdlab.marking.actions import MarkingAction
from gdlab.marking.service import MarkingService

QUESTION = "question-step"
STUDENT_FIELDS = "name", "points", "final", "late_penalty", "submitted_at"
EXERCISE_FIELDS = "points", "verdict", "comment"


def read_original_export(course_directory):
    """Return the students in the JSON export that the old version wrote."""
    return json.loads((course_directory / "as-exported.json").read_text())["students"]


def export_students(course_directory):
    invoke_gdlab(course_directory, "export", "--format", "json", "-o", "now.json")
    return json.loads((course_directory / "now.json").read_text())["students"]


def select_grade_fields(students):
    """Reduce exported `students` to the fields that must be equal in every version."""
    return {
        student_id: [
            [student[field] for field in STUDENT_FIELDS],
            {
                name: [exercise[field] for field in EXERCISE_FIELDS]
                for name, exercise in student["exercises"].items()
            },
        ]
        for student_id, student in students.items()
    }


def assert_grades_unchanged(course_directory, message=""):
    expected = select_grade_fields(read_original_export(course_directory))
    assert select_grade_fields(export_students(course_directory)) == expected, message


def read_stored_digests(course_directory):
    """Return the submission, grading, answer, image and behaviour digests, by student id."""
    sql = "SELECT student_id, files, rules, versions, outcomes FROM gdlab_grading"
    return {
        student_id: [
            *digests,
            [(data.get("behaviour"), data.get("pictures")) for data in json.loads(text).values()],
        ]
        for student_id, *digests, text in query_gradebook(course_directory, sql)
    }


def find_answer(service, student_id):
    """Return the group and the member entry of the student's answer to `QUESTION`."""
    return next(
        (group, member)
        for group in service.get_question(QUESTION)["groups"]
        for member in group["members"]
        if member["id"] == student_id
    )


@pytest.fixture(scope="module")
def courses(tmp_path_factory):
    """The extracted courses that several tests share, by version."""
    return {
        version: extract_course(version, tmp_path_factory.mktemp("old"))
        for version in ("1.0", "1.2")
    }


def test_version_1_0_keeps_grades_comments_and_penalties(courses, disabled_crash_detection):
    course_directory = courses["1.0"]
    original = read_original_export(course_directory)
    has_penalty = [original[student_id]["late_penalty"] > 0 for student_id in ("103", "104", "105")]
    assert has_penalty == [True, False, True]
    assert original["106"]["exercises"]["gd"]["points"] == 0.75
    assert_grades_unchanged(course_directory)
    for command in ["grade"], ["release"], ["grade", "--force"]:
        invoke_gdlab(course_directory, *command)
        assert_grades_unchanged(course_directory, command)
    for command in "feedback", "report":
        invoke_gdlab(course_directory, command)
    autograded_paths = course_directory.glob("autograded/*/*/*.ipynb")
    assert "Marking guide" not in "".join(path.read_text() for path in autograded_paths)


def test_version_1_2_keeps_export_and_digests_after_regrading(courses):
    course_directory = courses["1.2"]
    original = read_original_export(course_directory)
    exercises = original["107"]["exercises"]
    # `gd` is held, the hold on `agd` is settled, and `QUESTION` awaits review.
    assert [exercises[name]["points"] for name in ("gd", "agd", QUESTION)] == [None, 0, None]
    assert export_students(course_directory) == original
    digests = read_stored_digests(course_directory)
    invoke_gdlab(course_directory, "grade", "--force")
    assert_grades_unchanged(course_directory)
    assert read_stored_digests(course_directory) == digests


def test_version_1_2_keeps_rubric_decisions_flags_and_undo_log(tmp_path):
    course_directory = extract_course("1.2", tmp_path)
    service = MarkingService(Assignment.open(course_directory))
    rubric = service.get_question(QUESTION)["rubric"]
    assert [(item["points"], item["comment"]) for item in rubric] == [
        (0.5, ""),
        (0.25, "Name the rate."),
    ]
    flagged_group, _ = find_answer(service, "105")
    assert flagged_group["flagged"] and flagged_group["mark"]["points"] == 0.25
    changed_group, _ = find_answer(service, "107")
    assert changed_group["state"] == "review" and "First answer." in changed_group["previousHtml"]
    group, member = find_answer(service, "101")
    assert not group["flagged"] and group["mark"]["marker"] == "ta"
    assert group["mark"]["decision"] == {
        "lines": ["guide-1"],
        "points": None,
        "note": "Incomplete.",
    }

    undo = MarkingAction(
        "undo-101", "undo", QUESTION, "ta", {"101": member["seen"]}, undone_action_id="mark-101"
    )
    assert service.apply_actions([undo]) == {}
    assert export_students(course_directory)["101"]["exercises"][QUESTION]["points"] == 1


@pytest.mark.parametrize(
    ("version", "expected_summary"),
    [("1.0", "7 of 7 checks pass"), ("1.2", "79 of 79 points")],
    ids=["1.0", "1.2"],
)
def test_old_source_notebook_runs_with_current_helpers(
    courses, version, expected_summary, disabled_crash_detection
):
    course_directory = courses[version]
    invoke_gdlab(course_directory, "release")  # Also runs the experiments of every notebook.
    assert_grades_unchanged(course_directory)
    source_directory = course_directory / "source/gdlab"
    notebook = nbformat.read(source_directory / "03_deterministic.ipynb", 4)
    NotebookClient(notebook, timeout=300).execute(cwd=source_directory)
    assert expected_summary in json.dumps(notebook.cells[-1].outputs)


@pytest.mark.parametrize("version", ["1.0", pytest.param("1.1", marks=pytest.mark.long)])
def test_adding_advanced_assignment_keeps_grades(version, tmp_path):
    course_directory = extract_course(version, tmp_path)
    assert "release/gdlab-advanced.zip" in invoke_gdlab(course_directory, "new", "gdlab-advanced")
    assert_grades_unchanged(course_directory)
    if version == "1.1":
        invoke_gdlab(course_directory, "grade", "--force")
        assert_grades_unchanged(course_directory)
