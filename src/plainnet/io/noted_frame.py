"""A Polars frame that remembers how its file's cells were written, so that a model can learn that too."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any

import polars as pl

from plainnet.io.notation import DecimalMark, Notation


@dataclass(frozen=True, eq=False)
class Original:
    """A column's text in its file, beside the values that `read_table` made of it."""

    cells: pl.Series
    values: pl.Series
    decimal: DecimalMark | None = None  # that the file showed, or was said to have

    def cells_for(self, values: pl.Series | list[Any]) -> pl.Series | list[Any]:
        """The text of these values, which are some of the column's in any order. A list takes no Polars."""
        if isinstance(values, list):
            own, cells = self.values.to_list(), self.cells.to_list()
            cell_of = dict(zip(reversed(own), reversed(cells), strict=True)) | {None: None}
            return cells if values == own else [cell_of.get(value, value) for value in values]
        if values.equals(self.values):
            return self.cells
        firsts = self.values.arg_unique()
        known = pl.DataFrame({"value": self.values.gather(firsts), "cell": self.cells.gather(firsts)})
        known = known.drop_nulls("value")
        return values.alias("").replace_strict(known["value"], known["cell"], default=values.cast(pl.String))


@dataclass(frozen=True)
class Note:
    notation: Notation
    original: Original | None = None  # where the values leave out something of the text


def with_notes(table: pl.DataFrame, notes: Mapping[str, Note]) -> pl.DataFrame:
    """The same table, with the notes on those columns that it has. With none, it stays a plain frame."""
    own = {name: notes[name] for name in table.columns if name in notes}
    if not own:
        return table
    noted = NotedFrame(table)
    noted.notes = own
    return noted


def _choosing(method: Callable[..., Any]) -> Any:
    """For a method that only chooses rows or columns, or adds columns."""

    @wraps(method)
    def keeping_notes(self: "NotedFrame", *arguments: Any, **options: Any) -> Any:
        result = method(self, *arguments, **options)
        return with_notes(result, self.notes) if isinstance(result, pl.DataFrame) else result

    return keeping_notes


def _computing(method: Callable[..., pl.DataFrame]) -> Any:
    """For a method that may give a column other values, of which its note would not be true."""

    @wraps(method)
    def keeping_notes(self: "NotedFrame", *arguments: Any, **options: Any) -> pl.DataFrame:
        result = method(self, *arguments, **options)
        shared = set(self.notes) & set(self.columns) & set(result.columns)
        kept = [name for name in shared if _at_most_filled(self.get_column(name), result.get_column(name))]
        return with_notes(result, {name: self.notes[name] for name in kept})

    return keeping_notes


def _at_most_filled(before: pl.Series, after: pl.Series) -> bool:
    if (len(before), before.dtype) != (len(after), after.dtype):
        return False
    return after.filter(before.is_not_null()).equals(before.drop_nulls())


class NotedFrame(pl.DataFrame):
    """What `read_table` gives. Polars has no place for notes on a numeric column, so they are kept beside it.

    Any method that is not named here gives a plain frame, whose numbers are then taken as they stand.
    """

    notes: Mapping[str, Note] = {}

    __getitem__ = _choosing(pl.DataFrame.__getitem__)
    clone = _choosing(pl.DataFrame.clone)
    drop = _choosing(pl.DataFrame.drop)
    drop_nulls = _choosing(pl.DataFrame.drop_nulls)
    filter = _choosing(pl.DataFrame.filter)
    gather = _choosing(pl.DataFrame.gather)
    head = _choosing(pl.DataFrame.head)
    join = _choosing(pl.DataFrame.join)
    remove = _choosing(pl.DataFrame.remove)
    reverse = _choosing(pl.DataFrame.reverse)
    sample = _choosing(pl.DataFrame.sample)
    slice = _choosing(pl.DataFrame.slice)
    sort = _choosing(pl.DataFrame.sort)
    tail = _choosing(pl.DataFrame.tail)
    unique = _choosing(pl.DataFrame.unique)
    with_row_index = _choosing(pl.DataFrame.with_row_index)
    fill_nan = _computing(pl.DataFrame.fill_nan)
    fill_null = _computing(pl.DataFrame.fill_null)
    select = _computing(pl.DataFrame.select)
    with_columns = _computing(pl.DataFrame.with_columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return with_notes, (pl.DataFrame(self), self.notes)
