"""Leak detection: the copies of a solution that a release rejects, and the text it accepts."""

import ast
import gzip
import json
import re
import textwrap
import zipfile

import pytest
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from release_helpers import edit_source, read_files, run_generate_assignment
from submission_files import find_cell, insert_cells_after, make_cell

from gdlab.exceptions import CourseError
from gdlab.release.build import release_assignment

NOTEBOOK_NAME = "03_deterministic"


def get_release_error(assignment, notebook_name=NOTEBOOK_NAME, edit=lambda notebook: None):
    """Return the message of the leak error that a release raises after `edit`."""
    with pytest.raises(CourseError, match="students would get|does not recognize") as error:
        release_assignment(edit_source(assignment, notebook_name, edit))
    return str(error.value)


def rename_identifiers(solution):
    """Return `solution` reformatted, with a new name for the function and for every variable."""
    tree = ast.parse(solution)
    nodes = list(ast.walk(tree))
    variable_names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    variable_names |= {
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    new_names = {name: f"var{index}" for index, name in enumerate(sorted(variable_names))}
    for node in nodes:
        if isinstance(node, ast.arg):
            node.arg = new_names[node.arg]
        elif isinstance(node, ast.Name):
            node.id = new_names.get(node.id, node.id)
    tree.body[0].name = "trial"
    del tree.body[0].body[0]
    return ast.unparse(tree)


def convert_to_comment(code):
    return textwrap.indent(code, "# ")


def rewrite_formatting(code):
    return re.sub(r"\((?!\))", "(\n        ", code).replace(" * ", "*").replace("np.", "numpy.")


OBFUSCATIONS = {
    "commented out": ("code", convert_to_comment),
    "renamed": ("code", rename_identifiers),
    "renamed and commented out": (
        "code",
        lambda code: convert_to_comment(rename_identifiers(code)),
    ),
    "reformatted": ("code", lambda code: rewrite_formatting(rename_identifiers(code))),
    "with comments": (
        "code",
        lambda code: rename_identifiers(code).replace("\n", "  # A step.\n    pass\n"),
    ),
    "in a string": ("code", lambda code: f"old = '''{rename_identifiers(code)}'''"),
    "fenced": ("markdown", lambda code: f"Like so:\n\n```python\n{rename_identifiers(code)}\n```"),
    "in an HTML comment": ("markdown", lambda code: f"<!--\n{rename_identifiers(code)}\n-->"),
    "quoted": ("markdown", lambda code: textwrap.indent(rename_identifiers(code), "> ")),
    "raw": ("raw", rename_identifiers),
}


@pytest.mark.parametrize("kind, obfuscate", OBFUSCATIONS.values(), ids=OBFUSCATIONS)
def test_release_detects_every_obfuscated_solution(assignment, kind, obfuscate):
    copies = {
        name: make_cell(obfuscate(exercise.solution), kind) | {"id": f"copy-{name}"}
        for name, exercise in assignment.source.exercises.items()
        if not exercise.is_written
    }
    message = get_release_error(
        assignment, edit=lambda notebook: notebook["cells"].extend(copies.values())
    )
    expected = "(`copy-{0}`): students would get the solution of `{0}`"
    assert [name for name in copies if expected.format(name) not in message] == []


def test_release_detects_rewrapped_model_answers_and_marking_guides(assignment):
    written_exercises = [
        exercise for exercise in assignment.source.exercises.values() if exercise.is_written
    ]

    def append_leaking_cells(notebook):
        for exercise in written_exercises:
            solution_prefix = exercise.solution[: len(exercise.solution) // 2]
            notebook["cells"].append(
                make_cell(convert_to_comment(textwrap.fill(solution_prefix, 40)))
            )
            notebook["cells"].append(
                make_cell(f"<!-- {exercise.marking_guide.upper()} -->", "markdown")
            )

    message = get_release_error(assignment, edit=append_leaking_cells)
    for exercise in written_exercises:
        assert f"model answer of `{exercise.name}`" in message
        assert f"marking guide of `{exercise.name}`" in message


def replace_in_cell(cell_id, old, new):
    def edit_notebook(notebook):
        assert old in find_cell(notebook, cell_id)["source"]
        find_cell(notebook, cell_id)["source"] = find_cell(notebook, cell_id)["source"].replace(
            old, new, 1
        )

    return edit_notebook


def make_cell_insertion(*sources, kind="code"):
    return lambda notebook: insert_cells_after(notebook, "plot-gd", *sources, kind=kind)


def reorder_solution_markers(notebook):
    source = find_cell(notebook, "gd")["source"].replace("    ### BEGIN SOLUTION\n", "")
    find_cell(notebook, "gd")["source"] = source.replace(
        "    ### END", "    ### BEGIN SOLUTION\n    ### END"
    )


def move_answer_above_markers(notebook):
    answer, guide = find_cell(notebook, "question-step")["source"].split("=== BEGIN MARK")
    find_cell(notebook, "question-step")["source"] = (
        f"{answer}=== BEGIN SOLUTION ===\n{answer}=== BEGIN MARK{guide}\n=== END SOLUTION ==="
    )


def add_solution_to_metadata(notebook):
    find_cell(notebook, "title")["metadata"]["notes"] = "w = w - step * model.grad(w)"


GD_UPDATE = "x = x - rate * model.grad(x)"
LEAKS = {
    "in place": (make_cell_insertion("# x -= lr * m.grad(x)"), "solution of `gd`"),
    "a lambda": (
        make_cell_insertion("rule = lambda a, b: -2.0 * np.log(1.0 - b / a)"),
        "solution of `gd_rate`",
    ),
    "inline": (
        make_cell_insertion("Use `8 * n_samples * n_features`.", kind="markdown"),
        "`sag_table_bytes`",
    ),
    "an HTML comment": (
        make_cell_insertion(f"<!-- {GD_UPDATE} -->", kind="markdown"),
        "solution of `gd`",
    ),
    "a draft": (
        make_cell_insertion("# def gd(m, w, s):\n#     yield from descend(m, w, s)"),
        "solution of `gd`",
    ),
    "split": (
        make_cell_insertion("# a = z - s * model.grad(z)", "# z = a + b * (a - w)"),
        "next one: students would get the solution of `agd`",
    ),
    "own docstring": (
        replace_in_cell("gd", '."""', f'.\n\n    {GD_UPDATE}\n    """'),
        "(`gd`): students",
    ),
    "below the markers": (
        replace_in_cell("gd", "END SOLUTION", f"END SOLUTION\n# {GD_UPDATE}"),
        "(`gd`): stu",
    ),
    "another answer": (
        replace_in_cell("cgd", "    ###", f"    # {GD_UPDATE}\n    ###"),
        "(`cgd`): students",
    ),
    "a test cell": (
        replace_in_cell("test-gd", "check", f"# {GD_UPDATE}\ncheck"),
        "(`test-gd`): students",
    ),
    "markers around nothing": (reorder_solution_markers, "(`gd`): students"),
    "a misspelt marker": (
        replace_in_cell("gd", "    ###", "    # begin solution\n    ###"),
        "# begin sol",
    ),
    "above the markers": (move_answer_above_markers, "model answer of `question-step`"),
    "metadata": (add_solution_to_metadata, "(`title`): students"),
}


@pytest.mark.parametrize("edit, expected_message", LEAKS.values(), ids=LEAKS)
def test_release_error_reports_leak_location(assignment, edit, expected_message):
    assert expected_message in get_release_error(assignment, edit=edit)


def test_release_searches_extra_files_and_key_messages(assignment):
    code = rename_identifiers(assignment.source.exercises["adam"].solution)
    files = {
        "old.py": code.encode(),
        "windows.txt": code.encode("utf-16"),
        "old.py.gz": gzip.compress(code.encode()),
        "export.html": highlight(code, PythonLexer(), HtmlFormatter()).encode(),
        "backup.json": json.dumps({"cells": [{"source": code.splitlines(True)}]}).encode(),
    }
    for name, data in files.items():
        (assignment.source_directory / name).write_bytes(data)
    with zipfile.ZipFile(
        assignment.source_directory / "all.zip", "w", zipfile.ZIP_DEFLATED
    ) as archive:
        archive.write(assignment.source_directory / "05_adaptive.ipynb", "5.ipynb")
    with (assignment.course.root / "nbgrader_config.py").open("a") as config:
        config.write('\nc.Release.extra_files = ["*"]\n')
    key = assignment.course.answer_key_directory / "gd.toml"
    key.write_text(
        f'hint = "Write `{GD_UPDATE}`."\n' + re.sub(r"(?m)^hint =.*", "", key.read_text())
    )
    message = get_release_error(assignment)
    for name in *files, "all.zip":
        assert f"{name}: students would get the solution of `adam`" in message
    assert "gd.toml, in a message: students would get the solution of `gd`" in message


def test_generate_assignment_rejects_leak(assignment):
    edit_source(
        assignment, NOTEBOOK_NAME, replace_in_cell("title", "\n", f"\n<!-- {GD_UPDATE} -->\n")
    )
    process = run_generate_assignment(assignment)
    assert process.returncode and "solution of `gd`" in process.stderr
    assert not any(
        GD_UPDATE.encode() in data for data in read_files(assignment.release_directory).values()
    )


HARMLESS_CELLS = [
    "def sign_descent(model, w0, step):\n    w = w0\n    while True:\n"
    "        w = w - step * np.sign(model.grad(w))\n        yield w",
    "def noisy(model, w0, step, rng):\n    w = w0\n    while True:\n"
    "        w = w - step * model.grad(w) + rng.normal(size=len(w))\n        yield w",
    "def projected(model, w, step):\n    while True:\n"
    "        w = np.clip(w - step * model.grad(w), -1, 1)\n        yield w",
    "def smooth(model, w, rho):\n    v = 0\n    g = model.grad(w)\n"
    "    v = rho * v + (1 - rho) * g**2\n    return v",
    "eigenvalues = np.linalg.eigvalsh(model.hessian(w))\nprint(eigenvalues[-1] / eigenvalues[0])",
    "print(np.sqrt(L / mu), 8 * n * d, np.maximum(gaps - least, 1e-14), np.polyfit(x, y, 1))",
    "def double(x):\n    return 2 * x",
    "margins = model.y * (model.X @ w)\nprint(np.mean(margins > 0))",
    "for w in islice(gd(model, w0, 0.1), 3):\n    print(w)  # Try agd(model, w0, step, momenta).",
    "```python\ndef gd(model, w0, step):\n    while True:\n        ...\n        yield w\n```",
    "Start with\n\n    def adam(model, w0, step, beta1, beta2, epsilon):\n\nand yield each w.",
    "Recall $w_{k+1} = w_k - \\gamma \\nabla f(w_k)$. *Hint:* `np.logaddexp`, `model.grad(w)`.",
    "Explain the roles of γ, β1, β2 and ε. Plot the gap f − f* on a log scale, against passes.",
    'Answer "sgd", "agd" or "gd", as in `return "sgd"`.',
]


def test_release_accepts_harmless_additions(assignment, monkeypatch, disabled_crash_detection):
    monkeypatch.setattr("gdlab.release.contents.write_curves", lambda *arguments: None)

    def add_harmless_content(notebook):
        for source in HARMLESS_CELLS:
            notebook["cells"] += [make_cell(source, "markdown"), make_cell("Next.", "markdown")]
        # A question whose model answer repeats the question's text.
        question_text = "Why does gradient descent slow down in a narrow valley?"
        answer = (
            f"{question_text[9:-1]} because the steep direction caps the step for the flat one."
        )
        question = json.loads(
            json.dumps(find_cell(notebook, "question-step")).replace("-step", "-why")
        )
        notebook["cells"] += [make_cell(question_text, "markdown"), question | {"source": answer}]
        # An exercise with the name of a `ModelLogReg` method, whose solution is one common line.
        for cell_id in "gd_rate", "test-gd_rate":
            cell_json = json.dumps(find_cell(notebook, cell_id)).replace("gd_rate", "loss")
            notebook["cells"].append(json.loads(cell_json))
        find_cell(notebook, "loss")["source"] = (
            "def loss(model, w):\n    ### BEGIN SOLUTION\n    g = model.grad(w)\n"
            "    ### END SOLUTION\n    return g @ g"
        )
        # An exercise whose first lines are provided to students.
        provided_lines = "    w = w0\n    lips = model.lip_coordinates()\n"
        marker = "    ### BEGIN SOLUTION\n"
        replace_in_cell("cgd", marker + provided_lines, provided_lines + marker)(notebook)

    (assignment.course.answer_key_directory / "loss.toml").write_text(
        'inputs = "model, w = least_squares(5, 3), weights(3)"'
    )
    (assignment.source_directory / "data.csv").write_text("a,b\n" + "1.5,-2e3,0.25\n" * 1000)
    (assignment.source_directory / "photo.png").write_bytes(bytes(range(256)) * 99)
    with (assignment.course.root / "nbgrader_config.py").open("a") as config:
        config.write('\nc.Release.extra_files = ["*.csv", "*.png"]\n')
    release_assignment(edit_source(assignment, NOTEBOOK_NAME, add_harmless_content))
    assert "narrow valley" in (assignment.release_directory / f"{NOTEBOOK_NAME}.ipynb").read_text()
