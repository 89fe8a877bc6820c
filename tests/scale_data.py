"""A generated table, and the command line as a process of its own."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import polars as pl
import psutil

PATIENCE = 180  # seconds before a hang is called one


def shop_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    area, age, town = rng.normal(size=rows), rng.uniform(-2, 2, rows), rng.integers(0, 6, rows)
    sales = np.sin(2 * area) + age * (town % 2) + 0.3 * town + 0.4 * rng.normal(size=rows)
    grade = np.array(["low", "mid", "high"])[np.digitize(sales, [0.2, 1.3])]
    towns = np.array(["Lyon", "Hue", "Oslo", "Lima", "Pune", "Graz"])[town]
    return pl.DataFrame({"area": area, "age": age, "town": towns, "sales": sales, "grade": grade})


@contextmanager
def started(*arguments, launcher=(), variables=None, **options):
    """plainnet's process. It and its children are killed at the end."""
    command = [sys.executable, *map(str, launcher), "-m", "plainnet", *map(str, arguments)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | (variables or {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, env=environment, **pipes, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for each in [*process.children(recursive=True), process]:
                    each.kill()


def wait_for(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_same_weights(model, other, tolerance=0.0):
    for pair in zip(model.model_.members, other.model_.members, strict=True):
        ours, theirs = (member.weights for member in pair)
        assert ours.keys() == theirs.keys()
        for name in ours:
            np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=tolerance, err_msg=name)


def assert_same_history(model, other, tolerance=1e-6):
    """The sums behind these figures are shared among threads, so their rounding may differ."""
    assert model.history_.keys() == other.history_.keys()
    for name, values in other.history_.items():
        np.testing.assert_allclose(model.history_[name], values, rtol=tolerance, atol=1e-6, err_msg=name)
