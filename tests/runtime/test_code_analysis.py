"""The analysis of students' code gives the same results on every supported Python version."""

from itertools import islice

import pytest

from gdlab_runtime.api.unsaved_changes import _normalize_code
from gdlab_runtime.checks import bytecode, iteration_limits
from gdlab_runtime.notebook import cells
from gdlab_runtime.notebook.statements import StatementKind, analyze_cell


def define_function(source):
    namespace = {}
    exec(source, namespace)
    return namespace["f"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("b = 1; return a", [1]),
        ("b = 1; return a * b", [1]),
        ("a, b = divmod(7, 2)\n    return a + b", [0, 1]),
        ("c = 1; return b", [0]),
        ("a = a + 1; return a + b", []),
        ("if a: b = 1\n    return b", []),
        ("return lambda: b", [0]),
        ("return [b for b in a]", [1]),
        ("return [[b for b in b] for b in a]", [1]),
        ("return [b for b in b]", [0]),
        ("return [b for b in a], b", []),
        ("return [c * b for c in a]", []),
    ],
)
def test_find_unused_parameters_lists_unread_parameters(body, expected):
    assert bytecode.find_unused_parameters(define_function(f"def f(a, b):\n    {body}")) == expected


@pytest.mark.parametrize(
    ("source", "writes", "reads"),
    [
        ("X: int = 3", "X", "int"),
        ("def f[T](a: T, b=K): return a", "f", "K"),
        ("class A[T](B):\n    if c:\n        x: int = 1", "A", "B c int"),
        ("type V[T] = list[T]", "V", "list"),
        ("ys = [x for x in xs]", "ys", "xs"),
        ("ys = {x: (z := x) for x in xs}", "ys z", "xs"),
        ("def f(): return [q for q in r], {q for z in r}", "f", "q r"),
        ("def f(a):\n    match a:\n        case 1: table[0] = 1", "f table", "table"),
    ],
)
def test_analyze_cell_finds_the_global_names(source, writes, reads):
    [(_, statement)] = analyze_cell(source)
    assert (statement.writes, statement.reads) == (set(writes.split()), set(reads.split()))


def test_analyze_cell_treats_an_annotated_constant_as_pure():
    [(_, statement)] = analyze_cell("EPSILON: float = 1e-8")
    assert statement.kind is StatementKind.PURE


def test_list_defined_functions_allows_type_parameters():
    assert cells.list_defined_functions("def gd[T](model, w0: T):\n    pass\ndef agd ():") == [
        "gd",
        "agd",
    ]


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("for k in range(100):", True),
        ("for k in range(1000):", True),
        ("for k in items[:100]:", True),
        ("for k in items[:]:", False),
    ],
)
def test_has_fixed_limit_finds_a_constant_bound(loop, expected):
    def count_values(function):
        count = len(list(islice(function(range(10**7)), 40)))
        return count if count < 40 else None

    function = define_function(f"def f(items):\n    {loop}\n        yield k")
    assert iteration_limits.has_fixed_limit(function, count_values) == expected


def test_is_after_loop_ignores_the_jump_out_of_an_exception_handler():
    function = define_function(
        "def f(items):\n"
        "    for item in items:\n"
        "        print(item)\n"
        "    with items:\n"
        "        print(items)\n"
        "    raise NotImplementedError()"
    )
    assert bytecode.is_after_loop(function.__code__, 4)
    assert not bytecode.is_after_loop(function.__code__, 2)


def test_normalize_code_ignores_line_breaks():
    one_line = define_function("def f(a, b): c = a; return max(c, b)")
    reformatted = define_function("def f(a, b):\n    c = a\n    return max(\n c,\n b)")
    assert _normalize_code(one_line.__code__) == _normalize_code(reformatted.__code__)
    assert _normalize_code(one_line.__code__) != _normalize_code(
        define_function("def f(a, b): a").__code__
    )
