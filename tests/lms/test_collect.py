import json
from datetime import datetime
from pathlib import Path

import pytest
from platforms import FRIDAY, MONDAY, TUESDAY, make_zip
from submission_files import (
    NOTEBOOK_FILENAME,
    load_results_by_id,
    make_solved_notebook,
    read_blank_notebook,
    write_submission_files,
)

from gdlab.exceptions import CourseError
from gdlab.lms.collect import collect_download
from gdlab.submissions import extraction
from gdlab.submissions.attempts import add_attempt
from gdlab.submissions.history import SubmissionAttempt, has_unreadable_submission, load_history
from gdlab.submissions.upload_names import parse_canvas_upload, parse_moodle_upload
from gdlab_runtime.receipt import read_passed_exercises

MOODLE_PREFIX = "Ida Quill_7_assignsubmission_file/"
OTHER_NOTEBOOK = "01_simulation"
TIMESTAMP = b"2026-03-02 09:00:00 UTC"


@pytest.fixture
def collect(assignment, tmp_path):
    def collect_files(files, date=MONDAY, dates=None):
        (tmp_path / "all.zip").write_bytes(make_zip(files, date, dates))
        return collect_download(assignment, tmp_path / "all.zip")

    return collect_files


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def make_notebook_version(assignment, number, notebook_name="03_deterministic"):
    return json.dumps(
        read_blank_notebook(assignment, notebook_name) | {"metadata": {"version": number}}
    ).encode()


@pytest.mark.parametrize(
    ("entry", "student_id", "name", "filename"),
    [
        ("Zoë Núñez_70412_assignsubmission_file/a/b.ipynb", "70412", "Zoë Núñez", "a/b.ipynb"),
        ("Doe, J_5_assignsubmission_file_/b.ipynb", "5", "Doe, J", "b.ipynb"),
        ("李 明_5_assignsubmission_file_01_simulation.ipynb", "5", "李 明", "01_simulation.ipynb"),
        ("wrap/s12_34_Ida_5_assignsubmission_file/b.ipynb", "5", "s12 34 Ida", "b.ipynb"),
        (
            "A_5_assignsubmission_file/B_6_assignsubmission_file/c",
            "5",
            "A",
            "B_6_assignsubmission_file/c",
        ),
    ],
)
def test_parse_moodle_upload_returns_id_name_and_filename(entry, student_id, name, filename):
    upload = parse_moodle_upload(entry)
    assert (upload.student_id, upload.name, upload.filename) == (student_id, name, filename)


@pytest.mark.parametrize(
    ("entry", "student_id", "filename", "is_late"),
    [
        ("núñezzoë_4021_88123_01_simulation.ipynb", "4021", "01_simulation.ipynb", False),
        ("van_derida_LATE_4021_88123_lab-1.ipynb", "4021", "lab-1.ipynb", True),
        ("quill--ida-late_4021_88123_lab.ipynb", "4021", "lab.ipynb", True),
        ("slate_4021_88123_20260301_5_lab.ipynb", "4021", "20260301_5_lab.ipynb", False),
        ("lab_7_4021_88123_lab.ipynb", "4021", "lab.ipynb", False),
        ("lab_7_LATE_4021_88123_lab.ipynb", "4021", "lab.ipynb", True),
        ("7_4021_88123_lab.ipynb", "4021", "lab.ipynb", False),
        ("ida_7_88123_03_deterministic.ipynb", "7", "03_deterministic.ipynb", False),
        ("LATE_anon_k3Zq9_88123_lab.ipynb", "anon_k3Zq9", "lab.ipynb", True),
        ("submissions/शर्मा_4021_88123_my lab.zip", "4021", "my lab.zip", False),
    ],
)
def test_parse_canvas_upload_returns_id_filename_and_late_flag(
    entry, student_id, filename, is_late
):
    upload = parse_canvas_upload(entry)
    assert (upload.student_id, upload.filename, upload.is_late) == (student_id, filename, is_late)
    assert upload.attachment_id == 88123


