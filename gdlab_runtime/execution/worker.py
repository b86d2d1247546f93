"""Executes a student's notebook in a separate process, for the grader or for `hand_in`.

The worker writes a line with its process id when it is ready, then one line of JSON for each step.
"""

import builtins
import importlib
import json
import os
import pickle
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import Any

from ..context import RuntimeContext, use_context
from ..reference_data import ReferenceData
from .namespaces import Namespace, PlainNamespace, ShellNamespace, run_setup, run_steps
from .protocol import WorkerTask

WORKER_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    "VECLIB_MAXIMUM_THREADS": "1",
    "MPLBACKEND": "Agg",
    "NBGRADER_EXECUTION": "autograde",
    "PIP_NO_INDEX": "1",  # Otherwise `%pip install` retries the network until the timeout.
    "PYTHONBREAKPOINT": "0",
    "PYTHONHASHSEED": "0",
    "PYTHON_THREAD_INHERIT_CONTEXT": "1",  # A thread that an answer starts gets the context.
}
_SITE_PACKAGES = sysconfig.get_path("purelib")


class Worker:
    """Executes tasks. The constructor imports all that the notebooks' set-up cells import."""

    def __init__(self, reference_data: ReferenceData) -> None:
        self._context = RuntimeContext(reference_data, explorers_enabled=False)
        builtins.input = lambda prompt="": ""
        with use_context(self._context):
            for notebook in reference_data.manifest.notebooks.values():
                run_setup(notebook.setup_source, {})

    def serve(self, root: Path, tasks: BufferedReader, send: Callable[[bytes], object]) -> None:
        """Execute the pickled `tasks` on the submission under `root`, and `send` the reports."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        # These are bound now, because a student's code can replace a module's attributes.
        pid, getpid, dumps = os.getpid(), os.getpid, json.dumps
        send(f"{pid}\n".encode())
        while tasks.peek(1):
            for report in self._run_task(pickle.load(tasks), root):
                if getpid() != pid:
                    os._exit(0)  # The student's code forked, and this is the child process.
                send(f"{dumps(report)}\n".encode())

    def _run_task(self, task: WorkerTask, root: Path) -> Iterator[dict[str, Any]]:
        directory = Path(task.directory)
        namespace: Namespace = ShellNamespace() if task.is_full_run else PlainNamespace(directory)
        subdirectories = sorted(Path(parent) for parent, _, files in os.walk(root) if files)
        directories = list(dict.fromkeys([directory, *subdirectories]))
        with (
            use_context(replace(self._context, notebook_directories=tuple(directories))),
            _enable_submission_imports(root, directories) as missing_modules,
            chdir(directory),
        ):
            run_setup(task.setup_source, namespace.names)
            for report in run_steps(task, namespace):
                yield vars(report) | {"missing_modules": missing_modules}
                missing_modules.clear()


class _MissingModuleRecorder:
    """The last finder in `sys.meta_path`. It records the student's imports that all others miss."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self.module_names: list[str] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("importlib"):
            frame = frame.f_back
        importer = frame.f_globals
        if importer.get("__name__") == "__main__" or _is_module_under(self._root, importer):
            self.module_names.append(name)


@contextmanager
def _enable_submission_imports(root: Path, directories: list[Path]) -> Iterator[list[str]]:
    """Make `directories` importable in the block, and yield the names of failed imports.

    Modules under `root` are unloaded afterwards.
    """
    original_path, recorder = list(sys.path), _MissingModuleRecorder(root)
    # A kernel inserts the notebook's directory at this index.
    index = sys.path.index(_SITE_PACKAGES) if _SITE_PACKAGES in sys.path else len(sys.path)
    sys.path.insert(index, str(directories[0]))
    # An upload can move a student's modules to other directories.
    sys.path += [str(path) for path in directories[1:] if not (path / "__init__.py").exists()]
    sys.meta_path.append(recorder)
    importlib.invalidate_caches()  # The sandbox may now deny a directory whose listing is cached.
    preloaded_names = set(sys.modules)
    try:
        yield recorder.module_names
    finally:
        sys.meta_path.remove(recorder)
        sys.path[:] = original_path
        for name in sys.modules.keys() - preloaded_names:
            if _is_module_under(str(root), getattr(sys.modules[name], "__dict__", {})):
                del sys.modules[name]


def _is_module_under(root: str, module_globals: dict[str, Any]) -> bool:
    filename = module_globals.get("__file__")
    return isinstance(filename, str) and os.path.abspath(filename).startswith(root)


def main() -> None:
    """Serve tasks on standard input and output. A student's code gets /dev/null for both."""
    tasks, reports = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    worker = Worker(ReferenceData(Path(sys.argv[2])))

    def send_report(data: bytes) -> None:
        reports.write(data)
        reports.flush()

    worker.serve(Path.cwd(), tasks, send_report)
    os._exit(0)
