"""The arguments of Python's `fit`, checked and matched row for row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import tidy_cells
from plainnet.columns.conventions import Formats
from plainnet.columns.forked import require_polars
from plainnet.columns.inputs import ColumnTypes, conform_table, infer_table, resolve_types
from plainnet.columns.schema import Schema
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.keys import SplitKeys
from plainnet.datasets.reader import (
    assemble,
    checked_weights,
    feature_types,
    read_ids,
    report_skipped,
    settled_types,
    with_own_weights,
    with_some_weight,
    without_leaks,
)
from plainnet.datasets.reading import Cells
from plainnet.datasets.scan import TableScan
from plainnet.datasets.scanned import scan_dataset
from plainnet.datasets.tags import Tags, column_or_lists
from plainnet.datasets.targets import from_values
from plainnet.io.frames import Frame, as_frame, as_series, from_vector
from plainnet.io.names import find_name, plain
from plainnet.io.noted_frame import NotedFrame
from plainnet.io.options import NOTHING_SETTLED, Roles, Settled, SplitBy
from plainnet.support.errors import InputError, require
from plainnet.support.extras import is_sparse

_NO_STREAM = "This needs all the rows at once, so it cannot take scan_table's stream. Use read_table."
_FEW_LABELS = 0.04  # of the rows: less than any usual test split takes


def read_dataset(
    X: Any,
    y: Any,
    classification: bool,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    time_by: str | None = None,
    column_types: ColumnTypes | None = None,
    schema: Schema | None = None,
    model_name: str = "the model",
    tags: Tags | None = None,
    tag_separator: str | None = None,
    settled: Settled = NOTHING_SETTLED,
) -> Dataset:
    """Type X afresh, or hold it to `schema` and `tags`. Rows with no usable target are left out.

    `y`, `sample_weight` and `groups` are values, or the names of columns of X.
    """
    if isinstance(X, Dataset):
        return X
    roles = replace(_roles(sample_weight, groups, time_by, tag_separator), settled=settled)
    weight_values = None if roles.weight else sample_weight
    group_values = None if roles.by else groups
    if isinstance(X, TableScan):
        require(
            schema is None,
            "X_val, and the rows for warm_start, must be in memory. Use read_table, not scan_table.",
        )
        require(weight_values is None, "With scan_table, sample_weight is the name of a column.")
        require(group_values is None, "With scan_table, groups is the name of a column.")
        choices = (*X.choices, *resolve_types(column_types, X.names()).items())
        return scan_dataset(
            X, target_columns(y), choices, "classification" if classification else "regression", roles
        )

    if isinstance(X, NotedFrame) and sample_weight is None and schema is None:
        roles = with_own_weights(roles, _named_frame(X, "X"), resolve_types(column_types, X.columns))
    require_same_order(X, y=y, sample_weight=sample_weight, groups=groups)
    column_types, target_types = split_off_target_types(X, y, column_types)
    X, y, column_types, frame = _take_named_columns(X, y, column_types, roles)
    features = as_frame(X) if schema is None and not is_sparse(X) else None
    X = X if features is None else features  # so that it is converted once
    types = {} if features is None else resolve_types(column_types, features.names)
    if features is not None and settled.features:
        column_types = settled_types(roles, features.names) | types
    table = (
        infer_table(X, column_types, time=time_by) if schema is None else conform_table(X, schema, model_name)
    )
    if frame is None and len(table.schema.used) < len(table.schema.columns):
        frame = as_frame(X)  # a column that is no feature may name the rows
    targets = from_values(y, classification, tags, tag_separator, later=schema is not None)
    data = assemble(table, targets, None if frame is None else Cells(frame, Formats(), ""), roles)
    report_skipped(data.name, table.length, data.rows)
    if weight_values is not None:
        data = replace(data, weights=_read_weights(weight_values, table.length)[targets.usable])
    if group_values is not None:
        data = replace(data, keys=_read_groups(group_values, table.length).take(targets.usable))
    if features is not None and features.named:
        data = without_leaks(data, features, types, settled)
    return with_some_weight(replace(data, target_is_typed=bool(target_types)))


def split_off_target_types(X: Any, y: Any, column_types: Any) -> tuple[ColumnTypes | None, ColumnTypes]:
    """The types that are given to X's features, and those that are given to the target.

    A target that is no column of X goes by its own name, or else by "y".
    """
    if not (column_types and isinstance(column_types, Mapping)):
        return column_types, {}
    if isinstance(y, str) or _names_columns(X, y):
        names = set(map(plain, target_columns(y)))
    else:
        frame = None if is_sparse(X) else as_frame(X)
        given = ["y", *getattr(y, "columns", [getattr(y, "name", "y")])]
        names = {plain(str(name)) for name in given} - set(map(plain, frame.names if frame else ()))
    of_target = {
        key: kind for key, kind in column_types.items() if isinstance(key, str) and plain(key) in names
    }
    of_features = {key: kind for key, kind in column_types.items() if key not in of_target}
    return of_features, {key: kind for key, kind in of_target.items() if kind in ("number", "category")}


def _roles(sample_weight: Any, groups: Any, time_by: str | None, tag_separator: str | None) -> Roles:
    """What those of the arguments that are names say of X's columns."""
    require(groups is None or time_by is None, "Give groups or time_by, not both.")
    by = None
    if time_by is not None:
        by = SplitBy("time", time_by)
    elif isinstance(groups, str):
        by = SplitBy("group", groups)
    return Roles(sample_weight if isinstance(sample_weight, str) else None, tag_separator, by)


