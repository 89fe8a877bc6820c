"""Raw pointers, and the few processor instructions that Numba does not offer."""

import ctypes
import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from plainnet.support.jit import helper, processor

_TRIPLE, PROCESSOR, _FEATURES = processor()
IS_X86 = _TRIPLE.startswith("x86_64")
FEATURES = frozenset(name[1:] for name in _FEATURES.split(",") if name.startswith("+"))

_INT32 = ir.IntType(32)
_BYTE_POINTER = ir.IntType(8).as_pointer()
_FLUSH_DENORMALS = 0x8040  # the flush-to-zero and denormals-are-zero bits of x86's MXCSR

# Registered by name, since cached machine code cannot hold an address.
if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("plainnet_yield", ctypes.cast(_yield, ctypes.c_void_p).value)
yield_core = types.ExternalFunction("plainnet_yield", types.int32())


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to one of LLVM's built-in functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


def emit_room(builder: Any, element: Any, count: int | None = None) -> Any:
    """Emit room on the stack, which is taken once a call, even from inside a loop."""
    with builder.goto_entry_block():
        return builder.alloca(element, count)


def _pointer_to(element: Any) -> Any:
    @intrinsic
    def from_address(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), emit

    return from_address


floats = _pointer_to(types.float32)
doubles = _pointer_to(types.float64)
ints = _pointer_to(types.int32)
longs = _pointer_to(types.int64)
octets = _pointer_to(types.uint8)


def on_stack(count: int) -> Any:
    """A function that returns room for so many floats, at the start of a cache line."""

    def emit(_: Any, builder: Any, *__: Any) -> Any:
        room = emit_room(builder, ir.FloatType(), count)
        room.align = 64
        return room

    return intrinsic(lambda _: (types.CPointer(types.float32)(), emit))


@intrinsic
def shift(_: Any, pointer: Any, elements: Any) -> Any:
    """C's `pointer + elements`."""
    return pointer(pointer, types.int64), lambda _, builder, __, given: builder.gep(given[0], [given[1]])


def emit_prefetch(builder: Any, pointer: Any, cache_level: int = 1, to_write: bool = False) -> None:
    hints = map(_INT32, (int(to_write), 4 - cache_level, 1))
    call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.bitcast(pointer, _BYTE_POINTER), *hints)


def _prefetcher(cache_level: int) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        emit_prefetch(builder, builder.gep(arguments[0], [arguments[1]]), cache_level)

    return intrinsic(lambda _, pointer, elements: (types.void(pointer, types.int64), emit))


prefetch, prefetch_far = _prefetcher(1), _prefetcher(2)


@intrinsic
def read_shared(_: Any, pointer: Any) -> Any:
    """Read a counter, and see everything that its writer wrote before it."""
    return types.int64(pointer), lambda _, builder, __, given: builder.load_atomic(
        given[0], "acquire", 8, typ=ir.IntType(64)
    )


@intrinsic
def add_shared(_: Any, pointer: Any, amount: Any) -> Any:
    """Add to a counter, so that its reader sees everything that was written before."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        builder.atomic_rmw("add", arguments[0], arguments[1], "release")

    return types.void(pointer, types.int64), emit


@intrinsic
def raise_shared_from(_: Any, pointer: Any, value: Any) -> Any:
    """Add 1 to a counter, unless another thread has moved it from `value`. Returns whether this one did."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        counter, value = arguments
        outcome = builder.cmpxchg(counter, value, builder.add(value, value.type(1)), "monotonic")
        return builder.extract_value(outcome, 1)

    return types.boolean(pointer, types.int64), emit


@intrinsic
def swap_float_mode(_: Any, keep: Any, add: Any) -> Any:
    """Set x86's floating-point mode to `(mode & keep) | add`, and return what it was."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        if not IS_X86:  # other processors take denormals at full speed
            return _INT32(0)
        slot = emit_room(builder, _INT32)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(slot, _BYTE_POINTER))
        before = builder.load(slot)
        builder.store(builder.or_(builder.and_(before, arguments[0]), arguments[1]), slot)
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(slot, _BYTE_POINTER))
        return before

    return types.int32(types.int32, types.int32), emit


@helper
def flush_denormals() -> int:
    """A dead unit's moments decay into denormals, which are very slow. Returns the mode to restore."""
    return swap_float_mode(-1, _FLUSH_DENORMALS)
