"""`share`, which submits a figure to the gallery of the class report."""

import base64
import io

import matplotlib.pyplot as plt
from IPython import get_ipython
from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..notebook.cells import SHARE_KEY

_MAX_SIDE_PIXELS = 900  # Large enough for a projector, and small enough to store in a notebook.
_displayed_figures: list[Figure] = []  # The running cell's last figure, if any.


def _record_figure(figure: Figure) -> None:
    _displayed_figures[:] = [figure]


# `plt.show()` closes the figure, after which `plt.gcf()` creates an empty one. So each displayed
# figure is recorded. A formatter that returns None does not change the output.
if _shell := get_ipython():
    _shell.display_formatter.mimebundle_formatter.for_type(Figure, _record_figure)
    _shell.events.register("pre_run_cell", lambda cell: _displayed_figures.clear())


def share(fig: Figure | Axes, title: str) -> None:
    """Display a figure, and submit it to the gallery of the class report.

    The image is stored in the saved notebook. To withdraw it, clear the cell's output.

    Args:
        fig: a matplotlib figure, or its axes. `plt.gcf()` is the current one, or after
            `plt.show()` the one that this cell showed last.
        title: its caption in the gallery.
    """
    figure = fig.figure.figure if isinstance(fig, Axes) else fig
    if not isinstance(figure, Figure):
        raise ValueError(
            f"share(fig, title) needs a matplotlib figure first, not {type(fig).__name__}. "
            "`fig, ax = plt.subplots()` makes one, and `plt.gcf()` is the current one."
        )
    if not isinstance(title, str) or not title.strip():
        raise ValueError('share(fig, title) needs a title, such as "Heavy ball overshoots".')
    if _is_empty(figure):
        plt.close(figure)
        if not _displayed_figures or _is_empty(figure := _displayed_figures[0]):
            raise ValueError("This figure is empty. Call share in the cell that draws the plot.")
    image = io.BytesIO()
    dpi = min(110, _MAX_SIDE_PIXELS / max(figure.get_size_inches()))
    figure.savefig(image, format="png", dpi=dpi, bbox_inches="tight")
    plt.close(figure)  # Otherwise the notebook displays it a second time.
    display(
        {"image/png": base64.b64encode(image.getvalue()).decode(), "text/plain": title},
        metadata={SHARE_KEY: title.strip()},
        raw=True,
    )
    print("Shared with the class once you save this notebook and hand it in.")


def _is_empty(figure: Figure) -> bool:
    """Return whether `figure` has nothing but empty axes, which `plt.gca()` creates."""
    _background, *children = figure.get_children()
    return all(
        isinstance(child, Axes) and not (child.has_data() or child.texts or child.tables)
        for child in children
    )
