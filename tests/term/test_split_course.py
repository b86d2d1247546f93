"""The bundled course, split into several assignments."""

import json
import shutil
import subprocess
import sys
from unittest.mock import patch
from zipfile import ZipFile

import pytest
from minimal_course import (
    export_students,
    invoke_gdlab,
    move_source_notebooks,
    read_csv_rows,
    set_manual_grade,
    write_moodle_download,
    write_moodle_worksheet,
)
from platforms import simulate_moodle_feedback_upload, simulate_moodle_import
from submission_files import make_solved_notebook

from gdlab.course.assignment import Assignment
from gdlab.release import crash_detection, curve_recording

DEPENDENT_SGD = """def sgd(model, w0, idx_samples, steps):
    w = w0
    for i, step in zip(idx_samples, steps):
        w = w - 2 * my_work("sigmoid")(0.0) * step * model.grad_i(i, w)
        yield w"""


@pytest.fixture(autouse=True)
def no_curve_recording():
    """Fails a test in which splitting the course causes a curve to be recorded again."""
    with patch.object(curve_recording, "_record_notebook", side_effect=AssertionError):
        yield


def run_student_code(directory, code):
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=directory, capture_output=True, text=True
    )
    return result.stdout + result.stderr


def test_split_course_is_released_collected_graded_and_exported(assignment, tmp_path):
    root = assignment.course.root
    move_source_notebooks(root, "week1", "0[123]*")
    move_source_notebooks(root, "week2", "0[456]*")
    # Skip crash detection: `test_release_runs_each_notebook_alone_blank_and_solved` covers it.
    with patch.object(crash_detection, "_find_crashes", return_value=[]):
        assert invoke_gdlab(root, "release").count("Hand out") == 3
    week1, week2, _advanced = Assignment.open(root).all_assignments

    # Ada solves both weeks in sibling directories. One answer depends on an answer of week 1.
    student_directory = tmp_path / "ada"
    ZipFile(root / "release/week2.zip").extractall(student_directory)
    my_work_script = "from gdlab_helpers import my_work; print(my_work('sigmoid')(0.0))"
    assert "It is from week1: to use yours, put that folder" in run_student_code(
        student_directory / "week2", my_work_script
    )
    ZipFile(root / "release/week1.zip").extractall(student_directory)
    first = {
        f"{notebook_name}.ipynb": make_solved_notebook(week1, notebook_name)
        for notebook_name in week1.source.notebooks
    }
    second = {
        "04_stochastic.ipynb": make_solved_notebook(week2, "04_stochastic", sgd=DEPENDENT_SGD)
    }
    for week, files in ("week1", first), ("week2", second):
        for name, notebook in files.items():
            (student_directory / week / name).write_text(json.dumps(notebook))
    assert run_student_code(student_directory / "week2", my_work_script) == "0.5\n"
    run_student_code(
        student_directory / "week2", "from gdlab_helpers import hand_in; hand_in('Ada')"
    )
    bundle = student_directory / "week2/gdlab-week2-Ada.zip"
    assert json.loads(ZipFile(bundle).read("receipt.json"))["exercises"]["sgd"] == "right"

    # In week 2, Bo has Ada's old id. Cy skipped week 1, and has Bo's old id.
    question = next(
        name for name, exercise in week1.source.exercises.items() if exercise.is_written
    )
    bo_files = {
        "01_simulation.ipynb": make_solved_notebook(week1, "01_simulation", **{question: "No."})
    }
    cy_files = {"04_stochastic.ipynb": make_solved_notebook(week2, "04_stochastic")}
    downloads = [
        {(1, "Ada Made"): first, (2, "Bo Up"): bo_files},
        {
            (3, "Ada Made"): {bundle.name: bundle.read_bytes()},
            (1, "Bo Up"): second,
            (2, "Cy"): cy_files,
        },
    ]
    first_roster = write_moodle_worksheet(tmp_path / "1.csv", {1: "Ada Made", 2: "Bo Up", 3: "Cy"})
    second_roster = write_moodle_worksheet(tmp_path / "2.csv", {3: "Ada Made", 1: "Bo Up", 2: "Cy"})
    output = invoke_gdlab(root, "collect", write_moodle_download(tmp_path / "1.zip", downloads[0]))
    assert "Moodle, for week1: 2 submissions" in output
    invoke_gdlab(root, "grade")
    set_manual_grade(root, "week1", "2", question, 0.5, "Half of it, Bo.")
    # Only week1 has submissions yet, so `export` needs no `--assignment`.
    invoke_gdlab(root, "export", "--roster", first_roster, "-o", "up1.csv")
    output = invoke_gdlab(root, "collect", write_moodle_download(tmp_path / "2.zip", downloads[1]))
    assert "Moodle, for week2: 3 submissions" in output
    invoke_gdlab(root, "grade")

    def get_code_point_total(week, *notebook_names):
        exercises = [
            exercise
            for notebook_name in notebook_names
            for exercise in week.source.notebooks[notebook_name].exercises.values()
        ]
        return sum(exercise.points for exercise in exercises if not exercise.is_written)

    ada_points, bo_points = (
        get_code_point_total(week1, *week1.source.notebooks),
        get_code_point_total(week1, "01_simulation") + 0.5,
    )
    stochastic_points = get_code_point_total(week2, "04_stochastic")
    assert {
        key: (row["name"], row["points"]) for key, row in export_students(root, "week2").items()
    } == {
        "1": ("Bo Up", stochastic_points),
        "2": ("Cy", stochastic_points),
        "3": ("Ada Made", stochastic_points),
    }
    assert "--assignment NAME: week1, week2" in invoke_gdlab(root, "feedback", fails=True)
    assert "worksheet of: week2" in invoke_gdlab(root, "export", "--term", fails=True)
    assert "not of week2" in invoke_gdlab(
        root, "export", "--assignment=week2", "--roster", first_roster, fails=True
    )
    invoke_gdlab(root, "export", "--roster", second_roster, "-o", "up2.csv")
    stored = simulate_moodle_import((root / "up2.csv").read_bytes(), {"2": [None, ""]})
    max_points = sum(exercise.points for exercise in week2.source.exercises.values())
    assert stored["2"][0] == round(20 * stochastic_points / max_points, 2)

    for week in "week1", "week2":
        invoke_gdlab(root, "feedback", "--assignment", week)
        invoke_gdlab(root, "report", "--assignment", week)
    pages = [
        simulate_moodle_feedback_upload(root / f"feedback/{week}-moodle-feedback.zip", "123")["2"]
        for week in ("week1", "week2")
    ]
    assert b"Half of it, Bo." in pages[0]["feedback.html"]
    assert b"Feedback for Cy" in pages[1]["feedback.html"]
    assert b"Bo Up" not in pages[1]["feedback.html"]
    assert ">Cy" not in (root / "report/week1/index.html").read_text()
    assert ">Cy" in (root / "report/week2/index.html").read_text()

    invoke_gdlab(root, "export", "--term")
    columns = "id", "week1", "week2", "points"
    assert [[row[title] for title in columns] for row in read_csv_rows(root / "term.csv")] == [
        [
            "ada@example.org",
            f"{ada_points:g}",
            f"{stochastic_points:g}",
            f"{ada_points + stochastic_points:g}",
        ],
        [
            "bo@example.org",
            f"{bo_points:g}",
            f"{stochastic_points:g}",
            f"{bo_points + stochastic_points:g}",
        ],
        ["cy@example.org", "", f"{stochastic_points:g}", f"{stochastic_points:g}"],
    ]


@pytest.mark.long
def test_release_runs_each_notebook_alone_blank_and_solved(assignment):
    """`gdlab release` fails if a notebook crashes, so each successful release is an assertion.

    Every notebook but the last is moved from the main assignment to an assignment of its own.
    """
    *notebook_names, last_notebook_name = assignment.source.notebooks
    for notebook_name in notebook_names:
        move_source_notebooks(assignment.course.root, f"lab{notebook_name[:2]}", notebook_name)
    with (
        patch.object(crash_detection, "_load_passed_keys", return_value=set()),
        patch.object(crash_detection, "_find_crashes", wraps=crash_detection._find_crashes) as spy,
    ):
        for notebook_name in notebook_names:
            invoke_gdlab(
                assignment.course.root, "release", "--assignment", f"lab{notebook_name[:2]}"
            )
        for directory in assignment.course.root.glob("source/lab*"):
            shutil.rmtree(directory)
        invoke_gdlab(assignment.course.root, "release", "--assignment", "gdlab")
    assert sorted(call.args[1:3] for call in spy.call_args_list) == [
        (notebook_name, version)
        for notebook_name in [*notebook_names, last_notebook_name]
        for version in ("blank", "solved")
    ]
