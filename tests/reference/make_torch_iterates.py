"""Writes torch_iterates.json: PyTorch's iterates and scikit-learn's optimum on a small problem.

pip install torch scikit-learn && python tests/reference/make_torch_iterates.py
"""

import json
from pathlib import Path

import numpy as np
import sklearn
import torch
from sklearn.linear_model import LogisticRegression

N_STEPS, STRENGTH = 10, 0.2
rng = np.random.default_rng(2027)
X, y, w0 = rng.normal(size=(9, 3)).round(3), rng.choice([-1.0, 1.0], 9), [0.8, -1.1, 0.4]

ADAM = {"step": 0.2, "beta1": 0.75, "beta2": 0.92, "epsilon": 0.01}
TORCH_ADAM = {"lr": 0.2, "betas": (0.75, 0.92), "eps": 0.01}
RUNS = [
    ("gd", {"step": 0.4}, "SGD", {"lr": 0.4}),
    ("heavy_ball", {"step": 0.4, "momentum": 0.6}, "SGD", {"lr": 0.4, "momentum": 0.6}),
    (
        "agd",
        {"step": 0.4, "momenta": [0.6] * N_STEPS},
        "SGD",
        {"lr": 0.4, "momentum": 0.6, "nesterov": True},
    ),
    ("adagrad", {"step": 0.2, "epsilon": 0.01}, "Adagrad", {"lr": 0.2, "eps": 0.01}),
    (
        "rmsprop",
        {"step": 0.2, "rho": 0.8, "epsilon": 0.01},
        "RMSprop",
        {"lr": 0.2, "alpha": 0.8, "eps": 0.01},
    ),
    ("adadelta", {"rho": 0.8, "epsilon": 0.01}, "Adadelta", {"lr": 1, "rho": 0.8, "eps": 0.01}),
    ("adam", ADAM, "Adam", TORCH_ADAM),
    ("adamax", ADAM, "Adamax", TORCH_ADAM),
]


def generate_iterates(name, options):
    w = torch.tensor(w0, dtype=torch.float64, requires_grad=True)
    optimizer = getattr(torch.optim, name)([w], **options)
    for _ in range(N_STEPS):
        optimizer.zero_grad()
        margins = torch.tensor(y) * (torch.tensor(X) @ w)
        (STRENGTH / 2 * w @ w - torch.nn.functional.logsigmoid(margins).mean()).backward()
        optimizer.step()
        point = w.detach()
        if options.get("nesterov"):
            # PyTorch stores the look-ahead point, which is the iterate plus one momentum step.
            velocity = optimizer.state[w]["momentum_buffer"]
            point = point + options["lr"] * options["momentum"] * velocity
        yield point.tolist()


fit = LogisticRegression(
    C=1 / (len(y) * STRENGTH), fit_intercept=False, solver="newton-cholesky", tol=1e-14
).fit(X, y)
reference = {
    "versions": {"torch": torch.__version__, "scikit-learn": sklearn.__version__},
    "problem": {"X": X.tolist(), "y": y.tolist(), "strength": STRENGTH, "w0": w0},
    "optimum": {"w": fit.coef_[0].tolist()},
    "runs": {
        solver: {
            "solver": solver,
            "parameters": parameters,
            "iterates": list(generate_iterates(name, options)),
        }
        for solver, parameters, name, options in RUNS
    },
}
Path(__file__).with_name("torch_iterates.json").write_text(json.dumps(reference) + "\n")