def test_collect_extracts_nested_zips_skips_ignored_files_and_lists_unmatched_entries(
    assignment, collect
):
    archive_files = {
        f"gdlab/{NOTEBOOK_FILENAME}.json": make_notebook_version(assignment, 1),
        "gdlab/more\\mine.py": "x = 1",
        "gdlab/timestamp.txt": "2001-01-01 00:00:00 UTC",
        "gdlab/.ipynb_checkpoints/old.ipynb": "{}",
        "gdlab/gdlab_helpers/work.py": "",
        "gdlab/.DS_Store": "",
        f"__MACOSX/gdlab/._{NOTEBOOK_FILENAME}": "",
    }
    result = collect(
        {
            MOODLE_PREFIX + "work.zip": make_zip({"again.zip": make_zip(archive_files)}),
            "Ida Quill_7_assignsubmission_onlinetext/onlinetext.html": "Hello",
            "Default group_assignsubmission_file/lab.ipynb": "{}",
            "notes.txt": "",
            "__MACOSX/._notes.txt": "",
        }
    )
    assert read_files(assignment.get_submission_directory("7")) == {
        NOTEBOOK_FILENAME: make_notebook_version(assignment, 1),
        "more/mine.py": b"x = 1",
    }
    assert [Path(entry).name for entry, _ in result.unmatched] == [
        "onlinetext.html",
        "lab.ipynb",
        "notes.txt",
    ]
    assert {
        key: student_result.name for key, student_result in load_results_by_id(assignment).items()
    } == {"7": "Ida Quill"}


def test_collect_decodes_wrapped_download_without_utf8_flag(assignment, collect):
    data = make_zip({"wrap/ZoXX_7_assignsubmission_file/a.py": ""}).replace(b"XX", "ë".encode())
    collect({"download.zip": data})
    assert load_results_by_id(assignment)["7"].name == "Zoë"


def test_collect_leaves_files_untouched_for_identical_download(assignment, collect):
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 1)})
    before = (assignment.get_submission_directory("7") / NOTEBOOK_FILENAME).stat()
    assert collect(
        {MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 1)}, FRIDAY
    ).unchanged_ids == ["7"]
    assert (
        assignment.get_submission_directory("7") / NOTEBOOK_FILENAME
    ).stat().st_ctime_ns == before.st_ctime_ns
    assert list(read_files(assignment.get_submission_directory("7"))) == [
        NOTEBOOK_FILENAME
    ]  # No timestamp is written, so no late penalty applies.
    assert len(load_history(assignment, "7").attempts) == 1


def test_collect_infers_no_timestamp_from_entry_dates(assignment, collect):
    first, second = (
        MOODLE_PREFIX + NOTEBOOK_FILENAME,
        f"Bo_8_assignsubmission_file_/{NOTEBOOK_FILENAME}",
    )
    collect({first: "{}", second: "{}"}, dates={first: FRIDAY, second: MONDAY})
    assert [
        list(read_files(assignment.get_submission_directory(student_id))) for student_id in "78"
    ] == [[NOTEBOOK_FILENAME], [NOTEBOOK_FILENAME]]


def test_collect_removes_legacy_inferred_timestamp(assignment, collect):
    files = {NOTEBOOK_FILENAME: make_notebook_version(assignment, 1), "timestamp.txt": TIMESTAMP}
    legacy_files = {name: extraction.SubmittedFile(data, 0) for name, data in files.items()}
    downloaded = datetime(*MONDAY).timestamp()
    add_attempt(
        assignment,
        "7",
        SubmissionAttempt("moodle", downloaded, "Ida Quill", [MOODLE_PREFIX + NOTEBOOK_FILENAME]),
        legacy_files,
    )
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 1)})
    assert read_files(assignment.get_submission_directory("7")) == {
        NOTEBOOK_FILENAME: make_notebook_version(assignment, 1)
    }


