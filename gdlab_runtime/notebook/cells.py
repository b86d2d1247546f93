"""Reads and parses the source of notebook cells, including IPython's syntax."""

import ast
import hashlib
import json
import re
import symtable
import threading
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

# The key, in an output's metadata, of the title of a figure that is shared with the class.
SHARE_KEY = "gdlab_share"
# The key, in a Markdown cell's metadata, of the `compute_text_digest` of its released source.
RELEASED_DIGEST_KEY = "gdlab_given"

_FUNCTION_DEFINITION = re.compile(r"^def\s+(\w+)\s*[(\[]", re.MULTILINE)
# These magics only time the Python code that follows them, or capture its output.
_WRAPPING_MAGIC = re.compile(
    r"^[ \t]*%%(?:time|capture)\b.*|(?<!\S)%time[ \t]+(?=\w)", re.MULTILINE
)
_INDENTED_START = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]")
_parser_lock = threading.Lock()  # Neither `ast.parse` nor `catch_warnings` is thread-safe.


def get_cell_source(cell: dict[str, Any]) -> str:
    """Return the source of `cell` as one string, with LF line endings."""
    return "".join(cell.get("source") or "").replace("\r\n", "\n").replace("\r", "\n")


def list_cell_ids(cell: dict[str, Any]) -> list[str]:
    """Return those that `cell` has of nbgrader's `grade_id`, its `id` and Colab's id, in order."""
    metadata = cell.get("metadata")
    metadata = metadata if isinstance(metadata, dict) else {}
    nbgrader = metadata.get("nbgrader")
    grade_id = nbgrader.get("grade_id") if isinstance(nbgrader, dict) else None
    cell_ids = grade_id, cell.get("id"), metadata.get("id")
    return [cell_id for cell_id in cell_ids if isinstance(cell_id, str)]


@lru_cache(maxsize=512)
def compute_text_digest(text: str) -> str:
    """Return a short digest of `text`, used to detect that a student edited a Markdown cell."""
    return hashlib.sha256(json.dumps([text.strip()]).encode()).hexdigest()[:8]


def parse_cell(source: str) -> list[ast.stmt]:
    """Return the statements of `source`, as `transform_cell` does."""
    return transform_cell(source)[1]


def transform_cell(source: str) -> tuple[str, list[ast.stmt]]:
    """Return `source` as plain Python with the same line numbers, and its statements.

    Magics and `!` lines become calls.

    Raises:
        SyntaxError: `source` is invalid in IPython too.
    """
    try:
        return source, _call_parser(ast.parse, source).body
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager

    source = _WRAPPING_MAGIC.sub("", source)
    # IPython removes leading blank lines, which would shift the line numbers.
    blank_lines = "\n" * source[: len(source) - len(source.lstrip())].count("\n")
    try:
        python_source = blank_lines + TransformerManager().transform_cell(source)
    except RuntimeError as error:
        raise SyntaxError(str(error)) from None
    return python_source, _call_parser(ast.parse, python_source).body


def build_symbol_table(python_source: str) -> symtable.SymbolTable:
    """Return the symbol table of `python_source`, or raise `SyntaxError`."""
    return _call_parser(symtable.symtable, python_source, "<cell>", "exec")


def _call_parser[Result](parser: Callable[..., Result], *arguments: str) -> Result:
    """Call `parser` under the lock, and convert every parsing failure to `SyntaxError`."""
    try:
        with _parser_lock, warnings.catch_warnings(action="ignore"):
            return parser(*arguments)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def is_valid_python(source: str) -> bool:
    """Return whether `source` parses. IPython's syntax is allowed."""
    try:
        parse_cell(source)
    except SyntaxError:
        return False
    return True


def is_split_statement(first_source: str, second_source: str) -> bool:
    """Return whether a statement starts in the first cell and continues in the second."""
    joined_source = f"{first_source}\n{second_source}"
    if _INDENTED_START.match(second_source):
        ends_indented = first_source.rstrip().rpartition("\n")[2].startswith((" ", "\t"))
        return ends_indented and is_valid_python(joined_source) or not is_valid_python(first_source)
    is_either_valid = is_valid_python(first_source) or is_valid_python(second_source)
    return not is_either_valid and is_valid_python(joined_source)


def list_defined_functions(source: str) -> list[str]:
    """Return the name of each top-level `def`, even if `source` does not parse."""
    # The substring test is much faster than the regular expression.
    return _FUNCTION_DEFINITION.findall(source) if "def" in source else []


def has_definition(source: str, name: str) -> bool:
    """Return whether `source` has a top-level `def` of `name`."""
    return name in list_defined_functions(source)
