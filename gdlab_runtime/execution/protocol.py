"""The messages between a supervisor and its worker: tasks, their steps, and reports."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ..checks.public_checks import CHECK_TIMEOUT_SECONDS
from ..checks.runner import Case

MB = 2**20

type StopReason = Literal["timeout", "memory", "output", "processes", "crash"]


@dataclass(frozen=True)
class ResourceLimits:
    """The limits on a student's code."""

    timeout_seconds: float = CHECK_TIMEOUT_SECONDS  # For one test or statement.
    memory_mb: float = 1024
    output_mb: float = 10


@dataclass(frozen=True)
class TaskStep:
    """Code to execute or, if `test_name` is set, the test of that function."""

    timeout_seconds: float
    cell_index: int
    code: str = ""
    line: int = 1  # The line of the cell on which `code` starts.
    test_name: str | None = None
    # If positive, fault localization on `code` replaces the test, with this fraction of its budget.
    effort: float = 0


@dataclass(frozen=True)
class WorkerTask:
    """Steps to execute in one namespace."""

    directory: str  # The notebook's directory.
    setup_source: str  # The released set-up cell, which runs even if the student deleted it.
    steps: list[TaskStep]
    cases: dict[str, list[Case]]  # The inputs of each test.
    is_full_run: bool  # If true, the steps are cells for IPython. Otherwise they are plain Python.
    is_pure: bool = False  # Whether it only defines functions and constants.


@dataclass(frozen=True)
class StepReport:
    """The result of a step. It comes from the student's process, so it is untrusted."""

    observation: Any = None
    stopped: StopReason | None = None
    error: str = ""  # A description of the exception, if the code raised one.
    missing_modules: list[str] = field(default_factory=list)  # Those whose import failed.
    is_fatal: bool = False  # Whether the worker had to be killed.


class TaskRunner(Protocol):
    is_tainted: bool  # Whether an earlier task may have had side effects, such as on a module.

    def run(self, task: WorkerTask) -> Generator[StepReport]:
        """Yield a report for each step, until one is fatal or `task` exceeds its time limit."""

    def reset_worker(self) -> None:
        """Discard the side effects of earlier tasks."""
