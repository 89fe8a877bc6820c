"""A learning rate for each term of a text: high for those whose presence says much about the target.

Naive Bayes weighting helps linear text classifiers (Wang and Manning, 2012). Scaling a feature by s is the
same as scaling its weights' rate by s², so here the idea needs no change to the features or the saved model.
"""

import numpy as np
from scipy.sparse import csr_array

from plainnet.encoders.rows import Examples, Rows
from plainnet.model.network import Network
from plainnet.model.objectives import Objective
from plainnet.support.jit import kernel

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
    entries = np.diff(terms.indptr)
    total = (weights * entries).sum()
    if not total:
        return np.zeros(terms.shape[1])

    targets = objective.ideal(examples.targets[rows]).tocoo()
    row_ids = rows[targets.row]
    # (targets, rows), and sparse, since there may be thousands of classes.
    weighted = csr_array(
        (targets.data * weights[row_ids], (targets.col, row_ids)), (targets.shape[1], len(weights))
    )
    average = weighted @ entries / total  # (targets,): the mean over every term of every row
    (starts, columns), sums = unsigned_indices(terms), np.zeros((terms.shape[1], 2))
    _add_rows(starts, columns, weights, average @ weighted, sums)
    counts, along_average = sums.T
    squares = np.zeros(terms.shape[1])
    _add_squared_sums(
        starts, columns, *unsigned_indices(weighted), weighted.data, np.zeros_like(squares), squares
    )

    # How far the mean target of a term's rows lies from the average. With the sums of their targets, that is
    # |sums − counts·average|², expanded so that no (terms, targets) matrix is made.
    squares += counts**2 * (average @ average) - 2 * counts * along_average
    shifts = np.sqrt(np.maximum(squares, 0)) / (counts + _PRIOR_ROWS)
    emphasis = (shifts / (np.average(shifts, weights=counts) or 1) + _FLOOR) ** power
    return emphasis / ((weights * squared_lengths(terms, emphasis)).sum() / weights.sum() or 1)


def squared_lengths(terms: csr_array, emphasis: np.ndarray) -> np.ndarray:
    """(rows,) float32: each row's Σ emphasis × value², for (terms,) `emphasis`."""
    lengths = np.empty(terms.shape[0], np.float32)
    _write_lengths(*unsigned_indices(terms), terms.data, emphasis.astype(np.float32), lengths)
    return lengths


def terms_of(rows: Rows) -> csr_array:
    """(rows, terms), with no columns if no training text had a term."""
    return csr_array((rows.length, 0), dtype=np.float32) if rows.sparse is None else rows.sparse


def unsigned_indices(matrix: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Its rows' starts and its columns, for a kernel that then need not allow for counting from the end."""
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.int32, copy=False).view(np.uint32)


@kernel
def _write_lengths(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, emphasis: np.ndarray, lengths: np.ndarray
) -> None:
    for row in range(len(lengths)):
        length = np.float32(0)
        for at in range(starts[row], starts[row + 1]):
            length += values[at] * values[at] * emphasis[columns[at]]
        lengths[row] = length


@kernel
def _add_rows(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, amounts: np.ndarray, sums: np.ndarray
) -> None:
    """Sum into (terms, 2) the weights and the amounts of the rows that have each term."""
    for row in range(len(weights)):
        weight, amount = weights[row], amounts[row]
        if weight == 0:
            continue
        for term in columns[starts[row] : starts[row + 1]]:
            sums[term, 0] += weight
            sums[term, 1] += amount


@kernel
def _add_squared_sums(
    starts: np.ndarray,
    columns: np.ndarray,
    target_starts: np.ndarray,
    target_rows: np.ndarray,
    target_values: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """For each term and target, sum the target over the rows that have the term, and add the sum's square.

    The terms are a CSR matrix (rows, terms), and the targets another (targets, rows). `sums` is zeros.
    """
    for target in range(len(target_starts) - 1):
        own, entries = range(target_starts[target], target_starts[target + 1]), 0
        for at in own:
            row, value = target_rows[at], target_values[at]
            row_terms = columns[starts[row] : starts[row + 1]]
            entries += len(row_terms)
            for term in row_terms:
                sums[term] += value
        if entries > len(sums):  # a look at every term is then the shorter way
            for index in range(len(sums)):
                squares[index] += sums[index] ** 2
                sums[index] = 0
            continue
        for at in own:
            for term in columns[starts[target_rows[at]] : starts[target_rows[at] + 1]]:
                squares[term] += sums[term] ** 2
                sums[term] = 0
