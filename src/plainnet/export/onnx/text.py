"""Text. Standard ONNX can neither fold case nor cut a word into pieces, so the graph starts from terms."""

from itertools import pairwise

import numpy as np

from plainnet.encoders.terms.kernels import LONGEST_PIECE, SHORTEST_PIECE
from plainnet.encoders.terms.tokens import tokenise
from plainnet.encoders.text import TextEncoder
from plainnet.export.onnx.hashes import murmur_of, place_among
from plainnet.support.graph import RUNTIME, Graph, Value

_PIECE_MARK = " "  # no word or pair begins with one


def terms_of(text: str, encoder: TextEncoder) -> list[str]:
    """What the graph takes for one text."""
    subword = encoder.encoding == "subword"
    tokens = tokenise(text, punctuation=subword)
    if not subword:
        return tokens
    pieces = [
        _PIECE_MARK + f" {token} "[start : start + length]
        for token in tokens
        for length in range(SHORTEST_PIECE, LONGEST_PIECE + 1)
        for start in range(len(token) + 3 - length)
    ]
    return [*tokens, *map(" ".join, pairwise(tokens)), *pieces]


def weighted_terms(graph: Graph, terms: Value, encoder: TextEncoder) -> tuple[Value, Value]:
    """(n, k) codes, with 0 for an unknown term or padding, and their float64 values.

    A term that a text has several times stays in several places, which share its value equally.
    """
    op, words = graph.op, encoder.word_count
    known = encoder.vocabulary.split("\n")[:-1]
    spelt = ["", *known[:words], *(_PIECE_MARK + piece for piece in known[words:])]
    codes = graph.look_up(terms, {term: code for code, term in enumerate(spelt)})
    if encoder.hashes is not None:
        codes = op("Where", op("Equal", codes, 0), _rare_codes(graph, terms, encoder), codes)
    if encoder.twins is not None:
        codes = op("Concat", codes, op("Gather", np.append(0, encoder.twins + 1), codes), axis=1)
    values = op("Gather", np.append(0.0, encoder.weights), codes)
    if encoder.encoding != "subword":
        return codes, values

    # Numbering each row's terms apart from every other row's lets one Unique count them all.
    shape = op("Shape", codes)
    rows = op("Unsqueeze", op("Range", 0, op("Gather", shape, 0), 1), [1])
    keys = op("Add", codes, op("Mul", rows, len(spelt)))
    _, _, places, tallies = graph.several(4, "Unique", keys, sorted=0)
    counts = graph.cast(op("Reshape", op("Gather", tallies, places), shape, allowzero=1), np.float64)
    values = op("Mul", values, op("Add", 1.0, op("Log", counts)))
    shares = op("Div", values, counts)

    is_word, squares = op("LessOrEqual", codes, words), op("Mul", values, shares)
    sums = [op("ReduceSum", op("Where", is_word, *pair), [1]) for pair in ((squares, 0.0), (0.0, squares))]
    return codes, op("Div", shares, op("Sqrt", op("Add", op("Where", is_word, *sums), 1e-30)))


def _rare_codes(graph: Graph, terms: Value, encoder: TextEncoder) -> Value:
    """(n, k): the code of each word or pair that has a rare one's hash, and 0 for any other term."""
    assert encoder.hashes is not None
    op = graph.op
    places = place_among(graph, op("Mod", murmur_of(graph, terms), encoder.buckets), encoder.hashes)
    # A word is added and then dropped, so that the first characters are never an empty matrix.
    listed = op("Concat", np.array(["x"], object), op("Reshape", terms, [-1]), axis=0)
    firsts = op(
        "Tokenizer", listed, domain=RUNTIME, mark=0, mincharnum=1, pad_value="", tokenexp=f"^[^{_PIECE_MARK}]"
    )
    is_word = op("Slice", op("Greater", murmur_of(graph, firsts), 0), [1], [np.iinfo(np.int64).max])
    is_rare = op("And", op("Reshape", is_word, op("Shape", terms), allowzero=1), op("Greater", places, 0))
    return op("Where", is_rare, op("Add", places, encoder.readable_words), 0)