def test_collect_preserves_manual_timestamp_and_attempt_order(assignment, collect):
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 1)})
    collect(
        {
            MOODLE_PREFIX + f"{OTHER_NOTEBOOK}.ipynb": make_notebook_version(
                assignment, 1, OTHER_NOTEBOOK
            )
        },
        FRIDAY,
    )
    write_submission_files(assignment, "7", {"timestamp.txt": TIMESTAMP})
    assert collect(
        {
            MOODLE_PREFIX + f"{OTHER_NOTEBOOK}.ipynb": make_notebook_version(
                assignment, 1, OTHER_NOTEBOOK
            )
        },
        FRIDAY,
    ).unchanged_ids == ["7"]
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 2)}, TUESDAY)
    expected = {
        NOTEBOOK_FILENAME: make_notebook_version(assignment, 2),
        f"{OTHER_NOTEBOOK}.ipynb": make_notebook_version(assignment, 1, OTHER_NOTEBOOK),
    }
    assert read_files(assignment.get_submission_directory("7")) == expected | {
        "timestamp.txt": TIMESTAMP
    }
    result = collect(
        {MOODLE_PREFIX + NOTEBOOK_FILENAME: make_solved_notebook(assignment)},
        (2026, 3, 9, 10, 0, 0),
    )
    assert read_files(assignment.get_submission_directory("7"))["timestamp.txt"] == TIMESTAMP
    assert "timestamp.txt predates the latest submission." in dict(result.warnings).values()


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (2, 1, 0)])
def test_collect_selects_latest_copy_of_each_notebook_in_any_order(assignment, collect, order):
    files_of_both = {
        NOTEBOOK_FILENAME: make_notebook_version(assignment, 1),
        f"{OTHER_NOTEBOOK}.ipynb": make_notebook_version(assignment, 1, OTHER_NOTEBOOK),
        "a.py": "",
    }
    downloads = [
        ({"ida_7_100_all.zip": make_zip(files_of_both)}, MONDAY),
        (
            {"ida_7_101_renamed.ipynb": make_notebook_version(assignment, 2, OTHER_NOTEBOOK)},
            TUESDAY,
        ),
        ({"ida_LATE_7_102_03_deterministic-1.ipynb": make_notebook_version(assignment, 3)}, FRIDAY),
    ]
    for index in order:
        collect(*downloads[index])
    assert read_files(assignment.get_submission_directory("7")) == {
        NOTEBOOK_FILENAME: make_notebook_version(assignment, 3),
        "renamed.ipynb": make_notebook_version(assignment, 2, OTHER_NOTEBOOK),
        "a.py": b"",
    }
    assert (
        make_notebook_version(assignment, 1)
        in read_files(assignment.course.submitted_directory / "7").values()
    )
    assert load_history(assignment, "7").warnings == [
        "Canvas marks this submission as late.",
        "Taken from an earlier submission: renamed.ipynb.",
    ]


def test_collect_treats_reverted_file_as_resubmission(assignment, collect):
    for number, date in (1, MONDAY), (2, TUESDAY), (1, FRIDAY), (2, TUESDAY):
        collect(
            {MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, number)}, date
        )
    assert read_files(assignment.get_submission_directory("7")) == {
        NOTEBOOK_FILENAME: make_notebook_version(assignment, 1)
    }


@pytest.mark.parametrize("step", [1, -1])
def test_collect_orders_canvas_attempts_by_attachment_id(assignment, collect, step):
    for attachment, date in [(100, FRIDAY), (101, MONDAY)][::step]:
        collect(
            {
                f"ida_7_{attachment}_{NOTEBOOK_FILENAME}": make_notebook_version(
                    assignment, attachment
                )
            },
            date,
        )
    assert read_files(assignment.get_submission_directory("7")) == {
        NOTEBOOK_FILENAME: make_notebook_version(assignment, 101)
    }


