"""The explorer widget: reads the controls, draws a scene, and sends it to the browser."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from threading import RLock
from types import SimpleNamespace
from typing import Any

import anywidget
import ipywidgets as widgets
import numpy as np
import traitlets
from IPython.display import display

from gdlab_runtime.api.my_work import track_loaded_answers
from gdlab_runtime.colab import is_in_colab

from .controls import select_nearest_value
from .lifecycle import register_listener
from .narrow_layout import make_column_layout
from .render import render_png, render_svg
from .runner import AnswerRunner, capture_namespace
from .scene import Box, Scene

# JupyterLab may handle widget messages in a second thread while a cell is also drawing.
_draw_lock = RLock()

# One attribute for each control's value, and `start` for the point that a click selected.
ControlValues = SimpleNamespace


class FrameView(anywidget.AnyWidget):
    """The browser-side view (view.js), which displays `frame`."""

    # Passed as text: given a path, anywidget watches the file and never releases the view.
    _esm = Path(__file__).with_name("view.js").read_text("utf-8")
    _css = Path(__file__).with_name("view.css").read_text("utf-8")
    frame = traitlets.Dict().tag(sync=True)


class Explorer:
    """An interactive figure that is redrawn whenever one of its controls changes.

    Args:
        title: the figure's accessible name.
        draw: returns the scene for the controls' values. It runs answers with its runner.
        controls: the input widgets, by attribute name in `ControlValues`.
        start: the initial value of `ControlValues.start`.
        click_handlers: callbacks by click target. A click on any other target sets `start`.
    """

    def __init__(
        self,
        title: str,
        draw: Callable[[ControlValues, AnswerRunner], Scene],
        controls: dict[str, widgets.ValueWidget],
        start: Iterable[float] = (),
        click_handlers: Mapping[str, Callable[[np.ndarray], None]] | None = None,
    ) -> None:
        self.title, self.controls, self.start = title, controls, np.array(start, dtype=float)
        self._draw, self._click_handlers, self._runner = draw, click_handlers or {}, AnswerRunner()
        self._frame_number = 0
        self._column_width = 0  # The width of the single-column layout, or 0 for the wide layout.
        self._used_answers: set[str] = set()  # The names of the answers that `draw` has loaded.
        self._is_handling_click = self._is_closed = False
        self.view = FrameView()
        self.view.on_msg(self._handle_message)
        self.control_box = widgets.Box(list(controls.values())).add_class("gdlab-controls")
        self.widget = widgets.VBox([self.control_box, self.view]).add_class("gdlab-explorer")
        for control in controls.values():
            control.observe(self.refresh, "value")
        self.refresh()
        register_listener(self)  # Last, because `close` fails if the first frame was interrupted.

    def _ipython_display_(self) -> None:
        if self._is_closed:
            print(f"{self.title}: this explorer was closed when its cell was run again.")
            return
        display(self.widget)
        self.draw_remaining_frames()
        if is_in_colab():
            return  # view.css can hide the static image only in JupyterLab's DOM.
        # A separate output: in the widget's output, JupyterLab would show "model not found".
        image = {"image/png": render_png(self.scene.with_notes()), "text/plain": self.title}
        display(image, metadata={"gdlab": {"explorer": self.title}}, raw=True)

    def draw_remaining_frames(self) -> None:
        """Refresh until a scene that is computed incrementally is complete."""
        while self.scene.is_incomplete:
            self.refresh()

    def refresh(self, change: object = None) -> None:
        """Draw a frame. The browser sends a control's next value only after this returns."""
        with _draw_lock, np.errstate(all="ignore"):
            if self._is_handling_click or self._is_closed:
                return
            values = {name: control.value for name, control in self.controls.items()}
            with track_loaded_answers() as loaded_answers:
                self.scene = self._draw(ControlValues(start=self.start, **values), self._runner)
            self._used_answers.update(loaded_answers)
            self._runner.namespace = capture_namespace()
            self._send_frame()

    def refresh_if_stale(self) -> None:
        """Refresh if the notebook has redefined an answer that the scene depends on."""
        previous, current = self._runner.namespace, capture_namespace()
        if any(current.get(name) != previous.get(name) for name in tuple(self._used_answers)):
            self.refresh()

    def close(self) -> None:
        """Release the widgets, in the kernel and in the browser."""
        with _draw_lock:
            for widget in self.widget, self.control_box, self.view, *self.controls.values():
                for model in filter(None, (widget, widget.layout, getattr(widget, "style", None))):
                    model.close()
            # IPython's `Out` retains this object, so drop its references to everything else.
            del self.widget, self.control_box, self.view, self.controls, self.scene
            del self._draw, self._click_handlers, self._runner
            self._is_closed = True

    def _handle_message(self, view: FrameView, message: dict[str, Any], buffers: object) -> None:
        with _draw_lock:
            match message:
                case {"target": target, "position": position} if target in self.scene.targets:
                    self._handle_click(target, position, message.get("from_keyboard", False))
                case {"typed_text": text, "control_index": index}:
                    select_nearest_value(self.control_box.children[index], text)
                case {"column_width": width} if width != self._column_width:
                    self._column_width = width
                    self._send_frame()
                case {"displayed_frame": self._frame_number}:
                    self.refresh()

    def _handle_click(self, target: str, position: list[float], from_keyboard: bool) -> None:
        panel = self.scene.targets[target]
        point = panel.to_data(*position)
        if not from_keyboard:  # The arrow keys must be able to move away from a snap point.
            point = panel.apply_snapping(point)
        self._is_handling_click = True  # Draw one frame, even if the handler sets several controls.
        try:
            if target in self._click_handlers:
                self._click_handlers[target](point)
            else:
                self.start = point
        finally:
            self._is_handling_click = False
        self.refresh()

    def _send_frame(self) -> None:
        scene, boxes = self.scene, {panel: panel.box for panel in self.scene.panels}
        if self._column_width:
            scene, boxes = make_column_layout(scene, self._column_width)
        scene = scene.with_notes()
        self._frame_number += 1
        self.view.frame = {
            "number": self._frame_number,
            "svg": render_svg(scene, self.title, f"gdlab{id(self)}"),
            "column_width": self._column_width,
            "timeline": scene.timeline and scene.timeline._asdict(),
            "is_incomplete": self.scene.is_incomplete,
            "targets": {
                name: {"style": _to_css(boxes[panel], scene), "position": panel.cursor.tolist()}
                for name, panel in self.scene.targets.items()
            },
        }


def _to_css(box: Box, scene: Scene) -> dict[str, str]:
    """Return the CSS position and size of `box`, as percentages of the size of `scene`."""
    percentages = 100 * np.array(box) / ([scene.width, scene.height] * 2)
    return {key: f"{x:.3f}%" for key, x in zip(("left", "top", "width", "height"), percentages)}
