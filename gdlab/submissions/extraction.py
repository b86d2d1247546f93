"""Extracts uploads into in-memory files, within limits on size, file count and zip nesting."""

import io
import re
import tarfile
import time
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from ..exceptions import CourseError
from .ignored_files import (
    is_course_notebook,
    is_ignored_file,
    is_in_tool_directory,
    is_notebook_or_archive,
)

# Limits on one submission, after extraction.
MAX_BYTES = 200_000_000
MAX_FILES = 2000
MAX_ZIP_DEPTH = 3
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 200, 700  # Below the limits of common file systems.
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError


class RejectedUploadError(CourseError):
    """An archive or a file cannot be collected. The message gives the reason."""


@dataclass(frozen=True)
class LazyFileEntry:
    """A file in a zip or on disk, whose content `read` loads on demand."""

    name: str
    size: int
    mtime: float
    read: Callable[[], bytes]


@dataclass(frozen=True)
class SubmittedFile:
    data: bytes
    mtime: float = field(compare=False)  # Preserved for the instructor; grading ignores it.


type Files = dict[str, SubmittedFile]  # By path relative to the submission directory.


@dataclass
class ExtractionResult:
    files: Files = field(default_factory=dict)
    rejected: dict[str, str] = field(default_factory=dict)  # The reason, by entry name.


@dataclass
class _ExtractionQuota:
    """The bytes and files that one submission has used."""

    byte_count: int = 0
    file_count: int = 0

    def reserve(self, entries: list[LazyFileEntry]) -> None:
        """Count `entries`, or raise `RejectedUploadError` if they would exceed a limit."""
        byte_count = self.byte_count + sum(entry.size for entry in entries)
        file_count = self.file_count + len(entries)
        if byte_count > MAX_BYTES:
            raise RejectedUploadError(
                f"the submission would exceed the limit of {MAX_BYTES // 10**6} MB"
            )
        if file_count > MAX_FILES:
            raise RejectedUploadError(f"the submission would exceed the limit of {MAX_FILES} files")
        self.byte_count, self.file_count = byte_count, file_count


def list_zip_entries(stream: IO[bytes]) -> list[LazyFileEntry]:
    """Return the files in the zip `stream`, except ignored files.

    Raises:
        RejectedUploadError: The zip is corrupt, or an entry's path is absolute or contains `..`.
    """
    try:
        archive = zipfile.ZipFile(stream)
    except _ZIP_ERRORS as error:
        raise RejectedUploadError(f"it is not a complete zip file ({error})") from None
    entries = []
    for info in archive.infolist():
        name = _decode_member_name(info)
        if name.startswith("/") or re.match(r"[A-Za-z]:/", name) or ".." in name.split("/"):
            raise RejectedUploadError(f"its entry {name!r} points outside the target directory")
        if not name.endswith("/"):
            mtime = time.mktime((*info.date_time, 0, 0, -1))
            entries.append(
                LazyFileEntry(name, info.file_size, mtime, partial(_read_member, archive, info))
            )
    return _drop_ignored_entries(entries)


def list_disk_entries(path: Path) -> list[LazyFileEntry]:
    """Return the file `path`, or the files under it, except ignored files and symlinks."""
    if path.is_symlink():
        return []
    base, paths = (path, sorted(path.rglob("*"))) if path.is_dir() else (path.parent, [path])
    entries = []
    for file_path in paths:
        if file_path.is_file() and not file_path.is_symlink():
            name, stat = file_path.relative_to(base).as_posix(), file_path.stat()
            entries.append(LazyFileEntry(name, stat.st_size, stat.st_mtime, file_path.read_bytes))
    return _drop_ignored_entries(entries)


def list_symlinks(directory: Path) -> list[str]:
    """Return the relative paths of the symlinks under `directory`, except ignored names."""
    symlinks = filter(Path.is_symlink, sorted(directory.rglob("*")))
    names = (path.relative_to(directory).as_posix() for path in symlinks)
    return [name for name in names if not (is_ignored_file(name) or is_ignored_file(f"{name}/"))]


def extract_path(path: Path) -> ExtractionResult:
    """Apply `extract_entries` to the file `path`, or to the files under it."""
    return extract_entries(list_disk_entries(path))


def extract_entries(entries: Iterable[LazyFileEntry]) -> ExtractionResult:
    """Read the `entries` of one submission, and extract the zips among them recursively.

    A zip that can be read but not extracted is listed in both `files` and `rejected`.
    """
    quota = _ExtractionQuota()
    files: list[tuple[str, SubmittedFile]] = []
    rejected = {}
    # Notebooks and archives first, so that other files cannot use up their quota.
    for entry in sorted(
        entries, key=lambda item: (not is_notebook_or_archive(item.name), item.name)
    ):
        file = None
        try:
            quota.reserve([entry])
            file = SubmittedFile(entry.read(), entry.mtime)
            files += _extract_file(entry.name, file, quota, depth=1)
        except RejectedUploadError as error:
            rejected[entry.name] = str(error)
            if file:
                files.append((entry.name, file))
    return ExtractionResult(_normalize_paths(files), rejected)


