"""Tests that gdlab, nbgrader's commands and the exchange deliver the same feedback page."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbgrader.api import Gradebook
from submission_files import (
    NOTEBOOK_FILENAME,
    find_cell,
    load_results_by_id,
    make_solved_notebook,
    run_program,
    write_submission_files,
)

from gdlab.grading import grade_assignment
from gdlab.reports.feedback import write_feedback

LAST_NOTEBOOK, QUESTION = "06_comparison", "question-a"


def set_manual_grade(assignment, student, points, comment):
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        grade = gradebook.find_grade(QUESTION, LAST_NOTEBOOK, "gdlab", student)
        grade.manual_score, grade.needs_manual_grade = points, False
        gradebook.find_comment(QUESTION, LAST_NOTEBOOK, "gdlab", student).manual_comment = comment
        gradebook.db.commit()


def append_config_line(assignment, line):
    with (assignment.course.root / "nbgrader_config.py").open("a") as config:
        config.write(f"{line}\n")


def read_files(*directories):
    paths = (path for directory in directories for path in directory.rglob("*"))
    return {path: path.read_bytes() for path in paths if path.is_file()}


class StudentAccount:
    """A student's OS account: `nobody` if the tests run as root, otherwise the current user."""

    def __init__(self, hub_directory):
        account = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        self.id, self.uid, self.home = account.pw_name, account.pw_uid, hub_directory / "home"
        self.home.mkdir()
        (self.home / "nbgrader_config.py").write_text(
            f'c.Exchange.root = "{hub_directory}/exchange"\n'
            f'c.Exchange.cache = "{self.home}/cache"\n'
            'c.CourseDirectory.course_id = "gdlab"\n'
        )
        os.chown(self.home, self.uid, -1)

    def run_action(self, action):
        script = Path(__file__).with_name("assignment_list.py")
        process = subprocess.run(
            [sys.executable, script, str(self.uid), action],
            cwd=self.home,
            env={**os.environ, "HOME": str(self.home)},
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    def fetch_feedback(self):
        """Return the submission's list entry before the fetch, and the fetched pages by name."""
        (assignment_entry,) = self.run_action("fetch_feedback")
        (submission,) = assignment_entry["submissions"]
        pages = self.home.glob("gdlab/feedback/*/*.html")
        return submission, {page.stem: page.read_text() for page in pages}


@pytest.fixture
def hub_directory():
    """A directory that other accounts can access, unlike `tmp_path`."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o755)
        (directory / "exchange").mkdir()
        (directory / "exchange").chmod(0o777)
        yield directory


@pytest.mark.long
def test_exchange_delivers_updates_and_withdraws_feedback(assignment, hub_directory):
    def run_nbgrader(*arguments):
        return run_program("nbgrader", *arguments, "gdlab", cwd=assignment.course.root).stderr

    append_config_line(assignment, f'c.Exchange.root = "{hub_directory}/exchange"')
    student = StudentAccount(hub_directory)
    run_nbgrader("release_assignment")
    student.run_action("fetch_assignment")
    work_directory = student.home / "gdlab"
    (work_directory / NOTEBOOK_FILENAME).write_text(json.dumps(make_solved_notebook(assignment)))
    (work_directory / NOTEBOOK_FILENAME).rename(work_directory / "my part 3 (final).ipynb")
    (work_directory / f"{LAST_NOTEBOOK}.ipynb").write_text(
        json.dumps(make_solved_notebook(assignment, LAST_NOTEBOOK, **{QUESTION: "$x^2$"}))
    )
    student.run_action("submit_assignment")
    (inbound_directory,) = hub_directory.glob("exchange/gdlab/inbound/*")
    assert inbound_directory.stat().st_uid == student.uid

    run_nbgrader("collect")
    # Rename a collected notebook, and add a submission that bypassed the exchange.
    submission_directory = assignment.get_submission_directory(student.id)
    (submission_directory / "01_simulation.ipynb").rename(submission_directory / "first.ipynb")
    write_submission_files(
        assignment, "dropped", {NOTEBOOK_FILENAME: make_solved_notebook(assignment)}
    )
    run_nbgrader("autograde")
    run_nbgrader("generate_feedback")
    page = assignment.course.feedback_directory / student.id / "gdlab/feedback.html"
    assert "awaits marking" in page.read_text()

    set_manual_grade(assignment, student.id, 0.5, "Marked after the pages were generated.")
    original_umask = os.umask(0o077)
    try:
        log = run_nbgrader("release_feedback")
    finally:
        os.umask(original_umask)
    assert str(assignment.course.feedback_directory / "dropped/gdlab/feedback.html") in log
    submission, pages = student.fetch_feedback()
    assert submission["has_exchange_feedback"] and not submission["has_local_feedback"]
    assert set(pages) == {path.stem for path in work_directory.glob("*.ipynb")}
    (text,) = set(pages.values())
    assert text == write_feedback(assignment).pages[student.id].read_text()
    assert "Marked after the pages" in text and "<math" in text
    assert f"<b>{load_results_by_id(assignment)[student.id].points:g}</b>" in text
    if student.uid != os.getuid():
        assert student.run_action("try-to-list-feedback") is False

    set_manual_grade(assignment, student.id, 1, "On second thoughts.")
    run_nbgrader("release_feedback")
    submission, pages = student.fetch_feedback()
    assert submission["feedback_updated"]
    assert all("On second thoughts." in text for text in pages.values())

    # A submission that changed after grading gets no feedback page, so its released one is deleted.
    (submission_directory / "first.ipynb").unlink()
    assert f"No page for {student.id}" in run_nbgrader("release_feedback")
    assert not any(hub_directory.glob("exchange/gdlab/feedback/*"))


def test_generate_feedback_leaks_no_hidden_inputs_or_solutions(assignment):
    leaking_answer = (
        "def linear_rate(passes, gaps):\n    print(gaps)\n    raise ValueError('SM' + 'UGGLED')"
    )
    notebook = make_solved_notebook(
        assignment,
        LAST_NOTEBOOK,
        **{QUESTION: "<script>alert(7)</script>"},
        linear_rate=leaking_answer,
    )
    script = {
        "output_type": "display_data",
        "metadata": {},
        "data": {"text/html": "<script>alert(8)"},
    }
    find_cell(notebook, "linear_rate")["outputs"] = [script]
    for student in "ada", "bob":
        write_submission_files(assignment, student, {f"{LAST_NOTEBOOK}.ipynb": notebook})
    grade_assignment(assignment)
    run_program(
        "nbgrader", "generate_feedback", "gdlab", "--student", "ada", cwd=assignment.course.root
    )
    ((path, page),) = read_files(assignment.course.feedback_directory).items()
    assert (
        path == assignment.course.feedback_directory / "ada/gdlab/feedback.html"
        and b"alert(7)" in page
    )
    for secret in b"SMUGGLED", b"<script>alert":
        assert secret not in page

    # Collect all text that nbgrader's own commands could publish.
    texts = [page.decode()]
    for path in assignment.course.autograded_directory.glob("*/gdlab/*.ipynb"):
        texts += [cell.source for cell in nbformat.read(path, 4).cells]
    for exercise in assignment.source.exercises.values():
        if exercise.is_written:
            for secret in exercise.marking_guide, exercise.solution:
                assert secret and not any(secret[:60] in text for text in texts)
    grade_assignment(assignment, force=True)
    assert not (assignment.course.feedback_directory / "ada/gdlab").exists()


@pytest.fixture(scope="module")
def misconfigured_assignment(course_factory):
    assignment = course_factory()
    write_submission_files(assignment, "ada", {NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    grade_assignment(assignment)
    write_feedback(assignment)
    append_config_line(assignment, "c.Limits.cpu_seconds = = 3")
    return assignment


@pytest.mark.parametrize("command", ["autograde", "generate_feedback", "generate_assignment"])
def test_config_syntax_error_aborts_nbgrader_command(misconfigured_assignment, tmp_path, command):
    before = read_files(misconfigured_assignment.course.root)
    arguments = command, "gdlab", "--force", f"--course-dir={misconfigured_assignment.course.root}"
    directory = tmp_path if command == "generate_feedback" else misconfigured_assignment.course.root
    process = run_program("nbgrader", *arguments, cwd=directory, check=False)
    assert process.returncode != 0
    assert "nbgrader_config.py cannot be loaded: SyntaxError" in process.stderr
    assert read_files(misconfigured_assignment.course.root) == before


def test_generate_feedback_uses_nbgrader_pages_for_other_assignments(assignment):
    source = assignment.source_directory.with_name("essay")
    source.mkdir()
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("An essay.")])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, source / "text.ipynb")
    run_program("nbgrader", "generate_assignment", "essay", cwd=assignment.course.root)
    autograded_directory = shutil.copytree(
        source, assignment.course.autograded_directory / "ada/essay"
    )
    (autograded_directory / "timestamp.txt").write_text("2026-03-02 10:00:00.000001 UTC")
    (autograded_directory / "submission_secret.txt").write_text("abc")
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        gradebook.add_student("ada")
        gradebook.add_submission("essay", "ada")
    write_submission_files(assignment, "ada", {NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    grade_assignment(assignment)

    run_program("nbgrader", "generate_feedback", "*", cwd=assignment.course.root)
    run_program("nbgrader", "release_feedback", "essay", cwd=assignment.course.root)
    pages = {
        str(path.relative_to(assignment.course.feedback_directory))
        for path in assignment.course.feedback_directory.rglob("*.html")
    }
    assert pages == {"ada/essay/text.html", "ada/gdlab/feedback.html"}
    (released_page,) = assignment.course.root.glob("exchange/gdlab/feedback/*.html")
    assert "An essay." in released_page.read_text()
