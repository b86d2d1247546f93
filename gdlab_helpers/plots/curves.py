"""Draws curves in a panel, with their colours, theoretical bounds and fitted lines."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from math import dist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from ..runs import ROUNDING_ERROR, Curve, Trace, make_step_curve
from ..style import ADDED, COLOURS, RECORDED, THEORY
from .figures import add_caption, get_figure_state, panels, print_notes, set_plain_log_ticks
from .labels import CurveLabels

Bounds = Mapping[str, Callable[[np.ndarray], Any]]
_MAX_CURVES_PER_PANEL = 8  # More curves than this get a panel for each family.
_MIN_COLOUR_DISTANCE = 0.25  # Colours closer than this in RGB space count as the same.


def plot_curves(
    curves: Sequence[Curve],
    xlabel: str,
    ylabel: str,
    title: str = "",
    *,
    ax: Axes | None = None,
    log: str = "",
    bounds: Bounds | None = None,
    fit: tuple[float, float] | None = None,
) -> None:
    """Plot `curves`, each with its label at its end point.

    Args:
        curves: the results of `curve`, `run` or `compare`.
        xlabel: the label of the x axis.
        ylabel: the label of the y axis.
        title: the title of the new figure.
        ax: the axes to draw in, from `panels(...)`. By default, a new figure is created.
        log: the axes on a log scale: "x", "y" or "xy".
        bounds: maps a label to a function of x, which is drawn dotted in the colour of the curve
            with that label.
        fit: (a, b) fits a straight line to each curve for a ≤ x ≤ b, and displays its slope.
    """
    nonempty_curves = [curve for curve in curves if len(curve.x)]
    families = _group_by_family(nonempty_curves)
    if ax or len(nonempty_curves) <= _MAX_CURVES_PER_PANEL or len(families) == 1:
        ax = ax or panels(title)[0]
        _draw_panel(ax, nonempty_curves, xlabel, ylabel, log, bounds or {}, fit)
    else:
        all_labels = {curve.label for curve in nonempty_curves}
        for ax, family in zip(panels(*families, sharey=True), families.values()):
            other_labels = all_labels - {curve.label for curve in family}
            family_bounds = {
                label: bound for label, bound in (bounds or {}).items() if label not in other_labels
            }
            for curve in nonempty_curves:
                if curve.label in other_labels:
                    x, y, *_ = _compute_vertices(curve, log)
                    ax.plot(x, y, color="0.87", linewidth=0.8, zorder=1)
            _draw_panel(ax, family, xlabel, ylabel, log, family_bounds, fit)
        assert ax
        ax.figure.suptitle(title, y=1, fontsize=12)
        add_caption(ax, "Pale lines are the methods of the other panels.")
    print_notes(ax, curves)


def _group_by_family(curves: Sequence[Curve]) -> dict[str, list[Curve]]:
    families: dict[str, list[Curve]] = {}
    for curve in curves:
        families.setdefault(curve.style.family if curve.style else ADDED, []).append(curve)
    return families


def _draw_panel(
    ax: Axes,
    curves: Sequence[Curve],
    xlabel: str,
    ylabel: str,
    log: str,
    bounds: Bounds,
    fit: tuple[float, float] | None,
) -> None:
    spec = ax.get_subplotspec()
    if spec and not spec.is_first_col() and ax.figure.axes[0].get_ylabel() == ylabel:
        ylabel = ""
    ax.set(xlabel=xlabel, ylabel=ylabel, xmargin=0.015)
    for name in log:
        ax.set(**{f"{name}scale": "log"})
        set_plain_log_ticks(getattr(ax, f"{name}axis"))
    if not curves:
        return
    get_figure_state(ax).curves += [(ax, curve) for curve in curves]
    colours = _assign_colours(ax, curves)
    for curve, colour in zip(curves, colours):
        _draw_curve(ax, curve, colour, log, fit)
    colour_by_label = {curve.label: colour for curve, colour in zip(curves, colours)}
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    for label, bound in bounds.items():
        with np.errstate(all="ignore"):
            y = np.broadcast_to(bound(x), x.shape)
        (line,) = ax.plot(x, y, color=colour_by_label.get(label, "0.2"), dashes=THEORY, linewidth=2)
        bound_label = f"{label}: proven bound" if label in colour_by_label else label
        CurveLabels.get_or_create(ax).add(line, bound_label)
    if any(curve.band is not None and (curve.band != curve.y).any() for curve in curves):
        add_caption(ax, "A band spans the runs from several seeds, and its line is their median.")
    add_caption(ax)


def _assign_colours(ax: Axes, curves: Sequence[Curve]) -> list[str]:
    """Return a colour for each curve: its method's if unique in `ax`, else one from `COLOURS`."""
    used_colours = [
        str(line.get_color()) for line in ax.lines if not str(line.get_label()).startswith("_")
    ]
    preferred_colours = [curve.style.colour if curve.style else "" for curve in curves]
    colour_counts = Counter(preferred_colours + used_colours)
    colours = [colour if colour_counts[colour] == 1 else "" for colour in preferred_colours]
    get_figure_state(ax).method_colours.update(filter(None, colours))
    used_colours += get_figure_state(ax).method_colours
    # Reuse the colour that the same label has in another panel.
    colour_by_label = get_figure_state(ax).colour_by_label
    for index, curve in enumerate(curves):
        previous_colour = colour_by_label.get(curve.label)
        if not colours[index] and previous_colour and previous_colour not in used_colours:
            colours[index] = previous_colour
            used_colours.append(previous_colour)
    available_colours = [
        colour
        for colour in COLOURS
        if all(
            dist(to_rgb(colour), to_rgb(used_colour)) > _MIN_COLOUR_DISTANCE
            for used_colour in used_colours
        )
    ]
    colour_cycle = cycle(available_colours or COLOURS)
    for index, curve in enumerate(curves):
        if not colours[index]:
            colours[index] = colour_by_label[curve.label] = next(colour_cycle)
    return colours


