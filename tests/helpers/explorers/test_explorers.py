# ruff: noqa: F811
"""The explorers without a browser: numerical results, caching and error reporting."""

import gc
import re
import sys
import tracemalloc
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
from exploring import find_paths, get_svg_text, run_cell, set_controls  # noqa: F401

from gdlab_helpers import explorers
from gdlab_helpers.explorers.rates import compute_rate_map
from gdlab_helpers.widgets import AnswerRunner, lifecycle
from gdlab_helpers.widgets.explorer import Explorer
from gdlab_helpers.widgets.narrow_layout import make_column_layout
from gdlab_helpers.widgets.render import render_png
from gdlab_helpers.widgets.scene import Scene
from gdlab_runtime.execution import harness


@pytest.mark.parametrize("name", explorers.__all__)
def test_explorer_reports_missing_answers_without_printing(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    explorer = getattr(explorers, name)()
    explorer.draw_remaining_frames()
    assert "is not written yet" in get_svg_text(explorer)
    assert render_png(explorer.scene.with_notes()).startswith(b"\x89PNG")
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", sorted(set(explorers.__all__) - {"race"}))
def test_explorer_draws_extreme_control_values_without_notes(name, run_cell):
    explorer = getattr(explorers, name)()
    for control in explorer.controls.values():
        if hasattr(control, "options"):
            trait, values = "index", range(len(control.options))
        else:
            trait, values = "value", (getattr(control, "min", False), getattr(control, "max", True))
        for value in values:
            setattr(control, trait, value)
            assert explorer.scene.notes == []
    assert render_png(explorer.scene.with_notes()).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise ValueError('<b>x</b>')", "ValueError: <b>x</b>"),
        ("raise SystemExit", "SystemExit"),
        ("return w0", "returned ndarray"),
        ("yield model.grad(w0)[:1]", "must have shape (2,)"),
        ("yield from ()", "without yielding"),
        ("while True: model.grad(w0)", "`yield`"),
        ("print('hello'); yield w0 - model.grad(w0)", "prints"),
        ("w0 -= model.grad(w0); yield w0", "changes the w0"),
        ("yield np.nan * model.grad(w0)", "diverges"),
    ],
)
def test_explorer_reports_solver_error_until_fixed(body, message, run_cell, capsys):
    run_cell(f"correct_gd = gd\ndef gd(model, w0, step):\n    {body}")
    explorer = explorers.explore_step_size()
    assert message in get_svg_text(explorer)
    assert capsys.readouterr() == ("", "")
    run_cell("gd = correct_gd")
    explorer.refresh()
    assert message not in get_svg_text(explorer)


def test_call_function_shortens_timeout_after_first_timeout(monkeypatch):
    timeouts, original = [], harness.TimeLimit
    monkeypatch.setattr(harness, "TimeLimit", lambda t: timeouts.append(t) or original(t))
    runner = AnswerRunner()
    for _ in range(3):
        runner.call_function([], "loop", lambda: exec("while True: pass"), 0.2)
    assert timeouts[0] > 10 * max(timeouts[1:])


@pytest.mark.parametrize("kappa", [2, 30, 200])
def test_compute_rate_map_optimum_matches_closed_form(kappa):
    root, agd_root = np.sqrt(kappa), np.sqrt(3 * kappa + 1)
    heavy_ball = 4 * kappa / (root + 1) ** 2, ((root - 1) / (root + 1)) ** 2
    assert compute_rate_map("heavy_ball", kappa)[1] == pytest.approx(heavy_ball, abs=0.02)
    agd = 4 * kappa / agd_root**2, (agd_root - 2) / (agd_root + 2)
    assert compute_rate_map("agd", kappa)[1] == pytest.approx(agd, abs=0.02)


def test_refresh_does_not_leak_memory(run_cell):
    explorer = explorers.explore_step_size()
    tracemalloc.start()
    for index in range(60):
        explorer.controls["step"].value = 0.02 * (index + 1)
    gc.collect()
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert retained_bytes < 15 * len(explorer.view.frame["svg"])


def test_race_falls_back_to_least_squares_and_caches_curves(run_cell):
    run_cell("del logistic_loss, sgd, saga, cgd; calls = []; correct_gd = gd")
    run_cell("def gd(*args):\n    calls.append(1)\n    return correct_gd(*args)")
    explorer = explorers.race()
    explorer.draw_remaining_frames()
    assert "this race is on least squares" in get_svg_text(explorer)
    explorer.controls["corr"].value = 0.9
    calls = sys.modules["__main__"].calls
    calls.clear()
    explorer.controls["corr"].value = 0.6
    assert calls == []
    assert 'data-name="GD"' in explorer.view.frame["svg"]


