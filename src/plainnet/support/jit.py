"""Numba decorators, with a cache that cannot go stale and needs no writable install."""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import event

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It cannot allocate, so it counts no references."""
    return numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is always merged into its caller, so that its vectors stay in registers."""
    return numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True, forceinline=True)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, without the GIL, and keep its machine code on disk.

    Numba's own cache misses edits to callees in other files. This one is keyed by every source file
    in the kernel's folder, so a kernel must call only helpers from that folder.
    """
    dispatcher = numba.njit(**_OPTIONS)(function)
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    if folder is not None:
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = users_folder
    return dispatcher


def cache_root() -> Path:
    return Path(os.environ.get("PLAINNET_CACHE_DIR") or platformdirs.user_cache_dir("plainnet"))


@cache
def _cache_folder(sources: Path) -> Path | None:
    digest = hashlib.sha256()
    for path in [Path(__file__), *sorted(sources.glob("*.py"))]:
        digest.update(path.read_bytes())
    folder = cache_root() / "kernels" / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


class _CompilationNotice(event.Listener):
    """Explains the pause, once a process, when a kernel is not in the cache."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith("plainnet."):
            self.given = True
            print("Compiling plainnet's kernels for this processor (first use only)...", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
