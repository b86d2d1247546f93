"""Verifies the claims of part 9's text and model answers, by running its experiment cells.

A band is the range over several seeds, so a claim about both of its edges holds for every seed.
"""

from functools import partial

import numpy as np
import pytest
from experiments import SEEDS, SLOW_SEEDS, is_decreasing, open_experiments
from pytest import approx

from gdlab_helpers import MiniBatch, digits_networks, wave_network

NOTEBOOK_NAME = "09_networks"
CHANCE_LEVEL_LOSS = np.log(10)


@pytest.fixture
def runner(advanced_source):
    with open_experiments(advanced_source, NOTEBOOK_NAME, 0) as experiment_runner:
        yield experiment_runner


def get_final_range(trace):
    """Return the minimum and the maximum final value of `trace` over the seeds."""
    return trace.band[:, -1]


def test_finite_difference_error_has_minimum_only_for_correct_gradient(runner):
    namespace = runner("plot-differences")
    assert (namespace.net.n_samples, namespace.held_out.n_samples) == (768, 1029)
    assert namespace.net.loss(np.zeros(namespace.net.n_features)) == approx(CHANCE_LEVEL_LOSS)
    for seed in SEEDS:
        network = namespace.net.subset(slice(200 * seed, 200 * seed + 200))
        network.start = lambda number, seed=seed: namespace.net.start(number + 2 * seed)
        correct, wrong = (
            namespace.mismatch(namespace.shifts, network, factor) for factor in (1, 1.01)
        )
        assert correct.min() < 1e-8 and min(correct[0], correct[-3:].max()) > 100 * correct.min()
        assert correct[4] / correct[6] == approx(100, rel=0.05)
        assert wrong[6:-2] == approx(0.01, rel=0.05)
    assert namespace.curves[0].y.min() < 1e-8


@pytest.mark.parametrize("seed", SLOW_SEEDS)
def test_clipping_stabilises_large_step_and_low_threshold_is_slow(advanced_source, seed):
    with open_experiments(advanced_source, NOTEBOOK_NAME, seed) as experiment_runner:
        unclipped, clipped, low = experiment_runner("enter-sgd", "plot-clipping").traces
    assert get_final_range(unclipped).min() > 3 * CHANCE_LEVEL_LOSS
    assert clipped.y[-1] < 0.15 and get_final_range(clipped).max() < get_final_range(low).min()
    assert is_decreasing(low.band[1]) and unclipped.x[-1] == 10


@pytest.mark.parametrize("seed", SEEDS)
def test_loss_scale_affects_ridge_but_not_weight_decay(advanced_source, seed):
    with open_experiments(advanced_source, NOTEBOOK_NAME, seed) as experiment_runner:
        neither, ridge, decay = (curve.y for curve in experiment_runner("plot-decay").curves)
    assert decay == approx(decay[0], rel=1e-4) and decay[0] < 0.9 * neither[0]
    assert is_decreasing(-ridge) and ridge[0] < 0.02 * neither[0]
    assert ridge[-1] == approx(neither[-1], rel=0.05)


@pytest.mark.parametrize("seed", SLOW_SEEDS)
def test_warmup_tolerates_larger_step_without_improving_best_loss(advanced_source, seed):
    with open_experiments(advanced_source, NOTEBOOK_NAME, seed) as experiment_runner:
        namespace = experiment_runner("enter-adamw", "plot-schedules")
        constant, cosine, with_warmup = namespace.traces
        tuned = [
            namespace.run(
                "AdamW", namespace.net, 10, steps=steps, batch_size=64, n_seeds=3, per_pass=0.1
            )
            for steps in (
                np.full(120, 0.03),
                namespace.schedule(0.03, 0),
                namespace.schedule(0.03, 30),
            )
        ]
    assert min(constant.y[-1], cosine.y[-1]) > 2 * with_warmup.y[-1]
    assert get_final_range(with_warmup).max() < get_final_range(cosine).min()
    final_losses = [trace.y[-1] for trace in tuned]
    assert final_losses[0] < 1.2 * min(final_losses) and max(final_losses) < with_warmup.y[-1] / 3


@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_are_ill_conditioned_and_grow_with_large_step(runner, seed):
    network, _ = digits_networks()
    w0, batches = network.start(seed), MiniBatch(network, 64, rng=seed)
    for gradient in network.split(batches.grad(w0))[:-1]:
        values = np.linalg.svd(gradient, compute_uv=False)
        assert values[0] > 10 * np.median(values)
    iterates = runner.namespace["clipped_sgd"](batches, w0, np.full(30, 2.0), 1e9)
    gradient_norms = [np.linalg.norm(network.grad(w)) for w in (w0, *iterates)]
    assert max(gradient_norms) > 2 * gradient_norms[0]


def test_newton_schulz_maps_singular_values_near_one_in_five_iterations(runner, advanced_source):
    namespace = runner("plot-newton-schulz")
    classical, muons = namespace.curves
    assert [classical.y[0], muons.y[0]] / namespace.values[0] == approx([7.6, 485], rel=0.002)
    iterate = partial(advanced_source.solutions["newton_schulz"], a=3.4445, b=-4.775, c=2.0315)
    for value in np.geomspace(0.002, 1, 1000):
        matrix = np.diag([value, np.sqrt(1 - value**2)])
        assert 0.68 < iterate(matrix, n_iterations=5)[0, 0] < 1.21


