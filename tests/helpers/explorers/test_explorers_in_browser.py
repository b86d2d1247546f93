"""End-to-end tests of the explorers in JupyterLab, which share one server, kernel and notebook.

To run them in Firefox, set the environment variable FIREFOX to the path of its executable.
"""

import json
import os
import re
from pathlib import Path

import nbformat
import numpy as np
import pytest
from browser import (
    expect,
    open_chromium,
    open_firefox,
    open_notebook,
    run_in_kernel,
    run_lab_command,
    start_jupyter_lab,
)
from exploring import read_solved_code
from nbconvert import HTMLExporter

from gdlab_helpers import explorers

pytestmark = pytest.mark.browser
EXPLORER_NAMES = explorers.__all__


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("explorers")
    setup = read_solved_code()
    lines = [f"{setup}\nimport gdlab_helpers as g", *(f"g.{name}()" for name in EXPLORER_NAMES)]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, lines)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python"}
    nbformat.write(notebook, directory / "all.ipynb")
    browser = open_firefox(os.environ["FIREFOX"]) if os.environ.get("FIREFOX") else open_chromium()
    with start_jupyter_lab(directory) as server, browser as page:
        open_notebook(page, server, "all.ipynb")
        run_lab_command(page, "notebook:run-all-cells")
        expect(page.locator(".gdlab-view svg")).to_have_count(len(EXPLORER_NAMES))
        page.notebook, page.server = directory / "all.ipynb", server
        yield page


@pytest.fixture(autouse=True)
def console_error_check(page):
    yield
    # JupyterLab's debugger logs an error when the kernel restarts.
    assert [error for error in page.errors if "debugger state" not in error] == []


def locate_explorer(page, name):
    return page.locator(".gdlab-explorer").nth(EXPLORER_NAMES.index(name))


def press_slider_key(explorer, label, key):
    explorer.locator(".widget-slider", has_text=label).locator(".noUi-handle").press(key)


def click_target(explorer, x_fraction, y_fraction, name="starting point"):
    target = explorer.locator(f"[data-target='{name}']")
    size = target.bounding_box()
    target.click(position={"x": x_fraction * size["width"], "y": y_fraction * size["height"]})


def get_pixels(explorer, name):
    data = explorer.locator(f"[data-name='{name}']").get_attribute("d")
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", data), dtype=float)


def wait_for_frame(explorer, action):
    """Call `action`, and wait until the explorer displays a new frame."""
    view = explorer.locator(".gdlab-view")
    before = view.get_attribute("data-frame")
    action()
    expect(view).not_to_have_attribute("data-frame", before)


def assert_click_sets_start(explorer, label):
    wait_for_frame(explorer, lambda: click_target(explorer, 0.75, 0.25))
    assert get_pixels(explorer, f"path {label}")[0] == pytest.approx([54 + 255, 28 + 60], abs=2)


def test_explore_data_updates_on_slider_and_click(page):
    explorer = locate_explorer(page, "explore_data")
    wait_for_frame(explorer, lambda: press_slider_key(explorer, "correlation", "ArrowRight"))
    values = np.linalg.eigvalsh(0.55 ** np.abs(np.subtract.outer(range(50), range(50))))
    expect(explorer).to_contain_text(f"from {values[0]:.3g} to {values[-1]:.3g}")
    wait_for_frame(explorer, lambda: click_target(explorer, 0.5, 0.1, "true weights"))
    assert (
        get_pixels(explorer, "features y > 0")[:, 1].mean()
        < get_pixels(explorer, "features y ≤ 0")[:, 1].mean()
    )


def test_explore_step_size_updates_on_slider_and_click(page):
    explorer = locate_explorer(page, "explore_step_size")
    wait_for_frame(explorer, lambda: press_slider_key(explorer, "step", "ArrowRight"))
    expect(explorer).to_contain_text("gap × 0.686 per iteration (measured: × 0.686)")
    assert_click_sets_start(explorer, "GD")
    press_slider_key(explorer, "step", "End")
    expect(explorer).to_contain_text("GD diverges")


