"""Infers the student id from the name of a file in the drop directory."""

import re
import unicodedata

from gdlab_runtime.api.logins import GENERIC_LOGINS

from ..course.assignment import Assignment
from ..submissions.extraction import RejectedUploadError

# Generic filenames from editors, browsers and students. Each may be followed by a number.
_GENERIC_WORDS = (
    "untitled|unbenannt|sans|titre|sin|t[ií]tulo|未命名|无标题|notebooks?|archive?|compressed"
    "|downloads?|desktop|documents|files?|folder|new|old|my|main|final|draft|backup|temp|tmp|test"
    "|labs?|part|tp|hw|homework|assignment|exercises?|submissions?|solutions?|answers?|work"
    "|version|v|corrected|fixed|gradient|descent"
)
_COPY_WORDS = r"(?:copy|kopie|copie|copia|cópia)\d*(?: (?:of|von|van|de|di))?"


def infer_student_id(assignment: Assignment, filename: str) -> str:
    """Return `filename` without its extensions and the assignment's and notebooks' names.

    Raises:
        RejectedUploadError: The remainder consists only of generic words.
    """
    notebook_names = assignment.source.notebooks
    notebook_patterns = [rf"{re.escape(name)}(?:[-_ ]\d\d?)?" for name in notebook_names]
    course_words = [*notebook_patterns, re.escape(assignment.name), "gdlab", "hand[-_ ]?in"]
    name = unicodedata.normalize("NFC", filename)
    name = re.sub(r"(?i)(\.(zip|ipynb|py|json|txt)|\s*\(\d+\))+$", "", name)
    name = _remove_words(name, [*course_words, _COPY_WORDS])
    name = re.sub(r"[^\w.@-]+", "-", name).strip("-_.")
    notebook_words = [re.escape(word) for key in notebook_names for word in key.split("_")]
    generic_words = [rf"(?:{_GENERIC_WORDS})(?:[-_.]?\d\d?(?!\d))?", GENERIC_LOGINS]
    if not _remove_words(name, generic_words + notebook_words).strip("-_."):
        raise RejectedUploadError("its name does not say whose it is; add the student's id to it")
    known_ids = {student_id.casefold(): student_id for student_id in assignment.list_student_ids()}
    return known_ids.get(name.casefold(), name[:100])


def _remove_words(text: str, patterns: list[str]) -> str:
    """Remove the case-insensitive matches of `patterns` that are not inside a longer word."""
    return re.sub(rf"(?i)(?<![^\W_])(?:{'|'.join(patterns)})(?![^\W_])", "", text)
