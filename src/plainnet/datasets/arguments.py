"""The arguments of `fit`, checked and matched row for row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse

from plainnet.columns.forked import require_polars
from plainnet.columns.inference import Formats
from plainnet.columns.inputs import ColumnTypes, conform_table, infer_table, resolve_types
from plainnet.columns.schema import Schema
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.keys import SplitKeys, keys_by
from plainnet.datasets.labelling import find_ids, report_partial_rows, without_columns
from plainnet.datasets.reading import Cells
from plainnet.datasets.scan import TableScan, scan_dataset
from plainnet.datasets.tags import Tags, as_tag_lists, split_tags
from plainnet.io.frames import Frame, as_frame, from_vector
from plainnet.io.names import find_name
from plainnet.io.options import Roles, SplitBy
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import counted, listed

_NO_STREAM = "needs all the rows at once, so it cannot take scan_table's stream. Use read_table."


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
) -> Dataset:
    """Type X afresh, or hold it to `schema` and `tags`. Rows with no usable target are left out."""
    if isinstance(X, Dataset):
        return X
    require(groups is None or time_by is None, "Give groups or time_by, not both.")
    weight = sample_weight if isinstance(sample_weight, str) else None
    if isinstance(X, TableScan):
        require(schema is None, f"This {_NO_STREAM}")
        require(sample_weight is weight, "With scan_table, sample_weight is the name of a column.")
        for name, given in (("groups", groups), ("time_by", time_by)):
            require(given is None, f"{name} {_NO_STREAM}")
        choices = (*X.choices, *resolve_types(column_types, X.names()).items())
        task = "classification" if classification else "regression"
        return scan_dataset(X, target_columns(y), choices, task, roles=Roles(weight, tag_separator))
    _warn_of_other_indexes(X, y=y, sample_weight=sample_weight, groups=groups)
    if weight:
        frame = _named_frame(X, "sample_weight")
        sample_weight = frame.column(frame.names.index(weight := find_name(weight, frame.names)))
        column_types = {weight: "ignored", **resolve_types(column_types, frame.names)}
    if isinstance(y, str) or _names_columns(X, y):
        X, y, column_types = split_off_target(X, y, column_types)
    table = infer_table(X, column_types) if schema is None else conform_table(X, schema, model_name)
    y, tags = _marked_tags(y, tags, tag_separator) if classification else (y, None)
    values, names, usable = read_y(y, classification)
    names = (tags.column,) if tags and tags.column else names
    require(
        len(values) == table.length,
        f"X and y have inconsistent numbers of samples: {table.length:,} and {len(values):,}.",
    )
    require(usable.any(), "No row has a usable target: y is empty, or holds only gaps, NaN or infinity.")
    weights, keys = _read_weights(sample_weight, table.length), _read_groups(groups, table.length)
    data, kept = (
        Dataset(table, values, classification, names, weights, keys, tags=tags, weight_name=weight),
        np.flatnonzero(usable),
    )
    everything = np.arange(table.length)
    named = as_frame(X) if len(table.schema.used) < len(table.schema.columns) else None
    ids = None if named is None else find_ids(named, table.schema, everything)
    data = replace(data, origins=everything, ids=ids)
    if len(kept) < table.length:
        warn(f"Skipped {counted(table.length - len(kept), 'row')} with no usable target.")
        data = data.take(kept)
    require(
        data.weights is None or data.weights.any(),
        "Sample weights must contain at least one non-zero number.",
    )
    if schema is None:
        report_partial_rows(data.y)
        _warn_of_targets_among_columns(data)
    if time_by is None:
        return data
    frame = _named_frame(X, "time_by")
    require(
        names != (time_by,) or time_by in frame.names,
        f"time_by names the target, {time_by!r}. Split by another column.",
    )
    return replace(
        data, keys=keys_by(SplitBy("time", time_by), Cells(frame, Formats(), ""), table.schema, kept)
    )


def _names_columns(X: Any, y: Any) -> bool:
    """Whether y lists columns of X. With an item for each row, it is the rows' labels."""
    if not (isinstance(y, list | tuple) and y and all(isinstance(name, str) for name in y)):
        return False
    frame = as_frame(X)
    return frame is not None and len(y) != frame.length and set(y) <= set(frame.names)


