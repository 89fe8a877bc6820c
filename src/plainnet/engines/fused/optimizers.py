"""SGD with momentum, Adam and AdamW, as PyTorch defines them."""

import math
from typing import NamedTuple

from plainnet.engines.fused.memory import shift
from plainnet.engines.fused.records import (
    Floats,
    Registers,
    Rule,
)
from plainnet.engines.fused.vector import LANES, Vector, fma, load, sqrt, store, where_above, zero
from plainnet.engines.interface import ADAM_EPSILON
from plainnet.support.jit import helper, inlined
from plainnet.support.parts import Part


class Update(NamedTuple):
    """One step's constants."""

    adam: bool
    bounded: bool
    moment_distance: int
    momentum: float
    beta2: float
    penalty: float  # weight decay that joins the gradient
    shrink: float  # weight decay that does not: AdamW's factor on the weights
    size: float  # the rate, with Adam's bias corrections
    epsilon: float


@inlined
def _correction(beta: float, steps: float) -> float:
    """1 - βᵗ. Once βᵗ is under e⁻³⁸ that rounds to 1, and the power would only be slow."""
    return 1.0 if steps * (1.0 - beta) > 38.0 else 1.0 - beta**steps


@helper
def plan_update(rule: Rule, moment_distance: int, rate: float, step: int) -> Update:
    size, epsilon = rate, 0.0
    if rule.adam:
        # m̂ / (√v̂ + ε), with the corrections moved out of the loop over weights.
        root_correction = math.sqrt(_correction(rule.beta2, step + 1.0))
        size = rate * root_correction / _correction(rule.momentum, step + 1.0)
        epsilon = ADAM_EPSILON * root_correction
    penalty, shrink = (0.0, 1.0 - rate * rule.weight_decay) if rule.decoupled else (rule.weight_decay, 1.0)
    return Update(
        rule.adam != 0,
        rule.bounded != 0,
        moment_distance,
        rule.momentum,
        rule.beta2,
        penalty,
        shrink,
        size,
        epsilon,
    )


@Part
def apply_update(
    update: Update, weights: Floats, gradients: Floats, rows: int, columns: int, stride: int
) -> Vector:
    """Step a (rows, columns) block whose gradients have the same layout. Returns their squares, by lane."""
    first_moments = shift(weights, update.moment_distance)
    second_moments = shift(first_moments, update.moment_distance)
    if columns == stride:
        rows, columns = 1, rows * columns
    squares = zero()
    for row in range(rows):
        start = row * stride
        for at in range(start, start + columns, LANES):
            gradient, weight = load(gradients, at), load(weights, at)
            squares = fma(gradient, gradient, squares)
            gradient = fma(weight, update.penalty, gradient)
            if update.adam:
                first = fma(load(first_moments, at), update.momentum, gradient * (1.0 - update.momentum))
                second = fma(
                    load(second_moments, at), update.beta2, gradient * gradient * (1.0 - update.beta2)
                )
                store(second_moments, at, second)
                direction = first / (sqrt(second) + update.epsilon)
                weight = weight * update.shrink
            else:
                first = direction = fma(load(first_moments, at), update.momentum, gradient)
            store(first_moments, at, first)
            weight = fma(direction, -update.size, weight)
            store(
                weights, at, hold(weight, weights, at, update.moment_distance) if update.bounded else weight
            )
    return squares


@inlined
def hold(weight: Registers, weights: Floats, at: int, moment_distance: int) -> Registers:
    """A weight, held within its lower and upper bounds, which lie after its two moments."""
    lower, upper = load(weights, at + 3 * moment_distance), load(weights, at + 4 * moment_distance)
    return where_above(lower, weight, lower, where_above(weight, upper, upper, weight))


@inlined
def clear(pointer: Floats, count: int) -> None:
    for at in range(0, count, LANES):
        store(pointer, at, zero())
