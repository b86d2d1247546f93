"""With two assignments, a file or command is matched to the correct assignment or rejected."""

import json
import shutil

import pytest
from minimal_course import (
    create_minimal_course,
    invoke_gdlab,
    make_answered_notebook,
    read_csv_rows,
    write_moodle_download,
    write_moodle_worksheet,
)
from platforms import format_csv, insert_column, make_worksheet_rows, make_zip
from submission_files import write_submission_files

from gdlab.course.assignment import Assignment
from gdlab.course.discovery import ADVANCED_ASSIGNMENT
from gdlab.lms.incoming import SubmissionPoller
from gdlab.lms.moodle_roster import get_worksheet_path


@pytest.fixture
def assignments(tmp_path):
    root = create_minimal_course(
        tmp_path / "course", **{"gdlab": ["1_first"], ADVANCED_ASSIGNMENT: ["2_second"]}
    )
    return Assignment.open(root).all_assignments


def write_group_worksheet(path, first_id, groups):
    """Write a Moodle worksheet with a Group column. `groups` maps a name to its group."""
    rows = make_worksheet_rows({str(n): (name, "", "") for n, name in enumerate(groups, first_id)})
    for row in rows[1:]:
        row[2] = f"{row[1]}@example.org"
    path.write_text(format_csv(insert_column(rows, "Group", groups.values())))
    return path


def test_export_requires_assignment_for_ambiguous_group_worksheet(tmp_path):
    root = create_minimal_course(tmp_path / "course", gdlab=["1_first"], week2=["2_second"])
    (first, second), download = Assignment.open(root).all_assignments, tmp_path / "download.zip"
    correct_files, incorrect_files = (
        make_answered_notebook(first, "1_first", double=code) for code in ("2 * x", "x")
    )
    submissions = {
        (1, "Heron"): correct_files,
        (2, "Wren"): incorrect_files,
        (3, "Swift"): incorrect_files,
    }
    invoke_gdlab(root, "collect", write_moodle_download(download, submissions))
    correct_files, incorrect_files = (
        make_answered_notebook(second, "2_second", quadruple=code) for code in ("4 * x", "x")
    )
    invoke_gdlab(
        root,
        "collect",
        write_moodle_download(
            download, {(1, "Heron"): incorrect_files, (2, "Wren"): correct_files}
        ),
    )
    invoke_gdlab(root, "grade")
    groups = {"Ann": "Heron", "Bo": "Heron", "Cy": "Wren", "Di": "Swift"}
    first_roster = write_group_worksheet(tmp_path / "one.csv", 11, groups)
    second_roster = write_group_worksheet(tmp_path / "two.csv", 21, groups | {"Bo": "Wren"})

    def export_term_totals(*rosters, root=root):
        invoke_gdlab(root, "export", "--term", *(f"--roster={roster}" for roster in rosters))
        return {row["name"]: row["points"] for row in read_csv_rows(root / "term.csv")}

    assert "Select an assignment" in invoke_gdlab(
        root, "export", "--roster", second_roster, fails=True
    )
    for rosters in [second_roster], [first_roster, second_roster]:
        options = (f"--roster={roster}" for roster in rosters)
        assert "--assignment NAME --roster" in invoke_gdlab(
            root, "export", "--term", *options, fails=True
        )
    unchanged = write_group_worksheet(tmp_path / "unchanged.csv", 21, groups)
    copy = shutil.copytree(root, tmp_path / "copy")
    assert export_term_totals(first_roster, unchanged, root=copy) == {
        "Ann": "2",
        "Bo": "2",
        "Cy": "2",
        "Di": "0",
    }

    invoke_gdlab(root, "export", "--assignment=gdlab", "--roster", first_roster)
    assert (root / "grades.csv").stat().st_mode & 0o077 == 0
    assert export_term_totals(second_roster, first_roster) == {
        "Ann": "2",
        "Bo": "4",
        "Cy": "2",
        "Di": "0",
    }
    assert "2 grades of week2" in invoke_gdlab(
        root, "export", "--roster", second_roster, "-o", "upload.csv"
    )
    assert [row["Grade"] for row in read_csv_rows(root / "upload.csv")] == [
        "0.00",
        "13.33",
        "13.33",
        "",
    ]


