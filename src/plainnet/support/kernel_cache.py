"""Machine code on disk: a file for each entry, in a folder for each version of the kernels' source.

An entry is written whole and read whole, and one that is missing or damaged is compiled again. So any number
of processes and installs can share the cache, and any file can be deleted at any time. No Numba is needed.
"""

import hashlib
import os
import re
import secrets
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from plainnet.support.files import cache_root

_DAY = 24 * 60 * 60
KEPT_DAYS = 30  # since an entry was last used

# Beside a kernel's own folder, these decide what it is compiled to, and how that is stored.
_COMPILER_FILES = ("jit.py", "parts.py", "numba_internals.py", "kernel_cache.py")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_FOLDER_NAME = re.compile("[0-9a-f]{16}")
_SUFFIXES = (".kernel", ".draft", ".nbi", ".nbc")  # the last two are from earlier releases


@dataclass(frozen=True)
class CacheFolder:
    """The entries that were compiled from one folder of source files, by this version of Python."""

    path: Path

    def read(self, name: str, key: str) -> bytes | None:
        """What was written under this name and key, if it is there and whole."""
        path = self._path_of(name, key)
        try:
            stored, age = path.read_bytes(), time.time() - path.stat().st_mtime
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != self._checksum(name, key, content):  # the wrong machine code would crash the process
            return None
        if age > _DAY:
            with suppress(OSError):  # the disk may be read-only
                os.utime(path)
        return content

    def write(self, name: str, key: str, content: bytes) -> None:
        """An entry that cannot be written is done without."""
        _prune(self.path.parent)
        draft = self.path / f"{secrets.token_hex(8)}.draft"
        with suppress(OSError):
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(self._checksum(name, key, content) + content)
                draft.replace(self._path_of(name, key))
            finally:
                draft.unlink(missing_ok=True)

    def has_any(self, name: str) -> bool:
        """Whether there is an entry of this name, under whichever key."""
        try:
            return any(self.path.glob(f"{name}-*.kernel"))
        except OSError:
            return False

    def can_write(self) -> bool:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError:
            return False
        return os.access(self.path, os.W_OK)

    def _path_of(self, name: str, key: str) -> Path:
        return self.path / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.kernel"

    def _checksum(self, name: str, key: str, content: bytes) -> bytes:
        return hashlib.sha256(repr((self.path.name, name, key)).encode() + content).digest()


def cache_folder(sources: Path) -> CacheFolder | None:
    """For the kernels in this folder. There is none for an install without source files, such as a zip."""
    digest = _digest(sources)
    return None if digest is None else CacheFolder(cache_root() / "kernels" / digest)


@cache
def _digest(sources: Path) -> str | None:
    """It is taken once, as the kernels are imported, so an upgrade under a running process does no harm."""
    try:
        own = sorted(sources.glob("*.py"))
        texts = [path.read_bytes() for path in (*map(Path(__file__).with_name, _COMPILER_FILES), *own)]
    except OSError:
        return None
    python = str(sys.implementation.cache_tag).encode()
    return hashlib.sha256(b"\0".join([python, *texts])).hexdigest()[:16] if own else None


@cache
def _prune(kernels: Path) -> None:
    """Delete the entries that have long gone unused. A process does it once, if it has had to compile."""
    oldest = time.time() - KEPT_DAYS * _DAY
    with suppress(OSError):
        for folder in kernels.iterdir():
            if _FOLDER_NAME.fullmatch(folder.name):
                _prune_path(folder, oldest)


def _prune_path(path: Path, oldest: float) -> None:
    with suppress(OSError):  # a folder is not empty, or another process has been quicker
        is_old = path.lstat().st_mtime < oldest
        if path.is_dir() and not path.is_symlink():
            for inner in path.iterdir():
                _prune_path(inner, oldest)
            if is_old:  # a new one is about to be written in
                path.rmdir()
        elif is_old and path.suffix in _SUFFIXES:
            path.unlink()
