"""Labelled rows, a chunk at a time: their targets, their split, and their scores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from plainnet.api.labelled import Labelled, conform_cells, report_skipped, target_cells, target_names
from plainnet.columns.conforming import conform_columns
from plainnet.columns.inference import Formats, infer_column
from plainnet.columns.schema import Column, Schema
from plainnet.columns.table import Table
from plainnet.columns.targets import class_positions, report_new_classes
from plainnet.columns.unreadable import UnreadableTally
from plainnet.datasets.reading import chunk_cells
from plainnet.datasets.streaming import TableStream, is_large
from plainnet.datasets.survey import Sampler
from plainnet.evaluation.metrics import Scores
from plainnet.evaluation.running_scores import RunningScores
from plainnet.io.images.reading import is_image_source
from plainnet.io.options import ReadOptions, Streaming
from plainnet.io.sources import TableFiles, table_files
from plainnet.support.errors import notice, require


def should_stream(streaming: Streaming, *paths: Path | None) -> bool:
    given = [path for path in paths if path is not None]
    if streaming.wanted is False:
        return False
    if any(map(is_image_source, given)):
        require(not streaming.wanted, "--stream is for CSV and Parquet. Images are always loaded, as bytes.")
        return False
    if streaming.wanted is None and is_large(joined_files(*given)):
        notice("The data is large, so it is streamed. --no-stream loads it whole.")
        return True
    return bool(streaming.wanted)


def open_stream(reading: ReadOptions, streaming: Streaming, *paths: Path) -> TableStream:
    return TableStream(joined_files(*paths), reading, streaming.chunk_rows)


def joined_files(first: Path, *others: Path) -> TableFiles:
    files = table_files(first)
    return files.followed_by(joined_files(*others)) if others else files


def split_chunks(stream: TableStream, fraction: float, seed: int, held_out: bool) -> Iterator[pl.DataFrame]:
    """One side of the split. A row's side depends on the seed and its number, and not on the chunks."""
    rng = np.random.default_rng([seed, 0])
    for chunk in stream.chunks():
        yield chunk.filter((rng.random(chunk.height) < fraction) == held_out) if fraction else chunk


class Labeller:
    """Reads each chunk as the training data was read, and counts what it cannot use."""

    def __init__(
        self,
        stream: TableStream,
        schema: Schema,
        targets: Sequence[str | None],
        classes: np.ndarray | None,
        amounts: dict[str, Column] | None = None,
        closed: bool = False,
    ) -> None:
        """Without `classes` the targets are numbers; `amounts` says how they are written, if that is known.

        If the classes are `closed`, any other label is no usable target.
        """
        self._closed = closed
        self._stream, self._schema, self._targets, self._classes = stream, schema, targets, classes
        self._amounts, self._unreadable = dict(amounts or {}), UnreadableTally()
        self.name, self.new_classes = "", list[str]()
        self._rows = self._usable = self._of_new_classes = 0

    def read(self, chunk: pl.DataFrame) -> tuple[Table, np.ndarray]:
        """The usable rows, and their class numbers or their (rows, targets) amounts."""
        cells = chunk_cells(self._stream, chunk)
        found = [target_cells(cells, target) for target in self._targets]
        names = [name for name, _, _ in found]
        with self._unreadable.counting():
            rows = conform_cells(cells, self._schema, without=names)
            if self._classes is None:
                y = np.column_stack([self._read_amounts(*target) for target in found])
                usable = np.isfinite(y).all(axis=1)
            else:
                y = class_positions(found[0][1], self._classes, self.new_classes).fill_null(-1).to_numpy()
                new = y >= len(self._classes)
                usable = (y >= 0) & ~(new & self._closed)
                self._of_new_classes += int(new.sum())
        self.name = ", ".join(names)
        self._rows, self._usable = self._rows + len(y), self._usable + int(usable.sum())
        return (rows, y) if usable.all() else (rows.take(np.flatnonzero(usable)), y[usable])

    def read_all(
        self, chunks: Iterable[pl.DataFrame], what: str = "row"
    ) -> Iterator[tuple[Table, np.ndarray]]:
        for chunk in chunks:
            if chunk.height and len((labelled := self.read(chunk))[1]):
                yield labelled
        require(self._rows, f"There is no {what} to use.")
        self._unreadable.report()
        report_skipped(self.name, self._rows, self._usable, what)

    def report_new_classes(self) -> None:
        if self._classes is not None:
            report_new_classes(self.name, self._classes, self.new_classes, self._of_new_classes, self._usable)

    def _read_amounts(self, name: str, cells: pl.Series, formats: Formats) -> np.ndarray:
        column = self._amounts.get(name)
        if column is None and cells.null_count() < len(cells):
            column = self._amounts[name] = infer_column(name, cells, "number", formats)[0]
        (values,) = conform_columns([column or Column(name, "number")], [cells], formats)
        return values.cast(pl.Float64).to_numpy()


@dataclass(frozen=True)
class StreamScores:
    rows: int
    metrics: Scores
    baseline: Scores  # empty without a guess
    sample: Labelled  # for a report


def score_stream(
    estimator: Any,
    stream: TableStream,
    chunks: Iterable[pl.DataFrame],
    targets: Sequence[str],
    guess: np.ndarray | None = None,
    amounts: dict[str, Column] | None = None,
) -> StreamScores:
    """`guess` is the constant prediction to score beside the model's."""
    target, sampler = estimator.model_.target, Sampler(seed=0)
    classes = estimator.classes_ if target.task in ("binary", "multiclass") else None
    labeller = Labeller(stream, estimator.model_.plan.schema, target_names(targets, target), classes, amounts)
    outputs = target.outputs if classes is None else len(classes)
    ours, constant = RunningScores(target.task, outputs), RunningScores(target.task, outputs)

    def sampled() -> Iterator[pl.DataFrame]:
        for chunk in chunks:
            sampler.add(chunk)
            yield chunk

    for rows, y in labeller.read_all(sampled(), "row" if guess is None else "test row"):
        require(
            target.task != "multilabel" or np.isin(y, (0, 1)).all(), f"{labeller.name} must each hold 0 or 1."
        )
        ours.add(y, estimator._predict_values(rows))
        if guess is not None:
            constant.add(y, np.broadcast_to(guess, (len(y), outputs)))
    labeller.report_new_classes()

    rows, y = labeller.read(sampler.sample())
    if classes is not None:
        y = (
            np.array([*classes.tolist(), *labeller.new_classes], object) if labeller.new_classes else classes
        )[y]
    kind: Any = "regression" if target.task == "regression" else "classification"
    sample = Labelled(rows, y[:, 0] if y.shape[1:] == (1,) else y, kind, labeller.name)
    return StreamScores(ours.rows, ours.scores(), {} if guess is None else constant.scores(), sample)
