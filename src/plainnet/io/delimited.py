"""CSV and its kin as a grid. Polars splits the cells; we count them, since it pads short rows silently."""

import re
from itertools import pairwise

import numpy as np
import polars as pl

from plainnet.io.aligned import SPACINGS, find_spacing, with_separators
from plainnet.io.grid import TOP_ROWS, Grid
from plainnet.io.limits import MAX_CELL_BYTES, MAX_COLUMNS, MAX_ROW_BYTES, check_table_size
from plainnet.io.options import ReadOptions
from plainnet.io.source_file import SourceFile
from plainnet.io.sources import TAB_SUFFIXES
from plainnet.io.unpacking import to_utf8
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import option

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # for a file of one column
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[,;\t ]*\n', re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"\s*(-?[0-9.]+(,[0-9]+)?)?\s*")
_SPACED_NUMBERS = re.compile(rb"[0-9]  +[0-9]")
_QUOTE, _NEWLINE = ord('"'), ord("\n")
_BLOCK = 1 << 20


def read_text(file: SourceFile) -> Grid:
    data = to_utf8(file.data, file.options.encoding)
    return read_delimited(data, file.options, file.size, tabs=file.suffix in TAB_SUFFIXES)


def read_delimited(data: bytes, options: ReadOptions, packed_size: int, tabs: bool) -> Grid:
    """`tabs` says that the file's name promises them."""
    require(b"\0" not in data[:8], "The file is not text, nor of another format that plainnet reads.")
    first_line, separator = 1, None
    if declared := _SEP_LINE.match(data):
        data, first_line, separator = data[declared.end() :], 2, declared[1].decode()
    require(data and not data.isspace(), "The file is empty.")
    if options.separator is not None:
        separator = _SEPARATOR_NAMES.get(options.separator.lower(), options.separator)
        require(
            len(separator.encode()) == 1 and separator not in '"\r\n',
            f"{option('separator')} must be one plain character, or the word tab.",
        )
    given = separator is not None
    known = given or not data[:80].partition(b"\n")[0].strip()
    separator = separator or _find_separator(data, tabs)
    check_table_size(_count(data, _NEWLINE), 1, packed_size)
    quoted, lines, widths = _scan(data, separator, first_line)
    found = separator
    if not known and separator != _NO_SEPARATOR and _is_one_column(lines + first_line, widths, options):
        found = _NO_SEPARATOR
    some_tabs = found == "\t" and not tabs and _SPACED_NUMBERS.search(data[:200].partition(b"\t")[0])
    if not given and (found == _NO_SEPARATOR or some_tabs):
        found = find_spacing(_first_lines(data)) or found
    if found != separator:
        quoted, lines, widths = _scan(data, separator := found, first_line)
    width = int(widths[: TOP_ROWS + (options.header_row or 0)].max())
    check_table_size(len(widths), width, packed_size)
    return Grid(
        _split(quoted, separator, len(widths), width), lines + first_line, widths, separator=separator
    )


def how_separated(separator: str) -> str:
    words = {_NO_SEPARATOR: "in one column"} | dict.fromkeys(SPACINGS, "aligned with spaces")
    return words.get(separator, f"separated by {separator!r}")


def read_more(data: bytes, separator: str, first_line: int, width: int, packed_size: int) -> Grid:
    """A later block of whole rows, split as the file's first was."""
    check_table_size(_count(data, _NEWLINE), width, packed_size)
    quoted, lines, widths = _scan(data, separator, first_line)
    return Grid(_split(quoted, separator, len(widths), width), lines + first_line, widths)


def whole_rows(data: bytes, separator: str) -> int:
    """How many of a block's first bytes are sure to be whole rows. A quoted cell may run past its end."""
    if b'"' not in data:
        return data.rfind(b"\n") + 1
    codes, edges = np.frombuffer(data, np.uint8), _positions(data, _QUOTE)
    closed = np.append(edges, edges[-1] - 2) if len(edges) % 2 else edges  # the last must open a cell
    if not _well_quoted(codes, closed, ord(separator)):
        cells = _cell_pattern(separator, may_be_cut=True).finditer(data)
        edges = np.array([cell.span(1) for cell in cells if cell[1]], np.intp).ravel()
    newlines = _positions(data, _NEWLINE)
    ends = newlines[np.searchsorted(edges, newlines, side="right") % 2 == 0]
    return int(ends[-1]) + 1 if len(ends) else 0


def _split(quoted: bytes, separator: str, rows: int, width: int) -> pl.DataFrame:
    try:
        cells = pl.read_csv(
            quoted,
            has_header=False,
            separator=separator,
            schema={f"{position}": pl.String for position in range(width)},
            truncate_ragged_lines=True,
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The file cannot be split into cells: {str(error).splitlines()[0]}") from error
    require(
        cells.height == rows,
        f"The file cannot be split into rows. Check its quotes and {option('separator')}.",
    )
    return cells


def _first_lines(data: bytes) -> list[str]:
    return data[:200_000].decode(errors="ignore").split("\n", 60)[:60]


def _find_separator(data: bytes, tabs: bool) -> str:
    lines = _first_lines(data)
    sample = "\n".join(
        lines[: max(3, int(np.searchsorted(np.cumsum([len(line) for line in lines]), 16_000)))]
    )
    present = [separator for separator in _SEPARATORS if separator in sample]
    if tabs and "\t" in present:
        return "\t"
    if not any(s in lines[0] for s in present) and all(map(_COMMA_NUMBER.fullmatch, lines[1:])):
        return _NO_SEPARATOR
    if len(present) < 2:
        return present[0] if present else _NO_SEPARATOR
    import clevercsv

    dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=present)
    if dialect is None:
        raise InputError(f"The separator could be any of {present}. Name it with {option('separator')}.")
    return dialect.delimiter or _NO_SEPARATOR


