"""What all text cells share: padding, the ways of writing a gap, and sampling a column."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from plainnet.io.unicode import normalised
from plainnet.support.threads import side_by_side

# Unicode's White_Space, and the invisible characters that come with text copied from a page.
PADDING = " \t\n\r\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\u200b\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)

_SPREADSHEET_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!")
# In a category, NA may be Namibia and None may be an answer, so only these are gaps, and case counts.
CATEGORY_GAPS = frozenset(("", "?", "n/a", "N/A", "nan", "NaN", "<NA>", "NULL", "\\N", *_SPREADSHEET_ERRORS))
# Among numbers and dates, in lower case.
GAPS = frozenset(
    {gap.lower() for gap in CATEGORY_GAPS}
    | {"na", "n.a.", "nat", "none", "nil", "missing", "-", "--", "–", "—", ".", "..", "...", ":"}
)
_LONGEST_GAP = max(map(len, GAPS))

SAMPLE_SIZE = 2_000
_ROWS_WORTH_THREADS = 50_000

Item = TypeVar("Item")
Result = TypeVar("Result")


def each_column(job: Callable[[Item], Result], columns: Sequence[Item], rows: int) -> list[Result]:
    """Polars works through one column on one thread, so long columns go side by side."""
    return side_by_side(job, columns, pl.thread_pool_size() if rows >= _ROWS_WORTH_THREADS else 1)


def trimmed(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars(PADDING)


def is_gap(cell: str, own_words: Sequence[str] = ()) -> bool:
    """Whether a cell among numbers or dates is a gap. `own_words` are its column's, in lower case."""
    word = cell.strip(PADDING).lower()
    if word in GAPS or word in own_words:
        return True
    return len(word) <= _LONGEST_GAP and normalised("NFKC", word) in GAPS


def without_gaps(cells: pl.Series) -> pl.Series:
    """Number or date cells, trimmed, with null for every way of writing a gap."""
    cells = trimmed(cells)
    return null_where(cells, cells.str.normalize("NFKC").str.to_lowercase().is_in(list(GAPS)))


def null_where(cells: pl.Series, mask: pl.Series) -> pl.Series:
    return cells.set(mask.fill_null(False), None) if mask.any() else cells


def sample_of(cells: pl.Series, size: int = SAMPLE_SIZE) -> pl.Series:
    """Filled cells from all over a column: always the same ones, and in no rhythm that data could share."""
    if 2 * cells.null_count() > len(cells) or len(cells) <= size:
        cells = cells.drop_nulls()
    if len(cells) <= size:
        return cells
    return cells.gather(
        np.sort(np.random.default_rng(0).choice(len(cells), size, replace=False))
    ).drop_nulls()


def filled_count(cells: pl.Series) -> int:
    return len(cells) - cells.null_count()
