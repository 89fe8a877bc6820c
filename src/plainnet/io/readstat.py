"""Stata, SPSS and SAS files as frames, through ReadStat."""

import io
from dataclasses import replace
from typing import Any

import polars as pl

from plainnet.io.frames import Frame, from_table
from plainnet.io.limits import check_table_size, check_unpacked_size, long_text_bytes
from plainnet.io.notation import Notation
from plainnet.io.source_file import SourceFile
from plainnet.support.errors import InputError, require
from plainnet.support.extras import require_extra

_FIRST_ROWS = 100


def read_stata(file: SourceFile) -> Frame:
    return _read(file, "read_dta", "Stata")


def read_spss(file: SourceFile) -> Frame:
    return _read(file, "read_sav", "SPSS")


def read_sas(file: SourceFile) -> Frame:
    return _read(file, "read_xport" if file.suffix == ".xpt" else "read_sas7bdat", "SAS")


def _read(file: SourceFile, function: str, program: str) -> Frame:
    require_extra("readstat", "pyreadstat")
    import pyreadstat

    def read(**options: Any) -> Any:
        reader = getattr(pyreadstat, function)
        return reader(
            io.BytesIO(file.data), output_format="polars", encoding=file.options.encoding, **options
        )

    try:
        _, about = read(metadataonly=True)
        check_table_size(about.number_rows or 0, about.number_columns, file.size)
        # Stata holds a repeated long string once, so its rows come in doubling parts, which are measured.
        table, _ = read(row_limit=_FIRST_ROWS if program == "Stata" else 0)
        while program == "Stata" and table.height < about.number_rows:
            more, _ = read(row_offset=table.height, row_limit=table.height)
            require(more.height, "The Stata file is cut short.")
            table = pl.concat([table, more], how="vertical_relaxed")
            check_unpacked_size(long_text_bytes(table), file.size)
    except InputError:
        raise
    except Exception as error:  # damage is reported under many types
        raise InputError(f"The file cannot be read as {program} data: {error}") from error
    labels = about.variable_value_labels
    frame = from_table(pl.DataFrame([_labelled(cells, labels.get(cells.name)) for cells in table]))
    notations = {
        name: Notation(
            value_labels=tuple((_written(code), label) for code, label in labels[own].items()),
            level_order=tuple(labels[own][code] for code in sorted(labels[own], key=_numbers_first)),
        )
        for name, own in zip(frame.names, table.columns, strict=True)
        if labels.get(own)
    }
    return replace(frame, notations=notations)


def _numbers_first(code: float | str) -> tuple[bool, float | str]:
    """A key to sort codes by. Stata's codes for a gap are letters."""
    return isinstance(code, str), code


def _written(code: float | str) -> str:
    return code if isinstance(code, str) else str(code).removesuffix(".0")


def _labelled(cells: pl.Series, labels: dict[float | str, str] | None) -> pl.Series:
    """Codes as their labels, if most have one. A scale that names only its ends stays a number."""
    if not labels:
        return cells
    codes = cells.alias("").drop_nulls().unique().to_list()
    if 2 * sum(code in labels for code in codes) <= len(codes):
        return cells
    words = [labels.get(code, _written(code)) for code in codes]
    return cells.alias("").replace_strict(codes, words, return_dtype=pl.Categorical).alias(cells.name)
