"""Simulated data: the effect of correlation and noise on the samples and on the spectrum."""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from ..simulation import simu_linreg
from ..style import BLUE, GREEN, ORANGE
from ..widgets import AnswerRunner, ControlValues, Explorer, Panel, Scene, SceneText
from ..widgets.controls import make_slider
from ..widgets.scene import join_lines
from .plotting import add_plane_panel, compute_ellipse

_FEATURE_COUNT = 50


def explore_data() -> Explorer:
    """Plot two correlated features, their targets, and the covariance spectrum of 50 features."""
    controls = {
        "corr": make_slider("correlation", 0.5, -0.95, 0.95, 0.05),
        "noise": make_slider("noise (std)", 0.5, 0, 3, 0.1),
    }
    return Explorer("Simulated data", _draw_scene, controls, start=(2, -1))


def _draw_scene(values: ControlValues, runner: AnswerRunner) -> Scene:
    scene, weights, corr = Scene(290), values.start, values.corr
    X, y = simu_linreg(weights, 300, corr, values.noise, rng=0)
    features = add_plane_panel(scene, (54, 28, 180, 180), "Features (click to set w)", "x", 3.5)
    targets = Panel(scene, (294, 28, 170, 180), (-7, 7), (-9, 9), ("Targets", "x · w", "y"))
    style = {"kind": "dots", "width": 4, "opacity": 0.7}
    for mask, colour, label, x in (y > 0, BLUE, "y > 0", 54), (y <= 0, ORANGE, "y ≤ 0", 120):
        features.draw_path(X[mask], colour, name=f"features {label}", **style)
        targets.plot_xy(X[mask] @ weights, y[mask], colour, name=f"targets {label}", **style)
        scene.add(SceneText(x, 262, f"● {label}", colour=colour))
    ellipse = compute_ellipse(np.linalg.inv([[1, corr], [corr, 1]]))
    features.draw_path(2 * ellipse, width=1, opacity=0.7)
    features.draw_path([(0, 0), weights], width=2)
    features.annotate_point(weights, "w", "weights")
    features.accept_clicks("true weights", weights)

    labels, eigenvalues = ("Eigenvalues of Σ", "rank", "eigenvalue"), _compute_spectrum(corr)
    spectrum = Panel(
        scene, (530, 28, 176, 180), (0, _FEATURE_COUNT + 1), (1e-2, 1e2), labels, log=True
    )
    bars = [[(rank, 1e-2), (rank, value)] for rank, value in enumerate(eigenvalues, 1)]
    spectrum.draw_path(join_lines(bars), GREEN, width=2.4, name="spectrum")
    label = (
        f"{_FEATURE_COUNT} features: eigenvalues from {eigenvalues[-1]:.3g} to {eigenvalues[0]:.3g}"
    )
    scene.add(SceneText(706, 262, label, "end"))
    name = "condition_number"
    kappa = runner.call_with_answer(scene.notes, name, lambda f: float(f(corr, _FEATURE_COUNT)))
    if kappa is not None:
        scene.add(
            SceneText(706, 280, f"your {name}({corr:.2f}, {_FEATURE_COUNT}) = {kappa:.4g}", "end")
        )
    return scene


def _compute_spectrum(corr: float) -> np.ndarray:
    """Return the covariance's eigenvalues in descending order, from its tridiagonal inverse."""
    diagonal = np.r_[1, np.full(_FEATURE_COUNT - 2, 1 + corr**2), 1]
    return (1 - corr**2) / eigvalsh_tridiagonal(diagonal, np.full(_FEATURE_COUNT - 1, -corr))
