"""Creates a student's directory, and checks its answers in a real kernel and with `hand_in`."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import nbformat
from nbclient import NotebookClient
from submission_files import (
    find_cell,
    find_cell_index,
    insert_cells_after,
    make_cell,
    make_solved_notebook,
)


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(json.dumps(content) if isinstance(content, dict) else content)


def create_student_directory(assignment, directory, files, installed_modules=None):
    """Write `files` to `directory`/lab and `installed_modules` to `directory`/site. Return lab."""
    for package in "gdlab_helpers", "gdlab_runtime":
        shutil.copytree(assignment.release_directory / package, directory / "lab" / package)
    write_files(directory / "lab", files)
    write_files(directory / "site", installed_modules or {})
    return directory / "lab"


def make_environment(student_directory):
    return os.environ | {"PYTHONPATH": str(student_directory.with_name("site"))}


def run_checks_in_kernel(assignment, student_directory, notebook_name):
    """Return whether each check passes under "Restart and Run All", in its cell or at the end."""
    names = [
        name
        for name, exercise in assignment.source.notebooks[notebook_name].exercises.items()
        if not exercise.is_written
    ]
    # Run in a copy of `student_directory`, so that files the notebook writes are not submitted.
    run_directory = shutil.copytree(student_directory, student_directory.with_name("run"))
    notebook = nbformat.read(run_directory / f"{notebook_name}.ipynb", 4)
    final_checks = (f"from gdlab_helpers import check\ncheck({name!r})" for name in names)
    notebook.cells += map(nbformat.v4.new_code_cell, final_checks)
    client = NotebookClient(notebook, timeout=600, allow_errors=True)
    client.execute(
        cwd=run_directory, env=make_environment(student_directory) | {"MPLBACKEND": "agg"}
    )
    outputs = json.dumps([cell.get("outputs") for cell in notebook.cells], ensure_ascii=False)
    passed_names = set(re.findall(r"✓ `(\w+)`: right", outputs))
    return {name: name in passed_names for name in names}


def submit_with_hand_in(assignment, student_directory, student):
    """Run `hand_in`, extract its zip into submitted/, and return the receipt's statuses."""
    command = [sys.executable, "-m", "gdlab_helpers", "me"]
    process = subprocess.run(
        command,
        cwd=student_directory,
        env=make_environment(student_directory),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    with ZipFile(student_directory / "gdlab-me.zip") as archive:
        archive.extractall(assignment.get_submission_directory(student))
        return json.loads(archive.read("receipt.json"))["exercises"]


def read_cases(path):
    return {case["name"]: case for case in tomllib.loads(Path(path).read_text())["case"]}


def build_case_files(assignment, case):
    """Return the student's files for one case of coding_styles.toml."""
    name = case["exercise"]
    notebook_name = assignment.source.exercises[name].notebook_name
    notebook = make_solved_notebook(
        assignment, notebook_name, **({name: case["answer"]} if "answer" in case else {})
    )
    for cell_id, lines in case.get("prepend", {}).items():
        find_cell(notebook, cell_id)["source"] = (
            f"{lines}\n{find_cell(notebook, cell_id)['source']}"
        )
    index = find_cell_index(notebook, name)
    notebook["cells"][index:index] = map(make_cell, case.get("before", []))
    insert_cells_after(notebook, f"test-{name}", *case.get("after", []))
    insert_cells_after(notebook, "setup", *case.get("top", []))
    notebook["cells"][:0] = map(make_cell, case.get("first", []))
    solved_notebooks = {
        f"{source_notebook_name}.ipynb": make_solved_notebook(assignment, source_notebook_name)
        for source_notebook_name in assignment.source.notebooks
    }
    return solved_notebooks | {f"{notebook_name}.ipynb": notebook} | case.get("files", {})
