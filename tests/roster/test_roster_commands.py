"""Tests of `gdlab remove`, `restore`, `merge` and `extend`."""

import base64
import io
import json
import shutil

import minimal_course
import pytest
from PIL import Image
from platforms import make_zip, simulate_canvas_feedback_upload
from submission_files import (
    NOTEBOOK_FILENAME,
    load_results_by_id,
    make_solved_notebook,
    write_submission_files,
)
from test_platform_workflow import find_written_exercise, run_gdlab

from gdlab.course.assignment import Assignment
from gdlab.gradebook import GradebookSession
from gdlab.grading import grade_assignment
from gdlab.lms.incoming import SubmissionPoller


def make_essay_notebook(assignment, text):
    return make_solved_notebook(
        assignment,
        find_written_exercise(assignment).notebook_name,
        **{find_written_exercise(assignment).name: text},
    )


def set_manual_grade(assignment, student_id, points, comment):
    exercise = find_written_exercise(assignment)
    with GradebookSession(assignment) as session:
        cell_key = exercise.notebook_name, "gdlab", student_id
        row = session.nbgrader.find_grade(exercise.grade_cell_id, *cell_key)
        row.manual_score, row.needs_manual_grade = points, False
        session.nbgrader.find_comment(exercise.name, *cell_key).manual_comment = comment
        session.nbgrader.db.commit()


def get_essay_grade(assignment, student_id):
    result = load_results_by_id(assignment)[student_id].exercises[
        find_written_exercise(assignment).name
    ]
    return result.answer, result.points, result.comment


def collect_files(assignment, files, day):
    (assignment.course.root / "all.zip").write_bytes(make_zip(files, (2026, 3, day, 10, 0, 0)))
    run_gdlab(assignment, "collect", "all.zip")


def publish_results(assignment):
    """Run export, feedback and report. Return the exported students and the report's HTML."""
    for command in ["export", "-o", "all.json"], ["feedback"], ["report"]:
        run_gdlab(assignment, *command)
    students = json.loads((assignment.course.root / "all.json").read_text())["students"]
    pages = {
        path.parts[-3]
        for path in assignment.course.feedback_directory.glob("*/gdlab/feedback.html")
    }
    assert pages == set(students)
    return students, (assignment.course.root / "report/index.html").read_text()


def test_remove_excludes_student_and_restore_recovers_manual_grades(assignment, tmp_path):
    for student_id in "ada", "Untitled":
        write_submission_files(
            assignment, student_id, {"essay.ipynb": make_essay_notebook(assignment, "Mine.")}
        )
    grade_assignment(assignment)
    set_manual_grade(assignment, "Untitled", 0.5, "Why?")
    before = load_results_by_id(assignment)
    assert "Untitled" in publish_results(assignment)[1]

    def is_student_excluded():
        students, report = publish_results(assignment)
        return list(students) == ["ada"] and "Untitled" not in report

    shutil.move(assignment.course.submitted_directory / "Untitled", tmp_path / "away")
    grade_assignment(assignment, force=True)
    assert is_student_excluded()
    shutil.move(tmp_path / "away", assignment.course.submitted_directory / "Untitled")
    assert load_results_by_id(assignment) == before

    run_gdlab(assignment, "remove", "Untitled")
    assert is_student_excluded()
    write_submission_files(assignment, "Untitled", {"other.txt": "Later."})
    assert "has a new submission" in run_gdlab(assignment, "restore", "Untitled", status=1)
    run_gdlab(assignment, "remove", "Untitled")
    run_gdlab(assignment, "restore", "Untitled")
    assert (assignment.get_submission_directory("Untitled") / "other.txt").is_file()
    shutil.rmtree(assignment.course.submitted_directory / "Untitled")
    run_gdlab(assignment, "restore", "Untitled")
    assert load_results_by_id(assignment) == before and not grade_assignment(assignment).graded_ids


