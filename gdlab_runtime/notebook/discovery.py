"""Matches submitted files with an assignment's notebooks: by their cells, then by their names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from unicodedata import normalize

from ..manifest import AssignmentManifest, NotebookManifest
from .cell_matching import SubmittedNotebook
from .reader import (
    SavedCell,
    UnreadableNotebookError,
    is_notebook_file,
    read_cells,
    replace_surrogates,
)

# A file is a complete version of a notebook if it has at least this fraction of its exercises.
_MIN_COMPLETE_COVERAGE = 0.5
_WORD = re.compile(r"\d+|[^\W\d_]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")


@dataclass
class DiscoveredNotebooks:
    notebooks: dict[str, list[SubmittedNotebook]]  # The submitted versions, by notebook name.
    unreadable: dict[str, str] = field(default_factory=dict)  # The reason, by file name.
    unrelated: list[str] = field(default_factory=list)  # Files with no cell of the assignment.


def find_notebooks(
    directory: Path, paths: Iterable[Path], manifest: AssignmentManifest
) -> DiscoveredNotebooks:
    """Read and classify the files at `paths`, which are named relative to `directory`."""
    discovered = DiscoveredNotebooks({name: [] for name in manifest.notebooks})
    other_filenames = []
    for path in sorted(paths):
        filename = replace_surrogates(path.relative_to(directory).as_posix())
        if not is_notebook_file(path):
            other_filenames.append(filename)
            continue
        try:
            notebooks = read_submitted_notebooks(path, filename, manifest)
        except UnreadableNotebookError as error:
            discovered.unreadable[filename] = str(error)
            continue
        for notebook in notebooks:
            discovered.notebooks[notebook.manifest.name].append(notebook)
        if not notebooks:
            discovered.unrelated.append(filename)
    for filename in other_filenames:
        notebook_name = match_notebook_name(filename, manifest)
        if notebook_name and not discovered.notebooks[notebook_name]:
            discovered.unreadable[filename] = "it is not a notebook"
    return discovered


def read_submitted_notebooks(
    path: Path, filename: str, manifest: AssignmentManifest
) -> list[SubmittedNotebook]:
    """Return the notebooks in a file: the best match, and any other that it contains completely."""
    saved_cells = read_cells(path)
    coverage = _measure_coverage(saved_cells, manifest.notebooks.values())
    name_match = match_notebook_name(path.name, manifest)
    best_match = max(coverage, key=lambda name: (coverage[name], name == name_match))
    names = {name for name, fraction in coverage.items() if fraction >= _MIN_COMPLETE_COVERAGE}
    if name_match and not names:
        names.add(name_match)
    if coverage[best_match]:
        names.add(best_match)
    return [
        SubmittedNotebook(notebook_manifest, saved_cells, path, filename)
        for name, notebook_manifest in manifest.notebooks.items()
        if name in names
    ]


def is_complete_notebook(notebook: SubmittedNotebook) -> bool:
    """Return whether `notebook` has at least half of its exercises, answered or not."""
    coverage = _measure_coverage(notebook.saved_cells, [notebook.manifest])
    return coverage[notebook.manifest.name] >= _MIN_COMPLETE_COVERAGE


def find_matching_assignments(
    path: Path, manifests: list[AssignmentManifest]
) -> list[AssignmentManifest]:
    """Return the `manifests` that the file at `path` matches best. The list may be empty."""
    try:
        saved_cells = read_cells(path) if manifests and is_notebook_file(path) else []
    except (UnreadableNotebookError, OSError):
        return []
    scores = {
        manifest: (
            max(_measure_coverage(saved_cells, manifest.notebooks.values()).values()),
            bool(match_notebook_name(path.name, manifest)),
        )
        for manifest in manifests
    }
    best_score = max(scores.values(), default=(0, False))
    return [manifest for manifest in manifests if scores[manifest] == best_score and best_score[0]]


def _measure_coverage(
    saved_cells: list[SavedCell], manifests: Iterable[NotebookManifest]
) -> dict[str, float]:
    """Return, by notebook name, the fraction of its exercises that `saved_cells` contain."""
    names = {name for cell in saved_cells for name in (*cell.ids, *cell.defined_functions)}
    sources = {cell.source.strip() for cell in saved_cells}
    coverage = {}
    for manifest in manifests:
        ids_by_source = manifest.cell_ids_by_source
        matched_ids = {ids_by_source[source] for source in sources & ids_by_source.keys()}
        # A blank written answer has the same source in every notebook, so it identifies none.
        cell_ids = names | matched_ids.difference(manifest.written_names)
        exercise_count = sum(manifest.has_exercise(name, cell_ids) for name in manifest.exercises)
        coverage[manifest.name] = exercise_count / max(1, len(manifest.exercises))
    return coverage


def match_notebook_name(filename: str, manifest: AssignmentManifest) -> str | None:
    """Return the longest notebook name that `filename` contains as whole words, or None.

    Case and separators are ignored, so "Copy of Lab-1 (2).ipynb" matches lab1. "lab10.ipynb" and
    "collab1.ipynb" do not.
    """
    words = " ".join(_split_words(filename.rpartition("/")[2]))
    matches = [name for name in manifest.notebooks if _compile_name_pattern(name).search(words)]
    return max(matches, key=len, default=None)


def _split_words(name: str) -> list[str]:
    """Return the numbers and the lower-case words in `name`. Camel case separates words too."""
    return _WORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", normalize("NFC", name)).casefold())


@cache
def _compile_name_pattern(name: str) -> re.Pattern[str]:
    """Return a pattern for `name` in space-separated words. A number cannot be split."""
    tokens = re.findall(r"\d+|\w", " ".join(_split_words(name)))
    pattern = " ?".join(rf"{token}(?!\d)" if token.isdigit() else token for token in tokens)
    return re.compile(rf"\b{pattern}\b")
