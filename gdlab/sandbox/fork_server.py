"""The fork server: runs the self-test, imports the notebooks' modules, and forks on each request.

A request consists of one socket. The child reads its tasks from that socket, so no submission
enters the server's memory, where later children would inherit it.
"""

import gc
import json
import os
import select
import shutil
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gdlab_runtime.manifest import ManifestJson

from ..filesystem.writing import describe_os_error
from .confinement import BackendSelection, kill_process_group, select_backends

SETTINGS_FILENAME = "settings.json"  # In the scratch directory.
_REAP_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class ServerSettings:
    manifest_data: ManifestJson
    reference_directory: str
    public_paths: list[str]
    secret_paths: list[str]
    course_directory: str
    allow_unconfined: bool


@dataclass(frozen=True)
class ServerStatus:
    """A message to the client, sent after the self-test, when ready to fork, and on failure."""

    summary: str = ""
    is_confined: bool = False
    is_ready: bool = False
    error: str = ""


def main() -> None:
    control, scratch_directory = socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2])
    gc.disable()  # Imports create little garbage, and collection would take 20% of their time.
    try:
        settings = ServerSettings(**json.loads(Path(SETTINGS_FILENAME).read_bytes()))
        confinement = select_backends(
            list(map(Path, settings.public_paths)),
            list(map(Path, settings.secret_paths)),
            scratch_directory,
            Path(settings.course_directory),
        )
        is_confined = not confinement.unblocked_operations
        _send_status(control, ServerStatus(confinement.format_summary(), is_confined))
        if is_confined or settings.allow_unconfined:
            _serve_requests(control, settings, confinement)
    except OSError as error:
        _send_status(control, ServerStatus(error=describe_os_error(error)))
    finally:
        shutil.rmtree(scratch_directory, ignore_errors=True)


def _send_status(control: socket.socket, status: ServerStatus) -> None:
    control.sendall(f"{json.dumps(vars(status))}\n".encode())


def _serve_requests(
    control: socket.socket, settings: ServerSettings, confinement: BackendSelection
) -> None:
    from . import child  # This import is slow, so it follows the self-test that the client awaits.

    worker = child.create_worker(settings.manifest_data, Path(settings.reference_directory))
    gc.freeze()  # Otherwise each child's first collection would copy every memory page.
    gc.enable()
    _send_status(control, ServerStatus(is_ready=True))
    child_pids: set[int] = set()
    try:
        while True:
            if select.select([control], [], [], _REAP_INTERVAL_SECONDS)[0]:
                _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
                if not descriptors:
                    return
                if (pid := os.fork()) == 0:
                    control.close()
                    child.run_child(socket.socket(fileno=descriptors[0]), worker, confinement)
                os.close(descriptors[0])
                child_pids.add(pid)
            while child_pids and (pid := os.waitpid(-1, os.WNOHANG)[0]):
                child_pids.discard(pid)
                kill_process_group(pid)
    finally:
        # The grader has exited or was killed, and no child may keep running.
        for pid in child_pids:
            kill_process_group(pid)


if __name__ == "__main__":
    with suppress(ConnectionError):  # The grader exited while the server was starting.
        main()
    os._exit(0)
