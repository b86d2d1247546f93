import json
import os

import pytest
from browser import open_chromium
from platforms import make_zip
from playwright.sync_api import expect
from submission_files import (
    NOTEBOOK_FILENAME,
    make_cell,
    make_solved_notebook,
    read_blank_notebook,
    write_submission_files,
)

from gdlab.exceptions import CourseError
from gdlab.lms.incoming import SubmissionPoller
from gdlab.reports.watch import ReportWatcher
from gdlab.submissions.history import has_unreadable_submission, load_history


@pytest.fixture
def poller(assignment):
    return SubmissionPoller(assignment, assignment.course.root / "drop")


def poll_twice(poller):
    assert (
        poller.collect_new_submissions() == []
    )  # A file is collected only if unchanged since the last poll.
    return poller.collect_new_submissions()


def test_collect_new_derives_student_id_from_path(assignment, poller):
    notebook = json.dumps(read_blank_notebook(assignment))
    (poller.drop_directory / "cy").mkdir()
    for name in (
        f"Bo_{NOTEBOOK_FILENAME}",
        f"cy/{NOTEBOOK_FILENAME}",
        NOTEBOOK_FILENAME,
        "di.ipynb.crdownload",
    ):
        (poller.drop_directory / name).write_text(notebook)
    (poller.drop_directory / "gdlab-ida (1).zip").write_bytes(
        make_zip({NOTEBOOK_FILENAME: notebook})
    )
    (poller.drop_directory / "submissions.zip").write_bytes(
        make_zip({f"ed_7_100_{NOTEBOOK_FILENAME}": notebook})
    )
    assert poll_twice(poller) == ["7", "Bo", "cy", "ida"]
    assert list(poller.unmatched) == [NOTEBOOK_FILENAME]
    assert poll_twice(SubmissionPoller(assignment, poller.drop_directory)) == []


@pytest.mark.parametrize("name", ["ida.zip", "ida.ipynb"])
def test_collect_new_defers_partially_written_file(assignment, poller, name):
    notebook = json.dumps(read_blank_notebook(assignment)).encode()
    content = make_zip({NOTEBOOK_FILENAME: notebook}) if name == "ida.zip" else notebook
    (poller.drop_directory / name).write_bytes(content[:200])
    assert (poll_twice(poller), assignment.list_student_ids(), list(poller.unmatched)) == (
        [],
        [],
        [name],
    )
    (poller.drop_directory / name).write_bytes(content)
    assert (poll_twice(poller), poller.unmatched) == (["ida"], {})


UNIDENTIFIED_FILENAMES = [
    *(f"{name}.ipynb" for name in ("Untitled", "Untitled12", "Copy of Untitled0", "", "lab 3")),
    *(f"gdlab-{login}.zip" for login in ("jovyan", "root", "user")),
    *(
        "Archive.zip",
        f"Copy of {NOTEBOOK_FILENAME}",
        f"Kopie von {NOTEBOOK_FILENAME}",
        "03_deterministic-1.ipynb",
    ),
    *(
        "03_deterministic_final_v2.ipynb",
        f"New folder/{NOTEBOOK_FILENAME}",
        f".Trash/ida/{NOTEBOOK_FILENAME}",
    ),
]


def write_drop_file(poller, name, content, mtime=None):
    path = poller.drop_directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    content = json.dumps(content) if isinstance(content, dict) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if mtime:
        os.utime(path, (mtime, mtime))


def test_collect_new_reports_unidentified_and_unrelated_files_as_unmatched(assignment, poller):
    notebook, unrelated_notebook = (
        make_solved_notebook(assignment),
        {"cells": [make_cell("print(1)")]},
    )
    for name in UNIDENTIFIED_FILENAMES:
        write_drop_file(
            poller,
            name,
            make_zip({NOTEBOOK_FILENAME: notebook}) if name.endswith(".zip") else notebook,
        )
    unrelated_files = {
        "pandas.ipynb": unrelated_notebook,
        "slides.zip": make_zip({"a.pdf": ""}),
        "figures/a.png": "",
    }
    for name, content in unrelated_files.items():
        write_drop_file(poller, name, content)
    (poller.drop_directory / "eve.ipynb").symlink_to(
        assignment.source_directory / NOTEBOOK_FILENAME
    )
    for name in "student7", "joe-root", "4021", "Labelle":
        write_drop_file(poller, f"{name}.ipynb", notebook)
    assert (
        poll_twice(poller)
        == assignment.list_student_ids()
        == ["4021", "Labelle", "joe-root", "student7"]
    )
    assert sorted(poller.unmatched) == sorted(
        [*UNIDENTIFIED_FILENAMES, *unrelated_files, "eve.ipynb"]
    )
    assert "does not say whose it is" in poller.unmatched["Untitled.ipynb"]
    assert poller.unmatched["pandas.ipynb"] == "it holds no part of this lab"


