"""CSV and its kin as a grid. Polars splits the cells; we count them, since it pads short rows silently."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from plainnet.io.aligned import SPACINGS, find_spacing, with_separators
from plainnet.io.grid import TOP_ROWS, Grid
from plainnet.io.limits import MAX_CELL_BYTES, MAX_COLUMNS, MAX_ROW_BYTES, check_table_size
from plainnet.io.options import ReadOptions
from plainnet.io.quotes import NEWLINE, QUOTE, cell_pattern, requote, swallows_rows, well_quoted
from plainnet.io.separators import NO_SEPARATOR, is_one_column, likeliest_separator, named_separator
from plainnet.io.source_file import SourceFile
from plainnet.io.sources import TAB_SUFFIXES
from plainnet.io.unpacking import to_utf8
from plainnet.support.errors import InputError, require
from plainnet.support.wording import option

START_BYTES = 1 << 20  # the separator is found from no more of a file than this

_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[,;\t ]*\n', re.IGNORECASE)
_MARKUP = re.compile(rb"\s*<(\?xml|!doctype html|html|table)[\s>]", re.IGNORECASE)
_SPACED_NUMBERS = re.compile(rb"[0-9]  +[0-9]")
_BLOCK = 1 << 20
_NO_QUOTES = np.empty(0, np.intp)


@dataclass(frozen=True)
class _Rows:
    """Well-quoted text, and where its rows lie."""

    data: bytes
    quotes: np.ndarray  # their positions
    line_starts: np.ndarray  # (lines + 1,): each line's first byte, and then the end of the data
    first_lines: np.ndarray  # (rows + 1,): each row's first line, from 0, and then the count of lines
    widths: np.ndarray  # (rows,): each row's count of cells

    def span(self, row: int) -> slice:
        return slice(self.line_starts[self.first_lines[row]], self.line_starts[self.first_lines[row + 1]])


def read_text(file: SourceFile) -> Grid:
    data = to_utf8(file.data, file.options.encoding)
    separator = find_separator(data, file.options, tabs=file.suffix in TAB_SUFFIXES)
    return read_first(data, separator, file.options.header_row, file.size)


def find_separator(data: bytes, options: ReadOptions, tabs: bool) -> str:
    """From a file's first `START_BYTES`. `tabs` says that its name promises them."""
    require(b"\0" not in data[:8], "The file is not text, nor of another format that plainnet reads.")
    require(
        not _MARKUP.match(data) or options.separator,
        "The file is a web page or XML. Open it in a spreadsheet, and save it as CSV or XLSX.",
    )
    declared = _SEP_LINE.match(data)
    require(data[declared.end() if declared else 0 :][:START_BYTES].strip(), "The file is empty.")
    if options.separator is not None:
        return named_separator(options.separator)
    if declared:
        return declared[1].decode()
    top = data[:START_BYTES]
    if len(top) == START_BYTES and b"\n" in top:
        top = top[: top.rindex(b"\n")]
    lines = top[:200_000].decode(errors="ignore").split("\n", 60)[:60]
    separator = likeliest_separator(lines, tabs)
    if separator != NO_SEPARATOR and lines[0].strip():
        rows = _scan(top, separator)
        if is_one_column(lines, separator, rows.first_lines[:-1], rows.widths, options.header_row):
            separator = NO_SEPARATOR
    some_tabs = separator == "\t" and not tabs and _SPACED_NUMBERS.search(top[:200].partition(b"\t")[0])
    if separator == NO_SEPARATOR or some_tabs:
        return find_spacing(lines) or separator
    return separator


def read_first(data: bytes, separator: str, header_row: int | None, packed_size: int) -> Grid:
    """A whole file, or its first block of whole rows. The grid is as wide as the widest of its top rows."""
    declared = _SEP_LINE.match(data)
    first_line = 2 if declared else 1
    if declared:
        data = data[declared.end() :]
    check_table_size(_count(data, NEWLINE), 1, packed_size)
    rows = _scan(data, separator)
    _check_row_bytes(rows, first_line)
    width = int(rows.widths[: TOP_ROWS + (header_row or 0)].max())
    check_table_size(len(rows.widths), width, packed_size)
    return _grid(rows, separator, first_line, width)


def read_more(data: bytes, separator: str, first_line: int, width: int, packed_size: int) -> Grid:
    """A later block of whole rows, split as the file's first was."""
    check_table_size(_count(data, NEWLINE), width, packed_size)
    rows = _scan(data, separator)
    _check_row_bytes(rows, first_line)
    return _grid(rows, separator, first_line, width)


def row_ends(data: bytes, separator: str) -> np.ndarray:
    """The position after each row that is sure to be whole. A quoted cell may run past a block's end."""
    newlines = _positions(data, NEWLINE)
    if b'"' not in data:
        return newlines + 1
    codes, edges = np.frombuffer(data, np.uint8), _positions(data, QUOTE)
    closed = np.append(edges, edges[-1] - 2) if len(edges) % 2 else edges  # the last must open a cell
    if not well_quoted(codes, closed, ord(separator)):
        cells = cell_pattern(separator, may_be_cut=True).finditer(data)
        edges = np.array([cell.span(1) for cell in cells if cell[1]], np.intp).ravel()
    return newlines[np.searchsorted(edges, newlines, side="right") % 2 == 0] + 1


