"""The first layer's sparse part. Under the lazy rule a step costs in proportion to the batch's non-zeros."""

from typing import Any

from numba import float32

from plainnet.engines.fused.memory import floats, ints, longs, prefetch, shift
from plainnet.engines.fused.noise import draw
from plainnet.engines.fused.optimizers import Update, apply_update
from plainnet.engines.fused.records import APART_FLOATS, LINE, Chunk, Floats, Layer, Longs, Work
from plainnet.engines.fused.vector import (
    LANES,
    WIDE,
    fma,
    load,
    load_tile,
    store_tile,
    total,
    zero,
    zero_wide,
)
from plainnet.support.jit import inlined
from plainnet.support.parts import Part

_AHEAD = 32  # rows of W are scattered in memory, so they are asked for early
_RUN_BITS = APART_FLOATS.bit_length() - 1  # a piece has runs of columns, which keeps `last_entries` apart


@inlined
def _count_entries(chunk: Chunk, batch: Longs, rows: int) -> int:
    starts, count = longs(chunk.sparse_starts), 0
    for row in range(rows):
        count += starts[batch[row] + 1] - starts[batch[row]]
    return count


@inlined
def _note_entries(
    work: Work, chunk: Chunk, batch: Longs, first: int, end: int, dropout: float, counter: int
) -> tuple[int, int]:
    """List the entries of rows first..end that dropout keeps. Returns where that list starts and ends.

    It is padded with columns of -1 to the length that it would have without dropout.
    """
    starts, columns = longs(chunk.sparse_starts), ints(chunk.sparse_columns)
    values, gain = floats(chunk.sparse_values), float32(1.0 / (1.0 - dropout))
    entry_columns, entry_rows = ints(work.entry_columns), ints(work.entry_rows)
    entry_values = floats(work.entry_values)
    start = kept = entry = _count_entries(chunk, batch, first)
    for row in range(first, end):
        coming = batch[min(row + 1, end - 1)]
        for at in range(starts[coming], starts[coming + 1], LINE):
            prefetch(columns, at)
            prefetch(values, at)
        row_start, length = starts[batch[row]], starts[batch[row] + 1] - starts[batch[row]]
        own_columns, own_values = shift(columns, row_start), shift(values, row_start)
        # The draws come first, since they can then be made a vector at a time. The links are not yet in use.
        is_kept = shift(ints(work.entry_links), entry)
        for at in range(length):
            is_kept[at] = (draw(counter + entry + at) >= float32(dropout)) & (own_values[at] != 0)
        first_kept = kept
        for at in range(length):
            column, value, advance = own_columns[at], own_values[at] * gain, is_kept[at]
            entry_columns[kept], entry_values[kept] = column, value
            kept += advance
        for at in range(first_kept, kept):
            entry_rows[at] = row
        entry += length
    for dropped in range(kept, entry):
        entry_columns[dropped] = -1
    return start, kept


@inlined
def _add_entries(sums: Any, width: int, work: Work, weights: Floats, row: int, at: int, end: int) -> Any:
    """A tile of `width` sums, plus value·W[column] for this row's entries from `at`; and where those end."""
    columns, rows, values = ints(work.entry_columns), ints(work.entry_rows), floats(work.entry_values)
    stride = work.sparse_stride
    while at < end and rows[at] == row:
        coming = columns[min(at + _AHEAD, end - 1)] * stride
        for unit in range(0, width, LINE):
            prefetch(weights, coming + unit)
        sums = fma(load_tile(sums, shift(weights, columns[at] * stride), 0), values[at], sums)
        at += 1
    return sums, at


@Part
def forward(
    work: Work,
    layer: Layer,
    chunk: Chunk,
    parameters: Floats,
    batch: Longs,
    first: int,
    end: int,
    dropout: float,
    counter: int,
) -> None:
    """Start the sums of rows first..end at bias + Σ value·W[column], and note the entries for the step."""
    weights, bias = shift(parameters, work.sparse_at), shift(parameters, layer.bias_at)
    units, wide_units = layer.columns, layer.columns // WIDE * WIDE
    row_end, last = _note_entries(work, chunk, batch, first, end, dropout, counter)
    for row in range(first, end):
        sums, at = shift(floats(layer.sums), row * layer.stride), row_end
        for unit in range(0, wide_units, WIDE):
            tile = load_tile(zero_wide(), shift(bias, unit), 0)
            tile, row_end = _add_entries(tile, WIDE, work, shift(weights, unit), row, at, last)
            store_tile(shift(sums, unit), 0, tile)
        for unit in range(wide_units, units, LANES):
            vector, row_end = _add_entries(load(bias, unit), LANES, work, shift(weights, unit), row, at, last)
            store_tile(shift(sums, unit), 0, vector)


