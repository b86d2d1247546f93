"""Rejects a release that contains a solution, a model answer or a marking guide."""

import bz2
import gzip
import html
import json
import lzma
import re
import tomllib
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path, PurePath
from zipfile import BadZipFile, ZipFile

from nbformat import NotebookNode

from gdlab_runtime.notebook import cells

from ..course.assignment import Assignment
from ..course.source import AssignmentSource, Exercise
from ..digest import compute_file_digest
from ..exceptions import CourseError
from .copy_detection import CodeMatcher, ProseMatcher, TokenizedText

_MARKER = re.compile(r"(?im)^\W*(?:BEGIN|END)[\W_]*(?:SOLUTION|MARK(?:ING)?[\W_]*SCHEME)\W*$")
_TYPE_PARAMETERS = r"(?:\[.*?\])?"  # As in `def gd[T](`.
_PLACEHOLDER = re.compile(r"\.\.\.|…|NotImplementedError")
_HTML_TAG = re.compile(r"</?[a-zA-Z][\w:]*(?:\s+[\w:-]+=[^<>]*)?/?>")
_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".tgz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_READ_ERRORS = BadZipFile, EOFError, OSError, RuntimeError, ValueError, lzma.LZMAError, zlib.error

type Matcher = CodeMatcher | ProseMatcher
type Document = dict[str, TokenizedText]  # The passages of one file in order, by their location.


def reject_leaks(assignment: Assignment, extra_files: list[Path]) -> None:
    """Raise `CourseError` if the blank notebooks, `extra_files` or a key's messages leak an answer.

    Other assignments' answers count too, until `gdlab release --solutions` has published them.

    Args:
        extra_files: Paths relative to the source directory of `assignment`.
    """
    root, others = assignment.course.root, assignment.readable_other_assignments
    published_names = [path.name for path in root.glob("solutions/*/")]
    sources = [assignment.source]
    sources += [other.source for other in others if other.name not in published_names]
    key_paths = sorted(assignment.course.answer_key_directory.rglob("[!.]*.toml"))
    paths = [*key_paths, *(assignment.source_directory / path for path in extra_files)]
    inputs = [
        assignment.blank_notebooks,
        [notebook.content for source in sources for notebook in source.notebooks.values()],
        [(str(path.relative_to(root)), compute_file_digest(path)) for path in paths],
    ]
    leaks = assignment.cache.get_or_compute(
        f"{assignment.name}.leaks",
        inputs,
        lambda: list(_iter_leaks(assignment, extra_files, key_paths, sources)),
    )
    if leaks:
        raise CourseError("\n".join([*dict.fromkeys(leaks), "Remove it from each location."]))


def _iter_leaks(
    assignment: Assignment,
    extra_files: list[Path],
    key_paths: list[Path],
    sources: list[AssignmentSource],
) -> Iterator[str]:
    """Yield one message for each leak of an answer of `sources`."""
    documents = []
    for name, notebook in assignment.blank_notebooks.items():
        documents.append(_extract_notebook_passages(name, notebook))
        for location, cell in zip(documents[-1], notebook.cells):
            yield from (f"{location}: {error}" for error in _iter_cell_errors(assignment, cell))
    for path in extra_files:
        content = _iter_file_content(path, (assignment.source_directory / path).read_bytes())
        documents.append({str(path): _make_passage(list(content))})
    for path in key_paths:
        with suppress(ValueError):  # `load_key_file` reports an invalid file.
            table = tomllib.loads(path.read_text("utf-8-sig"))
            messages = list(_iter_strings(table, excluded_keys=("inputs", "edit", "body")))
            location = f"{path.relative_to(assignment.course.root)}, in a message"
            documents.append({location: _make_passage(messages)})
    for source in sources:
        for name, exercise in source.exercises.items():
            for kind, matcher in _iter_matchers(source, exercise):
                for document in documents:
                    for location in _find_copies(name, matcher, document):
                        yield f"{location}: students would get the {kind} of `{name}`."


def _iter_matchers(source: AssignmentSource, exercise: Exercise) -> Iterator[tuple[str, Matcher]]:
    """Yield the kind of each confidential text of `exercise`, with its matcher."""
    source_cells = source.notebooks[exercise.notebook_name].content["cells"]
    cell_source = next(cell["source"] for cell in source_cells if cell["id"] == exercise.name)
    hidden_lines = _find_hidden_lines(cell_source)
    if exercise.is_written:
        lines = [line for line in exercise.solution.splitlines() if line in hidden_lines.values()]
        yield "model answer", ProseMatcher("\n".join(lines))
        yield "marking guide", ProseMatcher(exercise.marking_guide)
    else:
        yield "solution", CodeMatcher(cells.parse_cell(cell_source), set(hidden_lines))


