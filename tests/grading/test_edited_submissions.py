"""Edited, renamed and re-encoded notebooks get the same grades as unmodified ones.

All cases are graded in one run, because starting the grader takes longer than one submission.
"""

import json
import os
import random
import shutil

import nbformat
import pytest
from notebook_edits import EDITS, add_writefile_module, strip_metadata_and_ids
from submission_files import (
    NOTEBOOK_FILENAME,
    NOTEBOOK_NAME,
    find_cell,
    find_cell_index,
    get_statuses,
    insert_cells_after,
    load_results_by_id,
    make_cell,
    make_solved_notebook,
    read_blank_notebook,
    write_submission_files,
)

from gdlab.grading import grade_assignment
from gdlab_runtime.notebook.cells import RELEASED_DIGEST_KEY, compute_text_digest

FILENAMES = [
    "03_deterministic (1).ipynb",
    "03_deterministic-1.ipynb",
    "03_DETERMINISTIC.IPYNB",
    "my homework.ipynb",
    "04_stochastic.ipynb",
    "03_deterministic.ipynb.json",
    "lab/gdlab/03_deterministic.ipynb",
    "download",
]
STUDENT_IDS = ["Doe, J [b]", "Zoë Núñez", "a*b?", "{x}"]
RANDOM_SEEDS = range(25)
LAST_NOTEBOOK_NAME, QUESTION, WRITTEN_ANSWER = (
    "06_comparison",
    "question-a",
    "It is linear, since $a<b$.",
)


def make_edited_notebook(assignment, *names):
    notebook = make_solved_notebook(assignment)
    for name in names:
        EDITS[name](notebook)
    return notebook


def make_encoding_cases(assignment):
    notebook = make_solved_notebook(assignment)
    find_cell(notebook, "gd")["source"] += "\n# déjà vu"
    text = json.dumps(notebook, indent=1, ensure_ascii=False)
    with_crlf = json.loads(text)
    for cell in with_crlf["cells"]:
        cell["source"] = cell["source"].replace("\n", "\r\n")
    version_3 = nbformat.convert(nbformat.from_dict(notebook), 3)
    return {
        "bom": text.encode("utf-8-sig"),
        "utf16": text.encode("utf-16"),
        "cp1252": text.encode("cp1252", "replace"),
        "crlf": json.dumps(with_crlf, indent=1).replace("\n", "\r\n"),
        "nbformat3": nbformat.v3.writes_json(version_3),
    }


def make_dependency_cases(assignment):
    """Return submissions that define an answer's dependency in different locations."""
    dependent_answer = assignment.source.exercises["strongly_convex_momentum"].solution.replace(
        "np.sqrt", "root"
    )
    import_statement = "from math import sqrt as root"
    cases = {}
    experiment = assignment.source.notebooks[NOTEBOOK_NAME].experiment_cells[0]["id"]
    for name, cell_id in ("setup", "setup"), ("test-gd", "test-gd"), ("experiment", experiment):
        notebook = make_solved_notebook(assignment, strongly_convex_momentum=dependent_answer)
        find_cell(notebook, cell_id)["source"] += f"\n{import_statement}"
        cases[f"import in {name}"] = {NOTEBOOK_FILENAME: notebook}
    module_notebook = make_solved_notebook(
        assignment, strongly_convex_momentum=f"from tools import root\n{dependent_answer}"
    )
    cases["own module"] = {
        f"lab/{NOTEBOOK_FILENAME}": module_notebook,
        "lab/tools.py": import_statement,
    }
    experiment_notebook = make_solved_notebook(
        assignment, strongly_convex_momentum=dependent_answer
    )
    find_cell(experiment_notebook, experiment)["source"] += "\nroot = np.vectorize(np.sqrt)"
    cases["built in experiment"] = {NOTEBOOK_FILENAME: experiment_notebook}
    cases["writefile"] = {NOTEBOOK_FILENAME: add_writefile_module(make_solved_notebook(assignment))}
    cases["cell magic"] = {
        NOTEBOOK_FILENAME: make_solved_notebook(
            assignment, gd=f"%%time\n{assignment.source.exercises['gd'].solution}"
        )
    }
    my_work_answer = """
from gdlab_helpers import my_work
def strongly_convex_momentum(lip, mu):
    return 2 * my_work("sigmoid")(np.log(lip / mu) / 2) - 1"""
    cases["my_work"] = {
        NOTEBOOK_FILENAME: make_solved_notebook(
            assignment, strongly_convex_momentum=my_work_answer
        ),
        "first.ipynb": make_solved_notebook(assignment, "01_simulation"),
    }
    return cases


