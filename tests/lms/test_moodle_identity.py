"""The grade and feedback for a Moodle submission go to its authors only."""

import pytest
from platforms import (
    anonymize_worksheet,
    format_csv,
    insert_column,
    make_worksheet_rows,
    make_zip,
    simulate_moodle_feedback_upload,
    simulate_moodle_import,
)
from submission_files import NOTEBOOK_FILENAME, make_solved_notebook
from test_platform_workflow import compute_expected_grade, run_gdlab

from gdlab.grading import grade_assignment
from gdlab.lms import csv_files, moodle

PEOPLE = {"7": "Ann Lee", "8": "Bo Chan", "12": "Cy Stranger"}
GROUP_TITLES = {"en": "Group", "de": "Gruppe", "it": "Gruppo"}


def make_roster_rows(groups=None, language="en", people=PEOPLE):
    rows = make_worksheet_rows({key: (name, "", "") for key, name in people.items()}, language)
    return insert_column(rows, GROUP_TITLES[language], groups) if groups else rows


@pytest.fixture
def import_grades(tmp_path):
    """A function that fills and imports a worksheet. Each submission's grade equals its id."""

    def fill_and_import(rows, names, language="en"):
        (tmp_path / "roster.csv").write_text(format_csv(rows))
        file = moodle.fill_worksheet(
            tmp_path / "roster.csv", {key: int(key) / 20 for key in names}, names
        )
        assert sorted([*file.graded_ids, *file.unmatched]) == sorted(names)
        stored = dict.fromkeys(PEOPLE, [None, ""])
        after = simulate_moodle_import(csv_files.encode_csv(file.rows, "utf-8"), stored, language)
        return {key: grade for key, (grade, _) in after.items() if grade is not None}

    return fill_and_import


@pytest.mark.parametrize("language", GROUP_TITLES)
@pytest.mark.parametrize("transform", [list, anonymize_worksheet])
@pytest.mark.parametrize(
    ("group", "name_in_zip"),
    [
        ("Ann & Bo", "Ann amp; Bo"),
        ("Ann &amp; Bo", "Ann amp; Bo"),
        ("R&D_1: x > y", "Ramp;D 1 x gt; y"),
        ("a < b", "a lt; b"),
        ('"Bo\'s"', "Bos"),
        ('"Bo\'s"', "quot;Bo#039;squot;"),
        ("<b>Heron</b>", "Heron"),
        ("Zoë", "Zoe\u0308"),
        ("???", "???"),
        ("Ann Lee", "Ann Lee"),
    ],
)
def test_fill_worksheet_matches_group_by_name(
    import_grades, language, transform, group, name_in_zip
):
    rows = transform(make_roster_rows([group, group, "Wren"], language))
    assert import_grades(rows, {"12": name_in_zip}, language) == {"7": 12, "8": 12}


@pytest.mark.parametrize("language", GROUP_TITLES)
@pytest.mark.parametrize("transform", [list, anonymize_worksheet])
@pytest.mark.parametrize("groups", [None, ["Heron", "Heron", "Wren"]])
@pytest.mark.parametrize("name", ["Ann amp; Bo", "Ann Lee", "Team Cy", "Group 12", ""])
def test_fill_worksheet_grades_nobody_for_unmatched_group(
    import_grades, language, transform, groups, name
):
    assert (
        import_grades(
            transform(make_roster_rows(groups, language)), {"12": name, "7": "Swift"}, language
        )
        == {}
    )


