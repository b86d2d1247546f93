import pytest
from platforms import (
    format_csv,
    insert_column,
    make_canvas_gradebook_rows,
    make_worksheet_rows,
    simulate_canvas_import,
    simulate_moodle_import,
)

from gdlab.exceptions import CourseError
from gdlab.lms import canvas, csv_files, moodle

PEOPLE = {
    "7": ("Zoë O'Brien", "", "Old"),
    "8": ("=1+1", "9,50", "Two\nlines"),
    "9": ("Doe, J", "3", ""),
}
STORED = {"7": [None, "New"], "8": [11, "Two\nlines"], "9": [3, "Kept"]}
FRACTIONS = {"7": 1 / 3, "8": None}
ENCODERS = {
    "plain": lambda rows: format_csv(rows).encode(),
    "BOM and semicolons": lambda rows: format_csv(rows, ";").encode("utf-8-sig"),
    "Windows": lambda rows: format_csv(rows, ";").encode("cp1252"),
    "Unicode text": lambda rows: format_csv(rows, "\t").encode("utf-16"),
    "old Mac": lambda rows: format_csv(rows).replace("\r\n", "\r").encode(),
    "sep line": lambda rows: b"sep=;\n" + format_csv(rows, ";").encode(),
    "titled": lambda rows: format_csv([["Lab 1", "", ""], [], *rows, [""] * 10]).encode(),
    "empty columns": lambda rows: format_csv([["", *row, ""] for row in rows]).encode(),
}


@pytest.fixture
def write_roster(tmp_path):
    def write_rows(rows, dialect="plain"):
        (tmp_path / "roster.csv").write_bytes(ENCODERS[dialect](rows))
        return tmp_path / "roster.csv"

    return write_rows


def encode_grade_file(file):
    return csv_files.encode_csv(file.rows, "utf-8")


@pytest.mark.parametrize("dialect", ENCODERS)
@pytest.mark.parametrize(("language", "maximum"), [("en", "20.00"), ("de", "20,00"), ("it", "20")])
def test_fill_worksheet_changes_only_exported_grades(write_roster, dialect, language, maximum):
    file = moodle.fill_worksheet(
        write_roster(make_worksheet_rows(PEOPLE, language, maximum), dialect), FRACTIONS, {}
    )
    assert simulate_moodle_import(encode_grade_file(file), STORED, language) == STORED | {
        "7": [6.67, "New"]
    }
    assert file.absent == ["Doe, J (9)"]
    assert "Zoë O'Brien,6.67" in encode_grade_file(file).decode()
    assert b",'=1+1," in encode_grade_file(file)


@pytest.mark.parametrize("dialect", ENCODERS)
def test_fill_gradebook_changes_only_exported_grades(write_roster, dialect):
    people = {"7": ("Zoë, O", "1,00"), "8": ("B", "5"), "9": ("C", "3"), "10": ("D", "EX")}
    stored = {("7", "5149"): 4, ("8", "5150"): 5, ("9", "5150"): 3, ("10", "5150"): "EX"}
    roster = write_roster(make_canvas_gradebook_rows(people, maximum="20,00"), dialect)
    file = canvas.fill_gradebook(roster, FRACTIONS | {"10": 1.0, "11": 1.0}, None)
    assert simulate_canvas_import(encode_grade_file(file), stored) == stored | {("7", "5150"): 6.67}
    assert file.notes == ["Zoë, O (7): 6.67 replaces the grade 1,00."]
    assert sorted(file.unmatched) == ["10", "11"]


def test_fill_worksheet_grades_group_and_not_participant_with_same_id(write_roster):
    rows = make_worksheet_rows(PEOPLE)
    for row, group in zip(rows, ["Group", "Team: Heron", "Team: Heron", "Wren"]):
        row.insert(4, group)
    file = moodle.fill_worksheet(
        write_roster(rows), {"9": 0.5, "7": 1.0}, {"9": "Team Heron", "7": "Renamed"}
    )
    after = simulate_moodle_import(encode_grade_file(file), STORED)
    assert [after[key][0] for key in "789"] == [10, 10, 3]
    assert list(file.unmatched) == ["7"]


