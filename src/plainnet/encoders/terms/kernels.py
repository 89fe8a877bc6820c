"""The loops over characters and terms. Callers allocate every array.

A *stream* holds texts as code points, each text written " token token token ", so that every term
is one stretch of it. A *span* is (start, length, kind) of such a stretch.
"""

import numpy as np

from plainnet.support.jit import inlined, kernel

# What a character does in a text. Zero is left free to mean "not looked up yet".
BLANK, INVISIBLE, LETTER, MARK, SOLITARY, PUNCTUATION, APOSTROPHE = range(1, 8)
# Kinds of term: whole tokens (one, or a pair), or a few characters of one.
WORDS, PIECE = range(2)

SPACE, STRAIGHT_APOSTROPHE = ord(" "), ord("'")
LONGEST_TOKEN = 32
SHORTEST_PIECE, LONGEST_PIECE = 2, 5
# The most spans that can start, on average, at one place in a stream.
SPANS_PER_POINT = LONGEST_PIECE - SHORTEST_PIECE + 2

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@kernel
def write_tokens(
    points: np.ndarray,
    roles: np.ndarray,
    text_ends: np.ndarray,
    keep_punctuation: bool,
    stream: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Turn raw texts into a stream, in which text i will be stream[bounds[i]:bounds[i + 1]]."""
    start = size = bounds[0] = 0
    for row in range(len(text_ends)):
        end = text_ends[row]
        length = 0  # of the token being written
        in_word = False
        for at in range(start, end):
            point, role = points[at], roles[at]
            if role == APOSTROPHE:
                point = STRAIGHT_APOSTROPHE
                role = LETTER if in_word and at + 1 < end and roles[at + 1] == LETTER else PUNCTUATION
            if role == INVISIBLE:
                continue
            if role == BLANK or (role == PUNCTUATION and not keep_punctuation):
                length, in_word = 0, False
                continue
            continues = length > 0 and (role == MARK or (role == LETTER and in_word))
            if not continues or length == LONGEST_TOKEN:
                stream[size] = SPACE
                size += 1
                length, in_word = 0, role == LETTER
            stream[size] = point
            size += 1
            length += 1
        if size > bounds[row]:
            stream[size] = SPACE
            size += 1
        bounds[row + 1] = size
        start = end


@inlined
def _hash(stream: np.ndarray, start: int, length: int, kind: int) -> np.uint64:
    """64 bits a term: among a million terms, the chance that any two agree is 3 in 100 million."""
    value = np.uint64(kind + 1) * _MULTIPLIER
    for at in range(start, start + length):
        value = (value ^ np.uint64(stream[at])) * _MULTIPLIER
        value ^= value >> _HALF
    return value


@inlined
def _add_span(spans: np.ndarray, count: int, start: int, length: int, kind: int) -> int:
    spans[count, 0], spans[count, 1], spans[count, 2] = start, length, kind
    return count + 1


@kernel
def find_spans(
    stream: np.ndarray,
    bounds: np.ndarray,
    subword: bool,
    recent: np.ndarray,
    spans: np.ndarray,
    occurrences: np.ndarray,
    ends: np.ndarray,
) -> int:
    """List each text's tokens and, if `subword`, its pairs of tokens and pieces of tokens.

    Each is an occurrence, which is the number of a span; text i's stop at ends[i]. A token that was met
    lately gets the same spans again, so it and its pieces are looked up once. `recent` is (2ⁿ, 3) zeros, in
    which to note a token's hash, its first span and its last. Returns the number of spans.
    """
    count = size = 0
    for row in range(len(ends)):
        previous = -1
        start = bounds[row] + 1
        for stop in range(start, bounds[row + 1]):
            if stream[stop] != SPACE:
                continue
            key = np.int64(_hash(stream, start, stop - start, WORDS))
            slot = (key >> 32) & (len(recent) - 1)
            if recent[slot, 0] != key:
                recent[slot, 0], recent[slot, 1] = key, count
                count = _add_span(spans, count, start, stop - start, WORDS)
                # A piece may take in the space at either end, which tells a prefix from a suffix.
                for length in range(SHORTEST_PIECE, LONGEST_PIECE + 1 if subword else 0):
                    for first in range(start - 1, stop + 2 - length):
                        count = _add_span(spans, count, first, length, PIECE)
                recent[slot, 2] = count - 1
            occurrences[size] = recent[slot, 1]
            size += 1
            if subword and previous >= 0:
                occurrences[size] = count
                size += 1
                count = _add_span(spans, count, previous, stop - previous, WORDS)
            for piece in range(recent[slot, 1] + 1, recent[slot, 2] + 1):
                occurrences[np.uint64(size)] = piece
                size += 1
            previous, start = start, stop + 1
        ends[row] = size
    return count


@kernel
def hash_spans(stream: np.ndarray, spans: np.ndarray, hashes: np.ndarray) -> None:
    for span in range(len(hashes)):
        hashes[span] = _hash(stream, spans[span, 0], spans[span, 1], spans[span, 2])


@kernel
def look_up(
    hashes: np.ndarray, slots: np.ndarray, keys: np.ndarray, size: int, room: int, ids: np.ndarray
) -> int:
    """Find each hash's place in keys[:size], or -1. New hashes are appended while size < room.

    `slots` is an open-addressing table of places, -1 where free. Returns the new size.
    """
    mask = len(slots) - 1
    for at in range(len(hashes)):
        value = hashes[at]
        slot = np.int64(value >> _HALF) & mask
        found = slots[slot]
        while found >= 0 and keys[found] != value:
            slot = (slot + 1) & mask
            found = slots[slot]
        if found < 0 and size < room:
            found = slots[slot] = size
            keys[size] = value
            size += 1
        ids[at] = found
    return size


@kernel
def tally(
    occurrences: np.ndarray,
    ends: np.ndarray,
    ids: np.ndarray,
    seen: np.ndarray,
    terms: np.ndarray,
    counts: np.ndarray,
    term_ends: np.ndarray,
) -> None:
    """Write each text's distinct terms and how often it has each; text i's stop at term_ends[i].

    `ids` is (spans, 1 or 2): the terms that each span counts as, or -1. `seen` is a zero for each term, and
    one more. Whether a term is new is too hard to guess for a branch, so it is written in any case.
    """
    start = size = 0
    seen[-1] = 1  # so an unknown term is never new
    for row in range(len(ends)):
        row_start = size
        for span in occurrences[start : ends[row]]:
            for form in range(ids.shape[1]):
                term = terms[np.uint64(size)] = ids[span, form]
                before = seen[term]
                seen[term] = before + 1
                size += before == 0
        for at in range(row_start, size):
            term = terms[at]
            counts[at], seen[term] = seen[term], 0
        start, term_ends[row] = ends[row], size


@kernel
def multiply(values: np.ndarray, columns: np.ndarray, factors: np.ndarray) -> None:
    """Multiply each value by its column's factor. NumPy would make two arrays as large as the values."""
    for at in range(len(values)):
        values[at] *= factors[columns[at]]


@kernel
def normalise(values: np.ndarray, columns: np.ndarray, ends: np.ndarray, word_count: int) -> None:
    """Give unit length to each row's words, and to its pieces, so that the many pieces do not drown them."""
    start = 0
    for end in ends:
        own_values, own_columns = values[start:end], columns[start:end]
        words = pieces = 1e-30
        for at in range(len(own_values)):
            square, is_word = np.float64(own_values[at] * own_values[at]), own_columns[at] < word_count
            words += square * is_word
            pieces += square * (not is_word)
        words, pieces = 1 / np.sqrt(words), 1 / np.sqrt(pieces)
        for at in range(len(own_values)):
            own_values[at] *= words if own_columns[at] < word_count else pieces
        start = end
