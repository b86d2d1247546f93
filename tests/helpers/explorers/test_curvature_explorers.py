"""Tests the line search and BFGS explorers on the suggested experiments and incorrect answers."""

import re

import numpy as np
import pytest
from exploring import create_mock_kernel, find_paths, get_svg_text, set_controls
from pytest import approx
from scipy.optimize import approx_fprime

from gdlab_helpers.explorers import explore_bfgs, explore_line_search
from gdlab_helpers.explorers.line_search import PseudoHuberModel

BACKTRACK_HEADER = "def backtrack(model, w, gradient, direction, step, shrink, c):\n    "
UPDATE_HEADER = "def bfgs_update(M, s, y):\n    "


@pytest.fixture
def run_cell(advanced_source, monkeypatch, tmp_path):
    """A function that executes code in a mock kernel that has the two explorers' solutions."""
    solutions = [advanced_source.exercises[name].solution for name in ("backtrack", "bfgs_update")]
    return create_mock_kernel(monkeypatch, tmp_path, "\n".join(["import numpy as np", *solutions]))


def render_text(explorer, start=None, **values):
    """Set `start` and the controls in `values`, and return the figure's text."""
    set_controls(explorer, start, **values)
    return get_svg_text(explorer)


def run_search(explorer, **values):
    """Return the trial count, the step size, and f before and after the step."""
    pattern = r"After (\d+) trials? it returns t = (\S+), which passes: f goes from (\S+) to (\S+)"
    match = re.search(pattern, render_text(explorer, **values))
    return [float(number) for number in match.groups()]


def get_pixels(explorer, name):
    return find_paths(explorer, name)[0].points


def test_pseudo_huber_derivatives_match_finite_differences():
    model, w = PseudoHuberModel(), np.array([-1.5, 0.9])
    assert model.grad(w) == approx(approx_fprime(w, model.loss), abs=1e-6)
    assert model.hessian(w) == approx(approx_fprime(w, model.grad), abs=1e-6)


def test_line_search_degrades_with_large_c_large_shrink_or_small_initial_step(run_cell):
    explorer = explore_line_search()
    trial_count, step, _, baseline_loss = run_search(explorer)
    assert (trial_count, step) == (3, 2) and len(get_pixels(explorer, "trials")) == 3
    assert run_search(explorer, c=0.9)[1] == 0.5
    trial_count, _, _, value = run_search(explorer, c=0.2, shrink=0.9)
    assert trial_count == 12 and value > baseline_loss
    trial_count, step, _, value = run_search(explorer, step=0.5)
    assert (trial_count, step) == (1, 0.5) and value > baseline_loss
    # The plot of f extends past its minimum. Pixel y coordinates increase downwards.
    assert get_pixels(explorer, "f")[:, 1].max() > get_pixels(explorer, "f")[-1, 1]


def test_line_search_accepts_unit_newton_step_only_near_minimum(run_cell):
    explorer = explore_line_search("Newton")
    assert run_search(explorer)[:2] == [2, 0.5]
    trial_count, step, before, after = run_search(explorer, start=(-0.3, 0.2))
    assert (trial_count, step) == (1, 1) and after < before / 100
    assert np.abs(get_pixels(explorer, "fit") - get_pixels(explorer, "f")).max() < 8
    with pytest.raises(ValueError, match='"gradient" or "Newton"'):
        explore_line_search("uphill")


@pytest.mark.parametrize("start", [(-2.2, -0.2), (1, 1.5), (0.3, -1)])
def test_bfgs_recovers_hessian_after_two_exact_line_searches(run_cell, start):
    explorer = explore_bfgs()
    assert "‖M H − I‖ = 0 " not in render_text(explorer, start, updates=1)
    assert "‖M H − I‖ = 0 and the gap is 0" in render_text(explorer, updates=2)
    assert "‖M H − I‖ = 0 " not in render_text(explorer, exact=False)


@pytest.mark.parametrize(("updates", "exact"), [(1, True), (1, False), (3, False)])
def test_bfgs_ellipses_satisfy_secant_condition(run_cell, updates, exact):
    explorer = explore_bfgs()
    render_text(explorer, updates=updates, exact=exact)
    endpoints = get_pixels(explorer, "last move")
    normals = []
    for name in "true shape", "estimated shape":
        x, y = (get_pixels(explorer, name) - endpoints.mean(axis=0)).T
        a, b, c = np.linalg.lstsq(np.column_stack([x * x, 2 * x * y, y * y]), np.ones(len(x)))[0]
        normals.append(np.array([[a, b], [b, c]]) @ (endpoints[1] - endpoints[0]))
    assert normals[0] == approx(normals[1])


def test_bfgs_does_not_recover_hessian_after_two_unit_steps(run_cell):
    assert "‖M H − I‖ = 0.56" in render_text(explore_bfgs(), updates=2, exact=False)


def test_explorers_accept_start_at_minimum(run_cell):
    assert "f goes from 0 to 0" in render_text(explore_line_search(), (0, 0))
    assert "after 0 updates" in render_text(explore_bfgs(), (0, 0), updates=3)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (BACKTRACK_HEADER + "return step", "After 0 trials it returns t = 8, which fails"),
        (BACKTRACK_HEADER + "return w + step * direction", "one number"),
        (BACKTRACK_HEADER + "pass", "one number, and not None"),
        (BACKTRACK_HEADER + "return np.nan", "t = nan, which fails"),
        (BACKTRACK_HEADER + "return model.loss(step)", "must have shape (2,)"),
        (UPDATE_HEADER + "return s", "shape (2, 2)"),
        (UPDATE_HEADER + "return -M", "not positive definite"),
        (UPDATE_HEADER + "return np.nan * M", "NaN"),
        (UPDATE_HEADER + "return M + np.outer(s, y)", "not symmetric"),
    ],
)
def test_explorers_report_incorrect_answer(run_cell, code, message):
    run_cell(code)
    if code.startswith(UPDATE_HEADER):
        assert message in render_text(explore_bfgs(), updates=1)
    else:
        assert message in render_text(explore_line_search())
