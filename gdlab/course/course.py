"""A course directory: its nbgrader settings, the paths that its assignments share, and its lock."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Self

from filelock import BaseFileLock, FileLock, Timeout
from nbgrader.apps.baseapp import NbGrader
from nbgrader.coursedir import CourseDirectory
from traitlets.config import Application

from ..exceptions import CourseError
from ..filesystem.permissions import grant_group_access
from ..filesystem.writing import describe_os_error
from .discovery import MAIN_ASSIGNMENT, list_assignment_names
from .settings import Limits

_logger = logging.getLogger("gdlab")

_LOCK_FILENAME = ".gdlab.lock"
_LOCK_POLL_SECONDS = 0.01
_OTHER_SHARED_PATHS = (
    *("nbgrader_config.py", "nbgrader_config.json", "gradebook.db", _LOCK_FILENAME),
    *("drop", "replaced", "report", "solutions"),
)


class Course:
    """The state that all assignments of one course directory share."""

    def __init__(self, coursedir: CourseDirectory) -> None:
        self.coursedir = coursedir
        self.config = coursedir.config
        self.root = Path(coursedir.root)
        self.source_directory = self.root / coursedir.source_directory
        self.release_directory = self.root / coursedir.release_directory
        self.submitted_directory = self.root / coursedir.submitted_directory
        self.autograded_directory = self.root / coursedir.autograded_directory
        self.feedback_directory = self.root / coursedir.feedback_directory
        self.answer_key_directory = self.root / "answer_key"
        self.log_path = self.root / "grading.log"
        self.assignment_names = list_assignment_names(self.source_directory) or [MAIN_ASSIGNMENT]
        self.limits = Limits(config=self.config)
        self.private_mode = 0o660 if coursedir.groupshared else 0o600  # For files with secrets.

    @classmethod
    def open(cls, directory: Path) -> Self:
        """Open the course in `directory`, with the settings that nbgrader would load there."""
        if not (directory / "nbgrader_config.py").is_file():
            raise CourseError(
                f"{directory.resolve()} is not a course directory: it has no nbgrader_config.py. "
                "Change to one, or create one with `gdlab init DIR`."
            )
        with chdir(directory):
            app = NbGrader(raise_config_file_errors=True, log_level=logging.ERROR)
            try:
                app.load_config_file(suppress_errors=False)
                if os.path.expandvars(os.getcwd()) != os.getcwd():
                    # nbgrader expanded a `$NAME` in the path, and so did not find the file.
                    Application.load_config_file(app, "nbgrader_config.py", path="")
                return cls(CourseDirectory(config=app.config))
            except Exception as error:
                raise CourseError(f"nbgrader_config.py cannot be loaded: {error!r}") from error

    def load_secret_seed(self) -> int:
        """Return the seed of the hidden inputs. It is generated on first use."""
        path = self.answer_key_directory / "seed"
        if not self.answer_key_directory.is_dir():
            raise CourseError(f"{self.answer_key_directory} is missing.")
        with self.lock():
            if not path.exists() or not path.stat().st_size:
                path.touch(self.private_mode)
                path.write_text(f"{secrets.randbits(128)}\n")
        try:
            return int(path.read_text())
        except ValueError:
            raise CourseError(
                f"{path} must contain one integer. Delete it to regenerate it."
            ) from None

    def open_log(self) -> IO[str]:
        """Open grading.log for appending. It is private, since it quotes hidden inputs."""
        self.log_path.touch(self.private_mode)
        return self.log_path.open("a", buffering=1, encoding="utf-8", errors="replace")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the course's lock, which every change to the course requires.

        The lock is reentrant within a thread, and the operating system releases it if the process
        is killed. On exit from the outermost block, files are shared with the course's group, and
        an `OSError` becomes a `CourseError`.
        """
        file_lock = FileLock(
            self.root.resolve() / _LOCK_FILENAME,
            mode=0o660,
            poll_interval=_LOCK_POLL_SECONDS,
            is_singleton=True,  # All `Course` objects of one directory share the lock.
            fallback_to_soft=False,  # The kernel does not release a soft lock.
        )
        if file_lock.is_locked:
            yield
            return
        try:
            with self._acquire_lock(file_lock), self._grant_group_access():
                yield
        except OSError as error:
            raise CourseError(describe_os_error(error)) from error

    def _acquire_lock(self, file_lock: BaseFileLock) -> AbstractContextManager[object]:
        try:
            return file_lock.acquire(blocking=False)
        except Timeout:
            _logger.warning("Waiting for another gdlab command to finish here...")
        except OSError as error:
            if error.filename:  # `open` failed, not `flock`.
                raise
            raise CourseError(
                f"The file system of {self.root} cannot lock files ({error.strerror}), so two "
                "commands could corrupt the gradebook. Move the course to a local disk."
            ) from error
        return file_lock.acquire()

    def _grant_group_access(self) -> AbstractContextManager[object]:
        if not self.coursedir.groupshared:
            return nullcontext()
        paths = [
            self.source_directory,
            self.release_directory,
            self.answer_key_directory,
            self.submitted_directory,
            self.autograded_directory,
            self.feedback_directory,
            self.log_path,
            *(self.root / name for name in _OTHER_SHARED_PATHS),
            *self.root.glob(".gdlab-released*"),
        ]
        return grant_group_access(self.root, paths)
