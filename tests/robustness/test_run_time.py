"""Forks, threads, quotas and interrupts."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from frame_kinds import every_frame_kind

from plainnet import MLPRegressor

posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")


def python(script, **options):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.Popen(command, text=True, stdout=subprocess.PIPE, start_new_session=True, **options)


def finish(process, seconds=180):
    try:
        return process.communicate(timeout=seconds)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise


@posix_only
def test_a_forked_child_predicts():
    script = """
        import os, signal
        import numpy as np, pandas as pd, polars as pl, pyarrow as pa
        from plainnet import MLPRegressor

        x = np.linspace(0, 1, 3000)
        columns = {"x": x, "kind": ["a", "b", "c"] * 1000, "day": ["2024-01-05", "2024-02-06"] * 1500,
                   "price": ["$1.50", "$2"] * 1500}
        inputs = [pd.DataFrame(columns), pl.DataFrame(columns), pa.table(columns)]
        inputs += [inputs[1].to_dicts(), inputs[0].to_numpy()]
        inputs += [pl.DataFrame(columns | {"day": ["5 Jan 2024", "6 Feb 2024"] * 1500})]
        model = MLPRegressor(epochs=1, members=2, n_jobs=2).fit(inputs[0], x**2)
        expected = model.predict(inputs[0])
        for rows in inputs:
            if os.fork() == 0:
                signal.alarm(40)
                os._exit(0 if np.array_equal(model.predict(rows), expected) else 1)
            print(os.wait()[1])
    """
    assert finish(python(script)).split() == ["0"] * 6


@every_frame_kind
def test_threads_predict_at_once(frame):
    x = np.random.default_rng(0).normal(size=600)
    model = MLPRegressor(epochs=2, random_state=0).fit(frame({"x": x, "kind": ["a", "b"] * 300}), x**2)
    batches = [frame({"x": x[:size], "kind": ["a"] * size}) for size in (1, 7, 300, 600)] * 8
    expected = [model.predict(batch) for batch in batches]
    with ThreadPoolExecutor(8) as pool:
        for got, wanted in zip(pool.map(model.predict, batches), expected, strict=True):
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
def test_a_containers_quota_limits_the_threads(monkeypatch):
    import io

    from joblib.externals.loky.backend import context

    from plainnet.support.devices import thread_count, usable_cores

    quota, exists = "/sys/fs/cgroup/cpu.max", os.path.exists
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(context, "open", lambda *_, **__: io.StringIO("300000 100000"), raising=False)
    usable_cores.cache_clear()
    try:
        assert thread_count(None) == 3
    finally:
        usable_cores.cache_clear()


@posix_only
def test_ctrl_c_stops_a_fit():
    """Stopping is counted in the fit's own processor time, which a busy machine does not stretch."""
    script = """
        import signal, time
        import numpy as np
        from plainnet import MLPRegressor

        X = np.random.default_rng(0).normal(size=(60_000, 4))
        MLPRegressor(epochs=1).fit(X[:100], X[:100, 0])
        model = MLPRegressor(hidden_layer_sizes=(1024, 1024), epochs=1000, members=2, n_jobs=2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        print("fitting", flush=True)
        try:
            model.fit(X, X[:, 0])
        except KeyboardInterrupt:
            print("stopped", flush=True)
    """
    process = python(script)
    assert process.stdout.readline() == "fitting\n"
    time.sleep(1.5)
    before = processor_seconds(process.pid)
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "stopped\n"
    assert processor_seconds(process.pid) - before < 2  # a second on each of two threads
    finish(process, 20)


def processor_seconds(pid):
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    with open(f"/proc/{pid}/stat") as stat:  # noqa: PTH123
        user, system = stat.read().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
