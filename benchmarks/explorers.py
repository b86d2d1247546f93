"""Measures each slider's latency in JupyterLab, and that of a Matplotlib plot in `interact`."""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import monotonic

import nbformat

from gdlab_helpers import explorers

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests/support"))
from browser import open_chromium, open_notebook, run_in_kernel, run_lab_command, start_jupyter_lab  # noqa: E402
from exploring import read_solved_code  # noqa: E402

PRESS_COUNT = 12
VIEW_SELECTOR = ".gdlab-view svg"
BASELINE_CODE = """
import gc, ipywidgets, psutil, gdlab_helpers as g

# The lower bound for any widget: a slider that updates one label.
def make_minimal_widget():
    slider, label = ipywidgets.FloatSlider(1, max=2), ipywidgets.HTML("<b>1</b>")
    slider.observe(lambda change: setattr(label, "value", f"<b>{change.new}</b>"), "value")
    return ipywidgets.VBox([slider, label])

# The step size explorer, implemented with Matplotlib's axes and legend.
def plot_with_matplotlib(step=1.7):
    model = g.ModelLinReg(np.diag(np.sqrt([0.2, 2])), np.zeros(2), 0)
    start, k = np.array([-2.1, 1.1]), np.arange(61)
    run = g.inspector(model, 60).run(gd, start, step)
    _, (left, right) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=(3, 2))
    x, y = np.meshgrid(np.linspace(-2.5, 2.5, 60), np.linspace(-1.8, 1.8, 40))
    left.contourf(x, y, np.sqrt(x**2 / 10 + y**2), 7, cmap="Blues_r", alpha=0.4)
    left.plot(*np.transpose(run.iterates), ".-")
    left.set(title="Path", xlabel="w1", ylabel="w2", aspect=1)
    rate = max(abs(1 - step), abs(1 - step / 10)) ** 2
    right.semilogy(run.objectives, label="GD")
    right.semilogy(run.objectives[0] * rate**k, ":", label="theory")
    right.set(title="Suboptimality", xlabel="iteration", ylabel="gap", ylim=(1e-10, 1e3))
    right.legend()
    plt.show()
"""
MEMORY_REPORT_CODE = """
gc.collect()
print(psutil.Process().memory_info().rss)
print(sum(issubclass(type(each), ipywidgets.Widget) for each in gc.get_objects()))
"""
# Sets `window.elapsed` to a promise of the milliseconds from a key press to the next painted frame.
OBSERVE_FRAME_SCRIPT = """(cell, selector) => {
    const previous = cell.querySelector(selector);
    window.elapsed = new Promise(resolve => {
        let start;
        window.addEventListener("keydown", e => start = e.timeStamp, {once: true, capture: true});
        const observer = new MutationObserver(async () => {
            const current = cell.querySelector(selector);
            if (!current || current === previous) return;
            observer.disconnect();
            await current.decode?.();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        });
        observer.observe(cell, {childList: true, subtree: true});
    });
}"""


def run_cell(page, code, selector):
    """Run `code` in the second cell, wait for `selector`, and return the cell's locator."""
    page.evaluate(
        """code => {
            const notebook = jupyterapp.shell.currentWidget.content;
            notebook.widgets[1].model.outputs.clear();
            notebook.widgets[1].model.sharedModel.setSource(code);
            notebook.activeCellIndex = 1;
        }""",
        code,
    )
    cell = page.locator(".jp-CodeCell").nth(1)
    run_lab_command(page, "notebook:run-cell")
    cell.locator(selector).first.wait_for()
    return cell


def measure_key_press(page, cell, key, selector):
    cell.evaluate(OBSERVE_FRAME_SCRIPT, selector)
    page.keyboard.press(key)
    return page.evaluate("elapsed")