def make_written_answer_cases(assignment):
    def make_last_notebook(**answers):
        return make_solved_notebook(assignment, LAST_NOTEBOOK_NAME, **answers)

    stripped, answer_in_code_cell, answer_in_cell_below = (
        make_last_notebook(**{QUESTION: WRITTEN_ANSWER}),
        make_last_notebook(**{QUESTION: WRITTEN_ANSWER}),
        make_last_notebook(),
    )
    strip_metadata_and_ids(stripped)
    find_cell(answer_in_code_cell, QUESTION).update(
        cell_type="code", outputs=[], execution_count=None
    )
    replaced = make_last_notebook()
    replaced["cells"][find_cell_index(replaced, QUESTION)] = make_cell(WRITTEN_ANSWER, "markdown")
    insert_cells_after(answer_in_cell_below, QUESTION, WRITTEN_ANSWER, kind="markdown")
    answer_in_question_cell, split = make_last_notebook(), make_last_notebook()
    find_cell(answer_in_question_cell, "ask-a")["source"] = (
        f"{WRITTEN_ANSWER}\n{find_cell(answer_in_question_cell, 'ask-a')['source']}"
    )
    second_half = {**find_cell(split, "ask-a"), "id": "half", "source": WRITTEN_ANSWER}
    split["cells"].insert(find_cell_index(split, QUESTION), second_half)
    cases = {
        "stripped": stripped,
        "retyped": answer_in_code_cell,
        "below": answer_in_cell_below,
        "replaced": replaced,
    }
    return cases | {
        "inside": answer_in_question_cell,
        "split": split,
        "comment": insert_cells_after(make_last_notebook(), QUESTION, f"# {WRITTEN_ANSWER}"),
    }


@pytest.fixture(scope="module")
def graded_assignment(course_factory):
    assignment = course_factory()
    for name in EDITS:
        write_submission_files(
            assignment, name, {NOTEBOOK_FILENAME: make_edited_notebook(assignment, name)}
        )
    for seed in RANDOM_SEEDS:
        rng = random.Random(seed)
        edit_names = rng.sample(sorted(EDITS), rng.randint(2, 9))
        write_submission_files(
            assignment,
            f"random edits {seed}",
            {rng.choice(FILENAMES): make_edited_notebook(assignment, *edit_names)},
        )
    for index, name in enumerate(FILENAMES):
        write_submission_files(
            assignment, f"name {index}", {name: make_solved_notebook(assignment)}
        )
    for student_id in STUDENT_IDS:
        write_submission_files(
            assignment, student_id, {NOTEBOOK_FILENAME: make_solved_notebook(assignment)}
        )
    for name, content in make_encoding_cases(assignment).items():
        write_submission_files(assignment, name, {NOTEBOOK_FILENAME: content})
    for name, files in make_dependency_cases(assignment).items():
        write_submission_files(assignment, name, files)
    for name, notebook in make_written_answer_cases(assignment).items():
        write_submission_files(
            assignment, f"written {name}", {f"{LAST_NOTEBOOK_NAME}.ipynb": notebook}
        )
    stripped_blank = read_blank_notebook(assignment, LAST_NOTEBOOK_NAME)
    strip_metadata_and_ids(stripped_blank)
    write_submission_files(
        assignment, "written blank", {f"{LAST_NOTEBOOK_NAME}.ipynb": stripped_blank}
    )

    incorrect = make_solved_notebook(assignment, gd="def gd(model, w0, step):\n    yield w0")
    ignored_files = {
        f".ipynb_checkpoints/{NOTEBOOK_NAME}-checkpoint.ipynb": incorrect,
        f"__MACOSX/._{NOTEBOOK_FILENAME}": b"\0\5",
    }
    write_submission_files(
        assignment,
        "ignored files",
        {
            NOTEBOOK_FILENAME: make_solved_notebook(assignment),
            **ignored_files,
            ".DS_Store": b"\0",
            "notes.pdf": "%PDF",
        },
    )
    fragment = {"cells": [find_cell(incorrect, "gd")], "nbformat": 4}
    for student_id, older, newer in [
        ("blank version", make_solved_notebook(assignment), read_blank_notebook(assignment)),
        ("two versions", incorrect, make_solved_notebook(assignment)),
        (
            "fewer answers",
            make_solved_notebook(assignment),
            make_solved_notebook(
                assignment, agd=find_cell(read_blank_notebook(assignment), "agd")["source"]
            ),
        ),
        ("fragment", make_solved_notebook(assignment), fragment),
    ]:
        write_submission_files(
            assignment,
            student_id,
            {"a.ipynb": older, NOTEBOOK_FILENAME if newer is not fragment else "b.ipynb": newer},
        )
        os.utime(assignment.get_submission_directory(student_id) / "a.ipynb", (1e9, 1e9))
    merged = make_solved_notebook(assignment)
    merged["cells"] += make_solved_notebook(assignment, "05_adaptive")["cells"]
    write_submission_files(assignment, "merged", {"all.ipynb": merged})
    first = make_solved_notebook(
        assignment, "01_simulation", **{"question-correlation": WRITTEN_ANSWER}
    )
    second = make_solved_notebook(assignment, "02_models")
    second["cells"] += [
        make_cell(find_cell(first, name)["source"]) for name in ("sigmoid", "condition_number")
    ]
    find_cell(first, "sigmoid")["source"] = find_cell(
        read_blank_notebook(assignment, "01_simulation"), "sigmoid"
    )["source"]
    write_submission_files(assignment, "pasted", {"a.ipynb": first, "b.ipynb": second})
    reworded = read_blank_notebook(assignment, LAST_NOTEBOOK_NAME)
    find_cell(reworded, "ask-a").update(
        source="As once asked.",
        metadata={RELEASED_DIGEST_KEY: compute_text_digest("As once asked.")},
    )
    write_submission_files(assignment, "reworded", {f"{LAST_NOTEBOOK_NAME}.ipynb": reworded})
    shutil.copytree(assignment.release_directory, assignment.get_submission_directory("unmodified"))

    assert not grade_assignment(assignment).errors
    return assignment


