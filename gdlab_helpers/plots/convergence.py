"""Convergence plots: losses or gaps against passes, with an automatic y-axis range and scale."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from ..runs import ROUNDING_ERROR, Curve, Trace, has_negative_gap
from .curves import plot_curves
from .figures import add_caption, format_tick, get_figure_state, set_plain_log_ticks

_PASSES_LABEL = "passes over the data"
_MAX_GROWTH_FACTOR = 1e4  # The y axis extends to at most this multiple of the initial value.


def plot_losses(traces: Sequence[Trace], title: str = "", *, ax: Axes | None = None) -> None:
    """Plot the objective against passes.

    Args:
        traces: the results of `run` or `compare`.
        title: the title of the new figure.
        ax: the axes to draw in, from `panels(...)`. By default, a new figure is created.
    """
    loss_curves = [_convert_to_losses(trace) for trace in traces]
    plot_curves(loss_curves, _PASSES_LABEL, "objective f(w)", title, ax=ax)
    if nonempty_traces := [trace for trace in traces if len(trace.x)]:
        min_objective = np.nanmin(
            [[trace.least, trace.objectives.min()] for trace in nonempty_traces]
        )
        height = max(trace.objectives[0] for trace in nonempty_traces) - min_objective
        if 0 < height < np.inf:
            (ax or plt.gca()).set_ylim(min_objective - 0.05 * height, min_objective + 1.15 * height)


def plot_gaps(
    traces: Sequence[Curve],
    title: str = "",
    *,
    ax: Axes | None = None,
    loglog: bool = False,
    xlabel: str = _PASSES_LABEL,
    **options: Any,
) -> None:
    """Plot the gap f(w) - f* on a log scale against passes, or the loss f(w) if f* is unknown.

    Args:
        traces: the results of `run` or `compare`.
        title: the title of the new figure.
        ax: the axes to draw in, from `panels(...)`. By default, a new figure is created.
        loglog: whether the passes are on a log scale too.
        xlabel: the label of the x axis.
        options: `bounds` and `fit`, as in `plot_curves`.
    """
    use_losses = any(map(has_unknown_optimum, traces))
    if use_losses:
        traces = [_convert_to_losses(trace) for trace in traces]
    ylabel = "loss f(w)" if use_losses else "gap f(w) − f*"
    plot_curves(traces, xlabel, ylabel, title, ax=ax, log="xy" if loglog else "y", **options)
    _configure_y_axis(ax or plt.gca(), use_losses)


def has_unknown_optimum(curve: Curve) -> bool:
    """Return whether `curve` is a non-empty trace whose f* is unknown."""
    return isinstance(curve, Trace) and len(curve.x) > 0 and not curve.has_gaps


def _configure_y_axis(ax: Axes, use_losses: bool) -> None:
    """Set the y scale and limits of `ax` from the curves in all panels that share its y axis."""
    shared_axes = ax.get_shared_y_axes().get_siblings(ax)
    curves = [curve for panel, curve in get_figure_state(ax).curves if panel in shared_axes]
    rows = [np.asarray(line.get_ydata(), float) for panel in shared_axes for line in panel.lines]
    rows += [edge for curve in curves if curve.band is not None for edge in curve.band]
    rows = [row[np.isfinite(row)] for row in rows if np.isfinite(row).any()]
    if not rows:
        return
    min_value = min(row.min() for row in rows)
    initial_value = max(abs(row[0]) for row in rows)
    # A run from the optimum starts at 0, which cannot serve as a reference magnitude.
    max_magnitude = _MAX_GROWTH_FACTOR * (
        initial_value if initial_value > 100 * ROUNDING_ERROR else 1
    )
    top = min(max(row.max() for row in rows), max_magnitude)
    has_negative_values = any(map(_is_negative, curves))
    if use_losses and (has_negative_values or top < 10 * min_value):
        ax.set_yscale("linear")
        min_value = max(min_value, -max_magnitude)
        margin = 0.05 * (top - min_value) or 1
        ax.set_ylim(min_value - margin, top + margin)
    elif has_negative_values:
        # On a log scale, a negative gap would look like convergence to the optimum.
        depth = min(-min_value, max_magnitude)
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(depth) - 1))
        ax.yaxis.set_major_formatter(format_tick)
        ax.set_ylim(-3 * depth, max(3 * top, depth))
        add_caption(ax, "A gap below 0 means that f* is not the least value of this objective.")
    else:
        ax.set_yscale("log")
        set_plain_log_ticks(ax.yaxis)
        bottom = max(min_value / 3, ROUNDING_ERROR)
        ax.set_ylim(bottom, max(3 * top, 30 * bottom))


def _convert_to_losses(curve: Curve) -> Curve:
    if not isinstance(curve, Trace) or not curve.has_gaps:
        return curve
    band = None if curve.band is None else curve.band + curve.least
    return replace(curve, y=curve.objectives, band=band, least=np.nan)


def _is_negative(curve: Curve) -> bool:
    """Return whether `curve` or its band is below 0 by more than rounding error."""
    offset = curve.least if isinstance(curve, Trace) and curve.has_gaps else 0
    values = curve.y if curve.band is None else curve.band
    return has_negative_gap(values, offset, curve.y[0] + offset)
