"""Applies textual edits to the body of a solution."""

import ast
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gdlab_runtime.notebook import cells


class InapplicableEditError(Exception):
    """An edit cannot be applied. The argument is the text that is missing from the solution."""


@dataclass(frozen=True)
class SolutionEdit:
    """Either (old, new) `replacements`, applied simultaneously to every match, or a new `body`."""

    replacements: tuple[tuple[str, str], ...] = ()
    body: str = ""

    def apply(self, code: str) -> str:
        """Return the edited `code`. Raise `InapplicableEditError` if an old text has no match."""
        if self.body:
            return textwrap.dedent(self.body).strip()
        unmatched = dict(self.replacements)

        def replace_match(match: re.Match[str]) -> str:
            old, new = self._sorted_replacements[(match.lastindex or 1) - 1]
            unmatched.pop(old, None)
            line = code[code.rfind("\n", 0, match.start()) + 1 :]
            return new.replace("\n", "\n" + line[: len(line) - len(line.lstrip(" "))])

        edited_code = self._pattern.sub(replace_match, code)
        if unmatched:
            raise InapplicableEditError(next(iter(unmatched)))
        return edited_code

    @cached_property
    def _sorted_replacements(self) -> list[tuple[str, str]]:
        """`replacements` with the longest old text first, so that it takes precedence."""
        return sorted(self.replacements, key=lambda pair: -len(pair[0]))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(f"({_make_regex(old)})" for old, _ in self._sorted_replacements))


def _make_regex(text: str) -> str:
    """Return a regex that matches `text` with any spacing, but not inside a longer identifier."""
    text = text.strip()
    prefix, suffix = (r"\b" if re.match(r"\w", end) else "" for end in (text[0], text[-1]))
    return prefix + r"\s+".join(map(re.escape, text.split())) + suffix


class SolutionSource:
    """The signature and body of the function `name` in `cell_source`.

    `namespace` has the globals of the solved notebook.
    """

    def __init__(self, name: str, cell_source: str, namespace: dict[str, Any]) -> None:
        self.name, self._namespace = name, namespace
        nodes = [
            node for node in cells.parse_cell(cell_source) if isinstance(node, ast.FunctionDef)
        ]
        function = next(node for node in reversed(nodes) if node.name == name)
        self.parameters = [node.arg for node in function.args.posonlyargs + function.args.args]
        statements = function.body[bool(ast.get_docstring(function)) :] or function.body
        lines = cell_source.split("\n")[statements[0].lineno - 1 : function.end_lineno]
        if statements[0].lineno == function.lineno:
            lines[0] = lines[0][statements[0].col_offset :]
        self.body = textwrap.dedent("\n".join(lines))
        self._signature = f"def {name}({ast.unparse(function.args)}):\n"

    def apply_edits(self, edits: Sequence[SolutionEdit]) -> str:
        """Return the body with all of `edits` applied.

        One edit may rewrite the text that another matches. So if the given order fails, they are
        retried with the last edit first.

        Raises:
            InapplicableEditError: An edit has no match, or two edits conflict.
        """
        if sum(bool(edit.body) for edit in edits) > 1:
            raise InapplicableEditError("")
        try:
            return self._apply_in_order(edits)
        except InapplicableEditError:
            return self._apply_in_order([*edits[-1:], *edits[:-1]])

    def _apply_in_order(self, edits: Sequence[SolutionEdit]) -> str:
        code = self.body
        for edit in sorted(edits, key=lambda edit: not edit.body):
            code = edit.apply(code)
        return code

    def format_source(self, body: str) -> str:
        """Return the source code of the function with `body` as its body."""
        return self._signature + textwrap.indent(body, "    ")

    def compile_function(self, body: str) -> Callable[..., Any]:
        """Compile the function with `body` as its body, in a copy of the notebook's namespace."""
        namespace = dict(self._namespace)
        exec(compile(self.format_source(body), self.name, "exec"), namespace)
        return namespace[self.name]
