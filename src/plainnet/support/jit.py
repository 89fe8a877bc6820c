"""Numba decorators, with a cache that cannot go stale and needs no writable install."""

import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, codegen, compiler, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from plainnet.support.files import cache_root

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _LinkedOnly(codegen.JITCodeLibrary):
    """A helper's code, left as it is until a kernel links it in.

    Numba would optimise each helper and make machine code of it, and then do both again in every caller.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return _WithoutEnvironment(self._codegen)


class _WithoutEnvironment:
    """There is no machine code in which to note a helper's Python objects, and it has none."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def set_env(self, *_: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


class _HelperCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_HELPER_OPTIONS = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It cannot allocate, so it counts no references."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is always merged into its caller, so that its vectors stay in registers."""
    return numba.njit(**_HELPER_OPTIONS, forceinline=True)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, without the GIL, and keep its machine code on disk.

    Numba's own cache misses edits to callees in other files. This one is keyed by every source file in the
    kernel's folder and by the constants that it reads, so a kernel must call only helpers from that folder.
    """
    return cached_dispatcher(function)


def cached_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    folder = _cache_folder(Path(inspect.getfile(function)).parent, repr(_constants(function, set())))
    if folder is not None:
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher._cache = _CheckedCache(function)
        finally:
            numba.config.CACHE_DIR = users_folder
    return dispatcher


def load_cached(dispatcher: Any, signature: Any) -> bool:
    """Whether the dispatcher has this signature now, without compiling it."""
    with global_compiler_lock:
        if signature.args not in dispatcher.overloads and (
            code := dispatcher._cache.load_overload(signature, dispatcher.targetctx)
        ):
            dispatcher.add_overload(code)
        return signature.args in dispatcher.overloads


def _constants(function: Any, seen: set[Any]) -> list[Any]:
    """The global numbers that a function and its callees read, which Numba compiles into them."""
    found: list[Any] = []
    for value in map(function.__globals__.get, function.__code__.co_names):
        if isinstance(value, int | float):
            found.append(value)
        elif (callee := getattr(value, "py_func", None)) and callee not in seen:
            seen.add(callee)
            found += _constants(callee, seen)
    return found


class _CheckedFiles(caching.IndexDataCacheFile):
    """Damaged machine code would crash the process, so each entry carries a checksum."""

    def _save_data(self, name: str, data: Any) -> None:
        content = self._dump(data)
        super()._save_data(name, (hashlib.sha256(content).digest(), content))

    def _load_data(self, name: str) -> Any:
        checksum, content = super()._load_data(name)
        return pickle.loads(content) if checksum == hashlib.sha256(content).digest() else None


class _CheckedCache(caching.FunctionCache):
    """An entry that cannot be read is compiled afresh, and one that cannot be written is done without."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFiles

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba's own would also import all that only compiling needs
        try:
            return self._load_overload(signature, context)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError, pickle.UnpicklingError, EOFError):
            super().save_overload(*arguments)


@cache
def _digest(sources: Path) -> bytes:
    paths = [Path(__file__), Path(__file__).with_name("parts.py"), *sorted(sources.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _cache_folder(sources: Path, constants: str) -> Path | None:
    digest = hashlib.sha256(_digest(sources) + constants.encode())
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
        module = compilation.data["dispatcher"].py_func.__module__ or ""  # a generated function has none
        if not self.given and module.startswith("plainnet."):
            self.given = True
            print("Compiling plainnet's kernels for this processor (first use only)...", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