@pytest.mark.parametrize("later_assignment_name", ["week2", ADVANCED_ASSIGNMENT])
def test_export_rejects_group_worksheet_of_uncollected_assignment(tmp_path, later_assignment_name):
    first = Assignment.open(
        create_minimal_course(
            tmp_path / "course", gdlab=["1_first"], **{later_assignment_name: ["2_second"]}
        )
    )
    root, files = first.course.root, make_answered_notebook(first, "1_first", double="2 * x")
    submissions = {(1, "Heron"): files, (2, "Wren"): files}
    invoke_gdlab(root, "collect", write_moodle_download(tmp_path / "download.zip", submissions))
    invoke_gdlab(root, "grade")
    groups = {"Ann": "Heron", "Bo": "Heron", "Cy": "Wren"}
    first_roster = write_group_worksheet(tmp_path / "one.csv", 11, groups)
    second_roster = write_group_worksheet(tmp_path / "two.csv", 21, groups)
    # Every course has the advanced assignment, so it must not make `--assignment` necessary.
    if later_assignment_name == ADVANCED_ASSIGNMENT:
        assert "2 grades of gdlab" in invoke_gdlab(root, "export", "--roster", first_roster)
    else:
        assert "add --assignment gdlab" in invoke_gdlab(
            root, "export", "--roster", second_roster, fails=True
        )
        assert not (root / "grades.csv").exists()

    invoke_gdlab(root, "export", "--assignment=gdlab", "--roster", first_roster)
    for options in [], ["--assignment=gdlab"]:
        output = invoke_gdlab(root, "export", *options, "--roster", second_roster, fails=True)
        assert "two.csv is not the worksheet of gdlab" in output
    assert "lists no submission" in invoke_gdlab(
        root, "export", "--term", "--roster", second_roster, fails=True
    )
    assert get_worksheet_path(first).read_bytes() == first_roster.read_bytes()
    assert "2 grades of gdlab" in invoke_gdlab(root, "export", "--roster", first_roster)

    # Worksheets that were filtered by group have no participant in common.
    for number, members in (11, {"Ann": "Heron", "Bo": "Heron"}), (13, {"Cy": "Wren"}):
        filtered_roster = write_group_worksheet(tmp_path / "part.csv", number, members)
        assert "1 grade of gdlab" in invoke_gdlab(
            root, "export", "--assignment=gdlab", "--roster", filtered_roster
        )


def test_export_rejects_worksheet_with_different_ids(assignments, tmp_path):
    first, _ = assignments
    root, files = first.course.root, make_answered_notebook(first, "1_first", double="2 * x")
    people = {1: "Ann Lee", 2: "Bo Wang", 3: "Cy Wang"}
    download = write_moodle_download(
        tmp_path / "download.zip", dict.fromkeys(people.items(), files)
    )
    first_roster = write_moodle_worksheet(tmp_path / "one.csv", people)
    invoke_gdlab(root, "collect", download, "--roster", first_roster)
    for numbers in (1, 3, 2), (4, 5, 6):
        second_roster = write_moodle_worksheet(
            tmp_path / "two.csv", dict(zip(numbers, people.values()))
        )
        assert "collect that one first" in invoke_gdlab(
            root, "export", "--roster", second_roster, fails=True
        )
    assert get_worksheet_path(first).read_bytes() == first_roster.read_bytes()


def test_export_term_omits_total_if_submission_with_same_name_is_unjoined(assignments, tmp_path):
    root, rosters = assignments[0].course.root, []
    for assignment, notebook_name, submitters, listed in [
        (assignments[0], "1_first", {1: "Ann Lee", 2: "Bo Wang"}, {1: "Ann Lee"}),
        (assignments[1], "2_second", {3: "Ann Lee", 4: "Bo Wang", 5: "Cy Ng"}, None),
    ]:
        files = make_answered_notebook(assignment, notebook_name, double="2 * x", quadruple="4 * x")
        download = write_moodle_download(
            tmp_path / "all.zip", dict.fromkeys(submitters.items(), files)
        )
        invoke_gdlab(root, "collect", download)
        roster = write_moodle_worksheet(tmp_path / f"{notebook_name}.csv", listed or submitters)
        rosters.append(f"--roster={roster}")
    invoke_gdlab(root, "grade")
    assert "was not joined: 2 in gdlab" in invoke_gdlab(root, "export", "--term", *rosters)
    totals = {
        row["id"].partition("@")[0]: row["points"] for row in read_csv_rows(root / "term.csv")
    }
    assert totals == {"ann": "4", "bo": "", "2": "", "cy": "2"}


