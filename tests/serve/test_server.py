"""The server, on this machine's loopback, as its clients meet it."""

import base64
import io
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil
import pytest
from command_line import plainnet  # noqa: F401
from PIL import Image
from tiny_encoders import photo_folder, tiny

from plainnet import MLPClassifier, MLPRegressor, Predictor, load
from plainnet.prediction import predictor

SCRIPT = "<img src=x onerror=alert(1)>"
RNG, ROWS = np.random.default_rng(0), 400
X = pl.DataFrame(
    {
        "area": RNG.uniform(30, 200, ROWS),
        "rent": [f"€{each},50" for each in RNG.integers(5, 30, ROWS)],
        SCRIPT: RNG.choice(["north", SCRIPT], ROWS),
        "sold": [f"{13 + each}/03/2024" for each in RNG.integers(15, size=ROWS)],
    }
)
ROW, TOKEN = X.row(0, named=True), "a-token-for-this-test"
GUARD = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    MLPRegressor(effort="quick", random_state=0).fit(X.with_columns(price=pl.col("area") * 3), "price").save(
        folder / "m"
    )
    images = (
        RNG.integers(0, 100, (60, 8, 8), np.uint8) + 150 * (np.arange(60, dtype=np.uint8) % 2)[:, None, None]
    )
    MLPClassifier(members=2, random_state=0).fit(images, ["dark", "light"] * 30).save(folder / "photos")
    return folder


@contextmanager
def serving(model, *flags, token=None):
    environment = {key: value for key, value in os.environ.items() if key != "PLAINNET_TOKEN"}
    command = [sys.executable, "-m", "plainnet", "serve", model, "--port", "0", *flags]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        env=environment | ({"PLAINNET_TOKEN": token} if token else {}),
    ) as process:
        try:
            address = next(
                found[0] for line in process.stderr if (found := re.search(r"http://127.0.0.1:\d+", line))
            )
            with httpx.Client(
                base_url=address, headers=GUARD if token else {}, trust_env=False, timeout=60
            ) as client:
                for _ in range(1200):
                    try:
                        client.get("/health")
                        break
                    except httpx.ConnectError:
                        time.sleep(0.05)
                yield client, process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def client(folder):
    flags = "--max-rows", "100", "--max-bytes", "50000", "--allow-host", "Models.example"
    with serving(folder / "m", *flags, token=TOKEN) as (client, process):
        yield client
        process.terminate()
        assert set(process.stderr) <= {"WARNING:  Invalid HTTP request received.\n"}  # so no row's values
        assert process.wait() == 0


def test_answers_have_the_columns_and_values_of_predict(client, folder, plainnet):  # noqa: F811
    X[:15].write_csv("x.csv")
    expected = pl.read_csv(
        plainnet("predict", folder / "m", "x.csv", "--interval", 0.8, "--explain").out.encode()
    )
    found = pl.DataFrame(
        client.post("/predict", json={"rows": X[:15].to_dicts(), "interval": 0.8, "explain": True}).json()[
            "predictions"
        ]
    )
    assert found.columns == expected.columns
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)
    assert client.post("/predict", json={"rows": []}).json() == {"predictions": []}


@pytest.mark.parametrize("count", [1, 100])
def test_cells_are_read_as_a_files_are(client, folder, count):
    loose = {
        "AREA ": f" {ROW['area']} ",
        "rent": ROW["rent"],
        SCRIPT: f"{ROW[SCRIPT]} ",
        "sold": ROW["sold"],
        "id": [1],
    }
    gaps = dict.fromkeys(ROW)
    for given, meant in ((loose, ROW), (gaps | {"area": "NA", "sold": ""}, gaps)):
        found = client.post("/predict", json={"rows": [given] * count}).json()["predictions"][-1][
            "prediction"
        ]
        assert found == pytest.approx(load(folder / "m").predict(meant)[0], rel=1e-5)


