"""Render a scene as SVG for the live widget, and as PNG for readers without a kernel."""

from functools import lru_cache
from html import escape
from io import BytesIO

import numpy as np

from ..style import GREY
from .scene import FOREGROUND, SCENE_WIDTH, Box, PathKind, Scene, ScenePath, SceneText


def render_svg(scene: Scene, title: str, id_prefix: str) -> str:
    """Return `scene` as SVG. `id_prefix` makes its element ids unique in the page."""
    clip_ids: dict[Box, str] = {}
    body = "".join(
        _render_text(item)
        if isinstance(item, SceneText)
        else _render_path(item, clip_ids, id_prefix)
        for item in scene.elements
    )
    template = '<clipPath id="{}"><rect x="{}" y="{}" width="{}" height="{}"/></clipPath>'
    clip_paths = "".join(template.format(clip_id, *box) for box, clip_id in clip_ids.items())
    return (
        f'<svg viewBox="0 0 {scene.width} {scene.height}" role="img" aria-label="{escape(title)}">'
        f"{clip_paths}{body}</svg>"
    )


def _render_text(text: SceneText) -> str:
    attributes = _format_colour(text.colour)
    if text.bold:
        attributes += ' font-weight="600"'
    if text.vertical:
        attributes += f' transform="rotate(-90 {text.x:.1f} {text.y:.1f})"'
    return (
        f'<text x="{text.x:.1f}" y="{text.y:.1f}" text-anchor="{text.anchor}" '
        f'font-size="{text.size}"{attributes}>{escape(text.text)}</text>'
    )


def _render_path(path: ScenePath, clip_ids: dict[Box, str], id_prefix: str) -> str:
    data = _format_path_data(np.asarray(path.points, dtype=float).tobytes(), path.kind)
    attributes = _format_colour(path.colour) + (" data-animated" if path.animated else "")
    if path.dash:
        attributes += f' stroke-dasharray="{" ".join(f"{x * path.width:g}" for x in path.dash)}"'
    if path.clip:
        clip_id = clip_ids.setdefault(path.clip, f"{id_prefix}-{len(clip_ids)}")
        attributes += f' clip-path="url(#{clip_id})"'
    if path.name:
        attributes += f' data-name="{escape(path.name)}"'
    opacity_attribute = "fill-opacity" if path.kind == "area" else "stroke-opacity"
    return (
        f'<path class="{path.kind}" d="{data}" stroke-width="{path.width}" '
        f'{opacity_attribute}="{path.opacity}"{attributes}/>'
    )


@lru_cache(maxsize=48)
def _format_path_data(packed_points: bytes, kind: PathKind) -> str:
    """Return a path's `d` attribute. Cached, because most contours do not change between frames."""
    points, is_start = _split_subpaths(np.frombuffer(packed_points).reshape(-1, 2))
    commands = ("M%.1f,%.1fh0",) * 2 if kind == "dots" else ("L%.1f,%.1f", "M%.1f,%.1f")
    return " ".join([commands[flag] for flag in is_start.tolist()]) % tuple(points.ravel().tolist())


def _format_colour(colour: str) -> str:
    return "" if colour == FOREGROUND else f' color="{escape(colour)}"'


def _split_subpaths(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the finite rows of `points`, and a mask of those that start a subpath."""
    is_finite = np.isfinite(points).all(axis=1)
    return points[is_finite], np.r_[True, ~is_finite][:-1][is_finite]


def render_png(scene: Scene) -> bytes:
    """Return `scene` as a PNG image, with a footer that says that it is not interactive."""
    from matplotlib.figure import Figure
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path as MplPath
    from matplotlib.transforms import Affine2D, Bbox, TransformedBbox

    hint, height = "A still picture: run the cell to get its sliders.", scene.height + 18
    footer = SceneText(SCENE_WIDTH - 8, scene.height + 12, hint, "end", 12, GREY)
    # At 72 scene pixels per inch, one scene pixel is one typographic point.
    figure = Figure((SCENE_WIDTH / 72, height / 72), dpi=90, facecolor="white")
    transform = Affine2D().scale(1 / SCENE_WIDTH, -1 / height).translate(0, 1) + figure.transFigure
    for element in *scene.elements, footer:
        colour = "#222222" if element.colour == FOREGROUND else element.colour
        if isinstance(element, SceneText):
            figure.text(
                element.x,
                element.y,
                element.text,
                transform=transform,
                color=colour,
                size=0.88 * element.size,
                ha={"start": "left", "middle": "center", "end": "right"}[element.anchor],
                weight="bold" if element.bold else "normal",
                rotation=90 * element.vertical,
                rotation_mode="anchor",
                parse_math=False,
            )
            continue
        points, is_start = _split_subpaths(element.points)
        if element.kind == "dots":
            points = (points[:, None] + [[0, 0], [0.05, 0]]).reshape(-1, 2)
            is_start = np.arange(len(points)) % 2 == 0
        patch = PathPatch(
            MplPath(points, np.where(is_start, MplPath.MOVETO, MplPath.LINETO)),
            transform=transform,
            color=colour,
            alpha=element.opacity,
            fill=element.kind == "area",
            linewidth=0 if element.kind == "area" else element.width,
            linestyle=(0, element.dash) if element.dash else "solid",
            capstyle="round" if element.kind == "dots" else "butt",
            joinstyle="round",
            snap=False,
        )
        figure.add_artist(patch)
        if element.clip:
            patch.set_clip_box(TransformedBbox(Bbox.from_bounds(*element.clip), transform))
    buffer = BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
