"""Mutation operators, in three stages: the most probable first, the most numerous last."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Literal

from ..plugin import get_plugin
from .mutant import Mutant

STAGES = 0, 1, 2
ORIGINAL_VALUE = "_value_"  # In a replacement, the value of the expression that it replaces.

# An "object" is an instance of the plugin's `object_types`.
VariableType = Literal["int", "number", "array", "object", "collection", "other"]

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.MatMult: "@"}
_OPERATORS |= {ast.Pow: "**", ast.FloorDiv: "//", ast.Mod: "%", ast.BitXor: "^"}
_REPLACEMENT_OPERATORS = "+", "-", "*", "/", "@", "//", "%"
_EXTRA_ARGUMENTS = "1", "axis=0", "axis=1", "dtype=float", "reverse=True"
_COMPARISONS = "<", "<=", ">", ">=", "==", "!=", "in", "not in"
# Groups of functions, methods and attributes that students confuse.
_SIMILAR_NAMES = [
    set(group.split())
    for group in (
        "max min maximum minimum sum mean prod cumsum cumprod median argmax argmin len any all",
        "exp log log10 log2 log1p expm1 sqrt square abs sign expit tanh",
        "floor ceil round int float",
        "zeros ones eye empty",
        "zeros_like ones_like copy",
        "dot outer multiply",
        "append extend add",
        "keys values items",
        "lower upper strip",
        "sorted reversed list set tuple",
        "index count find",
    )
]
_WRAPPERS = [
    *("-{}", "{} + 1", "{} - 1", "1 - {}", "1 / {}", "2 * {}", "{} / 2", "{} ** 2", "not {}"),
    *(f"np.{name}({{}})" for name in ["sqrt", "abs", "log", "exp", "ceil", "sign"]),
    *(f"np.{name}({{}})" for name in ["sum", "mean", "max", "min", "diag"]),
    *("{}.T", "{}[:, None]", "{}[0]", "{}[1]", "{}[-1]"),
    *("{}[1:]", "{}[:-1]", "{}[::-1]", "{} * 1.0"),
    *(f"{name}({{}})" for name in ["len", "int", "float", "list", "tuple", "sorted", "range"]),
    *("0 * {}", "np.ones_like({})", "np.maximum({}, 0)", "0", "1", "None", "[]", "np.inf"),
]


@dataclass(frozen=True)
class ObservedScope:
    """The variables and lines that were observed while the answer ran."""

    types: dict[str, VariableType]
    executed_lines: set[int]  # The cell's lines that ran before the first wrong value.

    def get_names(self, *types: VariableType) -> list[str]:
        return [name for name, variable_type in self.types.items() if variable_type in types]


def iter_expression_mutations(
    mutant: Mutant, scope: ObservedScope, stage: int
) -> Iterator[tuple[ast.expr, list[str]]]:
    """Yield each executed expression with its distinct replacements in `stage`."""
    nodes = list(ast.walk(mutant.tree))
    excluded_ids = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    excluded_ids |= {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr | ast.Call) and _is_output_only(node):
            excluded_ids |= set(map(id, ast.walk(node)))
    operations = _list_extra_operations(mutant, scope) if stage == 2 else []
    for node in nodes:
        if not isinstance(node, ast.expr) or isinstance(node, ast.Slice | ast.Starred | ast.Yield):
            continue
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load) or _is_excluded(node):
            continue
        is_call_statement = stage == 0 and isinstance(node, ast.Call) and not _is_output_only(node)
        if id(node) in excluded_ids and not is_call_statement:
            continue
        if any(number in scope.executed_lines for _, number in mutant.get_lines(node)):
            is_object = isinstance(node, ast.Name) and scope.types.get(node.id) == "object"
            if stage == 0 or not is_object:
                rewritten = _rewrite_expression(node, mutant, scope)
                replacements = [rewritten, _wrap_expression(node, scope), operations][stage]
                yield node, list(dict.fromkeys(replacements))


def _rewrite_expression(node: ast.expr, mutant: Mutant, scope: ObservedScope) -> Iterator[str]:
    """Yield `node` with another operator, name, constant or call, a term dropped, or regrouped."""

    def wrap_operand(child: ast.expr) -> str:
        return f"({mutant.get_source(child)})"

    match node:
        case ast.Name(name):
            variable_type = scope.types.get(name)
            yield f"{name}.copy()" if variable_type in ("array", "collection") else f"np.{name}"
            others = sorted(scope.types, key=lambda other: scope.types[other] != variable_type)
            yield from (other for other in others if other != name)
        case ast.Constant(bool(value)):
            yield repr(not value)
        case ast.Constant(int(value) | float(value)):
            numbers = value + 1, value - 1, value * 2, value / 2, -value
            yield from map(repr, dict.fromkeys(numbers))
            yield from ("0", "1", "2", "4", "8", "0.0", "0.5", "np.inf", "-np.inf")
            yield from scope.get_names("int", "number")
        case ast.Constant(str()):
            for constant in ast.walk(mutant.tree):
                if isinstance(constant, ast.Constant) and isinstance(constant.value, str):
                    yield repr(constant.value)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            symbol, a, b = _OPERATORS[type(op)], wrap_operand(left), wrap_operand(right)
            yield from (f"{a} {other} {b}" for other in _REPLACEMENT_OPERATORS if other != symbol)
            yield from (a, b) if symbol == "**" else (a, b, f"{b} {symbol} {a}")
            yield from (f"{a} ** _exponent_({b})", f"np.outer({a}, {b})", f"np.maximum({a}, {b})")
            if isinstance(left, ast.BinOp) and (inner := _OPERATORS.get(type(left.op))):
                x, y = wrap_operand(left.left), wrap_operand(left.right)
                yield from (f"{x} {inner} ({y} {symbol} {b})", f"({x} {symbol} {b}) {inner} {y}")
            if isinstance(right, ast.BinOp) and (inner := _OPERATORS.get(type(right.op))):
                x, y = wrap_operand(right.left), wrap_operand(right.right)
                yield from (f"({a} {symbol} {x}) {inner} {y}", f"{x} {inner} ({a} {symbol} {y})")
            for call, other, order in (left, b, 1), (right, a, -1):
                if isinstance(call, ast.Call) and len(call.args) == 1:  # f(x) + b as f(x + b)
                    terms = [wrap_operand(call.args[0]), other][::order]
                    yield f"{wrap_operand(call.func)}({f' {symbol} '.join(terms)})"
        case ast.UnaryOp(operand=operand):
            yield wrap_operand(operand)
        case ast.Compare(left, [_], [right]):
            yield from (
                f"{wrap_operand(left)} {other} {wrap_operand(right)}" for other in _COMPARISONS
            )
        case ast.BoolOp(values=operands):
            yield from (f" {word} ".join(map(wrap_operand, operands)) for word in ("and", "or"))
            yield from map(wrap_operand, operands)
        case ast.IfExp(test, first, second):
            yield f"{wrap_operand(second)} if {wrap_operand(test)} else {wrap_operand(first)}"
        case ast.Attribute(value, name):
            yield from (wrap_operand(value), f"{wrap_operand(node)}()")
            yield from (f"{wrap_operand(value)}.{other}" for other in _list_similar_names(name))
        case ast.Subscript(value, index):
            yield from (wrap_operand(value), f"{wrap_operand(node)}.copy()")
            yield f"{wrap_operand(value)}.T[{mutant.get_source(index)}]"
        case ast.Tuple(items) | ast.List(items) if not any(isinstance(i, ast.Slice) for i in items):
            yield from (
                ", ".join(order) + "," for order in _iter_swaps(list(map(wrap_operand, items)))
            )
        case ast.Call(function, arguments):
            yield from _rewrite_call(node, mutant)
            if isinstance(function, ast.Attribute):
                if scope.types.get(receiver := mutant.get_source(function.value)) == "object":
                    yield from get_plugin().iter_method_calls(receiver, scope)
                yield wrap_operand(function.value)
            if len(arguments) == 1:
                yield wrap_operand(argument := arguments[0])
                if isinstance(argument, ast.BinOp) and type(argument.op) in _OPERATORS:
                    symbol = _OPERATORS[type(argument.op)]
                    f, a, b = (
                        wrap_operand(function),
                        wrap_operand(argument.left),
                        wrap_operand(argument.right),
                    )
                    yield from (f"{f}{a} {symbol} {b}", f"{a} {symbol} {f}{b}")
                    yield f"{f}{a} {symbol} {f}{b}"


def _rewrite_call(call: ast.Call, mutant: Mutant) -> Iterator[str]:
    """Yield `call` with a similar function, or with arguments swapped, dropped or added."""
    function = mutant.get_source(call.func)
    owner, _, name = function.rpartition(".")
    positional = [mutant.get_source(argument) for argument in call.args]
    keywords = [f"{option.arg}={mutant.get_source(option.value)}" for option in call.keywords]
    for other in _list_similar_names(name):
        for callee in f"{owner}.{other}" if owner else other, f"np.{other}":
            yield f"{callee}({', '.join(positional + keywords)})"
    argument_lists = [order + keywords for order in _iter_swaps(positional)] + [positional]
    if name != "islice":
        for k in range(len(positional)):
            argument_lists.append(positional[:k] + positional[k + 1 :] + keywords)
    argument_lists += [["1", *positional, *keywords], ["0", *positional, *keywords]]
    argument_lists += [[*positional, extra] for extra in _EXTRA_ARGUMENTS]
    yield from (f"{function}({', '.join(arguments)})" for arguments in argument_lists)


def _wrap_expression(node: ast.expr, scope: ObservedScope) -> Iterator[str]:
    """Yield a unary operation on the value of `node`, or a variable that replaces it."""
    yield from (wrapper.format(ORIGINAL_VALUE) for wrapper in _WRAPPERS)
    for index in scope.get_names("int"):
        yield from (f"{ORIGINAL_VALUE}[{index}]", f"{ORIGINAL_VALUE} ** _exponent_({index})")
    if not isinstance(node, ast.Name):
        yield from scope.get_names("int", "number", "array", "collection")
        yield from (f"{array}.copy()" for array in scope.get_names("array"))
        for name in scope.get_names("object"):
            yield from (f"{name}.{attribute}" for attribute in get_plugin().size_attributes)


def _list_extra_operations(mutant: Mutant, scope: ObservedScope) -> list[str]:
    """Return replacements that apply one more factor or term to `ORIGINAL_VALUE`."""
    numbers, counts = scope.get_names("number"), scope.get_names("int")
    arrays = scope.get_names("array")
    factors = [*numbers, *counts, *(f"len({name})" for name in scope.get_names("collection"))]
    factors += [f"(1 - {number})" for number in numbers]
    factors += [f"(1 - {number} ** _exponent_({count}))" for number in numbers for count in counts]
    terms = [*numbers, *counts, *arrays]
    for name in scope.get_names("object"):
        object_factors, object_terms = get_plugin().list_operands(name, scope, mutant.text)
        factors += object_factors
        terms += object_terms
    if not scope.get_names("object"):
        factors += [f"len({array})" for array in arrays]
    replacements = [f"{ORIGINAL_VALUE} {symbol} {factor}" for factor in factors for symbol in "*/"]
    replacements += [f"{ORIGINAL_VALUE} * {array}" for array in arrays]
    replacements += [f"{ORIGINAL_VALUE} {symbol} {term}" for term in terms for symbol in "+-"]
    replacements += [f"{ORIGINAL_VALUE} - {array}[{index}]" for array in arrays for index in counts]
    return replacements


def iter_statement_mutants(mutant: Mutant, scope: ObservedScope, stage: int) -> Iterator[Mutant]:
    """Yield mutants with a statement rewritten or deleted (stage 0), moved (1) or added (2)."""
    statements = [node for node in ast.walk(mutant.tree) if isinstance(node, ast.stmt)]
    statements = [node for node in statements if node.col_offset and not _is_output_only(node)]
    # Insertion points above and below each statement, as (preceding line, indentation).
    positions = {(node.lineno - 1, node.col_offset): 0 for node in statements}
    positions |= {(node.end_lineno or 0, node.col_offset): 0 for node in statements}
    for node in statements:
        if stage == 0:
            for code in _rewrite_statement(node, mutant, scope):
                yield mutant.replace_node(node, code)
        elif stage == 1:
            for after, indent in sorted(positions, key=lambda pair: abs(pair[0] - node.lineno)):
                is_inside = node.lineno <= after < (node.end_lineno or 0)
                is_adjacent = after in (node.lineno - 1, node.end_lineno)
                if not is_inside and not (is_adjacent and indent == node.col_offset):
                    yield mutant.move_statement(node, after, indent)
    if stage == 0:
        yield from _append_return(mutant, scope)
    if stage == 2:
        for code in _iter_missing_statements(mutant, scope):
            yield from (mutant.insert_line(after, indent, code) for after, indent in positions)


def _rewrite_statement(node: ast.stmt, mutant: Mutant, scope: ObservedScope) -> Iterator[str]:
    code, indent = mutant.get_source(node), "\n" + " " * node.col_offset
    match node:
        case ast.AugAssign(target, op, value) if type(op) in _OPERATORS:
            name, operand = mutant.get_source(target), mutant.get_source(value)
            yield f"{name} = {name} {_OPERATORS[type(op)]} ({operand})"
            yield from (f"{name} {symbol}= {operand}" for symbol in ("", "+", "-", "*", "/"))
            for index in scope.get_names("int"):
                yield f"{name}[{index}] {_OPERATORS[type(op)]}= {operand}"
        case ast.Assign([target], value):
            name, operand = mutant.get_source(target), mutant.get_source(value)
            yield from (f"{name} {symbol}= {operand}" for symbol in "+-*")
            if isinstance(value, ast.Name):
                yield f"{operand} = {name}"
            yield from (f"{other} = {operand}" for other in scope.types if other != name)
            if isinstance(target, ast.Name):
                for index in scope.get_names("int"):
                    yield f"{name}[{index}] = {operand}"
                    yield f"{name}[{index}] = ({operand})[{index}]"
            elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                pairs = zip(map(mutant.get_source, target.elts), map(mutant.get_source, value.elts))
                yield "; ".join(map(" = ".join, pairs))
        case ast.Assign(targets, value):
            operand = mutant.get_source(value)
            yield "; ".join(f"{mutant.get_source(target)} = {operand}" for target in targets)
        case ast.Return(value) if value:
            yield f"yield {mutant.get_source(value)}"
        case ast.Expr(ast.Yield(value)) if value:
            yield f"return {mutant.get_source(value)}"
        case ast.Expr(value):
            yield f"{code}()"
            yield f"return {code}"
            yield from (f"{name} = {code}" for name in scope.types)
        case ast.If() if code.startswith("elif"):
            yield code.removeprefix("el")
        case ast.If():
            yield from (f"el{code}", "while" + code.removeprefix("if"))
        case ast.For(ast.Tuple([first, second]) as target):
            swapped = f"{mutant.get_source(second)}, {mutant.get_source(first)}"
            yield code.replace(mutant.get_source(target), swapped, 1)
        case ast.Break() | ast.Continue():
            yield from ("break", "continue")
    if isinstance(node, ast.For | ast.While) and "\n" in code:
        yield "while True:\n" + code.partition("\n")[2]
    if isinstance(node, ast.Assign | ast.AugAssign | ast.Expr):
        yield f"{code}{indent}break"
    yield "pass"


def _append_return(mutant: Mutant, scope: ObservedScope) -> Iterator[Mutant]:
    """Yield mutants that append a `return` to a function that can implicitly return None."""
    results = [*scope.types, *(f"len({name})" for name in scope.get_names("collection", "array"))]
    for node in mutant.tree.body:
        if not isinstance(node, ast.FunctionDef) or isinstance(last := node.body[-1], ast.Return):
            continue
        if not any(isinstance(child, ast.Yield | ast.YieldFrom) for child in ast.walk(node)):
            for result in *results, "0", "[]", "True", "False":
                yield mutant.insert_line(node.end_lineno or 0, last.col_offset, f"return {result}")


def _iter_missing_statements(mutant: Mutant, scope: ObservedScope) -> Iterator[str]:
    """Yield a missing `return` or `yield`, or an update of a variable that is assigned once."""
    names = [node for node in ast.walk(mutant.tree) if isinstance(node, ast.Name)]
    stores = [name.id for name in names if isinstance(name.ctx, ast.Store)]
    assigned_once = {name for name in stores if stores.count(name) == 1}
    if not any(isinstance(node, ast.Return | ast.Yield) for node in ast.walk(mutant.tree)):
        yield from (f"{word} {name}" for name in scope.types for word in ("return", "yield"))
    yield from (f"{name} += 1" for name in scope.get_names("int") if name in assigned_once)
    for name, other in permutations(scope.get_names("int", "number", "array"), 2):
        if name in assigned_once and scope.types[name] == scope.types[other]:
            yield f"{name} = 1 * {other}"
    for array, other in permutations(scope.get_names("array"), 2):
        if array in assigned_once:
            yield from (f"{array}[{index}] = {other}" for index in scope.get_names("int"))


def _list_similar_names(name: str) -> list[str]:
    groups = *_SIMILAR_NAMES, *get_plugin().similar_names
    return sorted(other for group in groups if name in group for other in group - {name})


def _iter_swaps(items: list[str]) -> Iterator[list[str]]:
    for first, second in combinations(range(min(len(items), 5)), 2):
        order = list(items)
        order[first], order[second] = order[second], order[first]
        yield order


def _is_output_only(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Constant()) | ast.JoinedStr() | ast.Call(ast.Name("print")):
            return True
    return isinstance(node, ast.Expr) and _is_output_only(node.value)


def _is_excluded(node: ast.expr) -> bool:
    match node:
        case ast.Name("np" | "numpy" | "math") | ast.Call(ast.Name("_exponent_")):
            return True
    return False
