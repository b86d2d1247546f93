"""Several assignments in one course directory, with minimal notebooks."""

import json
import shutil
from datetime import datetime
from unittest.mock import patch

import pytest
from minimal_course import (
    create_minimal_course,
    export_students,
    get_marking_state,
    grade_with_rubric,
    invoke_gdlab,
    make_answered_notebook,
    move_source_notebooks,
    read_csv_rows,
    set_manual_grade,
    write_moodle_download,
    write_moodle_worksheet,
    write_source_notebook,
)
from platforms import format_csv, make_canvas_gradebook_rows
from submission_files import run_program, write_submission_files

from gdlab.course.assignment import Assignment
from gdlab.exceptions import CourseError
from gdlab.gradebook import GradebookSession, moves
from gdlab.lms import canvas
from gdlab.lms.collect import collect_download
from gdlab.release import crash_detection
from gdlab.roster.identity import IdentityResolver

CROSS_ASSIGNMENT_ANSWER = 'my_work("double")(my_work("double")(x))'


@pytest.fixture
def weeks(tmp_path):
    root = create_minimal_course(tmp_path / "course", week1=["1_first"], week2=["2_second"])
    return Assignment.open(root).all_assignments


def collect_moodle_submissions(assignment, submissions, people=None, **options):
    roster = people and write_moodle_worksheet(
        assignment.course.root / "sheet.csv", people, **options
    )
    collect_download(
        assignment,
        write_moodle_download(assignment.course.root / "download.zip", submissions),
        roster,
    )


def test_assignment_names_lists_gdlab_assignments_in_natural_order(tmp_path):
    root = create_minimal_course(tmp_path, week10=["1_first"], week2=["1_first"], final=["3_third"])
    (root / "source/gdlab").mkdir()
    (root / "source/stock").mkdir()
    (root / "source/stock/a.ipynb").write_text('"from gdlab_helpers import simu_linreg"')
    assert Assignment.open(root).course.assignment_names == ["week2", "week10", "final"]
    assert "They are: week2, week10, final" in invoke_gdlab(
        root, "grade", "--assignment=stock", fails=True
    )


def test_commands_ignore_assignment_without_submissions(tmp_path):
    root = create_minimal_course(tmp_path, **{"gdlab": ["1_first"], "gdlab-advanced": ["2_second"]})
    assignment = Assignment.open(root)
    invoke_gdlab(root, "extend", "ida", "--days", 1)
    notebook = make_answered_notebook(assignment, "1_first", double="2 * x")["1_first.ipynb"]
    (root / "submitted/ida").mkdir(parents=True)
    (root / "submitted/ida/work.ipynb").write_text(json.dumps(notebook))
    (root / "source/gdlab-advanced/draft.ipynb").write_text("in mid-edit")
    for command in "grade", "feedback", "report", "export":
        invoke_gdlab(root, command)
    assert [row["points"] for row in read_csv_rows(root / "grades.csv")] == ["2"]
    assert (root / "report/index.html").exists() and "ida: 24 hours" in invoke_gdlab(root, "extend")


def test_collect_rejects_download_of_wrong_or_ambiguous_assignment(weeks):
    week1, week2 = weeks
    root, path = week1.course.root, week1.course.root / "download.zip"
    write_moodle_download(path, {(1, "Ada"): make_answered_notebook(week2, "2_second")})
    assert "those of week2, not of week1" in invoke_gdlab(
        root, "collect", path, "--assignment=week1", fails=True
    )
    write_moodle_download(path, {(1, "Ada"): {"work.ipynb": "damaged"}})
    assert "NAME: week1, week2" in invoke_gdlab(root, "collect", path, fails=True)
    assert week1.list_student_ids() == week2.list_student_ids() == []


def test_grade_resolves_my_work_to_same_student_or_leaves_answer_ungraded(weeks):
    week1, week2 = weeks
    root = week1.course.root
    correct_files, incorrect_files = (
        make_answered_notebook(week1, "1_first", double=code) for code in ("2 * x", "3 * x")
    )
    collect_moodle_submissions(week1, {(1, "Ada"): correct_files, (2, "Bo"): incorrect_files})
    dependent = make_answered_notebook(week2, "2_second", quadruple=CROSS_ASSIGNMENT_ANSWER)
    submissions = {(2, "Ada"): dependent, (3, "Bo"): dependent, (1, "Cy"): dependent}
    collect_moodle_submissions(week2, submissions)

    def grade_and_get_statuses():
        invoke_gdlab(root, "grade", "--assignment=week2")
        rows = export_students(root, "week2").values()
        return {row["name"]: row["exercises"]["quadruple"]["verdict"] for row in rows}

    assert grade_and_get_statuses() == dict.fromkeys(["Ada", "Bo", "Cy"], "not_graded")
    collect_moodle_submissions(
        week1, {(1, "Ada"): correct_files, (2, "Bo"): incorrect_files}, {1: "Ada", 2: "Bo", 3: "Cy"}
    )
    assert grade_and_get_statuses() == {"Ada": "right", "Bo": "wrong", "Cy": "not_graded"}
    with GradebookSession(week1) as session:  # Formgrader must not show Ada's name on Cy's work.
        assert session.nbgrader.find_student("1").last_name is None
    invoke_gdlab(root, "extend", "1", "--days", 2, "--assignment=week1")
    assert "none" in invoke_gdlab(root, "extend", "--assignment=week2")
    invoke_gdlab(root, "remove", "1", "--assignment=week1")
    assert (week1.list_student_ids(), export_students(root, "week2")["1"]["name"]) == (["2"], "Cy")
    invoke_gdlab(root, "restore", "1")
    assert export_students(root, "week1")["1"]["name"] == "Ada"


