"""Newton's method and L-BFGS: the baselines that the course's solvers are compared with."""

from collections.abc import Iterator

import numpy as np

from .protocols import Objective


def newton(model: Objective, w0: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the iterates of undamped Newton's method.

    An iteration costs d + 1 passes: d for the Hessian and 1 for the gradient.

    Args:
        model: the objective, with its `hessian`.
        w0: the initial point.
    """
    w = w0
    while True:
        w = w - np.linalg.lstsq(model.hessian(w), model.grad(w))[0]
        yield w


def lbfgs(model: Objective, w0: np.ndarray, max_passes: int) -> Iterator[np.ndarray]:
    """Yield the iterates of SciPy's L-BFGS-B.

    Each evaluation costs one pass, including those of the line search.

    Args:
        model: the objective.
        w0: the initial point.
        max_passes: the maximum number of evaluations.
    """
    from scipy.optimize import minimize

    # `minimize` cannot be suspended at an iterate, so it runs on the uncounted model, and its
    # evaluations are then replayed on `model`.
    uncounted_model = getattr(model, "counted_model", model)
    events: list[tuple[np.ndarray, bool]] = []

    def evaluate_loss_and_grad(w: np.ndarray) -> tuple[float, np.ndarray]:
        events.append((w.copy(), False))
        return uncounted_model.loss(w), uncounted_model.grad(w)

    minimize(
        evaluate_loss_and_grad,
        w0,
        jac=True,
        method="L-BFGS-B",
        callback=lambda w: events.append((w.copy(), True)),
        options={"ftol": 0, "gtol": 1e-12, "maxfun": max_passes},
    )
    for w, is_iterate in events:
        if is_iterate:
            yield w
        else:
            model.grad(w)
