"""Tests the boundary between the runtime and the subject plugin."""

import subprocess
import sys

import pytest

from gdlab_runtime.checks.runner import run_cases
from gdlab_runtime.exceptions import NotWrittenError


def test_plugin_imports_neither_checks_nor_matplotlib():
    program = """
import sys
import gdlab_helpers.check_plugin
assert not {"gdlab_runtime.checks", "matplotlib"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def call_unwritten_function(model):
    raise NotWrittenError("gd")


def exceed_call_budget(model):
    while True:
        model.grad([0.0])


@pytest.mark.parametrize(
    ("function", "expected"),
    [(call_unwritten_function, "NotWrittenYet"), (exceed_call_budget, "OutOfCalls")],
)
def test_run_cases_records_stable_failure_name(function, expected):
    model = {"model": "least squares", "X": [[1.0]], "y": [1.0], "strength": 0, "skew": None}
    case = {"arguments": [model], "keep": None, "budget": 3}
    assert run_cases(function, [case])["failure"] == expected
