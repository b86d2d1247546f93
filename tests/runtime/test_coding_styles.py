"""The grader accepts correct answers in unusual coding styles, even without a receipt."""

from pathlib import Path

import pytest
from student_directories import build_case_files, read_cases
from submission_files import load_results_by_id, write_submission_files

from gdlab.grading import grade_assignment

CASES = read_cases(Path(__file__).with_name("coding_styles.toml"))


@pytest.fixture(scope="module")
def graded_class(course_factory):
    assignment = course_factory()
    for name, case in CASES.items():
        write_submission_files(assignment, name, build_case_files(assignment, case))
    assert not grade_assignment(assignment).errors
    return load_results_by_id(assignment)


@pytest.mark.parametrize("name", CASES)
def test_grade_assignment_accepts_a_correct_answer_in_an_unusual_style(graded_class, name):
    case, results = CASES[name], graded_class[name].exercises.values()
    for result in (result for result in results if not result.is_written):
        if result.is_held:
            assert (result.name, case["expect"]) == (case["exercise"], "right-or-held")
            assert "pip install" in result.hold.remedy
        else:
            assert result.status == "right", (result.name, result.message, result.detail)
