"""Detects copies of code or prose in a text, despite reformatting and renamed variables."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from keyword import iskeyword

# Parentheses, commas, quotes and `#` are not tokens: reformatting or commenting out changes them.
_TOKEN = re.compile(r"\.?[^\W\d]\w*|\d+\.?\d*(?:e-?\d+)?|\.\d+|\*\*|//|[=<>!]=|[-+*/@%<>=\[]")
_LINE_SEPARATOR = re.compile(r"[\n`#;\"']|-->")
_OPERATORS = {"+", "-", "*", "/", "**", "//", "@"}
_NORMALIZATIONS = [
    (re.compile(r"(?m)^[ \t#>]*(?:\.\.\. )?|\\$"), ""),  # Comment, prompt and blockquote prefixes.
    (re.compile(r"\b(?:np|numpy|math|scipy)\.(?:linalg\.|special\.)?"), ""),
    (re.compile(r"\blambda\b[\w ,]*:"), "return "),
    (re.compile(r"\b(\w+(?:\[\w+\])?) *([-+*/])="), r"\1 = \1 \2"),
]

_MIN_CODE_FRACTION = 0.75  # Of a solution's tokens. A copy may have a modified line.
# Shorter matches occur by chance, such as `g = model.grad(w)` and `return 2 * x`.
_MIN_TOKEN_COUNT, _MIN_TOKEN_COUNT_WITH_RETURN = 8, 5
# A returned expression of this length also matches without its `return` keyword.
_MIN_EXPRESSION_TOKEN_COUNT, _MIN_EXPRESSION_LENGTH = 12, 18

_NGRAM_LENGTH = 4  # The number of consecutive words that must match.
# Prose is a copy if the matched words reach either this fraction or this count.
_MIN_PROSE_FRACTION, _MIN_WORD_COUNT = 0.7, 25


class TokenizedText:
    """A text to search, tokenized both as code and as prose."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def tokens(self) -> list[str]:
        return [token for line in self._token_lines for token in line]

    @cached_property
    def token_indices(self) -> dict[str, list[int]]:
        """The indices in `tokens` at which each token occurs."""
        indices = defaultdict(list)
        for index, token in enumerate(self.tokens):
            indices[token].append(index)
        return indices

    @cached_property
    def line_starts(self) -> set[int]:
        return set(accumulate(map(len, self._token_lines)))

    @cached_property
    def words(self) -> list[str]:
        return re.findall(r"[^\W_]+", self.text.casefold())

    @cached_property
    def ngrams(self) -> set[tuple[str, ...]]:
        return set(_iter_ngrams(self.words))

    @cached_property
    def _token_lines(self) -> list[list[str]]:
        text = self.text
        for pattern, replacement in _NORMALIZATIONS:
            text = pattern.sub(replacement, text)
        lines = _LINE_SEPARATOR.split(text)
        return [[*map(_normalize_number, _TOKEN.findall(line))] for line in lines]


@dataclass(frozen=True)
class _TokenPattern:
    """A token sequence that matches under any one-to-one renaming of `variables`."""

    tokens: list[str]
    variables: set[str]

    def matches(self, passage: TokenizedText) -> bool:
        indices = passage.token_indices
        literals = [item for item in enumerate(self.tokens) if item[1] not in self.variables]
        if not literals or any(token not in indices for _, token in literals):
            return False
        offset, rarest_token = min(literals, key=lambda item: len(indices[item[1]]))
        return any(self._matches_at(passage, index - offset) for index in indices[rarest_token])

    def _matches_at(self, passage: TokenizedText, start: int) -> bool:
        end = start + len(self.tokens)
        if start < 0 or end > len(passage.tokens):
            return False
        renaming: dict[str, str] = {}
        for expected, actual in zip(self.tokens, passage.tokens[start:end]):
            if expected in self.variables and actual.isidentifier() and not iskeyword(actual):
                if renaming.setdefault(expected, actual) != actual:
                    return False
            elif expected != actual:
                return False
        # An expression that continues with an operator is a different expression.
        has_operator = end + 1 < len(passage.tokens) and passage.tokens[end] in _OPERATORS
        is_continued = has_operator and end not in passage.line_starts
        return not is_continued and len(set(renaming.values())) == len(renaming)