def _find_hidden_lines(cell_source: str) -> dict[int, str]:
    """Return the lines that nbgrader removes from an answer cell, by line number."""
    hidden_lines, is_hidden = {}, "BEGIN SOLUTION" not in cell_source
    for line_number, line in enumerate(cell_source.split("\n"), start=1):
        if "BEGIN SOLUTION" in line or "END SOLUTION" in line:
            is_hidden = "BEGIN SOLUTION" in line
        elif is_hidden:
            hidden_lines[line_number] = line
    return hidden_lines


def _find_copies(exercise_name: str, matcher: Matcher, document: Document) -> Iterator[str]:
    """Yield the location of each copy in `document`. A copy may span two consecutive passages."""
    previous_location, previous_matches = "", set[int]()
    for location, passage in document.items():
        matches = matcher.find_matches(passage)
        if matcher.is_copy(matches) or _has_complete_function(passage.text, exercise_name):
            yield location
            matches = set()
        elif matcher.is_copy(matches | previous_matches):
            yield f"{previous_location}, with the next one"
        previous_location, previous_matches = location, matches


def _has_complete_function(text: str, name: str) -> bool:
    """Return whether `text` defines the function `name` without placeholders, as a draft does."""
    if f"def {name}" not in text:
        return False
    for match in re.finditer(rf"(?m)^([ \t#>]*)def {name}{_TYPE_PARAMETERS}\((?!self\b)", text):
        definition, *following_lines = text[match.start() :].partition("```")[0].splitlines()
        for line in following_lines:
            if line[: len(match[1]) + 1].strip(" \t#>)"):  # Not indented under the `def`.
                break
            definition += f"\n{line}"
        if re.search(r"\b(?:return|yield) ", definition) and not _PLACEHOLDER.search(definition):
            return True
    return False


def _iter_cell_errors(assignment: Assignment, cell: NotebookNode) -> Iterator[str]:
    """Yield an error for a malformed marker in a blank `cell`, or for a redefined exercise."""
    exercises = assignment.source.exercises
    if cell.id in exercises and (marker := _MARKER.search(cell.source)):
        yield f"nbgrader does not recognize the marker `{marker[0].strip()}`."
    for name in cells.list_defined_functions(cell.source) if cell.cell_type == "code" else []:
        if name in exercises and name != cell.id:
            yield f"students would get the solution of `{name}`."


def _extract_notebook_passages(name: str, notebook: NotebookNode) -> Document:
    """Return one passage per cell of `notebook`, followed by one for its metadata."""
    document = {}
    for position, cell in enumerate(notebook.cells, start=1):
        # The `def` line of an answer cell is not a copy.
        source = re.sub(rf"def {re.escape(cell.id)}{_TYPE_PARAMETERS}\(", "", cell.source, count=1)
        location = f"{name}.ipynb, cell {position} (`{cell.id}`)"
        document[location] = _make_passage([source, cell.metadata])
    return document | {f"{name}.ipynb, its metadata": _make_passage(notebook.metadata)}


def _iter_file_content(path: PurePath, data: bytes) -> Iterator[object]:
    """Yield the text or parsed JSON of `data`, recursing into archives and office documents."""
    with suppress(*_READ_ERRORS):
        if data.startswith(b"PK"):
            with ZipFile(BytesIO(data)) as archive:
                for member in archive.namelist():
                    yield from _iter_file_content(PurePath(member), archive.read(member))
            return
        if path.suffix in _DECOMPRESSORS:
            yield from _iter_file_content(path.with_suffix(""), _DECOMPRESSORS[path.suffix](data))
            return
    # Removing null bytes converts the ASCII characters of UTF-16 text to UTF-8.
    text = data.replace(b"\0", b"").decode(errors="ignore")
    try:
        yield json.loads(text)
    except ValueError, RecursionError:
        yield text


def _make_passage(data: object) -> TokenizedText:
    """Return a passage of the strings in `data`, without HTML tags and rows of numeric data."""
    text = re.sub(r"</(?:w:)?p>|<br ?/?>", "\n", "\n".join(_iter_strings(data)))
    text = html.unescape(_HTML_TAG.sub("", text))
    return TokenizedText(re.sub(r"(?m)^[-+\d.,;eE \t\r]{12,}\n", "", text))


def _iter_strings(data: object, excluded_keys: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the strings in the nested lists and dicts `data`, skipping `excluded_keys`."""
    if isinstance(data, dict):
        data = [value for key, value in data.items() if key not in excluded_keys]
    if isinstance(data, str):
        yield data
    elif isinstance(data, list):
        for item in data:
            yield from _iter_strings(item, excluded_keys)
