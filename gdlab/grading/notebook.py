"""Grades one notebook of a submission, selecting the best of its submitted versions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gdlab_runtime.checks.result import UNANSWERED, CheckResult, Status
from gdlab_runtime.manifest import NotebookManifest
from gdlab_runtime.notebook.cell_matching import SubmittedNotebook
from gdlab_runtime.scoring import GradingContext
from gdlab_runtime.selection import NotebookSelection, merge_written_answers, select_best_notebook

from ..digest import compute_digest
from ..results import AnswerOutcome, Hold
from .fault_localization import FailedAnswer, build_failed_answer
from .holds import ReceiptSummary, find_holds

_MISSING_CELL_RESULT = CheckResult(
    Status.UNANSWERED, message="Your copy of the notebook has no cell for this."
)


@dataclass
class GradedNotebook:
    notebook: SubmittedNotebook  # The submitted version that was graded.
    outcomes: dict[str, AnswerOutcome]  # Keyed by exercise name.
    notice: str  # Shown at the top of the autograded notebook.
    notes: list[str]  # Messages for the instructor about the selected and unused versions.
    failed_answers: list[FailedAnswer]


def grade_notebook(
    manifest: NotebookManifest,
    versions: list[SubmittedNotebook],
    context: GradingContext,
    receipts: ReceiptSummary,
    file_hold: Hold | None,
) -> GradedNotebook:
    """Grade the best of `versions`, or an empty notebook if there are none.

    Args:
        file_hold: The hold for an unreadable file that may be a better version of this notebook.
    """
    selection = select_best_notebook(versions or [SubmittedNotebook(manifest, [])], context)
    original_answers = _get_written_answers(selection.best.notebook)
    merged_names = merge_written_answers(selection)
    notes = list(_describe_selection(selection, merged_names)) if versions else []
    notes += _describe_unused_answers(selection, original_answers, merged_names)
    best, holds = selection.best, find_holds(selection, receipts)
    cell_ids = {matched.cell_id for matched in best.notebook.matched_cells}
    # If every function passes, `file_hold` applies only to the unanswered exercises.
    is_solved = bool(versions) and len(best.passed_names) == len(best.scores)
    outcomes, failed_answers = {}, []
    for name in manifest.exercises:
        answer = best.notebook.get_answer(name)
        if name in best.scores:
            result = best.scores[name].result
        else:
            result = CheckResult(Status.NOT_GRADED) if answer else UNANSWERED
        has_no_cell = (
            result == UNANSWERED and bool(cell_ids) and not manifest.has_exercise(name, cell_ids)
        )
        if has_no_cell:
            result = _MISSING_CELL_RESULT
        is_written = name in manifest.written_names
        outcome = AnswerOutcome(
            **vars(result),
            answer=answer,
            image_digest=_compute_image_digest(best.notebook, name) if is_written else "",
            has_no_cell=has_no_cell,
            hold=holds.get(name),
        )
        if file_hold and (outcome.status == Status.UNANSWERED or not is_solved):
            outcome = replace(outcome, hold=file_hold)
        outcomes[name] = outcome
        if outcome.is_failure and not outcome.is_held:
            failed_answers.append(
                build_failed_answer(best.graph, name, outcome.mistake, context.timeout_seconds)
            )
    notice = "" if versions else "This notebook was not handed in."
    if file_hold:
        notice = f"A file that may contain this notebook was not read ({file_hold.cause})."
    return GradedNotebook(best.notebook, outcomes, notice, notes, [*filter(None, failed_answers)])


def _compute_image_digest(notebook: SubmittedNotebook, name: str) -> str:
    """Return a digest of the images of the written answer `name`, or "" if it has none."""
    cells = [*notebook.written_cells[name], *notebook.find_adjacent_cells(name)]
    images = [image for matched in cells for image in matched.cell.images]
    return compute_digest(images) if images else ""


def _describe_selection(
    selection: NotebookSelection, merged_names: dict[str, list[str]]
) -> Iterator[str]:
    """Yield notes on which file was graded, and on the written answers taken from other files.

    Args:
        merged_names: The names of the written answers merged from other files, by filename.
    """
    best = selection.best.notebook
    notebook_name = best.manifest.name
    others = [f"{other.notebook.name} ({other.points:g})" for other in selection.others]
    others += [f"{notebook.name} (not run)" for notebook in selection.skipped]
    summary = f"{notebook_name}: graded {best.name}"
    if others:
        yield f"{summary} ({selection.best.points:g} points), and not {', '.join(others)}"
    elif best.name != f"{notebook_name}.ipynb":
        yield summary
    for filename, names in merged_names.items():
        yield f"{notebook_name}: {', '.join(names)} also taken from {filename}"


def _get_written_answers(notebook: SubmittedNotebook) -> list[tuple[str, str]]:
    """Return the name and text of each written answer of `notebook` that is not blank."""
    names = notebook.manifest.written_names
    return [(name, text) for name in names if (text := notebook.get_answer(name))]


def _describe_unused_answers(
    selection: NotebookSelection,
    original_answers: list[tuple[str, str]],
    merged_names: dict[str, list[str]],
) -> Iterator[str]:
    """Yield a note for each other version with a written answer that the marker will not see.

    Args:
        original_answers: The written answers of the best version before the merge.
    """
    others = [scored.notebook for scored in selection.others]
    used_answers = set(original_answers)
    for other in others:
        used_answers |= {
            (name, other.get_answer(name)) for name in merged_names.get(other.name, [])
        }
    for other in others:
        unused = [answer for answer in _get_written_answers(other) if answer not in used_answers]
        if names := ", ".join(name for name, _ in unused):
            yield f"{other.manifest.name}: {other.name} has another version of {names}, not used"
