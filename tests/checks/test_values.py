"""Tests exercises that return values other than one array, with minimal key files."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gdlab.exceptions import CourseError
from gdlab_runtime.checks import ExerciseReference, evaluate_observation, observe_function
from gdlab_runtime.checks.comparison import Tolerance
from gdlab_runtime.checks.printing import format_result
from gdlab_runtime.checks.serialization import serialize_value
from gdlab_runtime.checks.values import parse_value

pytest_plugins = ["check_fixtures"]

NUMBERS = 'inputs = "x = rng.permutation(size(5)).tolist()"\n'
WORDS = "inputs = \"x = rng.permutation(['Ada', 'b c', 'Dee', 'e-f', 'gh']).tolist()\"\n"


@pytest.fixture
def release_exercise(make_key, tmp_path):
    """A function that releases `f(x)`, and returns a function that checks an answer's body."""

    def release(solution, text):
        key = make_key(f"def f(x):\n    import pandas as pd\n    return {solution}", text)
        key.write_reference_data(tmp_path)
        reference_data = json.loads((tmp_path / "checks/f.json").read_text())
        reference = ExerciseReference.from_json(reference_data, list, dict)

        def check_body(body):
            function = eval(f"lambda x: {body}", {"np": np, "pd": pd})
            public_result = evaluate_observation(
                reference, observe_function(function, reference.cases)
            )
            hidden = json.loads(json.dumps(observe_function(function, key.get_hidden_cases("f"))))
            assert key.evaluate_observation("f", hidden).status == public_result.status, body
            return public_result

        return check_body

    return release


@pytest.mark.parametrize(
    ("text", "solution", "right", "wrong"),
    [
        (
            NUMBERS,
            "np.outer(x, x) / 7, np.array(x), 1 / 3",
            "[np.outer(x, x) * (1 / 7), x, 1 - 2 / 3]",
            ["(np.outer(x, x) / 7, x, 0.333)", "(x, np.outer(x, x) / 7, 1 / 3)"],
        ),
        (
            NUMBERS,
            "{'mean': np.mean(x) / 3, 'first': x[:2]}",
            "dict(first=tuple(x[:2]), mean=sum(x) / len(x) / 3)",
            ["{'Mean': np.mean(x) / 3, 'first': x[:2]}", "{'mean': 0, 'first': x[:2]}"],
        ),
        (NUMBERS, "set(x[:3])", "frozenset(x[2::-1])", ["x[:3]", "set(x[:2])"]),
        (NUMBERS, "dict(enumerate(x))", "dict([*enumerate(x)][::-1])", ["dict(zip(x, x))"]),
        (NUMBERS, "[x[:k] for k in range(3)]", "[[], x[:1], x[:2]]", ["[x[:1], [], x[:2]]"]),
        (NUMBERS, "[None, x[0] > 99]", "(None, False)", ["[0, False]", "[None, True]"]),
        (NUMBERS, "10**11 + x[0]", "1e11 + x[0]", ["10**11 + x[0] + 1"]),
        (
            WORDS,
            "[word.upper() for word in x]",
            "np.char.upper(x)",
            ["x", "[','.join(x).upper()]", "[word.upper().replace(' ', '') for word in x]"],
        ),
        (WORDS, "' '.join(x) * 9", "9 * ' '.join(x)", ["''.join(x) * 9", "' '.join(x) * 8"]),
        (WORDS, "[(w, len(w)) for w in x]", "[[w, 1.0 * len(w)] for w in x]", ["x"]),
        (
            'inputs = "x = draw"',
            "['A', 'A-'][x]",
            "'A' + '-' * x",
            ["'A'"],
        ),
        (
            'draws = 4\ninputs = "x = {1, 2} if draw % 2 else set()"',
            "max(x) if x else None",
            "max(x, default=None)",
            ["max(x, default=0)", "None", "x.pop() and x.pop() if x else None"],
        ),
    ],
)
def test_check_compares_builtin_containers(release_exercise, text, solution, right, wrong):
    check_body = release_exercise(solution, text)
    assert check_body(right).is_right
    for body in wrong:
        assert check_body(body).status == "wrong", body


