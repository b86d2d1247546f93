"""The SVG widget: an `Explorer` sends a `Scene` to the browser whenever a control changes."""

from .explorer import ControlValues, Explorer
from .runner import Answer, AnswerRunner
from .scene import Panel, Scene, SceneText, Timeline

__all__ = [
    "Answer",
    "ControlValues",
    "Explorer",
    "Panel",
    "AnswerRunner",
    "Scene",
    "SceneText",
    "Timeline",
]
