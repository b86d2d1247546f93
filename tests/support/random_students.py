"""Generates students: solved notebooks with random restructuring and a few wrong answers."""

import json
import random
import re
import textwrap

from submission_files import (
    find_cell,
    find_cell_index,
    insert_cells_after,
    make_cell,
    make_solved_notebook,
)

RELOCATIONS, EDITS = [], []


class RandomStudent:
    def __init__(self, assignment, notebook_name, seed):
        self.notebook_name, self.rng = notebook_name, random.Random(seed)
        self.notebook, self.files, self.installed_modules = (
            make_solved_notebook(assignment, notebook_name),
            {},
            {},
        )
        self.experiment_cell_ids = [
            cell["id"] for cell in assignment.source.notebooks[notebook_name].experiment_cells
        ]
        exercises = assignment.source.notebooks[notebook_name].exercises
        self.names = [name for name, exercise in exercises.items() if not exercise.is_written]
        self.imports = (
            assignment.source.notebooks[notebook_name]
            .setup_cell["source"]
            .split("from gdlab_helpers")[0]
        )
        self.history = []
        for name in self.rng.sample(self.names, self.rng.choice([0, 1, 1, 2])):
            mistakes = [
                code
                for kind, _, code in assignment.answer_key.list_examples(name)
                if kind == "mistake"
            ]
            crashing = f"def {name}(*arguments):\n    return undefined_name"
            find_cell(self.notebook, name)["source"] = self.rng.choice([*mistakes[:3], crashing])
            self.history.append(f"wrong {name}")
        for name in self.rng.sample(self.names, 2):
            self._relocate_answer(self.rng.choice(RELOCATIONS), name)
        for edit in self.rng.sample(EDITS, self.rng.randint(1, 3)):
            edit(self, self.rng.choice(self.names))
            self.history.append(edit.__name__)
        self.files[f"{notebook_name}.ipynb"] = self.notebook

    def _relocate_answer(self, relocation, name):
        """Move the code of answer `name` to a helper function, and insert it with `relocation`."""
        answer, helper_name = find_cell(self.notebook, name), f"my_{name}"
        code = re.sub(rf"^def {name}\(", f"def {helper_name}(", answer["source"], flags=re.M)
        answer["source"] = f"def {name}(*arguments):\n    return {helper_name}(*arguments)"
        relocation(self, name, helper_name, code)
        self.history.append(f"{name} {relocation.__name__}")

    def insert_cells_before(self, name, *sources):
        index = find_cell_index(self.notebook, name)
        self.notebook["cells"][index:index] = map(make_cell, sources)

    def prepend_source(self, name, lines):
        find_cell(self.notebook, name)["source"] = (
            f"{lines}\n{find_cell(self.notebook, name)['source']}"
        )


def register_relocation(function):
    RELOCATIONS.append(function)


def register_edit(function):
    EDITS.append(function)


@register_relocation
def move_to_timed_cell(student, name, helper_name, code):
    student.insert_cells_before(name, f"%%time\n{code}\nsum(range(10**6))")


@register_relocation
def move_after_test_cell(student, name, helper_name, code):
    insert_cells_after(student.notebook, f"test-{name}", code)


@register_relocation
def move_to_package(student, name, helper_name, code):
    student.files |= {"mine/__init__.py": "", f"mine/{name}.py": student.imports + code}
    student.prepend_source(name, f"from mine.{name} import {helper_name}")


@register_relocation
def move_to_import_path(student, name, helper_name, code):
    student.files[f"lib/{helper_name}_code.py"] = student.imports + code
    student.insert_cells_before(
        name, "import sys\nsys.path.append('lib')", f"from {helper_name}_code import *"
    )


@register_relocation
def move_to_other_notebook(student, name, helper_name, code):
    notebook = {"cells": [make_cell(code)], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    student.files[f"tools_{len(name)}{name[-1]}{name[0]}.ipynb"] = notebook
    student.insert_cells_before(name, f"%run tools_{len(name)}{name[-1]}{name[0]}.ipynb")


@register_relocation
def move_to_writefile_cell(student, name, helper_name, code):
    student.insert_cells_before(name, f"%%writefile {helper_name}_file.py\n{student.imports}{code}")
    student.prepend_source(name, "import importlib; importlib.invalidate_caches()")
    student.insert_cells_before(f"test-{name}", f"from {helper_name}_file import {helper_name}")


@register_relocation
def move_to_data_file(student, name, helper_name, code):
    student.files[f"notes/{name}.json"] = json.dumps(code)
    student.insert_cells_before(
        name, f"import json\nwhich = {name!r}\ntext = open(f'notes/{{which}}.json').read()"
    )
    student.insert_cells_before(name, "exec(json.loads(text))")


@register_relocation
def move_to_dictionary(student, name, helper_name, code):
    student.insert_cells_before(
        name,
        f"table_{name} = {{}}\ndef enter(table, function):\n    table['only'] = function",
        f"{code}\nenter(table_{name}, {helper_name})",
        f"{helper_name} = lambda *arguments: table_{name}['only'](*arguments)",
    )


@register_relocation
def move_to_try_block(student, name, helper_name, code):
    student.insert_cells_before(
        name, f"try:\n{textwrap.indent(code, '    ')}\nexcept ImportError:\n    pass"
    )


@register_relocation
def move_to_experiment_cell(student, name, helper_name, code):
    student.prepend_source(student.rng.choice(student.experiment_cell_ids), code)


@register_relocation
def move_to_output_variable(student, name, helper_name, code):
    student.insert_cells_before(
        name, f"{code}\n{helper_name}", f"kept_{name} = _\ndel {helper_name}"
    )
    student.insert_cells_before(name, f"{helper_name} = kept_{name}")


@register_relocation
def wrap_with_missing_package(student, name, helper_name, code):
    student.installed_modules["speedy.py"] = "def jit(function):\n    return function"
    student.insert_cells_before(
        name, f"from speedy import jit\n{code}\n{helper_name} = jit({helper_name})"
    )


@register_edit
def add_reset_cell(student, name):
    student.notebook["cells"].insert(0, make_cell("%reset -f"))


@register_edit
def add_slow_cell(student, name):
    student.insert_cells_before(name, "total = sum(k * k for k in range(3 * 10**6))")


@register_edit
def add_failing_cells(student, name):
    student.insert_cells_before(
        name, "print(nothing)", "def (", "import not_installed", "raise SystemExit"
    )


@register_edit
def add_magics(student, name):
    student.insert_cells_before(name, "%matplotlib inline\n%load_ext autoreload\n!echo hello")


@register_edit
def add_future_annotations(student, name):
    student.insert_cells_before(name, "from __future__ import annotations")
    answer = find_cell(student.notebook, name)
    answer["source"] = re.sub(r"(?m)^(def .*\)):$", r"\1 -> Result:", answer["source"])


@register_edit
def assign_to_answer_name(student, name):
    student.notebook["cells"].append(make_cell(f"{name} = 0"))


@register_edit
def append_redefinition(student, name):
    answer = find_cell(student.notebook, name)
    student.notebook["cells"].append(make_cell(answer["source"]))
    answer["source"] = f"def {name}(*arguments):\n    return 0"


@register_edit
def add_wrong_copy(student, name):
    copy = json.loads(json.dumps(student.notebook))
    find_cell(copy, name)["source"] = f"def {name}(*arguments):\n    return 1"
    student.files[f"{student.notebook_name}-Copy1.ipynb"] = copy
