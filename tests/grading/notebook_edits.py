"""In-place edits of a solved notebook, as students and editors make them. None affects points."""

import copy
import re

from submission_files import insert_cells_after, make_cell

EDITS = {}  # Maps the name of each registered edit function to the function.
STUB_BODY = "\n    # YOUR CODE HERE\n    raise NotImplementedError()"


def register_edit(function):
    EDITS[function.__name__] = function
    return function


def find_cell_by_pattern(notebook, pattern):
    """Return the first cell whose source matches `pattern`. Edits may have removed cell ids."""
    return next(cell for cell in notebook["cells"] if re.search(pattern, cell["source"], re.M))


def find_answer_cell(notebook, name):
    return find_cell_by_pattern(notebook, rf"^def {name}\((?s:(?!.*YOUR CODE))")


def insert_below_cell(notebook, anchor, *cells):
    index = next(index for index, cell in enumerate(notebook["cells"]) if cell is anchor) + 1
    notebook["cells"][index:index] = cells


def delete_cells(notebook, pattern):
    notebook["cells"] = [
        cell for cell in notebook["cells"] if not re.search(pattern, cell["source"], re.M)
    ]


@register_edit
def replace_kernel(notebook):
    notebook["metadata"] = {"kernelspec": {"name": "python", "display_name": "Python (Pyodide)"}}


@register_edit
def strip_metadata(notebook):
    for cell in notebook["cells"]:
        cell["metadata"] = {}


@register_edit
def strip_ids(notebook):
    notebook["nbformat_minor"] = 2
    for cell in notebook["cells"]:
        cell.pop("id", None)


@register_edit
def replace_ids(notebook):
    for index, cell in enumerate(notebook["cells"]):
        cell["id"] = f"f00{index}"


@register_edit
def strip_metadata_and_ids(notebook):
    strip_metadata(notebook)
    strip_ids(notebook)


@register_edit
def add_colab_metadata(notebook):
    notebook["metadata"]["widgets"] = {"application/vnd.jupyter.widget-state+json": {"a": {}}}
    for cell in notebook["cells"]:
        cell["metadata"] |= {"id": cell.get("id", "x1"), "colab": {"base_uri": "x"}}
    badge = {"cell_type": "markdown", "metadata": {"id": "view-in-github"}, "source": "<a>Open</a>"}
    notebook["cells"].insert(0, badge)


@register_edit
def duplicate_cells(notebook):
    for cell in find_answer_cell(notebook, "gd"), find_cell_by_pattern(notebook, r'check\("agd"\)'):
        insert_below_cell(notebook, cell, copy.deepcopy(cell))


@register_edit
def insert_stub_below_answer(notebook):
    cell = find_answer_cell(notebook, "strongly_convex_momentum")
    header = "\n".join(cell["source"].split("\n")[:2])
    insert_below_cell(notebook, cell, {**cell, "source": header + STUB_BODY})


@register_edit
def move_answer_to_end(notebook):
    moved = find_answer_cell(notebook, "gd")
    notebook["cells"] = [cell for cell in notebook["cells"] if cell is not moved] + [moved]


@register_edit
def move_check_to_start(notebook):
    moved = find_cell_by_pattern(notebook, r'check\("agd"\)')
    notebook["cells"] = [moved] + [cell for cell in notebook["cells"] if cell is not moved]


@register_edit
def split_cell_inside_function(notebook):
    cell = find_answer_cell(notebook, "cgd")
    lines = cell["source"].split("\n")
    cell["source"] = "\n".join(lines[:3])
    insert_below_cell(notebook, cell, make_cell("\n".join(lines[3:])))


@register_edit
def split_cell_with_id_on_second_half(notebook):
    cell = find_answer_cell(notebook, "agd")
    lines = cell["source"].split("\n")
    second_half = {**copy.deepcopy(cell), "source": "\n".join(lines[4:])}
    cell.update(make_cell("\n".join(lines[:4])))
    insert_below_cell(notebook, cell, second_half)


@register_edit
def convert_answer_to_markdown(notebook):
    cell = find_answer_cell(notebook, "convex_momenta")
    cell["cell_type"] = "markdown"
    del cell["outputs"], cell["execution_count"]


@register_edit
def replace_answer_cell(notebook):
    cell = find_answer_cell(notebook, "heavy_ball")
    cell.update(make_cell(cell["source"]))


@register_edit
def delete_setup_cell(notebook):
    delete_cells(notebook, r"^from gdlab_helpers import")


@register_edit
def delete_check_cells(notebook):
    delete_cells(notebook, r'check\("(gd|cgd|heavy_ball)"\)')


@register_edit
def add_unknown_grade_ids(notebook):
    cell = find_answer_cell(notebook, "gd")
    cell["metadata"]["nbgrader"] = {"grade_id": "cell-8f2a", "solution": True}
    extra_cell = make_cell("assert False")
    extra_cell["metadata"]["nbgrader"] = {"grade_id": "test-other", "grade": True, "points": 99}
    notebook["cells"].append(extra_cell)


@register_edit
def move_answer_to_new_cell(notebook):
    cell = find_answer_cell(notebook, "heavy_ball")
    notebook["cells"].append(make_cell(cell["source"]))
    cell["source"] = cell["source"].split("\n")[0] + STUB_BODY


@register_edit
def add_helper_and_import_cells(notebook):
    cell = find_answer_cell(notebook, "strongly_convex_momentum")
    cell["source"] = cell["source"].replace("np.sqrt", "root")
    notebook["cells"].insert(0, make_cell("import math"))
    notebook["cells"].append(make_cell("print(undefined)\ndef root(x):\n    return math.sqrt(x)"))


@register_edit
def add_magics_and_prompts(notebook):
    cell = find_answer_cell(notebook, "gd")
    cell["source"] = f"%matplotlib inline\n!echo hello\n{cell['source']}"
    sources = "name = input('Name?')", "plt.plot([1, 2])\nplt.show()", "%time x = 1", "gd?", "%nope"
    insert_below_cell(notebook, cell, *map(make_cell, sources))


@register_edit
def rebind_name_after_check(notebook):
    notebook["cells"].append(make_cell("agd = [1, 2, 3]"))


def add_writefile_module(notebook):
    """Make `gd` import a module that a `%%writefile` cell creates. Return `notebook`."""
    cell = find_answer_cell(notebook, "gd")
    cell["source"] = "from mine import take_step\n" + cell["source"].replace(
        "w - step * model.grad(w)", "take_step(w, step * model.grad(w))"
    )
    return insert_cells_after(
        notebook, "setup", "%%writefile mine.py\ndef take_step(w, d):\n    return w - d"
    )
