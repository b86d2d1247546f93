"""Grading of notebooks at nonstandard paths, and of notebooks from earlier attempts."""

import json
from datetime import datetime

import pytest
from nbgrader.apps import NbGraderAPI
from platforms import MONDAY, TUESDAY, make_zip
from submission_files import (
    NOTEBOOK_FILENAME,
    NOTEBOOK_NAME,
    get_statuses,
    insert_cells_after,
    load_results_by_id,
    make_solved_notebook,
    read_blank_notebook,
    run_program,
    write_submission_files,
)

from gdlab.gradebook.grade_status import get_grade_status
from gdlab.grading import grade_assignment
from gdlab.lms.collect import collect_download
from gdlab.submissions import extraction
from gdlab.submissions.files import Submission

FIRST_NOTEBOOK = "01_simulation"
WRONG_SIGMOID = "def sigmoid(t):\n    return t"
HIDDEN_PATHS = [
    ".ipynb",
    ".lab.ipynb",
    f".work/{NOTEBOOK_FILENAME}",
    f".ipynb_checkpoints/{NOTEBOOK_NAME}-checkpoint.ipynb",
    *(
        f"{directory}/{NOTEBOOK_FILENAME}"
        for directory in ("gdlab_helpers", "venv", "site-packages", "__MACOSX")
    ),
]


def write_student_files(assignment, student_id, files):
    for name, content in files.items():
        path = assignment.course.submitted_directory / student_id / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content) if isinstance(content, dict) else content)


def make_resubmission_cases(assignment):
    """Return the files of two attempts for each case. Notebook 3 must pass in all of them."""
    gd = assignment.source.exercises["gd"].solution
    resubmitted = {
        f"{FIRST_NOTEBOOK}.ipynb": make_solved_notebook(
            assignment, FIRST_NOTEBOOK, sigmoid=WRONG_SIGMOID
        )
    }
    # Notebook 3 calls an answer and a helper function that notebook 1 defines.
    first = insert_cells_after(
        make_solved_notebook(assignment, FIRST_NOTEBOOK), "sigmoid", "def same(x):\n    return x"
    )
    dependent = make_solved_notebook(
        assignment, gd=gd.replace("w = w0", "w = same(w0) * 2 * sigmoid(0.0)")
    )
    concatenated = first | {"cells": first["cells"] + dependent["cells"]}
    stripped = [
        {"cell_type": cell["cell_type"], "source": cell["source"]} for cell in concatenated["cells"]
    ]
    with_run_magic = insert_cells_after(
        json.loads(json.dumps(dependent)), "setup", f"%run {FIRST_NOTEBOOK}.ipynb"
    )
    gd_with_support_files = gd.replace(
        "w = w0", "from mine.tools import ONE\n    w = w0 * ONE * np.loadtxt('d/x')"
    )
    support_files = {"mine/tools.py": "ONE = 1", "d/x": "1"}
    with_import = insert_cells_after(
        read_blank_notebook(assignment), "cgd", "from everything import *"
    )
    exercises = assignment.source.notebooks[NOTEBOOK_NAME].exercises.values()
    solutions = [
        "import numpy as np",
        *(entry.solution for entry in exercises if not entry.is_written),
    ]
    return {
        "blank": (
            {NOTEBOOK_FILENAME: make_solved_notebook(assignment)},
            {NOTEBOOK_FILENAME: read_blank_notebook(assignment), **resubmitted},
        ),
        "pasted": ({"all.ipynb": concatenated}, resubmitted),
        "stripped": ({"all.ipynb": first | {"cells": stripped}}, resubmitted),
        "runs": (
            {NOTEBOOK_FILENAME: with_run_magic, f"{FIRST_NOTEBOOK}.ipynb": first},
            resubmitted,
        ),
        "imports": (
            {NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd="def gd(): pass")},
            {NOTEBOOK_FILENAME: with_import, "everything.py": "\n".join(solutions), **resubmitted},
        ),
        "needs": (
            {
                NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=gd_with_support_files),
                **support_files,
            },
            {"mine/tools.py": "ONE = 2", "d/x": "2", **resubmitted},
        ),
        "inherits": (
            {f"{FIRST_NOTEBOOK}.ipynb": first, **support_files},
            {
                NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=gd_with_support_files),
                **resubmitted,
            },
        ),
    }


