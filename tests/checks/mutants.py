"""Generates first-order mutants of an answer cell."""

import ast
import copy

_OPERATORS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.Mod: [ast.FloorDiv],
    ast.MatMult: [ast.Mult],
}
_COMPARISONS = {
    ast.Eq: [ast.NotEq],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Lt: [ast.Gt, ast.LtE],
    ast.Gt: [ast.Lt, ast.GtE],
    ast.GtE: [ast.LtE, ast.Gt],
}
_ATTRIBUTES = {
    "n_samples": "n_features",
    "n_features": "n_samples",
    "maximum": "minimum",
    "mean": "sum",
    "zeros": "ones",
}


def generate_mutants(cell):
    tree = ast.parse(cell)
    local_names = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    local_names |= {
        node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    sources = {
        ast.unparse(_NodeReplacer(node, new).visit(copy.deepcopy(tree, {id(node): node})))
        for node in ast.walk(tree)
        for new in _iter_replacements(node, sorted(local_names))
    }
    return sorted(sources - {ast.unparse(tree)})


def _iter_replacements(node, names):
    match node:
        case ast.BinOp(left, op, right):
            yield from (ast.BinOp(left, other(), right) for other in _OPERATORS.get(type(op), []))
            yield from (left, right)
        case ast.UnaryOp(_, operand) | ast.Call(_, [operand]):
            yield operand
        case ast.Compare(left, [op], rights):
            yield from (ast.Compare(left, [o()], rights) for o in _COMPARISONS.get(type(op), []))
        case ast.Constant(int() | float() as number):
            yield from (ast.Constant(number + 1), ast.Constant(number - 1))
        case ast.Name(name, ast.Load()) if name in names:
            yield from (ast.Name(other, ast.Load()) for other in names)
        case ast.Attribute(value, name) if name in _ATTRIBUTES:
            yield ast.Attribute(value, _ATTRIBUTES[name], ast.Load())
        case ast.Attribute(_, "inf"):
            yield from (ast.Constant(1), ast.Constant(100))
        case ast.Assign() | ast.AugAssign():
            yield ast.Pass()
    yield from _iter_loop_replacements(node)


def _iter_loop_replacements(node):
    match node:
        case ast.Call(ast.Name("range"), [stop]):
            yield ast.Call(node.func, [ast.Constant(1), stop], [])
        case ast.Call(ast.Name("len")) | ast.Name("k", ast.Load()):
            yield ast.BinOp(node, ast.Sub(), ast.Constant(1))
        case ast.For(body=[*before, ast.If(orelse=[]) as first, ast.If() as second]):
            joined = ast.If(first.test, first.body, [second])
            yield ast.copy_location(ast.For(node.target, node.iter, [*before, joined], []), node)


class _NodeReplacer(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)
