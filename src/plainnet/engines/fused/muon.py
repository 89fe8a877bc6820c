"""Muon's step on a dense layer's matrix: its momentum, made nearly orthogonal. See `StepRule`."""

import math
from typing import Any

import numpy as np

from plainnet.engines.fused.dense import product, weight_gradient
from plainnet.engines.fused.matrix import KEEP, ROW_GROUP, transpose
from plainnet.engines.fused.memory import floats, shift
from plainnet.engines.fused.optimizers import clear, hold
from plainnet.engines.fused.records import (
    LINE,
    Floats,
    Layer,
    Rule,
    Work,
)
from plainnet.engines.fused.vector import LANES, fma, load, store, total, zero
from plainnet.engines.interface import MUON_EPSILON, MUON_POLYNOMIAL, MUON_SIZE
from plainnet.support.jit import helper, inlined
from plainnet.support.parts import Part

_LINEAR, _CUBIC, _QUINTIC = MUON_POLYNOMIAL
_STRIP = 2 * LANES  # the width of a tile


@helper
def _symmetric(
    out: Floats, left: Floats, right: Floats, size: int, depth: int, stride: int, zeros: Floats, rounded: bool
) -> None:
    """out = leftᵀ·right, known to be a symmetric (size, size). Only its lower strips are multiplied."""
    strip = size if size % _STRIP else _STRIP  # a ragged edge would spill into the padding
    for first in range(0, size, strip):
        corner, a, b = shift(out, first * stride + first), shift(left, first), shift(right, first)
        sides = a, 1, stride, b, stride, size - first, strip, depth
        product(rounded, False, (corner, stride, zeros, 0, *sides, KEEP, corner, 1.0))
        below, beside = shift(corner, strip * stride), shift(corner, strip)
        transpose(beside, stride, below, stride, size - first - strip, strip)


@helper
def _scale(out: Floats, square: Floats, size: int, stride: int, factor: float, diagonal: float) -> float:
    """out = factor·square + diagonal·I. Returns the first term's squared norm."""
    squares = zero()
    for row in range(size):
        for at in range(row * stride, row * stride + size, LANES):
            value = load(square, at) * factor
            squares = fma(value, value, squares)
            store(out, at, value)
        out[row * stride + row] += diagonal
    return total(squares)


@inlined
def _find_factor(
    spare: Floats,
    x: Floats,
    rows: int,
    size: int,
    stride: int,
    norm: float,
    rounds: int,
    zeros: Floats,
    rounded: bool,
) -> Floats:
    """The F that makes X·F nearly orthogonal, for a (rows, size) X of this squared norm.

    A round is X ← X·P, where P = a + b·A + c·A² and A = XᵀX. It takes A to P·A·P, so X is read only once.
    """
    room = (size + ROW_GROUP) * stride
    gram, other, polynomial, factor = (
        spare,
        shift(spare, room),
        shift(spare, 2 * room),
        shift(spare, 3 * room),
    )
    _symmetric(gram, x, x, size, rows, stride, zeros, rounded)
    first = 1.0 / (norm + MUON_EPSILON)  # these two bring the singular values under 1
    second = 1.0 / math.sqrt(_scale(gram, gram, size, stride, first, 0.0) + MUON_EPSILON)
    _scale(gram, gram, size, stride, second, 0.0)
    for number in range(rounds):
        if number:
            _symmetric(other, polynomial, gram, size, size, stride, zeros, rounded)
            _symmetric(gram, other, polynomial, size, size, stride, zeros, rounded)
        _scale(other, gram, size, stride, _QUINTIC, _CUBIC)
        _symmetric(polynomial, gram, other, size, size, stride, zeros, rounded)
        for row in range(size):
            polynomial[row * stride + row] += _LINEAR
        if number:
            _symmetric(other, factor, polynomial, size, size, stride, zeros, rounded)
            factor, other = other, factor
        else:
            _scale(factor, polynomial, size, stride, math.sqrt(first * second), 0.0)
    return factor


def scratch_rows(inputs: Any, units: Any) -> Any:
    """The room that `step_matrix` needs, in rows of the stride: for X, its direction, and four squares."""
    return inputs + np.maximum(inputs, units) + 2 * LINE + 4 * (units + ROW_GROUP)


@Part
def step_matrix(
    work: Work, layer: Layer, rule: Rule, parameters: Floats, scratch: Floats, rows: int, rate: float
) -> float:
    """Step all of W on a batch of `rows`. Returns its gradient's squared norm."""
    inputs, units, columns, stride = layer.inputs, layer.units, layer.columns, layer.stride
    if inputs == 0:
        return 0.0
    longer, shorter = (inputs, units) if inputs > units else (units, inputs)
    x, direction, zeros = scratch, shift(scratch, (inputs + LINE) * stride), floats(work.zeros)
    spare = shift(direction, (longer + LINE) * stride)
    weights = shift(parameters, layer.weights_at)
    moments = shift(weights, work.moment_distance)

    weight_gradient(layer, x, direction, zeros, rows, 0, inputs, weights, False)
    momentum, bounded = rule.momentum, rule.bounded  # read once: for all LLVM knows, a store may change them
    squares = norm = zero()
    for row in range(inputs):
        for at in range(row * stride, row * stride + columns, LANES):
            gradient = load(x, at)
            moment = fma(load(moments, at), momentum, gradient)
            ahead = fma(moment, momentum, gradient)  # Nesterov's
            squares, norm = fma(gradient, gradient, squares), fma(ahead, ahead, norm)
            store(moments, at, moment)
            store(x, at, ahead)

    tall = x
    if inputs < units:  # the factor is found on the shorter side, and so multiplies from the left
        tall, padded = direction, (inputs + LANES - 1) // LANES * LANES
        clear(shift(x, inputs * stride), (padded - inputs) * stride)
        transpose(tall, stride, x, stride, padded, units)
    factor = _find_factor(
        spare, tall, longer, shorter, stride, total(norm), rule.muon_rounds, zeros, layer.rounded
    )
    left, right = (factor, x) if inputs < units else (x, factor)
    sides = left, stride, 1, right, stride, inputs, columns, shorter
    product(layer.rounded, False, (direction, stride, zeros, 0, *sides, KEEP, x, 1.0))

    size = -rate * rule.matrix_rate * MUON_SIZE * math.sqrt(longer)
    shrink = 1.0 - rate * rule.weight_decay
    for row in range(inputs):
        for at in range(row * stride, row * stride + columns, LANES):
            weight = fma(load(direction, at), size, load(weights, at) * shrink)
            store(weights, at, hold(weight, weights, at, work.moment_distance) if bounded else weight)
    return total(squares)
