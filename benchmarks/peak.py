"""One core's peak float32 rate: independent multiply-adds that never leave the registers."""

import time

import numba
import numpy as np

from plainnet.engines.fused.memory import floats
from plainnet.engines.fused.vector import LANES, Tile, fma, load_tile, store_tile, zeros_of

REGISTERS, ROUNDS = 12, 5_000_000
_tile = zeros_of(Tile(REGISTERS, 1))


@numba.njit(nogil=True)
def _spin(values, factor, rounds):
    pointer = floats(values.ctypes.data)
    tile = load_tile(_tile(), pointer, LANES)
    for _ in range(rounds):
        tile = fma(tile, factor, factor)
    store_tile(pointer, LANES, tile)


def peak_gflops(clock=time.perf_counter):
    values, best = np.ones(REGISTERS * LANES, np.float32), np.inf
    for _ in range(8):
        start = clock()
        _spin(values, np.float32(0.5), ROUNDS)
        best = min(best, clock() - start)
    return 2 * LANES * REGISTERS * ROUNDS / best / 1e9
