"""Sizes past which input is refused, before it can use up memory or time."""

import polars as pl

from plainnet.support.errors import InputError, require

MAX_COLUMNS = 20_000  # files and frames
MAX_ARRAY_COLUMNS = 1_000_000
MAX_CELL_BYTES = 1_000_000
MAX_ROW_BYTES = 16_000_000

# A file may always unpack to this size, and to more if it stays within the ratio.
FREE_UNPACKED_BYTES = 256 * 2**20
MAX_UNPACKING_RATIO = 100
USUAL_CELL_BYTES = 64  # so much of a cell's text is not counted, as ordinary labels pack far past the ratio

# A table may always have this many cells, and more if its file has a byte for every few of them.
FREE_CELLS = 20_000_000
MAX_CELLS_PER_BYTE = 20


def check_columns(count: int, limit: int = MAX_COLUMNS) -> None:
    require(count <= limit, f"The data has {count:,} columns, and the limit is {limit:,}.")


def check_cell_length(name: str, cells: pl.Series) -> None:
    longest = cells.str.len_bytes().max() if cells.dtype == pl.String else None
    if isinstance(longest, int):
        _check_cell_bytes(name, longest)


def check_text_length(name: str, cell: str) -> None:
    try:
        _check_cell_bytes(name, len(cell.encode()))
    except UnicodeEncodeError as error:
        raise InputError(f"Column {name!r} has a cell that is not valid Unicode: {error}.") from error


def _check_cell_bytes(name: str, size: int) -> None:
    require(
        size <= MAX_CELL_BYTES,
        f"Column {name!r} has a cell of {size:,} bytes, and the limit is {MAX_CELL_BYTES:,}.",
    )


def check_unpacked_size(unpacked: int, packed: int) -> None:
    require(
        unpacked <= max(FREE_UNPACKED_BYTES, MAX_UNPACKING_RATIO * packed),
        f"The file unpacks to over {FREE_UNPACKED_BYTES >> 20} MiB and over {MAX_UNPACKING_RATIO} times "
        "its own size, which is the limit.",
    )


def long_text_bytes(table: pl.DataFrame) -> int:
    """The text past each cell's usual length. Counting it does not expand a repeated value."""
    total = 0
    for cells in table.get_columns():
        cells = cells.alias("")
        cells = cells.ext.storage() if cells.dtype.is_extension() else cells
        if cells.dtype in (pl.Categorical, pl.Enum):
            lengths = cells.cat.len_bytes()
        elif cells.dtype in (pl.String, pl.Binary):
            lengths = cells.cast(pl.Binary).bin.size()
        else:
            continue
        total += int((lengths.cast(pl.Int64) - USUAL_CELL_BYTES).clip(0).sum())
    return total


def check_table_size(rows: int, columns: int, file_bytes: int) -> None:
    check_columns(columns)
    require(
        rows * columns <= max(FREE_CELLS, MAX_CELLS_PER_BYTE * file_bytes),
        f"A file of {file_bytes:,} bytes spans {rows:,} rows and {columns:,} columns. The limit is "
        f"{FREE_CELLS:,} cells, or {MAX_CELLS_PER_BYTE} for each byte of the file.",
    )
