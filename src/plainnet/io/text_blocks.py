"""A delimited file as grids, a block of whole rows at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from plainnet.io.delimited import START_BYTES, find_separator, read_first, read_more, row_ends
from plainnet.io.grid import LAST_ROWS, TOP_ROWS, Grid
from plainnet.io.limits import MAX_ROW_BYTES
from plainnet.io.options import ReadOptions
from plainnet.io.sources import TAB_SUFFIXES, table_suffix
from plainnet.io.unpacking import file_encoding, utf8_blocks


class TextBlocks:
    """Each iteration reads the file afresh.

    However small the blocks, the first has the file's `TOP_ROWS` and the last has its `LAST_ROWS`, so that
    the header and the footnotes are found as they are in the whole file.
    """

    def __init__(self, path: Path, options: ReadOptions, block_characters: int) -> None:
        self._path, self._header_row, self._block_characters = path, options.header_row, block_characters
        self._encoding = options.encoding or file_encoding(path)
        start = next(utf8_blocks(path, self._encoding, START_BYTES), b"")
        self.separator = find_separator(start, options, tabs=table_suffix(path) in TAB_SUFFIXES)

    def __iter__(self) -> Iterator[tuple[Callable[[], Grid], bool]]:
        """For each block, a function that splits it into cells, and whether it is the last."""
        size, blocks = self._path.stat().st_size, self._row_blocks()
        block, is_last = next(blocks)
        first = read_first(block, self.separator, self._header_row, size)
        width, line = first.cells.width, 1 + block.count(b"\n")
        yield [first].pop, is_last
        del first
        for block, is_last in blocks:
            yield partial(read_more, block, self.separator, line, width, size), is_last
            line += block.count(b"\n")

    def _row_blocks(self) -> Iterator[tuple[bytes, bool]]:
        """The last block is never short, so that a totals row shows against the rows above it."""
        text = utf8_blocks(self._path, self._encoding, self._block_characters)
        ready, rest = b"", next(text)
        for more in text:
            end = self._block_end(rest, least_rows=1 if ready else TOP_ROWS + (self._header_row or 0) + 1)
            if end and ready:
                yield ready, False
            ready, rest = rest[:end] or ready, rest[end:] + more
        yield ready + rest, True

    def _block_end(self, data: bytes, least_rows: int) -> int:
        """Where a block of these bytes can end, with `LAST_ROWS` left over, or 0 if it needs more bytes."""
        ends = row_ends(data, self.separator)
        whole = int(ends[-1]) if len(ends) else 0
        if len(data) - whole > MAX_ROW_BYTES:  # a quote that never closes, or a row that will be refused
            return data.find(b"\n", whole) + 1 or len(data)
        # Empty rows may run on to the end of the file, and the notes are then above them.
        filled = len(data[:whole].rstrip(b'\n "' + self.separator.encode()))
        spare = int((ends <= filled).sum()) - LAST_ROWS
        return int(ends[spare - 1]) if spare >= least_rows else 0
