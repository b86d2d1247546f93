"""Scores a notebook's functions: in a sliced run, then in a full run where that is inconclusive."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from .checks.evaluation import evaluate_observation
from .checks.public_checks import CHECK_TIMEOUT_SECONDS, load_public_reference
from .checks.result import STOPPED_RESULTS, UNANSWERED, CheckResult, Status
from .checks.runner import Case
from .execution.protocol import StepReport, TaskRunner, TaskStep, WorkerTask
from .notebook.cell_matching import SubmittedNotebook
from .notebook.dependencies import DependencyGraph

_MAX_EXTRA_RESTARTS = 10  # A task may restart once for each test, and this often besides.
_STATUS_ORDER = Status.UNANSWERED, Status.ERROR, Status.TIMEOUT, Status.WRONG, Status.RIGHT


def _get_public_cases(name: str) -> list[Case]:
    return load_public_reference(name).cases


def _evaluate_on_public_cases(name: str, observation: Any) -> CheckResult:
    return evaluate_observation(load_public_reference(name), observation)


@dataclass(frozen=True)
class GradingContext:
    """Where answers run, and how they are evaluated. The default is on the public cases."""

    runner: TaskRunner
    get_cases: Callable[[str], list[Case]] = _get_public_cases
    evaluate: Callable[[str, Any], CheckResult] = _evaluate_on_public_cases
    timeout_seconds: float = CHECK_TIMEOUT_SECONDS
    allows_full_run: bool = True


@dataclass(frozen=True)
class ExerciseScore:
    """A check's result, with any cause of failure that is not the student's error."""

    result: CheckResult
    missing_module: str = ""  # A module that the answer imports, and that is not installed.
    is_truncated: bool = False  # Whether the run reached its total time limit before the test.


def score_functions(graph: DependencyGraph, context: GradingContext) -> dict[str, ExerciseScore]:
    """Return the score of each function exercise in the notebook of `graph`."""
    names = graph.notebook.manifest.function_names
    attempted_names = list(filter(graph.is_attempted, names))
    was_tainted = context.runner.is_tainted
    sliced_run = _ScoringRun(graph, context, attempted_names, is_full_run=False)
    scores = {name: sliced_run.get_score(name) for name in names}
    failed_names = [name for name in attempted_names if not scores[name].result.is_right]
    if was_tainted and failed_names:
        context.runner.reset_worker()  # Another notebook's side effect may be the cause.
        return score_functions(graph, context)
    inconclusive_names = [
        name
        for name in failed_names
        if sliced_run.find_failed_steps(name)
        or scores[name].is_truncated
        or not graph.is_slice_exact(name)
    ]
    if inconclusive_names and context.allows_full_run:
        full_run = _ScoringRun(graph, context, inconclusive_names, is_full_run=True)
        for name in inconclusive_names:
            scores[name] = _combine_scores(name, scores[name], full_run)
    for name in filter(graph.is_slice_exact, attempted_names):
        used_names = graph.find_dependencies(name).names - {name}
        used_results = {other: scores[other].result for other in names if other in used_names}
        result = scores[name].result.with_failing_dependency(used_results)
        scores[name] = replace(scores[name], result=result)
    return scores


def _combine_scores(
    name: str, sliced_score: ExerciseScore, full_run: "_ScoringRun"
) -> ExerciseScore:
    """Return the better of `sliced_score` and the score of `name` in `full_run`."""
    full_score = full_run.get_score(name)
    # The full run wins a tie, since its message is that of the student's own check.
    best_score = max(full_score, sliced_score, key=lambda score: _rank_result(score.result))
    missing_module = sliced_score.missing_module
    # A cell that the sliced run skips, such as `%%writefile`, may have created the module.
    if full_run.has_run_with_module(name, missing_module):
        missing_module = ""
    return ExerciseScore(
        best_score.result,
        missing_module or (full_score.missing_module if best_score is full_score else ""),
        full_score.is_truncated,
    )


def describe_syntax_error(notebook: SubmittedNotebook, error: SyntaxError) -> str:
    """Return a message with the type of `error`, the file name of `notebook` and the line."""
    location = f"{notebook.name}, line {error.lineno} of its cell"
    return f"{type(error).__name__} in {location}: {error.msg}."


def _rank_result(result: CheckResult) -> int:
    return _STATUS_ORDER.index(result.status)


class _ScoringRun:
    """A sliced or full run that tests the answers `names`. The constructor executes it."""

    def __init__(
        self, graph: DependencyGraph, context: GradingContext, names: list[str], is_full_run: bool
    ) -> None:
        self._graph, self._is_full_run = graph, is_full_run
        build_steps = graph.build_full_run if is_full_run else graph.build_sliced_run
        steps = build_steps(names, context.timeout_seconds)
        self._reports: dict[TaskStep, StepReport] = {}
        self._test_steps = [step for step in steps if step.test_name]
        self._results: dict[str, list[CheckResult]] = {
            step.test_name: [] for step in steps if step.test_name
        }
        cases = {name: context.get_cases(name) for name in self._results}
        is_pure = not is_full_run and all(map(graph.is_slice_exact, cases))
        directory, setup_source = graph.notebook.path.parent, graph.notebook.manifest.setup_source
        self._run_task(
            WorkerTask(str(directory), setup_source, steps, cases, is_full_run, is_pure), context
        )

    def _run_task(self, task: WorkerTask, context: GradingContext) -> None:
        pending_names = set(self._results)
        with closing(_run_with_restarts(context.runner, task)) as reports:
            for step, report in reports:
                self._reports[step] = report
                has_result = report.stopped or report.observation is not None
                if step.test_name in pending_names and has_result:
                    result = STOPPED_RESULTS.get(report.stopped or "")
                    result = result or context.evaluate(step.test_name, report.observation)
                    self._results[step.test_name].append(result)
                    if result.is_right:
                        pending_names.remove(step.test_name)
                if self._is_full_run and not pending_names:
                    break

    def has_run_with_module(self, name: str, module_name: str) -> bool:
        """Return whether `name` returned or raised, and no import of `module_name` failed."""
        results = self._results.get(name, [])
        has_finished = any(result not in STOPPED_RESULTS.values() for result in results)
        reports = self._reports.values()
        return has_finished and not any(module_name in report.missing_modules for report in reports)

    def get_score(self, name: str) -> ExerciseScore:
        """Return the best result among the tests of `name`."""
        result = max(self._results.get(name, []), key=_rank_result, default=None)
        if result and result.is_right:
            return ExerciseScore(result)
        is_truncated = any(
            step.test_name == name and step not in self._reports for step in self._test_steps
        )
        # A sliced run skips a blank answer cell, so it may have tested an imported function with
        # the same name. In that case only the full run is reliable.
        if not self._graph.has_student_code(name) and not (result and self._is_full_run):
            return ExerciseScore(UNANSWERED, is_truncated=is_truncated)
        result = result or self._diagnose_undefined(name)
        reports = self._find_related_steps(name).values()
        missing_modules = [module for report in reports for module in report.missing_modules]
        # A missing module explains wrong values only if a redefinition failed, so that an older
        # definition was tested.
        definitions = {located.location for located in self._graph.find_definitions(name)}
        if result.status == Status.WRONG and not any(
            (step.cell_index, step.line) in definitions for step in self.find_failed_steps(name)
        ):
            missing_modules = []
        return ExerciseScore(result, missing_modules[0] if missing_modules else "", is_truncated)

    def find_failed_steps(self, name: str) -> dict[TaskStep, StepReport]:
        """Return the code steps on which `name` depends, and that raised or were stopped."""
        return {
            step: report
            for step, report in self._find_related_steps(name).items()
            if not step.test_name and (report.stopped or report.error)
        }

    def _find_related_steps(self, name: str) -> dict[TaskStep, StepReport]:
        """Return the tests of `name`, and the code steps on which it depends."""
        # In a full run each step is a whole cell, which starts at line 1.
        locations = {
            (located.cell.index, 1) if self._is_full_run else located.location
            for located in self._graph.find_dependencies(name).statements
        }
        return {
            step: report
            for step, report in self._reports.items()
            if step.test_name == name
            or (not step.test_name and (step.cell_index, step.line) in locations)
        }

    def _diagnose_undefined(self, name: str) -> CheckResult:
        """Return the result for an answer that the student wrote, but the run did not define."""
        for error in self._graph.find_invalid_cells(name).values():
            message = describe_syntax_error(self._graph.notebook, error)
            return CheckResult(Status.ERROR, "syntax-error", message=message)
        for report in self.find_failed_steps(name).values():
            if report.stopped:
                return STOPPED_RESULTS[report.stopped]
        errors = (report.error for report in self._find_related_steps(name).values())
        message = f"Running its cell leaves no function `{name}`."
        detail = next(filter(None, errors), "")
        return CheckResult(Status.ERROR, "not-defined", message=message, detail=detail)


def _run_with_restarts(
    runner: TaskRunner, task: WorkerTask
) -> Generator[tuple[TaskStep, StepReport]]:
    """Yield each step with its report. After a fatal step, restart `task` without that step."""
    steps = task.steps
    for _ in range(len(task.cases) + _MAX_EXTRA_RESTARTS):
        while steps and not steps[-1].test_name:
            steps = steps[:-1]
        if not steps:
            return
        finished_steps = set()
        with closing(runner.run(replace(task, steps=steps))) as reports:
            for step, report in zip(steps, reports):
                yield step, report
                if step.test_name or report.stopped:
                    finished_steps.add(step)
                if report.is_fatal:
                    break
            else:
                return
        steps = [step for step in steps if step not in finished_steps]
