"""Tests of the source changes that invalidate a release's recorded curves."""

import json
import shutil
from unittest.mock import patch

import nbformat
import pytest
from minimal_course import create_minimal_course, write_source_notebook

from gdlab.course.assignment import Assignment
from gdlab.course.source import AssignmentSource
from gdlab.exceptions import CourseError
from gdlab.release import curve_recording
from gdlab.release.build import release_assignment
from gdlab.release.schemas import CurveRecording
from gdlab_runtime.reference_data import ReferenceData

NOTEBOOK_NAME = "03_deterministic"


def make_empty_recording(*args):
    return CurveRecording(digest="", solutions={}, helpers={}, entries=[])


@pytest.fixture
def record_after_edit(main_source, tmp_path):
    """A function that edits a notebook, writes the curves, and lists re-recorded notebooks."""
    source_directory = tmp_path / "source"
    source_directory.mkdir()
    for path in main_source.directory.glob("*.ipynb"):
        shutil.copy(path, source_directory)

    def edit_and_record(edit_cells, notebook_name=NOTEBOOK_NAME, record=make_empty_recording):
        notebook = nbformat.read(source_directory / f"{notebook_name}.ipynb", 4)
        cells = {cell.id: cell for cell in notebook.cells}
        edit_cells(cells)
        notebook.cells = list(cells.values())
        nbformat.write(notebook, source_directory / f"{notebook_name}.ipynb")
        with patch.object(curve_recording, "_record_notebook", side_effect=record) as spy:
            curve_recording.write_curves(
                AssignmentSource(source_directory),
                tmp_path / "numbers",
                [ReferenceData().directory],
            )
        return sorted(call.args[1].name for call in spy.call_args_list)

    return edit_and_record


def replace_in_cell(cell_id, old, new):
    def edit_cells(cells):
        assert old in cells[cell_id].source
        cells[cell_id].source = cells[cell_id].source.replace(old, new)

    return edit_cells


def remove_exercise(name):
    return lambda cells: (cells.pop(name), cells.pop(f"test-{name}"))


def add_exercise(cells):
    for old, new in ("gd_rate", "other"), ("test-gd_rate", "test-other"):
        text = json.dumps(cells[old]).replace("gd_rate", "other")
        cells[new] = nbformat.from_dict(json.loads(text))


@pytest.mark.parametrize(
    "edit_cells",
    [
        replace_in_cell("title", "valley", "gorge"),
        lambda cells: cells["test-gd"].metadata.nbgrader.update(points=9),
        add_exercise,
        remove_exercise("cgd"),
    ],
    ids=["prose", "points", "added exercise", "removed exercise"],
)
def test_write_curves_reuses_recordings_after_unrelated_edit(
    record_after_edit, tmp_path, edit_cells
):
    assert record_after_edit(edit_cells) == []
    for path in (ReferenceData().directory / "curves").iterdir():
        assert (tmp_path / "numbers/curves" / path.name).read_bytes() == path.read_bytes()


def test_write_curves_ignores_change_to_unused_solution(record_after_edit):
    assert (
        record_after_edit(replace_in_cell("leader", "return ", "return  "), "04_stochastic") == []
    )


def test_write_curves_records_notebooks_that_use_changed_solution(record_after_edit):
    assert record_after_edit(replace_in_cell("cgd", "w.copy()", "w + 0")) == [
        NOTEBOOK_NAME,
        "06_comparison",
    ]


def test_write_curves_records_changed_experiment_and_keeps_removed_solver_curves(
    record_after_edit, tmp_path
):
    def edit_cells(cells):
        replace_in_cell("plot-gd", "model, 200,", "model, 123,")(cells)
        remove_exercise("cgd")(cells)

    assert record_after_edit(edit_cells, record=curve_recording._record_notebook) == [NOTEBOOK_NAME]
    entries = json.loads((tmp_path / f"numbers/curves/{NOTEBOOK_NAME}.json").read_bytes())[
        "entries"
    ]
    assert any(entry["values"].get("x") == list(range(124)) for entry in entries)
    released_entries = ReferenceData().read(f"curves/{NOTEBOOK_NAME}")["entries"]
    removed_entries = [entry for entry in released_entries if entry["name"].startswith("cgd")]
    assert removed_entries and all(entry in entries for entry in removed_entries)


@pytest.mark.parametrize(
    "relative_path, notebook_count",
    [("simulation.py", 6), ("data/diabetes.csv", 6), ("explorers/rates.py", 0)],
)
def test_write_curves_records_notebooks_that_load_changed_helper(
    record_after_edit, tmp_path, relative_path, notebook_count
):
    helpers_directory = shutil.copytree(curve_recording._HELPERS_DIRECTORY, tmp_path / "helpers")
    with (helpers_directory / relative_path).open("a") as helper_file:
        helper_file.write("\n")
    with patch.object(curve_recording, "_HELPERS_DIRECTORY", helpers_directory):
        assert len(record_after_edit(lambda cells: None)) == notebook_count


