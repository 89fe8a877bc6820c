"""Activations and dropout: each value beside its slope."""

from plainnet.engines.fused.memory import floats, shift
from plainnet.engines.fused.noise import draw_tile
from plainnet.engines.fused.records import (
    LEAKY_RELU,
    RELU,
    SIGMOID,
    SILU,
    TANH,
    Layer,
    Registers,
)
from plainnet.engines.fused.vector import (
    LANES,
    Tile,
    fma,
    load_tile,
    shift_into_exponent,
    store_tile,
    where_above,
    zeros_of,
)
from plainnet.model.activations import LEAKY_SLOPE
from plainnet.support.jit import inlined
from plainnet.support.parts import Part

# Several rows at a time, since one vector's exponential is a long chain of dependent steps.
_ROWS = 4
_tile = zeros_of(Tile(_ROWS, 1))

# Adding this leaves round(x) + 127, a float32's exponent field, in the low bits of the mantissa.
_ROUNDER = 1.5 * 2**23 + 127
_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4  # the high part has few bits: n times it is exact


@inlined
def _exp_parts(x: Registers) -> tuple[Registers, Registers]:
    """2ⁿ and eʳ - 1, where x = n·ln 2 + r. The argument is held to ±87, within float32's range."""
    x = where_above(x, 87.0, 87.0, where_above(-87.0, x, -87.0, x))
    rounded = fma(x, _LOG2_E, _ROUNDER)
    n = rounded - _ROUNDER
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    series = fma(fma(fma(fma(fma(r, 1 / 5040, 1 / 720), r, 1 / 120), r, 1 / 24), r, 1 / 6), r, 0.5)
    return shift_into_exponent(rounded), fma(series * r, r, r)


@inlined
def exp(x: Registers) -> Registers:
    power, rest = _exp_parts(x)
    return fma(power, rest, power)


@inlined
def _value_and_slope(activation: int, z: Registers) -> tuple[Registers, Registers]:
    if activation == RELU or activation == LEAKY_RELU:
        slope = where_above(z, 0.0, 1.0, LEAKY_SLOPE if activation == LEAKY_RELU else 0.0)
        return z * slope, slope
    if activation == SIGMOID or activation == SILU:
        sigmoid = 1.0 / (1.0 + exp(0.0 - z))
        if activation == SIGMOID:
            return sigmoid, sigmoid * (1.0 - sigmoid)
        silu = z * sigmoid
        return silu, fma(silu, 1.0 - sigmoid, sigmoid)
    if activation == TANH:
        power, rest = _exp_parts(z + z)
        exp_minus_one = fma(power, rest, power - 1.0)  # keeps its digits near zero
        tanh = exp_minus_one / (exp_minus_one + 2.0)
        return tanh, 1.0 - tanh * tanh
    return z, _tile() + 1.0


@Part
def activate(layer: Layer, first: int, end: int, dropout: float, counter: int) -> None:
    """Turn the sums of rows first..end into activations and slopes, with inverted dropout."""
    activation, rectified, columns, stride = layer.activation, layer.rectified, layer.columns, layer.stride
    units, gain = layer.units, 1.0 / (1.0 - dropout)
    sums, activations, slopes = floats(layer.sums), floats(layer.activations), floats(layer.slopes)
    for row in range(first, end, _ROWS):
        for unit in range(0, columns, LANES):
            at = row * stride + unit
            z, mask = load_tile(_tile(), shift(sums, at), stride), _tile() + 1.0
            if dropout > 0:
                mask = where_above(
                    dropout, draw_tile(_tile(), counter + row * units + unit, units), 0.0, gain
                )
            if rectified:  # only dropout was left to do, and a positive activation marks a slope of `gain`
                store_tile(shift(activations, at), stride, z * mask)
            else:
                value, slope = _value_and_slope(activation, z)
                store_tile(shift(activations, at), stride, value * mask)
                store_tile(shift(slopes, at), stride, slope * mask)
