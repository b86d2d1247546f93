"""The grader's side of the sandbox: starts the fork server and requests children from it."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self

from gdlab_runtime.execution.worker import WORKER_ENVIRONMENT
from gdlab_runtime.manifest import ManifestJson
from gdlab_runtime.packages import PACKAGE_ROOT, RELEASE_PACKAGES

from ..course.settings import Limits
from ..exceptions import CourseError
from ..filesystem.writing import write_atomically
from .fork_server import SETTINGS_FILENAME, ServerSettings, ServerStatus

_SERVER_COMMAND = sys.executable, "-P", "-m", "gdlab.sandbox.fork_server"
# The only variables of the instructor's environment that students' code inherits, by exact name.
_INHERITED_VARIABLES = {
    *("PATH", "HOME", "MPLCONFIGDIR", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"),
    *("LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY"),
    *("LC_NUMERIC", "LC_TIME", "PYTHONIOENCODING", "PYTHONUTF8"),
    *("PYTHONHOME", "PYTHONPATH", "PYTHONPLATLIBDIR", "PYTHONNOUSERSITE", "PYTHONUSERBASE"),
    *("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"),
    *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH"),
}
_SERVER_ENVIRONMENT = WORKER_ENVIRONMENT | {
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
    "PYTHONUNBUFFERED": "",
}


class SandboxSelfTestError(CourseError):
    """A forbidden operation succeeded in the self-test, and `allow_unconfined` is not set."""


class Sandbox:
    """Owns the fork server, and `scratch_directory`, which contains each child's directory."""

    def __init__(
        self,
        manifest_data: ManifestJson,
        reference_directory: Path,
        secret_paths: list[Path],
        log: IO[str],
        limits: Limits,
    ) -> None:
        """Start the fork server and wait for the result of its self-test.

        Args:
            manifest_data: The assignment's manifest, as JSON data.
            reference_directory: The released reference data, which children may read.
            secret_paths: Directories that children must not read.
            log: A file in the course directory that receives the server's standard error.
            limits: The course's settings, of which `allow_unconfined` is used.
        """
        self._log_name = log.name
        self._is_ready = False
        self._startup_lock = threading.Lock()
        public_paths = [*(PACKAGE_ROOT / name for name in RELEASE_PACKAGES), reference_directory]
        settings = ServerSettings(
            manifest_data=manifest_data,
            reference_directory=str(reference_directory),
            public_paths=list(map(str, public_paths)),
            secret_paths=list(map(str, secret_paths)),
            course_directory=str(Path(log.name).absolute().parent),
            allow_unconfined=limits.allow_unconfined,
        )
        with ExitStack() as cleanup:
            self.scratch_directory = Path(tempfile.mkdtemp(prefix="gdlab-"))
            cleanup.callback(shutil.rmtree, self.scratch_directory, ignore_errors=True)
            settings_path = self.scratch_directory / SETTINGS_FILENAME
            write_atomically(settings_path, json.dumps(vars(settings)).encode())
            self._control, server_socket = socket.socketpair()
            with server_socket:
                self._server = self._start_server(server_socket, log)
            cleanup.callback(self._server.wait)
            cleanup.enter_context(self._control)  # The server exits when this socket closes.
            self._status_stream = cleanup.enter_context(self._control.makefile())
            status = self._receive_status()
            self._summary = status.summary
            if not status.is_confined and not limits.allow_unconfined:
                raise SandboxSelfTestError(
                    f"No student's code was run. {status.summary} On Linux, grading needs "
                    "libseccomp, and Landlock (kernel 6.2 or later) or bubblewrap. If you trust "
                    "the class, put `c.Limits.allow_unconfined = True` in nbgrader_config.py."
                )
            self._cleanup = cleanup.pop_all()

    def _start_server(self, server_socket: socket.socket, log: IO[str]) -> subprocess.Popen[bytes]:
        inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES & os.environ.keys()}
        return subprocess.Popen(
            [*_SERVER_COMMAND, str(server_socket.fileno()), self.scratch_directory],
            env={**inherited, **_SERVER_ENVIRONMENT, "TMPDIR": str(self.scratch_directory)},
            cwd=self.scratch_directory,
            pass_fds=[server_socket.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,  # Ctrl-C must not kill the server before it cleans up.
        )

    def _receive_status(self) -> ServerStatus:
        status = ServerStatus(error=f"See {self._log_name}.")
        with suppress(ConnectionError):
            if line := self._status_stream.readline():
                status = ServerStatus(**json.loads(line))
        if status.error:
            raise CourseError(f"The sandbox did not start. {status.error}")
        return status

    def _wait_until_ready(self) -> None:
        with self._startup_lock:
            self._is_ready = self._is_ready or self._receive_status().is_ready

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._cleanup.close()

    def describe_backends(self) -> str:
        """Wait until the fork server is ready, and return a one-line summary of its self-test."""
        self._wait_until_ready()
        return self._summary

    def fork_child(self) -> socket.socket:
        """Request a new child from the fork server, and return a socket connected to it."""
        self._wait_until_ready()
        client_socket, child_socket = socket.socketpair()
        with child_socket:
            socket.send_fds(self._control, [b"."], [child_socket.fileno()])
        return client_socket

    def require_running_server(self) -> None:
        """Raise `CourseError` if the fork server has exited or the sandbox is closed."""
        if self._server.poll() is not None or self._control.fileno() < 0:
            raise CourseError(f"The sandbox stopped. See {self._log_name}.")
