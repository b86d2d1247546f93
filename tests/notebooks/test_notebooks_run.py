"""Runs the notebooks in a real kernel, both solved and blank as students receive them."""

import json
import shutil

import nbformat
import numpy as np
import pytest
from conftest import ROOT
from nbclient import NotebookClient

from gdlab.release.contents import get_bundled_reference_directory
from gdlab_helpers import recordings
from gdlab_runtime.reference_data import ReferenceData

NOTEBOOK_PATHS = {path.stem: path for path in sorted(ROOT.glob("source/*/*.ipynb"))}
PLOTS_WITHOUT_ANSWERS = {
    "plot-weights",
    "plot-linear-data",
    "plot-logistic-data",
    "plot-valleys",
    "plot-convex",
}
# The number of reproducible leading points of a curve, by name prefix. At later points, rounding
# error determines when a line search stops, or is amplified chaotically by the method.
REPRODUCIBLE_LENGTHS = {
    "lbfgs": 10,
    "BFGS": 10,
    "Your L-BFGS": 10,
    "Damped Newton": 8,
    "Polyak target": 40,
    "Muon steps orthogonalise": 60,
}

START_RECORDING = """
from gdlab_runtime import context as _context
_recording = _context.use_context(_context.RuntimeContext(recorded_entries=[]))
_entries = _recording.__enter__().recorded_entries"""
SAVE_RECORDING = "import json; _ = open('recorded_entries.json', 'w').write(json.dumps(_entries))"
# Prints each answer that runs without a time limit, where an infinite loop would hang the kernel.
REPORT_UNLIMITED_ANSWERS = """
import sys as _sys
from gdlab_runtime.execution import timeout as _timeout
_manifest = _context.get_context().reference_data.manifest
_answers = {*_manifest.function_names, *_manifest.external_exercises}

def _report_unlimited(code, offset):
    if code.co_name not in _answers or not _timeout._is_user_file(code.co_filename):
        return _sys.monitoring.DISABLE
    if not _timeout._thread_state.limits:
        print("no time limit:", code.co_name)

_sys.monitoring.use_tool_id(3, "test")
_events = _sys.monitoring.events
for _event in _events.PY_START, _events.PY_RESUME:
    _sys.monitoring.register_callback(3, _event, _report_unlimited)
_sys.monitoring.set_events(3, _events.PY_START | _events.PY_RESUME)
"""
CALL_WITHOUT_LIMIT = """
def gd(): pass
gd()
_sys.monitoring.set_events(3, 0)
"""
# Prints the legend labels of each figure when it is displayed.
PRINT_LEGENDS = """
def _print_legends(*args):
    from matplotlib._pylab_helpers import Gcf
    for manager in Gcf.get_all_fig_managers():
        for ax in manager.canvas.figure.axes:
            print("drawn:", len(ax.lines) + len(ax.images), ax.get_legend_handles_labels()[1])
get_ipython().events.callbacks["post_execute"].insert(0, _print_legends)
"""


def parametrize_notebooks(long_prefixes):
    """Mark notebooks with `long_prefixes` as long. `make test-colab` runs every notebook."""
    parameters = [
        pytest.param(name, marks=pytest.mark.long) if name.startswith(long_prefixes) else name
        for name in NOTEBOOK_PATHS
    ]
    return pytest.mark.parametrize("notebook_name", parameters)


@pytest.fixture
def release_directory(assignment, notebook_name):
    return assignment.release_directory.with_name(NOTEBOOK_PATHS[notebook_name].parent.name)


def execute_notebook(directory, notebook_name, first, last=""):
    """Run all cells, and return the outputs of each code cell by id.

    The code `first` is inserted after the setup cell, and `last` is appended.
    """
    notebook = nbformat.read(directory / f"{notebook_name}.ipynb", 4)
    setup = [cell.id for cell in notebook.cells].index("setup")
    notebook.cells.insert(setup + 1, nbformat.v4.new_code_cell(first))
    notebook.cells.append(nbformat.v4.new_code_cell(last))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": directory}}).execute()
    outputs = {cell.id: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}
    assert outputs["setup"] == []
    for name, cell_outputs in outputs.items():
        assert not [output.text for output in cell_outputs if output.get("name") == "stderr"], name
    return outputs


@pytest.fixture(autouse=True)
def inline_figures(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)


def get_printed_text(outputs):
    return "".join(output.get("text", "") for output in outputs)


def select_plot_outputs(outputs):
    names = [name for name in outputs if name.startswith(("plot-", "experiment-"))]
    return {name: outputs[name] for name in names if name != "experiment-own-data"}


