"""Several labels a row, given as tags: in real lists, in lists saved as text, or with a separator."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import as_text, tidy
from plainnet.datasets.written_lists import (
    LIST_START,
    Item,
    are_lists,
    bare_item,
    is_damaged_list,
    read_list,
    starts_as_quoted_list,
)
from plainnet.io.cells import GAPS
from plainnet.io.frames import CellTypeError, Frame, as_frame
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import listed, option

MAX_TAGS = 2_000
_MOST_CELLS = 500_000_000
_USUAL_SEPARATORS = (",", ";", "|")
_CONTAINERS = (list, tuple, set, frozenset, np.ndarray, pl.Series)

TagLists = Sequence[Sequence[Item] | None]  # None for a row whose tags are not known


@dataclass(frozen=True)
class Tags:
    names: tuple[str, ...]
    column: str = ""  # that held them, if it had a name
    separator: str = ""  # empty if they came as lists
    numbered: bool = False  # they came as whole numbers, and are predicted so

    @classmethod
    def among(cls, lists: TagLists, column: str = "", separator: str = "") -> "Tags":
        found = {tag for tags in lists for tag in tags or ()}
        numbered = all(isinstance(tag, int) for tag in found)
        names = sorted(set(map(str, found)), key=int if numbered else str)
        require(len(names) > 1, f"The target needs two tags or more, and has only {listed(names) or 'none'}.")
        require(
            len(names) <= MAX_TAGS and len(names) * len(lists) <= _MOST_CELLS,
            f"The target has {len(names):,} tags in {len(lists):,} rows, such as "
            f"{listed(names, 3)}. The limits "
            f"are {MAX_TAGS:,} tags and {_MOST_CELLS:,} rows × tags.",
        )
        return cls(tuple(names), column, separator, numbered)

    @property
    def values(self) -> list[Any]:
        """The tags in the type that they came in."""
        return [int(name) if self.numbered else name for name in self.names]

    def marks(self, lists: TagLists) -> np.ndarray:
        """(rows, tags) float32: 1 where the row has the tag, and NaN throughout a row that is None."""
        # Saving a list as text may have trimmed its tags, so each is also known without its padding.
        places = {tidy(name): at for at, name in enumerate(self.names)}
        places |= {name: at for at, name in enumerate(self.names)}
        marks, new = np.zeros((len(lists), len(self.names)), np.float32), set[str]()
        for row, tags in enumerate(lists):
            if tags is None:
                marks[row] = np.nan
            for tag in map(str, tags or ()):
                if tag in places:
                    marks[row, places[tag]] = 1
                else:
                    new.add(tag)
        if new:
            warn(f"The model has no tag {listed(sorted(new))}, so that is passed over.")
        return marks

    def lists(self, marks: np.ndarray) -> np.ndarray:
        """(rows,) object: the inverse of `marks`."""
        values = self.values
        return np.fromiter(([values[at] for at in np.flatnonzero(row)] for row in marks), object, len(marks))

    def cells(self, lists: TagLists) -> pl.Series:
        """Each list as text: joined by the separator or a comma, or as JSON if some tag has that in it."""
        separator = self.separator or ","
        if any(separator in name for name in self.names):
            return as_json_cells(lists)
        return pl.Series([separator.join(map(str, tags or ())) for tags in lists], dtype=pl.String)


def as_json_cells(lists: TagLists) -> pl.Series:
    """Each list as a JSON array, and null for None."""
    texts = [None if tags is None else json.dumps(tags, ensure_ascii=False, default=str) for tags in lists]
    return pl.Series(texts, dtype=pl.String)


def column_or_lists(frame: Frame, position: int) -> pl.Series:
    """As `Frame.column`, but a column of lists is given as a Polars List."""
    try:
        return frame.column(position)
    except CellTypeError:
        given = frame.given(position)
        if isinstance(given, pl.Series) and given.dtype in (pl.List, pl.Array):
            return given.alias("") if given.dtype == pl.List else given.alias("").arr.to_list()
        lists = _read_rows(list(given), "", ())
    numbered = all(isinstance(tag, int) for tags in lists for tag in tags or ())
    typed = lists if numbered else [tags and list(map(str, tags)) for tags in lists]
    return pl.Series(typed, dtype=pl.List(pl.Int64 if numbered else pl.String))


def find_tags(y: Any, separator: str | None = None) -> TagLists | None:
    """Each row's tags, if training's y holds tags. None if it holds classes, or a matrix."""
    require(separator != "", "The separator between tags cannot be empty.")
    if separator is None and not _may_hold_lists(y):
        return None
    if (rows := _rows_of(y)) is None:
        return None
    if _has_containers(rows):
        containers = [row for row in rows if isinstance(row, _CONTAINERS)]
        if separator is None and isinstance(y, list | tuple | np.ndarray) and _are_matrix(containers):
            return None
        lists = _read_rows(rows, separator or "", ())
        return None if are_marks(lists) else lists

    cells = {cell for row in {row for row in rows if isinstance(row, str)} if (cell := tidy(row))}
    if are_lists({cell for cell in cells if cell.lower() not in GAPS}):
        literal = set[str]()
    elif separator is None:
        return None
    else:  # among cells that are no lists, words in brackets are a tag, brackets and all
        in_brackets = {cell for cell in cells if read_list(cell) and not starts_as_quoted_list(cell)}
        literal = set() if in_brackets == cells else {cell for cell in in_brackets if separator not in cell}
    lists = _read_rows(rows, separator or "", literal)
    return None if separator is None and are_marks(lists) else lists


def read_tags(y: Any, tags: Tags) -> TagLists | None:
    """Each row's tags, for a model of `tags`, in any form that y has. None if it is their matrix of marks."""
    if (rows := _rows_of(y)) is None:
        return None
    of_lists = isinstance(y, pl.Series) and y.dtype == pl.List
    lists = _read_rows(rows, tags.separator, set(tags.names), of_lists)
    is_matrix = are_marks(lists) and len(next(filter(None, lists))) == len(tags.names)
    return None if is_matrix and tags.names != ("0", "1") else lists


