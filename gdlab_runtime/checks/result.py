"""The result of checking one answer, in the notebook and in the grader."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self


class Status(StrEnum):
    """The result of a check. The values are stored in gradebooks and receipts, and exported."""

    RIGHT = "right"
    WRONG = "wrong"
    UNANSWERED = "unanswered"
    ERROR = "error"
    TIMEOUT = "timeout"
    NOT_GRADED = "not_graded"  # Only in a gradebook.


@dataclass(frozen=True)
class CheckResult:
    status: Status
    mistake: str | None = None  # The name of the diagnosis.
    variant: str | None = None  # The name of the accepted variant that the answer matches.
    message: str = ""  # Contains no inputs, and no text from the student's process.
    detail: str = ""  # May contain both, so the grader shows it only to the instructor.
    behaviour: str = ""  # A hash that is equal for answers that return the same values.

    @property
    def is_right(self) -> bool:
        return self.status == Status.RIGHT

    @property
    def is_failure(self) -> bool:
        return self.status in (Status.WRONG, Status.ERROR, Status.TIMEOUT)

    def with_failing_dependency(self, dependencies: dict[str, "CheckResult"]) -> Self:
        """Return this result; if it is a failure, its message names the first failed dependency."""
        failing = [name for name, result in dependencies.items() if result.is_failure]
        if not self.is_failure or not failing:
            return self
        advice = f"It uses `{failing[0]}`, which fails its own check: mend that one first."
        return replace(self, message=f"{self.message} {advice}".strip())


UNANSWERED = CheckResult(Status.UNANSWERED, message="No response.")

# The result for code that was terminated, keyed by the reason.
STOPPED_RESULTS = {
    "timeout": CheckResult(
        Status.TIMEOUT, "out-of-time", message="It ran out of time. Does a loop go on without end?"
    ),
    "memory": CheckResult(Status.ERROR, "out-of-memory", message="It ran out of memory."),
    "output": CheckResult(Status.ERROR, "too-much-output", message="It returned too much data."),
    "processes": CheckResult(
        Status.ERROR, "too-many-processes", message="It started too many processes."
    ),
    "crash": CheckResult(Status.ERROR, "crash", message="It made Python exit or crash."),
}
