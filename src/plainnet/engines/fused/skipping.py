"""The matrix product for a left side that is half zeros: ReLU's activations, their δ, or dark pixels.

A row's sums stay in registers while the bits of a mask lead from one of its non-zeros to the next. The terms
that remain are added in `multiply`'s order, so the two give the same floats.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from plainnet.engines.fused.matrix import KEEP, ROW_GROUP, leave_registers, multiply
from plainnet.engines.fused.memory import FEATURES, emit_room, prefetch_far, shift
from plainnet.engines.fused.records import LINE, Floats, Longs, Registers
from plainnet.engines.fused.vector import LANES, Tile, add_outer_product, load_tile, zero, zeros_of
from plainnet.support.jit import inlined
from plainnet.support.parts import Part

STRIP = 8 * LANES  # columns: with fewer vectors, each multiply-add would wait for the last
CAN_SKIP = "avx2" in FEATURES  # where finding and following the bits is known to be cheap

_row_tile, _half_row_tile = zeros_of(Tile(1, STRIP // LANES)), zeros_of(Tile(1, STRIP // LANES // 2))
BLOCK = 64  # rows, and depth: a mask's bits. That much of a strip of `right` stays in the first-level cache
_MOST_NONZEROS = 0.7  # beyond this share, a block is quicker whole

_EIGHT, _INT32, _INT64 = Tile(1, 1, ROW_GROUP), ir.IntType(32), ir.IntType(64)


def _emit_nonzero(builder: Any, pointer: Any) -> Any:
    (values,) = _EIGHT.read(builder, pointer, _INT64(0))
    return builder.fcmp_unordered("!=", values, values.type(None))  # NaN too, so that divergence shows


@contextmanager
def _emit_countdown(builder: Any, first: Any, end: Any) -> Iterator[Any]:
    """Emit a loop from end - 1 down to `first`, around what the block emits. Yields its index."""
    builder.store(end, counter := emit_room(builder, _INT64))
    builder.branch(start := builder.append_basic_block())
    builder.position_at_end(start)
    with builder.if_then(builder.icmp_signed(">", builder.load(counter), first)):
        builder.store(index := builder.sub(builder.load(counter), _INT64(1)), counter)
        yield index
        builder.branch(start)


@intrinsic
def _nonzero_bits(_: Any, pointer: Any) -> Any:
    """A bit for each of eight floats."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(_emit_nonzero(builder, arguments[0]), ir.IntType(8)), _INT64)

    return types.int64(pointer), emit


