"""The loop over rows and terms. The caller allocates every array."""

import numpy as np

from plainnet.support.jit import kernel

_WORTH_A_VECTOR = 8  # outputs. Fewer are summed faster one by one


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
    scores: np.ndarray,
) -> float:
    """Make the duals of each row in `order` the best that they can be, given all the others.

    The first three arrays are a CSR matrix. `signs` and `duals` are (rows, outputs), `softness` and `lengths`
    are (rows,), `emphasis` is (terms,) and `weights` is (terms, outputs). `scores` is room for one row's.
    Returns the sum of the squared distances by which the rows' margins had to move.
    """
    outputs, moved = len(bias), 0.0
    for row in order:
        entries = range(starts[row], starts[row + 1])
        if outputs < _WORTH_A_VECTOR:
            for output in range(outputs):
                score = bias[output]
                for entry in entries:
                    score += values[entry] * weights[terms[entry], output]
                scores[output] = score
        else:
            for output in range(outputs):
                scores[output] = bias[output]
            for entry in entries:
                term, value = terms[entry], values[entry]
                for output in range(outputs):
                    scores[output] += value * weights[term, output]

        curvature = lengths[row] + softness[row]
        for output in range(outputs):
            sign, dual = signs[row, output], duals[row, output]
            slope = sign * scores[output] - 1 + softness[row] * dual
            change = max(-dual, -slope / curvature)  # no dual goes below 0
            if sign == 0 or change == 0:
                continue
            duals[row, output] += change
            moved += (change * curvature) ** 2
            step = np.float32(sign * change)
            bias[output] += step
            for entry in entries:
                weights[terms[entry], output] += step * values[entry] * emphasis[terms[entry]]
    return moved
