"""Tests of `load_dataset`, `load_csv` and `standardise`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gdlab_helpers import datasets, load_csv, load_dataset, standardise
from gdlab_runtime.decoding import decode_text
from gdlab_runtime.exceptions import LabError

STANDARD_CSV = "age,dose,outcome\n30,1.5,no\n41,2.25,yes\n52,0.5,no\n"
EUROPEAN_CSV = STANDARD_CSV.replace(",", ";").replace(".", ",")
FRENCH_CSV = EUROPEAN_CSV.replace("age", "âge").replace("outcome", "guéri")


def insert_first_column(*cells):
    return "".join(f"{cell},{row}\n" for cell, row in zip(cells, STANDARD_CSV.split(), strict=True))


@pytest.fixture
def csv_loader(tmp_path):
    def load_text(text, kind="logistic", file_encoding="utf-8", target="outcome", **options):
        (tmp_path / "data.csv").write_bytes(text.encode(file_encoding))
        return load_csv(tmp_path / "data.csv", target, kind, **options)

    return load_text


def test_load_dataset_returns_complete_unscaled_data():
    X, y = load_dataset("diabetes")
    assert X.shape == (442, 10) and X[0, :3].tolist() == [59, 2, 32.1] and y[0] == 151
    X, y = load_dataset("breast_cancer")
    assert X.shape == (569, 30) and X[0, 3] == 1001
    assert [np.sum(y == 1), np.sum(y == -1)] == [212, 357]
    X, y = load_dataset("digits")
    assert X.shape == (1797, 64) and X[0, :5].tolist() == [0, 0, 5, 13, 9] and X.max() == 16
    assert np.bincount(y.astype(int)).tolist() == [178, 182, 177, 183, 181, 182, 181, 179, 174, 180]


@pytest.mark.parametrize(
    "text, options",
    [
        (STANDARD_CSV, {}),
        ("\ufeff" + STANDARD_CSV.replace("\n", "\r\n"), {}),
        (STANDARD_CSV.replace(",", "\t"), {}),
        (STANDARD_CSV.replace(",", ", "), {}),
        (STANDARD_CSV.replace("\n", ",\n") + ",,,\n\n", {}),
        (STANDARD_CSV.replace("outcome", " OUTCOME ").replace("0.5,no", "0.5,No "), {}),
        (STANDARD_CSV.replace("no", "0").replace("yes", "1"), {}),
        (STANDARD_CSV.replace("no", "9").replace("yes", "10"), {}),
        (STANDARD_CSV.replace("no", "NA").replace("yes", "None"), {}),
        (STANDARD_CSV.replace("no", "FALSE").replace("yes", "TRUE"), {}),
        (STANDARD_CSV.replace("\n", "\r"), {}),
        (STANDARD_CSV.replace(",", " "), {}),
        (
            STANDARD_CSV.replace("1.5", '"1,5"').replace("2.25", '"2,25"').replace("0.5", '"0,5"'),
            {},
        ),
        (EUROPEAN_CSV, {}),
        (EUROPEAN_CSV.replace(";", "\t"), {}),
        (EUROPEAN_CSV.replace("dose", "dose, mg").replace("\n", "\n;;\n\n"), {}),
        ("sep=;\n" + EUROPEAN_CSV, {}),
        ("The outcome of a trial, by age and dose\n\n" + STANDARD_CSV, {}),
        ('"A title\non two lines";;\nTarget;outcome;\n;;\n' + EUROPEAN_CSV, {}),
        *(
            (FRENCH_CSV, {"file_encoding": name, "target": "guéri"})
            for name in ("utf-8", "utf-16", "cp1252")
        ),
        (STANDARD_CSV.replace("age", "возраст"), {"file_encoding": "cp1251"}),
        (FRENCH_CSV, {"file_encoding": "mac_roman", "encoding": "mac_roman", "target": "guéri"}),
        ("\ufeff" + STANDARD_CSV, {"encoding": "utf-8-sig"}),
        (STANDARD_CSV, {"file_encoding": "utf-16", "encoding": "utf-16"}),
        (EUROPEAN_CSV, {"decimal": ",", "sep": ";"}),
        (STANDARD_CSV.partition("\n")[2], {"names": ["age", "dose", "outcome"]}),
        (insert_first_column("", 0, 1, 2), {"index_col": 0}),
        (insert_first_column("town", "Rome", "", "Oslo"), {"drop": ["Town"]}),
        (insert_first_column("town", "Rome", "", "Oslo"), {"usecols": ["age", "dose", "outcome"]}),
        ("My trial\n" + STANDARD_CSV, {"skiprows": 1}),
    ],
)
def test_load_csv_parses_dialects_and_encodings(csv_loader, capsys, text, options):
    X, y = csv_loader(text, **options)
    assert not capsys.readouterr().out
    assert X.tolist() == [[30, 1.5], [41, 2.25], [52, 0.5]] and y.tolist() == [-1, 1, -1]


@pytest.mark.parametrize(
    ("encoding", "target", "negative_label", "positive_label"),
    [
        *((encoding, "prix €", "é", "ü") for encoding in ("utf-8", "utf-16", "cp1252")),
        *((encoding, "ok", "✓", "✗") for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        ("utf-8", "prix €", "no", "yes"),
        ("utf-8", "°C", "±", "µ"),
        ("utf-8", "結果", "否", "是"),
    ],
)
def test_load_csv_decodes_symbols(csv_loader, encoding, target, negative_label, positive_label):
    text = f"x,{target}\n1.5,{negative_label}\n2.5,{positive_label}\n4,{negative_label}\n"
    assert csv_loader(text, file_encoding=encoding, target=target)[1].tolist() == [-1, 1, -1]


@given(st.text().filter(lambda text: not text.startswith("\ufeff")))
def test_decode_text_reads_valid_utf8_as_utf8(text):
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize(
    "text, expected_message",
    [
        (STANDARD_CSV.replace("41", "old"), "'age' must hold numbers, but data row 2 has 'old'"),
        (STANDARD_CSV.replace("41", "inf"), "'age' must hold numbers"),
        (STANDARD_CSV.replace("2.25", ""), "'dose' has 1 gap.*row 2"),
        (STANDARD_CSV.replace("yes", " "), "'outcome' has 1 gap"),
        (STANDARD_CSV.replace("0.5,no", "0.5,maybe"), "two labels.*maybe, no, yes"),
        (STANDARD_CSV.replace("yes", "no"), "two labels"),
        (STANDARD_CSV.replace("outcome", "result"), "'age', 'dose', 'result'"),
        ("Title\n" + EUROPEAN_CSV.replace("outcome", "result"), "'age', 'dose', 'result'"),
        (STANDARD_CSV.replace("dose", "outcome"), "One column must be called"),
        (
            STANDARD_CSV.replace("2.25", "NA").replace("0.5", "NA"),
            "'dose' must hold.*row 2 has 'NA'",
        ),
        (EUROPEAN_CSV.replace("2,25", "2.25"), "row 2 has '2.25'.*same decimal mark"),
        ("pay;outcome\n1,250;no\n980;yes\n", "row 1 has '1,250', which reads two ways"),
        ("pay;outcome\n1.250;no\n980;yes\n", "row 1 has '1.250', which reads two ways"),
        (insert_first_column("", 0.5, 1.5, 1.5), "no name"),
        (insert_first_column("id", 1, 2, "Total"), "'Total', is a summary, not a sample"),
        (STANDARD_CSV.replace("age,", ""), "longer than its line of names"),
        ("PK\3\4\0\0", "cannot be read as text"),
        ("age,outcome\n", "at least 2 rows"),
        ("", "not a table"),
    ],
)
def test_load_csv_reports_cause_of_invalid_file(csv_loader, text, expected_message):
    with pytest.raises(LabError, match=expected_message):
        csv_loader(text)


@pytest.mark.parametrize(
    "text, options, expected_value",
    [
        ("pay;dose;outcome\n1.250;0,5;no\n980;1;yes\n", {}, 1250),
        ("pay;dose;outcome\n1,250;0,5;no\n980;1;yes\n", {}, 1.25),
        ('pay,dose,outcome\n"1,250",0.5,no\n980,1,yes\n', {}, 1250),
        ("pay;outcome\n−1\u202f250,5;no\n980;yes\n", {}, -1250.5),
        ("pay,outcome\n1.250,no\n980,yes\n", {}, 1.25),
        ("pay;outcome\n1,250;no\n980;yes\n", {"decimal": ","}, 1.25),
        ("pay;outcome\n1,250;no\n980;yes\n", {"thousands": ","}, 1250),
    ],
)
def test_load_csv_disambiguates_thousands_and_decimal_separators(
    csv_loader, text, options, expected_value
):
    assert csv_loader(text, **options)[0][:, 0].tolist() == [expected_value, 980]


@pytest.mark.parametrize("name", ["id", "Patient ID", "PassengerId", "id_number", "No.", ""])
@pytest.mark.parametrize("ids", [(842, 17, 903), ("P1", "P2", "P3")])
def test_load_csv_drops_id_column_and_prints_notice(csv_loader, capsys, name, ids):
    assert (
        csv_loader(insert_first_column(name, *ids))[0].tolist()
        == csv_loader(STANDARD_CSV)[0].tolist()
    )
    assert "looks like an id" in capsys.readouterr().out


def test_load_csv_retains_columns_that_are_not_ids(csv_loader, capsys):
    for name, *cells in ("acid", 3, 9, 1), ("NO", 0.1, 0.4, 0.2), ("number", 2, 2, 5):
        assert csv_loader(insert_first_column(name, *cells))[0][:, 0].tolist() == cells
    assert csv_loader(insert_first_column("id", 7, 3, 9), usecols=["id", "outcome"])[
        0
    ].tolist() == [
        [7],
        [3],
        [9],
    ]
    assert not capsys.readouterr().out
    X, _ = csv_loader("patient,outcome\n101,no\n102,yes\n103,no\n105,no\n")
    assert X[:, 0].tolist() == [101, 102, 103, 105]
    assert "drop=['patient']" in capsys.readouterr().out


def test_load_csv_encodes_categories_as_its_error_suggests(csv_loader, capsys):
    text = insert_first_column("town", "Rome", "None", "Oslo")
    with pytest.raises(LabError, match=r"`categories=\['town'\]`.*`drop=\['town'\]`"):
        csv_loader(text)
    X, _ = csv_loader(text, categories=["town"])
    assert X.tolist() == [[0, 1, 30, 1.5], [0, 0, 41, 2.25], [1, 0, 52, 0.5]]
    assert "['oslo', 'rome']. For 'none', all are 0" in capsys.readouterr().out


def test_load_csv_rejects_non_numeric_regression_target(csv_loader):
    assert csv_loader("a,outcome\n1,2.5\n2,3\n", "linear")[1].tolist() == [2.5, 3]
    with pytest.raises(LabError, match="'outcome' must hold numbers"):
        csv_loader(STANDARD_CSV, "linear")


def test_load_csv_rejects_missing_or_oversized_file(csv_loader, tmp_path, monkeypatch):
    with pytest.raises(LabError, match="no file"):
        load_csv(tmp_path / "absent.csv", "outcome", "linear")
    monkeypatch.setattr(datasets, "MAX_FEATURES", 1)
    with pytest.raises(LabError, match="1 to 1 features"):
        csv_loader(STANDARD_CSV)
    monkeypatch.setattr(datasets, "MAX_MEGABYTES", 1e-5)
    with pytest.raises(LabError, match="sample of its rows"):
        csv_loader(STANDARD_CSV)


def test_standardise_maps_constant_column_to_zero():
    scaled = standardise([[0.1, 5], [0.1, 7], [0.1, 12]])
    assert scaled.mean(axis=0) == approx([0, 0]) and scaled.std(axis=0) == approx([0, 1])


def test_load_csv_accepts_column_name_with_pandas_duplicate_suffix(tmp_path):
    (tmp_path / "survey.csv").write_text("Q1,Q1.1\n1,5\n2,3\n4,9\n")
    X, y = load_csv(tmp_path / "survey.csv", "Q1", "linear")
    assert (X.ravel().tolist(), y.tolist()) == ([5, 3, 9], [1, 2, 4])