@pytest.mark.parametrize("seed", SEEDS)
def test_classical_newton_schulz_converges_to_polar_factor(advanced_source, seed):
    matrix = np.random.default_rng(seed).standard_normal((6, 4))
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    actual = advanced_source.solutions["newton_schulz"](matrix, 1.5, -0.5, 0, 40)
    assert actual == approx(left @ right, abs=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
def test_rotation_affects_adamw_but_not_muon(advanced_source, seed, monkeypatch):
    new_generator = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda _=None: new_generator(seed))
    with open_experiments(advanced_source, NOTEBOOK_NAME, seed) as experiment_runner:
        namespace = experiment_runner("enter-adamw", "enter-muon", "plot-rotation")
    (adam, muon), (adam_rotated, muon_rotated) = namespace.results
    assert adam.y[-1] < 1e-3 * muon.y[-1] and adam_rotated.y[-1] > 1e5 * adam.y[-1]
    assert muon_rotated.y[:30] == approx(muon.y[:30], rel=1e-6)
    assert muon_rotated.y[-1] < adam_rotated.y[-1] / 3


def test_rotation_experiment_uses_best_step_sizes(runner):
    namespace = runner("enter-adamw", "enter-muon", "plot-rotation")
    tuned_methods = ("AdamW", 0.3, {}), ("Muon", 0.1, {"orthogonalise": namespace.one_matrix})
    for (method, peak, settings), trace in zip(tuned_methods, namespace.traces):
        for other in peak / 3, peak * 3:
            steps = namespace.schedule(other, 0, 200)
            assert (
                namespace.run(method, namespace.layer, 200, steps=steps, **settings).y[-1]
                > trace.y[-1]
            )


@pytest.mark.parametrize("seed", SEEDS)
def test_sharpness_converges_to_edge_of_stability(runner, advanced_source, seed):
    namespace, wave = runner("plot-edge"), wave_network()
    w0, updates = wave.start(seed), np.arange(0, 601, 50)
    with runner.use_solutions():
        at_small_step, at_medium_step, at_large_step = (
            namespace.sharpnesses(updates, wave, w0, s) for s in (0.1, 0.25, 0.3)
        )
        iterates = namespace.descent(np.arange(601), wave, w0, 0.25)
        spectra = np.array([np.linalg.eigvalsh(wave.hessian(iterates[k])) for k in updates])
        initial_sharpness = spectra[0, -1]
        limit = advanced_source.solutions["sharpness"](wave, iterates[-1], np.ones(len(w0)), 100)
        at_initial_safe_step = namespace.sharpnesses(updates[-1:], wave, w0, 1 / initial_sharpness)
    assert (
        initial_sharpness == approx(3, abs=0.5)
        and 8.5 < at_small_step[-1] < 20
        and max(at_medium_step) > 8.5
    )
    assert at_medium_step[-3:] == approx([8] * 3, rel=0.05) and at_large_step[-3:] == approx(
        [2 / 0.3] * 3, rel=0.05
    )
    assert at_initial_safe_step[-1] == approx(2 * initial_sharpness, rel=0.15)
    assert (spectra[:, -1] > -spectra[:, 0]).all() and limit == approx(spectra[-1, -1], rel=1e-6)
    if seed == 0:  # The figure and the explorer use this w0, with only 20 power iterations.
        errors = np.abs(at_medium_step / spectra[:, -1] - 1)
        assert errors.max() < 0.07 and np.median(errors) < 1e-3

    losses = np.array([wave.loss(w) for w in iterates])
    first_increase = np.argmax(np.diff(losses) > 0)
    assert first_increase >= updates[np.argmax(spectra[:, -1] > 8) - 1] and first_increase > 50
    if seed == 0:  # The loss keeps decreasing for dozens of updates above the stability threshold.
        with runner.use_solutions():
            assert np.linalg.eigvalsh(wave.hessian(iterates[first_increase - 50]))[-1] > 8
        assert at_small_step[-1] / initial_sharpness == approx(4, abs=0.5)
    assert losses[first_increase:].max() > 2 * losses[first_increase]
    assert losses[-1] < losses[first_increase:].max() / 10 and losses[-1] < losses[0] / 100


@pytest.mark.parametrize("seed", SLOW_SEEDS)
def test_tuned_optimisers_rank_as_described(advanced_source, seed):
    with open_experiments(advanced_source, NOTEBOOK_NAME, seed) as experiment_runner:
        # The cells pass an explicit `seed` to `run`, so offset it by 10 times the test seed.
        original_run = experiment_runner.namespace["run"].func
        experiment_runner.namespace["run"] = lambda *a, seed=0, shift=10 * seed, **k: original_run(
            *a, seed=seed + shift, **k
        )
        namespace = experiment_runner(
            "enter-sgd", "enter-adamw", "enter-muon", "plot-tuning", "plot-race"
        )
    assert all(namespace.peaks[0] < peak < namespace.peaks[-1] for peak in namespace.best.values())
    tuning = {sweep.label: dict(zip(sweep.x, sweep.y)) for sweep in namespace.sweeps}
    assert tuning["Momentum"][0.03] / tuning["AdamW"][0.03] == approx(10, rel=0.3)
    assert namespace.best["Momentum"] == 0.3
    winners = [
        min(tuning, key=lambda name, peak=peak: tuning[name][peak]) for peak in (0.03, 0.1, 1)
    ]
    assert winners == ["AdamW", "Muon", "SGD"]
    assert tuning["AdamW"][0.03] < 2 * min(tuning["AdamW"].values())

    sgd, momentum, adamw, muon = (trace.y[-1] for trace in namespace.losses)
    assert 0.5 < momentum / adamw < 2 and sgd > 2 * max(momentum, adamw)
    assert muon < min(momentum, adamw) / 2.5
    medians = [trace.y[-1] for trace in namespace.errors]
    assert all(2.5 < error < 5.5 for error in medians) and max(medians) < 2 * min(medians)
    assert np.ptp(medians) < 2 * max(np.ptp(get_final_range(trace)) for trace in namespace.errors)
