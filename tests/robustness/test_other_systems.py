"""What Windows and macOS do differently, played out on any system. `.ci/matrix.py` also uses Wine."""

import errno
import io
import itertools
import ntpath
import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401

from plainnet import BlendClassifier, Predictor, cli
from plainnet.model.network_shares import is_on_a_share
from plainnet.support.errors import InputError
from plainnet.support.files import atomic_output, check_output

RNG = np.random.default_rng(0)
TABLE = pl.DataFrame({"giá": RNG.normal(size=120), "税": RNG.normal(size=120)})
TABLE = TABLE.with_columns(y=(pl.col("giá") > 0) ^ (pl.col("税") > 1))


def printed_in_cp1252(monkeypatch, arguments, on_terminal):
    """The bytes of a command's output and of its messages, if the system opens both streams in cp1252."""

    class Device(io.BytesIO):
        def isatty(self):
            return on_terminal

    streams = [io.TextIOWrapper(Device(), "cp1252", write_through=True) for _ in range(2)]
    monkeypatch.setattr(sys, "stdout", streams[0])
    monkeypatch.setattr(sys, "stderr", streams[1])
    with pytest.raises(SystemExit):
        cli.main(arguments)
    return [stream.buffer.getvalue() for stream in streams]


def test_a_pipe_gets_utf8_and_a_terminal_its_own_encoding(tmp_path, monkeypatch):
    TABLE.write_csv(path := str(tmp_path / "rows.csv"))
    output, _ = printed_in_cp1252(monkeypatch, ["inspect", path], on_terminal=False)
    assert "giá" in output.decode() and "税" in output.decode()
    _, messages = printed_in_cp1252(monkeypatch, ["inspect", "税.csv"], on_terminal=False)
    assert "税.csv" in messages.decode()
    output, _ = printed_in_cp1252(monkeypatch, ["inspect", path], on_terminal=True)
    assert "giá" in output.decode("cp1252") and r"\u7a0e" in output.decode("cp1252")


def test_a_pipe_whose_reader_has_gone_ends_a_command_quietly(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        command = [sys.executable, "-m", "plainnet", "--version"]
        ended = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (ended.returncode, ended.stderr) == (1, b"")


def test_a_command_still_writes_its_files_when_nobody_reads_what_it_prints(tmp_path):
    TABLE.write_csv(tmp_path / "rows.csv")
    reader, writer = os.pipe()
    os.close(reader)
    command = [
        sys.executable,
        "-u",
        "-m",
        "plainnet",
        "fit",
        "rows.csv",
        "--target",
        "y",
        "--model",
        "linear",
    ]
    with os.fdopen(writer, "wb") as pipe:
        ended = subprocess.run([*command, "--out", "m"], stdout=pipe, stderr=pipe, cwd=tmp_path)
    assert ended.returncode == 0
    assert len(Predictor(tmp_path / "m").predict(TABLE)) == len(TABLE)


def test_typer_is_handed_the_arguments_so_that_it_expands_none(monkeypatch):
    handed = []
    monkeypatch.setattr(cli, "app", lambda args, **_: handed.append(args))
    monkeypatch.setattr(cli, "spare_the_collector", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["plainnet", "fit", "*.csv", "--target", "%PATH%"])
    cli.main()
    assert handed == [["fit", "*.csv", "--target", "%PATH%"]]


def test_a_path_may_start_with_a_tilde_which_windows_shells_leave(plainnet, tmp_path, monkeypatch):  # noqa: F811
    (home := tmp_path / "home").mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    TABLE.write_csv(home / "rows.csv")
    assert plainnet("fit", "~/rows.csv", "--target", "y", "--model", "linear", "--out", "~/m").code == 0
    assert plainnet("predict", "~/m", "~/rows.csv").out.count("\n") == 1 + len(TABLE)
    assert plainnet("inspect", "~/m").code == 0
    assert len(Predictor("~/m").predict(TABLE)) == len(TABLE)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def refusing(function, times):
    """The function, whose first calls fail as they do on Windows for a file that is open elsewhere."""
    calls = itertools.count()

    def refuse_at_first(*arguments):
        if next(calls) < times:
            raise PermissionError(errno.EACCES, "Permission denied")
        return function(*arguments)

    return refuse_at_first


def test_a_file_that_is_open_elsewhere_is_waited_for_and_never_lost(tmp_path, monkeypatch):
    (path := tmp_path / "out.csv").write_text("first")
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setattr(Path, "replace", refusing(Path.replace, times=2))
    with atomic_output(path) as draft:
        draft.write_text("second")
    monkeypatch.setattr(Path, "replace", refusing(Path.replace, times=100))
    with pytest.raises(InputError, match="another program has it open"), atomic_output(path) as draft:
        draft.write_text("third")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"out.csv": "second"}


def test_an_output_that_is_locked_is_refused_before_the_work(tmp_path, monkeypatch):
    (path := tmp_path / "out.csv").write_text("first")
    check_output(path)
    assert path.read_text() == "first"
    usual, locked = os.open, refusing(os.open, times=100)
    monkeypatch.setattr(os, "open", lambda name, *rest: (locked if name == path else usual)(name, *rest))
    with pytest.raises(InputError, match="another program has it open"):
        check_output(path)


def test_no_path_that_passes_for_local_is_tidied_into_a_share():
    for pieces in itertools.product(["\\", "/", ".", "..", "??", "?", "a", "C:"], repeat=5):
        path = "".join(pieces) + r"\UNC\server.invalid\share"
        if not is_on_a_share(path):
            for tidied in (str(PureWindowsPath(path)), ntpath.normpath(path)):
                assert not tidied.startswith(("\\\\", "\\??\\")), path
    assert not any(map(is_on_a_share, [r"C:\models\e5", "/models/e5", "someone/e5@main", "why??"]))


def test_on_macos_a_blend_keeps_lightgbm_out_of_a_process_that_may_load_torch(monkeypatch):
    def probabilities():
        model = BlendClassifier(effort="quick", random_state=0, n_jobs=1).fit(TABLE, "y")
        assert any(member.network.trees for member in model.model_.members)
        return model.predict_proba(TABLE.drop("y"))

    expected = probabilities()
    monkeypatch.setattr("plainnet.training.trees.spec._MAY_MEET_TORCH", True)
    monkeypatch.setitem(sys.modules, "plainnet.training.trees.boosting", None)  # importing it here would fail
    np.testing.assert_array_equal(probabilities(), expected)


def test_a_lightgbm_without_openmp_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: @rpath/libomp.dylib')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("plainnet.training.trees.spec._MAY_MEET_TORCH", False)
    for module in ("lightgbm", "plainnet.training.trees.boosting"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(InputError, match="brew install libomp"):
        BlendClassifier(effort="quick", n_jobs=1).fit(TABLE, "y")
