"""Tests fault localization in wrong answers."""

import sys

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from gdlab_helpers import check
from gdlab_runtime.checks.public_checks import load_public_reference, run_check
from gdlab_runtime.checks.reference import ExerciseReference
from gdlab_runtime.fault_localization.location import FaultLocation, HighlightedSource
from gdlab_runtime.fault_localization.search import locate_fault
from gdlab_runtime.reference_data import ReferenceData

pytest_plugins = ["check_fixtures"]

HEAVY_BALL = """\
def heavy_ball(model, w0, step, momentum):
    w = w0.copy()
    w_previous = w0.copy()
    while True:
        gradient = model.grad(w)
        inertia = momentum * (w - w_previous)
        w_next = w - step * gradient + inertia
        w_previous = w
        w = w_next
        yield w
"""
WRONG_SIGN = HEAVY_BALL.replace("+ inertia", "- inertia")
DISTINCT = """\
def distinct(items):
    unique = []
    for item in items:
        if item not in unique:
            unique += [item]
    return unique
"""
DISTINCT_KEY = """\
draws = 4
inputs = "items = [str(k) for k in rng.integers(0, 4, size(6))]"
edge.empty = { message = "It is wrong for no items.", inputs = "items = []" }
"""


def run_search(code, reference=None, **names):
    reference = reference or load_public_reference("heavy_ball")
    namespace = {"np": np, **names}
    exec(code, namespace)
    assert not run_check(namespace[reference.name], reference)[0].is_right
    return locate_fault(code, namespace, reference)


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("+ inertia", "- inertia", 7),
        ("model.grad(w)", "model.grad(w_previous)", 5),
        ("momentum * (w - w_previous)", "momentum * w - w_previous", 6),
        ("w_previous = w\n", "w = w_previous\n", 8),
        ("step * gradient", "gradient", 7),
        ("yield w", "return w", 10),
        ("        yield w", "    yield w", 10),
        ("w_previous = w0.copy()", "w_previous = 0 * w0", 3),
    ],
)
def test_locate_fault_finds_single_bug(old, new, line):
    location = run_search(HEAVY_BALL.replace(old, new))
    assert line in location.lines and len(location.lines) <= 3 and location.kind == "repair"


def test_locate_fault_finds_two_bugs():
    location = run_search(WRONG_SIGN.replace("model.grad(w)", "model.grad(w0)"))
    # The sign can be repaired where `inertia` is assigned, or where it is read.
    assert location.lines in ([5, 6], [5, 7])
    assert location.message.startswith("Small changes on line 5 and line ")


def test_locate_fault_finds_bug_in_helper_function():
    helper = "def scale_sum(a, b, c):\n    return c * (a + b)\n\n"
    code = helper + HEAVY_BALL.replace(
        "momentum * (w - w_previous)", "scale_sum(w, w_previous, momentum)"
    )
    assert 2 in run_search(code).lines


def test_locate_fault_claims_no_repair_if_none_passes():
    location = run_search(
        "def heavy_ball(model, w0, step, momentum):\n    while True:\n        yield w0"
    )
    assert "this check pass" not in location.message


def test_locate_fault_is_deterministic():
    code = WRONG_SIGN.replace("w - w_previous", "w * w_previous + 3").replace("step *", "")
    assert run_search(code) == run_search(code)


def test_locate_fault_has_no_side_effects(capfd):
    code = WRONG_SIGN.replace(
        "    while", "    log.append(1); total[0] += np.random.rand()\n    while"
    )
    code = code.replace("        yield", "        print(w)\n        yield")
    namespace = {"np": np, "log": [], "total": np.zeros(1)}
    exec(code, namespace)
    original, state, trace = dict(namespace), np.random.get_state()[1:3], sys.gettrace()
    assert 8 in locate_fault(code, namespace, load_public_reference("heavy_ball")).lines
    assert namespace.keys() == original.keys() and all(
        namespace[k] is original[k] for k in original
    )
    assert namespace["log"] == [] and namespace["total"][0] == 0
    np.testing.assert_equal(np.random.get_state()[1:3], state)
    assert capfd.readouterr() == ("", "") and sys.gettrace() is trace


def test_locate_fault_enforces_line_and_size_limits():
    expensive_code = (
        "    k, big = 0, [1]\n    while k < 40:\n        k += 1\n        big += [2 ** k]\n"
    )
    expensive_code += "    spare = np.zeros((k, k))\n"
    code = HEAVY_BALL.replace("    while", expensive_code + "    while").replace(
        "+ inertia", "+ inertia / 2"
    )
    assert 12 in run_search(code).lines


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("not in", "in", 4),
        ("    return unique", "        return unique", 6),
        ("    return unique", "    print(unique)", 6),
        ("    unique = []", "    if not items:\n        return None\n    unique = []", 3),
        ("[item]", "[item, item]", 5),
        ("[item]", "[unique]", 5),
    ],
)
def test_locate_fault_supports_custom_list_exercise(make_key, tmp_path, old, new, line):
    make_key(DISTINCT, DISTINCT_KEY).write_reference_data(tmp_path / "reference_data")
    read = ReferenceData(tmp_path / "reference_data").read
    reference = ExerciseReference.from_json(
        read("checks/distinct"), list, lambda: read("further/distinct")
    )
    assert line in run_search(DISTINCT.replace(old, new), reference).lines


def test_check_displays_result_then_highlighted_source():
    shell = InteractiveShell.instance(user_ns={"check": check})
    try:
        shell.run_cell("%time x = '<b>'\n" + WRONG_SIGN, store_history=True)
        with capture_output() as captured:
            assert not shell.run_cell("check('heavy_ball')", store_history=True).success
    finally:
        shell.cleanup()
        InteractiveShell.clear_instance()
    card, lines = (output.data["text/plain"] for output in captured.outputs)
    assert "not right yet" in card
    assert (
        "→  8          w_next = w - step * gradient - inertia" in lines and "+ inertia" not in lines
    )


def test_highlighted_source_escapes_html():
    assert (
        "<script"
        not in HighlightedSource("x = '<script>'", FaultLocation([1]), "red")._repr_html_()
    )


def test_locate_fault_handles_self_referential_list():
    mean = "        def same(x):\n            return x\n        moves = []\n"
    mean += "        for _ in 1, 2, 3:\n            moves.append(same(inertia))\n"
    code = HEAVY_BALL.replace("        w_next =", mean + "        w_next =")
    assert 12 in run_search(code.replace("+ inertia", "+ np.mean(moves)")).lines


def test_locate_fault_rejects_repair_that_ends_infinite_loop_with_exception():
    code = """\
def cgd(model, w0, coordinates):
    w, lips = w0.copy(), model.lip_coordinates()
    while True:
        for j in coordinates:
            w = w.copy()
            w[j] -= model.grad_coordinate(j, w) / lips[j]
            yield w
"""
    # Replacing line 5 with `coordinates = w.copy()` raises `IndexError` after the last value.
    assert 5 not in run_search(code, load_public_reference("cgd")).lines
