"""An answer that the grader cannot run is held until it runs or the hold is settled."""

import json
import os
import platform
import site
import sys
from pathlib import Path

import pytest
from submission_files import (
    NOTEBOOK_FILENAME,
    get_statuses,
    insert_cells_after,
    load_results_by_id,
    make_solved_notebook,
    read_blank_notebook,
    run_program,
    write_submission_files,
)

from gdlab.grading import grade_assignment
from gdlab_runtime.receipt import read_python_version

WRONG_GD = "def gd(model, w0, step):\n    while True:\n        yield w0"
RAISING_GD = "def gd(model, w0, step):\n    yield np.no_such_function(w0)"
RECEIPT = {"receipt.json": {"exercises": {"gd": "right", "agd": "right", "adam": "right"}}}


def make_importing_answer(assignment, module):
    return f"from {module} import jit\n@jit\n{assignment.source.exercises['gd'].solution}"


@pytest.fixture(scope="module")
def results(course_factory):
    assignment = course_factory()
    assignment.course.limits.cpu_seconds = 0.5
    solution = assignment.source.exercises["gd"].solution
    for student_id, code in {
        "top-level import": make_importing_answer(assignment, "absent"),
        "local import": solution.replace("w = w0", "import absent; w = w0"),
        "caught import": f"try: from absent import jit\nexcept ImportError: pass\n@jit\n{solution}",
        "unused": f"import absent\n{solution}",
        "unused and wrong": f"import absent\n{WRONG_GD}",
        "type parameter": solution.replace("def gd(", "def gd[T]("),
        "invalid": solution.replace("def gd(", "def gd[T(("),
        "raises": RAISING_GD,
    }.items():
        write_submission_files(
            assignment, student_id, {NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=code)}
        )
    module_notebook = make_solved_notebook(assignment, gd="from mine import gd")
    write_submission_files(
        assignment,
        "module",
        {
            NOTEBOOK_FILENAME: module_notebook,
            "mine.py": make_importing_answer(assignment, "absent"),
        },
    )
    lazy_notebook = make_solved_notebook(assignment, gd="lazy from mine import gd")
    write_submission_files(
        assignment,
        "lazy module",
        {NOTEBOOK_FILENAME: lazy_notebook, "mine.py": make_importing_answer(assignment, "absent")},
    )
    lazy_package = "lazy import absent\n" + solution.replace("w = w0", "w = absent.copy(w0)")
    write_submission_files(
        assignment,
        "lazy package",
        {NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=lazy_package)},
    )
    redefined = insert_cells_after(
        make_solved_notebook(assignment, gd=WRONG_GD),
        "gd",
        make_importing_answer(assignment, "absent"),
    )
    write_submission_files(assignment, "redefined", {NOTEBOOK_FILENAME: redefined})
    for student_id, code in {
        "error": RAISING_GD,
        "wrong": WRONG_GD,
        "slow": f"{WRONG_GD[:-8]}pass",
    }.items():
        write_submission_files(
            assignment,
            f"receipt {student_id}",
            {NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=code)} | RECEIPT,
        )
    write_submission_files(
        assignment, "receipt blank", {NOTEBOOK_FILENAME: read_blank_notebook(assignment)} | RECEIPT
    )
    write_submission_files(
        assignment,
        "invalid receipt",
        {NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=RAISING_GD), "receipt.json": "[1"},
    )
    unknown_syntax = solution.replace("w = w0", "w = w0?.copy()")
    for student_id, version, code in [
        ("newer python", "3.16.0", unknown_syntax),
        ("newer python wrong", "3.16.0", WRONG_GD),
        ("newer python raises", "3.16.0", RAISING_GD),
        ("same python", platform.python_version(), unknown_syntax),
        ("older python", "3.13.5", unknown_syntax),
    ]:
        files = {
            NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=code),
            "receipt.json": {"exercises": {}, "python": version},
        }
        write_submission_files(assignment, student_id, files)
    assert not grade_assignment(assignment).errors
    return load_results_by_id(assignment)