def test_arrow_key_moves_start_and_playback_requests_no_frame(page):
    explorer = locate_explorer(page, "explore_step_size")
    before = get_pixels(explorer, "start")[0]
    wait_for_frame(explorer, lambda: explorer.locator(".gdlab-target").press("ArrowLeft"))
    assert get_pixels(explorer, "start")[0] - before == pytest.approx([-6.8, 0], abs=0.2)
    frame = explorer.locator(".gdlab-view").get_attribute("data-frame")
    explorer.get_by_role("button", name="Play").press("Enter")
    expect(explorer.locator("output")).not_to_have_text("iteration 60")
    explorer.get_by_label("Iterate shown").fill("5")
    assert len(get_pixels(explorer, "path GD")) == 6
    assert explorer.locator(".gdlab-view").get_attribute("data-frame") == frame


def test_explore_momentum_updates_on_slider_and_rate_map_click(page):
    explorer = locate_explorer(page, "explore_momentum")
    press_slider_key(explorer, "momentum", "End")
    # Above the optimal momentum, the gap's contraction factor equals the momentum.
    expect(explorer).to_contain_text("gap × 0.990")
    click_target(explorer, 0.9, 0.8, "step and momentum")
    expect(explorer).to_contain_text("Heavy ball diverges")


def test_explore_noise_updates_ball_and_comparison_curve(page):
    explorer = locate_explorer(page, "explore_noise")
    radius = np.ptp(get_pixels(explorer, "ball")[:, 0])
    wait_for_frame(explorer, lambda: press_slider_key(explorer, "step", "ArrowLeft"))
    assert np.ptp(get_pixels(explorer, "ball")[:, 0]) < radius
    wait_for_frame(explorer, lambda: explorer.get_by_label("compare with").select_option("SVRG"))
    assert get_pixels(explorer, "gap SVRG")[-1, 1] > get_pixels(explorer, "gap SGD")[-1, 1] + 40
    assert_click_sets_start(explorer, "SGD")


def test_explore_adaptive_rotation_changes_adam_but_not_gd(page):
    explorer = locate_explorer(page, "explore_adaptive")
    adam, gd = get_pixels(explorer, "gap Adam"), get_pixels(explorer, "gap GD at 1/L")
    wait_for_frame(explorer, lambda: press_slider_key(explorer, "rotation", "ArrowRight"))
    assert get_pixels(explorer, "gap GD at 1/L") == pytest.approx(gd, abs=0.11)
    assert np.abs(get_pixels(explorer, "gap Adam") - adam).max() > 10
    assert_click_sets_start(explorer, "Adam")


def test_race_updates_on_checkbox_and_slider(page):
    explorer = locate_explorer(page, "race")
    gd = get_pixels(explorer, "GD")
    wait_for_frame(explorer, lambda: explorer.get_by_label("Heavy ball").check())
    assert get_pixels(explorer, "Heavy ball")[-1, 1] > gd[-1, 1]
    press_slider_key(explorer, "ridge", "End")
    expect(explorer).to_contain_text("ridge 1")
    expect(explorer).not_to_contain_text("running")
    assert get_pixels(explorer, "GD")[-1, 1] > gd[-1, 1] + 100


def test_playground_updates_on_click_and_step_slider(page):
    explorer = locate_explorer(page, "playground")
    assert_click_sets_start(explorer, "Adam")
    wait_for_frame(explorer, lambda: press_slider_key(explorer, "step", "ArrowLeft"))
    # Adam's first update changes each coordinate by the step size.
    first_update = np.abs(np.diff(get_pixels(explorer, "path Adam")[:2], axis=0)[0])
    assert first_update == pytest.approx([0.05 * 340 / 14] * 2, abs=0.15)


def test_solver_timeout_keeps_kernel_responsive(page):
    explorer = locate_explorer(page, "explore_adaptive")
    run_in_kernel(
        page, "original = adamax\ndef adamax(model, w0, *settings):\n    while True: pass"
    )
    explorer.get_by_label("method", exact=True).select_option("Adamax")
    expect(explorer).to_contain_text("yield")
    assert run_in_kernel(page, "adamax = original; print(6 * 7)") == "42\n"
    expect(explorer.locator("[data-name='gap Adamax']")).to_have_count(1)


