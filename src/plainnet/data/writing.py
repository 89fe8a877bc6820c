"""Writing a table, so that a spreadsheet shows its text and runs none of it."""

import gzip
from pathlib import Path
from typing import IO, cast

import polars as pl

from plainnet.support.errors import InputError, require
from plainnet.support.files import PathLike, atomic_output

_FORMULA_START = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^ *[+-]?([0-9][0-9,.]*|\.[0-9]+)([eE][+-]?[0-9]+)?%? *$"


def check_table_name(path: PathLike) -> None:
    require(
        _suffix(path) not in (".xlsx", ".xls", ".json", ".jsonl", ".ndjson", ".zip", ".plainnet"),
        f"Cannot write {path}: a table is written as .csv, .tsv or .parquet.",
    )


def write_table(table: pl.DataFrame, path: PathLike) -> None:
    """Parquet or TSV by the name's ending, and CSV otherwise; gzipped if it ends in .gz."""
    check_table_name(path)
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    with atomic_output(path) as draft, opener(draft, "wb") as file:
        try:
            if _suffix(path) in (".parquet", ".pq"):
                table.write_parquet(cast(IO[bytes], file))
            else:
                file.write(csv_text(table, "\t" if _suffix(path) == ".tsv" else ",").encode())
        except pl.exceptions.PolarsError as error:
            raise InputError(f"Cannot write {path}: {error}") from error


def csv_text(table: pl.DataFrame, separator: str = ",") -> str:
    names = _escaped(pl.Series(table.columns, dtype=pl.String)).to_frame().transpose()
    cells = pl.DataFrame({str(at): _escaped(column.alias("")) for at, column in enumerate(table)})
    return "".join(part.write_csv(separator=separator, include_header=False) for part in (names, cells))


def _escaped(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    cells = cells.cast(pl.String)
    risky = (cells.str.contains(_FORMULA_START) & ~cells.str.contains(_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(risky, cells) if risky.any() else cells


def _suffix(path: PathLike) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix
