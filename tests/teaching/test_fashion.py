import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from plainnet.support.errors import InputError, PlainnetWarning
from plainnet.teaching.experiments import fashion


@pytest.fixture
def small_copy(tmp_path, fashion_mnist):
    """The first images of the test part, under all four names."""
    images, labels = fashion.read_part(fashion_mnist, "t10k")
    folder = tmp_path / "copy"
    folder.mkdir()
    for part, rows in (("train", slice(1500)), ("t10k", slice(1500, 2000))):
        for name, array in (("images-idx3", images[rows, ..., 0]), ("labels-idx1", labels[rows])):
            header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
            content = gzip.compress(header + array.astype(np.uint8).tobytes(), compresslevel=1)
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(content)
    return folder


@pytest.fixture
def requests_served(small_copy, tmp_path, monkeypatch):
    """Points the download at a server on this machine."""
    served = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            served.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=small_copy))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    checksums = {
        name: "md5:" + hashlib.md5((small_copy / name).read_bytes()).hexdigest() for name in fashion.CHECKSUMS
    }
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(fashion, "SOURCE", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(fashion, "CHECKSUMS", checksums)
    monkeypatch.setattr(fashion, "cache_root", lambda: tmp_path / "cache")
    yield served
    server.shutdown()
    server.server_close()


def test_without_data_the_set_is_fetched_and_both_models_are_measured(requests_served):
    with pytest.warns(PlainnetWarning, match="some other set"):
        result = fashion.run()
    assert len(requests_served) == 4
    assert [(m.name, m.published) for m in result.measurements] == [
        ("softmax test accuracy", "84.08%"),
        ("MLP test accuracy", "87.91%"),
    ]
    assert all(0.6 < m.measured < 0.85 for m in result.measurements)
    curves = [line.get_ydata() for line in result.figures["loss"].axes[0].lines]
    assert len(curves) == 4 and all(len(curve) == 10 and curve[-1] < curve[0] for curve in curves)


def test_only_missing_or_damaged_files_are_fetched_again(requests_served, small_copy):
    name = "t10k-labels-idx1-ubyte.gz"
    (fashion.download() / name).write_bytes(b"damaged")
    assert (fashion.download() / name).read_bytes() == (small_copy / name).read_bytes()
    assert requests_served[4:] == [f"/{name}"]


@pytest.mark.parametrize("fault", ["absent", "altered"])
def test_a_failed_download_keeps_nothing_and_points_to_the_flag(requests_served, small_copy, fault):
    file = small_copy / "train-images-idx3-ubyte.gz"
    file.unlink() if fault == "absent" else file.write_bytes(b"other")
    with pytest.raises(InputError, match="local copy with data"):
        fashion.download()
    assert not list(fashion.cache_root().glob("*/*"))


def test_a_wrong_local_copy_is_explained(small_copy):
    with pytest.raises(InputError, match="is not a folder"):
        fashion.run(small_copy / "train-images-idx3-ubyte.gz")
    with pytest.raises(InputError, match="has no train-images"):
        fashion.run(small_copy.parent)
    (small_copy / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(InputError, match="no labels file"):
        fashion.run(small_copy)
