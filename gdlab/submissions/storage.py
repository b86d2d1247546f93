"""Reads, writes, moves and hashes directories of submitted files."""

import hashlib
import os
import shutil
from pathlib import Path

from ..digest import compute_digest
from .extraction import Files, SubmittedFile, list_disk_entries


def compute_files_digest(files: Files) -> str:
    """Hash the names and contents of `files`. The value is stored, and must not change."""
    hashes = {name: hashlib.sha256(file.data).hexdigest() for name, file in files.items()}
    return compute_digest(hashes)[:16]


def read_directory(directory: Path) -> Files:
    return {
        entry.name: SubmittedFile(entry.read(), entry.mtime)
        for entry in list_disk_entries(directory)
    }


def write_directory(directory: Path, files: Files) -> None:
    """Replace the content of `directory` with `files`. It is never partially written."""
    staging, backup = directory.with_name(".new"), _get_backup_path(directory)
    for leftover in staging, backup:
        shutil.rmtree(leftover, ignore_errors=True)
    staging.mkdir(parents=True)
    for name, file in files.items():
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).write_bytes(file.data)
        os.utime(staging / name, (file.mtime, file.mtime))
    if directory.exists():
        directory.rename(backup)
    staging.rename(directory)
    shutil.rmtree(backup, ignore_errors=True)


def restore_interrupted_write(directory: Path) -> None:
    """Restore `directory` if `write_directory` was killed between its two renames."""
    if not directory.exists() and (backup := _get_backup_path(directory)).is_dir():
        backup.rename(directory)


def move_path(source: Path, target: Path) -> None:
    """Move the file or directory `source` to `target`, creating the parents of `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def _get_backup_path(directory: Path) -> Path:
    return directory.with_name(f".old.{directory.name}")
