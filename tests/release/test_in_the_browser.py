"""The release without gdlab installed, and nbgrader's exchange workflow, in JupyterLab."""

import base64
import io
import json
import zipfile

import pytest
from browser import open_chromium, open_notebook, run_in_kernel, run_lab_command, start_jupyter_lab
from environments import create_environment
from PIL import Image
from playwright.sync_api import expect
from submission_files import (
    NOTEBOOK_FILENAME,
    insert_cells_after,
    load_results_by_id,
    make_half_solved_notebook,
    make_solved_notebook,
    run_program,
)

from gdlab_runtime.notebook.cells import SHARE_KEY

pytestmark = pytest.mark.browser

FIRST_NOTEBOOK = "01_simulation"
PRINT_INSTALLED_PACKAGES = (
    "import importlib.util as u; print([bool(u.find_spec(n)) for n in ('gdlab', 'nbgrader')])"
)


def read_requirements(assignment):
    return (assignment.release_directory / "requirements.txt").read_text().splitlines()


@pytest.mark.long
def test_release_runs_with_only_its_requirements_installed(assignment, tmp_path):
    bin = create_environment(tmp_path / "venv", read_requirements(assignment))
    zipfile.ZipFile(assignment.release_directory.with_suffix(".zip")).extractall(tmp_path / "home")
    directory = tmp_path / "home/gdlab"
    overflowing_sigmoid = "def sigmoid(t):\n    return 1 / (1 + np.exp(-t))"
    (directory / f"{FIRST_NOTEBOOK}.ipynb").write_text(
        json.dumps(make_solved_notebook(assignment, FIRST_NOTEBOOK, sigmoid=overflowing_sigmoid))
    )
    for notebook in assignment.source.notebooks.values():
        run_program("python", "-c", notebook.setup_cell["source"], cwd=directory, bin=bin)

    with start_jupyter_lab(directory, python=bin / "python") as server, open_chromium() as page:
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        open_notebook(page, server, f"{FIRST_NOTEBOOK}.ipynb")
        run_lab_command(page, "notebook:run-all-cells")
        assert run_in_kernel(page, PRINT_INSTALLED_PACKAGES).strip() == "[False, False]"
        outputs = page.locator(".jp-OutputArea-output")
        expect(outputs.filter(has_text="`sigmoid` does not pass yet (overflows)")).to_have_count(1)
        expect(page.locator(".jupyter-widgets svg").first).to_be_visible()
        assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() <= 2
    assert all(url.startswith((server.root, "blob:", "data:")) for url in requested_urls)


def test_run_all_completes_half_solved_notebook_and_shares_displayed_plot(assignment):
    notebook, failing = make_half_solved_notebook(assignment)
    plot_code = "plt.figure(figsize=(1, 3))\nplt.plot([1, 2])\nplt.show()\n"
    share_cells = [f"{plot_code}share(plt.gcf(), 'Figure')", f"{plot_code}share(plt.gca(), 'Axes')"]
    insert_cells_after(notebook, "hand-in", *share_cells, "share(plt.gcf(), 'Of another cell')")
    notebook["cells"][-1]["metadata"]["tags"] = ["raises-exception"]
    slow_cell_prefixes = "plot-", "explore-", "experiment-", "progress", "hand-in"
    notebook["cells"] = [
        cell for cell in notebook["cells"] if not cell["id"].startswith(slow_cell_prefixes)
    ]
    (assignment.release_directory / NOTEBOOK_FILENAME).write_text(json.dumps(notebook))
    with start_jupyter_lab(assignment.release_directory) as server, open_chromium() as page:
        open_notebook(page, server, NOTEBOOK_FILENAME)
        run_lab_command(page, "notebook:run-all-cells")
        # `run-all-cells` returns at the first error, so wait for the remaining cells.
        run_in_kernel(page, "pass")
        cells = page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")
    outputs = {cell["id"]: cell["outputs"] for cell in cells if cell["cell_type"] == "code"}
    assert [cell["id"] for cell in cells if cell.get("execution_count", 1) is None] == []
    failed = {
        name
        for name, cell_outputs in outputs.items()
        if any("ename" in output for output in cell_outputs)
    }
    assert {name for name in failed if name.startswith("test-")} == {f"test-{n}" for n in failing}

    *_, figure_outputs, axes_outputs, (error_output,) = outputs.values()
    for title, (_, shared, _) in ("Figure", figure_outputs), ("Axes", axes_outputs):
        assert shared["metadata"][SHARE_KEY] == title
        image = Image.open(io.BytesIO(base64.b64decode(shared["data"]["image/png"])))
        assert image.height > 1.5 * image.width
    assert "This figure is empty" in error_output["evalue"]


