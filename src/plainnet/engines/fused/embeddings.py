"""The first layer's dense input: plain numbers, pixels, and the embeddings with their gradients."""

from numba import float32

from plainnet.engines.fused.memory import floats, ints, octets, prefetch, shift
from plainnet.engines.fused.noise import draw
from plainnet.engines.fused.optimizers import Update, apply_update, clear
from plainnet.engines.fused.records import LINE, Chunk, Column, Columns, Floats, Layer, Longs, Work
from plainnet.engines.fused.vector import (
    LANES,
    QUAD,
    count_up_to,
    fma,
    load_bytes,
    load_quad,
    store,
    zero_quad,
)
from plainnet.support.parts import Part

_ROWS_AHEAD = 40  # shuffled rows miss the cache, so they are asked for early
_IMAGES_AHEAD = 4


@Part
def gather(
    work: Work, layer: Layer, chunk: Chunk, batch: Longs, first: int, end: int, rows_left: int
) -> None:
    """Copy the batch's rows first..end: plain values to the input, and those to embed to their columns.

    `batch` goes on into the next batches, for `rows_left` rows in all.
    """
    numbers, embedded, categories, pixels = work.numbers, work.embedded_numbers, work.categories, work.pixels
    values, entries, column_stride = floats(work.values), ints(work.entries), work.column_stride
    all_numbers, all_codes, all_pixels = floats(chunk.numbers), ints(chunk.codes), octets(chunk.pixels)
    targets, target_width, stride = floats(chunk.targets), work.target_width, layer.input_stride
    plain = shift(floats(layer.input), (embedded + categories) * work.embedding_width)
    has_targets = chunk.targets != 0
    for row in range(first, end):
        ahead = batch[row + _ROWS_AHEAD if row + _ROWS_AHEAD < rows_left else row]
        # An absent array has the address 0, and asking for that walks the page tables every time.
        if numbers:
            prefetch(all_numbers, ahead * numbers)
            prefetch(all_numbers, (ahead + 1) * numbers - 1)
        if categories:
            prefetch(all_codes, ahead * categories)
        if has_targets:
            prefetch(targets, ahead * target_width)
        row_numbers, to = shift(all_numbers, batch[row] * numbers), shift(plain, row * stride - embedded)
        column = embedded
        while column + QUAD <= numbers:
            store(to, column, load_quad(row_numbers, column))
            column += QUAD
        while column < numbers:
            to[column] = row_numbers[column]
            column += 1

    for column in range(embedded):
        for row in range(first, end):
            values[column * column_stride + row] = all_numbers[batch[row] * numbers + column]
    for column in range(categories):
        for row in range(first, end):
            entries[(embedded + column) * column_stride + row] = all_codes[batch[row] * categories + column]

    # The table is read a pixel at a time, but byte / 255 can be worked out a vector at a time.
    pixel_values, divided = floats(work.pixel_values), work.unit_pixels * (pixels // LANES * LANES)
    for row in range(first, end if pixels else first):
        ahead = batch[row + _IMAGES_AHEAD if row + _IMAGES_AHEAD < rows_left else row]
        for pixel in range(0, pixels, 4 * LINE):
            prefetch(all_pixels, ahead * pixels + pixel)
        to, row_pixels = (
            shift(plain, row * stride + numbers - embedded),
            shift(all_pixels, batch[row] * pixels),
        )
        for pixel in range(0, divided, LANES):
            store(to, pixel, load_bytes(row_pixels, pixel) / 255.0)
        for pixel in range(divided, pixels):
            to[pixel] = pixel_values[row_pixels[pixel]]


@Part
def embed_numbers(
    work: Work, layer: Layer, columns: Columns, parameters: Floats, first: int, end: int
) -> None:
    """x·slope + (the sum of the bins below x) + fraction·(x's own bin)."""
    width, input_stride = work.embedding_width, layer.input_stride
    for index in range(work.embedded_numbers):
        column, start = columns[index], index * work.column_stride
        values, fractions = shift(floats(work.values), start), shift(floats(work.fractions), start)
        bins, knots, inverse_widths = (
            shift(ints(work.entries), start),
            floats(column.knots),
            floats(column.inverse_widths),
        )
        # A search without branches, eight knots at a time: first among every eighth, and then between those.
        # The padding is NaN, which no value reaches, so that even infinity stays inside the table.
        eighths, last_bin = floats(column.eighth_knots), column.entries - 1
        for row in range(first, end):
            bins[row] = count_up_to(eighths, values[row])
        for at in range(8, last_bin // 8, 8):
            for row in range(first, end):
                bins[row] += count_up_to(shift(eighths, at), values[row])
        for row in range(first, end):
            found = 8 * bins[row]
            bins[row] = found + count_up_to(shift(knots, found + 1), values[row])
        for row in range(first, end):
            found = bins[row]
            fraction = (values[row] - knots[found]) * inverse_widths[found]
            fraction = float32(0) if fraction < 0 else fraction
            fractions[row] = float32(1) if fraction > 1 else fraction
        table, running = shift(parameters, column.table_at), shift(parameters, column.running_at)
        out = shift(floats(layer.input), index * width)
        for lane in range(0, width, QUAD):
            slope = load_quad(parameters, column.slope_at + lane)
            for row in range(first, end):
                at = bins[row] * width + lane
                piecewise = fma(load_quad(table, at), fractions[row], load_quad(running, at))
                store(out, row * input_stride + lane, fma(slope, values[row], piecewise))


@Part
def step_number(
    work: Work,
    layer: Layer,
    column: Column,
    index: int,
    parameters: Floats,
    slope_update: Update,
    bin_update: Update,
    scratch: Floats,
    rows: int,
) -> None:
    """A bin's gradient is fraction·δ from the rows inside it, plus δ from every row above it."""
    width, input_stride, start = work.embedding_width, layer.input_stride, index * work.column_stride
    values, fractions = shift(floats(work.values), start), shift(floats(work.fractions), start)
    bins, deltas = shift(ints(work.entries), start), shift(floats(layer.input_deltas), index * width)
    entries = column.entries
    size = (entries * width + LINE - 1) // LINE * LINE
    bin_gradients, inside, slope_gradients = scratch, shift(scratch, size), shift(scratch, 2 * size)
    clear(scratch, 2 * size + width)
    for lane in range(0, width, QUAD):
        slope_gradient = zero_quad()
        for row in range(rows):
            delta, at = load_quad(deltas, row * input_stride + lane), bins[row] * width + lane
            slope_gradient = fma(delta, values[row], slope_gradient)
            store(bin_gradients, at, fma(delta, fractions[row], load_quad(bin_gradients, at)))
            store(inside, at, load_quad(inside, at) + delta)
        store(slope_gradients, lane, slope_gradient)
        above = zero_quad()
        for entry in range(entries - 1, -1, -1):
            at = entry * width + lane
            store(bin_gradients, at, load_quad(bin_gradients, at) + above)
            above = above + load_quad(inside, at)
    table, running = shift(parameters, column.table_at), shift(parameters, column.running_at)
    apply_update(slope_update, shift(parameters, column.slope_at), slope_gradients, 1, width, width)
    apply_update(bin_update, table, bin_gradients, entries, width, width)
    for lane in range(0, width, QUAD):
        below = zero_quad()
        for entry in range(entries):
            store(running, entry * width + lane, below)
            below = below + load_quad(table, entry * width + lane)


@Part
def embed_categories(
    work: Work,
    layer: Layer,
    columns: Columns,
    parameters: Floats,
    first: int,
    end: int,
    dropout: float,
    counter: int,
) -> None:
    """Each code picks a row of its column's table."""
    width, input_stride, categories = work.embedding_width, layer.input_stride, work.categories
    for category in range(categories):
        index = work.embedded_numbers + category
        codes = shift(ints(work.entries), index * work.column_stride)
        table, out = shift(parameters, columns[index].table_at), shift(floats(layer.input), index * width)
        if dropout > 0:
            for row in range(first, end):
                codes[row] *= draw(counter + row * categories + category) >= float32(dropout)
        for lane in range(0, width, QUAD):
            for row in range(first, end):
                store(out, row * input_stride + lane, load_quad(table, codes[row] * width + lane))


@Part
def step_category(
    work: Work,
    layer: Layer,
    column: Column,
    index: int,
    parameters: Floats,
    update: Update,
    gradients: Floats,
    rows: int,
) -> None:
    """A level's gradient is the sum of δ over the rows that have it."""
    width, input_stride = work.embedding_width, layer.input_stride
    codes = shift(ints(work.entries), index * work.column_stride)
    deltas = shift(floats(layer.input_deltas), index * width)
    clear(gradients, column.entries * width)
    for lane in range(0, width, QUAD):
        for row in range(rows):
            at = codes[row] * width + lane
            store(gradients, at, load_quad(gradients, at) + load_quad(deltas, row * input_stride + lane))
    apply_update(update, shift(parameters, column.table_at), gradients, column.entries, width, width)
