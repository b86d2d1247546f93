"""Measures a worker's time and memory from outside its process.

The worker enforces its own timeouts. This monitor covers memory, and code that the worker cannot
interrupt.
"""

import time

import psutil

from .protocol import MB, ResourceLimits, StopReason, TaskStep

POLL_INTERVAL_SECONDS = 0.05
# A longer gap between polls means that this process was suspended, for example by Ctrl-Z.
_MAX_POLL_GAP_SECONDS = 4 * POLL_INTERVAL_SECONDS
_MAX_PROCESS_COUNT = 32
_BASELINE_MEMORY_MB = 256  # For the libraries that a worker has loaded at its start.
# Multiples of `ResourceLimits.timeout_seconds`.
_GRACE_FACTOR = 5  # Added to each step's timeout, for importing and sleeping.
_TASK_FACTOR = 100  # The limit on all steps of a task together.
_WALL_FACTOR = 30  # The wall-clock limit on a step, as a multiple of its limit with grace.


class ResourceMonitor:
    """Charges process `pid` for CPU time and sleep, but not for waiting for a core."""

    def __init__(self, pid: int, limits: ResourceLimits) -> None:
        self._pid, self._limits = pid, limits
        self._last_poll_time = time.monotonic()
        self._last_cpu_seconds: float | None = None
        self._task_seconds = self._step_seconds = self._step_wall_seconds = self._step_limit = 0.0

    @property
    def is_task_timed_out(self) -> bool:
        return self._task_seconds > _TASK_FACTOR * self._limits.timeout_seconds

    def start_step(self, step: TaskStep) -> None:
        self._step_seconds = self._step_wall_seconds = 0.0
        self._step_limit = step.timeout_seconds + _GRACE_FACTOR * self._limits.timeout_seconds

    def find_exceeded_limit(self) -> StopReason | None:
        """Poll the process, and return the reason to stop the current step, or None."""
        now = time.monotonic()
        if now - self._last_poll_time < POLL_INTERVAL_SECONDS:
            return None
        self._step_wall_seconds += min(now - self._last_poll_time, _MAX_POLL_GAP_SECONDS)
        self._last_poll_time = now
        try:
            process = psutil.Process(self._pid)
            cpu_seconds = sum(process.cpu_times()[:2])
            is_sleeping = process.status() not in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
            process_tree = [process, *process.children(recursive=True)]
        except psutil.Error:
            return "crash" if self._step_wall_seconds > self._step_limit else None
        if self._last_cpu_seconds is not None:
            sleep_seconds = POLL_INTERVAL_SECONDS if is_sleeping else 0
            charged_seconds = max(cpu_seconds - self._last_cpu_seconds, sleep_seconds)
            self._step_seconds += charged_seconds
            self._task_seconds += charged_seconds
        self._last_cpu_seconds = cpu_seconds
        if len(process_tree) > _MAX_PROCESS_COUNT:
            return "processes"
        max_bytes = (self._limits.memory_mb + _BASELINE_MEMORY_MB) * MB
        if sum(map(_get_resident_bytes, process_tree)) > max_bytes:
            return "memory"
        used_seconds = max(self._step_seconds, self._step_wall_seconds / _WALL_FACTOR)
        return "timeout" if used_seconds > self._step_limit else None


def _get_resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
