"""Converts the images in Markdown to numbered labels in the text and figures below it.

Markdown renderers disagree on where an image is allowed, so no image is left inline.
"""

import base64
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

from .markdown_links import LINK_DEFINITION, Span, find_links, replace_spans

# The metadata key under which an autograded cell stores the captions of its figures.
CAPTIONS_KEY = "gdlab_pictures"

_SVG = "image/svg+xml"  # Rendered only in an <img>, where it runs no script and loads no resource.
_MIME_TYPES = "image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp", "image/avif", _SVG
_DATA_URI = re.compile(r"data:([^;,]*)([^,]*),(.*)", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class EncodedImage:
    mime_type: str
    encoded: str  # Base64.

    @property
    def uri(self) -> str:
        return f"data:{self.mime_type};base64,{self.encoded}"


@dataclass(frozen=True)
class CaptionedImage:
    caption: str  # If `image` is None, the caption gives the reason.
    image: EncodedImage | None = None


def replace_images_with_labels(markdown: str) -> tuple[str, list[str]]:
    """Return `markdown` with each image replaced by "(picture N)", and the images' URLs."""
    labels: dict[Span, str] = {}
    urls, references = [], set()
    for link in find_links(markdown):
        if link.image_span:
            urls.append(link.url)
            references.add(link.reference)
            suffix = f": {link.alt_text}" if link.alt_text else ""
            labels[link.image_span] = f"(picture {len(urls)}{suffix})"
    text = LINK_DEFINITION.sub(
        lambda match: "" if match[1].casefold() in references else match[0],
        replace_spans(markdown, labels),
    )
    return text, urls


def build_figures(
    urls: list[str], embedded_images: list[tuple[str, EncodedImage]]
) -> list[CaptionedImage]:
    """Return a figure for each of `urls`, then for each embedded image that no URL refers to.

    Args:
        embedded_images: (URL, image) pairs. Two cells can use one URL for different images.
    """
    images_by_url: dict[str, list[EncodedImage]] = {}
    for url, image in embedded_images:
        images_by_url.setdefault(unquote(url), []).append(image)
    numbers: dict[EncodedImage, int] = {}
    figures = []
    for number, url in enumerate(urls, 1):
        candidates = _decode_data_uri(url) or images_by_url.get(unquote(url), [])
        if unused_image := next((image for image in candidates if image not in numbers), None):
            numbers[unused_image] = number
            figures.append(CaptionedImage(f"Picture {number}", unused_image))
        elif candidates:
            figures.append(
                CaptionedImage(f"Picture {number} is picture {numbers[candidates[-1]]} again.")
            )
        else:
            figures.append(
                CaptionedImage(f"Picture {number} cannot be shown: {_get_missing_reason(url)}")
            )
    for image in dict.fromkeys(image for _, image in embedded_images if image not in numbers):
        figures.append(CaptionedImage(f"Picture {len(figures) + 1}", image))
    return figures


def extract_image(bundle: object) -> EncodedImage | None:
    """Return the first valid image in a MIME `bundle`, which is untrusted JSON, or None."""
    if not isinstance(bundle, dict):
        return None
    for mime_type in _MIME_TYPES:
        text = join_lines(bundle.get(mime_type))
        with suppress(ValueError):
            if mime_type == _SVG and "<" in text:  # Some editors store SVG as plain text.
                return EncodedImage(mime_type, base64.b64encode(text.encode()).decode())
            if base64.b64decode(encoded := "".join(text.split()), validate=True):
                return EncodedImage(mime_type, encoded)
    return None


def join_lines(value: object) -> str:
    """Return the text of an nbformat multiline string: a string or a list of strings."""
    lines = value if isinstance(value, list) else [value]
    return "".join(line for line in lines if isinstance(line, str))


def format_attachment_name(figure_number: int) -> str:
    return f"picture-{figure_number}"


def read_stored_figures(cell: dict[str, Any]) -> list[CaptionedImage]:
    """Return the figures of a `cell` of a notebook in `autograded/`."""
    attachments = cell.get("attachments", {})
    return [
        CaptionedImage(caption, extract_image(attachments.get(format_attachment_name(number))))
        for number, caption in enumerate(cell["metadata"].get(CAPTIONS_KEY, []), 1)
    ]


def _decode_data_uri(url: str) -> list[EncodedImage]:
    """Return the image in `url`, or an empty list if it is not the data URI of a valid image."""
    if not (match := _DATA_URI.fullmatch(url)):
        return []
    mime_type, parameters, content = match.groups()
    data = unquote_to_bytes(content)
    encoded = data if parameters.lower().endswith("base64") else base64.b64encode(data)
    image = extract_image({mime_type.lower(): encoded.decode(errors="replace")})
    return [image] if image else []


def _get_missing_reason(url: str) -> str:
    if re.match(r"(?i)(https?:)?//", url):
        return f"it is on the web, and nothing is fetched from there ({url[:200]})."
    return f"it is not in the submission, or not in a form that browsers show ({url[:80]})."
