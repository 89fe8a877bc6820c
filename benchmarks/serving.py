"""A saved model at work, on telco_churn, beside CatBoost: one row in a fresh process, and behind HTTP.

The client runs on the same machine, over loopback, with one row a request on connections that are kept open.
"""

import argparse
import asyncio
import compileall
import itertools
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

import plainnet
from benchmarks import table_data
from benchmarks.common import machine, print_table
from plainnet import MLPClassifier

CATBOOST = """
import json
from catboost import CatBoostClassifier
model = CatBoostClassifier().load_model("peer.cbm")
"""
ONE_ROW = CATBOOST + 'print(model.predict_proba(list(json.load(open("row.json"))["rows"][0].values())))'
OUR_ROW = """
import json, plainnet
print(plainnet.Predictor("m.plainnet").predict_proba(json.load(open("row.json"))["rows"][0]))
"""
# It runs on the event loop and checks nothing, which is as fast as such a route can be.
ROUTE = (
    CATBOOST
    + """
from fastapi import FastAPI, Request
app = FastAPI()

@app.post("/predict")
async def predict(request: Request):
    rows = [list(row.values()) for row in (await request.json())["rows"]]
    return {"predictions": model.predict_proba(rows, thread_count=1).tolist()}
"""
)
# The process that asks must be small: on Linux, a child's peak memory starts at its parent's.
TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def prepare():
    split = table_data.load_split("telco_churn")
    MLPClassifier(random_state=0).fit(split.X, split.y).save("m.plainnet")
    peer = table_data.catboost(split).fit(split.X, split.y)
    peer.model.save_model("peer.cbm")
    split.X_test[:1].to_csv("row.csv", index=False)
    Path("row.json").write_text(body := json.dumps({"rows": split.X_test[:1].to_dict("records")}))
    Path("peer.py").write_text(ROUTE)
    return body.encode()


def cold():
    commands = {
        "plainnet predict": ["-m", "plainnet", "predict", "m.plainnet", "row.csv"],
        "plainnet.Predictor": ["-c", OUR_ROW],
        "CatBoost": ["-c", ONE_ROW],
    }
    compileall.compile_dir(Path(plainnet.__file__).parent, quiet=1)  # as pip does, and did for the peer
    found = {name: [] for name in commands}
    for _, (name, command) in itertools.product(range(7), commands.items()):
        with tempfile.TemporaryDirectory() as cache:
            timed = [sys.executable, "-c", TIMER, sys.executable, *command]
            printed = subprocess.check_output(timed, env=os.environ | {"PLAINNET_CACHE_DIR": cache})
            found[name].append([float(each) for each in printed.split()])
    rows = [(name, *"{:.2f} {:.0f}".format(*np.median(own, axis=0)).split()) for name, own in found.items()]
    print_table(("one row, in a fresh process", "seconds", "peak MiB"), rows)


@contextmanager
def listening(arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, "-m", *arguments.split(), "--port", str(port)], stderr=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


async def load(port, bodies, clients, count):
    """Requests a second, each one's seconds, and how many had each status."""
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    waiting = itertools.islice(itertools.cycle([head % len(body) + body for body in bodies]), count)
    times, statuses = [], Counter()

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in waiting:
            start = time.perf_counter()
            writer.write(request)
            headers = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(headers.partition(b"content-length:")[2].split()[0]))
            times.append(time.perf_counter() - start)
            statuses[int(headers[9:12])] += 1
        writer.close()

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    return count / (time.perf_counter() - start), times, statuses


def throughput(body):
    found = {}
    with (
        listening("plainnet serve m.plainnet") as ours,
        listening("uvicorn peer:app --no-access-log") as theirs,
    ):
        for _, clients, (name, (port, _)) in itertools.product(
            range(5), (1, 32), {"plainnet": ours, "CatBoost and FastAPI": theirs}.items()
        ):
            rate, times, statuses = asyncio.run(load(port, [body], clients, 4000))
            assert set(statuses) == {200}
            found.setdefault((clients, name), []).append((rate, 1e3 * np.quantile(times, 0.99)))
    rows = [
        (*key, *"{:,.0f} {:.2f}".format(*map(statistics.median, zip(*own, strict=True))).split())
        for key, own in found.items()
    ]
    print_table(("clients", "server", "requests a second", "99th percentile, ms"), rows)


def soak(body):
    (row,) = json.loads(body)["rows"]
    faults = [
        body[:40],
        b"\xff\x00",
        b"[]",
        b'{"rows": [{}]}',
        b'{"rows": [[1]]}',
        b'{"rows": [], "interval": 2}',
    ]
    rows = []
    with listening("plainnet serve m.plainnet") as (port, process):
        for turn in range(5):  # every body differs, so that nothing kept for each could hide
            bodies = [{"rows": [row | {"tenure": at, "Contract": f"c{turn}-{at}"}]} for at in range(20_000)]
            for at in range(0, len(bodies), 20):
                bodies[at]["rows"][0]["tenure"] = f"no number {turn}-{at}"
            bodies = [
                faults[at // 20 % len(faults)] if at % 20 == 10 else json.dumps(each).encode()
                for at, each in enumerate(bodies)
            ]
            statuses = asyncio.run(load(port, bodies, 32, len(bodies)))[2]
            rows.append(
                (
                    f"{20_000 * (turn + 1):,}",
                    dict(sorted(statuses.items())),
                    f"{process.memory_info().rss / 2**20:.1f}",
                )
            )
    print_table(("requests", "statuses of the last 20,000", "resident MiB"), rows)


def main():
    parts = {"cold": lambda _: cold(), "throughput": throughput, "soak": soak}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    names = parser.parse_args().only
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        body = prepare()
        for name in names:
            parts[name](body)


if __name__ == "__main__":
    main()
