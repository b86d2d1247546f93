"""Compares the grades of random submission histories with a model of attempt selection."""

import json
import os
import random
from dataclasses import dataclass

import pytest
from platforms import make_zip
from submission_files import find_cell, load_results_by_id, read_blank_notebook

from gdlab.grading import grade_assignment
from gdlab.lms.collect import collect_download
from gdlab.lms.incoming import SubmissionPoller

EXERCISES = {
    "01_simulation": ["sigmoid", "condition_number"],
    "03_deterministic": ["gd_rate", "strongly_convex_momentum"],
}
STUDENTS, DAYS = range(101, 113), range(1, 5)


def compute_expected_scores(history, points):
    """Return each notebook's score. `history` lists attempts of (notebook name, statuses) pairs."""
    scores = dict.fromkeys(EXERCISES, 0)
    for copies in history:
        for notebook_name in EXERCISES:
            matching = [answers for name, answers in copies if name == notebook_name]
            if any(matching):
                correct_names = (
                    [key for key in answers if answers[key] == "right"] for answers in matching
                )
                scores[notebook_name] = max(
                    sum(points[key] for key in keys) for keys in correct_names
                )
    return scores


@dataclass
class RandomUpload:
    name: str
    data: bytes
    copies: list


def make_random_date(rng):
    return rng.randint(1990, 2030), rng.randint(1, 12), rng.randint(1, 28), 12, 0, 0


def make_random_notebook(assignment, rng, module):
    """Return one notebook, or two concatenated. Some answers are appended to `module`, if given."""
    notebook_names = rng.sample(list(EXERCISES), rng.choice([1, 1, 1, 2]))
    cells, copies = [], []
    for notebook_name in notebook_names:
        notebook = read_blank_notebook(assignment, notebook_name)
        answered = [name for name in EXERCISES[notebook_name] if rng.random() < 0.6]
        answers = {name: rng.choice(["right", "wrong"]) for name in answered}
        for name, status in answers.items():
            code = assignment.source.exercises[name].solution
            code = code if status == "right" else f"def {name}(*arguments):\n    return -7.0"
            if module is not None and rng.random() < 0.5:
                alias = f"answer_{len(module)}"
                module.append(code.replace(f"def {name}(", f"def {alias}("))
                code = f"def {name}(*a):\n    from mine import tools\n    return tools.{alias}(*a)"
            find_cell(notebook, name)["source"] = code
        cells += notebook["cells"]
        copies.append((notebook_name, answers))
    name = (
        rng.choice([notebook_names[0], notebook_names[0], "lab", f"Copy of {notebook_names[0]}"])
        + ".ipynb"
    )
    return RandomUpload(name, json.dumps(notebook | {"cells": cells}).encode(), copies)


def make_random_upload(assignment, rng):
    if rng.random() < 0.5:
        return make_random_notebook(assignment, rng, None)
    module = ["import numpy as np\nfrom scipy.linalg import toeplitz"]
    notebooks = [make_random_notebook(assignment, rng, module) for _ in range(rng.randint(1, 3))]
    by_name = {notebook.name: notebook for notebook in notebooks}
    files = {name: notebook.data for name, notebook in by_name.items()}
    files |= {"mine/__init__.py": "", "mine/tools.py": "\n".join(module)}
    wrapper = rng.choice(["", "gdlab/"])
    files = {wrapper + name: content for name, content in files.items()}
    data = make_zip(files, dates={name: make_random_date(rng) for name in files})
    copies = [copy for notebook in by_name.values() for copy in notebook.copies]
    return RandomUpload(rng.choice(["work.zip", "fixed.zip"]), data, copies)


def generate_daily_uploads(assignment, rng, keeps_old_files):
    """Yield each day, and the uploads by filename of each student who uploaded on that day."""
    current = {student_id: {} for student_id in STUDENTS}
    for day in DAYS:
        changed = [student_id for student_id in STUDENTS if day == 1 or rng.random() < 0.7]
        for student_id in changed:
            old = current[student_id] if keeps_old_files and rng.random() < 0.5 else {}
            uploads = [make_random_upload(assignment, rng) for _ in range(rng.choice([1, 1, 2]))]
            current[student_id] = old | {upload.name: upload for upload in uploads}
        yield day, {student_id: current[student_id] for student_id in changed}


def collect_from_downloads(assignment, rng, days, origin):
    entries, downloads = {}, []
    for day, changed in days:
        for student_id, uploads in changed.items():
            prefixes = {
                "moodle": f"Someone_{student_id}_assignsubmission_file/",
                "canvas": f"someone_{student_id}_{1000 + day}_",
            }
            entries[student_id] = {prefixes[origin] + name: uploads[name].data for name in uploads}
        files = {name: data for matching in entries.values() for name, data in matching.items()}
        # Moodle dates every zip entry with the download time. Nothing else orders Moodle downloads.
        dates = {name: make_random_date(rng) for name in files if origin == "canvas"}
        downloads.append(make_zip(files, (2026, 3, day, 10, 0, 0), dates))
    downloads.append(rng.choice(downloads))
    for data in rng.sample(downloads, len(downloads)):
        (assignment.course.root / "download.zip").write_bytes(data)
        collect_download(assignment, assignment.course.root / "download.zip")


def collect_from_drop_directory(assignment, rng, days):
    drop_directory = assignment.course.root / "drop"
    for day, changed in days:
        for student_id, uploads in changed.items():
            (drop_directory / str(student_id)).mkdir(parents=True, exist_ok=True)
            for name, upload in uploads.items():
                (drop_directory / str(student_id) / f"{day} {name}").write_bytes(upload.data)
        set_random_mtimes(drop_directory, rng)
        poller = SubmissionPoller(assignment, drop_directory)
        poller.collect_new_submissions()
        poller.collect_new_submissions()
        assert poller.unmatched == {}


def set_random_mtimes(directory, rng):
    for path in sorted(directory.rglob("*")):
        os.utime(path, (0, rng.uniform(1e9, 2e9)))


@pytest.mark.parametrize("origin", ["moodle", "canvas", "drop"])
def test_grade_uses_best_copy_in_latest_attempt_with_an_answer(assignment, origin):
    rng = random.Random(f"{origin} 1")
    days = list(generate_daily_uploads(assignment, rng, keeps_old_files=origin == "moodle"))
    if origin == "drop":
        collect_from_drop_directory(assignment, rng, days)
    else:
        collect_from_downloads(assignment, rng, days, origin)
    set_random_mtimes(assignment.course.submitted_directory, rng)
    assert not grade_assignment(assignment).errors

    points = {name: exercise.points for name, exercise in assignment.source.exercises.items()}
    results = load_results_by_id(assignment)
    for student_id in STUDENTS:
        submissions = [changed[student_id].values() for _, changed in days if student_id in changed]
        history = [
            [copy for upload in uploads for copy in upload.copies] for uploads in submissions
        ]
        exercises = results[str(student_id)].exercises
        scores = {
            notebook_name: sum(exercises[name].points for name in EXERCISES[notebook_name])
            for notebook_name in EXERCISES
        }
        assert scores == compute_expected_scores(history, points), (student_id, history)
