"""The arguments of `fit`, checked and lined up row for row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plainnet.columns.table import Table
from plainnet.io.frames import from_vector
from plainnet.model.target import GivenTarget, Target, read_target
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import counted, listed


@dataclass(frozen=True)
class Dataset:
    table: Table
    y: GivenTarget
    weights: np.ndarray | None = None  # (rows,) float64, as given
    groups: np.ndarray | None = None  # (rows,) int64, numbered from 0

    def take(self, rows: np.ndarray) -> "Dataset":
        weights, groups = (None if part is None else part[rows] for part in (self.weights, self.groups))
        return Dataset(self.table.take(rows), self.y.take(rows), weights, groups)

    def reweighted(self, class_weights: np.ndarray, target: Target) -> "Dataset":
        factors = class_weights[target.encode(self.y.values)[:, 0].astype(np.int64)]
        weights = factors if self.weights is None else factors * self.weights
        require(weights.any(), "class_weight leaves no row with any weight.")
        return replace(self, weights=weights)


def weigh_classes(class_weight: Any, target: Target, data: Dataset) -> np.ndarray:
    """(classes,). "balanced" gives every class the same total weight."""
    require(target.task in ("binary", "multiclass"), "class_weight needs a classifier with one class a row.")
    if isinstance(class_weight, Mapping):
        if unknown := class_weight.keys() - set(target.labels):
            raise InputError(
                f"class_weight names {listed(sorted(map(str, unknown)))}, which y does not have."
            )
        return _checked_weights([class_weight.get(label, 1) for label in target.labels], "class_weight")
    require(class_weight == "balanced", f'class_weight must be "balanced" or a dict, not {class_weight!r}.')
    totals = np.bincount(target.encode(data.y.values)[:, 0].astype(np.int64), data.weights)
    return np.divide(totals.mean(), totals, out=np.zeros(len(totals)), where=totals > 0)


def line_up(
    table: Table, y: Any, classification: bool, sample_weight: Any = None, groups: Any = None
) -> Dataset:
    """Rows with no usable target are left out, with a warning."""
    given = read_target(y, classification)
    require(
        len(given.values) == table.length,
        f"X and y have inconsistent numbers of samples: {table.length:,} and {len(given.values):,}.",
    )
    require(
        given.usable.any(), "No row has a usable target: y is empty, or holds only gaps, NaN or infinity."
    )
    data = Dataset(
        table, given, _read_weights(sample_weight, table.length), _read_groups(groups, table.length)
    )
    if not given.usable.all():
        warn(f"Skipped {counted(int((~given.usable).sum()), 'row')} with no usable target.")
        data = data.take(np.flatnonzero(given.usable))
    require(
        data.weights is None or data.weights.any(),
        "Sample weights must contain at least one non-zero number.",
    )
    return data


def _checked_weights(given: Any, name: str) -> np.ndarray:
    try:
        weights = np.asarray(given).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    require(np.isfinite(weights).all() and (weights >= 0).all(), f"{name} must be finite and not negative.")
    return weights


def _read_weights(sample_weight: Any, length: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = _checked_weights(sample_weight, "sample_weight")
    weights = np.full(length, weights) if weights.ndim == 0 else weights
    require(
        weights.shape == (length,), f"sample_weight has the shape {weights.shape}, but X has {length:,} rows."
    )
    return weights


def _read_groups(groups: Any, length: int) -> np.ndarray | None:
    """Rows with no group form one group."""
    if groups is None:
        return None
    values = np.asarray(groups)
    require(values.shape == (length,), f"groups has the shape {values.shape}, but X has {length:,} rows.")
    ranks = from_vector(values).rank("dense")
    return ranks.fill_null(0).to_numpy().astype(np.int64) - (not ranks.has_nulls())
