"""The matrix product, in register tiles. Forward, backward and gradient passes all go through it."""

from plainnet.engines.fused.memory import shift
from plainnet.engines.fused.records import (
    Floats,
    Registers,
)
from plainnet.engines.fused.vector import (
    LANES,
    Tile,
    add_outer_product,
    claim_tile,
    load_tile,
    store_tile,
    transpose_8x8,
    where_above,
    zeros_of,
)
from plainnet.support.jit import inlined
from plainnet.support.parts import Part

# Matrices have room for their rows rounded up to this, and workers split rows at multiples of it.
ROW_GROUP = 8

# The main tile leaves registers free for one row of `right` and one broadcast; the others finish the edges.
_MAIN_ROWS, _SHORT_ROWS = (8 if LANES == 16 else 6), 4
_main_tile = zeros_of(Tile(_MAIN_ROWS, 2))
_short_tile = zeros_of(Tile(_SHORT_ROWS, 2))
_narrow_tile = zeros_of(Tile(ROW_GROUP, 1))

# A block of `left` stays in the second-level cache, and a strip of `right` in the first.
_ROW_BLOCK, _DEPTH_BLOCK = 144, 256

# What happens to a tile as it leaves the registers.
KEEP, RECTIFY, GATE, SCALE, CLAIM = range(5)


@inlined
def leave_registers(
    tile: Registers, out: Floats, out_stride: int, finish: int, other: Floats, gain: float
) -> None:
    if finish == KEEP:
        store_tile(out, out_stride, tile)
    elif finish == RECTIFY:
        store_tile(out, out_stride, where_above(0.0, tile, 0.0, tile))  # NaN passes, so divergence shows
    elif finish == GATE:
        store_tile(out, out_stride, where_above(load_tile(tile, other, out_stride), 0.0, tile * gain, 0.0))
    elif finish == CLAIM:
        store_tile(out, out_stride, tile)
        claim_tile(tile, other, out_stride)
    else:
        store_tile(out, out_stride, tile * load_tile(tile, other, out_stride))


@inlined
def _tile(
    shape: Registers,
    out: Floats,
    out_stride: int,
    start: Floats,
    start_stride: int,
    left: Floats,
    left_row_step: int,
    left_depth_step: int,
    right: Floats,
    right_stride: int,
    depth: int,
    finish: int,
    other: Floats,
    gain: float,
) -> None:
    tile = load_tile(shape, start, start_stride)
    for _ in range(depth):
        tile = add_outer_product(tile, left, left_row_step, right)
        left = shift(left, left_depth_step)
        right = shift(right, right_stride)
    leave_registers(tile, out, out_stride, finish, other, gain)


@Part
def multiply(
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
    """out = finish(start + left · right), for (rows, depth) `left` and (depth, columns) `right`.

    `left` has a step for each axis, so it may be transposed. A `start_stride` of 0 repeats one row: a bias.
    `other` is laid out like `out`: GATE multiplies by `gain` where it is positive and by 0 elsewhere,
    SCALE multiplies by it, and CLAIM only prefetches it for writing.
    Every sum runs in the order of depth, so no result depends on how rows are split.
    """
    for first_row in range(0, rows, _ROW_BLOCK):
        # An even count splits into main and short tiles without passing the next multiple of ROW_GROUP.
        end_row = rows + rows % 2 if rows - first_row < _ROW_BLOCK else first_row + _ROW_BLOCK
        done = 0
        while True:
            count = depth - done if depth - done <= _DEPTH_BLOCK * 5 // 4 else _DEPTH_BLOCK
            last = done + count == depth
            source, source_stride = (out, out_stride) if done else (start, start_stride)
            for column in range(0, columns, 2 * LANES):
                row = first_row
                while row < end_row:
                    corner = row * out_stride + column
                    operands = (
                        shift(out, corner),
                        out_stride,
                        shift(source, row * source_stride + column),
                        source_stride,
                        shift(left, row * left_row_step + done * left_depth_step),
                        left_row_step,
                        left_depth_step,
                        shift(right, done * right_stride + column),
                        right_stride,
                        count,
                        finish if last else KEEP,
                        shift(other, corner),
                        gain,
                    )
                    remaining = end_row - row
                    if columns - column <= LANES:
                        _tile(_narrow_tile(), *operands)
                        row += ROW_GROUP
                    elif remaining == _MAIN_ROWS or remaining >= _MAIN_ROWS + _SHORT_ROWS:
                        _tile(_main_tile(), *operands)
                        row += _MAIN_ROWS
                    else:
                        _tile(_short_tile(), *operands)
                        row += _SHORT_ROWS
            done += count
            if last:
                break


@Part
def transpose(out: Floats, out_stride: int, matrix: Floats, stride: int, rows: int, columns: int) -> None:
    """out = matrixᵀ, in whole squares of eight."""
    for row in range(0, rows, 8):
        to, source = shift(out, row), shift(matrix, row * stride)
        for _ in range(0, columns, 8):
            transpose_8x8(to, out_stride, source, stride)
            to, source = shift(to, 8 * out_stride), shift(source, 8)
