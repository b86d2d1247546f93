"""A timeout for Python code, raised synchronously in the thread that runs the code.

While a `TimeLimit` is active, `sys.monitoring` reports each backward jump (a loop iteration) and
each call of a user function. The callbacks read the clock and raise once the limit is exceeded.
A single call into C, such as `sum(itertools.count())`, reports nothing and cannot be interrupted.
"""

import dis
import math
import os
import sys
import sysconfig
import threading
from collections.abc import Callable
from functools import cache
from time import monotonic, thread_time
from types import CodeType, FrameType, TracebackType

from ..exceptions import TimeLimitError
from ..packages import PACKAGE_ROOT, RELEASE_PACKAGES

_POLL_INTERVAL_SECONDS = 0.005
# Library code releases resources in `finally` and `__exit__`, so it is interrupted only after
# it has run this long past the limit, or past the previous interrupt.
_LIBRARY_GRACE_SECONDS = 0.25
# The wall-clock limit, as a multiple of the CPU limit. It stops loops that mostly sleep.
_WALL_FACTOR = 30
# One gap between two polls is charged at most this fraction of the wall-clock limit, so that
# suspending the process or the computer does not exceed it.
_MAX_GAP_FRACTION = 1 / 3

_TOOL_ID = 4  # `sys.monitoring` reserves 0, 1, 2 and 5 for debuggers, profilers and the like.
_EVENTS = sys.monitoring.events
# On Python 3.13, every loop reaches one of these instructions inside the correct handler's range.
_INTERRUPTIBLE_OPNAMES = (
    "FOR_ITER",
    "JUMP_BACKWARD",
    "LOAD_DEREF",
    "LOAD_FAST",
    "LOAD_GLOBAL",
    "LOAD_NAME",
)
_LIBRARY_PREFIXES = (
    "<frozen ",
    sysconfig.get_path("stdlib") + os.sep,
    *(f"{PACKAGE_ROOT / package}{os.sep}" for package in RELEASE_PACKAGES),
)


class _TimeoutInterrupt(BaseException):
    """Unwinds the limited code. It is no `Exception`, so `except Exception` does not catch it."""


class _ThreadState(threading.local):
    limits: tuple["TimeLimit", ...] = ()  # The active limits, outermost first.
    next_poll_time = math.inf


_thread_state = _ThreadState()
_limited_thread_ids: set[int] = set()
_monitoring_lock = threading.RLock()


class TimeLimit:
    """`with TimeLimit(3):` raises `TimeLimitError` if the block uses over 3 seconds of CPU time.

    Only the current thread's CPU time counts, and imports are excluded. Limits can be nested:
    `TimeLimitError` is raised where the block of the exceeded limit ends.

    Args:
        timeout_seconds: the limit on CPU time.
        get_progress: if given, the limit restarts whenever this function returns a new value.
    """

    def __init__(
        self, timeout_seconds: float, get_progress: Callable[[], object] = lambda: None
    ) -> None:
        self.timeout_seconds = timeout_seconds
        self._get_progress = get_progress

    def __enter__(self) -> None:
        self._progress = self._get_progress()
        self._cpu_seconds = self._wall_seconds = 0.0
        self._last_cpu_time, self._last_wall_time = thread_time(), monotonic()
        self._grace_deadline: float | None = None  # Set once the limit is exceeded.
        self._has_interrupted = False
        self._entry_frame: FrameType | None = sys._getframe(1)
        self._outer_limits = _thread_state.limits
        _set_active_limits((*self._outer_limits, self))

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        _set_active_limits(self._outer_limits)
        self._entry_frame = None
        if isinstance(error, KeyboardInterrupt | GeneratorExit):
            return
        # The block may have caught the interrupt, so the flags decide, not `error`.
        if any(limit._has_interrupted for limit in self._outer_limits):
            raise _TimeoutInterrupt
        if self._has_interrupted:
            raise TimeLimitError(self.timeout_seconds) from None

    def _enforce_limit(self, frame: FrameType) -> None:
        """Raise `_TimeoutInterrupt` if the limit is exceeded and `frame` may be interrupted."""
        if self._grace_deadline is None:
            if not self._add_elapsed_time(_is_importing(frame, self._entry_frame)):
                return
            self._grace_deadline = monotonic() + _LIBRARY_GRACE_SECONDS
        # Poll at every event from now on: a loop that catches the interrupt gets another one.
        _thread_state.next_poll_time = 0
        if _is_user_file(frame.f_code.co_filename) or monotonic() > self._grace_deadline:
            self._has_interrupted = True
            self._grace_deadline = monotonic() + _LIBRARY_GRACE_SECONDS
            raise _TimeoutInterrupt

    def _add_elapsed_time(self, is_importing: bool) -> bool:
        """Add the time since the previous poll, and return whether the limit is exceeded."""
        cpu_time, wall_time = thread_time(), monotonic()
        wall_limit = _WALL_FACTOR * (
            max(self.timeout_seconds, 1) if is_importing else self.timeout_seconds
        )
        if (progress := self._get_progress()) != self._progress:
            self._progress = progress
            self._cpu_seconds = self._wall_seconds = 0.0
        else:
            self._cpu_seconds += 0 if is_importing else cpu_time - self._last_cpu_time
            wall_gap = wall_time - self._last_wall_time
            self._wall_seconds += min(wall_gap, _MAX_GAP_FRACTION * wall_limit)
        self._last_cpu_time, self._last_wall_time = cpu_time, wall_time
        return self._cpu_seconds > self.timeout_seconds or self._wall_seconds > wall_limit


