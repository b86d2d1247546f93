"""Tests the network models, and part 9's solutions against PyTorch's results."""

import json
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gdlab_helpers import (
    Classifier,
    HeldOut,
    MiniBatch,
    Network,
    digits_networks,
    last_values,
    networks,
    optimum,
    run,
    wave_network,
)
from gdlab_helpers.recordings import make_recording_key
from gdlab_helpers.runs import Trace
from gdlab_runtime import context
from gdlab_runtime.api.my_work import UnavailableAnswer
from gdlab_runtime.exceptions import LabError

TORCH = json.loads((Path(__file__).parent.parent / "reference/torch_networks.json").read_text())
STEPS = TORCH["runs"]["adamw"]["steps"]


@pytest.fixture
def answers(main_source, advanced_source):
    """The student's answers by name: both assignments' solutions, which a test may override."""
    solutions = {**main_source.solutions, **advanced_source.solutions}
    with context.use_context(context.RuntimeContext(get_solution=solutions.__getitem__)):
        yield solutions


def build_reference_network(kind):
    """Return the network of class `kind` that the PyTorch reference uses, and its w0."""
    reference = TORCH["networks"][kind]
    network = getattr(networks, kind)(y=reference["y"], **TORCH["problem"])
    return network, np.array(reference["w0"])


@pytest.mark.parametrize("kind", ["Network", "Classifier"])
def test_network_loss_and_derivatives_match_pytorch(answers, kind):
    (network, w), reference = build_reference_network(kind), TORCH["networks"][kind]
    assert_allclose(network.loss(w), reference["loss"], rtol=1e-13)
    assert_allclose(network.grad(w), reference["grad"], rtol=0, atol=1e-13)
    samples = [network.grad_i(i, w) for i in range(network.n_samples)]
    assert_allclose(np.mean(samples, axis=0), reference["grad"], rtol=0, atol=1e-13)
    assert_allclose(network.grad_coordinate(7, w), reference["grad"][7], rtol=1e-12)
    eigenvalues = np.linalg.eigvalsh(network.hessian(w))
    assert_allclose(eigenvalues, reference["eigenvalues"], rtol=0, atol=1e-8)
    sharpness = answers["sharpness"](network, w, np.ones(len(w)), 100)
    # `rtol` allows for the O(h²) error of the finite differences.
    assert_allclose(sharpness, reference["eigenvalues"][-1], rtol=1e-7)


def test_warmup_cosine_matches_pytorch(answers):
    assert_allclose(answers["warmup_cosine"](**TORCH["schedule"]), STEPS, rtol=1e-13)


def test_adamw_matches_pytorch(answers):
    iterates = answers["adamw"](
        *build_reference_network("Classifier"), STEPS, 0.75, 0.92, 0.01, 0.4
    )
    assert_allclose(list(iterates), TORCH["runs"]["adamw"]["iterates"], rtol=0, atol=1e-12)


def test_clipped_sgd_matches_pytorch(answers):
    reference = TORCH["runs"]["clipped_sgd"]
    assert min(reference["lengths"]) < 0.55 < max(reference["lengths"])
    iterates = answers["clipped_sgd"](*build_reference_network("Classifier"), STEPS, 0.55)
    # `atol` allows for the 1e-6 that PyTorch adds to the gradient norm when clipping.
    assert_allclose(list(iterates), reference["iterates"], rtol=0, atol=3e-7)


@pytest.mark.parametrize(("name", "tolerance"), [("muon in 64 bits", 1e-12), ("muon", 0.1)])
def test_muon_matches_pytorch(answers, name, tolerance):
    network, w0 = build_reference_network("Classifier")

    def orthogonalise(m):
        # PyTorch scales up the step of a tall matrix, and does not add 1e-7 to the norm. The factor
        # 1e9 makes the solution's 1e-7 negligible.
        return network.join(
            [
                answers["newton_schulz"](1e9 * layer, 3.4445, -4.775, 2.0315, 5)
                * max(1, layer.shape[0] / layer.shape[1]) ** 0.5
                for layer in network.split(m)
            ]
        )

    iterates = list(answers["muon"](network, w0, STEPS, 0.8, orthogonalise))
    assert_allclose(iterates, TORCH["runs"][name]["iterates"], rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("gd", {"step": 0.1}),
        ("heavy_ball", {"step": 0.1}),
        ("agd", {"step": 0.1}),
        ("sgd", {"steps": np.full(1200, 0.02)}),
        ("sgd_averaged", {"steps": np.full(1200, 0.02)}),
        ("sag", {"step": 0.01}),
        ("saga", {"step": 0.01}),
        ("svrg", {"step": 0.02}),
        ("adagrad", {"step": 0.3}),
        ("adagrad_sto", {}),
        ("rmsprop", {"step": 0.05}),
        ("adadelta", {}),
        ("adam", {}),
        ("adamax", {}),
        ("lbfgs", {}),
        ("gd", {"step": 0.05, "batch_size": 5}),
        ("adam", {"batch_size": 5}),
    ],
)
def test_solvers_of_parts_3_to_5_train_network(answers, method, settings):
    wave = wave_network()
    with warnings.catch_warnings(action="error"):
        trace = run(method, wave, 60, **settings)
    assert not trace.note and not trace.has_gaps
    assert trace.y[0] == wave.loss(wave.start(0)) and trace.y[-1] < 0.6 * trace.y[0]


