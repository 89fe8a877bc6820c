"""Compiling on several cores. Numba takes one function at a time in a process, so other processes help.

They hand over their work in the cache. None is needed: what they do not do, the first process does. This
module imports no Numba, so that they can be started before that is loaded.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from plainnet.support.terminal import say

_PARTS_FOR_A_PROCESS = 3  # fewer are compiled before it has imported Numba
_LONGEST_WAIT = 60.0  # seconds, for parts that other processes have begun


class Compilable(Protocol):
    name: str  # "module:function"

    def load(self, may_compile: bool = True) -> bool: ...

    def can_be_kept(self) -> bool: ...


@cache
def tell_of_compiling() -> None:
    """Explains the pause, once a process."""
    if sys.stderr is not None:  # a program with a window may have none
        say("Compiling plainnet's kernels for this processor (first use only)...", sys.stderr)


class _Claims:
    """A folder in which processes note which parts they have begun, and which they have finished."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def _mark(self, part: Compilable, state: str) -> Path:
        return Path(self.folder, f"{part.name.replace(':', '.')}.{state}")

    def compile_unclaimed(self, parts: Sequence[Compilable]) -> None:
        for part in parts:
            try:
                self._mark(part, "begun").mkdir()
            except FileExistsError:
                continue
            except OSError:  # the job is over, and the folder gone
                return
            part.load()
            with suppress(OSError):
                self._mark(part, "finished").mkdir()

    def is_under_way(self, part: Compilable) -> bool:
        return self._mark(part, "begun").exists() and not self._mark(part, "finished").exists()


class _Crew:
    """Other processes, which `stack` ends."""

    def __init__(self, stack: ExitStack) -> None:
        folder = TemporaryDirectory(prefix="plainnet-", ignore_cleanup_errors=True)
        self._stack, self._claims = stack, _Claims(stack.enter_context(folder))
        self._processes: list[subprocess.Popen[bytes]] = []

    def at_work(self) -> int:
        return sum(process.poll() is None for process in self._processes)

    def start(self, names: Sequence[str], count: int) -> None:
        """Each name is of a part, or of a list of them."""
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
            "OPENBLAS_NUM_THREADS": "1",  # its idle threads spin for a while
        }
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        quiet["creationflags"] = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        command = [sys.executable, "-P", "-m", __name__, self._claims.folder, *names]
        with suppress(OSError):
            for _ in range(count):
                self._processes.append(process := subprocess.Popen(command, env=environment, **quiet))
                self._stack.callback(process.wait)
                self._stack.callback(process.kill)

    def share(self, parts: Sequence[Compilable]) -> None:
        """Compile those that no other process has begun, and wait for the rest."""
        self._claims.compile_unclaimed(parts)
        deadline = time.monotonic() + _LONGEST_WAIT
        for part in parts:
            while self._claims.is_under_way(part) and self.at_work() and time.monotonic() < deadline:
                time.sleep(0.005)
            part.load(may_compile=False)


_current_crew: ContextVar[_Crew | None] = ContextVar("crew", default=None)


def _is_python() -> bool:
    """In a frozen or embedded interpreter, `sys.executable` is missing, or is the host's own program."""
    name = Path(sys.executable or "").name.lower()
    return name.startswith("python") and not getattr(sys, "frozen", False)


@contextmanager
def compiling_ahead(name: str, processes: int) -> Iterator[None]:
    """While the block runs, other processes compile the list of parts of this name, as "module:list"."""
    with ExitStack() as stack:
        if processes > 0 and _is_python():
            with suppress(OSError):  # there is no temporary folder
                crew = _Crew(stack)
                crew.start([name], processes)
                stack.callback(_current_crew.reset, _current_crew.set(crew))
        yield


def compile_together(parts: Sequence[Compilable], cores: int) -> None:
    """Compile parts in this process and, on up to `cores` in all, in others. Some may be left undone."""
    tell_of_compiling()
    wanted = min(cores - 1, len(parts) // _PARTS_FOR_A_PROCESS) if _is_python() else 0
    with ExitStack() as stack:
        crew = _current_crew.get()
        if crew is None and wanted > 0:
            with suppress(OSError):
                crew = _Crew(stack)
        if crew is not None:
            crew.start([part.name for part in parts], wanted - crew.at_work())
            crew.share(parts)


def _work(claims: str, *names: str) -> None:
    found = [resolve_name(name) for name in names]
    parts = [part for each in found for part in (each if isinstance(each, list) else [each])]
    if parts[0].can_be_kept():
        _Claims(claims).compile_unclaimed(parts)


if __name__ == "__main__":
    import gc

    gc.disable()  # this process is short-lived, and both collecting and exiting in order take time
    for needless in ("scipy.linalg", "colorama"):  # Numba does without them, and sooner
        sys.modules[needless] = None  # type: ignore[assignment]
    _work(*sys.argv[1:])
    os._exit(0)
