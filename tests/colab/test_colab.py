"""A student's session with Colab's package versions and a stub of the `google.colab` package."""

import json
import os
import re
import shutil
import zipfile
from types import SimpleNamespace

import nbformat
import pytest
from conftest import ROOT
from nbclient import NotebookClient
from submission_files import (
    NOTEBOOK_NAME,
    get_statuses,
    load_results_by_id,
    make_solved_notebook,
    write_submission_files,
)

from gdlab.grading import grade_assignment
from gdlab_helpers import explorers

ENVIRONMENT = ROOT / ".venv/colab"
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
# The parts of github.com/googlecolab/colabtools that the notebooks and anywidget call.
COLAB_STUB = """
import os, sys, types

def register_module(name, **members):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    return module

def mount(mountpoint):
    print("mounted")
    if not os.path.exists(mountpoint):
        os.symlink(os.path.abspath("../cloud"), mountpoint)

register_module("google", colab=register_module(
    "google.colab",
    drive=register_module("google.colab.drive", mount=mount),
    files=register_module("google.colab.files", download=lambda name: print("download", name)),
    output=register_module(
        "google.colab.output",
        enable_custom_widget_manager=lambda: None,
        _widgets=types.SimpleNamespace(_installed_url=None),
    ),
))
"""

pytestmark = [pytest.mark.colab, pytest.mark.xdist_group("colab")]


def serialize_as_colab(notebook):
    """Return `notebook` as Colab saves it: nbformat 4.0, with Colab's cell ids in the metadata."""
    for index, cell in enumerate(notebook["cells"]):
        del cell["id"]
        cell["metadata"] = {"id": f"AxqHvtz-{index:04}"}
        cell["source"] = cell["source"].splitlines(keepends=True)
    metadata = {"colab": {"provenance": []}, "kernelspec": {"name": "python3"}}
    return json.dumps(notebook | {"nbformat_minor": 0, "metadata": metadata}, indent=2)


@pytest.fixture(scope="module")
def session(course_factory, tmp_path_factory):
    assert (ENVIRONMENT / "installed").exists(), "run these tests with `make test-colab`"
    assignment, root = course_factory(), tmp_path_factory.mktemp("colab")
    (root / "content").mkdir()
    drive = root / "cloud/MyDrive"
    directory = drive / "Colab Notebooks/term [1]/gdlab"
    shutil.copytree(assignment.release_directory, directory)
    unmodified_directory = shutil.copytree(assignment.release_directory, drive / "gdlab")
    os.utime(unmodified_directory / f"{NOTEBOOK_NAME}.ipynb", (0, 0))
    for name in assignment.source.notebooks:
        (directory / f"{name}.ipynb").write_text(
            serialize_as_colab(make_solved_notebook(assignment, name))
        )
    (advanced,) = assignment.other_assignments
    advanced_directory = shutil.copytree(
        advanced.release_directory, directory.with_name(advanced.name)
    )
    for name in advanced.source.notebooks:
        (advanced_directory / f"{name}.ipynb").write_text(
            serialize_as_colab(make_solved_notebook(advanced, name))
        )
    # The copy in "Colab Notebooks" has no gdlab_helpers package in its directory.
    shutil.copy(directory / f"{NOTEBOOK_NAME}.ipynb", drive / "Colab Notebooks")

    sources = {cell["id"]: cell["source"] for cell in make_solved_notebook(assignment)["cells"]}
    # Redirect the setup cell's only absolute path to the temporary directory.
    setup = sources["setup"].replace("/content/", f"{root}/content/")
    code = {
        "stub": COLAB_STUB,
        "missing-directory": setup.replace(NOTEBOOK_NAME, "elsewhere"),
        "setup": setup,
        "setup-repeated": setup,
        "versions": "import sys, IPython, ipywidgets, gdlab_helpers\n"
        "print(sys.version[:4], IPython.__version__, ipywidgets.__version__, np.__version__)",
        "gd": sources["gd"],
        "right": sources["test-gd"],
        "wrong": f"{sources['gd'].replace('w - step', 'w + step')}\ncheck('gd')",
        "plot": f"{sources['gd']}\nplot_gaps([run('adam', make_problem(), 5)])",
        **{name: f"gdlab_helpers.{name}()" for name in explorers.__all__},
        "hand-in-without-name": "os.environ['LOGNAME'] = 'root'\nhand_in()",
        "hand-in": "hand_in('Ada')",
    }
    cells = [nbformat.v4.new_code_cell(source, id=name) for name, source in code.items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(ENVIRONMENT / "share/jupyter"))
        patch.delenv("MPLBACKEND")
        notebook = NotebookClient(
            nbformat.v4.new_notebook(cells=cells),
            kernel_name="python3",
            allow_errors=True,
            timeout=300,
            resources={"metadata": {"path": root / "content"}},
        ).execute()
    outputs = {cell.id: cell.outputs for cell in notebook.cells}
    (widgets,) = notebook.metadata.widgets.values()
    states = [widget["state"] for widget in widgets["state"].values()]
    svgs = [state["frame"]["svg"] for state in states if "frame" in state]
    return SimpleNamespace(assignment=assignment, directory=directory, outputs=outputs, svgs=svgs)


def get_output_text(outputs):
    texts = [output.get("text") or output.get("evalue") for output in outputs]
    texts += [output.get("data", {}).get("text/plain") for output in outputs]
    return "\n".join(filter(None, texts))


def test_setup_cell_mounts_drive_once_and_reports_missing_directory(session):
    versions = get_output_text(session.outputs["versions"]).split()
    assert versions == ["3.13", "7.34.0", "7.7.1", "2.4.6"]
    error_message = get_output_text(session.outputs["missing-directory"])
    assert "whole unzipped folder in My Drive" in error_message
    assert get_output_text(session.outputs["setup"]) == "mounted\n"
    assert session.outputs["setup-repeated"] == []


def test_check_and_plot_use_notebooks_saved_by_colab(session):
    assert "`gd`: right" in get_output_text(session.outputs["right"])
    assert "`gd`: not right yet" in get_output_text(session.outputs["wrong"])
    assert any("image/png" in output.get("data", {}) for output in session.outputs["plot"])
    assert "ecorded" not in get_output_text(session.outputs["plot"])


def test_each_explorer_displays_one_widget(session):
    for name in explorers.__all__:
        (output,) = session.outputs[name]
        assert WIDGET_MIME_TYPE in output.data, name
    for name, svg in zip(explorers.__all__, session.svgs, strict=True):
        text = " ".join(re.findall(r">([^<]+)<", svg))
        assert "data-name=" in svg and not re.search(r"not written|\wError|stopped", text), name


def test_hand_in_downloads_zip_that_earns_reported_score(session):
    assert "download" not in get_output_text(session.outputs["hand-in-without-name"])
    zip_path = session.directory / "gdlab-Ada.zip"
    output_text = get_output_text(session.outputs["hand-in"])
    assert f"download {zip_path}\n" in output_text and f"`{session.directory}`" in output_text
    assert "scores 79 of 79" in output_text and "Not saved" not in output_text

    with zipfile.ZipFile(zip_path) as zip_file:
        write_submission_files(
            session.assignment, "ada", {name: zip_file.read(name) for name in zip_file.namelist()}
        )
    grade_assignment(session.assignment)
    student = load_results_by_id(session.assignment)["ada"]
    assert student.points == 79 and set(get_statuses(student).values()) == {"right"}
