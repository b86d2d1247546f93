"""Summarises a hyperparameter sweep as a curve."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .runs import Curve, Trace


def last_values(label: str, settings: ArrayLike, traces: Sequence[Trace]) -> Curve:
    """Return the final value of each run against its hyperparameter, for `plot_curves`.

    Runs that diverged are omitted from the curve and listed in a printed message.

    Args:
        label: the curve's name in the figure.
        settings: a number for each run, such as its step size.
        traces: the result of `run` for each value in `settings`.
    """
    x = np.asarray(settings, dtype=float)
    if not traces or x.shape != (len(traces),):
        raise ValueError(f"settings must contain one number for each of the {len(traces)} runs")
    if diverged := [f"{value:g}" for value, trace in zip(x, traces) if trace.diverged]:
        print(f"{label} diverged at {', '.join(diverged)}, which its curve leaves out.")
    is_complete = np.array([len(trace.y) > 0 and not trace.diverged for trace in traces])
    complete_traces = [trace for trace, is_included in zip(traces, is_complete) if is_included]
    final_bands = [trace.band[:, -1] for trace in complete_traces if trace.band is not None]
    return Curve(
        label,
        x[is_complete],
        np.array([trace.y[-1] for trace in complete_traces]),
        traces[0].style,
        band=np.transpose(final_bands)
        if complete_traces and len(final_bands) == len(complete_traces)
        else None,
        recorded=any(trace.recorded for trace in traces),
        note=next((trace.note for trace in traces if trace.note), ""),
        failing_answers=tuple(sorted({name for trace in traces for name in trace.failing_answers})),
    )
