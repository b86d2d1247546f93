"""A figure as a list of paths and texts in pixels, and the panels that map data onto it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from textwrap import wrap
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..style import Dash

SCENE_WIDTH = 720
CHAR_WIDTH, BOLD_CHAR_WIDTH = 7.4, 7.8  # Mean widths in pixels, in a wide font.
FOREGROUND = "currentColor"  # The theme's text colour.
_MAX_OFFSET_PIXELS = 5000  # Browsers are slow to dash a line much longer than this.
_SNAP_RADIUS_PIXELS = 16
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

type Box = tuple[float, float, float, float]  # Left, top, width, height.
type Limits = tuple[float, float]
type PathKind = Literal["line", "dots", "area"]
type Element = ScenePath | SceneText


@dataclass
class ScenePath:
    points: np.ndarray  # A row of NaN separates two subpaths.
    colour: str = FOREGROUND
    width: float = 1.8
    dash: Dash = ()
    opacity: float = 1
    kind: PathKind = "line"
    name: str = ""
    animated: bool = False  # If true, `points` has one row per tick of the scene's timeline.
    clip: Box | None = None


@dataclass
class SceneText:
    x: float
    y: float
    text: str
    anchor: Literal["start", "middle", "end"] = "start"
    size: float = 13
    colour: str = FOREGROUND
    bold: bool = False
    vertical: bool = False  # If true, the text reads from bottom to top.
    offset: float = 0  # The component of `y` that is not scaled with the panel.


class Timeline(NamedTuple):
    """The time axis of the playback controls."""

    unit: str
    tick_count: int
    units_per_tick: float = 1


@dataclass
class Scene:
    height: float
    elements: list[Element] = field(default_factory=list)
    targets: dict[str, "Panel"] = field(default_factory=dict)  # Clickable panels, by target name.
    timeline: Timeline | None = None
    notes: list[str] = field(default_factory=list)  # Messages to display under the figure.
    is_incomplete: bool = False  # If true, the explorer draws another frame after this one.
    width: float = SCENE_WIDTH
    panels: list["Panel"] = field(default_factory=list)

    def add(self, *elements: Element) -> None:
        self.elements += elements

    def add_legend(
        self, x: float, y: float, label: str, colour: str = FOREGROUND, dash: Dash = ()
    ) -> None:
        """Add one legend entry, with its left edge at `x` and its baseline at `y`."""
        handle = ScenePath(np.array([[x, y - 4], [x + 28, y - 4]]), colour, 2, dash)
        self.add(handle, SceneText(x + 34, y, label))

    def with_notes(self) -> Self:
        """Return a taller copy of the scene, with the distinct `notes` drawn under the figure."""
        scene = replace(self, elements=self.elements.copy())
        line_length = int((self.width - 8) / BOLD_CHAR_WIDTH)
        for note in dict.fromkeys(self.notes):
            for line in wrap(note, line_length, max_lines=300 // line_length):
                scene.add(SceneText(8, scene.height + 12, line, bold=True))
                scene.height += 18
        return scene


class Panel:
    """A pair of axes in `scene`. The drawing methods take data coordinates.

    Args:
        box: the position and size in pixels.
        labels: the title, the x label and the y label.
        log: whether the y axis is logarithmic.
    """

    def __init__(
        self,
        scene: Scene,
        box: Box,
        xlim: Limits,
        ylim: Limits,
        labels: Iterable[str],
        log: bool = False,
    ) -> None:
        self.scene, self.box, self.xlim, self.ylim, self.log = scene, box, xlim, ylim, log
        self.cursor = np.zeros(2)  # The point that the arrow keys move, as fractions of `box`.
        self._snap_points: list[np.ndarray] = []
        scene.panels.append(self)
        left, top, width, height = box
        low, high = np.log10(ylim) if log else ylim
        self._data_origin = np.array([xlim[0], low])
        self._pixel_origin = np.array([left, top + height])
        self._scale = np.array([width / (xlim[1] - xlim[0]), -height / (high - low)])
        title, x_label, y_label = labels
        self.title = SceneText(left, top - 9, title, bold=True)
        scene.add(self.title, SceneText(left + width / 2, top + height + 33, x_label, "middle"))
        scene.add(SceneText(left - 41, top + height / 2, y_label, "middle", vertical=True))
        grid_lines = []
        x_ticks = _compute_ticks(*xlim, width / 42)
        if (label_length := max(len(_format_tick(tick)) for tick in x_ticks)) > 4:
            x_ticks = _compute_ticks(*xlim, width / (11 * label_length))
        for tick in x_ticks:
            x = left + (tick - xlim[0]) * self._scale[0]
            grid_lines.append([[x, top + height + 4], [x, top + height]])
            scene.add(SceneText(x, top + height + 17, _format_tick(tick), "middle", 12))
        for tick in _compute_ticks(low, high, height / 32, min_step=int(log)):
            y = top + height + (tick - low) * self._scale[1]
            grid_lines.append([[left - 4, y], [left + width * log, y]])
            label = _format_power_of_ten(tick) if log else _format_tick(tick)
            scene.add(SceneText(left - 6, y + 4, label, "end", 12))
        border = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * box[2:] + box[:2]
        scene.add(ScenePath(join_lines(grid_lines), width=1, opacity=0.18))
        scene.add(ScenePath(border, width=1, opacity=0.4))

    def to_pixels(self, points: ArrayLike) -> np.ndarray:
        """Convert `points` to scene pixels, shape (n, 2). Very distant points are clamped."""
        values = np.array(points, dtype=float).reshape(-1, 2).clip(-1e100, 1e100)
        if self.log:
            values[:, 1] = np.log10(values[:, 1].clip(self.ylim[0] / 1e3, self.ylim[1] * 1e30))
        offsets = (values - self._data_origin) * self._scale
        distances = np.abs(offsets).max(axis=1, keepdims=True)
        return self._pixel_origin + offsets / np.maximum(1, distances / _MAX_OFFSET_PIXELS)

    def to_data(self, x: float, y: float) -> np.ndarray:
        """Convert fractions of the panel's size, from its top left corner, to data coordinates."""
        return np.array([np.interp(x, (0, 1), self.xlim), np.interp(y, (0, 1), self.ylim[::-1])])

    def draw_path(self, points: ArrayLike, colour: str = FOREGROUND, **style: Any) -> None:
        """Add a path through `points`, clipped to the panel. `style` sets fields of `ScenePath`."""
        self.scene.add(ScenePath(self.to_pixels(points), colour, clip=self.box, **style))

    def plot_xy(self, x: ArrayLike, y: ArrayLike, colour: str = FOREGROUND, **style: Any) -> None:
        """Call `draw_path` with separate arrays of coordinates."""
        self.draw_path(np.column_stack([x, y]), colour, **style)

    def annotate_point(
        self, point: ArrayLike, text: str, name: str = "", below: bool = False
    ) -> None:
        """Draw a dot at `point`, with `text` above or `below` it but inside the panel."""
        self.draw_path(point, kind="dots", width=8, name=name)
        (x, y), (left, top, width, height) = self.to_pixels(point)[0], self.box
        if left <= x <= left + width and top <= y <= top + height:
            margin = 4 * len(text) + 2
            x = np.clip(x, left + margin, left + width - margin)
            baseline = np.clip(y + (18 if below else -9), top + 13, top + height - 4)
            self.scene.add(SceneText(x, baseline, text, "middle", 12, offset=baseline - y))

    def add_annotation(self, text: str, colour: str = FOREGROUND, row: int = 0) -> None:
        """Add bold `text` in the top right corner, on line `row`."""
        offset = 18 + 16 * row
        x, y = self.box[0] + self.box[2] - 8, self.box[1] + offset
        self.scene.add(SceneText(x, y, text, "end", colour=colour, bold=True, offset=offset))

    def accept_clicks(self, target: str, point: ArrayLike, *snap_points: np.ndarray) -> None:
        """Register the panel as the click target named `target`, whose current value is `point`."""
        self._snap_points = [snap_point.astype(float) for snap_point in snap_points]
        self.cursor = (self.to_pixels(point)[0] - self.box[:2]) / self.box[2:]
        self.scene.targets[target] = self

    def apply_snapping(self, point: np.ndarray) -> np.ndarray:
        """Return the first snap point within `_SNAP_RADIUS_PIXELS` of `point`, or else `point`."""
        for other in self._snap_points:
            if np.linalg.norm(self.to_pixels(point) - self.to_pixels(other)) <= _SNAP_RADIUS_PIXELS:
                return other
        return point


def join_lines(lines: Iterable[ArrayLike]) -> np.ndarray:
    """Concatenate `lines` into the points of one path, separated by rows of NaN."""
    separator = np.full((1, 2), np.nan)
    return np.concatenate([separator, *(rows for line in lines for rows in (line, separator))])


def _format_power_of_ten(exponent: float) -> str:
    return "10" + f"{exponent:g}".translate(_SUPERSCRIPT) if exponent else "1"


def _format_tick(tick: float) -> str:
    short, exact = f"{tick:g}", f"{tick:.12g}"
    return short if float(short) == float(exact) else exact


def _compute_ticks(low: float, high: float, max_count: float, min_step: int = 0) -> np.ndarray:
    """Return ticks from `low` to `high`, spaced by 1, 2 or 5 times a power of ten."""
    raw_step = (high - low) / max(max_count, 2)
    steps = 10 ** np.floor(np.log10(raw_step)) * np.array([1, 2, 5, 10])
    step = max(steps[steps >= raw_step][0], min_step)
    return step * np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1) + 0.0
