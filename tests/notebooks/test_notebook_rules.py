"""Tests the structural conventions of the source notebooks."""

import ast
import builtins
import re
import symtable

import nbformat

from gdlab_runtime.notebook import cells


def find_bound_names(code):
    symbols = symtable.symtable(code, "cell", "exec").get_symbols()
    # `symtable` lists the variables of an inlined comprehension, which are local to it.
    symbols = [symbol for symbol in symbols if not symbol.is_comp_iter()]
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}


def find_global_names(scope):
    names = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
    return names.union(*map(find_global_names, scope.get_children()))


def test_notebooks_are_valid_with_no_outputs_and_short_cells(any_source):
    for name in any_source.notebooks:
        notebook = nbformat.read(any_source.directory / f"{name}.ipynb", nbformat.NO_CONVERT)
        nbformat.validate(notebook)
        assert (notebook.nbformat, notebook.nbformat_minor) == (4, 5)
        for cell in notebook.cells:
            assert not cell.get("outputs") and cell.get("execution_count") is None
            assert len(cell.source.splitlines()) <= 24, cell.id
            assert cell.metadata.get("nbgrader", {}).get("grade_id", cell.id) == cell.id
            assert not re.fullmatch("[0-9a-f-]{8,}", cell.id)
            if cell.id.startswith("test-"):
                assert cell.metadata.tags == ["raises-exception"]


def test_experiment_cells_do_not_import_or_rebind_graded_names(any_source):
    for notebook in any_source.notebooks.values():
        protected = (
            find_bound_names(notebook.setup_cell["source"])
            | any_source.exercises.keys()
            | {*vars(builtins)}
        )
        for cell in notebook.experiment_cells:
            nodes = ast.walk(ast.parse(cell["source"]))
            assert not any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes)
            assert not find_bound_names(cell["source"]) & protected, cell["id"]


def test_solutions_are_short_and_depend_only_on_setup_cell(any_source):
    for exercise in (entry for entry in any_source.exercises.values() if not entry.is_written):
        available = find_bound_names(
            any_source.notebooks[exercise.notebook_name].setup_cell["source"]
        ) | {*vars(builtins)}
        required_names = find_global_names(symtable.symtable(exercise.solution, "cell", "exec"))
        assert required_names - {exercise.name} <= available
        assert len(exercise.solution.splitlines()) - 2 <= 10, exercise.name


def test_exercise_statement_precedes_answer_cell(any_source):
    for notebook in any_source.notebooks.values():
        notebook_cells = notebook.content["cells"]
        for previous_cell, cell in zip(notebook_cells, notebook_cells[1:]):
            if exercise := notebook.exercises.get(cell["id"]):
                assert (
                    "Question" if exercise.is_written else f"`{exercise.name}`"
                ) in previous_cell["source"]


def test_advanced_exercise_statement_is_a_separate_cell(advanced_source):
    for notebook in advanced_source.notebooks.values():
        notebook_cells = notebook.content["cells"]
        for previous_cell, cell in zip(notebook_cells, notebook_cells[1:]):
            if cell["id"] in notebook.exercises:
                assert previous_cell["source"].startswith(("### Exercise", "### Question")), cell[
                    "id"
                ]


def test_notebooks_have_required_opening_and_closing_cells(any_source):
    for name, notebook in any_source.notebooks.items():
        text = {cell["id"]: cells.get_cell_source(cell) for cell in notebook.content["cells"]}
        assert "**Goals.**" in text["title"] and "**Time:**" in text["title"]
        assert notebook.setup_cell["id"] == "setup" and "|---|" in text["summary"]
        assert text["progress"] == f'progress("{name}")'
        assert notebook.content["cells"][-1]["source"] == "hand_in()"


def test_notebooks_do_not_reference_other_notebook_files(any_source):
    for notebook in any_source.notebooks.values():
        markdown_cells = [
            cell for cell in notebook.content["cells"] if cell["cell_type"] == "markdown"
        ]
        for cell in markdown_cells:
            assert not re.search(r"\.ipynb|six notebooks|end of part", cell["source"]), cell["id"]


def test_written_answers_have_rubrics_and_under_quarter_of_points(main_source):
    written_exercises = [answer for answer in main_source.exercises.values() if answer.is_written]
    assert {f"question-{letter}" for letter in "abcdefghij"} <= {
        answer.name for answer in written_exercises
    }
    assert (
        sum(answer.points for answer in written_exercises)
        < sum(entry.points for entry in main_source.exercises.values()) / 4
    )
    for answer in written_exercises:
        assert (
            sum(map(float, re.findall(r"^([\d.]+):", answer.marking_guide, re.M))) == answer.points
        )


def test_advanced_notebooks_have_at_most_three_questions_with_complete_rubrics(advanced_source):
    assert list(advanced_source.notebooks) == ["07_curvature", "08_sparsity", "09_networks"]
    for notebook in advanced_source.notebooks.values():
        written_exercises = [answer for answer in notebook.exercises.values() if answer.is_written]
        assert 1 <= len(written_exercises) <= 3
        for answer in written_exercises:
            assert (
                sum(map(float, re.findall(r"^([\d.]+):", answer.marking_guide, re.M)))
                == answer.points
            )


def test_only_extensions_and_choice_exercises_have_zero_points(main_source):
    choices = "leader", "schedule_rate", "best_momentum", "constant_step_outcome"
    assert sum(exercise.points for exercise in main_source.exercises.values()) == 100
    for notebook in main_source.notebooks.values():
        is_optional = False
        for cell in notebook.content["cells"]:
            is_optional |= "## Extension" in cell["source"]
            if cell["id"] in notebook.exercises:
                assert (notebook.exercises[cell["id"]].points == 0) == (
                    is_optional or cell["id"] in choices
                )
