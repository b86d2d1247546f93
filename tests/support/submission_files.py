"""Builds submissions and runs commands, for the tests."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path
from unittest.mock import patch

from gdlab.gradebook import load_results
from gdlab.grading import batch

NOTEBOOK_NAME = "03_deterministic"
NOTEBOOK_FILENAME = f"{NOTEBOOK_NAME}.ipynb"
BIN = Path(sys.executable).parent


def read_blank_notebook(assignment, notebook_name=NOTEBOOK_NAME):
    notebook = json.loads((assignment.release_directory / f"{notebook_name}.ipynb").read_text())
    for item in notebook["cells"]:
        item["source"] = "".join(item["source"])
    return notebook


def make_solved_notebook(assignment, notebook_name=NOTEBOOK_NAME, **answers):
    """Return the released notebook with every solution, except where `answers` override one."""
    notebook = read_blank_notebook(assignment, notebook_name)
    for name, exercise in assignment.source.notebooks[notebook_name].exercises.items():
        if not exercise.is_written:
            find_cell(notebook, name)["source"] = exercise.solution
    for name, source in answers.items():
        find_cell(notebook, name)["source"] = source
    return notebook


def make_half_solved_notebook(assignment):
    """Return notebook 3 with one answer of each failure type, and the names of those answers."""
    failing_answers = {
        "gd": "def gd(model, w0, step)\n    yield w0",
        "gd_rate": "def gd_rate(*arguments):\n    print('I forgot to return')",
        "heavy_ball": next(
            code
            for kind, _, code in assignment.answer_key.list_examples("heavy_ball")
            if kind == "mistake"
        ),
        "convex_momenta": "def convex_momenta():\n    yield 1 / 0\n\nnext(convex_momenta())",
        "cgd": find_cell(read_blank_notebook(assignment), "cgd")["source"],
    }
    return make_solved_notebook(assignment, **failing_answers), set(failing_answers)


def find_cell(notebook, cell_id):
    return next(item for item in notebook["cells"] if item.get("id") == cell_id)


def find_cell_index(notebook, cell_id):
    return notebook["cells"].index(find_cell(notebook, cell_id))


def make_cell(source, kind="code"):
    cell = {"cell_type": kind, "id": str(uuid.uuid4()), "metadata": {}, "source": source}
    return cell | ({"execution_count": None, "outputs": []} if kind == "code" else {})


def insert_cells_after(notebook, cell_id, *sources, kind="code"):
    index = find_cell_index(notebook, cell_id) + 1
    notebook["cells"][index:index] = [make_cell(source, kind) for source in sources]
    return notebook


def write_submission_files(assignment, student, files):
    """Write `files`, which map names to notebooks, text or bytes, as a submission."""
    for name, content in files.items():
        path = assignment.get_submission_directory(student) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(content, indent=1) if isinstance(content, dict) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def grade_without_fault_localization(assignment):
    """Grade `assignment` without fault localization, which takes much longer than grading."""
    with patch.object(batch, "compute_search_budgets", return_value={}):
        return batch.grade_assignment(assignment)


def load_results_by_id(assignment):
    return {student.id: student for student in load_results(assignment)}


def get_statuses(student, notebook_name=NOTEBOOK_NAME):
    """Return the status of each function exercise in the notebook `notebook_name`."""
    exercises = student.exercises.values()
    return {
        item.name: item.status
        for item in exercises
        if item.notebook_name == notebook_name and not item.is_written
    }


def run_program(program, *arguments, cwd, check=True, bin=BIN):
    environment = {**os.environ, "PATH": f"{bin}{os.pathsep}{os.environ['PATH']}"}
    command = [bin / program, *map(str, arguments)]
    process = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert not check or process.returncode == 0, process.stdout + process.stderr
    return process
