"""Tests of `run`, `optimum` and the plots with missing or incorrect answers."""

import sys
import time
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize

from gdlab_helpers import (
    add_method,
    compare,
    curve,
    inspection,
    kindly,
    load_dataset,
    make_model,
    make_problem,
    my_work,
    optimum,
    plot_gaps,
    plot_heat_map,
    plot_losses,
    run,
    table,
)
from gdlab_helpers.methods import METHODS, STUDENT_METHODS
from gdlab_runtime import context
from gdlab_runtime.exceptions import LabError, TimeLimitError


def raise_not_implemented(*args):
    raise NotImplementedError()


@pytest.fixture
def answers(main_source):
    """The student's saved answers by name: the solutions, which a test may override."""
    answers_by_name = dict(main_source.solutions)
    with (
        context.use_context(context.RuntimeContext(get_solution=answers_by_name.__getitem__)),
        patch.dict(METHODS),
        patch.dict(STUDENT_METHODS),
    ):
        yield answers_by_name
    plt.close("all")


def get_labels():
    return [" ".join(text.get_text().split()) for text in plt.gca().texts]


@pytest.mark.parametrize("missing", ["agd", "convex_momenta", "logistic_loss", "logistic_grad"])
def test_run_uses_recording_if_any_required_answer_is_missing(answers, missing, capsys):
    live = run("agd", make_problem(), 150)
    answers[missing] = raise_not_implemented
    recorded = run("agd", make_problem(), 150)
    assert recorded.recorded and not live.recorded
    assert recorded.gaps == approx(live.gaps, rel=1e-3)
    assert recorded.objectives == approx(live.objectives, rel=1e-3)
    plot_gaps([recorded])
    assert get_labels() == ["AGD (recorded)"] and plt.gca().lines[0].is_dashed()
    assert "not written yet" in capsys.readouterr().out


@pytest.mark.parametrize(
    "problem, settings",
    [({"corr": 0.61}, {}), ({"seed": 1}, {}), ({}, {"step": 0.5}), ({}, {"n_passes": 49})],
)
def test_run_ignores_recording_of_different_experiment(answers, problem, settings, capsys):
    answers["gd"] = raise_not_implemented
    trace = run("gd", make_problem(**problem), **settings)
    assert not trace.recorded and not trace.passes.size and np.isnan(trace.final_gap)
    plot_gaps([trace])
    plot_losses([trace])
    plot_heat_map([[trace]], "", rows=[1], columns=[1])
    assert "no recording" in capsys.readouterr().out


def test_run_finds_recording_despite_rounding_error(answers):
    answers["gd"] = raise_not_implemented
    model = make_problem()
    assert run("gd", make_model("logistic", model.X * (1 + 1e-13), model.y)).recorded


def yield_wrong_shape(model, w0, step):
    yield w0 + np.ones(3)


def run_without_yield(model, w0, step):
    while True:
        w0 = w0 - step * model.grad(w0)


def loop_without_model_calls(model, w0, step):
    while True:
        pass


def stall_after_convergence(model, w0, step):
    w, g = w0, model.grad(w0)
    while True:
        if np.linalg.norm(g) > 0.1:
            w = w - step * g
            g = model.grad(w)
            yield w


def yield_nothing(model, w0, step):
    yield from ()


@pytest.mark.parametrize(
    "solver, expected_message",
    [
        (yield_wrong_shape, "ValueError"),
        (run_without_yield, "`yield`"),
        (loop_without_model_calls, "`yield`"),
        (stall_after_convergence, "It was stopped"),
        (yield_nothing, "without yielding"),
        (lambda model, w0, step: w0, "`return`"),
    ],
)
def test_plot_gaps_reports_failing_solver_and_draws_other_traces(
    answers, solver, expected_message, capsys, monkeypatch
):
    is_infinite = solver in (loop_without_model_calls, stall_after_convergence)
    monkeypatch.setattr(inspection, "_STALL_TIMEOUT_SECONDS", 0.2 if is_infinite else 60)
    answers["gd"] = solver
    traces = [run("gd", make_problem())]
    monkeypatch.setattr(inspection, "_STALL_TIMEOUT_SECONDS", 60)
    plot_gaps([*traces, run("agd", make_problem())])
    assert get_labels() == ["GD (recorded)", "AGD"]
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("GD: ") and expected_message in line


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("step", [10, 1e200, np.nan])
def test_plots_label_diverged_run(answers, step):
    model = make_problem("linear")
    traces = [run("gd", model, step=step, n_seeds=2), run("agd", model)]
    for plot in plot_losses, plot_gaps:
        plot(traces)
        plt.gcf().canvas.draw()
        assert get_labels() == ["GD (diverged)", "AGD"]
    assert traces[0].final_gap == np.inf and plt.gca().get_ylim()[1] < 1e5


