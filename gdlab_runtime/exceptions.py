"""Errors that a notebook displays as a single message, without a traceback."""


class LabError(Exception):
    """An error whose message is sufficient for a student to fix it."""

    def _render_traceback_(self) -> list[str]:
        """IPython displays these lines in place of the traceback."""
        return [str(self)]


class NotWrittenError(LabError, NotImplementedError):
    """The answer `name` is required, but is still blank."""

    def __init__(self, name: str, advice: str = "") -> None:
        super().__init__(f"`{name}` is not written yet. {advice}".strip())
        self.name = name


class TimeLimitError(LabError):
    """Code was interrupted because it exceeded `timeout_seconds`."""

    def __init__(self, timeout_seconds: float) -> None:
        super().__init__(
            f"It was stopped after {round(timeout_seconds, 2):g} s. Does a loop go on without end, "
            "or without a `yield`?"
        )


class LabWarning(UserWarning):
    """A result differs from the requested one, as the message describes."""
