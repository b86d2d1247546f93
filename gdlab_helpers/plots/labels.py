"""Labels each curve at its end point, instead of in a legend."""

import re
import textwrap
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.text import Text
from numpy.lib.stride_tricks import sliding_window_view

# Lengths are in points.
FONT_SIZE = 9
CHARACTER_WIDTH = 5.1
_LABEL_PADDING = 9  # The distance between a panel and the labels in its margin.
_CELL_SIZE = 3  # The side of one cell of the occupancy grid.
_MAX_MARGIN_FRACTION = 0.33  # The maximum width of the margin, as a fraction of the panel's width.


@dataclass
class _CurveLabel:
    line: Line2D
    text: Text
    leader: Line2D  # The leader line from the text to the curve.
    size: np.ndarray  # The text's width and height.


class CurveLabels(Artist):
    """The labels of one panel. They are positioned at draw time, so they follow the axis limits.

    A curve that reaches the right edge is labelled in the margin. A curve that ends or leaves the
    panel earlier is labelled in the nearest unoccupied area.
    """

    zorder = 0  # Drawn before the text artists that it positions.

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self._ax = ax
        self._labels: list[_CurveLabel] = []
        self._full_width = ax.get_position().width
        self._margin = 0.0
        self.set_in_layout(False)
        ax.add_artist(self)

    @classmethod
    def get_or_create(cls, ax: Axes) -> "CurveLabels":
        """Return the labels of `ax`, creating them on first use."""
        return next((artist for artist in ax.artists if isinstance(artist, cls)), None) or cls(ax)

    def add(self, line: Line2D, name: str, annotation: str = "") -> None:
        """Label `line` with `name`, followed by `annotation` in parentheses."""
        ax, figure = self._ax, self._ax.figure
        line.set_label(f"{name} ({annotation})" if annotation else name)
        figure_width = figure.bbox.width * 72 / figure.dpi
        max_line_length = int(
            _MAX_MARGIN_FRACTION * self._full_width * figure_width / CHARACTER_WIDTH
        )
        segments = [str(line.get_label())]
        if annotation and len(segments[0]) > max_line_length:
            segments = [name, f"({annotation})"]
        rows = [row for segment in segments for row in segment.splitlines()]
        label_text = "\n".join(_wrap_label(row, max(max_line_length, 14)) for row in rows)
        # Darker than the line, because small orange or light blue text is hard to read.
        text_colour = tuple(0.8 * np.array(to_rgb(line.get_color())))
        text = ax.text(
            1, 1, label_text, color=text_colour, size=FONT_SIZE, va="center", linespacing=1.05
        )
        text.set_transform(ax.transAxes)
        leader = Line2D([], [], color=line.get_color(), linewidth=0.5, transform=ax.transAxes)
        leader.set_figure(figure)
        size = np.array(text.get_window_extent().size) * 72 / figure.dpi + (0, 2.5)
        self._labels.append(_CurveLabel(line, text, leader, size))
        self._margin = max(self._margin, (size[0] + _LABEL_PADDING) / figure_width)
        # One margin for the whole figure keeps the slopes of its panels comparable.
        artists = [artist for other_ax in figure.axes for artist in other_ax.artists]
        label_artists = [artist for artist in artists if isinstance(artist, CurveLabels)]
        for panel_labels in label_artists:
            panel_labels._set_right_margin(max(artist._margin for artist in label_artists))

    def _set_right_margin(self, margin: float) -> None:
        left, bottom, _, height = self._ax.get_position().bounds
        width = max(self._full_width - margin, self._full_width / 2)
        self._ax.set_position((left, bottom, width, height))

    def draw(self, renderer: RendererBase) -> None:
        ax = self._ax
        panel_size = np.array(ax.bbox.size) * 72 / ax.figure.dpi
        paths = {
            line: _sample_visible_path(line, panel_size) for line in ax.lines if line.get_visible()
        }
        # The grid cells of the panel and its margin that contain a line or a label.
        width = panel_size[0] * self._full_width / ax.get_position().width
        column_count = int(max(width, panel_size[0]) // _CELL_SIZE) + 1
        occupancy = np.zeros((column_count, int(panel_size[1] // _CELL_SIZE) + 1))
        for path in paths.values():
            occupancy[tuple((path // _CELL_SIZE).astype(int).T)] = 1
        margin_labels: list[tuple[_CurveLabel, np.ndarray]] = []
        interior_labels: list[tuple[_CurveLabel, np.ndarray]] = []
        for label in self._labels:
            label.text.set_visible(label.line in paths)
            if label.line in paths:
                path = paths[label.line]
                end = path[-1] if len(path) else _find_edge_anchor(label.line, panel_size)
                fits_inside = end[0] < 0.9 * panel_size[0] and (label.size < 0.9 * panel_size).all()
                (interior_labels if fits_inside else margin_labels).append((label, end))

        def update_label_position(
            label: _CurveLabel, end: np.ndarray, corner: np.ndarray, scale: float = 1
        ) -> None:
            size = scale * label.size
            text_anchor = corner + (0, size[1] / 2)
            label.text.set(position=text_anchor / panel_size, size=scale * FONT_SIZE)
            (left, bottom), (right, top) = np.array([corner, corner + size]).clip(0) // _CELL_SIZE
            occupancy[int(left) : int(right) + 1, int(bottom) : int(top) + 1] = 1000
            # The leader line ends at the text's vertical centre, or directly above or below it.
            leader_end = end.clip(corner - (2, 0), corner + size + (2, 0))
            if not corner[0] < end[0] < corner[0] + size[0]:
                leader_end[1] = text_anchor[1]
            if np.hypot(*(leader_end - end)) > _LABEL_PADDING / 2:
                label.leader.set_data(*(np.array([end, leader_end]) / panel_size).T)
                label.leader.draw(renderer)

        margin_labels.sort(key=lambda pair: pair[1][1])
        heights = np.array([label.size[1] for label, _ in margin_labels])
        scale = min(1, panel_size[1] / max(heights.sum(), 1))
        target_centres = [end[1] for _, end in margin_labels]
        bottoms = _compute_label_bottoms(target_centres, scale * heights, panel_size[1])
        for (label, end), bottom in zip(margin_labels, bottoms):
            update_label_position(
                label, end, np.array([panel_size[0] + _LABEL_PADDING, bottom]), scale
            )
        for label, end in interior_labels:
            update_label_position(label, end, _find_label_position(occupancy, label.size, end))


def _wrap_label(label_text: str, max_line_length: int) -> str:
    """Wrap `label_text`, but not inside mathtext, around a sign such as "=" or before "−"."""
    if "$" in label_text:
        return label_text
    protected_text = re.sub(" ([=∝≈]) ", "\N{NO-BREAK SPACE}\\1\N{NO-BREAK SPACE}", label_text)
    protected_text = protected_text.replace(" −", "\N{NO-BREAK SPACE}−")
    return textwrap.fill(
        protected_text, max_line_length, break_long_words=False, break_on_hyphens=False
    )


def _transform_to_points(line: Line2D, panel_size: np.ndarray) -> np.ndarray:
    """Return the finite vertices of `line` in points, relative to the panel's lower left corner."""
    assert line.axes
    with np.errstate(all="ignore"):
        axes_coordinates = (line.get_transform() - line.axes.transAxes).transform(line.get_xydata())
    return axes_coordinates[np.isfinite(axes_coordinates).all(axis=1)] * panel_size


def _sample_visible_path(line: Line2D, panel_size: np.ndarray) -> np.ndarray:
    """Return densely sampled points along the part of `line` that is inside the panel."""
    # Clip distant vertices, so that the limited number of samples covers the visible part.
    vertices = _transform_to_points(line, panel_size).clip(-20 * panel_size, 21 * panel_size)
    if not len(vertices):
        return vertices
    arc_lengths = np.append(0, np.hypot(*np.diff(vertices, axis=0).T).cumsum())
    sample_lengths = np.linspace(0, arc_lengths[-1], min(int(arc_lengths[-1] / 2) + 1, 20_000))
    path = np.column_stack(
        [np.interp(sample_lengths, arc_lengths, values) for values in vertices.T]
    )
    return path[((path > -0.5) & (path < panel_size + 0.5)).all(axis=1)].clip(0, panel_size)


def _find_edge_anchor(line: Line2D, panel_size: np.ndarray) -> np.ndarray:
    """Return the label anchor on the panel's edge for a `line` that is entirely outside it."""
    vertices = _transform_to_points(line, panel_size)
    return vertices[-1].clip(0, panel_size) if len(vertices) else panel_size


def _find_label_position(occupancy: np.ndarray, size: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the lower left corner of a box of `size` near `end` with minimal `occupancy`."""
    width, height = np.minimum(np.ceil(size / _CELL_SIZE).astype(int) + 2, occupancy.shape)
    overlap = sliding_window_view(occupancy, width, axis=0).sum(axis=-1)
    overlap = sliding_window_view(overlap, height, axis=1).sum(axis=-1)
    i, j = np.indices(overlap.shape)
    x, y = end / _CELL_SIZE
    distance = np.hypot(x - x.clip(i, i + width), y - y.clip(j, j + height))
    # Among the boxes that touch `end`, prefer the one centred on its right.
    alignment_error = np.hypot(x - i, y - j - height / 2)
    cost = 8 * overlap + distance + 0.1 * alignment_error
    left, bottom = np.unravel_index(cost.argmin(), cost.shape)
    return np.array([left + 1, bottom + 1]) * _CELL_SIZE


def _compute_label_bottoms(
    target_centres: list[float], heights: np.ndarray, top: float
) -> np.ndarray:
    """Return the bottoms of non-overlapping boxes that best fit the ascending `target_centres`."""
    from scipy.optimize import isotonic_regression

    packed_centres = heights.cumsum() - heights / 2
    # The boxes do not overlap if their offsets from a tightly packed stack are non-decreasing.
    offsets = isotonic_regression(target_centres - packed_centres).x
    offsets = offsets.clip(-FONT_SIZE / 2, top - heights.sum() + FONT_SIZE / 2)
    return packed_centres + offsets - heights / 2
