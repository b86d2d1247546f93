"""Support for Google Colab, where a notebook's first cell has changed to its Drive directory."""

import sys
from collections.abc import Iterator
from pathlib import Path


def is_in_colab() -> bool:
    """Return whether this is a Colab kernel, which imports `google.colab` at start-up."""
    return "google.colab" in sys.modules


def download_file(path: Path) -> None:
    """In Colab, send the file at `path` from the remote machine to the student's browser."""
    if is_in_colab():
        from google.colab import files

        files.download(str(path))


def describe_drive_directory(directory: Path) -> Iterator[str]:
    """In Colab, yield a notice that the open notebook may not be the one in `directory`."""
    if is_in_colab():
        yield (
            f"Only what Drive holds in `{directory}` counts, and a save can take a minute to "
            "arrive. If you work in an uploaded notebook or in a copy, move it there from Colab "
            "Notebooks."
        )