def test_fill_worksheet_skips_other_participant_with_same_name(write_roster):
    people = {"7": ("Ida Quill", "", ""), "8": ("Ida Quill", "", "")}
    file = moodle.fill_worksheet(
        write_roster(make_worksheet_rows(people)), {"8": 1.0}, {"8": "Ida Quill"}
    )
    assert [row[2] for row in file.rows[1:]] == ["", "20.00"]


@pytest.mark.parametrize("total_title", ["Final Grade", "Current Points", "Override Score"])
def test_fill_gradebook_renames_column_titled_like_a_total(write_roster, total_title):
    file = canvas.fill_gradebook(
        write_roster(
            make_canvas_gradebook_rows({"7": ("A", "")}, f"gdlab (2) {total_title} (5150)")
        ),
        FRACTIONS,
        None,
    )
    assert simulate_canvas_import(encode_grade_file(file), {}) == {("7", "5150"): 6.67}


@pytest.mark.parametrize(
    ("language", "draft", "submitted"),
    [
        ("en", "Draft (not submitted) - Graded", "Submitted for grading - Extension (2 days)"),
        ("de", "Entwurf (nicht abgegeben)", "Zur Bewertung abgegeben"),
        ("it", "Bozza (non consegnato) - Valutata", "Consegnato - Proroga (2 giorni)"),
    ],
)
@pytest.mark.parametrize("groups", [False, True])
def test_fill_worksheet_grades_and_reports_draft(write_roster, language, draft, submitted, groups):
    rows = make_worksheet_rows({key: (f"Name {key}", "", "") for key in "789"}, language)
    rows[1][3], rows[2][3], rows[3][3] = draft, submitted, draft
    names = {"7": "Name 7", "8": "Name 8"}
    if groups:
        rows = insert_column(rows, "Team", ["Heron", "Wren (b)", "Swift"])
        names = {"7": "Heron", "8": "Wren (b)"}
    file = moodle.fill_worksheet(write_roster(rows), {"7": 1.0, "8": 1.0}, names)
    assert file.graded_ids == ["7", "8"]
    (note,) = file.notes
    assert note.startswith("Name 7 (7): the work is a draft that was never submitted")


def test_fill_gradebook_requires_unambiguous_column(write_roster):
    rows = make_canvas_gradebook_rows({"7": ("A", "")})
    rows[0][5] = "GDLAB resit (5149)"
    with pytest.raises(CourseError, match="2 assignments.*--column"):
        canvas.fill_gradebook(write_roster(rows), FRACTIONS, None)
    for title in "5149", "resit", "GDLAB resit (5149)":
        assert canvas.fill_gradebook(write_roster(rows), FRACTIONS, title).rows[-1][-1] == "1.67"
    with pytest.raises(CourseError, match=r"No assignments(?s:.*)Lab 1 \(5150\)"):
        canvas.fill_gradebook(
            write_roster(make_canvas_gradebook_rows({}, "Lab 1 (5150)")), FRACTIONS, None
        )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (make_canvas_gradebook_rows({"7": ("A", "")}), "not a Moodle grading worksheet"),
        (make_worksheet_rows(PEOPLE, "it", "Fail\nPass"), "graded on a scale"),
        (make_worksheet_rows(PEOPLE, maximum="1,000"), "is ambiguous"),
        (make_worksheet_rows(PEOPLE, maximum="0"), "not a number above 0"),
        ([row[:8] for row in make_worksheet_rows(PEOPLE)], "Last modified"),
    ],
)
def test_fill_worksheet_rejects_invalid_worksheet_with_reason(write_roster, rows, message):
    with pytest.raises(CourseError, match=message):
        moodle.fill_worksheet(write_roster(rows), FRACTIONS, {})


def test_format_grade_caps_at_max_grade():
    assert [csv_files.format_grade(1.1, 20), csv_files.format_grade(1, 6.666)] == ["20", "6.666"]


@pytest.mark.parametrize("text", ["prix €", "✓", "Zoë ✗", "Łukasz Żółć", "李"])
def test_read_rows_decodes_valid_utf8_as_utf8(tmp_path, text):
    (tmp_path / "roster.csv").write_text(f"id,name\n7,{text}\n", "utf-8")
    rows = csv_files.read_rows(tmp_path / "roster.csv", lambda rows: 0, "a roster")
    assert rows == [["id", "name"], ["7", text]]
