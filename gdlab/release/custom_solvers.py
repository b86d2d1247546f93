"""Validates and stores the `[method]` tables, which add solvers to the comparison and the race."""

import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gdlab_helpers.models import ModelLinReg
from gdlab_helpers.simulation import simu_linreg
from gdlab_runtime.execution.timeout import TimeLimit
from gdlab_runtime.introspection import get_signature
lazy from gdlab_helpers.methods import INSTRUCTOR_METHODS, METHODS, Method, parse_settings
lazy from gdlab_helpers.style import get_instructor_method_style

from ..cache import format_json
from ..course.assignment import Assignment
from ..exceptions import CourseError
from .schemas import CustomSolver

_TRIAL_TIMEOUT_SECONDS = 10


def write_custom_solvers(assignment: Assignment, directory: Path) -> dict[str, CustomSolver]:
    """Write methods.json to `directory` if the course has custom solvers, and return them by name.

    The file has every assignment's solvers, because any assignment may contain the solver race.
    """
    solvers: dict[str, CustomSolver] = {}
    for owner in assignment.all_assignments:
        try:
            solvers |= _load_custom_solvers(owner)
        except CourseError:
            if owner is assignment:  # Another assignment's error is reported by its own release.
                raise
    if solvers:
        content = {name: solver.model_dump() for name, solver in solvers.items()}
        (directory / "methods.json").write_text(format_json(content))
    return solvers


def _load_custom_solvers(assignment: Assignment) -> dict[str, CustomSolver]:
    solvers = {}
    for name, exercise in assignment.source.exercises.items():
        path, table = assignment.course.answer_key_directory / f"{name}.toml", None
        with suppress(OSError, ValueError):  # `load_key_file` reports a missing or invalid file.
            table = tomllib.loads(path.read_text("utf-8-sig")).get("method")
        if isinstance(table, dict) and not exercise.is_written:
            try:
                solvers[name] = _parse_method_table(name, assignment.source.solutions[name], table)
            except CourseError as error:
                raise CourseError(f"{path}: [method] {error}") from None
    return solvers


def _parse_method_table(
    name: str, solver: Callable[..., Any], table: dict[str, object]
) -> CustomSolver:
    """Validate `table` against the parameters of `solver`. The entries of `table` are consumed."""
    if name in METHODS and name not in INSTRUCTOR_METHODS:
        raise CourseError(f"cannot add `{name}`, which is the name of a built-in method.")
    label = table.pop("label", name)
    if not isinstance(label, str) or not label.strip():
        raise CourseError(f"needs a non-empty string as its `label`, not {label!r}.")
    hyperparameters = {}
    for parameter in list(get_signature(solver).parameters.values())[2:]:  # Skip `model`, `w0`.
        value = table.pop(parameter.name, parameter.default)
        if not isinstance(value, int | float | str):
            raise CourseError(f"needs `{parameter.name}`: a number, or a formula in quotes.")
        hyperparameters[parameter.name] = value
    if table:
        valid_names = ", ".join(["label", *hyperparameters])
        raise CourseError(f"has `{min(table)}`, which is not one of: {valid_names}.")
    _validate_solver(solver, hyperparameters)
    return CustomSolver(label=label, settings=hyperparameters)


def _validate_solver(solver: Callable[..., Any], hyperparameters: dict[str, Any]) -> None:
    """Raise `CourseError` unless `solver` yields an iterate on a small least-squares problem."""
    w0 = np.zeros(3)
    model = ModelLinReg(*simu_linreg(w0 + 1, 20, rng=0), strength=0.1)
    try:
        with TimeLimit(_TRIAL_TIMEOUT_SECONDS):
            method = Method(
                "", get_instructor_method_style(0), solver, **parse_settings(hyperparameters)
            )
            iterate = next(method.create_iterator(model, w0, 1))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise CourseError(f"fails as a solver of (model, w0, ...) ({cause}).") from None
    if np.shape(iterate) != w0.shape:
        raise CourseError(
            f"requires iterates of the shape of `w0`, {w0.shape}, not {np.shape(iterate)}."
        )
