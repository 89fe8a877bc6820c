"""Writing a table, so that a spreadsheet shows its text and runs none of it."""

import gzip
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

import polars as pl

from plainnet.io.sources import PARQUET_SUFFIXES, table_suffix
from plainnet.support.errors import InputError, require
from plainnet.support.files import PathLike, atomic_output

_FORMULA_START = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^ *[+-]?([0-9][0-9,.]*|\.[0-9]+)([eE][+-]?[0-9]+)?%? *$"


def check_table_name(path: PathLike) -> None:
    require(
        table_suffix(path) not in (".xlsx", ".xls", ".json", ".jsonl", ".ndjson", ".zip", ".plainnet"),
        f"Cannot write {path}: a table is written as .csv, .tsv or .parquet.",
    )


def write_table(chunks: Iterable[pl.DataFrame], path: PathLike) -> int:
    """Parquet or TSV by the name's ending, and CSV otherwise; gzipped if it ends in .gz. Counts the rows."""
    check_table_name(path)
    opener, rows = gzip.open if str(path).lower().endswith(".gz") else open, 0
    with atomic_output(path) as draft, opener(draft, "wb") as file, TemporaryDirectory() as folder:
        parquet, parts = table_suffix(path) in PARQUET_SUFFIXES, []
        try:
            for number, chunk in enumerate(chunks):
                rows += chunk.height
                if parquet:  # a Parquet file cannot be added to, so Polars joins the chunks from disk
                    chunk.write_parquet(part := Path(folder, f"{number}.parquet"), compression="lz4")
                    parts.append(pl.scan_parquet(part, glob=False))
                else:
                    file.write(
                        csv_text(chunk, "\t" if table_suffix(path) == ".tsv" else ",", not number).encode()
                    )
            if parts:
                pl.concat(parts, how="vertical_relaxed").sink_parquet(cast(IO[bytes], file))
        except pl.exceptions.PolarsError as error:
            raise InputError(f"Cannot write {path}: {error}") from error
    return rows


def csv_text(table: pl.DataFrame, separator: str = ",", header: bool = True) -> str:
    names = _escaped(pl.Series(table.columns, dtype=pl.String)).to_frame().transpose()
    cells = pl.DataFrame({str(at): _escaped(column.alias("")) for at, column in enumerate(table)})
    parts = (names, cells) if header else (cells,)
    return "".join(part.write_csv(separator=separator, include_header=False) for part in parts)


def _escaped(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    cells = cells.cast(pl.String)
    risky = (cells.str.contains(_FORMULA_START) & ~cells.str.contains(_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(risky, cells) if risky.any() else cells
