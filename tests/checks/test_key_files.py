"""Tests key files in the format that docs/authors.md describes."""

import re
from unittest.mock import patch

import pytest
from conftest import ROOT

from gdlab.answer_key import AnswerKey
from gdlab.cache import DiskCache
from gdlab.course.source import AssignmentSource
from gdlab.exceptions import CourseError
from gdlab_runtime.checks import observe_function
from gdlab_runtime.checks.runner import run_cases

pytest_plugins = ["check_fixtures"]

HALF = "def half(x):\n    return x / 2"
INPUTS = 'inputs = "x = uniform(1, 2)"\n'
MISTAKE = INPUTS + '[mistake.typo]\nmessage = "Look again."\n'


def evaluate_function(key, name, function):
    return key.evaluate_observation(name, observe_function(function, key.get_hidden_cases(name)))


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (None, "half.toml is missing"),
        ("inputs = ", "not valid TOML"),
        ("", "assign no value to `x`"),
        ('inputs = "x = 1 / 0"', "ZeroDivisionError"),
        ('inputs = "x = print"', "use formula"),
        ("inputs = \"x = 'a'\"", "the solution fails"),
        ('inputs = "x = np.nan"', "returns NaN"),
        (INPUTS + "draws = 0", "`draws` must be above 0"),
        (INPUTS + 'draws = "2"', "`draws` must be a valid integer, not '2'"),
        (INPUTS + 'mistake.typo = "x"', "`mistake.typo` must be a table"),
        (MISTAKE + 'group = "a"', "`group` is not one of: message, edit, body"),
        (INPUTS + '[edge.zero]\nmessage = "m"', "`edge.zero` has no `inputs`"),
        (INPUTS + 'use = ["nothing"]', "nothing.toml is missing"),
        (INPUTS + "[mistakes.typo]", "`mistakes` is not one of"),
        (INPUTS + '[hints]\nnope = "x"', "hints.nope"),
        (INPUTS + '[mistake.typo]\nedit."2" = "3"', "has no `message`"),
        (INPUTS + '[mistake."A typo"]', "lower-case words"),
        (MISTAKE, "no `edit` and no `body`"),
        (MISTAKE + 'edit = ["2", "3"]', "write each edit as"),
        (MISTAKE + 'edit."x / 4" = "x"', "`typo` no longer applies.*`x / 4`"),
        (MISTAKE + 'edit."/ 2" = "* 0.5"', "`typo` is indistinguishable from a correct answer"),
        (MISTAKE + 'edit."2" = "y"', "raises NameError"),
        (MISTAKE + 'edit."2" = "("', "not valid Python"),
        (
            MISTAKE + 'edit."2" = "3"\n[mistake.duplicate]\nmessage = "m"\nbody = "return x / 3"',
            "`duplicate` returns the same values as the mistake `typo`",
        ),
        (
            MISTAKE + 'edit."2" = "3"\n[variant.third]\nmessage = "m"\nedit."2" = "3"',
            "is indistinguishable",
        ),
        (INPUTS + '[variant.same]\nmessage = "m"\nedit."2" = "2.0"', "solution's own values"),
    ],
)
def test_write_reference_data_rejects_invalid_key_and_writes_nothing(
    make_key, tmp_path, text, expected_error
):
    with pytest.raises(CourseError, match=expected_error):
        make_key(HALF, text).write_reference_data(tmp_path / "numbers")
    assert not (tmp_path / "numbers").exists()


def test_reference_data_is_independent_of_seed_bom_and_line_endings(make_key, tmp_path):
    text = MISTAKE + 'edit."2" = "3"\n'
    results = set()
    for seed, file_content in enumerate([text, "\ufeff" + text.replace("\n", "\r\n")]):
        key = make_key(HALF, file_content, seed)
        key.write_reference_data(tmp_path)
        results.add((key.digest, (tmp_path / "checks/half.json").read_bytes()))
    assert len(results) == 1
    assert make_key(HALF, INPUTS).digest != key.digest
    assert make_key(HALF + ".0", text).digest != key.digest


def test_documented_key_diagnoses_its_variants_and_mistakes(make_key):
    page = (ROOT / "docs/authors.md").read_text()
    solution, text = (
        re.search(rf"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("python", "toml")
    )
    key = make_key(solution, text)
    key.write_reference_data(key.directory)  # Most shared entries do not apply to this solver.
    diagnoses = set()
    for kind, label, code in key.list_examples("sign_descent"):
        namespace = {}
        exec("import numpy as np\n" + code, namespace)
        result = evaluate_function(key, "sign_descent", namespace["sign_descent"])
        diagnoses.add((kind, label, getattr(result, kind)))
    assert {("mistake", "no-sign", "no-sign"), ("variant", "normalised", "normalised")} <= diagnoses


def test_ordered_choice_is_normalized_and_absent_from_reference_data(make_key, tmp_path):
    key = make_key(
        'def order():\n    return ["heavy_ball", "sgd"]',
        'hint = "See the plot."\n[mistake.typo]\nmessage = "No."\n'
        'body = \'return "sgd", "heavy_ball"\'',
    )
    assert evaluate_function(key, "order", lambda: (" Heavy ball", "SGD")).status == "right"
    assert evaluate_function(key, "order", lambda: ["SGD", "heavy-ball"]).mistake == "typo"
    assert evaluate_function(key, "order", lambda: 3).mistake == "wrong-type"
    unrecognized = evaluate_function(key, "order", lambda: ["gd"])
    assert (unrecognized.mistake, unrecognized.detail) == (
        None,
        "",
    ) and unrecognized.message.endswith("See the plot.")
    key.write_reference_data(tmp_path)
    assert "heavy" not in (tmp_path / "checks/order.json").read_text()


def test_inputs_accept_callables_and_lists_of_models(make_key):
    key = make_key(
        "def total(models, f): return sum(f(model.lip()) for model in models)",
        'inputs = """\nmodels = [least_squares(size(4), 2) for _ in range(2)]\n'
        'f = formula("lambda x: a * np.log(x)", a=uniform(1, 2))\n"""',
    )
    assert (
        evaluate_function(
            key, "total", lambda models, f: f(models[0].lip() * models[1].lip())
        ).status
        == "right"
    )
    assert evaluate_function(key, "total", lambda models, f: f(models[0].lip())).status == "wrong"


def test_cache_is_invalidated_by_solution_key_and_seed(make_key, tmp_path):
    def compute_expected_values(solution, inputs, seed):
        uncached_key = make_key(solution, f'inputs = "{inputs}"', seed)
        key = AnswerKey(
            uncached_key.directory,
            AssignmentSource(uncached_key.directory),
            seed,
            cache=DiskCache(tmp_path / ".cache"),
        )
        observation = run_cases(
            AssignmentSource(uncached_key.directory).solutions["half"], key.get_hidden_cases("half")
        )
        assert key.evaluate_observation("half", observation).is_right
        return observation["runs"][0]["values"]

    initial_values = compute_expected_values(HALF, "x = normal(3)", 1)
    with patch.object(AnswerKey, "sample_exercise", side_effect=AssertionError):
        assert compute_expected_values(HALF, "x = normal(3)", 1) == initial_values
    for path in (tmp_path / ".cache").iterdir():
        path.write_text(path.read_text().replace("0.", "1."))
    assert compute_expected_values(HALF, "x = normal(3)", 1) == initial_values
    assert compute_expected_values(HALF, "x = normal(3)", 2) != initial_values
    assert compute_expected_values(HALF, "x = normal(4)", 1) != initial_values
    assert compute_expected_values(HALF.replace("2", "3"), "x = normal(3)", 1) != initial_values