@pytest.mark.parametrize("language", GROUP_TITLES)
@pytest.mark.parametrize(
    ("groups", "names", "expected"),
    [
        (["Ann Lee", "Ann Lee", "Wren"], {"7": "Ann Lee"}, {"7": 7, "8": 7}),
        (["Cy Stranger", "Cy Stranger", "Wren"], {"12": "Cy Stranger"}, {"7": 12, "8": 12}),
        (["A & B", "A B", "Wren"], {"1": "A amp; B", "2": "A B"}, {"7": 1, "8": 2}),
        (["A: B", "A B", "Wren"], {"12": "A B"}, {}),
        (["Heron", "Heron", "Wren"], {"1": "Heron", "12": None}, {"7": 1, "8": 1}),
        (["A & B", "A & B", "Wren"], {"7": "A B-Ann Lee", "8": "A B-Bo Chan"}, {"7": 7, "8": 8}),
        (None, {"7": "alee Lee, Ann", "8": "Bo Marsh", "12": None}, {"7": 7, "8": 8, "12": 12}),
        (None, {"7": "Ann Lee", "12": "Ann amp; Bo"}, {"7": 7}),
        (None, {"7": "Anonyme", "12": "Anonyme"}, {"7": 7, "12": 12}),
    ],
)
def test_fill_worksheet_matches_by_name_before_id(import_grades, language, groups, names, expected):
    assert import_grades(make_roster_rows(groups, language), names, language) == expected


@pytest.mark.parametrize("transform", [list, anonymize_worksheet])
@pytest.mark.parametrize(
    ("language", "name"), [("en", "Participant"), ("de", "Teilnehmerin"), ("it", "Partecipante")]
)
def test_fill_worksheet_matches_anonymous_submission_by_id(
    import_grades, language, name, transform
):
    assert import_grades(transform(make_roster_rows(None, language)), {"12": name}, language) == {
        "12": 12
    }


@pytest.mark.parametrize(("language", "title"), [("en", "Marker"), ("it", "Valutatore")])
def test_fill_worksheet_does_not_treat_marker_column_as_group(import_grades, language, title):
    rows = insert_column(make_roster_rows(None, language), title, ["Ann Lee"] * 3)
    assert import_grades(rows, {"7": "Ann Lee", "8": "Bo Chan"}, language) == {"7": 7, "8": 8}


def test_group_feedback_reaches_only_members_in_any_moodle_version(assignment):
    files = {
        f"Ann amp; Bo_12_assignsubmission_file/{NOTEBOOK_FILENAME}": make_solved_notebook(
            assignment
        ),
        f"Wren_8_assignsubmission_file/{NOTEBOOK_FILENAME}": make_solved_notebook(
            assignment, gd="def gd(): wren"
        ),
        f"Swift_30_assignsubmission_file/{NOTEBOOK_FILENAME}": make_solved_notebook(
            assignment, gd="def gd(): swift"
        ),
    }
    (assignment.course.root / "all.zip").write_bytes(make_zip(files))
    run_gdlab(assignment, "collect", "all.zip")
    grade_assignment(assignment)
    upload = assignment.course.feedback_directory / "moodle-feedback.zip"
    assert "gdlab export --format moodle" in run_gdlab(assignment, "feedback")
    assert not upload.exists()

    def get_feedback_recipients(people, groups):
        """Return the submission whose feedback each participant id or group id receives."""
        (assignment.course.root / "roster.csv").write_text(
            format_csv(make_roster_rows(groups, people=people))
        )
        run_gdlab(assignment, "export", "--roster", "roster.csv")
        output = run_gdlab(assignment, "feedback")
        assert "has the group's id" in output and "Ann amp; Bo (12); Wren (8)" in output
        pages = {
            path.read_bytes(): path.parts[-3]
            for path in assignment.course.feedback_directory.glob("*/*/*.html")
        }
        received = simulate_moodle_feedback_upload(upload, list(map(str, range(99))))
        return {moodle_id: pages[files["feedback.html"]] for moodle_id, files in received.items()}

    people, groups = PEOPLE | {"13": "Di"}, ["Ann & Bo", "Ann & Bo", "Wren", "Swift"]
    assert get_feedback_recipients(people, groups) == {"7": "12", "13": "30", "30": "30"}
    after = simulate_moodle_import(
        (assignment.course.root / "grades.csv").read_bytes(), dict.fromkeys(people, [0, ""])
    )
    assert after["7"][0] == after["8"][0] == compute_expected_grade(assignment) > after["12"][0]
    # The group "Idle" has no submission, so its unknown group id could be 7 or 13.
    assert get_feedback_recipients(people | {"14": "Ed"}, [*groups, "Idle"]) == {"30": "30"}
