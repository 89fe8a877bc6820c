"""The fully connected layer: z = a·W + b forward, δ·Wᵀ backward, and the step on ∂loss/∂W = aᵀ·δ."""

from typing import Any

from numba import int64

from plainnet.engines.fused.matrix import CLAIM, GATE, KEEP, RECTIFY, SCALE, multiply, transpose
from plainnet.engines.fused.memory import floats, shift
from plainnet.engines.fused.optimizers import Update, apply_update
from plainnet.engines.fused.records import (
    Floats,
    Layer,
    Layers,
)
from plainnet.engines.fused.rounding import multiply_rounded
from plainnet.engines.fused.skipping import STRIP, multiply_row, multiply_skipping
from plainnet.engines.fused.vector import (
    LANES,
    Tile,
    fma,
    load,
    load_tile,
    magnitude,
    store,
    store_totals,
    total,
    zero,
    zeros_of,
)
from plainnet.support.jit import helper, inlined
from plainnet.support.parts import Part


@inlined
def product(rounded: bool, skipping: bool, operands: Any) -> None:
    """One of the three forms of `multiply`."""
    if rounded:
        multiply_rounded(*operands)
    elif skipping:
        multiply_skipping(*operands)
    else:
        multiply(*operands)


@inlined
def forward(layer: Layer, parameters: Floats, first: int, end: int, sums_started: bool) -> None:
    """The sums of rows first..end. With `sums_started`, they hold the bias and the sparse part already."""
    sums = shift(floats(layer.sums), first * layer.stride)
    operands = (
        sums,
        layer.stride,
        sums if sums_started else shift(parameters, layer.bias_at),
        layer.stride if sums_started else 0,
        shift(floats(layer.input), first * layer.input_stride),
        layer.input_stride,
        1,
        shift(parameters, layer.weights_at),
        layer.stride,
        end - first,
        layer.columns,
        layer.inputs,
        RECTIFY if layer.rectified else KEEP,
        sums,
        1.0,
    )
    product(layer.rounded, layer.skips_inputs, operands)


@inlined
def forward_row(layer: Layer, parameters: Floats, sums_started: bool) -> None:
    """As `forward`, for a batch of one row."""
    sums, weights = floats(layer.sums), shift(parameters, layer.weights_at)
    start, finish = (
        sums if sums_started else shift(parameters, layer.bias_at),
        RECTIFY if layer.rectified else KEEP,
    )
    multiply_row(sums, start, floats(layer.input), weights, layer.stride, layer.columns, layer.inputs, finish)


@inlined
def backward(layers: Layers, index: int, parameters: Floats, zeros: Floats, first: int, end: int) -> None:
    """The layer below's δ = (δ·Wᵀ) ⊙ slopes, for rows first..end. Embeddings have a slope of 1."""
    layer = layers[index]
    finish, other, gain = KEEP, layer.input, 1.0
    if index > 0:
        below = layers[index - 1]
        if below.rectified:
            finish, gain = GATE, 1.0 / (1.0 - below.dropout)
        else:
            finish, other = SCALE, below.slopes
    operands = (
        shift(floats(layer.input_deltas), first * layer.input_stride),
        layer.input_stride,
        zeros,
        0,
        shift(floats(layer.deltas), first * layer.stride),
        layer.stride,
        1,
        shift(parameters, layer.transposed_at),
        layer.input_stride,
        end - first,
        layer.back_columns,
        layer.units,
        finish,
        shift(floats(other), first * layer.input_stride),
        gain,
    )
    product(layer.rounded, layer.skips_deltas, operands)


@inlined
def step_weights(
    layer: Layer,
    parameters: Floats,
    update: Update,
    zeros: Floats,
    gradients: Floats,
    rows: int,
    first_input: int,
    end_input: int,
) -> float:
    """Step rows first_input..end_input of W on a batch of `rows`. Returns their gradient's squared norm."""
    in_team = end_input - first_input < layer.inputs
    stride, height, squares = layer.stride, layer.panel, zero()
    for panel in range(first_input, end_input, height):
        count = height if height < end_input - panel else end_input - panel
        weights = shift(parameters, layer.weights_at + panel * stride)
        spare = shift(gradients, height * stride)
        weight_gradient(layer, gradients, spare, zeros, rows, panel, count, weights, in_team)
        squares = squares + apply_update(update, weights, gradients, count, layer.columns, stride)
        copy_transposed(layer, parameters, panel, count)
    return total(squares)


