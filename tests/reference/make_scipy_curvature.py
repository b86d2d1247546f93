"""Writes scipy_curvature.json: the results of SciPy's BFGS, L-BFGS-B and Newton on a small problem.

python tests/reference/make_scipy_curvature.py
"""

import json
from pathlib import Path

import numpy as np
import scipy
from scipy.optimize import LbfgsInvHessProduct, minimize

from gdlab_helpers.hinge import ModelSmoothHinge

N_UPDATES, MEMORY, STRENGTH = 9, 3, 0.02
rng = np.random.default_rng(2027)
X, y = rng.normal(size=(14, 5)).round(3), rng.choice([-1.0, 1.0], 14)
w0 = rng.normal(size=5).round(3)
model = ModelSmoothHinge(X, y, STRENGTH)


def run_scipy(method, **options):
    """Return the iterates of `method`, starting with w0, and SciPy's result."""
    iterates = [w0]
    result = minimize(
        model.loss,
        w0,
        jac=model.grad,
        method=method,
        callback=lambda w: iterates.append(w.copy()),
        options={"maxiter": N_UPDATES, "gtol": 0, **options},
    )
    return np.array(iterates), result


bfgs_iterates, bfgs = run_scipy("BFGS")
lbfgs_iterates, _ = run_scipy("L-BFGS-B", maxcor=MEMORY, ftol=0)
gradients = np.array([model.grad(w) for w in lbfgs_iterates])
inverse_hessian = LbfgsInvHessProduct(np.diff(lbfgs_iterates, axis=0), np.diff(gradients, axis=0))
newton = minimize(
    model.loss, w0, jac=model.grad, hess=model.hessian, method="trust-exact", tol=1e-12
)

reference = {
    "scipy": scipy.__version__,
    "problem": {"X": X, "y": y, "strength": STRENGTH},
    "bfgs": {"iterates": bfgs_iterates, "inverse_hessian": bfgs.hess_inv},
    "lbfgs": {
        "iterates": lbfgs_iterates,
        "memory": MEMORY,
        "product": inverse_hessian @ gradients[0],
    },
    "optimum": {"w": newton.x, "value": newton.fun},
}
text = json.dumps(reference, default=np.ndarray.tolist)
Path(__file__).with_name("scipy_curvature.json").write_text(text + "\n")
