"""Tests of `DependencyGraph`: the steps of a sliced run, and when the slice is exact."""

import pytest
from submission_files import NOTEBOOK_NAME, insert_cells_after, make_solved_notebook

from gdlab_runtime.notebook.cell_matching import SubmittedNotebook
from gdlab_runtime.notebook.dependencies import DependencyGraph
from gdlab_runtime.notebook.reader import SavedCell

GD = "def gd(model, w0, step):\n    yield w0 * {}"


@pytest.fixture(scope="module")
def assignment(course_factory):
    return course_factory()


def build_graph(assignment, notebook, notebook_name=NOTEBOOK_NAME):
    saved_cells = [
        SavedCell(cell["cell_type"] == "code", cell["source"], [cell["id"]])
        for cell in notebook["cells"]
    ]
    return DependencyGraph(
        SubmittedNotebook(assignment.manifest.notebooks[notebook_name], saved_cells)
    )


def test_is_slice_exact_for_every_known_mistake(assignment):
    for name in assignment.manifest.function_names:
        notebook_name = assignment.source.exercises[name].notebook_name
        for _, mistake_name, code in assignment.answer_key.list_examples(name)[:4]:
            notebook = make_solved_notebook(assignment, notebook_name, **{name: code})
            assert build_graph(assignment, notebook, notebook_name).is_slice_exact(name), (
                name,
                mistake_name,
            )


@pytest.mark.parametrize(
    ("factor", "added_cell", "is_exact"),
    [
        ("2", "result = run('gd', make_problem())\n%matplotlib inline\n%timeit 1", True),
        ("half", "half = 0.5", True),
        ("half()", "import math\ndef half():\n    return math.sqrt(0.25)", True),
        ("L", "", False),
        ("half", "half = float('0.5')", False),
        ("2", "%run other.ipynb", False),
        ("2", "gd.cache = {}", False),
        ("half", "def prepare():\n    global half\n    half = 0.5\nprepare()", False),
        ("my_work('sigmoid')(0)", "", False),
        ("mine.half", "import mine", False),
    ],
)
def test_is_slice_exact_only_for_pure_dependencies(assignment, factor, added_cell, is_exact):
    notebook = insert_cells_after(
        make_solved_notebook(assignment, gd=GD.format(factor)), "setup", added_cell
    )
    assert build_graph(assignment, notebook).is_slice_exact("gd") == is_exact


def test_build_sliced_run_includes_only_dependencies(assignment):
    added_cell = "sizes = [1]\nother = [2]\nsizes.append(3)\nother.append(4)\nprint(other)"
    notebook = insert_cells_after(
        make_solved_notebook(assignment, gd=GD.format("sizes[1]")), "setup", added_cell
    )
    steps = build_graph(assignment, notebook).build_sliced_run(["gd"], 1)
    assert [step.code for step in steps] == [
        "sizes = [1]",
        "sizes.append(3)",
        GD.format("sizes[1]"),
        "",
    ]
