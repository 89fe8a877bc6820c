"""A large kernel in parts, each compiled and cached apart: only those that a job uses, and on several cores.

A part's signature comes from its annotations. Compiled code calls it through a slot that `prepare` fills, so
parts can be compiled in any order and in any process.
"""

import ctypes
from collections.abc import Callable, Iterable
from typing import Any, get_type_hints

from llvmlite import binding
from numba import types
from numba.extending import typeof_impl

from plainnet.support.collector import making_lasting_objects
from plainnet.support.compiling import compile_together
from plainnet.support.jit import backend

_PLAIN_TYPES = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.void}


class Part:
    """Decorates a function whose types are plain numbers, named tuples, or `Annotated` with Numba's own."""

    def __init__(self, function: Callable[..., Any], for_python: bool = False) -> None:
        self.name, self._for_python = f"{function.__module__}:{function.__name__}", for_python
        hints = get_type_hints(function, include_extras=True)
        self._signature = _numba_type(hints.pop("return"))(*map(_numba_type, hints.values()))
        self._code = backend.PartCode(self.name, function, self._signature, for_python)
        self._dispatcher = self._code.dispatcher
        self._slot = ctypes.c_void_p()
        binding.add_symbol(self.name, ctypes.addressof(self._slot))  # cached code cannot hold an address

    def __call__(self, *arguments: Any) -> Any:
        if not self._for_python:
            raise TypeError(f"Only compiled code can call {self.name}.")
        return self._dispatcher(*arguments)

    def load(self, may_compile: bool = True) -> bool:
        """Make it callable, from the cache or else by compiling it. Returns whether it is."""
        if not self._slot.value and (address := self._code.address(may_compile)):
            self._slot.value = address
        return bool(self._slot.value)

    def can_be_kept(self) -> bool:
        """Whether what one process compiles of it can reach another."""
        return self._code.can_be_kept()


@typeof_impl.register(Part)
def _type_of_part(part: Part, _: Any) -> Any:
    return part._code.numba_type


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
    if not missing:
        return
    with making_lasting_objects():
        if missing[0].can_be_kept():
            compile_together(missing, cores)
        for part in missing:  # whatever the other processes have failed to do is done here
            part.load()
