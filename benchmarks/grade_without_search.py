"""Runs `gdlab grade` with fault localization disabled. The grading benchmark times this script."""

import sys

from gdlab.cli import main
lazy from gdlab.grading import batch

if __name__ == "__main__":
    # Block the slow `rfc3987_syntax` import. `main` does so only after `batch` imports nbgrader.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    batch.compute_search_budgets = lambda *arguments: {}  # type: ignore[assignment]
    main(["grade"])
