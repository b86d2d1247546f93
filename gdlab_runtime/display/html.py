"""Escapes untrusted text, and renders the HTML of a check's result."""

import re
from html import escape


def remove_control_characters(text: str) -> str:
    """Replace each non-printable character, such as a terminal escape, with a space."""
    return "".join(character if character.isprintable() else " " for character in text)


def render_box(content: str, colour: str, side_content: str = "") -> str:
    """Return the HTML of a tinted box. MathJax ignores it, and it inherits the text colour.

    Args:
        content: the HTML inside the box.
        colour: the colour of the border and the background, as "#rrggbb".
        side_content: HTML on the right of `content`, or below it in a narrow window.
    """
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="display:flex;flex-wrap:wrap;'
        f'gap:8px 20px;padding:8px 12px;border-left:4px solid {colour};background:{colour}14">'
        f'<div style="flex:1 1 24em;min-width:0">{content}</div>{side_content}</div>'
    )


def render_inline_code(text: str) -> str:
    """Escape `text` as HTML, and convert each span between backticks to a `code` element."""
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text))
