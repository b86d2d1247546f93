"""Tests the displayed output of `check`, `progress` and `hand_in`."""

import json
import subprocess
import sys
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest
from IPython import display

from gdlab_helpers import check, hand_in, progress
from gdlab_runtime import context
from gdlab_runtime.checks.public_checks import load_public_reference, run_check
from gdlab_runtime.exceptions import LabError

pytest_plugins = ["check_fixtures"]

NOTEBOOK_NAME = "03_deterministic"
INFINITE_LOOP = "def gd(model, w0, step):\n    while True:\n        print('again')"


@pytest.fixture
def notebook(reference_context, monkeypatch):
    """A function that runs cells in one namespace. Its `outputs` lists the displayed objects."""
    namespace = {"check": check, "progress": progress, "hand_in": hand_in}

    def run_cells(*cells):
        for code in "import numpy as np", *cells:
            exec(code, namespace)
        return run_cells.outputs[-1] if run_cells.outputs else None

    run_cells.outputs = []
    monkeypatch.setattr(display, "display", run_cells.outputs.append)
    return run_cells


def test_check_plots_correct_solver_without_printing(main_source, notebook, capsys):
    card = notebook(main_source.exercises["gd"].solution, "assert check('gd') is None")
    assert repr(card) == "✓ `gd`: right"
    assert len(ElementTree.fromstring(card._repr_html_()).findall(".//polyline")) == 2
    assert capsys.readouterr() == ("", "")


def test_check_shows_first_difference_and_raises(main_source, notebook):
    code = main_source.exercises["heavy_ball"].solution.replace("+ momentum", "- momentum")
    with pytest.raises(LabError, match="momentum-sign") as raised:
        notebook(code, "check('heavy_ball')")
    assert raised.value._render_traceback_() == [str(raised.value)]
    text = repr(notebook.outputs[-1])
    assert "iterate 2" in text and "expected [" in text and "obtained [" in text
    assert "first to differ" in notebook.outputs[-1]._repr_html_()


@pytest.mark.parametrize("value", ["w0 * np.nan", "w0 * 1e300", "None", "w0[:, None]", "'a'", "w0"])
def test_check_renders_invalid_iterates_without_nan(notebook, value):
    with pytest.raises(LabError):
        notebook(f"def gd(model, w0, step):\n    while True: yield {value}", "check('gd')")
    assert "nan" not in notebook.outputs[-1]._repr_html_().partition("<svg")[2]


def test_check_shows_escaped_source_line_of_exception(notebook, tmp_path):
    path = tmp_path / "cell.py"
    path.write_text("def gd(model, w0, step):\n    yield float('<b>')\n")
    with pytest.raises(LabError):
        notebook(compile(path.read_text(), path, "exec"), "check('gd')")
    card = notebook.outputs[-1]
    assert "ValueError: could not convert" in repr(card)
    assert "line 2, in gd: yield float('<b>')" in repr(card)
    assert "&lt;b&gt;" in card._repr_html_()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("check('gd')", "Run the cell that defines it"),
        ("gd = 3; check('gd')", "no longer a function"),
        ("check('gdd')", "no check called 'gdd'"),
        ("def gd(*_): raise NotImplementedError()\ncheck('gd')", "not written yet"),
    ],
)
def test_check_reports_missing_answer(notebook, code, message):
    with pytest.raises(LabError, match=message):
        notebook(code)


def test_run_check_times_out_without_printing(reference_context, load_answer, capsys):
    result, _ = run_check(
        load_answer("gd", INFINITE_LOOP), load_public_reference("gd"), timeout_seconds=0.05
    )
    assert result.status == "timeout"
    assert capsys.readouterr().out == ""


def test_progress_reports_failures_without_raising(main_source, notebook):
    text = repr(
        notebook(
            INFINITE_LOOP, main_source.exercises["cgd"].solution, f"progress('{NOTEBOOK_NAME}')"
        )
    )
    assert text.startswith("1 of ")
    for row in "✓ cgd: right", "✗ gd: does not finish", "○ agd: not written yet":
        assert row in text
    assert "No notebook is called" in repr(notebook("progress('three')"))


