"""Detects that a function in the kernel differs from its saved source, by comparing bytecode."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

from ..introspection import iter_operations
from ..notebook.dependencies import DependencyGraph
from .saved_answers import is_blank

# A call compiles differently if its cell also contains the import, so these are ignored.
_IGNORED_OPERATIONS = "PUSH_NULL", "NOP", "EXTENDED_ARG"


def is_unsaved(name: str, kernel_globals: dict[str, Any], graph: DependencyGraph) -> bool:
    """Return whether the kernel's function `name` matches no definition in the saved `graph`."""
    function = kernel_globals.get(name)
    code = getattr(function, "__code__", None)
    if not code or code.co_name != name or is_blank(function):
        return False
    if getattr(function, "__globals__", None) is not kernel_globals:
        return False  # It is from a module or from `my_work`.
    if name in graph.find_dependencies(name).unresolved_names and graph.is_attempted(name):
        return False  # It may be from `%run`.
    return _normalize_code(code) not in [*map(_normalize_code, _iter_saved_code(name, graph))]


def _iter_saved_code(name: str, graph: DependencyGraph) -> Iterator[CodeType]:
    """Yield the code objects of the statements on which `name` depends, including nested ones."""
    for located in graph.find_dependencies(name).statements:
        with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
            codes = [compile(located.statement.source, "<cell>", "exec")]
            for code in codes:
                codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
            yield from codes


def _normalize_code(code: object) -> object:
    """Return the operations of `code`, without its file name, line numbers and jump offsets."""
    if not isinstance(code, CodeType):
        return repr(code)
    return [
        (operation.name, None if operation.is_jump else _normalize_code(operation.argument))
        for operation in iter_operations(code)
        if operation.name not in _IGNORED_OPERATIONS
    ]
