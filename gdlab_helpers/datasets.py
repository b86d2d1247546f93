"""Loading of real data: the bundled data sets and a student's CSV file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gdlab_runtime.exceptions import LabError

if TYPE_CHECKING:
    import pandas as pd

MAX_MEGABYTES = 20
MAX_FEATURES = 200
# Maps each data set to its target column and its kind of model.
_DATASETS = {
    "diabetes": ("progression", "linear"),
    "breast_cancer": ("diagnosis", "logistic"),
    "digits": ("digit", "linear"),  # "linear" leaves the target values unchanged.
}
_ID_NAME_PATTERN = r"(?i)(.*[\W_])?(id|uuid|identifier)([\W_].*)?|(?-i:.*[a-z]I[dD])"
_COUNTER_NAME_PATTERN = r"(?i)index|row|n[or°]\.?|number|#|Unnamed: \d+"
_SUMMARY_PATTERN = r"(?i)(grand )?(total|sum|mean|average)s?:?"


def load_dataset(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the features X, in their original units, and the targets y of a bundled data set.

    Args:
        name: "diabetes", for least squares; "breast_cancer", where +1 is malignant; or "digits",
            images of 8 × 8 pixels from 0 to 16, row by row, where y is the digit.
    """
    import pandas as pd

    if name not in _DATASETS:
        raise ValueError(f"name must be one of {', '.join(map(repr, _DATASETS))}, not {name!r}")
    target, kind = _DATASETS[name]
    table = pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv")
    y = _encode_target(table.pop(target), kind)
    return np.array(table, dtype=float, order="C"), y


def load_csv(
    path: str | Path,
    target: str,
    kind: str,
    *,
    categories: Sequence[str] = (),
    drop: Sequence[str] = (),
    **options: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features X and the targets y from a CSV file with a header row.

    Args:
        path: the CSV file.
        target: the name of the column that becomes y. The others become X, except for ids.
        kind: "linear", or "logistic" for a target with two values. The value that sorts last
            becomes +1, and the other -1.
        categories: the categorical columns. Each value except the first in sort order becomes a
            0/1 indicator feature.
        drop: the columns to exclude.
        options: passed to `pandas.read_csv`, such as `nrows=500` or `usecols=[...]`.
    """
    from gdlab_runtime import csv_reader

    if kind not in ("linear", "logistic"):
        raise ValueError(f'kind must be "linear" or "logistic", not {kind!r}')
    data = csv_reader.read_table(Path(path), target, MAX_MEGABYTES, options)
    (target,), categories, drop = (
        data.resolve_columns(names) for names in (target, categories, drop)
    )
    features = [name for name in data.table if name != target and name not in drop]
    id_columns = []
    if "usecols" not in options:
        id_columns = [
            name for name in features if name not in categories and _is_id_column(data.table[name])
        ]
    for name in [*drop, *id_columns]:
        _reject_summary_row(data.table[name])
    features = [name for name in features if name not in id_columns]
    _validate_dataset_size(len(features), len(data.table))
    data.require_complete_columns([*features, target])
    if text_columns := [name for name in features if name not in categories and data.is_text(name)]:
        raise LabError(
            f"These columns contain text: {', '.join(map(repr, text_columns))}. To encode each "
            f"category as a 0/1 feature, add `categories={[*categories, *text_columns]}` to "
            f"load_csv. To exclude them, add `drop={[*drop, *text_columns]}`."
        )
    feature_blocks = {
        name: _encode_one_hot(data.normalize_column(name))
        if name in categories
        else data.parse_numbers(name)
        for name in features
    }
    X = np.column_stack(list(feature_blocks.values()))
    _validate_dataset_size(X.shape[1], len(X))
    has_text_labels = kind == "logistic" and not data.is_numeric(target)
    targets = data.normalize_column(target) if has_text_labels else data.parse_numbers(target)
    y = _encode_target(targets, kind)
    for name in id_columns:
        print(f"Left out {name!r}, which looks like an id. To keep it, list it in `usecols=[...]`.")
    for name in features:
        if name in categories:  # Print the categories, so that a misspelled one is noticed.
            first, *others = sorted(set(data.normalize_column(name)))
            print(f"{name!r} gives a feature for each of {others}. For {first!r}, all are 0.")
        elif _is_row_counter(feature_blocks[name]):
            print(
                f"{name!r} has a new whole number in each row, in order. It is used as a feature."
            )
            print(f"If it is an id, add `drop={[*drop, name]}` to load_csv.")
    return X, y


def standardise(values: ArrayLike) -> np.ndarray:
    """Return `values` with each column at mean 0 and variance 1. A constant column becomes 0.

    Args:
        values: a matrix with a column for each feature, or one vector.
    """
    array = np.asarray(values, dtype=float)
    return (array - array.mean(axis=0)) / np.where(np.ptp(array, axis=0), array.std(axis=0), np.inf)


def _is_id_column(column: "pd.Series") -> bool:
    """Return whether the name and the values of `column` indicate a row identifier."""
    name = str(column.name)
    # Decimal values are measurements, whatever the column's name.
    if column.str.fullmatch(r".?\d*[.,]\d+").any():
        return False
    if re.fullmatch(_COUNTER_NAME_PATTERN, name):
        return column.is_unique
    return bool(re.fullmatch(_ID_NAME_PATTERN, name))


def _is_row_counter(values: ArrayLike) -> bool:
    """Return whether the sorted `values` mostly increase by 1. Deleted rows may leave gaps."""
    increments = np.diff(np.sort(values))
    return len(increments) > 2 and increments.min() == 1 and np.median(increments) == 1


def _reject_summary_row(column: "pd.Series") -> None:
    """Raise `LabError` if the excluded `column` labels its last row as a total or a mean.

    The label is dropped with `column`, so the row would otherwise be used as a sample.
    """
    labels = column.tolist()
    if labels and re.fullmatch(_SUMMARY_PATTERN, labels[-1]) and labels.count(labels[-1]) == 1:
        raise LabError(
            f"The last row, {labels[-1]!r}, is a summary, not a sample. Delete it from the file."
        )


def _validate_dataset_size(n_features: int, n_samples: int) -> None:
    if not 1 <= n_features <= MAX_FEATURES or n_samples < 2:
        raise LabError(
            f"load_csv requires 1 to {MAX_FEATURES} features and at least 2 rows, but the file has "
            f"{n_features} features and {n_samples} rows. Id columns do not count as features."
        )


def _encode_one_hot(column: "pd.Series") -> np.ndarray:
    """Return a 0/1 indicator column for each category in `column`, except the first."""
    values = sorted(set(column))
    if len(values) > MAX_FEATURES:
        raise LabError(
            f"{column.name!r} has {len(values)} categories, but the limit is {MAX_FEATURES} "
            f"features. Exclude it with `drop=[{column.name!r}]`."
        )
    # With the first category, the columns would sum to 1 and be linearly dependent after centring.
    return (np.array(column, dtype=object)[:, None] == np.array(values[1:], object)).astype(float)


def _encode_target(column: "pd.Series", kind: str) -> np.ndarray:
    """Return `column` as floats, or as the labels -1 and +1 if `kind` is "logistic"."""
    if kind == "linear":
        return np.array(column, dtype=float)
    classes = sorted(set(column))
    if len(classes) != 2:
        raise LabError(
            f"Logistic regression needs two labels, but {column.name!r} has {len(classes)}: "
            f'{", ".join(map(str, classes[:6]))}. Merge them into two, or pass `kind="linear"`.'
        )
    return np.where(column == classes[1], 1.0, -1.0)
