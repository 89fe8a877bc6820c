"""MurmurHash3 of 32 bits, which is the one hash of strings that ONNX Runtime can work out too."""

from typing import Any

_WORD = 0xFFFFFFFF


def murmur_each(data: Any, starts: Any, stops: Any, seed: int, hashes: Any) -> None:
    """Write the hash of each `data[start:stop]`, which are bytes, into `hashes`.

    It runs as it is on a few short strings, and Numba compiles it for a text's terms.
    """
    for index in range(len(hashes)):
        start, stop, state = starts[index], stops[index], seed
        for first in range(start, stop, 4):
            block = 0
            for at in range(first, min(first + 4, stop)):
                block |= (data[at] & 0xFF) << (8 * (at - first))
            block = block * 0xCC9E2D51 & _WORD
            block = (block << 15 | block >> 17) & _WORD
            state ^= block * 0x1B873593 & _WORD
            if first + 4 <= stop:  # a last, shorter block is not stirred in
                state = (state << 13 | state >> 19) & _WORD
                state = (state * 5 + 0xE6546B64) & _WORD
        state ^= stop - start
        state = (state ^ state >> 16) * 0x85EBCA6B & _WORD
        state = (state ^ state >> 13) * 0xC2B2AE35 & _WORD
        hashes[index] = state ^ state >> 16


def murmur(data: bytes, seed: int = 0) -> int:
    """From 0 to 2³² − 1."""
    hashes = [0]
    murmur_each(data, [0], [len(data)], seed, hashes)
    return hashes[0]
