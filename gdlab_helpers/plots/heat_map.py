"""A heat map of the final values of a grid search over two hyperparameters."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

from ..runs import ROUNDING_ERROR, Trace
from .convergence import has_unknown_optimum
from .figures import format_scientific, panels, print_notes, set_plain_log_ticks


def plot_heat_map(grid: Sequence[Sequence[Trace]], title: str, **axes: Sequence[float]) -> None:
    """Plot the final gap of each run as a heat map, or the final loss if f* is unknown.

    Args:
        grid: a list of rows, each a list of results of `run`.
        title: the title of the figure.
        axes: two keywords, with the values of the rows and then of the columns: `beta1=[0, 0.9],
            step=[0.01, 0.1]`.
    """
    (ylabel, rows), (xlabel, columns) = axes.items()
    traces = [trace for row in grid for trace in row]
    use_losses = any(map(has_unknown_optimum, traces))
    gaps = np.array([[_get_final_value(trace, use_losses) for trace in row] for row in grid])
    qualifiers = ", ".join(dict.fromkeys(trace.qualifier for trace in traces if trace.qualifier))
    (ax,) = panels(f"{title} ({qualifiers})" if qualifiers else title)
    ax.grid(False)
    if np.isfinite(gaps).any():
        image = ax.imshow(gaps.clip(ROUNDING_ERROR), norm=LogNorm(), aspect="auto", origin="lower")
        colorbar = plt.colorbar(
            image, label="last loss f(w)" if use_losses else "last gap f(w) − f*"
        )
        set_plain_log_ticks(colorbar.ax.yaxis)
        normalized_values = np.asarray(image.norm(gaps.clip(ROUNDING_ERROR)))
        for (i, j), gap in np.ndenumerate(gaps):
            is_dark = np.isfinite(gap) and normalized_values[i, j] < 0.6
            text = f"{gap:.3g}" if use_losses else format_scientific(gap)
            if not np.isfinite(gap):
                text = "diverged" if np.isinf(gap) else ""
            ax.text(j, i, text, ha="center", va="center", color="white" if is_dark else "black")
    ax.set_xticks(range(len(columns)), [f"{value:g}" for value in columns])
    ax.set_yticks(range(len(rows)), [f"{value:g}" for value in rows])
    ax.set(xlabel=xlabel, ylabel=ylabel)
    print_notes(ax, traces)


def _get_final_value(trace: Trace, use_loss: bool) -> float:
    if use_loss and len(trace.x) and not trace.diverged:
        return float(trace.objectives[-1])
    return trace.final_gap
