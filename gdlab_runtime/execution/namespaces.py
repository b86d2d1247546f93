"""Executes a notebook's code: as plain Python for a sliced run, or in IPython for a full run."""

import __future__

import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from types import CodeType
from typing import Any, Protocol

from ..checks.public_checks import load_public_reference
from ..checks.runner import observe_function
from ..fault_localization.search import locate_fault
from ..introspection import get_global
from ..notebook import cells
from ..notebook.reader import read_cells
from ..notebook.statements import analyze_cell
from .harness import ExecutionFailure, capture_output, try_call
from .protocol import StepReport, TaskStep, WorkerTask

# After one cell of a full run has been stopped, each later cell gets this fraction of its timeout.
_REDUCED_TIMEOUT_FRACTION = 0.1


class Namespace(Protocol):
    names: dict[str, Any]

    def run(self, code: str, line: int = 1, /) -> None:
        """Execute `code`, which starts on `line` of its cell."""


class PlainNamespace:
    """Executes code with `exec`. It ignores every magic but `%run`, so it is safe in a kernel."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._compiler_flags = directory, 0
        self.names: dict[str, Any] = {
            "__name__": "__main__",
            "get_ipython": lambda: self,
            "display": _discard_call,
        }

    def run(self, code: str, line: int = 1, /) -> None:
        compiled = compile("\n" * (line - 1) + code, "<cell>", "exec", self._compiler_flags)
        self._compiler_flags = compiled.co_flags & __future__.annotations.compiler_flag
        exec(compiled, self.names)
        # Resolve lazy imports now, while the notebook's directory is on `sys.path`. One that fails
        # raises again where it is used.
        for name in compiled.co_names:
            with suppress(Exception):
                get_global(self.names, name)

    def run_line_magic(self, magic_name: str, arguments: str) -> None:
        if magic_name != "run":
            return
        filename = next(word for word in shlex.split(arguments) if not word.startswith("-"))
        path = self._directory / filename
        if path.suffix == ".ipynb":
            sources = [cell.source for cell in read_cells(path) if cell.is_code]
        else:
            sources = [path.with_suffix(".py").read_text("utf-8")]
        for source in sources:
            self.run(cells.transform_cell(source)[0])

    def __getattr__(self, shell_method_name: str) -> Callable[..., None]:
        return _discard_call


class ShellNamespace:
    """Executes cells in the process's only IPython shell, so use one for each process."""

    def __init__(self) -> None:
        self._shell = get_shell()
        self.names = self._shell.user_ns

    def run(self, code: str, line: int = 1, /) -> None:
        result = self._shell.run_cell(code, store_history=True)
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")
        result.raise_error()


@cache
def get_shell() -> Any:
    """Return the process's IPython shell, which needs neither a terminal nor a display."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class HeadlessShell(InteractiveShell):
        system = InteractiveShell.system_raw  # The default needs a terminal.
        showtraceback = enable_gui = _discard_call

        def enable_matplotlib(self, gui: object = None) -> tuple[None, str]:
            return None, "agg"

        def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
            if self.find_line_magic(magic_name) is None:
                return None  # Some magics, such as `%autosave`, exist only in a kernel.
            return super().run_line_magic(magic_name, line, _stack_depth + 1)

    config = Config({"HistoryManager": {"enabled": False}})
    return HeadlessShell.instance(config=config, ipython_dir=tempfile.mkdtemp())


def _discard_call(*arguments: object, **options: object) -> None:
    return None


def run_setup(source: str, names: dict[str, Any]) -> None:
    """Execute the set-up cell `source` in `names`, and skip each statement that raises."""
    for statement in _compile_statements(source):
        with suppress(Exception):
            exec(statement, names)


@lru_cache(maxsize=64)
def _compile_statements(source: str) -> list[CodeType]:
    compiled = []
    for _, statement in analyze_cell(source):
        with suppress(SyntaxError):  # A top-level `await` is valid only in IPython.
            compiled.append(compile(statement.source, "<string>", "exec"))
    return compiled


def run_steps(task: WorkerTask, namespace: Namespace) -> Iterator[StepReport]:
    """Execute the steps of `task` in this process. A failed step does not stop the next."""
    timeout_fraction = 1.0
    for step in task.steps:
        timeout_seconds = step.timeout_seconds * (1 if step.test_name else timeout_fraction)
        with capture_output():
            result = try_call(partial(_run_step, step, task, namespace), timeout_seconds)
        if not isinstance(result, ExecutionFailure):
            yield StepReport(result)
        elif (kind := result.kind) == "timeout" or kind == "memory":
            if task.is_full_run and not step.test_name:
                timeout_fraction = _REDUCED_TIMEOUT_FRACTION
            yield StepReport(stopped=kind)
        else:
            yield StepReport(error=result.describe())


def _run_step(step: TaskStep, task: WorkerTask, namespace: Namespace) -> object:
    """Execute `step`, and return its observation or its fault location, as JSON data."""
    if step.test_name is None:
        namespace.run(step.code, step.line)
        return None
    if step.effort:
        python_source = cells.transform_cell(step.code)[0]
        reference = load_public_reference(step.test_name)
        return vars(locate_fault(python_source, namespace.names, reference, step.effort))
    function = get_global(namespace.names, step.test_name)
    return observe_function(function, task.cases[step.test_name]) if callable(function) else None