def test_write_curves_records_notebook_with_changed_setup_cell(record_after_edit):
    assert record_after_edit(
        replace_in_cell("setup", "import numpy as np", "import numpy as np, math")
    ) == [NOTEBOOK_NAME]


@pytest.mark.parametrize(
    "notebook_name, edit_cells, expected_error",
    [
        ("02_models", remove_exercise("logistic_loss"), "`plot-gradient-error`.*logistic_loss"),
        (
            NOTEBOOK_NAME,
            replace_in_cell("plot-gd", "step=1 / L", "step=np.ones(3)"),
            "`plot-gd`.*ValueError",
        ),
    ],
)
def test_write_curves_error_names_failing_cell(
    record_after_edit, notebook_name, edit_cells, expected_error
):
    with pytest.raises(CourseError, match=f"{notebook_name}.ipynb.*{expected_error}"):
        record_after_edit(edit_cells, notebook_name, record=curve_recording._record_notebook)


def test_bundled_recordings_total_under_500_kb():
    paths = (ReferenceData().directory / "curves").iterdir()
    assert 0 < sum(path.stat().st_size for path in paths) < 500_000


def test_write_curves_tracks_data_files_and_indirectly_called_solutions(tmp_path):
    source_directory, reference_directory = tmp_path / "source", tmp_path / "numbers"
    experiment = (
        "from gdlab_helpers import curve\n"
        "curve('c', np.loadtxt('points.csv'), lambda x: my_work('quadruple')(x))"
    )
    write_source_notebook(source_directory, "1_first")
    write_source_notebook(source_directory, "2_second", experiment)
    first, second = (nbformat.read(path, 4) for path in sorted(source_directory.iterdir()))
    (source_directory / "1_first.ipynb").unlink()
    second.cells[1].source = second.cells[1].source.replace("4 * x", "double(double(x))")
    second.cells[1:1] = first.cells[1:3]

    def record_curve(points, formula):
        second.cells[1].source = f"def double(x):\n    return {formula}"
        nbformat.write(second, source_directory / "2_second.ipynb")
        (source_directory / "points.csv").write_text(points)
        curve_recording.write_curves(
            AssignmentSource(source_directory), reference_directory, [reference_directory]
        )
        [entry] = json.loads((reference_directory / "curves/2_second.json").read_bytes())["entries"]
        return entry["values"]["y"]

    assert record_curve("1 2", "2 * x") == [4, 8]
    assert record_curve("1 3", "2 * x") == [4, 12]
    assert record_curve("1 3", "3 * x") == [9, 27]
    (source_directory / "slides.pdf").write_text("No cell names it.")
    with patch.object(curve_recording, "_record_notebook", side_effect=AssertionError):
        assert record_curve("1 3", "3 * x") == [9, 27]


@pytest.mark.parametrize("code", ["while True: pass", "import itertools; sum(itertools.count())"])
def test_write_curves_times_out_and_names_infinite_cell(tmp_path, code):
    write_source_notebook(tmp_path / "source", "1_first", "x = 1", code)
    with pytest.raises(CourseError, match="1_first.ipynb: the cell `try-1`.*within 3 s"):
        curve_recording.write_curves(
            AssignmentSource(tmp_path / "source"), tmp_path, [tmp_path], timeout_seconds=3
        )


def test_release_times_out_on_cell_that_is_infinite_only_when_blank(tmp_path):
    infinite_if_blank = "while True:\n    try: double(1); break\n    except Exception: pass"
    create_minimal_course(tmp_path, week=["1_first"])
    write_source_notebook(tmp_path / "source/week", "1_first", infinite_if_blank)
    with (tmp_path / "nbgrader_config.py").open("a") as config:
        config.write("c.Release.cell_timeout_seconds = 5\n")
    assignment = Assignment.open(tmp_path, "week")
    with pytest.raises(CourseError, match="the cell `try-0`.*cell_timeout_seconds"):
        release_assignment(assignment)
    assert not assignment.release_directory.exists()


def test_build_namespace_times_out_on_infinite_setup_cell(tmp_path, monkeypatch):
    monkeypatch.setattr("gdlab.course.source._DEFINITION_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr("minimal_course.SETUP", "while True: pass")
    write_source_notebook(tmp_path, "1_first")
    with pytest.raises(CourseError, match="1_first.ipynb: `setup` fails.*stopped after 0.1 s"):
        AssignmentSource(tmp_path).notebooks["1_first"].build_namespace()
