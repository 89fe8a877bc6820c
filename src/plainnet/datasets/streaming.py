"""CSV and Parquet files as one table, a chunk of rows at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path
from zlib import crc32

import polars as pl

from plainnet.columns.heading import find_heading
from plainnet.columns.layout import Body, Oddities, name_columns, read_body
from plainnet.columns.ragged_rows import writer_drops_cells
from plainnet.io.formats import PARQUET, TEXT, FileFormat, find_format
from plainnet.io.grid import Grid, is_blank, report_bad_rows
from plainnet.io.names import match_names
from plainnet.io.options import ReadOptions
from plainnet.io.parquet import parquet_blocks, parquet_shape
from plainnet.io.sources import Partition, TableFiles, table_suffix
from plainnet.io.text_blocks import TextBlocks
from plainnet.io.unpacking import GZIP_START, first_bytes
from plainnet.support.errors import InputError, notice, require
from plainnet.support.wording import counted, either, listed, option

_BLOCK_CHARACTERS = 8 * 2**20

# Past these, a table is streamed unasked. Loading it would take about 2 GiB.
_LARGE_TEXT_BYTES, _LARGE_CELLS = 512 * 2**20, 50_000_000
_USUAL_GZIP_RATIO = 5
_END_BYTES = 2**20


@dataclass(frozen=True)
class Skipped:
    """What was no data in a block of a file, or in all its blocks so far."""

    path: Path | None = None  # given with the file's last block
    oddities: Oddities = field(default_factory=Oddities)


# Reads and parses a block of rows, as chunks. Blocks can be read in any order, or left to another rank.
Block = Callable[[], tuple[list[pl.DataFrame], Skipped]]


class TableStream:
    """Each call of `chunks` reads the files afresh. Every chunk has the first file's columns."""

    def __init__(self, files: TableFiles, options: ReadOptions, chunk_rows: int | None = None) -> None:
        require(options.sheet is None, f"{option('sheet')} is for workbooks, and this is not one.")
        self.files, self.options, self.chunk_rows = files, options, chunk_rows
        self._forms = {path: _form(path) for path in files.paths}
        for path, form in self._forms.items():
            require(form, f"{path} cannot be read in chunks: that takes CSV, TSV and Parquet files.")
        self.all_text = PARQUET not in self._forms.values()
        self.separators: set[str] = set()  # those seen so far
        self._texts: dict[Path, TextBlocks] = {}
        if others := [str(path) for path in files.passed_over]:
            notice(
                f"Passed over {counted(len(others), 'file')} not CSV, TSV or Parquet: {listed(others, 3)}."
            )

    def chunks(self) -> Iterator[pl.DataFrame]:
        """At least one, which is empty if there are no rows."""
        any_rows, skipped = False, Skipped()
        for block in self.blocks():
            chunks, more = block()
            skipped = self.tally(skipped, more)
            for chunk in filter(len, chunks):
                any_rows = True
                yield chunk
        if not any_rows:
            yield chunks[0]

    def blocks(self) -> Iterator[Block]:
        names = list[str]()

        def read(path: Path, block: Block) -> tuple[list[pl.DataFrame], Skipped]:
            with _naming(path):
                tables, skipped = block()
                tables = [_with_partition(table, self.files.partitions[path]) for table in tables]
                names[:] = names or tables[0].columns
                tables = [_with_columns_of(names, table, self.files.paths[0]) for table in tables]
            slices = (table.iter_slices(self.chunk_rows or max(1, table.height)) for table in tables)
            return list(chain.from_iterable(slices)) or tables, skipped

        for path in self._forms:
            for block in self._blocks_of(path):
                # The first is read at once, since the others need its columns.
                yield partial(read, path, block) if names else [read(path, block)].pop

    def _blocks_of(self, path: Path) -> Iterator[Block]:
        with _naming(path):
            if self._forms[path] is PARQUET:
                yield from (partial(lambda read: (read(), Skipped()), read) for read in parquet_blocks(path))
            else:
                yield from self._delimited(path)

    def tally(self, earlier: Skipped, more: Skipped) -> Skipped:
        """Add a block's to those before it, and tell of them at a file's end."""
        oddities = earlier.oddities + more.oddities
        if more.path is None:
            return Skipped(None, oddities)
        oddities.report(skip_bad_rows=True, file=str(more.path) if self.files.several else "")
        return Skipped()

    def signature(self) -> list[tuple[int, int]]:
        """Each file's size and a checksum of its two ends, which tell copies from other files."""
        found = []
        for path in self.files.paths:
            with path.open("rb") as file:
                start, size = file.read(_END_BYTES), file.seek(0, 2)
                file.seek(max(0, size - _END_BYTES))
                found.append((size, crc32(start + file.read())))
        return found

    def _delimited(self, path: Path) -> Iterator[Block]:
        if path not in self._texts:
            self._texts[path] = TextBlocks(path, self.options, _BLOCK_CHARACTERS)
        text = self._texts[path]
        self.separators.add(text.separator)
        blocks = iter(text)
        read_first, alone = next(blocks)
        grid = read_first()
        heading = find_heading(grid, self.options)

        @cache
        def drops_cells() -> bool:
            return writer_drops_cells(heading, ((read(), is_last) for read, is_last in text))

        def body_of(grid: Grid, is_first: bool, is_last: bool) -> Body:
            body = read_body(grid, heading, drops_cells, is_first, is_last)
            if not self.options.skip_bad_rows:
                report_bad_rows(body.oddities.bad_rows, skip=False, count=body.oddities.bad_count)
            return body

        def named(body: Body, is_last: bool) -> tuple[list[pl.DataFrame], Skipped]:
            for unused in set(range(heading.width)) - set(places.values()):
                require(
                    is_blank(body.cells.to_series(unused)).all(),
                    f"Column {unused + 1} has no name and starts empty, but holds values further on. "
                    f"Give it a name in the header, or read this file alone with "
                    f"{either('read_table', '--no-stream')}.",
                )
            table = pl.DataFrame({name: body.cells.to_series(at) for name, at in places.items()})
            return [table], Skipped(path if is_last else None, body.oddities)

        def later(read: Callable[[], Grid], is_last: bool) -> tuple[list[pl.DataFrame], Skipped]:
            return named(body_of(read(), False, is_last), is_last)

        body = body_of(grid, True, alone)
        places = name_columns(heading, body.cells)
        yield partial(named, body, alone)
        del read_first, grid, body
        for read, is_last in blocks:
            yield partial(later, read, is_last)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def is_large(files: TableFiles) -> bool:
    """Whether these files can be streamed, and are too large to load."""
    share = 0.0
    for path in files.paths:
        if not (path.is_file() and (form := _form(path))):
            return False
        if form is PARQUET:
            try:
                rows, columns = parquet_shape(path)
            except InputError:  # which the reader will report
                return False
            share += max(rows * columns / _LARGE_CELLS, path.stat().st_size / _LARGE_TEXT_BYTES)
        else:
            ratio = _USUAL_GZIP_RATIO if first_bytes(path).startswith(GZIP_START) else 1
            share += path.stat().st_size * ratio / _LARGE_TEXT_BYTES
    return share > 1


def _form(path: Path) -> FileFormat | None:
    """None for a file that cannot be read a part at a time."""
    if path.exists() and not path.is_file():  # a pipe can be read only once
        return None
    try:
        start, suffix = first_bytes(path), table_suffix(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    form = find_format(start, suffix)
    return form if form is TEXT or (form is PARQUET and not start.startswith(GZIP_START)) else None


def _with_partition(table: pl.DataFrame, partition: Partition) -> pl.DataFrame:
    added = {name: cell for name, cell in partition.items() if name not in table.columns}
    columns = [
        pl.repeat(cell, table.height, dtype=pl.String, eager=True).alias(name) for name, cell in added.items()
    ]
    return table.hstack(columns) if columns else table


def _with_columns_of(names: list[str], table: pl.DataFrame, first: Path) -> pl.DataFrame:
    if table.columns == names:
        return table
    try:
        found = match_names(names, table.columns)
        require(
            len(found) == table.width, f"It also has {listed([n for n in table.columns if n not in found])}."
        )
    except InputError as error:
        raise InputError(f"Its columns are not those of {first}. {error}") from error
    return pl.DataFrame({name: table.get_column(own) for name, own in zip(names, found, strict=True)})
