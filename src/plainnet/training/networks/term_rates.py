"""A learning rate for each term of a text: high for those whose presence says much about the target.

Naive Bayes weighting helps linear text classifiers (Wang and Manning, 2012). Scaling a feature by s is the
same as scaling its weights' rate by s², so here the idea needs no change to the features or the saved model.
"""

import numpy as np
from scipy.sparse import csr_array

from plainnet.encoders.rows import Examples
from plainnet.model.network import Network

_PRIOR_ROWS = 1.0  # imagined rows that have the term and the average target
_FLOOR = 0.2  # a term that says nothing alone may still matter beside others
_LARGEST_BATCH = 64  # rates grow with the batch up to this size; beyond it, steps would overshoot


def term_rates(
    network: Network, term_rate: float, batch_size: int, examples: Examples, rows: np.ndarray
) -> np.ndarray | None:
    """`MemberState.sparse_rates` for a member that trains on these rows, or None if `term_rate` is 0."""
    if not term_rate or examples.rows.sparse is None:
        return None
    terms = examples.rows.sparse[rows]
    weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows].astype(np.float64)
    presence = csr_array(
        (np.repeat(weights, np.diff(terms.indptr)), terms.indices, terms.indptr), terms.shape
    )
    if not presence.data.any():
        return np.zeros(terms.shape[1], np.float32)

    shifts, counts = _target_shifts(presence, network.objective.ideal(examples.targets[rows]))
    rates = np.square(shifts / (np.average(shifts, weights=counts) or 1) + _FLOOR)

    # Scaled so that an average row moves its own first-layer sums equally, whatever the features' size.
    rates /= (presence.data * np.square(terms.data) @ rates[terms.indices]) / weights.sum() or 1
    # The loss is a mean over the batch and, but for a softmax, over the targets.
    rates *= term_rate * min(batch_size, _LARGEST_BATCH) * network.objective.target_width
    return rates.astype(np.float32)


def _target_shifts(presence: csr_array, targets: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """For each term: how far its rows' mean target lies from the average, and how many rows have it."""
    sums = (
        targets.T.tocsr() @ presence
    ).T  # (terms, targets), sparse, since there may be thousands of classes
    counts = presence.sum(axis=0)
    average = sums.sum(axis=0) / counts.sum()
    # |sums − counts·average|², expanded so that nothing is made dense.
    squares = sums.power(2).sum(axis=1) - 2 * counts * (sums @ average) + counts**2 * (average @ average)
    return np.sqrt(np.maximum(squares, 0)) / (counts + _PRIOR_ROWS), counts
