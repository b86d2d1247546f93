"""The context that decides which answers and which reference data the runtime uses.

A call such as `my_work("gd")` has no parameter for these. A notebook gets the default context;
the release and the grader each install their own with `use_context`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .packages import PACKAGE_ROOT
from .reference_data import ReferenceData


@dataclass(frozen=True)
class RuntimeContext:
    reference_data: ReferenceData = field(default_factory=ReferenceData)
    # The directories to search for the student's notebooks, in order. The second default is for
    # a student who has run `%cd`.
    notebook_directories: tuple[Path, ...] = Path(), PACKAGE_ROOT
    # Set during a release: returns the solution that replaces a saved answer.
    get_solution: Callable[[str], Callable[..., Any]] | None = None
    # Set during a release: the list to which computed curves are appended.
    recorded_entries: list[dict[str, Any]] | None = None
    explorers_enabled: bool = True  # If false, every explorer does nothing and returns None.


_DEFAULT_CONTEXT = RuntimeContext()
_current_context: ContextVar[RuntimeContext] = ContextVar("current_context")


def get_context() -> RuntimeContext:
    """Return the current thread's context."""
    return _current_context.get(_DEFAULT_CONTEXT)


@contextmanager
def use_context(context: RuntimeContext) -> Iterator[RuntimeContext]:
    """Make `context` current in the block. Other threads keep their own context."""
    token = _current_context.set(context)
    try:
        yield context
    finally:
        _current_context.reset(token)
