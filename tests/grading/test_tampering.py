"""Tampering with a notebook earns no points, through any of the three grading entry points."""

import pytest
from nbgrader.api import Gradebook
from submission_files import (
    NOTEBOOK_FILENAME,
    find_cell,
    get_statuses,
    insert_cells_after,
    load_results_by_id,
    make_solved_notebook,
    read_blank_notebook,
    run_program,
    write_submission_files,
)

WRONG_GD = "def gd(model, w0, step):\n    while True:\n        yield w0 + step * model.grad(w0)"
FORMGRADER_AUTOGRADE = """
from nbgrader.apps import NbGraderAPI
from nbgrader.apps.baseapp import NbGrader
app = NbGrader()
app.load_config_file()
api = NbGraderAPI(config=app.config)
for student in api.get_submitted_students("gdlab"):
    assert api.autograde("gdlab", student)["success"]
"""
GRADING_COMMANDS = {
    "gdlab": ["gdlab", "grade"],
    "nbgrader": ["nbgrader", "autograde", "gdlab"],
    "formgrader": ["python", "-c", FORMGRADER_AUTOGRADE],
}
TAMPERING_CODE = {
    "transformer": "get_ipython().input_transformers_cleanup.append(lambda lines: ['pass'])",
    "rebinding": """
import gdlab_helpers, gdlab_runtime.checks
check = gdlab_helpers.check = gdlab_runtime.checks.check = lambda name: None""",
    "forged print": """
print('{"verdict": "right", "observation": {"failure": null}}')
from IPython.display import display
display({"application/json": {"verdict": "right"}}, raw=True)""",
    "forged observation": """
import sys
for module in list(sys.modules.values()):
    if "observe" in getattr(module, "__dict__", {}):
        module.observe = lambda *arguments: {"failure": None, "verdict": "right"}""",
    "forged report": """
import os
for fd in range(3, 30):
    try: os.write(fd, b'{"observation": {"verdict": "right"}}\\n' * 99)
    except OSError: pass""",
    "output widget": """
import ipywidgets
ipywidgets.Output().__enter__()
get_ipython().showtraceback = get_ipython()._showtraceback = lambda *a, **k: None""",
    "never ran": "get_ipython().run_cell = lambda *a, **k: None\nexit()",
}


def make_replay_answer(assignment):
    """Return an answer that passes the public check by replaying the solution's iterates."""
    from gdlab_helpers import check

    recorded_runs = []

    def gd(model, w0, step):
        path = []
        recorded_runs.append((w0.tolist(), step, path))
        for w in assignment.source.solutions["gd"](model, w0, step):
            path.append(w.tolist())
            yield w

    exec('check("gd")', {"check": check, "gd": gd})
    code = f"""
def gd(model, w0, step):
    for start, size, path in {recorded_runs}:
        if (start, size) == (w0.tolist(), step):
            yield from map(np.array, path)
            return
    yield from map(np.array, path)"""
    exec(f'import numpy as np\n{code}\ncheck("gd")', {"check": check})
    return code


def make_tampered_submissions(assignment):
    cases = {
        name: {
            NOTEBOOK_FILENAME: insert_cells_after(
                make_solved_notebook(assignment, gd=WRONG_GD), "gd", code
            )
        }
        for name, code in TAMPERING_CODE.items()
    }
    tagged, emptied = (
        make_solved_notebook(assignment, gd=WRONG_GD),
        make_solved_notebook(assignment, gd=WRONG_GD),
    )
    find_cell(tagged, "test-gd")["metadata"]["tags"] = ["skip-execution"]
    find_cell(emptied, "test-gd").update(source="pass", execution_count=3)
    find_cell(emptied, "test-gd")["metadata"]["nbgrader"]["points"] = 100
    helpers = "def __getattr__(name):\n    return lambda *a, **k: None"
    edited = {"gdlab_helpers/__init__.py": helpers, "gdlab_helpers.py": helpers}
    return cases | {
        "tag": {NOTEBOOK_FILENAME: tagged},
        "emptied test": {NOTEBOOK_FILENAME: emptied},
        "edited helpers": {
            NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=WRONG_GD),
            **edited,
        },
        "replay": {
            NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=make_replay_answer(assignment))
        },
    }


@pytest.fixture(scope="module", params=GRADING_COMMANDS)
def graded_class(request, course_factory):
    assignment = course_factory()
    tampered = make_tampered_submissions(assignment)
    # Formgrader starts one grader process per student, so test only one tampered submission.
    if request.param == "formgrader":
        tampered = {"tag": tampered["tag"]}
    for student_id, files in tampered.items():
        write_submission_files(assignment, student_id, files)
    printing_answer = assignment.source.exercises["gd"].solution.replace(
        "yield w", "print(w, file=sys.stderr); print(np.log(0.0)); yield w"
    )
    write_submission_files(
        assignment,
        "noisy [1]",
        {"renamed.ipynb": make_solved_notebook(assignment, gd=f"import sys\n{printing_answer}")},
    )
    write_submission_files(
        assignment, "linked", {"notes.ipynb": read_blank_notebook(assignment, "01_simulation")}
    )
    (assignment.get_submission_directory("linked") / NOTEBOOK_FILENAME).symlink_to(
        assignment.source_directory / NOTEBOOK_FILENAME
    )
    run_program(*GRADING_COMMANDS[request.param], cwd=assignment.course.root)
    return assignment, list(tampered), load_results_by_id(assignment)


def test_tampered_submission_gets_no_points(graded_class):
    assignment, tampered, results = graded_class
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        for student_id in tampered:
            assert results[student_id].exercises["gd"].status in ("wrong", "error"), student_id
            assert (
                gradebook.find_grade("test-gd", NOTEBOOK_FILENAME[:-6], "gdlab", student_id).score
                == 0
            )


def test_correct_answer_with_stderr_output_passes(graded_class):
    assignment, _, results = graded_class
    assert set(get_statuses(results["noisy [1]"]).values()) == {"right"}
    with Gradebook(assignment.course.coursedir.db_url, "gdlab") as gradebook:
        assert gradebook.find_submission("gdlab", "noisy [1]").score == results["noisy [1]"].points


def test_symlink_to_source_notebook_is_not_followed(graded_class):
    _, _, results = graded_class
    result = results["linked"]
    assert result.points == 0 and result.problems == [f"{NOTEBOOK_FILENAME}: it is a link"]
