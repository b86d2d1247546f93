"""Run student code for an explorer, and report its failures as notes under the figure."""

import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from gdlab_runtime.api.my_work import load_answer
from gdlab_runtime.execution.harness import ExecutionFailure, capture_output, try_call

from ..exceptions import SolverError
from ..inspection import Inspector
from ..methods import Method
from ..protocols import Objective, Solver

type Answer = Callable[..., Any]  # A student's function, whose signature and result are unchecked.

LOAD_TIMEOUT_SECONDS = 30
_RETRY_TIMEOUT_FACTOR = 0.04  # Shortens the timeout of unchanged code whose last call timed out.


def capture_namespace() -> dict[str, object]:
    """Return the notebook's globals. Two snapshots differ if a variable was redefined."""
    return {
        name: value if isinstance(value, FunctionType | int | float | str) else id(value)
        for name, value in vars(sys.modules["__main__"]).copy().items()
        if not name.startswith("_")  # IPython's history variables change with every cell.
    }


class AnswerRunner:
    """Calls student code with a timeout. A call that fails appends to `notes` and returns None."""

    def __init__(self) -> None:
        self.namespace = capture_namespace()  # `Explorer.refresh` updates `namespace`.
        # The answer and the namespace at the last timeout, by label and timeout.
        self._timeouts: dict[tuple[str, float], object] = {}

    def has_namespace_changed(self) -> bool:
        """Return whether the notebook has redefined a variable since the previous frame."""
        return self.namespace != capture_namespace()

    def call_function[Result](
        self,
        notes: list[str],
        label: str,
        function: Callable[[], Result],
        timeout_seconds: float = 1.5,
        answer: Answer | None = None,
    ) -> Result | None:
        """Return `function()`, with its output suppressed.

        Args:
            label: the name of the code in `notes`.
            answer: the student's function that `function` calls. After a timeout, the full
                `timeout_seconds` applies again only if `answer` or the namespace has changed.
        """
        key = label, timeout_seconds
        if key in self._timeouts and self._timeouts.pop(key) == (answer, capture_namespace()):
            timeout_seconds *= _RETRY_TIMEOUT_FACTOR
        with capture_output() as output:
            result = try_call(function, timeout_seconds)
        if isinstance(result, ExecutionFailure):
            if result.kind == "timeout":
                self._timeouts[key] = answer, capture_namespace()
            notes.append(result.describe(label))
        if output.text:
            notes.append(f"{label} prints as it runs. That output is not shown here.")
        return None if isinstance(result, ExecutionFailure) else result

    def call_with_answer[Result](
        self, notes: list[str], name: str, function: Callable[..., Result], *args: object
    ) -> Result | None:
        """Load the student's answer `name`, and return `function(answer, *args)`."""
        if answer := self.resolve_answer(notes, name):
            return self.call_function(notes, name, lambda: function(answer, *args), answer=answer)
        return None

    def run_method(
        self,
        notes: list[str],
        method: Method,
        inspector: Inspector,
        start: np.ndarray,
        timeout_seconds: float = 1.5,
        **settings: object,
    ) -> Inspector | None:
        """Run `method` from `start` with `settings`, and return `inspector` with the records."""

        def start_solver(model: Objective, w0: np.ndarray) -> Iterator[np.ndarray]:
            w0_arguments.append(w0)
            return method.create_iterator(model, w0, inspector.n_passes, **settings)

        def record_run() -> Inspector:
            inspector.run(start_solver, start)
            # A single record is valid if the first update costs more than the budget.
            used_passes = inspector.model.cost / inspector.model.pass_cost
            if len(inspector.iterates) == 1 and used_passes <= inspector.n_passes:
                raise SolverError("The solver ended without yielding an iterate.")
            if not np.array_equal(w0_arguments[0], start):
                notes.append(f"{method.label} changes the w0 that it is given. Work on a copy.")
            return inspector

        w0_arguments: list[np.ndarray] = []
        if solver := self.resolve_answer(notes, method.solver):
            return self.call_function(notes, method.label, record_run, timeout_seconds, solver)
        return None

    def resolve_answer(self, notes: list[str], answer: str | Solver) -> Answer | None:
        """Return `answer` if it is callable, or else load the student's function of that name."""
        if callable(answer):
            return answer
        return self.call_function(notes, answer, lambda: load_answer(answer), LOAD_TIMEOUT_SECONDS)
