"""Files that an instructor passes to `gdlab collect` by mistake."""

import json
import zipfile

import pytest
from click.testing import CliRunner
from submission_files import NOTEBOOK_FILENAME, find_cell, load_results_by_id, make_solved_notebook

from gdlab.cli import main
from gdlab.exceptions import CourseError
from gdlab.grading import grade_assignment
from gdlab.lms.collect import collect_download
from gdlab.reports.feedback import write_feedback


def write_download(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, json.dumps(content))
    return path


def test_collect_rejects_invalid_download_and_export_infers_format(
    assignment, tmp_path, monkeypatch
):
    collect_download(
        assignment,
        write_download(
            tmp_path / "a.zip",
            {f"ida_4021_88_{NOTEBOOK_FILENAME}": make_solved_notebook(assignment)},
        ),
    )
    fragment = {"cells": [find_cell(make_solved_notebook(assignment), "gd")]}
    resubmitted_files = {
        "ida_4021_90_one.ipynb": make_solved_notebook(assignment, "01_simulation"),
        "ida_4021_91_Untitled.ipynb": fragment,
    }
    collect_download(assignment, write_download(tmp_path / "b.zip", resubmitted_files))
    grade_assignment(assignment)
    before = load_results_by_id(assignment)
    assert before["4021"].exercises["agd"].status == "right", (
        "the one-cell Untitled.ipynb superseded the earlier complete notebook"
    )

    for invalid_download, message in [
        (write_feedback(assignment).zips["canvas"], "gdlab's feedback"),
        (
            write_download(tmp_path / "essays.zip", {"ida_4021_99_essay.pdf": ""}),
            "another assignment",
        ),
        (write_download(tmp_path / "worksheet.csv", {}), "--roster"),
    ]:
        with pytest.raises(CourseError, match=message):
            collect_download(assignment, invalid_download)
    assert load_results_by_id(assignment) == before

    monkeypatch.chdir(assignment.course.root)
    (roster := tmp_path / "roster.csv").write_text(
        "Student,ID,Section,gdlab (7)\n    Points Possible,,,100\nIda,4021,,\n"
    )
    for arguments in ["-o", "all.json"], ["--roster", str(roster)]:
        assert CliRunner().invoke(main, ["export", *arguments]).exit_code == 0
    assert json.loads((assignment.course.root / "all.json").read_text())["students"]["4021"][
        "final"
    ]
    assert f"4021,,{before['4021'].points:g}" in (assignment.course.root / "grades.csv").read_text()