def get_notebook_state(page):
    return page.evaluate(
        """() => {
            const notebook = jupyterapp.shell.currentWidget.content;
            return [notebook.activeCellIndex, notebook.widgets.map(cell => cell.model.type)];
        }"""
    )


def run_cell(page, index):
    page.evaluate("i => { jupyterapp.shell.currentWidget.content.activeCellIndex = i }", index)
    run_lab_command(page, "notebook:run-cell")


def test_unmodified_keys_do_not_trigger_notebook_shortcuts(page):
    explorer = locate_explorer(page, "explore_adaptive")
    method = explorer.get_by_label("method", exact=True)
    method.focus()
    before = get_notebook_state(page)
    page.keyboard.press("r")
    expect(explorer.locator("[data-name='gap RMSProp']")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    expect(explorer.locator("[data-name='gap Adadelta']")).to_have_count(1)
    expect(method).to_be_focused()
    for selector in ".noUi-handle", ".gdlab-target", "button", "input":
        explorer.locator(selector).first.focus()
        for key in "m", "d", "d", "a", "ArrowUp":
            page.keyboard.press(key)
        expect(explorer.locator(selector).first).to_be_focused()
    assert get_notebook_state(page) == before


def test_save_and_run_shortcuts_work_after_click(page):
    explorer = locate_explorer(page, "explore_step_size")
    wait_for_frame(explorer, lambda: click_target(explorer, 0.2, 0.2))
    page.evaluate("jupyterapp.shell.currentWidget.content.model.setMetadata('marker', 'unsaved')")
    page.keyboard.press("Control+s")
    page.wait_for_function("!jupyterapp.shell.currentWidget.content.model.dirty")
    assert nbformat.read(page.notebook, 4).metadata.marker == "unsaved"
    page.keyboard.press("Shift+Enter")
    expect(explorer.locator(".gdlab-view")).to_have_attribute("data-frame", "1")


def test_typed_value_selects_nearest_slider_value(page):
    explorer = locate_explorer(page, "explore_step_size")
    for label, typed, key, expected_readout, expected_text in (
        ("condition", "48", "Enter", "50", "κ = 50:"),
        ("condition", "many", "Enter", "50", "κ = 50:"),
        ("condition", "1e9", "Tab", "200", "κ = 200:"),
        ("step", "1.234", "Enter", "1.24", "step 1.24/L"),
    ):
        readout = explorer.locator(".widget-slider", has_text=label).locator(".widget-readout")
        readout.click()
        page.keyboard.press("Control+a")
        page.keyboard.type(typed)
        page.keyboard.press(key)
        expect(explorer).to_contain_text(expected_text)
        expect(readout).to_have_text(expected_readout)


def test_key_press_sends_one_message_and_drag_is_throttled(page):
    explorer = locate_explorer(page, "explore_step_size")
    wait_for_frame(explorer, lambda: press_slider_key(explorer, "step", "Home"))
    page.wait_for_timeout(100)
    page.evaluate(
        """() => {
            window.sentCount = 0;
            const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
            kernel.anyMessage.connect((_, { msg, direction }) => {
                sentCount += direction === "send" && msg.header.msg_type === "comm_msg";
            });
        }"""
    )
    wait_for_frame(explorer, lambda: press_slider_key(explorer, "step", "ArrowRight"))
    assert page.evaluate("sentCount") == 1
    explorer.locator(".noUi-handle").first.evaluate(
        """handle => {
            for (let i = 0; i < 48; i++) {
                handle.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
            }
        }"""
    )
    expect(explorer).to_contain_text("step 1.00/L")
    assert page.evaluate("sentCount") <= 4
    target = explorer.locator(".gdlab-target")
    target.hover(position={"x": 5, "y": 5})
    area = target.bounding_box()
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] / 2, area["y"] + area["height"] / 2, steps=10)
    page.mouse.up()
    expect(explorer.locator("[data-name='start']")).to_have_attribute(
        "d", re.compile(r"M22[34]\.\d,14[78]\.")
    )


