"""The slow way to compile, with the same names as `numba_internals.py` and only Numba's documented interface.

The machine code does the same arithmetic. None is kept, since Numba's own cache would miss a changed callee.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from plainnet.support.errors import require

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def processor() -> tuple[str, str, str]:
    """What Numba compiles for: LLVM's triple, the processor's name, and its features as "+avx2,-amx"."""
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    if features is None:
        found = binding.get_host_cpu_features()
        if not numba.config.ENABLE_AVX:
            found.update({feature: False for feature in found if feature.startswith("avx")})
        features = found.flatten()
    return binding.get_process_triple(), binding.get_host_cpu_name() if name is None else name, features


def _require_jit(*_: Any, **__: Any) -> None:
    require(not numba.config.DISABLE_JIT, "plainnet's kernels must be compiled. Unset NUMBA_DISABLE_JIT.")


def helper(function: Callable[..., Any], always_inline: bool) -> Any:
    return numba.njit(**_OPTIONS, forceinline=always_inline)(function)


def kernel(function: Callable[..., Any]) -> Any:
    return _require_jit if numba.config.DISABLE_JIT else numba.njit(**_OPTIONS)(function)


def load_cached(dispatcher: Any, signature: Any) -> bool:
    return signature.args in getattr(dispatcher, "signatures", ())


class PartCode:
    """A part's machine code. Compiled code calls it through the slot that is known to LLVM as `name`.

    If it were linked into its callers instead, every part would be compiled, even those that need
    instructions which this processor lacks.
    """

    def __init__(self, name: str, function: Callable[..., Any], signature: Any, for_python: bool) -> None:
        self._function, self._signature, self._for_python = function, signature, for_python
        self._callback: Any = None  # keeps the machine code alive
        self.dispatcher = kernel(function)
        self._caller = self.dispatcher if for_python else _caller_through(name, signature)

    @property
    def numba_type(self) -> Any:
        return numba.typeof(self._caller)

    def address(self, may_compile: bool) -> int | None:
        """What its slot must hold."""
        if not may_compile:
            return None
        _require_jit()
        if self._for_python:  # it is compiled when it is called, and nothing reads its slot
            return id(self.dispatcher)
        self._callback = self._callback or numba.cfunc(self._signature, error_model="numpy")(self._function)
        return self._callback.address

    def can_be_kept(self) -> bool:
        return False


def _caller_through(name: str, signature: Any) -> Any:
    """A compiled function that passes its arguments to the C function in this slot."""
    complaint = f"{name} was not prepared."

    def emit_read(_: Any, builder: Any, *__: Any) -> Any:
        module = builder.module
        return builder.load(module.globals.get(name) or ir.GlobalVariable(module, ir.IntType(64), name))

    def emit_call(context: Any, builder: Any, given: Any, values: Any) -> Any:
        arguments = [
            context.cast(builder, builder.extract_value(values[1], index), kind, wanted)
            for index, (kind, wanted) in enumerate(zip(given.args[1], signature.args, strict=True))
        ]
        result = context.get_value_type(signature.return_type)
        pointer = ir.FunctionType(result, [each.type for each in arguments]).as_pointer()
        return builder.call(builder.inttoptr(values[0], pointer), arguments)

    read_slot = intrinsic(lambda _: (types.int64(), emit_read))
    call_at = intrinsic(lambda _, at, arguments: (signature.return_type(types.int64, arguments), emit_call))

    def call(*arguments: Any) -> Any:
        address = read_slot()
        if not address:
            raise RuntimeError(complaint)
        return call_at(address, arguments)

    return helper(call, always_inline=True)
