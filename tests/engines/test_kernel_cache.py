"""The cache of compiled kernels, tried on a small kernel whose callee is in another file."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from plainnet.support.jit import kernel
from callee import value

def answer():
    return value()

answer.__module__ = "plainnet.support"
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


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        (".nbi", lambda data: data[: len(data) // 2]),
        (".nbc", lambda data: data[: len(data) // 2]),
        (".nbc", lambda data: data[:1000] + bytes(200) + data[1200:]),
    ],
)
def test_a_damaged_cache_is_rebuilt(run, tmp_path, suffix, damage):
    run(1)
    (path,) = (tmp_path / "cache").rglob(f"*{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [run(1), run(1)] == [(1, True), (1, False)]


def test_a_changed_constant_from_another_folder_is_noticed(run, monkeypatch):
    found = []
    for value in ("1", "2"):
        monkeypatch.setenv("OUTSIDE", value)
        found.append(run('OUTSIDE\n\nimport os\nOUTSIDE = int(os.environ["OUTSIDE"])'))
    assert found == [(1, True), (2, True)]
