"""A learning rate for each term of a text: high for those whose presence says much about the target.

Naive Bayes weighting helps linear text classifiers (Wang and Manning, 2012). Scaling a feature by s is the
same as scaling its weights' rate by s², so here the idea needs no change to the features or the saved model.
"""

import numpy as np
from scipy.sparse import csc_array, csr_array

from plainnet.encoders.rows import Examples, Rows
from plainnet.model.network import Network
from plainnet.model.objectives import Objective

_PRIOR_ROWS = 1.0  # imagined rows that have the term and the average target
_FLOOR = 0.2  # a term that says nothing alone may still matter beside others
_LARGEST_BATCH = 64  # rates grow with the batch up to this size; beyond it, steps would overshoot


def term_rates(
    network: Network, term_rate: float, batch_size: int, examples: Examples, rows: np.ndarray
) -> np.ndarray | None:
    """`MemberState.sparse_rates` for a member that trains on these rows, or None if `term_rate` is 0."""
    if not term_rate or examples.rows.sparse is None:
        return None
    rates = term_emphasis(network.objective, examples, rows, power=2)
    # The loss is a mean over the batch and, but for a softmax, over the targets.
    rates *= term_rate * min(batch_size, _LARGEST_BATCH) * network.objective.target_width
    return rates.astype(np.float32)


def term_emphasis(objective: Objective, examples: Examples, rows: np.ndarray, power: float) -> np.ndarray:
    """(terms,): how much each says of the targets of these rows, to this power.

    It is scaled so that an average row's Σ emphasis × value² is 1, whatever the features' size.
    """
    terms, weights = terms_of(examples.rows), np.zeros(examples.rows.length)
    weights[rows] = 1 if examples.weights is None else examples.weights[rows]
    presence = csr_array((np.ones(terms.nnz), terms.indices, terms.indptr), terms.shape)
    counts = weights @ presence  # (terms,): the weight of the rows that have each
    if not counts.any():
        return np.zeros(terms.shape[1])

    targets = objective.ideal(examples.targets[rows]).tocoo()
    row_ids = rows[targets.row]
    weighted = csr_array(
        (targets.data * weights[row_ids], (targets.col, row_ids)), (targets.shape[1], len(weights))
    )
    shifts = _target_shifts((weighted @ presence).T, counts)
    emphasis = (shifts / (np.average(shifts, weights=counts) or 1) + _FLOOR) ** power
    return emphasis / (weights @ (squared(terms) @ emphasis.astype(np.float32)) / weights.sum() or 1)


def terms_of(rows: Rows) -> csr_array:
    """(rows, terms), with no columns if no training text had a term."""
    return csr_array((rows.length, 0), dtype=np.float32) if rows.sparse is None else rows.sparse


def squared(terms: csr_array) -> csr_array:
    """Each value's square. SciPy's `power` would first sort each row's terms, which takes far longer."""
    return csr_array((np.square(terms.data), terms.indices, terms.indptr), terms.shape)


def _target_shifts(sums: csc_array, counts: np.ndarray) -> np.ndarray:
    """For each term: how far its rows' mean target lies from the average.

    `sums` is (terms, targets), and sparse, since there may be thousands of classes.
    """
    average = sums.sum(axis=0) / counts.sum()
    # |sums − counts·average|², expanded so that nothing is made dense.
    squares = squared(sums.T).sum(axis=0) - 2 * counts * (sums @ average) + counts**2 * (average @ average)
    return np.sqrt(np.maximum(squares, 0)) / (counts + _PRIOR_ROWS)
