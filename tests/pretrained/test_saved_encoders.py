"""A saved model names no path, and fetches its encoder only when it is told to. The hub here is a mock."""

import hashlib
import http.server
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import numpy as np
import polars as pl
import pytest
import tokenizers
from command_line import plainnet  # noqa: F401
from sklearn.base import clone
from starlette.testclient import TestClient
from tiny_encoders import tiny

from plainnet import MLPClassifier, Predictor, load
from plainnet.model import encoder_files
from plainnet.model.encoder_files import PathRemover
from plainnet.model.file import read_model
from plainnet.model.network_shares import without_shares
from plainnet.pretrained import features, whereabouts
from plainnet.pretrained.source import find_source, portable_address
from plainnet.serve import create_app, limits
from plainnet.support.errors import InputError, PlainnetWarning

COMMIT = "a" * 40
ROWS = pl.DataFrame(
    {"note": ["good film", "the good day", "bad film", "the bad day"] * 5, "y": [1, 1, 0, 0] * 5}
)


def fit(pretrained, **more):
    model = MLPClassifier(
        pretrained=pretrained, epochs=3, random_state=0, column_types={"note": "text"}, **more
    )
    return model.fit(ROWS, "y")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A local encoder, on a machine that has seen no other."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(whereabouts, "cache_root", lambda: tmp_path / "cache")
    features._model.cache_clear()
    return Path(shutil.copytree(tiny(), tmp_path / "secret-project" / "encoder"))


@pytest.fixture
def requests(folder, tmp_path, monkeypatch):
    """The paths that the hub is asked for. The model in "m" needs an encoder that only the hub has."""
    with monkeypatch.context() as trainer:
        trainer.setenv("PLAINNET_ENCODERS", str(folder.parent))
        fit(f"someone/encoder@{COMMIT}").save("m")
    features._model.cache_clear()
    asked = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            if not (file := folder / self.path.rpartition("/")[2]).is_file():
                return self.send_error(404)
            content = file.read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content if self.command == "GET" else b"")

        def do_GET(self):
            self.do_HEAD()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        address, constants = f"http://127.0.0.1:{hub.server_port}", huggingface_hub.constants
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield asked
        hub.shutdown()


def test_no_use_of_a_model_makes_a_request_and_each_names_the_ways_to(requests, plainnet):  # noqa: F811
    model = load("m")
    for use in (
        lambda: Predictor("m").predict(ROWS),
        lambda: model.predict(ROWS),
        lambda: model.explain(ROWS),
        lambda: model.drift(ROWS),
        lambda: model.report(ROWS, "y"),
        lambda: model.partial_fit(ROWS, "y"),
        lambda: create_app("m"),
    ):
        with pytest.raises(InputError, match=r"plainnet fetch MODEL.*download=True"):
            use()
    ROWS.write_csv("rows.csv")
    for command in ("predict", "evaluate", "drift"):
        result = plainnet(command, "m", "rows.csv")
        assert (result.code, "plainnet fetch MODEL" in result.err) == (2, True)
    assert plainnet("inspect", "m").code == 0
    assert not requests


@pytest.mark.parametrize("way", ["command", load, Predictor])
def test_an_encoder_is_fetched_on_request_and_only_once(requests, plainnet, way):  # noqa: F811
    if way == "command":
        assert "someone/encoder at revision aaaa" in plainnet("fetch", "m").out
    else:
        way("m", download=True)
    files = "config.json", "tokenizer.json", "model.safetensors"
    assert {path for path in requests if "/resolve/" in path} == {
        f"/someone/encoder/resolve/{COMMIT}/{file}" for file in files
    }
    requests.clear()
    assert len(Predictor("m").predict(ROWS)) == len(load("m", download=True).predict(ROWS)) == len(ROWS)
    assert not requests


