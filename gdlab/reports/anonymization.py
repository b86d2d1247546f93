"""Redacts students' text and code for the report's "Hide names" option.

No denylist covers every name and nickname, so a word is kept only if it is on an allowlist.
"""

import builtins
import keyword
import re
from collections.abc import Iterable

import numpy as np
from pygments.lexers import PythonLexer
from pygments.token import Comment, String

from ..course.source import AssignmentSource
from ..results import StudentResult

_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"[^\W\d_]+|\d+")  # Splits "ada_step2" into "ada", "step" and "2".
_LEXER = PythonLexer(stripnl=False, ensurenl=False)
_NAMESPACES = builtins, np, np.linalg, np.ndarray, list, dict
_COMMON_WORDS = "new old prev previous next current curr cur tmp temp res result val idx num"
_MAX_SIGNIFICANT_DIGITS = 4  # A longer number may be a student id.


class Anonymizer:
    def __init__(self, source: AssignmentSource, students: Iterable[StudentResult]) -> None:
        # Identifiers such as `adam` and `max` are kept, even if a student is named Adam or Max.
        self._reserved_identifiers = {*keyword.kwlist, *dir(builtins), *source.exercises}
        for exercise in source.exercises.values():
            if not exercise.is_written:
                self._reserved_identifiers.update(_WORD.findall(_strip_comments(exercise.solution)))
        notebooks = source.notebooks.values()
        texts = [cell["source"] for notebook in notebooks for cell in notebook.content["cells"]]
        texts += [name for namespace in _NAMESPACES for name in dir(namespace)]
        self._allowed_tokens = _tokenize([*texts, _COMMON_WORDS])
        self._name_tokens = _tokenize(f"{student.name} {student.id}" for student in students)

    def redact_text(self, text: str) -> str:
        """Return `text` with an ellipsis for each word that may identify a student."""
        return _WORD.sub(lambda word: word[0] if self._is_safe_word(word[0]) else "…", text)

    def redact_code(self, code: str) -> str:
        """Return `code` without comments, and with `name1`, `name2`, ... for unsafe words."""
        return self.redact_message(_strip_comments(code), code)

    def redact_message(self, message: str, code: str) -> str:
        """Return `message`, which may quote `code`, with the aliases that `redact_code` uses."""
        unsafe_words = [
            word
            for word in dict.fromkeys(_WORD.findall(_strip_comments(code)))
            if word not in self._reserved_identifiers and not self._is_safe_word(word)
        ]
        aliases = {word: f"name{number}" for number, word in enumerate(unsafe_words, 1)}
        return _WORD.sub(lambda word: aliases.get(word[0], word[0]), message)

    def _is_safe_word(self, word: str) -> bool:
        return all(map(self._is_safe_token, _tokenize([word])))

    def _is_safe_token(self, token: str) -> bool:
        if token.isdigit():
            # An id of one or two digits is indistinguishable from a numeric literal.
            is_student_id = token in self._name_tokens and len(token) > 2
            return not is_student_id and len(token.strip("0")) <= _MAX_SIGNIFICANT_DIGITS
        if len(token) == 1 and token < "\u0400":  # A single Latin or Greek letter.
            return True
        return token in self._allowed_tokens and token not in self._name_tokens


def _tokenize(texts: Iterable[str]) -> set[str]:
    return {token for text in texts for token in _TOKEN.findall(text.casefold())}


def _strip_comments(code: str) -> str:
    """Remove comments and docstrings, but preserve line numbers, which messages refer to."""
    return "".join(
        "\n" * text.count("\n") if token_type in Comment or token_type in String.Doc else text
        for token_type, text in _LEXER.get_tokens(code)
    )