@pytest.mark.parametrize("step", [1, -1])
def test_collect_merges_moodle_downloads_with_equal_dates(assignment, collect, step):
    for number in [1, 2][::step]:
        collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, number)})
    copies = sorted(read_files(assignment.get_submission_directory("7")).values())
    assert copies == [make_notebook_version(assignment, 1), make_notebook_version(assignment, 2)]


def test_collect_stores_both_old_notebook_and_corrected_zip(assignment, collect):
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 1)})
    corrected = make_zip(
        {NOTEBOOK_FILENAME: make_notebook_version(assignment, 2), "mine.py": ""},
        (1999, 1, 1, 0, 0, 0),
    )
    collect(
        {
            MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 1),
            MOODLE_PREFIX + "gdlab.zip": corrected,
        },
        TUESDAY,
    )
    assert read_files(assignment.get_submission_directory("7")) == {
        NOTEBOOK_FILENAME: make_notebook_version(assignment, 1),
        f"gdlab/{NOTEBOOK_FILENAME}": make_notebook_version(assignment, 2),
        "gdlab/mine.py": b"",
    }


def test_collect_copies_imported_module_next_to_corrected_notebook(assignment, collect):
    corrected = make_solved_notebook(assignment, gd="from mine import gd")
    old = {
        NOTEBOOK_FILENAME: read_blank_notebook(assignment),
        "mine.py": "import more",
        "more.py": "",
        "receipt.json": "{}",
    }
    collect(
        {MOODLE_PREFIX + "all.zip": make_zip(old), MOODLE_PREFIX + NOTEBOOK_FILENAME: corrected}
    )
    top_level_names = [
        name for name in read_files(assignment.get_submission_directory("7")) if "/" not in name
    ]
    assert sorted(top_level_names) == [NOTEBOOK_FILENAME, "mine.py", "more.py"]


def test_collect_skips_blank_and_superseded_notebooks(assignment, collect):
    collect(
        {
            MOODLE_PREFIX + "all.zip": make_zip(
                {
                    NOTEBOOK_FILENAME: make_solved_notebook(assignment),
                    "one.ipynb": make_solved_notebook(assignment, OTHER_NOTEBOOK),
                }
            )
        }
    )
    fewer_answers = make_solved_notebook(assignment, OTHER_NOTEBOOK, sigmoid="")
    result = collect(
        {
            MOODLE_PREFIX + NOTEBOOK_FILENAME: read_blank_notebook(assignment),
            MOODLE_PREFIX + "again.ipynb": fewer_answers,
        },
        TUESDAY,
    )
    files = read_files(assignment.get_submission_directory("7"))
    assert {name: json.loads(data) for name, data in files.items()} == {
        NOTEBOOK_FILENAME: make_solved_notebook(assignment),
        "again.ipynb": fewer_answers,
    }
    first, second = (
        f"received/{attempt.digest}" for attempt in load_history(assignment, "7").attempts
    )
    assert [line for _, line in result.warnings] == [
        f"Taken from an earlier submission: {NOTEBOOK_FILENAME}.",
        f"A later copy of {OTHER_NOTEBOOK} is graded, in which no answer to sigmoid was found. "
        f"See {first}/one.ipynb.",
        f"03_deterministic is blank in {second}/{NOTEBOOK_FILENAME}, so an earlier copy is graded.",
    ]


def test_collect_preserves_support_file_names_of_earlier_notebook(assignment, collect):
    support_files = {"mine/tools.py": "1", "data/x.csv": "1", "plot.png": "1", "receipt.json": "1"}
    collect(
        {
            MOODLE_PREFIX + "a.zip": make_zip(
                {"lab.ipynb": make_solved_notebook(assignment), **support_files}
            )
        }
    )
    later = {
        "lab.ipynb": make_solved_notebook(assignment, OTHER_NOTEBOOK),
        "mine": "2",
        "PLOT.png": "2",
        "receipt.json": "2",
    }
    collect({MOODLE_PREFIX + "a.zip": make_zip(later)}, TUESDAY)
    files = read_files(assignment.get_submission_directory("7"))
    assert {name: files[f"earlier/{name}"].decode() for name in support_files} == support_files
    assert json.loads(files["earlier/lab.ipynb"]) == make_solved_notebook(assignment)
    assert [files[name] for name in ("mine", "PLOT.png", "receipt.json")] == [b"2"] * 3


