"""Selects an attempt for each notebook, and merges the selected files into one directory.

For each notebook, the latest attempt with any answer in it is selected. The grader chooses among
several copies within that attempt, because it knows their scores.
"""

from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from gdlab_runtime.checks.result import CheckResult, Status
from gdlab_runtime.manifest import AssignmentManifest
from gdlab_runtime.notebook.cell_matching import SubmittedNotebook
from gdlab_runtime.notebook.discovery import (
    is_complete_notebook,
    match_notebook_name,
    read_submitted_notebooks,
)
from gdlab_runtime.notebook.reader import UnreadableNotebookError, is_notebook_file
from gdlab_runtime.receipt import RECEIPT_FILENAME, read_passed_exercises, serialize_receipt

from ..course.assignment import EXCHANGE_FILENAMES, TIMESTAMP_FILENAME
from .extraction import Files, SubmittedFile, can_contain_notebooks
from .history import DROP, MANUAL, Origin
from .ignored_files import is_ignored_file, is_notebook_or_archive
from .merging import add_missing_files, copy_referenced_files, has_name_conflict, merge_files
from .superseded import is_notebook_referenced, strip_superseded_notebooks


@dataclass(eq=False)
class StoredAttempt:
    """The files of one attempt under received/."""

    directory: Path
    files: Files
    rank: int  # Higher for a later attempt; equal if the order is unknown.
    upload_filenames: set[str]  # The original names of the uploads to the platform.
    origin: Origin


@dataclass
class AttemptSelection:
    files: Files
    earlier_notebooks: list[str] = field(default_factory=list)  # Not from the latest attempt.
    is_uncertain: bool = False  # An unreadable file may have been meant to replace these files.
    notes: list[str] = field(default_factory=list)


def select_files(manifest: AssignmentManifest, attempts: list[StoredAttempt]) -> AttemptSelection:
    """Return the files to grade. `attempts` must be in chronological order."""
    return _AttemptSelector(
        [_ParsedAttempt(attempt, manifest) for attempt in attempts], manifest
    ).select()


class _ParsedAttempt(StoredAttempt):
    """An attempt whose files are classified by content.

    Attributes:
        notebooks: The notebooks and notebook fragments in each file, by filename.
        unreadable: The notebook name that each unreadable file's name matches, if any.
        support_files: Modules, data, images and notebooks that are not from the assignment.
    """

    def __init__(self, stored: StoredAttempt, manifest: AssignmentManifest) -> None:
        super().__init__(**vars(stored))
        self.notebooks: dict[str, list[SubmittedNotebook]] = {}
        self.unreadable: dict[str, str | None] = {}
        self.support_files: Files = {}
        self.receipts: Files = {}
        for name, file in self.files.items():
            if name.rpartition("/")[2] == RECEIPT_FILENAME:
                self.receipts[name] = file
            elif name not in EXCHANGE_FILENAMES:
                try:
                    if notebooks := _read_notebooks(self.directory / name, name, manifest):
                        self.notebooks[name] = notebooks
                    else:
                        self.support_files[name] = file
                except UnreadableNotebookError:
                    self.unreadable[name] = match_notebook_name(name, manifest)
        # A fragment, or an editor's hidden backup, does not supersede an earlier attempt.
        self.complete_notebooks = [
            notebook
            for name, notebooks in self.notebooks.items()
            for notebook in notebooks
            if is_complete_notebook(notebook) and "/." not in f"/{name}"
        ]
        unreadable_names = set(filter(None, self.unreadable.values()))  # Assumed to have answers.
        self.notebook_names = unreadable_names | {
            notebook.manifest.name for notebook in self.complete_notebooks
        }
        self.answered_notebook_names = unreadable_names | {
            notebook.manifest.name
            for notebook in self.complete_notebooks
            if notebook.answered_names
        }

    def format_path(self, name: str) -> str:
        """Return the path of the file `name`, relative to submitted/<id>/."""
        return "/".join([*self.directory.parts[-2:], name])

    def list_code_sources(self, name: str) -> list[str]:
        return [cell.source for cell in self.notebooks[name][0].saved_cells if cell.is_code]


