"""Tests the course's answer key on independently written answers and on mutants."""

import inspect
import json
import os
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import right_answers
from conftest import ROOT
from mutants import generate_mutants
from wide_inputs import sample_inputs

from gdlab.answer_key import AnswerKey
from gdlab.answer_key.validation import validate_mutations
from gdlab_runtime.checks import evaluate_observation, observe_function
from gdlab_runtime.checks.comparison import parse_observation
from gdlab_runtime.checks.public_checks import load_public_reference
from gdlab_runtime.checks.runner import run_cases
from gdlab_runtime.execution.harness import ExecutionFailure, try_call

pytest_plugins = ["check_fixtures"]

KEY_DIRECTORY = ROOT / "answer_key"
WRONG_ANSWERS = tomllib.loads(Path(__file__).with_name("wrong_answers.toml").read_text())
IMPORTS = "import math\nfrom scipy.special import expit\n"


def get_alternative_answer(name):
    return inspect.getsource(getattr(right_answers, name))


@pytest.mark.parametrize("mistake", WRONG_ANSWERS)
def test_check_diagnoses_independent_wrong_answers(check_answer, mistake):
    name = re.findall(r"def (\w+)", WRONG_ANSWERS[mistake])[-1]
    hidden_result, public_result = check_answer(name, WRONG_ANSWERS[mistake])
    assert not hidden_result.is_right
    assert hidden_result.mistake == public_result.mistake == mistake


@pytest.mark.parametrize("seed", [None, 0, 1, 2**100 + 7])
def test_check_accepts_alternative_answers_with_any_seed(main_source, load_answer, seed):
    key = AnswerKey(KEY_DIRECTORY, main_source, seed or 0)
    for name in main_source.solutions:
        reference = key.sample_exercise(name, hidden=seed is not None).reference
        function = load_answer(name, IMPORTS + get_alternative_answer(name))
        result = evaluate_observation(reference, observe_function(function, reference.cases))
        assert (result.status, result.variant) == ("right", None), name


def test_extra_reference_has_new_cases_and_all_variants(
    main_source, key, load_answer, reference_context
):
    for name in "agd", "adam", "count_bumps", "leader":
        reference = load_public_reference(name)
        extra = reference.extra_reference
        assert len(extra.cases) == extra.ordinary_case_count == reference.ordinary_case_count
        assert extra.cases != reference.cases[: reference.ordinary_case_count]
        for kind, _, code in key.list_examples(name):
            if kind == "variant":
                function = load_answer(name, code)
                results = [
                    evaluate_observation(candidate, run_cases(function, candidate.cases))
                    for candidate in (reference, extra)
                ]
                assert results[0].variant == results[1].variant is not None
        assert evaluate_observation(
            extra, run_cases(main_source.solutions[name], extra.cases)
        ).is_right


def test_check_accepts_every_solution(main_source, check_answer):
    for name in main_source.solutions:
        for result in check_answer(name, main_source.exercises[name].solution):
            assert (result.status, result.variant) == ("right", None), name


def test_check_identifies_every_key_entry(main_source, key, load_answer, reference_context):
    for name in main_source.solutions:
        reference = load_public_reference(name)
        for kind, label, code in key.list_examples(name):
            function = load_answer(name, code)
            public_result = evaluate_observation(reference, run_cases(function, reference.cases))
            hidden_result = key.evaluate_observation(
                name, run_cases(function, key.get_hidden_cases(name))
            )
            assert (hidden_result.status == "right") == (kind == "variant"), (name, label)
            assert (public_result.status == "right") == (kind == "variant"), (name, label)
            if kind == "mistake":
                assert public_result.mistake == hidden_result.mistake == label, (name, label)


def test_every_shared_entry_applies_to_an_exercise(main_source, key):
    exercises = [key.sample_exercise(name, hidden=False) for name in main_source.solutions]
    applicable = {
        entry
        for exercise in exercises
        for entry in validate_mutations(exercise, exercise.key.mutations)
    }
    assert applicable == {entry for exercise in exercises for entry in exercise.key.mutations}


def test_validate_distinguishes_entries_with_another_seed(main_source):
    key = AnswerKey(KEY_DIRECTORY, main_source, 3)
    for name in main_source.solutions:
        exercise = key.sample_exercise(name, hidden=True)
        local_entries = [entry for entry in exercise.key.mutations if not entry.is_shared]
        assert list(validate_mutations(exercise, local_entries)) == local_entries


def _run_on_random_inputs(name, function, seed):
    inputs = sample_inputs(name, seed)
    with np.errstate(all="ignore"):
        result = function(
            *(inputs[parameter] for parameter in inspect.signature(function).parameters)
        )
        if inspect.isgenerator(result):
            return [np.copy(value) for value in islice(result, 40)]
    return result


