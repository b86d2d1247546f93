"""`gdlab init`, `gdlab release` and `gdlab release --solutions` on the bundled course."""

import ast
import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest
from conftest import ROOT
from nbgrader.api import Gradebook
from release_helpers import edit_source, read_files, run_generate_assignment
from submission_files import (
    NOTEBOOK_FILENAME,
    NOTEBOOK_NAME,
    find_cell,
    find_cell_index,
    load_results_by_id,
    make_cell,
    make_solved_notebook,
    run_program,
    write_submission_files,
)

from gdlab.course.assignment import Assignment
from gdlab.course.discovery import ADVANCED_ASSIGNMENT, MAIN_ASSIGNMENT
from gdlab.exceptions import CourseError
from gdlab.grading import grade_assignment
from gdlab.release.backups import RECORD_PATH
from gdlab.release.build import release_assignment, release_solutions
from gdlab.release.contents import get_bundled_reference_directory
from gdlab.release.leak_detection import reject_leaks
from gdlab.release.new_course import init_course
from gdlab_runtime.reference_data import REFERENCE_DATA_PATH

LAST_NOTEBOOK, QUESTION_ID = "06_comparison", "question-a"
PASSED_RUNS_PATH = "gdlab_helpers/shipped/generated/ran.json"


def read_compact_text(directory):
    """Return the concatenated text of every file under `directory`, without whitespace."""
    texts = []
    for name, data in read_files(directory).items():
        if name.endswith(".ipynb"):
            texts += ["".join(entry["source"]) for entry in json.loads(data)["cells"]]
        texts.append(data.decode(errors="replace").replace("\\n", ""))
    return remove_whitespace("".join(texts))


def remove_whitespace(text):
    return re.sub(r"\s", "", text)


def assert_json_close(actual, expected, label):
    """Assert that `actual` equals `expected` up to CPU-dependent rounding error."""
    if isinstance(actual, dict):
        assert actual.keys() == expected.keys(), label
        actual, expected = list(actual.values()), [expected[key] for key in actual]
    if isinstance(actual, list):
        assert len(actual) == len(expected), label
        for pair in zip(actual, expected):
            assert_json_close(*pair, label)
    elif actual != expected:
        assert isinstance(actual, float) and actual == pytest.approx(
            expected, rel=1e-6, abs=1e-6, nan_ok=True
        ), label


def test_init_reproduces_committed_release(tmp_path, monkeypatch):
    # Without keys.json, the checks' reference data is recomputed. The curves and ran.json are
    # reused unless they are stale, because tests/notebooks runs the notebooks.
    ignore = shutil.ignore_patterns("keys.json", "__pycache__")
    shutil.copytree(ROOT / "gdlab_helpers", tmp_path / "bare/gdlab_helpers", ignore=ignore)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "bare"))
    process = run_program(
        "python", "-c", "import gdlab_helpers as h; print(h.__file__)", cwd=tmp_path
    )
    assert process.stdout.startswith(str(tmp_path))
    run_program("gdlab", "init", "course", cwd=tmp_path)

    for assignment_name in MAIN_ASSIGNMENT, ADVANCED_ASSIGNMENT:
        release = tmp_path / "course/release" / assignment_name
        for path in release.glob("*.ipynb"):
            committed = ROOT / "release" / assignment_name / path.name
            assert path.read_bytes() == committed.read_bytes(), (
                f"{committed} is stale: run `make release`"
            )
        generated = read_files(release / REFERENCE_DATA_PATH)
        committed = read_files(get_bundled_reference_directory(assignment_name))
        committed = {
            name: data for name, data in committed.items() if ADVANCED_ASSIGNMENT not in name
        }
        assert generated.keys() == committed.keys(), (
            f"{assignment_name} has stale reference data: run `make release`"
        )
        for name, data in generated.items():
            assert_json_close(json.loads(data), json.loads(committed[name]), name)


