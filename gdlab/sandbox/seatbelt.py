"""The macOS backend: confines a child with a Seatbelt profile, as `sandbox-exec` does.

That command can only start a new program, and an active sandbox cannot be restricted further. Each
child therefore calls `sandbox_init`, which preserves the modules that the fork server imported.
"""

import ctypes
import json
import os
from pathlib import Path

from .path_policy import PathPolicy

_LIBRARY_PATH = "/usr/lib/libSystem.dylib"
_BASE_PROFILE = """(version 1)
(deny default)
(allow process-fork process-exec file-read-metadata file-map-executable)
(allow process-info* signal (target self))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
    (sysctl-name-prefix "kern.os") (sysctl-name "kern.hostname") (sysctl-name "kern.version"))
(allow file-read-data (literal "/"))
(allow file-read* file-write-data (literal "/dev/null"))"""


class SeatbeltBackend:
    def __init__(self, policy: PathPolicy) -> None:
        self._policy = policy
        self._sandbox_init = ctypes.CDLL(_LIBRARY_PATH).sandbox_init

    def apply(self, working_directory: Path) -> None:
        error = ctypes.c_char_p()
        profile = os.fsencode(build_profile(self._policy, working_directory))
        if self._sandbox_init(profile, ctypes.c_uint64(0), ctypes.byref(error)) != 0:
            raise OSError(os.fsdecode(error.value or b"sandbox_init failed"))


def build_profile(policy: PathPolicy, working_directory: Path) -> str:
    """Return the profile. The last matching rule applies, so parent directories come first."""
    rules = {path.resolve(): "allow file-read-data" for path in policy.readable_paths}
    rules |= dict.fromkeys(policy.secret_paths, "deny file-read-data")
    rules[working_directory.resolve()] = "allow file-read-data file-write*"
    lines = [f"({rule} (subpath {_quote_path(path)}))" for path, rule in sorted(rules.items())]
    return "\n".join([_BASE_PROFILE, *lines])


def _quote_path(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
