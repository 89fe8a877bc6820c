"""`fit` on data that is streamed: one pass to survey it, one to encode it, and one to score the test rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from plainnet.api.fitting import Scoring
from plainnet.api.labelled import check_classes, label_table, target_cells
from plainnet.api.streamed_rows import Labeller, open_stream, score_stream, split_chunks
from plainnet.columns.categories import read_levels
from plainnet.columns.inference import infer_column
from plainnet.columns.table import Table
from plainnet.columns.unreadable import UnreadableTally
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.reading import chunk_cells
from plainnet.datasets.streaming import TableStream
from plainnet.datasets.survey import survey
from plainnet.io.names import find_name
from plainnet.io.options import ColumnChoices, ReadOptions, Streaming
from plainnet.model.target import GivenTarget
from plainnet.support.errors import notice, require
from plainnet.training.streams import Stream


class _Training:
    """The rows of a stream that are not held out, typed by their sample."""

    def __init__(
        self,
        stream: TableStream,
        fraction: float,
        seed: int,
        target: str | None,
        choices: ColumnChoices,
        task: str | None,
    ) -> None:
        self._stream, self._split = stream, (fraction, seed)
        first = next(stream.chunks())
        name = target_cells(chunk_cells(stream, first), target)[0]
        categorical = [find_name(given, first.columns) for given in choices.categorical]
        self._found = found = survey(split_chunks(stream, fraction, seed, False), name, categorical, seed)
        require(found.rows, "Every row fell among the test rows. Lower --test-fraction.")
        if found.sample.height < found.rows:
            notice(f"The columns are typed from {found.sample.height:,} of the {found.rows:,} training rows.")
        cells = chunk_cells(stream, found.sample)
        self.amounts = {}
        with UnreadableTally().counting():  # and dropped, as the pass over all the rows counts them again
            self.sample = check_classes(label_table(cells, name, choices, task, count_skipped=False), task)
            if self.sample.task == "regression":
                _, given, formats = target_cells(cells, name)
                self.amounts[name] = infer_column(name, given, "number", formats)[0]
        classes = self.sample.classes()
        # Known once the rows have been read: how many have a target, and the sum or class counts of those.
        self.rows, self.totals = found.rows, np.zeros(1 if classes is None else len(classes))

    def as_stream(self) -> Stream:
        schema, values = self.sample.rows.schema, self._found.values
        levels = {
            column.name: read_levels(values[column.name], column)
            for column in schema.columns
            if column.type == "category" and column.name in values
        }
        sample = self._dataset(self.sample.rows, self.sample.y)
        return Stream(schema, sample, levels, self._found.rows, self._chunks, self._stream.chunk_rows)

    def _chunks(self) -> Iterator[Dataset]:
        sample, classes = self.sample, self.sample.classes()
        labeller = Labeller(
            self._stream, sample.rows.schema, [sample.target], classes, self.amounts, closed=True
        )
        self.rows, self.totals = 0, np.zeros_like(self.totals)
        for rows, y in labeller.read_all(split_chunks(self._stream, *self._split, False), "training row"):
            self.rows += len(y)
            self.totals += y.sum() if classes is None else np.bincount(y, minlength=len(classes))
            yield self._dataset(rows, y[:, 0] if classes is None else classes[y])

    def _dataset(self, table: Table, y: np.ndarray) -> Dataset:
        return Dataset(table, GivenTarget(y, (self.sample.target,), np.ones(len(y), bool)))


class StreamedSplit:
    """See `Split`."""

    def __init__(
        self,
        data: Path,
        test: Path | float,
        refit: bool,
        seed: int,
        reading: ReadOptions,
        streaming: Streaming,
        typing: tuple[str | None, ColumnChoices, str | None],
    ) -> None:
        """`test` is a file or a share of the rows; `typing`, the target, the columns' types and the task."""
        stream, self._seed = open_stream(reading, streaming, data), seed
        self._fraction = 0.0 if isinstance(test, Path) else test
        self._test = open_stream(reading, streaming, test) if isinstance(test, Path) else stream
        first_test_rows = next(self._test.chunks()) if isinstance(test, Path) else None
        self._training = _Training(stream, self._fraction, seed, *typing)
        self.shown = self._training.sample
        if first_test_rows is not None:  # so that a wrong file is refused before the training, not after
            sample = self.shown
            Labeller(self._test, sample.rows.schema, [sample.target], sample.classes()).read(first_test_rows)
        self._everything = None
        if refit:
            both = open_stream(reading, streaming, data, test) if isinstance(test, Path) else stream
            self._everything = _Training(
                both, 0.0, seed, self.shown.target, typing[1], typing[2] or self.shown.task
            )

    @property
    def train_rows(self) -> int:
        return self._training.rows

    def train(self, estimator: Any, everything: bool, **placement: Any) -> int:
        part = self._everything if everything and self._everything else self._training
        estimator._fit_stream(part.as_stream(), **placement)
        return part.rows

    def score(self, estimator: Any) -> Scoring:
        training, chunks = self._training, split_chunks(self._test, self._fraction, self._seed, True)
        guess = training.totals / training.rows
        found = score_stream(estimator, self._test, chunks, [self.shown.target], guess, training.amounts)
        return Scoring(found.rows, found.metrics, found.baseline, found.sample, self.shown)