@inlined
def _chain_entries(work: Work, entries: int, links: Any, touched: Any, piece: int, pieces: int) -> int:
    """Link each column's entries together, which transposes the batch without sorting it.

    This piece's columns that have any are listed in `touched`. Returns how many they are.
    """
    columns, last_entries = ints(work.entry_columns), ints(work.last_entries)
    listed = count = 0
    for entry in range(entries):
        column = columns[entry]
        if column >= 0 and (pieces == 1 or (column >> _RUN_BITS) % pieces == piece):
            link = last_entries[column]
            links[entry], last_entries[column] = link, entry
            touched[listed] = column | ~(link >> 31)  # -1 unless it is the column's first entry
            listed += 1
    # In a loop of its own, or each look at `last_entries` would wait for the one before.
    for at in range(listed):
        column = touched[count] = touched[at]
        count += column >= 0
    return count


@inlined
def _gradient(sums: Any, work: Work, links: Any, deltas: Floats, stride: int, entry: int) -> Any:
    """A tile of sums, plus value·δ[row] for the chain that starts at this entry."""
    rows, values = ints(work.entry_rows), floats(work.entry_values)
    while entry >= 0:
        sums = fma(load_tile(sums, shift(deltas, rows[entry] * stride), 0), values[entry], sums)
        entry = links[entry]
    return sums


@inlined
def _plain_steps(
    nothing: Any, width: int, work: Work, layer: Layer, weights: Floats, unit: int, links: Any, touched: Any,
    count: int, rate: float,
) -> Any:  # fmt: skip
    """Step `width` units of the touched columns, each at its own rate. Returns a tile of Σ gradient²."""
    last_entries, rates, stride = ints(work.last_entries), floats(work.sparse_rates), work.sparse_stride
    weights, deltas, delta_stride = shift(weights, unit), shift(floats(layer.deltas), unit), layer.stride
    squares = nothing
    for index in range(count):
        column, coming = touched[index], touched[min(index + _AHEAD, count - 1)]
        prefetch(rates, coming)
        prefetch(last_entries, coming)
        for line in range(0, width, LINE):
            prefetch(weights, coming * stride + line)
        gradient = _gradient(nothing, work, links, deltas, delta_stride, last_entries[column])
        squares = fma(gradient, gradient, squares)
        own = shift(weights, column * stride)
        store_tile(own, 0, fma(gradient, -rate * rates[column], load_tile(nothing, own, 0)))
    return squares


@Part
def step(
    work: Work,
    layer: Layer,
    chunk: Chunk,
    parameters: Floats,
    update: Update,
    rate: float,
    lazy: int,
    gradients: Floats,
    batch: Longs,
    rows: int,
    worker: int,
    piece: int,
    pieces: int,
) -> float:
    """∂loss/∂W[column] = Σ value·δ[row], for this piece's columns. Returns its squared norm."""
    last_entries, touched = ints(work.last_entries), shift(ints(work.touched), worker * work.nonzeros)
    links = shift(ints(work.entry_links), worker * work.nonzeros)
    weights, deltas = shift(parameters, work.sparse_at), floats(layer.deltas)
    units, wide_units, stride = layer.columns, layer.columns // WIDE * WIDE, work.sparse_stride
    count = _chain_entries(work, _count_entries(chunk, batch, rows), links, touched, piece, pieces)

    squares = zero()
    if work.sparse_rates:
        for unit in range(0, wide_units, WIDE):
            tile = _plain_steps(zero_wide(), WIDE, work, layer, weights, unit, links, touched, count, rate)
            store_tile(gradients, 0, tile)
            for lane in range(0, WIDE, LANES):
                squares = squares + load(gradients, lane)
        for unit in range(wide_units, units, LANES):
            squares = squares + _plain_steps(
                zero(), LANES, work, layer, weights, unit, links, touched, count, rate
            )
        for index in range(count):
            last_entries[touched[index]] = -1
        return total(squares)

    for index in range(count if lazy else work.sparse):
        column = index
        if lazy:
            column, coming = touched[index], touched[min(index + _AHEAD // 4, count - 1)] * stride
            for unit in range(0, units, LINE):
                for copy in range(3 if update.adam else 2):  # the weights and their moments
                    prefetch(weights, coming + copy * update.moment_distance + unit)
        elif (column >> _RUN_BITS) % pieces != piece:
            continue
        entry, last_entries[column] = last_entries[column], -1
        for unit in range(0, wide_units, WIDE):
            tile = _gradient(zero_wide(), work, links, shift(deltas, unit), layer.stride, entry)
            store_tile(shift(gradients, unit), 0, tile)
        for unit in range(wide_units, units, LANES):
            vector = _gradient(zero(), work, links, shift(deltas, unit), layer.stride, entry)
            store_tile(shift(gradients, unit), 0, vector)
        squares = squares + apply_update(update, shift(weights, column * stride), gradients, 1, units, units)
    return total(squares)
