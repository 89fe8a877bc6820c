"""A request's work is bounded, a worker goes on answering under load, and the application can be mounted."""

import asyncio
import base64
import io
import json
import socket
import threading
import warnings
from contextlib import contextmanager

import httpx
import numpy as np
import polars as pl
import pytest
import uvicorn
from PIL import Image
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import Mount
from starlette.testclient import TestClient

from plainnet import LinearRegression, MLPClassifier
from plainnet.serve import backlog, connections, create_app, limits, requests
from plainnet.serve.service import Service
from plainnet.support.errors import PlainnetWarning, warn

QUICK = {"effort": "quick", "epochs": 2, "n_jobs": 1, "random_state": 0}
CLASSES, ROW = 50, {"x": 0.5, "note": "good film", "kind": "a"}
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, x = tmp_path_factory.mktemp("limits"), RNG.normal(size=300)
    table = pl.DataFrame({"x": x, "note": ["good film", "bad day"] * 150, "kind": ["a", "b", "c"] * 100})
    classes = [f"class {row % CLASSES}" for row in range(300)]
    MLPClassifier(column_types={"note": "text"}, **QUICK).fit(table, classes).save(folder / "classes")
    LinearRegression(loss="poisson").fit(table.select("x"), np.exp(x).round()).save(folder / "counts")
    MLPClassifier(**QUICK).fit(RNG.integers(0, 255, (40, 8, 8), np.uint8), [0, 1] * 20).save(
        folder / "photos"
    )
    return folder


def forbid_prediction(monkeypatch):
    monkeypatch.setattr("plainnet.serve.service.prediction_columns", None)  # so that a call is a 500


@pytest.mark.parametrize(
    ("name", "limit", "within", "beyond"),
    [
        ("values", 10 * CLASSES, {"rows": [ROW] * 10}, {"rows": [ROW] * 11}),
        ("values", 10 * CLASSES, {"rows": [ROW] * 250, "top": 1}, {"rows": [ROW] * 250, "top": 2}),
        ("values", 10 * CLASSES, {"rows": [ROW] * 10}, {"rows": [ROW] * 10, "embed": True}),
        ("explained_values", 8, {"rows": [ROW] * 2, "explain": True}, {"rows": [ROW] * 3, "explain": True}),
        ("explained_characters", 20, {"rows": [ROW] * 2, "reasons": 1}, {"rows": [ROW] * 3, "reasons": 1}),
        ("explained_characters", 20, {"rows": [ROW] * 3}, {"rows": [ROW] * 3, "explain": True}),
        ("decided_characters", 20, {"rows": [ROW] * 2, "decide": True}, {"rows": [ROW] * 3, "costs": []}),
    ],
)
def test_a_stated_limit_holds_and_is_checked_before_any_prediction(
    folder, monkeypatch, name, limit, within, beyond
):
    monkeypatch.setitem(limits._LIMITS, name, limit)
    client = TestClient(create_app(folder / "classes"))
    assert client.get("/model").json()["limits"][name] == limit
    assert client.post("/predict", json=within).status_code == 200
    assert (
        TestClient(create_app(folder / "classes", max_rows=50_000)).post("/predict", json=beyond).is_success
    )
    forbid_prediction(monkeypatch)
    refusal = client.post("/predict", json=beyond)
    assert (refusal.status_code, f"the limit is {limit}." in refusal.text) == (422, True)


def test_a_large_model_takes_fewer_rows_but_always_one(folder, monkeypatch):
    monkeypatch.setattr(limits, "_MULTIPLY_ADDS", 1)
    client = TestClient(create_app(folder / "classes"))
    statuses = [
        client.post("/predict", json={"rows": [ROW] * n, "explain": True}).status_code for n in (1, 2)
    ]
    assert (statuses, client.get("/model").json()["limits"]["rows"]) == ([200, 422], 1)