@pytest.mark.parametrize(
    "share",
    [
        r"\\server.invalid\share\encoder",
        "//server.invalid/share/encoder",
        r"/\server.invalid\share\encoder",
        r"\\?\UNC\server.invalid\share\encoder",
        r"\??\UNC\server.invalid\share\encoder",
    ],
)
def test_nothing_that_a_file_brings_names_a_network_share(folder, monkeypatch, share):
    model = fit({"note": str(folder)})
    with monkeypatch.context() as writer:  # as a file from elsewhere may be
        writer.setattr(encoder_files, "portable_pin", lambda pin: replace(pin, name=share))
        writer.setattr(
            PathRemover, "settings", lambda *_: {"pretrained": {"note": share}, "checkpoint": share}
        )
        model.save("m")
    assert Path("m").read_bytes().count(b"server.invalid") >= 4
    _, parameters, opened = read_model(Path("m"))
    pins = [each.extractor.pin for each in encoder_files.pretrained_encoders(opened)]
    assert "server.invalid" not in repr((parameters, opened.record, pins))
    monkeypatch.setenv("PLAINNET_ENCODERS", str(folder.parent))
    np.testing.assert_allclose(load("m").predict_proba(ROWS), model.predict_proba(ROWS), atol=1e-6)
    assert without_shares({"pretrained": [(0, f"name@{share}")]}) == {"pretrained": [(0, "./encoder")]}


def test_the_server_counts_the_tokens_that_its_encoder_would_read(folder, monkeypatch):
    fit(str(folder)).save("m")
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    monkeypatch.setitem(limits._LIMITS, "tokens", 8 * len(tokenizer.encode("the good day").ids))
    client = TestClient(create_app("m"))

    def status(rows, explain):
        body = {"rows": [{"note": "the good day"}] * rows, "explain": explain}
        return client.post("/predict", json=body).status_code

    assert [status(8, False), status(9, False), status(2, True), status(3, True)] == [200, 422, 200, 422]


def test_a_fetched_encoder_is_checked(requests, folder):
    shutil.copy(Path(tiny(seed=1), "model.safetensors"), folder)
    with pytest.raises(InputError, match="its checksum is"):
        load("m", download=True)


@pytest.mark.parametrize(
    "given", [str, Path, lambda path: {"note": path}, lambda _: "secret-project/encoder"]
)
def test_the_file_names_no_path_and_works_where_it_was_saved(folder, tmp_path, monkeypatch, given):
    model = fit(given(folder), checkpoint=folder.parent / "progress")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    model.save("m")
    assert b"secret-project" not in Path("m").read_bytes()
    loaded = load("m")
    np.testing.assert_array_equal(loaded.predict_proba(ROWS), model.predict_proba(ROWS))
    np.testing.assert_array_equal(clone(loaded).fit(ROWS, "y").predict_proba(ROWS), model.predict_proba(ROWS))


def test_another_machine_needs_the_folder_and_never_asks_the_hub_for_it(requests, folder, monkeypatch):
    fit(folder).save("local")
    shutil.rmtree("cache")
    for use in (lambda: load("local", download=True), lambda: clone(load("local")).fit(ROWS, "y")):
        with pytest.raises(InputError, match=r"cannot be fetched.*named encoder, and set PLAINNET_ENCODERS"):
            use()
    monkeypatch.setenv("PLAINNET_ENCODERS", str(folder.parent))
    assert "with the same pretrained features" in load("local").report(ROWS, "y").html
    assert not requests


def test_a_copy_that_has_gone_does_not_hide_the_first(folder):
    fit(folder).save("m")
    fit(shutil.copytree(folder, "copy/encoder")).save("other")
    shutil.rmtree("copy")
    assert len(load("m").predict(ROWS)) == len(ROWS)


def test_a_file_that_holds_a_path_still_works_and_loses_it_when_saved_again(folder, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(encoder_files, "portable_pin", lambda pin: pin)
        fit(folder).save("old")
    assert b"secret-project" in Path("old").read_bytes()
    expected = load("old").predict_proba(ROWS)
    load("old").save("new")
    assert b"secret-project" not in Path("new").read_bytes()
    np.testing.assert_array_equal(load("new").predict_proba(ROWS), expected)


def test_an_encoder_that_no_member_reads_loses_its_path_too(folder):
    assert find_source(portable_address(str(folder))).folder == folder.resolve()
    assert portable_address(str(folder)).startswith("encoder@sha256:")
    assert portable_address(str(folder.parent / "gone")) == "./gone"
    assert portable_address("someone/encoder@main") == "someone/encoder@main"


def test_without_a_cache_saving_says_how_the_encoder_will_be_found(folder):
    Path("cache").write_text("no folder")
    with pytest.warns(PlainnetWarning, match="set PLAINNET_ENCODERS to .*secret-project"):
        fit(folder).save("m")
