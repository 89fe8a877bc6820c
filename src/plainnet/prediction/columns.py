"""Predictions as named columns, as `plainnet predict` writes them and the server returns them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plainnet.columns.table import Table
from plainnet.evaluation.explanations import explain
from plainnet.evaluation.words import words_in_cells
from plainnet.model.ensemble import Ensemble, Forward

Columns = dict[str, np.ndarray]


def prediction_columns(
    model: Ensemble, rows: Table, forward: Forward, interval: float | None = None, explained: bool = False
) -> Columns:
    """`prediction` and, for a classifier, `probability_<class>`. Several outputs each get their own."""
    target, predicted = model.target, model.predict(rows, forward)
    points, names = target.point_predictions(predicted), target.names or range(target.width)
    if target.width == 1 or target.tags:
        columns = {"prediction": points.ravel()}
    else:
        columns = _named("prediction", names, points)
    if not target.is_regression:
        columns |= _named("probability", target.labels if target.one_class_a_row else names, predicted)
    if model.quantiles:
        columns |= _named("quantile", model.quantiles, model.predict_quantiles(rows, forward))
    if interval is not None:
        columns |= zip(("lower", "upper"), model.predict_interval(rows, interval, forward).T, strict=True)
    if explained:  # each target's block ends with its baseline
        parts = explain(model, rows, forward).get_columns()
        block = len(parts) // target.width
        columns |= {
            "contribution_" * bool(at % block) + each.name: each.to_numpy()
            for at, each in enumerate(parts, 1)
        }
        columns |= words_in_cells(model, rows, forward) if rows.texts else {}
    return columns


def _named(prefix: str, names: Sequence[Any], values: np.ndarray) -> Columns:
    return {f"{prefix}_{name}": column for name, column in zip(names, values.T, strict=True)}
