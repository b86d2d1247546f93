"""Fixtures that build answer keys and run checks."""

import json
import re
import shutil

import nbformat
import pytest
from conftest import ROOT

from gdlab.answer_key import AnswerKey
from gdlab.course.source import AssignmentSource
from gdlab_runtime import context
from gdlab_runtime.checks import evaluate_observation, observe_function
from gdlab_runtime.checks.public_checks import load_public_reference
from gdlab_runtime.reference_data import ReferenceData


@pytest.fixture(scope="session")
def key(main_source):
    return AnswerKey(ROOT / "answer_key", main_source, seed=2027)


@pytest.fixture(scope="session")
def reference_directory(key, tmp_path_factory):
    """A reference data directory whose checks are regenerated from `key`."""
    directory = tmp_path_factory.mktemp("reference_data")
    key.write_reference_data(directory)
    (directory / "lab.json").write_bytes((ReferenceData().directory / "lab.json").read_bytes())
    return directory


@pytest.fixture
def reference_context(reference_directory):
    with context.use_context(context.RuntimeContext(ReferenceData(reference_directory))):
        yield


@pytest.fixture(scope="session")
def load_answer(main_source):
    """A function that executes `code` after the notebook's solutions and returns answer `name`."""
    namespaces = {
        name: notebook.build_namespace() for name, notebook in main_source.notebooks.items()
    }

    def load(name, code):
        namespace = dict(namespaces[main_source.exercises[name].notebook_name])
        exec(code, namespace)
        return namespace[name]

    return load


@pytest.fixture
def check_answer(key, load_answer, reference_context):
    """A function that returns an answer's hidden and public results, asserting equal statuses."""

    def evaluate(name, code):
        observation = observe_function(load_answer(name, code), key.get_hidden_cases(name))
        hidden_result = key.evaluate_observation(name, json.loads(json.dumps(observation)))
        reference = load_public_reference(name)
        public_result = evaluate_observation(
            reference, observe_function(load_answer(name, code), reference.cases)
        )
        assert public_result.status == hidden_result.status, code
        return hidden_result, public_result

    return evaluate


@pytest.fixture
def make_key(tmp_path):
    def make_exercise(solution, text, seed=1):
        """Return the key of one exercise. `text` is its key file, or None to omit the file."""
        name = re.search(r"def (\w+)", solution)[1]
        answer = {"nbgrader": {"solution": True, "grade_id": name}}
        test = {"nbgrader": {"grade": True, "grade_id": f"test-{name}", "points": 1}}
        cells = [
            nbformat.v4.new_code_cell("import numpy as np"),
            nbformat.v4.new_code_cell(solution, metadata=answer),
            nbformat.v4.new_code_cell(f'check("{name}")', metadata=test),
        ]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "part.ipynb")
        shutil.copytree(ROOT / "answer_key/shared", tmp_path / "shared", dirs_exist_ok=True)
        if text is not None:
            (tmp_path / f"{name}.toml").write_bytes(text.encode())
        return AnswerKey(tmp_path, AssignmentSource(tmp_path), seed)

    return make_exercise
