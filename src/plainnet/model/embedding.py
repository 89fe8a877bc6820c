"""A row as a vector: what the last layer of one of the model's members reads."""

from collections.abc import Iterator

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.rows import Rows
from plainnet.model.ensemble import Ensemble, Member
from plainnet.support.errors import require

_MOST_FEATURES = 4096  # in the vectors of a model with no hidden layer
_FOLDED_WIDTH = 61  # a prime, so that no image's columns of pixels fall together
_VALUES_A_BLOCK = 1 << 21


def embedding_member(model: Ensemble) -> Member:
    """The first with the largest share, among the members that have a hidden layer if any has."""
    return max(model.members, key=lambda member: (bool(member.network.hidden), member.share))


def embedding_width(model: Ensemble) -> int:
    """The length of each of `embed`'s vectors. It refuses a model that has none."""
    last = embedding_member(model).network.dense[-1]
    width = last.inputs + last.sparse
    require(
        last.depth or width <= _MOST_FEATURES,
        f"This model has no hidden layer, and its {width:,} features are too many to be a row's vector. "
        "Fit an MLP with a hidden layer.",
    )
    return width


def embed(model: Ensemble, table: Table) -> np.ndarray:
    """(rows, width) float32: the last hidden layer or, if there is none, each feature times its weight."""
    member = embedding_member(model)
    last, vectors = member.network.dense[-1], np.empty((table.length, embedding_width(model)), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for block, rows, x in _last_inputs(member, member.plan.encode(table)):
            if last.sparse:
                x = np.hstack([x, rows.parts["sparse"].toarray()])
            vectors[block] = x if last.depth else _weighted_features(model, member, x)
    require(np.isfinite(vectors).all(), "Some rows hold values too large for this model to take.")
    return vectors


def compact_width(model: Ensemble) -> int:
    """The length of each of `compact_vectors`."""
    last = embedding_member(model).network.dense[-1]
    return last.inputs if last.depth else min(last.inputs, _FOLDED_WIDTH) + last.units


def compact_vectors(model: Ensemble, encoded: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Vectors for rows encoded by the `embedding_member`'s plan, and that member's (rows, outputs) outputs.

    They are those of `embed` if there is a hidden layer. Otherwise there may be any number of features, so
    the dense ones are added up into a few columns, and the outputs follow, to stand for the sparse ones.
    """
    member = embedding_member(model)
    last = member.network.dense[-1]
    vectors, outputs = (
        np.empty((encoded.length, compact_width(model))),
        np.empty((encoded.length, last.units)),
    )
    with np.errstate(over="ignore", invalid="ignore"):
        for block, rows, x in _last_inputs(member, encoded):
            outputs[block] = last.forward(x, rows, *last.own(member.weights))
            if not last.depth:
                x = np.hstack([_folded(_weighted_features(model, member, x)), outputs[block]])
            vectors[block] = x
    return vectors, outputs


def _last_inputs(member: Member, encoded: Rows) -> Iterator[tuple[slice, Rows, np.ndarray]]:
    """A block of the rows at a time, with the (rows, inputs) that the last layer gets for them."""
    network = member.network
    step = min(2048, 1 + _VALUES_A_BLOCK // (1 + max(layer.inputs for layer in network.dense)))
    for start in range(0, encoded.length, step):
        rows = encoded.take(block := slice(start, start + step))
        yield block, rows, network.forward(member.weights, rows, until=network.dense[-1])


def _weighted_features(model: Ensemble, member: Member, x: np.ndarray) -> np.ndarray:
    """The first features of a member with one layer, times their weights' size, which removes their units."""
    last, width = member.network.dense[-1], x.shape[1]
    dense_weights = last.own(member.weights)[0]
    weights = dense_weights if width == last.inputs else last.matrix(member.weights)[1:]
    centred = x - model.record.linear.feature_means[:width] if model.record.linear else x
    return centred * np.linalg.norm(weights, axis=1)


def _folded(x: np.ndarray) -> np.ndarray:
    """(rows, at most `_FOLDED_WIDTH`): each further column is added to one of those."""
    if x.shape[1] <= _FOLDED_WIDTH:
        return x
    padded = np.pad(x, ((0, 0), (0, -x.shape[1] % _FOLDED_WIDTH)))
    return padded.reshape(len(x), -1, _FOLDED_WIDTH).sum(axis=1)
