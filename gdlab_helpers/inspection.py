"""The inspector: runs a solver for a budget of passes and records its progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

import numpy as np

from gdlab_runtime.execution.timeout import TimeLimit

from .exceptions import SolverError
from .protocols import Objective, Solver

_DIVERGENCE_FACTOR = 1e12  # A run is stopped once its objective has grown by this factor.
_MAX_ZERO_COST_CALLS = 10_000
_VERBOSE_ROW_COUNT = 10
_STALL_TIMEOUT_SECONDS = 4
_ENTRIES_PER_SECOND = 1e7  # Entries of X. The timeout grows with the problem at this rate.


def compute_stall_timeout(model: Objective, n_passes: float) -> float:
    """Return the CPU seconds after which code that makes no call to `model` is stopped."""
    entry_count = getattr(model, "n_samples", 1) * model.n_features
    return _STALL_TIMEOUT_SECONDS + entry_count * n_passes / _ENTRIES_PER_SECOND


def evaluate_objective(model: Objective, w: np.ndarray) -> float:
    """Return the objective at `w`: the loss, plus the penalty if `model` has one."""
    penalty = model.penalty(w) if hasattr(model, "penalty") else 0
    return float(model.loss(w) + penalty)


class CountingModel:
    """A proxy of `model` that accumulates the `cost` of its calls, in entries of X read."""

    def __init__(self, model: Objective) -> None:
        self.counted_model = model
        self.max_cost = np.inf
        self.reset_cost()

    def reset_cost(self) -> None:
        """Set `cost` to 0, and recompute the cost of each call from the model's current size."""
        model = self.counted_model
        self.cost = 0
        n_samples = getattr(model, "n_samples", 1)
        self.pass_cost = n_samples * model.n_features
        self._row_cost, self._column_cost = model.n_features, n_samples
        self._grad_cost = getattr(model, "batch_size", n_samples) * model.n_features
        # The loss and the gradient at the same point cost one pass together.
        self._last_loss_point = self._last_grad_point = b""
        self._repeated_loss_count = 0

    @contextmanager
    def limit_cost(self, n_passes: float) -> Iterator[None]:
        """Within the block, stop a solver that far exceeds `n_passes`, and cache L and L_max."""
        # The limit is high because a single update may initialise a gradient table, compute a
        # snapshot gradient or run a line search.
        self.max_cost = (2 * n_passes + 2 * self.n_features + 50) * self.pass_cost
        # Both read all of X, and a solver may call them at every update.
        self.lip = cache(lambda: self.counted_model.lip())
        self.lip_max = cache(lambda: self.counted_model.lip_max())
        # Looking this up through `__getattr__` would take 10% of the time of a SAGA update.
        self.n_samples = self.counted_model.n_samples
        try:
            yield
        finally:
            self.max_cost = np.inf
            del self.lip, self.lip_max, self.n_samples

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "counted_model"), name)

    def loss(self, w: np.ndarray) -> float:
        point = np.asarray(w).tobytes()
        if point not in (self._last_loss_point, self._last_grad_point):
            self._add_cost(self.pass_cost)
            self._last_loss_point, self._repeated_loss_count = point, 0
        elif self._repeated_loss_count > _MAX_ZERO_COST_CALLS and self.max_cost < np.inf:
            raise SolverError(
                "The solver keeps asking for the loss at one point. Can its loop end?"
            )
        self._repeated_loss_count += 1
        return self.counted_model.loss(w)

    def grad(self, w: np.ndarray) -> np.ndarray:
        point = np.asarray(w).tobytes()
        is_full_batch = self._grad_cost == self.pass_cost
        if not is_full_batch or point != self._last_loss_point:
            self._add_cost(self._grad_cost)
        if is_full_batch:
            self._last_loss_point, self._last_grad_point, self._repeated_loss_count = b"", point, 0
        return self.counted_model.grad(w)

    def grad_i(self, i: int, w: np.ndarray) -> np.ndarray:
        self._add_cost(self._row_cost)
        return self.counted_model.grad_i(i, w)

    def grad_coordinate(self, j: int, w: np.ndarray) -> float:
        self._add_cost(self._column_cost)
        return self.counted_model.grad_coordinate(j, w)

    def hessian(self, w: np.ndarray) -> np.ndarray:
        self._add_cost(self._row_cost * self.pass_cost)
        return self.counted_model.hessian(w)

    def _add_cost(self, cost: int) -> None:
        if self.cost > self.max_cost:
            raise SolverError(
                "The solver keeps asking for values but hands over no iterate. "
                "Either an inner loop, such as a line search, goes on too long, "
                "or no `yield` follows each update."
            )
        self.cost += cost


