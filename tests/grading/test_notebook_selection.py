"""The best-scoring version of a notebook is graded, and unused versions are reported."""

import copy
import gzip
import io
import json
import os
import tarfile
from zipfile import ZipFile

import pytest
from submission_files import (
    NOTEBOOK_FILENAME,
    NOTEBOOK_NAME,
    find_cell,
    find_cell_index,
    get_statuses,
    load_results_by_id,
    make_solved_notebook,
    read_blank_notebook,
    write_submission_files,
)

from gdlab.grading import grade_assignment

WRONG_GD = "def gd(model, w0, step):\n    yield w0"
LAST_NOTEBOOK_NAME = "06_comparison"


def make_zip(files):
    data = io.BytesIO()
    with ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, json.dumps(content))
    return data.getvalue()


def make_tarball(name):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo(name))
    return data.getvalue()


def make_duplicated_answer_files(assignment, replaces_next_answer):
    notebook = make_solved_notebook(assignment, LAST_NOTEBOOK_NAME, **{"question-a": "First."})
    duplicate = copy.deepcopy(find_cell(notebook, "question-a")) | {
        "id": "new",
        "source": "Second.",
    }
    index = find_cell_index(notebook, "question-b")
    notebook["cells"][index + (not replaces_next_answer) : index + 1] = [duplicate]
    return {f"{LAST_NOTEBOOK_NAME}.ipynb": notebook}


@pytest.fixture(scope="module")
def results(course_factory):
    assignment = course_factory()
    correct, incorrect = (
        make_solved_notebook(assignment),
        make_solved_notebook(assignment, gd=WRONG_GD),
    )

    def make_written_answer_notebook(text, **answers):
        return make_solved_notebook(assignment, **{"question-step": text}, **answers)

    missing_import_source = (
        f"import absent\n@absent.jit\n{assignment.source.exercises['gd'].solution}"
    )
    excess_versions = {
        f"{index}.ipynb": make_solved_notebook(assignment, gd=f"{WRONG_GD} * {index}")
        for index in range(11)
    }
    for student_id, files in {
        "original newer": {NOTEBOOK_FILENAME: incorrect, "b.ipynb": correct},
        "original older": {NOTEBOOK_FILENAME: correct, "b.ipynb": incorrect},
        "zip": {NOTEBOOK_FILENAME: incorrect, "fixed.zip": make_zip({NOTEBOOK_FILENAME: correct})},
        "data": {
            NOTEBOOK_FILENAME: correct,
            "mydata.csv.gz": gzip.compress(b"1"),
            "x.tgz": make_tarball("x.csv"),
        },
        "data zip": {NOTEBOOK_FILENAME: correct, "data.zip": make_zip({"x.csv": 1})},
        "tarball": {NOTEBOOK_FILENAME: correct, "rest.tar.gz": make_tarball("05_adaptive.ipynb")},
        "truncated zip": {
            NOTEBOOK_FILENAME: incorrect,
            "fixed.zip": make_zip({NOTEBOOK_FILENAME: correct})[:-30],
        },
        "text in other version": {
            NOTEBOOK_FILENAME: correct,
            "b.ipynb": make_written_answer_notebook("Here.", gd=WRONG_GD),
        },
        "text in tied versions": {
            NOTEBOOK_FILENAME: make_written_answer_notebook("Draft."),
            "b.ipynb": make_written_answer_notebook("Final."),
        },
        "text substring": {
            NOTEBOOK_FILENAME: make_written_answer_notebook("It is not stable."),
            "b.ipynb": make_written_answer_notebook("stable."),
        },
        "text duplicated": {
            NOTEBOOK_FILENAME: make_written_answer_notebook("A."),
            "b.ipynb": make_written_answer_notebook("B."),
            "c.ipynb": make_written_answer_notebook("B."),
        },
        "text in worse version": {
            NOTEBOOK_FILENAME: make_written_answer_notebook("Final."),
            "b.ipynb": make_written_answer_notebook("Draft.", gd=WRONG_GD),
        },
        "substring in worse version": {
            NOTEBOOK_FILENAME: make_written_answer_notebook("It is not stable."),
            "b.ipynb": make_written_answer_notebook("stable.", gd=WRONG_GD),
        },
        "held version": {
            NOTEBOOK_FILENAME: incorrect,
            "b.ipynb": make_solved_notebook(assignment, gd=missing_import_source),
        },
        "too many versions": excess_versions,
        "pasted below": make_duplicated_answer_files(assignment, replaces_next_answer=False),
        "pasted over": make_duplicated_answer_files(assignment, replaces_next_answer=True),
        "image": {
            NOTEBOOK_FILENAME: make_written_answer_notebook(
                "![a](img/my%20plot.png) ![b](gone.png)"
            ),
            "my plot.png": b"PNG",
        },
        "blank": {NOTEBOOK_FILENAME: read_blank_notebook(assignment), "b.ipynb": incorrect},
    }.items():
        write_submission_files(assignment, student_id, files)
    os.utime(assignment.get_submission_directory("original newer") / "b.ipynb", (1e9, 1e9))
    os.utime(assignment.get_submission_directory("original older") / NOTEBOOK_FILENAME, (1e9, 1e9))
    assert not grade_assignment(assignment).errors
    return load_results_by_id(assignment)


