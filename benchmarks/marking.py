"""Marks one synthetic class in `gdlab mark` and in formgrader, both automated in Chromium.

Latency is the time from an input until the page accepts the next one, and excludes reading time.
Formgrader gets its fewest possible inputs: one click for full or zero points, and no page load for
a notebook without written answers. Formgrader's metrics are extrapolated from the first `--sample`
students.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))

from browser import open_chromium, start_jupyter_lab
from marking_page import open_page, start_marking_server, wait_until_stored

from gdlab.course.assignment import Assignment
from gdlab.demo.synthetic_class import generate_written_answer, write_synthetic_class
from gdlab.gradebook import GradebookSession, load_results
from gdlab.grading import grade_assignment
from gdlab.release.new_course import init_course

WINDOW_SIZE = 1366, 768
KEYS_BY_FRACTION = {1.0: ["f"], 0.5: ["1", "Enter"], 0.0: ["0"]}

# On each key press, sets `window.painted` to a promise of the latency and the displayed answer.
OBSERVE_KEYS_SCRIPT = """async () => {
    const { state } = await import("/static/gdlab_mark/state.js");
    window.getCurrentAnswer = () =>
        state.group && [state.question.name, state.group.members[0].id];
    const waitForFrame = () => new Promise(
        resolve => requestAnimationFrame(() => setTimeout(resolve)));
    addEventListener("keydown", event => {
        const before = String(getCurrentAnswer());
        window.painted = (async () => {
            do await waitForFrame();
            while (event.key !== "1" && String(getCurrentAnswer()) === before);
            return [performance.now() - event.timeStamp, getCurrentAnswer()];
        })();
    }, true);
    return getCurrentAnswer();
}"""

ScoreFractions = dict[tuple[str, str], float]  # Fraction of the points, by exercise and student id.


@dataclass
class MarkingMetrics:
    answer_count: int
    input_count: int = 0
    page_load_count: int = 0
    latencies: list[float] = field(default_factory=list)  # Latencies in seconds.

    def record_latency(self, function: Callable[..., object], *arguments: object) -> None:
        start = time.perf_counter()
        function(*arguments)
        self.latencies.append(time.perf_counter() - start)


def mark_with_gdlab(assignment: Assignment, fractions: ScoreFractions) -> MarkingMetrics:
    metrics = MarkingMetrics(len(fractions))
    with start_marking_server(assignment) as server, open_chromium(*WINDOW_SIZE) as page:
        page.on("load", lambda _: setattr(metrics, "page_load_count", metrics.page_load_count + 1))
        metrics.record_latency(open_page, page, server)
        current_answer = page.evaluate(OBSERVE_KEYS_SCRIPT)
        while current_answer and tuple(current_answer) in fractions:
            for key in KEYS_BY_FRACTION[fractions[tuple(current_answer)]]:
                page.keyboard.press(key)
                milliseconds, current_answer = page.evaluate("painted")
                metrics.input_count += 1
                metrics.latencies.append(milliseconds / 1000)
        metrics.record_latency(wait_until_stored, page)
    return metrics


def mark_with_formgrader(assignment: Assignment, fractions: ScoreFractions) -> MarkingMetrics:
    notebooks: dict[str, list[tuple[str, float]]] = {}
    with GradebookSession(assignment) as session:
        for (name, student_id), fraction in fractions.items():
            notebook_name = assignment.source.exercises[name].notebook_name
            notebook = session.nbgrader.find_submission_notebook(
                notebook_name, assignment.name, student_id
            )
            notebooks.setdefault(notebook.id, []).append((name, fraction))
    metrics = MarkingMetrics(len(fractions))
    with start_jupyter_lab(assignment.course.root) as server, open_chromium(*WINDOW_SIZE) as page:
        page.goto(server.get_url("api/status"))  # Sets the login cookie.
        page.goto(server.get_url("formgrader"))

        def load_submission(notebook_id: str) -> None:
            page.goto(f"{server.root}formgrader/submissions/{notebook_id}/")
            page.wait_for_function("window.formgrader?.grades?.loaded")

        for notebook_id, grades in notebooks.items():
            metrics.record_latency(load_submission, notebook_id)
            metrics.page_load_count += 1
            metrics.input_count += 1  # Count the click on formgrader's Next link.
            for name, fraction in grades:
                cell = page.locator(".nbgrader_cell", has=page.locator(f"#{name}.score"))
                if fraction == 0.5:
                    score_text = f"{fraction * assignment.source.exercises[name].points:g}"
                    cell.locator(".score").click()
                    page.keyboard.type(score_text)
                    page.keyboard.press("Tab")  # Formgrader saves when the input loses focus.
                    metrics.input_count += len(score_text) + 2
                else:
                    cell.locator(".full-credit" if fraction else ".no-credit").click()
                    metrics.input_count += 1
            # Wait until jQuery has no pending save request.
            metrics.record_latency(page.wait_for_function, "!$.active")
    return metrics


def assert_grades_stored(assignment: Assignment, fractions: ScoreFractions) -> None:
    results = {result.id: result.exercises for result in load_results(assignment)}
    for (name, student_id), fraction in fractions.items():
        answer = results[student_id][name]
        assert answer.points == fraction * answer.max_points, (name, student_id, answer.points)


def print_metrics(label: str, metrics: MarkingMetrics, answer_count: int) -> float:
    """Print `metrics` scaled to `answer_count` answers, and return the total latency in seconds."""
    scale = answer_count / metrics.answer_count
    total_seconds = sum(metrics.latencies) * scale
    inputs_per_answer = metrics.input_count / metrics.answer_count
    print(
        f"{label:12} {metrics.input_count * scale:7.0f} {inputs_per_answer:10.2f} "
        f"{metrics.page_load_count * scale:10.0f} {total_seconds:10.1f}"
    )
    return total_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=120)
    parser.add_argument("--sample", type=int, default=12, help="Students to mark in formgrader.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        assignment = init_course(Path(directory, "course"))
        write_synthetic_class(assignment, options.students)
        grade_assignment(assignment).raise_failures()
        fractions = {
            (name, result.id): generate_written_answer(
                result.id, assignment.source.exercises[name]
            )[1]
            for result in load_results(assignment)
            for name, answer in result.exercises.items()
            if answer.awaits_marking
        }
        sample_ids = assignment.list_student_ids()[: options.sample]
        sample = {key: fraction for key, fraction in fractions.items() if key[1] in sample_ids}
        copy = Assignment.open(shutil.copytree(assignment.course.root, Path(directory, "copy")))
        gdlab_metrics = mark_with_gdlab(assignment, fractions)
        stock_metrics = mark_with_formgrader(copy, sample)
        assert_grades_stored(assignment, fractions)
        assert_grades_stored(copy, sample)
    print(f"{options.students} students, {len(fractions)} written answers. The grades agree.")
    print(f"Formgrader was timed on {len(sample_ids)} students, with {len(sample)} answers.\n")
    print(f"{'':12} {'inputs':>7} {'per answer':>10} {'page loads':>10} {'latency, s':>10}")
    gdlab_seconds = print_metrics("gdlab mark", gdlab_metrics, len(fractions))
    ratio = gdlab_seconds / print_metrics("formgrader", stock_metrics, len(fractions))
    median, p99 = np.percentile(gdlab_metrics.latencies[1:-1], [50, 99]) * 1000
    print(f"\nLatency: {ratio:.1%} of formgrader's. Page load: {gdlab_metrics.latencies[0]:.1f} s.")
    print(f"Key press latency: {median:.0f} ms (median), {p99:.0f} ms (99th percentile).")


if __name__ == "__main__":
    main()
