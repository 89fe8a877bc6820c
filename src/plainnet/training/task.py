"""The first stage of a fit: what is to be predicted, and how much each row counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.groupings import Grouping
from plainnet.datasets.reader import checked_weights
from plainnet.datasets.units import pieces_per_weight
from plainnet.model.target import Target
from plainnet.support.errors import InputError, require
from plainnet.support.wording import listed, option
from plainnet.training.targets import (
    TargetOptions,
    fit_target,
    on_a_log_scale,
    scaled_by_weights,
    with_means_rounded,
    with_medians_rounded,
)


@dataclass(frozen=True)
class Task:
    target: Target
    class_weights: np.ndarray | None = None  # (classes,), which multiply the rows' own weights
    drops_weightless: bool = False  # rows of no weight are left out
    pieces_per_weight: float | None = None  # a table of counts is cut into pieces: see `datasets.units`
    groupings: tuple[Grouping, ...] = ()  # by which a linear model's standard errors may be clustered

    @classmethod
    def of(
        cls,
        data: Dataset,
        options: TargetOptions,
        *,
        standardise: bool = False,
        may_take_logs: bool = True,
        keep_rows: bool = True,
        validation: Dataset | None = None,
        classes: np.ndarray | None = None,
    ) -> "Task":
        """Work out the target and the class weights from the data and the user's options.

        With `standardise`, a numeric target gets a scale that suits a network, which may be a log scale.
        Without `keep_rows`, rows of weight 0 are dropped. If the weights are counts, a heavy row may also
        become several lighter copies, so that it can be on both sides of a split.
        `classes` are as for `fit_target`.
        """
        if classes is None and data.stream and data.classes is not None:
            classes = np.array(list(data.census.class_weights), data.y.dtype)
        task = cls(fit_target(data, standardise, options, classes))
        if data.weights is not None and not keep_rows:
            task = replace(task, drops_weightless=not data.weights.all())
            task = replace(task, pieces_per_weight=pieces_per_weight(task.observations(data)))
            data = task.observations(data)
        target = task.target
        if standardise and target.is_regression and options.loss is None:
            logged = on_a_log_scale(target, data, validation) if may_take_logs else None
            target = logged or scaled_by_weights(target, data)
        if standardise and target.is_regression:
            target = with_means_rounded(with_medians_rounded(target), data)
        return replace(task, target=target, class_weights=weigh_classes(options.class_weight, target, data))

    def observations(self, data: Dataset) -> Dataset:
        """The rows that the fit splits and trains on."""
        if self.drops_weightless:
            data = data.where(lambda rows: np.asarray(rows.weights) > 0)
        if self.pieces_per_weight is None or data.weights is None:
            return data
        pieces = np.maximum(np.round(data.weights * self.pieces_per_weight), 1).astype(np.int64)
        cut = replace(data, weights=data.weights / pieces).take(np.repeat(np.arange(data.rows), pieces))
        return replace(cut, origins=None)  # each piece is a row of its own

    def clusters(self, rows: Dataset) -> np.ndarray | None:
        """(rows, groupings) uint64: each row's cluster by each of the groupings, if there are any."""
        keys = [grouping.keys(rows) for grouping in self.groupings]
        return np.column_stack(keys) if keys else None

    def weighted(self, rows: Dataset) -> Dataset:
        """The rows in memory, with the class weights multiplied into their own."""
        if self.class_weights is None:
            return rows
        factors = self.class_weights[self.target.encode(rows.y)[:, 0].astype(np.int64)]
        return replace(rows, weights=factors if rows.weights is None else factors * rows.weights)


def weigh_classes(class_weight: Any, target: Target, data: Dataset) -> np.ndarray | None:
    """The `class_weight` parameter as (classes,). "balanced" gives every class the same total weight."""
    if class_weight is None:
        return None
    name = option("class_weight")
    require(target.one_class_a_row, f"{name} needs a classifier with one class a row.")
    shares = data.census.class_shares(target.classes)
    if not isinstance(class_weight, Mapping):
        require(class_weight == "balanced", f'{name} must be "balanced" or a dict, not {class_weight!r}.')
        return np.divide(shares.mean(), shares, out=np.zeros(len(shares)), where=shares > 0)
    if unknown := class_weight.keys() - set(target.labels):
        raise InputError(f"{name} names {listed(sorted(map(str, unknown)))}, which y does not have.")
    weights = checked_weights([class_weight.get(label, 1) for label in target.labels], name)
    require(weights @ shares > 0, f"{name} leaves no row with any weight.")
    return weights
