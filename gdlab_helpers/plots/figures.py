"""Figure layout: panels, tick formatting, and the caption and notes that the panels share."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullLocator

from ..runs import Curve, Trace
from .labels import CHARACTER_WIDTH, FONT_SIZE


@dataclass
class _FigureState:
    """The state that the panels of one figure share."""

    curves: list[tuple[Axes, Curve]] = field(default_factory=list)  # Each curve and its panel.
    colour_by_label: dict[str, str] = field(default_factory=dict)  # Assigned from the colour cycle.
    method_colours: set[str] = field(default_factory=set)  # Excluded from the colour cycle.
    printed_notes: set[str] = field(default_factory=set)
    remarks: list[str] = field(default_factory=list)  # Additional sentences of the caption.
    caption: Text | None = None


def panels(*titles: str, sharey: bool = False) -> list[Axes]:
    """Create a figure with one axes per title: up to three per row, or four in a 2 × 2 grid.

    Args:
        titles: one for each panel, from left to right.
        sharey: whether the panels have the same vertical axis.
    """
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    rows = ceil(len(titles) / columns)
    width, height = (7.6, 4) if len(titles) == 1 else (11, 3.7 * rows)
    figure = plt.figure(figsize=(width, height))
    if "inline" in plt.get_backend():
        # pyplot redraws its figures after each cell, which the inline backend does not need.
        vars(figure.canvas)["draw_idle"] = lambda: None
    # The margins for ticks and titles are fixed in inches, for any number of panels.
    grid = figure.add_gridspec(
        rows,
        columns,
        left=0.75 / width,
        right=1 - 0.1 / width,
        bottom=0.55 / height,
        top=1 - 0.45 / height,
        wspace=(0.25 if sharey else 0.8) * columns / (width - 2),
        hspace=0.34,
    )
    axes: list[Axes] = []
    for index, title in enumerate(titles):
        ax = figure.add_subplot(grid[index], sharey=axes[0] if sharey and axes else None)
        ax.tick_params(labelsize=FONT_SIZE, labelleft=not sharey or index % columns == 0)
        ax.set_title(title, y=1, fontsize=11, loc="center")
        # Ticks dominate the rendering time. Limit their number, and position the axis label
        # explicitly so that matplotlib does not measure them again.
        ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
        ax.xaxis.set_label_coords(0.5, -0.29 / (ax.get_position().height * height))
        ax.grid(alpha=0.25)
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)
        axes.append(ax)
    return axes


def get_figure_state(ax: Axes) -> _FigureState:
    """Return the shared state of the figure that contains `ax`, creating it on first use."""
    return vars(ax.figure).setdefault("gdlab_state", _FigureState())


def set_plain_log_ticks(axis: Axis) -> None:
    # Mathtext tick labels would double the rendering time.
    """Label the ticks of the logarithmic `axis` in plain text."""
    axis.set_major_formatter(format_tick)
    axis.set_major_locator(LogLocator(numticks=8))
    axis.set_minor_locator(NullLocator())


def format_tick(value: float, position: float) -> str:
    """Format a tick `value`: in decimal notation from 1e-3 to 1e4, otherwise in scientific."""
    return f"{value:g}" if 1e-3 <= abs(value) <= 1e4 or not value else format_scientific(value)


def format_scientific(value: float) -> str:
    """Format `value` in scientific notation with one significant digit, such as "3e-7"."""
    text = np.format_float_scientific(value, precision=0, trim="-", exp_digits=1)
    return text.removesuffix("e+0").replace("+", "")


def add_caption(ax: Axes, *remarks: str) -> None:
    """Add `remarks` to the figure's caption, which also lists the settings of its runs."""
    state, figure = get_figure_state(ax), ax.figure
    state.remarks += remarks
    sentences = dict.fromkeys(_describe_settings(state.curves) + state.remarks)
    if not sentences:
        return
    state.caption = state.caption or figure.text(0.02, 0, "", size=8.5, color="0.35", va="top")
    max_line_length = int(figure.bbox.width * 72 / figure.dpi / CHARACTER_WIDTH * 1.1)
    # Break lines between sentences where possible.
    lines = [""]
    for sentence in sentences:
        if lines[-1] and len(lines[-1] + sentence) > max_line_length:
            lines.append("")
        lines[-1] += f"{sentence}    "
    wrapped = [textwrap.fill(line, max_line_length + 4) for line in lines]
    state.caption.set(text="\n".join(wrapped), parse_math=False)


def _describe_settings(curves: Sequence[tuple[Axes, Curve]]) -> list[str]:
    """Return a sentence with the settings of each run that has no custom label."""
    traces = [(ax, curve) for ax, curve in curves if isinstance(curve, Trace)]
    runs = [(ax, trace) for ax, trace in traces if not trace.has_custom_label]
    sentences = []
    for ax, run in runs:
        is_ambiguous = any(
            run.label == other.label and run.settings != other.settings for _, other in runs
        )
        title = ax.get_title()
        title_suffix = f" ({' '.join(title.split())})" if is_ambiguous and title else ""
        if run.settings:
            sentences.append(f"{run.label}{title_suffix}: {run.settings}.")
    return sentences


def print_notes(ax: Axes, curves: Sequence[Curve]) -> None:
    """Print why any of `curves` is recorded or missing. Each note is printed once per figure."""
    printed_notes = get_figure_state(ax).printed_notes
    notes = [note for note in dict.fromkeys(curve.note for curve in curves) if note]
    if any(curve.recorded for curve in curves):
        notes.append("Dashed curves are recorded.")
    if missing_labels := dict.fromkeys(
        curve.label for curve in curves if curve.note and not curve.recorded
    ):
        notes.append(f"There is no recording of this setting for: {'; '.join(missing_labels)}.")
    if new_notes := [note for note in notes if note not in printed_notes]:
        print(*new_notes)
    printed_notes.update(notes)