@pytest.fixture
def save_notebook(main_source, reference_context, tmp_path, monkeypatch):
    """A function that saves a notebook in the working directory, with only `answers` filled in."""
    monkeypatch.chdir(tmp_path)

    def save(notebook_name, **answers):
        content = json.loads(json.dumps(main_source.notebooks[notebook_name].content))
        stubs = context.get_context().reference_data.manifest.notebooks[notebook_name].cell_sources
        for cell in content["cells"]:
            if cell["id"] in main_source.exercises:
                cell["source"] = answers.get(cell["id"], stubs[cell["id"]])
        (tmp_path / f"{notebook_name}.ipynb").write_text(json.dumps(content))

    return save


def test_hand_in_scores_and_packages_saved_notebooks(
    main_source, notebook, save_notebook, tmp_path
):
    solutions = {
        name: main_source.exercises[name].solution for name in ("gd", "cgd", "convex_momenta")
    }
    question, *others = (
        key
        for key, exercise in main_source.notebooks[NOTEBOOK_NAME].exercises.items()
        if exercise.is_written
    )
    saved = {name: solutions[name] for name in ("gd", "convex_momenta")}
    save_notebook(
        NOTEBOOK_NAME,
        **saved,
        agd=INFINITE_LOOP.replace("gd(", "agd(m, "),
        **{question: "Because."},
    )
    (tmp_path / "04_stochastic.ipynb").write_text("{")
    (tmp_path / "mine.py").write_text("")
    (tmp_path / "notes.txt").write_text("")
    cells = [f"# A comment.\n{code}" for code in solutions.values()]
    text = repr(notebook(*cells, "hand_in('Zoë ../Doe')"))
    points = sum(main_source.exercises[name].points for name in saved)
    assert f"scores {points:g} of" in text and "Written answers: 1 of" in text
    assert "Not saved as last run: `cgd`." in text
    assert "✗ agd: does not finish" in text and f"○ {others[0]}" in text
    assert f"{question}:" not in text
    assert (
        "05_adaptive.ipynb is missing" in text and "04_stochastic.ipynb is not a readable" in text
    )
    with ZipFile(tmp_path / "gdlab-Zoë-..-Doe.zip") as archive:
        assert archive.namelist() == [
            f"{NOTEBOOK_NAME}.ipynb",
            "04_stochastic.ipynb",
            "mine.py",
            "receipt.json",
        ]


def test_hand_in_command_creates_archive(save_notebook, tmp_path):
    command = [sys.executable, "-m", "gdlab_helpers", "Ada"]
    empty = subprocess.run(command, capture_output=True, text=True)
    assert empty.returncode == 1 and "none of the assignment's notebooks" in empty.stderr
    save_notebook("01_simulation")
    completed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "scores 0 of" in completed.stdout and (tmp_path / "gdlab-Ada.zip").is_file()


def test_check_names_failing_dependency(main_source, notebook):
    loss = "def logistic_loss(model, w):\n    return sigmoid(w).sum() + np.average(w)"
    for sigmoid, is_named in (
        ("def sigmoid(t): return t", True),
        (main_source.exercises["sigmoid"].solution, False),
    ):
        with pytest.raises(LabError):
            notebook(sigmoid, "def average(x): return x", loss, "check('logistic_loss')")
        assert ("It uses `sigmoid`, which fails" in repr(notebook.outputs[-1])) == is_named
        assert "average" not in repr(notebook.outputs[-1])


@pytest.mark.parametrize(("parameters", "call"), [("old, new", "w0, w0"), ("values", "w0")])
def test_check_ignores_helper_named_like_exercise_of_other_notebook(notebook, parameters, call):
    helper = f"def average({parameters}): return 0"
    solver = f"def gd(model, w0, step):\n    while True: yield w0 + average({call})"
    with pytest.raises(LabError):
        notebook(helper, solver, "check('gd')")
    assert "never-moves" in repr(notebook.outputs[-1]) and "average" not in repr(
        notebook.outputs[-1]
    )


def test_check_names_dependency_in_same_notebook_with_any_signature(notebook):
    gd = "def gd(f, w, rate):\n    while True: yield w"
    heavy_ball = "def heavy_ball(model, w0, step, momentum): return gd(model, w0, step)"
    with pytest.raises(LabError):
        notebook(gd, heavy_ball, "check('heavy_ball')")
    assert "It uses `gd`, which fails" in repr(notebook.outputs[-1])
