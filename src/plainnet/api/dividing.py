"""Reading `by` and `groups` for scored rows. Either may name a column that no model uses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.conventions import Formats
from plainnet.columns.inference import Wanted, infer_column
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.files import load_cells
from plainnet.datasets.keys import SplitKeys
from plainnet.datasets.reading import Cells, chunk_cells
from plainnet.datasets.scanned import scanned_rows
from plainnet.evaluation.segments import Divider, Segment
from plainnet.io.frames import Frame, as_frame, from_array, from_vector
from plainnet.io.names import find_name
from plainnet.io.notation import PLAIN, Notation
from plainnet.io.options import ReadOptions, SplitBy
from plainnet.io.sources import is_image_source
from plainnet.support.errors import InputError, require
from plainnet.support.wording import either, listed, option


@dataclass(frozen=True)
class Source:
    """Where some scored rows came from, which is read again only for a column that their table lacks."""

    data: Dataset  # the rows, in memory
    read: Callable[[], tuple[Cells, np.ndarray]]  # gives cells, and the place of each row among them
    given: Any = None  # X, if it is in memory

    @classmethod
    def in_python(cls, data: Dataset, X: Any) -> "Source":
        """`data` was read from X."""
        if data.stream:
            return cls(data.sample, lambda: _sampled_cells(data))
        return cls(data, lambda: (Cells(_as_columns(X), Formats(), ""), data.row_ids), X)

    @classmethod
    def in_file(cls, data: Dataset, path: Path, reading: ReadOptions) -> "Source":
        def read() -> tuple[Cells, np.ndarray]:
            require(not is_image_source(path), "Images have no columns by which to divide or group them.")
            return _sampled_cells(data) if data.stream else (load_cells(path, reading), data.row_ids)

        return cls(data.sample, read)

    @cached_property
    def _cells(self) -> tuple[Cells, np.ndarray]:
        return self.read()

    @property
    def _length(self) -> float:
        """Of X, whose rows with no target were not scored. A stream's rows can only be named."""
        return np.inf if self.given is None else _row_count(self.given)

    def segments(self, by: Any) -> list[Segment] | None:
        """`by` is as `evaluate` takes it. With none, the result is None."""
        if by is None:
            return None
        if isinstance(by, Mapping):
            return [segment for name, cuts in by.items() for segment in self._divided(str(name), cuts)]
        if isinstance(by, str):
            return self.named_segments([by])
        if isinstance(by, list | tuple) and len(by) < self._length:
            return self.named_segments(list(map(str, by)))
        return self._given_values(by).segments()

    def named_segments(self, names: Sequence[str]) -> list[Segment] | None:
        """A name may end in cut points, as `age=30,60` does. With no names, the result is None."""
        columns = [self._with_cuts(name) for name in dict.fromkeys(names)]
        return [segment for column in columns for segment in self._divided(*column)] if names else None

    def groups(self, name: str) -> np.ndarray:
        """(rows,): a number for each row's group."""
        name, cells, formats, _ = self._column(name)
        return SplitKeys(SplitBy("group", name), infer_column(name, cells, "category", formats)[1]).ranks()

    def _with_cuts(self, text: str) -> tuple[str, list[Any] | None]:
        """A name and its cut points, from `age=30,60`. A column may also have such a name itself."""
        name, mark, cuts = text.rpartition("=")
        if not mark or text in self.data.table.schema.places or text in self._cells[0].frame.names:
            return text, None
        return name, [_number_or_text(cut.strip()) for cut in cuts.split(",")]

    def _divided(self, name: str, cuts: Any) -> list[Segment]:
        points, wanted = (None, None) if cuts is None else _cut_points(name, cuts)
        kind = self.data.table.schema.places.get(name, [None])[0]
        if kind in ("number", "date", "category") and wanted in (None, kind):
            return Divider.in_table(self.data.table, name).segments(points)
        name, cells, formats, declared = self._column(name)
        return _divider(name, cells, wanted, formats, declared).segments(points)

    def _column(self, name: str) -> tuple[str, pl.Series, Formats, Notation]:
        cells, rows = self._cells
        name = find_name(name, cells.frame.names)
        values, declared = cells.frame.noted_column(cells.frame.names.index(name))
        return name, values.gather(rows), cells.formats, declared

    def _given_values(self, by: Any) -> Divider:
        values = np.asarray(by, object if isinstance(by, list | tuple) else None)
        require(
            values.ndim == 1 and len(values) == self._length,
            "by is a column's name, a list of names, a dict of cut points, or a value for each row of X.",
        )
        name = getattr(by, "name", None) or "by"
        return _divider(str(name), from_vector(values).gather(self.data.row_ids), None, Formats(), PLAIN)


def _divider(
    name: str, cells: pl.Series, wanted: Wanted | None, formats: Formats, declared: Notation
) -> Divider:
    if cells.dtype == pl.Boolean and wanted is None:
        wanted = "category"
    column, values = infer_column(name, cells, wanted, formats, declared)
    if column.type in ("number", "date"):
        return Divider(name, values.cast(pl.Float64).to_numpy(), column.type == "date")
    if column.type != "category":
        values = infer_column(name, cells, "category", formats, declared)[1]
    return Divider(name, values.cast(pl.String))


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _cut_points(name: str, cuts: Any) -> tuple[list[float], Wanted]:
    """As numbers or Unix seconds, and which of the two they are."""
    cuts = [cuts] if isinstance(cuts, Real | str | date) else list(cuts)
    if cuts and all(isinstance(cut, Real) and np.isfinite(float(cut)) for cut in cuts):
        return [float(cut) for cut in cuts], "number"
    try:
        moments = np.array([str(cut) for cut in cuts if not isinstance(cut, Real)], "datetime64[s]")
    except ValueError:
        moments = np.array([], "datetime64[s]")
    example = either(f'by={{"{name}": [30, 60]}}', option("by", f"{name}=30,60"))
    require(
        cuts and len(moments) == len(cuts) and not np.isnat(moments).any(),
        f"The cut points of {name!r} must be numbers, as in {example}, or dates such as 2024-07-01, "
        f"and not {listed(cuts) or 'none'}.",
    )
    return moments.astype(np.float64).tolist(), "date"


def _row_count(X: Any) -> int:
    if frame := as_frame(X):
        return frame.length
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _as_columns(X: Any) -> Frame:
    """An array's columns are x0, x1 and so on."""
    frame = from_array(X) if isinstance(X, np.ndarray) and X.ndim == 2 else as_frame(X)
    if frame is None:
        raise InputError(f"X has no columns to name, so give {option('by')} and groups a value for each row.")
    return frame


def _sampled_cells(data: Dataset) -> tuple[Cells, np.ndarray]:
    """The cells of a stream's sample, from one more pass over its file."""
    source = scanned_rows(data).source
    wanted, places = np.unique(data.sample.row_ids, return_inverse=True)

    def sampled(chunk: pl.DataFrame, first_row: int) -> pl.DataFrame:
        start, stop = np.searchsorted(wanted, [first_row, first_row + chunk.height])
        return chunk[wanted[start:stop] - first_row]

    rows = pl.concat(source.scan.share(sampled), how="diagonal_relaxed")
    return chunk_cells(source.scan.stream, rows).within(source.file), places
