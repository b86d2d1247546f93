"""Writes torch_networks.json: PyTorch's results for part 9's exercises, on small networks.

pip install torch numpy && python tests/reference/make_torch_networks.py
"""

import json
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch.optim import lr_scheduler

torch.set_default_dtype(torch.float64)
rng = np.random.default_rng(2027)
HIDDEN, STRENGTH, PEAK, N_WARMUP, N_UPDATES = [5, 2], 0.05, 0.3, 3, 8
X = rng.normal(size=(9, 4)).round(3)
TARGETS = {"Network": rng.normal(size=9).round(3), "Classifier": np.arange(9) % 3}
INITIAL_WEIGHTS = {
    kind: [rng.normal(size=shape).round(3) for shape in pairwise([4, *HIDDEN, n_outputs])]
    for kind, n_outputs in [("Network", 1), ("Classifier", 3)]
}


def compute_loss(kind, layers):
    values, y = torch.tensor(X), torch.tensor(TARGETS[kind])
    for layer in layers[:-1]:
        values = torch.tanh(values @ layer)
    scores = values @ layers[-1]
    ridge = STRENGTH / 2 * sum(layer.square().sum() for layer in layers)
    if kind == "Classifier":
        return torch.nn.functional.cross_entropy(scores, y) + ridge
    return torch.nn.functional.mse_loss(scores[:, 0], y) / 2 + ridge


def flatten_layers(layers):
    return torch.cat([layer.detach().ravel() for layer in layers]).tolist()


def make_initial_layers(kind):
    return [torch.tensor(layer, requires_grad=True) for layer in INITIAL_WEIGHTS[kind]]


def compute_derivatives(kind):
    layers = make_initial_layers(kind)
    blocks = torch.autograd.functional.hessian(
        lambda *weights: compute_loss(kind, weights), tuple(layers)
    )
    rows = [
        torch.cat([block.reshape(layer.numel(), -1) for block in row], dim=1)
        for layer, row in zip(layers, blocks)
    ]
    return {
        "y": TARGETS[kind].tolist(),
        "w0": flatten_layers(layers),
        "loss": compute_loss(kind, layers).item(),
        "grad": flatten_layers(torch.autograd.grad(compute_loss(kind, layers), layers)),
        "eigenvalues": torch.linalg.eigvalsh(torch.cat(rows)).tolist(),
    }


def train_classifier(make_optimizer, limit=None):
    """Train the classifier with warm-up and cosine decay. Return its step sizes and iterates."""
    layers = make_initial_layers("Classifier")
    optimizer = make_optimizer(layers)
    phases = [
        lr_scheduler.LinearLR(optimizer, 1 / N_WARMUP, total_iters=N_WARMUP - 1),
        lr_scheduler.CosineAnnealingLR(optimizer, N_UPDATES - N_WARMUP),
    ]
    schedule = lr_scheduler.SequentialLR(optimizer, phases, [N_WARMUP])
    result = {"steps": [], "lengths": [], "iterates": []}
    for _ in range(N_UPDATES):
        optimizer.zero_grad()
        compute_loss("Classifier", layers).backward()
        if limit:
            result["lengths"].append(torch.nn.utils.clip_grad_norm_(layers, limit).item())
        result["steps"].append(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
        result["iterates"].append(flatten_layers(layers))
    return result


def make_muon(layers):
    return torch.optim.Muon(layers, PEAK, weight_decay=0, momentum=0.8, nesterov=False)


runs = {
    "clipped_sgd": train_classifier(lambda layers: torch.optim.SGD(layers, PEAK), limit=0.55),
    "adamw": train_classifier(
        lambda layers: torch.optim.AdamW(layers, PEAK, (0.75, 0.92), 0.01, 0.4)
    ),
    "muon": train_classifier(make_muon),
}
# PyTorch's Muon orthogonalises in bfloat16. Disabling that cast permits a tighter tolerance.
with patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
    runs["muon in 64 bits"] = train_classifier(make_muon)

reference = {
    "versions": {"torch": torch.__version__},
    "problem": {"X": X.tolist(), "hidden": HIDDEN, "strength": STRENGTH},
    "schedule": {"peak": PEAK, "n_warmup": N_WARMUP, "n_updates": N_UPDATES},
    "networks": {kind: compute_derivatives(kind) for kind in TARGETS},
    "runs": runs,
}
Path(__file__).with_name("torch_networks.json").write_text(json.dumps(reference) + "\n")
