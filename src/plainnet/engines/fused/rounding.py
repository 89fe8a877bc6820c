"""The matrix product with its factors rounded to bfloat16, which AMD's processors multiply twice as fast.

A word is two factors that are next to each other in depth, in the room of one float. Sums stay in float32.
"""

import sys
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from plainnet.engines.fused.matrix import KEEP, ROW_GROUP, leave_registers
from plainnet.engines.fused.memory import FEATURES, PROCESSOR, call, on_stack, shift
from plainnet.engines.fused.records import LINE, Floats, Registers
from plainnet.engines.fused.vector import (
    LANES,
    VECTOR,
    Tile,
    load,
    load_tile,
    outer_product_by,
    store,
    zero,
    zeros_of,
)
from plainnet.support.jit import inlined
from plainnet.support.parts import Part

# Intel's processors have the instruction too, but gain nothing by it. Windows guards a large stack frame
# with a call that compiled kernels may not find.
CAN_ROUND = "avx512bf16" in FEATURES and PROCESSOR.startswith("znver") and sys.platform == "linux"
LEAST_SIDE = 16  # a product must have more rows and depth than this to repay the rounding

# The words of a block of `left` stay in the second-level cache, and those of a strip of `right` in the first.
ROW_BLOCK, DEPTH_BLOCK, _STRIP = 128, 256, 2 * LANES
_STRIDE = ROW_BLOCK + LINE  # a block's words are a square, whichever way they lie
_left_room, _right_room = on_stack(ROW_BLOCK * _STRIDE), on_stack(DEPTH_BLOCK // 2 * _STRIP)
_main_tile, _narrow_tile = zeros_of(Tile(ROW_GROUP, 2)), zeros_of(Tile(ROW_GROUP, 1))

_HALVES, _WORDS = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(ir.IntType(32), LANES)


def _words_in(order: list[int]) -> Any:
    """A function that rounds the lanes of two vectors, and puts them in this order."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        first, second = (builder.extract_value(each, 0) for each in arguments)
        halves = call(builder, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", _HALVES, second, first)
        halves = builder.shuffle_vector(halves, halves, ir.VectorType(ir.IntType(32), 2 * LANES)(order))
        return VECTOR.pack(builder, [builder.bitcast(halves, VECTOR.register)])

    return intrinsic(lambda _, first, second: (VECTOR(first, second), emit))


def _multiply_add(builder: Any, left: Any, right: Any, sums: Any) -> Any:
    words = (builder.bitcast(each, _WORDS) for each in (left, right))
    return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, *words)


_end_to_end = _words_in(list(range(2 * LANES)))
_interleaved = _words_in([lane + side for lane in range(LANES) for side in (0, LANES)])
_add_outer_products = outer_product_by(_multiply_add)


@inlined
def _round_along(words: Floats, values: Floats, stride: int, rows: int, depth: int) -> None:
    """(rows, depth) values to (rows, depth / 2) words."""
    for _ in range(rows):
        for at in range(0, depth, 2 * LANES):
            second = load(values, at + LANES) if at + LANES < depth else zero()
            store(words, at >> 1, _end_to_end(load(values, at), second))
        if depth % 2:  # what lies beyond may be NaN
            last = zero() + values[depth - 1]
            store(words, depth >> 1, _interleaved(last, zero()))
        words, values = shift(words, _STRIDE), shift(values, stride)


@inlined
def _round_across(
    words: Floats, words_stride: int, values: Floats, stride: int, width: int, depth: int
) -> None:
    """(depth, width) values to (depth / 2, width) words."""
    for row in range(0, depth, 2):
        for at in range(0, width, LANES):
            second = load(values, at + stride) if row + 1 < depth else zero()
            store(words, at, _interleaved(load(values, at), second))
        words, values = shift(words, words_stride), shift(values, 2 * stride)


@inlined
def _add_products(
    tile: Registers, left: Floats, left_row_step: int, left_depth_step: int, right: Floats, depth: int
) -> Registers:
    for _ in range(0, depth, 2):
        tile = _add_outer_products(tile, left, left_row_step, right)
        left, right = shift(left, left_depth_step), shift(right, _STRIP)
    return tile


@Part
def multiply_rounded(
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
    """As `multiply`, for a depth of at least 1. One of `left`'s steps must be 1."""
    left_words, right_words = _left_room(), _right_room()
    row_step, depth_step = (_STRIDE, 1) if left_depth_step == 1 else (1, _STRIDE)
    rows = (rows + ROW_GROUP - 1) // ROW_GROUP * ROW_GROUP
    for first in range(0, rows, ROW_BLOCK):
        height = rows - first if rows - first < ROW_BLOCK else ROW_BLOCK
        for done in range(0, depth, DEPTH_BLOCK):
            count, ending = (DEPTH_BLOCK, KEEP) if depth - done > DEPTH_BLOCK else (depth - done, finish)
            source, source_stride = (out, out_stride) if done else (start, start_stride)
            block = shift(left, first * left_row_step + done * left_depth_step)
            if left_depth_step == 1:
                _round_along(left_words, block, left_row_step, height, count)
            else:
                _round_across(left_words, _STRIDE, block, left_depth_step, height, count)
            for column in range(0, columns, _STRIP):
                width = _STRIP if columns - column > LANES else LANES
                strip = shift(right, done * right_stride + column)
                _round_across(right_words, _STRIP, strip, right_stride, width, count)
                for row in range(first, first + height, ROW_GROUP):
                    corner, sums = row * out_stride + column, shift(source, row * source_stride + column)
                    sides = (
                        shift(left_words, (row - first) * row_step),
                        row_step,
                        depth_step,
                        right_words,
                        count,
                    )
                    to = shift(out, corner), out_stride, ending, shift(other, corner), gain
                    if width == _STRIP:
                        main = _add_products(load_tile(_main_tile(), sums, source_stride), *sides)
                        leave_registers(main, *to)
                    else:
                        narrow = _add_products(load_tile(_narrow_tile(), sums, source_stride), *sides)
                        leave_registers(narrow, *to)