def test_collect_removes_superseded_exercises_from_receipt(assignment, collect):
    receipt = {"exercises": {"gd": "right", "sigmoid": "right"}}
    files_of_both = {
        NOTEBOOK_FILENAME: make_solved_notebook(assignment),
        "one.ipynb": make_solved_notebook(assignment, OTHER_NOTEBOOK),
        "receipt.json": receipt,
    }
    collect({MOODLE_PREFIX + "a.zip": make_zip(files_of_both)})
    collect(
        {
            MOODLE_PREFIX + "one.ipynb": make_solved_notebook(
                assignment, OTHER_NOTEBOOK, sigmoid="def sigmoid(t): 1 / 0"
            )
        },
        TUESDAY,
    )
    assert read_passed_exercises(assignment.get_submission_directory("7") / "receipt.json") == {
        "gd"
    }


def test_collect_supersedes_manually_added_zip(assignment, collect):
    write_submission_files(
        assignment,
        "7",
        {
            "a.zip": make_zip(
                {
                    NOTEBOOK_FILENAME: make_solved_notebook(assignment),
                    "one.ipynb": read_blank_notebook(assignment, OTHER_NOTEBOOK),
                }
            )
        },
    )
    collect({MOODLE_PREFIX + "lab.ipynb": make_solved_notebook(assignment, gd="")})
    assert sorted(read_files(assignment.get_submission_directory("7"))) == [
        "lab.ipynb",
        "one.ipynb",
    ]


@pytest.mark.parametrize("name", ["work.rar", "lab.ipynb"])
def test_has_unreadable_submission_until_unreadable_file_is_deleted(assignment, collect, name):
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    collect(
        {
            MOODLE_PREFIX + name: "{",
            MOODLE_PREFIX + "one.ipynb": make_solved_notebook(assignment, OTHER_NOTEBOOK),
        },
        TUESDAY,
    )
    write_submission_files(assignment, "7", {"timestamp.txt": TIMESTAMP})
    assert has_unreadable_submission(assignment, "7")
    (assignment.get_submission_directory("7") / name).unlink()
    assert not has_unreadable_submission(assignment, "7")


def test_collect_discards_rejected_zip_after_reupload(assignment, collect):
    valid_zip = make_zip({NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    collect({"ida_7_100_work.zip": valid_zip[:-9]})
    collect({"ida_7_101_work-1.zip": valid_zip})
    assert list(read_files(assignment.get_submission_directory("7"))) == [NOTEBOOK_FILENAME]
    assert not has_unreadable_submission(assignment, "7")


def test_collect_preserves_manual_edit_and_stores_it_on_resubmission(assignment, collect):
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 1)})
    write_submission_files(
        assignment, "7", {NOTEBOOK_FILENAME: make_notebook_version(assignment, "edited")}
    )
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 1)}, TUESDAY)
    assert read_files(assignment.get_submission_directory("7")) == {
        NOTEBOOK_FILENAME: make_notebook_version(assignment, "edited")
    }
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 2)}, FRIDAY)
    assert read_files(assignment.get_submission_directory("7")) == {
        NOTEBOOK_FILENAME: make_notebook_version(assignment, 2)
    }
    assert (
        make_notebook_version(assignment, "edited")
        in read_files(assignment.course.submitted_directory / "7").values()
    )