@intrinsic
def _mask_columns(_: Any, masks: Any, pointer: Any, stride: Any, count: Any) -> Any:
    """For each of eight columns, write a mask with a bit for each of `count` rows."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        masks, pointer, stride, count = arguments
        narrow, wide, halves = ir.VectorType(_INT32, ROW_GROUP), ir.VectorType(_INT64, ROW_GROUP), []
        middle = builder.select(builder.icmp_signed("<", count, _INT64(32)), count, _INT64(32))
        for first, end in ((_INT64(0), middle), (middle, count)):  # 32 bits fit a float's own lane
            builder.store(narrow(None), bits := emit_room(builder, narrow))
            with _emit_countdown(builder, first, end) as row:
                found = builder.sext(
                    _emit_nonzero(builder, builder.gep(pointer, [builder.mul(row, stride)])), narrow
                )
                builder.store(builder.sub(builder.shl(builder.load(bits), narrow(1)), found), bits)
            halves.append(builder.zext(builder.load(bits), wide))
        whole = builder.or_(halves[0], builder.shl(halves[1], wide(32)))
        builder.store(whole, builder.bitcast(masks, wide.as_pointer()), align=8)

    return types.void(masks, pointer, types.int64, types.int64), emit


@intrinsic
def _new_masks(_: Any) -> Any:
    return types.CPointer(types.int64)(), lambda _, builder, *__: emit_room(builder, _INT64, BLOCK)


@intrinsic
def _count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


@intrinsic
def _lowest_bit(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, given: builder.cttz(given[0], ir.IntType(1)(1))


@inlined
def _find_nonzeros(masks: Longs, left: Floats, row_step: int, depth_step: int, rows: int, depth: int) -> int:
    """Write a mask for each row of a block. Returns how many non-zeros there are."""
    if depth_step == 1:
        for row in range(rows):
            mask = 0
            for at in range(0, depth, 8):
                mask |= _nonzero_bits(shift(left, row * row_step + at)) << at
            masks[row] = mask & ~(-2 << (depth - 1))
    else:
        for row in range(0, rows, ROW_GROUP):
            _mask_columns(shift(masks, row), shift(left, row), depth_step, depth)
    count = 0
    for row in range(rows):
        count += _count_bits(masks[row])
    return count


@Part
def multiply_skipping(
    out: Floats,
    out_stride: int,
    start: Floats,
    start_stride: int,
    left: Floats,
    left_row_step: int,
    left_depth_step: int,
    right: Floats,
    right_stride: int,
    rows: int,
    columns: int,
    depth: int,
    finish: int,
    other: Floats,
    gain: float,
) -> None:
    """As `multiply`, for a depth of at least 1. One of `left`'s two steps is 1."""
    masks = _new_masks()
    for first_row in range(0, rows, BLOCK):
        height = rows - first_row if rows - first_row < BLOCK else BLOCK
        for done in range(0, depth, BLOCK):
            count, ending = (BLOCK, KEEP) if depth - done > BLOCK else (depth - done, finish)
            source, source_stride = (out, out_stride) if done else (start, start_stride)
            block = shift(left, first_row * left_row_step + done * left_depth_step)
            nonzeros = _find_nonzeros(masks, block, left_row_step, left_depth_step, height, count)
            strips = columns // STRIP * STRIP if nonzeros < _MOST_NONZEROS * height * count else 0
            for column in range(0, strips, STRIP):
                strip = shift(right, done * right_stride + column)
                for row in range(height):
                    mask, factors = masks[row], shift(block, row * left_row_step)
                    tile = load_tile(
                        _row_tile(), shift(source, (first_row + row) * source_stride + column), 0
                    )
                    if left_depth_step == 1 and first_row == 0 and done + BLOCK < depth:
                        for line in range(0, STRIP, LINE):  # the next weights, which a team-mate may hold
                            prefetch_far(strip, (BLOCK + row) * right_stride + line)
                    while mask:
                        at = _lowest_bit(mask)
                        mask &= mask - 1
                        factor = shift(factors, at * left_depth_step)
                        tile = add_outer_product(tile, factor, 0, shift(strip, at * right_stride))
                    corner = (first_row + row) * out_stride + column
                    leave_registers(tile, shift(out, corner), out_stride, ending, shift(other, corner), gain)
            if strips < columns:
                corner = first_row * out_stride + strips
                multiply(
                    shift(out, corner),
                    out_stride,
                    shift(source, first_row * source_stride + strips),
                    source_stride,
                    block,
                    left_row_step,
                    left_depth_step,
                    shift(right, done * right_stride + strips),
                    right_stride,
                    height,
                    columns - strips,
                    count,
                    ending,
                    shift(other, corner),
                    gain,
                )


@inlined
def _strip_of_row(
    shape: Registers,
    out: Floats,
    start: Floats,
    left: Floats,
    right: Floats,
    stride: int,
    depth: int,
    finish: int,
) -> None:
    tile, masks = load_tile(shape, start, 0), _new_masks()
    for done in range(0, depth, BLOCK):
        _find_nonzeros(masks, shift(left, done), 0, 1, 1, BLOCK if depth - done > BLOCK else depth - done)
        mask = masks[0]
        while mask:
            at = done + _lowest_bit(mask)
            mask &= mask - 1
            tile = add_outer_product(tile, shift(left, at), 0, shift(right, at * stride))
    leave_registers(tile, out, 0, finish, out, 1.0)


@Part
def multiply_row(
    out: Floats,
    start: Floats,
    left: Floats,
    right: Floats,
    stride: int,
    columns: int,
    depth: int,
    finish: int,
) -> None:
    """As `multiply`, for one row. Its time goes on fetching `right`, so it reads little, and in order."""
    column = 0
    while column < columns:
        operands = shift(out, column), shift(start, column), left, shift(right, column), stride, depth, finish
        if columns - column >= STRIP:
            _strip_of_row(_row_tile(), *operands)
            column += STRIP
        elif columns - column >= STRIP // 2:
            _strip_of_row(_half_row_tile(), *operands)
            column += STRIP // 2
        else:
            _strip_of_row(zero(), *operands)
            column += LANES
