"""`class_weight`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from plainnet.datasets.arguments import checked_weights
from plainnet.datasets.dataset import Dataset
from plainnet.model.target import Target
from plainnet.support.errors import InputError, require
from plainnet.support.wording import listed, option


def weigh_classes(class_weight: Any, target: Target, data: Dataset) -> np.ndarray:
    """(classes,). "balanced" gives every class the same total weight. A stream must have been read."""
    check_class_weight(class_weight, target)
    if isinstance(class_weight, Mapping):
        return np.array([class_weight.get(label, 1) for label in target.labels], np.float64)
    totals = data.average() if data.stream else data.totals(target.classes)[0]
    return np.divide(totals.mean(), totals, out=np.zeros(len(totals)), where=totals > 0)


def check_class_weight(class_weight: Any, target: Target) -> None:
    name = option("class_weight")
    require(target.one_class_a_row, f"{name} needs a classifier with one class a row.")
    if not isinstance(class_weight, Mapping):
        require(class_weight == "balanced", f'{name} must be "balanced" or a dict, not {class_weight!r}.')
    elif unknown := class_weight.keys() - set(target.labels):
        raise InputError(f"{name} names {listed(sorted(map(str, unknown)))}, which y does not have.")
    else:
        weights = checked_weights([class_weight.get(label, 1) for label in target.labels], name)
        require(weights.any(), f"{name} leaves no row with any weight.")


def reweighted(data: Dataset, target: Target, class_weights: np.ndarray) -> Dataset:
    factors = class_weights[target.encode(data.y)[:, 0].astype(np.int64)]
    weights = factors if data.weights is None else factors * data.weights
    require(weights.any(), f"{option('class_weight')} leaves no row with any weight.")
    return replace(data, weights=weights)
