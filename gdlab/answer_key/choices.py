"""Distinguishes a multiple-choice answer from a string that a function computes."""

import re
from typing import Any

from gdlab_runtime.checks.values import extract_texts, normalize_choice

from .edits import SolutionSource


def is_choice(solution: SolutionSource, results: list[Any]) -> bool:
    """Return whether all `results` are string literals of `solution`, or sequences of them."""
    if not all(map(extract_texts, results)):
        return False
    strings = {string for result in results for string in extract_texts(result)}
    literals = {match[2] for match in re.finditer(r"""(["'])(.*?)\1""", solution.body)}
    options = strings | literals
    # Options such as "A" and "A-" normalize to the same value, so they need an exact comparison.
    if len({*map(normalize_choice, options)}) < len(options):
        return False
    return not solution.parameters or strings <= {*literals, *" ".join(literals).split()}
