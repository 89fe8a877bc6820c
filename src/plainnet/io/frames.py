"""Any frame, list of dicts or array of objects as named Polars columns."""

import io
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from plainnet.io.images import is_image_file
from plainnet.io.names import distinct_names, plain, usable_names
from plainnet.io.notation import HOURS, PLAIN, Notation
from plainnet.io.noted_frame import NotedFrame, Original
from plainnet.io.periods import period_starts
from plainnet.support.errors import InputError, require

# Times converted to UTC from a zone that Polars may not know. It sets them apart from times with no zone.
CONVERTED_ZONE = "Etc/UTC"

_ANY_OFFSET = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"


class CellTypeError(InputError, TypeError):
    """A cell holds something that is no single value, such as a list."""


# A column as its source holds it: a series, or Python objects of any kinds.
Given = pl.Series | list[Any]


@dataclass(frozen=True)
class Frame:
    """Columns that are converted only when asked for, so an unused one costs nothing and cannot fail."""

    names: list[str]
    length: int
    given: Callable[[int], Given]  # by position
    named: bool = True  # False if the names are only positions
    labels: tuple[int, ...] = ()  # pandas' whole-number labels, which as in scikit-learn are no names
    notations: Mapping[str, Notation] = field(default_factory=dict)  # what the source declares, by name
    originals: Mapping[str, Original] = field(default_factory=dict)  # the text that `read_table` typed

    def column(self, position: int) -> pl.Series:
        """Its cells as numbers, booleans, dates, strings, declared categories or images."""
        return as_series(self.given(position))

    def noted_column(self, position: int) -> tuple[pl.Series, Notation]:
        """As `column`, with what its source declares of it. Times and durations have a clock's unit."""
        cells = self.given(position)
        if isinstance(cells, list):
            first = next((cell for cell in cells if plain_value(cell) is not None), None)
            are_times = isinstance(first, time | timedelta)
        else:
            are_times = cells.dtype in (pl.Time, pl.Duration)
        default = Notation(unit=HOURS) if are_times else PLAIN
        if isinstance(cells, pl.Series) and isinstance(cells.dtype, pl.Enum):
            default = Notation(level_order=tuple(cells.dtype.categories))
        return as_series(cells), self.notations.get(self.names[position], default)

    def as_in_file(self, position: int) -> Given | None:
        """The column's text in its file, if `read_table` has typed it and kept that."""
        original = self.originals.get(self.names[position])
        return None if original is None else original.cells_for(self.given(position))

    def without(self, names: Collection[str]) -> "Frame":
        kept = [position for position, name in enumerate(self.names) if name not in names]
        return Frame(
            [self.names[position] for position in kept],
            self.length,
            lambda position: self.given(kept[position]),
            notations=self.notations,
            originals=self.originals,
        )


def with_notes_of(X: Any, frame: Frame) -> Frame:
    """The frame with what X remembers of its file, if X is from `read_table`."""
    if not isinstance(X, NotedFrame):
        return frame
    return replace(
        frame,
        notations={name: note.notation for name, note in X.notes.items()},
        originals={name: note.original for name, note in X.notes.items() if note.original},
    )


@contextmanager
def naming_column(name: str) -> Iterator[None]:
    try:
        yield
    except CellTypeError as error:
        raise CellTypeError(f"Column {name!r} cannot be used: {error}.") from error


def as_series(cells: Given) -> pl.Series:
    return from_values(cells) if isinstance(cells, list) else simplified(cells)


def as_frame(X: Any) -> Frame | None:
    """None if X is not a frame, a dict or a list of dicts."""
    if isinstance(X, Frame):
        return X
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    if isinstance(X, pl.DataFrame):
        return with_notes_of(X, Frame(X.columns, X.height, X.to_series))
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(X, pandas.DataFrame):
        return _from_pandas(X)
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return from_records(X)
    if hasattr(X, "columns"):
        import narwhals

        frame = narwhals.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, narwhals.DataFrame) or hasattr(X, "__arrow_c_stream__"):
            with allowing_any_offset():
                table = frame.to_polars() if isinstance(frame, narwhals.DataFrame) else pl.DataFrame(X)
                return as_frame(with_known_zones(table))
    return None


def from_table(table: pl.DataFrame) -> Frame:
    """A file's table, whose names may be blank, padded or repeated."""
    return Frame(usable_names(table.columns), table.height, table.to_series)


