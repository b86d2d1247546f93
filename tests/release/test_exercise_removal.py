"""Removing an exercise as docs/authors.md describes leaves a release that runs."""

import re
import shutil

import nbformat
import pytest
from nbclient import NotebookClient
from release_helpers import edit_source
from submission_files import find_cell_index

from gdlab.course.assignment import Assignment
from gdlab.course.discovery import ADVANCED_ASSIGNMENT
from gdlab.exceptions import CourseError
from gdlab.release.build import release_assignment

MODELS_NOTEBOOK = "02_models"
# The optional sections of docs/teaching.md, as half-open ranges of cell ids, by notebook name.
OPTIONAL_CELL_RANGES = {
    "07_curvature": [("state-polyak_gd", "plot-polyak"), ("state-bfgs_update", "bfgs-solver-text")],
    "08_sparsity": [("projection-text", "summary")],
    "09_networks": [
        ("state-newton_schulz", "plot-newton-schulz"),
        ("state-muon", "enter-muon"),
        ("state-sharpness", "edge-text"),
        ("explore-text", "race-text"),
    ],
}


def remove_exercise(assignment, name):
    def delete_exercise_cells(notebook):
        index = find_cell_index(notebook, name)
        del notebook["cells"][index - 1 : index + 2]

    return edit_source(
        assignment,
        assignment.source.exercises[name].notebook_name,
        delete_exercise_cells,
    )


def assert_runs_blank_and_solved(assignment, notebook_name, directory):
    """Assert that only the checks of blank answers fail, and that no recording is missing."""
    shutil.copytree(assignment.release_directory, directory)
    for is_solved in False, True:
        if is_solved:
            for path in assignment.source_directory.glob("*.ipynb"):
                shutil.copy(path, directory)
        notebook = nbformat.read(directory / f"{notebook_name}.ipynb", 4)
        NotebookClient(notebook, timeout=300, resources={"metadata": {"path": directory}}).execute()
        for cell in notebook.cells:
            for output in cell.get("outputs", []):
                assert not re.search("no recording|Error", output.get("text", "")), cell.id
                may_fail = not is_solved and cell.id.startswith("test-")
                assert output.output_type != "error" or may_fail, cell.id


@pytest.mark.parametrize(
    "name", [pytest.param("logistic_hessian", marks=pytest.mark.long), "sigmoid"]
)
def test_release_runs_after_removing_an_exercise(assignment, name, tmp_path):
    edited_assignment = remove_exercise(assignment, name)
    release_assignment(edited_assignment)
    assert_runs_blank_and_solved(
        edited_assignment, assignment.source.exercises[name].notebook_name, tmp_path / "student"
    )


@pytest.mark.long
def test_release_error_lists_cells_that_need_a_removed_exercise(
    assignment, tmp_path, disabled_crash_detection
):
    with pytest.raises(CourseError, match=f"{MODELS_NOTEBOOK}.ipynb") as error:
        release_assignment(remove_exercise(assignment, "logistic_grad"))
    cell_ids = re.findall(r"cell `([\w-]+)`", str(error.value))
    assert cell_ids == ["plot-gradient-error", "plot-descent-lemma"]

    def delete_failing_cells(notebook):
        notebook["cells"] = [cell for cell in notebook["cells"] if cell["id"] not in cell_ids]

    def edit_experiment(notebook):
        notebook["cells"][find_cell_index(notebook, "problem")]["source"] += "\nprint()"

    edit_source(assignment, MODELS_NOTEBOOK, delete_failing_cells)
    # This edit re-records 03_deterministic, which needs the logistic model's recorded optimum.
    fixed_assignment = edit_source(assignment, "03_deterministic", edit_experiment)
    release_assignment(fixed_assignment)
    assert_runs_blank_and_solved(fixed_assignment, "03_deterministic", tmp_path / "student")


@pytest.mark.long
def test_advanced_release_runs_without_optional_cells(assignment, tmp_path):
    advanced_assignment = Assignment.open(assignment.course.root, ADVANCED_ASSIGNMENT)
    for notebook_name, cell_ranges in OPTIONAL_CELL_RANGES.items():
        notebook = nbformat.read(advanced_assignment.source_directory / f"{notebook_name}.ipynb", 4)
        for start_id, end_id in cell_ranges:
            del notebook.cells[
                find_cell_index(notebook, start_id) : find_cell_index(notebook, end_id)
            ]
        nbformat.write(notebook, advanced_assignment.source_directory / f"{notebook_name}.ipynb")
    shortened_assignment = Assignment.open(assignment.course.root, ADVANCED_ASSIGNMENT)
    release_assignment(shortened_assignment)
    assert len(shortened_assignment.source.exercises) == 19
    for notebook_name in OPTIONAL_CELL_RANGES:
        assert_runs_blank_and_solved(shortened_assignment, notebook_name, tmp_path / notebook_name)
