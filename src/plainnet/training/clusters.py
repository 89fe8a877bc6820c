"""Giving a finished model the prototypes of its training rows, by which it tells unfamiliar ones."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Rows
from plainnet.model.embedding import compact_vectors, compact_width, embedding_member
from plainnet.model.ensemble import Ensemble
from plainnet.model.prototypes import FEWEST_IN_A_CLUSTER, fit_prototypes
from plainnet.support.threads import side_by_side

_SHARE_OF_THE_FILE = 0.05
_FEWEST_CENTRES, _MOST_CENTRES = 8, 700
_CENTRES_A_DIMENSION = 12  # among more, the distance to the nearest would be mostly chance
_FEWEST_ROWS = 1_000  # and the most photos, each of which has to be opened again
_ROWS_A_BLOCK = 1024  # fixed, so that no result depends on the threads
_LARGEST_VALUE = 1e18  # whose square float32 can hold


def with_prototypes(
    model: Ensemble, data: Dataset, encoded: Mapping[Plan, Rows], threads: int = 1
) -> Ensemble:
    """The model with as many as a small share of its size allows, from a sample of the rows in memory.

    `encoded` has those rows as some of the plans encode them, which is then not done again.
    """
    weight_bytes = sum(array.nbytes for member in model.members for array in member.weights.values())
    width = compact_width(model)
    affordable = int(_SHARE_OF_THE_FILE * weight_bytes / (2 * width))  # in float16
    centres = min(
        max(affordable, _FEWEST_CENTRES, len(model.target.labels)),
        _MOST_CENTRES,
        _CENTRES_A_DIMENSION * width,
    )

    count = _FEWEST_ROWS if data.table.photos else max(_FEWEST_ROWS, 2 * FEWEST_IN_A_CLUSTER * centres)
    rows = np.arange(data.table.length) if data.weights is None else np.flatnonzero(data.weights)
    if len(rows) > count:
        rows = np.sort(np.random.default_rng(0).choice(rows, count, replace=False))
    plan = embedding_member(model).plan
    if plan in encoded:
        known = encoded[plan]
    else:
        known, rows = plan.encode(data.table.take(rows)), np.arange(len(rows))
    blocks = np.split(rows, range(_ROWS_A_BLOCK, len(rows), _ROWS_A_BLOCK))
    parts = side_by_side(lambda block: compact_vectors(model, known.take(block)), blocks, threads)
    vectors, outputs = map(np.concatenate, zip(*parts, strict=True))
    usable = (np.abs(vectors) < _LARGEST_VALUE).all(axis=1)
    probabilities = model.target.decode(outputs[usable]) if model.target.one_class_a_row else None
    return replace(model, prototypes=fit_prototypes(vectors[usable], probabilities, centres))
