"""Selects the sandbox backends: the first combination that passes the self-test."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from .bubblewrap import BubblewrapBackend
from .landlock import LandlockBackend
from .path_policy import PathPolicy
from .seatbelt import SeatbeltBackend
from .seccomp import SeccompBackend
from .self_test import ForbiddenOperation, SelfTest, get_error_message


class SandboxBackend(Protocol):
    """A restriction that is constructed once in the fork server and applied in each child."""

    def apply(self, working_directory: Path) -> None: ...


@dataclass
class BackendSelection:
    """A combination of backends, by name, and its result in the self-test."""

    backends: dict[str, SandboxBackend]
    unblocked_operations: Sequence[ForbiddenOperation] = tuple(ForbiddenOperation)
    failure_reasons: list[str] = field(default_factory=list)  # One for each backend that failed.

    def apply(self, working_directory: Path) -> None:
        """Confine this process, which must be single-threaded, to write in `working_directory`."""
        for backend in self.backends.values():
            backend.apply(working_directory)

    def format_summary(self) -> str:
        if not self.unblocked_operations:
            return (
                f"Confinement: full, by {' and '.join(self.backends)}. "
                f"In a test, code could not {_join_phrases(list(ForbiddenOperation), 'or')}."
            )
        operations = _join_phrases(self.unblocked_operations, "and")
        reasons = "; ".join(self.failure_reasons)
        return f"Confinement: incomplete. In a test, code could {operations} ({reasons})."


def select_backends(
    public_paths: list[Path],
    secret_paths: list[Path],
    scratch_directory: Path,
    course_directory: Path,
) -> BackendSelection:
    """Return the confinement that blocks the most operations. Unusable backends are skipped."""
    reasons = []
    with SelfTest(scratch_directory, course_directory, public_paths) as self_test:
        policy = PathPolicy(
            [*public_paths, self_test.public_directory],
            [*secret_paths, scratch_directory, self_test.secret_directory],
        )

        def add_backend(
            base: BackendSelection, name: str, create_backend: Callable[[], SandboxBackend]
        ) -> BackendSelection:
            try:
                # The new backend is applied first, because seccomp blocks the calls that set it up.
                extended = BackendSelection({name: create_backend(), **base.backends})
                extended.unblocked_operations = self_test.find_unblocked_operations(extended.apply)
            except Exception as error:
                reasons.append(f"{name}: {get_error_message(error)}")
                return base
            return extended

        base = BackendSelection({}, self_test.find_unblocked_operations(lambda directory: None))
        file_backends: dict[str, Callable[[PathPolicy], SandboxBackend]]
        if sys.platform == "linux":
            base = add_backend(base, "libseccomp", SeccompBackend)
            file_backends = {"Landlock": LandlockBackend, "bubblewrap": BubblewrapBackend}
        else:
            file_backends = {"the macOS sandbox": SeatbeltBackend}
        candidates = []
        for name, backend_class in file_backends.items():
            candidate = add_backend(base, name, partial(backend_class, policy))
            if not candidate.unblocked_operations:
                return candidate
            if candidate is not base:
                reasons.append(f"{name}: does not block every operation")
            candidates.append(candidate)
        best = min(candidates, key=lambda candidate: len(candidate.unblocked_operations))
        return replace(best, failure_reasons=reasons)


def _join_phrases(phrases: Sequence[str], conjunction: str) -> str:
    *leading, last = phrases
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def kill_process_group(pid: int) -> None:
    """Kill the child `pid` and all its descendants."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
