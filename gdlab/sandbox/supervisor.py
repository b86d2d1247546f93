"""The supervisor that runs one submission's tasks in confined children of the fork server."""

import json
import socket
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from gdlab_runtime.execution.protocol import ResourceLimits, StepReport, WorkerTask
from gdlab_runtime.execution.supervisor import Supervisor

from ..exceptions import CourseError
from .client import Sandbox
from .confinement import kill_process_group


class SandboxSupervisor(Supervisor):
    """Supervises workers that can write only in `working_directory`."""

    def __init__(self, sandbox: Sandbox, working_directory: Path, limits: ResourceLimits) -> None:
        super().__init__(limits)
        self._sandbox = sandbox
        self._settings = {"working_directory": str(working_directory), "limits": vars(limits)}

    def run(self, task: WorkerTask) -> Generator[StepReport]:
        with closing(super().run(task)) as reports:
            for report in reports:
                if report.stopped == "crash":
                    # A failure of the fork server must not count as a crash of the student's code.
                    self._sandbox.require_running_server()
                yield report

    def _start_worker(self) -> socket.socket:
        channel = self._sandbox.fork_child()
        channel.sendall(json.dumps(self._settings).encode() + b"\n")
        return channel

    def _kill_worker(self, pid: int) -> None:
        if pid:
            kill_process_group(pid)

    def _make_startup_error(self) -> Exception:
        return CourseError("The sandbox could not start a process.")
