"""The fully connected layer: z = a·W + b forward, δ·Wᵀ backward, and the step on ∂loss/∂W = aᵀ·δ."""

from plainnet.engines.fused.matrix import GATE, KEEP, RECTIFY, SCALE, multiply
from plainnet.engines.fused.memory import floats, shift
from plainnet.engines.fused.optimizers import Update, apply_update
from plainnet.engines.fused.records import (
    Floats,
    Layer,
    Layers,
)
from plainnet.engines.fused.skipping import multiply_skipping
from plainnet.engines.fused.vector import LANES, fma, load, magnitude, store, total, transpose_8x8, zero
from plainnet.support.jit import helper, inlined

# Rows of W whose gradient is made and applied together, while it is still in the first-level cache.
PANEL = 24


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
    multiply_skipping(*operands) if layer.skips_inputs else multiply(*operands)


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
    multiply_skipping(*operands) if layer.skips_deltas else multiply(*operands)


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
    stride, input_stride = layer.stride, layer.input_stride
    squares = zero()
    for panel in range(first_input, end_input, PANEL):
        count = min(PANEL, end_input - panel)
        weights = shift(parameters, layer.weights_at + panel * stride)
        operands = (
            gradients,
            stride,
            zeros,
            0,
            shift(floats(layer.input), panel),
            1,
            input_stride,
            floats(layer.deltas),
            stride,
            count,
            layer.columns,
            rows,
            KEEP,
            gradients,
            1.0,
        )
        multiply_skipping(*operands) if layer.skips_inputs else multiply(*operands)
        squares = squares + apply_update(update, weights, gradients, count, layer.columns, stride)
        transpose(layer, parameters, panel, min(count, layer.back_columns - panel))
    return total(squares)


@helper
def transpose(layer: Layer, parameters: Floats, first_input: int, count: int) -> None:
    """The backward pass reads Wᵀ by rows, so it has a copy of its own."""
    stride, input_stride = layer.stride, layer.input_stride
    for row in range(first_input, first_input + count, 8):
        weights, to = (
            shift(parameters, layer.weights_at + row * stride),
            shift(parameters, layer.transposed_at + row),
        )
        for _ in range(0, layer.units, 8):
            transpose_8x8(to, input_stride, weights, stride)
            weights, to = shift(weights, 8), shift(to, 8 * input_stride)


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
    _sum_rows(gradients, floats(layer.deltas), rows, columns, layer.stride, one, 0)
    for unit in range(0, columns, LANES):
        store(unit_gradients, unit, load(unit_gradients, unit) + magnitude(load(gradients, unit)))
    return total(apply_update(update, shift(parameters, layer.bias_at), gradients, 1, columns, columns))


# A layer of one unit would fill one lane of each tile, so its vectors run along the inputs instead.


@inlined
def forward_single(layer: Layer, parameters: Floats, first: int, end: int) -> None:
    weights, bias, sums = shift(parameters, layer.weights_at), parameters[layer.bias_at], floats(layer.sums)
    inputs, stride, input_stride, rectified = layer.inputs, layer.stride, layer.input_stride, layer.rectified
    for row in range(first, end):
        products, values = zero(), shift(floats(layer.input), row * input_stride)
        for column in range(0, inputs, LANES):
            products = fma(load(values, column), load(weights, column), products)
        z = total(products) + bias
        sums[row * stride] = 0.0 if rectified and z < 0 else z


@inlined
def step_single(layer: Layer, parameters: Floats, update: Update, gradients: Floats, rows: int) -> float:
    inputs = layer.inputs
    _sum_rows(
        gradients, floats(layer.input), rows, inputs, layer.input_stride, floats(layer.deltas), layer.stride
    )
    store(gradients, inputs, zero())  # the padding must get no gradient
    return total(apply_update(update, shift(parameters, layer.weights_at), gradients, 1, inputs, inputs))
