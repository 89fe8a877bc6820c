"""Several labels a row, given as a list of tags: in Python's lists, or in one cell with a separator."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import as_text, tidy_cells
from plainnet.support.errors import require, warn
from plainnet.support.wording import listed

MAX_TAGS = 2_000
_MOST_CELLS = 500_000_000

TagLists = Sequence[Collection[str] | None]  # None for a row whose tags are not known


@dataclass(frozen=True)
class Tags:
    names: tuple[str, ...]
    column: str = ""  # that held them, if it had a name
    separator: str = ""  # empty if they came as lists

    @classmethod
    def among(cls, lists: TagLists, column: str = "", separator: str = "") -> "Tags":
        names = sorted({tag for tags in lists for tag in tags or ()})
        require(len(names) > 1, f"The target needs two tags or more, and has only {listed(names) or 'none'}.")
        require(
            len(names) <= MAX_TAGS and len(names) * len(lists) <= _MOST_CELLS,
            f"The target has {len(names):,} tags in {len(lists):,} rows, such as "
            f"{listed(names, 3)}. The limits "
            f"are {MAX_TAGS:,} tags and {_MOST_CELLS:,} rows × tags.",
        )
        return cls(tuple(names), column, separator)

    def marks(self, lists: TagLists) -> np.ndarray:
        """(rows, tags) float32: 1 where the row has the tag, and NaN throughout a row that is None."""
        places, new = {name: at for at, name in enumerate(self.names)}, set[str]()
        marks = np.zeros((len(lists), len(places)), np.float32)
        for row, tags in enumerate(lists):
            if tags is None:
                marks[row] = np.nan
            for tag in tags or ():
                if tag in places:
                    marks[row, places[tag]] = 1
                else:
                    new.add(tag)
        if new:
            warn(f"The model has no tag {listed(sorted(new))}, so that is passed over.")
        return marks

    def lists(self, marks: np.ndarray) -> np.ndarray:
        """(rows,) object: the inverse of `marks`."""
        found = ([self.names[at] for at in np.flatnonzero(row)] for row in marks)
        return np.fromiter(found, object, len(marks))


def split_tags(cells: pl.Series, separator: str) -> list[list[str]]:
    """An empty cell is a row with no tags."""
    require(separator, "The separator between tags cannot be empty.")
    parts = tidy_cells(as_text(cells)).fill_null("").str.split(separator).to_list()
    return [[tag for part in row if (tag := part.strip())] for row in parts]


def as_tag_lists(y: Any, expected: bool = False) -> TagLists | None:
    """y as lists of tags, if that is what it holds. A plain list of one-item lists is a column of classes."""
    if isinstance(y, pl.Series):
        y, expected = y.to_list() if y.dtype == pl.List else [], True
    elif hasattr(y, "iloc") and y.ndim == 1:
        y, expected = y.to_numpy(), True
    if not (isinstance(y, list | tuple) or (isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype == object)):
        return None
    rows: list[Any] = []
    for row in y:
        if isinstance(row, list | tuple | set | frozenset | np.ndarray) and _all_strings(row):
            rows.append(list(row))
            expected = expected or len(row) != 1 or isinstance(row, set | frozenset)
        elif row is None or (isinstance(row, float) and row != row):
            rows.append(None)
        else:
            return None
    return rows if expected and any(row is not None for row in rows) else None


def _all_strings(values: Iterable[Any]) -> bool:
    return all(isinstance(value, str) for value in values)
