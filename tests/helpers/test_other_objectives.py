"""Tests `run` on nonsmooth and nonconvex objectives, including custom w0 and cost accounting."""

import itertools
from unittest.mock import patch

import numpy as np
import pytest
from pytest import approx
from scipy.special import huber

from gdlab_helpers import MiniBatch, ModelLinReg, add_method, compare, inspector, optimum, run
from gdlab_helpers.baselines import newton
from gdlab_helpers.exceptions import SolverError
from gdlab_helpers.hinge import ModelSmoothHinge
from gdlab_helpers.methods import METHODS, STUDENT_METHODS
from gdlab_helpers.recordings import make_recording_key
from gdlab_helpers.runs import make_step_curve
from gdlab_runtime import context
from gdlab_runtime.exceptions import LabError, LabWarning

RNG = np.random.default_rng(0)
X = RNG.standard_normal((30, 4))
Y = X @ [1, -2, 0, 0] + 0.1 * RNG.standard_normal(30)
LEAST_SQUARES = ModelLinReg(X, Y, 0.01)
pytestmark = pytest.mark.filterwarnings("error::gdlab_runtime.exceptions.LabWarning")


def run_descent(model, w0, step):
    w = w0
    while True:
        w = w - step * model.grad(w)
        yield w


@pytest.fixture(autouse=True)
def registered_methods():
    with patch.dict(METHODS), patch.dict(STUDENT_METHODS):
        add_method("descent", run_descent, step=0.1)
        yield


class L1LossModel(ModelLinReg):
    def loss(self, w):
        return super().loss(w) + 0.3 * np.abs(w).sum()


class L1SubgradientModel(L1LossModel):
    def grad(self, w):
        return super().grad(w) + 0.3 * np.sign(w)


class NonconvexModel(ModelLinReg):
    def loss(self, w):
        return super().loss(w) + np.cos(3 * w).sum()

    def grad(self, w):
        return super().grad(w) - 3 * np.sin(3 * w)


class QuarticModel(ModelLinReg):
    def loss(self, w):
        return super().loss(w) + np.sum(w**4) / 20

    def grad(self, w):
        return super().grad(w) + w**3 / 5


class PenalisedModel(ModelLinReg):
    def penalty(self, w):
        return np.abs(w).sum()

    def least(self):
        return 1.5


class DoubleWellModel:
    """A model with no data, an unknown f* and a custom initial point."""

    n_samples, n_features = 1, 2

    def loss(self, w):
        return float(np.sum((w**2 - 1) ** 2))

    def grad(self, w):
        return 4 * w * (w**2 - 1)

    def least(self):
        return None

    def start(self, seed):
        return np.array([0.5, 0.1 * seed])


def compute_losses(model, w0, n):
    iterates = [w0, *itertools.islice(run_descent(model, w0, 0.1), n)]
    return np.array([model.loss(w) for w in iterates])


@pytest.mark.parametrize(
    ("model_class", "expected_message"),
    [
        (L1LossModel, "not the gradient"),
        (L1SubgradientModel, "No minimum"),
        (NonconvexModel, "not convex"),
    ],
)
def test_run_warns_and_returns_losses_if_optimum_is_unknown(model_class, expected_message):
    model = model_class(X, Y, 0.01)
    with pytest.warns(LabWarning, match=expected_message):
        trace = run("descent", model, 20)
    assert trace.objectives == approx(compute_losses(model, np.zeros(4), 20))
    assert np.isnan(trace.gaps).all() and np.isnan(trace.final_gap)
    with pytest.raises(LabError, match=expected_message):
        optimum(model)


def test_run_computes_optimum_of_smooth_subclass():
    trace = run("descent", QuarticModel(X, Y, 0.01), 500)
    assert trace.final_gap == approx(0, abs=1e-14)
    assert trace.least > optimum(LEAST_SQUARES).value + 0.1


class HuberModel(ModelLinReg):
    def loss(self, w):
        return float(huber(1, self.X @ w - self.y).mean())

    def grad(self, w):
        return (self.X @ w - self.y).clip(-1, 1) @ self.X / self.n_samples


def test_optimum_rejects_locally_linear_point():
    X_with_intercept = np.column_stack([np.ones(30), X])
    assert optimum(HuberModel(X_with_intercept, Y, 0)).w == approx([0, 1, -2, 0, 0], abs=0.1)
    with pytest.raises(LabError, match="No minimum"):
        optimum(HuberModel(X_with_intercept, Y + 12, 0))


def test_smooth_hinge_rejects_zero_one_labels():
    with pytest.raises(ValueError, match="labels must be -1 or"):
        ModelSmoothHinge(X, Y > 0, 0.1)