@pytest.mark.parametrize("others", [0, 3, 80])
@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("area", "a secret"),
        ("area", [1]),
        ("area", ...),
        ("sold", "31/31/2024"),
        ("rent", "$5"),
        (SCRIPT, {}),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(client, column, cell, others):
    bad = {name: each for name, each in (ROW | {column: cell}).items() if each is not ...}
    response = client.post("/predict", json={"rows": [*[ROW] * others, bad, ROW]})
    assert (response.status_code, response.json()["row"], response.json()["column"]) == (422, others, column)
    assert f"Row {others}, column {column!r}" in response.json()["error"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b'{"rows": [{"area": NaN}]}', 400),
        (b'{"rows": [\xff]}', 400),
        (b"[]", 422),
        (b'{"rows": [7]}', 422),
        (b'{"rows": [{"area": 1e999}]}', 422),
        (b'{"rows": [], "interval": 90}', 422),
        (b'{"rows": [], "explian": true}', 422),
        (b'{"rows": [' + b"[" * 20_000 + b"]" * 20_000 + b"]}", 400),
        (json.dumps({"rows": [ROW] * 21, "explain": True}).encode(), 422),
        (b" " * 50_001, 413),
        ([b" " * 30_000] * 2, 413),  # sent in chunks, with no stated length
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_body_gets_a_4xx(client, body, status):
    response = client.post("/predict", content=iter(body) if isinstance(body, list) else body)
    assert (response.status_code, bool(response.json()["error"])) == (status, True)


def test_rows_are_counted_before_any_is_read(client):
    assert client.post("/predict", json={"rows": [7] * 101}).json() == {
        "error": "There are 101 rows, and the limit is 100."
    }


def test_the_token_guards_all_that_tells_of_the_model(client):
    for headers in ({"Authorization": ""}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}):
        assert client.post("/predict", json={"rows": [ROW]}, headers=headers).status_code == 401
        found = {
            route: client.get(route, headers=headers)
            for route in ("/", "/health", "/model", "/metrics", "/openapi.json")
        }
        assert [each.status_code for each in found.values()] == [200, 200, 401, 401, 401]
        assert "rent" not in found["/"].text.replace("current", "")


def test_on_loopback_it_answers_only_under_the_names_that_it_was_told_of(client):
    known = "localhost", "LOCALHOST.:8000", "127.0.0.1:1", "[::1]:8000", "models.example:443"
    others = "other.example", "localhost.other.example", "localhost:80@other.example", "models.example.org"
    for route in ("/", "/model"):
        statuses = [client.get(route, headers={"Host": host}).status_code for host in (*known, *others)]
        assert statuses == [200] * len(known) + [400] * len(others)


def test_workers_end_with_a_parent_that_is_killed(folder):
    with serving(folder / "m", "--workers", "2") as (_, process):
        workers = psutil.Process(process.pid).children()
        process.kill()
        try:
            process.communicate(timeout=60)  # its pipe stays open for as long as any of them lives
        except subprocess.TimeoutExpired:
            for worker in workers:
                worker.kill()
            raise
    assert len(workers) >= 2


