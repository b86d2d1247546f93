"""Tests of marking guide parsing and of answer similarity."""

import pytest

from gdlab.marking.guides import parse_guide
from gdlab.marking.similarity import compare_answers, normalize_text


def test_parse_guide_items_sum_to_exercise_points(main_source):
    for exercise in main_source.exercises.values():
        if exercise.is_written:
            items, _ = parse_guide(exercise.marking_guide, exercise.points)
            assert sum(item.points for item in items) == exercise.points, exercise.name


@pytest.mark.parametrize(
    "guide, items, remarks",
    [
        ("0.5: c = 1/4; z = 0.\n0,5: why", [("c = 1/4; z = 0.", 0.5), ("why", 0.5)], ""),
        ("- **1 pt** the rate\n* (½) the sign", [("the rate", 1), ("the sign", 0.5)], ""),
        ("1. the rate [1.5]\n2. the sign: 1/2 point", [("the rate", 1.5), ("the sign", 0.5)], ""),
        ("1 for the rate; 1 for the sign", [("the rate", 1), ("the sign", 1)], ""),
        ("-0.5 if the sign is wrong", [("if the sign is wrong", -0.5)], ""),
        ("Deduct 1 point for no plot", [("Deduct 1 point for no plot", -1)], ""),
        ("2: the rate,\n   with a reason\nBe kind.", [("the rate, with a reason", 2)], "Be kind."),
        ("Look for:\n- the rate\n- the sign", [("the rate", 1), ("the sign", 1)], "Look for:"),
        ("0.9 is too much momentum.", [], "0.9 is too much momentum."),
        ("It fits 50 points: accept that.", [], "It fits 50 points: accept that."),
        ("The slope is f(1)", [], "The slope is f(1)"),
        ("", [], ""),
    ],
)
def test_parse_guide_extracts_items_and_remarks(guide, items, remarks):
    actual_items, actual_remarks = parse_guide(guide, max_points=2)
    assert ([(item.text, item.points) for item in actual_items], actual_remarks) == (items, remarks)


def test_normalize_text_ignores_only_case_and_whitespace():
    assert normalize_text("The  rate is\n1 / k.") == normalize_text("the rate is 1/k .")
    assert len({normalize_text(text) for text in ("1 2", "12", "1.2", "-1 2")}) == 4


def test_compare_answers_sorts_by_similarity_and_detects_near_duplicates():
    model_answer = (
        "correlation spreads the eigenvalues of the covariance and so the condition number grows"
    )
    noise = "noise in the targets makes every gradient jump about and so slows the whole descent"
    texts = (
        model_answer + " a lot",
        noise,
        "the eigenvalues spread",
        noise + " down",
        "noise in targets",
    )
    similarities = compare_answers(texts, model_answer)
    indices = [similarities[text].sort_index for text in texts]
    assert abs(indices[0] - indices[2]) == abs(indices[1] - indices[3]) == 1
    assert [text for text in texts if similarities[text].is_near_model] == [texts[0]]
    assert [text for text in texts if similarities[text].is_near_classmate] == [texts[1], texts[3]]
