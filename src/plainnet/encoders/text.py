"""Free text: a vocabulary, and a weight for each of its terms.

The work is done in `terms`, which is imported late so that a model without text needs no Numba.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, get_args

import numpy as np
import scipy

from plainnet.columns.table import Strings, Table
from plainnet.encoders.base import MAX_TERMS, Encoder, Encodings, Feature, Sample
from plainnet.parameters.words import TextEncoding
from plainnet.support.errors import ensure, require
from plainnet.support.wording import counted

_MOST_BUCKETS = 2**28
_DESCRIPTIONS = {
    "subword": "words, pairs and pieces of words",
    "tfidf": "words, by TF-IDF",
    "counts": "words, counted",
}


@dataclass(frozen=True, eq=False)
class TextEncoder(Encoder):
    """Encodes one column."""

    kind, reads, part, position = "text", ("text",), "sparse", 70
    columns: tuple[str]
    encoding: TextEncoding
    vocabulary: str  # one term a line, in column order
    word_count: int  # this many columns are words or pairs of words; the rest are pieces of words
    weights: np.ndarray  # (terms,), float32: the inverse document frequency, or ones for "counts"
    unaccented: bool = False  # a known term with accents also counts as the same term without them
    # Words and pairs that few texts had are known by their hashes, which are below `buckets`. Theirs are the
    # last columns among the words, and the vocabulary has a stand-in for each.
    buckets: int = 0
    hashes: np.ndarray | None = None  # increasing int64

    def __post_init__(self) -> None:
        ensure(
            self.encoding in _DESCRIPTIONS
            and self.weights.dtype == np.float32
            and self.weights.shape == (self.vocabulary.count("\n"),)
            and np.isfinite(self.weights).all()
            and 0 <= self.word_count <= self.width,
            "A text column's vocabulary does not match its weights or its encoding.",
        )
        ensure(
            self.hashes is None
            or (
                self.hashes.dtype == np.int64
                and self.hashes.ndim == 1
                and 0 < len(self.hashes) <= self.word_count
                and 0 <= self.hashes.min() <= self.hashes.max() < self.buckets <= _MOST_BUCKETS
            ),
            "A text column's rare terms are inconsistent.",
        )

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        table = sample.table
        for name, cells in zip(table.schema.names("text"), table.texts, strict=True):
            yield fit_text(
                cells,
                encodings.text,
                encodings.max_terms // len(table.texts),
                name,
                encodings.unaccented,
                sample.private,
            )

    def encode(self, source: Table) -> scipy.sparse.csr_array:
        return self.encode_texts(source.column(self.columns[0]))

    def encode_texts(self, cells: Strings) -> scipy.sparse.csr_array:
        from plainnet.encoders.terms.tokens import token_stream

        return self._weigh(token_stream(cells, self.encoding == "subword"))

    def encode_edits(self, originals: Strings, copies: Strings, sources: np.ndarray) -> Any:
        """The `EditedRows` of copies, each the original numbered in `sources` with one stretch changed."""
        from plainnet.encoders.terms.edits import weigh_edits
        from plainnet.encoders.terms.tokens import token_stream

        before, after = (token_stream(cells, self.encoding == "subword") for cells in (originals, copies))
        return weigh_edits(before, after, sources, self._lexicon, self.weights, self.word_count)

    def as_if_new(
        self, encoded: scipy.sparse.csr_array, texts_with_term: np.ndarray
    ) -> scipy.sparse.csr_array:
        """Each training text less the terms that it alone has, which a new text would go without.

        Otherwise they take up part of its length, and held-out texts seem less sure than new ones will be.
        `texts_with_term` is (width,): how many of all the training texts have each term.
        """
        from plainnet.encoders.terms.kernels import normalise

        shared = encoded.copy()
        shared.data *= (texts_with_term > 1)[shared.indices]
        shared.eliminate_zeros()
        if self.encoding == "subword":
            columns, ends = shared.indices.astype(np.int32, copy=False), shared.indptr[1:].astype(np.int64)
            normalise(shared.data, columns, ends, self.word_count)
        return shared

    def _weigh(self, stream: Any) -> scipy.sparse.csr_array:
        from plainnet.encoders.terms.vocabulary import weigh_terms

        return weigh_terms(stream, self._lexicon, self.weights, self.word_count)

    @cached_property
    def _lexicon(self) -> Any:
        from plainnet.encoders.terms.vocabulary import Lexicon

        return Lexicon(self._index, self.twins, self._by_hash)

    @property
    def readable_words(self) -> int:
        """How many of the first columns are words and pairs that the vocabulary spells out."""
        return self.word_count - (0 if self.hashes is None else len(self.hashes))

    @property
    def _by_hash(self) -> np.ndarray | None:
        if self.hashes is None:
            return None
        columns = np.full(self.buckets, -1, np.int32)
        columns[self.hashes] = np.arange(self.readable_words, self.word_count)
        return columns

    @cached_property
    def twins(self) -> np.ndarray | None:
        """As `find_twins`."""
        from plainnet.encoders.terms.vocabulary import find_twins

        return find_twins(self._index, self.vocabulary, self.word_count) if self.unaccented else None

    @cached_property
    def _index(self) -> Any:
        from plainnet.encoders.terms.vocabulary import index_lines

        index = index_lines(self.vocabulary, self.word_count)
        require(index.size == self.width, "A text column's vocabulary repeats a term.")
        return index

    @property
    def width(self) -> int:
        return len(self.weights)

    def terms(self) -> list[str]:
        """Each column's name: a word, two words, or a piece of a word in brackets, such as "[ing ]"."""
        terms = self.vocabulary.split("\n")[:-1]
        return terms[: self.word_count] + [f"[{piece}]" for piece in terms[self.word_count :]]

    def words(self) -> list[str]:
        """Readable words and pairs, commonest first, less those that mostly stand for an accented one."""
        own = np.ones(self.width, bool)
        if (twins := self.twins) is not None:
            accented = np.flatnonzero(twins[: self.width] >= 0)
            bare = twins[accented]
            own[bare[self.weights[accented] - self.weights[bare] < np.log(2)]] = False
        return list(compress(self.terms()[: self.readable_words], own))

    def knows(self, words: Sequence[str]) -> np.ndarray:
        """(words,) booleans: whether training had each one, or most of it, as "refund" is of "refunded"."""
        from plainnet.encoders.terms.kernels import LONGEST_PIECE

        has_term = self.encode_texts(list(words)) != 0
        pieces = self.vocabulary.split("\n")[self.word_count : -1]
        # Nearly any word shares a short piece with some other, so only the longest count.
        longest = self.word_count + np.flatnonzero([len(piece) == LONGEST_PIECE for piece in pieces])
        piece_counts = np.array([max(1, len(f" {word} ") - LONGEST_PIECE + 1) for word in words])
        is_whole = has_term[:, : self.word_count].sum(axis=1) > 0
        return is_whole | (2 * has_term[:, longest].sum(axis=1) >= piece_counts)

    def features(self) -> list[Feature]:
        return [Feature(self.columns[0], f"{self.columns[0]}: {term}") for term in self.terms()]

    def describe(self, column: str) -> str:
        return f"{counted(self.width, 'term')}: {_DESCRIPTIONS[self.encoding]}"


