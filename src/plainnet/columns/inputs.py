"""Whatever is passed as X, as a typed table: typed afresh for fitting, or held to a schema for predicting."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.arrays import (
    as_array,
    check_matrix,
    check_width,
    holds_strings,
    number_columns,
    sparse_rows,
)
from plainnet.columns.conforming import FEW_ROWS, conform_columns, conform_dicts
from plainnet.columns.conventions import NO_FORMATS, Formats
from plainnet.columns.date_inference import could_be_times
from plainnet.columns.forked import as_python_values, is_forked, require_polars
from plainnet.columns.identifiers import EMPTY, reason_to_ignore
from plainnet.columns.inference import Wanted, infer_columns
from plainnet.columns.photos import (
    FILE,
    are_alike,
    as_photos,
    photo_frame,
    require_no_lost_photos,
    seem_photos,
)
from plainnet.columns.pixels import conform_pixels, infer_pixels, with_photo_column
from plainnet.columns.schema import COLUMN_TYPES, Column, ColumnType, Schema
from plainnet.columns.table import Table
from plainnet.io.frames import (
    CellTypeError,
    Frame,
    Given,
    as_frame,
    as_series,
    from_array,
    given_vector,
    naming_column,
    position_names,
)
from plainnet.io.limits import MAX_ARRAY_COLUMNS, check_columns
from plainnet.io.names import find_name, match_names
from plainnet.io.notation import FEW
from plainnet.support.errors import require, warn
from plainnet.support.extras import is_sparse
from plainnet.support.wording import listed, typed_as

_NOT_IN_NUMPY = (pl.Boolean, pl.Int128, pl.UInt128)  # as numbers

ColumnTypes = Mapping[Any, str]  # by name or position


def infer_table(
    X: Any, column_types: ColumnTypes | None = None, formats: Formats = NO_FORMATS, time: str | None = None
) -> Table:
    """Decide what each column of the training data is, and read it. The column `time` orders its rows."""
    if isinstance(X, Table):
        return X
    if is_sparse(X):
        check_matrix(X.shape, fitting=True)
        require(not column_types, "column_types does not apply to a sparse matrix.")
        return Table(Schema("sparse", width=X.shape[1]), X.shape[0], sparse=sparse_rows(X))
    frame = as_frame(X)
    if frame is not None:
        return _infer_frame(frame, column_types, formats, time)
    if not are_alike(X) and (frame := photo_frame(X)) is not None:
        cells = frame.column(0)
        if cells.dtype == pl.Object or seem_photos(cells.drop_nulls(), None):
            return _infer_frame(frame, {FILE: "image"}, formats)
        require_no_lost_photos(FILE, cells.drop_nulls())
        X = cells.to_list()
    array = as_array(X)
    if holds_strings(array):
        schema = Schema("strings", (Column("text", "text"),))
        return conform_table(array, schema)
    if array.ndim in (3, 4):
        return infer_pixels(array)
    check_matrix(array.shape, fitting=True)
    check_columns(array.shape[1], MAX_ARRAY_COLUMNS)
    if array.dtype.kind not in "fiub" or column_types:
        return _infer_frame(from_array(array), column_types, formats)
    names = position_names(array.shape[1])
    schema = Schema("array", tuple(Column(name, "number", tolerance=FEW) for name in names))
    return Table(schema, len(array), numbers=number_columns(array, names))


def conform_table(
    X: Any, schema: Schema, model_name: str = "the model", formats: Formats = NO_FORMATS
) -> Table:
    """Read new rows as the training data was read. `model_name` is for messages."""
    rows = [X] if type(X) is dict else X
    are_few_dicts = type(rows) is list and 0 < len(rows) <= FEW_ROWS and type(rows[0]) is dict
    if are_few_dicts and schema.columns and (table := conform_dicts(rows, schema)) is not None:
        return table
    if isinstance(X, Table):
        require(X.schema == schema, "These rows were typed for another model.")
        return X
    if schema.kind == "images":
        return conform_pixels(X, schema, formats.folder)
    if schema.photo_column:
        X = with_photo_column(X, schema.photo_column)
    if schema.kind == "sparse":
        return _conform_sparse(X, schema, model_name)
    plain_numbers = schema.all_numbers and isinstance(X, np.ndarray) and X.dtype.kind in "fiub"
    if is_forked() and not plain_numbers and not isinstance(X, Frame):
        X = as_python_values(X)
    if (frame := None if plain_numbers else as_frame(X)) is not None:
        return _conform_frame(frame, schema, model_name, formats)
    return _conform_array(X.toarray() if is_sparse(X) else as_array(X), schema, model_name, formats)


def _conform_array(array: np.ndarray, schema: Schema, model_name: str, formats: Formats) -> Table:
    is_one_column = array.ndim == 1 and len(schema.used) == 1
    if array.shape == (0,):
        array = array.reshape(0, len(schema.columns))
    elif is_one_column and (schema.used[0].type == "text" or holds_strings(array)):
        cells = Frame([schema.used[0].name], len(array), lambda _: given_vector(array))
        return _conform_frame(cells, schema, model_name, formats)
    check_matrix(array.shape, fitting=False)
    if schema.all_numbers and array.dtype.kind in "fiub":
        check_width(array.shape[1], len(schema.columns), model_name)
        return Table(schema, len(array), numbers=number_columns(array, schema.names("number")))
    return _conform_frame(from_array(array), schema, model_name, formats)


def resolve_types(column_types: ColumnTypes | None, names: Sequence[str]) -> dict[str, ColumnType]:
    """The user's choices, under the data's own column names."""
    require(
        column_types is None or isinstance(column_types, Mapping),
        'column_types must map columns to types, as in {"zip": "category"}.',
    )
    types: dict[str, Any] = {}
    for key, kind in (column_types or {}).items():
        require(
            kind in COLUMN_TYPES, f"Column {key!r} cannot be {kind!r}. The types are {listed(COLUMN_TYPES)}."
        )
        if isinstance(key, int | np.integer):
            require(
                0 <= key < len(names), f"column_types names column {key}, but X has {len(names)} columns."
            )
            types[names[int(key)]] = kind
        else:
            types[find_name(str(key), names)] = kind
    return types


def type_frame(
    frame: Frame, column_types: ColumnTypes | None, formats: Formats, time: str | None = None
) -> dict[str, tuple[Column, pl.Series]]:
    """Each column's description and values. Only a frame with names ever has a column ignored unasked."""
    types: dict[str, Wanted] = {**resolve_types(column_types, frame.names)}
    if time is not None:
        types.setdefault(find_name(time, frame.names), "time")
    cells, declared = {}, {}
    for position, name in enumerate(frame.names):
        try:
            with naming_column(name):
                cells[name], declared[name] = frame.noted_column(position)
            if types.get(name) in ("date", "time") and cells[name].dtype.is_numeric():
                cells[name] = _as_written(frame, position)  # 2012.10 is no 2012.1
        except CellTypeError as error:
            if types.get(name) != "ignored":
                if not frame.named or name in types:
                    raise
                warn(f"{error} It is ignored.")
            cells[name], types[name] = pl.Series(), "ignored"
    for name in (name for name, own in declared.items() if own.weighs_rows):
        types.setdefault(name, "ignored")
    typed = infer_columns(cells, types, formats, declared)
    for name, (column, values) in typed.items():
        if frame.named and types.get(name) in (None, "time") and (reason := reason_to_ignore(column, values)):
            _tell_of_ignoring(column, reason)
            typed[name] = Column(name, "ignored"), values
    return typed