def _compute_vertices(curve: Curve, log: str) -> np.ndarray:
    """Return the rows x and y to draw, followed by the band's two rows if `curve` has one."""
    rows = np.array([curve.x, curve.y, *(() if curve.band is None else curve.band)], float)
    if isinstance(curve, Trace):
        end = np.nan if curve.diverged else curve.budget
        rows = np.vstack(make_step_curve(rows[0], rows[1:], end, curve.spacing))
    if "x" in log:
        rows = rows[:, rows[0] > 0]
    return rows.clip(-1e30, 1e30)


def _draw_curve(
    ax: Axes, curve: Curve, colour: str, log: str, fit: tuple[float, float] | None
) -> None:
    x, y, *band = _compute_vertices(curve, log)
    dash = curve.style.dash if curve.style else ()
    if curve.recorded and not dash:
        dash = RECORDED
    # The end marker keeps a curve with a single point visible.
    end_marker: dict[str, Any] = {"marker": "o", "markersize": 3.5, "markevery": slice(-1, None)}
    (line,) = ax.plot(
        x, y, color=colour, linewidth=1.7, linestyle=(0, dash) if dash else "-", **end_marker
    )
    if band:
        ax.fill_between(x, *band, color=colour, alpha=0.18, linewidth=0)
    annotations = [curve.qualifier] if curve.qualifier else []
    if curve.diverged:
        annotations.append("diverged")
    elif fit:
        annotations += _draw_fit(ax, curve.x, curve.y, fit)
    CurveLabels.get_or_create(ax).add(line, curve.label, ", ".join(annotations))


def _draw_fit(ax: Axes, x: np.ndarray, y: np.ndarray, x_range: tuple[float, float]) -> list[str]:
    """Draw the least-squares line over `x_range`, and return the slope annotation, if any.

    The fit uses the scales of `ax`. On a log axis, the slope is in natural logarithms.
    """
    is_fitted = (x_range[0] <= x) & (x <= x_range[1]) & (y > 100 * ROUNDING_ERROR) & np.isfinite(y)
    if ax.get_xscale() == "log":
        is_fitted &= x > 0
    if is_fitted.sum() < 3:
        return []
    u, v = ax.transScale.transform(np.column_stack([x, y])[is_fitted]).T
    slope = np.polynomial.Polynomial.fit(u, v, 1).deriv()(0)
    # Three significant digits are visually exact. With more, an answer to `linear_rate` or
    # `loglog_slope` could read its result from the figure.
    rounded_slope = float(f"{slope:.3g}")
    ends = [(end, v.mean() + rounded_slope * (end - u.mean())) for end in u[[0, -1]]]
    line = ax.transScale.inverted().transform(ends)
    ax.plot(*line.T, color="0.1", linewidth=0.7, zorder=2.5)
    add_caption(ax, "Thin black lines are the fits that give the slopes.")
    x_unit, y_unit = (np.log(10) if s == "log" else 1 for s in (ax.get_xscale(), ax.get_yscale()))
    return [f"slope {slope * y_unit / x_unit:.2g}".replace("-", "−", 1)]
