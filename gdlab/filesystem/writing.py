"""Atomic file writes, and messages for operating system errors."""

import errno
from pathlib import Path


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write `data` to a temporary file, then rename it to `path`.

    The file's permissions are `mode` masked by the umask. Devices and pipes are written directly.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    is_descriptor_link = path.is_symlink() and path.is_relative_to("/dev")  # Such as /dev/stdout.
    if is_descriptor_link or path.is_char_device() or path.is_fifo():
        path.write_bytes(data)
        return
    target_path = path.resolve()
    temporary_path = target_path.with_name(f".{target_path.name}.partial")
    try:
        # A temporary file left by a killed process would keep its old mode.
        temporary_path.unlink(missing_ok=True)
        temporary_path.touch(mode)
        temporary_path.write_bytes(data)
        temporary_path.replace(target_path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def describe_os_error(error: OSError) -> str:
    """Return a message for the instructor with the filename and the cause of `error`."""
    prefix = f"{error.filename}: " if error.filename else ""
    message = f"{prefix}{error.strerror or error}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{message} Free some disk space, then run the command again."
    return message
