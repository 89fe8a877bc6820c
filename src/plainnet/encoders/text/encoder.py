"""A fitted text encoding: a vocabulary, and a weight for each of its terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy.sparse import csr_array

from plainnet.columns.table import Strings
from plainnet.encoders.text import kernels
from plainnet.encoders.text.tokens import TokenStream, token_stream
from plainnet.encoders.text.vocabulary import (
    MAX_TERMS,
    TermIndex,
    choose_vocabulary,
    count_terms,
    index_lines,
)
from plainnet.support.errors import require

TextEncoding = Literal["counts", "tfidf", "subword"]


@dataclass(frozen=True, eq=False)
class TextEncoder:
    encoding: TextEncoding
    vocabulary: str  # one term a line, in column order
    word_count: int  # this many columns are words or pairs of words; the rest are pieces of words
    weights: np.ndarray  # (terms,), float32: the inverse document frequency, or ones for "counts"

    def __post_init__(self) -> None:
        _check_encoding(self.encoding)
        require(
            self.weights.dtype == np.float32
            and self.weights.shape == (self.vocabulary.count("\n"),)
            and np.isfinite(self.weights).all()
            and 0 <= self.word_count <= self.width,
            "A text column's vocabulary does not match its weights.",
        )

    @property
    def width(self) -> int:
        return len(self.weights)

    def terms(self) -> list[str]:
        """Each column's name: a word, two words, or a piece of a word in brackets, such as "[ing ]"."""
        terms = self.vocabulary.split("\n")[:-1]
        return terms[: self.word_count] + [f"[{piece}]" for piece in terms[self.word_count :]]

    def encode(self, cells: Strings) -> csr_array:
        """(rows, width), float32. A row's columns are distinct, but in no particular order."""
        return self._encode(token_stream(cells, self.encoding == "subword"))

    @cached_property
    def _index(self) -> TermIndex:
        index = index_lines(self.vocabulary, self.word_count)
        require(index.size == self.width, "A text column's vocabulary repeats a term.")
        return index

    def _encode(self, stream: TokenStream) -> csr_array:
        all_values, all_columns = [np.empty(0, np.float32)], [np.empty(0, np.int32)]
        all_ends = [np.zeros(1, np.int64)]
        for spans, ends in stream.spans():
            columns, values = count_terms(self._index.ids(stream.points, spans), ends, self.width)
            if stream.subword:
                values = 1 + np.log(values)
            values = values * self.weights.take(columns)
            if stream.subword:
                kernels.normalise(values, columns, ends, self.word_count)
            all_values.append(values)
            all_columns.append(columns)
            all_ends.append(ends + all_ends[-1][-1])
        parts = (
            np.concatenate(all_values),
            np.concatenate(all_columns),
            np.concatenate(all_ends, dtype=np.int32),
        )
        return csr_array(parts, shape=(len(stream.bounds) - 1, self.width))


def fit_text(
    cells: Strings, encoding: TextEncoding, max_terms: int = MAX_TERMS
) -> tuple[TextEncoder, csr_array]:
    """Learn an encoding from a column's training texts, and encode them."""
    _check_encoding(encoding)
    stream = token_stream(cells, encoding == "subword")
    vocabulary = choose_vocabulary(stream, max_terms)
    if encoding == "counts":
        weights = np.ones(len(vocabulary.frequencies))
    elif encoding == "tfidf":
        weights = np.log(len(cells) / vocabulary.frequencies)
    else:
        weights = 1 + np.log((1 + len(cells)) / (1 + vocabulary.frequencies))
    encoder = TextEncoder(encoding, vocabulary.lines, vocabulary.word_count, weights.astype(np.float32))
    return encoder, encoder._encode(stream)


def _check_encoding(encoding: str) -> None:
    known = get_args(TextEncoding)
    require(encoding in known, f"text_encoding must be one of {', '.join(known)}; got {encoding!r}.")