@pytest.fixture(scope="module")
def results(graded_assignment):
    return load_results_by_id(graded_assignment)


SPECIAL_CASE_IDS = [
    *("bom", "utf16", "cp1252", "crlf", "nbformat3"),
    *("writefile", "my_work", "ignored files", "fragment", "merged"),
    *(f"import in {cell_id}" for cell_id in ("setup", "test-gd", "experiment")),
    *(
        "built in experiment",
        "fewer answers",
        "own module",
        "cell magic",
        "blank version",
        "two versions",
    ),
]


@pytest.mark.parametrize(
    "student_id",
    [*EDITS, *STUDENT_IDS, *SPECIAL_CASE_IDS]
    + [f"name {index}" for index in range(len(FILENAMES))]
    + [f"random edits {seed}" for seed in RANDOM_SEEDS],
)
def test_edited_notebook_passes_every_check(results, student_id):
    result = results[student_id]
    assert set(get_statuses(result).values()) == {"right"}, get_statuses(result)
    assert result.is_final and not result.problems


@pytest.mark.parametrize(
    "case", ["stripped", "retyped", "below", "replaced", "inside", "split", "comment"]
)
def test_misplaced_written_answer_is_extracted(results, case):
    exercises = results[f"written {case}"].exercises
    assert exercises[QUESTION].answer.removeprefix("# ") == WRITTEN_ANSWER
    assert [name for name, result in exercises.items() if result.awaits_marking] == [QUESTION]


def test_blank_submission_gets_final_zero(results):
    for result in results["unmodified"], results["written blank"], results["reworded"]:
        assert result.is_final and result.points == 0
        assert {exercise.status for exercise in result.exercises.values()} == {"unanswered"}


def test_notes_name_selected_version(results):
    (note,) = results["blank version"].notes
    assert "graded a.ipynb" in note and f"not {NOTEBOOK_FILENAME} (0)" in note


def test_concatenated_notebooks_are_all_graded(results):
    assert set(get_statuses(results["merged"], "05_adaptive").values()) == {"right"}


def test_functions_pasted_into_other_notebook_keep_written_answer(results):
    assert results["pasted"].exercises["question-correlation"].answer == WRITTEN_ANSWER


def test_autograded_notebooks_are_valid_nbformat(graded_assignment):
    for student_id in *EDITS, "nbformat3":
        notebook = json.loads(
            (
                graded_assignment.course.autograded_directory
                / student_id
                / "gdlab"
                / NOTEBOOK_FILENAME
            ).read_text()
        )
        assert not list(nbformat.validator.iter_validate(notebook))
        assert len({cell["id"] for cell in notebook["cells"]}) == len(notebook["cells"])
