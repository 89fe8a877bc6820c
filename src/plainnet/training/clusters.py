"""Giving a finished model the prototypes of its training rows, by which it tells unfamiliar ones."""

from dataclasses import replace

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.model.embedding import compact_vectors, compact_width, embedding_member
from plainnet.model.ensemble import Ensemble
from plainnet.model.prototypes import FEWEST_IN_A_CLUSTER, fit_prototypes

_SHARE_OF_THE_FILE = 0.05
_FEWEST_CENTRES, _MOST_CENTRES = 8, 700
_CENTRES_A_DIMENSION = 12  # among more, the distance to the nearest would be mostly chance
_FEWEST_ROWS = 1_000  # and the most photos, each of which has to be opened again
_LARGEST_VALUE = 1e18  # whose square float32 can hold


def with_prototypes(model: Ensemble, data: Dataset) -> Ensemble:
    """The model with as many as a small share of its size allows, from a sample of the rows in memory."""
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
    vectors, outputs = compact_vectors(model, embedding_member(model).plan.encode(data.table.take(rows)))
    usable = (np.abs(vectors) < _LARGEST_VALUE).all(axis=1)
    probabilities = model.target.decode(outputs[usable]) if model.target.one_class_a_row else None
    return replace(model, prototypes=fit_prototypes(vectors[usable], probabilities, centres))
