"""The subprocess of `crash_detection`: runs every cell of a notebook, as "Run All" does.

Its working directory is a copy of the release, and it imports the packages of that copy.
"""

import json
import warnings
from pathlib import Path

from gdlab_runtime.api.check import CheckFailedError
from gdlab_runtime.execution.namespaces import ShellNamespace
from gdlab_runtime.notebook import cells

from .notebook_process import serve_request, start_cell_timer


def run_all_cells(notebook_name: str, is_blank: bool) -> list[str]:
    """Run the notebook, and return a description of each cell that raises unexpectedly.

    If `is_blank`, the answers are missing, so a failed `check` is expected.
    """
    namespace, crashes = ShellNamespace(), []
    for cell in json.loads(Path(f"{notebook_name}.ipynb").read_bytes())["cells"]:
        if cell["cell_type"] != "code":
            continue
        is_test = cell["metadata"].get("nbgrader", {}).get("grade")
        may_raise = "raises-exception" in cell["metadata"].get("tags", []) and not is_test
        start_cell_timer(cell["id"])
        try:
            namespace.run(cells.get_cell_source(cell))
        except (Exception, SystemExit) as error:
            if not may_raise and not (is_blank and isinstance(error, CheckFailedError)):
                crashes.append(f"the cell `{cell['id']}` ({type(error).__name__}: {error})")
    return crashes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve_request(run_all_cells)
