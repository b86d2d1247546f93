"""Detects equal and near-duplicate written answers, and sorts answers by similarity."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from rapidfuzz.fuzz import ratio
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

_MIN_MATCH_PERCENT = 90
_MIN_LENGTH = 60  # In characters. Shorter answers match by chance.
_MAX_LENGTH = 5000  # Only this prefix is compared, because the comparison takes quadratic time.


@dataclass(frozen=True)
class AnswerSimilarity:
    sort_index: int  # Similar answers have adjacent indices.
    is_near_model: bool
    is_near_classmate: bool


def normalize_text(text: str) -> str:
    """Return `text` with case and whitespace normalized."""
    return " ".join(re.findall(r"\w+|\S", text.casefold()))


@lru_cache(64)
def compare_answers(texts: tuple[str, ...], model_answer: str) -> dict[str, AnswerSimilarity]:
    """Return the similarity of each of the distinct `texts`. All inputs must be normalized."""
    if len(texts) < 2:
        return {text: AnswerSimilarity(0, _is_near(text, model_answer), False) for text in texts}
    distances = _compute_distances(texts)
    order = leaves_list(linkage(squareform(distances, checks=False), "average"))
    np.fill_diagonal(distances, np.inf)
    nearest_indices = distances.argmin(axis=1)
    return {
        texts[index]: AnswerSimilarity(
            sort_index,
            _is_near(texts[index], model_answer),
            _is_near(texts[index], texts[nearest_indices[index]]),
        )
        for sort_index, index in enumerate(order)
    }


def _compute_distances(texts: tuple[str, ...]) -> np.ndarray:
    """Return the cosine distances between word sets, weighted by inverse document frequency."""
    word_sets = [sorted(set(text.split())) or [""] for text in texts]
    frequencies = Counter(word for words in word_sets for word in words)
    word_indices = {word: index for index, word in enumerate(frequencies)}
    rows = [row for row, words in enumerate(word_sets) for _ in words]
    columns = [word_indices[word] for words in word_sets for word in words]
    weights = np.log(1 + len(texts) / np.array(list(frequencies.values())))[columns]
    vectors = csr_array((weights, (rows, columns)))
    products = (vectors @ vectors.T).toarray()
    norms = np.sqrt(products.diagonal())
    return np.clip(1 - products / np.outer(norms, norms), 0, None)


def _is_near(text: str, other_text: str) -> bool:
    """Return whether `text` is a near-duplicate of `other_text`."""
    if len(text) < _MIN_LENGTH:
        return False
    return ratio(text[:_MAX_LENGTH], other_text[:_MAX_LENGTH]) >= _MIN_MATCH_PERCENT
