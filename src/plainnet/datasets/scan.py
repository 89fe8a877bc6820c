"""Tables that are read a chunk at a time: `scan_table`, and the streamed `Dataset` that it gives."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, chain, islice
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from plainnet.columns.categories import read_levels
from plainnet.columns.inference import infer_column
from plainnet.columns.inputs import resolve_types
from plainnet.columns.unreadable import UnreadableCells, UnreadableTally
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.labelling import Counts, Expected, Labeller, chosen_types, label_cells, target_cells
from plainnet.datasets.reading import Cells, chunk_cells
from plainnet.datasets.streaming import Block, Skipped, TableStream
from plainnet.datasets.survey import Sampler, survey
from plainnet.io.options import NO_ROLES, ColumnChoices, ReadOptions, Roles
from plainnet.io.sources import TableFiles, table_files
from plainnet.support.errors import notice, require
from plainnet.support.launch import check_ranks_agree, joined_ranks, on_each_rank
from plainnet.support.wording import listed, option

Converted = TypeVar("Converted")


@dataclass(frozen=True)
class TableScan:
    """Files that have not been read yet. Pass it as X to `fit`, `predict`, `score` or `report`."""

    stream: TableStream
    choices: ColumnChoices = ()
    # From the first row's number and a count, to a mask of those to keep, such as one side of a split.
    select: Callable[[int, int], np.ndarray] | None = None

    def __repr__(self) -> str:
        return f"scan_table({listed([str(path) for path in self.stream.files.paths], 3)})"

    def names(self) -> list[str]:
        return next(self.stream.chunks()).columns

    def chunks(self) -> Iterator[pl.DataFrame]:
        return self._selected(self.stream.chunks(), 0)

    def _selected(self, chunks: Iterable[pl.DataFrame], first: int) -> Iterator[pl.DataFrame]:
        for chunk in chunks:
            yield chunk.filter(self.select(first, chunk.height)) if self.select else chunk
            first += chunk.height

    def share(self, convert: Callable[[pl.DataFrame, int], Converted]) -> Iterator[Converted]:
        """Convert each chunk that has rows, given how many selected rows precede it.

        The ranks of torchrun take turns at the blocks, and every rank gets all the results, in order.
        """
        rank, size = (ranks.rank, ranks.size) if (ranks := joined_ranks.get()) else (0, 1)
        blocks, rows, selected, skipped = self.stream.blocks(), 0, 0, Skipped()
        chunks: list[pl.DataFrame] = []

        def parse(own: Sequence[Block]) -> tuple[int, Skipped]:
            chunks[:], passed_over = own[0]() if own else ([], Skipped())
            return sum(map(len, chunks)), passed_over

        def convert_all(first: int) -> Iterable[Converted]:
            firsts = accumulate(map(len, chunks), initial=first)
            results = map(convert, chunks, firsts)
            return list(results) if ranks else results  # alone, it need hold only one at a time

        while turn := list(islice(blocks, size)):
            heights, faults = zip(*on_each_rank(partial(parse, turn[rank : rank + 1])), strict=True)
            skipped = reduce(self.stream.tally, faults, skipped)
            chunks[:] = filter(len, list(self._selected(chunks, rows + sum(heights[:rank]))))
            counts = list(on_each_rank(lambda: sum(map(len, chunks))))
            yield from chain.from_iterable(on_each_rank(partial(convert_all, selected + sum(counts[:rank]))))
            rows, selected = rows + sum(heights), selected + sum(counts)
            chunks.clear()

    def read(
        self, convert: Callable[[Cells], Converted], chunks: Iterable[pl.DataFrame] | None = None
    ) -> Iterator[Converted]:
        """Convert each chunk. Cells that cannot be read are reported once, at the end."""
        tally = UnreadableTally()
        for chunk in self.chunks() if chunks is None else chunks:
            with tally.counting():
                converted = convert(chunk_cells(self.stream, chunk))
            yield converted
        tally.report()


def scan_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
    no_header: bool = False,
    decimal: str | None = None,
    date_format: str | None = None,
    skip_bad_rows: bool = False,
    column_types: Mapping[str | int, str] | None = None,
    chunk_rows: int | None = None,
) -> TableScan:
    """Name CSV, TSV or Parquet data of any size, for an estimator to read a chunk at a time.

    `fit(scan, "price")` trains on it in bounded memory. `predict`, `score` and `report` take it too.

    Parameters
    ----------
    path : str or path
        A file, or a folder or a glob of them.
    encoding, separator, header_row, no_header, decimal, date_format, skip_bad_rows, column_types
        As for `read_table`.
    chunk_rows : int, optional
        The most rows in a chunk. By default a chunk is about 16 MiB.
    """
    require(
        chunk_rows is None or (isinstance(chunk_rows, Integral) and chunk_rows >= 1),
        f"chunk_rows must be a whole number of at least 1, not {chunk_rows!r}.",
    )
    options = ReadOptions(
        None, encoding, separator, header_row, no_header, decimal, date_format, skip_bad_rows
    )
    scan = open_scan([Path(path)], options, chunk_rows)
    return (
        replace(scan, choices=tuple(resolve_types(column_types, scan.names()).items()))
        if column_types
        else scan
    )


def open_scan(paths: Sequence[Path], reading: ReadOptions, chunk_rows: int | None) -> TableScan:
    return TableScan(
        TableStream(reduce(TableFiles.followed_by, map(table_files, paths)), reading, chunk_rows)
    )


@dataclass
class _LabelledStream:
    """See `Stream`."""

    scan: TableScan
    expected: Expected
    what: str  # its rows, in messages
    training: bool = False
    rows: int = 0
    levels: Mapping[str, pl.Series] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.chunk_rows = self.scan.stream.chunk_rows

    def shards(self, convert: Callable[[Dataset], Converted]) -> Iterator[Converted]:
        """Each chunk is counted apart, since any rank may read it."""
        self._labeller, self._sampler = Labeller(self.expected, self.training), Sampler(seed=0)

        def read(
            chunk: pl.DataFrame, first: int
        ) -> tuple[list[Converted], Counts, list[UnreadableCells], Any]:
            labeller, own = self._labeller.counting_afresh(), UnreadableTally()
            with own.counting():
                shard = labeller.read(chunk_cells(self.scan.stream, chunk))
            drawn = None if self.training else self._sampler.drawn(chunk, first)  # which has its sample
            return [convert(shard)] if shard.rows else [], labeller.counts, own.found, drawn

        tally = UnreadableTally()
        for converted, counts, unreadable, drawn in self.scan.share(read):
            self._labeller.counts += counts
            for cells in unreadable:
                tally.add(cells)
            if drawn:
                self._sampler.add(*drawn)
            yield from converted
        tally.report()
        require(self._labeller.counts.rows, f"There is no {self.what} to use.")
        self._labeller.report(self.what)
        self.rows = self._labeller.counts.usable

    def average(self) -> np.ndarray:
        return np.divide(*self._labeller.counts.totals)

    def sample(self) -> Dataset:
        sample = next(self.scan.read(Labeller(self.expected).read, [self._sampler.sample()]))
        return replace(sample, origins=None)  # its rows' positions in the file are lost


def scan_dataset(
    scan: TableScan,
    targets: Sequence[str | None],
    choices: ColumnChoices,
    task: str | None,
    seed: int = 0,
    roles: Roles = NO_ROLES,
) -> Dataset:
    """Training data, typed from an even sample that one pass collects."""
    if joined_ranks.get():  # each reads only a part, so nothing else would show that their files differ
        check_ranks_agree(scan.stream.signature(), lambda own, first: "other data" if own != first else None)
    first = chunk_cells(scan.stream, next(scan.stream.chunks()))
    names = [target_cells(first, target)[0] for target in targets]
    categorical = [
        name for name, kind in chosen_types(choices, first.frame.names).items() if kind == "category"
    ]
    found = survey(scan.share, names[0], categorical, seed)
    require(found.rows, f"Every row fell among the test rows. Lower {option('test_fraction')}.")
    if found.sample.height < found.rows:
        notice(f"The columns are typed from {found.sample.height:,} of the {found.rows:,} training rows.")
    cells = chunk_cells(scan.stream, found.sample)
    with UnreadableTally().counting():  # and dropped, as the pass over all the rows counts them again
        sample = label_cells(cells, names, choices, task, count_skipped=False, roles=roles)
        numeric = (target_cells(cells, name) for name in names if sample.classes is None and not sample.tags)
        amounts = {name: infer_column(name, given, "number", formats)[0] for name, given, formats in numeric}
    levels = {
        column.name: read_levels(found.values[column.name], column)
        for column in sample.table.schema.columns
        if column.type == "category" and column.name in found.values
    }
    expected = replace(Expected.like(sample), amounts=amounts)
    return replace(sample, stream=_LabelledStream(scan, expected, "training row", True, found.rows, levels))


def scan_for_scoring(scan: TableScan, like: Expected | Dataset) -> Dataset:
    """Rows to score on. The first chunk is read now, so that a wrong file is refused before any training."""
    expected = cast(_LabelledStream, like.stream).expected if isinstance(like, Dataset) else like
    first = next(scan.read(Labeller(expected).read, scan.stream.chunks()))
    return replace(
        first, stream=_LabelledStream(scan, expected, "test row" if like is not expected else "row")
    )
