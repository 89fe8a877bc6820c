"""Each text's terms, counted and weighted."""

import numpy as np
from scipy.sparse import csr_array

from plainnet.encoders.terms import kernels
from plainnet.encoders.terms.tokens import TokenStream
from plainnet.encoders.terms.vocabulary import TermIndex, count_terms


def weigh_terms(stream: TokenStream, index: TermIndex, weights: np.ndarray, word_count: int) -> csr_array:
    """(texts, terms) float32. A row's columns are distinct, but in no particular order."""
    all_values, all_columns = [np.empty(0, np.float32)], [np.empty(0, np.int32)]
    all_ends = [np.zeros(1, np.int64)]
    for spans, ends in stream.spans():
        columns, values = count_terms(index.ids(stream.points, spans), ends, len(weights))
        if stream.subword:
            values = 1 + np.log(values)
        values = values * weights.take(columns)
        if stream.subword:
            kernels.normalise(values, columns, ends, word_count)
        all_values.append(values)
        all_columns.append(columns)
        all_ends.append(ends + all_ends[-1][-1])
    parts = np.concatenate(all_values), np.concatenate(all_columns), np.concatenate(all_ends, dtype=np.int32)
    return csr_array(parts, shape=(len(stream.bounds) - 1, len(weights)))