@pytest.mark.parametrize(
    ("faulty_code", "fix_code"),
    [
        ("def gd(model, w0, step):\n    return helper(model, w0, step)", "helper = correct_gd"),
        (
            "def helper(*args): raise KeyError\n"
            "def gd(model, w0, step):\n    return helper(model, w0, step)",
            "helper = correct_gd",
        ),
        (
            "def gd(model, w0, step):\n    return solvers[0](model, w0, step)",
            "solvers.append(correct_gd)",
        ),
        ("def logistic_loss(model, w):\n    return helper(model, w)", "helper = correct_loss"),
    ],
)
def test_race_clears_error_after_fix(faulty_code, fix_code, run_cell):
    run_cell("del sgd, saga, cgd; correct_gd, correct_loss, solvers = gd, logistic_loss, []")
    run_cell(faulty_code)
    explorer = explorers.race()
    explorer.draw_remaining_frames()
    assert "Error" in get_svg_text(explorer)
    run_cell(fix_code)
    set_controls(explorer)
    assert "Error" not in get_svg_text(explorer) and find_paths(explorer, "GD")


def test_race_invalidates_cached_curve_when_global_changes(run_cell):
    run_cell("del sgd, saga, cgd; correct_gd, factor = gd, 1000")
    run_cell("def gd(model, w0, step):\n    return correct_gd(model, w0, factor * step)")
    explorer = explorers.race()
    set_controls(explorer, model="linear")
    assert " GD: diverges" in get_svg_text(explorer)
    run_cell("factor = 1")
    set_controls(explorer)
    assert "diverges" not in get_svg_text(explorer)


def test_call_function_restores_timeout_when_namespace_changes(run_cell, monkeypatch):
    timeouts, original = [], harness.TimeLimit
    monkeypatch.setattr(harness, "TimeLimit", lambda t: timeouts.append(t) or original(t))
    runner = AnswerRunner()
    runner.call_function([], "loop", lambda: exec("while True: pass"), 0.05)
    run_cell("def helper(): pass")
    runner.call_function([], "loop", lambda: None, 0.05)
    assert timeouts == [0.05, 0.05]


@pytest.mark.parametrize("method", ["heavy_ball", "agd"])
def test_rate_map_snaps_clicks_but_not_arrow_keys_to_optimum(method, run_cell):
    explorer = explorers.explore_momentum()
    for kappa in explorer.controls["kappa"]._options_values:
        set_controls(explorer, method=method, kappa=kappa)
        position = (find_paths(explorer, "optimum")[0].points[0] + (-9, -9) - (466, 28)) / (
            240,
            200,
        )
        click = {"target": "step and momentum", "position": position.tolist()}
        explorer.view._handle_custom_msg(click, [])
        root = np.sqrt(kappa)
        best_rate = (
            (root - 1) / (root + 1) if method == "heavy_ball" else 1 - 2 / np.sqrt(3 * kappa + 1)
        )
        factor = float(re.search(r"gap × (\S+)", get_svg_text(explorer))[1])
        # The tolerance allows for the sliders' resolution of 0.01.
        assert best_rate**2 - 0.001 <= factor <= best_rate**2 + 0.02
        step = explorer.controls["step"].value
        explorer.view._handle_custom_msg(click | {"from_keyboard": True}, [])
        assert explorer.controls["step"].value == pytest.approx(step - 0.15)


@pytest.mark.parametrize("name", explorers.__all__)
def test_stack_panels_preserves_text_and_data(name, run_cell):
    run_cell("del sgd, saga, cgd")
    explorer = getattr(explorers, name)()
    explorer.draw_remaining_frames()
    wide_words = get_svg_text(explorer).split()
    explorer.view._handle_custom_msg({"column_width": 300}, [])
    assert Counter(get_svg_text(explorer).split()) == Counter(wide_words)
    column, boxes = make_column_layout(explorer.scene, 300)
    curves = [path for path in column.elements if getattr(path, "clip", None)]
    for panel, box in boxes.items():
        assert box[0] + box[2] < 300
        originals = [
            path for path in explorer.scene.elements if getattr(path, "clip", 0) == panel.box
        ]
        for old, new in zip(originals, [path for path in curves if path.clip == box], strict=True):
            fractions = (old.points - panel.box[:2]) / panel.box[2:]
            np.testing.assert_allclose((new.points - box[:2]) / box[2:], fractions, 0.002, 0.002)


def test_pre_run_hook_closes_explorer_after_interrupted_first_frame(monkeypatch):
    shell = Mock(**{"get_parent.return_value": {"metadata": {"cellId": "interrupted"}}})
    monkeypatch.setattr(lifecycle, "get_ipython", lambda: shell)
    with pytest.raises(KeyboardInterrupt):
        Explorer("Slow", Mock(side_effect=KeyboardInterrupt), {})
    second = Explorer("Quick", lambda values, runner: Scene(10), {})
    hooks = dict(call.args for call in shell.events.register.call_args_list)
    hooks["pre_run_cell"](None)
    assert not hasattr(second, "view")
