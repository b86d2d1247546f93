"""Fault localization during grading: scheduling, storage and display of the results."""

import json

import pytest
from submission_files import (
    NOTEBOOK_FILENAME,
    load_results_by_id,
    make_solved_notebook,
    run_program,
    write_submission_files,
)

from gdlab.grading import batch
from gdlab.grading.fault_localization import (
    FailedAnswer,
    build_failed_answer,
    compute_search_budgets,
)
from gdlab_runtime.notebook.cell_matching import SubmittedNotebook
from gdlab_runtime.notebook.dependencies import DependencyGraph
from gdlab_runtime.notebook.reader import SavedCell

WRONG_GD = """\
def gd(model, w0, step):
    \"\"\"By {author},
    on two lines.\"\"\"
    # {author}
    w = w0
    while True:
        w = w + step * model.grad(w)
        yield w"""
CLAIM = "A small change on line 7 makes this check pass."


@pytest.fixture(scope="module")
def assignment(course_factory):
    assignment = course_factory()
    for student_id in "ann", "bob":
        code = WRONG_GD.format(author="me").replace("# me", f"# {student_id}")
        write_submission_files(
            assignment, student_id, {NOTEBOOK_FILENAME: make_solved_notebook(assignment, gd=code)}
        )
    return assignment


def test_interrupted_search_keeps_grades_and_is_repeated(assignment, monkeypatch):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batch, "locate_fault", raise_interrupt)
        batch.grade_assignment(assignment, force=True)
    exercises = load_results_by_id(assignment)["ann"].exercises
    assert (exercises["gd"].status, exercises["heavy_ball"].status) == ("wrong", "right")
    assert batch.grade_assignment(assignment).graded_ids == ["ann", "bob"]
    assert load_results_by_id(assignment)["ann"].exercises["gd"].lines == [7]
    assert batch.grade_assignment(assignment).graded_ids == []


def test_each_distinct_answer_is_searched_once(assignment, monkeypatch):
    searched, locate_fault = [], batch.locate_fault

    def record_search(sandbox, limits, answer, budget_fraction):
        searched.append(answer)
        return locate_fault(sandbox, limits, answer, budget_fraction)

    monkeypatch.setattr(batch, "locate_fault", record_search)
    batch.grade_assignment(assignment, force=True)
    assert [answer.name for answer in searched] == ["gd"]
    assert [result.exercises["gd"].lines for result in load_results_by_id(assignment).values()] == [
        [7],
        [7],
    ]


def test_export_feedback_and_report_show_fault_location(assignment):
    for command in (
        ["grade"],
        ["feedback"],
        ["report"],
        ["export", "--format", "json", "-o", "g.json"],
    ):
        run_program("gdlab", *command, cwd=assignment.course.root)
    exercises = json.loads((assignment.course.root / "g.json").read_text())["students"]["ann"][
        "exercises"
    ]
    assert exercises["gd"]["lines"] == [7] and exercises["heavy_ball"]["lines"] == []
    feedback = next((assignment.course.root / "feedback/ann").rglob("*.html"))
    for page in feedback, assignment.course.root / "report/index.html":
        highlighted_rows = [
            row for row in page.read_text().split("\n") if 'class="line faulty"' in row
        ]
        assert (
            CLAIM in page.read_text()
            and highlighted_rows
            and all("grad" in row for row in highlighted_rows)
        )


def test_message_names_failing_dependency(course_factory):
    assignment = course_factory()
    dependent_answer = (
        "def heavy_ball(model, w0, step, momentum):\n    yield from gd(model, w0, step)"
    )
    write_submission_files(
        assignment,
        "ann",
        {
            NOTEBOOK_FILENAME: make_solved_notebook(
                assignment, gd=WRONG_GD, heavy_ball=dependent_answer
            )
        },
    )
    batch.grade_assignment(assignment)
    exercises = load_results_by_id(assignment)["ann"].exercises
    assert "It uses `gd`, which fails its own check" in exercises["heavy_ball"].message
    assert "It uses" not in exercises["gd"].message


def make_failed_answer(label, is_diagnosed):
    return FailedAnswer("gd", (label,), "", "", [], is_diagnosed)


def test_one_diagnosed_answer_per_student_gets_full_budget():
    by_student = [
        [
            make_failed_answer(f"diagnosed {student_index}", True),
            make_failed_answer(f"other {student_index}", False),
        ]
        for student_index in range(50)
    ]
    assert compute_search_budgets(by_student) == dict.fromkeys(sum(by_student, []), 1)


def test_excess_diagnosed_answers_are_selected_by_frequency_then_round_robin():
    frequent, undiagnosed = (
        make_failed_answer("frequent", True),
        make_failed_answer("undiagnosed", False),
    )
    by_student = [
        [make_failed_answer(f"{student_index}/{index}", True) for index in range(3)] + [frequent]
        for student_index in range(40)
    ]
    first_answers, second_answers = ([answers[index] for answers in by_student] for index in (0, 1))
    by_student[-1].append(undiagnosed)
    budgets = compute_search_budgets(by_student)
    assert list(budgets) == [undiagnosed, frequent, *first_answers, *second_answers[:19]]
    assert budgets[undiagnosed] == 1 > budgets[frequent]


@pytest.mark.parametrize(
    ("first", "second", "are_equal"),
    [
        ("return 1  # it's", 'return 1  # "ours"', True),
        ("return '# one'", "return '# two'", False),
        (r"return '\'# one'", r"return '\'# two'", False),
        ('return """ " \n# one"""', 'return """ " \n# two"""', False),
        ("# above\n    return 1", "return 1", False),  # The comment shifts the line numbers.
    ],
)
def test_failed_answers_are_equal_if_only_comments_differ(assignment, first, second, are_equal):
    def parse_answer(body):
        cell = SavedCell(True, f"def gd(model, w0, step):\n    {body}", ["gd"])
        notebook = SubmittedNotebook(
            assignment.manifest.notebooks[NOTEBOOK_FILENAME.removesuffix(".ipynb")], [cell]
        )
        return build_failed_answer(DependencyGraph(notebook), "gd", None, 1)

    assert (parse_answer(first) == parse_answer(second)) == are_equal
