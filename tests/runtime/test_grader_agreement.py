"""A real kernel, the receipt of `hand_in` and the grader agree on random students.

GDLAB_RANDOM_STUDENTS sets the number of students: 3 by default, 300 for the long run.
"""

import os

import pytest
from random_students import RandomStudent
from student_directories import create_student_directory, run_checks_in_kernel, submit_with_hand_in
from submission_files import grade_without_fault_localization, load_results_by_id

# Seed 34 generates a student whose incorrect answer is in a module that a cell writes.
SEEDS = sorted({*range(int(os.environ.get("GDLAB_RANDOM_STUDENTS", 3))), 34})
NOTEBOOK_NAMES = ["02_models", "03_deterministic", "01_simulation", "05_adaptive"] * 6
# Notebooks 4 and 6 are the slowest to run in a kernel, so they have fewer entries.
NOTEBOOK_NAMES += ["04_stochastic", "04_stochastic", "06_comparison"]


@pytest.fixture(scope="module")
def graded_class(course_factory, tmp_path_factory):
    assignment, local_results = course_factory(), {}
    for seed in SEEDS:
        student = RandomStudent(assignment, NOTEBOOK_NAMES[seed % len(NOTEBOOK_NAMES)], seed)
        directory = create_student_directory(
            assignment, tmp_path_factory.mktemp("home"), student.files, student.installed_modules
        )
        kernel_results = run_checks_in_kernel(assignment, directory, student.notebook_name)
        local_results[seed] = (
            student.history,
            kernel_results,
            submit_with_hand_in(assignment, directory, str(seed)),
        )
    assert not grade_without_fault_localization(assignment).errors
    return local_results, load_results_by_id(assignment)


@pytest.mark.parametrize("seed", SEEDS)
def test_grader_agrees_with_the_kernel_and_the_receipt(graded_class, seed):
    history, kernel_results, receipt = graded_class[0][seed]
    exercises = graded_class[1][str(seed)].exercises
    for name, passes in kernel_results.items():
        result = exercises[name]
        assert receipt[name] == "right" or not passes, (name, history)
        if result.is_held:
            assert "speedy" in result.hold.cause, (name, history)
        else:
            assert result.status == receipt[name], (name, history)


def test_random_class_has_correct_and_incorrect_answers(graded_class):
    kernel_results = [
        passes for _, results, _ in graded_class[0].values() for passes in results.values()
    ]
    assert 0.5 < sum(kernel_results) / len(kernel_results) < 1
