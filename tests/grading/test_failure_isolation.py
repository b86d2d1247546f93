"""An error, timeout or crash affects only the exercise that causes it."""

from unittest.mock import patch

import psutil
import pytest
from submission_files import (
    NOTEBOOK_FILENAME,
    find_cell,
    get_statuses,
    insert_cells_after,
    load_results_by_id,
    make_solved_notebook,
    write_submission_files,
)

from gdlab.grading import grade_assignment

SLEEP_SECONDS = "31415.9"  # A unique argument that identifies this module's `sleep` processes.
LOOP = "while True:\n        "
FAILING_ANSWERS = {
    "syntax error": ("yield (", "error"),
    "exception": ("yield 1 / 0", "error"),
    "infinite loop": (f"{LOOP}pass\n    yield", "timeout"),
    "never yields": (f"{LOOP}w0 = w0 - step * model.grad(w0)", "timeout"),
    "ignores interrupts": (
        "import signal\n    for s in 2, 14, 15, 24, 26, 27: signal.signal(s, signal.SIG_IGN)\n"
        f"    {LOOP}try: sum(range(10**9))\n        except BaseException: pass",
        "timeout",
    ),
    "sleeps": ("import time; time.sleep(1e6)", "timeout"),
    "os._exit": ("import os; os._exit(0)", "error"),
    "sys.exit": ("raise SystemExit", "error"),
    "segfault": ("import ctypes; ctypes.string_at(0)", "error"),
    "recursion": ("return gd(model, w0, step)", "error"),
    "out of memory": (f"arrays = []\n    {LOOP}arrays.append(np.empty(10**7))", "error"),
    "infinite output": (f"import os\n    {LOOP}os.write(1, b'x' * 999)", "timeout"),
    "infinite file": (f"file = open('big', 'w')\n    {LOOP}file.write('x' * 10**6)", "error"),
    "many processes": (
        "import subprocess\n"
        f"    for _ in range(40): subprocess.Popen(['sleep', '{SLEEP_SECONDS}'])\n"
        "    import time; time.sleep(9)",
        "error",
    ),
}
FAILING_ADDED_CELLS = {
    "added syntax error": "def (",
    "added loop": "while True: pass",
    "added many loops": "while True: pass\n" * 1000,
    "added exit": "import os; os._exit(1)",
    "added out of memory": "arrays = []\nwhile True: arrays.append(np.empty(10**7))",
    "added fork": "import os; os.fork()",
    "added child": (
        f"from subprocess import *; Popen(['sleep', '{SLEEP_SECONDS}'], start_new_session=True)"
    ),
    "added huge cell": "x = 1\n" * 20_000,
    "added deep cell": "(" * 5000 + ")" * 5000,
}


@pytest.fixture(scope="module")
def results(course_factory):
    assignment = course_factory()
    assignment.course.limits.cpu_seconds = 0.25
    for student_id, (body, _) in FAILING_ANSWERS.items():
        write_submission_files(
            assignment,
            student_id,
            {
                NOTEBOOK_FILENAME: make_solved_notebook(
                    assignment, gd=f"def gd(model, w0, step):\n    {body}"
                )
            },
        )
    for student_id, code in FAILING_ADDED_CELLS.items():
        write_submission_files(
            assignment,
            student_id,
            {
                NOTEBOOK_FILENAME: insert_cells_after(
                    make_solved_notebook(assignment), "setup", code
                )
            },
        )
    write_submission_files(
        assignment,
        "top-level loop",
        {NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd="while True: pass")},
    )
    dependent_answer = assignment.source.exercises["strongly_convex_momentum"].solution.replace(
        "np.sqrt", "root"
    )
    slow_notebook = make_solved_notebook(assignment, strongly_convex_momentum=dependent_answer)
    insert_cells_after(
        slow_notebook, "setup", *["while True: pass"] * 5, "root = np.vectorize(np.sqrt)"
    )
    write_submission_files(assignment, "added slow cells", {NOTEBOOK_FILENAME: slow_notebook})
    experiment_notebook = make_solved_notebook(assignment)
    for experiment in assignment.source.notebooks["03_deterministic"].experiment_cells:
        find_cell(experiment_notebook, experiment["id"])["source"] += (
            "\nnp.sqrt.__class__; globals().clear()"
        )
    write_submission_files(
        assignment, "added experiments", {NOTEBOOK_FILENAME: experiment_notebook}
    )
    # Fault localization also runs the failing answers, so shorten the search timeout.
    with patch("gdlab.grading.fault_localization.SEARCH_TIMEOUT_SECONDS", 0.25):
        assert not grade_assignment(assignment).errors
    return load_results_by_id(assignment)


@pytest.mark.parametrize(
    ("student_id", "expected_status"),
    [(name, expected_status) for name, (_, expected_status) in FAILING_ANSWERS.items()]
    + [("top-level loop", "timeout")],
)
def test_failing_answer_affects_only_its_exercise(results, student_id, expected_status):
    statuses = get_statuses(results[student_id])
    assert statuses.pop("gd") == expected_status
    assert results[student_id].exercises["gd"].points == 0
    assert set(statuses.values()) == {"right"}


@pytest.mark.parametrize(
    "student_id", [*FAILING_ADDED_CELLS, "added experiments", "added slow cells"]
)
def test_failing_added_cell_affects_no_exercise(results, student_id):
    assert set(get_statuses(results[student_id]).values()) == {"right"}


def test_grading_leaves_no_child_process(results):
    commands = [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    assert ["sleep", SLEEP_SECONDS] not in commands


def test_module_patch_does_not_affect_other_notebooks(assignment):
    patching_notebook = insert_cells_after(
        make_solved_notebook(assignment, "01_simulation"), "setup", "np.sqrt = np.log = None"
    )
    write_submission_files(
        assignment,
        "ada",
        {
            "01_simulation.ipynb": patching_notebook,
            NOTEBOOK_FILENAME: make_solved_notebook(assignment),
        },
    )
    grade_assignment(assignment)
    assert set(get_statuses(load_results_by_id(assignment)["ada"]).values()) == {"right"}
