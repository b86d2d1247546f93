"""Create a course archive for the upgrade tests, with the gdlab version that runs this script.

    python make_old_course.py course-1.2.tar.xz

The course is collected, graded, marked, penalized for lateness and exported. The script imports
the marking API of commit 1b52a46, so run it in a checkout of that commit. To archive a later
release, update those imports first.
"""

import json
import platform
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from gdlab.marking.desk import Desk as MarkingService
from nbgrader.api import Gradebook

from gdlab.course import Course
from gdlab.marking.actions import Action
from gdlab.marking.rubric import Decision
from gdlab.marking.rubric import Line as RubricItem

NOTEBOOK_FILENAME = "03_deterministic.ipynb"
QUESTION = "question-step"
# Derived files that no test reads.
EXCLUDED_PATTERNS = "**/__pycache__", "**/*.zip", "**/*.log", "course/feedback", "course/report"


def run_gdlab(course_directory, *arguments):
    program = Path(sys.executable).with_name("gdlab")
    subprocess.run([program, *arguments], cwd=course_directory, check=True)


def write_submission_with_holds(course_directory, written_answer):
    """Write student 107's submission: two held exercises, a deleted cell, an image, a receipt."""
    notebook = json.loads((course_directory / "release/gdlab" / NOTEBOOK_FILENAME).read_text())
    sources = {
        "gd": "def gd(model, w0, step):\n    import absent_package\n    yield w0",
        "agd": "def agd(model, w0, step, momenta):\n    yield np.no_such_function(w0)",
        QUESTION: f"{written_answer} ![plot](plot.png)",
    }
    notebook["cells"] = [
        cell | {"source": sources.get(cell["id"], cell["source"])}
        for cell in notebook["cells"]
        if cell["id"] not in ("cgd", "test-cgd")
    ]
    receipt = {"exercises": {"gd": "right", "agd": "right"}, "python": platform.python_version()}
    directory = course_directory / "submitted/107/gdlab"
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "renamed.ipynb").write_text(json.dumps(notebook))
    (directory / "receipt.json").write_text(json.dumps(receipt, indent=1))
    (directory / "plot.png").write_bytes(b"PNG")
    (directory / "timestamp.txt").write_text("not a date")


def apply_action(service, kind, exercise_name, student_id, points=None, **decision):
    """Apply an action to one student's answer. Its id is "KIND-STUDENT_ID"."""
    versions = {
        member["id"]: member["seen"]
        for group in service.question(exercise_name)["groups"]
        for member in group["members"]
        if member["id"] == student_id
    }
    action_id = f"{kind}-{student_id}"
    action = Action(action_id, kind, exercise_name, "ta", versions, Decision(**decision), points)
    assert service.act([action]) == {}


def mark_with_service(course_directory):
    """Store an edited rubric, three decisions and a flag."""
    service = MarkingService(Course.open(course_directory))
    fields = service.question(QUESTION)["rubric"][1]
    item = RubricItem(**{name: value for name, value in fields.items() if name != "html"})
    edited_item = replace(item, points=0.25, comment="Name the rate.")
    assert service.edit_line(QUESTION, item, edited_item, None)["done"]
    apply_action(service, "mark", QUESTION, "101", 0.5, lines=["guide-1"], note="Incomplete.")
    apply_action(service, "mark", QUESTION, "105", 0.25, lines=["guide-2"])
    apply_action(service, "mark", QUESTION, "107", 0.5, lines=["guide-1"])
    apply_action(service, "flag", QUESTION, "105")


def edit_gradebook(course_directory):
    """Set a due date, an extension, a manual penalty and a manual grade, as formgrader does."""
    with Gradebook(f"sqlite:///{course_directory}/gradebook.db", "gdlab") as gradebook:
        gradebook.update_or_create_assignment("gdlab", duedate="2027-03-05 00:00:00 UTC")
        gradebook.find_submission("gdlab", "104").extension = timedelta(days=7)
        gradebook.find_submission_notebook("02_models", "gdlab", "105").late_submission_penalty = 2
        grade = gradebook.find_grade("test-gd", "03_deterministic", "gdlab", "106")
        grade.manual_score, grade.extra_credit = 0.5, 0.25
        gradebook.db.commit()


def create_course(course_directory):
    course_directory.mkdir()
    run_gdlab(course_directory, "demo", ".", "--students", "6")
    with (course_directory / "nbgrader_config.py").open("a") as config:
        config.write('c.LateSubmissionPlugin.penalty_method = "zero"\n')
    for student_id in "103", "104":
        timestamp_path = course_directory / "submitted" / student_id / "gdlab/timestamp.txt"
        timestamp_path.write_text("2027-03-09 10:00:00 UTC")
    write_submission_with_holds(course_directory, "First answer.")
    run_gdlab(course_directory, "grade")
    mark_with_service(course_directory)
    # The answer changes after it was marked, so its manual grade needs review.
    write_submission_with_holds(course_directory, "Second answer.")
    run_gdlab(course_directory, "grade")
    apply_action(MarkingService(Course.open(course_directory)), "settle", "agd", "107")
    edit_gradebook(course_directory)
    run_gdlab(course_directory, "export", "--format", "json", "-o", "as-exported.json")


def filter_member(member):
    """Remove the owner from a tar `member`. Return None if the member is excluded."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if any(map(Path(member.name).full_match, EXCLUDED_PATTERNS)) else member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        create_course(Path(temporary_directory, "course"))
        with tarfile.open(sys.argv[1], "w:xz") as archive:
            archive.add(Path(temporary_directory, "course"), "course", filter=filter_member)
