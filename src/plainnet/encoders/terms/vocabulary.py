"""Which terms get a column, finding a term's column, and weighing each text's terms."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from plainnet.encoders.base import FEWEST_ROWS_TO_NAME
from plainnet.encoders.murmur import murmur_each
from plainnet.encoders.terms import kernels
from plainnet.encoders.terms.tokens import TokenStream, code_points, from_code_points, unaccented
from plainnet.support.errors import notice
from plainnet.support.jit import kernel

MAX_CANDIDATES = 4_000_000  # distinct terms counted while choosing those; bounds the memory of a fit
_NEWLINE = ord("\n")
_HASHES_A_TERM, _FEWEST_HASHES = 32, 256

_murmur_each = kernel(murmur_each)


class TermIndex:
    """Numbers terms in the order in which they are added."""

    def __init__(self) -> None:
        self.size = 0
        self.hashes = np.empty(0, np.uint64)
        self._slots = np.full(1, -1, np.int32)

    def ids(self, points: np.ndarray, spans: np.ndarray, room: int = 0) -> np.ndarray:
        """Each span's number, or -1 if unknown. Unknown terms are added while there are fewer than `room`."""
        hashes = np.empty(len(spans), np.uint64)
        kernels.hash_spans(points, spans, hashes)
        ids = np.empty(len(spans), np.int32)
        if room:
            self._reserve(min(room, self.size + len(spans)))
        self.size = kernels.look_up(hashes, self._slots, self.hashes, self.size, room, ids)
        return ids

    def _reserve(self, count: int) -> None:
        if count > len(self.hashes):
            known, capacity = self.hashes[: self.size], 1 << count.bit_length()
            self.hashes, self._slots = np.empty(capacity, np.uint64), np.full(2 * capacity, -1, np.int32)
            kernels.look_up(known, self._slots, self.hashes, 0, self.size, np.empty(self.size, np.int32))


def _line_spans(lines: str, word_count: int) -> tuple[np.ndarray, np.ndarray]:
    points = code_points(lines)
    stops = np.flatnonzero(points == _NEWLINE)
    spans = np.empty((len(stops), 3), np.int32)
    spans[:, 1] = np.diff(stops, prepend=-1) - 1
    spans[:, 0] = stops - spans[:, 1]
    spans[:word_count, 2], spans[word_count:, 2] = kernels.WORDS, kernels.PIECE
    return points, spans


def index_lines(lines: str, word_count: int) -> TermIndex:
    """Index terms that are written one a line, words first."""
    index, (points, spans) = TermIndex(), _line_spans(lines, word_count)
    index.ids(points, spans, room=len(spans))
    return index


def find_twins(index: TermIndex, lines: str, word_count: int) -> np.ndarray | None:
    """For each term with accents, the column of the same without them; else -1. None if there is none."""
    points, spans = _line_spans(lines, word_count)
    twins = index.ids(unaccented(points), spans)
    twins[twins == np.arange(len(twins))] = -1
    return twins if (twins >= 0).any() else None


@dataclass(frozen=True)
class Vocabulary:
    lines: str  # one term a line, words first
    word_count: int
    frequencies: np.ndarray  # (terms,), how many texts have each
    buckets: int = 0  # as in `TextEncoder`, like the next
    hashes: np.ndarray | None = None


def choose_vocabulary(
    stream: TokenStream, max_terms: int, twins: bool = False, private: bool = False
) -> Vocabulary:
    """The terms that most texts share, up to `max_terms`. With `twins`, each also counts without accents.

    If `private`, rare words and pairs are kept only as short hashes, and rare pieces are left out: pieces
    overlap, so even their hashes would spell out a long word, one letter after another.
    """
    points, spans, frequencies, hashes = _candidates(stream, twins)
    if len(spans) == MAX_CANDIDATES:
        # Later terms went uncounted. Rows may be sorted by class, so give every part of them the same chance.
        points, spans, frequencies, hashes = _candidates(stream.shuffled(), twins)
    # Common terms come first, so that their weights share cache lines. Ties fall by hash: the order of
    # first appearance would let the training texts be read back from a saved vocabulary.
    ranks = (frequencies.max(initial=0) - frequencies).astype(np.uint64) << np.uint64(34)
    chosen = np.argsort(ranks | hashes >> np.uint64(30))
    is_rare, is_word = (frequencies < FEWEST_ROWS_TO_NAME) & private, spans[:, 2] == kernels.WORDS
    chosen = chosen[(is_word | ~is_rare)[chosen]]
    if len(chosen) > max_terms:
        notice(f"A text column has {len(chosen):,} distinct terms; the {max_terms:,} most common are used.")
        chosen = chosen[:max_terms]
    words, rare, pieces = (chosen[kind[chosen]] for kind in (is_word & ~is_rare, is_rare, ~is_word))

    buckets = max(_FEWEST_HASHES, _HASHES_A_TERM * len(rare))
    short, places = np.unique(_short_hashes(points, spans[rare], buckets), return_inverse=True)
    # No text can have a stand-in as a term, since a bracket is a token of its own.
    stand_ins = "(rare %d)\n" * len(short) % tuple(range(1, len(short) + 1))
    shared = np.bincount(places, frequencies[rare]).clip(max=FEWEST_ROWS_TO_NAME - 1).astype(np.int64)
    return Vocabulary(
        _spell(points, spans[words]) + stand_ins + _spell(points, spans[pieces]),
        len(words) + len(short),
        np.concatenate([frequencies[words], shared, frequencies[pieces]]),
        buckets if len(rare) else 0,
        short if len(rare) else None,
    )


