"""The server under one client that sends the costliest requests that its limits allow, and 50 that stall.

Each model's server has one worker, on loopback. `/health` is asked every 10 ms throughout. Linux only.
"""

import argparse
import base64
import http.client
import io
import itertools
import json
import multiprocessing
import os
import re
import select
import socket
import tempfile
import threading
import time
import warnings
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from benchmarks.common import machine, print_table, verdict
from benchmarks.serving import listening
from plainnet import Forecaster, MLPClassifier
from plainnet.io.limits import MAX_CELL_BYTES
from plainnet.serve.limits import MAX_PIXELS_BY_KIND
from plainnet.serve.requests import MAX_ENTRIES, MAX_ROW_ENTRIES

HEALTH_MS, CLOSED_SECONDS = 100, 30
MOST_MIB, MOST_MIB_FOR_PHOTOS = 1_024, 1_536
STALLED_CLIENTS = 50
QUICK = {"effort": "quick", "random_state": 0, "n_jobs": 1}
RNG = np.random.default_rng(0)
WORDS = np.array(["".join(letters) for letters in RNG.choice(list("abcdefghijklmnop"), (5_000, 6))])


def text(characters):
    return " ".join(RNG.choice(WORDS, characters // 7))


def gibberish(characters):
    return (
        RNG.choice(np.frombuffer(b"abcdefghijklmnopqrstuvwxyz     ", np.uint8), characters).tobytes().decode()
    )


def as_json(**body):
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def text_model():
    table = pl.DataFrame(
        {"note": [text(300) for _ in range(600)], "size": RNG.random(600), "kind": ["a", "b", "c"] * 200}
    )
    return MLPClassifier(**QUICK).fit(table, ["yes", "no"] * 300)


def text_requests(limits):
    row, cell = {"note": "a", "size": 1, "kind": "a"}, MAX_CELL_BYTES - 10
    full_cells, explained = limits["bytes"] // MAX_CELL_BYTES, limits["explained_rows"]
    characters = limits["explained_characters"] // explained - 10
    decided = limits["decided_characters"] // MAX_CELL_BYTES
    keys = {f"k{number}": [] for number in range(MAX_ROW_ENTRIES // 2 - 10)}
    return {
        "8 MB of words": as_json(rows=[row | {"note": text(cell)} for _ in range(full_cells)]),
        "new words, decided on": as_json(
            rows=[row | {"note": gibberish(cell)} for _ in range(decided)], decide=True
        ),
        "words, explained": as_json(
            rows=[row | {"note": text(characters)} for _ in range(explained)], explain=True, reasons=100
        ),
        "8 MB of accents": as_json(rows=[row | {"note": "a" + "\u0301\u0323" * (cell // 4)}] * full_cells),
        "8 MB of categories": as_json(
            rows=[row | {"kind": f"{at}\u0301" + "語" * (cell // 3)} for at in range(full_cells)]
        ),
        "8 MB that is no number": as_json(rows=[row | {"size": "\ufdfa" * (cell // 3)}] * full_cells),
        "8 MB of other columns": as_json(rows=[row | keys] * 24),
        "4 million rows": b'{"rows":[' + b"0," * (limits["bytes"] // 2 - 10) + b"0]}",
        "a bad last row": as_json(
            rows=[row | {"note": text(8_000)} for _ in range(999)] + [row | {"size": "large"}]
        ),
    }


def classes_model():
    X = pl.DataFrame({"x": RNG.random(4_000), "z": RNG.random(4_000)})
    return MLPClassifier(epochs=2, **QUICK).fit(X, [f"class {row % 1_000}" for row in range(4_000)])


def classes_requests(limits):
    rows = [{"x": x, "z": 0.5} for x in RNG.random(limits["rows"]).tolist()]
    costs = [{"true": "class 0", "predicted": f"class {at}", "cost": 2} for at in range(1_000)]
    return {
        "a million probabilities": as_json(rows=rows),
        "the top 500": as_json(rows=rows, top=500),
        "1,000 costs": as_json(rows=rows, costs=costs, top=1),
        "explained": as_json(rows=rows[: limits["explained_rows"]], explain=True, reasons=2),
    }


def photo_model():
    photos = [Image.new("RGB", (32, 32), (200 * (at % 2), at, 90)) for at in range(60)]
    return MLPClassifier(**QUICK).fit(photos, ["a", "b"] * 30)


def photo_requests(limits):
    def photos(mode, size, kind, count=1, **options):
        Image.new(mode, size).save(file := io.BytesIO(), kind, **options)
        return as_json(rows=[{"image": base64.b64encode(file.getvalue()).decode()}] * count)

    def square(pixels=limits["pixels"]):
        return (int(pixels**0.5),) * 2

    return {
        "the largest PNG, see-through": photos("P", square(), "PNG", transparency=0),
        "the largest TIFFs of floats": photos(
            "F", square(MAX_PIXELS_BY_KIND["TIFF"]), "TIFF", 3, compression="tiff_adobe_deflate"
        ),
        "the largest progressive JPEG": photos("CMYK", square(), "JPEG", progressive=True),
        "the largest WebPs": photos("RGBA", square(MAX_PIXELS_BY_KIND["WebP"]), "WEBP", 12),
        "the thinnest PNGs": photos("RGBA", (1, 65_535), "PNG", 3),
        "1,000 PNGs": photos("RGBA", (224, 224), "PNG", limits["rows"]),
    }


def forecaster():
    table = pl.DataFrame({"s": np.arange(300) // 100, "t": np.arange(300) % 100, "y": RNG.random(300)})
    return Forecaster("t", 4, series=["s"], **QUICK).fit(table, "y")


def forecast_requests(limits):
    series, quantiles = limits["rows"] // 4, (np.arange(1, 100) / 100).tolist()
    steps = (MAX_ENTRIES - 200) // series

    def history(stride):
        return [{"s": s, "t": t * stride, "y": t % 7} for s in range(series) for t in range(steps)]

    far_apart = [row | {"t": row["t"] + 19_000 * (row["t"] > steps // 2)} for row in history(1)]
    return {
        "250,000 rows": as_json(history=history(1), quantiles=quantiles),
        "with 5 million skipped steps": as_json(history=far_apart, quantiles=quantiles),
    }


MODELS = {
    "text": (text_model, "/predict", text_requests),
    "classes": (classes_model, "/predict", classes_requests),
    "photos": (photo_model, "/predict", photo_requests),
    "forecasts": (forecaster, "/forecast", forecast_requests),
}


def ask(port, route, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("POST" if body else "GET", route, body)
        response = connection.getresponse()
        return response.status, response.read()


def stalls(route, body, most_bytes):
    """What each stalled client sends, and whether that is a whole request, whose answer it never reads."""
    head = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    small = [b"", b"POST /pre", head % (route.encode(), 900) + b"{"]
    large = [head % (route.encode(), most_bytes) + b" " * (most_bytes - 1)] * 2
    parts = [*large, *itertools.islice(itertools.cycle(small), STALLED_CLIENTS - 3)]
    return [(head % (route.encode(), len(body)) + body, True), *((part, False) for part in parts)]


def stall(port, sent, is_whole, done, lifetimes):
    """Connect and stall, again and again, and note how long the server took to close each connection."""
    while not done.is_set():
        with socket.create_connection(("127.0.0.1", port)) as connection, suppress(ConnectionError):
            start, closed = time.monotonic(), select.poll()
            closed.register(connection, select.POLLRDHUP)
            connection.sendall(sent)
            while not closed.poll(200) and not done.is_set():
                pass
        if not is_whole:  # the end of an unread answer's connection waits behind that answer
            lifetimes.append(time.monotonic() - start)


def watch_health(port, done, results):
    """In a process of its own, so that the other clients' work cannot delay it."""
    checks = []
    while not done.wait(0.01):
        start = time.monotonic()
        assert ask(port, "/health")[0] == 200
        checks.append((start, time.monotonic()))
    results.send(checks)


def slowest(checks, start=-np.inf, end=np.inf):
    """The milliseconds of the slowest check that overlaps this time."""
    return 1e3 * max(after - before for before, after in checks if after > start and before < end)


def measure(name, seconds):
    """Prints each request's figures, and returns the worst of each over all of them."""
    fit, route, requests_for = MODELS[name]
    fit().save("m.plainnet")
    with listening("plainnet serve m.plainnet") as (port, process):
        limits = json.loads(ask(port, "/model")[1])["limits"]
        requests, done, lifetimes = requests_for(limits), multiprocessing.Event(), []
        results, sending_end = multiprocessing.Pipe(duplex=False)
        multiprocessing.Process(target=watch_health, args=(port, done, sending_end)).start()
        sending_end.close()
        threads = [
            threading.Thread(target=stall, args=(port, sent, is_whole, done, lifetimes))
            for sent, is_whole in stalls(route, next(iter(requests.values())), limits["bytes"])
        ]
        for thread in threads:
            thread.start()
        found, end = {label: [] for label in requests}, time.monotonic() + seconds
        try:
            while time.monotonic() < end:
                for label, body in requests.items():
                    start = time.monotonic()
                    found[label].append((ask(port, route, body)[0], start, time.monotonic()))
            time.sleep(0.05)  # so that a check follows the last request
        finally:
            done.set()
            for thread in threads:
                thread.join()
        checks = results.recv()
        peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) >> 10
        failures = re.findall(r'status="500"} (\S+)', ask(port, "/metrics")[1].decode())
    rows = []
    for label, own in found.items():
        statuses = Counter(status for status, _, _ in own)
        longest = max(end - start for _, start, end in own)
        health = max(slowest(checks, start, end + 0.05) for _, start, end in own)
        rows.append((label, dict(statuses), f"{longest:.2f}", f"{health:.0f}"))
    print_table((name, "statuses", "most seconds", "slowest /health, ms"), rows)
    return slowest(checks), int(sum(map(float, failures))), max(lifetimes), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=MODELS, nargs="+", default=MODELS)
    parser.add_argument(
        "--seconds", type=float, default=40, help="for each model; over 30 shows stalls closed"
    )
    arguments, rows = parser.parse_args(), []
    print(machine())
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in arguments.only:
            health, failures, lifetime, peak = measure(name, arguments.seconds)
            most = MOST_MIB_FOR_PHOTOS if name == "photos" else MOST_MIB
            is_met = health <= HEALTH_MS and not failures and lifetime <= CLOSED_SECONDS and peak <= most
            rows.append(
                (name, f"{health:.0f}", failures, f"{lifetime:.0f}", f"{peak} of {most}", verdict(is_met))
            )
    bounds = f"{HEALTH_MS} ms, none, {CLOSED_SECONDS} s, and that memory"
    print_table(("model", "slowest /health, ms", "500s", "longest stall, s", "peak MiB", bounds), rows)


if __name__ == "__main__":
    main()