def test_entries_are_counted_outside_strings_before_they_are_parsed(folder, monkeypatch):
    monkeypatch.setattr(requests, "MAX_ENTRIES", 30)
    monkeypatch.setattr(requests, "MAX_ROW_ENTRIES", 10)
    client = TestClient(create_app(folder / "classes", max_rows=10))

    def error(rows):
        return client.post("/predict", json={"rows": rows}).json().get("error", "")

    assert not error([ROW | {"note": '\\", [{' * 50 + "\\"}] * 10)
    assert not error([ROW | {f"other {at}": at for at in range(7)}] * 10)
    assert "more than 10 entries" in error([ROW, ROW | {f"other {at}": at for at in range(8)}])
    assert "more than 10 entries" in error([ROW | {"other": [[[]]] * 4}, ROW])
    assert "more than 30 rows" in error([0] * 31)
    assert "the limit is 1,000,000" in error([ROW | {"x": "1" * 1_000_001}])


def photo(size, kind="PNG", tail=b""):
    Image.new("L", size).save(file := io.BytesIO(), kind)
    return {"image": base64.b64encode(file.getvalue() + tail).decode()}


def test_images_of_any_shape_are_bounded_before_they_are_decoded(folder, monkeypatch):
    client = TestClient(create_app(folder / "photos"))
    for rows in ([photo((1, 65_535))], [photo((1, 1))] * 1_000):
        assert client.post("/predict", json={"rows": rows}).status_code == 200
    monkeypatch.setattr("plainnet.serve.service.decode_files", None)
    monkeypatch.setitem(limits.MAX_PIXELS_BY_KIND, "WebP", 99)
    monkeypatch.setitem(limits.MAX_PIXELS_BY_KIND, "TIFF", 99)
    for rows, message in (
        ([photo((1, 65_536))], "a side of more than 65,535"),
        ([photo((65_536, 1))], "a side of more than 65,535"),
        ([photo((1, 60_000))] * 4, "pixels in all"),
        ([photo((1_000, 1_000))] * 53, "pixels in all"),
        ([photo((10, 10), "WEBP")], "a WebP of more than 99"),
        ([photo((10, 10), "TIFF")], "a TIFF of more than 99"),
        ([photo((10, 10), "JPEG", b"\xff\xda" * 250)], "more than 250 scans"),
    ):
        refusal = client.post("/predict", json={"rows": rows})
        assert (refusal.status_code, message in refusal.text) == (422, True), refusal.text


@pytest.mark.parametrize("options", [{}, {"interval": 0.9}, {"explain": True}, {"decide": True}])
def test_an_overflow_is_an_error_that_names_its_row(folder, options):
    client = TestClient(create_app(folder / "counts"))
    for x in (5_000, 1e308):
        answer = client.post("/predict", json={"rows": [{"x": 1}, {"x": x}, {"x": 0}]} | options)
        assert (answer.status_code, answer.json()["row"], answer.json()["column"]) == (422, 1, "x")


def test_it_works_under_a_prefix_and_behind_middleware(folder):
    async def passing(request, call_next):
        return await call_next(request)

    middleware = [Middleware(BaseHTTPMiddleware, passing), Middleware(GZipMiddleware, minimum_size=1)]
    alone = TestClient(app := create_app(folder / "classes"))
    mounted = TestClient(Starlette(routes=[Mount("/a/b", app)], middleware=middleware))
    for route in ("/", "/health", "/model") * 2:
        assert mounted.get(f"/a/b{route}").content == alone.get(route).content
    for body in ({"rows": [ROW]}, {"rows": [ROW] * 200}):  # the second's answer is sent in pieces
        assert mounted.post("/a/b/predict", json=body).json() == alone.post("/predict", json=body).json()
    assert mounted.get("/a/b/openapi.json").json()["servers"] == [{"url": "/a/b"}]
    assert "servers" not in alone.get("/openapi.json").json()


