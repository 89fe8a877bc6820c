"""Columns of whole numbers that a model also reads as categories, as it does a shop's number."""

from dataclasses import replace

import numpy as np
import polars as pl

from plainnet.columns.schema import Column
from plainnet.columns.table import Table
from plainnet.encoders.codes import CodeEncoder
from plainnet.encoders.series.encoders import SeriesEncoder
from plainnet.model.ensemble import Ensemble


def coded_numbers(model: Ensemble) -> dict[str, CodeEncoder]:
    """Each such column, with the encoder that knows its values."""
    encoders = (encoder for plan in model.plans for encoder in plan.of_type(CodeEncoder))
    numbers = model.schema.names("number")
    return {name: encoder for encoder in encoders for name in encoder.columns if name in numbers}


def series_numbers(model: Ensemble) -> dict[str, CodeEncoder]:
    """Those that name series. A new value is then a new series, and not a point between two known ones."""
    names = {name for plan in model.plans for each in plan.of_type(SeriesEncoder) for name in each.columns}
    return {name: encoder for name, encoder in coded_numbers(model).items() if name in names}


def as_levels(values: np.ndarray) -> pl.Series:
    """The numbers as text, with 7.0 as "7" and a gap as null."""
    return pl.Series("level", values, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")


def with_codes_as_categories(model: Ensemble, table: Table) -> Table:
    """The table with a category beside each such column, for a rival that would see only a number."""
    added = {f"{name} (code)": as_levels(table.column(name)) for name in coded_numbers(model)}
    taken = {column.name for column in table.schema.columns}
    added = {name: levels for name, levels in added.items() if name not in taken}
    columns = (*table.schema.columns, *(Column(name, "category") for name in added))
    schema = replace(table.schema, columns=columns)
    return replace(table, schema=schema, categories=[*table.categories, *added.values()]) if added else table
