"""Starts a Jupyter Server that serves only the marking page: no kernels, terminals or files."""

import logging
from collections.abc import Callable
from tempfile import TemporaryDirectory

from jupyter_server.serverapp import ServerApp
from traitlets.config import Config

from ..exceptions import CourseError
from .server import MarkingApp, compute_storage_key
from .service import MarkingService

_PORTS = range(20_000, 30_000)


class _AuthOnlyServer(ServerApp):
    default_services = ("auth",)  # type: ignore[assignment]


def serve_marking_page(
    service: MarkingService,
    port: int | None,
    marker: str,
    open_browser: bool,
    on_ready: Callable[[str], None],
) -> None:
    """Serve the marking page until the process is interrupted.

    Args:
        port: The TCP port, or None for a default that is derived from the assignment.
        marker: The name stored with each grade. If empty, the login name.
        on_ready: Called with the page's URL, including the token, when the server has started.
    """
    # Browser storage, which holds unsent actions, is per origin, so the port must be stable.
    default_port = _PORTS[int(compute_storage_key(service.assignment), 16) % len(_PORTS)]
    with TemporaryDirectory() as empty_directory:
        server = _AuthOnlyServer.instance(config=Config(MarkingApp={"marker": marker}))
        # Passed as command-line arguments, which override the user's Jupyter configuration.
        settings = {
            "jpserver_extensions": f"{__package__}=True",  # Excludes others, such as terminals.
            "ip": "127.0.0.1",
            "port": default_port if port is None else port,
            "port_retries": 50 if port is None else 0,
            "root_dir": empty_directory,
            "default_url": MarkingApp.extension_url,
            "open_browser": open_browser,
            "allow_root": True,
            "answer_yes": True,
            "log_level": logging.ERROR,
        }
        arguments = [f"--ServerApp.{name}={value}" for name, value in settings.items()]
        server.initialize(arguments, find_extensions=False)
        if not server.identity_provider.auth_enabled:
            raise CourseError(
                "The Jupyter configuration disables both token and password, which exposes the "
                "grades to all users of this machine. Set JUPYTER_CONFIG_DIR to an empty directory."
            )
        server.extension_manager.extension_points[MarkingApp.name].app.service = service
        token = server.identity_provider.token
        url = f"{server.connection_url}mark/{f'?token={token}' if token else ''}"
        # Suppress Jupyter's own message with the URL, which it logs at level CRITICAL.
        server.log.addFilter(lambda record: record.levelno < logging.CRITICAL)
        server.io_loop.add_callback(on_ready, url)
        server.start()