class Inspector:
    """Records `passes`, `objectives` and `iterates`, `per_pass` times a pass, for `n_passes`.

    `grad` costs one pass, `grad_i` 1/n, `grad_coordinate` 1/d and `hessian` d passes. `loss` also
    costs one pass, but the loss and the gradient at the same point cost one together. An iterate
    that exceeds the budget is not recorded.

        history = inspector(model, n_passes=50).run(gd, w0, step=0.1)

    An inspector is also a callback. Pass the optimiser its `model`, which counts the passes:

        callback = inspector(model)
        minimize(callback.model.loss, w0, jac=callback.model.grad, callback=callback)

    Args:
        model: the objective to minimise.
        n_passes: the budget, in passes over the data.
        verbose: whether to print a table of the progress.
        per_pass: the number of records per pass.
    """

    def __init__(
        self, model: Objective, n_passes: float = 50, verbose: bool = False, *, per_pass: float = 1
    ) -> None:
        for name, value in ("n_passes", n_passes), ("per_pass", per_pass):
            if not 0 < value < np.inf:
                raise ValueError(f"{name} must be a positive number, not {value}")
        self.model = CountingModel(model)
        self.n_passes, self.per_pass, self.verbose = n_passes, per_pass, verbose
        self._reset()

    def __repr__(self) -> str:
        if not self.passes:
            return "Inspector(nothing recorded)"
        state = "diverged" if self.diverged else f"objective {self.objectives[-1]:.6g}"
        return f"Inspector({state} after {self.passes[-1]:g} passes)"

    def __call__(self, w: np.ndarray) -> None:
        """Record the iterate `w`, its objective and the number of passes used so far."""
        iterate = self._validate_iterate(w)
        with np.errstate(all="ignore"):
            objective = evaluate_objective(self.model.counted_model, iterate)
        self.passes.append(self.model.cost / self.model.pass_cost)
        self.objectives.append(objective)
        self.iterates.append(iterate)
        self.diverged = not abs(objective) < _DIVERGENCE_FACTOR * max(1, abs(self.objectives[0]))
        if self.verbose:
            self._print_row()

    def run(self, solver: Solver, w0: np.ndarray, *args: Any, **kwargs: Any) -> Self:
        """Run `solver(model, w0, ...)` until it exhausts the budget, returns or diverges.

        Args:
            solver: the generator function itself, not called.
            w0: the initial point.
            args: the solver's additional positional arguments.
            kwargs: the solver's keyword arguments.

        Raises:
            TimeLimitError: The solver or the model is in an infinite loop.
        """
        self._reset()
        # Each call to the model restarts the timeout, until twice the budget is spent.
        max_progress = 2 * self.n_passes * self.model.pass_cost
        time_limit = TimeLimit(
            compute_stall_timeout(self.model, self.n_passes),
            get_progress=lambda: min(self.model.cost, max_progress),
        )
        with time_limit, self.model.limit_cost(self.n_passes), np.errstate(all="ignore"):
            self(w0)
            iterates = solver(self.model, self.iterates[0].copy(), *args, **kwargs)
            if not isinstance(iterates, Iterator):
                raise SolverError(
                    f"The solver returned {type(iterates).__name__}. It should `yield` "
                    "each new iterate, and not `return`."
                )
            self._record_iterates(iterates)
        return self

    def _record_iterates(self, iterates: Iterator[np.ndarray]) -> None:
        """Consume `iterates` within the budget, and record one at each record interval."""
        model = self.model
        budget = round(self.n_passes * model.pass_cost)
        interval = max(1, round(model.pass_cost / self.per_pass))
        next_record_cost = min(interval, budget)
        total_cost = recorded_cost = zero_cost_count = 0
        for w in iterates:
            zero_cost_count = zero_cost_count + 1 if model.cost == total_cost else 0
            update_cost, total_cost = model.cost - total_cost, model.cost
            if total_cost > budget:
                return
            # If another update of the same cost would exceed the budget, this one may be the last.
            if total_cost >= next_record_cost or total_cost + update_cost > budget:
                self(w)
                if self.diverged or total_cost == budget:
                    return
                recorded_cost = total_cost
                next_record_cost = min((total_cost // interval + 1) * interval, budget)
            elif zero_cost_count > _MAX_ZERO_COST_CALLS:
                raise SolverError(
                    "The solver yields without asking the model for a gradient, "
                    "so its passes cannot be counted. Is the gradient taken inside the loop?"
                )
        if total_cost > recorded_cost:
            self(w)

    def _reset(self) -> None:
        self.model.reset_cost()
        self.passes: list[float] = []
        self.objectives: list[float] = []
        self.iterates: list[np.ndarray] = []
        self.diverged = False
        self._next_printed_pass = 0.0

    def _validate_iterate(self, w: object) -> np.ndarray:
        """Return a float copy of `w`. Raise `SolverError` if its type or shape is wrong."""
        shape = (self.model.n_features,)
        try:
            iterate = np.array(w, dtype=float)
        except (TypeError, ValueError):
            iterate = None
        if w is None or iterate is None:
            raise SolverError(f"An iterate must be an array of shape {shape}, not {w!r:.60}.")
        if iterate.shape != shape:
            raise SolverError(f"An iterate must have shape {shape}, not {iterate.shape}.")
        return iterate

    def _print_row(self) -> None:
        if len(self.passes) == 1:
            print(f"{'pass':>8}  {'objective':>14}")
        if self.diverged or self.passes[-1] >= min(self._next_printed_pass, self.n_passes):
            suffix = "  diverged" if self.diverged else ""
            print(f"{self.passes[-1]:8.4g}  {self.objectives[-1]:14.8g}{suffix}")
            self._next_printed_pass = self.passes[-1] + self.n_passes / _VERBOSE_ROW_COUNT


inspector = Inspector