class _AttemptSelector:
    def __init__(self, attempts: list[_ParsedAttempt], manifest: AssignmentManifest) -> None:
        self.attempts, self.manifest = attempts, manifest
        self.notes: list[str] = []
        # A timestamp or a module that the instructor added is not the student's latest attempt.
        by_student = [item for item in attempts if item.notebook_names or item.origin != MANUAL]
        self.latest = (by_student or attempts)[-1]
        # By notebook name: the rank of the latest attempt with an answer, and of the selected one.
        self.answered_rank = {
            name: attempt.rank for attempt in attempts for name in attempt.answered_notebook_names
        }
        latest_rank = {
            name: attempt.rank for attempt in attempts for name in attempt.notebook_names
        }
        self.selected_rank = latest_rank | self.answered_rank

    def select(self) -> AttemptSelection:
        self._report_lost_answers()
        files: Files = {}
        earlier_notebooks = []
        for attempt in reversed(self.attempts):
            if selected := self._select_notebook_files(attempt):
                dependencies = self._select_support_files(attempt) | self._filter_receipts(attempt)
                prefix = merge_files(files, dependencies | selected)
                if attempt.rank < self.latest.rank:
                    earlier_notebooks += [
                        prefix + name for name in selected if name in attempt.notebooks
                    ]
        for attempt in reversed(self.attempts):
            add_missing_files(files, attempt.support_files)
        files = copy_referenced_files(files | self._select_timestamp_files())
        files = {name: file for name, file in files.items() if not is_ignored_file(name, files)}
        is_uncertain = not files or self._has_unreadable_replacement()
        return AttemptSelection(
            files, list(dict.fromkeys(earlier_notebooks)), is_uncertain, self.notes
        )

    def _select_notebook_files(self, attempt: _ParsedAttempt) -> Files:
        """Return the selected notebook files of `attempt`, and the notebooks that they run."""
        selected_files = {
            name: attempt.files[name]
            for name in attempt.unreadable
            if self._can_have_current_answers(attempt, name)
        }
        superseded_files, sources = {}, []
        for name, notebooks in attempt.notebooks.items():
            selected = [notebook for notebook in notebooks if self._is_selected(attempt, notebook)]
            superseded = [notebook for notebook in notebooks if notebook not in selected]
            file = attempt.files[name]
            if not all(map(_is_blank, superseded)):
                file = SubmittedFile(strip_superseded_notebooks(superseded, selected), file.mtime)
            if selected:
                selected_files[name] = file
                sources += attempt.list_code_sources(name)
            else:
                superseded_files[name] = file
            self.notes += [
                f"{notebook.manifest.name} is blank in {attempt.format_path(name)}, "
                "so an earlier copy is graded."
                for notebook in superseded
                if attempt.rank > self.selected_rank[notebook.manifest.name]
            ]
        while referenced := [
            name for name in superseded_files if is_notebook_referenced(name, "\n".join(sources))
        ]:
            for name in referenced:
                selected_files[name] = superseded_files.pop(name)
                sources += attempt.list_code_sources(name)
        return selected_files

    def _is_selected(self, attempt: _ParsedAttempt, notebook: SubmittedNotebook) -> bool:
        name = notebook.manifest.name
        is_complete = notebook in attempt.complete_notebooks
        if is_complete and (notebook.answered_names or _is_blank(notebook)):
            return attempt.rank == self.selected_rank[name]
        # A fragment, or code that may import its answers, supersedes nothing but may earn points.
        return attempt.rank >= self.answered_rank.get(name, 0)

    def _can_have_current_answers(self, attempt: _ParsedAttempt, name: str) -> bool:
        """Return whether the unreadable file `name` may have answers that are not superseded."""
        if notebook_name := attempt.unreadable[name]:
            return attempt.rank == self.selected_rank[notebook_name]
        later = [other for other in self.attempts if other.rank > attempt.rank]
        filenames = attempt.upload_filenames
        if filenames and any(filenames <= other.upload_filenames for other in later):
            return False  # The student uploaded the same filenames again.
        if any(other.origin == MANUAL and other.notebook_names for other in later):
            return False  # The instructor fixed it, or else the manual attempt has the file too.
        return any(
            self.selected_rank.get(key, 0) <= attempt.rank for key in self.manifest.notebooks
        )

    def _select_support_files(self, attempt: _ParsedAttempt) -> Files:
        """Return the support files for the notebooks of `attempt`.

        In order of precedence, they come from later attempts without a notebook (such as a
        corrected module), from `attempt` itself, and from earlier attempts.
        """
        newest_first = self.attempts[::-1]
        later = [
            item for item in newest_first if item.rank > attempt.rank and not item.notebook_names
        ]
        earlier = [item for item in newest_first if item.rank <= attempt.rank]
        files: Files = {}
        for source in *later, attempt, *earlier:
            add_missing_files(files, source.support_files)
        reserved = [*attempt.notebooks, *attempt.unreadable]
        return {name: file for name, file in files.items() if not has_name_conflict(name, reserved)}

    def _filter_receipts(self, attempt: _ParsedAttempt) -> Files:
        """Return the receipts of `attempt`, without the exercises of superseded notebooks."""
        superseded = {
            name
            for name, exercise in self.manifest.exercises.items()
            if self.selected_rank.get(exercise.notebook_name, 0) > attempt.rank
        }
        receipts = dict(attempt.receipts)
        for name, file in attempt.receipts.items():
            passed = read_passed_exercises(attempt.directory / name)
            if passed & superseded:
                results = dict.fromkeys(sorted(passed - superseded), CheckResult(Status.RIGHT))
                receipts[name] = SubmittedFile(serialize_receipt(results).encode(), file.mtime)
        return receipts

    def _select_timestamp_files(self) -> Files:
        """Return the exchange files of the latest selected attempt, or of a manual edit."""
        last_rank = max(self.answered_rank.values(), default=self.latest.rank)
        for attempt in reversed(self.attempts):
            files = attempt.files
            if TIMESTAMP_FILENAME in files and (
                attempt.origin == MANUAL or attempt.rank == last_rank
            ):
                if attempt.rank < last_rank:
                    self.notes.append(f"{TIMESTAMP_FILENAME} predates the latest submission.")
                return {name: files[name] for name in EXCHANGE_FILENAMES if name in files}
        return {}

    def _has_unreadable_replacement(self) -> bool:
        """Return whether an attempt may be selected only because a later one is unreadable."""
        oldest_rank = min(self.selected_rank.values(), default=self.latest.rank)
        if any(
            self._can_have_current_answers(attempt, name)
            for attempt in self.attempts
            for name, notebook_name in attempt.unreadable.items()
            if attempt.rank > oldest_rank and not notebook_name
        ):
            return True
        has_notebook = any(
            attempt.notebook_names for attempt in self.attempts if attempt.rank == self.latest.rank
        )
        # One file in the drop directory is not expected to be a complete submission.
        return bool(self.selected_rank) and not has_notebook and self.latest.origin != DROP

    def _report_lost_answers(self) -> None:
        """Add a note on the answers that exist only in a superseded notebook."""
        later_answers: set[str] = set()
        for attempt in reversed(self.attempts):
            for notebook in chain.from_iterable(attempt.notebooks.values()):
                lost = sorted(notebook.answered_names - later_answers)
                later_answers |= notebook.answered_names
                if lost and not self._is_selected(attempt, notebook):
                    self.notes.append(
                        f"A later copy of {notebook.manifest.name} is graded, in which no answer "
                        f"to {', '.join(lost)} was found. See {attempt.format_path(notebook.name)}."
                    )


def _read_notebooks(path: Path, name: str, manifest: AssignmentManifest) -> list[SubmittedNotebook]:
    if path.is_file() and is_notebook_file(path):
        return read_submitted_notebooks(path, name, manifest)
    if is_notebook_or_archive(name) and can_contain_notebooks(path):
        raise UnreadableNotebookError("it was not extracted")
    return []


def _is_blank(notebook: SubmittedNotebook) -> bool:
    has_student_code = any(cell.is_student_code for cell in notebook.matched_cells)
    return not notebook.answered_names and not has_student_code
