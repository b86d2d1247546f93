"""The HTTP handlers. Jupyter Server provides tokens, cookies, XSRF checks and JupyterHub login."""

import asyncio
import base64
import getpass
import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler, JupyterHandler
from jupyter_server.extension.application import ExtensionApp
from markupsafe import Markup
from pydantic import ValidationError
from tornado import web
from traitlets import Unicode

from ..course.assignment import Assignment
from ..digest import compute_digest
from ..exceptions import CourseError
from ..reports.markup import render_markdown
from .actions import MarkingAction
from .rubric import RubricItem
from .serialization import JsonObject, from_json
from .service import MarkingService

_STATIC_DIRECTORY = Path(__file__).with_name("static")


@dataclass(frozen=True)
class ActionsRequest:
    actions: list[MarkingAction]


@dataclass(frozen=True)
class RubricEditRequest:
    old: RubricItem | None
    new: RubricItem | None
    confirmed: dict[str, int] | None  # The change counts that the marker confirmed.


@dataclass(frozen=True)
class PreviewRequest:
    comment: str


class MarkingApp(ExtensionApp):
    name = "gdlab_mark"
    extension_url = "/mark/"
    load_other_extensions = False
    static_paths = [str(_STATIC_DIRECTORY)]  # type: ignore[assignment]

    course = Unicode(help="The course directory (default: the server's root).").tag(config=True)
    assignment = Unicode(None, allow_none=True, help="The assignment name.").tag(config=True)
    marker = Unicode(help="The name stored with each grade (default: the login).").tag(config=True)

    service: MarkingService | None = None

    def initialize_handlers(self) -> None:
        self._executor = ThreadPoolExecutor(1)
        routes = {
            "/mark/": PageHandler,
            "/mark/image/([0-9a-f]+)": ImageHandler,
            "/mark/api/overview": OverviewHandler,
            "/mark/api/question/([^/]+)": QuestionHandler,
            "/mark/api/actions": ActionsHandler,
            "/mark/api/rubric/([^/]+)": RubricHandler,
            "/mark/api/preview": PreviewHandler,
        }
        self.handlers += [(path, handler, {"app": self}) for path, handler in routes.items()]

    async def call_service[T](self, operation: Callable[[MarkingService], T]) -> T:
        """Run `operation` in the worker thread, because it may block on the course lock."""

        def run_operation() -> T:
            if self.service is None:
                directory = Path(self.course or self.settings["server_root_dir"]).expanduser()
                self.service = MarkingService(Assignment.open(directory, self.assignment))
            return operation(self.service)

        try:
            return await asyncio.wrap_future(self._executor.submit(run_operation))
        except CourseError as error:
            raise web.HTTPError(409, "%s", str(error)) from error


class _BaseHandler(JupyterHandler):
    auth_resource = "contents"

    def initialize(self, app: MarkingApp) -> None:
        self.app = app


class PageHandler(_BaseHandler):
    content_security_policy = (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    )

    @web.authenticated
    @authorized
    async def get(self) -> None:
        self.set_header("Referrer-Policy", "same-origin")
        self.set_header("Cache-Control", "no-store")
        # Bypass the worker thread if possible, so that the page loads during a regrade.
        service = self.app.service or await self.app.call_service(lambda service: service)
        static_url = f"{self.base_url}static/{self.app.name}"
        # Without preloading, the browser discovers each module only after fetching its importer.
        preloads = Markup().join(
            Markup('<link rel="modulepreload" href="{}/{}">').format(static_url, script.name)
            for script in sorted(_STATIC_DIRECTORY.glob("*.js"))
        )
        page = Markup((_STATIC_DIRECTORY / "page.html").read_text("utf-8")).format(
            static=static_url,
            preloads=preloads,
            xsrf=self.xsrf_token.decode(),
            marker=self.app.marker or os.environ.get("JUPYTERHUB_USER") or getpass.getuser(),
            storage_key=compute_storage_key(service.assignment),
            assignment=service.assignment.name,
        )
        self.finish(page)


class ImageHandler(_BaseHandler):
    # Sandboxed, because an SVG image can contain scripts.
    content_security_policy = "default-src 'none'; style-src 'unsafe-inline'; sandbox"

    @web.authenticated
    @authorized
    def get(self, digest: str) -> None:
        if not self.app.service or not (image := self.app.service.images.get(digest)):
            raise web.HTTPError(404)
        self.set_header("Content-Type", image.mime_type)
        self.set_header("Cache-Control", "private, max-age=86400")
        self.finish(base64.b64decode(image.encoded))


class _ApiHandler(_BaseHandler, APIHandler):
    async def send_result(self, operation: Callable[[MarkingService], JsonObject]) -> None:
        self.set_header("Cache-Control", "no-store")
        self.finish(json.dumps(await self.app.call_service(operation)))

    def parse_body[T](self, request_type: type[T]) -> T:
        try:
            return from_json(request_type, self.get_json_body())
        except ValidationError as error:
            raise web.HTTPError(400, "%s", f"Invalid request body: {error}") from error

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs["exc_info"][1] if "exc_info" in kwargs else None
        if isinstance(error, web.HTTPError) and error.log_message and error.args:
            # Jupyter Server would send the format string without its arguments.
            self.finish(json.dumps({"message": error.log_message % error.args}))
        else:
            super().write_error(status_code, **kwargs)


class OverviewHandler(_ApiHandler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        await self.send_result(MarkingService.get_overview)


class QuestionHandler(_ApiHandler):
    @web.authenticated
    @authorized
    async def get(self, exercise_name: str) -> None:
        show_names = self.get_argument("names", "") == "true"
        await self.send_result(lambda service: service.get_question(exercise_name, show_names))


class ActionsHandler(_ApiHandler):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        actions = self.parse_body(ActionsRequest).actions
        await self.send_result(lambda service: {"rejections": service.apply_actions(actions)})


class RubricHandler(_ApiHandler):
    @web.authenticated
    @authorized
    async def post(self, exercise_name: str) -> None:
        request = self.parse_body(RubricEditRequest)
        arguments = exercise_name, request.old, request.new, request.confirmed
        await self.send_result(lambda service: service.edit_rubric_item(*arguments))


class PreviewHandler(_ApiHandler):
    """Renders a comment as the feedback page does, without waiting for the course lock."""

    @web.authenticated
    @authorized
    def post(self) -> None:
        self.finish(json.dumps({"html": render_markdown(self.parse_body(PreviewRequest).comment)}))


def compute_storage_key(assignment: Assignment) -> str:
    """Return the digest that separates `assignment` from others in browser storage."""
    return compute_digest(str(assignment.course.root.resolve()), assignment.name)
