"""Tests the diagnoses of answers that match no entry of the answer key."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gdlab_runtime.checks import observe_function
from gdlab_runtime.checks.public_checks import load_public_reference

pytest_plugins = ["check_fixtures"]

UPDATE = "w = w - step * model.grad(w)"


def make_gd(*loop, start="w = w0", head="while True", end=""):
    lines = "".join(f"        {line}\n" for line in loop)
    return "gd", f"def gd(model, w0, step):\n    {start}\n    {head}:\n{lines}    {end}"


def make_edit(name, *pairs):
    return name, dict(pairs)


def build_cell(main_source, name, code):
    """Return `code` if it is a string, or else the solution with the replacements in `code`."""
    if isinstance(code, str):
        return code
    text = main_source.exercises[name].solution
    for old, new in code.items():
        assert old in text
        text = text.replace(old, new)
    return text


CORRECT_ANSWERS = [
    make_gd(UPDATE, "print(w)", "np.log(np.zeros(1))", "yield w"),
    make_gd("w = list(np.array(w) - step * model.grad(w))", "yield w"),
    make_gd(UPDATE, "yield w", start="import copy; w, model = w0, copy.deepcopy(model)"),
    make_gd(
        UPDATE,
        "yield w",
        start="from gdlab_helpers import ModelLinReg as M; assert isinstance(model, M); w = w0",
    ),
    make_gd(UPDATE, "yield w", head="for _ in range(10**6)"),
    make_edit(
        "sgd",
        ("for i, step in zip(idx_samples, steps):", "for k in range(10**9):"),
        ("step * model.grad_i(i,", "steps[k] * model.grad_i(idx_samples[k],"),
    ),
    ("sigmoid", "def sigmoid(t): return np.exp(-np.logaddexp(0, -np.atleast_1d(t)))"),
    ("sigmoid", "def sigmoid(t): return 1 / (1 + np.exp(-np.clip(t, -500, 500)))"),
    (
        "logistic_grad_coordinate",
        "def logistic_grad_coordinate(model, j, w): return logistic_grad(model, w)[j]",
    ),
    (
        "logistic_grad",
        "def logistic_grad(m, w): return sum(m.grad_i(i, w) for i in range(len(m.y))) / len(m.y)",
    ),
    make_edit("gradient_error", ("model.grad, w)", "model.grad, w, epsilon=1e-5)")),
    make_edit(
        "condition_number",
        ("eigvalsh(covariance)", "eigvals(covariance + 0j).real"),
        ("[-1]", ".max()"),
        ("[0]", ".min()"),
    ),
]

WRONG_ANSWERS = {
    "array-for-index": make_edit("adamax", ("np.maximum", "np.max")),
    "changes-w0": make_gd("w -= 3 * step * model.grad(w)", "yield w"),
    "changes-model": make_gd(UPDATE, "yield w", start="w = w0; model.X *= -1; model.y *= -1"),
    "changes-iterates": (
        "average",
        "def average(its):\n    for k, w in enumerate(its, 1):\n        if k == 1: s = w\n"
        "        else: s += w\n        yield s / k",
    ),
    "fails-on-a-live-solver": (
        "average",
        "def average(its):\n    seen = []\n    for w in its:\n        seen.append(w)\n"
        "        yield np.mean(seen, axis=0)",
    ),
    "returns-instead-of-yielding": make_gd(UPDATE, "return w"),
    "yields-instead-of-returning": make_edit("linear_rate", ("return", "yield")),
    "never-yields": make_gd(UPDATE, "print(w[0])", end="yield w"),
    "gives-none": make_gd(UPDATE, "yield"),
    "wrong-type": make_gd(UPDATE, "yield w, 1"),
    "wrong-shape": make_gd(UPDATE, "yield w[:, None]"),
    "yields-w0-first": make_edit("adagrad_sto", ("    for i in", "    yield w\n    for i in")),
    "never-moves": make_gd("w - step * model.grad(w)", "yield w"),
    "stops-early": make_gd(UPDATE, "yield w", head="for _ in range(100)"),
    "skips-iterates": make_gd(UPDATE, UPDATE, "yield w"),
    "repeats-iterates": make_gd(UPDATE, "yield w", "yield w"),
    "not-finite": make_edit("adam", ("count(1)", "count(0)")),
    "ignores-argument": make_gd(UPDATE, "yield w", start="w = w0; step = 0.01"),
    "reads-global": (
        "gd",
        "start = np.zeros(1)\n" + make_gd(UPDATE, "yield w", start="w = 2 * w0 + start")[1],
    ),
    "unknown-name": make_gd(UPDATE, "yield w", start="w = w_start"),
    "wrong-signature": ("gd", "def gd(model, w0, step, n_iter): yield w0"),
    "full-gradient": make_edit(
        "sgd", ("model.grad_i(i, w)", "(model.grad_i(i, w) + model.grad(w))")
    ),
    "goes-uphill": make_gd("w = w + 2 * step * model.grad(w)", "yield w"),
    "wrong-step-length": make_gd("w = w - 2 * step * model.grad(w)", "yield w"),
    "wrong-from-step-2": make_gd(UPDATE, "step *= 0.9", "yield w"),
    "wrong-later": make_gd(UPDATE, "step /= 1 + (k == 4)", "yield w", head="for k in range(999)"),
    "wrong-in-a-long-run": make_gd(
        UPDATE, "step /= 1 + (k == 99)", "yield w", head="for k in range(999)"
    ),
    "constant-factor": make_edit(
        "logistic_grad", ("return model", "return 3 * model"), ("+ model", "+ 3 * model")
    ),
    "constant-offset": make_edit("condition_number", ("return", "return 1 +")),
    "reciprocal": make_edit("linear_rate", ("-slope", "-1 / slope")),
    "fails-on-a-number": (
        "sigmoid",
        "def sigmoid(t): return expit(t[...])\nfrom scipy.special import expit",
    ),
    "fails-on-integers": (
        "sigmoid",
        "def sigmoid(t): return (0.5 + np.tanh(t / 2) / 2).astype(np.asarray(t).dtype)",
    ),
    "overflows": make_edit(
        "logistic_grad", ("expit(-margins)", "np.exp(-margins) / (1 + np.exp(-margins))")
    ),
    "fails-at-large-margins": make_edit(
        "logistic_grad", ("expit(-margins)", "expit(margins) * (1 / expit(margins) - 1)")
    ),
    "fails-at-equality": make_edit("passes_to_tolerance", ("<=", "<")),
    "fails-when-never-reached": make_edit("passes_to_tolerance", ("else np.inf", "else None")),
    "fails-on-a-short-last-epoch": make_edit(
        "svrg", ("(idx_samples)", "(idx_samples.reshape(-1, n_inner).flat)")
    ),
    # An off-by-one update count, combined with two accepted variants of Adam.
    "count-starts-at-2": make_edit(
        "adam",
        ("count(1)", "count(2)"),
        (
            "m_hat / (np.sqrt(v_hat) + epsilon)",
            "m_hat * (1 - beta2**k) ** 0.5 / (v + epsilon) ** 0.5",
        ),
    ),
}


@pytest.mark.parametrize(("name", "code"), CORRECT_ANSWERS)
def test_check_accepts_equivalent_implementation(main_source, check_answer, capsys, name, code):
    hidden_result, _ = check_answer(name, build_cell(main_source, name, code))
    assert hidden_result.status == "right", hidden_result
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("mistake", WRONG_ANSWERS)
def test_check_returns_expected_diagnosis(main_source, check_answer, mistake):
    name, code = WRONG_ANSWERS[mistake]
    hidden_result, public_result = check_answer(name, build_cell(main_source, name, code))
    assert hidden_result.status != "right"
    assert hidden_result.mistake == public_result.mistake == mistake


@pytest.mark.parametrize("name", ["gd", "heavy_ball", "agd", "sag", "adadelta", "adamax"])
def test_check_rejects_solver_that_stops_at_optimum(main_source, check_answer, name):
    stop = "if np.linalg.norm(model.grad(w)) < 1e-12: return\n        yield w"
    hidden_result, _ = check_answer(name, build_cell(main_source, name, {"yield w": stop}))
    assert (hidden_result.status, hidden_result.mistake) == ("wrong", "stops-early")


def test_check_accepts_combined_variants(main_source, check_answer):
    code = build_cell(main_source, *WRONG_ANSWERS["count-starts-at-2"]).replace(
        "count(2)", "count(1)"
    )
    assert check_answer("adam", code)[0].variant == "folded-step, epsilon-inside-the-root"


@pytest.mark.parametrize(
    ("line", "status", "failure"),
    [
        ("raise NotImplementedError()", "unanswered", "NotImplementedError"),
        ("raise RuntimeError(f'secret {w0}')", "error", "RuntimeError"),
        ("raise SystemExit('secret')", "error", "SystemExit"),
        ("while True: model.grad(w0)", "timeout", "OutOfCalls"),
    ],
)
def test_exception_text_appears_only_in_detail(key, load_answer, line, status, failure):
    function = load_answer("gd", f"def gd(model, w0, step):\n    {line}")
    observation = observe_function(function, key.get_hidden_cases("gd"))
    hidden_result = key.evaluate_observation("gd", observation)
    assert (hidden_result.status, observation["failure"]) == (status, failure)
    assert "secret" not in hidden_result.message
    assert ("secret" in hidden_result.detail) == ("secret" in line)


def test_observe_function_propagates_memory_error(key, load_answer):
    with pytest.raises(MemoryError):
        observe_function(
            load_answer("gd", "def gd(*_): raise MemoryError"), key.get_hidden_cases("gd")
        )


def test_behaviour_hash_is_equal_for_equal_values(check_answer):
    lines = "w = w - 2 * step * model.grad(w)", "w = w - model.grad(w) * step / 0.5", UPDATE
    first, second, third = (check_answer(*make_gd(line, "yield w"))[0].behaviour for line in lines)
    assert first == second != third


TYPE_TAGS = ["text", "items", "set", "dict"]
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.just(10**400)
    | st.floats()
    | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(TYPE_TAGS), inner),
    max_leaves=8,
)


def _iter_entries(data):
    items = data.items() if isinstance(data, dict) else enumerate(data[:2])
    for entry_key, value in items:
        yield data, entry_key
        if isinstance(value, dict | list):
            yield from _iter_entries(value)


@pytest.mark.parametrize("name", ["gd", "logistic_loss", "sigmoid"])
@given(arbitrary_json=JSON)
def test_evaluate_observation_handles_arbitrary_json(main_source, key, name, arbitrary_json):
    assert key.evaluate_observation(name, arbitrary_json).status == "error"
    observation = observe_function(main_source.solutions[name], key.get_hidden_cases(name))
    for container, entry_key in list(_iter_entries(observation)):
        original, container[entry_key] = container[entry_key], copy.deepcopy(arbitrary_json)
        result = key.evaluate_observation(name, observation)
        assert result.status in {"right", "wrong", "error"}
        json.dumps(vars(result), ensure_ascii=False).encode()
        container[entry_key] = original


@pytest.mark.parametrize("value", [[], [[]], float("nan"), float("inf"), "1", {"items": []}])
def test_evaluate_observation_rejects_degenerate_values(main_source, key, value):
    for name in "gd", "logistic_grad", "linear_rate", "average":
        observation = observe_function(main_source.solutions[name], key.get_hidden_cases(name))
        for run in observation["runs"]:
            run["values"] = [value] * len(run["values"])
        assert key.evaluate_observation(name, observation).status == "wrong"
        assert key.evaluate_observation(name, observation | {"runs": []}).status == "error"


def test_detail_uses_solution_despite_one_value_matching_variant(main_source, check_answer):
    # By coincidence, this answer's first iterate equals that of the accepted PyTorch variant.
    _, public_result = check_answer("agd", build_cell(main_source, "agd", {"yield w": "yield z"}))
    first = observe_function(main_source.solutions["agd"], load_public_reference("agd").cases)[
        "runs"
    ][0]["values"][0]
    assert f"iterate 1:\n  expected [{first[0]:.5g}, " in public_result.detail


def test_detail_names_nearest_variant(main_source, check_answer):
    edits = {"sqrt(v_hat) + epsilon": "sqrt(v_hat + epsilon)", "step *": "step / (1 + k // 5) *"}
    _, public_result = check_answer("adam", build_cell(main_source, "adam", edits))
    assert public_result.mistake == "wrong-later" and "iterate 5" in public_result.detail
    assert "accepted variant epsilon-inside-the-root" in public_result.detail


def test_check_gives_no_diagnosis_if_variant_matches_more_values(main_source, check_answer):
    edits = {"sqrt(v_hat) + epsilon": "sqrt(v_hat + epsilon)", "step *": "step / k *"}
    for result in check_answer("adam", build_cell(main_source, "adam", edits)):
        assert (result.status, result.mistake) == ("wrong", None)


def test_message_labels_hint_as_general_reminder(check_answer):
    hidden_result, _ = check_answer(
        "gd_passes", "def gd_passes(kappa, factor): return kappa + factor"
    )
    assert (
        "A general reminder, which may not be where your fault lies: Set the"
        in hidden_result.message
    )


def test_check_does_not_report_conditionally_overwritten_argument_as_unused(check_answer):
    code = """def largest_stable_step(method, lip, momentum):
    if method == "gd":
        momentum = 0
    return 2 * (1 + momentum**2) / lip"""
    assert check_answer("largest_stable_step", code)[0].mistake == "right-on-some-inputs"


def test_check_does_not_report_stalled_iterates_as_repeated(check_answer):
    stalled = make_gd(
        "w = w - (k < 2) * step * model.grad(w)", "yield w", head="for k in range(10**9)"
    )
    assert check_answer(*stalled)[0].mistake == "wrong-later"