def _tell_of_ignoring(column: Column, reason: str) -> None:
    name, keeping = column.name, typed_as(column.name, column.type)
    advice = "" if reason == EMPTY else f" If it is a feature, pass {keeping}."
    warn(f"Column {name!r} {reason}, so it is ignored.{advice}")


def _as_written(frame: Frame, position: int) -> pl.Series:
    """The text that `read_table` took for numbers, if it kept that and it names times. Else the numbers."""
    text = frame.as_in_file(position)
    if isinstance(text, pl.Series) and could_be_times(text.drop_nulls()):
        return as_series(text)
    return frame.column(position)


def _infer_frame(
    frame: Frame, column_types: ColumnTypes | None, formats: Formats, time: str | None = None
) -> Table:
    require_polars()
    check_matrix((frame.length, len(frame.names)), fitting=True)
    if frame.named:
        check_columns(len(frame.names))
    typed = type_frame(frame, column_types, formats, time)
    columns = tuple(column for column, _ in typed.values())
    schema = Schema("frame" if frame.named else "array", columns, labels=frame.labels)
    require(schema.used, f"No column is left to learn from: {listed(frame.names)} would all be ignored.")
    return assemble(schema, frame.length, [typed[column.name][1] for column in schema.used])


def _conform_frame(frame: Frame, schema: Schema, model_name: str, formats: Formats) -> Table:
    wanted = [column.name for column in schema.used]
    # A model of unnamed columns takes a frame by position, unless the frame has those very names.
    by_position = {"frame": False, "array": True, "strings": len(frame.names) == 1}[schema.kind]
    if frame.named and (not by_position or set(wanted) <= set(frame.names)):
        position_of = {name: position for position, name in enumerate(frame.names)}
        positions = [position_of[name] for name in match_names(wanted, frame.names)]
    else:
        check_width(len(frame.names), len(schema.columns), model_name)
        require(
            frame.labels == schema.labels or sorted(frame.labels) != sorted(schema.labels),
            "The columns are numbered in another order than in training. To match them by number, put them "
            "in the training order. To match them by position, pass X.to_numpy().",
        )
        positions = [at for at, column in enumerate(schema.columns) if column.type != "ignored"]
    return assemble(schema, frame.length, conform_columns(schema.used, frame, positions, formats))


def _conform_sparse(X: Any, schema: Schema, model_name: str) -> Table:
    if not is_sparse(X):
        X = as_array(X)
        require(X.dtype.kind in "fiub", "The model was fitted on a sparse matrix, so X must hold numbers.")
    check_matrix(X.shape, fitting=False)
    check_width(X.shape[1], schema.width, model_name)
    return Table(schema, X.shape[0], sparse=sparse_rows(X))


def assemble(schema: Schema, length: int, values: Sequence[Given]) -> Table:
    """A table from the typed values of each column that the schema uses."""
    columns: dict[str, Any] = {}
    for column, cells in zip(schema.used, values, strict=True):
        columns[column.name] = cells
        if column.type in ("number", "date"):
            columns[column.name] = number_columns(_as_numpy(cells)[:, None], [column.name])[0]
        elif column.type == "image":
            columns[column.name] = as_photos(column.name, cells)
    return Table.of(schema, length, columns)


def _as_numpy(numbers: Given) -> np.ndarray:
    if isinstance(numbers, list):
        return np.array(numbers, np.float64)
    return (numbers.cast(pl.Float64) if numbers.dtype in _NOT_IN_NUMPY else numbers).to_numpy()
