"""Outputs that survive failure, model files that are checked, and limits."""

import gzip
import io
import json
import os
import stat
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
import safetensors
import safetensors.numpy
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from plainnet import MLPClassifier, MLPRegressor, load
from plainnet.model.container import _digest
from plainnet.support.errors import InputError
from plainnet.support.files import atomic_output, check_output

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")

TABLE = pl.DataFrame({"x": np.linspace(0, 1, 60), "kind": ["a", "b", "c"] * 20})


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.plainnet"
    MLPClassifier(epochs=1, members=1, hidden_layer_sizes=(4,)).fit(TABLE, TABLE["x"].alias("y") > 0.5).save(
        path
    )
    return path


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=180)


@linux_only
def test_a_kill_in_mid_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "out").write_text("earlier")
    script = (
        "import os, sys; from plainnet.support.files import atomic_output\n"
        "with atomic_output(sys.argv[1]) as draft: draft.write_text('half'); os.kill(os.getpid(), 9)"
    )
    assert python(script, tmp_path / "out").returncode == -9
    assert (tmp_path / "out").read_text() == "earlier"


@linux_only
@pytest.mark.parametrize("name", ["m.plainnet", "p.csv", "p.parquet"])
def test_a_full_disk_leaves_the_earlier_file_and_no_litter(tmp_path, model_path, name, monkeypatch):
    import resource

    from plainnet.io.writing import write_table

    path, model = tmp_path / name, load(model_path)
    path.write_text("earlier")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # or an import could leave a cut .pyc file
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        with pytest.raises(InputError, match="Cannot write"):
            model.save(path) if name == "m.plainnet" else write_table([TABLE], path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


@linux_only
def test_links_and_permissions_survive_and_links_to_an_input_are_seen_through(tmp_path):
    real, link, hard = tmp_path / "real", tmp_path / "link", tmp_path / "hard"
    real.write_text("earlier")
    real.chmod(0o600)
    link.symlink_to(real)
    os.link(real, hard)
    for alias in (link, hard):
        with pytest.raises(InputError, match="would overwrite"):
            check_output(alias, [real])
    with atomic_output(link) as draft:
        draft.write_text("later")
    assert (link.is_symlink(), real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (True, "later", 0o600)


@given(data=st.data())
def test_a_model_file_cut_or_altered_anywhere_is_refused(model_path, data):
    whole = bytearray(model_path.read_bytes())
    position = data.draw(st.integers(0, len(whole) - 1))
    if data.draw(st.booleans()):
        del whole[position:]
    else:
        whole[position] ^= 0x80
    model_path.with_suffix(".damaged").write_bytes(whole)
    with pytest.raises(InputError, match=r"m.damaged"):
        load(model_path.with_suffix(".damaged"))


def parts(path):
    with safetensors.safe_open(path, framework="numpy") as file:
        return file.metadata(), safetensors.numpy.load_file(path)


def test_a_newer_model_file_says_to_upgrade(model_path, tmp_path):
    header, arrays = parts(model_path)
    safetensors.numpy.save_file(arrays, tmp_path / "new", header | {"version": "999"})
    with pytest.raises(InputError, match="Upgrade"):
        load(tmp_path / "new")


def test_an_array_of_the_wrong_shape_is_refused_even_under_a_right_checksum(model_path, tmp_path):
    header, arrays = parts(model_path)
    for name, array in arrays.items():
        altered = arrays | {name: np.append(array, array.ravel()[:1])}
        if array.size:
            checksum = _digest(header["document"], altered)
            safetensors.numpy.save_file(altered, tmp_path / "altered", header | {"sha256": checksum})
            with pytest.raises(InputError):
                load(tmp_path / "altered")


def test_a_parameter_in_a_model_file_is_never_run(model_path, tmp_path):
    header, arrays = parts(model_path)
    document = json.loads(header["document"])
    document["parameters"]["epochs"] = f"open({str(tmp_path / 'ran')!r}, 'w')"
    text = json.dumps(document)
    header |= {"document": text, "sha256": _digest(text, arrays)}
    safetensors.numpy.save_file(arrays, tmp_path / "altered", header)
    with pytest.raises(InputError, match="parameter"):
        load(tmp_path / "altered")
    assert not (tmp_path / "ran").exists()


def write_oversized_files(folder):
    """File name to the words that must be in its refusal."""
    (folder / "wide.csv").write_text(",".join(["c"] * 500_000) + "\n" + "1\n" * 10_000)
    (folder / "cell.csv").write_text("a,b\n" + "x" * 2_000_000 + ",1\n")
    (folder / "row.csv").write_text('a,b\n"' + "x" * 20_000_000 + '",1\n')
    (folder / "ragged.csv").write_text(",".join(f"c{n}" for n in range(10_000)) + "\n" + "1\n" * 200_000)
    (folder / "bomb.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**22) * 400)
    (folder / "lines.csv.gz").write_bytes(gzip.compress(b"1\n" * 2**22) * 20)
    (folder / "keys.jsonl").write_text("".join(f'{{"k{n}": 1}}\n' for n in range(15_000)))
    with xlsxwriter.Workbook(folder / "corner.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    with (
        zipfile.ZipFile(folder / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/workbook.xml", "w") as member,
    ):
        for _ in range(17):
            member.write(bytes(2**24))
    constant = io.BytesIO()
    pl.select(pl.repeat(True, 30_000_000)).write_parquet(constant)
    (folder / "constant.parquet").write_bytes(constant.getvalue())
    return {
        "wide.csv": "500,000 columns",
        "cell.csv": "a cell of 2,000,000 bytes",
        "row.csv": "16,000,000 bytes a row",
        "ragged.csv": "20,000,000 cells",
        "bomb.csv.gz": "unpacks to over",
        "lines.csv.gz": "20,000,000 cells",
        "keys.jsonl": "20,000,000 cells",
        "corner.xlsx": "1,048,576 rows and 16,384 columns",
        "bomb.xlsx": "unpacks to over",
        "constant.parquet": "20,000,000 cells",
    }


@linux_only
def test_files_past_a_limit_are_refused_within_2_gib(tmp_path):
    expected = write_oversized_files(tmp_path)
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))\n"
        "from plainnet import read_table\n"
        "for path in sys.argv[1:]:\n"
        "    try: read_table(path); print('read')\n"
        "    except ValueError as error: print(error)"
    )
    result = python(script, *(tmp_path / name for name in expected))
    assert result.returncode == 0, result.stderr
    for words, refusal in zip(expected.values(), result.stdout.splitlines(), strict=True):
        assert words in refusal


def test_too_many_classes_or_weights_are_refused():
    with pytest.raises(InputError, match="limit is 10,000"):
        MLPClassifier().fit(np.zeros((20_002, 1)), np.arange(20_002) // 2)
    with pytest.raises(InputError, match="100,000,000"):
        MLPRegressor(hidden_layer_sizes=(100_000, 100_000)).fit(TABLE, 2 * TABLE["x"].alias("y"))
