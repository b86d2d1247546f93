"""Tests of the inspector's cost accounting, recording and error messages."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import minimize

from gdlab_helpers import MiniBatch, ModelLinReg, inspector, simu_linreg
from gdlab_helpers.exceptions import SolverError
from gdlab_runtime.exceptions import TimeLimitError
from gdlab_runtime.execution.timeout import TimeLimit

N, D = 40, 5
MODEL = ModelLinReg(*simu_linreg(np.ones(D), N, rng=0), 0.1)
W0 = np.zeros(D)
SAMPLES = np.random.default_rng(0).integers(N, size=100 * N)


def test_inspector_counts_oracle_calls_in_passes(main_source):
    solutions = main_source.solutions

    def record_passes(name, *arguments, model=MODEL):
        return inspector(model, 6).run(solutions[name], W0, *arguments).passes

    assert record_passes("gd", 0.1) == record_passes("saga", SAMPLES, 0.01) == [0, 1, 2, 3, 4, 5, 6]
    assert record_passes("cgd", itertools.cycle(range(D))) == [0, 1, 2, 3, 4, 5, 6]
    assert record_passes("gd", 0.1, model=MiniBatch(MODEL, 8, rng=0)) == [0, 1, 2, 3, 4, 5, 6]
    # Each SVRG snapshot costs one pass, and the next update costs 2/n passes.
    assert record_passes("svrg", SAMPLES, 0.01, N) == pytest.approx([0, 1.05, 2, 3, 4.05, 5, 6])


def test_inspector_records_last_iterate_of_each_pass(main_source):
    steps = itertools.repeat(0.01)
    history = inspector(MODEL, 2).run(main_source.solutions["sgd"], W0, SAMPLES, steps)
    iterates = list(main_source.solutions["sgd"](MODEL, W0, SAMPLES[: 2 * N], steps))
    np.testing.assert_array_equal(history.iterates, [W0, iterates[N - 1], iterates[-1]])
    assert history.objectives == [MODEL.loss(w) for w in history.iterates]


def test_inspector_records_final_iterate_of_exhausted_solver(main_source):
    history = inspector(MODEL, 9, per_pass=2).run(
        main_source.solutions["sag"], W0, SAMPLES[:30], 0.01
    )
    assert history.passes == [0, 0.5, 0.75]


def test_inspector_copies_iterates_and_w0():
    def mutate_iterate(model, w):
        while True:
            w -= 0.1 * model.grad(w)
            yield w

    history = inspector(MODEL, 3).run(mutate_iterate, W0)
    assert len({tuple(w) for w in history.iterates}) == 4
    assert not W0.any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("step", [5, 1e300])
def test_inspector_stops_diverged_run_without_warnings(main_source, step, capsys):
    history = inspector(MODEL, 1000, verbose=True).run(main_source.solutions["gd"], W0, step)
    assert history.diverged and len(history.passes) < 20
    assert capsys.readouterr().out.splitlines()[-1].endswith("diverged")


def run_without_yield(model, w):
    while True:
        w = w - 0.1 * model.grad(w)


def run_infinite_line_search(model, w):
    step, gradient = 1.0, model.grad(w)
    while model.loss(w - step * gradient) > 0:
        step /= 2
    yield w - step * gradient


@pytest.mark.parametrize(
    ("solver", "expected_message"),
    [
        (run_without_yield, "no `yield` follows each update"),
        (run_infinite_line_search, "a line search, goes on too long"),
        (lambda model, w: w - model.grad(w), "should `yield`"),
        (lambda model, w: itertools.repeat(w), "without asking the model"),
        (lambda model, w: (model.grad(w)[:2] for _ in range(9)), r"shape \(5,\), not \(2,\)"),
    ],
)
def test_inspector_raises_solver_error_for_invalid_solver(solver, expected_message):
    with pytest.raises(SolverError, match=expected_message):
        inspector(MODEL, 5).run(solver, W0)


def test_inspector_works_as_scipy_callback():
    history = inspector(MODEL)
    fit = minimize(
        history.model.loss, W0, jac=history.model.grad, method="L-BFGS-B", callback=history
    )
    assert len(history.objectives) == fit.nit
    assert (history.passes[-1], history.objectives[-1]) == (fit.njev, fit.fun)


def test_inspector_memory_is_independent_of_updates_per_pass(main_source):
    def measure_peak_memory(n):
        model = ModelLinReg(*simu_linreg(np.ones(D), n, rng=0), 0.1)
        model.loss = lambda w: 0.0  # The real loss allocates n residuals for any solver.
        tracemalloc.start()
        samples, steps = (k % n for k in itertools.count()), itertools.repeat(0.01)
        inspector(model, 1).run(main_source.solutions["sgd"], W0, samples, steps)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(10_000) < measure_peak_memory(100) + 2000


def test_time_limit_interrupts_loop_that_catches_exceptions():
    with pytest.raises(TimeLimitError), TimeLimit(0.05):
        while True:
            try:
                sum(range(100))
            except Exception:
                continue
