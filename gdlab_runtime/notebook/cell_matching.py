"""Matches submitted cells with the released ones, even if they were moved, split or lost ids."""

import ast
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from ..manifest import CellRole, NotebookManifest
from . import cells
from .reader import MAX_CELL_CHARACTERS, SavedCell

_WORD_CHARACTER = re.compile(r"\w")
_CODE_FENCE = re.compile(r"^```.*\n?", re.MULTILINE)


@dataclass(eq=False)
class MatchedCell:
    """A submitted cell, with the role and id of the released cell that it matches."""

    role: CellRole | Literal["added"]  # "added" is for a cell that the student added.
    cell_id: str | None  # For an added cell, the id of the preceding matched cell.
    cell: SavedCell
    is_edited: bool = True
    index: int = 0  # In the file. For a joined cell, the index of its last fragment.
    is_joined: bool = False  # Whether it was reassembled from the fragments of a split cell.

    @property
    def is_student_code(self) -> bool:
        return self.is_edited and self.cell.is_code


class SubmittedNotebook:
    """A submitted file, read as one of the assignment's notebooks.

    Args:
        manifest: the released notebook.
        saved_cells: the file's cells.
        path: the file's location.
        name: the file's name within the submission, for messages.
    """

    def __init__(
        self,
        manifest: NotebookManifest,
        saved_cells: list[SavedCell],
        path: Path = Path(),
        name: str = "",
    ) -> None:
        self.manifest, self.saved_cells, self.path, self.name = manifest, saved_cells, path, name
        self.matched_cells: list[MatchedCell] = []
        self._student_code_cells: list[MatchedCell] = []
        for index, cell in enumerate(saved_cells):
            if cell.source.strip():
                matched = self._match_cell(cell)
                matched.index = index
                self._append_cell(matched)
        self._match_pasted_answers()

    def _match_cell(self, cell: SavedCell) -> MatchedCell:
        """Identify `cell` by its id, by its source, or by the function that it defines."""
        manifest, source = self.manifest, cell.source.strip()
        cell_id = next((cell_id for cell_id in cell.ids if cell_id in manifest.cell_roles), None)
        if cell_id is None or source != manifest.cell_sources[cell_id]:
            cell_id = manifest.cell_ids_by_source.get(source, cell_id)
        answer_names = [name for name in cell.defined_functions if name in manifest.function_names]
        if cell_id is None or (manifest.cell_roles[cell_id] == "prose" and cell.is_code):
            if cell_id is not None and source == manifest.cell_sources[cell_id]:
                return MatchedCell("prose", cell_id, replace(cell, is_code=False), is_edited=False)
            if not answer_names or not (cell.is_code or self._is_answer_in_markdown(cell)):
                previous_id = self.matched_cells[-1].cell_id if self.matched_cells else None
                return MatchedCell("added", previous_id, cell)
            cell_id = answer_names[0]
        elif cell_id in manifest.function_names and answer_names and cell_id not in answer_names:
            cell_id = answer_names[0]  # The student copied another answer's cell, and rewrote it.
        role = manifest.cell_roles[cell_id]
        if role == "answer" and not cell.is_code:
            cell = replace(cell, source=_CODE_FENCE.sub("", cell.source))
        should_be_code = role not in ("prose", "written")
        if cell.is_code != should_be_code:
            cell = replace(cell, is_code=should_be_code)
        return MatchedCell(role, cell_id, cell, is_edited=source != manifest.cell_sources[cell_id])

    def _is_answer_in_markdown(self, cell: SavedCell) -> bool:
        """Return whether the Markdown `cell` is valid code that no earlier code cell defines."""
        return (
            not cell.is_released_text
            and len(cell.source) <= MAX_CELL_CHARACTERS
            and cells.is_valid_python(cell.source)
            and not any(self.find_defining_cells(name) for name in cell.defined_functions)
        )

    def _append_cell(self, matched: MatchedCell) -> None:
        """Append `matched`, or join it with the previous cell if a statement spans both."""
        previous = self.matched_cells[-1] if self.matched_cells else None
        if previous and _is_split_cell(previous, matched):
            # Editors differ on which fragment of a split cell keeps the id.
            fragment_with_id = previous if previous.role != "added" else matched
            source = f"{previous.cell.source}\n{matched.cell.source}"
            joined = self._match_cell(replace(fragment_with_id.cell, source=source))
            matched = replace(joined, index=matched.index, is_joined=True)
            del self.matched_cells[-1], self._student_code_cells[-1]
        self.matched_cells.append(matched)
        if matched.is_student_code:
            self._student_code_cells.append(matched)

    def _match_pasted_answers(self) -> None:
        """Assign each written answer to the preceding question, since a copy keeps the old id."""
        question_ids = self.manifest.question_cell_ids
        names_by_question_id = {cell_id: name for name, cell_id in question_ids.items()}
        id_counts = Counter(cell.cell_id for cell in self.matched_cells if cell.role == "written")
        current_name = None
        is_after_answer = False
        for matched in self.matched_cells:
            if matched.role == "prose" and matched.cell_id in names_by_question_id:
                current_name, is_after_answer = names_by_question_id[matched.cell_id], False
            elif matched.role == "written":
                # A cell with a unique id that follows another answer is not a copy: the student
                # deleted its question.
                if current_name and (not is_after_answer or id_counts[matched.cell_id] > 1):
                    matched.cell_id = current_name
                current_name, is_after_answer = matched.cell_id, True
            elif matched.role != "added":
                current_name = None
            elif current_name and matched.cell_id in self.manifest.written_names:
                matched.cell_id = current_name

    def find_defining_cells(self, name: str) -> list[MatchedCell]:
        """Return the edited code cells that define the function `name`, or are its answer cell."""
        return [
            matched
            for matched in self._student_code_cells
            if name in matched.cell.defined_functions
            or (matched.cell_id == name and matched.role == "answer")
        ]

    @cached_property
    def written_cells(self) -> dict[str, list[MatchedCell]]:
        """By written exercise: its answer cells, and the adjacent text that the student added."""
        return {name: self._find_written_cells(name) for name in self.manifest.written_names}

    def _find_written_cells(self, name: str) -> list[MatchedCell]:
        answer_cells = [
            matched
            for matched in self.matched_cells
            if (matched.role, matched.cell_id) == ("written", name)
        ]
        is_blank = not any(matched.is_edited for matched in answer_cells)

        def is_added_text(matched: MatchedCell) -> bool:
            return (
                matched.cell_id in (name, self.manifest.question_cell_ids[name])
                and matched.role in ("added", "prose")
                and matched.is_edited
                and not matched.cell.is_released_text
                and (not matched.cell.is_code or (is_blank and _is_text_or_plot(matched.cell)))
            )

        return [cell for cell in self.matched_cells if cell in answer_cells or is_added_text(cell)]

    def find_adjacent_cells(self, name: str) -> list[MatchedCell]:
        """Return the cells that the student added after the question or the answer `name`."""
        ids = name, self.manifest.question_cell_ids[name]
        return [cell for cell in self.matched_cells if cell.role == "added" and cell.cell_id in ids]

    def append_written_answer(self, name: str, other: "SubmittedNotebook") -> None:
        """Append the written answer `name` of `other` to this one, so that a marker sees both."""
        if self.get_answer(name):
            heading = SavedCell(False, f"*Another version, from {other.name}:*")
            self.written_cells[name].append(MatchedCell("added", name, heading))
        self.written_cells[name] += other.written_cells[name]

    def get_answer(self, name: str) -> str:
        """Return the source of the answer to exercise `name`, or "" if it is blank."""
        if name in self.written_cells:
            texts = [self._remove_question(name, matched) for matched in self.written_cells[name]]
        else:
            # Leading blank lines are kept, so that line numbers match the student's cell.
            texts = [matched.cell.source.rstrip() for matched in self.find_defining_cells(name)]
        blank = self.manifest.cell_sources[name]
        return "\n\n".join(dict.fromkeys(text for text in texts if text and text.strip() != blank))

    @cached_property
    def answered_names(self) -> set[str]:
        return set(filter(self.get_answer, self.manifest.exercises))

    def _remove_question(self, name: str, matched: MatchedCell) -> str:
        """Return the source of `matched` without the lines of the question of exercise `name`.

        Students also type into the question's cell, or into a fragment or a copy of it.
        """
        if matched.role == "written":
            return matched.cell.source.strip()
        question = self.manifest.cell_sources[self.manifest.question_cell_ids[name]]
        # A line without a word, such as `$$`, may belong to the answer too.
        question_lines = set(filter(_WORD_CHARACTER.search, map(str.strip, question.split("\n"))))
        lines = matched.cell.source.split("\n")
        answer = "\n".join(line for line in lines if line.strip() not in question_lines).strip()
        return answer if _WORD_CHARACTER.search(answer) else ""


def _is_split_cell(first: MatchedCell, second: MatchedCell) -> bool:
    sources = first.cell.source, second.cell.source
    return (
        first.is_student_code
        and second.is_student_code
        and ("added" in (first.role, second.role) or first.cell_id == second.cell_id)
        and sum(map(len, sources)) <= MAX_CELL_CHARACTERS
        and cells.is_split_statement(*sources)
    )


def _is_text_or_plot(cell: SavedCell) -> bool:
    """Return whether the code `cell` has an image, only comments and strings, or no valid code."""
    if cell.images:
        return True
    try:
        statements = cells.parse_cell(cell.source[:MAX_CELL_CHARACTERS])
    except SyntaxError:
        return len(cell.source) <= MAX_CELL_CHARACTERS
    return all(map(_is_literal_or_print, statements))


def _is_literal_or_print(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant()):
            return True
        case ast.Expr(ast.Call(ast.Name("print"), [ast.Constant(str()) | ast.JoinedStr(), *_])):
            return True
    return False
