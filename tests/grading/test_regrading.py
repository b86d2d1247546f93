"""Regrading: change detection, manual grades, late penalties and interrupted runs."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from datetime import timedelta

import pytest
from nbgrader.api import Gradebook
from submission_files import (
    BIN,
    NOTEBOOK_FILENAME,
    find_cell,
    find_cell_index,
    get_statuses,
    insert_cells_after,
    load_results_by_id,
    make_solved_notebook,
    read_blank_notebook,
    run_program,
    write_submission_files,
)

from gdlab.course.assignment import Assignment
from gdlab.grading import grade_assignment

LAST_NOTEBOOK_NAME, QUESTION = "06_comparison", "question-a"


@contextmanager
def open_grade(assignment, student_id="ada", name=QUESTION, notebook_name=LAST_NOTEBOOK_NAME):
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        yield gradebook.find_grade(name, notebook_name, "gdlab", student_id)
        gradebook.db.commit()


def save_manual_grade(assignment, points, student_id="ada"):
    """Save `points` and a comment for `QUESTION`, as formgrader does."""
    with open_grade(assignment, student_id) as grade:
        grade.manual_score, grade.needs_manual_grade = points, False
        next(
            comment for comment in grade.notebook.comments if comment.name == QUESTION
        ).manual_comment = "Why?"


def submit_and_grade(assignment, text, **other_answers):
    write_submission_files(
        assignment,
        "ada",
        {
            f"{LAST_NOTEBOOK_NAME}.ipynb": make_solved_notebook(
                assignment, LAST_NOTEBOOK_NAME, **{QUESTION: text}, **other_answers
            )
        },
    )
    grade_assignment(assignment)
    return load_results_by_id(assignment)["ada"].exercises[QUESTION]


def append_config(assignment, line):
    with (assignment.course.root / "nbgrader_config.py").open("a") as config:
        config.write(f"{line}\n")
    return Assignment.open(assignment.course.root)


def test_unreadable_notebook_is_held_with_reason(assignment):
    assignment = append_config(assignment, "c.Limits.notebook_mb = 1")
    text, first_notebook_files = (
        json.dumps(make_solved_notebook(assignment)),
        {"01_simulation.ipynb": make_solved_notebook(assignment, "01_simulation")},
    )
    cases = {
        "empty": {NOTEBOOK_FILENAME: ""},
        "truncated": {NOTEBOOK_FILENAME: text[:5000]},
        "not a notebook": {NOTEBOOK_FILENAME: "<html>"},
        "JSON, but not": {NOTEBOOK_FILENAME: "[1, 2]"},
        "limit of 1 MB": {NOTEBOOK_FILENAME: text + " " * 2**20},
        "damaged": {"mine.ipynb": text[:5000]},
        "or damaged": {
            NOTEBOOK_FILENAME: read_blank_notebook(assignment),
            "03_deterministic (1).ipynb": text[:5000],
        },
        "is truncated": {
            "old.ipynb": make_solved_notebook(
                assignment, agd=find_cell(read_blank_notebook(assignment), "agd")["source"]
            ),
            NOTEBOOK_FILENAME: text[:5000],
        },
        "is not a notebook": {"03_deterministic.html": "<html>"},
        "archive": {"lab.zip": b"PK"},
    }
    for cause, files in cases.items():
        write_submission_files(assignment, cause, first_notebook_files | files)
    write_submission_files(assignment, "pdf", {"lab.pdf": "%PDF"})
    stdout = run_program("gdlab", "grade", cwd=assignment.course.root).stdout
    run_program(
        "gdlab", "export", "--format", "json", "-o", "grades.json", cwd=assignment.course.root
    )
    exported = json.loads((assignment.course.root / "grades.json").read_text())["students"]
    results = load_results_by_id(assignment)
    for cause, files in cases.items():
        (problem,) = results[cause].problems
        assert cause in problem and list(files)[-1] in problem and problem in stdout
        assert problem in json.dumps(exported[cause])
        gd, sigmoid = (exported[cause]["exercises"][name] for name in ("gd", "sigmoid"))
        assert (gd["verdict"], gd["points"], sigmoid["verdict"]) == ("not_graded", None, "right")
    assert set(get_statuses(results["empty"], "05_adaptive").values()) == {"unanswered"}
    assert not results["pdf"].is_final


def test_regrade_depends_on_content_and_ignores_mtime(assignment):
    for student_id in "ada", "bob":
        write_submission_files(
            assignment,
            student_id,
            {
                NOTEBOOK_FILENAME: make_solved_notebook(assignment),
                "01.ipynb": make_solved_notebook(assignment, "01_simulation"),
            },
        )
    path = assignment.get_submission_directory("ada") / NOTEBOOK_FILENAME
    assert grade_assignment(assignment).graded_ids == ["ada", "bob"]
    os.utime(path)
    assert grade_assignment(assignment).graded_ids == []

    original_stat = path.stat()
    path.write_text(path.read_text().replace("w = w - step", "w = w + step"))
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    (assignment.get_submission_directory("ada") / "01.ipynb").unlink()
    assert load_results_by_id(assignment)["ada"].exercises["gd"].points is None
    files = {
        submitted_path: (submitted_path.stat().st_mtime_ns, submitted_path.stat().st_mode)
        for submitted_path in assignment.course.submitted_directory.rglob("*")
    }
    assert grade_assignment(assignment).graded_ids == ["ada"]
    exercises = load_results_by_id(assignment)["ada"].exercises
    assert (exercises["gd"].status, exercises["sigmoid"].status) == ("wrong", "unanswered")
    assert files == {
        submitted_path: (submitted_path.stat().st_mtime_ns, submitted_path.stat().st_mode)
        for submitted_path in assignment.course.submitted_directory.rglob("*")
    }


def test_manual_grade_needs_review_only_if_answer_changes(assignment):
    assert submit_and_grade(assignment, "First.").awaits_marking
    save_manual_grade(assignment, 0.5)
    unchanged = submit_and_grade(assignment, "First.", suboptimality="# a change elsewhere")
    assert (unchanged.points, unchanged.comment, unchanged.awaits_marking) == (0.5, "Why?", False)

    changed = submit_and_grade(assignment, "Second.")
    assert (changed.points, changed.comment, changed.awaits_marking) == (None, "Why?", True)
    grade_assignment(assignment, force=True)
    with open_grade(assignment) as grade:
        assert (grade.manual_score, grade.needs_manual_grade) == (0.5, True)
    assert submit_and_grade(assignment, "First.").points == 0.5

    submit_and_grade(assignment, "Third.")
    save_manual_grade(assignment, 0.5)
    grade_assignment(assignment, force=True)
    assert load_results_by_id(assignment)["ada"].exercises[QUESTION].points == 0.5


def test_late_penalty_is_recomputed_after_date_or_grade_changes(assignment):
    assignment = append_config(assignment, 'c.LateSubmissionPlugin.penalty_method = "zero"')
    for student_id, day in ("ada", 9), ("bob", 1):
        notebook = make_solved_notebook(assignment, LAST_NOTEBOOK_NAME, **{QUESTION: "Linear."})
        write_submission_files(
            assignment,
            student_id,
            {"6.ipynb": notebook, "timestamp.txt": f"2027-03-0{day} 10:00:00 UTC"},
        )
    grade_assignment(assignment)
    full_points = load_results_by_id(assignment)["ada"].points
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        gradebook.update_or_create_assignment("gdlab", duedate="2027-03-05 00:00:00 UTC")
    save_manual_grade(assignment, 1)
    results = load_results_by_id(assignment)
    assert full_points > 0
    assert (results["ada"].points, results["ada"].late_penalty) == (0, full_points + 1)
    assert results["bob"].points == full_points
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        gradebook.find_submission("gdlab", "ada").extension = timedelta(days=7)
        gradebook.find_submission_notebook(
            LAST_NOTEBOOK_NAME, "gdlab", "bob"
        ).late_submission_penalty = 2
        gradebook.db.commit()
    results = load_results_by_id(assignment)
    assert (results["ada"].points, results["bob"].points) == (full_points + 1, full_points - 2)


def test_killed_and_concurrent_runs_match_uninterrupted_run(assignment, course_factory):
    control = course_factory()
    (control.course.answer_key_directory / "seed").write_text(
        (assignment.course.answer_key_directory / "seed").read_text()
    )
    for target in assignment, control:
        for index in range(12):
            wrong_answer = f"def agd(model, w0, step, momenta):\n    yield w0 * {index}"
            write_submission_files(
                target,
                str(index),
                {NOTEBOOK_FILENAME: make_solved_notebook(target, agd=wrong_answer)},
            )
    assert not grade_assignment(control).errors

    def start_grading():
        return subprocess.Popen(
            [BIN / "gdlab", "grade"], cwd=assignment.course.root, stdout=subprocess.DEVNULL
        )

    for file_count in 1, 30:
        process = start_grading()
        while (
            process.poll() is None
            and len([*assignment.course.autograded_directory.glob("*/*/*.ipynb")]) < file_count
        ):
            time.sleep(0.005)
        process.kill()
        process.wait()
    assert [process.wait() for process in (start_grading(), start_grading())] == [0, 0]
    assert load_results_by_id(assignment) == load_results_by_id(control)
    for path in control.course.autograded_directory.glob("*/*/*"):
        assert (
            path.read_bytes()
            == (
                assignment.course.autograded_directory
                / path.relative_to(control.course.autograded_directory)
            ).read_bytes()
        )


def test_suspending_grader_causes_no_timeout(assignment):
    assignment = append_config(assignment, "c.Limits.cpu_seconds = 0.1")
    # The file `started` signals when to suspend the grader. The suspension is longer than both
    # of the wall-clock timeouts that apply when `cpu_seconds` is 0.1.
    sleeping_code = "import time\nopen('started', 'w')\n" + "time.sleep(0.03)\n" * 20
    write_submission_files(
        assignment,
        "ada",
        {
            NOTEBOOK_FILENAME: insert_cells_after(
                make_solved_notebook(assignment), "setup", sleeping_code
            )
        },
    )
    (temporary_directory := assignment.course.root.with_name("scratch")).mkdir()
    environment = {**os.environ, "TMPDIR": str(temporary_directory)}
    process = subprocess.Popen(
        [BIN / "gdlab", "grade"], cwd=assignment.course.root, env=environment
    )
    while process.poll() is None and not any(temporary_directory.glob("*/*/started")):
        time.sleep(0.005)
    process.send_signal(signal.SIGSTOP)
    time.sleep(6.5)
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0
    assert set(get_statuses(load_results_by_id(assignment)["ada"]).values()) == {"right"}


@pytest.mark.parametrize("error_location", ["gdlab block", "instructor code"])
def test_config_error_aborts_nbgrader_autograde(assignment, error_location):
    config = assignment.course.root / "nbgrader_config.py"
    text = config.read_text()
    is_in_gdlab_block = error_location == "gdlab block"
    config.write_text(
        text.replace("gdlab.nbgrader_setup", "absent") if is_in_gdlab_block else f"{text}1 / 0\n"
    )
    write_submission_files(assignment, "ada", {NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    process = run_program("nbgrader", "autograde", "gdlab", cwd=assignment.course.root, check=False)
    assert (
        process.returncode != 0
        and ("absent" if is_in_gdlab_block else "ZeroDivisionError") in process.stderr
    )
    assert not any(assignment.course.autograded_directory.iterdir())


def test_plot_only_answer_needs_review_if_image_changes(assignment):
    def submit_plot(encoded_image):
        notebook = insert_cells_after(
            make_solved_notebook(assignment, LAST_NOTEBOOK_NAME), QUESTION, "plt.plot([1, 2])"
        )
        output = {
            "output_type": "display_data",
            "data": {"image/png": encoded_image},
            "metadata": {},
        }
        notebook["cells"][find_cell_index(notebook, QUESTION) + 1]["outputs"] = [output]
        write_submission_files(assignment, "ada", {f"{LAST_NOTEBOOK_NAME}.ipynb": notebook})
        grade_assignment(assignment)
        return load_results_by_id(assignment)["ada"].exercises[QUESTION]

    assert submit_plot("AAAA").awaits_marking
    save_manual_grade(assignment, 1)
    assert submit_plot("AAAA").points == 1
    assert submit_plot("BBBB").awaits_marking
