"""SHA-256 digests of bytes, files and JSON values. Courses store them, so they must not change."""

import hashlib
import json
from pathlib import Path


def compute_bytes_digest(data: bytes, length: int = 64) -> str:
    """Return the first `length` hexadecimal digits of the SHA-256 digest of `data`."""
    return hashlib.sha256(data).hexdigest()[:length]


def compute_digest(*values: object) -> str:
    """Return a 32-digit digest of the JSON-serializable `values`."""
    return compute_bytes_digest(json.dumps(values, sort_keys=True).encode(), length=32)


def compute_file_digest(path: Path) -> str:
    """Return the full digest of the content of the file at `path`."""
    return compute_bytes_digest(path.read_bytes())
