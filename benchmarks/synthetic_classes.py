"""Synthetic classes for the grading benchmark. Each student's code has a different syntax tree."""

import json
import re
import shutil
from pathlib import Path
from zipfile import ZipFile

from gdlab.course.assignment import Assignment
from gdlab.demo.synthetic_class import write_synthetic_class
from gdlab_runtime.notebook import cells


def copy_course(assignment: Assignment, directory: Path) -> Assignment:
    """Copy the course of `assignment` to `directory`, and return the assignment of the copy."""
    return Assignment.open(shutil.copytree(assignment.course.root, directory), assignment.name)


def create_mixed_class(template: Assignment, directory: Path, student_count: int) -> Assignment:
    """Copy `template` to `directory` and add submissions with correct, wrong and blank answers."""
    assignment = copy_course(template, directory)
    write_synthetic_class(assignment, student_count, seed=1)
    _make_answers_unique(assignment)
    return assignment


def create_solved_class(template: Assignment, directory: Path, student_count: int) -> Assignment:
    """Copy `template` to `directory` and add submissions in which every answer is correct."""
    assignment = copy_course(template, directory)
    write_synthetic_class(assignment, 1)  # The first synthetic student solves every exercise.
    (first_id,) = assignment.list_student_ids()
    for offset in range(1, student_count):
        shutil.copytree(
            assignment.get_submission_directory(first_id),
            assignment.get_submission_directory(str(int(first_id) + offset)),
        )
    _make_answers_unique(assignment)
    return assignment


def write_moodle_download(assignment: Assignment, zip_path: Path) -> Path:
    """Write the submissions to `zip_path` in Moodle's layout, and return `zip_path`."""
    with ZipFile(zip_path, "w") as archive:
        for student_id in assignment.list_student_ids():
            directory = f"Synthetic Student {student_id}_{student_id}_assignsubmission_file"
            for path in assignment.get_submission_directory(student_id).iterdir():
                archive.write(path, f"{directory}/{path.name}")
    return zip_path


def _make_answers_unique(assignment: Assignment) -> None:
    """Insert a no-op statement with the student's id at the start of each answered function."""
    for student_id in assignment.list_student_ids():
        for path in assignment.get_submission_directory(student_id).glob("*.ipynb"):
            notebook = json.loads(path.read_bytes())
            blank_cells = assignment.blank_notebooks[path.stem].cells
            blank_sources = {cell.source for cell in blank_cells}
            for cell in notebook["cells"]:
                source = cells.get_cell_source(cell)
                if cell["id"] in assignment.manifest.function_names and source not in blank_sources:
                    header = rf"(?ms)^def {cell['id']}\(.*?:\n(    \"\"\".*?\"\"\"\n)?"
                    cell["source"] = re.sub(header, rf"\g<0>    assert '{student_id}'\n", source)
            path.write_text(json.dumps(notebook, indent=1))
