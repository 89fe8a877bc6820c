"""Labels that Python gives for a fitted model, matched to its classes by the rule that a file's are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.forked import require_polars
from plainnet.columns.targets import class_positions, warn_of_new_classes
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.reader import report_skipped


def classes_named(labels: Sequence[Any], classes: np.ndarray) -> list[Any]:
    """The class that each label names, as `Ship` names "ship" and True names "true".

    A label that names none stays as it is, and one that marks a gap becomes None.
    """
    known = classes.tolist()
    exact = set(known)
    if exact.issuperset(labels):
        return list(labels)
    require_polars()
    positions = class_positions(pl.Series(map(str, labels), dtype=pl.String), classes, [])
    named = []
    for label, position in zip(labels, positions, strict=True):
        if label in exact:
            named.append(label)
        elif position is None:
            named.append(None)
        else:
            named.append(known[position] if position < len(known) else label)
    return named


def label_array(labels: Sequence[Any]) -> np.ndarray:
    """As an array in which each keeps its type. NumPy would turn numbers among strings into strings."""
    return np.array(labels, object if len(set(map(type, labels))) > 1 else None)


def spelt_as(classes: np.ndarray, data: Dataset) -> Dataset:
    """Rows in memory, with each label as the class that it names. Those whose label is a gap are left out."""
    labels = data.y.ravel().tolist()
    distinct = list(dict.fromkeys(labels))
    if data.y.ndim > 1 or set(distinct) <= set(classes.tolist()):
        return data
    class_of = dict(zip(distinct, classes_named(distinct, classes), strict=True))
    usable = np.flatnonzero([class_of[label] is not None for label in labels])
    report_skipped(data.name, data.rows, len(usable))
    return replace(data.take(usable), y=label_array([class_of[labels[row]] for row in usable]))


def for_scoring(classes: np.ndarray, data: Dataset) -> Dataset:
    """As `spelt_as`, with a warning of the labels that name no class."""
    data, known = spelt_as(classes, data), set(classes.tolist())
    if unseen := [label for label in data.y.ravel().tolist() if label not in known]:
        warn_of_new_classes(list(dict.fromkeys(unseen)), len(unseen))
    return data
