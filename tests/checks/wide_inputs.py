"""Random inputs from the exercises' full domains, independent of the answer key's generators."""

import numpy as np

from gdlab_helpers.check_plugin.models import RobustRegression
from gdlab_helpers.models import LogisticBase

_CHOICES = {
    "largest_stable_step": ["gd", "heavy_ball", "agd"],
    "constant_step_outcome": ["sgd", "sgd_averaged", "sag", "saga", "svrg"],
    "schedule_rate": ["constant", "root", "tuned", "hasty"],
}


def sample_inputs(exercise, seed):
    """Return a random value for every parameter name in the course."""
    rng = np.random.default_rng(seed)
    n, d, length = rng.integers(2, 8, 3)
    scale = 10.0 ** rng.integers(-3, 4)

    def sample_levels():
        return scale * rng.integers(1, 6, length)  # Five distinct levels, so ties are likely.

    def make_model():
        if exercise.startswith("logistic"):
            return LogisticBase(rng.normal(size=(n, d)), rng.choice([-1, 1], n), 0.2)
        return RobustRegression(rng.normal(size=(n, d)), rng.normal(size=n), 0.2)

    option = rng.choice(_CHOICES.get(exercise, [""]))
    mu = scale * rng.random()
    return {
        "model": make_model(),
        "clients": [make_model() for _ in range(rng.integers(1, 4))],
        **{name: rng.normal(size=d) for name in ("w", "w0", "w_star", "t")},
        **{name: rng.uniform(0.2, 0.9) for name in ("momentum", "rho", "beta1", "beta2")},
        **{name: sample_levels() for name in ("gaps", "rival_gaps", "losses", "eigenvalues")},
        **{name: rng.integers(1, 5) for name in ("n_inner", "n_local", "patience", "n_updates")},
        "step": 0.3 if exercise == "restarted_agd" else rng.uniform(0.01, 0.05),
        "steps": rng.uniform(0, 0.1, 40),
        "momenta": rng.random(40),
        "idx_samples": rng.integers(n, size=40),
        "coordinates": rng.integers(d, size=40),
        "probabilities": rng.dirichlet(np.full(n, 9)),
        "iterates": list(rng.normal(size=(length, d))),
        "objectives": sample_levels() - 3 * scale,
        "passes": np.cumsum(rng.uniform(0.5, 2, length)),
        "scores": scale * rng.random((n, d)),
        "rows": rng.random(n),
        "columns": rng.random(d),
        "strength": rng.choice([0.001, 0.1]),
        "tolerance": scale * rng.integers(0, 4),
        "n_passes": rng.choice([1, 5, 20, 40]),
        "corrected": rng.random() < 0.5,
        "corr": rng.uniform(-0.9, 0.9),
        "optimum": scale * rng.normal(),
        "floor": scale * rng.random(),
        "epsilon": 0.01,
        "i": rng.integers(n),
        "j": rng.integers(d),
        "n_samples": n,
        "n_features": d,
        "mu": mu,
        "lip": mu * rng.uniform(2, 50),
        "kappa": rng.uniform(1, 50),
        "factor": rng.uniform(1, 50),
        "method": option,
        "schedule": option,
    }