def test_fit_label_shows_slope_in_natural_logarithms(answers):
    x = np.arange(1, 40)
    plot_gaps([curve("a", x, lambda x: 3 * np.exp(-0.25 * x))], fit=(5, 30))
    assert get_labels() == ["a (slope −0.25)"]
    plot_gaps([curve("b", x, lambda x: 3 / x**1.5)], loglog=True, fit=(5, 30))
    assert get_labels() == ["b (slope −1.5)"]


def test_run_with_n_seeds_returns_median_and_band(answers):
    model = make_problem("linear", 50, 5)
    gaps = [run("sgd", model, 5, seed=seed).gaps for seed in range(3)]
    trace = run("sgd", model, 5, n_seeds=3)
    assert np.sort(gaps, axis=0) == approx(np.array([trace.band[0], trace.gaps, trace.band[1]]))


@pytest.mark.parametrize("hessian", [raise_not_implemented, lambda model, w: np.eye(len(w))])
def test_optimum_requires_no_hessian_or_solver(answers, main_source, hessian):
    answers.update(
        dict.fromkeys(["gd", "agd", "cgd", "saga"], raise_not_implemented), logistic_hessian=hessian
    )
    for model in make_problem(seed=5), make_model("logistic", *load_dataset("breast_cancer")):
        result = optimum(model)
        true_hessian = main_source.solutions["logistic_hessian"](model, result.w)
        gradient = model.grad(result.w)
        assert gradient @ np.linalg.solve(true_hessian, gradient) < 1e-16
        assert [result.mu, result.lip] == approx(
            np.linalg.eigvalsh(true_hessian)[[0, -1]], rel=1e-4
        )


def test_wrong_gradient_is_reported_and_optimum_uses_recording(answers, main_source):
    expected = optimum(make_problem())
    answers["logistic_grad"] = lambda m, w: (
        main_source.solutions["logistic_grad"](m, w) - m.strength * w
    )
    trace = run("gd", make_problem())
    assert trace.recorded and "not the gradient of" in trace.note
    assert optimum(make_problem()).mu == approx(expected.mu)
    with pytest.raises(LabError, match="part 2"):
        optimum(make_problem(seed=5))


def test_optimum_handles_duplicate_and_zero_columns():
    X = np.random.default_rng(0).standard_normal((20, 2))
    model = make_model("linear", np.c_[X, X[:, 0], np.zeros(20)], X @ [1, 2], strength=0)
    assert optimum(model).value == approx(0, abs=1e-20)


def test_baselines_have_documented_cost(answers):
    model = make_problem("linear", 100, 8)
    assert run("newton", model, 18).passes.tolist() == [0, 9, 18]
    options = {"ftol": 0, "gtol": 1e-12, "maxiter": 6}
    scipy_result = minimize(
        model.loss, np.zeros(8), jac=model.grad, method="L-BFGS-B", options=options
    )
    trace = run("lbfgs", model, 20)
    assert (trace.passes[6], trace.objectives[6]) == approx((scipy_result.njev, scipy_result.fun))


def test_add_method_registers_and_replaces_method(answers):
    model = make_problem("linear", 50, 5)
    add_method("Custom", answers["gd"], step=1e-9)
    add_method("Custom", answers["gd"], step=lambda job: 1 / job.model.lip())
    gd, *_, custom = compare(model, n_passes=5)
    assert (
        custom.label == "Custom"
        and custom.gaps == approx(gd.gaps)
        and list(STUDENT_METHODS) == ["Custom"]
    )
    with pytest.raises(ValueError, match="course's methods"):
        add_method("gd", answers["gd"])


def test_run_accepts_renamed_solver_parameter(answers, main_source):
    answers["gd"] = lambda m, start, rate: main_source.solutions["gd"](m, start, rate)
    assert not run("gd", make_problem(), step=0.5).note


def test_run_rejects_unknown_method_or_setting():
    model = make_problem("linear")
    with pytest.raises(LabError, match="Available methods: gd"):
        run("GD", model)
    with pytest.raises(LabError, match="idx_samples, steps"):
        run("sgd", model, step=0.1)


def test_table_and_kindly_report_unimplemented_function(answers, capsys):
    traces = [run("gd", make_problem("linear"), 3)]
    frame = table(traces, {"passes": lambda trace: trace.passes[-1], "rate": raise_not_implemented})
    assert frame.loc["GD"].tolist() == ["3", ""]
    with kindly():
        raise_not_implemented()
    assert capsys.readouterr().out == "`raise_not_implemented` is not written yet.\n" * 2


def run_with_half_step(model, w0, step):
    while True:
        w0 = w0 - step / 2 * model.grad(w0)
        yield w0


def test_labels_flag_solver_that_fails_its_check(answers):
    answers["gd"] = run_with_half_step
    traces = compare(make_problem("linear"), ["gd", "heavy_ball"], 5)
    plot_gaps(traces)
    assert get_labels() == ["GD (your gd fails its check)", "Heavy ball"]
    assert list(table(traces, {}).index) == get_labels()
    plot_heat_map([traces], "Gaps", rows=[1], columns=[1, 2])
    assert plt.gcf().axes[0].get_title() == "Gaps (your gd fails its check)"


