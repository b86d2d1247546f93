"""The settings that gdlab adds to nbgrader_config.py. The class names are the section names."""

import json
from pathlib import Path

from traitlets import Bool, Float, List, Unicode
from traitlets.config import Configurable

from ..filesystem.writing import write_atomically

MB = 2**20
DEFAULT_CELL_TIMEOUT_SECONDS = 120


class Limits(Configurable):
    """Resource limits for students' code and files."""

    cpu_seconds = Float(3, min=0.1, help="CPU time per test or statement.", config=True)
    memory_mb = Float(1024, min=64, help="Memory per notebook.", config=True)
    output_mb = Float(10, min=1, help="Size of a written file or of all images.", config=True)
    notebook_mb = Float(50, min=0.1, help="Size of one submitted file.", config=True)
    allow_unconfined = Bool(False, help="Grade even if the self-test fails.", config=True)


class Release(Configurable):
    """Settings of `gdlab release`."""

    extra_files = List(Unicode(), help="Glob patterns of extra files to release.", config=True)
    cell_timeout_seconds = Float(
        DEFAULT_CELL_TIMEOUT_SECONDS, min=1, help="Timeout per cell during a release.", config=True
    )


def write_config_guard(root: Path) -> None:
    """Write nbgrader_config.json, which nbgrader reads even if nbgrader_config.py is broken."""
    path = root / "nbgrader_config.json"
    if not path.exists():
        settings = {"Exporter": {"preprocessors": ["gdlab.nbgrader_setup.RequireSettings"]}}
        write_atomically(path, f"{json.dumps(settings, indent=2)}\n".encode())
