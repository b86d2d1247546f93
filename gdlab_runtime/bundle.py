"""Selects the files of a student's directory that a submission needs."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import quote

from . import cross_assignment
from .context import get_context
from .exceptions import LabError
from .execution.protocol import MB
from .manifest import AssignmentManifest
from .notebook.cell_matching import SubmittedNotebook
from .notebook.discovery import DiscoveredNotebooks, find_notebooks
from .notebook.reader import UnreadableNotebookError, read_cells
from .packages import RELEASE_PACKAGES
from .receipt import RECEIPT_FILENAME

MAX_FILE_MB, MAX_TOTAL_MB, MAX_FILE_COUNT = 10, 40, 400  # The assignment's notebooks are exempt.
_IGNORED_NAME = re.compile(
    rf"\..*|__pycache__|__MACOSX|gdlab-.*\.zip|README\.md|requirements\.txt|{RECEIPT_FILENAME}|"
    + "|".join(RELEASE_PACKAGES)
)
# The fixed suffix of a computed file name, as in f"{method}.csv", "*.npy" or name + "_table.txt".
_COMPUTED_NAME_SUFFIX = re.compile(r"""(?:[}*]|%[sd]|["'](?=[._]))([\w.-]*\.\w+)["']""")
_QUOTED_WORD = re.compile(r"""["'][^"'\s]+["']""")


@dataclass
class SubmissionBundle:
    """The files of `directory` to submit. File names are relative to it."""

    directory: Path
    discovered: DiscoveredNotebooks
    # The student's modules, and the files that the student's code refers to.
    referenced_filenames: set[str] = field(default_factory=set)
    excluded_files: dict[str, str] = field(default_factory=dict)  # The reason, by file name.
    dependency_files: dict[str, bytes] = field(default_factory=dict)  # From other assignments.
    # The reference data of those assignments. Local grading needs it, and it is not submitted.
    reference_files: dict[str, bytes] = field(default_factory=dict)

    @property
    def notebooks(self) -> list[SubmittedNotebook]:
        return [item for versions in self.discovered.notebooks.values() for item in versions]

    @property
    def notebook_filenames(self) -> set[str]:
        """An unreadable notebook is included, so that its exercises are held and not scored 0."""
        return {notebook.name for notebook in self.notebooks} | self.discovered.unreadable.keys()

    def read_files(self) -> dict[str, bytes]:
        """Return the content of each file to submit, by name."""
        names = sorted(self.notebook_filenames | self.referenced_filenames)
        files = {name: (self.directory / name).read_bytes() for name in names}
        return files | self.dependency_files

    def collect_code(self) -> str:
        """Return the student's code in the notebooks and in the referenced modules."""
        paths = [self.directory / name for name in self.referenced_filenames]
        return cross_assignment.collect_student_code(self.notebooks, paths)


def build_bundle() -> SubmissionBundle:
    """Return the student's notebooks, modules, referenced files and cross-assignment answers."""
    bundle = _find_student_notebooks()
    _add_referenced_files(bundle)
    manifest, code = get_context().reference_data.manifest, bundle.collect_code()
    visited_names: set[str] = set()
    while True:
        requested_names = cross_assignment.find_requested_answers(code, manifest)
        if not (new_names := [name for name in requested_names if name not in visited_names]):
            return bundle
        visited_names.update(new_names)
        for name in new_names:
            code += _add_dependency(bundle, name)


def _add_dependency(bundle: SubmissionBundle, exercise_name: str) -> str:
    """Add the files of the assignment that has `exercise_name`, and return the student's code."""
    exercise = get_context().reference_data.manifest.external_exercises[exercise_name]
    prefix = cross_assignment.DEPENDENCY_PREFIX + exercise.assignment_name
    if any(name.startswith(f"{prefix}/") for name in bundle.dependency_files):
        return ""
    for directory, reference_data in cross_assignment.find_assignment_directories(exercise_name):
        other = _read_notebooks(directory, reference_data.manifest)
        if any(exercise_name in notebook.answered_names for notebook in other.notebooks):
            _add_referenced_files(other)
            files = other.read_files()
            bundle.dependency_files |= {f"{prefix}/{name}": data for name, data in files.items()}
            bundle.reference_files |= cross_assignment.read_reference_files(
                prefix, reference_data.directory
            )
            return f"\n{other.collect_code()}"
    return ""


def _add_referenced_files(bundle: SubmissionBundle) -> None:
    """Add the files that the edited cells refer to, transitively, within the size limits."""
    cells = [cell for notebook in bundle.notebooks for cell in notebook.matched_cells]
    text = "\n".join(matched.cell.source for matched in cells if matched.is_edited)
    # A set-up cell may load the instructor's data.
    for source in {notebook.manifest.setup_source for notebook in bundle.notebooks}:
        text += "".join(
            f"\n{word}" for word in _QUOTED_WORD.findall(source) if ".ipynb" not in word
        )
    candidates, remaining_bytes = _list_entries(bundle.directory), MAX_TOTAL_MB * MB
    while paths := [path for path in candidates if _is_referenced(path, bundle.directory, text)]:
        candidates = [path for path in candidates if path not in paths]
        for path in paths:
            name, size = path.relative_to(bundle.directory).as_posix(), path.stat().st_size
            if path.is_dir():
                candidates += _list_entries(path)
            elif name in bundle.notebook_filenames:
                bundle.referenced_filenames.add(name)
            elif size > MAX_FILE_MB * MB:
                bundle.excluded_files[name] = f"over {MAX_FILE_MB} MB"
            elif size > remaining_bytes or len(bundle.referenced_filenames) >= MAX_FILE_COUNT:
                limits = f"{MAX_TOTAL_MB} MB or {MAX_FILE_COUNT} files"
                bundle.excluded_files[name] = f"past the limit of {limits}"
            else:
                bundle.referenced_filenames.add(name)
                remaining_bytes -= size
                text += _read_source(path)
    for path in candidates:
        name = path.relative_to(bundle.directory).as_posix() + ("/" if path.is_dir() else "")
        if name not in bundle.notebook_filenames:
            bundle.excluded_files[name] = "none of your cells names it"


def _find_student_notebooks() -> SubmissionBundle:
    """Return a bundle of the first directory of the context that has any of the notebooks."""
    context = get_context()
    for directory in context.notebook_directories:
        bundle = _read_notebooks(directory.resolve(), context.reference_data.manifest)
        if bundle.notebook_filenames:
            return bundle
    raise LabError(
        f"{Path.cwd()} contains none of the assignment's notebooks. Run this in their directory."
    )


def _read_notebooks(directory: Path, manifest: AssignmentManifest) -> SubmissionBundle:
    entries = _list_entries(directory)
    paths = [path for path in entries if ".ipynb" in path.name.lower() and path.is_file()]
    return SubmissionBundle(directory, find_notebooks(directory, paths, manifest))


def _list_entries(directory: Path) -> list[Path]:
    """Return the files and subdirectories of `directory` that may be submitted."""
    return [
        path
        for path in sorted(directory.iterdir())
        if not _IGNORED_NAME.fullmatch(path.name)
        and (path.is_file() or path.is_dir() and not _is_environment_or_cycle(path))
    ]


def _is_environment_or_cycle(directory: Path) -> bool:
    """Return whether `directory` is a virtual environment, or a link to one of its ancestors."""
    if directory.is_symlink() and directory.parent.resolve().is_relative_to(directory.resolve()):
        return True
    return (directory / "pyvenv.cfg").exists() or (directory / "conda-meta").exists()


def _is_referenced(path: Path, root: Path, text: str) -> bool:
    """Return whether `path` is Python code, or `text` refers to it or to its whole directory."""
    if path.suffix == ".py" or path.is_dir() and (path.parent / "__init__.py").exists():
        return True
    name = re.escape(path.stem if path.suffix == ".ipynb" else path.name)
    if re.search(rf"(?<![\w-])(?:{name}|{re.escape(quote(path.name))})(?![\w-])", text):
        return True
    if path.parent != root and re.search(rf"""\b{re.escape(path.parent.name)}/?\*?["']""", text):
        return True
    return any(fnmatch(path.name, f"*{suffix}") for suffix in _COMPUTED_NAME_SUFFIX.findall(text))


def _read_source(path: Path) -> str:
    """Return the source in the module or notebook at `path`, or "" for any other file."""
    with suppress(UnreadableNotebookError):
        if path.suffix == ".ipynb":
            return "".join(f"\n{cell.source}" for cell in read_cells(path))
    return f"\n{path.read_text('utf-8', 'replace')}" if path.suffix == ".py" else ""