def from_records(records: Sequence[Mapping[Any, Any]]) -> Frame:
    require(all(isinstance(row, Mapping) for row in records), "If one row of X is a dict, all must be.")
    spellings = _alike_keys(records)
    names = distinct_names([str(keys[0]) for keys in spellings])

    def cells(position: int) -> list[Any]:
        key, *others = spellings[position]
        if not others:
            return [row.get(key) for row in records]
        return [next((row[own] for own in (key, *others) if own in row), None) for row in records]

    return Frame(names, len(records), cells)


def _alike_keys(records: Sequence[Mapping[Any, Any]]) -> list[list[Any]]:
    """The keys of each column. One row's "Age" and another's "age" are one column, unless a row has both."""
    alike: dict[str, list[Any]] = {}
    for key in dict.fromkeys(key for row in records for key in row):
        alike.setdefault(plain(str(key)), []).append(key)
    spellings = []
    for keys in alike.values():
        are_apart = len(keys) > 1 and any(sum(key in row for key in keys) > 1 for row in records)
        spellings += [[key] for key in keys] if are_apart else [keys]
    return spellings


def from_array(array: np.ndarray) -> Frame:
    return Frame(
        position_names(array.shape[1]), len(array), lambda at: given_vector(array[:, at]), named=False
    )


def position_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def from_vector(vector: np.ndarray) -> pl.Series:
    return as_series(given_vector(vector))


def given_vector(vector: np.ndarray) -> Given:
    require(vector.dtype.kind != "c", "Complex data not supported.")
    if vector.dtype.kind == "M":
        return pl.Series(vector.astype("datetime64[us]"))
    if vector.dtype.kind == "m":
        return pl.Series(vector.astype("timedelta64[us]"))
    if vector.dtype.kind == "f" and vector.dtype not in (np.float32, np.float64):
        return pl.Series(vector.astype(np.float64))
    if vector.dtype.kind in "fiub":
        return pl.Series(vector.astype(vector.dtype.newbyteorder("="), copy=False))
    return vector.tolist()


def from_values(values: list[Any]) -> pl.Series:
    """Python objects as a column of their one kind or, if they are of several, as text."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= {str} and kinds != {float}:
        values = [value if type(value) is str else plain_value(value) for value in values]
        kinds = set(map(type, values)) - {type(None)}
    if not kinds <= {str, int, float, bool, date}:  # images, among which a string is a path
        return pl.Series(values, dtype=pl.Object)
    if kinds == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if kinds == {int} and all(value is None or abs(value) < 2**63 for value in values):
        return pl.Series(values, dtype=pl.Int64)
    if float in kinds and kinds <= {int, float}:
        with suppress(OverflowError):
            return pl.Series(np.array(values, dtype=np.float64))
    if kinds == {date}:
        return pl.Series(values, dtype=pl.Date)
    if not kinds <= {str}:
        values = [value if value is None or type(value) is str else _written(value) for value in values]
    try:
        return pl.Series(values, dtype=pl.String)
    except UnicodeEncodeError as error:
        raise InputError(f"A cell is not valid Unicode: {error}.") from error


def simplified(cells: pl.Series) -> pl.Series:
    """A column as numbers, booleans, dates, strings or declared categories."""
    cells, dtype = cells.alias(""), cells.dtype  # Polars would take a name such as ^a$ or * for a pattern
    if isinstance(dtype, pl.BaseExtension):
        cells = cells.ext.storage()
        if dtype.ext_name() != "pandas.period":
            return simplified(cells)
        if (starts := period_starts(cells, dtype.ext_metadata() or "")) is None:
            raise CellTypeError(f"it holds periods of an unknown length, {dtype.ext_metadata()}")
        return starts
    if dtype == pl.Object or dtype == pl.Binary:
        return from_values(cells.to_list())
    if dtype.is_nested():
        raise CellTypeError("it holds lists or records, where each cell must be a single value")
    if dtype == pl.Null:
        return cells.cast(pl.String)
    if dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if dtype == pl.Time:
        return cells.cast(pl.Int64) / 1e9
    if dtype.is_decimal() or (dtype.is_float() and dtype != pl.Float32):
        return cells.cast(pl.Float64)
    return cells


@contextmanager
def allowing_any_offset() -> Iterator[None]:
    """Polars panics at an offset such as +05:30 unless the environment tells it not to."""
    ours = _ANY_OFFSET not in os.environ
    os.environ.setdefault(_ANY_OFFSET, "1")
    try:
        yield
    finally:
        if ours:
            os.environ.pop(_ANY_OFFSET, None)


def with_known_zones(table: pl.DataFrame) -> pl.DataFrame:
    for at, (name, dtype) in enumerate(table.schema.items()):
        if isinstance(dtype, pl.Datetime) and ":" in (dtype.time_zone or ""):
            cells = table.to_series(at).alias("").dt.convert_time_zone(CONVERTED_ZONE)
            table = table.clone().replace_column(at, cells.alias(name))
    return table


def plain_value(value: Any) -> Any:
    """Any Python value as None, text, a number, a boolean, a date or an image. A time is its seconds."""
    if value is None or type(value) in (int, bool, date):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain_value(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, np.float32):
        value = float(str(value))
    if isinstance(value, np.bool_ | np.integer):
        return value.item()
    if isinstance(value, Real | Decimal):
        return None if value != value else float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, io.BytesIO):
        value = value.getvalue()
    if isinstance(value, bytes | bytearray | memoryview):
        return contents if is_image_file(contents := bytes(value)) else contents.decode(errors="replace")
    require(not isinstance(value, complex), "Complex data not supported.")
    if isinstance(value, Mapping | list | tuple | set | np.ndarray):
        # scikit-learn's estimator checks look for this wording.
        raise CellTypeError(f"each argument must be a string or a number, not {type(value).__name__!r}")
    return value if is_image(value) else str(value)


def is_image(value: object) -> bool:
    """Whether it is a PIL image, a `Photo` or an image file's bytes. This imports no module of theirs."""
    if isinstance(value, bytes):
        return is_image_file(value)
    homes = {"PIL.Image": "Image", "plainnet.io.images.files": "Photo"}
    return isinstance(value, tuple(getattr(sys.modules.get(home), name, ()) for home, name in homes.items()))


