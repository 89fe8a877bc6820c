"""Predictions for rows in which one text is edited, from the first layer's sums for the rows as they were."""

from dataclasses import replace

import numpy as np
import scipy

from plainnet.columns.table import Strings, Table
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Rows
from plainnet.encoders.text import TextEncoder
from plainnet.evaluation.mixing import ByPlan
from plainnet.model.ensemble import Ensemble, Forward, Group


def reads_only_terms(model: Ensemble, name: str) -> bool:
    """Whether this column reaches the model as its terms alone, and so can be given to `predict_edited`."""
    encoders = (encoder for plan in model.plans for encoder in plan.encoders)
    return all(isinstance(encoder, TextEncoder) for encoder in encoders if name in encoder.columns)


def predict_edited(
    model: Ensemble,
    table: Table,
    encoded: ByPlan,
    name: str,
    rows: np.ndarray,
    texts: Strings,
    forward: Forward,
) -> tuple[np.ndarray, np.ndarray]:
    """Predict these `rows` of the table, which may repeat, with these `texts` in the column `name`.

    `encoded` is the table's encoding. Also returns whether the model sees any change in each row.
    """
    distinct, sources = np.unique(rows, return_inverse=True)
    originals = table.take(distinct).column(name)
    edited, all_parts, is_changed = {}, {}, np.zeros(len(rows), bool)
    for plan, own in encoded.items():
        if not any(encoder.width for encoder in plan.of_type(TextEncoder) if name in encoder.columns):
            edited[plan] = own.take(rows)
            continue
        factors, all_parts[plan], changes = _factored(
            plan, own.parts["sparse"][distinct], name, originals, texts, sources
        )
        edited[plan] = replace(replace(own, sparse=None).take(rows), sparse=factors)
        is_changed |= changes
    groups = {
        group: _reading(group, all_parts[group.plan]) for group in model.groups if group.plan in all_parts
    }

    def forward_from_parts(group: Group, some: Rows) -> np.ndarray:
        return forward(groups.get(group, group), some)

    return model.predict_encoded(edited, forward_from_parts), is_changed


def _factored(
    plan: Plan,
    terms: "scipy.sparse.csr_array",
    name: str,
    originals: Strings,
    texts: Strings,
    sources: np.ndarray,
) -> "tuple[scipy.sparse.csr_array, scipy.sparse.csr_array, np.ndarray]":
    """The fields of `EditedRows` for all the plan's sparse columns, of which the originals have `terms`."""
    writers = [each for each in plan.encoders if each.part == "sparse"]  # in the order of their columns
    (encoder,) = (each for each in plan.of_type(TextEncoder) if name in each.columns)
    start = sum(each.width for each in writers[: writers.index(encoder)])
    edits, csr_array = encoder.encode_edits(originals, texts, sources), scipy.sparse.csr_array
    factors, parts = edits.factors, edits.parts
    if encoder.width < terms.shape[1]:  # the other columns of an original are one more part of its copies
        others = terms.copy()
        others.data *= (terms.indices < start) | (terms.indices >= start + encoder.width)
        others.eliminate_zeros()
        placed = csr_array(
            (parts.data, parts.indices + start, parts.indptr), (parts.shape[0], terms.shape[1])
        )
        ones = csr_array((np.ones(len(sources)), sources, np.arange(len(sources) + 1)))
        factors = scipy.sparse.hstack([factors, ones], format="csr")
        parts = scipy.sparse.vstack([placed, others], format="csr")
    return _as_type(factors, plan.precision), _as_type(parts, plan.precision), edits.is_changed


def _as_type(matrix: "scipy.sparse.csr_array", precision: str) -> "scipy.sparse.csr_array":
    """SciPy's `astype` would first sort each row."""
    return scipy.sparse.csr_array(
        (matrix.data.astype(precision), matrix.indices, matrix.indptr), matrix.shape
    )


def _reading(group: Group, parts: "scipy.sparse.csr_array") -> Group:
    """The members with a sparse input for each of the (parts, terms), whose weights are that part's sums."""
    first = group.network.dense[0]
    reading_parts = replace(first, sparse=parts.shape[0])
    layers = tuple(reading_parts if layer is first else layer for layer in group.network.layers)
    members = []
    for weights in group.weights:
        *dense, table = first.own(weights)
        members.append(weights | dict(zip(first.shapes, (*dense, parts @ table), strict=True)))
    return replace(group, network=replace(group.network, layers=layers), weights=members)