@pytest.mark.parametrize(
    "student_id", ["original newer", "original older", "zip", "data", "data zip"]
)
def test_best_version_gives_final_grade(results, student_id):
    assert set(get_statuses(results[student_id]).values()) == {"right"}
    assert results[student_id].is_final and not results[student_id].problems


def test_answered_version_is_preferred_to_blank_version(results):
    assert results["blank"].exercises["gd"].status == "wrong"


def test_ungraded_version_holds_exercises_it_could_improve(results):
    assert set(get_statuses(results["tarball"]).values()) == {"right"}
    assert set(get_statuses(results["tarball"], "05_adaptive").values()) == {"not_graded"}
    assert results["truncated zip"].exercises["gd"].points is None
    assert "imports absent" in results["held version"].exercises["gd"].message
    assert "different copies" in results["too many versions"].exercises["gd"].message


def test_written_answers_are_merged_from_other_versions(results):
    def get_written_answer(student_id):
        return results[student_id].exercises["question-step"].answer

    assert get_written_answer("text in other version") == "Here."
    assert (
        get_written_answer("text in tied versions")
        == "Draft.\n\n*Another version, from b.ipynb:*\n\nFinal."
    )
    assert get_written_answer("text substring") == (
        "It is not stable.\n\n*Another version, from b.ipynb:*\n\nstable."
    )
    assert get_written_answer("text duplicated") == "A.\n\n*Another version, from b.ipynb:*\n\nB."
    assert get_written_answer("text in worse version") == "Final."


@pytest.mark.parametrize("student_id", ["text in worse version", "substring in worse version"])
def test_notes_list_unused_written_answer(results, student_id):
    expected_note = f"{NOTEBOOK_NAME}: b.ipynb has another version of question-step, not used"
    assert results[student_id].notes[1] == expected_note


@pytest.mark.parametrize("student_id", ["text in other version", "text duplicated"])
def test_notes_omit_merged_written_answer(results, student_id):
    assert not [note for note in results[student_id].notes if "not used" in note]


@pytest.mark.parametrize("student_id", ["pasted below", "pasted over"])
def test_duplicated_answer_cell_matches_preceding_question(results, student_id):
    exercises = results[student_id].exercises
    assert [exercises[f"question-{letter}"].answer for letter in "abc"] == ["First.", "Second.", ""]


def test_linked_image_file_becomes_attachment(results):
    answer = results["image"].exercises["question-step"].answer
    assert answer.startswith("![a](attachment:") and answer.endswith(".png) ![b](gone.png)")
    assert results["image"].notes == ["the picture gone.png in question-step was not handed in"]


def test_my_work_loads_exercise_deleted_from_source(assignment):
    first_notebook = make_solved_notebook(assignment, "01_simulation")
    source = json.loads((assignment.source_directory / "01_simulation.ipynb").read_text())
    source["cells"] = [
        cell for cell in source["cells"] if cell["id"] not in ("sigmoid", "test-sigmoid")
    ]
    dependent_answer = """
def strongly_convex_momentum(lip, mu):
    return 2 * my_work("sigmoid")(np.log(lip / mu) / 2) - 1"""
    write_submission_files(
        assignment,
        "ada",
        {
            NOTEBOOK_FILENAME: make_solved_notebook(
                assignment, strongly_convex_momentum=dependent_answer
            ),
            "1.ipynb": first_notebook,
        },
    )
    (assignment.source_directory / "01_simulation.ipynb").write_text(json.dumps(source))
    assignment = type(assignment).open(assignment.course.root)
    grade_assignment(assignment)
    assert "sigmoid" not in assignment.source.exercises
    assert set(get_statuses(load_results_by_id(assignment)["ada"]).values()) == {"right"}
