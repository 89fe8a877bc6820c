"""A Polars frame that remembers how its file's cells were written, so that a model can learn that too."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import polars as pl

from plainnet.io.notation import Notation


def with_notations(table: pl.DataFrame, notations: Mapping[str, Notation]) -> pl.DataFrame:
    """The same table, with the notations of those columns that it has. With none, it stays a plain frame."""
    own = {name: notations[name] for name in table.columns if name in notations}
    if not own:
        return table
    noted = NotedFrame(table)
    noted.notations = own
    return noted


def _choosing(method: Callable[..., Any]) -> Any:
    """For a method that only chooses rows or columns."""

    @wraps(method)
    def keeping_notations(self: "NotedFrame", *arguments: Any, **options: Any) -> Any:
        result = method(self, *arguments, **options)
        return with_notations(result, self.notations) if isinstance(result, pl.DataFrame) else result

    return keeping_notations


def _computing(method: Callable[..., pl.DataFrame]) -> Any:
    """For a method that may give a column other values, of which its notation would not be true."""

    @wraps(method)
    def keeping_notations(self: "NotedFrame", *arguments: Any, **options: Any) -> pl.DataFrame:
        result = method(self, *arguments, **options)
        shared = set(self.notations) & set(self.columns) & set(result.columns)
        unchanged = [name for name in shared if result.get_column(name).equals(self.get_column(name))]
        return with_notations(result, {name: self.notations[name] for name in unchanged})

    return keeping_notations


class NotedFrame(pl.DataFrame):
    """What `read_table` gives. Polars has no place for notes on a numeric column, so they are kept beside it.

    Any method that is not named here gives a plain frame, whose numbers are then taken as they stand.
    """

    notations: Mapping[str, Notation] = {}

    __getitem__ = _choosing(pl.DataFrame.__getitem__)
    clone = _choosing(pl.DataFrame.clone)
    drop = _choosing(pl.DataFrame.drop)
    drop_nulls = _choosing(pl.DataFrame.drop_nulls)
    filter = _choosing(pl.DataFrame.filter)
    gather = _choosing(pl.DataFrame.gather)
    head = _choosing(pl.DataFrame.head)
    remove = _choosing(pl.DataFrame.remove)
    reverse = _choosing(pl.DataFrame.reverse)
    sample = _choosing(pl.DataFrame.sample)
    slice = _choosing(pl.DataFrame.slice)
    sort = _choosing(pl.DataFrame.sort)
    tail = _choosing(pl.DataFrame.tail)
    unique = _choosing(pl.DataFrame.unique)
    select = _computing(pl.DataFrame.select)
    with_columns = _computing(pl.DataFrame.with_columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return with_notations, (pl.DataFrame(self), self.notations)
