"""The job behind `predict`: one row out for each row in."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from plainnet.api.labelled import conform_cells, read_table_cells, require_images
from plainnet.api.streamed_rows import open_stream, should_stream
from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.columns.unreadable import UnreadableTally
from plainnet.datasets.reading import Cells, chunk_cells
from plainnet.io.cells import trimmed
from plainnet.io.images.reading import read_images
from plainnet.io.names import find_name
from plainnet.io.options import ReadOptions, Streaming
from plainnet.support.errors import require
from plainnet.support.wording import listed


def unlabelled_chunks(
    path: Path, reading: ReadOptions, streaming: Streaming, schema: Schema, keep: Sequence[str]
) -> Iterator[tuple[Table, list[pl.Series]]]:
    """The rows to predict, and the columns that go out beside the predictions, as they were written."""
    if schema.kind == "images":
        require(not keep, "Images have no columns to --keep. Their file names are written in any case.")
        found = read_images(require_images(path), schema.image_shape)
        names = [] if found.file_names is None else [pl.Series("file", found.file_names)]
        yield Table(schema, len(found.images), images=found.images), names
    elif should_stream(streaming, path):
        stream, unreadable = open_stream(reading, streaming, path), UnreadableTally()
        for chunk in stream.chunks():
            with unreadable.counting():
                typed = _typed_and_kept(chunk_cells(stream, chunk), schema, keep)
            yield typed
        unreadable.report()
    else:
        yield _typed_and_kept(read_table_cells(path, reading), schema, keep)


def _typed_and_kept(cells: Cells, schema: Schema, keep: Sequence[str]) -> tuple[Table, list[pl.Series]]:
    kept = []
    for name in dict.fromkeys(find_name(wanted, cells.frame.names) for wanted in keep):
        column = cells.frame.column(cells.frame.names.index(name))
        kept.append((trimmed(column) if cells.all_text else column).alias(name))
    return conform_cells(cells, schema), kept


def positive_position(estimator: Any, positive: str) -> int:
    require(
        estimator.model_.target.task == "binary", "--positive and --threshold need a model of two classes."
    )
    labels = [str(label) for label in estimator.classes_.tolist()]
    matches = [label for label in labels if label == positive] or [
        label for label in labels if label.casefold() == positive.strip().casefold()
    ]
    require(
        len(matches) == 1, f"--positive {positive!r} is not one of the model's classes, {listed(labels)}."
    )
    return labels.index(matches[0])


def prediction_columns(
    estimator: Any, rows: Table, positive: int | None = None, threshold: float = 0.5
) -> list[pl.Series]:
    """`prediction` and, for a classifier, `probability_<class>`. Several outputs each get their own."""
    target = estimator.model_.target
    if target.task == "regression":
        values = estimator.predict(rows)
        if values.ndim == 1 or values.shape[1] == 1:
            return [pl.Series("prediction", values.ravel()), *_quantile_columns(estimator, rows)]
        return _named("prediction", target.names or range(values.shape[1]), values)
    probabilities = estimator.predict_proba(rows)
    if target.task == "multilabel":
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


def interval_columns(estimator: Any, rows: Table, coverage: float) -> list[pl.Series]:
    require(
        hasattr(estimator, "predict_interval"),
        f"--interval needs an MLP that predicts a number, and this model is a {type(estimator).__name__}.",
    )
    lower, upper = estimator.predict_interval(rows, coverage).T
    return [pl.Series("lower", lower), pl.Series("upper", upper)]


def explanation_columns(estimator: Any, rows: Table) -> list[pl.Series]:
    """`contribution_<column>` and `baseline`, for each target."""
    columns = estimator.explain(rows).get_columns()
    block = len(columns) // estimator.model_.target.width
    return [
        column.alias(f"contribution_{column.name}") if position % block else column
        for position, column in enumerate(columns, 1)
    ]


def side_by_side(kept: list[pl.Series], predicted: list[pl.Series]) -> pl.DataFrame:
    clashes = sorted({column.name for column in kept} & {column.name for column in predicted})
    require(not clashes, f"Cannot --keep {listed(clashes)}: the output has a column of that name.")
    return pl.DataFrame([*kept, *predicted])


def _quantile_columns(estimator: Any, rows: Table) -> list[pl.Series]:
    quantiles = getattr(estimator, "settings_", {}).get("quantiles")
    return _named("quantile", quantiles, estimator.predict_quantiles(rows)) if quantiles else []


def _named(prefix: str, names: Sequence[object], values: np.ndarray) -> list[pl.Series]:
    return [pl.Series(f"{prefix}_{name}", column) for name, column in zip(names, values.T, strict=True)]