def _set_active_limits(limits: tuple[TimeLimit, ...]) -> None:
    """Set the current thread's limits. Events are reported only while some thread has one."""
    _thread_state.limits = limits
    _thread_state.next_poll_time = 0 if limits else math.inf
    with _monitoring_lock:
        if limits:
            _limited_thread_ids.add(threading.get_ident())
        else:
            _limited_thread_ids.discard(threading.get_ident())
        events = _EVENTS.JUMP | _EVENTS.PY_START if _limited_thread_ids else _EVENTS.NO_EVENTS
        sys.monitoring.set_events(_TOOL_ID, events)


def _clear_limits() -> None:
    global _monitoring_lock
    _monitoring_lock = threading.RLock()
    _limited_thread_ids.clear()
    _set_active_limits(())


def _on_jump(code: CodeType, source_offset: int, destination_offset: int) -> object:
    if destination_offset > source_offset:
        return sys.monitoring.DISABLE
    if monotonic() >= _thread_state.next_poll_time:
        try:
            _poll_limits(sys._getframe(1))
        except _TimeoutInterrupt:
            if sys.version_info >= (3, 14):
                raise
            # Python 3.13 raises this at the jump's destination, where the wrong `try` or `with`
            # can apply. `_on_instruction` raises it at one of the next instructions instead.
            sys.monitoring.set_local_events(_TOOL_ID, code, _EVENTS.INSTRUCTION)
    return None


def _on_function_start(code: CodeType, offset: int) -> object:
    """Poll the limits, to stop recursion and C loops that call a user function, such as `map`."""
    if not _is_user_file(code.co_filename):
        return sys.monitoring.DISABLE
    if monotonic() >= _thread_state.next_poll_time:
        _poll_limits(sys._getframe(1))
    return None


def _on_instruction(code: CodeType, offset: int) -> None:
    if _thread_state.next_poll_time > 0:  # No limit is exceeded any more.
        sys.monitoring.set_local_events(_TOOL_ID, code, _EVENTS.NO_EVENTS)
    elif dis.opname[code.co_code[offset]].startswith(_INTERRUPTIBLE_OPNAMES):
        _poll_limits(sys._getframe(1))


def _poll_limits(frame: FrameType) -> None:
    _thread_state.next_poll_time = monotonic() + _POLL_INTERVAL_SECONDS
    for limit in _thread_state.limits:
        limit._enforce_limit(frame)


@cache
def _is_user_file(filename: str) -> bool:
    """Return whether `filename` is outside the standard library and all known packages."""
    is_installed = "site-packages" in filename or "dist-packages" in filename
    return not is_installed and not filename.startswith(_LIBRARY_PREFIXES)


def _is_importing(frame: FrameType | None, entry_frame: FrameType | None) -> bool:
    """Return whether an import is in progress between `frame` and its caller `entry_frame`."""
    while frame is not None and frame is not entry_frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


if sys.monitoring.get_tool(_TOOL_ID) != __name__:  # The module may be reloaded.
    sys.monitoring.use_tool_id(_TOOL_ID, __name__)
sys.monitoring.register_callback(_TOOL_ID, _EVENTS.JUMP, _on_jump)
sys.monitoring.register_callback(_TOOL_ID, _EVENTS.PY_START, _on_function_start)
sys.monitoring.register_callback(_TOOL_ID, _EVENTS.INSTRUCTION, _on_instruction)
if hasattr(os, "register_at_fork"):  # A forked process can outlive the block that started it.
    os.register_at_fork(after_in_child=_clear_limits)
