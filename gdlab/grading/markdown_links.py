"""The scanner for images and links in Markdown."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

type Span = tuple[int, int]  # Start and end offsets in the Markdown text.

LINK_DEFINITION = re.compile(r"^ {0,3}\[([^\[\]\n]+)\]:[ \t]*(\S.*)$", re.MULTILINE)
_LINK_TITLE = re.compile(r"""\s(?:"[^"]*"|'[^']*')$""")
_HTML_ATTRIBUTE = re.compile(
    r"""(?<=[\s"'/])([^\s"'/=>]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s>]*+))"""
)
_TARGET = r"(?: [^()]++ | \( [^()]*+ \) )*+"
_LINK = re.compile(
    rf"""
    `[^`\n]++`  # Inline code is matched so that its content is skipped.
    | (?P<tag> <img\s (?: [^<>"']++ | "[^"]*+" | '[^']*+' )*+ > )
    | !\[ (?P<alt> (?: [^\[\]]++ | \[ [^\[\]]*+ \] )*+ ) \]
      (?: \( (?P<image_target> {_TARGET} ) \) | \[ (?P<reference> [^\[\]]*+ ) \] )?
    | \]\( (?= (?P<link_target> {_TARGET} ) \) )
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class MarkdownLink:
    """An image, an inline link or a link definition."""

    url: str
    target_span: Span  # The URL as written, with any angle brackets and title.
    image_span: Span | None = None  # The complete image syntax. None if this is not an image.
    alt_text: str = ""
    reference: str = ""  # For `![alt][reference]`: the case-folded name of the definition.


def find_links(markdown: str) -> Iterator[MarkdownLink]:
    """Yield the link definitions in `markdown`, then its images and inline links in order."""

    def parse_url(span: Span) -> str:
        target = _LINK_TITLE.sub("", markdown[slice(*span)].strip())
        return target.strip().removeprefix("<").removesuffix(">")

    definitions = {}
    for match in LINK_DEFINITION.finditer(markdown):
        definitions[match[1].casefold()] = match.span(2)
        yield MarkdownLink(parse_url(match.span(2)), match.span(2))
    for match in _LINK.finditer(markdown):
        if match["tag"]:
            yield _parse_image_tag(markdown, match.span())
        elif match["link_target"] is not None:
            yield MarkdownLink(parse_url(span := match.span("link_target")), span)
        elif match["image_target"] is not None:
            span = match.span("image_target")
            yield MarkdownLink(parse_url(span), span, match.span(), match["alt"])
        elif (name := (match["reference"] or match["alt"] or "").casefold()) in definitions:
            span = definitions[name]
            yield MarkdownLink(parse_url(span), span, match.span(), match["alt"], name)


def replace_spans(text: str, replacements: dict[Span, str]) -> str:
    """Return `text` with `replacements` applied. A span that overlaps an earlier one is skipped."""
    segments, offset = [], 0
    for (start, end), replacement in sorted(replacements.items()):
        if start >= offset:
            segments += [text[offset:start], replacement]
            offset = end
    return "".join(segments) + text[offset:]


def _parse_image_tag(markdown: str, tag_span: Span) -> MarkdownLink:
    spans = {"src": (0, 0), "alt": (0, 0)}
    for attribute in _HTML_ATTRIBUTE.finditer(markdown, *tag_span):
        spans[attribute[1].lower()] = attribute.span(attribute.lastindex or 0)
    url, alt_text = (html.unescape(markdown[slice(*spans[name])]) for name in ("src", "alt"))
    if not url.startswith(("attachment:", "data:")):
        alt_text = markdown[slice(*tag_span)]  # The image cannot be rendered, so show the tag.
    return MarkdownLink(url, spans["src"], tag_span, alt_text)
