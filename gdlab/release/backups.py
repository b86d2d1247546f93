"""Detects manually edited files in a release, and backs them up before they are overwritten.

Each release contains a `ReleaseRecord`, which lists its files with their digests.
"""

import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import mkdtemp
from zipfile import BadZipFile, ZipFile

from ..cache import format_json
from ..course.source_files import list_files
from ..digest import compute_bytes_digest
from .schemas import ReleaseRecord

RECORD_PATH = "gdlab_helpers/shipped/written.json"
BACKUP_DIRECTORY_NAME = "replaced"  # In the course root.
_DIGEST_LENGTH = 16

type FileDigests = set[tuple[str, str]]  # Pairs of a relative path and the file's digest.


def write_record(directory: Path, custom_filenames: list[str]) -> None:
    """Write the `ReleaseRecord` of the finished release in `directory`."""
    record = ReleaseRecord(own=custom_filenames, files=dict(sorted(_hash_directory(directory))))
    (directory / RECORD_PATH).write_text(format_json(record.model_dump()))


def is_custom_file(path: Path, archive_directory: Path) -> bool:
    """Return whether the instructor wrote or edited `path`, a file next to the notebooks.

    Args:
        archive_directory: The directory that contains the zip archive of the last release.
    """
    if not path.is_file():
        return False
    record = ReleaseRecord.load(path.parent / RECORD_PATH)
    if record and path.name in record.custom_filenames:
        return True
    file_digest = _hash_file(path.name, path.read_bytes())
    return file_digest not in _load_released_digests(path.parent, archive_directory)


def find_edited_files(directory: Path, archive_directory: Path, replacement: Path) -> list[Path]:
    """Return the edited files that replacing `directory` by `replacement` would destroy."""
    released_digests = _load_released_digests(directory, archive_directory)
    edited_digests = _hash_directory(directory) - released_digests - _hash_directory(replacement)
    return [directory / name for name, _ in sorted(edited_digests)]


def is_archive_edited(archive_path: Path) -> bool:
    """Return whether a file was changed in, or added to, the release zip at `archive_path`."""
    digests, record = _read_archive(archive_path)
    return record is not None and not digests.issubset(record.file_digests.items())


def move_to_backup(course_root: Path, paths: list[Path]) -> Path:
    """Move `paths` to a new backup directory under `course_root`, and return that directory."""
    parent = course_root / BACKUP_DIRECTORY_NAME
    parent.mkdir(mode=0o700, exist_ok=True)  # An edited notebook may contain solutions.
    backup_directory = Path(mkdtemp(prefix=f"{datetime.now():%Y-%m-%d-}", dir=parent))
    for path in paths:
        destination = backup_directory / path.relative_to(course_root)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, destination)
    return backup_directory


def _load_released_digests(directory: Path, archive_directory: Path) -> FileDigests:
    """Return the digests of the files that the last release wrote to `directory`."""
    if record := ReleaseRecord.load(directory / RECORD_PATH):
        return set(record.file_digests.items())
    # Older releases have no record. Their zip archive contains the same files.
    archives = map(_read_archive, archive_directory.glob("*.zip"))
    return {digest for digests, record in archives if not record for digest in digests}


def _hash_directory(directory: Path) -> FileDigests:
    names = {path.as_posix() for path in list_files(directory)} - {RECORD_PATH}
    return {_hash_file(name, (directory / name).read_bytes()) for name in names}


def _read_archive(archive_path: Path) -> tuple[FileDigests, ReleaseRecord | None]:
    """Return the file digests and the record of a release zip. Both are empty if it is invalid."""
    with suppress(OSError, ValueError, BadZipFile), ZipFile(archive_path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        files = {name.partition("/")[2]: archive.read(name) for name in names}
        record_json = files.pop(RECORD_PATH, None)
        record = None if record_json is None else ReleaseRecord.model_validate_json(record_json)
        return {_hash_file(name, content) for name, content in files.items()}, record
    return set(), None


def _hash_file(name: str, content: bytes) -> tuple[str, str]:
    return name, compute_bytes_digest(content, _DIGEST_LENGTH)