def _written(value: object) -> str:
    text = str(value)
    # A fourth decimal keeps the float 1.234 from being read as 1234 in a column with decimal commas.
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text


def _from_mapping(mapping: Mapping[Any, Any]) -> Frame:
    """One row or, if every value is a sequence, whole columns."""
    columns = list(mapping.values())
    if not columns or not all(
        hasattr(c, "__len__") and not isinstance(c, str | bytes | Mapping) for c in columns
    ):
        return from_records([mapping])
    require(len({len(column) for column in columns}) == 1, "The columns of X differ in length.")
    names = distinct_names([str(key) for key in mapping])
    return Frame(names, len(columns[0]), lambda position: list(columns[position]))


def _from_pandas(frame: Any) -> Frame:
    labels = frame.columns.tolist()
    named = not all(isinstance(label, int) for label in labels)
    names = distinct_names([str(label) for label in labels]) if named else position_names(len(labels))
    unique = frame.columns.is_unique

    def column(position: int) -> Given:
        return _from_pandas_column(frame[labels[position]] if unique else frame.iloc[:, position])

    zones = zip(names, (getattr(dtype, "tz", None) for dtype in frame.dtypes.tolist()), strict=True)
    notations = {name: Notation(zoned=True, zone=str(zone)) for name, zone in zones if zone is not None}
    return Frame(names, len(frame), column, named, () if named else tuple(labels), notations)


def _from_pandas_column(column: Any) -> Given:
    """PyArrow is used only for columns that pandas already keeps in it."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return given_vector(column.to_numpy())
    if dtype.name == "category":
        levels = as_series(_from_pandas_column(dtype.categories.to_series()))
        levels = (levels.fill_nan(None) if levels.dtype.is_float() else levels).cast(pl.String)
        codes = pl.Series(column.array.codes).cast(pl.Int64)
        kind = pl.Enum(levels.drop_nulls().unique(maintain_order=True)) if dtype.ordered else pl.Categorical
        return levels.extend_constant(None, 1).cast(kind).gather(codes)  # a gap is -1, the last
    if getattr(dtype, "storage", None) == "pyarrow":
        with allowing_any_offset():
            return with_known_zones(pl.Series(column.array.__arrow_array__()).to_frame())[:, 0]
    if getattr(dtype, "tz", None) is not None:
        return from_vector(column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone(CONVERTED_ZONE)
    if dtype.name.startswith("period"):
        return from_vector(column.dt.to_timestamp().to_numpy())
    if dtype.kind == "f":
        return from_vector(column.to_numpy(dtype=np.float64, na_value=np.nan))
    return column.tolist()