@pytest.mark.parametrize(
    "first, second, emails, expected_id",
    [
        ({1: ("Al Li", "a"), 2: ("Al Li", "b")}, {1: ("Al Li", "b"), 2: ("Al Li", "a")}, True, "2"),
        ({1: "Al Li", 2: "Al Li"}, {1: "Al Li", 2: "Al Li"}, False, None),
        ({1: "Al Li", 2: "Bo"}, {1: "Bo", 2: "Al Li"}, False, "2"),
        ({1: ("Al Li", "a"), 2: "Bo"}, {1: "Bo", 2: ("Al Ng", "a")}, True, "2"),
        ({1: ("Al Li", "a"), 2: "Bo"}, {1: "Bo", 2: ("Al Li", "other")}, True, None),
        ({1: ("Al Li", "office"), 2: "Bo"}, {1: "Bo", 2: ("Cy", "office")}, True, None),
    ],
    ids=["same name", "same name, no email", "no email", "new name", "new email", "shared email"],
)
def test_find_person_joins_only_unambiguous_identities(weeks, first, second, emails, expected_id):
    for week, people in zip(weeks, (first, second)):
        files = make_answered_notebook(week, *week.source.notebooks)
        names = {
            key: person if isinstance(person, str) else person[0] for key, person in people.items()
        }
        collect_moodle_submissions(week, dict.fromkeys(names.items(), files), people, emails=emails)
    assert IdentityResolver(weeks).find_person(weeks[0], "1").ids.get("week2") == expected_id


def test_nbgrader_autograde_grades_each_assignment(weeks):
    week1, week2 = weeks
    write_submission_files(week1, "ida", make_answered_notebook(week1, "1_first", double="2 * x"))
    write_submission_files(
        week2, "ida", make_answered_notebook(week2, "2_second", quadruple=CROSS_ASSIGNMENT_ANSWER)
    )
    run_program("nbgrader", "autograde", "week*", cwd=week1.course.root)
    invoke_gdlab(week1.course.root, "export", "--term")
    [row] = read_csv_rows(week1.course.root / "term.csv")
    assert [row[title] for title in ("id", "week1", "week2", "points")] == ["ida", "2", "2", "4"]


@pytest.mark.parametrize(
    "names, title", [(["week1", "week10"], "Week 1"), (["gdlab", "gdlab-advanced"], "Lab: gdlab")]
)
def test_fill_gradebook_rejects_column_of_other_assignment(tmp_path, names, title):
    roster = tmp_path / "gradebook.csv"
    roster.write_text(format_csv(make_canvas_gradebook_rows({"7": ("A", "")}, f"{title} (5)")))
    assert canvas.fill_gradebook(roster, {"7": 1.0}, None, names).graded_ids == ["7"]
    roster.write_text(format_csv(make_canvas_gradebook_rows({"7": ("A", "")}, f"{names[1]} (5)")))
    with pytest.raises(CourseError, match="--column"):
        canvas.fill_gradebook(roster, {"7": 1.0}, None, names)


def test_release_rejects_crash_or_solution_leak_and_caches_runs(weeks):
    week1, week2 = weeks
    root = week1.course.root
    write_source_notebook(
        week2.source_directory, "2_second", "quadruple(1)", "my_work('double')(1)"
    )
    output = invoke_gdlab(root, "release", fails=True)
    assert "run blank, crashes in the cell `try-0` (NotImplementedError" in output
    # `try-1` calls `my_work`, which fails for a student who skipped week 1.
    assert "run solved, crashes in the cell `try-1`" in output
    assert "solved, crashes in the cell `try-0`" not in output
    assert [path.name for path in root.glob("release/*.zip")] == ["week1.zip"]
    write_source_notebook(
        week2.source_directory, "2_second", "if False:\n    def double(x):\n        return 2 * x"
    )
    assert "the solution of `double`" in invoke_gdlab(root, "release", fails=True)
    with patch.object(crash_detection, "_find_crashes", side_effect=AssertionError):
        invoke_gdlab(root, "release", "--assignment=week1")


