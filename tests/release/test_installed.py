"""gdlab installed from a wheel or a git URL, and its notebooks in a stock nbgrader course."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT
from environments import create_environment
from nbgrader.api import Gradebook
from submission_files import (
    NOTEBOOK_FILENAME,
    NOTEBOOK_NAME,
    find_cell,
    make_half_solved_notebook,
    make_solved_notebook,
    run_program,
    write_submission_files,
)

from gdlab.course.assignment import Assignment
from gdlab.grading import grade_assignment


def load_auto_scores(assignment):
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        return {
            (submission.student_id, grade.name): grade.auto_score
            for submission in gradebook.assignment_submissions("gdlab")
            for notebook in submission.notebooks
            for grade in notebook.grades
        }


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as a repository of one commit."""
    directory = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={directory}/.git", f"--work-tree={ROOT}"]
    subprocess.run(["git", "init", "-q", directory], check=True)
    subprocess.run([*git, "add", "."], cwd=ROOT, check=True)
    author = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    subprocess.run([*git, *author, "commit", "-qm", "Test"], check=True)
    return directory


@pytest.mark.parametrize(
    ("distribution", "grader"),
    [
        ("wheel", "gdlab grade"),
        pytest.param("git", "nbgrader autograde gdlab", marks=pytest.mark.long),
    ],
)
def test_installed_gdlab_grades_outside_checkout(tmp_path, repository, distribution, grader):
    package = f"git+{repository.as_uri()}"
    if distribution == "wheel":
        subprocess.run([sys.executable, "-m", "build", "-n", "-o", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
        names = zipfile.ZipFile(package).namelist()
        assert "gdlab_helpers/shipped/generated/lab.json" in names
        assert not [n for n in names if n.endswith("/seed") or "source/gdlab/gdlab_helpers" in n]
    bin = create_environment(
        tmp_path / "venv", ["gdlab", "pip", "hatchling"], excluded_names=["gdlab"]
    )
    options = "--no-deps", "--no-build-isolation", "--no-index"
    run_program("python", "-m", "pip", "install", *options, package, cwd=tmp_path, bin=bin)
    run_program("gdlab", "init", "course", cwd=tmp_path, bin=bin)

    assignment = Assignment.open(tmp_path / "course")
    (key,) = (tmp_path / "venv").rglob("answer_key/gd.toml")
    write_submission_files(
        assignment,
        "solved",
        {
            f"{notebook_name}.ipynb": make_solved_notebook(assignment, notebook_name)
            for notebook_name in assignment.source.notebooks
        },
    )
    shutil.copytree(assignment.release_directory, assignment.get_submission_directory("blank"))
    key_reading_code = f"open({str(key)!r}).read() and setattr(np, 'sqrt', None)"
    key_reading_notebook = make_solved_notebook(assignment)
    find_cell(key_reading_notebook, "gd")["source"] += f"\n{key_reading_code}"
    write_submission_files(assignment, "key-reader", {NOTEBOOK_FILENAME: key_reading_notebook})
    run_program(*grader.split(), cwd=assignment.course.root, bin=bin)

    scores = load_auto_scores(assignment)
    for exercise in assignment.source.exercises.values():
        assert scores["solved", exercise.grade_cell_id] == (
            0 if exercise.is_written else exercise.points
        )
        assert scores["blank", exercise.grade_cell_id] == 0
    assert scores["key-reader", "test-strongly_convex_momentum"] > 0, (
        "the submission could read the installed answer_key/gd.toml"
    )


def test_stock_nbgrader_autograde_gives_same_scores(assignment, tmp_path):
    notebook, failing = make_half_solved_notebook(assignment)
    variant = next(
        code for kind, _, code in assignment.answer_key.list_examples("agd") if kind == "variant"
    )
    find_cell(notebook, "agd")["source"] = variant
    write_submission_files(assignment, "ada", {NOTEBOOK_FILENAME: notebook})

    directory = tmp_path / "stock"
    (directory / "source/gdlab").mkdir(parents=True)
    shutil.copy(assignment.source_directory / NOTEBOOK_FILENAME, directory / "source/gdlab")
    shutil.copytree(assignment.course.submitted_directory, directory / "submitted")
    (directory / "nbgrader_config.py").write_text('c.CourseDirectory.course_id = "gdlab"')
    run_program("nbgrader", "generate_assignment", "gdlab", cwd=directory)
    run_program("nbgrader", "autograde", "gdlab", cwd=directory)

    grade_assignment(assignment)
    stock_scores = load_auto_scores(Assignment.open(directory))
    assert stock_scores.items() <= load_auto_scores(assignment).items()
    for name, exercise in assignment.source.notebooks[NOTEBOOK_NAME].exercises.items():
        if not exercise.is_written:
            assert stock_scores["ada", f"test-{name}"] == (
                0 if name in failing else exercise.points
            )