def test_merge_preserves_attempt_order_and_manual_grades(assignment):
    incorrect_notebook = make_solved_notebook(assignment, gd="def gd(): pass")
    collect_files(assignment, {f"old_5_100_{NOTEBOOK_FILENAME}": incorrect_notebook}, day=1)
    collect_files(
        assignment,
        {
            f"ida_7_101_{NOTEBOOK_FILENAME}": make_solved_notebook(assignment),
            "ida_7_102_e.ipynb": make_essay_notebook(assignment, "A"),
        },
        2,
    )
    collect_files(assignment, {"old_5_103_e.ipynb": make_essay_notebook(assignment, "B")}, day=3)
    grade_assignment(assignment)
    set_manual_grade(assignment, "7", 0.25, "Thin.")
    set_manual_grade(assignment, "5", 0.5, "Better.")
    run_gdlab(assignment, "extend", "5", "--days", "2")

    run_gdlab(assignment, "merge", "5", "7")
    grade_assignment(assignment, force=True)
    assert list(load_results_by_id(assignment)) == ["7"] and get_essay_grade(assignment, "7") == (
        "B",
        0.5,
        "Better.",
    )
    assert load_results_by_id(assignment)["7"].exercises["gd"].status == "right"
    assert "7: 48 hours more" in run_gdlab(assignment, "extend")
    backup = json.loads(
        (
            assignment.course.submitted_directory / ".removed/5/marks-before-merging.jsonl"
        ).read_text()
    )
    assert backup["7"][find_written_exercise(assignment).name]["points"] == 0.25
    run_gdlab(assignment, "feedback")
    uploads = {("7", "101"): "a.ipynb", ("7", "102"): "e.ipynb"}
    assert list(
        simulate_canvas_feedback_upload(
            assignment.course.feedback_directory / "canvas-feedback.zip", uploads
        )
    ) == ["7"]
    run_gdlab(assignment, "restore", "5")
    assert get_essay_grade(assignment, "5") == ("B", 0.5, "Better.")


def test_merge_renames_student_and_skips_grade_of_different_answer(assignment):
    timestamp_file = {"timestamp.txt": "2026-03-01 10:00:00 UTC"}
    write_submission_files(
        assignment,
        "Untitled",
        {"e.ipynb": make_essay_notebook(assignment, "Early.")} | timestamp_file,
    )
    collect_files(
        assignment, {"ida_7_101_e.ipynb": make_essay_notebook(assignment, "Late.")}, day=5
    )
    grade_assignment(assignment)
    set_manual_grade(assignment, "Untitled", 0.5, "Good.")
    assert "who had no submission" in run_gdlab(assignment, "merge", "Untitled", "quill")
    assert get_essay_grade(assignment, "quill") == ("Early.", 0.5, "Good.")
    output = run_gdlab(assignment, "merge", "quill", "7")
    assert f"counts for 7:\n  {find_written_exercise(assignment).name}" in output
    assert get_essay_grade(assignment, "7") == ("Late.", None, "")


@pytest.mark.parametrize(
    ("target_comment", "expected_comment"),
    [
        ("It is not stable.", "It is not stable.\n\nstable."),
        ("Why? \n\nstable.", "Why? \n\nstable."),
    ],
)
def test_merge_copies_comment_unless_target_has_same_paragraph(
    assignment, target_comment, expected_comment
):
    for student_id in "ida", "Untitled":
        notebook = make_essay_notebook(assignment, "Same.")
        write_submission_files(assignment, student_id, {"essay.ipynb": notebook})
    grade_assignment(assignment)
    set_manual_grade(assignment, "ida", 0.5, target_comment)
    set_manual_grade(assignment, "Untitled", 0.5, "stable.")
    run_gdlab(assignment, "merge", "Untitled", "ida")
    assert get_essay_grade(assignment, "ida") == ("Same.", 0.5, expected_comment)


def test_poller_does_not_recreate_merged_id(assignment):
    def poll_twice():
        poller = SubmissionPoller(assignment, assignment.course.root / "drop")
        return poller.collect_new_submissions() + poller.collect_new_submissions()

    poll_twice()
    (assignment.course.root / "drop/idda.ipynb").write_text(
        json.dumps(make_solved_notebook(assignment))
    )
    assert poll_twice() == ["idda"]
    run_gdlab(assignment, "merge", "idda", "ida")
    assert poll_twice() == [] and list(load_results_by_id(assignment)) == ["ida"]
    assert load_results_by_id(assignment)["ida"].exercises["gd"].status == "right"


