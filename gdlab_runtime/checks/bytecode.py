"""Static analysis of a function's bytecode."""

import dis
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..introspection import BytecodeOperation, iter_operations
from ..plugin import get_plugin

_LOADS = "LOAD_FAST", "LOAD_DEREF"
_STORES = "STORE_FAST", "STORE_DEREF"


def find_unused_parameters(function: Callable[..., Any]) -> list[int]:
    """Return the indices of the parameters that are never read, or always overwritten first."""
    if not isinstance(function, FunctionType):
        return []
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount]
    read_names: set[str] = set()
    overwritten_names: set[str] = set()
    has_branched = False
    for operation in _iter_function_scope(code) if parameters else ():
        has_branched = has_branched or operation.is_jump
        if operation.name.startswith(_LOADS) and operation.argument not in overwritten_names:
            read_names.add(operation.argument)
            if read_names.issuperset(parameters):
                break
        elif operation.name in _STORES and not has_branched:
            overwritten_names.add(operation.argument)
    return [index for index, name in enumerate(parameters) if name not in read_names]


def _iter_function_scope(code: CodeType) -> Iterator[BytecodeOperation]:
    """Yield the operations of `code`, except those on the variables of inlined comprehensions."""
    pending_names: list[str] = []  # The variables of the comprehension that starts next.
    end_offsets: dict[str, int] = {}  # The end offset of each variable's comprehension.
    for operation in iter_operations(code):
        if operation.name == "LOAD_FAST_AND_CLEAR":
            pending_names.append(operation.argument)
        elif operation.name == "FOR_ITER" and pending_names:
            for name in pending_names:
                end_offsets[name] = max(operation.argument, end_offsets.get(name, 0))
            pending_names.clear()
        is_variable = operation.name.startswith((*_LOADS, *_STORES))
        if not is_variable or (
            operation.argument not in pending_names
            and operation.offset >= end_offsets.get(operation.argument, 0)
        ):
            yield operation


def find_global_data(function: Callable[..., Any]) -> list[str]:
    """Return the names of the global arrays and plugin objects that `function` reads."""
    if not isinstance(function, FunctionType):
        return []
    data_types = np.ndarray, *get_plugin().object_types
    names = {name for name, value in function.__globals__.items() if isinstance(value, data_types)}
    return sorted(names.intersection(_iter_global_reads(function.__code__))) if names else []


def find_reachable_functions(function: FunctionType) -> list[FunctionType]:
    """Return `function`, then the functions of its namespace that it references transitively."""
    functions, namespace = [function], function.__globals__

    def is_unvisited(name: str) -> bool:
        value = namespace.get(name)
        is_same_namespace = isinstance(value, FunctionType) and value.__globals__ is namespace
        return is_same_namespace and value not in functions

    for caller in functions:
        # Disassembly is slow, and most functions reference no other function.
        if any(map(is_unvisited, list_names(caller.__code__))):
            for name in filter(is_unvisited, _iter_global_reads(caller.__code__)):
                functions.append(namespace[name])
    return functions


def list_names(code: CodeType) -> list[str]:
    """Return the global and attribute names in `code` and in its nested code objects."""
    return [name for nested_code in _iter_code_objects(code) for name in nested_code.co_names]


def is_after_loop(code: CodeType, line: int) -> bool:
    """Return whether `code` has a loop, and all its loops end before `line`."""
    lines = [
        instruction.line_number
        for instruction in dis.get_instructions(code)
        if instruction.opname == "JUMP_BACKWARD" and instruction.line_number
    ]
    return bool(lines) and max(lines) < line


def _iter_global_reads(code: CodeType) -> Iterator[str]:
    for nested_code in _iter_code_objects(code):
        for instruction in dis.get_instructions(nested_code):
            if instruction.opname == "LOAD_GLOBAL":
                yield instruction.argval


def _iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code_objects(constant)