def test_detail_formats_values_in_python_syntax(release_exercise):
    check_body = release_exercise(
        "{'long': len(x) > 1, 'rest': x[1:]}", "inputs = \"x = ('a', None)\""
    )
    assert check_body("[1.5]").message == (
        "It gives a list, a tuple or an array where the check expects a dictionary."
    )
    assert check_body("{'long': False}").detail.splitlines() == [
        "f(x=('a', None))",
        "  expected {'long': True, 'rest': [None]}",
        "  obtained {'long': False}",
        "  the key 'rest' is missing",
    ]


def test_message_does_not_call_one_element_list_a_number(release_exercise):
    message = release_exercise("x[:1]", NUMBERS)("x[:2]").message
    assert message == "It gives a list or a 1-D array where the check expects one of another size."


def test_check_allows_modification_only_with_may_change(release_exercise):
    assert release_exercise("max(x)", NUMBERS)("x.sort() or x[-1]").mistake == "changes-x"
    assert release_exercise("max(x)", NUMBERS + 'may_change = ["x"]')("x.sort() or x[-1]").is_right
    with pytest.raises(CourseError, match="`may_change` lists `y`"):
        release_exercise("max(x)", NUMBERS + 'may_change = ["y"]')


def test_choice_entry_controls_string_normalization(release_exercise):
    assert release_exercise("'Big' if x else 'small'", NUMBERS)("'big'").is_right
    assert not release_exercise("'Big' if x else 'small'", NUMBERS + "choice = false")(
        "'big'"
    ).is_right
    assert release_exercise("x[0]", WORDS + "choice = true")("x[0].upper()").is_right


KEYS = st.integers(2, 9) | st.text(max_size=3)
BUILTIN_VALUES = st.recursive(
    st.none() | KEYS | st.frozensets(KEYS, max_size=3),
    lambda inner: (
        st.lists(inner, min_size=2, max_size=3) | st.dictionaries(KEYS, inner, max_size=3)
    ),
    max_leaves=6,
)


@given(first=BUILTIN_VALUES, second=BUILTIN_VALUES)
def test_is_same_value_agrees_with_python_equality(first, second):
    for other in first, second:
        data = json.loads(json.dumps([serialize_value(first), serialize_value(other)]))
        values = [parse_value(item, is_choice=False) for item in data]
        assert Tolerance(1e-6, 1e-9).is_same_value(*values) == (first == other)
        assert (format_result(data[0], 5) == format_result(data[1], 5)) == (first == other)


def test_check_reports_self_referential_list_as_wrong_type(release_exercise):
    assert (
        release_exercise("x", NUMBERS)("(lambda y: y.append(y) or y)(['a'])").mistake
        == "wrong-type"
    )


def test_detail_names_missing_and_extra_keys(release_exercise):
    result = release_exercise("{'first': x[0], 'last': x[-1]}", NUMBERS)(
        "{'first': x[0], 'end': x[-1]}"
    )
    assert "the key 'last' is missing\n  the key 'end' is not expected" in result.detail


def test_detail_shows_formula_of_callable_argument(release_exercise):
    result = release_exercise("x(1.5)", "inputs = \"x = formula('lambda t: a * t', a=size(2))\"")(
        "x(2)"
    )
    assert result.detail.startswith("f(x=(lambda t: a * t, with a=")


def test_check_rejects_list_with_two_self_references(release_exercise):
    result = release_exercise("x[::-1]", NUMBERS)("(y := [], y.append(y), y.append(y))[0]")
    assert result.status == "wrong"


def test_empty_matrix_argument_preserves_column_count(release_exercise):
    check_body = release_exercise("x.sum(axis=0) + 1", 'inputs = "x = np.empty((0, 3))"')
    assert check_body("[1, 1, 1]").is_right and check_body("np.ones(x.shape[1])").is_right


