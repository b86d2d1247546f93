"""Tests the solutions against PyTorch's iterates and scikit-learn's optimum."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from gdlab_helpers import LogisticBase

REFERENCE = Path(__file__).parent.parent / "reference/torch_iterates.json"


@pytest.fixture
def reference():
    return json.loads(REFERENCE.read_text())


@pytest.fixture
def model(main_source, reference):
    names = "loss", "grad", "grad_i", "grad_coordinate", "hessian"
    methods = {name: main_source.solutions[f"logistic_{name}"] for name in names}
    problem = reference["problem"]
    return type("Logistic", (LogisticBase,), methods)(
        problem["X"], problem["y"], problem["strength"]
    )


def test_iterates_match_pytorch(main_source, reference, model):
    assert len(reference["runs"]) == 8
    for run in reference["runs"].values():
        expected = run.get("agd_iterates", run["iterates"])
        w0 = np.array(reference["problem"]["w0"])
        iterates = main_source.solutions[run["solver"]](model, w0, **run["parameters"])
        actual = list(islice(iterates, len(expected)))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-10, err_msg=run["solver"])


@pytest.mark.parametrize(
    "name", ["gd", "heavy_ball", "agd", "cgd", "sag", "saga", "svrg", "adagrad"]
)
def test_solvers_converge_to_scikit_learn_optimum(main_source, reference, model, name):
    update_count, step, stochastic_step = 6000, 1 / model.lip(), 1 / (3 * model.lip_max())
    samples = np.random.default_rng(0).integers(model.n_samples, size=update_count)
    arguments = {
        "gd": [step],
        "heavy_ball": [step, 0.5],
        "agd": [step, main_source.solutions["convex_momenta"]()],
        "cgd": [np.arange(update_count) % model.n_features],
        "sag": [samples, stochastic_step],
        "saga": [samples, stochastic_step],
        "svrg": [samples, stochastic_step, model.n_samples],
        "adagrad": [0.5, 1e-8],
    }[name]
    iterates = main_source.solutions[name](model, np.array(reference["problem"]["w0"]), *arguments)
    *_, last = islice(iterates, update_count)
    np.testing.assert_allclose(last, reference["optimum"]["w"], rtol=0, atol=1e-10)
