"""The cache of compiled kernels, tried on a small kernel whose callee is in another file."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from plainnet.support.jit import kernel
from plainnet.support.kernel_cache import KEPT_DAYS, CacheFolder

KERNEL = """
import errno, os, sys

def refuse_writing(event, arguments):  # since permissions would not stop root
    changes = event in ("os.mkdir", "os.rename", "os.remove", "os.utime")
    writes = changes or event == "open" and arguments[1] == "w"
    if writes and str(arguments[0]).startswith(os.environ["READ_ONLY"]):
        raise OSError(errno.EROFS, "Read-only file system")

if "READ_ONLY" in os.environ:
    sys.addaudithook(refuse_writing)

from plainnet.support.jit import kernel
from callee import value

def answer():
    return value()

print(kernel(answer)())
"""
CALLEE = "from plainnet.support.jit import helper\n\n@helper\ndef value():\n    return {}\n"


@pytest.fixture
def run(tmp_path):
    install = tmp_path / "install"
    install.mkdir()
    (install / "main.py").write_text(KERNEL)

    def run(value, cache=tmp_path / "cache"):
        (install / "callee.py").write_text(CALLEE.format(value))
        environment = os.environ | {"PLAINNET_CACHE_DIR": str(cache)}
        done = subprocess.run(
            [sys.executable, "-B", install / "main.py"],
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        assert sorted(path.name for path in install.iterdir()) == [
            "callee.py",
            "main.py",
        ]  # it may be read-only
        return int(done.stdout), "Compiling" in done.stderr

    return run


def test_only_the_first_run_compiles_and_an_edited_callee_is_noticed(run):
    assert [run(1), run(1), run(2)] == [(1, True), (1, False), (2, True)]


def test_kernels_run_with_nowhere_to_keep_them(run, tmp_path):
    (tmp_path / "file").touch()
    assert run(1, cache=tmp_path / "file" / "cache") == (1, True)


def test_a_damaged_cache_is_rebuilt(run, tmp_path):
    run(1)
    (path,) = (tmp_path / "cache").rglob("main.answer-*")
    data = path.read_bytes()
    path.write_bytes(data[:1000] + bytes(200) + data[1200:])
    assert [run(1), run(1)] == [(1, True), (1, False)]


def test_a_changed_constant_from_another_folder_is_noticed(run, monkeypatch):
    found = []
    for value in ("1", "2"):
        monkeypatch.setenv("OUTSIDE", value)
        found.append(run('OUTSIDE\n\nimport os\nOUTSIDE = int(os.environ["OUTSIDE"])'))
    assert found == [(1, True), (2, True)]


def test_code_compiled_under_other_settings_of_numba_is_kept_apart(run, monkeypatch):
    """Or one session of debugging would leave slow kernels behind."""
    monkeypatch.setenv("NUMBA_OPT", "0")
    run(1)
    monkeypatch.delenv("NUMBA_OPT")
    assert run(1) == (1, True)


def test_a_cache_on_a_read_only_disk_is_used(run, monkeypatch, tmp_path):
    run(1)
    for path in (tmp_path / "cache").rglob("*"):
        age(path, days=2)  # so that it tries to note their use
    monkeypatch.setenv("READ_ONLY", str(tmp_path / "cache"))
    assert [run(1), run(2), run(2)] == [(1, False), (2, True), (2, True)]


def test_kernels_that_differ_only_in_what_they_enclose_are_kept_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAINNET_CACHE_DIR", str(tmp_path))

    def giving(values):
        return kernel(lambda: values[0])

    assert [giving(values)() for values in [(1,), (2,), np.array([3]), np.array([4])]] == [1, 2, 3, 4]


def age(path, days):
    os.utime(path, (time.time() - days * 86_400,) * 2)


@pytest.fixture
def folder(tmp_path):
    return CacheFolder(tmp_path / "kernels" / ("a" * 16))


def only_file(folder, name):
    (path,) = folder.path.glob(f"{name}-*")
    return path


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: b"?" + data[1:], lambda data: data + b"?"],
)
def test_a_damaged_entry_is_not_read(folder, damage):
    folder.write("f", "key", b"code")
    assert folder.read("f", "key") == b"code"
    path = only_file(folder, "f")
    path.write_bytes(damage(path.read_bytes()))
    assert folder.read("f", "key") is None


@pytest.mark.parametrize(
    ("source", "name", "key"), [("b", "f", "key"), ("a", "g", "key"), ("a", "f", "other")]
)
def test_a_whole_entry_in_anothers_place_is_not_read(folder, tmp_path, source, name, key):
    other = CacheFolder(tmp_path / "elsewhere" / (source * 16))
    folder.write("f", "key", b"code")
    other.write(name, key, b"other code")
    only_file(other, name).replace(only_file(folder, "f"))
    assert folder.read("f", "key") is None


def test_only_our_own_long_unused_files_are_pruned(folder, tmp_path):
    earlier = tmp_path / "before" / folder.path.name  # since a process prunes each cache only once
    for name in ("unused", "used", "recent"):
        CacheFolder(earlier).write(name, "key", b"code")
    kernels = earlier.parent.rename(folder.path.parent)
    gone = [f"{'b' * 16}/fused_1234/steps.{end}" for end in ("nbi", "nbc")] + [f"{'a' * 16}/1234.draft"]
    kept = [f"{'c' * 16}/notes.txt", "someone's/f.kernel", "../outside/f.kernel"]
    for name in gone + kept:
        (kernels / name).parent.mkdir(parents=True, exist_ok=True)
        (kernels / name).touch()
    if os.name == "posix":
        (kernels / ("d" * 16)).symlink_to(tmp_path / "outside")
    for path in tmp_path.rglob("*"):
        age(path, KEPT_DAYS - 1 if path.name.startswith("recent") else KEPT_DAYS + 1)
    assert folder.read("used", "key")
    (about_to_be_written := kernels / ("e" * 16)).mkdir()

    CacheFolder(kernels / ("f" * 16)).write("new", "key", b"code")
    assert [name for name in ("unused", "used", "recent") if folder.read(name, "key")] == ["used", "recent"]
    assert [name for name in gone + kept if (kernels / name).exists()] == kept
    assert about_to_be_written.exists() and not (kernels / ("b" * 16)).exists()


def test_a_folder_that_is_pruned_under_a_running_process_comes_back(folder):
    folder.write("f", "key", b"code")
    shutil.rmtree(folder.path.parent)
    assert folder.read("f", "key") is None
    folder.write("f", "key", b"code")
    assert folder.read("f", "key") == b"code"
