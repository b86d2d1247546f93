"""Each check enforces the requirements in its exercise statement. The answers are model-written."""

import inspect
import json
from collections.abc import Callable
from functools import cache
from typing import Any

import pytest
from conftest import ROOT

from gdlab.answer_key import AnswerKey
from gdlab.course.source import AssignmentSource
from gdlab_runtime.checks import evaluate_observation, observe_function
from gdlab_runtime.checks.result import CheckResult

pytest_plugins = ["check_fixtures"]

# The argument that determines how many values each finite generator yields.
SEQUENCE_PARAMETERS = {
    "agd": "momenta",
    "cgd": "coordinates",
    "average": "iterates",
    **dict.fromkeys(["sgd", "sag", "saga", "svrg", "weighted_svrg", "adagrad_sto"], "idx_samples"),
    **dict.fromkeys(["subgradient_descent", "clipped_sgd", "adamw", "muon"], "steps"),
}
DERIVATIVES = ["logistic_grad", "logistic_grad_i", "logistic_grad_coordinate", "logistic_hessian"]


class AnswerChecker:
    """Evaluates answers on the public and the hidden inputs."""

    def __init__(self, sources: list[AssignmentSource]) -> None:
        self._sources = {
            name: main_source for main_source in sources for name in main_source.solutions
        }
        self._get_key = cache(
            lambda main_source: AnswerKey(ROOT / "answer_key", main_source, seed=1)
        )
        self._get_namespace = cache(
            lambda main_source, notebook: main_source.notebooks[notebook].build_namespace()
        )

    def get_solution(self, name: str) -> str:
        return self._sources[name].exercises[name].solution

    def edit_solution(self, name: str, old: str, new: str) -> str:
        assert old in self.get_solution(name)
        return self.get_solution(name).replace(old, new)

    def wrap_solution(self, name: str, body: str) -> str:
        """Return an answer with `body`, in which `SOLUTION` is a call to the solution."""
        parameters = ", ".join(inspect.signature(self._sources[name].solutions[name]).parameters)
        solution = self.edit_solution(name, f"def {name}(", "def solution(")
        body = body.replace("SOLUTION", f"solution({parameters})").replace("\n", "\n    ")
        return f"{solution}\ndef {name}({parameters}):\n    {body}"

    def evaluate_answer(self, name: str, code: str) -> list[CheckResult]:
        main_source = self._sources[name]
        namespace = dict(
            self._get_namespace(main_source, main_source.exercises[name].notebook_name)
        )
        exec(f"import itertools\n{code}", namespace)
        results = []
        for hidden in False, True:
            reference = self._get_key(main_source).sample_exercise(name, hidden=hidden).reference
            observation = observe_function(namespace[name], reference.cases)
            results.append(evaluate_observation(reference, json.loads(json.dumps(observation))))
        return results

    def get_diagnoses(self, name: str, code: str) -> set[str]:
        return {result.mistake or result.status for result in self.evaluate_answer(name, code)}


@pytest.fixture(scope="module")
def checker(main_source: AssignmentSource, advanced_source: AssignmentSource) -> AnswerChecker:
    return AnswerChecker([main_source, advanced_source])


def test_generator_cases_cover_infinite_iteration_and_termination(
    any_source: AssignmentSource,
) -> None:
    key = AnswerKey(ROOT / "answer_key", any_source, 1)
    for name, solution in any_source.solutions.items():
        if inspect.isgeneratorfunction(solution):
            cases = key.sample_exercise(name, hidden=False).cases
            assert any("endless" in case for case in cases), name
            assert any("must_stop" in case for case in cases) == (name in SEQUENCE_PARAMETERS), name


@pytest.mark.parametrize("name", SEQUENCE_PARAMETERS)
def test_generator_must_stop_with_its_input(checker: AnswerChecker, name: str) -> None:
    for body in (
        "while True:\n    yield from SOLUTION",
        "for w in SOLUTION:\n    yield w\nyield w",
    ):
        code = checker.wrap_solution(name, body)
        assert checker.get_diagnoses(name, code) == {"does-not-stop"}, body


@pytest.mark.parametrize(
    "loop",
    [
        "while True:\n      for j in coordinates:",
        "for j in itertools.cycle(coordinates):",
        "for k in itertools.count():\n        j = coordinates[k % len(coordinates)]",
    ],
)
def test_cgd_must_not_iterate_past_coordinates(checker: AnswerChecker, loop: str) -> None:
    code = checker.edit_solution("cgd", "for j in coordinates:", loop)
    assert checker.get_diagnoses("cgd", code) == {"does-not-stop"}


