"""Tests of `my_work` on saved notebooks."""

import json
import zipfile

import numpy as np
import pytest
from conftest import ROOT
from submission_files import find_cell, insert_cells_after

from gdlab_helpers import my_work
from gdlab_runtime.api.hand_in import write_submission
from gdlab_runtime.exceptions import LabError, NotWrittenError

FILENAME = "01_simulation.ipynb"
HALVING_ANSWER = "def sigmoid(t):\n    return t / 2"


@pytest.fixture
def save_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_notebook(answer, *added_cells, name=FILENAME):
        notebook = json.loads((ROOT / "release/gdlab" / FILENAME).read_text())
        if answer:
            find_cell(notebook, "sigmoid")["source"] = answer
        (tmp_path / name).write_text(
            json.dumps(insert_cells_after(notebook, "sigmoid", *added_cells))
        )

    return write_notebook


@pytest.mark.parametrize(
    "code",
    [
        [HALVING_ANSWER],
        [f"%%time\n{HALVING_ANSWER}"],
        [f"%matplotlib inline\n{HALVING_ANSWER}\nraise SystemExit\nwhile True: pass"],
        ["", HALVING_ANSWER],
        [HALVING_ANSWER, "sigmoid = 3", "def ("],
        ["def sigmoid(t):", "    return t / 2"],
        ["def sigmoid(t):\n    return halve(t)", "halve = np.vectorize(lambda t: t / 2)"],
        [HALVING_ANSWER, "slow = [n for n in iter(int, 1)]"],
    ],
)
def test_my_work_loads_a_saved_answer_without_running_other_cells(save_notebook, code):
    save_notebook(*code)
    assert my_work("sigmoid")(np.array([3.0])) == 1.5


def test_my_work_reloads_a_renamed_notebook_after_a_save(save_notebook):
    save_notebook(HALVING_ANSWER, name="01_simulation (1).ipynb")
    assert my_work("sigmoid")(2) == 1
    save_notebook("def sigmoid(t):\n    return 7", name="01_simulation (1).ipynb")
    assert my_work("sigmoid")(2) == 7


def test_my_work_raises_for_a_blank_or_unknown_exercise(save_notebook):
    save_notebook("")
    for name in "sigmoid", "adam":
        with pytest.raises(NotWrittenError, match=f"`{name}` is not written yet"):
            my_work(name)()
    with pytest.raises(LabError, match="Did you mean 'sigmoid'"):
        my_work("sigmod")


def test_write_submission_includes_only_the_scored_version(save_notebook):
    save_notebook("def sigmoid(t):\n    return 0.5 + 0.5 * np.tanh(t / 2)", name="mine.ipynb")
    save_notebook("")
    assert "scores 1 of" in repr(write_submission("ida", {}))
    assert zipfile.ZipFile("gdlab-ida.zip").namelist() == ["mine.ipynb", "receipt.json"]


@pytest.mark.parametrize("body", ["return t / 2", "if t:\n        return t / 2"])
def test_my_work_loads_an_answer_that_ends_with_the_placeholder_raise(save_notebook, body):
    save_notebook(f"def sigmoid(t):\n    {body}\n    raise NotImplementedError()")
    assert my_work("sigmoid")(3) == 1.5
