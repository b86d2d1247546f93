"""A child of the fork server: confines itself, then runs the tasks of one submission."""

import json
import math
import os
import resource
import socket
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

import gdlab_helpers.explorers  # noqa: F401 (a confined child cannot read this directory)
from gdlab_runtime.execution.namespaces import get_shell
from gdlab_runtime.execution.protocol import MB, ResourceLimits
from gdlab_runtime.execution.worker import Worker
from gdlab_runtime.manifest import AssignmentManifest, ManifestJson
from gdlab_runtime.reference_data import ReferenceData

from .confinement import BackendSelection

# A child's total CPU time, as a multiple of `timeout_seconds`. It terminates an orphaned child.
_CPU_LIMIT_FACTOR = 150


def create_worker(manifest_data: ManifestJson, reference_directory: Path) -> Worker:
    """Start IPython, import the modules that the setup cells use, and return a worker."""
    worker = Worker(ReferenceData(reference_directory, AssignmentManifest(manifest_data)))
    get_shell()
    return worker


def run_child(channel: socket.socket, worker: Worker, confinement: BackendSelection) -> NoReturn:
    """Read the settings from `channel`, apply `confinement`, serve tasks, and exit the process."""
    try:
        os.setsid()
        channel.set_inheritable(False)
        stream = channel.makefile("rb")
        settings = json.loads(stream.readline())
        working_directory = Path(settings["working_directory"])
        os.chdir(working_directory)
        os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(working_directory)
        _set_resource_limits(ResourceLimits(**settings["limits"]))
        confinement.apply(working_directory)
        worker.serve(working_directory, stream, channel.sendall)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _set_resource_limits(limits: ResourceLimits) -> None:
    values = {
        resource.RLIMIT_AS: psutil.Process().memory_info().vms + limits.memory_mb * MB,
        resource.RLIMIT_CPU: _CPU_LIMIT_FACTOR * limits.timeout_seconds,
        resource.RLIMIT_FSIZE: limits.output_mb * MB,
        resource.RLIMIT_CORE: 0,
    }
    for resource_id, value in values.items():
        # macOS rejects some limits. The supervisor also monitors CPU time and memory.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource_id, (math.ceil(value), math.ceil(value)))
