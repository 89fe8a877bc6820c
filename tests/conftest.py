import gc
import json
import os
import signal
from pathlib import Path

import pytest
from browsing import browser  # noqa: F401
from hypothesis import settings
from report_pages import report, view  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# A job started in the background inherits an ignored SIGINT, which the tests of Ctrl-C would then miss.
signal.signal(signal.SIGINT, signal.default_int_handler)

TESTS = Path(__file__).resolve().parent
SHARED_DATA = TESTS.parents[1] / "shared" / "data"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

# One worker compiles the kernels while another needs none. Slow files are next, so none ends the run alone.
RUN_FIRST = ("engines/test_fused_against_torch", "data/test_ragged_files")
RUN_FIRST += ("engines", "scale", "serve", "report", "forecasting", "export", "test_docs")


def pytest_configure():
    folders = [str(TESTS / "startup"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The test modules import a million objects that never die, so the garbage collector leaves them out."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(f"tests/{start}") for start in RUN_FIRST])


def present_or_skip(folder, reason):
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder


@pytest.fixture
def in_float32(monkeypatch):
    """For a fit that must follow another step by step, on a processor that would round to bfloat16."""
    monkeypatch.setattr("plainnet.engines.fused.workspace.CAN_ROUND", False)


@pytest.fixture(scope="session")
def shared_data():
    return present_or_skip(SHARED_DATA, "needs the data sets in ../shared/data")


@pytest.fixture(scope="session")
def manifest(shared_data):
    entries = json.loads((shared_data / "manifest.json").read_text(encoding="utf-8"))
    return {entry["name"]: entry for entry in entries}


@pytest.fixture(scope="session")
def fashion_mnist():
    return present_or_skip(FASHION_MNIST, "needs Debian's dataset-fashion-mnist")