def test_redefining_answer_refreshes_explorer(page):
    explorer = locate_explorer(page, "explore_step_size")
    run_in_kernel(page, "original = gd\ndef gd(model, w0, step):\n    yield typo")
    expect(explorer).to_contain_text("NameError")
    run_in_kernel(page, "gd = original")
    expect(explorer).not_to_contain_text("NameError")


def test_rerunning_cell_does_not_leak_widgets(page):
    count = (
        "import gc, ipywidgets; gc.collect()\n"
        "print(sum(issubclass(type(obj), ipywidgets.Widget) for obj in gc.get_objects()))"
    )
    before = run_in_kernel(page, count)
    for _ in range(2):
        run_cell(page, 1 + EXPLORER_NAMES.index("explore_momentum"))
    expect(page.locator(".gdlab-view svg")).to_have_count(len(EXPLORER_NAMES))
    assert run_in_kernel(page, count) == before


def test_narrow_viewport_stacks_panels_and_preserves_font_size(page):
    size = page.viewport_size
    page.set_viewport_size({"width": 640, "height": 800})
    expect(page.locator(".gdlab-view svg[viewBox^='0 0 720']")).to_have_count(0)
    for svg_locator in page.locator(".gdlab-view svg").all():
        sizes, overflows = svg_locator.evaluate(
            """svg => {
                const texts = [...svg.querySelectorAll("text")];
                const bounds = svg.getBoundingClientRect();
                const boxes = texts.map(text => text.getBoundingClientRect());
                const scale = bounds.width / svg.viewBox.baseVal.width;
                return [
                    texts.map(text => scale * text.getAttribute("font-size")),
                    boxes.map(box => Math.max(bounds.left - box.left, box.right - bounds.right)),
                ];
            }"""
        )
        assert min(sizes) >= 11 and max(overflows) < 3
    explorer = locate_explorer(page, "playground")
    wait_for_frame(explorer, lambda: click_target(explorer, 0.5, 0.5))
    expect(explorer).to_contain_text("start = (0, 0)")
    page.set_viewport_size(size)
    expect(page.locator(".gdlab-view svg[viewBox^='0 0 720']")).to_have_count(len(EXPLORER_NAMES))


def test_static_images_are_visible_only_without_widget(page):
    static_images = page.locator(".jp-OutputArea img:visible")
    expect(static_images).to_have_count(0)
    run_lab_command(page, "docmanager:save")
    saved = nbformat.read(page.notebook, 4)
    assert "<svg" not in json.dumps(saved)
    assert HTMLExporter().from_notebook_node(saved)[0].count("data:image/png;base64,iVBOR") >= 7
    saved.metadata.note = "An edit, so that the copy is not trusted."
    nbformat.write(saved, Path(page.notebook).with_name("copy.ipynb"))
    run_lab_command(
        page, "docmanager:open", path="copy.ipynb", kernelPreference={"shouldStart": False}
    )
    expect(static_images).to_have_count(len(EXPLORER_NAMES))
    run_lab_command(page, "application:close")


@pytest.mark.parametrize("session_method", ["restartKernel", "shutdown"])
def test_kernel_stop_disables_controls_and_displays_notice(page, session_method):
    run_lab_command(page, "docmanager:open", path="all.ipynb")
    if session_method == "shutdown":
        run_in_kernel(page, "import gdlab_helpers as g")
        run_cell(page, 1 + EXPLORER_NAMES.index("explore_data"))
    explorer = locate_explorer(page, "explore_data")
    expect(explorer.locator(".gdlab-view svg")).to_be_visible()
    expect(explorer).not_to_contain_text("has stopped")
    page.evaluate(f"jupyterapp.shell.currentWidget.sessionContext.{session_method}()")
    expect(explorer).to_contain_text("run this cell again")
    handle = explorer.locator(".noUi-handle").first
    handle.focus()
    expect(handle).not_to_be_focused()
