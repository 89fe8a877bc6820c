"""Parquet, whole or a chunk of rows at a time."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl

from plainnet.io.frames import Frame, allowing_any_offset, from_table, with_known_zones
from plainnet.io.limits import check_table_size, check_unpacked_size, long_text_bytes
from plainnet.io.names import usable_names
from plainnet.io.source_file import SourceFile
from plainnet.support.errors import InputError, require

_CHUNK_BYTES, _MOST_CHUNK_ROWS = 16 * 2**20, 100_000
_CHUNKS_A_READ = 3
_MOST_DECIMAL_DIGITS = 38


def read_parquet(file: SourceFile) -> Frame:
    scan = pl.scan_parquet(io.BytesIO(file.data))
    check_table_size(*_shape(scan), file.size)
    table = _collect(scan)
    check_unpacked_size(long_text_bytes(table), file.size)
    return from_table(table)


def parquet_blocks(path: Path) -> Iterator[Callable[[], list[pl.DataFrame]]]:
    """For each block of rows, a function that reads it as a few chunks."""
    scan, file_bytes, text_bytes = _scan(path), path.stat().st_size, 0
    rows, columns = _shape(scan)
    check_table_size(rows, columns, file_bytes)
    head = _collect(scan.head(1000))
    row_bytes = head.estimated_size() / max(1, head.height) + 8 * columns
    size = int(min(_MOST_CHUNK_ROWS, 1 + _CHUNK_BYTES // row_bytes))

    def read(start: int) -> list[pl.DataFrame]:
        nonlocal text_bytes
        table = _collect(scan.slice(start, _CHUNKS_A_READ * size))
        check_unpacked_size(text_bytes := text_bytes + long_text_bytes(table), file_bytes)
        table.columns = usable_names(table.columns)
        return list(table.iter_slices(size)) if rows else [table]

    # Polars' own batches read whole row groups ahead, which takes more memory the longer the file.
    return (partial(read, start) for start in range(0, max(1, rows), _CHUNKS_A_READ * size))


def parquet_shape(path: Path) -> tuple[int, int]:
    return _shape(_scan(path))


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)


def _shape(scan: pl.LazyFrame) -> tuple[int, int]:
    with _naming_faults():
        schema = scan.collect_schema()
        for name, dtype in schema.items():
            if isinstance(dtype, pl.Decimal):
                require(
                    dtype.precision <= _MOST_DECIMAL_DIGITS,
                    f"Column {name!r} holds decimals of {dtype.precision} digits, and the limit is "
                    f"{_MOST_DECIMAL_DIGITS}. Save it as floating-point numbers.",
                )
        return scan.select(pl.len()).collect().item(), len(schema)


def _collect(scan: pl.LazyFrame) -> pl.DataFrame:
    with _naming_faults():
        return with_known_zones(scan.collect())


@contextmanager
def _naming_faults() -> Iterator[None]:
    try:
        with allowing_any_offset():
            yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"The Parquet file is damaged or cut short: {str(error).splitlines()[0]}") from error
