"""Plots estimated weights against the true weights."""

from collections.abc import Sequence

import numpy as np

from ..runs import Curve
from ..style import COLOURS, RECORDED
from .figures import panels, print_notes
from .labels import FONT_SIZE


def plot_weights(estimates: Sequence[Curve], truth: np.ndarray) -> None:
    """Plot each estimate in its own panel, with the true weights and the relative error.

    Args:
        estimates: results of `curve`, with a weight for each feature.
        truth: the true weights. The nonzero ones must come first: the x axis compresses the rest.
    """
    axes = panels(*(estimate.label for estimate in estimates), sharey=True)
    axes[0].set_ylabel("weight")
    (support,) = np.nonzero(truth)
    support_end, colour = support.max() + 1, COLOURS[1]
    for ax, estimate in zip(axes, estimates):
        ax.set_xscale("symlog", linthresh=support_end)
        ticks = [0, support_end // 2, support_end, len(truth) // 4, len(truth) // 2, len(truth)]
        ax.set_xticks(ticks, map(str, ticks))
        ax.set(xlabel=f"feature (squeezed from {support_end} on)", xlim=(-1, 1.1 * len(truth)))
        ax.plot(support, truth[support], "o", color="0.3", markerfacecolor="none", label="true")
        if len(estimate.x):
            is_nonzero = estimate.y != 0
            x, y = estimate.x[is_nonzero], estimate.y[is_nonzero]
            stems = ax.vlines(x, 0, y, colour, linewidth=0.8)
            if estimate.recorded:
                stems.set_linestyle((0, RECORDED))
            label = f"estimated ({estimate.qualifier})" if estimate.qualifier else "estimated"
            ax.plot(x, y, ".", color=colour, markersize=5, label=label)
            summary = _describe_recovery(estimate.y, truth)
            ax.text(1, 1, summary, transform=ax.transAxes, ha="right", va="top")
        ax.legend(loc="lower right", frameon=False, fontsize=FONT_SIZE)
    print_notes(axes[0], estimates)


def _describe_recovery(estimate: np.ndarray, truth: np.ndarray) -> str:
    """Return the counts of true and false nonzeros in `estimate`, and its relative error."""
    is_nonzero, is_in_support = estimate != 0, truth != 0
    error = np.linalg.norm(estimate - truth) / np.linalg.norm(truth)
    return (
        f"true features kept: {np.sum(is_nonzero & is_in_support)}\n"
        f"others kept: {np.sum(is_nonzero & ~is_in_support)}\n"
        f"relative error: {error:.0%}"
    )
