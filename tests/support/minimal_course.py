"""Helpers for a course of minimal notebooks, and for Moodle files with per-assignment ids."""

import csv
import json
import shutil
from contextlib import chdir

import nbformat
from click.testing import CliRunner
from conftest import ROOT
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from platforms import format_csv, make_worksheet_rows, make_zip

from gdlab.cli import main
from gdlab.course.assignment import Assignment
from gdlab.gradebook import GradebookSession
from gdlab.marking.actions import MarkingAction
from gdlab.marking.rubric import MarkingDecision, RubricItem
from gdlab.marking.service import MarkingService

FORMULAS = {"double": "2 * x", "quadruple": "4 * x", "cube": "x**3"}
FUNCTION_NAMES = {"1_first": "double", "2_second": "quadruple", "3_third": "cube"}
SETUP = "import numpy as np\nfrom gdlab_helpers import check, hand_in, kindly, my_work"


def _add_nbgrader_metadata(cell, name, **flags):
    cell.id = name
    defaults = {"grade": False, "solution": False, "locked": False, "task": False}
    cell.metadata.nbgrader = {"grade_id": name, "schema_version": 3, **defaults, **flags}
    return cell


def write_source_notebook(directory, notebook_name, *experiments):
    """Write a notebook with one function (2 points) and one written question (1 point)."""
    name = FUNCTION_NAMES[notebook_name]
    body = f"### BEGIN SOLUTION\n    return {FORMULAS[name]}\n    ### END SOLUTION"
    cells = [
        _add_nbgrader_metadata(new_code_cell(SETUP), "setup", locked=True),
        _add_nbgrader_metadata(new_code_cell(f"def {name}(x):\n    {body}"), name, solution=True),
        _add_nbgrader_metadata(
            new_code_cell(f'check("{name}")'), f"test-{name}", grade=True, points=2
        ),
        new_markdown_cell(f"Why {name}?", id=f"ask-{name}"),
        _add_nbgrader_metadata(
            new_markdown_cell("So."), f"question-{name}", grade=True, solution=True, points=1
        ),
        *(new_code_cell(code, id=f"try-{index}") for index, code in enumerate(experiments)),
    ]
    directory.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=cells), directory / f"{notebook_name}.ipynb")


def create_minimal_course(root, **assignments):
    """Create an unreleased course. Each keyword maps an assignment to its notebook names."""
    (root / "answer_key").mkdir(parents=True)
    shutil.copy(ROOT / "nbgrader_config.py", root)
    for name in FORMULAS:
        (root / f"answer_key/{name}.toml").write_text('inputs = "x = normal(size(4))"\n')
    for assignment_name, notebook_names in assignments.items():
        for notebook_name in notebook_names:
            write_source_notebook(root / "source" / assignment_name, notebook_name)
    return root


def move_source_notebooks(root, target, *patterns):
    (root / "source" / target).mkdir(exist_ok=True)
    for pattern in patterns:
        for path in list(root.glob(f"source/*/{pattern}.ipynb")):
            path.rename(root / "source" / target / path.name)


def make_answered_notebook(assignment, notebook_name, **answers):
    """Return the blank notebook with `answers`. A code answer is the expression to return."""
    notebook = json.loads(nbformat.writes(assignment.blank_notebooks[notebook_name]))
    for cell in notebook["cells"]:
        if answer := answers.get(cell["id"].replace("-", "_")):
            is_code = cell["cell_type"] == "code"
            cell["source"] = f"def {cell['id']}(x):\n    return {answer}" if is_code else answer
    return {f"{notebook_name}.ipynb": notebook}


def invoke_gdlab(root, *arguments, fails=False):
    with chdir(root):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def write_moodle_download(path, submissions):
    """Write a Moodle download. `submissions` maps (id, name) to files."""
    entries = {
        f"{name}_{moodle_id}_assignsubmission_file/{file}": content
        for (moodle_id, name), files in submissions.items()
        for file, content in files.items()
    }
    path.write_bytes(make_zip(entries))
    return path


def write_moodle_worksheet(path, people, emails=True):
    """Write a Moodle worksheet. `people` maps an id to a name, or to a name and a login."""
    people = {
        key: (person, person) if isinstance(person, str) else person
        for key, person in people.items()
    }
    rows = make_worksheet_rows({key: (name, "", "") for key, (name, _) in people.items()})
    for row, (_, login) in zip(rows[1:], people.values()):
        row[2] = f"{login.split()[0].lower()}@example.org"
    path.write_text(format_csv(rows if emails else [row[:2] + row[3:] for row in rows]))
    return path


def set_manual_grade(root, assignment_name, student_id, name, points, comment=None):
    """Store a manual score and a comment through nbgrader's API, like formgrader."""
    assignment = Assignment.open(root, assignment_name)
    cell_key = name, assignment.source.exercises[name].notebook_name, assignment_name, student_id
    with GradebookSession(assignment) as session:
        grade = session.nbgrader.find_grade(*cell_key)
        grade.manual_score, grade.needs_manual_grade = points, False
        session.nbgrader.find_comment(*cell_key).manual_comment = comment
        session.nbgrader.db.commit()


def grade_with_rubric(assignment, student_id, name, marker):
    """Apply a new rubric item (0.5 points, comment "Nearly.") and flag the answer."""
    service = MarkingService(assignment)
    item = RubricItem(f"by-{marker}", "Close", 0.5, "Nearly.")
    service.edit_rubric_item(name, None, item, None)
    answer_versions = {student_id: _find_group_member(service, student_id, name)[1]["seen"]}
    actions = [
        MarkingAction(
            f"mark-{marker}", "mark", name, marker, answer_versions, MarkingDecision([item.id]), 0.5
        ),
        MarkingAction(f"flag-{marker}", "flag", name, marker, answer_versions),
    ]
    assert service.apply_actions(actions) == {}


def get_marking_state(assignment, student_id, name):
    """Return an answer's marker, selected rubric items, note and flag on the marking page."""
    service = MarkingService(assignment)
    group, _ = _find_group_member(service, student_id, name)
    decision, rubric = group["mark"]["decision"], service.get_question(name)["rubric"]
    selected_items = [item["text"] for item in rubric if item["id"] in decision["lines"]]
    return group["mark"]["marker"], selected_items, decision["note"], group["flagged"]


def _find_group_member(service, student_id, name):
    groups = service.get_question(name)["groups"]
    members = ((group, member) for group in groups for member in group["members"])
    return next((group, member) for group, member in members if member["id"] == student_id)


def export_students(root, assignment_name):
    invoke_gdlab(root, "export", "--assignment", assignment_name, "-o", "now.json")
    return json.loads((root / "now.json").read_text())["students"]


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
