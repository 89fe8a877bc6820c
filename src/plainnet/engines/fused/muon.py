"""Muon's step on a dense layer's matrix: its momentum, made nearly orthogonal. See `StepRule`."""

import math

from plainnet.engines.fused.matrix import KEEP, ROW_GROUP, multiply
from plainnet.engines.fused.memory import floats, shift
from plainnet.engines.fused.optimizers import hold
from plainnet.engines.fused.records import (
    Floats,
    Layer,
    Rule,
    Work,
)
from plainnet.engines.fused.skipping import multiply_skipping
from plainnet.engines.fused.vector import LANES, fma, load, store, total, transpose_8x8, zero
from plainnet.engines.interface import MUON_EPSILON, MUON_POLYNOMIAL, MUON_SIZE
from plainnet.support.jit import helper, inlined
from plainnet.support.parts import Part

_LINEAR, _CUBIC, _QUINTIC = MUON_POLYNOMIAL
_STRIP = 2 * LANES  # the width of a tile


@helper
def _product(
    layer: Layer,
    out: Floats,
    zeros: Floats,
    left: Floats,
    right: Floats,
    rows: int,
    depth: int,
    symmetric: bool,
) -> None:
    """out = left·right, for matrices with the layer's stride and columns.

    If `symmetric`, out = leftᵀ·right is known to be so, and only its lower strips are multiplied.
    """
    stride, columns = layer.stride, layer.columns
    row_step, depth_step = (1, stride) if symmetric else (stride, 1)
    strip = (
        _STRIP if symmetric and rows % _STRIP == 0 else columns
    )  # a ragged edge would spill into the padding
    for first in range(0, columns, strip):
        corner = shift(out, first * stride + first)
        multiply(
            corner,
            stride,
            zeros,
            0,
            shift(left, first * row_step),
            row_step,
            depth_step,
            shift(right, first),
            stride,
            rows - first,
            strip,
            depth,
            KEEP,
            corner,
            1.0,
        )
        for row in range(first + strip, columns, 8):
            for column in range(first, first + strip, 8):
                transpose_8x8(
                    shift(out, column * stride + row), stride, shift(out, row * stride + column), stride
                )


@inlined
def _gradient(layer: Layer, out: Floats, spare: Floats, zeros: Floats, rows: int) -> None:
    """out = aᵀ·δ. Only a left side's zeros can be skipped, so for δ's it is made as (δᵀ·a)ᵀ."""
    a = floats(layer.input), layer.input_stride, layer.inputs
    deltas = floats(layer.deltas), layer.stride, layer.columns
    turned = layer.skips_deltas and not layer.skips_inputs
    (left, left_stride, height), (right, stride, width) = (deltas, a) if turned else (a, deltas)
    to = spare if turned else out
    operands = (to, stride, zeros, 0, left, 1, left_stride, right, stride, height, width, rows, KEEP, to, 1.0)
    multiply_skipping(*operands) if turned or layer.skips_inputs else multiply(*operands)
    for row in range(0, height if turned else 0, 8):
        for column in range(0, width, 8):
            corner = shift(spare, row * stride + column)
            transpose_8x8(shift(out, column * left_stride + row), left_stride, corner, stride)


@inlined
def _scale(layer: Layer, out: Floats, square: Floats, factor: float, diagonal: float) -> float:
    """out = factor·square + diagonal·I, for (units, units). Returns the first term's squared norm."""
    squares = zero()
    for row in range(layer.units):
        for at in range(row * layer.stride, row * layer.stride + layer.columns, LANES):
            value = load(square, at) * factor
            squares = fma(value, value, squares)
            store(out, at, value)
        out[row * layer.stride + row] += diagonal
    return total(squares)


@Part
def step_matrix(
    work: Work, layer: Layer, rule: Rule, parameters: Floats, scratch: Floats, rows: int, rate: float
) -> float:
    """Step all of W on a batch of `rows`. Returns its gradient's squared norm."""
    inputs, units, columns, stride, zeros = (
        layer.inputs,
        layer.units,
        layer.columns,
        layer.stride,
        floats(work.zeros),
    )
    tall, square = (inputs + ROW_GROUP) * stride, (units + ROW_GROUP) * stride
    x, other, gram = scratch, shift(scratch, tall), shift(scratch, 2 * tall)
    inner, factor = shift(gram, square), shift(gram, 2 * square)
    weights = shift(parameters, layer.weights_at)
    moments = shift(weights, work.moment_distance)

    _gradient(layer, x, other, zeros, rows)
    squares = norm = zero()
    for row in range(inputs):
        for at in range(row * stride, row * stride + columns, LANES):
            gradient = load(x, at)
            moment = fma(load(moments, at), rule.momentum, gradient)
            ahead = fma(moment, rule.momentum, gradient)  # Nesterov's
            squares, norm = fma(gradient, gradient, squares), fma(ahead, ahead, norm)
            store(moments, at, moment)
            store(x, at, ahead)

    # X ← X·(a + b·A + c·A²) with A = XᵀX. The first round also brings the singular values under 1.
    for number in range(rule.muon_rounds):
        _product(layer, gram, zeros, x, x, units, inputs, True)
        scale = 1.0
        if number == 0:
            first = 1.0 / (total(norm) + MUON_EPSILON)
            second = 1.0 / math.sqrt(_scale(layer, gram, gram, first, 0.0) + MUON_EPSILON)
            _scale(layer, gram, gram, second, 0.0)
            scale = math.sqrt(first * second)
        _scale(layer, inner, gram, _QUINTIC, _CUBIC)
        _product(layer, factor, zeros, gram, inner, units, units, True)
        _scale(layer, factor, factor, scale, scale * _LINEAR)
        _product(layer, other, zeros, x, factor, inputs, units, False)
        x, other = other, x

    size = -rate * rule.matrix_rate * MUON_SIZE * math.sqrt(max(inputs, units))
    shrink = 1.0 - rate * rule.weight_decay
    for row in range(inputs):
        for at in range(row * stride, row * stride + columns, LANES):
            weight = fma(load(x, at), size, load(weights, at) * shrink)
            store(weights, at, hold(weight, weights, at, work.moment_distance) if rule.bounded else weight)
    return total(squares)
