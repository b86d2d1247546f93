"""End-to-end tests from each platform's download to its grade file and feedback zip."""

import csv
import io
import json
import zipfile
from contextlib import chdir

import nbformat
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt
from platforms import (
    format_csv,
    make_canvas_gradebook_rows,
    make_worksheet_rows,
    make_zip,
    simulate_canvas_feedback_upload,
    simulate_canvas_import,
    simulate_moodle_feedback_upload,
    simulate_moodle_import,
)
from submission_files import (
    NOTEBOOK_FILENAME,
    NOTEBOOK_NAME,
    load_results_by_id,
    make_solved_notebook,
    write_submission_files,
)

from gdlab.cli import main
from gdlab.gradebook import GradebookSession
from gdlab.grading import grade_assignment

HTML_INJECTION = "<img src=x onerror=alert(1)>"
FAILING_GD = f"""def gd(model, w0, step):
    # ``` {HTML_INJECTION}
    raise ValueError(model.X)
    yield"""


def run_gdlab(assignment, *arguments, status=0):
    with chdir(assignment.course.root):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def find_written_exercise(assignment):
    return next(
        item for item in assignment.source.exercises.values() if item.is_written and item.points
    )


def make_notebook_with_essay(assignment):
    return make_solved_notebook(
        assignment,
        find_written_exercise(assignment).notebook_name,
        **{find_written_exercise(assignment).name: f"So $x^2$. {HTML_INJECTION}"},
    )


def compute_expected_grade(assignment, excluded=()):
    exercises = assignment.source.exercises.values()
    solved = [
        exercise
        for exercise in exercises
        if exercise.notebook_name == NOTEBOOK_NAME
        and not exercise.is_written
        and exercise.name not in excluded
    ]
    return round(
        20
        * sum(exercise.points for exercise in solved)
        / sum(exercise.points for exercise in exercises),
        2,
    )


@pytest.fixture(scope="module")
def graded_assignment(course_factory):
    assignment = course_factory()
    files = {
        f"Zoë OBrien-Núñez_7_assignsubmission_file/{NOTEBOOK_FILENAME}": make_solved_notebook(
            assignment
        ),
        "=1+1_8_assignsubmission_file/lab.zip": make_zip(
            {NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=FAILING_GD)}
        ),
        "Doe, J_9_assignsubmission_file/essay.ipynb": make_notebook_with_essay(assignment),
        "Pat Paper_10_assignsubmission_file/lab.pdf": "%PDF",
    }
    (assignment.course.root / "all.zip").write_bytes(make_zip(files))
    assert "Moodle, for gdlab: 4 submissions, 4 new" in run_gdlab(assignment, "collect", "all.zip")
    grade_assignment(assignment)
    write_submission_files(assignment, "11", {NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    return assignment


def test_export_moodle_changes_only_final_or_provisional_grades(graded_assignment):
    names = ["Zoë O'Brien-Núñez", "=1+1", "Doe, J", "Pat Paper", "Late Comer", "No Show"]
    students = {str(key): (name, "2,00", "Stale") for key, name in enumerate(names, 7)}
    roster = format_csv(make_worksheet_rows(students, "de", "20,00"), ";").encode("utf-8-sig")
    (graded_assignment.course.root / "roster.csv").write_bytes(roster)
    export = "export", "--format", "moodle", "--roster", "roster.csv", "-o"
    output = run_gdlab(graded_assignment, *export, "up.csv")
    stored = dict.fromkeys(students, [5, "Fresh"])
    expected_grades = {
        "7": [compute_expected_grade(graded_assignment), "Fresh"],
        "8": [compute_expected_grade(graded_assignment, ["gd"]), "Fresh"],
    }
    assert (
        simulate_moodle_import(
            (graded_assignment.course.root / "up.csv").read_bytes(), stored, "de"
        )
        == stored | expected_grades
    )
    for reason in (
        "await marking: Doe, J",
        "was handed in, only lab.pdf: Pat",
        "gdlab grade`: 11",
        "no submission was collected: No Show",
    ):
        assert reason in output
    assert output.index("Grades first") < output.index("Feedback second")

    assert "Doe, J (9): provisional" in run_gdlab(
        graded_assignment, *export, "up.csv", "--provisional"
    )
    after = simulate_moodle_import(
        (graded_assignment.course.root / "up.csv").read_bytes(), stored, "de"
    )
    assert [key for key in stored if after[key] != stored[key]] == ["7", "8", "9"]

    assert "is the roster" in run_gdlab(graded_assignment, *export, "./roster.csv", status=1)
    assert (graded_assignment.course.root / "roster.csv").read_bytes() == roster


def test_export_csv_and_json_give_totals_only_when_available(graded_assignment):
    run_gdlab(graded_assignment, "export", "-o", "all.csv")
    text = (graded_assignment.course.root / "all.csv").read_text("utf-8-sig")
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(text))}
    assert (rows["8"]["name"], rows["8"]["gd"], rows["8"]["status"]) == ("'=1+1", "0", "final")
    assert rows["9"]["name"] == "Doe, J"
    assert [rows[key]["points"] for key in ("9", "10", "11")] == ["", "", ""]

    run_gdlab(graded_assignment, "export", "--format", "json", "-o", "all.json")
    students = json.loads((graded_assignment.course.root / "all.json").read_text())["students"]
    assert sorted(key for key, row in students.items() if row["final"]) == ["7", "8"]
    assert students["7"]["points"] == load_results_by_id(graded_assignment)["7"].points > 0
    assert students["11"]["points"] is None
    essay = students["9"]["exercises"][find_written_exercise(graded_assignment).name]
    assert (essay["verdict"], essay["points"], essay["mistake"]) == ("not_graded", None, None)


