"""nbgrader's `groupshared` setting: every member of the course's group can run every command."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def grant_group_access(root: Path, paths: Iterable[Path]) -> Iterator[None]:
    """Give the group of `root` read and write access to `root` and, recursively, to `paths`.

    Only files that the current user owns are changed.
    """
    group_id = root.stat().st_gid
    _grant_group_access(root, group_id)
    # The umask applies to files created inside the block, even if the process is killed.
    previous_umask = os.umask(0o007)
    os.umask(previous_umask & ~stat.S_IRWXG)
    try:
        yield
    finally:
        os.umask(previous_umask)
        # The umask does not affect existing files, or files created with a restrictive mode.
        for path in paths:
            _grant_group_access(path.resolve(), group_id)
            for directory, directory_names, filenames in os.walk(path):
                for name in *directory_names, *filenames:
                    _grant_group_access(Path(directory, name), group_id)


def _grant_group_access(path: Path, group_id: int) -> None:
    with suppress(FileNotFoundError):
        status = path.lstat()
        if status.st_uid != os.geteuid() or stat.S_ISLNK(status.st_mode):
            return
        if status.st_gid != group_id:
            os.chown(path, -1, group_id)
        required_bits = stat.S_IRGRP | stat.S_IWGRP
        if stat.S_ISDIR(status.st_mode):
            required_bits |= stat.S_IXGRP | stat.S_ISGID  # New files inherit the directory's group.
        if status.st_mode & required_bits != required_bits:
            path.chmod(stat.S_IMODE(status.st_mode) | required_bits)