def test_grade_hint_includes_assignment_option_only_when_ambiguous(assignments):
    first, second = assignments
    write_submission_files(
        first, "ida", make_answered_notebook(first, "1_first", question_double="Because.")
    )
    assert "run `gdlab mark`." in invoke_gdlab(first.course.root, "grade")
    write_submission_files(
        second, "ida", make_answered_notebook(second, "2_second", question_quadruple="Because.")
    )
    output = invoke_gdlab(first.course.root, "grade")
    for assignment in assignments:
        assert f"run `gdlab mark --assignment {assignment.name}`." in output


def test_collect_assigns_unreadable_download_by_filename_or_default(assignments, tmp_path):
    first, second = assignments
    root, download = first.course.root, tmp_path / "download.zip"
    write_moodle_download(download, {(1, "Ada"): {"work.ipynb": "damaged"}})
    assert "for gdlab:" in invoke_gdlab(root, "collect", download)
    assert "--assignment NAME" in invoke_gdlab(root, "collect", download, fails=True)
    write_moodle_download(download, {(2, "Ada"): {"2_second.ipynb": "damaged"}})
    invoke_gdlab(root, "collect", download)
    assert (first.list_student_ids(), second.list_student_ids()) == (["1"], ["2"])


def test_release_solutions_skips_assignments_without_submissions(assignments):
    first, second = assignments
    assert ADVANCED_ASSIGNMENT not in invoke_gdlab(first.course.root, "release", "--solutions")
    write_submission_files(first, "ida", make_answered_notebook(first, "1_first"))
    invoke_gdlab(first.course.root, "release", "--solutions")
    assert [path.name for path in first.course.root.glob("solutions/*/")] == ["gdlab"]
    write_submission_files(second, "ida", make_answered_notebook(second, "2_second"))
    assert f"{ADVANCED_ASSIGNMENT}-solutions.zip" in invoke_gdlab(
        first.course.root, "release", "--solutions"
    )


def test_extend_and_grade_messages_include_assignment_name(assignments):
    first, _ = assignments
    write_submission_files(first, "ida", make_answered_notebook(first, "1_first"))
    assert "ida: 24 hours more for gdlab." in invoke_gdlab(
        first.course.root, "extend", "ida", "--days", 1
    )
    output = invoke_gdlab(first.course.root, "grade", "--assignment", ADVANCED_ASSIGNMENT)
    assert f"{ADVANCED_ASSIGNMENT} has no submissions yet" in output


def test_poller_rejects_submission_for_other_assignment(assignments):
    first, second = assignments
    earlier = make_answered_notebook(first, "1_first", double="2 * x")["1_first.ipynb"]
    files = make_answered_notebook(second, "2_second") | {"from-gdlab/1_first.ipynb": earlier}
    poller = SubmissionPoller(first, first.course.root / "drop")
    (poller.drop_directory / f"{ADVANCED_ASSIGNMENT}-ida.zip").write_bytes(make_zip(files))
    (poller.drop_directory / "bo.ipynb").write_text(json.dumps(files["2_second.ipynb"]))
    assert poller.collect_new_submissions() == poller.collect_new_submissions() == []
    assert [
        f"--assignment {ADVANCED_ASSIGNMENT}" in reason for reason in poller.unmatched.values()
    ] == [True] * 2
    poller = SubmissionPoller(second, poller.drop_directory)
    assert poller.collect_new_submissions() + poller.collect_new_submissions() == ["bo", "ida"]


def test_grading_digest_is_independent_of_advanced_assignment(tmp_path, advanced_source):
    root = create_minimal_course(tmp_path, gdlab=["1_first"])
    before = Assignment.open(root).grading_digest
    shutil.copytree(advanced_source.directory, root / "source" / ADVANCED_ASSIGNMENT)
    (root / "answer_key/shared").mkdir()
    (root / "answer_key/bfgs_update.toml").write_text('use = ["theirs"]')
    (root / "answer_key/shared/theirs.toml").write_text("draws = 3")
    assert Assignment.open(root).grading_digest == before
    (root / "source" / ADVANCED_ASSIGNMENT / "draft.ipynb").write_text("in mid-edit")
    assert Assignment.open(root).grading_digest == before
    shutil.rmtree(root / "source" / ADVANCED_ASSIGNMENT)
    assert Assignment.open(root).grading_digest == before

    (root / "answer_key/double.toml").write_text("use = [\n  'theirs',\n]")
    before = Assignment.open(root).grading_digest
    (root / "answer_key/shared/theirs.toml").write_text("draws = 4")
    assert Assignment.open(root).grading_digest != before
