"""The single-column layout for narrow windows, which scales the panels but not the text."""

from dataclasses import replace
from textwrap import wrap

import numpy as np
from numpy.typing import ArrayLike

from .scene import BOLD_CHAR_WIDTH, CHAR_WIDTH, Box, Element, Panel, Scene, ScenePath, SceneText

# The margins around a panel's box for its title, ticks and labels, in pixels.
_LEFT_TOP_MARGINS, _RIGHT_BOTTOM_MARGINS = np.array([54, 28]), np.array([12, 40])
_MAX_SCALE = 1.25


def make_column_layout(scene: Scene, width: float) -> tuple[Scene, dict[Panel, Box]]:
    """Return `scene` as one column of `width` pixels, and the new box of each panel.

    Legends and captions follow the last panel.
    """
    column = Scene(0, width=width, timeline=scene.timeline, notes=scene.notes)
    left, (right, bottom) = int(_LEFT_TOP_MARGINS[0]), _RIGHT_BOTTOM_MARGINS
    boxes: dict[Panel, Box] = {}
    for panel in scene.panels:
        for line in wrap(panel.title.text, int((width - 8) / BOLD_CHAR_WIDTH)):
            column.height += 18
            column.add(replace(panel.title, x=8, y=column.height, text=line))
        scale = min((width - left - right) / panel.box[2], _MAX_SCALE)
        box_width, box_height = (np.array(panel.box[2:]) * scale).round(1).tolist()
        boxes[panel] = left, column.height + 10, box_width, box_height
        column.height += round(10 + box_height + bottom)
    captions: list[Element] = []
    for element in scene.elements:
        if any(element is panel.title for panel in scene.panels):
            continue
        if parent := _find_parent_panel(element, scene.panels):
            column.add(_move_element(element, parent.box, boxes[parent]))
        else:
            captions.append(element)
    _append_captions(captions, column)
    return column, boxes


def _find_parent_panel(element: Element, panels: list[Panel]) -> Panel | None:
    """Return the panel that clips `element`, or else the nearest whose margins contain it."""
    if isinstance(element, SceneText):
        points = np.array([[element.x, element.y]])
    else:
        points = np.array([element.clip[:2]]) if element.clip else element.points
    distances = {}
    for panel in panels:
        low, high = np.array(panel.box[:2]), np.add(panel.box[:2], panel.box[2:])
        if not ((points < low - _LEFT_TOP_MARGINS) | (points > high + _RIGHT_BOTTOM_MARGINS)).any():
            distances[panel] = np.nansum(np.abs(points - points.clip(low, high)))
    return min(distances, key=distances.__getitem__, default=None)


def _move_element(element: Element, old_box: Box, new_box: Box) -> Element:
    """Map `element` from `old_box` to `new_box`. Offsets outside the box are not scaled."""

    def transform_points(points: ArrayLike, is_data: bool = False) -> np.ndarray:
        offsets = np.asarray(points) - old_box[:2]
        scalable = offsets if is_data else offsets.clip(0, old_box[2:])
        return new_box[:2] + scalable * new_box[2] / old_box[2] + offsets - scalable

    if isinstance(element, ScenePath):
        points = transform_points(element.points, is_data=bool(element.clip))
        return replace(element, points=points, clip=element.clip and new_box)
    x, y = transform_points([element.x, element.y - element.offset])
    # Shift a label to the left if it would overflow the right margin.
    if element.anchor == "start" and not element.vertical:
        right_edge = new_box[0] + new_box[2] + _RIGHT_BOTTOM_MARGINS[0]
        x = max(2, min(x, right_edge - CHAR_WIDTH * len(element.text)))
    return replace(element, x=x, y=y + element.offset)


def _append_captions(captions: list[Element], column: Scene) -> None:
    """Append a row to `column` for each text, indented by the legend handles that precede it."""
    indent = 8.0
    for element in captions:
        if isinstance(element, ScenePath):
            low, high = np.nanmin(element.points, axis=0), np.nanmax(element.points, axis=0)
            shift = indent - low[0], column.height + 10 - (low[1] + high[1]) / 2
            column.add(replace(element, points=element.points + shift))
            indent += high[0] - low[0] + 6
            continue
        for line in wrap(element.text, max(10, int((column.width - indent) / CHAR_WIDTH))):
            y = column.height + 14
            column.add(
                SceneText(indent, y, line, "start", element.size, element.colour, element.bold)
            )
            column.height += 18
        indent = 8
    column.height += 4
