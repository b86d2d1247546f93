"""Panels, curves and number formats that several explorers use."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..inspection import Inspector
from ..methods import Method
from ..models import ModelLinReg
from ..style import SKY, THEORY
from ..widgets.controls import make_selector
from ..widgets.scene import Box, Panel, Scene, Timeline, join_lines

START_TARGET = "starting point"
LEFT_BOX, RIGHT_BOX = (54, 28, 340, 240), (466, 28, 240, 240)
LEFT_HALF, RIGHT_HALF = (54, 28, 290, 240), (416, 28, 290, 240)  # Two boxes of equal size.
_UNIT_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 65)).view(float).reshape(-1, 2)
_KAPPAS = 1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 200

make_kappa_selector = partial(make_selector, "condition κ", values=_KAPPAS)


def compute_ellipse(matrix: np.ndarray) -> np.ndarray:
    """Return points on the ellipse w · `matrix` · w = 1."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return _UNIT_CIRCLE / np.sqrt(eigenvalues) @ eigenvectors.T


def add_plane_panel(
    scene: Scene, box: Box, title: str, symbol: str, radius: float, centre: ArrayLike = (0, 0)
) -> Panel:
    """Add a panel with equal scales on both axes.

    Args:
        symbol: the variable in the axis labels.
        radius: half of the panel's width, in data units.
    """
    (x, y), y_radius = np.asarray(centre), radius * box[3] / box[2]
    labels = title, f"{symbol}₁", f"{symbol}₂"
    return Panel(scene, box, (x - radius, x + radius), (y - y_radius, y + y_radius), labels)


def add_contour_panel(scene: Scene, model: ModelLinReg, box: Box = LEFT_BOX) -> Panel:
    """Add a panel with the contours of `model`, whose minimum must be at the origin."""
    panel = add_plane_panel(scene, box, "Path (click to set the start)", "w", 2.5)
    ellipse = compute_ellipse(model.hessian(np.zeros(2)))
    contours = [radius * ellipse for radius in (0.12, 0.28, 0.5, 0.8, 1.15, 1.55, 2)]
    for contour in contours:
        panel.draw_path(contour, SKY, kind="area", opacity=0.07)
    panel.draw_path(join_lines(contours), SKY, width=0.7, opacity=0.6)
    return panel


def add_gap_panel(
    scene: Scene, timeline: Timeline, box: Box = RIGHT_BOX, top: float = 1e3
) -> Panel:
    """Add a panel of f(w) − f* up to `top` over `timeline`, and set the scene's timeline."""
    scene.timeline = timeline
    xlim = 0, round(timeline.tick_count * timeline.units_per_tick)
    return Panel(scene, box, xlim, (top / 1e13, top), ("Gap", timeline.unit, "f(w) − f*"), log=True)


def annotate_endpoints(panel: Panel, start: np.ndarray, show_origin: bool = True) -> None:
    """Label `start` and make it clickable. With `show_origin`, label the origin as w*."""
    if show_origin:
        panel.annotate_point((0, 0), "w*", "minimum", below=True)
    panel.annotate_point(start, "start", "start")
    panel.accept_clicks(START_TARGET, start)


def find_record_indices(run: Inspector, timeline: Timeline) -> np.ndarray:
    """Return the index of the latest record of `run` at each tick of `timeline`."""
    times = timeline.units_per_tick * np.arange(timeline.tick_count + 1)
    if run.diverged:
        times = times[times < run.passes[-1] + timeline.units_per_tick - 1e-9]
    return np.searchsorted(run.passes, times + 1e-9) - 1


def draw_run(
    scene: Scene,
    run: Inspector | None,
    method: Method,
    row: int = 0,
    optimal_value: float | None = 0,
    is_diverging: bool = False,
    min_gap: float = 0,
    stop_reason: str = "",
) -> None:
    """Draw the iterates of `run` in the first panel of `scene`, and their gaps in the second.

    There is one point per tick, so the curve is flat during an update that costs several ticks.

    Args:
        run: the recorded run. If None, only the legend entry is drawn.
        method: supplies the label and the colour.
        row: the line of the legend entry and of the annotation.
        optimal_value: f*. If None, f(w) is plotted in place of the gap.
        is_diverging: whether `run` is known to diverge, although the inspector did not stop it.
        min_gap: a smaller gap is rounding error, and its digits are not printed.
        stop_reason: replaces "diverges" in the annotation of a stopped run.
    """
    (path_panel, gap_panel), colour, label = scene.panels[:2], method.style.colour, method.label
    if run is not None and scene.timeline:
        indices = find_record_indices(run, scene.timeline)
        points, values = np.array(run.iterates)[indices], np.array(run.objectives)[indices]
        if optimal_value is not None:
            values = (values - optimal_value).clip(min=0)
        times = scene.timeline.units_per_tick * np.arange(len(indices))
        path_panel.draw_path(points, colour, width=1.3, name=f"path {label}", animated=True)
        path_panel.draw_path(points, colour, kind="dots", width=4, animated=True)
        gap_panel.plot_xy(times, values, colour, name=f"gap {label}", animated=True)
        (x, y), (left, right), (bottom, top) = points[-1], path_panel.xlim, path_panel.ylim
        if run.diverged or is_diverging:
            path_panel.add_annotation(f"{label} {stop_reason or 'diverges'}", colour, row)
        elif not (left <= x <= right and bottom <= y <= top):
            path_panel.add_annotation(f"{label} ends outside the picture", colour, row)
        if run.diverged:
            label += f": stopped at {scene.timeline.unit} {run.passes[-1]:.3g}"
        elif optimal_value is None:
            label += f": f = {values[-1]:.4g} at the end"
        else:
            gap = f"below {min_gap:g}" if values[-1] < min_gap else f"{values[-1]:.2g}"
            label += f": {gap} at the end"
    scene.add_legend(LEFT_BOX[0], scene.height - 46 + 18 * row, label, colour)


def draw_theory(panel: Panel, initial_gap: float, factor: float, setting: str, suffix: str) -> None:
    """Plot `initial_gap` × `factor`^k, with a legend that names `setting` and ends in `suffix`."""
    k = np.arange(panel.xlim[1] + 1)
    panel.plot_xy(k, initial_gap * factor**k, dash=THEORY, name="theory")
    label = f"theory, at {setting}: gap × {format_factor(factor)} per iteration{suffix}"
    panel.scene.add_legend(LEFT_BOX[0], panel.scene.height - 28, label, dash=THEORY)


def format_factor(factor: float) -> str:
    """Format `factor` with three decimals, or more if it would otherwise round to 0 or 1."""
    if 1e-12 < factor < 0.0005:
        return f"{factor:.1g}"
    return f"{factor:.5f}" if 1e-9 < abs(factor - 1) < 0.0005 else f"{factor:.3f}"
