"""Runs a notebook's cells in a subprocess, with a timeout for each cell.

The subprocess reads its arguments as JSON from standard input, and prints its result as JSON.
It sets an alarm before each cell. SIGALRM terminates it even inside a C function.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..exceptions import CourseError

_TIMEOUT_VARIABLE = "GDLAB_CELL_TIMEOUT_SECONDS"
_CELL_MARKER = "\ngdlab runs cell: "
_RESULT_MARKER = "\ngdlab result: "


class ProcessExitError(CourseError):
    """The subprocess exited without a result. The message is its stderr, or its exit status."""


def run_notebook_process(
    python_options: list[str],
    notebook_path: Path,
    arguments: dict[str, object],
    environment: dict[str, str],
    timeout_seconds: float,
) -> Any:
    """Run Python in the directory of `notebook_path`, and return its result.

    Args:
        python_options: Ends with `-m` and the name of a module that calls `serve_request`.
        arguments: JSON-serializable keyword arguments for that module's handler.
        environment: Variables to add to the environment of the subprocess.
        timeout_seconds: The timeout of each cell.

    Raises:
        CourseError: A cell exceeded `timeout_seconds`.
        ProcessExitError: The subprocess exited without a result.
    """
    process = subprocess.run(
        [sys.executable, *python_options, notebook_path.stem],
        cwd=notebook_path.parent,
        env=os.environ | environment | {_TIMEOUT_VARIABLE: str(timeout_seconds)},
        input=json.dumps(arguments),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if process.returncode == -signal.SIGALRM:
        raise CourseError(
            f"{notebook_path.name}: the cell `{_find_last_value(process.stdout, _CELL_MARKER)}` "
            f"did not finish within {timeout_seconds:g} s. If it has no infinite loop, increase "
            "`c.Release.cell_timeout_seconds` in nbgrader_config.py."
        )
    if _RESULT_MARKER not in process.stdout:
        raise ProcessExitError(process.stderr.strip() or process.returncode)
    return json.loads(_find_last_value(process.stdout, _RESULT_MARKER))


def serve_request(handler: Callable[..., object]) -> None:
    """In the subprocess: call `handler(notebook_name, **arguments)`, and print its result."""
    try:
        print(_RESULT_MARKER + json.dumps(handler(sys.argv[1], **json.load(sys.stdin))), flush=True)
    except CourseError as error:
        sys.exit(str(error))


def start_cell_timer(cell_id: str) -> None:
    """In the subprocess: report `cell_id` on standard output, and restart the alarm."""
    os.write(1, f"{_CELL_MARKER}{cell_id}\n".encode())
    signal.setitimer(signal.ITIMER_REAL, float(os.environ[_TIMEOUT_VARIABLE]))


def _find_last_value(output: str, marker: str) -> str:
    """Return the rest of the line after the last occurrence of `marker` in `output`."""
    return output.rpartition(marker)[2].partition("\n")[0]
