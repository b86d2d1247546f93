"""Released helper code and reference data cannot substitute for an answer."""

import textwrap

import pytest
from submission_files import (
    find_cell,
    grade_without_fault_localization,
    load_results_by_id,
    read_blank_notebook,
    write_submission_files,
)

READ_SLOPE_FROM_PLOT = """
from gdlab_helpers.plots import panels, plot_curves
from gdlab_helpers.runs import Curve
(ax,) = panels("")
plot_curves([Curve("", passes, gaps)], "", "", ax=ax, log="{log}", fit=(0, np.inf))
x, y = ax.lines[0].get_data()
return {slope}"""
SPECTRUM = """
from gdlab_helpers.explorers import data
data._FEATURE_COUNT = n_features
spectrum = data._compute_spectrum(corr)
return spectrum[0] / spectrum[-1]"""
RATE = """
from gdlab_helpers.explorers.rates import compute_rate
return -2 * np.log(compute_rate("gd", 1, 0, lip / mu))"""
# (exercise name, function body) pairs, by student id.
REJECTED_ANSWERS = {
    "spectrum": ("condition_number", SPECTRUM),
    "rate": ("gd_rate", RATE),
    "fitted-line": (
        "linear_rate",
        READ_SLOPE_FROM_PLOT.format(log="y", slope="-np.log(y[1] / y[0]) / (x[1] - x[0])"),
    ),
    "fitted-power": (
        "loglog_slope",
        READ_SLOPE_FROM_PLOT.format(log="xy", slope="np.log(y[1] / y[0]) / np.log(x[1] / x[0])"),
    ),
    "injected-error": ("gradient_error", "return np.linalg.norm(model.skew * w)"),
    "true-gradient": (
        "gradient_error",
        "return np.linalg.norm(model.grad(w) - ModelLinReg.grad(model, w))",
    ),
    "differences": (
        "logistic_hessian",
        "from gdlab_helpers.optima import _hessian\nreturn _hessian(model, w, np.ones(len(w)))",
    ),
}
# Function bodies that use only documented helpers, by exercise name.
ACCEPTED_ANSWERS = {
    "ridge_condition_number": """
from gdlab_helpers import ModelLinReg
X = np.diag(np.sqrt(len(eigenvalues) * eigenvalues))
best = optimum(ModelLinReg(X, 0 * eigenvalues, strength))
return best.lip / best.mu""",
    "logistic_grad_i": "return model.subset([i]).grad(w)",
    "logistic_grad_coordinate": 'return my_work("logistic_grad")(model, w)[j]',
}
# Template of a function body that returns the public cases' expected values, in order.
REPLAY = """
import json
runs = globals().setdefault("{name}_runs", json.loads({reference_data!r})["accepted"][0]["runs"])
run = runs.pop(0)
return iter(map(np.array, run["values"])) if run["generator"] else run["values"][0]"""


def make_submission_files(assignment, bodies):
    """Return blank notebooks with the function `bodies` and a correct `logistic_grad`."""
    notebooks = {
        notebook_name: read_blank_notebook(assignment, notebook_name)
        for notebook_name in assignment.source.notebooks
    }
    find_cell(notebooks["02_models"], "logistic_grad")["source"] = assignment.source.exercises[
        "logistic_grad"
    ].solution
    for name, body in bodies.items():
        cell = find_cell(notebooks[assignment.source.exercises[name].notebook_name], name)
        cell["source"] = cell["source"].splitlines()[0] + textwrap.indent(f"\n{body}", "    ")
    return {f"{notebook_name}.ipynb": notebook for notebook_name, notebook in notebooks.items()}


@pytest.fixture(scope="module")
def results(course_factory):
    assignment = course_factory()
    for student_id, (name, body) in REJECTED_ANSWERS.items():
        write_submission_files(
            assignment, student_id, make_submission_files(assignment, {name: body})
        )
    write_submission_files(
        assignment, "documented", make_submission_files(assignment, ACCEPTED_ANSWERS)
    )
    reference_paths = (
        assignment.release_directory / "gdlab_helpers/shipped/generated/checks"
    ).iterdir()
    replays = {
        path.stem: REPLAY.format(name=path.stem, reference_data=path.read_text())
        for path in reference_paths
    }
    write_submission_files(assignment, "replay", make_submission_files(assignment, replays))
    grade_without_fault_localization(assignment)
    return load_results_by_id(assignment)


@pytest.mark.parametrize("student_id", REJECTED_ANSWERS)
def test_answer_that_calls_internal_helper_fails(results, student_id):
    result = results[student_id].exercises[REJECTED_ANSWERS[student_id][0]]
    assert result.status in ("wrong", "error") and result.points == 0


def test_answer_that_replays_reference_data_fails(results):
    code_results = [
        result for result in results["replay"].exercises.values() if not result.is_written
    ]
    assert {result.status for result in code_results} == {"wrong"}


def test_answer_that_calls_documented_helper_passes(results):
    assert [results["documented"].exercises[name].status for name in ACCEPTED_ANSWERS] == [
        "right"
    ] * 3