def _is_one_column(lines: np.ndarray, widths: np.ndarray, options: ReadOptions) -> bool:
    """Whether the separators are only punctuation under a single heading, as in a list of sentences."""
    if options.header_row is not None:
        return widths[lines == options.header_row].tolist() == [1]
    top = widths[:TOP_ROWS]
    several = top[top > 1]
    if top[0] > 1 or len(several) == 0:
        return bool(top[0] == 1)
    alike = np.bincount(several).max()
    return bool(alike < 2 or alike < 0.7 * len(several) or 2 * alike < len(top) - np.argmax(top > 1))


def _scan(
    given: bytes, separator: str, first_line: int, line_breaks: bool = True
) -> tuple[bytes, np.ndarray, np.ndarray]:
    """The data with well-formed quotes, and each row's line (from 0) and count of cells.

    `line_breaks` says whether a quoted cell may hold them.
    """
    data = with_separators(given, separator) or b"\n" if separator in SPACINGS else given
    quotes = _positions(data, _QUOTE) if b'"' in data else np.empty(0, np.intp)
    if not line_breaks or not _well_quoted(np.frombuffer(data, np.uint8), quotes, ord(separator)):
        data = _requote(data, separator, line_breaks)
        quotes = _positions(data, _QUOTE)
    newlines = _positions(data, _NEWLINE)
    # A newline or separator is part of a cell if an odd number of quotes come before it.
    enclosed = np.searchsorted(quotes, newlines) % 2 == 1
    if enclosed.any() and _enclose_rows(data, newlines, np.flatnonzero(enclosed), separator):
        if separator == "\t" or separator in SPACINGS:  # such files are often written with no quoting at all
            return _scan(given, separator, first_line, line_breaks=False)
        warn(
            f"A quote on line {enclosed.argmax() + first_line} makes one cell of what look like rows. "
            'If they are rows, put that cell in quotes and write its own quote twice ("").'
        )
    ending = np.flatnonzero(~enclosed)
    starts, lines = np.append(0, newlines[ending] + 1), np.append(0, ending + 1)
    if starts[-1] == len(data):
        starts, lines = starts[:-1], lines[:-1]
    lengths = np.diff(starts, append=len(data))
    if lengths.max() > MAX_ROW_BYTES:
        raise InputError(
            f"Line {lines[lengths.argmax()] + first_line} starts a row of {lengths.max():,} bytes. "
            f"The limits are {MAX_ROW_BYTES:,} bytes a row, {MAX_CELL_BYTES:,} a cell "
            f"and {MAX_COLUMNS:,} columns."
        )
    return data, lines, _count_cells(data, starts, quotes, ord(separator))


def _enclose_rows(data: bytes, newlines: np.ndarray, enclosed: np.ndarray, separator: str) -> bool:
    """Whether the lines that quotes join each have a whole row's separators, as if a quote were stray."""
    edges = np.concatenate([[0], newlines + 1, [len(data)]])

    def separators(lines: np.ndarray) -> list[int]:
        filled = (line for line in lines if edges[line + 1] - edges[line] > 1)
        return [data.count(ord(separator), edges[line], edges[line + 1]) for line in filled]

    joined = np.union1d(enclosed[:TOP_ROWS], enclosed[:TOP_ROWS] + 1)
    inner = separators(joined)
    others = separators(
        np.setdiff1d(np.arange(min(len(edges) - 1, 3 * TOP_ROWS)), np.append(enclosed, enclosed + 1))
    )
    usual = int(np.bincount(others or inner).argmax()) if inner else 0
    return bool(usual and inner.count(usual) > 0.9 * len(inner))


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


def _well_quoted(codes: np.ndarray, quotes: np.ndarray, separator: int) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled inside one."""
    beside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]).clip(0, len(codes) - 1)
    return len(quotes) % 2 == 0 and bool(np.isin(codes[beside], [separator, _NEWLINE, _QUOTE]).all())


def _requote(data: bytes, separator: str, line_breaks: bool) -> bytes:
    """Drop the padding around a quoted cell, and keep any other quote as a character, as in: 15" screen."""
    cell = _cell_pattern(separator, line_breaks=line_breaks)
    return cell.sub(lambda found: found[1] or b'"' + found[0].replace(b'"', b'""') + b'"', data)


def _cell_pattern(separator: str, may_be_cut: bool = False, line_breaks: bool = True) -> re.Pattern[bytes]:
    """A cell that has a quote. If it is a quoted cell, group 1 runs from its first quote to its last."""
    ends = re.escape(separator) + r"\n"
    padding = "" if separator == " " else " *+"
    closing = r'(?:"|\Z)' if may_be_cut else '"'
    inside = '[^"]*+' if line_breaks else r'[^"\n]*+'
    quoted = rf'{padding}("{inside}(?:""{inside})*+{closing}){padding}(?![^{ends}])'
    with_stray_quote = rf'[^{ends}"]*+"[^{ends}]*+'
    return re.compile(rf"(?<![^{ends}])(?:{quoted}|{with_stray_quote})".encode())