def can_contain_notebooks(path: Path) -> bool:
    """Return False only if the unextracted archive `path` is a tar file without notebooks."""
    try:
        with tarfile.open(path) as archive:
            return any(
                ".ipynb" in member.name.lower() or member.offset_data + member.size > MAX_BYTES
                for member in archive
            )
    except tarfile.TarError, EOFError, OSError, zlib.error:
        return True


def make_unique_name(name: str, used_names: set[str]) -> str:
    """Return `name`, with a numeric suffix if it is in `used_names`.

    `used_names` must be case-folded, because some file systems are case-insensitive.
    """
    path, number = PurePosixPath(name), 1
    while name.casefold() in used_names:
        number += 1
        name = str(path.with_stem(f"{path.stem} ({number})"))
    return name


def sanitize_filename(name: str) -> str:
    """Replace the characters that a file system may reject, and truncate `name`."""
    name = re.sub(r'[\x00-\x1f<>:"|?*\ud800-\udfff]|^\.+$', "_", name)
    return name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")


def _drop_ignored_entries(entries: list[LazyFileEntry]) -> list[LazyFileEntry]:
    names = {entry.name for entry in entries}
    return [entry for entry in entries if not is_ignored_file(entry.name, names)]


def _extract_file(
    name: str, file: SubmittedFile, quota: _ExtractionQuota, depth: int
) -> list[tuple[str, SubmittedFile]]:
    """Return the named members of `file` if it is a zip, and otherwise `file` itself."""
    if is_in_tool_directory(name) and not is_course_notebook(file.data):
        return []
    if not name.lower().endswith(".zip"):
        return [(_restore_notebook_extension(name, file.data), file)]
    if depth > MAX_ZIP_DEPTH:
        raise RejectedUploadError(f"its zips are nested more than {MAX_ZIP_DEPTH} deep")
    entries = list_zip_entries(io.BytesIO(file.data))
    if not entries:
        raise RejectedUploadError("it is an empty zip")
    quota.reserve(entries)
    # The zip's own name must not make its members hidden or ignored.
    directory = re.sub(r"(^|/)\.+(?=[^/]*$)", r"\1", name)[:-4] or "zip"
    if is_in_tool_directory(f"{directory}/"):
        directory += "-zip"
    members = []
    for entry in entries:
        member = SubmittedFile(entry.read(), entry.mtime)
        members += _extract_file(f"{directory}/{entry.name}", member, quota, depth + 1)
    return members


def _restore_notebook_extension(name: str, data: bytes) -> str:
    """Undo a browser's renaming of a notebook, as in `lab.ipynb.json` or `lab.ipynb (1).txt`."""
    path = PurePosixPath(name)
    if path.name.lower().startswith(".ipynb"):
        path = path.with_name(f"unnamed{path.name}")
        name = str(path)
    if path.suffix.lower() == ".ipynb":
        return name[:-6] + ".ipynb"
    may_be_renamed = ".ipynb" in path.name.lower() or path.suffix.lower() in ("", ".json", ".txt")
    if may_be_renamed and b"{" in data[:20] and b'"cells"' in data and b'"nbformat"' in data:
        return str(path.with_name(re.split(r"(?i)\.ipynb", path.stem)[0] + ".ipynb"))
    return name


def _normalize_paths(named_files: list[tuple[str, SubmittedFile]]) -> Files:
    """Give `named_files` unique, portable paths, without their common parent directories."""
    # Sorted, because zip tools write entries in different orders.
    named_files = sorted(named_files, key=lambda pair: (pair[0], pair[1].data))
    paths = [
        list(map(sanitize_filename, PurePosixPath(name).parts)) or ["_"] for name, _ in named_files
    ]
    while paths and all(len(path) > 1 and path[0] == paths[0][0] for path in paths):
        paths = [path[1:] for path in paths]
    paths = [
        path if len("/".join(path).encode()) < _MAX_PATH_BYTES else path[-1:] for path in paths
    ]
    used_names = {"/".join(path[:end]).casefold() for path in paths for end in range(1, len(path))}
    files = {}
    for path, (_, file) in zip(paths, named_files):
        name = make_unique_name("/".join(path), used_names)
        used_names.add(name.casefold())
        files[name] = file
    return files


def _decode_member_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _UTF8_FLAG:
        with suppress(
            UnicodeError
        ):  # macOS and older Moodle versions write UTF-8 without the flag.
            name = name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name.replace("\\", "/"))


def _read_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    if info.flag_bits & _ENCRYPTED_FLAG:
        raise RejectedUploadError("it is password-protected")
    # Only with these two methods does zipfile stop at the size that the entry declares.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise RejectedUploadError("it uses a compression method other than deflate")
    try:
        with archive.open(info) as stream:
            return stream.read(info.file_size)
    except _ZIP_ERRORS as error:
        raise RejectedUploadError(f"it is corrupt ({error})") from None
