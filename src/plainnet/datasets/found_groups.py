"""Groups that the user has not named: the rows of an id that repeats, and keeps its target as it does.

A join leaves such rows, as when each order carries its customer's churn. Split at random, they let a model
look the answer up. An ordinary category may fix the target too, so the column must also look like an id.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from plainnet.columns.identifiers import are_whole, what_it_names
from plainnet.columns.schema import Column, ColumnType
from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.keys import found_keys
from plainnet.io.cells import sample_of
from plainnet.io.frames import CellTypeError, Frame
from plainnet.io.names import looks_like_id, names_a_kind, names_an_individual
from plainnet.support.errors import require, warn
from plainnet.support.wording import either

# The fewest distinct values, by how plainly the column is an id.
_FEWEST_INDIVIDUALS, _FEWEST_IDS, _FEWEST_UNSURE = 10, 20, 50
_MOST_ROWS_A_CODE = 25  # on average, where only the cells suggest an id
_CODE = r"^[\w.:#/-]*\d[\w.:#/-]*$"  # such as C0417, or a UUID
_LOOKED_AT = 200  # cells
_MOST_CHANGES = 0.05  # of the target within an id, as a share of those that chance would give
_FEWEST_CHANGES_BY_CHANCE = 10


def with_found_groups(data: Dataset, frame: Frame, types: Mapping[str, ColumnType]) -> Dataset:
    """The training rows grouped by such an id, which is then no feature. With no such id, they are unchanged.

    `frame` has the cells that they were read from, and `types` are the user's. A dropped id still groups.
    """
    if data.keys or data.table.schema.kind != "frame":
        return data
    typed = {name for name, kind in types.items() if kind != "ignored"}
    ids = {
        name: values for name, values in _possible_ids(data, frame, typed) if _keeps_its_target(values, data)
    }
    if all(column.name in ids for column in data.table.schema.used):  # codes alone are meant to be looked up
        ids = {
            name: values for name, values in ids.items() if looks_like_id(name) or names_an_individual(name)
        }
    if not ids:
        return data
    name = min(ids, key=lambda name: ids[name].n_unique())  # a household's rows include its members'
    keeping = either(f'column_types={{"{name}": "category"}}', f"--categorical {name}")
    finding = f"Column {name!r} looks like an id that repeats, and {data.name!r} does not vary within it"
    require(
        any(column.name not in ids for column in data.table.schema.used),
        f"{finding}. No other column is left to learn from. If it is an ordinary category, pass {keeping}.",
    )
    warn(
        f"{finding}. So it is taken as the group: it is no feature, and its rows are held out together. "
        f"To confirm that, name it in {either('groups', '--group-by')}. "
        f"If it is an ordinary category, pass {keeping}."
    )
    data = replace(data, table=_without(data.table, ids))
    return replace(data, keys=found_keys(name, frame, data.row_ids, data.input_hashes))


def _possible_ids(data: Dataset, frame: Frame, typed: Collection[str]) -> Iterator[tuple[str, pl.Series]]:
    """Each column that looks like an id, with its values in the rows of `data`."""
    for column in data.table.schema.columns:
        name = column.name
        if name in typed or name == data.weight_name or column.type in ("date", "image"):
            continue
        with suppress(CellTypeError):
            if column.type == "ignored":
                values = frame.column(frame.names.index(name)).gather(data.row_ids)
            elif column.type == "number":
                values = pl.Series(data.table.column(name))
            else:
                values = pl.Series(data.table.column(name), dtype=pl.String)
            if values.dtype in (pl.Categorical, pl.Enum):
                values = values.cast(pl.String)
            if _looks_like_ids(name, values):
                yield name, values.fill_nan(None) if values.dtype.is_float() else values


def _looks_like_ids(name: str, values: pl.Series) -> bool:
    """The less its name and its cells say so, the more distinct values it takes."""
    is_text, is_individual = values.dtype == pl.String, names_an_individual(name)
    if names_a_kind(name) or not (is_text or ((is_individual or looks_like_id(name)) and are_whole(values))):
        return False
    are_codes = not is_text or sample_of(values, _LOOKED_AT).drop_nulls().str.contains(_CODE).all()
    if is_individual:  # in words, a `subject` or a `device` may be a kind
        return values.n_unique() >= (_FEWEST_INDIVIDUALS if are_codes else _FEWEST_UNSURE)
    if what_it_names(name, values):
        return values.n_unique() >= _FEWEST_IDS
    return are_codes and values.n_unique() >= max(_FEWEST_UNSURE, len(values) / _MOST_ROWS_A_CODE)


def _keeps_its_target(values: pl.Series, data: Dataset) -> bool:
    """Whether the rows of one value nearly always have one target, on enough rows to rule out chance."""
    rows = pl.DataFrame({"id": values, "target": data.target_hashes}).drop_nulls()
    repeats = rows.height - rows["id"].n_unique()
    # A repeat that differs from the commonest target of its id counts as a change.
    counts = rows.group_by("id", "target").len()
    changes = rows.height - counts.group_by("id").agg(pl.col("len").max())["len"].sum()
    commonest_share = np.unique(data.target_hashes, return_counts=True)[1].max() / data.rows
    by_chance = repeats * (1 - commonest_share)
    return bool(by_chance >= _FEWEST_CHANGES_BY_CHANCE and changes <= _MOST_CHANGES * by_chance)


def _without(table: Table, names: Collection[str]) -> Table:
    """The table with these columns ignored."""
    columns = (Column(each.name, "ignored") if each.name in names else each for each in table.schema.columns)
    schema = replace(table.schema, columns=tuple(columns))
    return Table.of(schema, table.length, {each.name: table.column(each.name) for each in schema.used})
