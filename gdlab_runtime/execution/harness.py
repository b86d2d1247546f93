"""Calls students' code with a timeout, and captures its failure and its output."""

import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import TextIOBase
from typing import Any, Literal, TextIO

from ..exceptions import LabError, NotWrittenError, TimeLimitError
from .timeout import TimeLimit

_MAX_CAPTURED_CHARACTERS = 1000


@dataclass(frozen=True)
class ExecutionFailure:
    """An exception that a student's code raised."""

    error: BaseException

    @property
    def kind(self) -> Literal["unwritten", "timeout", "memory", "error"]:
        match self.error:
            case NotImplementedError():
                return "unwritten"
            case TimeLimitError():
                return "timeout"
            case MemoryError():
                return "memory"
        return "error"

    def describe(self, subject: str = "") -> str:
        """Return a one-line message for the student. `subject` names the code that was run."""
        error = self.error
        if isinstance(error, NotWrittenError):
            return f"`{error.name}` is not written yet."
        if self.kind == "unwritten":
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            name = frame.f_code.co_name
            if frame.f_code.co_flags & inspect.CO_GENERATOR:  # A blank cell has no `yield`.
                return f"`{name}` still holds its `raise NotImplementedError()`. Delete that line."
            return f"`{name}` is not written yet."
        reason = str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error}."
        return f"{subject}: {reason}" if subject else reason


@contextmanager
def capture_failure(timeout_seconds: float | None) -> Iterator[list[ExecutionFailure]]:
    """Yield a list, to which the block's exception or timeout is appended."""
    failures: list[ExecutionFailure] = []
    try:
        with TimeLimit(timeout_seconds) if timeout_seconds else nullcontext():
            yield failures
    except (Exception, SystemExit) as error:
        failures.append(ExecutionFailure(error))


def try_call[Value](
    function: Callable[[], Value], timeout_seconds: float | None
) -> Value | ExecutionFailure:
    """Return the result of `function()`, or an `ExecutionFailure` if it raises or times out."""
    with capture_failure(timeout_seconds) as failures:
        value = function()
    return failures[0] if failures else value


class CapturedOutput(TextIOBase):
    """A text stream that stores the first `_MAX_CAPTURED_CHARACTERS` written to it."""

    def __init__(self) -> None:
        self.text = ""
        self.thread_id: int | None = threading.get_ident()  # None once the capture has ended.

    def write(self, text: str) -> int:
        self.text += text[: _MAX_CAPTURED_CHARACTERS - len(self.text)]
        return len(text)


class _ThreadRoutingStream:
    """Forwards to `captured` in the capturing thread, and to `stream` in every other thread."""

    def __init__(self, stream: TextIO, captured: CapturedOutput) -> None:
        self._stream, self._captured = stream, captured

    def __getattr__(self, name: str) -> Any:
        is_capturing = self._captured.thread_id == threading.get_ident()
        return getattr(self._captured if is_capturing else self._stream, name)


@contextmanager
def capture_output() -> Iterator[CapturedOutput]:
    """Capture what the current thread writes to standard output and error in the block."""
    captured = CapturedOutput()
    stdout, stderr = (_ThreadRoutingStream(stream, captured) for stream in (sys.stdout, sys.stderr))
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr):  # type: ignore[type-var]
            yield captured
    finally:
        # An overlapping capture in another thread can reinstall these streams permanently.
        captured.thread_id = None
