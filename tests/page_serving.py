"""Models behind the server's page, on this machine's loopback."""

import socket
import threading
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
import uvicorn

from plainnet import LogisticRegression

SCRIPT = "<img src=x onerror=alert(1)>"
TOWNS = [*(f"town {number}" for number in range(70)), SCRIPT]


@pytest.fixture(scope="module")
def buyers(tmp_path_factory):
    """A model of two classes with a threshold, and its file."""
    rng, rows = np.random.default_rng(0), 1500
    area = rng.uniform(30, 200, rows)
    table = pl.DataFrame(
        {
            "area": area,
            "rent": [f"€{each},50" for each in rng.integers(5, 30, rows)],
            "town": ["a hamlet", *["town 7"] * 200, *rng.choice(TOWNS, rows - 201).tolist()],
            "sold": [f"{13 + each}/03/2024" for each in rng.integers(15, size=rows)],
            "buys": np.where(area + rng.normal(0, 40, rows) > 150, "Yes", "No"),
        }
    )
    model = LogisticRegression(threshold=0.2).fit(table, "buys")
    model.save(path := tmp_path_factory.mktemp("buyers") / "m")
    return model, path


@contextmanager
def listening(app):
    """The address at which an ASGI application answers."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def press(page, button="Predict"):
    """And wait for the reply."""
    page.get_by_role("button", name=button, exact=True).click()
    page.locator("#reply[aria-busy=false]").wait_for(state="attached")


def chance_shown(page, name):
    bar = page.locator(".bar", has=page.get_by_text(name, exact=True))
    return float(bar.locator(".figure").inner_text().removesuffix("%")) / 100
