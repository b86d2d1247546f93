"""Time measurement for commands, which run in a subprocess, and for functions."""

import compileall
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import gdlab
import gdlab_helpers
import gdlab_runtime

BIN_DIRECTORY = Path(sys.executable).parent


class CommandTiming(NamedTuple):
    seconds: float
    peak_mb: float  # Resident memory of the main process only.
    cpu_seconds: float  # Total CPU time of the main process and its descendants.


def compile_bytecode() -> None:
    """Compile all packages, as pip does on install, so that timings exclude compilation."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    package_directories = *gdlab.__path__, *gdlab_helpers.__path__, *gdlab_runtime.__path__
    for directory in sysconfig.get_path("purelib"), *package_directories:
        compileall.compile_dir(directory, quiet=2)


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall-clock time of `function()` in seconds."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_command(program: str, *arguments: object, cwd: Path) -> CommandTiming:
    """Run `program` from this virtual environment. On failure, exit with its output."""
    environment = {**os.environ, "PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}"}
    command = [str(BIN_DIRECTORY / program), *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=output, stderr=output)
        with ThreadPoolExecutor() as executor:
            peak_mb = executor.submit(_measure_peak_mb, psutil.Process(process.pid))
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        if status:
            output.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()[-3000:]}")
    return CommandTiming(seconds, peak_mb.result(), usage.ru_utime + usage.ru_stime)


def _measure_peak_mb(process: psutil.Process) -> float:
    """Poll `process` until it exits, and return its peak resident memory in MiB.

    `ru_maxrss` is unusable, because it includes the memory of the parent process.
    """
    peak_bytes = 0
    with suppress(psutil.Error):
        while True:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.02)
    return peak_bytes / 2**20


def use_stock_nbgrader(course_directory: Path) -> None:
    """Replace the course's configuration with one that does not load gdlab."""
    config = 'get_config().CourseDirectory.course_id = "gdlab"\n'
    (course_directory / "nbgrader_config.py").write_text(config)
    (course_directory / "nbgrader_config.json").unlink()