def test_the_server_keeps_to_its_own_schema(client, tmp_path):
    assert client.get("/openapi.json").json()["components"]["schemas"]["Row"]["required"] == X.columns
    # A string can be a number or a date, so not every string that the schema allows can be accepted.
    flags = "--max-examples 25 --seed 0 --exclude-checks positive_data_acceptance"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{client.base_url}/openapi.json",
        *flags.split(),
    ]
    result = subprocess.run(
        [*command, "-H", f"Authorization: Bearer {TOKEN}"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


def test_photos_arrive_as_bytes_and_workers_share_their_counts_and_finish_on_sigterm(folder):
    Image.new("RGB", (40, 30), "white").save(photo := folder / "white.png")
    data = base64.b64encode(photo.read_bytes()).decode()
    Image.new("1", (9000, 8000)).save(large := io.BytesIO(), "png")
    with serving(folder / "photos", "--workers", "2") as (client, process):
        raw = client.post("/predict", content=photo.read_bytes(), headers={"Content-Type": "image/png"})
        assert raw.json()["predictions"][0]["prediction"] == "light"
        for cell in (str(photo), photo.as_uri(), data[:40], None):
            response = client.post("/predict", json={"rows": [{"image": data}, {"image": cell}]})
            assert (response.status_code, response.json()["row"], response.json()["column"]) == (
                422,
                1,
                "image",
            )
        for _ in range(20):
            assert (
                client.post(
                    "/predict", json={"rows": [{"image": data}]}, headers={"Connection": "close"}
                ).json()
                == raw.json()
            )
        counts = client.get("/metrics").text
        assert 'plainnet_requests_total{route="/predict",status="200"} 21.0' in counts
        assert 'plainnet_request_seconds_count{route="/predict"} 25.0' in counts
        response = client.post(
            "/predict", json={"rows": [{"image": base64.b64encode(large.getvalue()).decode()}] * 50}
        )
        assert (response.status_code, "pixels in all" in response.text) == (422, True)

        body = json.dumps({"rows": [{"image": data}]}).encode()
        with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
            connection.sendall(
                b"POST /predict HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body)
            )
            assert b"100 Continue" in connection.recv(100)
            process.send_signal(signal.SIGTERM)
            time.sleep(1.5)
            connection.sendall(body)
            assert b'"light"' in connection.makefile("rb").read()
        assert process.wait(30) == 0


def test_a_column_of_photos_takes_bytes_and_never_a_path_and_words_are_explained(tmp_path, browser):
    paths, colours = photo_folder(tmp_path, 60)
    notes = RNG.choice(["a good one", "a bad one"], 60)
    table = pl.DataFrame({"note": notes, "photo": [str(tmp_path / path) for path in paths]})
    columns = {"pretrained": {"photo": tiny("vit")}, "column_types": {"note": "text"}}
    model = MLPRegressor(**columns, effort="quick", random_state=0)
    model.fit(table, (np.array(colours) == "red") + 2.0 * (notes == "a good one")).save(tmp_path / "m")
    cells = [base64.b64encode((tmp_path / path).read_bytes()).decode() for path in paths]
    with serving(tmp_path / "m") as (client, _):
        for count in (2, 59):  # a few rows are typed by another route than many
            rows = [{"note": note, "photo": cell} for note, cell in zip(notes[:count], cells, strict=False)]
            found = client.post("/predict", json={"rows": [*rows, {"note": "a", "photo": None}]}).json()
            predicted = [each["prediction"] for each in found["predictions"][:-1]]
            np.testing.assert_allclose(predicted, model.predict(table[:count]), atol=1e-4)
            for cell in (table["photo"][0], cells[0][:120], 7):
                for name in ("photo", "PHOTO "):
                    answer = client.post("/predict", json={"rows": [*rows, {"note": "a", name: cell}]})
                    where = answer.status_code, answer.json()["row"], answer.json()["column"]
                    assert where == (422, count, "photo")
        page = browser.new_page()
        page.goto(str(client.base_url))
        page.get_by_label("note").fill(f"a good {SCRIPT}")
        page.get_by_label("photo").set_input_files(tmp_path / paths[0])
        page.get_by_role("button", name="Predict").click()
        page.get_by_text("The words in “note”").wait_for()
        assert (
            page.locator(".bar bdi").first.inner_text() == "good" and not page.locator("#reply img").count()
        )
        page.close()


def test_it_is_open_to_others_only_if_told_and_names_a_port_in_use(folder, plainnet, monkeypatch):  # noqa: F811
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen on" in plainnet("serve", folder / "m", "--port", taken.getsockname()[1]).err
    # Nothing listens here: the address is only passed on.
    monkeypatch.setattr("plainnet.serve.running._free_address", lambda host, port: (host, port))
    monkeypatch.setattr("plainnet.serve.running.worker_app", lambda: None)
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("os.environ", {})
    open_to_all = "serve", folder / "m", "--host", "0.0.0.0"
    refusal = plainnet(*open_to_all)
    assert (refusal.code, "Anyone who can reach" in refusal.err) == (2, True)
    assert plainnet(*open_to_all, "--no-token").code == plainnet("serve", folder / "m").code == 0
    os.environ["PLAINNET_TOKEN"] = TOKEN
    assert (plainnet(*open_to_all).code, plainnet(*open_to_all, "--no-token").code) == (0, 2)
    os.environ["PLAINNET_TOKEN"] = ""
    assert "set but empty" in plainnet("serve", folder / "m").err


@pytest.mark.parametrize(("model", "data"), [("m", "x.csv"), ("photos", "dark.png")])
def test_a_small_prediction_imports_neither_scikit_learn_nor_numba(folder, model, data):
    X.write_csv(folder / "x.csv")
    Image.new("L", (8, 8)).save(folder / "dark.png")
    barred = dict.fromkeys(["sklearn", "numba", "scipy.special"])
    script = f"import sys; sys.modules.update({barred}); from plainnet.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "predict", model, data], cwd=folder, capture_output=True
    )
    assert (result.returncode, b"prediction" in result.stdout) == (0, True), result.stderr


def test_a_large_job_moves_to_the_kernel_and_agrees(folder, monkeypatch):
    light, expected = Predictor(folder / "m"), load(folder / "m").predict(X)
    np.testing.assert_allclose(light.predict(X), expected, rtol=1e-5)
    monkeypatch.setattr(predictor, "numpy_forward", None)
    np.testing.assert_allclose(light.predict(pl.concat([X] * 300))[:ROWS], expected, rtol=1e-5)
