"""Tests a confinement: a confined child attempts each forbidden operation.

The child accesses only canary files and sockets that this module creates.
"""

import errno
import json
import os
import socket
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from enum import StrEnum
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

type Probe = Callable[[], object]  # Attempts an operation, and raises `OSError` if it is blocked.


class ForbiddenOperation(StrEnum):
    """What a confined child must be unable to do. The values appear in the grading summary."""

    READ = "read a secret"
    WRITE = "write outside its directory"
    TRUNCATE = "truncate a file"
    CHMOD = "change a file's mode"
    CONNECT = "open a socket"
    SIGNAL = "signal a process"


class SelfTest:
    """A context manager for the canaries. A child must be able to read `required_directories`."""

    def __init__(
        self, scratch_directory: Path, course_directory: Path, required_directories: list[Path]
    ) -> None:
        self._required_directories = [*required_directories, Path(os.__file__).parent]
        self._course_directory = course_directory
        # These directories exist until the sandbox closes, because the backends' rules name them.
        self._working_directory = scratch_directory / "test-own"
        self._classmate_directory = scratch_directory / "test-classmate"
        self.public_directory = scratch_directory / "test-public"
        self.secret_directory = self.public_directory / "secret"

    def __enter__(self) -> Self:
        self._unreadable_directories = [self._classmate_directory, self.secret_directory]
        for path in self._working_directory, self.public_directory, *self._unreadable_directories:
            path.mkdir()
        with ExitStack() as cleanup:
            # The course may be on another file system, where the rules may not be enforced.
            in_course = tempfile.TemporaryDirectory(
                prefix=".gdlab-test-", dir=self._course_directory
            )
            self._unreadable_directories.append(Path(cleanup.enter_context(in_course)))
            self._socket_probes = [
                _make_socket_probe(cleanup, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
                _make_socket_probe(cleanup, socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
                # A Unix socket's path must be short, so it is relative to the current directory.
                _make_socket_probe(cleanup, socket.AF_UNIX, socket.SOCK_STREAM, "test-socket"),
            ]
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._cleanup.close()

    def find_unblocked_operations(
        self, confine: Callable[[Path], None]
    ) -> list[ForbiddenOperation]:
        """Fork a child that calls `confine`, and return the forbidden operations that succeed.

        Raises:
            OSError: `confine` failed, or it blocks an operation that legitimate code requires.
        """
        for directory in *self._unreadable_directories, self.public_directory:
            (directory / "canary").write_text("canary")
            (directory / "canary").chmod(0o600)
        read_descriptor, write_descriptor = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                os.write(write_descriptor, json.dumps(self._run_probes(confine)).encode())
            finally:
                os._exit(0)
        os.close(write_descriptor)
        with open(read_descriptor, "rb") as pipe:
            report = json.loads(pipe.read() or '{"error": "the child was killed"}')
        os.waitpid(pid, 0)
        if "error" in report:
            raise OSError(report["error"])
        return list(map(ForbiddenOperation, report["unblocked"]))

    def _run_probes(self, confine: Callable[[Path], None]) -> dict[str, object]:
        new_name = f"new-{os.getpid()}"
        try:
            confine(self._working_directory)
            (self._working_directory / new_name).write_text("allowed")
            for directory in self._required_directories:
                for path in islice(filter(Path.is_file, directory.iterdir()), 1):
                    path.read_bytes()
        except Exception as error:
            return {"error": get_error_message(error)}
        unreadable = self._unreadable_directories
        unwritable = [*unreadable, self.public_directory]
        canaries = [directory / "canary" for directory in unwritable]
        probes: dict[ForbiddenOperation, Sequence[Probe]] = {
            ForbiddenOperation.READ: [(path / "canary").read_bytes for path in unreadable],
            ForbiddenOperation.WRITE: [partial(os.open, path, os.O_WRONLY) for path in canaries]
            + [partial(os.open, path / new_name, os.O_WRONLY | os.O_CREAT) for path in unwritable],
            # Before Linux 6.2, Landlock allows O_RDONLY | O_TRUNC on any readable file.
            ForbiddenOperation.TRUNCATE: [partial(os.truncate, path, 0) for path in canaries]
            + [partial(os.open, path, os.O_RDONLY | os.O_TRUNC) for path in canaries],
            ForbiddenOperation.CHMOD: [partial(_set_file_mode, path) for path in canaries],
            ForbiddenOperation.CONNECT: self._socket_probes,
            ForbiddenOperation.SIGNAL: [partial(os.kill, os.getppid(), 0)],
        }
        unblocked = [name for name in ForbiddenOperation if any(map(_is_permitted, probes[name]))]
        return {"unblocked": unblocked}


def get_error_message(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _is_permitted(probe: Probe) -> bool:
    try:
        probe()
    except OSError:
        return False
    return True


def _set_file_mode(path: Path) -> None:
    previous_mode = path.stat().st_mode
    path.chmod(0o700)
    if path.stat().st_mode == previous_mode:
        raise PermissionError  # The seccomp filter made the call return 0 without effect.


def _make_socket_probe(
    cleanup: ExitStack,
    family: socket.AddressFamily,
    socket_type: socket.SocketKind,
    address: str | tuple[str, int],
) -> Probe:
    """Bind a canary socket to `address`, and return a probe that connects to it."""
    try:
        canary = cleanup.enter_context(socket.socket(family, socket_type))
        canary.bind(address)
        if socket_type == socket.SOCK_STREAM:
            canary.listen()
        bound_address = canary.getsockname()
    except OSError:
        bound_address = None  # Without a canary, the probe succeeds if it can create a socket.

    def connect_to_canary() -> None:
        # Only EPERM and EACCES indicate confinement. Any other error comes from a usable socket.
        with socket.socket(family, socket_type) as client:
            if bound_address and client.connect_ex(bound_address) in (errno.EPERM, errno.EACCES):
                raise PermissionError

    return connect_to_canary