@pytest.mark.parametrize("rename_count", range(4))
@pytest.mark.parametrize("manual_files", [{}, {"mine.py": b"ONE = 1"}])
def test_collect_recovers_from_interrupt_at_any_rename(
    assignment, collect, monkeypatch, rename_count, manual_files
):
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 1)})
    for name, data in manual_files.items():
        (assignment.get_submission_directory("7") / name).write_bytes(data)
    allowed_renames = iter(range(rename_count))

    def wrap_with_interrupt(rename):
        def wrapper(path, target):
            if next(allowed_renames, None) is None:
                raise KeyboardInterrupt
            return rename(path, target)

        return wrapper

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", wrap_with_interrupt(Path.rename))
        patch.setattr(Path, "replace", wrap_with_interrupt(Path.replace))
        collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 2)}, TUESDAY)
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_notebook_version(assignment, 2)}, TUESDAY)
    assert (
        read_files(assignment.get_submission_directory("7"))
        == {NOTEBOOK_FILENAME: make_notebook_version(assignment, 2)} | manual_files
    )
    assert (
        make_notebook_version(assignment, 1)
        in read_files(assignment.course.submitted_directory / "7").values()
    )
    assert len(load_history(assignment, "7").attempts) == 2 + len(manual_files)


@pytest.mark.parametrize("entry", [MOODLE_PREFIX + "../../x", "/x", "..\\x", "C:\\x"])
def test_collect_rejects_download_with_path_traversal(assignment, collect, entry):
    with pytest.raises(CourseError, match="Nothing was collected.*outside the target directory"):
        collect({MOODLE_PREFIX + "a.py": "", entry: ""})
    assert assignment.list_student_ids() == []


@pytest.mark.parametrize(
    ("upload", "message"),
    [
        (make_zip({"../x": ""}), "outside the target directory"),
        (
            make_zip({"a.zip": make_zip({"b.zip": make_zip({"c.zip": make_zip({"x": ""})})})}),
            "3 deep",
        ),
        (make_zip({"big": bytes(2_000_000)}), "limit of 1 MB"),
        (make_zip(dict.fromkeys(map(str, range(2001)), "")), "2000 files"),
        (make_zip({"x": "x"})[:-9], "not a complete zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_collect_rejects_invalid_zip_and_collects_other_students(
    assignment, collect, monkeypatch, upload, message
):
    monkeypatch.setattr(extraction, "MAX_BYTES", 1_000_000)
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    result = collect(
        {MOODLE_PREFIX + "work.zip": upload, "Bo_8_assignsubmission_file/a.py": ""}, TUESDAY
    )
    assert result.changed_ids == ["7", "8"]
    assert [message in reason for _, reason in result.rejected] == [True]
    assert sorted(read_files(assignment.get_submission_directory("7"))) == [
        NOTEBOOK_FILENAME,
        "work.zip",
    ]
    assert has_unreadable_submission(assignment, "7")
    (assignment.get_submission_directory("7") / "work.zip").unlink()
    assert not has_unreadable_submission(assignment, "7")


def test_collect_keeps_all_files_with_conflicting_names(assignment, collect):
    archive_files = {"a": "1", "a/b": "2", "A.py": "3", "a.py": "4", "é" * 300: "5"}
    collect({MOODLE_PREFIX + "work.zip": make_zip(archive_files)})
    assert sorted(read_files(assignment.get_submission_directory("7")).values()) == [
        b"1",
        b"2",
        b"3",
        b"4",
        b"5",
    ]


def test_collect_rejects_unknown_format_and_id_of_other_platform(assignment, collect):
    with pytest.raises(CourseError, match="neither Moodle's.*'03_deterministic.ipynb'"):
        collect({NOTEBOOK_FILENAME: "{}"})
    collect({MOODLE_PREFIX + NOTEBOOK_FILENAME: "{}"})
    with pytest.raises(CourseError, match="already the id of Ida Quill in Moodle"):
        collect({"bo_7_100_lab.ipynb": "{}"})
