"""Tests that a method's settings are matched to the correct parameters of its solver."""

import sys
from itertools import permutations
from unittest.mock import patch

import numpy as np
import pytest

from gdlab_helpers import add_method, make_problem, run
from gdlab_helpers.methods import METHODS, STUDENT_METHODS


@pytest.fixture
def executor(main_source):
    """A function that executes code in `__main__`, where `solutions` contains the solutions."""
    namespace = vars(sys.modules["__main__"])
    with (
        patch.dict(namespace, solutions=main_source.solutions),
        patch.dict(METHODS),
        patch.dict(STUDENT_METHODS),
    ):
        yield lambda code: exec(code, namespace)


@pytest.mark.parametrize(
    "parameters, arguments, settings",
    [
        ("step, momentum", "step, momentum", {"step": 0.2, "momentum": 0.7}),
        ("rate, beta", "rate, beta", {"step": 0.2, "momentum": 0.7}),
        ("rate, beta", "rate, beta", {"rate": 0.2, "beta": 0.7}),
        ("rate, beta", "rate, beta", {"rate": 0.2, "momentum": 0.7}),
        ("rate=0.2, beta=0.1", "rate, beta", {"momentum": 0.7}),
        ("step, momentum, /", "step, momentum", {"step": 0.2, "momentum": 0.7}),
        ("*args, **kwargs", "*args", {"step": 0.2, "momentum": 0.7}),
    ],
)
def test_add_method_accepts_settings_in_any_order(
    executor, main_source, parameters, arguments, settings
):
    executor(
        f"def heavy_ball(m, w, {parameters}): return solutions['heavy_ball'](m, w, {arguments})"
    )
    model = make_problem("linear", 30, 4)
    add_method("Reference", main_source.solutions["heavy_ball"], step=0.2, momentum=0.7)
    for order in permutations(settings.items()):
        add_method("Student", "heavy_ball", **dict(order))
        np.testing.assert_array_equal(
            run("Student", model, 9).gaps, run("Reference", model, 9).gaps
        )


def test_add_method_matches_renamed_parameters_of_unregistered_answer(executor, main_source):
    executor(
        "def weighted_svrg(m, w, i, s, n, p): return solutions['weighted_svrg'](m, w, i, s, n, p)"
    )
    model = make_problem("linear", 4, 2)
    settings = {"probabilities": [0.1, 0.2, 0.3, 0.4], "n_inner": 3, "step": 0.01}
    add_method("Student", "weighted_svrg", **settings, idx_samples=[0, 1, 2, 3] * 9)
    add_method("Reference", main_source.solutions["weighted_svrg"], **METHODS["Student"].settings)
    np.testing.assert_array_equal(run("Student", model, 9).gaps, run("Reference", model, 9).gaps)


def test_run_reports_unknown_setting_name(executor):
    executor("def heavy_ball(m, w, step, beta): return solutions['heavy_ball'](m, w, step, beta)")
    add_method("Student", "heavy_ball", step=0.2, moment=0.7)
    assert "'moment'" in run("Student", make_problem("linear", 30, 4), 9).note