@pytest.mark.parametrize("assignment_name", [MAIN_ASSIGNMENT, ADVANCED_ASSIGNMENT])
def test_release_contains_no_solution_marking_guide_or_hidden_input(assignment, assignment_name):
    assignment = Assignment.open(assignment.course.root, assignment_name)
    reject_leaks(assignment, [])
    released_text = read_compact_text(assignment.release_directory)
    for exercise in (
        entry for owner in assignment.all_assignments for entry in owner.source.exercises.values()
    ):
        if exercise.is_written:
            assert remove_whitespace(exercise.solution)[:60] not in released_text
            assert (
                exercise.marking_guide
                and remove_whitespace(exercise.marking_guide)[:60] not in released_text
            )
            continue
        function = next(
            node for node in ast.parse(exercise.solution).body if isinstance(node, ast.FunctionDef)
        )
        body = "".join(
            ast.get_source_segment(exercise.solution, node) for node in function.body[1:]
        )
        assert remove_whitespace(body) not in released_text, exercise.name
        if exercise.name not in assignment.source.exercises:
            continue
        samples = [
            assignment.answer_key.sample_exercise(exercise.name, hidden=is_hidden)
            for is_hidden in (False, True)
        ]
        public, hidden = (
            remove_whitespace(json.dumps(sample.cases[0]["arguments"])) for sample in samples
        )
        assert public in released_text
        if len(hidden) > 100:  # A short hidden input may occur in the release by chance.
            assert hidden not in released_text, exercise.name
    for line in "w=w-step*model.grad(w)", "np.logaddexp(0,", "1-beta1**", "w-step*model.grad_i(":
        assert line not in released_text
    for word in (
        "BEGINSOLUTION",
        "HIDDENTESTS",
        "MARKSCHEME",
        remove_whitespace((assignment.course.answer_key_directory / "seed").read_text()),
    ):
        assert word not in released_text
    with zipfile.ZipFile(assignment.release_directory.with_suffix(".zip")) as archive:
        zipped = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    assert zipped == read_files(assignment.release_directory)


def test_init_course_restricts_permissions_and_rejects_nonempty_directory(tmp_path, assignment):
    other_assignment = init_course(tmp_path / "other")
    for name in "source", "answer_key", "autograded", "submitted", "gradebook.db":
        assert (other_assignment.course.root / name).stat().st_mode & 0o077 == 0, name
    other_hidden_cases = other_assignment.answer_key.get_hidden_cases("gd")
    assert other_hidden_cases != assignment.answer_key.get_hidden_cases("gd")
    with pytest.raises(CourseError, match="not an empty directory"):
        init_course(assignment.course.root)


def test_init_course_creates_gradebook_with_current_schema_version(assignment):
    with closing(sqlite3.connect(assignment.course.root / "gradebook.db")) as db:
        ((schema_version,),) = db.execute("select version_num from alembic_version")
    assert (
        schema_version
        in run_program(
            "python",
            "-c",
            "import nbgrader.api as a; print(a.get_alembic_version())",
            cwd=assignment.course.root,
        ).stdout
    )


def test_generate_assignment_reproduces_release_and_rejects_stale_source(assignment):
    expected = read_files(assignment.release_directory)
    assert run_generate_assignment(assignment).returncode == 0
    assert read_files(assignment.release_directory) == expected

    (assignment.source_directory / "backup.py").write_text("solutions")
    assert (
        "backup.py" in run_generate_assignment(assignment).stderr
        and not (assignment.release_directory / "backup.py").exists()
    )
    (assignment.source_directory / "backup.py").unlink()
    key = assignment.course.answer_key_directory / "gd.toml"
    key.write_text(key.read_text() + '\n[mistake.x]\nmessage = "x"\nedit."step *" = "7 * step *"\n')
    assert "missing or stale" in run_generate_assignment(assignment).stderr


def inject_solution_error(notebook):
    find_cell(notebook, "gd")["source"] = find_cell(notebook, "gd")["source"].replace(
        "step *", "(step) *"
    )


def add_solution_to_setup(notebook):
    find_cell(notebook, "setup")["source"] += "\n### BEGIN SOLUTION\nx = 1\n### END SOLUTION"


def add_scratch_cell(notebook):
    renamed = re.sub(r" *###.*\n?", "", find_cell(notebook, "agd")["source"]).replace(
        "agd", "trial"
    )
    notebook["cells"].append(make_cell(renamed))


def append_to_test_cell(notebook):
    find_cell(notebook, "test-gd")["source"] += "\nassert gd"


@pytest.mark.parametrize(
    ("edit", "expected_error"),
    [
        (inject_solution_error, "gd"),
        (add_scratch_cell, "solution of `agd`"),
        (add_solution_to_setup, "non-solution cell"),
        (append_to_test_cell, "must contain only"),
    ],
)
def test_failed_release_preserves_previous_release(assignment, edit, expected_error):
    before = read_files(assignment.release_directory.parent)
    with pytest.raises(CourseError, match=expected_error):
        release_assignment(edit_source(assignment, NOTEBOOK_NAME, edit))
    assert read_files(assignment.release_directory.parent) == before


