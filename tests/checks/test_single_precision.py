"""A float32 answer gets the same status as its float64 version, on all inputs."""

import re

import pytest
from conftest import ROOT
from experiments import SLOW_SEEDS

from gdlab.answer_key import AnswerKey
from gdlab_runtime.checks import evaluate_observation, observe_function


def convert_to_float32(code):
    code = re.sub(r"(?m)^(\s+(?:w|w_new|m|v|g|margins)) = ([^=\n]*)$", r"\1 = np.float32(\2)", code)
    return re.sub(r"(?m)^(\s+(?:return|yield)) (?!from)([^\"\n]*)$", r"\1 np.float32(\2)", code)


@pytest.mark.parametrize("seed", SLOW_SEEDS)
def test_float32_rounding_does_not_change_status(main_source, seed):
    key = AnswerKey(ROOT / "answer_key", main_source, seed)
    for name in "sigmoid", "logistic_grad", "gd", "agd", "saga", "svrg", "rmsprop", "adamax":
        reference = key.sample_exercise(name, hidden=seed > 0).reference
        wrong_answers = [code for kind, _, code in key.list_examples(name) if kind == "mistake"]
        for code in main_source.exercises[name].solution, *wrong_answers:
            namespace = main_source.notebooks[
                main_source.exercises[name].notebook_name
            ].build_namespace()
            exec(convert_to_float32(code), namespace)
            result = evaluate_observation(
                reference, observe_function(namespace[name], reference.cases)
            )
            assert result.is_right == (code not in wrong_answers), code
