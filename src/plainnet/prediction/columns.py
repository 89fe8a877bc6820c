"""Predictions as named columns, as `decide` and `plainnet predict` give them and the server returns them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.table import Table
from plainnet.datasets.tags import as_json_cells
from plainnet.evaluation.explanations import explain
from plainnet.evaluation.mixing import ByPlan
from plainnet.evaluation.novelty import unfamiliarity
from plainnet.evaluation.plain_reasons import plain_reasons
from plainnet.evaluation.words import words_in_cells
from plainnet.model.embedding import embed
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.target import Target
from plainnet.prediction.decisions import chosen_classes, class_sets, least_confidence
from plainnet.prediction.outputs import Outputs

Columns = dict[str, np.ndarray]  # each (rows,). One of objects may hold None, or a list for each row

ONLY_PREDICTIONS = Outputs()


def prediction_columns(
    model: Ensemble, rows: Table, forward: Forward, outputs: Outputs = ONLY_PREDICTIONS
) -> Columns:
    """`prediction`, a classifier's `probability_<class>`, and the `outputs`, which have been checked.

    Several targets each get their own.
    """
    target, encoded = model.target, model.encode(rows)
    predicted = model.predict_encoded(encoded, forward)
    if outputs.decides:
        columns = _decisions(model, rows, encoded, predicted, forward, outputs)
    else:
        columns = _points(target, predicted)
    if outputs.coverage is not None:
        columns["set"] = _likeliest_first(model, predicted, class_sets(model, predicted, outputs.coverage))
    if outputs.top is not None:
        columns |= _top_classes(target, predicted, outputs.top)
    else:
        columns |= _probabilities(target, predicted)
    if model.quantiles:
        columns |= _named("quantile", model.quantiles, model.predict_quantiles(rows, forward))
    if outputs.interval is not None:
        bounds = model.predict_interval(rows, outputs.interval, forward)
        columns |= zip(("lower", "upper"), bounds.T, strict=True)
    if outputs.explain:
        columns |= _contributions(model, rows, forward)
    if outputs.embed:
        vectors = embed(model, rows)
        columns |= _named("embedding", range(1, vectors.shape[1] + 1), vectors)
    return columns


def plain_columns(target: Target, predicted: np.ndarray) -> Columns:
    """What `prediction_columns` gives unasked for these predictions, if the model has no quantiles."""
    return _points(target, predicted) | _probabilities(target, predicted)


def decision_columns(model: Ensemble, rows: Table, forward: Forward, outputs: Outputs) -> Columns:
    """`prediction`, `confidence` if a row has one class, `unfamiliar`, and any `reason_<k>`."""
    encoded = model.encode(rows)
    return _decisions(model, rows, encoded, model.predict_encoded(encoded, forward), forward, outputs)


def as_series(columns: Columns, target: Target) -> list[pl.Series]:
    """Typed alike whatever the rows, and with lists as text, so that any file can hold them."""

    def series(name: str, values: np.ndarray) -> pl.Series:
        if values.dtype != object:
            return pl.Series(values, nan_to_null=True)
        if name.startswith(("words_", "reason_")):
            return pl.Series(values.tolist(), dtype=pl.String)
        if name == "set":
            return as_json_cells(values.tolist())
        if name == "prediction" and target.tags:
            return target.tags.cells(values.tolist())
        label_type = pl.Series(target.classes.tolist() if target.classes.dtype == object else target.classes)
        return pl.Series(values.tolist(), dtype=label_type.dtype)

    return [series(name, values).alias(name) for name, values in columns.items()]


def _decisions(
    model: Ensemble, rows: Table, encoded: ByPlan, predicted: np.ndarray, forward: Forward, outputs: Outputs
) -> Columns:
    target, rivals = model.target, None
    if target.one_class_a_row:
        rivals = chosen_classes(model, predicted, outputs.costs)
        answers = target.classes[rivals[:, 0]]
        confidence = model.reliability.unweighted(predicted)[np.arange(rows.length), rivals[:, 0]]
        if outputs.precision is not None:
            answers = answers.astype(object)
            answers[confidence < least_confidence(model, outputs.precision)] = None
        columns = {"prediction": answers, "confidence": confidence}
    else:
        columns = _points(target, predicted)
    columns["unfamiliar"] = unfamiliarity(model, rows, encoded, predicted)
    if count := int(outputs.reasons):
        columns |= _named("reason", range(1, count + 1), plain_reasons(model, rows, forward, count, rivals))
    return columns


def _points(target: Target, predicted: np.ndarray) -> Columns:
    points = target.point_predictions(predicted)
    if target.width == 1 or target.tags:
        return {"prediction": points.ravel()}
    return _named("prediction", _names(target), points)


def _probabilities(target: Target, predicted: np.ndarray) -> Columns:
    if target.is_regression:
        return {}
    return _named("probability", target.labels if target.one_class_a_row else _names(target), predicted)


def _likeliest_first(model: Ensemble, predicted: np.ndarray, in_set: np.ndarray) -> np.ndarray:
    """(rows,) objects: a list of the classes that `in_set`, (rows, classes), marks for each row."""
    order = np.argsort(-model.reliability.unweighted(predicted), axis=1, kind="stable")
    sets = np.empty(len(order), object)
    for row, size in enumerate(in_set.sum(axis=1).tolist()):
        sets[row] = model.target.classes[order[row, :size]].tolist()
    return sets


def _top_classes(target: Target, predicted: np.ndarray, count: int) -> Columns:
    labels = target.classes if target.one_class_a_row or target.tags else np.array(_names(target))
    order, columns = np.argsort(-predicted, axis=1, kind="stable")[:, :count], {}
    for rank, numbers in enumerate(order.T, 1):
        columns[f"top_{rank}"] = labels[numbers]
        columns[f"top_{rank}_probability"] = predicted[np.arange(len(numbers)), numbers]
    return columns


def _contributions(model: Ensemble, rows: Table, forward: Forward) -> Columns:
    parts, columns = explain(model, rows, forward).get_columns(), {}
    block = len(parts) // model.target.width
    for at, part in enumerate(parts, 1):
        is_baseline = at % block == 0  # each target's block ends with it
        columns[part.name if is_baseline else f"contribution_{part.name}"] = part.to_numpy()
    return columns | words_in_cells(model, rows, forward) if rows.texts else columns


def _names(target: Target) -> Sequence[Any]:
    return target.names or range(target.width)


def _named(prefix: str, names: Sequence[Any], values: np.ndarray) -> Columns:
    return {f"{prefix}_{name}": column for name, column in zip(names, values.T, strict=True)}