@pytest.fixture(scope="module")
def graded_course(course_factory):
    assignment = course_factory()
    cases = make_resubmission_cases(assignment)
    for day, date in enumerate([MONDAY, TUESDAY]):
        files = {
            f"{case}_{number}_{100 + day}_work.zip": make_zip(days[day])
            for number, (case, days) in enumerate(cases.items(), 101)
        }
        files["dot_201_100_.ipynb"] = make_solved_notebook(assignment)
        for number, name in enumerate(HIDDEN_PATHS, 301):
            files[f"zip_{number}_100_a.zip"] = make_zip(
                {name: make_solved_notebook(assignment), "notes.txt": ""}
            )
        files["big_401_100_lab.ipynb"] = make_solved_notebook(assignment, FIRST_NOTEBOOK)
        files["big_401_100_more.zip"] = bytes(3_000_000)
        (assignment.course.root / "all.zip").write_bytes(make_zip(files, date))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(extraction, "MAX_BYTES", 2_000_000)
            collect_download(assignment, assignment.course.root / "all.zip")
    for number, name in enumerate(HIDDEN_PATHS, 501):
        write_submission_files(assignment, str(number), {name: make_solved_notebook(assignment)})
    write_student_files(assignment, "loose", {NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    write_student_files(
        assignment, "misnamed", {f"lab/{NOTEBOOK_FILENAME}": make_solved_notebook(assignment)}
    )
    write_student_files(
        assignment,
        "beside",
        {
            NOTEBOOK_FILENAME: make_solved_notebook(assignment),
            f"gdlab/{FIRST_NOTEBOOK}.ipynb": make_solved_notebook(assignment, FIRST_NOTEBOOK),
        },
    )
    write_student_files(
        assignment,
        "other",
        {"ps1/a.ipynb": read_blank_notebook(assignment), "ps1/timestamp.txt": "", ".DS_Store": ""},
    )
    before = sorted(assignment.course.submitted_directory.rglob("*"))
    assert not grade_assignment(assignment).errors
    assert sorted(assignment.course.submitted_directory.rglob("*")) == before
    ids = {case: str(number) for number, case in enumerate(cases, 101)}
    return assignment, load_results_by_id(assignment), ids


@pytest.mark.parametrize(
    "case", ["blank", "pasted", "stripped", "runs", "imports", "needs", "inherits"]
)
def test_grade_uses_selected_attempt_for_each_notebook(graded_course, case):
    assignment, results, ids = graded_course
    result = results[ids[case]]
    assert set(get_statuses(result).values()) == {"right"}
    assert get_statuses(result, FIRST_NOTEBOOK) == {"sigmoid": "wrong", "condition_number": "right"}
    assert get_grade_status(assignment, result).is_final


@pytest.mark.parametrize(
    "student_id",
    ["201", "loose", "misnamed", "beside"]
    + [str(first + number) for first in (301, 501) for number in range(len(HIDDEN_PATHS))],
)
def test_grade_finds_notebook_at_nonstandard_path(graded_course, student_id):
    assert set(get_statuses(graded_course[1][student_id]).values()) == {"right"}


def test_grade_includes_loose_notebook_and_excludes_other_assignment(graded_course):
    assert set(get_statuses(graded_course[1]["beside"], FIRST_NOTEBOOK).values()) == {"right"}
    assert "other" not in graded_course[1]


def test_get_grade_status_blocks_grade_for_oversized_upload(graded_course):
    grade_status = get_grade_status(graded_course[0], graded_course[1]["401"])
    assert "more.zip: the upload could not be collected" in grade_status.blocking_reason


def test_compute_digest_skips_ignored_files(assignment):
    write_submission_files(assignment, "ida", {NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    before = Submission(assignment, "ida").compute_digest()
    ignored_files = [
        f".ipynb_checkpoints/{NOTEBOOK_NAME}-checkpoint.ipynb",
        f"._{NOTEBOOK_FILENAME}",
        f".~{NOTEBOOK_FILENAME}",
        ".gitignore",
    ]
    write_submission_files(
        assignment, "ida", dict.fromkeys(ignored_files, read_blank_notebook(assignment))
    )
    write_submission_files(
        assignment, "ida", {".venv/lib/site-packages/a/b.ipynb": {"cells": []}, ".git/a.zip": ""}
    )
    assert Submission(assignment, "ida").compute_digest() == before


@pytest.mark.parametrize("time", ["08:15:00 UTC", "09:15:00 +0100", "09:15:00 Europe/Paris"])
def test_read_timestamp_converts_time_zone_to_utc(assignment, time):
    write_submission_files(assignment, "ida", {"timestamp.txt": f"2027-03-02 {time}\n"})
    assert Submission(assignment, "ida").read_timestamp() == datetime(2027, 3, 2, 8, 15)


def test_nbgrader_and_formgrader_grade_notebook_outside_assignment_directory(assignment):
    for student_id in "ida", "bo":
        write_student_files(
            assignment, student_id, {NOTEBOOK_FILENAME: make_solved_notebook(assignment)}
        )
    assert NbGraderAPI(assignment.course.coursedir, config=assignment.course.config).autograde(
        "gdlab", "bo"
    )["success"]
    assert set(get_statuses(load_results_by_id(assignment)["bo"]).values()) == {"right"}
    run_program("nbgrader", "autograde", "gdlab", cwd=assignment.course.root)
    assert set(get_statuses(load_results_by_id(assignment)["ida"]).values()) == {"right"}