@pytest.mark.parametrize(
    "name", ["03_deterministic-Copy1.ipynb", f"{NOTEBOOK_FILENAME}.bak", "old/gd.py"]
)
def test_release_rejects_unlisted_file(assignment, name):
    (assignment.source_directory / "old").mkdir()
    (assignment.source_directory / name).write_bytes(
        (assignment.source_directory / NOTEBOOK_FILENAME).read_bytes()
    )
    with pytest.raises(CourseError, match=re.escape(name)):
        release_assignment(Assignment.open(assignment.course.root))


@pytest.mark.long
def test_release_preserves_manual_grades_when_exercises_change(
    assignment, disabled_crash_detection
):
    write_submission_files(
        assignment,
        "ada",
        {
            NOTEBOOK_FILENAME: make_solved_notebook(assignment),
            "6.ipynb": make_solved_notebook(assignment, LAST_NOTEBOOK, **{QUESTION_ID: "So."}),
        },
    )
    grade_assignment(assignment)
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        stored = gradebook.find_grade(QUESTION_ID, LAST_NOTEBOOK, "gdlab", "ada")
        stored.manual_score, stored.needs_manual_grade = 0.5, False
        gradebook.find_comment(QUESTION_ID, LAST_NOTEBOOK, "gdlab", "ada").manual_comment = "More."
        gradebook.db.commit()
    before = load_results_by_id(assignment)["ada"]

    def regrade(notebook_name, edit):
        changed = edit_source(assignment, notebook_name, edit)
        release_assignment(changed)
        grade_assignment(changed)
        student = load_results_by_id(changed)["ada"]
        with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
            assert gradebook.find_assignment("gdlab").max_score == student.max_points
        return student

    def add_remove_and_reweight(notebook):
        find_cell(notebook, "test-gd")["metadata"]["nbgrader"]["points"] += 7
        for cell_id in "cgd", "test-cgd":
            cell_copy = json.loads(json.dumps(find_cell(notebook, cell_id)).replace("cgd", "twice"))
            notebook["cells"][find_cell_index(notebook, cell_id)] = cell_copy
        find_cell(notebook, "twice")["source"] = (
            "def twice(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION"
        )

    (assignment.course.answer_key_directory / "twice.toml").write_text(
        'inputs = "x = uniform(1, 9)"\n'
    )
    after = regrade(NOTEBOOK_NAME, add_remove_and_reweight)
    assert after.points == before.points + 7 - before.exercises["cgd"].points
    assert "cgd" not in after.exercises and after.exercises["twice"].status == "unanswered"
    assert after.exercises[QUESTION_ID] == before.exercises[QUESTION_ID]
    assert (
        "no cell for `twice`"
        in run_program("gdlab", "grade", cwd=assignment.source_directory).stdout
    )

    removed_cells = []
    after = regrade(
        LAST_NOTEBOOK,
        lambda notebook: removed_cells.append(
            notebook["cells"].pop(find_cell_index(notebook, QUESTION_ID))
        ),
    )
    assert QUESTION_ID not in after.exercises and after.is_final
    after = regrade(LAST_NOTEBOOK, lambda notebook: notebook["cells"].append(removed_cells[0]))
    assert (after.exercises[QUESTION_ID].points, after.exercises[QUESTION_ID].comment) == (
        0.5,
        "More.",
    )

    # After reweighting from 1 to 4 points, the manual grade is preserved but needs review.
    after = regrade(
        LAST_NOTEBOOK,
        lambda notebook: find_cell(notebook, QUESTION_ID)["metadata"]["nbgrader"].update(points=4),
    )
    assert after.exercises[QUESTION_ID].awaits_marking
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        assert gradebook.find_grade(QUESTION_ID, LAST_NOTEBOOK, "gdlab", "ada").manual_score == 0.5


def test_release_solutions_writes_separate_directory_without_marking_guides(assignment):
    before = read_files(assignment.release_directory.parent)
    directory = release_solutions(assignment).with_name("gdlab")
    assert read_files(assignment.release_directory.parent) == before
    published_text = read_compact_text(directory)
    for exercise in assignment.source.exercises.values():
        assert remove_whitespace(exercise.solution) in published_text
        assert (
            not exercise.marking_guide
            or remove_whitespace(exercise.marking_guide) not in published_text
        )
    assert "MARKSCHEME" not in published_text
    solution_files, student_files = (
        {name: data for name, data in read_files(path).items() if name.startswith("gdlab_helpers")}
        for path in (directory, assignment.release_directory)
    )
    per_release_files = dict.fromkeys([RECORD_PATH, PASSED_RUNS_PATH])
    assert solution_files | per_release_files == student_files | per_release_files
