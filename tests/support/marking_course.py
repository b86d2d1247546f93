"""A course with five graded submissions, for the marking tests."""

import base64
import io

from PIL import Image
from submission_files import (
    NOTEBOOK_FILENAME,
    find_cell,
    load_results_by_id,
    make_solved_notebook,
    write_submission_files,
)

from gdlab.gradebook import GradebookSession
from gdlab.grading import grade_assignment

STEP_QUESTION, MOMENTUM_QUESTION = "question-step", "question-momentum"
WRONG_GD = """def gd(model, w0, step):
    w = w0
    while True:
        w = w + step * model.grad(w)
        yield w"""
HELD_GD = WRONG_GD.replace("w = w0", "import a_missing_package\n    w = w0")
XSS_ANSWER = (
    "Hostile <script>window.ran = 1</script> <img src=x onerror='window.ran = 1'> "
    "[link](javascript:window.ran=1) ![far](https://example.invalid/a.png) "
    "$\\href{javascript:window.ran=1}{x}$ ![mine](attachment:mine.png)"
)
ANSWERS = {
    "ada": {
        STEP_QUESTION: "The steep direction.",
        MOMENTUM_QUESTION: "It rings. Zelda Quux",
        "gd": WRONG_GD,
    },
    "bob": {
        STEP_QUESTION: "the  steep\ndirection.",
        MOMENTUM_QUESTION: "Too much.",
        "gd": f"# Mine\n{WRONG_GD}",
    },
    "cat": {
        STEP_QUESTION: "Linear, in $\\kappa$ passes.",
        MOMENTUM_QUESTION: "Unknown mu.",
        "gd": HELD_GD,
    },
    "dan": {STEP_QUESTION: "No idea.", MOMENTUM_QUESTION: XSS_ANSWER},
    "eve": {STEP_QUESTION: "Both ends of the spectrum."},
}


def submit_answers(assignment, student_id, **changes):
    notebook = make_solved_notebook(assignment, **ANSWERS[student_id] | changes)
    if student_id == "dan":
        Image.new("RGB", (30, 20)).save(buffer := io.BytesIO(), "png")
        mime_bundle = {"image/png": base64.b64encode(buffer.getvalue()).decode()}
        find_cell(notebook, MOMENTUM_QUESTION)["attachments"] = {"mine.png": mime_bundle}
    write_submission_files(assignment, student_id, {NOTEBOOK_FILENAME: notebook})


def create_graded_course(assignment):
    for student_id in ANSWERS:
        submit_answers(assignment, student_id)
    grade_assignment(assignment).raise_failures()
    with GradebookSession(assignment) as session:
        session.nbgrader.update_or_create_student("ada", first_name="Zelda", last_name="Quux")
    return assignment


def load_points(assignment, exercise_name):
    """Return the points for `exercise_name` by student id, as the exports read them."""
    return {
        student_id: result.exercises[exercise_name].points
        for student_id, result in load_results_by_id(assignment).items()
    }


def load_comments(assignment, exercise_name):
    return {
        student_id: result.exercises[exercise_name].comment
        for student_id, result in load_results_by_id(assignment).items()
    }