def _marked_tags(y: Any, tags: Tags | None, separator: str | None) -> tuple[Any, Tags | None]:
    """y as a matrix of marks if it holds tags, and those tags."""
    name, lists = getattr(y, "name", None), as_tag_lists(y, expected=tags is not None)
    separator = separator if tags is None else tags.separator or None
    if lists is None and separator is not None and np.ndim(y) == 1:
        lists = split_tags(from_vector(np.asarray(y, object)), separator)
    if lists is None:
        return y, tags
    tags = tags or Tags.among(lists, name if isinstance(name, str) else "", separator or "")
    return tags.marks(lists), tags


def _warn_of_other_indexes(X: Any, **others: Any) -> None:
    """pandas users may expect rows to be matched by index."""
    for name, other in others.items():
        indexed = hasattr(X, "iloc") and hasattr(other, "iloc") and len(other) == len(X)
        if indexed and not other.index.equals(X.index) and other.index.isin(X.index).all():
            warn(
                f"X and {name} have the same index in different orders, and "
                "rows are matched by position. "
                f"To match them by index, pass {name}.loc[X.index]."
            )


def _warn_of_targets_among_columns(data: Dataset) -> None:
    used = (
        {column.name for column in data.table.schema.used}
        if data.target_names and data.table.schema.kind == "frame"
        else ()
    )
    if left := [name for name in data.target_names if name in used]:
        warn(
            f"X has a column {listed(left)} with the target's name. If it is the "
            "target, the model only copies it: "
            f"drop it, or call fit(X, {left[0]!r})."
        )


def target_columns(y: Any) -> list[str]:
    """The names that y gives, as it must when X is a scan."""
    names = [y] if isinstance(y, str) else y
    require(
        isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names),
        "With scan_table, y is the name of the column to predict, or a list of names.",
    )
    return list(names)


def split_off_target(
    X: Any, y: str | Sequence[str], column_types: ColumnTypes | None = None
) -> tuple[Frame, Any, ColumnTypes]:
    """X without the columns that y names, those columns, and the other columns' types by name."""
    require(not isinstance(X, TableScan), f"This {_NO_STREAM}")
    frame = _named_frame(X, "y")
    names = [find_name(name, frame.names) for name in target_columns(y)]
    require(len(set(names)) == len(names), f"The targets {listed(names)} name a column twice.")
    require(
        len(frame.names) > len(names), f"The data has no column to learn from but the target {listed(names)}."
    )
    types = {key: kind for key, kind in resolve_types(column_types, frame.names).items() if key not in names}
    name, position = names[0], frame.names.index(names[0])
    if len(names) > 1:
        found: Any = pl.DataFrame({each: frame.column(frame.names.index(each)) for each in names})
    elif hasattr(X, "iloc"):  # pandas' own column keeps the type of a categorical's labels
        found = X.iloc[:, position].rename(name)
    elif isinstance(X, pl.DataFrame) and X.dtypes[position] == pl.List:
        found = X.to_series(position)
    else:
        found = frame.column(position).alias(name)
    return without_columns(frame, names), found, types


def _named_frame(X: Any, parameter: str) -> Frame:
    frame = as_frame(X)
    if frame is None or not frame.named:
        raise InputError(f"{parameter} names a column, so X must be a frame with named columns.")
    return frame


