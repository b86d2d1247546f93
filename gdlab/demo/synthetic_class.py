"""Generates a class of synthetic students with their submissions and manual grades."""

import base64
import csv
import io
import json
import random
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from matplotlib.figure import Figure

from gdlab_runtime.notebook.cells import SHARE_KEY

from ..course.assignment import EXCHANGE_FILENAMES, Assignment
from ..course.source import Cell, Exercise
from ..gradebook import GradebookSession
from .synthetic_answers import generate_answer_text

_FIRST_STUDENT_ID = 101
_NAME_PREFIX = "Made-up Student"


def is_class_synthetic(assignment: Assignment) -> bool:
    """Return whether every submitted file of the course is one that the demo generates."""
    files = _generate_files(assignment, len(assignment.list_student_ids()), seed=0)
    synthetic_contents = {text.encode() for _, _, text in files}
    for path in assignment.course.submitted_directory.rglob("*"):
        is_upload = path.is_file() and path.name not in ("received.json", *EXCHANGE_FILENAMES)
        if path.is_symlink() or (is_upload and path.read_bytes() not in synthetic_contents):
            return False
    return True


def write_synthetic_class(assignment: Assignment, student_count: int, seed: int = 0) -> None:
    """Write the submissions of `student_count` synthetic students to submitted/."""
    for student_id, filename, text in _generate_files(assignment, student_count, seed):
        directory = assignment.get_submission_directory(student_id)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / filename).write_text(text)


def write_synthetic_download(
    assignment: Assignment, student_count: int, path: Path, seed: int = 0
) -> Path:
    """Write a zip to `path` in the format of Moodle's "Download all submissions". Return `path`."""
    with ZipFile(path, "w") as archive:
        for student_id, filename, text in _generate_files(assignment, student_count, seed):
            member = f"{_NAME_PREFIX} {student_id}_{student_id}_assignsubmission_file/{filename}"
            archive.writestr(ZipInfo(member), text, ZIP_DEFLATED, compresslevel=1)
    return path


def write_synthetic_worksheet(assignment: Assignment, path: Path) -> None:
    """Write the collected students to `path`, in the format of Moodle's grading worksheet."""
    rows = [
        {
            "Identifier": f"Participant {student_id}",
            "Full name": f"{_NAME_PREFIX} {student_id}",
            "Email address": f"{student_id}@example.org",
            "Status": "Submitted for grading",
            "Grade": "",
            "Maximum Grade": "100.00",
            "Grade can be changed": "Yes",
            "Last modified (submission)": "-",
            "Last modified (grade)": "-",
            "Feedback comments": "",
        }
        for student_id in assignment.list_student_ids()
    ]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _generate_files(
    assignment: Assignment, student_count: int, seed: int
) -> Iterator[tuple[str, str, str]]:
    """Yield the student id, filename and text of each submitted notebook.

    The first student answers everything correctly, and the second submits blank notebooks. The
    others attempt a random fraction of the exercises, with a random success rate.
    """
    exercises = assignment.source.exercises
    paths = [assignment.release_directory / f"{name}.ipynb" for name in assignment.source.notebooks]
    blank_texts = {path.name: path.read_text("utf-8") for path in paths}
    list_examples = cache(assignment.answer_key.list_examples)
    for index in range(student_count):
        student_id, rng = str(_FIRST_STUDENT_ID + index), random.Random(f"{seed}/{index}")
        success_rate = 1.0 if index == 0 else rng.uniform(0.45, 0.95)
        attempted_fraction = [1.0, 0.0][index] if index < 2 else rng.uniform(0.55, 1.5)
        attempted_names = list(exercises)[: round(attempted_fraction * len(exercises))]
        for filename, blank_text in blank_texts.items():
            notebook = json.loads(blank_text)
            notebook["metadata"]["authors"] = [{"name": f"{_NAME_PREFIX} {student_id}"}]
            for cell in notebook["cells"]:
                if cell["id"] not in attempted_names:
                    continue
                exercise = exercises[cell["id"]]
                if exercise.is_written:
                    cell["source"] = generate_written_answer(student_id, exercise, seed)[0]
                    continue
                is_mistake = rng.random() > success_rate
                answer_kind = "mistake" if is_mistake else rng.choice(["variant", None, None])
                examples = list_examples(exercise.name)
                candidates = [code for kind, _, code in examples if kind == answer_kind]
                # Earlier candidates are more probable, because some mistakes are more common.
                weights = [1 / rank**2 for rank in range(1, len(candidates) + 1)]
                code = rng.choices(candidates, weights)[0] if candidates else exercise.solution
                cell["source"] = f"# Made up for student {student_id}.\n{code}"
            if filename == paths[-1].name and index % 4 == 0:
                notebook["cells"].append(_make_shared_plot_cell(index % 3))
            yield student_id, filename, json.dumps(notebook, indent=1)


def generate_written_answer(
    student_id: str, exercise: Exercise, seed: int = 0
) -> tuple[str, float]:
    """Return the answer of `student_id` to `exercise`, and the fraction of points it is worth."""
    rng = random.Random(f"{seed}/{student_id}/{exercise.name}")
    is_first_student = student_id == str(_FIRST_STUDENT_ID)
    credit = 1.0 if is_first_student else rng.choices([1.0, 0.5, 0.0], [55, 30, 15])[0]
    return generate_answer_text(exercise.solution, credit, rng), credit


@cache
def _make_shared_plot_cell(plot_index: int) -> Cell:
    """Return a code cell with the output of `share`. `plot_index` selects the curve's slope."""
    figure = Figure(figsize=(4, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.semilogy([(0.9 - 0.1 * plot_index) ** k for k in range(50)])
    axes.set(xlabel="passes", ylabel="suboptimality")
    figure.savefig(png := io.BytesIO(), format="png", dpi=80)
    output = {
        "output_type": "display_data",
        "data": {"image/png": base64.b64encode(png.getvalue()).decode()},
        "metadata": {SHARE_KEY: "A made-up plot"},
    }
    cell: Cell = {
        "cell_type": "code",
        "id": "made-up-plot",
        "metadata": {},
        "execution_count": None,
    }
    return cell | {"source": "# A plot that this student shared.", "outputs": [output]}


def mark_written_answers(assignment: Assignment, student_ids: Collection[str]) -> None:
    """Give a manual grade and a comment to each ungraded written answer of `student_ids`."""
    with assignment.course.lock(), GradebookSession(assignment) as gradebook:
        for submission in gradebook.nbgrader.assignment_submissions(assignment.name):
            # The course of an earlier demo may contain real submissions too.
            is_synthetic = (submission.student.first_name or "").startswith(_NAME_PREFIX)
            if not is_synthetic or submission.student_id not in student_ids:
                continue
            for notebook in submission.notebooks:
                grades = {
                    grade.name: grade for grade in notebook.grades if grade.needs_manual_grade
                }
                for name, grade in grades.items():
                    exercise = assignment.source.exercises[name]
                    _, credit = generate_written_answer(submission.student_id, exercise)
                    grade.manual_score, grade.needs_manual_grade = credit * exercise.points, False
                for comment in notebook.comments if grades else []:
                    if comment.name in grades:
                        comment.manual_comment = "A made-up comment from the marker."
        gradebook.nbgrader.db.commit()
