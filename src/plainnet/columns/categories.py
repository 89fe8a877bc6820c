"""Categories and free text: one spelling for each value, however it arrives."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from plainnet.columns.schema import WIDEST_CODE, Column
from plainnet.io.cells import CATEGORY_GAPS, PADDING, null_where, trimmed
from plainnet.io.frames import CONVERTED_ZONE
from plainnet.io.notation import PLAIN, Notation
from plainnet.io.unicode import normalised

_WHOLE = re.compile(r"(-?[0-9]+)(?:[.,]0{1,2})?")
_CODE_WITH_POINT = r"^[0A-Z][0-9]{2}\.[0-9]+$"
_TRUTH = {spelling: word for word in ("true", "false") for spelling in (word, word.title(), word.upper())}
_TRUTH_PAIRS = (("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("1", "0"), ("on", "off"))
_TRUTH_PAIRS_ABROAD = (
    ("vrai", "faux"),
    ("wahr", "falsch"),
    ("verdadero", "falso"),
    ("oui", "non"),
    ("ja", "nein"),
)
TRUTH_WORDS = {
    word: word == pair[0] for pair in (*_TRUTH_PAIRS, *_TRUTH_PAIRS_ABROAD) for word in pair
}  # in lower case
_MOST_LEVELS_WITH_TRUTHS = 4  # such as Yes, No and No internet service
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)t?(?:00:00:00|(\d\d:\d\d:\d\d))(?:\.0+)?")
_SAME_FLOAT = re.compile(r"-?[1-9]\d{0,2}\.\d{3}0|-?\d(\.\d+)?e[+-]\d+|-?0\.0000\d+")
_TIME_OR_FLOAT = re.compile(r"\d{4}-\d\d-\d\d(\d\d:\d\d:\d\d)?|-?\d+(\.\d+|(\.\d+)?e[+-]\d+)")
# Every cell that `tidy` or `level` could change: others are never looked at one by one.
_MAY_CHANGE = r"^[^!-~]|[^!-~]$|[^ -~]|^-?[0-9]+[.,]0+$|^0[0-9]|(?i:^(true|false)$)"
_UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{4}"


def tidy(cell: str) -> str | None:
    """A cell without its padding, in composed Unicode; None for a gap."""
    cell = cell.strip(PADDING)
    if not cell.isascii():
        cell = normalised("NFC", cell).replace("\xa0", " ")
    return None if cell in CATEGORY_GAPS else cell


def level(cell: str, column: Column) -> str | None:
    """The category that a cell names: 2.0 is 2, TRUE is true, and 7 is 007 in a column of such codes."""
    value = tidy(cell)
    if value is None:
        return None
    if column.value_labels and column.code_width:
        value = column.code_of_label.get(value.casefold(), value)
    if value[-1].isdigit() and not column.verbatim and (whole := _WHOLE.fullmatch(value)):
        value = whole[1]
        if column.code_width and value[0] != "-":
            value = value.lstrip("0").zfill(column.code_width)
    if column.value_labels and not column.code_width and value.casefold() not in column.labels:
        value = tidy(column.label_of_code.get(value, value)) or value
    return _TRUTH.get(value, value)


def loose_spelling(level: str) -> str:
    """A level without its letter case and spacing, and without a program's way of writing a time or float."""
    spelling = "".join(level.casefold().strip("\0").split())
    if moment := _MOMENT.fullmatch(spelling):
        return moment[1] + (moment[2] or "")
    return repr(float(spelling)) if _SAME_FLOAT.fullmatch(spelling) else spelling


def is_time_or_float(spelling: str) -> bool:
    """Whether a loose spelling is one that programs write in several ways."""
    return _TIME_OR_FLOAT.fullmatch(spelling) is not None


def by_loose_spelling(levels: Sequence[str]) -> dict[str, str]:
    """The level that each loose spelling names. One that two of the levels share names neither."""
    spellings = [(loose_spelling(level), level) for level in levels]
    truths = [(spelling, level) for spelling, level in spellings if spelling in TRUTH_WORDS]
    has_both = len({TRUTH_WORDS[spelling] for spelling, _ in truths}) == 2
    counts = Counter(spelling for spelling, _ in spellings)
    named = {spelling: level for spelling, level in spellings if counts[spelling] == 1}
    if len(truths) == len(levels) or (has_both and len(levels) <= _MOST_LEVELS_WITH_TRUTHS):
        for word, truth in TRUTH_WORDS.items():
            same = [level for spelling, level in truths if TRUTH_WORDS[spelling] == truth]
            if len(same) == 1:
                named.setdefault(word, same[0])
    return named


def tidy_cells(cells: pl.Series) -> pl.Series:
    return _respell(cells, cells.unique().drop_nulls(), tidy)


def read_levels(cells: pl.Series, column: Column) -> pl.Series:
    cells = as_text(cells)
    every = bool(column.value_labels) or column.code_width > 1
    return _respell(cells, cells.unique().drop_nulls(), lambda cell: level(cell, column), every)


def learn_levels(name: str, cells: pl.Series, declared: Notation = PLAIN) -> tuple[Column, pl.Series]:
    came_as_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
    cells = as_text(cells)
    distinct = cells.unique().drop_nulls()
    bare = Column(name, "category", verbatim=bool(distinct.str.contains(_CODE_WITH_POINT).any()))
    column = replace(
        bare, value_labels=declared.value_labels, level_order=declared.level_order, rereads=came_as_text
    )
    levels = _respell(distinct, distinct, lambda cell: level(cell, bare))
    if levels is not distinct:
        cells, levels = cells.replace(distinct, levels), levels.drop_nulls()
    if levels.is_empty():
        return column, cells
    if levels.str.contains("^[0-9]+$").all():
        lengths = levels.str.len_bytes()
        padded = lengths.filter(levels.str.contains("^0."))
        width = padded[0] if len(padded) else 1
        # Padding is restored only where it cannot merge two of the training values, such as 7 and 07.
        if width <= WIDEST_CODE and (padded == width).all() and (lengths >= width).all():
            return replace(column, code_width=width), cells
    return column, read_levels(cells, column) if column.value_labels else cells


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
