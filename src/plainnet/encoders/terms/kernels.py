"""The loops over characters and terms. Callers allocate every array.

A *stream* holds texts as code points, each text written " token token token ", so that every term
is one stretch of it. A *span* is (start, length, kind) of such a stretch.
"""

import numpy as np

from plainnet.support.jit import kernel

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


@kernel
def find_spans(
    stream: np.ndarray, bounds: np.ndarray, subword: bool, spans: np.ndarray, span_ends: np.ndarray
) -> None:
    """List each text's tokens and, if `subword`, its pairs of tokens and pieces of tokens."""
    count = 0
    for row in range(len(span_ends)):
        previous = -1
        start = bounds[row] + 1
        for stop in range(start, bounds[row + 1]):
            if stream[stop] != SPACE:
                continue
            spans[count, 0], spans[count, 1], spans[count, 2] = start, stop - start, WORDS
            count += 1
            if subword:
                if previous >= 0:
                    spans[count, 0], spans[count, 1], spans[count, 2] = previous, stop - previous, WORDS
                    count += 1
                # A piece may take in the space at either end, which tells a prefix from a suffix.
                for length in range(SHORTEST_PIECE, LONGEST_PIECE + 1):
                    for first in range(start - 1, stop + 2 - length):
                        spans[count, 0], spans[count, 1], spans[count, 2] = first, length, PIECE
                        count += 1
            previous, start = start, stop + 1
        span_ends[row] = count


@kernel
def hash_spans(stream: np.ndarray, spans: np.ndarray, hashes: np.ndarray) -> None:
    """64 bits a term: among a million terms, the chance that any two agree is 3 in 100 million."""
    for span in range(len(hashes)):
        start = spans[span, 0]
        value = np.uint64(spans[span, 2] + 1) * _MULTIPLIER
        for at in range(start, start + spans[span, 1]):
            value = (value ^ np.uint64(stream[at])) * _MULTIPLIER
            value ^= value >> _HALF
        hashes[span] = value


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
def tally(ids: np.ndarray, ends: np.ndarray, places: np.ndarray, counts: np.ndarray) -> None:
    """Shrink each text's ids, in place, to its distinct known ones; `ends` moves with them.

    `places` has an entry per id and need not be cleared: an entry counts only if it points back at its id.
    """
    start = size = 0
    for row in range(len(ends)):
        row_start = size
        for at in range(start, ends[row]):
            term = ids[at]
            if term < 0:
                continue
            place = places[term]
            if row_start <= place < size and ids[place] == term:
                counts[place] += 1
            else:
                places[term], ids[size], counts[size] = size, term, 1
                size += 1
        start, ends[row] = ends[row], size


@kernel
def normalise(values: np.ndarray, columns: np.ndarray, ends: np.ndarray, word_count: int) -> None:
    """Give unit length to each row's words, and to its pieces, so that the many pieces do not drown them."""
    start = 0
    for end in ends:
        words = pieces = 1e-30
        for at in range(start, end):
            square = values[at] * values[at]
            words += square if columns[at] < word_count else 0.0
            pieces += 0.0 if columns[at] < word_count else square
        words, pieces = 1 / np.sqrt(words), 1 / np.sqrt(pieces)
        for at in range(start, end):
            values[at] *= words if columns[at] < word_count else pieces
        start = end
