"""Editable source code that maps each line to its line number in the student's cell."""

import ast
from dataclasses import dataclass
from functools import cached_property

Line = tuple[bytes, int]  # The text and the line number in the cell. AST columns count bytes.


@dataclass(frozen=True)
class Mutant:
    lines: tuple[Line, ...]
    changed_lines: frozenset[int] = frozenset()  # The mutated lines of the student's cell.

    @cached_property
    def text(self) -> bytes:
        return b"\n".join(text for text, _ in self.lines)

    @cached_property
    def tree(self) -> ast.Module:
        return compile(self.text, "<mutant source>", "exec", ast.PyCF_ONLY_AST)  # type: ignore[return-value]

    def get_cell_line(self, line_number: int) -> int:
        """Convert `line_number` in `text` to a line number in the student's cell."""
        return self.lines[line_number - 1][1]

    def get_source(self, node: ast.expr | ast.stmt) -> str:
        texts = [text for text, _ in self.get_lines(node)]
        texts[-1] = texts[-1][: node.end_col_offset]
        return b"\n".join(texts)[node.col_offset :].decode()

    def get_lines(self, node: ast.expr | ast.stmt) -> tuple[Line, ...]:
        return self.lines[node.lineno - 1 : node.end_lineno]

    def replace_node(self, node: ast.expr | ast.stmt, code: str) -> "Mutant":
        old = self.get_lines(node)
        text = old[0][0][: node.col_offset] + code.encode() + old[-1][0][node.end_col_offset :]
        new = [(line, old[min(k, len(old) - 1)][1]) for k, line in enumerate(text.split(b"\n"))]
        lines = *self.lines[: node.lineno - 1], *new, *self.lines[node.end_lineno :]
        changed = old if isinstance(node, ast.expr) else old[:1]
        return Mutant(lines, self.changed_lines | {number for _, number in changed})

    def insert_line(self, after_line: int, indent: int, code: str) -> "Mutant":
        """Return a copy with `code` inserted below `after_line`, which counts as changed."""
        number = self.get_cell_line(after_line)
        new = b" " * indent + code.encode(), number
        return Mutant(
            (*self.lines[:after_line], new, *self.lines[after_line:]), self.changed_lines | {number}
        )

    def move_statement(self, statement: ast.stmt, after_line: int, indent: int) -> "Mutant":
        """Return a copy with `statement` moved below line `after_line`, at column `indent`."""
        old, start = self.get_lines(statement), statement.col_offset
        moved = [(b" " * indent + text[start:], number) for text, number in old]
        # `pass` keeps the block valid if it has no other statement.
        gap = [(b" " * start + b"pass", old[0][1]), *((b"", number) for _, number in old[1:])]
        lines = [*self.lines[: statement.lineno - 1], *gap, *self.lines[statement.end_lineno :]]
        return Mutant(
            (*lines[:after_line], *moved, *lines[after_line:]), self.changed_lines | {old[0][1]}
        )
