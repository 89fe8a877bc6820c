"""The routes and the metrics."""

import base64
import hashlib
import logging
import os
import re
import time
import traceback
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any, Protocol
from urllib.parse import quote

import msgspec
import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from plainnet.serve.access import Access
from plainnet.serve.backlog import Backlog
from plainnet.serve.page import page_html
from plainnet.serve.requests import Answer, RequestError
from plainnet.support.wording import called_from

SHARED_METRICS = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
_ERROR_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}

Handler = Callable[[Request], Awaitable[Response]]


class Answering(Protocol):
    """A model behind its one route: a model of rows, or a forecaster."""

    route: str
    max_bytes: int

    def is_quick(self, body: bytes) -> bool:
        """Whether answering this takes only about a millisecond."""

    def answer(self, body: bytes, is_image: bool = False) -> Answer:
        """The reply to a request's body, or a `RequestError`."""


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


class Application:
    def __init__(
        self, service: Answering, form: Answering, about: dict[str, Any], api: dict[str, Any], access: Access
    ) -> None:
        """`form` answers the page. `about` is what `/model` answers, and `api` the OpenAPI schema."""
        self._api, self._access = api, access
        self._backlog = Backlog(service.max_bytes)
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
                self._route(service.route, partial(self._predict, service), "POST"),
                self._route(form.route, partial(self._predict, form), "POST"),
                self._route("/health", _constant(partial(_json, {"status": "ok"})), guarded=False),
                self._route("/", _constant(_page), guarded=False),  # it holds nothing of the model
                self._route("/model", _constant(partial(_json, about))),
                self._route("/openapi.json", self._schema),
                self._route("/metrics", self._metrics),
            ],
            exception_handlers={HTTPException: self._no_route},
        )

    def _route(self, path: str, handler: Handler, method: str = "GET", guarded: bool = True) -> Route:
        seconds, counter = self._seconds.labels(path), cache(partial(self._requests.labels, path))

        async def endpoint(request: Request) -> Response:
            start = time.perf_counter()
            try:
                self._access.check_host(request)
                if guarded:
                    self._access.check_token(request)
                response = await handler(request)
            except RequestError as error:
                where = {"row": error.row, "column": error.column}
                content = {"error": str(error)} | {
                    key: each for key, each in where.items() if each is not None
                }
                response = _json(content, error.status, _ERROR_HEADERS.get(error.status))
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

    async def _predict(self, service: Answering, request: Request) -> Response:
        is_image = request.headers.get("content-type", "").startswith("image/")
        async with self._backlog.body_of(request) as received:
            body = received.removeprefix(b"\xef\xbb\xbf")
            work = partial(self._answer, service, body, is_image)
            answer = await self._backlog.in_turn(work, service.is_quick(body))
        response = self._backlog.response(answer.json)
        self._rows.inc(answer.rows)
        return response

    def _answer(self, service: Answering, body: bytes, is_image: bool) -> Answer:
        with called_from(command_line=False):  # a client has no flags, however the server was started
            return service.answer(body, is_image)

    async def _schema(self, request: Request) -> Response:
        """Under a prefix, it says so, or a client made from it would miss every route."""
        prefix = quote(request.scope.get("root_path", ""))
        return _json(self._api | {"servers": [{"url": prefix}]} if prefix else self._api)

    async def _metrics(self, request: Request) -> Response:
        registry = self._registry
        if SHARED_METRICS in os.environ:  # the sum over all the workers
            MultiProcessCollector(registry := prometheus.CollectorRegistry())
        return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST)


def _constant(make: Callable[[], Response]) -> Handler:
    """Each request gets a response of its own, since middleware may change its headers in place."""

    async def handler(_: Request) -> Response:
        return make()

    return handler


def _page() -> Response:
    """Its policy lets only its own script run, and lets that reach only this server."""
    html = page_html()
    (script,) = re.findall("<script>(.*)</script>", html, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; form-action 'none'; frame-ancestors 'none'"
    )
    return HTMLResponse(
        html, headers={"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
    )