def test_moodle_feedback_contains_no_solutions_hidden_inputs_or_raw_html(graded_assignment):
    stale = graded_assignment.course.feedback_directory / "11/gdlab/feedback.html"
    stale.parent.mkdir(parents=True)
    stale.write_text("Feedback on an earlier submission.")
    students = {"7": "Zoë O'Brien-Núñez", "8": "=1+1", "9": "Doe, J"}
    rows = make_worksheet_rows({key: (name, "", "") for key, name in students.items()})
    (graded_assignment.course.root / "roster.csv").write_text(format_csv(rows))
    run_gdlab(graded_assignment, "export", "--roster", "roster.csv")
    run_gdlab(graded_assignment, "feedback")
    assert not stale.exists()
    received = simulate_moodle_feedback_upload(
        graded_assignment.course.feedback_directory / "moodle-feedback.zip", ["7", "8", "9"]
    )
    pages = {key: files["feedback.html"].decode() for key, files in received.items()}
    assert "Zoë OBrien-Núñez" in pages["7"] and "not final" not in pages["7"]
    assert "not final" in pages["9"] and "<msup>" in pages["9"]
    assert "ValueError" in pages["8"] and "[[" not in pages["8"].partition("<body>")[2]
    assert not any("<img" in page for page in pages.values())
    for exercise in filter(
        lambda exercise: exercise.is_written, graded_assignment.source.exercises.values()
    ):
        for confidential_text in exercise.solution, exercise.marking_guide:
            longest = max(confidential_text.replace("\n", "$").split("$"), key=len)[:60]
            assert not longest or longest not in pages["9"]


def test_canvas_collect_export_and_feedback_round_trip(assignment):
    files = {
        "obriennúñezzoë_LATE_7_100_03_deterministic-1.ipynb": make_solved_notebook(
            assignment, gd=FAILING_GD
        ),
        "doej_8_101_gdlab.zip": make_zip(
            {f"gdlab/{NOTEBOOK_FILENAME}": make_solved_notebook(assignment)}
        ),
        "quillida_9_102_essay.ipynb": make_notebook_with_essay(assignment),
        "linkleo_10_link.html": "",
    }
    (assignment.course.root / "all.zip").write_bytes(make_zip(files))
    output = run_gdlab(assignment, "collect", "all.zip")
    assert (
        "(7): Canvas marks this submission as late" in output and "linkleo_10_link.html" in output
    )
    grade_assignment(assignment)
    with GradebookSession(assignment) as session:
        essay = find_written_exercise(assignment)
        comment = session.nbgrader.find_comment(essay.name, essay.notebook_name, "gdlab", "9")
        comment.manual_comment = "Say why | and when."
        session.nbgrader.db.commit()

    students = {"7": ("=1+1", ""), "8": ("Doe, J", ""), "9": ("Quill", "3"), "10": ("Link", "4")}
    (assignment.course.root / "roster.csv").write_text(
        format_csv(make_canvas_gradebook_rows(students))
    )
    output = run_gdlab(
        assignment, "export", "--format", "canvas", "--roster", "roster.csv", "-o", "up.csv"
    )
    assert "as late" in output
    stored = {("7", "5149"): 1, ("9", "5150"): 3, ("10", "5150"): 4}
    expected_grades = {
        ("7", "5150"): compute_expected_grade(assignment, ["gd"]),
        ("8", "5150"): compute_expected_grade(assignment),
    }
    assert (
        simulate_canvas_import((assignment.course.root / "up.csv").read_bytes(), stored)
        == stored | expected_grades
    )

    run_gdlab(assignment, "feedback")
    uploads = {("7", "100"): "a.ipynb", ("8", "101"): "b.zip", ("9", "102"): "c.ipynb"}
    received = simulate_canvas_feedback_upload(
        assignment.course.feedback_directory / "canvas-feedback.zip", uploads
    )
    assert zipfile.ZipFile(io.BytesIO(received["8"]["b.zip"])).namelist() == ["feedback.html"]
    for data, expected in (
        (received["7"]["a.ipynb"], "ValueError"),
        (received["9"]["c.ipynb"], "why |"),
    ):
        notebook = nbformat.reads(data.decode(), 4)
        nbformat.validate(notebook)
        html = "".join(MarkdownIt().enable("table").render(cell.source) for cell in notebook.cells)
        assert expected in html and "&lt;img" in html and "<img" not in html

    run_gdlab(assignment, "report")
    assert (
        "Canvas marks this submission as late"
        in (assignment.course.root / "report/index.html").read_text()
    )
