"""Splits a cell into statements, and finds the global names that each one binds and reads."""

import ast
import copy
import re
import symtable
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from ..plugin import get_plugin
from . import cells

# Importing one of these modules gives the same result, whichever cells ran before.
_PURE_MODULES = sys.stdlib_module_names | {"numpy", "scipy", "matplotlib", "pandas"}
# Variables that the compiler adds. Others, such as `.type_params`, are not identifiers.
_COMPILER_NAMES = {"__classdict__", "__conditional_annotations__"}
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp
# A statement that uses one of these names can bind any global name.
_DYNAMIC_NAMES = {"get_ipython", "exec", "eval", "globals", "locals", "vars", "setattr"}
# Magics that bind no name, in the form to which IPython transforms them.
_IGNORED_MAGIC = re.compile(
    r"get_ipython\(\)\.(run_\w+_magic|system)\("
    r"'(matplotlib|config|pip|conda|timeit|pinfo|autosave|load_ext|autoreload)\b.*"
)
_IMPORT_SETUP = re.compile(r"\bsys\.path\b|\bimport\s*\*|^from __future__\b")


class StatementKind(Enum):
    PURE = auto()  # A function definition, a constant, or an import of one of `_PURE_MODULES`.
    IMPURE = auto()  # Any other statement whose names are known statically.
    IMPORT_SETUP = auto()  # It affects later imports or definitions, as `sys.path.append` does.
    OPAQUE = auto()  # It can bind any name, as `%run` and `exec` do.


@dataclass(frozen=True)
class Statement:
    """A top-level statement, with the global names that it uses."""

    source: str  # Plain Python.
    kind: StatementKind
    defined_name: str  # The name of the function or class that it defines, or "".
    is_mutable: bool  # Whether another statement could mutate the object that it creates.
    writes: frozenset[str]
    reads: frozenset[str]
    may_mutate: frozenset[str]  # Such as `table` in `table.append(1)` or in `fill(table)`.
    implied_reads: frozenset[str]  # Answers that it calls through an argument's methods.


@lru_cache(maxsize=1024)
def analyze_cell(source: str) -> list[tuple[int, Statement]]:
    """Return each statement of `source` with its first line. Statements on one line are merged.

    Raises:
        SyntaxError: `source` does not parse.
    """
    python_source, nodes = cells.transform_cell(source)
    lines = python_source.split("\n")
    groups: list[list[ast.stmt]] = []
    for node in nodes:
        if groups and node.lineno == groups[-1][-1].end_lineno:
            groups[-1].append(node)
        else:
            groups.append([node])
    statements = []
    for group in groups:
        decorators = getattr(group[0], "decorator_list", [])
        first_line = min(node.lineno for node in [group[0], *decorators])
        statement_source = "\n".join(lines[first_line - 1 : group[-1].end_lineno])
        if not _IGNORED_MAGIC.fullmatch(statement_source):
            statements.append((first_line, _analyze_statement(statement_source, group)))
    return statements


def _analyze_statement(source: str, nodes: list[ast.stmt]) -> Statement:
    writes, reads = _find_global_names(_rewrite_comprehensions(source, nodes))
    defined_name = nodes[0].name if isinstance(nodes[0], ast.FunctionDef | ast.ClassDef) else ""
    may_mutate: set[str] = set()
    for node in _iter_side_effects(nodes) if defined_name else ast.walk(ast.Module(nodes, [])):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            writes.update(reads.intersection(_iter_base_names(node)))
        elif isinstance(node, ast.Call):
            operands = [*node.args, *(keyword.value for keyword in node.keywords)]
            if isinstance(node.func, ast.Attribute):
                operands.append(node.func)
            may_mutate.update(reads.intersection(_iter_base_names(*operands)))
    if reads & _DYNAMIC_NAMES:
        kind = StatementKind.OPAQUE
    elif _IMPORT_SETUP.search(source):
        kind = StatementKind.IMPORT_SETUP
    elif all(map(_is_pure, nodes)) and (not defined_name or writes == {defined_name}):
        kind = StatementKind.PURE
    else:
        kind = StatementKind.IMPURE
    return Statement(
        source=source,
        kind=kind,
        defined_name=defined_name,
        is_mutable=kind is not StatementKind.PURE and not isinstance(nodes[0], ast.FunctionDef),
        writes=frozenset(writes),
        reads=frozenset(reads),
        may_mutate=frozenset(may_mutate),
        implied_reads=get_plugin().find_implied_reads(source),
    )


