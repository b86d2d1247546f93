"""Starts `gdlab mark` on the loopback interface, and opens its page."""

import os
import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from submission_files import BIN


@dataclass(frozen=True)
class MarkingServer:
    url: str  # The page URL, including the authentication token.
    process: subprocess.Popen

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def start_marking_server(assignment, *arguments):
    with TemporaryDirectory() as config_directory:
        # A user configuration that `gdlab mark` must override.
        Path(config_directory, "jupyter_server_config.py").write_text(
            'c.ServerApp.jpserver_extensions = {"jupyter_server_terminals": True}'
        )
        # The runtime directory holds the cookie secret, which must persist across restarts.
        environment = {
            "JUPYTER_CONFIG_DIR": config_directory,
            "JUPYTER_RUNTIME_DIR": str(assignment.course.root / ".run"),
        }
        command = [BIN / "gdlab", "mark", "--no-browser", *arguments]
        with subprocess.Popen(
            command,
            cwd=assignment.course.root,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield MarkingServer(re.search(r"http\S+", process.stdout.readline())[0], process)
            finally:
                process.kill()


def open_page(page, server):
    page.goto(server.url)
    page.wait_for_selector("#answer .version")


def wait_until_stored(page):
    page.wait_for_selector("#status:has-text('All stored')")