def are_marks(lists: TagLists) -> bool:
    """Whether these lists are the rows of a matrix of 0 and 1."""
    known = [row for row in lists if row is not None]
    widths = set(map(len, known))
    return len(widths) == 1 and min(widths) > 1 and all(item in (0, 1) for row in known for item in row)


def _may_hold_lists(y: Any) -> bool:
    """A quick look, which spares a long column of numbers or classes a closer one."""
    if isinstance(y, np.ndarray) and y.dtype.kind == "U":
        return any((np.strings.find(y, bracket) >= 0).any() for bracket in "[{(")
    if not isinstance(y, pl.Series):
        return getattr(getattr(y, "dtype", None), "kind", "O") not in "biuf"
    if y.dtype in (pl.String, pl.Categorical, pl.Enum):
        return as_text(y).str.contains(LIST_START).any()
    return y.dtype in (pl.List, pl.Array, pl.Object)


def _rows_of(y: Any) -> Sequence[Any] | None:
    """y's cells as Python objects. None if it is no single column."""
    if isinstance(y, list | tuple):
        return y
    if isinstance(y, pl.Series):
        return y.to_list()
    if hasattr(y, "columns") and (frame := as_frame(y)) is not None:
        return column_or_lists(frame, 0).to_list() if len(frame.names) == 1 else None
    if hasattr(y, "to_pylist"):  # Arrow
        return list(y.to_pylist())
    return list(y.tolist()) if getattr(y, "ndim", 0) == 1 and hasattr(y, "tolist") else None


def _has_containers(rows: Sequence[Any]) -> bool:
    return any(issubclass(kind, _CONTAINERS) for kind in set(map(type, rows)))


def _are_matrix(rows: Sequence[Any]) -> bool:
    """Whether Python's nested lists are a column of classes, or several columns of numbers."""
    if any(isinstance(row, set | frozenset) for row in rows) or len(set(map(len, rows))) > 1:
        return False
    return len(rows[0]) == 1 or not any(isinstance(item, str) for row in rows for item in row)


def _read_rows(
    rows: Sequence[Any], separator: str, known: Collection[str], of_lists: bool = False
) -> TagLists:
    """Among real lists, a gap is a row whose tags are not known. Among text, it is a row with no tags.

    `of_lists` says that the rows are of a column of lists, which may hold only gaps.
    """
    of_lists = of_lists or _has_containers(rows)
    by_text: dict[str, list[Item]] = {}
    lists: list[list[Item] | None] = []
    for cell in rows:
        if isinstance(cell, _CONTAINERS):
            lists.append([_as_tag(item) for item in cell if not _is_gap(item)])
        elif _is_gap(cell):
            lists.append(None if of_lists else [])
        else:
            text = str(_as_tag(cell))
            if text not in by_text:
                _check_cell(text.strip(), separator, known)
                by_text[text] = split_tags(text, separator, known)
            lists.append(by_text[text])
    return lists


def _check_cell(cell: str, separator: str, known: Collection[str]) -> None:
    """Refuse a cell that would otherwise become one wrong tag."""
    if cell in known:
        return
    if is_damaged_list(cell) and (not separator or starts_as_quoted_list(cell)):
        raise InputError(f"The list of tags {listed([cell])} is damaged. Match its quotes and brackets.")
    if not separator and len(split_tags(cell, "", known)) == 1 and read_list(cell) is None:
        require(
            sum(word in known for word in re.split(r"\W+", cell)) < 2,
            f"{listed([cell])} holds several tags. Name what parts them with {option('tag_separator')}.",
        )


def _is_gap(value: Any) -> bool:
    is_nan = isinstance(value, float | np.floating) and value != value
    return value is None or is_nan or type(value).__name__ == "NAType"


def _as_tag(value: Any) -> Item:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral | np.bool_) or (isinstance(value, float | np.floating) and value % 1 == 0):
        return int(value)
    raise CellTypeError(f"A tag must be a string or a whole number, not {listed([value])}.")


def split_tags(text: str, separator: str, known: Collection[str] = ()) -> list[Item]:
    """The tags in one cell. `known` tags are taken whole, and show what a strange separator is."""
    cell = tidy(text) or ""
    if cell in known:
        return [cell]
    if (items := read_list(cell)) is not None:
        has_quotes = "'" in cell or '"' in cell
        if has_quotes or len(items) != 1 or not separator or separator not in str(items[0]):
            return items
        cell = str(items[0])  # as in [a;b]
    elif not separator and cell.lower() in GAPS:
        return []
    parts = _split(cell, separator) if separator else [cell]
    tags = [tag for part in parts for tag in _known_tags_in(part, known)]
    return list(tags) if separator else list(map(bare_item, tags))


def _split(cell: str, separator: str) -> list[str]:
    return [tag for part in cell.split(separator) if (tag := part.strip())]


def _known_tags_in(part: str, known: Collection[str]) -> list[str]:
    """A tag that is not known may be several known ones, with another separator than training had."""
    if part not in known:
        for separator in _USUAL_SEPARATORS:
            if any(tag in known for tag in _split(part, separator)):
                return _split(part, separator)
    return [part]