def _iter_side_effects(statements: list[ast.stmt]) -> Iterator[ast.AST]:
    """Yield the assignment targets and the expression statements in `statements`, recursively."""
    pending: list[ast.AST] = list(statements)
    for node in pending:
        match node:
            case ast.Assign(targets=targets) | ast.Delete(targets=targets):
                yield from targets
            case ast.AugAssign(target) | ast.AnnAssign(target) | ast.Expr(target):
                yield target
            case _:
                for block_name in "body", "orelse", "finalbody", "handlers", "cases":
                    pending += getattr(node, block_name, [])


def _rewrite_comprehensions(source: str, nodes: list[ast.stmt]) -> str:
    """Return `source` with each comprehension in `nodes` turned into a generator expression.

    `symtable` merges a comprehension's names into the enclosing scope, where its variables can
    hide a global. A generator expression has the same scoping rules, and keeps its own table.
    """
    module = ast.Module(nodes, [])
    if not any(isinstance(node, _COMPREHENSIONS) for node in ast.walk(module)):
        return source
    try:
        return ast.unparse(_ComprehensionRewriter().visit(copy.deepcopy(module)))
    except RecursionError:
        return source


class _ComprehensionRewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        node = self.generic_visit(node)
        if isinstance(node, ast.DictComp):
            elements = [item for item in (node.key, node.value) if item]  # `**d` has no value.
            return ast.GeneratorExp(ast.Tuple(elements), node.generators)
        if isinstance(node, ast.ListComp | ast.SetComp):
            return ast.GeneratorExp(node.elt, node.generators)
        return node


def _find_global_names(source: str) -> tuple[set[str], set[str]]:
    """Return the global names that `source` binds, and those that it reads, in any scope."""
    writes, reads = set(), set()
    try:
        tables = [cells.build_symbol_table(source)]
    except SyntaxError:  # For example a top-level `await`, which only IPython can run.
        return set(), {"get_ipython"}  # This makes the statement opaque.
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            is_global = table is tables[0] or symbol.is_global()
            if is_global and (symbol.is_assigned() or symbol.is_imported()):
                writes.add(symbol.get_name())
            # In a class body, `name = name` reads the global variable.
            if symbol.is_referenced() and (is_global or isinstance(table, symtable.Class)):
                reads.add(symbol.get_name())
    return writes, {name for name in reads - _COMPILER_NAMES if name.isidentifier()}


def _iter_base_names(*expressions: ast.expr) -> Iterator[str]:
    """Yield the name `a` of each expression of the form `a`, `a.b` or `a[0].b`."""
    for expression in expressions:
        while isinstance(expression, ast.Attribute | ast.Subscript):
            expression = expression.value
        if isinstance(expression, ast.Name):
            yield expression.id


def _is_pure(node: ast.stmt) -> bool:
    match node:
        case ast.FunctionDef(decorator_list=[]):
            return True
        case ast.Import(names=aliases):
            return all(alias.name.split(".")[0] in _PURE_MODULES for alias in aliases)
        case ast.ImportFrom(module=str(module)):
            return module.split(".")[0] in _PURE_MODULES
        case ast.Assign(targets=[ast.Name()], value=ast.Constant()):
            return True
        case ast.AnnAssign(target=ast.Name(), value=ast.Constant()):
            return True
    return False
