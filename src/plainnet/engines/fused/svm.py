"""A linear SVM's loop over rows and terms. The caller allocates every array."""

from typing import Any

import numpy as np

from plainnet.engines.fused.layout import aligned_zeros, round_up
from plainnet.engines.fused.memory import floats, prefetch, shift
from plainnet.engines.fused.records import LINE, Floats
from plainnet.engines.fused.vector import LANES, QUAD, WIDE, load_tile, store_tile, zero, zero_quad, zero_wide
from plainnet.support.jit import inlined, kernel

_AHEAD = 16  # terms' weights are scattered in memory, so they are asked for early


def padded_zeros(rows: int, outputs: int) -> np.ndarray:
    """(rows, at least `outputs`) float32, as wide as `sweep` needs: one column, or else whole vectors."""
    width = 1 if outputs == 1 else round_up(outputs, QUAD if outputs < LANES else LANES)
    return aligned_zeros(rows * width).reshape(rows, width)


@inlined
def _score_block(
    like: Any, width: int, terms: np.ndarray, values: np.ndarray, weights: Floats, stride: int, scores: Floats
) -> None:
    """Add Σ value·weights[term] to `width` scores, which a tile `like` this one holds."""
    sums = load_tile(like, scores, 0)
    for at in range(len(terms)):
        coming = terms[min(at + _AHEAD, len(terms) - 1)] * stride
        for line in range(0, width, LINE):
            prefetch(weights, coming + line)
        sums = sums + load_tile(like, shift(weights, terms[at] * stride), 0) * values[at]
    store_tile(scores, 0, sums)


@inlined
def _add_scores(terms: np.ndarray, values: np.ndarray, weights: Floats, stride: int, scores: Floats) -> None:
    """Add a row's Σ value·weights[term] to every score, in the widest blocks that fit."""
    if stride == 1:
        score = scores[0]
        for at in range(len(terms)):
            score += values[at] * weights[terms[at]]
        scores[0] = score
        return
    wide, whole = stride // WIDE * WIDE, stride // LANES * LANES
    for at in range(0, wide, WIDE):
        _score_block(zero_wide(), WIDE, terms, values, shift(weights, at), stride, shift(scores, at))
    for at in range(wide, whole, LANES):
        _score_block(zero(), LANES, terms, values, shift(weights, at), stride, shift(scores, at))
    for at in range(whole, stride, QUAD):
        _score_block(zero_quad(), QUAD, terms, values, shift(weights, at), stride, shift(scores, at))


@inlined
def _step_block(
    steps: Any, terms: np.ndarray, values: np.ndarray, emphasis: np.ndarray, weights: Floats, stride: int
) -> None:
    for at in range(len(terms)):
        own = shift(weights, terms[at] * stride)
        store_tile(own, 0, load_tile(steps, own, 0) + steps * values[at] * emphasis[terms[at]])


@inlined
def _add_row(
    terms: np.ndarray, values: np.ndarray, emphasis: np.ndarray, weights: Floats, stride: int, steps: Floats
) -> None:
    """weights[term] += steps·value·emphasis[term], for each of a row's terms."""
    if stride == 1:
        step = steps[0]
        for at in range(len(terms)):
            weights[terms[at]] += step * values[at] * emphasis[terms[at]]
        return
    wide, whole = stride // WIDE * WIDE, stride // LANES * LANES
    for at in range(0, wide, WIDE):
        _step_block(
            load_tile(zero_wide(), shift(steps, at), 0), terms, values, emphasis, shift(weights, at), stride
        )
    for at in range(wide, whole, LANES):
        _step_block(
            load_tile(zero(), shift(steps, at), 0), terms, values, emphasis, shift(weights, at), stride
        )
    for at in range(whole, stride, QUAD):
        _step_block(
            load_tile(zero_quad(), shift(steps, at), 0), terms, values, emphasis, shift(weights, at), stride
        )


@kernel
def sweep(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    signs: np.ndarray,
    softness: np.ndarray,
    lengths: np.ndarray,
    emphasis: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Make the duals of each row in `order` the best that they can be, given all the others.

    The first three arrays are a CSR matrix. `signs` and `duals` are (rows, outputs), `softness` and `lengths`
    are (rows,), and `emphasis` is (terms,). `weights` and `scratch` are `padded_zeros`, of a row for each
    term and of two rows. Returns the sum of the squared distances by which the rows' margins had to move.
    """
    table, stride, moved = floats(weights.ctypes.data), weights.shape[1], 0.0
    scores = floats(scratch.ctypes.data)
    steps = shift(scores, stride)
    for place, row in enumerate(order):
        coming = order[min(place + 1, len(order) - 1)]
        for at in range(np.int64(starts[coming]), np.int64(starts[coming + 1]), LINE):
            prefetch(floats(terms.ctypes.data), at)
            prefetch(floats(values.ctypes.data), at)
        own_terms, own_values = terms[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]]
        for output in range(len(bias)):
            scores[output], steps[output] = bias[output], 0
        _add_scores(own_terms, own_values, table, stride, scores)

        curvature, has_moved = lengths[row] + softness[row], False
        for output in range(len(bias)):
            sign, dual = signs[row, output], duals[row, output]
            slope = sign * scores[output] - 1 + softness[row] * dual
            change = max(-dual, -slope / curvature)  # no dual goes below 0
            if sign == 0 or change == 0:
                continue
            duals[row, output] += change
            moved += (change * curvature) ** 2
            steps[output], has_moved = sign * change, True
            bias[output] += steps[output]
        if has_moved:
            _add_row(own_terms, own_values, emphasis, table, stride, steps)
    return moved
