"""Categories and free text: one spelling for each value, however it arrives."""

import re
import unicodedata
from collections.abc import Callable

import polars as pl

from plainnet.columns.schema import WIDEST_CODE, Column
from plainnet.io.cells import CATEGORY_GAPS, PADDING, null_where, trimmed
from plainnet.io.frames import CONVERTED_ZONE

_WHOLE = re.compile(r"(-?[0-9]+)(?:[.,]0{1,2})?")
_TRUTH = {spelling: word for word in ("true", "false") for spelling in (word, word.title(), word.upper())}
_LOOSE_TRUTH = {"1": "true", "0": "false", "yes": "true", "no": "false", "true": "true", "false": "false"}
# Every cell that `tidy` or `level` could change: others are never looked at one by one.
_MAY_CHANGE = r"^[^!-~]|[^!-~]$|[^ -~]|^-?[0-9]+[.,]0+$|^0[0-9]|(?i:^(true|false)$)"
_UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{4}"


def tidy(cell: str) -> str | None:
    """A cell without its padding, in composed Unicode; None for a gap."""
    cell = cell.strip(PADDING)
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    return None if cell in CATEGORY_GAPS else cell


def level(cell: str, column: Column) -> str | None:
    """The category that a cell names: 2.0 is 2, TRUE is true, and 7 is 007 in a column of such codes."""
    value = tidy(cell)
    if value is None:
        return None
    if value[-1].isdigit() and (whole := _WHOLE.fullmatch(value)):
        value = whole[1]
        if column.code_width and value[0] != "-":
            value = value.lstrip("0").zfill(column.code_width)
    return _LOOSE_TRUTH.get(value.lower(), value) if column.boolean else _TRUTH.get(value, value)


def tidy_cells(cells: pl.Series) -> pl.Series:
    return _respell(cells, cells.unique().drop_nulls(), tidy)


def read_levels(cells: pl.Series, column: Column) -> pl.Series:
    cells = as_text(cells)
    every = column.boolean or column.code_width > 1
    return _respell(cells, cells.unique().drop_nulls(), lambda cell: level(cell, column), every)


def learn_levels(name: str, cells: pl.Series) -> tuple[Column, pl.Series]:
    column = Column(name, "category")
    cells = as_text(cells)
    distinct = cells.unique().drop_nulls()
    levels = _respell(distinct, distinct, lambda cell: level(cell, column))
    if levels is not distinct:
        cells, levels = cells.replace(distinct, levels), levels.drop_nulls()
    if levels.is_empty():
        return column, cells
    if levels.is_in(["true", "false"]).all():
        return Column(name, "category", boolean=True), cells
    if levels.str.contains("^[0-9]+$").all():
        lengths = levels.str.len_bytes()
        padded = lengths.filter(levels.str.contains("^0."))
        width = padded[0] if len(padded) else 1
        # Padding is restored only where it cannot merge two of the training values, such as 7 and 07.
        if width <= WIDEST_CODE and (padded == width).all() and (lengths >= width).all():
            return Column(name, "category", code_width=width), cells
    return column, cells


def read_texts(cells: pl.Series) -> pl.Series:
    cells = trimmed(as_text(cells))
    return null_where(cells, cells == "")


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    elif cells.dtype == pl.Datetime("us", CONVERTED_ZONE):
        cells = cells.dt.replace_time_zone(None)
    return cells if cells.dtype == pl.String else cells.cast(pl.String)


def is_free_text(sample: pl.Series) -> bool:
    """Sentences are text. So are shorter phrases, if they seldom repeat."""
    if sample.is_empty():
        return False
    clipped = sample.str.head(200)
    words = (clipped.str.count_matches(r"\S+") + clipped.str.count_matches(_UNSPACED_SCRIPTS)).sum() / len(
        sample
    )
    distinct = sample.n_unique() / len(sample)
    return words >= 8 or (words >= 5 and distinct > 0.3) or (words >= 3 and distinct > 0.6)


def _respell(
    cells: pl.Series, distinct: pl.Series, spell: Callable[[str], str | None], every: bool = False
) -> pl.Series:
    if not every:
        distinct = distinct.filter(distinct.str.contains(_MAY_CHANGE) | distinct.is_in(list(CATEGORY_GAPS)))
    changes = {cell: spelled for cell in distinct.to_list() if (spelled := spell(cell)) != cell}
    if not changes:
        return cells
    return cells.replace(pl.Series(list(changes)), pl.Series(list(changes.values()), dtype=pl.String))


def count_levels(cells: pl.Series | list[str | None]) -> pl.DataFrame:
    """A row for each `level` of a category, with its `count`. Gaps are the level null."""
    return pl.Series("level", cells, pl.String).value_counts().cast({"count": pl.Int64})