@pytest.fixture(scope="module")
def marked_course(tmp_path_factory):
    """A marked course. Ada answered both notebooks, Bo the first, Cy none, and Di was late."""
    root = create_minimal_course(tmp_path_factory.mktemp("marked"), gdlab=["1_first", "2_second"])
    with (root / "nbgrader_config.py").open("a") as config:
        config.write('c.LateSubmissionPlugin.penalty_method = "zero"\n')
    assignment = Assignment.open(root)
    first = make_answered_notebook(assignment, "1_first", double="2 * x", question_double="Yes.")
    second = make_answered_notebook(
        assignment, "2_second", quadruple="4 * x", question_quadruple="No."
    )
    blank = make_answered_notebook(assignment, "2_second")
    submissions = {(1, "Ada"): first | second, (2, "Bo"): first | blank, (3, "Cy"): blank}
    collect_moodle_submissions(assignment, submissions | {(4, "Di"): second, (5, "Ed"): second})
    (assignment.get_submission_directory("4") / "timestamp.txt").write_text(
        "2027-01-02 00:00:00 UTC"
    )
    with GradebookSession(assignment) as session:
        session.nbgrader.update_or_create_assignment("gdlab", duedate=datetime(2027, 1, 1))
    invoke_gdlab(root, "grade")
    for student_id in "1", "2":
        set_manual_grade(root, "gdlab", student_id, "question-double", 0.25, "Thin.")
    for student_id in "1", "4", "5":
        set_manual_grade(root, "gdlab", student_id, "question-quadruple", 0.75, "Nearly.")
    grade_with_rubric(assignment, "5", "question-quadruple", "ann")
    return root


def export_all_grades(root):
    """Return the points, comments and late penalties of all assignments, by student name."""
    grades = {}
    for assignment in Assignment.open(root).all_assignments:
        for row in export_students(root, assignment.name).values():
            assert row["final"]
            for name, exercise in row["exercises"].items():
                if exercise["points"] or exercise["comment"]:
                    grades[row["name"], name] = exercise["points"], exercise["comment"]
            if row["late_penalty"]:
                grades[row["name"], "late"] = row["late_penalty"]
    return grades


@pytest.mark.parametrize("first_assignment_name", ["gdlab", "week1"])
def test_notebook_move_and_reverse_move_preserve_grades(
    marked_course, tmp_path, first_assignment_name
):
    root = shutil.copytree(marked_course, tmp_path / "course")
    before = export_all_grades(root)
    assert before["Di", "late"] == 2.75 and before["Ada", "question-quadruple"] == (0.75, "Nearly.")
    move_source_notebooks(root, first_assignment_name, "1_first")
    move_source_notebooks(root, "week2", "2_second")
    with patch.object(moves, "_move_grading", side_effect=KeyboardInterrupt):
        invoke_gdlab(root, "grade", fails=True)
    assert "2_second moved from gdlab to week2" in invoke_gdlab(root, "grade")
    assert export_all_grades(root) == before
    first, week2 = Assignment.open(root).all_assignments
    assert export_students(root, "week2")["1"]["notes"] == []
    assert get_marking_state(week2, "5", "question-quadruple") == ("ann", ["Close"], "", True)
    assert "2" not in week2.list_student_ids() and "4" not in first.list_student_ids()
    assert {*first.list_student_ids(), *week2.list_student_ids()} == set("12345")

    move_source_notebooks(root, first_assignment_name, "2_second")
    invoke_gdlab(root, "grade")
    assert export_all_grades(root) == before
    target_assignment = Assignment.open(root, first_assignment_name)
    assert get_marking_state(target_assignment, "5", "question-quadruple") == (
        "ann",
        ["Close"],
        "",
        True,
    )


@pytest.mark.parametrize("source, target", [("5", "4"), ("4", "5")])
def test_merge_preserves_marker_rubric_items_and_flag(marked_course, tmp_path, source, target):
    root = shutil.copytree(marked_course, tmp_path / "course")
    set_manual_grade(root, "gdlab", "4", "question-quadruple", None, "See me.")
    invoke_gdlab(root, "merge", source, target)
    state = get_marking_state(Assignment.open(root), target, "question-quadruple")
    assert state == ("ann", ["Close"], "See me.", True)
    assert (
        export_students(root, "gdlab")[target]["exercises"]["question-quadruple"]["points"] == 0.5
    )


def test_collect_renames_moved_submission_on_id_collision(marked_course, tmp_path):
    root = shutil.copytree(marked_course, tmp_path / "course")
    grade_with_rubric(Assignment.open(root), "1", "question-quadruple", "ben")
    move_source_notebooks(root, "week2", "2_second")
    files = make_answered_notebook(
        Assignment.open(root, "week2"), "2_second", question_quadruple="Mine."
    )
    download = write_moodle_download(tmp_path / "2.zip", {(1, "Bo"): files, (9, "Ada"): files})
    assert "gdlab merge 1-gdlab 9 --assignment week2" in invoke_gdlab(root, "collect", download)
    invoke_gdlab(root, "grade", "--assignment=week2")
    rows = export_students(root, "week2")
    assert (rows["1-gdlab"]["name"], rows["1-gdlab"]["points"]) == ("Ada", 2.5)
    week2 = Assignment.open(root, "week2")
    assert get_marking_state(week2, "1-gdlab", "question-quadruple") == ("ben", ["Close"], "", True)
    assert get_marking_state(week2, "1", "question-quadruple") == ("", [], "", False)
    assert (rows["1"]["name"], rows["1"]["points"]) == ("Bo", 0)
    assert rows["1"]["exercises"]["question-quadruple"]["comment"] == ""
