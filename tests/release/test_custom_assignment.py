"""An assignment on another subject, created in a course as docs/authors.md describes."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT
from minimal_course import create_minimal_course, make_answered_notebook
from submission_files import (
    find_cell,
    insert_cells_after,
    load_results_by_id,
    make_solved_notebook,
    run_program,
    write_submission_files,
)

from gdlab.course.assignment import Assignment
from gdlab.course.source_files import find_referenced_data_files, list_files
from gdlab.exceptions import CourseError
from gdlab.grading import grade_assignment
from gdlab.release import backups
from gdlab.release.build import release_assignment, release_solutions
from gdlab.release.custom_solvers import write_custom_solvers
from gdlab.release.new_assignment import create_assignment
from gdlab.reports.class_report import write_report
from gdlab.reports.feedback import write_feedback

DOC_BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/authors.md").read_text(), re.DOTALL)
SOLVER, TRAPEZOID, WRONG_TRAPEZOID = (text for kind, text in DOC_BLOCKS if kind == "python")
SOLVER_KEY, TRAPEZOID_KEY, METHOD_TABLE = (text for kind, text in DOC_BLOCKS if kind == "toml")
(DIAGNOSIS,) = (text for kind, text in DOC_BLOCKS if kind == "text")
ASSIGNMENT_NAME = "integration"
SCALED = (
    "def scaled(x):\n    ### BEGIN SOLUTION\n    return grids.FACTOR * x + SHIFT\n"
    "    ### END SOLUTION"
)
FILES = {
    "grids.py": "from units import metric\n\nFACTOR = metric.KILO / 8\n",
    "units/__init__.py": "",
    "units/metric.py": "KILO = 1000\n",
    "shift.csv": "0.25\n",
}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def add_notebook_cells(assignment, setup="", exercises=(), experiment=""):
    """Add cells to the notebook of `gdlab new`. `exercises` has (solution, key file) pairs."""
    path = assignment.source_directory / f"{assignment.name}.ipynb"
    notebook = json.loads(path.read_text())
    find_cell(notebook, "setup")["source"].append(f"\n{setup}")
    answer, test = notebook["cells"][3:5]
    for solution, key in exercises:
        name = re.search(r"def (\w+)", solution)[1]
        copies = json.loads(json.dumps([answer, test]).replace(answer["id"], name))
        copies[0]["source"] = solution
        notebook["cells"][5:5] = copies
        (assignment.course.answer_key_directory / f"{name}.toml").write_text(key)
    if experiment:
        insert_cells_after(notebook, "question-equality", experiment)
    path.write_text(json.dumps(notebook))
    return Assignment.open(assignment.course.root, assignment.name)


def add_assignment(assignment, name):
    create_assignment(assignment, name)
    return Assignment.open(assignment.course.root, name)


def run_as_student(directory, notebook_name, code):
    """Run the notebook without `check` and `hand_in`, then `code`, and return the output."""
    cells = json.loads((directory / f"{notebook_name}.ipynb").read_text())["cells"]
    sources = ["".join(item["source"]) for item in cells if item["cell_type"] == "code"]
    sources = [source for source in sources if not re.match(r"check\(|hand_in\(", source)]
    script = "\n".join([*sources, code]).replace("%matplotlib inline", "")
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def course_template(course_factory):
    root = course_factory().course.root
    for directory in "source/gdlab", "source/gdlab-advanced", "release":
        shutil.rmtree(root / directory)
    run_program("gdlab", "new", ASSIGNMENT_NAME, cwd=root)
    with (root / "nbgrader_config.py").open("a") as config:
        config.write('c.Release.extra_files = ["*.csv"]\n')
    write_files(root / "source" / ASSIGNMENT_NAME, FILES)
    setup = '%matplotlib inline\nimport grids\nSHIFT = float(np.loadtxt("shift.csv"))'
    exercises = (TRAPEZOID, TRAPEZOID_KEY), (SCALED, 'inputs = "x = uniform(1, 2)"')
    release_assignment(
        add_notebook_cells(
            Assignment.open(root), setup, exercises, "import units\nunits.metric.KILO"
        )
    )
    return root


@pytest.fixture
def custom_assignment(course_template, tmp_path):
    return Assignment.open(shutil.copytree(course_template, tmp_path / "course"), ASSIGNMENT_NAME)


@pytest.fixture(scope="module")
def graded_assignment(course_template, tmp_path_factory):
    """The graded custom assignment.

    Ada submits with `hand_in`. The other students submit the notebook alone or with a grids.py.
    """
    assignment = Assignment.open(
        shutil.copytree(course_template, tmp_path_factory.mktemp("own") / "course")
    )
    directory = shutil.copytree(
        assignment.release_directory, assignment.course.root.parent / ASSIGNMENT_NAME
    )
    notebook = {f"{ASSIGNMENT_NAME}.ipynb": make_solved_notebook(assignment, ASSIGNMENT_NAME)}
    write_files(
        directory,
        {f"{ASSIGNMENT_NAME}.ipynb": json.dumps(make_solved_notebook(assignment, ASSIGNMENT_NAME))},
    )
    assignment.hand_in_output = run_as_student(directory, ASSIGNMENT_NAME, "hand_in('Ada')")
    (archive_path,) = directory.glob("*.zip")
    with zipfile.ZipFile(archive_path) as archive_file:
        write_submission_files(
            assignment, "ada", {name: archive_file.read(name) for name in archive_file.namelist()}
        )
    write_submission_files(assignment, "notebook-only", notebook)
    write_submission_files(assignment, "broken", notebook | {"grids.py": "def ("})
    notebook_with_own_module = make_solved_notebook(
        assignment, ASSIGNMENT_NAME, scaled="def scaled(x):\n    return grids.mine(x) + SHIFT"
    )
    write_submission_files(
        assignment,
        "extended",
        {
            f"{ASSIGNMENT_NAME}.ipynb": notebook_with_own_module,
            "grids.py": "mine = lambda x: 125 * x",
        },
    )
    write_submission_files(
        assignment,
        "wrong",
        {
            f"{ASSIGNMENT_NAME}.ipynb": make_solved_notebook(
                assignment, ASSIGNMENT_NAME, trapezoid=WRONG_TRAPEZOID
            )
        },
    )
    grade_assignment(assignment)
    return assignment


def test_hand_in_and_grader_load_custom_modules_and_data(graded_assignment):
    assert "scores 6 of 6" in graded_assignment.hand_in_output
    points = {key: student.points for key, student in load_results_by_id(graded_assignment).items()}
    assert points == {"ada": 6, "notebook-only": 6, "broken": 4, "extended": 6, "wrong": 4}


def test_key_with_only_inputs_yields_diagnosis_and_fault_location(graded_assignment):
    result = load_results_by_id(graded_assignment)["wrong"].exercises["trapezoid"]
    assert (result.mistake, result.lines) == ("constant-factor", [4])
    code = f"""
