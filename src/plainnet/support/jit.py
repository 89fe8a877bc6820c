"""Numba decorators, with a cache that cannot go stale and needs no writable install."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numba

from plainnet.support import numba_plain
from plainnet.support.errors import warn


def _choose_backend() -> ModuleType:
    if numba.config.DISABLE_JIT:  # for the host's own code. A job that needs no kernel must still run
        return numba_plain
    try:
        from plainnet.support import numba_internals

        numba_internals.check()
    except Exception as error:  # another Numba may differ in any way
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        warn(
            f"plainnet cannot keep its compiled kernels with Numba {numba.__version__} ({cause}), so each "
            "process compiles them again. Results are the same. Upgrade plainnet, or install an "
            "earlier Numba."
        )
        return numba_plain
    return numba_internals


backend = _choose_backend()


def processor() -> tuple[str, str, str]:
    """What Numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can change.

    Returns LLVM's triple, the processor's name, and its features as "+avx2,-amx".
    """
    return backend.processor()


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It cannot allocate, so it counts no references."""
    return backend.helper(function, always_inline=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is always merged into its caller, so that its vectors stay in registers."""
    return backend.helper(function, always_inline=True)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, without the GIL, and keep its machine code on disk.

    Numba's own cache misses edits to callees in other files. This one is keyed by every source file in the
    kernel's folder and by the constants that it reads, so a kernel must call only helpers from that folder.
    A closure is compiled in every process.
    """
    return backend.kernel(function)


def load_cached(dispatcher: Any, signature: Any) -> bool:
    """Whether a kernel has this signature now, without compiling it."""
    return backend.load_cached(dispatcher, signature)
