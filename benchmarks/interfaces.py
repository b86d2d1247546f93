"""Times commands, notebooks and models on small and large inputs. Takes about four minutes."""

import json
import tempfile
from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import repeat
from pathlib import Path
from statistics import median

import nbformat
import numpy as np
from nbclient import NotebookClient
from timing import compile_bytecode, measure_command, measure_seconds
from week import measure_weekly_commands, print_timing

import gdlab_helpers as helpers
from gdlab.course.assignment import Assignment
from gdlab.course.source import AssignmentSource

CLASS_SIZES = 4, 310
PROBLEM_SHAPES = (300, 20), (100_000, 500)


def measure_commands(directory: Path) -> Assignment:
    """Time the commands on a course of each of `CLASS_SIZES`, and return the last course."""
    for command in ["python", "-c", "import gdlab_helpers"], ["gdlab", "--help"]:
        seconds = median(measure_command(*command, cwd=directory).seconds for _ in range(5))
        print_timing(" ".join(command), seconds)
    print_timing("gdlab demo", measure_command("gdlab", "demo", cwd=directory).seconds)
    for student_count in CLASS_SIZES:
        root = directory / str(student_count)
        print_timing("gdlab init", measure_command("gdlab", "init", root, cwd=directory).seconds)
        assignment = Assignment.open(root)
        measure_weekly_commands(assignment, student_count)
        for command in ["grade"], ["release"], ["release", "--solutions"]:
            label = f"gdlab {' '.join(command)} (no changes), {student_count} students"
            print_timing(label, measure_command("gdlab", *command, cwd=root).seconds)
    return assignment


def measure_notebook_run_times(directory: Path) -> None:
    print(f"\n{'solved notebook':24}{'total, s':>10}{'slowest cell':>14}")
    for path in sorted(directory.glob("*.ipynb")):
        notebook = nbformat.read(path, 4)
        client = NotebookClient(notebook, resources={"metadata": {"path": directory}})
        total_seconds = measure_seconds(client.execute)
        durations = {
            cell.id: datetime.fromisoformat(timestamps["shell.execute_reply"])
            - datetime.fromisoformat(timestamps["iopub.execute_input"])
            for cell in notebook.cells
            if (timestamps := cell.metadata.get("execution"))
        }
        slowest_id = max(durations, key=durations.__getitem__)
        size_mb = len(json.dumps(notebook)) / 1e6
        print(
            f"{path.stem:24}{total_seconds:10.1f}{durations[slowest_id].total_seconds():14.1f}  "
            f"{slowest_id}, {size_mb:.1f} MB"
        )


def measure_numerical_functions(source: AssignmentSource, n: int, d: int) -> dict[str, float]:
    """Return the seconds per call of each numerical function, for `n` samples and `d` features."""
    w, samples = helpers.sparse_weights(d), np.random.default_rng(0).integers(n, size=n)
    X, y = helpers.simu_linreg(w, n, rng=0)
    model = helpers.ModelLinReg(X, y, 1e-3)
    functions: dict[str, Callable[[], object]] = {
        "simu_linreg": partial(helpers.simu_linreg, w, n),
        "simu_logreg": partial(helpers.simu_logreg, w, n),
        "ModelLinReg": partial(helpers.ModelLinReg, X, y, 1e-3),
        **{name: partial(getattr(model, name), w) for name in ("loss", "grad", "hessian")},
        "grad_i": partial(model.grad_i, 0, w),
        "grad_coordinate": partial(model.grad_coordinate, 0, w),
        **{name: getattr(model, name) for name in ("lip", "lip_coordinates", "lip_max")},
        "MiniBatch(32).grad": partial(helpers.MiniBatch(model, 32).grad, w),
        "inspector, 10 passes of GD": partial(
            helpers.inspector(model, 10).run, source.solutions["gd"], 0 * w, 0.1
        ),
        "inspector, 1 pass of SGD": partial(
            helpers.inspector(model, 1).run, source.solutions["sgd"], 0 * w, samples, repeat(1e-4)
        ),
    }
    return {name: measure_seconds(function) for name, function in functions.items()}


def main() -> None:
    compile_bytecode()
    with tempfile.TemporaryDirectory() as directory:
        assignment = measure_commands(Path(directory))
        root = assignment.course.root
        for name in assignment.course.assignment_names:
            measure_command("gdlab", "release", "--solutions", "--assignment", name, cwd=root)
            measure_notebook_run_times(root / "solutions" / name)
        columns = [measure_numerical_functions(assignment.source, n, d) for n, d in PROBLEM_SHAPES]
    print(f"\n{'ms':28}" + "".join(f"{f'{n} x {d}':>14}" for n, d in PROBLEM_SHAPES))
    for name in columns[0]:
        print(f"{name:28}" + "".join(f"{1000 * column[name]:14.2f}" for column in columns))


if __name__ == "__main__":
    main()