from IPython import InteractiveShell
shell = InteractiveShell.instance(user_ns=dict(check=check))
for source in {WRONG_TRAPEZOID!r}, "check('trapezoid')":
    shell.run_cell(source, store_history=True)
"""
    output = run_as_student(graded_assignment.release_directory, ASSIGNMENT_NAME, code)
    assert all(line in output for line in DIAGNOSIS.splitlines()), output


def test_generated_pages_do_not_mention_gradient_descent(graded_assignment):
    pages = (
        write_feedback(graded_assignment).pages["wrong"],
        write_report(graded_assignment),
        graded_assignment.release_directory / "README.md",
    )
    for page in pages:
        text = page.read_text().replace("linear-gradient", "")
        assert not re.search(r"(?i)gradient|descent|solver|optimis|\bgd\b", text), page
        assert re.search(rf"(# |>){ASSIGNMENT_NAME}\b", text), page


def test_changed_module_changes_grading_digest(graded_assignment, tmp_path):
    assignment = Assignment.open(
        shutil.copytree(graded_assignment.course.root, tmp_path / "course")
    )
    write_files(assignment.source_directory, {"units/metric.py": "KILO = 1024\n"})
    assert assignment.grading_digest != graded_assignment.grading_digest


def test_changed_data_file_invalidates_grades(tmp_path):
    root = create_minimal_course(tmp_path / "course", week=["1_first"])
    path = root / "source/week/1_first.ipynb"
    with_data = path.read_text().replace("as np", "as np; FACTOR = np.loadtxt('factor.txt')")
    path.write_text(with_data.replace("2 * x", "FACTOR * x"))
    for factor, expected_status in ("3", "wrong"), ("2", "right"):
        write_files(path.parent, {"factor.txt": factor})
        assignment = Assignment.open(root, "week")
        write_submission_files(
            assignment, "ada", make_answered_notebook(assignment, "1_first", double="2 * x")
        )
        grade_assignment(assignment)
        assert load_results_by_id(assignment)["ada"].exercises["double"].status == expected_status

    write_files(path.parent, {"slides.pdf": "No solution reads this."})
    assert Assignment.open(root, "week").answer_key.digest == assignment.answer_key.digest
    write_files(path.parent, {"factor.txt": "3"})
    assert (
        load_results_by_id(Assignment.open(root, "week"))["ada"].exercises["double"].status
        == "not_graded"
    )


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("data = 1  # the sizes", []),
        ("open('sizes')", ["sizes"]),
        ("np.load(f'{name}.npy')", ["a.npy"]),
        ("Path('data').iterdir()", ["b.csv"]),
        ("import grids  # 'grids.py'", []),
    ],
)
def test_find_referenced_data_files_matches_string_literals(tmp_path, code, expected):
    write_files(tmp_path, dict.fromkeys(["a.npy", "data/b.csv", "sizes", "grids.py"], ""))
    assert [path.name for path in find_referenced_data_files(tmp_path, code)] == expected


def test_modules_with_same_name_are_isolated_per_assignment(custom_assignment):
    second_assignment = add_assignment(custom_assignment, "week2")
    write_files(second_assignment.source_directory, {"grids.py": "FACTOR = 7\nSHIFT = 0\n"})
    exercise = SCALED.replace("scaled", "times"), 'inputs = "x = uniform(1, 2)"'
    second_assignment = add_notebook_cells(
        second_assignment, "import grids\nfrom grids import SHIFT", [exercise]
    )
    release_assignment(second_assignment)
    assert "mean_square2" in second_assignment.source.exercises
    assert (
        custom_assignment.source.solutions["scaled"](1),
        second_assignment.source.solutions["times"](1),
    ) == (125.25, 7)
    write_files(
        custom_assignment.release_directory,
        {
            f"{ASSIGNMENT_NAME}.ipynb": json.dumps(
                make_solved_notebook(custom_assignment, ASSIGNMENT_NAME)
            )
        },
    )
    code = "from gdlab_helpers import my_work\nprint(my_work('scaled')(1), grids.FACTOR)"
    assert run_as_student(second_assignment.release_directory, "week2", code) == "125.25 7\n"


@pytest.mark.parametrize(
    ("files", "expected_error"),
    [
        ({"exam.py": "ANSWER = 42"}, "would receive exam.py"),
        ({"units/rules.py": TRAPEZOID}, "rules.py.*solution of `trapezoid`"),
        ({"README.md": f"```\n{TRAPEZOID}```"}, "README.md.*solution of `trapezoid`"),
        ({"grids.py": "1 / 0"}, "integration.ipynb: `setup` fails .ZeroDivisionError"),
    ],
)
def test_release_rejects_invalid_source_file(custom_assignment, files, expected_error):
    write_files(custom_assignment.source_directory, files)
    with pytest.raises(CourseError, match=expected_error):
        release_assignment(custom_assignment)


@pytest.mark.parametrize("name", [ASSIGNMENT_NAME, "Integration", "../up", "a b", ".hidden", ""])
def test_create_assignment_rejects_duplicate_or_invalid_name(course_template, name):
    before = sorted(course_template.rglob("*"))
    with pytest.raises(CourseError, match="exists already|not a valid assignment name"):
        create_assignment(Assignment.open(course_template), name)
    assert sorted(course_template.rglob("*")) == before


def test_new_notebook_has_same_colab_setup_as_bundled_notebooks(course_template, main_source):
    def extract_colab_setup(notebook):
        lines = re.search(
            r'if "google.colab".*?\n\n(?! )', notebook.setup_cell["source"], re.DOTALL
        )[0]
        return lines.replace(notebook.name, "")

    notebooks = (
        *Assignment.open(course_template).source.notebooks.values(),
        *main_source.notebooks.values(),
    )
    assert len(set(map(extract_colab_setup, notebooks))) == 1


def test_release_preserves_custom_readme_and_requirements(custom_assignment):
    for readme in "# Quadrature <b>\n\nFirst.\n", "# Quadrature <b>\n\nSecond.\n", None:
        if readme:
            write_files(
                custom_assignment.source_directory,
                {"README.md": readme, "requirements.txt": "sympy\nNumPy>=2.1"},
            )
            expected = readme
        release_assignment(custom_assignment)
        for directory in custom_assignment.source_directory, custom_assignment.release_directory:
            assert (directory / "README.md").read_text() == expected
            lines = (directory / "requirements.txt").read_text().splitlines()
            assert lines[:2] == ["sympy", "NumPy>=2.1"] and len(lines) == 11
    assert not (custom_assignment.course.root / backups.BACKUP_DIRECTORY_NAME).exists()
    assert "Quadrature &lt;b&gt;" in write_report(custom_assignment).read_text()
    (custom_assignment.source_directory / "README.md").unlink()
    release_assignment(custom_assignment)
    assert "hand_in(" in (custom_assignment.release_directory / "README.md").read_text()


def remove_release_record(assignment):
    """Simulate a release by a version of gdlab that wrote no `ReleaseRecord`."""
    archive = assignment.release_directory.with_suffix(".zip")
    for directory in assignment.source_directory, assignment.release_directory:
        (directory / backups.RECORD_PATH).unlink()
        write_files(directory, {"README.md": "An older guide.", "gdlab_helpers/older.py": ""})
    shutil.make_archive(
        archive.with_suffix(""), "zip", assignment.release_directory.parent, ASSIGNMENT_NAME
    )


@pytest.mark.parametrize("has_record", [True, False])
def test_release_backs_up_and_reports_edited_generated_files(custom_assignment, has_record):
    if not has_record:
        remove_release_record(custom_assignment)
    edits = {
        f"source/{ASSIGNMENT_NAME}/gdlab_helpers/methods.py": "# Mine.",
        f"source/{ASSIGNMENT_NAME}/gdlab_helpers/added.py": "# New.",
        f"release/{ASSIGNMENT_NAME}/{ASSIGNMENT_NAME}.ipynb": "{}",
    }
    write_files(custom_assignment.course.root, edits)
    output = run_program("gdlab", "release", cwd=custom_assignment.course.root).stdout
    (backup_directory,) = (custom_assignment.course.root / backups.BACKUP_DIRECTORY_NAME).iterdir()
    assert {
        str(path): (backup_directory / path).read_text() for path in list_files(backup_directory)
    } == edits
    assert str(backup_directory) in output and all(name in output for name in edits)
    assert "hand_in(" in (custom_assignment.release_directory / "README.md").read_text()


def test_release_backs_up_only_edited_files(custom_assignment):
    backed_up_paths = []
    release_solutions(custom_assignment)
    add_notebook_cells(custom_assignment, "import math")
    custom_assignment = Assignment.open(custom_assignment.course.root)
    write_files(custom_assignment.course.root, {f"solutions/{ASSIGNMENT_NAME}/notes.txt": "Mine."})
    with zipfile.ZipFile(custom_assignment.release_directory.with_suffix(".zip"), "a") as archive:
        archive.writestr("slides.txt", "Mine.")
    for build in release_assignment, release_solutions:
        build(custom_assignment, lambda files, directory: backed_up_paths.extend(map(str, files)))
    assert backed_up_paths == [
        f"release/{ASSIGNMENT_NAME}.zip",
        f"solutions/{ASSIGNMENT_NAME}/notes.txt",
    ]


def test_method_table_and_add_method_register_solvers(custom_assignment):
    add_notebook_cells(custom_assignment, exercises=[(SOLVER, SOLVER_KEY + METHOD_TABLE)])
    race_assignment = add_assignment(custom_assignment, "race")
    setup = "from gdlab_helpers import add_method, compare, make_problem, playground, race"
    experiment = (
        'add_method("Long", "sign_descent", step=0.02)\n'
        'traces = compare(make_problem("linear", n_features=5), ["sign_descent", "Long"], 4)'
    )
    race_assignment = add_notebook_cells(race_assignment, setup, experiment=experiment)
    release_assignment(race_assignment)
    code = """
