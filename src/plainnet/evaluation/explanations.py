"""Each prediction as a baseline plus one contribution for each original column."""

from __future__ import annotations

from itertools import permutations

import numpy as np
import polars as pl
import scipy

from plainnet.columns.table import Table
from plainnet.encoders.rows import Rows
from plainnet.evaluation.mixing import ByPlan, Sources, neutral_rows, take, values_per_row
from plainnet.io.names import distinct_names
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.target import Target
from plainnet.support.errors import require

MAX_COLUMNS = 5_000
MAX_CELLS = 200_000_000

_EVERY_ORDER_UP_TO = 6  # columns
_PREDICTIONS_A_ROW = 256  # sets the number of orders that are sampled
_VALUES_A_BLOCK = 1 << 21
_SMALLEST_PROBABILITY = 1e-300


def explain(
    model: Ensemble, table: Table, forward: Forward, rivals: np.ndarray | None = None
) -> pl.DataFrame:
    """A row for each row: the contributions, then `baseline`. Several targets get such a block each.

    Among several classes, `rivals` may stand in for the `leading_classes`.
    """
    sources, target = Sources(model), model.target
    count = len(sources.names)
    require(count <= MAX_COLUMNS, f"explain takes up to {MAX_COLUMNS:,} columns, and there are {count:,}.")
    require(
        table.length * count * target.width <= MAX_CELLS,
        f"Explaining {table.length:,} rows would pass the limit of {MAX_CELLS:,} cells. Use fewer at a time.",
    )
    rows = model.encode(table)
    rivals = leading_classes(model, rows, forward) if rivals is None else rivals
    if model.record.linear and target.objective.link != "exp" and not target.exposure:  # so parts add up
        parts = _linear_parts(
            model, model.record.linear.feature_means, sources, rows[model.leader.plan], rivals
        )
    else:
        parts = _shapley_parts(model, sources, rows, rivals, forward)
    require(np.isfinite(parts).all(), "Some rows hold values too large for this model to take.")

    names = [*sources.names, "baseline"]
    if target.width > 1:
        names = [f"{name} ({output})" for output in target.names or range(target.width) for name in names]
    names = distinct_names(names)
    return pl.DataFrame(dict(zip(names, parts.reshape(table.length, len(names)).T, strict=True)))


def leading_classes(model: Ensemble, rows: ByPlan, forward: Forward) -> np.ndarray | None:
    """(rows, 2). Among several classes, the question is why the likeliest beat the runner-up."""
    if not model.target.is_multiclass:
        return None
    return np.argsort(-model.predict_encoded(rows, forward), axis=1, kind="stable")[:, :2]


def _linear_parts(
    model: Ensemble, means: np.ndarray, sources: Sources, rows: Rows, rivals: np.ndarray | None
) -> np.ndarray:
    """(rows, targets, columns + 1): θ·(x − the mean of x), summed over each column's features."""
    member, count, coefficients = model.leader, len(sources.names), model.coefficients
    dense = member.network.forward({}, rows, until=member.network.dense[0])
    behind, split = np.concatenate(list(sources.behind[member.plan].values())), dense.shape[1]
    centred = dense - means[:split]

    def parts_for(theta: np.ndarray, chosen: np.ndarray | slice) -> np.ndarray:
        weights = scipy.sparse.csr_array(
            (theta[1:], behind, np.arange(len(behind) + 1)), shape=(len(behind), count)
        )
        shares = centred[chosen] @ weights[:split]
        if rows.sparse is not None:
            shares += (rows.sparse[chosen] @ weights[split:]).toarray() - means[split:] @ weights[split:]
        return np.column_stack([shares, np.full(len(shares), theta[0] + means @ theta[1:])])

    if rivals is None:
        return np.stack([parts_for(theta, slice(None)) for theta in coefficients.T], axis=1)
    parts = np.empty((rows.length, 1, count + 1))
    for best, second in np.unique(rivals, axis=0):
        chosen = np.flatnonzero((rivals == (best, second)).all(axis=1))
        parts[chosen, 0] = parts_for(coefficients[:, best] - coefficients[:, second], chosen)
    return parts


