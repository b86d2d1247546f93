"""Selects the version of a notebook with the highest score. File dates are not used."""

from dataclasses import dataclass

from .notebook.cell_matching import SubmittedNotebook
from .notebook.dependencies import DependencyGraph
from .scoring import ExerciseScore, GradingContext, score_functions

MAX_NOTEBOOK_VERSIONS = 10  # At most this many distinct versions of one notebook are run.


@dataclass(frozen=True)
class ScoredNotebook:
    graph: DependencyGraph
    scores: dict[str, ExerciseScore]

    @property
    def notebook(self) -> SubmittedNotebook:
        return self.graph.notebook

    @property
    def passed_names(self) -> list[str]:
        return [name for name, score in self.scores.items() if score.result.is_right]

    @property
    def points(self) -> float:
        return sum(self.notebook.manifest.exercises[name].points for name in self.passed_names)


@dataclass(frozen=True)
class NotebookSelection:
    best: ScoredNotebook
    others: list[ScoredNotebook]
    skipped: list[SubmittedNotebook]  # The versions beyond `MAX_NOTEBOOK_VERSIONS`.


def select_best_notebook(
    versions: list[SubmittedNotebook], context: GradingContext
) -> NotebookSelection:
    """Score `versions` of one notebook, and select the one with the most points."""
    scored, skipped = [], []
    scores_by_content: dict[tuple[str, ...], dict[str, ExerciseScore]] = {}
    for notebook in sort_by_preference(versions):
        content = str(notebook.path.parent), *(cell.source for cell in notebook.saved_cells)
        if content not in scores_by_content and len(scores_by_content) >= MAX_NOTEBOOK_VERSIONS:
            skipped.append(notebook)
            continue
        graph = DependencyGraph(notebook)
        if content not in scores_by_content:
            scores_by_content[content] = score_functions(graph, context)
        scored.append(ScoredNotebook(graph, scores_by_content[content]))
    best, *others = sorted(scored, key=lambda item: (-item.points, -len(item.passed_names)))
    return NotebookSelection(best, others, skipped)


def sort_by_preference(versions: list[SubmittedNotebook]) -> list[SubmittedNotebook]:
    """Sort `versions` in tie-break order: not blank, the released file name, the most answers."""
    return sorted(
        versions,
        key=lambda notebook: (
            not notebook.answered_names,
            notebook.path.stem != notebook.manifest.name,
            -len(notebook.answered_names),
            notebook.name,
        ),
    )


def merge_written_answers(selection: NotebookSelection) -> dict[str, list[str]]:
    """Add written answers of the other versions to the best one, and return them by file name.

    An answer is added if the best version has none, or if its version has the same points: only a
    marker can decide between those.
    """
    best = selection.best.notebook
    tied = [other.notebook for other in selection.others if other.points == selection.best.points]
    merged_names: dict[str, list[str]] = {}
    included_answers = {name: {best.get_answer(name)} for name in best.manifest.written_names}
    for notebook in [*(other.notebook for other in selection.others), *selection.skipped]:
        for name, included in included_answers.items():
            answer = notebook.get_answer(name)
            if answer and answer not in included and (notebook in tied or not any(included)):
                included.add(answer)
                best.append_written_answer(name, notebook)
                merged_names.setdefault(notebook.name, []).append(name)
    return merged_names
