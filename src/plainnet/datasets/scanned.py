"""A scan as a `Dataset`: typed from a sample, and then read a chunk at a time as often as need be."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import TypeVar, cast

import numpy as np
import polars as pl

from plainnet.columns.conventions import WholeFile
from plainnet.columns.unreadable import UnreadableCells, UnreadableTally
from plainnet.datasets.census import Census, levels_by_column
from plainnet.datasets.dataset import Dataset, RowFilter
from plainnet.datasets.reader import Counts, Expected, Reader, read_training_cells
from plainnet.datasets.reading import chunk_cells
from plainnet.datasets.scan import TableScan
from plainnet.datasets.survey import Survey, survey
from plainnet.datasets.target_ends import TargetEnds
from plainnet.datasets.targets import amount_column, target_cells
from plainnet.io.names import find_name
from plainnet.io.options import ColumnChoices, Roles
from plainnet.support.errors import notice, require
from plainnet.support.team import current_team

Converted = TypeVar("Converted")


@dataclass
class Source:
    """A scan and how to read it, which the streams of its training rows and of its test rows share."""

    scan: TableScan
    reader: Reader
    what: str = "row"  # the word for its rows, in messages
    seed: int = 0  # of its sample
    file: WholeFile | None = None  # if the scan is a later file, which may have other conventions
    counts: Counts | None = None  # of all its rows, once they have been read and the user has been told

    def read(
        self, chunk: pl.DataFrame, row_numbers: np.ndarray
    ) -> tuple[Dataset, Counts, list[UnreadableCells]]:
        """The chunk's usable rows, and what is to be reported of it.

        `row_numbers` are its rows' in the scan.
        """
        tally = UnreadableTally()
        with tally.counting():
            data, counts = self.reader.read(chunk_cells(self.scan.stream, chunk).within(self.file))
        return replace(data, origins=row_numbers[data.row_ids]), counts, tally.found

    def report(self, counts: Counts, unreadable: UnreadableTally) -> None:
        """Only the first pass over the rows says anything."""
        if self.counts is None:
            unreadable.report(counts.rows)
            require(counts.rows, f"There is no {self.what} to use.")
            self.reader.report(counts, self.what)
            self.counts = counts


@dataclass(frozen=True)
class ScannedRows:
    """The `Stream` of a scan's rows, or of those that its filters keep."""

    source: Source
    sampled_share: float = 0.0
    surveyed: Dataset | None = field(default=None, repr=False)  # a sample, before the filters
    filters: tuple[RowFilter, ...] = ()

    @property
    def chunk_rows(self) -> int | None:
        return self.source.scan.stream.chunk_rows

    def where(self, keep: RowFilter) -> "ScannedRows":
        return replace(self, filters=(*self.filters, keep))

    def filtered(self, data: Dataset) -> Dataset:
        """Those of these rows in memory that belong to this stream."""
        for keep in self.filters:
            data = data.where(keep) if data.rows else data
        return data

    def chunks(self, convert: Callable[[Dataset], Converted]) -> Iterator[Converted]:
        def read(
            chunk: pl.DataFrame, first_row: int
        ) -> tuple[list[Converted], Counts, list[UnreadableCells]]:
            data, counts, unreadable = self.source.read(chunk, first_row + np.arange(chunk.height))
            data = self.filtered(data)
            return [convert(data)] if data.rows else [], counts, unreadable

        total, tally = Counts(), UnreadableTally()
        for converted, counts, unreadable in self.source.scan.share(read):
            tally.add_all(unreadable, total.rows)
            total += counts
            yield from converted
        self.source.report(total, tally)

    @cached_property
    def census(self) -> Census:
        return reduce(
            add, self.chunks(lambda chunk: replace(chunk.census, levels=levels_by_column(chunk.table)))
        )

    @property
    def target_ends(self) -> TargetEnds:
        if self.source.counts is None:
            _ = self.census  # a pass that training needs anyway
        return cast(Counts, self.source.counts).target_ends

    @cached_property
    def sample(self) -> Dataset:
        """Rows that are only scored have had no survey, so they get one now."""
        if self.surveyed:
            return self.filtered(self.surveyed)
        drawn = survey(self.source.scan.share, self.source.seed)
        return self.filtered(self.source.read(drawn.sample, drawn.row_numbers)[0])


def scan_dataset(
    scan: TableScan,
    targets: Sequence[str | None],
    choices: ColumnChoices,
    task: str | None,
    roles: Roles,
    seed: int = 0,
    what: str = "row",
) -> Dataset:
    """Training data, typed from an even sample that one pass collects. The arguments are as for a file."""
    team = current_team.get()
    if team.size > 1:  # each reads only a part, so nothing else would show that their files differ
        team.check_agreement(
            scan.stream.signature(), lambda own, first: "other data" if own != first else None
        )
    first_chunk = chunk_cells(scan.stream, next(scan.stream.chunks()))
    names = [target_cells(first_chunk, target)[0] for target in targets]
    split_by = find_name(roles.by.name, first_chunk.frame.names) if roles.by else None
    drawn = survey(scan.share, seed, names[0], split_by, roles.tag_separator)
    if drawn.sample.height < drawn.rows:
        notice(f"The columns are typed from {drawn.sample.height:,} of the {drawn.rows:,} rows.")
    with UnreadableTally().counting():  # and dropped, as the pass over all the rows counts them again
        sample, expected = _typed_sample(scan, drawn, names, choices, task, roles)
    source = Source(replace(scan, choices=choices), Reader(expected, training=True), what, seed)
    return replace(sample, stream=ScannedRows(source, min(1, drawn.sample.height / drawn.rows), sample))


def _typed_sample(
    scan: TableScan, drawn: Survey, names: list[str], choices: ColumnChoices, task: str | None, roles: Roles
) -> tuple[Dataset, Expected]:
    """The survey's sample as a dataset, and how to read the other rows alike."""
    cells = chunk_cells(scan.stream, drawn.sample)
    sample = read_training_cells(cells, names, choices, task, roles)
    expected = Expected.like(sample)
    if sample.classes is None and not sample.tags:
        columns = (target_cells(cells, name) for name in names)
        expected.target_reader.amounts = {column[0]: amount_column(*column) for column in columns}
    return replace(sample, origins=drawn.row_numbers[sample.row_ids]), expected


def scan_for_scoring(scan: TableScan, like: Expected | Dataset) -> Dataset:
    """Rows to score on, read as expected or like a stream of training rows.

    Its table holds only the first chunk, which is read now so that a wrong file is refused before any
    training.
    """
    if isinstance(like, Expected):
        source = Source(scan, Reader(like), file=scan.whole_file())
    else:
        source = Source(
            scan, Reader(scanned_rows(like).source.reader.expected), "test row", file=scan.whole_file()
        )
    first_chunk = next(scan.stream.chunks())
    first_rows = source.read(first_chunk, np.arange(first_chunk.height))[0]
    return replace(first_rows, stream=ScannedRows(source))


def scanned_rows(data: Dataset) -> ScannedRows:
    """The stream of a dataset that came from a scan."""
    assert isinstance(data.stream, ScannedRows)
    return data.stream
