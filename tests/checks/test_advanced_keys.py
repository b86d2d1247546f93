"""Tests the answer keys of notebooks 7 to 9 on independently written answers."""

import re
import tomllib
from pathlib import Path

import pytest
from conftest import ROOT

from gdlab.answer_key import AnswerKey
from gdlab_runtime.checks import evaluate_observation, observe_function

ANSWERS = tomllib.loads(Path(__file__).with_name("advanced_answers.toml").read_text("utf-8"))


@pytest.mark.parametrize(("hidden", "seed"), [(False, 0), (True, 1), (True, 2)])
def test_evaluate_observation_returns_expected_diagnosis(advanced_source, hidden, seed):
    key = AnswerKey(ROOT / "answer_key", advanced_source, seed)
    namespaces = {
        name: notebook.build_namespace() for name, notebook in advanced_source.notebooks.items()
    }
    for answer in ANSWERS["answer"]:
        code, mistake = answer["code"], answer.get("mistake")
        name = re.match(r"def (\w+)", code)[1]
        namespace = dict(namespaces[advanced_source.exercises[name].notebook_name])
        exec(code, namespace)
        reference = key.sample_exercise(name, hidden=hidden).reference
        result = evaluate_observation(reference, observe_function(namespace[name], reference.cases))
        assert (result.is_right, result.mistake) == (mistake is None, mistake), code