def test_exchange_validate_and_formgrader_complete_a_round_trip(assignment, tmp_path):
    question = next(
        exercise
        for exercise in assignment.source.notebooks[FIRST_NOTEBOOK].exercises.values()
        if exercise.is_written
    )
    run_program("nbgrader", "release_assignment", "gdlab", cwd=assignment.course.root)

    bin = create_environment(tmp_path / "venv", [*read_requirements(assignment), "nbgrader"])
    home = tmp_path / "home"
    home.mkdir()
    (home / "nbgrader_config.py").write_text(
        f'c.Exchange.root = "{assignment.course.root}/exchange"\n'
        f'c.Exchange.cache = "{tmp_path}/cache"\n'
        'c.CourseDirectory.course_id = "gdlab"\n'
    )
    with start_jupyter_lab(home, python=bin / "python") as server, open_chromium() as page:
        page.goto(server.get_url("lab"))
        page.wait_for_function(
            "window.jupyterapp?.commands.hasCommand('nbgrader:open-assignment-list')"
        )
        page.evaluate("jupyterapp.restored.then(() => null)")
        run_lab_command(page, "nbgrader:open-assignment-list")
        page.get_by_role("button", name="Fetch", exact=True).click()
        page.locator("#fetched_assignments_list .item_name a").first.click()
        solved_notebook = make_solved_notebook(
            assignment, FIRST_NOTEBOOK, **{question.name: "Because of the spectrum."}
        )
        (home / f"gdlab/{FIRST_NOTEBOOK}.ipynb").write_text(json.dumps(solved_notebook))
        page.get_by_role("button", name="Validate").first.click()
        expect(page.locator(".jp-Dialog")).to_contain_text("passes all the tests")
        page.locator(".jp-Dialog").get_by_role("button", name="OK").click()
        page.get_by_role("button", name="Submit").click()
        expect(page.locator("#submitted_assignments_list .item_name").first).to_have_text("gdlab")

    run_program("nbgrader", "collect", "gdlab", cwd=assignment.course.root)
    (student_id,) = assignment.list_student_ids()
    with start_jupyter_lab(assignment.course.root) as server, open_chromium(width=1300) as page:
        page.goto(server.get_url("lab"))  # Sets the cookie that formgrader's requests need.
        page.goto(server.get_url("formgrader/manage_submissions/gdlab"))
        page.locator("td.autograde a").click()
        expect(page.locator("#success-modal")).to_be_visible()
        page.goto(server.get_url(f"formgrader/gradebook/gdlab/{FIRST_NOTEBOOK}"))
        page.goto(page.locator("td.name a").first.evaluate("link => link.href"))
        expect(page.locator("body")).to_contain_text("Because of the spectrum.")
        expect(page.locator("body")).to_contain_text("Marking guide.")
        page.wait_for_function("window.formgrader?.grades?.loaded && formgrader.comments.loaded")
        for field, text in (question.name, "0.5"), (f"{question.name}-comment", "Which end?"):
            with page.expect_response(lambda response: response.request.method == "PUT"):
                page.locator(f"#{field}.tabbable").fill(text)
                page.locator(f"#{field}.tabbable").blur()
        for button in "generate-feedback", "release-feedback":
            page.goto(server.get_url("formgrader/manage_submissions/gdlab"))
            page.locator(f"td.{button} a").click()
            expect(page.locator("#success-modal")).to_be_visible()

    feedback = (
        assignment.course.feedback_directory / student_id / "gdlab/feedback.html"
    ).read_text()
    assert "Which end?" in feedback and "Marking guide" not in feedback
    released = [
        path.read_text() for path in assignment.course.root.glob("exchange/gdlab/feedback/*")
    ]
    assert released == [feedback] * len(assignment.source.notebooks)

    exercises = load_results_by_id(assignment)[student_id].exercises
    assert (exercises[question.name].points, exercises[question.name].comment) == (
        0.5,
        "Which end?",
    )
    assert exercises["sigmoid"].status == "right"
