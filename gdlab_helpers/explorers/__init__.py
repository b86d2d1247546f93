"""Interactive figures that run your own solvers. Call one on the last line of a cell."""

from importlib import import_module
from typing import Any

from gdlab_runtime import context

from .. import _EXPLORERS

__all__ = list(_EXPLORERS)


def __getattr__(name: str) -> Any:
    if name not in _EXPLORERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Disabled during grading, because some explorers compute the solution of an exercise.
    if not context.get_context().explorers_enabled:
        return lambda *args, **kwargs: None
    return getattr(import_module(f"{__name__}.{_EXPLORERS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
