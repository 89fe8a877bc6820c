"""Random numbers for dropout, as a hash of where they are used.

There is no generator state, so a mask depends on neither threads nor earlier calls, and tests can rebuild it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from plainnet.engines.fused.vector import LANES, broadcast
from plainnet.support.jit import inlined

# Hidden layer i draws from stream i.
CATEGORY_STREAM, SPARSE_STREAM = -1, -2

_INT32 = ir.IntType(32)


def _emit_hash(builder: Any, x: Any) -> Any:
    """Chris Wellons's lowbias32, on one integer or a vector of them."""
    for bits, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = builder.mul(builder.xor(x, builder.lshr(x, x.type(bits))), x.type(factor))
    return builder.xor(x, builder.lshr(x, x.type(16)))


def _emit_draw(builder: Any, counter: Any, result: Any) -> Any:
    top_bits = builder.lshr(_emit_hash(builder, counter), counter.type(8))
    return builder.fmul(builder.sitofp(top_bits, result), result(2.0**-24))


@intrinsic
def _hash(_: Any, x: Any) -> Any:
    return types.uint32(types.uint32), lambda _, builder, __, given: _emit_hash(builder, given[0])


@intrinsic
def draw(_: Any, counter: Any) -> Any:
    """A uniform number in [0, 1) for each counter."""
    return types.float32(types.uint32), lambda _, builder, __, given: _emit_draw(
        builder, given[0], ir.FloatType()
    )


@intrinsic
def draw_tile(_: Any, like: Any, counter: Any, row_step: Any) -> Any:
    """For a tile one vector wide: `draw` of counter + row · row_step + lane."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        lanes = ir.Constant(ir.VectorType(_INT32, LANES), list(range(LANES)))
        counters = [builder.add(broadcast(builder, arguments[1], LANES), lanes)]
        while len(counters) < like.rows:
            counters.append(builder.add(counters[-1], broadcast(builder, arguments[2], LANES)))
        return like.pack(builder, [_emit_draw(builder, row, like.register) for row in counters])

    return like(like, types.uint32, types.uint32), emit


@inlined
def first_counter(seed: int, step: int, stream: int) -> int:
    """Where a stream's counters start in a step."""
    return types.int64(_hash(_hash(_hash(seed) + step) + stream))
