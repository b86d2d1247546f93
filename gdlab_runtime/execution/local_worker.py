"""Runs a worker in a new Python process on the student's computer, on any operating system."""

import os
import queue
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

import psutil

from ..context import get_context
from ..exceptions import LabError
from ..packages import PACKAGE_ROOT, RELEASE_PACKAGES
from .protocol import ResourceLimits
from .supervisor import Supervisor
from .worker import WORKER_ENVIRONMENT

# The packages are in the student's directory. It is removed from `sys.path` again, so that an
# answer cannot import a file that is missing from the submission.
_WORKER_SCRIPT = f"""
import sys
sys.path.insert(0, sys.argv[1])
import {", ".join(RELEASE_PACKAGES)}
del sys.path[0]
from gdlab_runtime.execution.worker import main
main()
"""


class LocalSupervisor(Supervisor):
    """Runs tasks on the files under `root`, with no sandbox."""

    def __init__(self, root: Path) -> None:
        super().__init__(ResourceLimits())
        self._root = root

    def _start_worker(self) -> "_PipeChannel":
        self._pipes = _PipeChannel(self._root)
        return self._pipes

    def _kill_worker(self, pid: int) -> None:
        with suppress(psutil.Error):
            for child in psutil.Process(self._pipes.process.pid).children(recursive=True):
                child.kill()
        self._pipes.process.kill()

    def _make_startup_error(self) -> Exception:
        return LabError(f"A Python subprocess could not be started. {self._pipes.read_error()}")


class _PipeChannel:
    """A new worker's standard input and output, as a `Channel`.

    A thread reads the output, because a pipe has no timeout on Windows.
    """

    def __init__(self, root: Path) -> None:
        reference_directory = get_context().reference_data.directory.resolve()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `close`)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER_SCRIPT, PACKAGE_ROOT, reference_directory],
            cwd=root,
            env=os.environ | WORKER_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
        )
        self._stdin = cast(IO[bytes], self.process.stdin)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._timeout_seconds = 0.0
        threading.Thread(target=self._read_lines, args=[self.process.stdout], daemon=True).start()

    def _read_lines(self, stdout: IO[bytes]) -> None:
        with stdout:
            for line in stdout:
                self._lines.put(line)
        self._lines.put(b"")

    def settimeout(self, seconds: float, /) -> None:
        self._timeout_seconds = seconds

    def sendall(self, data: bytes, /) -> None:
        self._stdin.write(data)
        self._stdin.flush()

    def recv(self, size: int, /) -> bytes:
        try:
            return self._lines.get(timeout=self._timeout_seconds)
        except queue.Empty:
            raise TimeoutError from None

    def read_error(self) -> str:
        """Return the last line of the worker's standard error."""
        self._stderr.seek(0)
        return self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]

    def close(self) -> None:
        self.process.wait()
        with suppress(OSError):
            self._stdin.close()
        self._stderr.close()
