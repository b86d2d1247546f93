"""Calls an answer and records its behaviour as JSON. It has no access to expected values."""

import inspect
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ..exceptions import NotWrittenError, TimeLimitError
from ..execution.harness import capture_output
from ..introspection import get_signature
from . import bytecode, iteration_limits
from .arguments import ArgumentDecoder, BudgetExceededError, CallCounter, is_unmodified
from .schema import Case, ErrorRecord, Observation, RunRecord
from .serialization import serialize_value

_MAX_TEXT_LENGTH = 1000
# A failure's name is part of the stored `behaviour` hash, so it is independent of the class name.
_FAILURE_NAMES: dict[type, str] = {
    BudgetExceededError: "OutOfCalls",
    NotWrittenError: "NotWrittenYet",
    TimeLimitError: "OutOfTime",
}


def observe_function(function: Callable[..., Any], cases: list[Case]) -> Observation:
    """Run `function` on `cases` up to its first exception, and capture its output."""
    with capture_output() as output, warnings.catch_warnings(action="ignore"):
        observation = run_cases(function, cases)
    return observation | {
        "unused": bytecode.find_unused_parameters(function),
        "globals": bytecode.find_global_data(function),
        "printed": output.text,
    }


def run_cases(function: Callable[..., Any], cases: list[Case]) -> Observation:
    """Record only the runs. Unlike `observe_function`, this modifies no process-wide state."""
    runs: list[RunRecord] = []
    for case in cases:
        if any(run.get("overrun") for run in runs):
            # One overrun decides the result. Looping over an exhausted iterator would hang.
            case = case | {"must_stop": False}
        runs.append({"generator": False, "count": 0, "values": [], "overflow": False})
        try:
            _run_case(function, case, runs[-1])
        except MemoryError:
            raise
        except (Exception, SystemExit, BudgetExceededError) as error:
            failure = _FAILURE_NAMES.get(type(error), type(error).__name__)
            record = _describe_error(error, function, case)
            return {"failure": failure, "error": record, "runs": runs}
    return {"failure": None, "runs": runs}


def _run_case(function: Callable[..., Any], case: Case, run: RunRecord) -> None:
    counter = CallCounter(case["budget"])
    decoder = ArgumentDecoder(getattr(function, "__globals__", {}), counter)
    arguments = decoder.decode(case["arguments"])
    with np.errstate(all="ignore", over="call", call=lambda *_: run.update({"overflow": True})):
        result = function(*arguments)
        if isinstance(result, Iterator):
            run["generator"] = True
            _record_values(result, case, run)
        else:
            run["count"], run["values"] = 1, [serialize_value(result, case.get("strict", False))]
    run["changed"] = [
        index
        for index, pair in enumerate(zip(arguments, ArgumentDecoder().decode(case["arguments"])))
        if index not in case.get("may_change", []) and not is_unmodified(*pair)
    ]
    run["calls"], run["passes"] = counter.call_count, counter.passes
    run["full_gradients"] = counter.full_pass_count
    if case.get("endless") and run["generator"]:
        run["limited"] = iteration_limits.has_fixed_limit(function, partial(_count_values, case))


def _count_values(case: Case, function: Callable[..., Any]) -> int | None:
    """Return how many values `function` yields, or None if it fails or does not stop early."""
    max_count = min(iteration_limits.MAX_TRIAL_VALUE_COUNT, case["keep"][-1] + 1)
    trial_case = case | {"keep": [max_count - 1], "endless": False, "must_stop": False}
    trial = run_cases(function, [trial_case])
    count = trial["runs"][0]["count"]
    has_failed = trial["failure"] not in (None, "NotImplementedError")
    return None if has_failed or count >= max_count else count


def _record_values(values: Iterator[Any], case: Case, run: RunRecord) -> None:
    indices = case["keep"] or [0]
    try:
        for index, value in enumerate(islice(values, indices[-1] + 1)):
            run["count"] += 1
            if index in indices:
                run["values"].append(serialize_value(value, case.get("strict", False)))
        if case.get("must_stop"):
            _record_termination(values, run)
        else:
            run["leftover"] = _has_leftover_raise(values)
    finally:
        # Close the generator now, or its `finally` clause could print later in another cell.
        if inspect.isgenerator(values):
            with suppress(Exception):
                values.close()


def _record_termination(values: Iterator[Any], run: RunRecord) -> None:
    """Advance `values` past its last expected value, and record in `run` whether it stops."""
    try:
        next(values)
    except StopIteration:
        pass
    except NotImplementedError:
        run["leftover"] = True
    except MemoryError:
        raise
    except (Exception, SystemExit):  # Such as an `IndexError` past the end of an argument.
        run["raises_at_end"] = True
    except BudgetExceededError:
        run["overrun"] = True
    else:
        run["overrun"] = True


def _has_leftover_raise(values: Iterator[Any]) -> bool:
    """Return whether advancing `values` reaches the stub's `raise NotImplementedError()`.

    A generator whose code does not contain that name is not advanced.
    """
    if not inspect.isgenerator(values) or "NotImplementedError" not in values.gi_code.co_names:
        return False
    try:
        next(values)
    except (Exception, BudgetExceededError) as error:
        return isinstance(error, NotImplementedError)
    return False


def _describe_error(error: BaseException, function: Callable[..., Any], case: Case) -> ErrorRecord:
    """Return the text of `error`, and the last frame of its traceback in the student's code."""
    namespace = getattr(function, "__globals__", None)
    frames = traceback.walk_tb(error.__traceback__)
    student_frames = [(frame, line) for frame, line in frames if frame.f_globals is namespace]
    summary = traceback.StackSummary.extract(iter(student_frames[-1:]))
    frame, line = student_frames[-1] if student_frames else (None, 0)
    entry_name = student_frames[0][0].f_code.co_name if student_frames else ""
    answer_names = getattr(function, "__name__", ""), entry_name
    return {
        "text": "".join(traceback.format_exception_only(error)).strip()[:_MAX_TEXT_LENGTH],
        "line": f"line {summary[0].lineno}, in {summary[0].name}" if summary else "",
        "code": (summary[0].line or "")[:_MAX_TEXT_LENGTH] if summary else "",
        "signature": isinstance(error, TypeError)
        and not _can_bind_arguments(function, len(case["arguments"])),
        "elsewhere": bool(frame)
        and (isinstance(error, NotWrittenError) or summary[0].name not in answer_names),
        "after_loop": frame is not None and bytecode.is_after_loop(frame.f_code, line),
    }


def _can_bind_arguments(function: Callable[..., Any], argument_count: int) -> bool:
    try:
        get_signature(function).bind(*range(argument_count))
    except (TypeError, ValueError):
        return False
    return True
