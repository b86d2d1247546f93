"""Start JupyterLab on the loopback interface, and control it with Playwright."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import psutil
from find_browser import find_chromium
from playwright.sync_api import expect, sync_playwright

TIMEOUT_SECONDS = 120  # Only a failing test reaches this timeout.
expect.set_options(timeout=TIMEOUT_SECONDS * 1000)

_LAB_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # With windowing, cells outside the viewport are not in the DOM.
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-gpu",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@dataclass(frozen=True)
class LabServerInfo:
    root: str
    token: str
    pid: int
    log: Path

    def get_url(self, path=""):
        return f"{self.root}{quote(path)}?token={self.token}"


@contextmanager
def start_jupyter_lab(directory, python=sys.executable):
    """Serve `directory` with the JupyterLab of `python`, and yield a `LabServerInfo`."""
    with TemporaryDirectory() as temporary_directory:
        home = Path(temporary_directory)
        for plugin, values in _LAB_SETTINGS.items():
            path = home / f"config/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        token = secrets.token_hex(16)
        environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
        environment |= {
            "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
            "JUPYTER_CONFIG_DIR": str(home / "config"),
            "JUPYTER_DATA_DIR": str(home / "data"),
            "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
            "IPYTHONDIR": str(home / "ipython"),
            "JUPYTER_TOKEN": token,
        }
        command = [
            *(str(python), "-m", "jupyterlab", "--no-browser", "--allow-root"),
            *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]
        log = home / "server.log"
        with log.open("w") as output:
            process = psutil.Popen(
                command,
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            yield LabServerInfo(
                _wait_for_url(process, home / "runtime", log), token, process.pid, log
            )
        finally:
            _kill_process_tree(process)


def _wait_for_url(process, runtime_directory, log):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(StopIteration, ValueError):  # jpserver-*.json is missing or incomplete.
            return json.loads(next(runtime_directory.glob("jpserver-*.json")).read_text())["url"]
        time.sleep(0.05)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")


def _kill_process_tree(process):
    if process.poll() is None:
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


@contextmanager
def open_chromium(width=1024, height=900, scale=1):
    """Yield a Chromium page. `page.errors` lists its console errors and uncaught exceptions."""
    with sync_playwright() as playwright:
        if not (executable := find_chromium(playwright)):
            raise RuntimeError(
                "Chromium is not installed. Run: python tests/support/find_browser.py"
            )
        browser = playwright.chromium.launch(executable_path=executable, args=_CHROMIUM_FLAGS)
        with closing(browser):
            yield _create_page(browser, width, height, scale)


@contextmanager
def open_firefox(executable, width=1024, height=900):
    """Yield a Firefox page.

    Firefox 153 requires Playwright 1.60, because Playwright 1.66 sends an unsupported command.
    """
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(channel="moz-firefox", executable_path=executable)
        with closing(browser):
            yield _create_page(browser, width, height, 1)


def _create_page(browser, width, height, scale):
    page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
    page.set_default_timeout(TIMEOUT_SECONDS * 1000)
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("console", lambda entry: entry.type == "error" and page.errors.append(entry.text))
    return page


def open_notebook(page, server, path):
    """Open the notebook at `path` and wait for its kernel."""
    page.goto(server.get_url(f"lab/tree/{path}") + "&reset")
    page.wait_for_function(
        """path => {
            const panel = window.jupyterapp?.shell.currentWidget;
            return panel?.context?.path === path
                && panel.sessionContext.session?.kernel?.status === "idle";
        }""",
        arg=path,
    )


def run_lab_command(page, name, **arguments):
    """Run a JupyterLab command, such as "notebook:run-all-cells", and wait for it."""
    page.evaluate(
        "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }",
        [name, arguments],
    )


def run_in_kernel(page, code):
    """Run `code` in the open notebook's kernel, outside any cell, and return its output."""
    reply, output = page.evaluate(
        """async code => {
            const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
            const future = kernel.requestExecute({code, store_history: false});
            let output = "";
            future.onIOPub = message => { output += message.content.text ?? ""; };
            return [(await future.done).content, output];
        }""",
        code,
    )
    if reply["status"] != "ok":
        raise RuntimeError(f"{reply.get('ename')}: {reply.get('evalue')}")
    return output
