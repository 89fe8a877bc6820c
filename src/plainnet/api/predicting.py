"""The jobs on unlabelled rows: `predict`, with one row out for each row in, and `drift`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.datasets.files import load_cells, load_images, should_stream, takes_images
from plainnet.datasets.reader import conform_cells
from plainnet.datasets.reading import Cells
from plainnet.datasets.scan import open_scan
from plainnet.datasets.tags import as_json_cells, column_or_lists
from plainnet.evaluation.novelty import warn_if_unlike_training
from plainnet.io.cells import trimmed
from plainnet.io.names import find_name
from plainnet.io.options import ReadOptions, Streaming
from plainnet.model.ensemble import Ensemble
from plainnet.model.target import Target, require_positive, with_threshold
from plainnet.prediction.columns import ONLY_PREDICTIONS, as_series, prediction_columns
from plainnet.prediction.outputs import Outputs
from plainnet.prediction.predictor import Predictor
from plainnet.support.errors import InputError, require
from plainnet.support.wording import listed, option

if TYPE_CHECKING:
    from plainnet.evaluation.drift import Drift


def predict_file(
    model_path: Path,
    path: Path,
    reading: ReadOptions,
    streaming: Streaming,
    *,
    keep: Sequence[str] = (),
    positive: str | None = None,
    threshold: float | None = None,
    outputs: Outputs = ONLY_PREDICTIONS,
    costs: Sequence[str] = (),
) -> Iterator[pl.DataFrame]:
    """The kept columns and the predictions, for the whole file or for each of its chunks.

    `costs` are as `--cost` takes them, and go into `outputs` once the classes are known.
    """
    predictor = Predictor(model_path)
    model = with_decision(predictor._model, threshold, positive)
    if costs:
        outputs = replace(outputs, costs=_costs_by_pair(costs, model.target))
    require(
        threshold is None or (outputs.precision is None and not costs),
        f"{option('threshold')} cannot go with {option('precision')} or --cost, which have their own rules. "
        "Fit with it, for a precision under a threshold.",
    )
    outputs.check(model, predictor._class_weight)
    for number, (rows, kept) in enumerate(_unlabelled_chunks(path, reading, streaming, model.schema, keep)):
        if not number:
            warn_if_unlike_training(model, rows)
        columns = prediction_columns(model, rows, predictor._forward, outputs)
        yield _side_by_side(kept, as_series(columns, model.target))


def drift_in_file(
    model_path: Path, path: Path, reading: ReadOptions, streaming: Streaming
) -> tuple[Ensemble, "Drift"]:
    from plainnet.evaluation.drift import find_drift

    model = (predictor := Predictor(model_path))._model
    chunks = _unlabelled_chunks(path, reading, streaming, model.schema, ())
    return model, find_drift(model, (rows for rows, _ in chunks), predictor._forward)


def with_decision(model: Ensemble, threshold: float | None, positive: str | None) -> Ensemble:
    """The model with these in place of its own."""
    target = model.target
    if threshold is not None and positive is None and not target.thresholds:
        require_positive(target, option("threshold"))
    return replace(model, target=with_threshold(target, threshold, positive))


def _costs_by_pair(written: Sequence[str], target: Target) -> dict[tuple[str, str], float]:
    """From texts of the form TRUE:PREDICTED=COST. A class may itself have a colon or an equals sign."""
    labels, costs = {str(label).casefold() for label in target.labels}, {}
    for text in written:
        classes, _, cost = text.rpartition("=")
        pairs = [(classes[:at], classes[at + 1 :]) for at, mark in enumerate(classes) if mark == ":"]
        known = [pair for pair in pairs if {label.strip().casefold() for label in pair} <= labels]
        try:
            (pair,), amount = known or pairs, float(cost)
        except ValueError:
            raise InputError(
                f"--cost takes TRUE:PREDICTED=COST, with two of the model's classes, not {text!r}."
            ) from None
        require(pair not in costs, f"--cost has the pair {classes!r} twice.")
        costs[pair] = amount
    return costs


def _unlabelled_chunks(
    path: Path, reading: ReadOptions, streaming: Streaming, schema: Schema, keep: Sequence[str]
) -> Iterator[tuple[Table, list[pl.Series]]]:
    """The rows to predict, and the columns that go out beside the predictions, as they were written."""
    if takes_images(schema, path):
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
        column = column_or_lists(cells.frame, cells.frame.names.index(name))
        if column.dtype == pl.List:  # which a CSV file can hold only as text
            column = as_json_cells(column.to_list())
        kept.append((trimmed(column) if cells.all_text else column).alias(name))
    return conform_cells(cells, schema), kept


def _side_by_side(kept: list[pl.Series], predicted: list[pl.Series]) -> pl.DataFrame:
    clashes = sorted({column.name for column in kept} & {column.name for column in predicted})
    require(not clashes, f"Cannot {option('keep')} {listed(clashes)}: the output has a column of that name.")
    return pl.DataFrame([*kept, *predicted])
