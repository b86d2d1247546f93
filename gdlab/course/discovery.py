"""Discovery of the course directory and of gdlab's assignments in it.

Any other directory in source/ is left to stock nbgrader.
"""

import re
from pathlib import Path

# The assignments that are bundled with gdlab.
MAIN_ASSIGNMENT = "gdlab"
ADVANCED_ASSIGNMENT = "gdlab-advanced"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_TEMPLATE_DIRECTORY = _PACKAGE_DIRECTORY / "template"
# In a wheel the course is inside the package. In a checkout it is the repository root.
BUNDLED_COURSE = _TEMPLATE_DIRECTORY if _TEMPLATE_DIRECTORY.is_dir() else _PACKAGE_DIRECTORY.parent

_RUNTIME_CALL_PATTERN = re.compile(rb"""\b(?:check\((?:\\"|')|hand_in\()""")


def find_course_root(directory: Path) -> Path:
    """Return the nearest of `directory` and its ancestors with an answer_key/, or `directory`."""
    candidates = directory, *directory.parents
    return next((path for path in candidates if (path / "answer_key").is_dir()), directory)


def list_notebooks(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("*.ipynb") if not path.name.startswith("."))


def list_assignment_names(source_directory: Path) -> list[str]:
    """Return the names of gdlab's assignments, sorted by the filename of their first notebook."""
    sort_keys = {}
    for directory in source_directory.glob("[!.]*/"):
        name, paths = directory.name, list_notebooks(directory)
        if paths and (name == MAIN_ASSIGNMENT or any(map(_is_gdlab_notebook, paths))):
            sort_keys[name] = _pad_numbers(paths[0].name), _pad_numbers(name)
    return sorted(sort_keys, key=sort_keys.__getitem__)


def _is_gdlab_notebook(path: Path) -> bool:
    data = path.read_bytes()
    return b"gdlab_helpers" in data and _RUNTIME_CALL_PATTERN.search(data) is not None


def _pad_numbers(name: str) -> str:
    """Zero-pad the numbers in `name`, so that "week2" sorts before "week10"."""
    return re.sub(r"\d+", lambda match: match[0].zfill(9), name)