def _short_hashes(points: np.ndarray, spans: np.ndarray, buckets: int) -> np.ndarray:
    """For each span, an int64 below `buckets`."""
    data = np.frombuffer(_spell(points, spans).encode(), np.uint8).astype(np.int64)
    stops, hashes = np.flatnonzero(data == _NEWLINE), np.empty(len(spans), np.int64)
    _murmur_each(data, np.append(0, stops + 1), stops, 0, hashes)
    return hashes % buckets


def _candidates(stream: TokenStream, twins: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Code points and, for each distinct term, a span of them, the number of texts with it, and its hash."""
    index, points, accents = TermIndex(), stream.points, None
    if twins and (changed := (bare := unaccented(points)) != points).any():
        points, accents = (
            np.concatenate([points, bare]),
            np.append(np.int32(0), changed.cumsum(dtype=np.int32)),
        )
    examples, frequencies = np.empty((0, 3), np.int32), np.empty(0, np.int64)
    for found in stream.occurrences():
        spans, known = found.spans, index.size
        if accents is not None:
            accented = np.flatnonzero(accents[spans[:, 0] + spans[:, 1]] > accents[spans[:, 0]])
            spans = np.vstack([spans, spans[accented] + np.array([len(bare), 0, 0], np.int32)])
        ids = index.ids(points, spans, room=MAX_CANDIDATES)
        if len(frequencies) < index.size:
            extra = len(index.hashes) - len(frequencies)
            examples, frequencies = np.pad(examples, ((0, extra), (0, 0))), np.pad(frequencies, (0, extra))
        new = np.flatnonzero(ids >= known)
        examples[ids[new]] = spans[new]
        forms = ids[: len(found.spans), None]
        if accents is not None:
            forms = np.column_stack([forms, np.full_like(forms, -1)])
            forms[accented, 1] = ids[len(forms) :]
        np.add.at(frequencies, found.count(forms, index.size)[0], 1)
    return points, examples[: index.size], frequencies[: index.size], index.hashes[: index.size]


def _spell(points: np.ndarray, spans: np.ndarray) -> str:
    widths = spans[:, 1] + 1  # with the newline
    stops = widths.cumsum()
    sources = np.repeat(spans[:, 0] - (stops - widths), widths) + np.arange(widths.sum())
    lines = points.take(sources, mode="clip")
    lines[stops - 1] = _NEWLINE
    return from_code_points(lines)


@dataclass(frozen=True)
class Lexicon:
    """Finds the columns of terms."""

    index: TermIndex
    twins: np.ndarray | None  # as `find_twins` gives them
    by_hash: np.ndarray | None  # the column for each short hash of a word or pair not in the index, or -1

    def columns(self, points: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """(spans, 1 or 2) int32: each one's column and, if there are twins, its twin's; -1 for none."""
        ids, by_hash = self.index.ids(points, spans), self.by_hash
        if by_hash is not None and len(others := np.flatnonzero((ids < 0) & (spans[:, 2] == kernels.WORDS))):
            ids[others] = by_hash[_short_hashes(points, spans[others], len(by_hash))]
        if self.twins is None:
            return ids[:, None]
        return np.column_stack([ids, np.where(ids < 0, ids, self.twins[ids])])


def count_terms(stream: TokenStream, lexicon: Lexicon, width: int) -> csr_array:
    """(texts, terms) float32: how often each has each. A row's columns are distinct, but in no order."""
    all_counts, all_columns = [np.empty(0, np.float32)], [np.empty(0, np.int32)]
    all_ends = [np.zeros(1, np.int64)]
    for found in stream.occurrences():
        columns, counts, ends = found.count(lexicon.columns(stream.points, found.spans), width)
        all_counts.append(counts)
        all_columns.append(columns)
        all_ends.append(ends + all_ends[-1][-1])
    parts = np.concatenate(all_counts), np.concatenate(all_columns), np.concatenate(all_ends, dtype=np.int32)
    return csr_array(parts, shape=(len(stream.bounds) - 1, width))


def damped(counts: np.ndarray, subword: bool) -> np.ndarray:
    """Counts of 1 or more as they are weighed, in place: under "subword" a repeat adds less and less."""
    if subword:
        np.log(counts, out=counts)
        counts += 1
    return counts


def weigh_terms(stream: TokenStream, lexicon: Lexicon, weights: np.ndarray, word_count: int) -> csr_array:
    """As `count_terms`, with each count weighed."""
    terms = count_terms(stream, lexicon, len(weights))
    kernels.multiply(damped(terms.data, stream.subword), terms.indices, weights)
    if stream.subword:
        kernels.normalise(terms.data, terms.indices, terms.indptr[1:].astype(np.int64), word_count)
    return terms
