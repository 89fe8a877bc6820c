"""The first layer's sparse part. Under the lazy rule a step costs in proportion to the batch's non-zeros."""

from numba import float32

from plainnet.engines.fused.memory import floats, ints, longs, prefetch, shift
from plainnet.engines.fused.noise import draw
from plainnet.engines.fused.optimizers import Update, apply_update, clear
from plainnet.engines.fused.records import LINE, Chunk, Floats, Layer, Longs, Work
from plainnet.engines.fused.vector import LANES, fma, load, store, total, zero
from plainnet.support.jit import inlined
from plainnet.support.parts import Part

_AHEAD = 6  # rows of W are scattered in memory, so they are asked for early
_RUN_BITS = 4  # a worker owns runs of 16 columns: one cache line of `last_entries`


@inlined
def _count_entries(chunk: Chunk, batch: Longs, rows: int) -> int:
    starts, count = longs(chunk.sparse_starts), 0
    for row in range(rows):
        count += starts[batch[row] + 1] - starts[batch[row]]
    return count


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
    starts, columns, values = (
        longs(chunk.sparse_starts),
        ints(chunk.sparse_columns),
        floats(chunk.sparse_values),
    )
    entry_columns, entry_rows, entry_values = (
        ints(work.entry_columns),
        ints(work.entry_rows),
        floats(work.entry_values),
    )
    weights, bias = shift(parameters, work.sparse_at), shift(parameters, layer.bias_at)
    units, stride, gain = layer.columns, work.sparse_stride, float32(1.0 / (1.0 - dropout))
    entry = _count_entries(chunk, batch, first)
    for row in range(first, end):
        kept = row_start = entry
        for at in range(starts[batch[row]], starts[batch[row] + 1]):
            entry_columns[kept], entry_rows[kept], entry_values[kept] = columns[at], row, values[at] * gain
            kept += (draw(counter + entry) >= float32(dropout)) & (values[at] != 0)
            entry += 1
        for dropped in range(kept, entry):
            entry_columns[dropped] = -1

        sums = shift(floats(layer.sums), row * layer.stride)
        for unit in range(0, units, LANES):
            store(sums, unit, load(bias, unit))
        for at in range(row_start, kept):
            coming = entry_columns[min(at + _AHEAD, kept - 1)] * stride
            for unit in range(0, units, LINE):
                prefetch(weights, coming + unit)
            column_weights, value = shift(weights, entry_columns[at] * stride), entry_values[at]
            for unit in range(0, units, LANES):
                store(sums, unit, fma(load(column_weights, unit), value, load(sums, unit)))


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
    workers: int,
) -> float:
    """∂loss/∂W[column] = Σ value·δ[row], for this worker's columns. Returns its squared norm."""
    entry_columns, entry_rows, entry_values = (
        ints(work.entry_columns),
        ints(work.entry_rows),
        floats(work.entry_values),
    )
    links, last_entries = ints(work.entry_links), ints(work.last_entries)
    touched = shift(ints(work.touched), worker * work.nonzeros)
    weights, deltas = shift(parameters, work.sparse_at), floats(layer.deltas)
    units, stride, delta_stride = layer.columns, work.sparse_stride, layer.stride

    # Chain each column's entries together, which transposes the batch without sorting it.
    count = 0
    for entry in range(_count_entries(chunk, batch, rows)):
        column = entry_columns[entry]
        if column >= 0 and (workers == 1 or (column >> _RUN_BITS) % workers == worker):
            links[entry], last_entries[column] = last_entries[column], entry
            touched[count] = column
            count += links[entry] < 0

    squares = zero()
    plain = work.sparse_rates != 0
    copies = 1 if plain else 3 if update.adam else 2  # the weights and their moments
    for index in range(count if lazy or plain else work.sparse):
        column = index
        if lazy or plain:
            column, coming = touched[index], touched[min(index + _AHEAD, count - 1)] * stride
            for unit in range(0, units, LINE):
                for copy in range(copies):
                    prefetch(weights, coming + copy * update.moment_distance + unit)
        elif (column >> _RUN_BITS) % workers != worker:
            continue
        clear(gradients, units)
        entry, last_entries[column] = last_entries[column], -1
        while entry >= 0:
            row_deltas, value = shift(deltas, entry_rows[entry] * delta_stride), entry_values[entry]
            for unit in range(0, units, LANES):
                store(gradients, unit, fma(load(row_deltas, unit), value, load(gradients, unit)))
            entry = links[entry]
        column_weights = shift(weights, column * stride)
        if plain:
            size = -rate * floats(work.sparse_rates)[column]
            for unit in range(0, units, LANES):
                gradient = load(gradients, unit)
                squares = fma(gradient, gradient, squares)
                store(column_weights, unit, fma(gradient, size, load(column_weights, unit)))
        else:
            squares = squares + apply_update(update, column_weights, gradients, 1, units, units)
    return total(squares)
