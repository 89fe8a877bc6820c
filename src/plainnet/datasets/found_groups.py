"""Groups that the user has not named: the rows of an id that repeats, and keeps its target as it does.

Split at random, such rows let a model look the answer up. `repeating_ids` tells which columns are such ids.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from plainnet.columns.schema import Column, ColumnType
from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.keys import found_keys
from plainnet.datasets.repeating_ids import Suspect, find_suspects
from plainnet.io.frames import Frame
from plainnet.io.names import looks_like_id
from plainnet.io.options import Settled
from plainnet.support.errors import require, warn
from plainnet.support.wording import either, listed, typed_as


def with_found_groups(
    data: Dataset, frame: Frame, types: Mapping[str, ColumnType], settled: Settled
) -> Dataset:
    """The training rows without such an id, and grouped by it unless the user has chosen a split.

    `frame` has the cells that they were read from, and `types` are the user's. A dropped id still groups.
    """
    is_allowed = settled.drops_ids if data.keys else settled.finds_groups
    if not is_allowed or data.table.schema.kind != "frame":
        return data
    begun_with = dict(settled.features)
    columns = [
        column
        for column in data.table.schema.columns
        if types.get(column.name, "ignored") == "ignored"
        and column.name not in (data.weight_name, data.keys and data.keys.by.name)
        and not (data.keys and column.type == "ignored")
    ]
    suspects = [
        suspect
        for suspect in find_suspects(data, frame, columns)
        if not (suspect.names_rows and suspect.name in begun_with)
    ]
    ids = _ids_among(suspects, data)
    if not ids:
        _question(suspects, data)
        return data

    group = min(ids, key=lambda suspect: suspect.distinct)  # a household's rows include its members'
    unwanted = [suspect.name for suspect in ids if suspect.names_rows]
    if data.keys and not unwanted:
        return data
    _tell_of(group, unwanted, data)
    data = replace(data, table=_without(data.table, unwanted))
    return replace(data, keys=data.keys or found_keys(group.name, frame, data.row_ids, data.input_hashes))


def _ids_among(suspects: list[Suspect], data: Dataset) -> list[Suspect]:
    ids = [suspect for suspect in suspects if suspect.is_an_id]
    names = {suspect.name for suspect in ids if suspect.look != "measures"}
    if all(column.name in names for column in data.table.schema.used):  # codes alone are for looking up
        ids = [suspect for suspect in ids if suspect.look == "individual" or looks_like_id(suspect.name)]
    if not ids:
        return []
    finest = max(ids, key=lambda suspect: (suspect.is_named, suspect.names_rows, suspect.distinct))
    return [suspect for suspect in ids if suspect.adds_to(finest)]


def _tell_of(group: Suspect, unwanted: list[str], data: Dataset) -> None:
    """Say what is done, or refuse if that would leave no feature."""
    finding = (
        f"Column {group.name!r} looks like an id that repeats, and {data.name!r} hardly varies within it"
    )
    kind = "category" if group.names_rows else "number"
    if group.name in data.table.schema.names("date"):
        kind = "date"
    otherwise = f"If it is an ordinary {kind}, pass {typed_as(group.name, kind)}."
    require(
        any(column.name not in unwanted for column in data.table.schema.used),
        f"{finding}. No other column is left to learn from. {otherwise}",
    )
    left_out = f" {listed(unwanted)} {'is no feature' if len(unwanted) == 1 else 'are no features'}."
    if data.keys:
        warn(f"{finding}.{left_out} The rows are still split by {data.keys.by}. {otherwise}")
    else:
        warn(
            f"{finding}. So it is taken as the group, and its rows are held out together."
            f"{left_out if unwanted else ''} To confirm that, name it in {either('groups', '--group-by')}. "
            f"{otherwise}"
        )


def _question(suspects: list[Suspect], data: Dataset) -> None:
    """Warn of a feature that keeps the target, but cannot be told from an ordinary category."""
    schema = data.table.schema
    for suspect in suspects:
        is_meant_as_a_key = len(schema.used) == 1 and not suspect.is_an_id
        if suspect.name in schema.names("category") and not (data.keys or is_meant_as_a_key):
            warn(
                f"{data.name!r} hardly varies within each value of {suspect.name!r}, which is kept as an "
                "ordinary category. If new rows will have new values of it, the scores are too good: name it "
                f"in {either('groups', '--group-by')}."
            )


def _without(table: Table, names: Collection[str]) -> Table:
    """The table with these columns ignored."""
    columns = [
        Column(column.name, "ignored") if column.name in names else column for column in table.schema.columns
    ]
    schema = replace(table.schema, columns=tuple(columns))
    return Table.of(schema, table.length, {column.name: table.column(column.name) for column in schema.used})
