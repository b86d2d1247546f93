# ruff: noqa: F811
"""The playground on bounded, unbounded and partially defined objectives with known minima."""

import math
import re
import sys

import numpy as np
import pytest
from exploring import find_paths, get_svg_text, run_cell, set_controls  # noqa: F401

from gdlab_helpers import explorers
from gdlab_helpers.methods import METHODS

# Maps each formula to (optimal value, minimiser). A non-unique minimiser is given as None.
BOUNDED_OBJECTIVES = {
    "(x - 5) ** 2 + (y - 3) ** 2": (0, (5, 3)),
    "(x - 500) ** 2 + (y + 300) ** 2 + 7": (7, (500, -300)),
    "(x - 30) ** 2 + 100 * (y - 20 - (x - 29) ** 2) ** 2": (0, (30, 21)),
    "abs(x - 1) + 2 * abs(y) - 3": (-3, (1, 0)),
    "100 * abs(y - x * x) + abs(1 - x)": (0, (1, 1)),
    "x - np.log(x) + y**2": (1, (1, 0)),
    "x - math.log(x - 100) + y**2": (101, (101, 0)),
    "x + y if x * x + y * y < 1 else np.inf": (-(2**0.5), (-(0.5**0.5), -(0.5**0.5))),
    "20 + x * x + y * y - 10 * np.cos(2 * np.pi * x) - 10 * np.cos(2 * np.pi * y)": (0, (0, 0)),
    "np.exp(x + 2 * y) + (2 * x - y) ** 2": (0, None),
    "(x - y) ** 2": (0, None),
    "3": (3, None),
}
UNBOUNDED_OBJECTIVES = [
    *("x**2 - y**2", "x + y", "x**3 - 3 * x + y**2", "y * y - np.log(1 + x * x)"),
    *("np.log(x - 1) + y**2", "-1 / ((x - 1) ** 2 + y * y)", "x + 100 * (y - x * x) ** 2"),
]


def compile_formula(formula):
    return eval(f"lambda x, y: {formula}", {"np": np, "math": math})


def make_one_step_solver(point):
    """Return a solver whose only iterate is `point`."""

    def set_iterate(model, w0):
        model.grad(w0)
        yield np.array(point, dtype=float)

    return set_iterate


@pytest.mark.parametrize("formula", BOUNDED_OBJECTIVES)
def test_playground_measures_gap_to_global_minimum_and_shows_minimiser(formula):
    f, (optimal_value, minimiser) = compile_formula(formula), BOUNDED_OBJECTIVES[formula]
    end = np.add(minimiser or (0, 0), (0.5, 0.25))
    explorer = explorers.playground(f, make_one_step_solver(end))
    assert float(re.search(r"f\* = (\S+),", get_svg_text(explorer))[1]) == pytest.approx(
        optimal_value, 1e-6
    )
    gap = f(*end) - optimal_value
    assert (f"set_iterate: {gap:.2g} at the end" if gap else "set_iterate: below") in get_svg_text(
        explorer
    )
    assert len(find_paths(explorer, "minimum")) == (1 if minimiser else 0)
    for zoom in (0.01, 1, 100) if minimiser else ():
        set_controls(explorer, zoom=zoom)
        panel, (marker,) = explorer.scene.panels[0], find_paths(explorer, "minimum")
        assert marker.points == pytest.approx(panel.to_pixels(minimiser), abs=0.5)


@pytest.mark.parametrize("formula", UNBOUNDED_OBJECTIVES)
def test_playground_plots_objective_value_if_unbounded(formula):
    f = compile_formula(formula)
    explorer = explorers.playground(f, make_one_step_solver((1.5, 1)))
    assert "f*" not in get_svg_text(explorer) and "w*" not in get_svg_text(explorer)
    assert f"set_iterate: f = {f(1.5, 1):.4g} at the end" in get_svg_text(explorer)
    end = explorer.scene.panels[1].to_pixels((150, f(1.5, 1)))[0]
    assert find_paths(explorer, "gap set_iterate")[0].points[-1] == pytest.approx(end)


def test_playground_discards_minimum_if_solver_finds_lower_value():
    def evaluate_discontinuous_objective(x, y):
        return -5 if (x, y) == (1, 1) else x**2 + y**2

    explorer = explorers.playground(evaluate_discontinuous_objective, make_one_step_solver((1, 1)))
    assert "f = -5 at the end" in get_svg_text(explorer) and "f*" not in get_svg_text(explorer)