def _shapley_parts(
    model: Ensemble, sources: Sources, rows: ByPlan, rivals: np.ndarray | None, forward: Forward
) -> np.ndarray:
    """(rows, targets, columns + 1): Shapley values against the neutral row, then that row's own score."""
    subsets, weights = _walks(len(sources.names))
    neutral, width, length = (
        model.encode(neutral_rows(model)),
        model.target.width,
        rows[model.leader.plan].length,
    )
    cost = max(values_per_row(rows), len(sources.names), len(model.members) * model.target.outputs)
    mixed_at_once = max(1, _VALUES_A_BLOCK // cost)
    rows_at_once = max(1, mixed_at_once // len(subsets))
    parts = np.empty((length, width, weights.shape[0]))
    for start in range(0, length, rows_at_once):
        block = np.arange(start, min(start + rows_at_once, length))
        pairs, scores = np.arange(len(subsets) * len(block)), []
        for some in np.array_split(pairs, -(-len(pairs) // mixed_at_once)):
            subset, row = some // len(block), block[some % len(block)]
            mixed = sources.mix(subsets[subset], take(rows, row), take(neutral, np.zeros_like(row)))
            predicted = model.predict_encoded(mixed, forward)
            scores.append(explained_scores(model.target, predicted, None if rivals is None else rivals[row]))
        shares = weights @ np.concatenate(scores).reshape(len(subsets), -1)
        parts[block] = shares.T.reshape(len(block), width, -1)
    return parts


def _walks(count: int) -> tuple[np.ndarray, scipy.sparse.csr_array]:
    """Subsets (subsets, count) of the columns, and weights (count + 1, subsets) for their scores.

    A walk swaps in a row's columns one at a time, and credits each with the change that it makes, so the
    credits always add up. Pairing each order with its reverse makes the mean exact wherever columns act
    alone or in twos. The orders are fixed, so a row's explanation does not depend on the rows beside it.
    """
    if count <= _EVERY_ORDER_UP_TO:
        places = np.array(list(permutations(range(count))))
    else:
        rng, pairs = np.random.default_rng(0), max(1, _PREDICTIONS_A_ROW // (2 * count))
        places = np.array([rng.permutation(count) for _ in range(pairs)])
        places = np.vstack([places, count - 1 - places])
    steps = (places[:, None, :] < np.arange(count + 1)[:, None]).reshape(-1, count)
    packed, subset_at = np.unique(np.packbits(steps, axis=1), axis=0, return_inverse=True)
    subset_at = subset_at.reshape(len(places), count + 1)
    before, after = (np.take_along_axis(subset_at, places + shift, axis=1).ravel() for shift in (0, 1))
    columns, share = np.tile(np.arange(count), len(places)), np.full(places.size, 1 / len(places))
    entries = np.r_[share, -share, 1], (np.r_[columns, columns, count], np.r_[after, before, subset_at[0, 0]])
    return np.unpackbits(packed, axis=1, count=count).astype(bool), scipy.sparse.csr_array(entries)


def explained_scores(target: Target, predicted: np.ndarray, rivals: np.ndarray | None) -> np.ndarray:
    """(rows, targets): what is explained. For a classifier that is a log-odds."""
    if target.is_regression:
        return predicted
    if target.is_multilabel:
        # 1 − p cannot show a chance smaller than float64's spacing at 1.
        chances = predicted.clip(_SMALLEST_PROBABILITY, np.nextafter(1, 0))
        return np.log(chances) - np.log1p(-chances)
    pair = predicted[:, ::-1] if rivals is None else np.take_along_axis(predicted, rivals, axis=1)
    logs = np.log(pair.clip(min=_SMALLEST_PROBABILITY))
    return logs[:, :1] - logs[:, 1:]