def test_extend_applies_before_and_after_submission(assignment):
    with (assignment.course.root / "nbgrader_config.py").open("a") as config:
        config.write('c.LateSubmissionPlugin.penalty_method = "zero"\n')
    assignment = Assignment.open(assignment.course.root)
    assert "no due date" in run_gdlab(
        assignment, "extend", "ada", "--until", "2027-03-09 10:00Z", status=1
    )
    assert "has no submission yet" in run_gdlab(
        assignment, "extend", "ada", "--days", "4", "--hours", "10"
    )
    assert load_results_by_id(assignment) == {}
    with GradebookSession(assignment) as session:
        session.nbgrader.update_or_create_assignment("gdlab", duedate="2027-03-05 00:00:00 UTC")
    for student_id in "ada", "bob":
        write_submission_files(
            assignment,
            student_id,
            {
                NOTEBOOK_FILENAME: make_solved_notebook(assignment),
                "timestamp.txt": "2027-03-09 10:00:00 UTC",
            },
        )
    grade_assignment(assignment)
    full_points = load_results_by_id(assignment)["ada"].points
    page = assignment.course.feedback_directory / "bob/gdlab/feedback.html"
    assert full_points > 0

    for options, points in [
        (["--until", "2027-03-09 09:59 UTC"], 0),
        (["--until", "2027-03-09 05:00-05:00"], full_points),
        (["--days", "0"], 0),
    ]:
        run_gdlab(assignment, "extend", "bob", *options)
        assert not page.exists()
        students, _ = publish_results(assignment)
        assert (students["ada"]["points"], students["bob"]["points"]) == (full_points, points)
        assert ("late penalty" in page.read_text()) == (points == 0)
    assert "before the due" in run_gdlab(
        assignment, "extend", "bob", "--until", "2027-03-01 00:00Z", status=1
    )


@pytest.fixture(scope="module")
def single_student_assignment(course_factory):
    assignment = course_factory()
    collect_files(
        assignment,
        {
            f"Ida Quill_7_assignsubmission_file/{NOTEBOOK_FILENAME}": make_solved_notebook(
                assignment
            )
        },
        day=1,
    )
    return assignment


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["remove", "8"], 1, "has no submission"),
        (["remove", ".."], 1, "cannot be an id"),
        (["restore", "8"], 1, "8 has no archived submission"),
        (["merge", "7", "7"], 1, "itself"),
        (["merge", "7", "../source"], 1, "cannot be an id"),
        (["merge", "7", ""], 1, "cannot be an id"),
        (["extend", "ida quill", "--days", "1"], 1, "Do you mean 7?"),
        (["extend", "7"], 2, "--days"),
        (["extend", "7", "--until", "2027-03-08"], 2, "the zone"),
    ],
)
def test_roster_command_with_invalid_arguments_changes_no_files(
    single_student_assignment, command, status, message
):
    before = sorted(single_student_assignment.course.submitted_directory.rglob("*"))
    assert message in run_gdlab(single_student_assignment, *command, status=status)
    assert sorted(single_student_assignment.course.submitted_directory.rglob("*")) == before


def test_merge_selects_later_submission_and_skips_grade_of_different_image(tmp_path):
    assignment = Assignment.open(minimal_course.create_minimal_course(tmp_path, gdlab=["1_first"]))
    for student_id, colour, day in ("old", "red", 1), ("ida", "blue", 2):
        files = minimal_course.make_answered_notebook(
            assignment, "1_first", question_double="![](attachment:image.png)"
        )
        Image.new("RGB", (3, 2), colour).save(png := io.BytesIO(), "png")
        image = {"image/png": base64.b64encode(png.getvalue()).decode()}
        files["1_first.ipynb"]["cells"][-1]["attachments"] = {"image.png": image}
        write_submission_files(
            assignment, student_id, files | {"timestamp.txt": f"2027-01-0{day} 00:00:00 UTC"}
        )
    minimal_course.invoke_gdlab(tmp_path, "grade")
    minimal_course.set_manual_grade(tmp_path, "gdlab", "old", "question-double", 0.25)
    assert "Not moved" in minimal_course.invoke_gdlab(tmp_path, "merge", "old", "ida")
    ida = load_results_by_id(assignment)["ida"]
    assert ida.submitted_at.day == 2 and ida.exercises["question-double"].awaits_marking
