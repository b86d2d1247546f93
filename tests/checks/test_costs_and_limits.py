"""Tests answers with excess oracle calls, an iteration limit, or a hard-coded gradient."""

import pytest

pytest_plugins = ["check_fixtures"]

INFINITE_SOLVERS = [
    "gd",
    "heavy_ball",
    "convex_momenta",
    "fedavg",
    "adadelta",
    "rmsprop",
    "restarted_agd",
]
ALL_ROWS = "[model.grad_i(row, {}) for row in range(model.n_samples)]"
INLINE_GRAD = "(({0}.X @ {1} - {0}.y) @ {0}.X / len({0}.y) + {0}.strength * {1})"
INLINE_GRAD_I = "((model.X[i] @ {0} - model.y[i]) * model.X[i] + model.strength * {0})"


@pytest.fixture
def diagnose_edit(main_source, check_answer):
    """A function that checks an edited solution and returns the diagnosis, or else the status."""

    def diagnose(name, *edits):
        code = main_source.exercises[name].solution
        for old, new in zip(edits[::2], edits[1::2]):
            assert old in code
            code = code.replace(old, new)
        hidden_result, public_result = check_answer(name, code)
        assert hidden_result.mistake == public_result.mistake
        return hidden_result.mistake or hidden_result.status

    return diagnose


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("svrg", "+ full_grad", "+ model.grad(snapshot)"),
        ("svrg", "+ full_grad", f"+ np.mean({ALL_ROWS.format('snapshot')}, axis=0)"),
        ("weighted_svrg", "+ full_grad", "+ model.grad(snapshot)"),
        ("sgd", "model.grad_i(i, w)", ALL_ROWS.format("w") + "[i]"),
        ("saga", "model.grad_i(i, w)", ALL_ROWS.format("w") + "[i]"),
        ("cgd", "model.grad_coordinate(j, w)", "model.grad(w)[j]"),
    ],
)
def test_check_rejects_full_pass_per_update(diagnose_edit, name, old, new):
    assert diagnose_edit(name, old, new) == "too-costly"


@pytest.mark.parametrize("name", ["sgd", "sag", "saga", "svrg", "cgd"])
def test_check_does_not_charge_for_loss_calls(diagnose_edit, name):
    assert diagnose_edit(name, "yield w", "print(model.loss(w))\n        yield w") == "right"


@pytest.mark.parametrize("name", INFINITE_SOLVERS)
def test_check_rejects_fixed_iteration_count(diagnose_edit, name):
    for limit in 200, 5000, 100_000:
        assert diagnose_edit(name, "while True", f"for _n in range({limit})") == "stops-early"
    assert diagnose_edit(name, "while True", "for _n in range(1, 10**9)") == "right"


@pytest.mark.parametrize(
    "edits",
    [
        ("while True:", "k = 0\n    while k < 1e4:\n        k += 1"),
        ("while True:", "for k in range(10**9):\n        if k == 3000: break"),
        ("while True", "for k in np.arange(1, 2001)"),
        ("while True", "for k in range(500 * model.n_samples)"),
        ("while True", "for k in range(n_iter)", "step):", "step, n_iter=1000):"),
        ("while True", "for k in range(n_iter)", "step):", "step, *, n_iter=1000):"),
        ("while True", "for k in range(N_ITER)", "def gd", "N_ITER = 750\ndef gd"),
        ("while True", "for k in turns()", "def gd", "def turns(): return range(900)\ndef gd"),
    ],
)
def test_check_detects_each_form_of_iteration_limit(diagnose_edit, edits):
    assert diagnose_edit("gd", *edits) == "stops-early"


@pytest.mark.parametrize(
    "edits",
    [
        ("while True:", "base = 1000\n    for k in range(base**3):"),
        ("while True:", "for k in range(int(1e9)):\n        if k % 500 == 0: print(k)"),
        ("while True:", "while np.linalg.norm(w) < 1e5:"),
        ("while True:", "while True:\n      for k in range(1000):"),
    ],
)
def test_check_accepts_large_constants_that_are_not_limits(diagnose_edit, edits):
    assert diagnose_edit("gd", *edits) == "right"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        *(
            (name, "model.grad(w)", INLINE_GRAD.format("model", "w"))
            for name in ("gd", "heavy_ball", "adadelta", "adam")
        ),
        *(
            (name, "model.grad_i(i, w)", INLINE_GRAD_I.format("w"))
            for name in ("sgd", "sag", "svrg")
        ),
        ("weighted_svrg", "model.grad_i(i, snapshot)", INLINE_GRAD_I.format("snapshot")),
        ("restarted_agd", "model.grad(z)", INLINE_GRAD.format("model", "z")),
        ("cgd", "model.grad_coordinate(j, w)", INLINE_GRAD.format("model", "w") + "[j]"),
        ("fedavg", "c.grad(u)", INLINE_GRAD.format("c", "u")),
        ("gd", "model.grad(w)", "(model.hessian(w) @ w + model.grad(0 * w))"),
        ("gradient_error", "model.grad,", f"lambda v: {INLINE_GRAD.format('model', 'v')},"),
    ],
)
def test_check_rejects_hard_coded_least_squares_gradient(diagnose_edit, name, old, new):
    assert diagnose_edit(name, old, new) == "assumes-least-squares"


def test_check_reports_leftover_raise_only_if_reached(main_source, diagnose_edit, check_answer):
    leftover = "yield w\n    raise NotImplementedError()"
    assert diagnose_edit("gd", "yield w", leftover) == "right"
    assert (
        diagnose_edit("gd", "yield w", leftover, "while True", "for _ in range(5)")
        == "leftover-raise"
    )
    for result in check_answer(
        "sgd", main_source.exercises["sgd"].solution.replace("yield w", leftover)
    ):
        assert result.is_right and "Delete the `raise" in result.message
    assert (
        diagnose_edit("gd", "while True:", "raise NotImplementedError()\n    while True:")
        == "unanswered"
    )