def read_y(y: Any, classification: bool) -> tuple[np.ndarray, tuple[str, ...], np.ndarray]:
    """Its values, its columns' names if it has any, and which rows have a target that is no gap."""
    require(y is not None, "This estimator requires y to be passed, but the target y is None.")
    frame = None if isinstance(y, list) else as_frame(y)
    names: tuple[str, ...] = ()
    if frame is not None and frame.named:
        names = tuple(frame.names)
    elif isinstance(getattr(y, "name", None), str) and y.name:
        names = (y.name,)
    if isinstance(y, np.ma.MaskedArray):
        y = (
            np.where(np.ma.getmaskarray(y), np.array(None), y.data.astype(object))
            if np.ma.is_masked(y)
            else y.data
        )
    values = y.toarray() if issparse(y) else np.asarray(y)
    if (
        values.dtype.kind == "U"
        and isinstance(y, list | tuple)
        and not all(isinstance(item, str) for item in y)
    ):
        values = np.array(y, dtype=object)  # NumPy would turn a NaN among strings into "nan"
    require(
        values.ndim in (1, 2) and all(values.shape[1:]), f"y must be 1-D or 2-D, not shaped {values.shape}."
    )
    require(values.dtype.kind != "c", "Complex data not supported in y.")
    require(values.dtype.kind in "biufUO", f"y must hold numbers, strings or booleans, not {values.dtype}.")
    if classification and values.ndim == 2 and values.shape[1] == 1:
        from sklearn.utils.validation import column_or_1d  # for its warning, which scikit-learn's checks want

        values = column_or_1d(values, warn=True)
    flat = values.ravel()
    if flat.dtype.kind == "O":
        require_polars()
        missing = from_vector(flat).is_null().to_numpy()
        if not classification:
            flat = np.where(missing, np.nan, flat)
        elif values.ndim == 2 and missing.any() and np.isin(flat[~missing], (0, 1)).all():
            flat = np.where(missing, np.nan, flat).astype(np.float64)
    else:
        missing = np.zeros(len(flat), bool)
    if not classification:
        flat = _as_numbers(flat)
    if flat.dtype.kind == "f":
        missing = ~np.isfinite(flat)
        flat = np.where(missing, np.nan, flat) if missing.any() else flat
    usable = np.logical_not(missing.reshape(values.shape[0], -1 if len(flat) else 1).all(axis=1))
    return flat.reshape(values.shape), names, usable


def _as_numbers(values: np.ndarray) -> np.ndarray:
    try:
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A regressor needs numbers in y ({error}). For labels, use a classifier."
        ) from error


def declared_classes(y: np.ndarray, classes: Any, known: np.ndarray | None) -> np.ndarray:
    """Every class, for `partial_fit`: those `known` from an earlier call, or declared, or else in `y`."""
    if classes is None:
        labels = y if known is None else known
        require(
            len(set(labels.tolist())) > 1, "The first chunk has only one class. Name them all in classes=."
        )
    else:
        labels = read_y(classes, classification=True)[0]
        if known is not None and set(labels.tolist()) != set(known.tolist()):
            raise InputError(f"classes must stay {listed(known.tolist())}, as the first call fixed them.")
    if new := set(y.tolist()) - set(labels.tolist()):
        raise InputError(
            f"y has the class {listed(sorted(new, key=str))}, which is not among {listed(labels.tolist())}. "
            "Name every class in classes= in the first call of partial_fit."
        )
    return labels


def checked_weights(given: Any, name: str) -> np.ndarray:
    try:
        weights = np.ma.filled(np.ma.asarray(given).astype(np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    require(np.isfinite(weights).all() and (weights >= 0).all(), f"{name} must be finite and not negative.")
    return weights


def _read_weights(sample_weight: Any, length: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = checked_weights(sample_weight, "sample_weight")
    weights = np.full(length, weights) if weights.ndim == 0 else weights
    require(
        weights.shape == (length,), f"sample_weight has the shape {weights.shape}, but X has {length:,} rows."
    )
    return weights


def _read_groups(groups: Any, length: int) -> SplitKeys | None:
    """Rows with no group form one group."""
    if groups is None:
        return None
    require_polars()
    values = np.asarray(groups)
    require(values.shape == (length,), f"groups has the shape {values.shape}, but X has {length:,} rows.")
    return SplitKeys(SplitBy("group", "groups"), from_vector(values).rank("dense").fill_null(0))
