"""Results that `gdlab release` records with the solutions: the fallback for a missing answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np

from gdlab_runtime import context

_MODEL_FIELDS = "n_samples", "n_features", "strength", "curvature", "X", "y"
_STANDARD_MODEL_CLASSES = "ModelLinReg", "ModelLogReg"


@dataclass(frozen=True)
class RecordingKey:
    """Identifies a computation by its `name` and by `numbers`, a fingerprint of its inputs."""

    name: str
    numbers: list[float]

    def matches(self, entry: dict[str, Any]) -> bool:
        """Return whether `entry` has this key, within a tolerance for rounding across machines."""
        return (
            entry["name"] == self.name
            and len(entry["numbers"]) == len(self.numbers)
            and np.allclose(
                np.array(entry["numbers"], float), self.numbers, rtol=1e-5, atol=0, equal_nan=True
            )
        )


def make_recording_key(name: str, *inputs: Any) -> RecordingKey:
    """Return the key of the computation `name` on `inputs`: models, numbers and arrays."""
    return RecordingKey(name, _join_fingerprints(inputs))


def record_result(key: RecordingKey, digit_count: int, **values: Any) -> None:
    """Record `values` under `key`, to `digit_count` significant digits, during a release."""
    if (entries := context.get_context().recorded_entries) is not None:
        rounded = {name: _round_for_json(value, digit_count) for name, value in values.items()}
        entries.append(
            {"name": key.name, "numbers": _round_for_json(key.numbers, 7), "values": rounded}
        )


def find_recording(key: RecordingKey) -> dict[str, np.ndarray] | None:
    """Return the values that the release recorded under `key`, or None."""
    reference_data = context.get_context().reference_data
    for path in sorted((reference_data.directory / "curves").glob("*.json")):
        for entry in reference_data.read(f"curves/{path.stem}")["entries"]:
            if key.matches(entry):
                return {name: np.array(value, float) for name, value in entry["values"].items()}
    return None


def _join_fingerprints(values: Iterable[Any]) -> list[float]:
    return [number for value in values for number in _compute_fingerprint(value)]


def _compute_fingerprint(value: Any) -> list[float]:
    """Return a few numbers that identify `value`, or an empty list if it is not numeric."""
    if hasattr(value, "n_features"):
        return _compute_model_fingerprint(value)
    try:
        array = np.asarray(value)
    except ValueError:  # A ragged sequence of arrays.
        return _join_fingerprints(value)
    if array.dtype.kind not in "biuf":
        return []
    if not array.ndim:
        return [float(array)]
    # Sums of non-negative terms avoid cancellation, and the ramp makes them depend on the order.
    ramp = np.linspace(1, 2, array.size).reshape(array.shape)
    return [float(np.sum(ramp * np.abs(array))), float(np.sum(ramp * array.clip(min=0)))]


def _compute_model_fingerprint(model: Any) -> list[float]:
    fields = [getattr(model, name, None) for name in _MODEL_FIELDS]
    class_name = type(model).__name__
    if class_name not in _STANDARD_MODEL_CLASSES:
        fields.append(crc32(class_name.encode()) % 9973)
        fields += [value for name, value in sorted(vars(model).items()) if not name.startswith("_")]
    return _join_fingerprints(fields)


def _round_for_json(value: Any, digit_count: int) -> Any:
    """Return `value` as rounded JSON numbers, with None for NaN and infinity."""
    if np.ndim(value):
        return [_round_for_json(item, digit_count) for item in value]
    if not np.isfinite(value):
        return None
    number = float(f"{value:.{digit_count}g}")
    return int(number) if number.is_integer() and abs(number) < 1e6 else number
