"""Renders untrusted Markdown, TeX and code as sanitized HTML that requires no network access."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from html import escape

from jinja2 import Environment, PackageLoader, StrictUndefined, Template, select_autoescape
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup
from math_core import LatexError, LatexToMathML
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from gdlab_runtime.checks.result import Status
from gdlab_runtime.display.html import render_inline_code

from ..formatting import format_count, format_points
from ..grading.figures import replace_images_with_labels
from ..results import ExerciseResult

_MAX_TEXT_LENGTH = 20_000  # Longer answers are truncated.
_CONVERTER = LatexToMathML(allow_unreliable_rendering=True, fancy_error=False, max_expansions=20)
_LEXER, _FORMATTER = PythonLexer(stripnl=False), HtmlFormatter(nowrap=True)
# Asterisks between two operands, as in beta**k or (a + b)*(c + d).
_OPERATOR = re.compile(r"(?<=[^\W_]|[)\]])\*+(?=[^\W_]|\()")
# Matches math, literal spans, and the inline syntax on which Jupyter and `render_markdown` differ.
_INLINE_SYNTAX = re.compile(
    r"(?P<math>\$\$.+?\$\$|\$[^$]+\$|\\begin\{(?P<name>[a-z]+\*?)\}.+?\\end\{(?P=name)\})"
    r"|(?P<literal>\\.|(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)|`+|~~)"
    rf"|[<~]|!(?=\[)|{_OPERATOR.pattern}",
    re.DOTALL,
)
# The symbol and the label of each display state. The keys are also CSS class names.
STATE_LABELS: dict[str, tuple[str, str]] = {
    Status.RIGHT: ("✓", "right"),
    "accepted": ("✓", "full marks"),
    "adjusted": ("±", "set by hand"),
    "partly": ("◐", "partly right"),
    Status.WRONG: ("✕", "wrong"),
    Status.ERROR: ("!", "error"),
    Status.TIMEOUT: ("∞", "too slow"),
    Status.UNANSWERED: ("·", "unanswered"),
    "waiting": ("✎", "awaits marking"),
    Status.NOT_GRADED: ("?", "not graded"),
}


def get_display_state(exercise: ExerciseResult) -> str:
    """Return the key of `STATE_LABELS` for `exercise`."""
    if exercise.awaits_marking:
        return "waiting"
    points, is_right = exercise.points, exercise.status == Status.RIGHT
    # A manual grade overrides the autograder's status, so the state must agree with `points`.
    if points and points >= exercise.max_points and not is_right:
        return "accepted"
    if points and exercise.is_written and exercise.status == Status.WRONG:
        return "partly"
    if points is not None and (points < exercise.max_points if is_right else points > 0):
        return "adjusted"
    return exercise.status


def label_images(markdown: str) -> str:
    """Return `markdown` with each image replaced by a numbered label."""
    return replace_images_with_labels(markdown)[0]


def truncate_text(text: str) -> str:
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    return f"{text[:_MAX_TEXT_LENGTH]}\n\n[The rest is not shown.]"


def _render_math(tex: str, is_block: bool) -> str:
    # The converter does not support $...$ inside \text{}, so split the \text{} around each formula.
    flattened_tex = re.sub(
        r"\\text\{(?:[^{}$]|\$[^$]*\$)*\}",
        lambda text: re.sub(r"\$([^$]*)\$", r"}{\1}\\text{", text[0]),
        tex,
    )
    try:
        mathml = _CONVERTER.convert_with_local_state(flattened_tex, displaystyle=is_block)
    except LatexError:
        mathml = ""
    # Reject the commands with which a formula could set HTML attributes.
    if not mathml or re.search(r"\\(?:href|url|style|class)\b", tex):
        return f"<code>{escape(tex)}</code>"
    return mathml


def _parse_operator(state: StateInline, silent: bool) -> bool:
    """Parse `*` or `**` between operands as text, so that two operators do not form emphasis."""
    if not (match := _OPERATOR.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += match[0]
    state.pos = match.end()
    return True


def _render_image_placeholder(renderer: object, tokens: list[Token], index: int, *_: object) -> str:
    return f"<em>[picture: {escape(tokens[index].content)}]</em>"


@cache
def _get_markdown_parser() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"html": False})
    parser.inline.ruler.before("emphasis", "operator", _parse_operator)
    parser.use(
        dollarmath_plugin,
        allow_labels=False,
        double_inline=True,
        renderer=lambda tex, options: _render_math(tex, options["display_mode"]),
    )
    parser.use(amsmath_plugin, renderer=lambda tex: _render_math(tex, is_block=True))
    parser.add_render_rule("image", _render_image_placeholder)
    return parser


@lru_cache(4096)
def render_markdown(text: str) -> Markup:
    """Render `text` with formulas as MathML, raw HTML escaped, and images as placeholders."""
    return Markup(_get_markdown_parser().render(truncate_text(text)))


def escape_for_jupyter(text: str) -> str:
    """Escape HTML, images and operators, so that Jupyter renders `text` like `render_markdown`."""

    def escape_match(match: re.Match) -> str:
        if match["math"]:
            return match[0].replace("<", "< ")  # Equivalent in TeX, but not an HTML tag.
        return match["literal"] or "".join(f"&#{ord(character)};" for character in match[0])

    lines = re.split(r"\r\n?|\n", truncate_text(text))
    tokens = _get_markdown_parser().parse("\n".join(lines))
    # A set, because all cells of a table row have the same line range.
    line_ranges = {tuple(token.map) for token in tokens if token.type == "inline" and token.map}
    for start, end in line_ranges:
        lines[start:end] = _INLINE_SYNTAX.sub(escape_match, "\n".join(lines[start:end])).split("\n")
    return "\n".join(lines)


@lru_cache(4096)
def render_text(text: str) -> Markup:
    """Render plain `text`, such as a check's message, with code spans in backticks."""
    return Markup(render_inline_code(truncate_text(text)))


def render_code(source: str, faulty_lines: Sequence[int] = ()) -> Markup:
    """Render `source` with syntax highlighting and, if any, its `faulty_lines` (1-based) marked."""
    lines = _highlight_lines(source)
    if faulty_lines:
        lines = [
            f'<span class="{"line faulty" if number in faulty_lines else "line"}">{line}</span>'
            for number, line in enumerate(lines, start=1)
        ]
    return Markup('<pre class="code">' + "\n".join(lines) + "</pre>")


@lru_cache(4096)
def _highlight_lines(source: str) -> list[str]:
    return highlight(truncate_text(source), _LEXER, _FORMATTER).removesuffix("\n").split("\n")


def format_notebook_title(notebook_name: str) -> str:
    """Convert a `notebook_name` such as "03_deterministic" to "3. Deterministic"."""
    return re.sub(r"^0*(\d+)_", r"\1. ", notebook_name).replace("_", " ").title()


def load_template(name: str) -> Template:
    return _get_environment().get_template(name)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("gdlab.reports"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # Templates refer to each filter by the name of its function.
    filters = (
        escape_for_jupyter,
        format_count,
        format_notebook_title,
        format_points,
        get_display_state,
        label_images,
        render_code,
        render_markdown,
        render_text,
        truncate_text,
    )
    environment.filters |= {function.__name__: function for function in filters}
    environment.globals["STATE_LABELS"] = STATE_LABELS
    return environment
