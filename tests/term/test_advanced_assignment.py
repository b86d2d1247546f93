"""Tests of the bundled advanced assignment, and of a course from which it is deleted."""

import json
import shutil

from minimal_course import export_students, invoke_gdlab
from submission_files import (
    make_solved_notebook,
    read_blank_notebook,
    run_program,
    write_submission_files,
)

from gdlab.answer_key import AnswerKey
from gdlab.answer_key.validation import validate_mutations
from gdlab.course.assignment import Assignment
from gdlab.course.discovery import ADVANCED_ASSIGNMENT
from gdlab_runtime.checks import evaluate_observation
from gdlab_runtime.checks.runner import run_cases


def test_all_three_graders_give_full_points_when_solved_and_zero_when_blank(assignment):
    assignment = Assignment.open(assignment.course.root, ADVANCED_ASSIGNMENT)
    formgrader_script = (
        "from nbgrader.apps import NbGrader, NbGraderAPI\n"
        "app = NbGrader(); app.load_config_file()\n"
        "for student_id in 'solved-3', 'blank-3':\n"
        "    api = NbGraderAPI(config=app.config)\n"
        f"    assert api.autograde({ADVANCED_ASSIGNMENT!r}, student_id)['success']"
    )
    commands = (
        ["gdlab", "grade"],
        ["nbgrader", "autograde", ADVANCED_ASSIGNMENT],
        ["python", "-c", formgrader_script],
    )
    for number, command in enumerate(commands, start=1):
        for version, make_notebook in (
            ("solved", make_solved_notebook),
            ("blank", read_blank_notebook),
        ):
            files = {
                f"{notebook_name}.ipynb": make_notebook(assignment, notebook_name)
                for notebook_name in assignment.source.notebooks
            }
            write_submission_files(assignment, f"{version}-{number}", files)
        run_program(*command, cwd=assignment.course.root)
        # Without --assignment, the command selects the assignment that has submissions.
        invoke_gdlab(assignment.course.root, "export", "-o", "now.json")
        students = json.loads((assignment.course.root / "now.json").read_text())["students"]
        full_points = sum(
            entry.points for entry in assignment.source.exercises.values() if not entry.is_written
        )
        for name, points in ("solved", full_points), ("blank", 0):
            row = students[f"{name}-{number}"]
            assert (row["points"], row["final"]) == (points, True), command


def test_new_restores_deleted_advanced_assignment(assignment):
    before = (
        assignment.course.root / f"release/{ADVANCED_ASSIGNMENT}/07_curvature.ipynb"
    ).read_bytes()
    shutil.rmtree(assignment.course.root / "source" / ADVANCED_ASSIGNMENT)
    (assignment.course.answer_key_directory / "bfgs_update.toml").unlink()
    assert ADVANCED_ASSIGNMENT not in invoke_gdlab(assignment.course.root, "release")
    write_submission_files(
        assignment,
        "ada",
        {"01_simulation.ipynb": make_solved_notebook(assignment, "01_simulation")},
    )
    invoke_gdlab(assignment.course.root, "grade")
    points = export_students(assignment.course.root, "gdlab")["ada"]["points"]

    shutil.rmtree(assignment.course.root / "release" / ADVANCED_ASSIGNMENT)
    assert f"release/{ADVANCED_ASSIGNMENT}.zip" in invoke_gdlab(
        assignment.course.root, "new", ADVANCED_ASSIGNMENT
    )
    assert (
        assignment.course.root / f"release/{ADVANCED_ASSIGNMENT}/07_curvature.ipynb"
    ).read_bytes() == before
    assert "exists already" in invoke_gdlab(
        assignment.course.root, "new", ADVANCED_ASSIGNMENT, fails=True
    )
    assert export_students(assignment.course.root, "gdlab")["ada"]["points"] == points > 0


def test_evaluate_observation_identifies_every_advanced_mistake_and_variant(advanced_source):
    key = AnswerKey(advanced_source.directory.parents[1] / "answer_key", advanced_source, seed=7)
    for name in advanced_source.solutions:
        for hidden in False, True:
            sampled = key.sample_exercise(name, hidden=hidden)
            bodies = validate_mutations(sampled, sampled.key.mutations)
            assert any(entry in sampled.key.mistakes for entry in bodies), name
            for entry, body in bodies.items():
                observation = run_cases(sampled.solution.compile_function(body), sampled.cases)
                result = evaluate_observation(sampled.reference, observation)
                expected = None if entry in sampled.key.variants else entry.name
                assert (result.is_right, result.mistake) == (not expected, expected), entry.where
