"""Quotes in delimited text: those that enclose a cell, and stray ones, as in: 15" screen."""

import re
from collections import Counter

import numpy as np

QUOTE, NEWLINE = ord('"'), ord("\n")

_QUOTED_CELL = re.compile(rb'"[^"]*+(?:""[^"]*+)*+"')
_DIGIT = re.compile(rb"[0-9]")


def well_quoted(codes: np.ndarray, quotes: np.ndarray, separator: int) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled inside one. `quotes` are positions."""
    beside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]).clip(0, len(codes) - 1)
    return len(quotes) % 2 == 0 and bool(np.isin(codes[beside], [separator, NEWLINE, QUOTE]).all())


def requote(data: bytes, separator: str, line_breaks: bool = True) -> bytes:
    """Well-quoted text: padding around a quoted cell is dropped, and any other quote becomes a character.

    `line_breaks` says whether a quoted cell may hold them.
    """
    cell = cell_pattern(separator, line_breaks=line_breaks)
    return cell.sub(lambda found: found[1] or b'"' + found[0].replace(b'"', b'""') + b'"', data)


def cell_pattern(separator: str, may_be_cut: bool = False, line_breaks: bool = True) -> re.Pattern[bytes]:
    """A cell that has a quote. If it is a quoted cell, group 1 runs from its first quote to its last."""
    ends = re.escape(separator) + r"\n"
    padding = "" if separator == " " else " *+"
    closing = r'(?:"|\Z)' if may_be_cut else '"'
    inside = '[^"]*+' if line_breaks else r'[^"\n]*+'
    quoted = rf'{padding}("{inside}(?:""{inside})*+{closing}){padding}(?![^{ends}])'
    with_stray_quote = rf'[^{ends}"]*+"[^{ends}]*+'
    return re.compile(rf"(?<![^{ends}])(?:{quoted}|{with_stray_quote})".encode())


def swallows_rows(row: bytes, separator: bytes, punctuation: bool) -> bool:
    """Whether a well-quoted row of several lines is rather several rows, joined by two stray quotes.

    `punctuation` says that prose has the separator too, so that the count of cells is not proof enough.
    """

    def opened(cell: re.Match[bytes]) -> bytes:
        return cell[0][1:-1] if b"\n" in cell[0] else closed(cell)

    def closed(cell: re.Match[bytes]) -> bytes:
        return b"quoted" if b"\n" in cell[0] else cell[0][1:-1].replace(separator, b"")

    as_one = _QUOTED_CELL.sub(closed, row).split(separator)
    lines = [line.split(separator) for line in _QUOTED_CELL.sub(opened, row).split(b"\n") if line]
    if sum(len(cells) - 1 for cells in lines) < len(as_one):  # no separator is between the quotes
        return False
    ((width, alike),) = Counter(map(len, lines)).most_common(1)
    if len(lines) < 2 or alike < 0.9 * len(lines):
        return False
    if not punctuation:
        return True
    # Two lines of a real cell can be alike by chance, but are then seldom as wide as the table.
    if len(lines) == 2 and width != len(as_one):
        return False
    # Prose has a space or a line's end after its commas.
    if _is_tight(as_one) and 2 * sum(map(_is_tight, lines)) <= len(lines):
        return False
    # Rows have digits in the same columns.
    numeric = [at for at, cell in enumerate(as_one) if _DIGIT.search(cell)] if width == len(as_one) else []
    whole = (cells for cells in lines if len(cells) == width)
    return not numeric or sum(any(_DIGIT.search(cells[at]) for at in numeric) for cells in whole) > 1


def _is_tight(cells: list[bytes]) -> bool:
    """Whether a value follows some separator at once."""
    return any(cell[:1].strip() for cell in cells[1:])
