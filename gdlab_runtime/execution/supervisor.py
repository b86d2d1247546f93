"""Sends tasks to a worker process, reads its reports, and kills it when it exceeds a limit."""

import json
import pickle
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import suppress
from typing import Protocol, Self

from .protocol import MB, ResourceLimits, StepReport, WorkerTask
from .resource_monitor import POLL_INTERVAL_SECONDS, ResourceMonitor

_STARTUP_TIMEOUT_SECONDS = 300
_SEND_TIMEOUT_FACTOR = 30  # A multiple of `ResourceLimits.timeout_seconds`.
_CHUNK_BYTES = 2**16  # Each read allocates this much.
_CRASH_REPORT = StepReport(stopped="crash", is_fatal=True)


class Channel(Protocol):
    """The methods of a socket that a supervisor uses."""

    def settimeout(self, seconds: float, /) -> None: ...
    def sendall(self, data: bytes, /) -> None: ...
    def recv(self, size: int, /) -> bytes: ...
    def close(self) -> None: ...


class Supervisor(ABC):
    """Runs the tasks of one submission. It reuses its worker until a task fails or taints it."""

    def __init__(self, limits: ResourceLimits) -> None:
        self.is_tainted = False
        self._limits = limits
        self._channel: Channel | None = None
        self._buffer = bytearray()
        self._pid = 0

    @abstractmethod
    def _start_worker(self) -> Channel:
        """Start a worker, and return the channel to it."""

    @abstractmethod
    def _kill_worker(self, pid: int) -> None:
        """Kill the worker and its descendants. `pid` is 0 if it never became ready."""

    @abstractmethod
    def _make_startup_error(self) -> Exception:
        """Return the exception to raise when the worker exits before it is ready."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.reset_worker()

    def reset_worker(self) -> None:
        """Kill the current worker. The next task starts a new one."""
        if self._channel:
            self._kill_worker(self._pid)
            self._channel.close()
        self._channel, self._buffer, self._pid, self.is_tainted = None, bytearray(), 0, False

    def run(self, task: WorkerTask) -> Generator[StepReport]:
        """Yield a report for each step, until one is fatal or `task` exceeds its time limit."""
        if task.is_full_run and self.is_tainted:
            self.reset_worker()
        self._send_task(task)
        self.is_tainted = self.is_tainted or not task.is_pure
        monitor, completed_count = ResourceMonitor(self._pid, self._limits), 0
        try:
            for step in task.steps:
                monitor.start_step(step)
                report = self._receive_report(monitor)
                completed_count += not report.stopped
                yield report
                if report.is_fatal or monitor.is_task_timed_out:
                    return
        finally:
            if task.is_full_run or completed_count < len(task.steps):
                self.reset_worker()

    def _send_task(self, task: WorkerTask) -> None:
        if self._channel is None:
            self._channel = self._start_worker()
            self._channel.settimeout(_STARTUP_TIMEOUT_SECONDS)
            while b"\n" not in self._buffer:
                if not self._receive_chunk():
                    raise self._make_startup_error()
            # The worker wrote this line before it ran any student code, so it is trusted.
            self._pid = int(self._pop_line())
        self._channel.settimeout(_SEND_TIMEOUT_FACTOR * self._limits.timeout_seconds)
        with suppress(OSError):  # If the worker has exited or hangs, the first step reports it.
            # Pickle is safe in this direction only. Reports are untrusted, so they are JSON.
            self._channel.sendall(pickle.dumps(task))
        self._channel.settimeout(POLL_INTERVAL_SECONDS)

    def _receive_report(self, monitor: ResourceMonitor) -> StepReport:
        while b"\n" not in self._buffer:
            with suppress(TimeoutError):
                if not self._receive_chunk():
                    return _CRASH_REPORT
            if len(self._buffer) > self._limits.output_mb * MB:
                return StepReport(stopped="output", is_fatal=True)
            if b"\n" not in self._buffer and (reason := monitor.find_exceeded_limit()):
                return StepReport(stopped=reason, is_fatal=True)
        try:
            return _parse_report(json.loads(self._pop_line()))
        except (ValueError, RecursionError):
            return _CRASH_REPORT

    def _receive_chunk(self) -> bool:
        """Append available data to the buffer. Return False if the channel is closed."""
        assert self._channel
        try:
            data = self._channel.recv(_CHUNK_BYTES)
        except ConnectionResetError:
            return False
        self._buffer += data
        return bool(data)

    def _pop_line(self) -> bytearray:
        line, _, self._buffer = self._buffer.partition(b"\n")
        return line


def _parse_report(data: object) -> StepReport:
    """Validate a worker's JSON message. A malformed one counts as a crash."""
    match data:
        case {
            "observation": observation,
            "stopped": None | "timeout" | "memory" as stopped,
            "error": str(error),
            "missing_modules": list(names),
        }:
            modules = [name for name in names if isinstance(name, str) and name.isidentifier()]
            # After a `MemoryError` the worker may still hold all its memory, so that is fatal.
            return StepReport(observation, stopped, error[:500], modules[:20], stopped == "memory")
    return _CRASH_REPORT