@Part
def weight_gradient(
    layer: Layer,
    out: Floats,
    spare: Floats,
    zeros: Floats,
    rows: int,
    first_input: int,
    count: int,
    weights: Floats,
    in_team: bool,
) -> None:
    """`count` rows of aᵀ·δ. Only a left side's zeros can be skipped, so for δ's it is made as (δᵀ·a)ᵀ.

    That needs a `spare` matrix of as many rows, rounded up to whole vectors. Team-mates have read the same
    rows of `weights`, so those are taken from their caches while the product runs, ready for the step.
    """
    a = shift(floats(layer.input), first_input), layer.input_stride, count
    deltas = floats(layer.deltas), layer.stride, layer.columns
    turned = layer.skips_deltas and not layer.skips_inputs and count >= STRIP and first_input % LANES == 0
    (left, left_stride, height), (right, right_stride, width) = (deltas, a) if turned else (a, deltas)
    to, stride = (spare, (count + LANES - 1) // LANES * LANES) if turned else (out, layer.stride)
    operands = (
        to,
        stride,
        zeros,
        0,
        left,
        1,
        left_stride,
        right,
        right_stride,
        height,
        width,
        rows,
        CLAIM if in_team and not turned else KEEP,
        weights,
        1.0,
    )
    product(layer.rounded, turned or layer.skips_inputs, operands)
    if turned:
        transpose(out, layer.stride, spare, stride, height, width)


@inlined
def copy_transposed(layer: Layer, parameters: Floats, first_input: int, count: int) -> None:
    """The backward pass reads Wᵀ by rows, so it has a copy of its own."""
    needed = layer.back_columns - first_input
    if needed > 0:
        to = shift(parameters, layer.transposed_at + first_input)
        weights = shift(parameters, layer.weights_at + first_input * layer.stride)
        transpose(
            to, layer.input_stride, weights, layer.stride, count if count < needed else needed, layer.units
        )


@helper
def _sum_rows(
    out: Floats, matrix: Floats, rows: int, columns: int, stride: int, factors: Floats, step: int
) -> None:
    """out = Σ factors[row · step] · matrix[row]."""
    for column in range(0, columns, LANES):
        a = b = c = d = zero()  # four running sums, so that each addition need not wait for the last
        values, factor = shift(matrix, column), factors
        for _ in range(rows // 4):
            a, b = fma(load(values, 0), factor[0], a), fma(load(values, stride), factor[step], b)
            c = fma(load(values, 2 * stride), factor[2 * step], c)
            d = fma(load(values, 3 * stride), factor[3 * step], d)
            values, factor = shift(values, 4 * stride), shift(factor, 4 * step)
        for row in range(rows % 4):
            a = fma(load(values, row * stride), factor[row * step], a)
        store(out, column, (a + b) + (c + d))


@inlined
def step_bias(
    layer: Layer, parameters: Floats, update: Update, one: Floats, gradients: Floats, rows: int
) -> float:
    """∂loss/∂b is the sum of δ over the batch. Returns its squared norm."""
    unit_gradients, columns = floats(layer.unit_gradients), layer.columns
    _sum_rows(gradients, floats(layer.deltas), rows, columns, layer.stride, one, int64(0))
    for unit in range(0, columns, LANES):
        store(unit_gradients, unit, load(unit_gradients, unit) + magnitude(load(gradients, unit)))
    return total(apply_update(update, shift(parameters, layer.bias_at), gradients, 1, columns, columns))


# A layer of one unit would fill one lane of each tile, so its vectors run along the inputs instead.
_SINGLE_ROWS = 4
_single_tile = zeros_of(Tile(_SINGLE_ROWS, 1))


@inlined
def forward_single(layer: Layer, parameters: Floats, first: int, end: int) -> None:
    weights, bias, sums = shift(parameters, layer.weights_at), parameters[layer.bias_at], floats(layer.sums)
    inputs, stride, input_stride, rectified = layer.inputs, layer.stride, layer.input_stride, layer.rectified
    for row in range(first, end, _SINGLE_ROWS):
        products, values = _single_tile(), shift(floats(layer.input), row * input_stride)
        for column in range(0, inputs, LANES):
            factors = load_tile(products, shift(weights, column), 0)
            products = fma(load_tile(products, shift(values, column), input_stride), factors, products)
        store_totals(shift(sums, row * stride), stride, products, bias)
    for row in range(first, end if rectified else first):
        if sums[row * stride] < 0:
            sums[row * stride] = 0.0


@inlined
def step_single(layer: Layer, parameters: Floats, update: Update, gradients: Floats, rows: int) -> float:
    inputs = layer.inputs
    _sum_rows(
        gradients, floats(layer.input), rows, inputs, layer.input_stride, floats(layer.deltas), layer.stride
    )
    store(gradients, inputs, zero())  # the padding must get no gradient
    return total(apply_update(update, shift(parameters, layer.weights_at), gradients, 1, inputs, inputs))