def test_collect_new_preserves_arrival_order_after_restart(assignment, poller):
    first, second = (
        make_solved_notebook(assignment),
        make_solved_notebook(assignment, gd="def gd(): pass"),
    )
    for name, notebook, mtime in ("ida/b.ipynb", first, 2e9), ("ida/a.ipynb", second, 1e9):
        write_drop_file(poller, name, notebook, mtime)
        assert poll_twice(poller) == ["ida"]
    os.utime(poller.drop_directory / "ida/b.ipynb")
    assert poll_twice(SubmissionPoller(assignment, poller.drop_directory)) == []
    assert os.listdir(assignment.get_submission_directory("ida")) == ["a.ipynb"]


def test_collect_new_preserves_student_directory_layout(assignment, poller):
    for name in "mine/tools.py", "data.csv":
        write_drop_file(poller, f"ida/{name}", "old")
    assert poll_twice(poller) == []
    write_drop_file(poller, f"ida/{NOTEBOOK_FILENAME}", make_solved_notebook(assignment))
    assert poll_twice(poller) + poller.collect_new_submissions() == ["ida", "ida"]
    write_drop_file(poller, "ida/mine/tools.py", "corrected")
    assert poll_twice(poller) == ["ida"]
    directory = assignment.get_submission_directory("ida")
    assert sorted(os.listdir(directory)) == [NOTEBOOK_FILENAME, "data.csv", "mine"]
    assert (directory / "mine/tools.py").read_text() == "corrected"
    assert not poller.unmatched and not has_unreadable_submission(assignment, "ida")


def test_collect_new_keeps_timestamp_after_late_blank_submission(assignment, poller):
    timestamps = [f"2026-03-0{day} 10:00:00.000001 UTC" for day in (2, 9)]
    for timestamp, notebook in zip(
        timestamps, [make_solved_notebook(assignment), read_blank_notebook(assignment)]
    ):
        directory = poller.inbound_directory / f"ida+gdlab+{timestamp}+x"
        directory.mkdir(parents=True)
        (directory / NOTEBOOK_FILENAME).write_text(json.dumps(notebook))
        (directory / "timestamp.txt").write_text(timestamp)
    assert poll_twice(poller) == ["ida"]
    assert (assignment.get_submission_directory("ida") / "timestamp.txt").read_text() == timestamps[
        0
    ]


def test_collect_new_reads_exchange_submission_once_timestamp_exists(assignment, poller):
    timestamp = "2026-03-02 10:00:00.000001 UTC"
    directory = poller.inbound_directory / f"ida+gdlab+{timestamp}+Xy-z"
    directory.mkdir(parents=True)
    (directory / NOTEBOOK_FILENAME).write_text(json.dumps(read_blank_notebook(assignment)))
    (directory / "link.ipynb").symlink_to(assignment.source_directory / NOTEBOOK_FILENAME)
    assert poll_twice(poller) == []
    (directory / "timestamp.txt").write_text(timestamp)
    assert poll_twice(poller) == ["ida"]
    assert sorted(os.listdir(assignment.get_submission_directory("ida"))) == [
        NOTEBOOK_FILENAME,
        "timestamp.txt",
    ]
    assert "put in the exchange by the account" in load_history(assignment, "ida").warnings[0]
    assert "link.ipynb is a link" in load_history(assignment, "ida").warnings[0]


def test_poller_rejects_course_root_as_drop_directory(assignment):
    with pytest.raises(CourseError, match="Choose one of its own"):
        SubmissionPoller(assignment, assignment.course.root)


@pytest.fixture
def watcher(assignment):
    with ReportWatcher(assignment, assignment.course.root / "drop") as watcher:
        watcher.refresh(None)
        yield watcher


def test_full_scan_grades_submissions_that_bypassed_the_poller(assignment, watcher):
    write_submission_files(assignment, "ida", {NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    assert (watcher.poll_once(), watcher.poll_once(full_scan=True)) == ([], ["ida"])
    assert 'title="ida"' in watcher.report_path.read_text()


@pytest.mark.browser
def test_live_report_updates_and_preserves_scroll_position(assignment, watcher):
    def submit_and_poll(student):
        (assignment.course.root / f"drop/{student}.zip").write_bytes(
            make_zip({NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
        )
        assert watcher.poll_once() + watcher.poll_once() == [student]

    with open_chromium(height=500) as page:
        page.context.set_offline(True)
        page.goto(watcher.report_path.as_uri())
        submit_and_poll("ida")
        expect(page.locator("#grid")).to_contain_text("ida")
        page.check("#hide")
        page.evaluate("document.getElementById('grid').scrollIntoView()")
        grid_y = page.locator("#grid").bounding_box()["y"]
        (assignment.course.root / "drop/notes.pdf").write_text(
            "This makes the page longer above the grid."
        )
        submit_and_poll("bo")
        expect(page.locator(".row:not(.head)")).to_have_count(2)
        assert page.locator("#grid").bounding_box()["y"] == pytest.approx(grid_y, abs=1)
        assert "ida" not in page.inner_text("#grid").split()
        assert page.errors == []