def test_failing_answers_lists_only_answers_used(answers):
    def logistic_grad_i(model, i, w):
        return model.strength * w

    answers["logistic_grad_i"] = logistic_grad_i
    answers["convex_momenta"] = lambda: iter(np.zeros(99))
    model = make_problem(n_samples=20, n_features=3)
    failing_answers = {
        method: run(method, model, 2).failing_answers for method in ("gd", "agd", "sgd")
    }
    assert failing_answers == {"gd": (), "agd": ("convex_momenta",), "sgd": ("logistic_grad_i",)}
    momenta = curve("momenta", [1], lambda k: [next(my_work("convex_momenta")())])
    assert momenta.qualifier == "your convex_momenta fails its check"


def test_run_distinguishes_leftover_raise_from_unimplemented_answer(answers):
    def gd(model, w0, step):
        yield w0 - step * model.grad(w0)
        raise NotImplementedError()

    answers["gd"] = gd
    assert "`gd` still holds its `raise" in run("gd", make_problem("linear")).note


def test_curve_with_n_seeds_returns_median_and_band(answers):
    shifted = curve("a", [0, 1], lambda x, seed: x + seed**2, n_seeds=3)
    assert shifted.y.tolist() == [1, 2] and shifted.band.tolist() == [[0, 1], [4, 5]]


def test_failing_answers_clears_after_notebook_global_is_fixed(answers):
    namespace, model = vars(sys.modules["__main__"]), make_problem("linear", 20, 3)
    with patch.dict(namespace, solution=answers["gd"], step_fraction=0.5):
        exec("def gd(model, w0, step): return solution(model, w0, step_fraction * step)", namespace)
        assert run("gd", model, 2).failing_answers == ("gd",)
        namespace["step_fraction"] = 1
        assert run("gd", model, 2).failing_answers == ()


def test_failing_answers_clears_after_module_reload(answers, monkeypatch):
    """`%autoreload` keeps the function object and replaces its `__code__`."""
    module, model = type(sys)("student_module"), make_problem("linear", 20, 3)
    monkeypatch.setitem(sys.modules, "student_module", module)
    module.solution = answers["gd"]
    exec("def gd(model, w0, step): return solution(model, w0, step / 2)", vars(module))
    answers["gd"] = module.gd
    assert run("gd", model, 2).failing_answers == ("gd",)
    exec("def fixed_gd(model, w0, step): return solution(model, w0, step)", vars(module))
    module.gd.__code__ = module.fixed_gd.__code__
    assert run("gd", model, 2).failing_answers == ()


@pytest.mark.parametrize(("parameter", "failing_answers"), [("t", ("sigmoid",)), ("score", ())])
def test_failing_answers_ignores_unrelated_function_with_exercise_name(
    answers, parameter, failing_answers
):
    namespace = {}
    exec(f"def sigmoid({parameter}): return {parameter}\ndef f(x): return sigmoid(x)", namespace)
    assert curve("a", [0, 1], namespace["f"]).failing_answers == failing_answers


def test_caption_times_out_on_slow_setting(answers, monkeypatch):
    monkeypatch.setattr(inspection, "_STALL_TIMEOUT_SECONDS", 0.05)
    slow_setting = lambda job: sum(1 for _ in range(10**8))  # noqa: E731
    trace = run("gd", make_problem("linear", 20, 3), 2, step=slow_setting)
    assert "It was stopped" in trace.note and trace.settings == "γ = a given rule"


def loop_forever(*arguments):
    while True:
        pass


@pytest.mark.parametrize("name", ["logistic_loss", "logistic_grad"])
def test_run_and_optimum_use_recordings_if_a_model_method_never_returns(answers, name, monkeypatch):
    monkeypatch.setattr(inspection, "_STALL_TIMEOUT_SECONDS", 0.05)
    expected_value = optimum(make_problem()).value
    answers[name] = loop_forever
    assert optimum(make_problem()).value == pytest.approx(expected_value)
    trace = run("agd", make_problem(), 150)
    assert trace.recorded and "It was stopped" in trace.note


def test_inspector_stops_a_stalled_solver_but_not_a_slow_one(answers, monkeypatch):
    def run_slow_solver(model, w0):
        while True:
            for _ in range(10):
                deadline = time.thread_time() + 0.02
                while time.thread_time() < deadline:
                    pass
                model.grad_i(0, w0)
            yield w0

    monkeypatch.setattr(inspection, "_STALL_TIMEOUT_SECONDS", 0.1)
    model, w0 = make_problem("linear", 10, 3), np.zeros(3)
    assert inspection.inspector(model, 2).run(run_slow_solver, w0).passes == [0, 1, 2]
    with pytest.raises(TimeLimitError):
        inspection.inspector(model, 500).run(stall_after_convergence, w0, 0.1)


def test_run_accepts_solver_with_unresolvable_annotation(answers):
    def gd(model: UndefinedModel, w0, step):  # noqa: F821
        yield w0 - step * model.grad(w0)

    answers["gd"] = gd
    assert not run("gd", make_problem()).note