def _take_named_columns(
    X: Any, y: Any, column_types: ColumnTypes | None, roles: Roles
) -> tuple[Any, Any, ColumnTypes | None, Frame | None]:
    """X and its columns' types without any targets that y names, y's values, and X as a frame if need be."""
    y_is_named = isinstance(y, str) or _names_columns(X, y)
    if y_is_named:
        frame = _named_frame(X, "y")
    elif roles.weight:
        frame = _named_frame(X, "sample_weight")
    elif roles.by:
        frame = _named_frame(X, "time_by" if roles.by.kind == "time" else "groups")
    else:
        return X, y, column_types, None
    targets = [find_name(name, frame.names) for name in target_columns(y)] if y_is_named else []
    types = feature_types(
        tuple(resolve_types(column_types, frame.names).items()), frame.names, targets, roles
    )
    if y_is_named:
        X, y = frame.without(targets), _column_values(X, frame, targets, roles)
    return X, y, types, frame


def split_off_target(
    X: Any, y: str | Sequence[str], column_types: ColumnTypes | None = None
) -> tuple[Frame, Any, ColumnTypes | None]:
    """X without the columns that y names, those columns, and the other columns' types by name."""
    require(not isinstance(X, TableScan), _NO_STREAM)
    return _take_named_columns(X, y, column_types, Roles())[:3]


def _column_values(X: Any, frame: Frame, names: Sequence[str], roles: Roles) -> Any:
    """These columns of X, in a form that keeps their labels' types."""
    if len(names) > 1:
        return pl.DataFrame({name: frame.column(frame.names.index(name)) for name in names})
    position = frame.names.index(names[0])
    if (
        roles.tag_separator and (text := frame.as_in_file(position)) is not None
    ):  # the tags 1,20 are no number
        return as_series(text).alias(names[0])
    if hasattr(X, "iloc"):  # pandas' own column keeps the type of a categorical's labels
        return X.iloc[:, position].rename(names[0])
    return column_or_lists(frame, position).alias(names[0])


def _names_columns(X: Any, y: Any) -> bool:
    """Whether y lists columns of X. With an item for each row, it is the rows' labels."""
    if not (isinstance(y, list | tuple) and y and all(isinstance(name, str) for name in y)):
        return False
    frame = as_frame(X)
    return frame is not None and len(y) != frame.length and set(y) <= set(frame.names)


def require_same_order(X: Any, **others: Any) -> None:
    """Refuse a pandas argument that has X's index in another order: its rows can be matched in two ways."""
    for name, other in others.items():
        indexed = hasattr(X, "iloc") and hasattr(other, "iloc") and len(other) == len(X)
        if indexed and _is_reordered(X.index, other.index):
            raise InputError(
                f"X and {name} have the same index in different orders. If their rows are in step already, "
                f"as when X was made afresh from an array, pass {name}.to_numpy(). To match them by index, "
                f"keep the rows that both have, and pass {name}.loc[X.index]."
            )


def _is_reordered(first: Any, second: Any) -> bool:
    """Whether two pandas indexes of one length have much the same labels, in different orders."""
    if first.nlevels != second.nlevels or first.equals(second):
        return False
    shared, in_second = first[first.isin(second)], second[second.isin(first)]
    if len(shared) == len(in_second) == len(first):
        return True
    if shared.unique().equals(in_second.unique()):  # as when one is shifted against the other
        return False
    # An index that merely counts its rows shares most labels with any shuffled part of the same table.
    if any(np.array_equal(index, np.arange(len(index))) for index in (first, second)):
        return len(first) - len(shared) <= max(1, _FEW_LABELS * len(first))
    return 2 * len(shared) > len(first)


def target_columns(y: Any) -> list[str]:
    """The names that y gives, as it must when X is a scan."""
    names = [y] if isinstance(y, str) else y
    require(
        isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names),
        "With scan_table, y is the name of the column to predict, or a list of names.",
    )
    return list(names)


def with_ids(data: Dataset, X: Any, id_column: str) -> Dataset:
    """The rows that were read from X, each named by its cell in that column."""
    return replace(data, ids=read_ids(_named_frame(X, "id_column"), id_column, data.row_ids))


def _named_frame(X: Any, parameter: str) -> Frame:
    frame = as_frame(X)
    if frame is None or not frame.named:
        raise InputError(f"{parameter} names a column, so X must be a frame with named columns.")
    return frame


def _read_weights(sample_weight: Any, length: int) -> np.ndarray:
    weights = checked_weights(sample_weight, "sample_weight")
    weights = np.full(length, weights) if weights.ndim == 0 else weights
    require(
        weights.shape == (length,), f"sample_weight has the shape {weights.shape}, but X has {length:,} rows."
    )
    return weights


def _read_groups(groups: Any, length: int) -> SplitKeys:
    """The rows' groups, from their values. `SplitKeys` refuses a gap among them."""
    require_polars()
    # NumPy would turn a NaN in a list of names into the name "nan".
    values = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
    require(values.shape == (length,), f"groups has the shape {values.shape}, but X has {length:,} rows.")
    cells = from_vector(values)
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    elif cells.dtype == pl.String:
        cells = tidy_cells(cells)
    return SplitKeys(SplitBy("group", "groups"), cells.rank("dense"))
