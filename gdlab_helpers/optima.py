"""Computes a model's optimum, independently of the solvers that are compared with it."""

from dataclasses import asdict, dataclass, replace
from warnings import warn
from weakref import WeakKeyDictionary

import numpy as np

from gdlab_runtime.exceptions import LabWarning
from gdlab_runtime.execution.timeout import TimeLimit

from .exceptions import NoOptimumError
from .inspection import CountingModel, compute_stall_timeout
from .models import LogisticBase, ModelLinReg
from .protocols import Objective
from .recordings import find_recording, make_recording_key, record_result

_MAX_NEWTON_ITERATIONS = 100
_GRADIENT_TOLERANCE = 1e-6
_TIMEOUT_PASSES = 50  # One call to the model gets the timeout of a run with this budget.
# Maps each model to the hashes of its state and the optimum that was computed in that state.
_optimum_cache: WeakKeyDictionary[Objective, tuple[object, "Optimum"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Optimum:
    """A minimiser `w`, the optimal `value`, and the extreme eigenvalues of the Hessian at `w`."""

    w: np.ndarray
    value: float
    mu: float  # The smallest eigenvalue of the Hessian at w.
    lip: float  # The largest eigenvalue of the Hessian at w.


def optimum(model: Objective) -> Optimum:
    """Return the minimiser `w`, the optimal `value`, and the extreme curvatures `mu` and `lip`.

    If the model's loss or gradient is missing or incorrect, the recorded optimum is returned.

    Args:
        model: the model. Only its `loss` and `grad` need to be implemented.
    """
    try:
        return find_optimum(model)
    except Exception:
        recording = find_recording(make_recording_key("optimum", model))
        if recording is None:
            raise
        return Optimum(recording["w"], *(float(recording[name]) for name in ("value", "mu", "lip")))


def find_optimal_value(model: Objective) -> float:
    """Return f* from `model.least()` if defined, else from `find_optimum`. NaN means unknown."""
    if hasattr(model, "least"):
        value = model.least()
        return np.nan if value is None else float(value)
    try:
        return find_optimum(model).value
    except NoOptimumError as error:
        if _is_logistic(model):
            raise  # The student's answer is incorrect. The caller falls back to the recording.
        warn(
            f"{error} The run shows the loss, not the gap. If you know f*, pass it as `least=`.",
            LabWarning,
            stacklevel=1,
        )
        return np.nan


def find_optimum(model: Objective) -> Optimum:
    """Compute the optimum from the model's `loss` and `grad`, with no fallback to a recording.

    Raises:
        NoOptimumError: The model has a penalty, a wrong gradient or no minimum, or is not convex.
    """
    for attribute in "counted_model", "full_model":
        model = getattr(model, attribute, model)
    if hasattr(model, "penalty"):
        raise NoOptimumError("Newton's method cannot minimise a model with a `penalty`.")
    # The timeout restarts whenever the cost increases, so it stops only a call that never returns.
    proxy = CountingModel(model)
    with TimeLimit(compute_stall_timeout(model, _TIMEOUT_PASSES), lambda: proxy.cost):
        return _find_cached_optimum(model, proxy)


def _find_cached_optimum(model: Objective, proxy: CountingModel) -> Optimum:
    cached_state, result = _optimum_cache.get(model, (None, None))
    # Compare the loss too: its function may have been redefined while the state stayed the same.
    if result is None or cached_state != _hash_state(model) or model.loss(result.w) != result.value:
        with np.errstate(all="ignore"):
            if _is_least_squares(model):
                w, hessian = _solve_least_squares(model)
            else:
                w, hessian = _run_newton(proxy)
        mu, lip = np.linalg.eigvalsh(hessian)[[0, -1]].clip(min=0)
        result = Optimum(w, float(model.loss(w)), float(mu), float(lip))
        _optimum_cache[model] = _hash_state(model), result
        record_result(make_recording_key("optimum", model), 8, **asdict(result))
    return replace(result, w=result.w.copy())


def _hash_state(model: Objective) -> dict[str, int]:
    """Return a hash of each numeric attribute of `model`, including those that a subclass adds."""
    return {
        name: hash(np.asarray(value).tobytes())
        for name, value in vars(model).items()
        if isinstance(value, np.ndarray | np.number | int | float)
    }


def _is_least_squares(model: Objective) -> bool:
    """Return whether `model` uses the loss and derivatives of `ModelLinReg` without overrides."""
    return all(
        getattr(getattr(model, name, None), "__func__", None) is getattr(ModelLinReg, name)
        for name in ("loss", "grad", "hessian")
    )


def _is_logistic(model: Objective) -> bool:
    """Return whether `model` is part 2's `ModelLogReg`, and not a subclass with another loss."""
    model = getattr(model, "counted_model", model)
    return isinstance(model, LogisticBase) and type(model).__name__ == "ModelLogReg"


def _solve_least_squares(model: Objective) -> tuple[np.ndarray, np.ndarray]:
    zero = np.zeros(model.n_features)
    hessian = model.hessian(zero)
    return -_solve_newton_system(model.grad(zero), hessian, _compute_weight_scales(model)), hessian


def _run_newton(model: Objective) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimiser and its Hessian, by damped Newton with a finite-difference Hessian."""
    scales = _compute_weight_scales(model)
    _validate_gradient(model, scales)
    if not _is_logistic(model):
        _validate_convexity(model, scales)
    w, shifts = np.zeros(model.n_features), 1e-5 * scales
    for _ in range(_MAX_NEWTON_ITERATIONS):
        value, gradient = model.loss(w), model.grad(w)
        # Deliberately inline: an answer to `logistic_hessian` could import a separate function.
        differences = [model.grad(w + shift) - model.grad(w - shift) for shift in np.diag(shifts)]
        rows = np.array(differences) / (2 * shifts[:, None])
        hessian = (rows + rows.T) / 2
        newton_step = _solve_newton_system(gradient, hessian, scales)
        if abs(gradient @ newton_step) < 1e-15:
            if np.abs(scales * (gradient - hessian @ newton_step)).max() > _GRADIENT_TOLERANCE:
                break  # The loss is locally linear: the Newton step is 0, but the gradient is not.
            return w - newton_step, hessian
        step_size = 1.0
        while step_size > 1e-9 and not model.loss(w - step_size * newton_step) <= value + 1e-15:
            step_size /= 2
        w = w - step_size * newton_step
    raise NoOptimumError(
        "No minimum of this model was found. Is it smooth, with `strength` above 0?"
    )


def _compute_weight_scales(model: Objective) -> np.ndarray:
    """Return 1/√L_j for each weight, which makes tolerances independent of feature units."""
    if not hasattr(model, "lip_coordinates"):
        return np.ones(model.n_features)
    lipschitz_constants = model.lip_coordinates()
    return 1 / np.sqrt(np.where(lipschitz_constants > 0, lipschitz_constants, 1))


def _solve_newton_system(
    gradient: np.ndarray, hessian: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Solve `hessian @ step = gradient` by least squares, preconditioned with `scales`."""
    return scales * np.linalg.lstsq(hessian * np.outer(scales, scales), scales * gradient)[0]


def _validate_gradient(model: Objective, scales: np.ndarray) -> None:
    """Raise `NoOptimumError` if `model.grad` disagrees with a finite difference of `model.loss`."""
    w = scales * np.cos(np.arange(model.n_features)) / np.sqrt(model.n_features)
    slope = (model.loss(1.0001 * w) - model.loss(0.9999 * w)) / 0.0002
    gradient = model.grad(w)
    if np.shape(gradient) != w.shape or not np.isclose(gradient @ w, slope, rtol=1e-6, atol=1e-9):
        hint = " Run the checks of part 2." if _is_logistic(model) else ""
        raise NoOptimumError(f"The model's `grad` is not the gradient of its `loss`.{hint}")


def _validate_convexity(model: Objective, scales: np.ndarray) -> None:
    """Raise `NoOptimumError` if midpoint convexity fails on random chords of various lengths.

    Without convexity, a stationary point need not be a global minimum.
    """
    rng = np.random.default_rng(0)
    for scale in np.geomspace(0.01, 100, 40):
        first, second = scale * scales * rng.standard_normal((2, model.n_features))
        chord = (model.loss(first) + model.loss(second)) / 2
        if model.loss((first + second) / 2) > chord + 1e-9 * abs(chord):
            raise NoOptimumError("This model is not convex, so its optimal value is unknown.")
