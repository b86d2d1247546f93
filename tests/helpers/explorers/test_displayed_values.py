"""Verify the numbers that the explorers of notebooks 1 to 6 display, for all control values.

The expected values are independent of the package's models, inspector and optima. They use only
the solutions' update rules, which other tests compare with reference implementations.
"""

import re
import sys
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from exploring import find_paths, get_svg_text, iter_control_values, run_cell, set_controls  # noqa: F401
from scipy.linalg import toeplitz
from scipy.optimize import rosen, rosen_der
from scipy.special import expit

from gdlab_helpers import explorers, make_problem, simu_linreg
from gdlab_helpers.explorers.objective_analysis import ObjectiveAnalysis
from gdlab_helpers.explorers.objectives import BUILT_IN_OBJECTIVES
from gdlab_helpers.methods import METHODS, RunParameters

pytestmark = [
    pytest.mark.usefixtures("run_cell"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def get_solution(name):
    return getattr(sys.modules["__main__"], name)


def get_text_after(explorer, pattern):
    """Return the text after `pattern` in the only text element that starts with `pattern`."""
    lines = [getattr(element, "text", "") for element in explorer.scene.elements]
    (match,) = filter(None, (re.match(pattern + "(.*)", line) for line in lines))
    return match[1]


def assert_rounded(printed, exact):
    """Assert that the string `printed` equals `exact`, rounded to the same number of digits."""
    digits, _, exponent = printed.partition("e")
    unit = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    assert float(printed) == pytest.approx(exact, rel=1e-6, abs=0.501 * unit)


def assert_final_gap(explorer, label, gaps, tolerance=1e-25):
    """Assert that the legend entry `label` reports the last of `gaps`, to within `tolerance`."""
    status = get_text_after(explorer, re.escape(label) + ": ").removesuffix(" at the end")
    if not (np.abs(gaps) < 1e12 * max(1, gaps[0])).all():
        assert re.match("stopped|diverges", status)
    elif status.startswith("below"):
        assert gaps[-1] < float(status.split()[1]) + tolerance
    elif gaps[-1] < tolerance:
        assert float(status) < 10 * tolerance
    else:
        assert_rounded(status, gaps[-1])


def make_quadratic(hessian):
    return SimpleNamespace(grad=lambda w: hessian @ w, loss=lambda w: w @ hessian @ w / 2)


def compute_losses(model, start, iterates, update_count):
    return np.array([model.loss(w) for w in (start, *islice(iterates, update_count))])


class CostCountingProxy:
    """A proxy for `model` that accumulates the cost of each derivative call, in passes."""

    def __init__(self, model):
        self.model, self.total_cost = model, 0
        n, d = model.n_samples, model.n_features
        self.costs = {"grad": 1, "grad_i": 1 / n, "grad_coordinate": 1 / d, "hessian": d}

    def __getattr__(self, name):
        self.total_cost += self.costs.get(name, 0)
        return getattr(self.model, name)

    def iter_within_budget(self, budget, start, iterates):
        """Yield `start`, then `iterates` until the cost exceeds `budget` passes."""
        yield start
        for w in iterates:
            if self.total_cost > budget + 1e-6:
                return
            yield w


def test_explore_data_displays_eigenvalues_and_condition_number():
    explorer = explorers.explore_data()
    for values in iter_control_values(explorer):
        eigenvalues = np.linalg.eigvalsh(toeplitz(values.corr ** np.arange(50)))
        smallest, largest = get_text_after(explorer, "50 features: eigenvalues from ").split(" to ")
        assert_rounded(smallest, eigenvalues[0])
        assert_rounded(largest, eigenvalues[-1])
        ratio = get_text_after(explorer, rf"your condition_number\({values.corr:.2f}, 50\) = ")
        assert_rounded(ratio, eigenvalues[-1] / eigenvalues[0])


def test_explore_step_size_displays_gap_and_rate():
    explorer = explorers.explore_step_size()
    for values in iter_control_values(explorer):
        curvatures = np.array([1 / values.kappa, 1])
        factors = (1 - values.step * curvatures) ** 2
        gaps = factors ** np.arange(61)[:, None] @ (curvatures * values.start**2 / 2)
        assert_final_gap(explorer, "GD", gaps)
        line = get_text_after(
            explorer, rf"theory, at step {values.step:.2f}/L and κ = {values.kappa}: "
        )
        theory, *measured = re.findall(r"× ([^ )]+)", line)
        assert_rounded(theory, factors.max())
        assert (float(theory) == 1) == (values.step == 2)
        if gaps[-2] > 1e-200:
            assert_rounded(*measured, gaps[-1] / gaps[-2])
            assert ("diverges" in get_svg_text(explorer)) == (gaps[-1] > (1 + 1e-9) * gaps[-2])


def test_explore_momentum_displays_gap_and_spectral_radius():
    explorer = explorers.explore_momentum()
    for values in iter_control_values(explorer):
        hessian, beta, identity = np.diag([1 / values.kappa, 1]), values.momentum, np.eye(2)
        descent = identity - values.step * hessian
        if values.method == "agd":
            rule = [(1 + beta) * descent, -beta * descent]
        else:
            rule = [descent + beta * identity, -beta * identity]
        update = np.block([rule, [identity, 0 * identity]])
        states = [np.tile(values.start, 2)]
        for _ in range(80):
            states.append(update @ states[-1])
        gaps = np.array(states)[:, :2] ** 2 @ np.diag(hessian) / 2
        assert_final_gap(explorer, METHODS[values.method].label, gaps)
        setting = f"{values.step:.2f}/L, momentum {beta:.2f} and κ = {values.kappa}"
        line = get_text_after(explorer, f"theory, at step {setting}: gap × ")
        factor = np.abs(np.linalg.eigvals(update)).max() ** 2
        assert_rounded(line.split()[0], factor)
        assert ("unstable" in line) == (factor > 1 + 1e-6)
        assert factor > 1 or "diverges" not in get_svg_text(explorer)


def test_explore_adaptive_displays_final_gaps():
    explorer, comparison_count = explorers.explore_adaptive(), 0
    for values in iter_control_values(explorer):
        phase = np.exp(1j * np.radians(values.rotation))
        rotation = np.array([[phase.real, -phase.imag], [phase.imag, phase.real]])
        model = make_quadratic(rotation @ np.diag([1 / 50, 1]) @ rotation.T)
        start, method = rotation @ values.start, METHODS[values.method]
        assert_final_gap(
            explorer,
            "GD at 1/L",
            compute_losses(model, start, get_solution("gd")(model, start, 1), 100),
        )
        settings = {name: getattr(values, name, values.beta2) for name in method.settings}
        gaps, perturbed_gaps = (
            compute_losses(model, w0, get_solution(values.method)(model, w0, **settings), 100)
            for w0 in (start, start + 1e-12)
        )
        # Skip chaotic runs, whose final gap changes when `start` is perturbed by 1e-12.
        if gaps[-1] == pytest.approx(perturbed_gaps[-1], rel=1e-3, abs=1e-25):
            assert_final_gap(explorer, method.label, gaps)
            comparison_count += 1
        assert "diverges" not in get_svg_text(explorer)
    assert comparison_count > 70


def make_noisy_problem():
    X, noise = simu_linreg([0, 0], 24, corr=0.3, std=1.5, rng=3)
    return X, noise - X @ np.linalg.lstsq(X, noise)[0], (X**2).sum(axis=1).max()


def test_explore_noise_displays_final_gaps():
    explorer, (X, y, lip_max) = explorers.explore_noise(), make_noisy_problem()
    samples = np.random.default_rng([1, 1]).integers(24, size=30 * 24)
    # SGD fluctuates around the fit to `samples`, whose norm must be well below the radius 0.31.
    assert np.linalg.norm(np.linalg.lstsq(X[samples], y[samples])[0]) < 0.31 / 4
    model = make_quadratic(X.T @ X / 24)
    model.n_samples, model.n_features = X.shape
    model.grad_i = lambda i, w: (X[i] @ w - y[i]) * X[i]
    for values in iter_control_values(explorer, 24):
        step, iterates = values.step / lip_max, [values.start]
        power = 0 if values.schedule == "constant" else 0.5 if "√" in values.schedule else 1
        for k, rows in enumerate(samples.reshape(-1, values.batch_size)):
            w, decay = iterates[-1], (1 + k * values.batch_size / 24) ** -power
            iterates.append(
                w - step * decay * (X[rows] @ w - y[rows]) @ X[rows] / values.batch_size
            )
        runs = {"SGD": iterates}
        if values.averaged:
            means = np.cumsum(iterates[1:], axis=0) / np.arange(1, len(iterates))[:, None]
            runs["Averaged SGD"] = [values.start, *means]
        if values.comparison:
            proxy, epoch = CostCountingProxy(model), [24] if values.comparison == "svrg" else []
            run = get_solution(values.comparison)(proxy, values.start, samples, step, *epoch)
            runs[METHODS[values.comparison].label] = proxy.iter_within_budget(30, values.start, run)
        for label, run in runs.items():
            assert_final_gap(explorer, label, np.array([model.loss(w) for w in run]), 1e-12)


@pytest.mark.parametrize("step", [0.02, 0.05, 0.1, 0.15, 0.25, 0.35, 0.5, 1, 2])
def test_noise_ball_radius_matches_simulated_stationary_distance(step):
    explorer, (X, y, lip_max) = explorers.explore_noise(), make_noisy_problem()
    rng, radii = np.random.default_rng(0), []
    batches = [1, 2, 4, 8, 12, 24]
    for batch in batches:
        set_controls(explorer, step=step, batch_size=batch)
        radii.append(float(get_text_after(explorer, "noise ball: radius ").split(",")[0]))
    if step <= 0.5:
        assert radii * np.sqrt(batches) == pytest.approx(radii[0], rel=0.12)
    batch, w, squares = batches[int(step * 100) % 4], np.zeros((400, 2)), []
    for _ in range(200 + int(20 / step)):
        rows = rng.integers(24, size=(len(w), batch))
        errors = np.einsum("rbj,rj->rb", X[rows], w) - y[rows]
        w = w - step / lip_max * np.einsum("rb,rbj->rj", errors, X[rows]) / batch
        squares.append(2 * np.mean(w**2))
    measured = np.sqrt(np.mean(squares[len(squares) // 2 :]))
    assert radii[batches.index(batch)] == pytest.approx(measured, rel=0.06)


def test_noise_ball_uses_final_step_size_and_is_omitted_if_unstable():
    explorer = explorers.explore_noise()
    set_controls(explorer, step=16)
    assert "no noise ball" in get_svg_text(explorer) and not find_paths(explorer, "ball")
    # After 30 passes, this schedule has decayed the step size from 16 to about 0.5.
    set_controls(explorer, schedule="1 / (1 + passes)")
    assert "at the last step size" in get_svg_text(explorer)
    decayed_diameter = np.ptp(find_paths(explorer, "ball")[0].points)
    set_controls(explorer, step=0.5, schedule="constant")
    assert decayed_diameter == pytest.approx(
        np.ptp(find_paths(explorer, "ball")[0].points), rel=0.02
    )


def solve_with_newton(kind, X, y, ridge):
    def loss(w):
        losses = (X @ w - y) ** 2 / 2 if kind == "linear" else np.logaddexp(0, -y * (X @ w))
        return losses.mean() + ridge * w @ w / 2

    w = np.zeros(50)
    for _ in range(15):
        p = expit(-y * (X @ w))
        slopes, curvatures = (X @ w - y, 1) if kind == "linear" else (-y * p, p * (1 - p))
        hessian = X.T * curvatures @ X / len(X) + ridge * np.eye(50)
        w = w - np.linalg.solve(hessian, slopes @ X / len(X) + ridge * w)
    return loss, loss(w)


def test_race_displays_final_gaps_in_descending_order():
    explorer = explorers.race()
    checkbox_keys = [name for name in explorer.controls if name.startswith("run ")]
    method_names = [key.removeprefix("run ") for key in checkbox_keys]
    set_controls(explorer, **dict.fromkeys(checkbox_keys, False))
    for index, values in enumerate(iter_control_values(explorer, fixed=checkbox_keys)):
        selected_names = {"newton", *method_names[index::7]}
        set_controls(explorer, **{f"run {name}": name in selected_names for name in method_names})
        model = make_problem(values.model, corr=values.corr, strength=values.ridge)
        loss, optimal_value = solve_with_newton(values.model, model.X, model.y, values.ridge)
        start, final_gaps = np.zeros(50), {}
        for name in selected_names:
            proxy, method = CostCountingProxy(model), METHODS[name]
            proxy.counted_model = model
            *_, last = proxy.iter_within_budget(30, start, method.create_iterator(proxy, start, 30))
            final_gaps[method.label] = loss(last) - optimal_value
            if name != "newton":
                assert_final_gap(
                    explorer, method.label, np.array([1, final_gaps[method.label]]), 1e-13
                )
        assert get_text_after(explorer, "Newton: ") == "no step in 30 passes"
        expected_points = explorer.scene.panels[0].to_pixels(
            [(0, final_gaps["Newton"]), (30, final_gaps["Newton"])]
        )
        assert find_paths(explorer, "Newton")[0].points == pytest.approx(expected_points)
        ranked = sorted(final_gaps, key=lambda label: get_svg_text(explorer).index(f" {label}: "))
        assert (np.diff([final_gaps[label] for label in ranked]) < 1e-13).all()
        set_controls(explorer, **dict.fromkeys(checkbox_keys, False))


def compute_himmelblau_gradient(w):
    first, second = w[0] ** 2 + w[1] - 11, w[0] + w[1] ** 2 - 7
    return np.array([4 * w[0] * first + 2 * second, 2 * first + 4 * w[1] * second])


# Maps each objective's name to its loss and gradient. All optimal values are 0.
REFERENCE_OBJECTIVES = {
    "Himmelblau": (
        lambda w: (w[0] ** 2 + w[1] - 11) ** 2 + (w[0] + w[1] ** 2 - 7) ** 2,
        compute_himmelblau_gradient,
    ),
    "Rosenbrock": (rosen, rosen_der),
    "Saddle": (
        lambda w: w[0] ** 2 / 2 + (w[1] ** 2 - 1) ** 2 / 4,
        lambda w: w ** (1, 3) - (0, w[1]),
    ),
    "Valley": (lambda w: w**2 @ (0.025, 0.5), lambda w: w * (0.05, 1)),
}


@pytest.mark.parametrize("objective", REFERENCE_OBJECTIVES)
def test_playground_displays_start_and_final_gap(objective):
    explorer, (loss, grad) = explorers.playground(objective, "gd"), REFERENCE_OBJECTIVES[objective]
    analysis, comparison_count = ObjectiveAnalysis(BUILT_IN_OBJECTIVES[objective]), 0
    for values in iter_control_values(explorer, fixed=["objective", "comparison", "momentum"]):
        assert get_text_after(explorer, r"f\* = ") == "0, the lowest value found"
        for printed, exact in zip(
            get_text_after(explorer, r"start = \(")[:-1].split(", "), values.start
        ):
            assert_rounded(printed, exact)
        method, lip, runs = METHODS[values.method], analysis.estimate_lip(values.start), []
        model = SimpleNamespace(
            n_samples=1,
            n_features=2,
            loss=loss,
            grad_i=lambda i, w: grad(w),
            grad_coordinate=lambda j, w: grad(w)[j],
            hessian=lambda w: np.array([grad(w + 1e-20j * axis).imag for axis in np.eye(2)]) * 1e20,
            lip=lambda lip=lip: lip,
            lip_max=lambda lip=lip: lip,
            lip_coordinates=lambda lip=lip: np.full(2, lip),
        )
        settings = dict.fromkeys(method.settings.keys() & {"momentum", "beta1", "rho"}, 0.9)
        for name in method.settings.keys() & {"step", "steps"}:
            default = method.settings[name]
            settings[name] = values.step * (
                default(RunParameters(model, 150, 0)) if callable(default) else default
            )
        # Some runs amplify rounding error. A second run with a perturbed gradient detects them.
        for error in 0, 1e-8:
            start, model.grad = values.start, lambda w, error=error: grad(w) + error
            proxy = CostCountingProxy(model)
            proxy.counted_model = model
            run = proxy.iter_within_budget(
                150, start, method.create_iterator(proxy, start, 150, **settings)
            )
            runs.append(np.array([loss(w) for w in run]))
        if runs[0][-1] == pytest.approx(runs[1][-1], rel=1e-3, abs=1e-14, nan_ok=True):
            assert_final_gap(explorer, method.label, runs[0], 1e-14)
            comparison_count += 1
    assert comparison_count >= 14
