"""`gdlab new`: creates an assignment with one small notebook, from the templates in starter/."""

import re
from itertools import count
from pathlib import Path
from string import Template

from ..course.assignment import Assignment
from ..exceptions import CourseError

_TEMPLATE_DIRECTORY = Path(__file__).with_name("starter")
_ASSIGNMENT_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,49}")


def create_assignment(assignment: Assignment, name: str) -> tuple[Path, Path]:
    """Add the assignment `name` to the course of `assignment`.

    Return the paths of the new notebook and of its key file.
    """
    if not _ASSIGNMENT_NAME_PATTERN.fullmatch(name):
        raise CourseError(
            f"{name!r} is not a valid assignment name. Use up to 50 letters, digits, `-` and `_`."
        )
    course = assignment.course
    with course.lock():
        for path in *course.source_directory.glob("*"), *course.source_directory.glob("*/*.ipynb"):
            if path.name.lower() in (name.lower(), f"{name.lower()}.ipynb"):
                raise CourseError(f"{path} exists already. Choose another name.")
        # All assignments share answer_key/, so the function name must be unique in the course.
        key_path, suffixes = course.answer_key_directory / "mean_square.toml", count(2)
        while key_path.exists():
            key_path = key_path.with_stem(f"mean_square{next(suffixes)}")
        notebook_path = course.source_directory / name / f"{name}.ipynb"
        for path, template_name in (key_path, "key.toml.in"), (notebook_path, "notebook.ipynb.in"):
            template = Template((_TEMPLATE_DIRECTORY / template_name).read_text("utf-8"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(template.safe_substitute(NAME=name, FUNCTION=key_path.stem), "utf-8")
    return notebook_path, key_path
