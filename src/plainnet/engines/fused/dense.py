"""The fully connected layer: z = a·W + b forward, δ·Wᵀ backward, and the step on ∂loss/∂W = aᵀ·δ."""

from numba import int64  # keeps a constant from compiling its own copy of the callee

from plainnet.engines.fused.matrix import GATE, KEEP, RECTIFY, SCALE, multiply
from plainnet.engines.fused.memory import floats, shift
from plainnet.engines.fused.optimizers import Update, apply_update
from plainnet.engines.fused.records import Pointer, Record, Records
from plainnet.engines.fused.vector import LANES, load, magnitude, store, total, transpose_8x8, zero
from plainnet.support.jit import inlined

# Rows of W whose gradient is made and applied together, while it is still in the first-level cache.
PANEL = 24


@inlined
def forward(layer: Record, parameters: Pointer, first: int, end: int, sums_started: bool) -> None:
    """The sums of rows first..end. `sums_started` says that they hold the bias and the sparse part already."""
    sums = shift(floats(layer.sums), first * layer.stride)
    multiply(
        sums,
        layer.stride,
        sums if sums_started else shift(parameters, layer.bias_at),
        layer.stride if sums_started else 0,
        shift(floats(layer.input), first * layer.input_stride),
        layer.input_stride,
        int64(1),
        shift(parameters, layer.weights_at),
        layer.stride,
        end - first,
        layer.columns,
        layer.inputs,
        RECTIFY if layer.rectified else KEEP,
        sums,
        1.0,
    )


@inlined
def backward(layers: Records, index: int, parameters: Pointer, zeros: Pointer, first: int, end: int) -> None:
    """The layer below's δ = (δ·Wᵀ) ⊙ slopes, for rows first..end. Embeddings have a slope of 1."""
    layer = layers[index]
    finish, other, gain = KEEP, layer.input, 1.0
    if index > 0:
        below = layers[index - 1]
        if below.rectified:
            finish, gain = GATE, 1.0 / (1.0 - below.dropout)
        else:
            finish, other = SCALE, below.slopes
    multiply(
        shift(floats(layer.input_deltas), first * layer.input_stride),
        layer.input_stride,
        zeros,
        int64(0),
        shift(floats(layer.deltas), first * layer.stride),
        layer.stride,
        int64(1),
        shift(parameters, layer.transposed_at),
        layer.input_stride,
        end - first,
        layer.back_columns,
        layer.units,
        finish,
        shift(floats(other), first * layer.input_stride),
        gain,
    )


@inlined
def step_weights(
    layer: Record,
    parameters: Pointer,
    update: Update,
    zeros: Pointer,
    gradients: Pointer,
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
        multiply(
            gradients,
            stride,
            zeros,
            int64(0),
            shift(floats(layer.input), panel),
            int64(1),
            input_stride,
            floats(layer.deltas),
            stride,
            count,
            layer.columns,
            rows,
            int64(KEEP),
            gradients,
            1.0,
        )
        squares = squares + apply_update(update, weights, gradients, count, layer.columns, stride)
        # The backward pass reads Wᵀ by rows, so it has a copy of its own.
        transposed = shift(parameters, layer.transposed_at + panel)
        for row in range(0, min(count, layer.back_columns - panel), 8):
            for unit in range(0, layer.units, 8):
                to = shift(transposed, unit * input_stride + row)
                transpose_8x8(to, input_stride, shift(weights, row * stride + unit), stride)
    return total(squares)


@inlined
def step_bias(layer: Record, parameters: Pointer, update: Update, gradients: Pointer, rows: int) -> float:
    """∂loss/∂b is the sum of δ over the batch. Returns its squared norm."""
    deltas, unit_gradients, stride = floats(layer.deltas), floats(layer.unit_gradients), layer.stride
    for unit in range(0, layer.columns, LANES):
        # Four running sums, so that each addition need not wait for the last.
        a = b = c = d = zero()
        for row in range(0, rows - 3, 4):
            at = row * stride + unit
            a, b = a + load(deltas, at), b + load(deltas, at + stride)
            c, d = c + load(deltas, at + 2 * stride), d + load(deltas, at + 3 * stride)
        for row in range(rows - rows % 4, rows):
            a = a + load(deltas, row * stride + unit)
        gradient = (a + b) + (c + d)
        store(gradients, unit, gradient)
        store(unit_gradients, unit, load(unit_gradients, unit) + magnitude(gradient))
    return total(
        apply_update(update, shift(parameters, layer.bias_at), gradients, int64(1), layer.columns, stride)
    )
