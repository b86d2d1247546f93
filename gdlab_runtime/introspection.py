"""Reads namespaces, signatures and bytecode in the same way on Python 3.13 to 3.15."""

import dis
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

# From Python 3.15, `lazy import` binds a name to a placeholder of this type.
_LAZY_IMPORT_TYPE = getattr(types, "LazyImportType", None)

_SIGNATURE_OPTIONS: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Annotations are evaluated on demand, so a valid function may have one that raises.
    _SIGNATURE_OPTIONS["annotation_format"] = Format.STRING


class BytecodeOperation(NamedTuple):
    """A bytecode instruction with at most one argument."""

    name: str
    argument: Any
    offset: int
    is_jump: bool


def get_global(namespace: dict[str, Any], name: str) -> Any:
    """Return the value of `name` as code in `namespace` would read it, or None if it is unbound.

    A lazy import is resolved, and its errors propagate.
    """
    value = namespace.get(name)
    return eval(name, namespace) if type(value) is _LAZY_IMPORT_TYPE else value


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function` without evaluating its annotations."""
    return inspect.signature(function, **_SIGNATURE_OPTIONS)


def iter_operations(code: types.CodeType) -> Iterator[BytecodeOperation]:
    """Yield the instructions of `code`, with one such as STORE_FAST_LOAD_FAST split in two."""
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname.replace("_BORROW", ""), instruction.argval
        if name.count("_FAST") == 2:
            first_name, _, second_name = name.partition("_FAST_")
            yield BytecodeOperation(f"{first_name}_FAST", argument[0], instruction.offset, False)
            yield BytecodeOperation(second_name, argument[1], instruction.offset, False)
        else:
            yield BytecodeOperation(
                name, argument, instruction.offset, instruction.opcode in dis.hasjump
            )