FRAME = "pd.DataFrame({'method': ['gd', 'agd'], 'rate': x[:2]})"


@pytest.mark.parametrize(
    ("solution", "right", "wrong"),
    [
        (
            FRAME,
            "pd.DataFrame([('gd', 1.0 * x[0]), ('agd', x[1])], [0, 1], ['method', 'rate'])",
            [
                "['method', 'rate']",
                f"{FRAME}.assign(rate=-1)",
                f"{FRAME}.assign(method='gd')",
                f"{FRAME}.rename(columns=str.upper)",
                f"{FRAME}.set_axis([1, 0])",
                f"{FRAME}.to_numpy()",
            ],
        ),
        (
            "pd.DataFrame([x[:2]], columns=['a', 'b']) / 3",
            "pd.DataFrame({'a': [x[0] / 3], 'b': [x[1] / 3]})",
            ["pd.DataFrame([x[:2]], columns=['b', 'a']) / 3", "np.array([x[:2]]) / 3"],
        ),
        (
            "pd.Series(x[:2], ['a', 'b'])",
            "pd.Series({'a': x[0], 'b': x[1]}, name='any')",
            ["pd.Series(x[:2], ['b', 'a'])", "pd.Series(x[:2])", "x[:2]"],
        ),
        (
            "pd.Series(sorted(x))",
            "pd.Series(x).sort_values(ignore_index=True)",
            ["pd.Series(x).sort_values()"],
        ),
        (
            "[pd.Series(x[:2], pd.date_range('2020-01-01', periods=2))]",
            "(pd.Series(x[:2], pd.to_datetime(['2020-01-01', '2020-01-02'])),)",
            ["[pd.Series(x[:2], pd.date_range('2021-01-01', periods=2))]", "[x[:2]]"],
        ),
        (
            f"{FRAME}.set_index(['method', 'rate']).assign(one=1)",
            f"{FRAME}.assign(one=True).set_index(['method', 'rate'])",
            [f"{FRAME}.set_index(['rate', 'method']).assign(one=1)"],
        ),
        ("['method', 'rate', x[0]]", "pd.Series(['method', 'rate', x[0]])", []),
        ("['method', 'rate'][: len(x)]", f"{FRAME}.columns", [FRAME]),
        ("np.cumsum(x)", "pd.Series(x, x).cumsum()", ["np.ma.masked_greater(np.cumsum(x), 3)"]),
    ],
)
def test_pandas_results_are_compared_with_their_labels(release_exercise, solution, right, wrong):
    check_body = release_exercise(solution, NUMBERS)
    assert check_body(right).is_right
    for body in wrong:
        assert check_body(body).status == "wrong", body


def test_detail_shows_data_frame_labels(release_exercise):
    check_body = release_exercise(FRAME, 'inputs = "x = [3, 4]"')
    assert "where the check expects a pandas DataFrame" in check_body("x").message
    assert check_body(f"{FRAME}.set_axis(['a', 'b'])").detail.splitlines()[1:] == [
        "  expected DataFrame([['gd', 3], ['agd', 4]], columns=['method', 'rate'])",
        "  obtained DataFrame([['gd', 3], ['agd', 4]], index=['a', 'b'], "
        "columns=['method', 'rate'])",
    ]


@pytest.mark.parametrize(
    "solution",
    [
        "np.ma.masked_greater(x, 3)",
        "[np.ma.masked_greater(x, 3)]",
        "pd.Series(pd.to_datetime(x))",
        "type('WithUnit', (), {'__float__': lambda self: 1.5 * x[0], 'unit': 'm'})()",
        "type('Labelled', (), {'__array__': lambda self, *a, **k: np.array(x)})()",
        "type('Graph', (), dict(__iter__=x.__iter__, __len__=x.__len__, __contains__=id))()",
    ],
)
def test_release_rejects_unsupported_result_type(release_exercise, solution):
    with pytest.raises(CourseError, match="cannot compare any other type"):
        release_exercise(solution, NUMBERS)
