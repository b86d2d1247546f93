"""The Landlock backend: restricts file access on Linux 5.13 and later."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .path_policy import PathPolicy


class LandlockBackend:
    def __init__(self, policy: PathPolicy) -> None:
        from landlockpy import AccessFS  # Installed only on Linux.

        allowed_paths = {
            subtree
            for path in policy.readable_paths
            for subtree in _find_public_subtrees(path.resolve(), policy.secret_paths)
        }
        read = AccessFS.READ_FILE | AccessFS.EXECUTE
        self._rules = [
            (path, read | AccessFS.READ_DIR if path.is_dir() else read) for path in allowed_paths
        ]
        # The import system lists these directories, even if they contain a secret path.
        self._rules += [(directory, AccessFS.READ_DIR) for directory in policy.import_directories]
        self._rules.append((Path(os.devnull), AccessFS.READ_FILE | AccessFS.WRITE_FILE))

    def apply(self, working_directory: Path) -> None:
        from landlockpy import AccessFS, Ruleset, Scope

        device_creation = AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK
        with Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as ruleset:
            for path, access in self._rules:
                with suppress(FileNotFoundError, PermissionError):
                    ruleset.allow_path(path, access)
            ruleset.allow_path(working_directory, ruleset.handled_fs & ~device_creation)
            ruleset.restrict()


def _find_public_subtrees(path: Path, secret_paths: set[Path]) -> Iterator[Path]:
    """Yield the largest subtrees of `path` without `secret_paths`. Landlock has no deny rules."""
    nested_secrets = {secret for secret in secret_paths if secret.is_relative_to(path)}
    if not nested_secrets:
        yield path
    elif path not in nested_secrets:
        for entry in path.iterdir():
            if not entry.is_symlink():
                yield from _find_public_subtrees(entry, nested_secrets)