def test_run_includes_penalty_and_uses_model_least():
    trace = run("descent", PenalisedModel(X, Y, 0.01), 5)
    iterates = [np.zeros(4), *itertools.islice(run_descent(LEAST_SQUARES, np.zeros(4), 0.1), 5)]
    assert trace.gaps == approx([LEAST_SQUARES.loss(w) + np.abs(w).sum() - 1.5 for w in iterates])


def test_run_warns_if_gap_is_negative():
    with pytest.warns(LabWarning, match="below f\\* = 1"):
        trace = run("descent", LEAST_SQUARES, 20, least=1)
    assert not trace.has_gaps and trace.y == approx(compute_losses(LEAST_SQUARES, np.zeros(4), 20))


def test_run_starts_at_w0_or_model_start():
    (explicit_w0_trace,) = compare(DoubleWellModel(), ["descent"], 3, w0=[2, 0.3], least=0)
    assert explicit_w0_trace.gaps == approx(
        compute_losses(DoubleWellModel(), np.array([2, 0.3]), 3)
    )
    default_w0_trace = run("descent", DoubleWellModel(), 3, n_seeds=3)
    assert (
        default_w0_trace.y
        == approx(compute_losses(DoubleWellModel(), DoubleWellModel().start(1), 3))
        and not default_w0_trace.has_gaps
    )
    with pytest.raises(ValueError, match=r"w0 must have shape \(2,\)"):
        run("descent", DoubleWellModel(), w0=[1, 2, 3])


def test_recording_keys_differ_between_objectives():
    weakly_penalised, strongly_penalised = PenalisedModel(X, Y, 0.01), PenalisedModel(X, Y, 0.01)
    weakly_penalised.l1, strongly_penalised.l1 = 0.1, 0.2
    models = (
        LEAST_SQUARES,
        NonconvexModel(X, Y, 0.01),
        QuarticModel(X, Y, 0.01),
        weakly_penalised,
        strongly_penalised,
    )
    assert len({tuple(make_recording_key("gd", model).numbers) for model in models}) == 5


def test_inspector_counts_each_line_search_point_once():
    def run_three_trial_line_search(model, w0):
        w = w0
        while True:
            gradient = model.grad(w)
            for step in 0.4, 0.2, 0.1:
                _ = model.loss(w - step * gradient) < model.loss(w)
            w = w - step * gradient
            yield w

    assert inspector(LEAST_SQUARES, 11).run(run_three_trial_line_search, np.zeros(4)).passes == [
        0,
        4,
        7,
        10,
    ]


def test_inspector_stops_repeated_loss_calls_at_one_point():
    def call_loss_in_infinite_loop(model, w0):
        while model.loss(w0) > 0:
            pass
        yield w0

    with pytest.raises(SolverError, match="loss at one point"):
        inspector(LEAST_SQUARES).run(call_loss_in_infinite_loop, np.zeros(4))


def test_inspector_records_nothing_beyond_budget():
    assert inspector(LEAST_SQUARES, 4).run(newton, np.zeros(4)).passes == [0]
    assert inspector(LEAST_SQUARES, 12).run(newton, np.zeros(4)).passes == [0, 5, 10]
    batches = inspector(MiniBatch(LEAST_SQUARES, 7, rng=0), 2).run(run_descent, np.zeros(4), 0.1)
    assert batches.passes == approx([0, 35 / 30, 56 / 30])


def test_run_extends_initial_gap_if_no_iteration_fits_budget():
    trace = run("newton", LEAST_SQUARES, 4)
    assert trace.passes.tolist() == [0, 4]
    assert trace.objectives == approx([LEAST_SQUARES.loss(np.zeros(4))] * 2)


def test_make_step_curve_inserts_steps_and_extends_to_budget():
    x, y = make_step_curve([0, 1, 6, 7], [9, 8, 2, 1], 10)
    assert (x.tolist(), y.tolist()) == ([0, 1, 6, 6, 7, 10], [9, 8, 8, 2, 1, 1])
    assert make_step_curve([0, 5], [[3, 1], [4, 2]], 5)[1].tolist() == [[3, 3, 1], [4, 4, 2]]


def test_recording_key_depends_on_add_method_defaults():
    recorded_entries = []
    with context.use_context(context.RuntimeContext(recorded_entries=recorded_entries)):
        for step in 0.1, 0.2:
            add_method("descent", run_descent, step=step)
            run("descent", LEAST_SQUARES, 3)
    first, second = (entry["numbers"] for entry in recorded_entries if entry["name"] == "descent")
    assert first != second
