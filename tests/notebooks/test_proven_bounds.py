"""Verifies the course's convergence bounds on both models, with the global μ that they assume."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from experiments import SEEDS, open_experiments

from gdlab_helpers import make_problem, optimum

N, D, RUN_COUNT = 50, 5, 12


@pytest.fixture(params=[(kind, seed) for kind in ("linear", "logistic") for seed in SEEDS], ids=str)
def problem(main_source, request):
    kind, seed = request.param
    with open_experiments(main_source, "04_stochastic", seed):
        model = make_problem(kind, N, D, corr=0.5, strength=0.1, seed=seed)
    result, w0 = optimum(model), np.zeros(D)
    return SimpleNamespace(
        **main_source.solutions,
        model=model,
        w0=w0,
        L=model.lip(),
        L_max=model.lip_max(),
        mu=result.mu if kind == "linear" else model.strength,
        R2=result.w @ result.w,
        delta=model.loss(w0) - result.value,
        V=np.mean([np.sum(model.grad_i(i, result.w) ** 2) for i in range(N)]),
        gap=lambda w: model.loss(w) - result.value,
        distance=lambda w: np.sum((w - result.w) ** 2),
        rng=np.random.default_rng([seed, 7]),
    )


def assert_mean_satisfies_bound(bound, metric, start_solver, update_count, interval=1, run_count=1):
    k = np.arange(interval, update_count + 1, interval)
    runs = [
        [*map(metric, islice(start_solver(), interval - 1, update_count, interval))]
        for _ in range(run_count)
    ]
    assert np.all(np.mean(runs, axis=0) <= bound(k) + 1e-12)


def test_gd_satisfies_convergence_bound(problem):
    def compute_bound(k):
        return np.minimum(
            (1 - problem.mu / problem.L) ** k * problem.delta, problem.L * problem.R2 / (2 * k)
        )

    assert_mean_satisfies_bound(
        compute_bound,
        problem.gap,
        lambda: problem.gd(problem.model, problem.w0, 1 / problem.L),
        100,
    )


def test_agd_satisfies_convergence_bounds(problem):
    assert_mean_satisfies_bound(
        lambda k: 2 * problem.L * problem.R2 / (k + 1) ** 2,
        problem.gap,
        lambda: problem.agd(problem.model, problem.w0, 1 / problem.L, problem.convex_momenta()),
        100,
    )
    assert_mean_satisfies_bound(
        lambda k: (
            (1 - np.sqrt(problem.mu / problem.L)) ** k
            * (problem.delta + problem.mu * problem.R2 / 2)
        ),
        problem.gap,
        lambda: problem.agd(
            problem.model,
            problem.w0,
            1 / problem.L,
            [problem.strongly_convex_momentum(problem.L, problem.mu)] * 100,
        ),
        100,
    )


def test_random_cgd_satisfies_convergence_bound(problem):
    assert_mean_satisfies_bound(
        lambda k: (
            (1 - problem.mu / (D * problem.model.lip_coordinates().max())) ** k * problem.delta
        ),
        problem.gap,
        lambda: problem.cgd(problem.model, problem.w0, problem.rng.integers(D, size=30)),
        30,
        interval=10,
        run_count=50,
    )


def test_sgd_and_averaged_sgd_satisfy_convergence_bounds(problem):
    def run_sgd(step):
        return problem.sgd(
            problem.model, problem.w0, problem.rng.integers(N, size=500), np.full(500, step)
        )

    large_step, small_step = 1 / (2 * problem.L_max), 1 / (4 * problem.L_max)
    assert_mean_satisfies_bound(
        lambda k: (
            (1 - large_step * problem.mu) ** k * problem.R2
            + 2 * large_step * problem.V / problem.mu
        ),
        problem.distance,
        lambda: run_sgd(large_step),
        *(500, N, RUN_COUNT),
    )
    assert_mean_satisfies_bound(
        lambda k: problem.R2 / (small_step * k) + 2 * small_step * problem.V * (k + 1) / k,
        problem.gap,
        lambda: problem.average(run_sgd(small_step)),
        *(500, N, RUN_COUNT),
    )


def test_sag_and_saga_satisfy_convergence_bounds(problem):
    step = 1 / (16 * problem.L_max)
    initial_potential = problem.delta + 4 * problem.L_max * problem.R2 / N + step * problem.V
    assert_mean_satisfies_bound(
        lambda k: (1 - min(step * problem.mu, 1 / (8 * N))) ** k * initial_potential,
        problem.gap,
        lambda: problem.sag(problem.model, problem.w0, problem.rng.integers(N, size=500), step),
        *(500, N, RUN_COUNT),
    )
    step = 1 / (6 * problem.L_max)
    assert_mean_satisfies_bound(
        lambda k: (
            (1 - min(step * problem.mu, 1 / (2 * N))) ** k
            * (problem.R2 + 4 * N * step**2 * problem.V)
        ),
        problem.distance,
        lambda: problem.saga(problem.model, problem.w0, problem.rng.integers(N, size=500), step),
        *(500, N, RUN_COUNT),
    )


def test_svrg_satisfies_convergence_bound(problem):
    step = problem.mu / (8 * problem.L * problem.L_max)
    m = int(np.ceil(2 / (step * problem.mu)))
    assert_mean_satisfies_bound(
        lambda k: ((1 - step * problem.mu) ** m + 1 / 4) ** (k // m) * problem.R2,
        problem.distance,
        lambda: problem.svrg(
            problem.model, problem.w0, problem.rng.integers(N, size=2 * m), step, m
        ),
        *(2 * m, m, 2),
    )
