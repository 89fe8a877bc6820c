"""`scan_table`: files that are read a chunk at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, chain, islice
from numbers import Integral
from pathlib import Path
from typing import TypeVar

import polars as pl

from plainnet.columns.conventions import WholeFile
from plainnet.columns.inputs import resolve_types
from plainnet.columns.unreadable import UnreadableTally
from plainnet.datasets.reading import Cells, chunk_cells
from plainnet.datasets.streaming import Block, Skipped, TableStream
from plainnet.io.frames import from_table
from plainnet.io.options import ColumnChoices, ReadOptions
from plainnet.io.sources import TableFiles, table_files
from plainnet.support.errors import require
from plainnet.support.team import current_team
from plainnet.support.wording import listed

Converted = TypeVar("Converted")


@dataclass(frozen=True)
class TableScan:
    """Files that have not been read yet. Pass it as X to `fit`, `predict`, `score` or `report`."""

    stream: TableStream
    choices: ColumnChoices = ()

    def __repr__(self) -> str:
        return f"scan_table({listed([str(path) for path in self.stream.files.paths], 3)})"

    def names(self) -> list[str]:
        return next(self.stream.chunks()).columns

    def share(self, convert: Callable[[pl.DataFrame, int], Converted]) -> Iterator[Converted]:
        """`convert`'s result for each chunk that has rows. It also gets the number of the chunk's first row.

        The processes of a team take turns at the blocks, and every one gets all the results, in order.
        """
        team, blocks = current_team.get(), self.stream.blocks()
        rows_before, skipped = 0, Skipped()
        own_chunks: list[pl.DataFrame] = []

        def parse(own_block: Sequence[Block]) -> tuple[int, Skipped]:
            chunks, passed_over = own_block[0]() if own_block else ([], Skipped())
            own_chunks[:] = filter(len, chunks)
            return sum(map(len, chunks)), passed_over

        def convert_all(first_row: int) -> Iterable[Converted]:
            first_rows = accumulate(map(len, own_chunks), initial=first_row)
            results = map(convert, own_chunks, first_rows)
            return list(results) if team.size > 1 else results  # alone, it need hold only one at a time

        while turn := list(islice(blocks, team.size)):
            parsed = team.on_each(partial(parse, turn[team.rank : team.rank + 1]))
            heights, faults = zip(*parsed, strict=True)
            skipped = reduce(self.stream.tally, faults, skipped)
            first_row = rows_before + sum(heights[: team.rank])
            yield from chain.from_iterable(team.on_each(partial(convert_all, first_row)))
            rows_before += sum(heights)
            own_chunks.clear()

    def read(self, convert: Callable[[Cells], Converted]) -> Iterator[Converted]:
        """Convert each chunk of a later file. Cells that cannot be read are reported once, at the end."""
        file, tally, rows = self.whole_file(), UnreadableTally(), 0
        for chunk in self.stream.chunks():
            with (own := UnreadableTally()).counting():
                converted = convert(chunk_cells(self.stream, chunk).within(file))
            tally.add_all(own.found, rows)
            rows += chunk.height
            yield converted
        tally.report(rows)

    def whole_file(self) -> WholeFile:
        """Its passes over the rows are its own, and tell of nothing that is skipped."""
        stream = copy(self.stream)
        stream.chunk_rows = None
        return WholeFile(lambda: (from_table(chunk) for block in stream.blocks() for chunk in block()[0]))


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