@pytest.mark.parametrize("name", SEQUENCE_PARAMETERS)
def test_generator_must_not_truncate_long_input(checker: AnswerChecker, name: str) -> None:
    code = checker.wrap_solution(name, "yield from itertools.islice(SOLUTION, 1000)")
    assert checker.get_diagnoses(name, code) == {"stops-early"}


@pytest.mark.parametrize("name", SEQUENCE_PARAMETERS)
def test_code_after_the_loop_is_accepted(checker: AnswerChecker, name: str) -> None:
    for final_statement in "return w", "print('done', 100)", "raise NotImplementedError()":
        code = checker.wrap_solution(name, f"for w in SOLUTION:\n    yield w\n{final_statement}")
        for result in checker.evaluate_answer(name, code):
            assert result.is_right
            assert ("Delete the `raise" in result.message) == final_statement.startswith("raise")


def test_index_error_after_last_value_is_accepted_with_message(checker: AnswerChecker) -> None:
    loop = "for k in itertools.count():\n        j = coordinates[k]"
    code = checker.edit_solution("cgd", "for j in coordinates:", loop)
    for result in checker.evaluate_answer("cgd", code):
        assert result.is_right and "raises an exception" in result.message


def test_infinite_loop_after_the_last_value_is_rejected(checker: AnswerChecker) -> None:
    code = checker.wrap_solution("cgd", "yield from SOLUTION\nwhile True: model.loss(w0)")
    assert checker.get_diagnoses("cgd", code) == {"does-not-stop"}


@pytest.mark.parametrize(("entry", "is_right"), [("", True), ("must_stop = true", False)])
def test_must_stop_is_opt_in(
    make_key: Callable[..., AnswerKey], entry: str, is_right: bool
) -> None:
    solution = "def double(items):\n    for item in items:\n        yield 2 * item"
    key = make_key(solution, f'inputs = "items = normal(4)"\n{entry}')
    namespace: dict[str, Any] = {}
    exec(f"{solution}\n    yield 0", namespace)
    observation = observe_function(namespace["double"], key.get_hidden_cases("double"))
    assert key.evaluate_observation("double", observation).is_right == is_right


@pytest.mark.parametrize("name", DERIVATIVES)
@pytest.mark.parametrize(
    ("sigmoid", "expected"),
    [
        ("return 1 / (1 + np.exp(-t))", "overflows"),
        ("return 1 - 1 / (1 + np.exp(t))", "overflows"),
        ("return np.where(t > 0, 1 / (1 + np.exp(-t)), 1 - 1 / (1 + np.exp(t)))", "overflows"),
        ("return 1 / (1 + np.exp(-np.longdouble(t)))", "overflows"),
        ("with np.errstate(over='ignore'): return 1 / (1 + np.exp(-t))", "right"),
        ("return 1 / (1 + np.exp(-np.clip(t, -500, 500)))", "right"),
        ("return 1 / (1 + np.exp(-np.clip(t, -30, 30)))", "right"),
        ("return np.exp(t - np.logaddexp(0, t))", "right"),
        ("return (1 + np.tanh(t / 2)) / 2", "right"),
        ("e = np.exp(-abs(t)); return np.where(t > 0, 1 / (1 + e), e / (1 + e))", "right"),
    ],
)
def test_derivative_must_not_overflow(
    checker: AnswerChecker, name: str, sigmoid: str, expected: str
) -> None:
    code = f"def expit(t):\n    {sigmoid}\n{checker.get_solution(name)}"
    assert checker.get_diagnoses(name, code) == {expected}


@pytest.mark.parametrize("label", [-1, 1])
@pytest.mark.parametrize("comparison", ["< 0", "> 0"])
def test_grad_i_is_tested_on_each_label_and_sign(
    checker: AnswerChecker, label: int, comparison: str
) -> None:
    condition = f"model.y[i] == {label} and score {comparison}"
    body = f"score = model.X[i] @ w\nif {condition}: np.exp(abs(score))\nreturn SOLUTION"
    code = checker.wrap_solution("logistic_grad_i", body)
    assert checker.get_diagnoses("logistic_grad_i", code) == {"overflows"}