def measure_latency(page, cell, handle, selector):
    """Return the median latency in ms. The first two key presses fill caches and are excluded."""
    cell.locator(selector).scroll_into_view_if_needed()
    handle.focus()
    keys = ["ArrowLeft", "ArrowRight"]
    if float(handle.get_attribute("aria-valuenow")) == float(handle.get_attribute("aria-valuemin")):
        keys.reverse()
    latencies = []
    for key in keys * (1 + PRESS_COUNT // 2):
        page.wait_for_timeout(60)  # Simulate 60 ms between a user's key presses.
        latencies.append(measure_key_press(page, cell, key, selector))
        page.wait_for_function("() => !document.querySelector('[data-unfinished]')")
    return median(latencies[2:])


def measure_baseline(page, code, selector):
    cell = run_cell(page, code, selector)
    return measure_latency(page, cell, cell.locator(".noUi-handle"), selector)


def measure_sliders(page):
    minimal_ms = measure_baseline(page, "make_minimal_widget()", ".widget-html b")
    print(f"a minimal widget: {minimal_ms:.0f} ms")
    code = "ipywidgets.interact(plot_with_matplotlib, step=(0.02, 2.2, 0.02));"
    baseline_ms = measure_baseline(page, code, ".widget-output img")
    print(f"the step size plot with Matplotlib and interact: {baseline_ms:.0f} ms")
    print(f"{'explorer':<24}{'slider':<20}{'ms':>5}{'speedup':>14}")
    timings = []
    for name in explorers.__all__:
        cell = run_cell(page, f"g.{name}()", VIEW_SELECTOR)
        # The output image is attached when the cell has finished executing.
        cell.locator(".jp-OutputArea img").wait_for(state="attached")
        for slider in cell.locator(".widget-slider:not(:has([disabled]))").all():
            latency_ms = measure_latency(page, cell, slider.locator(".noUi-handle"), VIEW_SELECTOR)
            label = slider.locator(".widget-label").inner_text()
            speedup = baseline_ms / latency_ms
            print(f"{name:<24}{label:<20}{latency_ms:5.0f}{speedup:14.1f}", flush=True)
            timings.append((latency_ms, name, label))
    latency_ms, name, label = max(timings)
    print(
        f"slowest: {label} of {name}, {latency_ms:.0f} ms, speedup {baseline_ms / latency_ms:.1f}"
    )


def measure_race(page):
    cell = run_cell(page, "g.race()", "[data-name='L-BFGS']")
    cell.locator(".noUi-handle").first.focus()
    latencies = []
    for _ in range(3):
        latencies.append(measure_key_press(page, cell, "ArrowRight", "[data-name='GD']"))
        cell.locator("[data-name='L-BFGS']").wait_for()
    print(f"race: first curve of a new problem after {median(latencies):.0f} ms")


def measure_drag_frame_rate(page):
    cell = run_cell(page, "g.explore_step_size()", VIEW_SELECTOR)
    track = cell.locator(".noUi-base").first.bounding_box()
    cell.locator(".noUi-handle").first.hover()
    page.mouse.down()
    start_time = monotonic()
    for end in (0, 1) * 2:
        page.mouse.move(track["x"] + end * track["width"], track["y"], steps=40)
    frame_count = int(cell.locator(".gdlab-view").get_attribute("data-frame"))
    print(f"a drag: {frame_count / (monotonic() - start_time):.0f} frames per second")
    page.mouse.up()


def measure_memory_growth(page, path):
    def format_sizes():
        run_lab_command(page, "docmanager:save")
        memory, widgets = run_in_kernel(page, MEMORY_REPORT_CODE).split()
        size_kb = path.stat().st_size / 1e3
        return f"kernel {int(memory) / 1e6:.1f} MB, {widgets} widgets, notebook {size_kb:.1f} kB"

    cell = run_cell(page, "g.explore_step_size()", VIEW_SELECTOR)
    cell.locator(".noUi-handle").first.focus()
    print("initially:", format_sizes())
    for key in ["ArrowLeft"] * 50 + ["ArrowRight"] * 50:
        measure_key_press(page, cell, key, VIEW_SELECTOR)
    for _ in range(5):
        run_cell(page, "g.explore_step_size()", VIEW_SELECTOR)
    print("after 100 moves and 5 more runs of the cell:", format_sizes())


def main():
    setup = read_solved_code() + BASELINE_CODE
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, [setup, ""])))
    notebook.cells[0].metadata.jupyter = {"source_hidden": True}
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python"}
    with TemporaryDirectory() as directory:
        path = Path(directory, "explorers.ipynb")
        nbformat.write(notebook, path)
        with start_jupyter_lab(directory) as server, open_chromium() as page:
            open_notebook(page, server, path.name)
            run_lab_command(page, "notebook:run-all-cells")
            measure_sliders(page)
            measure_race(page)
            measure_drag_frame_rate(page)
            measure_memory_growth(page, path)


if __name__ == "__main__":
    main()
