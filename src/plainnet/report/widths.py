"""How much room a table needs, so that a page with no script can lay it out without cutting it off.

Widths are in ems, and are those of a wide font such as DejaVu Sans or Verdana. Most fonts need less.
"""

import math
import re
from collections.abc import Sequence

LONGEST_WORD = 16  # characters. A longer one may break anywhere, which style's class "long" allows
_LONG_COLUMN = 9.0  # the least that is left to a column of long words, or of sentences
_PADDING = 0.5  # the least of a cell, with its two sides together
_BOLD = 1.14
_NARROW, _WIDE = frozenset("fijlrt .,:;!|'()-"), frozenset("mwMW%@")
_BREAK = re.compile(r"(?<=_)|\s")


def ems(text: str) -> float:
    """The width of the text on one line."""

    def of(mark: str) -> float:
        if mark in _WIDE or not mark.isascii():
            return 1.0
        return 0.42 if mark in _NARROW else 0.79 if not (mark.islower() or mark.isdigit()) else 0.64

    return sum(map(of, text))


def has_long_word(text: str) -> bool:
    return any(len(word) > LONGEST_WORD for word in _BREAK.split(text))


def _wrapped(text: str) -> float:
    """The width of a cell that may wrap: that of its widest word, or more if it has many."""
    if has_long_word(text):
        return _LONG_COLUMN
    return max(min(_LONG_COLUMN, ems(text) / 3), *map(ems, _BREAK.split(text)))


def table_ems(headings: Sequence[str], rows: Sequence[Sequence[str]], numbers: Sequence[int]) -> int:
    """The least width of a table. The cells of the columns `numbers` do not wrap."""
    total = 0.0
    for at, column in enumerate(zip(headings, *rows, strict=True)):
        cells = map(ems if at in numbers else _wrapped, column[1:])
        total += _PADDING + _BOLD * max(0.93 * _wrapped(column[0]), *cells, 0)
    return math.ceil(total)