def test_classifier_trains_on_mini_batches_with_missing_classes(answers):
    network, held_out = digits_networks()
    iterates = answers["adam"](
        MiniBatch(network, 8, rng=0), network.start(0), 0.01, 0.9, 0.999, 1e-8
    )
    *_, w = islice(iterates, 300)
    assert held_out.error_rate(w) < 0.2
    assert HeldOut(network, held_out).loss(w) == 100 * held_out.error_rate(w)
    assert_allclose(HeldOut(network, held_out).grad(w), network.grad(w))
    assert not {row.tobytes() for row in network.X} & {row.tobytes() for row in held_out.X}


@pytest.mark.parametrize("method", ["gd", "heavy_ball", "agd", "agd_tuned", "sgd", "saga", "svrg"])
def test_run_rejects_default_step_size_for_network(answers, method):
    trace = run(method, wave_network(), 2)
    assert "no Lipschitz constant" in trace.note and "`step=0.1`" in trace.note
    assert not len(trace.y)


def test_cgd_and_optimum_reject_network(answers):
    assert "takes a step" in run("cgd", wave_network(), 2).note
    with pytest.raises(LabError, match="`optimum` do not apply"):
        optimum(wave_network())


@pytest.mark.parametrize(
    ("backprop", "message"),
    [
        (UnavailableAnswer("backprop"), "`backprop` is not written yet"),
        (lambda *_: None, "`backprop` must return a list"),
        (lambda layers, *_: layers[::-1], r"`backprop` .* \[\(2, 8\), \(8, 1\)\]"),
        (lambda layers, *_: [layer.T for layer in layers], r"not \[\(8, 2\), \(1, 8\)\]"),
    ],
)
def test_network_grad_reports_missing_or_invalid_backprop(answers, backprop, message):
    wave = wave_network()  # Created before the answer changes, as can happen in a notebook.
    answers["backprop"] = backprop
    with pytest.raises(LabError, match=message):
        wave.grad(wave.start(0))


def test_network_grad_protects_data_and_weights_from_mutating_backprop(answers):
    def backprop(layers, inputs, delta):
        for matrix in *layers, *inputs:
            matrix *= 0
        return layers

    answers["backprop"], wave = backprop, wave_network()
    w = wave.start(0)
    wave.grad(w)
    assert_allclose(w, wave.start(0))
    assert_allclose(wave.X, wave_network().X)


@pytest.mark.parametrize(
    ("kind", "y", "hidden", "message"),
    [
        (Network, [0, 1], 3, "hidden must list"),
        (Network, [0, 1], [3, 0], "hidden must list"),
        (Network, [0, 1], [2.5], "hidden must list"),
        (Network, [0, 1, 2], [3], "y must have shape"),
        (Network, [0, np.nan], [3], "NaN"),
        (Classifier, [-1, 1], [3], "numbered 0, 1, 2"),
        (Classifier, [0, 0.5], [3], "numbered 0, 1, 2"),
    ],
)
def test_network_rejects_invalid_arguments(kind, y, hidden, message):
    with pytest.raises(ValueError, match=message):
        kind(np.eye(2), y, hidden)


def test_cross_entropy_does_not_overflow():
    network = Classifier(np.eye(2), [0, 1], hidden=[])
    assert network.loss(np.array([0, 2000.0, 0, 2000])) == 1000


def test_recording_keys_differ_between_networks():
    network, held_out = digits_networks()
    others = [digits_networks([24])[0], digits_networks([24, 25])[0], HeldOut(network, network)]
    models = [network, held_out, HeldOut(network, held_out), *others]
    assert len({tuple(make_recording_key("run", model).numbers) for model in models}) == len(models)


def test_last_values_omits_incomplete_runs_and_preserves_metadata(capsys):
    x = np.arange(2)
    traces = [
        Trace("a", x, np.array([5, 3]), band=np.array([[5, 2], [5, 4]]), failing_answers=("muon",)),
        Trace("b", x, np.array([5, 1e20]), diverged=True),
        Trace("c", np.empty(0), np.empty(0), note="It fails."),
        Trace("d", x, np.array([5, 1]), band=np.array([[5, 0], [5, 2]]), recorded=True),
    ]
    sweep = last_values("all", [0.1, 0.2, 0.3, 0.4], traces)
    assert [sweep.x.tolist(), sweep.y.tolist()] == [[0.1, 0.4], [3, 1]]
    assert capsys.readouterr().out == "all diverged at 0.2, which its curve leaves out.\n"
    assert sweep.band.tolist() == [[2, 0], [4, 2]]
    assert (sweep.recorded, sweep.note, sweep.failing_answers) == (True, "It fails.", ("muon",))
    with pytest.raises(ValueError, match="one number for each of the 4 runs"):
        last_values("all", [0.1], traces)