@pytest.mark.parametrize(
    ("student_id", "cause"),
    [
        *(
            (name, "imports absent")
            for name in ("top-level import", "local import", "caught import", "module")
        ),
        ("redefined", "imports absent"),
        ("receipt error", "hand_in()"),
        ("receipt slow", "hand_in()"),
        ("lazy module", "imports absent"),
        ("lazy package", "imports absent"),
        ("newer python", "Python 3.16"),
    ],
)
def test_only_unrunnable_exercise_is_held(results, student_id, cause):
    statuses, result = get_statuses(results[student_id]), results[student_id].exercises["gd"]
    assert statuses.pop("gd") == "not_graded" and set(statuses.values()) == {"right"}
    assert result.points is None and not results[student_id].is_final
    assert cause in result.message and cause in results[student_id].problems[0]


@pytest.mark.parametrize(
    ("student_id", "expected_status"),
    [
        ("unused", "right"),
        ("type parameter", "right"),
        ("unused and wrong", "wrong"),
        ("invalid", "error"),
        ("same python", "error"),
        ("older python", "error"),
        ("newer python wrong", "wrong"),
        ("newer python raises", "error"),
        ("raises", "error"),
        ("invalid receipt", "error"),
        ("receipt wrong", "wrong"),
        ("receipt blank", "unanswered"),
    ],
)
def test_conclusive_result_is_not_held(results, student_id, expected_status):
    assert (
        results[student_id].exercises["gd"].status == expected_status
        and results[student_id].is_final
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"exercises": {}, "python": "3.16.0a1"}', (3, 16)),
        ('{"exercises": {}}', None),
        ('{"python": "unknown"}', None),
        ('{"python": 3.16}', None),
        ("[1", None),
    ],
)
def test_read_python_version_returns_none_for_invalid_receipt(tmp_path, content, expected):
    (tmp_path / "receipt.json").write_text(content)
    assert read_python_version(tmp_path / "receipt.json") == expected


def test_settle_and_package_installation_each_end_hold(assignment, tmp_path, monkeypatch):
    package = f"gdlab_test_{os.getpid()}"
    for student_id in "ada", "bob":
        write_submission_files(
            assignment,
            student_id,
            {
                NOTEBOOK_FILENAME: make_solved_notebook(
                    assignment, gd=make_importing_answer(assignment, package)
                )
            },
        )
    write_submission_files(assignment, "cy", {NOTEBOOK_FILENAME: make_solved_notebook(assignment)})
    stdout = run_program("gdlab", "grade", cwd=assignment.course.root).stdout
    assert f"2 students held: an answer imports {package}" in stdout
    assert f"`pip install {package}`, then grade again" in stdout

    run_program("gdlab", "report", cwd=assignment.course.root)
    assert "2 students held" in (assignment.course.root / "report/index.html").read_text()

    assert "ada: gd" in run_program("gdlab", "settle", "ada", cwd=assignment.course.root).stdout
    assert (
        run_program("gdlab", "settle", "adda", cwd=assignment.course.root, check=False).returncode
        == 1
    )
    grade_assignment(assignment, force=True)
    run_program("gdlab", "export", "-o", "grades.json", cwd=assignment.course.root)
    exported = json.loads((assignment.course.root / "grades.json").read_text())["students"]
    ada, bob = (exported[name]["exercises"]["gd"] for name in ("ada", "bob"))
    assert (ada["verdict"], ada["points"], exported["ada"]["final"]) == ("error", 0, True)
    assert (bob["verdict"], bob["points"], exported["bob"]["final"]) == ("not_graded", None, False)

    module_path = Path(site.getsitepackages()[0], f"{package}.py")
    module_path.write_text("def jit(function):\n    return function")
    try:
        assert grade_assignment(assignment).graded_ids == ["ada", "bob"]
        assert {
            result.exercises["gd"].status for result in load_results_by_id(assignment).values()
        } == {"right"}
    finally:
        module_path.unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="only the Linux sandbox hides PYTHONPATH")
def test_hold_reports_package_found_only_on_pythonpath(assignment, tmp_path, monkeypatch):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/elsewhere.py").write_text("def jit(function):\n    return function")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "extra"))
    write_submission_files(
        assignment,
        "ada",
        {
            NOTEBOOK_FILENAME: make_solved_notebook(
                assignment, gd=make_importing_answer(assignment, "elsewhere")
            )
        },
    )
    assert "only on PYTHONPATH" in run_program("gdlab", "grade", cwd=assignment.course.root).stdout
    assert load_results_by_id(assignment)["ada"].exercises["gd"].points is None
