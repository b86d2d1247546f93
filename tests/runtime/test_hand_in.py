"""Tests of `hand_in` and `progress` on saved notebooks."""

import json
import os
import re
from zipfile import ZipFile

import pytest
from IPython import display
from student_directories import write_files
from submission_files import (
    NOTEBOOK_FILENAME,
    NOTEBOOK_NAME,
    find_cell,
    insert_cells_after,
    make_cell,
    make_solved_notebook,
)

from gdlab_helpers import hand_in, make_problem, my_work, progress, race, run
from gdlab_runtime.api.hand_in import write_submission

WRONG = "def gd(model, w0, step):\n    yield w0"
INVALID = "def gd(model, w0, step):\n    w = w0\n    while True\n        yield w"
ERROR_LOCATION = f"SyntaxError in {NOTEBOOK_FILENAME}, line 3 of its cell"


@pytest.fixture(scope="module")
def assignment(course_factory):
    return course_factory()


@pytest.fixture
def save_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda files: write_files(tmp_path, files)


def read_zip(name="ida"):
    with ZipFile(f"gdlab-{name}.zip") as archive:
        return set(archive.namelist()), json.loads(archive.read("receipt.json"))["exercises"]


def test_write_submission_includes_referenced_files_and_lists_omitted_files(assignment, save_files):
    gd = "from kit.steps import move\n" + assignment.source.exercises["gd"].solution.replace(
        "w - step * model.grad(w)", "one * move(w, step * model.grad(w))"
    )
    notebook = insert_cells_after(
        make_solved_notebook(assignment, gd=gd), "setup", "%run tools.ipynb", "open('big.bin')"
    )
    insert_cells_after(
        notebook, "question-step", "See ![it](figures/my%20plot.png)", kind="markdown"
    )
    needed_files = {
        NOTEBOOK_FILENAME: notebook,
        "kit/__init__.py": "",
        "kit/steps.py": "def move(w, by):\n    return w - by",
        "tools.ipynb": {"cells": [make_cell("one = float(open('one.txt').read())")], "nbformat": 4},
        "one.txt": "1",
        "figures/my plot.png": "picture",
    }
    other_files = {
        "diary.txt": "private",
        "big.bin": "0" * 11 * 2**20,
        "old/thing.py": "",
        ".env": "",
    }
    save_files(needed_files | other_files)
    text = repr(write_submission("ida", {}))
    names, receipt = read_zip()
    assert names == {*needed_files, "receipt.json"}
    assert receipt["gd"] == "right" and receipt["adam"] == "unanswered"
    assert "Written answers: 1 of" in text
    assert "(over 10 MB): big.bin." in text and "names it): diary.txt, old/." in text
    assert re.search(rf"`{NOTEBOOK_FILENAME}` was saved on .* \(0 min ago\)", text)


def test_write_submission_scores_only_the_files_in_the_zip(
    assignment, save_files, monkeypatch, tmp_path
):
    gd = "import importlib\ngd = importlib.import_module('pri' + 'vate.code').gd"
    save_files(
        {
            NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=gd),
            "private/code.py": assignment.source.exercises["gd"].solution,
        }
    )
    monkeypatch.syspath_prepend(tmp_path)
    text = repr(write_submission("ida", {}))
    assert read_zip()[1]["gd"] == "error" and "No module named 'private'" in text


@pytest.mark.parametrize("newer", [NOTEBOOK_FILENAME, f"{NOTEBOOK_NAME}-Copy1.ipynb"])
def test_write_submission_excludes_a_lower_scoring_version(assignment, save_files, newer):
    lower_scoring = make_solved_notebook(assignment, gd=WRONG, **{"question-step": ""})
    save_files(
        {
            NOTEBOOK_FILENAME: make_solved_notebook(assignment),
            f"{NOTEBOOK_NAME}-Copy1.ipynb": lower_scoring,
        }
    )
    os.utime(newer, (4e9, 4e9))
    assert f"scores at least as well): {NOTEBOOK_NAME}-Copy1.ipynb" in repr(
        write_submission("ida", {})
    )
    assert read_zip()[0] == {NOTEBOOK_FILENAME, "receipt.json"} and read_zip()[1]["gd"] == "right"
    assert run("gd", make_problem("linear"), 50).final_gap < 0.01


def test_write_submission_reports_a_higher_scoring_version(assignment, save_files):
    save_files(
        {
            NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=WRONG),
            "mine.ipynb": make_solved_notebook(assignment),
        }
    )
    assert "mine.ipynb counts: it scores better" in repr(write_submission("ida", {}))
    assert read_zip()[0] == {NOTEBOOK_FILENAME, "mine.ipynb", "receipt.json"}


@pytest.mark.parametrize("login", ["jovyan", "root", "User"])
def test_write_submission_requires_a_name_for_a_generic_login(
    assignment, save_files, monkeypatch, tmp_path, login
):
    save_files({NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    monkeypatch.setenv("LOGNAME", login)
    monkeypatch.delenv("JUPYTERHUB_USER", raising=False)
    assert 'hand_in("Your Name")' in repr(write_submission("", {})) and not list(
        tmp_path.glob("*.zip")
    )
    monkeypatch.setenv("JUPYTERHUB_USER", "ida")
    assert "Upload `gdlab-ida.zip`" in repr(write_submission("", {}))


def test_hand_in_writes_no_zip_during_validation(assignment, save_files, monkeypatch, tmp_path):
    save_files({NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    monkeypatch.setenv("NBGRADER_EXECUTION", "validate")
    hand_in("ida")
    assert not list(tmp_path.glob("*.zip"))


def test_progress_checks_saved_answers_after_a_restart(assignment, save_files, monkeypatch):
    save_files(
        {
            NOTEBOOK_FILENAME: make_solved_notebook(
                assignment,
                gd=INVALID,
                agd=find_cell(make_solved_notebook(assignment), "cgd")["source"],
            )
        }
    )
    monkeypatch.setattr(display, "display", (displayed := []).append)
    progress(NOTEBOOK_NAME)
    text = repr(displayed[-1])
    assert "✓ heavy_ball: right (as saved)" in text and "○ agd: not written yet" in text
    assert ERROR_LOCATION in text and "gd: not written" not in text.replace("agd", "")


def test_run_and_race_report_a_saved_syntax_error(assignment, save_files):
    save_files({NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=INVALID)})
    assert ERROR_LOCATION in run("gd", make_problem("linear")).note
    explorer = race()
    explorer.draw_remaining_frames()
    assert any(ERROR_LOCATION in note for note in explorer.scene.notes)


def test_my_work_returns_the_definition_that_passes_its_check(assignment, save_files):
    save_files(
        {
            NOTEBOOK_FILENAME: insert_cells_after(
                make_solved_notebook(assignment), "test-gd", WRONG, "%reset -f"
            )
        }
    )
    assert run("gd", make_problem("linear"), 50).final_gap < 0.01


def test_my_work_rejects_an_answer_that_loads_itself(assignment, save_files):
    save_files({NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd="gd = my_work('gd')")})
    with pytest.raises(Exception, match="needs itself"):
        my_work("gd")()