def assert_matches_recording(notebook_name, name, live, recorded):
    """Compare `live` with `recorded` on values reproducible across CPUs and library versions."""
    assert live.keys() == recorded.keys(), name
    lengths = (length for prefix, length in REPRODUCIBLE_LENGTHS.items() if name.startswith(prefix))
    length = next(lengths, None)
    # The gradient error curves use finite differences, so they need a larger `atol`.
    atol = 1e-6 if "gradient" in name or "forgotten" in name else 1e-12
    for field in live:
        actual, expected = (
            np.array(values[field], float, ndmin=1)[..., :length] for values in (live, recorded)
        )
        if notebook_name == "09_networks" and length is None:
            # Part 9 has unstable step sizes, which amplify rounding errors within a few records.
            assert np.isclose(actual, expected, 0.5, atol, equal_nan=True).mean() > 0.8, name
            actual, expected = actual.flat[0], expected.flat[0]
        np.testing.assert_allclose(actual, expected, 2e-3, atol, err_msg=name)


@pytest.mark.parametrize(
    ("notebook_name", "name", "changed_index"),
    [
        ("03_deterministic", "gd", 199),
        ("07_curvature", "Polyak target", 39),
        ("09_networks", "Muon steps orthogonalise Muon", 59),
        ("09_networks", "SGD limit", 0),
    ],
)
def test_assert_matches_recording_rejects_one_changed_value(notebook_name, name, changed_index):
    recorded, live = {"y": np.ones(200)}, {"y": np.ones(200)}
    assert_matches_recording(notebook_name, name, live, recorded)
    live["y"][changed_index] = 1.01
    with pytest.raises(AssertionError):
        assert_matches_recording(notebook_name, name, live, recorded)


@parametrize_notebooks(long_prefixes=("04", "06", "09"))
def test_solved_notebook_runs_and_matches_recordings(release_directory, notebook_name):
    for path in NOTEBOOK_PATHS.values():
        shutil.copy(path, release_directory.with_name(path.parent.name))
    first_cell = START_RECORDING + REPORT_UNLIMITED_ANSWERS
    last_cell = SAVE_RECORDING + CALL_WITHOUT_LIMIT
    outputs = execute_notebook(release_directory, notebook_name, first_cell, last_cell)
    # The only expected "no time limit" message comes from `CALL_WITHOUT_LIMIT`.
    assert "".join(map(get_printed_text, outputs.values())).count("no time limit") == 1
    for name, cell_outputs in outputs.items():
        assert "error" not in [output.output_type for output in cell_outputs], name
        printed_text = get_printed_text(cell_outputs)
        assert "not written" not in printed_text and "ecorded" not in printed_text, name
    for name, cell_outputs in select_plot_outputs(outputs).items():
        assert any("image/png" in output.get("data", {}) for output in cell_outputs), name
    recorded_entries = json.loads((release_directory / "recorded_entries.json").read_bytes())
    reference_data = ReferenceData(get_bundled_reference_directory(release_directory.name))
    for entry in reference_data.read(f"curves/{notebook_name}")["entries"]:
        key = recordings.RecordingKey(entry["name"], entry["numbers"])
        live = next(filter(key.matches, recorded_entries))
        assert_matches_recording(notebook_name, entry["name"], live["values"], entry["values"])


@parametrize_notebooks(long_prefixes=("01", "02", "04", "05", "06", "08", "09"))
def test_blank_notebook_runs_and_plots_recordings(release_directory, notebook_name):
    outputs = execute_notebook(release_directory, notebook_name, PRINT_LEGENDS)
    for name, cell_outputs in outputs.items():
        errors = [output for output in cell_outputs if output.output_type == "error"]
        assert len(errors) == name.startswith("test-"), name
        for error in errors:
            text = "\n".join(error.traceback)
            assert "not written yet" in text and len(text.splitlines()) <= 4
        printed_text = get_printed_text(cell_outputs)
        assert "no recording" not in printed_text and "Error" not in printed_text, name
    for name, cell_outputs in select_plot_outputs(outputs).items():
        assert any("image/png" in output.get("data", {}) for output in cell_outputs), name
        assert "drawn: 0" not in get_printed_text(cell_outputs) or name == "plot-grid", name
        if name not in PLOTS_WITHOUT_ANSWERS:
            assert "Dashed curves are recorded" in get_printed_text(cell_outputs), name
            assert "(recorded" in get_printed_text(cell_outputs) or name == "plot-grid", name