def fit_text(
    cells: Strings,
    encoding: TextEncoding,
    max_terms: int = MAX_TERMS,
    column: str = "text",
    unaccented: bool = False,
    private: bool = False,
) -> tuple[TextEncoder, scipy.sparse.csr_array]:
    """Learn an encoding from a column's training texts, and encode them. One to be saved is `private`."""
    from plainnet.encoders.terms.tokens import token_stream
    from plainnet.encoders.terms.vocabulary import choose_vocabulary

    ensure(encoding in get_args(TextEncoding), f"The text encodings are {', '.join(get_args(TextEncoding))}.")
    stream = token_stream(cells, encoding == "subword")
    vocabulary = choose_vocabulary(stream, max_terms, unaccented, private)
    if encoding == "counts":
        weights = np.ones(len(vocabulary.frequencies))
    elif encoding == "tfidf":
        weights = np.log(len(cells) / vocabulary.frequencies)
    else:
        weights = 1 + np.log((1 + len(cells)) / (1 + vocabulary.frequencies))
    encoder = TextEncoder(
        (column,),
        encoding,
        vocabulary.lines,
        vocabulary.word_count,
        weights.astype(np.float32),
        unaccented,
        vocabulary.buckets,
        vocabulary.hashes,
    )
    return encoder, encoder._weigh(stream)