@contextmanager
def listening(app):
    """Yields a client of the application, on a loopback port and with the command's connections."""
    server = uvicorn.Server(uvicorn.Config(app, http=connections.TimedConnection, ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client, server
        finally:
            server.should_exit = True
            thread.join()


def sending(client, sent):
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60)
    connection.sendall(sent)
    return connection


def posting(body, missing=0):
    return b"POST /predict HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body) + missing, body)


def test_a_connection_is_closed_wherever_its_client_stalls(folder, monkeypatch):
    monkeypatch.setattr(connections, "STALLED_SECONDS", 1.5)
    health = b"GET /health HTTP/1.1\r\n\r\n"
    stalls = (
        b"",
        b"GET /hea",
        posting(b"{", missing=9),
        health + b"\r\n",
        health + b"GET /health HTTP/1.1\r\n",
    )
    with listening(create_app(folder / "classes")) as (client, server):
        unread = sending(client, posting(json.dumps({"rows": [ROW] * 1_000}).encode()))
        for connection in [sending(client, sent) for sent in stalls]:
            with connection:
                connection.makefile("rb").read()  # which would time out if it were kept open
        for _ in range(600):
            if not server.server_state.connections:
                break
            threading.Event().wait(0.1)
        assert not server.server_state.connections
        unread.close()
        with sending(client, b"GET /health HTTP/1.1\r\nLong: " + b"a" * 2**16) as connection:
            assert b"headers are over the limit" in connection.recv(1_000)
        for size, status in ((60_000, b"200"), (66_000, b"400")):  # whole requests, which arrive at once
            with sending(client, b"GET /health HTTP/1.1\r\nLong: " + b"a" * size + b"\r\n\r\n") as connection:
                assert connection.recv(1_000).split()[1] == status


def run_with_client(app, scenario):
    async def run():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
            await asyncio.wait_for(scenario(client), 60)

    asyncio.run(run())


def test_while_a_prediction_runs_health_answers_and_those_that_wait_too_long_get_a_503(folder, monkeypatch):
    app, begun, may_end = create_app(folder / "classes"), threading.Event(), threading.Event()
    answer = Service.answer

    def held_up(*arguments):
        begun.set()
        assert may_end.wait(60)
        return answer(*arguments)

    async def scenario(client):
        body = {"rows": [ROW | {"kind": "new"}], "explain": True}
        slow = asyncio.create_task(client.post("/predict", json=body))
        await asyncio.to_thread(begun.wait)
        assert [(await client.get(route)).status_code for route in ("/health", "/metrics")] == [200, 200]
        refused = await client.post("/predict", json={"rows": [ROW]})
        assert (refused.status_code, refused.headers["retry-after"], slow.done()) == (503, "1", False)
        may_end.set()
        (warning,) = (await slow).json()["warnings"]
        assert "'new'" in warning
        assert (await client.post("/predict", json={"rows": [ROW]})).status_code == 200

    monkeypatch.setattr(Service, "answer", held_up)
    monkeypatch.setattr(backlog, "WAITING_SECONDS", 0.5)
    run_with_client(app, scenario)


def test_a_requests_warnings_and_its_hosts_stay_apart(folder, monkeypatch):
    client, table = TestClient(create_app(folder / "classes")), Service._table

    def beside_the_host(*arguments):
        (thread := threading.Thread(target=warn, args=("The host's own.",))).start()
        thread.join()
        return table(*arguments)

    monkeypatch.setattr(Service, "_table", beside_the_host)
    with warnings.catch_warnings(record=True, action="always", category=PlainnetWarning) as caught:
        (warning,) = client.post("/predict", json={"rows": [ROW | {"kind": "new"}]}).json()["warnings"]
    assert ("'new'" in warning, [str(each.message) for each in caught]) == (True, ["The host's own."])


def test_stalled_uploads_hold_bounded_memory_and_give_it_back(folder, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_HELD_BYTES", 0)  # so there is room for eight of the largest bodies
    monkeypatch.setattr(backlog, "TRANSFER_SECONDS", 1)
    small = json.dumps({"rows": [ROW]}).encode()

    async def stalling():
        yield b" " * 100_000
        await asyncio.Event().wait()

    async def scenario(client):
        sent = [client.post("/predict", content=body) for body in (*(stalling() for _ in range(10)), small)]
        statuses = [answer.status_code for answer in await asyncio.gather(*sent)]
        assert statuses == [408] * 8 + [503] * 2 + [200]
        for _ in range(10):  # each with a large body and a large answer
            body = json.dumps({"rows": [ROW] * 60}).encode().ljust(100_000)
            assert (await client.post("/predict", content=body)).status_code == 200

    run_with_client(create_app(folder / "classes", max_bytes=100_000), scenario)