import inspect
print([(trace.label, trace.recorded, trace.gaps[-1] < trace.gaps[0]) for trace in traces])
print(list(inspect.signature(compare).parameters["methods"].default)[-2:])
print(race().controls["run sign_descent"].value, playground().controls["method"].options[-2])
"""
    assert run_as_student(race_assignment.release_directory, "race", code).replace(
        "np.True_", "True"
    ).splitlines()[-3:] == [
        "[('Sign descent', True, True), ('Long', True, True)]",
        "['sign_descent', 'Long']",
        "True ('Sign descent', 'sign_descent')",
    ]

    def read_recorded_curves():
        curves = (
            race_assignment.release_directory / "gdlab_helpers/shipped/generated/curves/race.json"
        )
        values = [item["values"] for item in json.loads(curves.read_text())["entries"]]
        return [curve["y"] for curve in values if "y" in curve]

    small_step_curve, large_step_curve = read_recorded_curves()
    (custom_assignment.course.answer_key_directory / "sign_descent.toml").write_text(
        SOLVER_KEY + "[method]\nstep = 0.02"
    )
    release_assignment(Assignment.open(custom_assignment.course.root, "race"))
    assert small_step_curve != large_step_curve and read_recorded_curves() == [
        large_step_curve,
        large_step_curve,
    ]


@pytest.mark.parametrize(
    ("table", "expected_error"),
    [
        ("", "needs `step`"),
        ("step = 1\nstpe = 2", "has `stpe`, which is not one of: label, step"),
        ("step = 1\nlabel = 3", "needs a non-empty string"),
        ('step = "1 / lip"', "NameError"),
    ],
)
def test_write_custom_solvers_rejects_invalid_method_table(
    custom_assignment, table, expected_error
):
    assignment = add_notebook_cells(
        custom_assignment, exercises=[(SOLVER, f"{SOLVER_KEY}[method]\n{table}")]
    )
    with pytest.raises(CourseError, match=f"sign_descent.toml: .method. .*{expected_error}"):
        write_custom_solvers(assignment, custom_assignment.course.root)