def _is_equivalent(name, mutant, original):
    """Compare `mutant` with `original` on random inputs, without using the answer key."""
    for seed in range(6 if inspect.isgeneratorfunction(original) else 60):
        expected = _run_on_random_inputs(name, original, seed)
        actual = try_call(partial(_run_on_random_inputs, name, mutant, seed), 1)
        if isinstance(actual, ExecutionFailure) or np.shape(actual) != np.shape(expected):
            return False
        if not (
            actual == expected
            if isinstance(expected, str)
            else np.allclose(actual, expected, 1e-5, 1e-8)
        ):
            return False
    return True


def _is_accepted(reference, function):
    """Return whether `function` passes the check against `reference`.

    The first case runs separately, since most mutants fail it. The timeout stops infinite loops.
    """
    for cases in reference.cases[:1], reference.cases:
        observation = try_call(partial(run_cases, function, cases), 0.1)
        if isinstance(observation, ExecutionFailure) or observation["failure"]:
            return False
        if not reference.find_match(parse_observation(observation, cases).runs):
            return False
    return evaluate_observation(reference, observation).is_right


@pytest.mark.parametrize("style", ["solution", pytest.param("another", marks=pytest.mark.long)])
def test_check_rejects_non_equivalent_mutants(main_source, key, load_answer, style):
    survivors, rejected_count = [], 0
    for name in main_source.solutions:
        cell = (
            main_source.exercises[name].solution
            if style == "solution"
            else get_alternative_answer(name)
        )
        original = load_answer(name, IMPORTS + cell)
        references = [
            key.sample_exercise(name, hidden=hidden).reference for hidden in (False, True)
        ]
        for code in generate_mutants(cell):
            mutant = load_answer(name, IMPORTS + code)
            accepting_references = [
                reference for reference in references if _is_accepted(reference, mutant)
            ]
            if not accepting_references:
                rejected_count += 1
            elif variant := evaluate_observation(
                accepting_references[0], run_cases(mutant, accepting_references[0].cases)
            ).variant:
                assert (name, variant) == ("adamax", "no-epsilon"), code
            elif len(accepting_references) < 2 or not _is_equivalent(name, mutant, original):
                survivors.append(code)
    assert not survivors, "\n".join(survivors)
    assert rejected_count > 2000


def test_hidden_inputs_differ_from_public_inputs(main_source, key):
    for name in "sigmoid", "logistic_hessian", "gd", "sag", "average", "convex_momenta":
        replayed = run_cases(
            main_source.solutions[name], key.sample_exercise(name, hidden=False).cases
        )
        assert key.evaluate_observation(name, replayed).status != "right"
    sizes = [
        {
            len(case["arguments"][1]["array"])
            for case in key.sample_exercise("gd", hidden=hidden).cases
        }
        for hidden in (False, True)
    ]
    assert len(sizes[0]) == len(sizes[1]) == 2 and not sizes[0] & sizes[1]


def test_reference_data_contains_no_solution_code(main_source, key, reference_directory):
    for name in main_source.solutions:
        text = (reference_directory / f"checks/{name}.json").read_text()
        solution = key.sample_exercise(name, hidden=False).solution
        lines = [line.strip() for line in solution.body.splitlines()]
        assert not [line for line in lines if len(line) > 14 and line in text], name
        assert len(text) < 30_000, name


def test_evaluate_observation_is_thread_safe(main_source):
    key = AnswerKey(KEY_DIRECTORY, main_source, 5)
    names = ["sigmoid", "gd", "cgd"] * 4
    observations = [
        run_cases(main_source.solutions[name], key.get_hidden_cases(name)) for name in names
    ]
    shared_key = AnswerKey(KEY_DIRECTORY, main_source, 5)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(shared_key.evaluate_observation, names, observations))
    assert {result.status for result in results} == {"right"}
    assert "mistakes" not in vars(shared_key.sample_exercise("gd", hidden=True))


def test_check_is_independent_of_blas_thread_count(main_source, key, reference_directory):
    answers = [
        (name, main_source.exercises[name].solution, None)
        for name in ("condition_number", "gradient_error")
    ]
    for name in "logistic_hessian", "linear_rate", "adam":
        answers += [(name, main_source.exercises[name].solution, None)]
        answers += [
            (name, c, label) for kind, label, c in key.list_examples(name) if kind == "mistake"
        ]
    program = """
import json, sys
from itertools import count
from pathlib import Path
import numpy as np
from scipy.linalg import toeplitz
from scipy.optimize import check_grad
from scipy.special import expit
from gdlab_runtime import context
from gdlab_runtime.reference_data import ReferenceData
from gdlab_runtime.checks.public_checks import load_public_reference, run_check
for name, code, mistake in json.load(sys.stdin):
    exec(code)
    with context.use_context(context.RuntimeContext(ReferenceData(Path(sys.argv[1])))):
        result = run_check(globals()[name], load_public_reference(name))[0]
    assert (result.status == "right", result.mistake) == (mistake is None, mistake), code
"""
    threads = {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "4"}
    command = [sys.executable, "-c", program, reference_directory]
    subprocess.run(
        command, input=json.dumps(answers), text=True, env=os.environ | threads, check=True
    )
