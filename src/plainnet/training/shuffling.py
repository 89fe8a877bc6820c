"""Each epoch's order of rows. NumPy's own shuffle would take a twentieth of a small network's whole fit."""

import numpy as np

from plainnet.support.jit import kernel


@kernel
def _shuffle(rows: np.ndarray, state: np.uint64) -> None:
    """Fisher and Yates's shuffle, drawing from the SplitMix64 generator."""
    for last in range(len(rows) - 1, 0, -1):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = int(np.int64(bits >> np.uint64(12)) * 2.0**-52 * (last + 1))
        rows[last], rows[other] = rows[other], rows[last]


def shuffled(rows: np.ndarray, seed: int, epoch: int) -> np.ndarray:
    """The rows in an order that depends only on the seed and the epoch, both under 2³²."""
    order = np.array(rows, np.int64)
    _shuffle(order, np.uint64(seed << 32 | epoch))
    return order
