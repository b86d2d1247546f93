"""Helpers that the release tests share."""

import json

from submission_files import run_program

from gdlab.course.assignment import Assignment
from gdlab.course.source_files import list_files


def read_files(directory):
    """Return the content of each file under `directory`, by relative path."""
    return {str(path): (directory / path).read_bytes() for path in list_files(directory)}


def edit_source(assignment, notebook_name, edit):
    """Apply `edit` to the JSON of a source notebook, and return the reopened assignment."""
    path = assignment.source_directory / f"{notebook_name}.ipynb"
    notebook = json.loads(path.read_text())
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
    edit(notebook)
    path.write_text(json.dumps(notebook))
    return Assignment.open(assignment.course.root)


def run_generate_assignment(assignment):
    """Run `nbgrader generate_assignment`, and return the process even if it failed."""
    command = "nbgrader", "generate_assignment", "gdlab", "--force"
    return run_program(*command, cwd=assignment.course.root, check=False)