def _grid(rows: _Rows, separator: str, first_line: int, width: int) -> Grid:
    """One more column than `width` is kept if a row has it, since it may hold only a trailing separator."""
    lines = rows.first_lines + first_line
    width += int(rows.widths.max() > width)
    damaged = {
        row: f'has a quote (") that closes only on line {lines[row + 1] - 1}, and so makes one cell of what '
        'look like rows; to keep a quote as a character, quote its cell and double it, as in "15"" screen"'
        for row in _rows_that_swallow(rows, separator)
    }
    return Grid(
        _split(rows.data, separator, len(rows.widths), width),
        lines[:-1],
        rows.widths,
        separator=separator,
        damaged=damaged,
        last_line=int(lines[-1]) - 1,
        ends_within_line=not rows.data.endswith(b"\n"),
    )


def _split(quoted: bytes, separator: str, rows: int, width: int) -> pl.DataFrame:
    try:
        cells = pl.read_csv(
            quoted,
            has_header=False,
            separator=separator,
            schema={f"{position}": pl.String for position in range(width)},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The file cannot be split into cells: {str(error).splitlines()[0]}") from error
    require(
        cells.height == rows,
        f"The file cannot be split into rows. Check its quotes and {option('separator')}.",
    )
    return cells


def _scan(given: bytes, separator: str) -> _Rows:
    data = with_separators(given, separator) or b"\n" if separator in SPACINGS else given
    rows = _find_rows(data, separator)
    if _is_punctuation(separator) or not (swallowing := _rows_that_swallow(rows, separator)):
        return rows
    # Tabs and spaces are often written with no quoting at all, so there such quotes are characters.
    pieces, done = [], 0
    for span in map(rows.span, swallowing):
        pieces += [rows.data[done : span.start], requote(rows.data[span], separator, line_breaks=False)]
        done = span.stop
    return _find_rows(b"".join([*pieces, rows.data[done:]]), separator)


def _find_rows(data: bytes, separator: str) -> _Rows:
    quotes = _positions(data, QUOTE) if b'"' in data else _NO_QUOTES
    if not well_quoted(np.frombuffer(data, np.uint8), quotes, ord(separator)):
        data = requote(data, separator)
        quotes = _positions(data, QUOTE)
    line_starts = np.append(0, _positions(data, NEWLINE) + 1)
    if line_starts[-1] < len(data):
        line_starts = np.append(line_starts, len(data))
    # A newline or separator is part of a cell if an odd number of quotes come before it.
    first_lines = np.flatnonzero(np.searchsorted(quotes, line_starts) % 2 == 0)
    widths = _count_cells(data, line_starts[first_lines[:-1]], quotes, ord(separator))
    return _Rows(data, quotes, line_starts, first_lines, widths)


def _is_punctuation(separator: str) -> bool:
    return separator != "\t" and separator not in SPACINGS


def _rows_that_swallow(rows: _Rows, separator: str) -> list[int]:
    """The rows in which two stray quotes have joined other rows."""
    if len(rows.first_lines) == len(rows.line_starts):
        return []
    firsts, lasts = rows.first_lines[:-1], rows.first_lines[1:] - 1
    # Most cells of several lines are ruled out at once, by the few separators on their first or last.
    line_widths = _count_cells(rows.data, rows.line_starts[:-1], _NO_QUOTES, ord(separator))
    punctuation = _is_punctuation(separator)
    least = rows.widths.clip(2) if punctuation else 2
    doubtful = (lasts > firsts) & (line_widths[firsts] >= least) & (line_widths[lasts] >= least)
    # Those two lines must also be alike, unless other quoted cells hide some of their separators.
    quote_counts = np.diff(np.searchsorted(rows.quotes, rows.line_starts[rows.first_lines]))
    doubtful &= (line_widths[firsts] == line_widths[lasts]) | (quote_counts > 2)
    return [
        row
        for row in np.flatnonzero(doubtful).tolist()
        if swallows_rows(rows.data[rows.span(row)], separator.encode(), punctuation)
    ]


def _check_row_bytes(rows: _Rows, first_line: int) -> None:
    lengths = np.diff(rows.line_starts[rows.first_lines])
    if lengths.max() > MAX_ROW_BYTES:
        raise InputError(
            f"Line {rows.first_lines[lengths.argmax()] + first_line} starts a row of {lengths.max():,} "
            f"bytes. The limits are {MAX_ROW_BYTES:,} bytes a row, {MAX_CELL_BYTES:,} a cell "
            f"and {MAX_COLUMNS:,} columns."
        )


def _count_cells(data: bytes, starts: np.ndarray, quotes: np.ndarray, separator: int) -> np.ndarray:
    codes = np.frombuffer(data, np.uint8)
    edges = np.append(starts, len(data))
    first_rows = np.unique(np.append(np.searchsorted(starts, np.arange(0, len(data), _BLOCK)), len(starts)))
    widths = np.empty(len(starts), np.int32)
    for first, last in pairwise(first_rows):
        begin, end = edges[first], edges[last]
        marks = np.flatnonzero(codes[begin:end] == separator)
        inner = quotes[np.searchsorted(quotes, begin) : np.searchsorted(quotes, end)] - begin
        bounds = edges[first : last + 1] - begin
        before = np.searchsorted(marks, bounds)
        if len(inner):
            enclosed = np.append(0, np.cumsum(np.diff(np.searchsorted(marks, inner))[::2]))
            before -= enclosed[np.searchsorted(inner, bounds) // 2]
        widths[first:last] = np.diff(before) + 1
    return widths


def _positions(data: bytes, code: int) -> np.ndarray:
    codes = np.frombuffer(data, np.uint8)
    starts = range(0, len(codes), _BLOCK)
    return np.concatenate([np.flatnonzero(codes[start : start + _BLOCK] == code) + start for start in starts])


def _count(data: bytes, code: int) -> int:
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[at : at + _BLOCK] == code)) for at in range(0, len(codes), _BLOCK))