@pytest.mark.parametrize("h", ["1e-5", "1e-5 * max(1, abs(w @ e))"])
@pytest.mark.parametrize(
    ("name", "signature", "rows", "index"),
    [
        ("logistic_grad", "model, w", ":", ":"),
        ("logistic_grad_i", "model, i, w", "[i]", ":"),
        ("logistic_grad_coordinate", "model, j, w", ":", "j"),
    ],
)
def test_finite_differences_are_rejected(
    checker: AnswerChecker, name: str, signature: str, rows: str, index: str, h: str
) -> None:
    code = f"""
def {name}({signature}):
    def loss(v):
        losses = np.logaddexp(0, -model.y * (model.X @ v))
        return losses[{rows}].mean() + model.strength / 2 * v @ v
    slopes = []
    for e in np.eye(len(w)):
        h = {h}
        slopes.append((loss(w + h * e) - loss(w - h * e)) / (2 * h))
    return np.array(slopes)[{index}]
"""
    diagnoses = checker.get_diagnoses(name, code)
    assert all(diagnosis.startswith("fails-at-") for diagnosis in diagnoses), diagnoses


@pytest.mark.parametrize(
    "name",
    [
        *["gd", "heavy_ball", "agd", "cgd", "sgd", "sag", "saga", "svrg", "weighted_svrg"],
        *["adagrad", "adagrad_sto", "rmsprop", "adadelta", "adam", "adamax", "restarted_agd"],
        *["fedavg", "gd_backtracking", "damped_newton", "subgradient_descent", "ista", "fista"],
        *["projected_gd", "clipped_sgd", "adamw", "muon"],
    ],
)
def test_solver_must_not_stop_at_a_fixed_point(checker: AnswerChecker, name: str) -> None:
    body = """previous = w0
for w in SOLUTION:
    yield w
    if np.array_equal(w, previous) and (not w.any() or np.array_equal(w, w0)): return
    previous = w"""
    assert checker.get_diagnoses(name, checker.wrap_solution(name, body)) == {"stops-early"}


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("polyak_gd", "yield w", "yield w\n        if g @ g < 1e-16: return", "stops-early"),
        ("frank_wolfe", "yield w", "yield w\n        if g @ g < 1e-16: return", "stops-early"),
        ("polyak_gd", "step * g", "min(step, 1e6) * g", "wrong-when-the-step-is-huge"),
        ("bfgs_update", "(y @ s)", "(y @ s + 1e-15)", "wrong-for-a-tiny-move"),
        ("bfgs_update", "rho =", "if y @ s < 1e-8: return inverse_hessian\n    rho =", "right"),
        ("lbfgs_direction", "(y @ s)", "max(y @ s, 1e-12)", "wrong-for-tiny-moves"),
        (
            "lbfgs_direction",
            "q, alphas =",
            "moves, changes = moves[-20:], changes[-20:]\n    q, alphas =",
            "wrong-with-a-long-history",
        ),
        (
            "backtrack",
            "while model.loss(w + step * direction) > value + c * step * slope:",
            "for _ in range(30):\n"
            "        if model.loss(w + step * direction) <= value + c * step * slope: break",
            "fails-after-many-trials",
        ),
        (
            "backtrack",
            "while model.loss(w + step * direction) > value + c * step * slope:",
            "for _ in range(50):\n"
            "        if model.loss(w + step * direction) <= value + c * step * slope: break",
            "right",
        ),
        (
            "cgd",
            "model.lip_coordinates()",
            "np.mean(model.X**2, axis=0) + model.strength",
            "assumes-least-squares-constants",
        ),
        (
            "average",
            "enumerate(iterates,",
            "enumerate([w.copy() for w in iterates],",
            "fails-on-an-infinite-solver",
        ),
        (
            "linear_rate",
            "passes, np.log(gaps)",
            "passes[-50:], np.log(gaps[-50:])",
            "fails-on-many-points",
        ),
        (
            "loglog_slope",
            "np.log(passes), np.log(gaps)",
            "np.log(passes[-50:]), np.log(gaps[-50:])",
            "fails-on-many-points",
        ),
        (
            "sigmoid",
            "return",
            "if np.isscalar(t): return 1 / (1 + np.exp(-t))\n    return",
            "overflows",
        ),
        (
            "sigmoid",
            "return",
            "if np.isscalar(t): return 1 - 1 / (1 + np.exp(t))\n    return",
            "overflows",
        ),
        ("sigmoid", "return", "assert np.ndim(t) < 3\n    return", "fails-on-three-dimensions"),
    ],
)
def test_stated_edge_case_is_enforced(
    checker: AnswerChecker, name: str, old: str, new: str, expected: str
) -> None:
    assert checker.get_diagnoses(name, checker.edit_solution(name, old, new)) == {expected}
