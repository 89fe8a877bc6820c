"""Encoding many edited copies of a few texts, for about the cost of the texts themselves.

An edit changes the counts of only the terms near it, but it changes the length that all the others are
divided by. So a copy's row is its original's words times one factor, plus its original's pieces times
another, plus a few changes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from plainnet.encoders.terms.kernels import SPACE
from plainnet.encoders.terms.tokens import TokenStream
from plainnet.encoders.terms.vocabulary import Lexicon, count_terms, damped
from plainnet.support.jit import inlined, kernel

_PARTS = 2  # words and pieces, which each have a length of their own


@dataclass(frozen=True)
class EditedRows:
    """The copies' encoding is `factors @ parts`."""

    factors: csr_array  # (copies, parts) float64, with at most three in a row
    parts: csr_array  # (parts, terms) float64: each original's words and its pieces, then each copy's changes
    is_changed: np.ndarray  # (copies,) bool: whether its row differs from its original's


def weigh_edits(
    originals: TokenStream,
    copies: TokenStream,
    sources: np.ndarray,
    lexicon: Lexicon,
    term_weights: np.ndarray,
    word_count: int,
) -> EditedRows:
    """As `weigh_terms` for the `copies`, each of which is an edit of the original numbered in `sources`."""
    is_subword, width = originals.subword, len(term_weights)
    counts = count_terms(originals, lexicon, width)
    counts.sort_indices()
    around = count_terms(_around_edits(originals, copies, sources), lexicon, width)
    gained = around[1::2] - around[::2]  # (copies, terms), without the zeros

    def weights(of_counts: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return np.where(of_counts > 0, damped(of_counts.clip(min=1), is_subword), 0) * term_weights[terms]

    def part_numbers(matrix: csr_array) -> np.ndarray:
        return _PARTS * _row_numbers(matrix) + (matrix.indices >= word_count)

    def by_part(matrix: csr_array, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(part_numbers(matrix), amounts, _PARTS * matrix.shape[0]).reshape(-1, _PARTS)

    had = _entries(counts, sources[_row_numbers(gained)], gained.indices)
    whole, before, after = (
        weights(own, matrix.indices).astype(np.float64)
        for own, matrix in ((counts.data, counts), (had, gained), (had + gained.data, gained))
    )
    scales = np.ones((len(sources), _PARTS))
    if is_subword:
        squares = by_part(counts, whole**2)[sources] + by_part(gained, after**2 - before**2)
        # A part that has lost its last term is told by counting, since its squares may not quite cancel.
        occurrences = by_part(counts, counts.data)[sources] + by_part(gained, gained.data)
        scales = np.where(occurrences > 0, squares, np.inf) ** -0.5

    part_starts = np.searchsorted(part_numbers(counts), np.arange(_PARTS * counts.shape[0] + 1))
    wholes = csr_array((whole, counts.indices, part_starts), (len(part_starts) - 1, width))
    changes = (after - before) * scales.ravel()[part_numbers(gained)]
    columns = np.column_stack(
        [_PARTS * sources, _PARTS * sources + 1, wholes.shape[0] + np.arange(len(sources))]
    )
    factors = np.column_stack([scales, np.ones(len(sources))])
    parts = vstack([wholes, csr_array((changes, gained.indices, gained.indptr), gained.shape)], format="csr")
    return EditedRows(
        csr_array(
            (factors.ravel(), columns.ravel(), factors.shape[1] * np.arange(len(sources) + 1)),
            (len(sources), parts.shape[0]),
        ),
        parts,
        np.diff(gained.indptr) > 0,
    )


def _row_numbers(matrix: csr_array) -> np.ndarray:
    """For each entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _entries(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Its value at each row and column."""
    return matrix[rows, columns] if len(rows) else np.empty(0, matrix.dtype)


def _around_edits(originals: TokenStream, copies: TokenStream, sources: np.ndarray) -> TokenStream:
    """Two texts for each copy: the tokens around its edit, as they were and as they are."""
    points = np.empty(len(copies.points) + np.diff(originals.bounds)[sources].sum(), np.uint32)
    bounds = np.zeros(2 * len(sources) + 1, np.int64)
    _write_differences(
        originals.points, originals.bounds, copies.points, copies.bounds, sources, points, bounds
    )
    return TokenStream(points[: bounds[-1]], bounds, copies.subword)


@inlined
def _shared_length(first: np.ndarray, second: np.ndarray, most: int) -> int:
    """How much of two texts' beginnings can be cut off, so that they still begin with one same token.

    No term is longer than two tokens, so the terms that are then lost are the same for both.
    """
    last_space = space_before = 0
    for at in range(most):
        if first[at] != second[at]:
            break
        if first[at] == SPACE:
            space_before, last_space = last_space, at
    return space_before


@kernel
def _write_differences(
    originals: np.ndarray,
    original_bounds: np.ndarray,
    copies: np.ndarray,
    copy_bounds: np.ndarray,
    sources: np.ndarray,
    stream: np.ndarray,
    bounds: np.ndarray,
) -> None:
    size = 0
    for copy, source in enumerate(sources):
        before = originals[original_bounds[source] : original_bounds[source + 1]]
        after = copies[copy_bounds[copy] : copy_bounds[copy + 1]]
        shorter = min(len(before), len(after))
        head = _shared_length(before, after, shorter)
        tail = _shared_length(before[::-1], after[::-1], shorter - head)
        for side, text in enumerate((before, after)):
            for point in text[head : len(text) - tail]:
                stream[size] = point
                size += 1
            bounds[2 * copy + side + 1] = size
