"""The namespace in which mutants run: copies of the student's globals, with size guards.

A single NumPy call or integer operation cannot be interrupted, and could exhaust the memory.
"""

import builtins
import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ..checks.arguments import BudgetExceededError
from ..checks.bytecode import list_names
from ..plugin import get_plugin

MUTANT_FILENAME = "<mutant>"
HELPER_FILENAME = "<mutant helpers>"
MAX_ITEM_COUNT = 5000


class GuardedNamespace:
    """Creates isolated copies of the globals in `namespace` that `names` transitively need."""

    def __init__(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        self._shared: dict[str, Any] = {"__name__": "__main__", **_GUARDED_GLOBALS}
        # This also guards the modules that an answer imports inside a function.
        self._shared["__builtins__"] = vars(builtins) | {"__import__": _import_guarded}
        self._functions: dict[str, FunctionType] = {}
        self._mutable_data: dict[str, Any] = {}
        plugin = get_plugin()
        # The plugin's objects call these answers, although `names` may not contain them.
        implied = [name for name in namespace if name.startswith(plugin.implied_answer_prefixes)]
        queue = sorted(names) + implied
        for name in queue:
            value = namespace.get(name)
            if isinstance(value, FunctionType) and value.__globals__ is namespace:
                if name not in self._functions:
                    self._functions[name] = value
                    queue += list_names(value.__code__)
            elif isinstance(value, (np.ndarray, list, dict, set, *plugin.object_types)):
                self._mutable_data[name] = value
            elif name in namespace:
                self._shared[name] = _REPLACEMENTS.get(id(value), value)
        self._code_objects = {
            name: function.__code__.replace(co_filename=HELPER_FILENAME)
            for name, function in self._functions.items()
        }
        # The cost of `create_globals`, in executed lines.
        data_cost = sum(map(_estimate_copy_cost, self._mutable_data.values()))
        self.copy_cost = data_cost + 2 * len(self._functions)

    def create_globals(self) -> dict[str, Any]:
        namespace = self._shared | (copy.deepcopy(self._mutable_data) if self._mutable_data else {})
        for name, original in self._functions.items():
            defaults = original.__defaults__ and copy.deepcopy(original.__defaults__)
            code = self._code_objects[name]
            namespace[name] = FunctionType(code, namespace, name, defaults, original.__closure__)
            namespace[name].__kwdefaults__ = original.__kwdefaults__
        return namespace


def _import_guarded(*arguments: Any, **options: Any) -> Any:
    module = __import__(*arguments, **options)
    return _REPLACEMENTS.get(id(module), module)


def _estimate_copy_cost(value: Any) -> int:
    if isinstance(value, get_plugin().object_types):
        return 10 + get_plugin().get_object_size(value) // 100
    return 10 + (value.size // 100 if isinstance(value, np.ndarray) else len(value))


def _limit_allocation(allocate: Callable[..., Any]) -> Callable[..., Any]:
    def call_guarded(*arguments: Any, **options: Any) -> Any:
        for argument in arguments:
            size = math.prod(argument) if isinstance(argument, tuple | list) else argument
            if isinstance(size, int | float | np.number) and MAX_ITEM_COUNT < size < np.inf:
                raise BudgetExceededError
        return allocate(*arguments, **options)

    return call_guarded


def _make_range(*arguments: int) -> Iterable[int]:
    numbers = range(*arguments)
    return numbers if len(numbers) <= MAX_ITEM_COUNT else _iter_traced(numbers)


def _iter_traced(items: Iterable[Any]) -> Iterator[Any]:
    """Yield `items` from traced code, so that `list` of an infinite iterator is stopped."""
    for item in items:  # noqa: UP028
        yield item


def _trace_iteration(make_iterator: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **options: _iter_traced(make_iterator(*arguments, **options))


def _require_finite(function: Callable[..., Any]) -> Callable[..., Any]:
    """Reject NaN arguments, for which LAPACK prints to the notebook and bypasses `sys.stdout`."""

    def call_guarded(*arguments: Any, **options: Any) -> Any:
        finite = [np.asarray_chkfinite(a) if np.ndim(a) else a for a in arguments]
        with np.errstate(invalid="raise"):  # `polyfit` produces NaN from a column of zeros.
            return function(*finite, **options)

    return call_guarded


def _limit_exponent(value: Any) -> Any:
    """Convert a large integer exponent to a float, so that the power cannot be a huge integer."""
    return float(value) if isinstance(value, int) and value > 200 else value


def _wrap_module(module: Any, decorator: Callable[..., Any], names: str) -> SimpleNamespace:
    """Return a copy of `module` with `decorator` applied to the space-separated `names`."""
    wrappers = {name: decorator(getattr(module, name)) for name in names.split()}
    return SimpleNamespace(**vars(module) | wrappers)


_iter_traced.__code__ = _iter_traced.__code__.replace(co_filename=HELPER_FILENAME)
_ITERTOOLS = _wrap_module(itertools, _trace_iteration, "count cycle repeat")
_ALLOCATORS = "zeros ones empty full eye identity arange linspace tile repeat"
_NUMPY = _wrap_module(_wrap_module(np, _limit_allocation, _ALLOCATORS), _require_finite, "polyfit")
_NUMPY.linalg = _wrap_module(np.linalg, _require_finite, "lstsq svd cond pinv")
_NUMPY.random = np.random
# The guarded replacement of each module and function, keyed by the `id` of the original.
_REPLACEMENTS = {id(np): _NUMPY, id(itertools): _ITERTOOLS} | {
    id(original): vars(wrapper)[name]
    for module, wrapper in ((np, _NUMPY), (itertools, _ITERTOOLS))
    for name, original in vars(module).items()
    if vars(wrapper)[name] is not original
}
_GUARDED_GLOBALS = {
    "np": _NUMPY,
    "range": _make_range,
    "_exponent_": _limit_exponent,
    "print": lambda *arguments, **options: None,
}
