"""Measures the inspector's overhead on an SGD loop (n = 1000, d = 50). Goal: under 20%."""

import time
from pathlib import Path

import numpy as np

from gdlab.course.source import AssignmentSource
from gdlab_helpers import ModelLinReg, inspector, simu_linreg, sparse_weights

PASS_COUNT, REPEAT_COUNT = 20, 25
sgd = AssignmentSource(Path(__file__).parent.parent / "source/gdlab").solutions["sgd"]
model = ModelLinReg(*simu_linreg(sparse_weights(), rng=0), 1e-3)
samples = np.random.default_rng(0).integers(model.n_samples, size=PASS_COUNT * model.n_samples)
steps = np.full(samples.size, 1 / (4 * model.lip_max()))
w0 = np.zeros(model.n_features)


def run_plain_loop() -> None:
    w = w0
    for i, step in zip(samples, steps):
        w = w - step * model.grad_i(i, w)


def run_with_inspector() -> None:
    inspector(model, PASS_COUNT).run(sgd, w0, samples, steps)


min_seconds = dict.fromkeys([run_plain_loop, run_with_inspector], np.inf)
for _ in range(REPEAT_COUNT):
    for run in min_seconds:
        start = time.process_time()
        run()
        min_seconds[run] = min(min_seconds[run], time.process_time() - start)
for run, seconds in min_seconds.items():
    print(f"{run.__name__:20} {1e6 * seconds / samples.size:.2f} µs per update")
print(f"{'overhead':20} {min_seconds[run_with_inspector] / min_seconds[run_plain_loop] - 1:.1%}")
