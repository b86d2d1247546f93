"""The paths that a confined child may read. Every backend enforces the same policy."""

import os
import site
import sys
import sysconfig
from pathlib import Path

_SYSTEM_PATHS = [
    *(f"{base}/{name}" for base in ("", "/usr", "/usr/local") for name in ("bin", "lib", "lib64")),
    *(f"/usr/share/{name}" for name in ("fonts", "locale", "zoneinfo")),
    *(f"/etc/{name}" for name in ("alternatives", "fonts", "ld.so.cache", "localtime")),
    *("/dev/urandom", "/dev/zero", "/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"),
    # macOS
    *("/System/Library", "/System/Volumes/Preboot/Cryptexes", "/Library/Fonts"),
    *("/private/var/select", "/opt/homebrew/Cellar", "/usr/local/Cellar"),
]


class PathPolicy:
    """Allows Python, its packages, system libraries and `public_paths`, and denies `secret_paths`.

    If a public and a secret directory are nested, the inner one takes precedence.
    """

    def __init__(self, public_paths: list[Path], secret_paths: list[Path]) -> None:
        site_paths = [Path(name) for name in (*site.getsitepackages(), site.getusersitepackages())]
        prefixes = {Path(sys.prefix), Path(sys.base_prefix), Path("/usr"), Path("/usr/local")}
        python_paths = [path / name for path in prefixes for name in ("bin", "lib", "pyvenv.cfg")]
        python_paths.append(Path(sysconfig.get_path("stdlib")))
        # Every installation of gdlab contains the solutions, not only the one that is running.
        denied_paths = [*secret_paths, *(path / "gdlab" for path in site_paths)]
        for prefix in prefixes:
            denied_paths += prefix.glob("lib*/python*/*-packages/gdlab")
        self.secret_paths = {path.resolve() for path in denied_paths if os.path.exists(path)}
        self.import_directories = list(filter(os.path.isdir, [*site_paths, *public_paths]))
        self.readable_paths = [
            path
            for path in (*map(Path, _SYSTEM_PATHS), *python_paths, *self.import_directories)
            if os.path.exists(path) and path.resolve() not in self.secret_paths
        ]