class CodeMatcher:
    """Finds copies of the non-trivial `statements` that overlap the line numbers `hidden_lines`."""

    def __init__(self, statements: list[ast.stmt], hidden_lines: set[int]) -> None:
        nodes = [node for statement in statements for node in ast.walk(statement)]
        variables = {node.arg for node in nodes if isinstance(node, ast.arg)}
        variables |= {
            node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
        }
        fragments = [node for node in map(_get_fragment, nodes) if node and _is_nontrivial(node)]
        hidden_fragments = [
            node
            for node in fragments
            if hidden_lines.intersection(range(node.lineno, (node.end_lineno or 0) + 1))
        ]
        # If the solution markers hide no fragment, they are misplaced: match the entire cell.
        fragments = hidden_fragments or fragments
        # Each fragment has a list of alternative patterns.
        self._patterns = [list(_iter_patterns(node, variables)) for node in fragments]

    def find_matches(self, passage: TokenizedText) -> set[int]:
        """Return the indices of the fragments that occur in `passage`."""
        return {
            index
            for index, alternatives in enumerate(self._patterns)
            if any(pattern.matches(passage) for pattern in alternatives)
        }

    def is_copy(self, matches: set[int]) -> bool:
        """Return whether the fragments at the indices `matches` cover enough of the code."""
        token_counts = [len(alternatives[0].tokens) for alternatives in self._patterns]
        matched_count = sum(token_counts[index] for index in matches)
        has_return = any(self._patterns[index][0].tokens[:1] == ["return"] for index in matches)
        minimum_count = _MIN_TOKEN_COUNT_WITH_RETURN if has_return else _MIN_TOKEN_COUNT
        return matched_count >= max(_MIN_CODE_FRACTION * sum(token_counts), minimum_count)


class ProseMatcher:
    """Finds copies of `text`, which is a model answer or a marking guide."""

    def __init__(self, text: str) -> None:
        self._words = TokenizedText(text).words
        self._ngrams = list(_iter_ngrams(self._words))

    def find_matches(self, passage: TokenizedText) -> set[int]:
        """Return the indices of the words that are in an n-gram shared with `passage`."""
        starts = (index for index, ngram in enumerate(self._ngrams) if ngram in passage.ngrams)
        return {start + offset for start in starts for offset in range(_NGRAM_LENGTH)}

    def is_copy(self, matches: set[int]) -> bool:
        """Return whether the words at the indices `matches` cover enough of the text."""
        minimum_count = min(_MIN_PROSE_FRACTION * len(self._words), _MIN_WORD_COUNT)
        return len(matches) > _NGRAM_LENGTH and len(matches) >= minimum_count


def _iter_ngrams(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[offset:] for offset in range(_NGRAM_LENGTH)))


def _normalize_number(token: str) -> str:
    """Return a numeric `token` in canonical form (`2` becomes `2.0`), and any other unchanged."""
    if token.lstrip(".")[0].isdigit():
        with suppress(ValueError):
            return repr(float(token))
    return token


def _get_fragment(node: ast.AST) -> ast.stmt | ast.expr | None:
    """Return `node` if it is a simple statement, or the header expression of an `if` or a loop."""
    match node:
        case ast.If(test=header) | ast.While(test=header) | ast.For(iter=header):
            return header
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.Return() | ast.Expr():
            return node
    return None


def _is_nontrivial(fragment: ast.AST) -> bool:
    """Return False for boilerplate such as `w = w0`, `while True` and `yield w`."""
    if isinstance(fragment, ast.Return) and not isinstance(fragment.value, ast.Name | ast.UnaryOp):
        return True
    operations = ast.Call | ast.BinOp | ast.AugAssign | ast.Compare | ast.Subscript | ast.Dict
    return any(isinstance(node, operations) for node in ast.walk(fragment))


def _iter_patterns(fragment: ast.stmt | ast.expr, variables: set[str]) -> Iterator[_TokenPattern]:
    """Yield the pattern of `fragment`, then that of its value if it is a long `return`."""
    yield _TokenPattern(TokenizedText(ast.unparse(fragment)).tokens, variables)
    if isinstance(fragment, ast.Return) and fragment.value:
        expression = ast.unparse(fragment.value)
        if len(re.findall(r"\w+|\S", expression)) >= _MIN_EXPRESSION_TOKEN_COUNT:
            yield _TokenPattern(TokenizedText(expression).tokens, variables)
        elif len(expression) >= _MIN_EXPRESSION_LENGTH:
            yield _TokenPattern(TokenizedText(expression).tokens, set())
