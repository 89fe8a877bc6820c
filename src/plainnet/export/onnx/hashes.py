"""The short hashes of rare levels and terms, as `encoders` works them out.

Standard ONNX cannot hash a string, so this takes two of ONNX Runtime's own operators.
"""

import sys
from functools import cache

import numpy as np

from plainnet.encoders.murmur import murmur
from plainnet.encoders.rare_levels import ALL_DIGITS, HashedCodes
from plainnet.support.graph import RUNTIME, Graph, Value

_LONGEST_FOLD = 3  # characters, that one becomes when its case is folded


def murmur_of(graph: Graph, values: Value, seed: int = 0) -> Value:
    """int64, from strings or int32. That of "" is 0 under the seed 0."""
    return graph.cast(graph.op("MurmurHash3", values, domain=RUNTIME, positive=1, seed=seed), np.int64)


def place_among(graph: Graph, wanted: Value, keys: np.ndarray) -> Value:
    """Where each int64 is in `keys`, counted from 1; or 0."""
    return graph.op("Mod", graph.op("Add", graph.position(wanted, keys), 1), len(keys) + 1)


def hashed_codes(graph: Graph, cells: Value, hashed: HashedCodes) -> Value:
    """(n, 1) int64, as `HashedCodes.code` for (n, 1) strings."""
    op = graph.op
    # One string is added and then dropped, so that the characters are never an empty matrix.
    strings = op("Reshape", op("Concat", np.array([["x"]], object), cells, axis=0), [-1])
    characters = op("Tokenizer", strings, domain=RUNTIME, mark=0, mincharnum=1, pad_value="", separators=[""])
    own = murmur_of(graph, characters) if hashed.exact else _folded(graph, characters)  # 0 for no character
    counts = graph.cast(op("Greater", own, 0), np.int64)
    placed = graph.cast(op("Mod", op("Add", own, op("CumSum", counts, 1)), 2**31), np.int32)
    total = op("ReduceSum", op("Mul", murmur_of(graph, placed, int(hashed.exact)), counts), [1])
    whole = op("Mod", op("Slice", total, [1], [np.iinfo(np.int64).max]), 16**ALL_DIGITS)

    found = []
    for length in hashed.lengths:
        codes = {int(digits, 16): code for digits, code in hashed.codes.items() if len(digits) == length}
        places = place_among(graph, op("Div", whole, 16 ** (ALL_DIGITS - length)), np.array(list(codes)))
        found.append(op("Gather", np.array([0, *codes.values()], np.int64), places))
    return op("Max", *found)


def _folded(graph: Graph, characters: Value) -> Value:
    """The hashes of each row's characters without case and spacing, with zeros between them."""
    op, (changed, hashes) = graph.op, _foldings()
    places = graph.look_up(characters, {character: at for at, character in enumerate(changed, 1)})
    kept = op("Where", op("Equal", places, 0), murmur_of(graph, characters), 0)
    kept = op("Mul", op("Unsqueeze", kept, [2]), np.eye(_LONGEST_FOLD, dtype=np.int64)[0])
    return op("Flatten", op("Add", kept, op("Gather", hashes, places)))


@cache
def _foldings() -> tuple[list[str], np.ndarray]:
    """The spaces and the characters with case and, after a row of zeros, the hashes of what each becomes."""
    every = map(chr, range(sys.maxunicode + 1))
    changed = [character for character in every if character.isspace() or character.casefold() != character]
    hashes = np.zeros((1 + len(changed), _LONGEST_FOLD), np.int64)
    for row, character in enumerate(changed, 1):
        folded = character.casefold().strip()
        hashes[row, : len(folded)] = [murmur(each.encode()) for each in folded]
    return changed, hashes
