"""Tabulates the results of runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .runs import Trace, kindly

if TYPE_CHECKING:
    import pandas as pd


def table(
    traces: Sequence[Trace], columns: Mapping[str, Callable[[Trace], float | str]]
) -> "pd.DataFrame":
    """Return a table with one row for each trace and one column for each entry of `columns`.

    Args:
        traces: the results of `run` or `compare`.
        columns: for each heading, a function from a trace to a number or a string, such as
            `lambda trace: trace.settings`. If a function is unimplemented or raises, the error is
            printed and the rest of its column stays empty.
    """
    import pandas as pd

    nonempty_traces = [trace for trace in traces if len(trace.passes)]
    labels = [
        f"{trace.label} ({trace.qualifier})" if trace.qualifier else trace.label
        for trace in nonempty_traces
    ]
    frame = pd.DataFrame("", index=labels, columns=list(columns))
    for column_index, compute_value in enumerate(columns.values()):
        with kindly(), np.errstate(all="ignore"):
            for row_index, trace in enumerate(nonempty_traces):
                value = compute_value(trace)
                text = value if isinstance(value, str) else f"{float(value):.3g}"
                frame.iat[row_index, column_index] = text
    return frame