@pytest.mark.parametrize(
    ("formula", "step", "reason"),
    [
        ("x**2 - y**2", 1, "runs off downhill"),
        ("x**2 + y**2", 10, "diverges"),
        ("math.exp(x * x) + y**2", 1000, "diverges"),
        ("np.cosh(9 * x) + y**2", 1000, "diverges"),
        ("math.sqrt(x) + y**2", 1, "leaves the domain"),
        ("np.sqrt(x) + y**2", 1, "leaves the domain"),
        ("float(x) ** 0.5 + y**2", 1, "leaves the domain"),
        ("x + y**2 if x > 0 else np.inf", 1, "leaves the domain"),
        ("x + y**2 if x > 0 else None", 1, "leaves the domain"),
    ],
)
def test_playground_reports_stop_reason(formula, step, reason, run_cell):
    explorer = explorers.playground(compile_formula(formula), "gd")
    set_controls(explorer, comparison="agd", step=step)
    assert f" GD {reason}" in get_svg_text(explorer) and f"AGD {reason}" in get_svg_text(explorer)
    assert "at the end" not in get_svg_text(explorer)


def test_playground_reports_infeasible_start_until_click(run_cell):
    explorer = explorers.playground(compile_formula("x - math.log(x) + y**2"), start=(-1, 1))
    assert "no value at the start" in get_svg_text(explorer) and "diverges" not in get_svg_text(
        explorer
    )
    explorer.view._handle_custom_msg({"target": "starting point", "position": [0.8, 0.4]}, [])
    assert explorer.scene.notes == [] and find_paths(explorer, "gap GD")


def test_playground_reports_exception_of_objective_with_empty_domain():
    explorer = explorers.playground(compile_formula("math.sqrt(-1)"))
    assert "ValueError: expected a nonnegative input" in get_svg_text(explorer)


def test_playground_recomputes_minimum_when_global_changes(run_cell):
    run_cell("offset = 1; quadratic = lambda x, y: x**2 + y**2 + offset")
    explorer = explorers.playground(sys.modules["__main__"].quadratic)
    run_cell("offset = -2")
    set_controls(explorer)
    assert "f* = -2," in get_svg_text(explorer)


def test_playground_accepts_method_label_as_solver(run_cell):
    for name in "adam", "heavy_ball", "lbfgs":
        explorer = explorers.playground("saddle", METHODS[name].label)
        assert explorer.controls["method"].value == name


@pytest.mark.parametrize("start", [3, (1, 2, 3), (1, np.nan), "12", ("a", "b")])
def test_playground_rejects_invalid_start(start):
    with pytest.raises(ValueError, match="two finite numbers"):
        explorers.playground(start=start)


def test_playground_default_solvers_converge_to_different_minima(run_cell):
    explorer = explorers.playground()
    minima = np.concatenate([marker.points for marker in find_paths(explorer, "minimum")])
    endpoints = [find_paths(explorer, f"path {label}")[0].points[-1] for label in ("Adam", "GD")]
    distances = np.linalg.norm(minima - np.array(endpoints)[:, None], axis=2)
    assert len(minima) == 4 and distances.min(axis=1).max() < 1
    assert len(set(distances.argmin(axis=1))) == 2


def test_playground_counts_three_gradient_calls_per_newton_update():
    (curve,) = find_paths(explorers.playground("Rosenbrock", "newton"), "gap Newton")
    assert np.flatnonzero(np.diff(curve.points[:10, 1])).tolist() == [2, 5, 8]


def test_playground_accepts_custom_objective_and_solver():
    def newton(model, w):
        while True:
            yield (w := w - np.linalg.solve(model.hessian(w), model.grad(w)))

    explorer = explorers.playground(lambda x, y: (x - 1) ** 2 + 3 * y**2 + 5, newton)
    path = find_paths(explorer, "path newton")[0]
    assert path.points[-1] == pytest.approx([54 + 170 + 340 / 5.8, 148], abs=0.1)
    assert "f* = 5," in get_svg_text(explorer)
    for invalid_arguments in {"objective": "hill"}, {"solver": "fast"}:
        with pytest.raises(ValueError, match="one of"):
            explorers.playground(**invalid_arguments)


@pytest.mark.parametrize("objective", ["Rosenbrock", "Saddle", "Himmelblau", "Valley"])
def test_playground_default_step_sizes_decrease_objective(objective, run_cell):
    explorer = explorers.playground(objective, "gd")
    for method in "gd", "heavy_ball", "agd", "cgd", "sgd", "adagrad", "adam":
        explorer.controls["method"].value = method
        gaps = find_paths(explorer, f"gap {METHODS[method].label}")[0]
        assert gaps.points[-1, 1] > gaps.points[0, 1] + 5
        assert "diverges" not in get_svg_text(explorer) and ": -" not in get_svg_text(explorer)


def test_playground_snaps_click_to_axis(run_cell):
    explorer = explorers.playground("Saddle", "gd")
    explorer.view._handle_custom_msg({"target": "starting point", "position": [0.25, 0.505]}, [])
    assert "start = (-1.45, 0)" in get_svg_text(explorer)
    assert "GD: 0.25 at the end" in get_svg_text(explorer)
