"""A large kernel in parts, each compiled and cached apart: only those that a job uses, and on several cores.

A part's signature comes from its annotations. Compiled code calls it through a slot that `prepare` fills, so
parts can be compiled in any order and in any process.
"""

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, get_type_hints

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import make_concrete_template
from numba.extending import lower_builtin

from plainnet.support.jit import cached_dispatcher, load_cached

_PLAIN_TYPES = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.void}
_PARTS_FOR_A_PROCESS = 3  # fewer are compiled before it has imported Numba


class Part:
    """Decorates a function whose types are plain numbers, named tuples, or `Annotated` with Numba's own."""

    def __init__(self, function: Callable[..., Any], for_python: bool = False) -> None:
        self.name = f"{function.__module__}:{function.__name__}"
        hints = get_type_hints(function, include_extras=True)
        self._signature = _numba_type(hints.pop("return"))(*map(_numba_type, hints.values()))
        self._dispatcher = cached_dispatcher(function, _nrt=False, no_cpython_wrapper=not for_python)
        self._slot = ctypes.c_void_p()
        binding.add_symbol(self.name, ctypes.addressof(self._slot))  # cached code cannot hold an address
        self._numba_type_ = types.Function(make_concrete_template(self.name, self, [self._signature]))
        lower_builtin(self, *self._signature.args)(self._emit_call)

    def __call__(self, *arguments: Any) -> Any:
        if self._dispatcher.targetoptions["no_cpython_wrapper"]:
            raise TypeError(f"Only compiled code can call {self.name}.")
        return self._dispatcher(*arguments)

    def _emit_call(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, result, kinds = context.call_conv, signature.return_type, signature.args
        pointer = convention.get_function_type(result, kinds).as_pointer()
        slot = builder.module.globals.get(self.name) or ir.GlobalVariable(builder.module, pointer, self.name)
        function = builder.load(slot)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, function)):
            convention.return_user_exc(builder, RuntimeError, (f"{self.name} was not prepared.",))
        status, value = convention.call_function(builder, function, result, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    def load(self, may_compile: bool = True) -> bool:
        """Make it callable, from the cache or else by compiling it. Returns whether it is."""
        if not self._slot.value:
            if not (load_cached(self._dispatcher, self._signature) or may_compile):
                return False
            self._dispatcher.compile(self._signature)
            code = self._dispatcher.overloads[self._signature.args]
            self._slot.value = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
        return True

    @property
    def is_kept(self) -> bool:
        return self._dispatcher.stats.cache_path is not None


def entry(function: Callable[..., Any]) -> Part:
    """The part that Python calls, without the GIL."""
    return Part(function, for_python=True)


def _numba_type(hint: Any) -> Any:
    if hasattr(hint, "_fields"):
        return types.BaseTuple.from_types(list(map(_numba_type, get_type_hints(hint).values())), hint)
    return _PLAIN_TYPES[hint] if hint in _PLAIN_TYPES else hint.__metadata__[0]


def prepare(parts: Iterable[Part], cores: int = 1) -> None:
    """Load these parts. Give the largest first, so that all the cores finish compiling together."""
    missing = [part for part in parts if not part.load(may_compile=False)]
    others = min(cores - 1, len(missing) // _PARTS_FOR_A_PROCESS)
    if others > 0 and missing[0].is_kept and sys.executable and not getattr(sys, "frozen", False):
        with suppress(OSError):  # whatever the others fail to do is done below
            _compile_together([part.name for part in missing], others)
    for part in missing:
        part.load()


def _compile_together(names: Sequence[str], others: int) -> None:
    """Numba compiles one function at a time in a process. The others hand over their work in the cache."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with TemporaryDirectory(prefix="plainnet-") as claims:
        command, processes = [sys.executable, "-P", "-m", __name__, claims, *names], []
        try:
            for _ in range(others):
                processes.append(subprocess.Popen(command, env=environment, **quiet))
            _compile_unclaimed(claims, *names)
            for process in processes:
                process.wait()
        finally:
            for process in processes:
                process.kill()
                process.wait()


def _compile_unclaimed(claims: str, *names: str) -> None:
    for number, name in enumerate(names):
        try:
            Path(claims, str(number)).mkdir()
        except FileExistsError:
            continue
        resolve_name(name).load()


if __name__ == "__main__":
    import gc

    gc.disable()  # this process is short-lived, and both collecting and exiting in order take time
    _compile_unclaimed(*sys.argv[1:])
    os._exit(0)
