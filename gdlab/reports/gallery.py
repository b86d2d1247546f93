"""Collects thumbnails of the plots that students passed to `share`."""

import base64
import io
import json
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, zip_longest
from pathlib import Path

from PIL import Image

from gdlab_runtime.notebook.cells import SHARE_KEY

from ..course.assignment import Assignment
from ..digest import compute_digest
from ..results import StudentResult

MAX_PLOT_COUNT = 48
_THUMBNAIL_SIZE = 800, 600
_MAX_PIXEL_COUNT = 25_000_000


@dataclass(frozen=True)
class SharedPlot:
    student: StudentResult
    title: str
    webp_base64: str
    size: tuple[int, int]

    @property
    def digest(self) -> str:
        return compute_digest(self.webp_base64)


def collect_shared_plots(
    assignment: Assignment, results: list[StudentResult]
) -> tuple[list[SharedPlot], int]:
    """Return at most `MAX_PLOT_COUNT` plots, selected round-robin by student, and the total."""
    queues = []
    for result in results:
        directory = assignment.course.autograded_directory / result.id / assignment.name
        files = [(path, path.stat().st_mtime_ns) for path in sorted(directory.glob("*.ipynb"))]
        queue = [(result, *file, index) for file in files for index in range(_count_plots(*file))]
        if queue:
            queues.append(queue[::-1])
    queues.sort(key=lambda queue: -queue[0][2])  # Most recently graded student first.
    candidates = [candidate for candidate in chain(*zip_longest(*queues)) if candidate]
    plots: list[SharedPlot] = []
    for student, path, mtime_ns, index in candidates:
        if len(plots) < MAX_PLOT_COUNT and (thumbnail := _create_thumbnail(path, mtime_ns, index)):
            plots.append(SharedPlot(student, *thumbnail))
    return plots, len(candidates)


def _read_plots(path: Path) -> list[tuple[str, str]]:
    """Return the title and base64 PNG of each shared plot in the notebook at `path`."""
    data = path.read_bytes()
    if SHARE_KEY.encode() not in data:
        return []
    outputs = (output for cell in json.loads(data)["cells"] for output in cell.get("outputs", []))
    return [
        (str(output["metadata"][SHARE_KEY])[:200], "".join(output["data"]["image/png"]))
        for output in outputs
        if SHARE_KEY in output.get("metadata", {}) and "image/png" in output.get("data", {})
    ]


@lru_cache(20_000)
def _count_plots(path: Path, mtime_ns: int) -> int:
    """Return the number of shared plots at `path`. `mtime_ns` is only a cache key."""
    return len(_read_plots(path))


@lru_cache(4 * MAX_PLOT_COUNT)
def _create_thumbnail(
    path: Path, mtime_ns: int, index: int
) -> tuple[str, str, tuple[int, int]] | None:
    """Return the title, base64 WebP and size of plot `index`; None if invalid or too large."""
    title, png_base64 = _read_plots(path)[index]
    buffer = io.BytesIO()
    try:
        with Image.open(io.BytesIO(base64.b64decode(png_base64)), formats=["PNG"]) as image:
            if image.width * image.height > _MAX_PIXEL_COUNT:
                return None
            image.thumbnail(_THUMBNAIL_SIZE)
            image.save(buffer, "WEBP", quality=80, method=2)
            return title, base64.b64encode(buffer.getvalue()).decode(), image.size
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return None
