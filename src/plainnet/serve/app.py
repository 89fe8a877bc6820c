"""The routes, the token and the metrics."""

import base64
import hashlib
import hmac
import logging
import os
import re
import time
import traceback
from collections.abc import Awaitable, Callable
from functools import cache, partial
from importlib.resources import files
from typing import Any, Protocol

import msgspec
import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from plainnet.serve.requests import RequestError
from plainnet.support.wording import called_from

SHARED_METRICS = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)

Handler = Callable[[Request], Awaitable[Response]]


class Answering(Protocol):
    """A model behind its one route: a model of rows, or a forecaster."""

    route: str
    max_bytes: int

    def answer(self, body: bytes, is_image: bool = False) -> dict[str, Any]:
        """The reply to a request's body, with a list of "predictions". Or a `RequestError`."""


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


class Application:
    """A prediction takes less time than handing it to a thread would, so each worker does one at a time."""

    def __init__(
        self, service: Answering, about: dict[str, Any], api: dict[str, Any], token: str | None
    ) -> None:
        """`about` is what `/model` answers, and `api` the OpenAPI schema."""
        self._service, self._token = service, token.encode(errors="surrogateescape") if token else None
        self._registry = registry = prometheus.CollectorRegistry()
        self._requests = prometheus.Counter(
            "plainnet_requests", "Requests.", ["route", "status"], registry=registry
        )
        self._rows = prometheus.Counter("plainnet_rows", "Rows predicted.", registry=registry)
        self._seconds = prometheus.Histogram(
            "plainnet_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=registry
        )
        self.asgi = Starlette(
            routes=[
                self._route(service.route, self._predict, "POST"),
                self._route("/health", _constant(_json({"status": "ok"})), guarded=False),
                self._route("/", _constant(_page()), guarded=False),  # it holds nothing of the model
                self._route("/model", _constant(_json(about))),
                self._route("/openapi.json", _constant(_json(api))),
                self._route("/metrics", self._metrics),
            ],
            exception_handlers={HTTPException: self._no_route},
        )

    def _route(self, path: str, handler: Handler, method: str = "GET", guarded: bool = True) -> Route:
        seconds, counter = self._seconds.labels(path), cache(partial(self._requests.labels, path))

        async def endpoint(request: Request) -> Response:
            start = time.perf_counter()
            try:
                if guarded and self._token:
                    self._check_token(request, self._token)
                response = await handler(request)
            except RequestError as error:
                where = {"row": error.row, "column": error.column}
                content = {"error": str(error)} | {
                    key: each for key, each in where.items() if each is not None
                }
                response = _json(
                    content, error.status, {"WWW-Authenticate": "Bearer"} if error.status == 401 else None
                )
            except Exception as error:  # its message may quote a row, so only where it arose is logged
                places = "".join(traceback.format_tb(error.__traceback__))
                logging.getLogger("uvicorn.error").error("%s in %s\n%s", type(error).__name__, path, places)
                response = _json({"error": "The server failed on this request."}, 500)
            seconds.observe(time.perf_counter() - start)
            counter(response.status_code).inc()
            return response

        return Route(path, endpoint, methods=[method])

    async def _no_route(self, request: Request, error: Any) -> Response:
        self._requests.labels("other", error.status_code).inc()
        return _json({"error": f"{error.detail}."}, error.status_code, error.headers)

    @staticmethod
    def _check_token(request: Request, token: bytes) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode("latin-1"), token):
            raise RequestError(401, "Send the server's token, as Authorization: Bearer TOKEN.")

    def _check_size(self, size: int) -> None:
        if size > self._service.max_bytes:
            raise RequestError(413, f"The body is over the limit of {self._service.max_bytes:,} bytes.")

    async def _predict(self, request: Request) -> Response:
        body = bytearray()
        if (stated := request.headers.get("content-length", "")).isdecimal():
            self._check_size(int(stated[:20]))
        try:
            async for chunk in request.stream():
                body += chunk
                self._check_size(len(body))
        except ClientDisconnect:
            raise RequestError(400, "The body was cut short.") from None
        is_image = request.headers.get("content-type", "").startswith("image/")
        with called_from(command_line=False):  # a client has no flags, however the server was started
            answer = self._service.answer(bytes(body).removeprefix(b"\xef\xbb\xbf"), is_image)
        self._rows.inc(len(answer["predictions"]))
        return _json(answer)

    async def _metrics(self, request: Request) -> Response:
        registry = self._registry
        if SHARED_METRICS in os.environ:  # the sum over all the workers
            MultiProcessCollector(registry := prometheus.CollectorRegistry())
        return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST)


def _constant(response: Response) -> Handler:
    async def handler(_: Request) -> Response:
        return response

    return handler


def _page() -> Response:
    """Its policy lets only its own script run, and lets that reach only this server."""
    html = (files("plainnet.serve") / "page.html").read_text(encoding="utf-8")
    (script,) = re.findall("<script>(.*)</script>", html, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; form-action 'none'; frame-ancestors 'none'"
    )
    return HTMLResponse(
        html, headers={"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
    )
