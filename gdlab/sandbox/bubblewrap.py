"""The bubblewrap backend: restricts file access where Landlock is missing, disabled or too old.

`bwrap` can only start a new program, which would discard the fork server's imports. Each child
therefore starts a shell under `bwrap`, and then joins that shell's namespaces.
"""

import ctypes
import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import BinaryIO

from .path_policy import PathPolicy

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522


class BubblewrapBackend:
    def __init__(self, policy: PathPolicy) -> None:
        executable = shutil.which("bwrap")
        if executable is None:
            raise FileNotFoundError("not installed")
        self._command = [executable, "--unshare-user-try", "--dev-bind", os.devnull, os.devnull]
        self._remount_options = ["--remount-ro", "/"]
        self._libc = ctypes.CDLL(None, use_errno=True)
        for mount_point, source in _compute_mounts(policy).items():
            if source is None:
                self._command += ["--tmpfs", str(mount_point)]
                self._remount_options += ["--remount-ro", str(mount_point)]
            else:
                option = "--dev-bind" if source.is_char_device() else "--ro-bind"
                self._command += [option, str(source), str(mount_point)]

    def apply(self, working_directory: Path) -> None:
        with ExitStack() as cleanup:
            files = list(map(cleanup.enter_context, self._create_namespaces(working_directory)))
            for file in files:
                _check_errno(self._libc.setns(file.fileno(), 0))
        os.chdir(working_directory)
        # `setns` granted capabilities that could undo the mounts. Drop all of them permanently.
        header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
        _check_errno(self._libc.capset(header, (ctypes.c_uint32 * 6)()))
        _check_errno(self._libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))

    def _create_namespaces(self, working_directory: Path) -> list[BinaryIO]:
        """Return the namespace files to join, in order. Each open file keeps its namespace."""
        command = list(self._command)
        for mount_point in {working_directory, working_directory.resolve()}:
            command += ["--bind", str(working_directory), str(mount_point)]
        command += [*self._remount_options, "/bin/sh", "-c", "echo $$; read line"]
        with Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True) as shell:
            assert shell.stdout
            pid_or_error = shell.stdout.readline().strip()
            if not pid_or_error.isdigit():
                raise OSError(pid_or_error or "bwrap exited without output")
            paths = [Path("/proc", pid_or_error, "ns", name) for name in ("user", "mnt")]
            new_paths = [path for path in paths if not path.samefile(f"/proc/self/ns/{path.name}")]
            return [path.open("rb") for path in new_paths]


def _compute_mounts(policy: PathPolicy) -> dict[Path, Path | None]:
    """Map each mount point to its source, parents first. None is a tmpfs that hides a secret."""
    candidates: dict[Path, Path | None] = {}
    for path in policy.readable_paths:
        target = path.resolve()
        for mount_point in path, target:  # /lib is often a symlink to /usr/lib, and both are used.
            candidates[mount_point] = target
            for secret in policy.secret_paths:
                if secret.is_relative_to(target):
                    candidates[mount_point / secret.relative_to(target)] = None
    mounts: dict[Path, Path | None] = {}
    for mount_point, source in sorted(candidates.items()):
        parent_source = next((mounts[path] for path in mount_point.parents if path in mounts), None)
        # A mount is required only if its visibility differs from that of the enclosing mount.
        if (parent_source is None) != (source is None):
            mounts[mount_point] = source
    return mounts


def _check_errno(return_code: int) -> None:
    if return_code != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
