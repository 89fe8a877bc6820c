"""The job behind `predict`: one row out for each row in."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.datasets.files import load_cells, load_images, should_stream
from plainnet.datasets.labelling import conform_cells
from plainnet.datasets.reading import Cells
from plainnet.datasets.scan import open_scan
from plainnet.io.cells import trimmed
from plainnet.io.names import find_name
from plainnet.io.options import ReadOptions, Streaming
from plainnet.support.errors import require
from plainnet.support.wording import listed, option


def predict_file(
    estimator: Any,
    path: Path,
    reading: ReadOptions,
    streaming: Streaming,
    *,
    keep: Sequence[str] = (),
    positive: str | None = None,
    threshold: float | None = None,
    interval: float | None = None,
    explain: bool = False,
) -> Iterator[pl.DataFrame]:
    """The kept columns and the predictions, for the whole file or for each of its chunks."""
    position = None if positive is None else _positive_position(estimator, positive)
    for rows, kept in _unlabelled_chunks(path, reading, streaming, estimator.model_.schema, keep):
        predicted = _prediction_columns(estimator, rows, position, 0.5 if threshold is None else threshold)
        if interval is not None:
            predicted += _interval_columns(estimator, rows, interval)
        if explain:
            predicted += _explanation_columns(estimator, rows)
        yield _side_by_side(kept, predicted)


def _unlabelled_chunks(
    path: Path, reading: ReadOptions, streaming: Streaming, schema: Schema, keep: Sequence[str]
) -> Iterator[tuple[Table, list[pl.Series]]]:
    """The rows to predict, and the columns that go out beside the predictions, as they were written."""
    if schema.kind == "images":
        require(
            not keep, f"Images have no columns to {option('keep')}. Their file names are written in any case."
        )
        table, found = load_images(path, schema)
        yield table, [] if found.file_names is None else [pl.Series("file", found.file_names)]
    elif should_stream(streaming, path):
        yield from open_scan([path], reading, streaming.chunk_rows).read(
            partial(_typed_and_kept, schema=schema, keep=keep)
        )
    else:
        yield _typed_and_kept(load_cells(path, reading), schema, keep)


def _typed_and_kept(cells: Cells, schema: Schema, keep: Sequence[str]) -> tuple[Table, list[pl.Series]]:
    kept = []
    for name in dict.fromkeys(find_name(wanted, cells.frame.names) for wanted in keep):
        column = cells.frame.column(cells.frame.names.index(name))
        kept.append((trimmed(column) if cells.all_text else column).alias(name))
    return conform_cells(cells, schema), kept


def _positive_position(estimator: Any, positive: str) -> int:
    require(
        estimator.model_.target.is_binary,
        f"{option('positive')} and {option('threshold')} need a model of two classes.",
    )
    labels = [str(label) for label in estimator.classes_.tolist()]
    matches = [label for label in labels if label == positive] or [
        label for label in labels if label.casefold() == positive.strip().casefold()
    ]
    require(
        len(matches) == 1,
        f"{option('positive')} {positive!r} is not one of the model's classes, {listed(labels)}.",
    )
    return labels.index(matches[0])


def _prediction_columns(
    estimator: Any, rows: Table, positive: int | None = None, threshold: float = 0.5
) -> list[pl.Series]:
    """`prediction` and, for a classifier, `probability_<class>`. Several outputs each get their own."""
    target = estimator.model_.target
    if target.is_regression:
        values = estimator.predict(rows)
        if values.ndim == 1 or values.shape[1] == 1:
            return [pl.Series("prediction", values.ravel()), *_quantile_columns(estimator, rows)]
        return _named("prediction", target.names or range(values.shape[1]), values)
    probabilities = estimator.predict_proba(rows)
    if target.is_multilabel:
        names = target.names or range(probabilities.shape[1])
        return _named("prediction", names, estimator.predict(rows)) + _named(
            "probability", names, probabilities
        )
    if positive is None:
        chosen = probabilities.argmax(axis=1)
    else:
        chosen = np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)
    classes = estimator.classes_.tolist()
    return [pl.Series("prediction", classes).gather(chosen), *_named("probability", classes, probabilities)]


def _interval_columns(estimator: Any, rows: Table, coverage: float) -> list[pl.Series]:
    require(
        hasattr(estimator, "predict_interval"),
        f"{option('interval')} needs an MLP that predicts a number, "
        f"and this model is a {type(estimator).__name__}.",
    )
    lower, upper = estimator.predict_interval(rows, coverage).T
    return [pl.Series("lower", lower), pl.Series("upper", upper)]


def _explanation_columns(estimator: Any, rows: Table) -> list[pl.Series]:
    """`contribution_<column>` and `baseline`, for each target."""
    columns = estimator.explain(rows).get_columns()
    block = len(columns) // estimator.model_.target.width
    return [
        column.alias(f"contribution_{column.name}") if position % block else column
        for position, column in enumerate(columns, 1)
    ]


def _side_by_side(kept: list[pl.Series], predicted: list[pl.Series]) -> pl.DataFrame:
    clashes = sorted({column.name for column in kept} & {column.name for column in predicted})
    require(not clashes, f"Cannot {option('keep')} {listed(clashes)}: the output has a column of that name.")
    return pl.DataFrame([*kept, *predicted])


def _quantile_columns(estimator: Any, rows: Table) -> list[pl.Series]:
    quantiles = estimator.model_.quantiles
    return _named("quantile", quantiles, estimator.predict_quantiles(rows)) if quantiles else []


def _named(prefix: str, names: Sequence[object], values: np.ndarray) -> list[pl.Series]:
    return [pl.Series(f"{prefix}_{name}", column) for name, column in zip(names, values.T, strict=True)]
