"""Fixtures and utilities for testing the explorers without a browser."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest


def read_solved_code():
    """Return the code of every setup cell and every solution cell.

    This does not import `gdlab`, because the explorers' tests also run on Python 3.13.
    """
    paths = sorted(Path(__file__).parents[2].glob("source/*/*.ipynb"), key=lambda path: path.name)
    cells = [cell for path in paths for cell in json.loads(path.read_bytes())["cells"]]
    return "\n".join(
        "".join(cell["source"])
        for cell in cells
        if cell["cell_type"] == "code"
        and (cell["id"] == "setup" or cell["metadata"].get("nbgrader", {}).get("solution"))
    )


def create_mock_kernel(monkeypatch, directory, setup_code):
    """Replace `__main__`, run `setup_code` in it, and return a function that runs more code."""
    kernel = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", kernel)
    monkeypatch.chdir(directory)
    exec(setup_code, vars(kernel))
    return lambda code: exec(code, vars(kernel))


@pytest.fixture
def run_cell(monkeypatch, tmp_path):
    """A function that executes code in a mock kernel in which all solutions are defined."""
    return create_mock_kernel(monkeypatch, tmp_path, read_solved_code())


def get_svg_text(explorer):
    """Return the text content of the SVG that `explorer` last sent."""
    xml = explorer.view.frame["svg"].replace(" data-animated", "")  # XML attributes need a value.
    return " ".join(ElementTree.fromstring(xml).itertext())


def find_paths(explorer, name):
    """Return the paths named `name` in the scene of `explorer`."""
    return [element for element in explorer.scene.elements if getattr(element, "name", "") == name]


def set_controls(explorer, start=None, **values):
    """Set `start` and the controls in `values`, then draw the complete scene once."""
    if start is not None:
        explorer.start = np.array(start, dtype=float)
    for name, value in values.items():
        control = explorer.controls[name]
        control.unobserve(explorer.refresh, "value")
        control.value = value
        control.observe(explorer.refresh, "value")
    explorer.refresh()
    explorer.draw_remaining_frames()


def iter_control_values(explorer, min_frame_count=0, fixed=()):
    """Draw frames until each control not in `fixed` has had every value, in random order.

    Yield the controls' values and the random `start` of each frame.
    """
    rng, ranges = np.random.default_rng(0), {}
    for name, control in explorer.controls.items():
        if hasattr(control, "options"):
            ranges[name] = list(control._options_values)
        elif hasattr(control, "step"):
            values = np.arange(control.min, control.max + control.step / 2, control.step)
            ranges[name] = values.round(6).tolist()
        else:
            ranges[name] = [False, True]
    ranges = {name: values for name, values in ranges.items() if name not in fixed}
    frame_count = max(min_frame_count, *map(len, ranges.values()))
    orders = {name: rng.permutation(frame_count) % len(values) for name, values in ranges.items()}
    for frame in range(frame_count):
        selection = {name: values[orders[name][frame]] for name, values in ranges.items()}
        set_controls(explorer, rng.uniform(-1.4, 1.4, 2), **selection)
        yield SimpleNamespace(start=explorer.start, **selection)
