"""The kernel that Python calls: many whole training steps, or forward passes alone, without the GIL.

A team of workers can share one network. A step has two phases: pieces of the batch go forward and backward,
and then pieces of the weights are stepped. No sum is split, so the weights do not depend on the team.
"""

from typing import Annotated

import numpy as np
from numba import float64, from_dtype, int64

from plainnet.engines.fused import dense, embeddings, losses, muon, sparse
from plainnet.engines.fused.activations import activate
from plainnet.engines.fused.matrix import multiply, transpose
from plainnet.engines.fused.memory import (
    doubles,
    floats,
    flush_denormals,
    longs,
    read_shared,
    shift,
    swap_float_mode,
)
from plainnet.engines.fused.noise import CATEGORY_STREAM, SPARSE_STREAM, first_counter
from plainnet.engines.fused.optimizers import apply_update, plan_update
from plainnet.engines.fused.records import (
    CHUNK,
    GRADIENT_TOTALS,
    RULE,
    WORK,
    Columns,
    Layers,
    Work,
)
from plainnet.engines.fused.rounding import CAN_ROUND, multiply_rounded
from plainnet.engines.fused.skipping import CAN_SKIP, multiply_row, multiply_skipping
from plainnet.engines.fused.team import NO_PIECE, next_piece, share
from plainnet.support.parts import Part, entry


@entry
def run_batches(
    works: Annotated[np.ndarray, from_dtype(WORK)[::1]],
    layers: Layers,
    columns: Columns,
    rules: Annotated[np.ndarray, from_dtype(RULE)[::1]],
    chunks: Annotated[np.ndarray, from_dtype(CHUNK)[::1]],
    members: Annotated[np.ndarray, int64[::1]],
    order: Annotated[np.ndarray, int64[::1]],
    rates: Annotated[np.ndarray, float64[::1]],
    seed: int,
    first_step: int,
    output_address: int,
    output_distance: int,
    stop_flag: Annotated[np.ndarray, int64[::1]],
    worker: int,
) -> None:
    """Take the rows in `order` through the network a batch at a time, with a step at each of `rates`.

    With no rates nothing is trained or dropped, and the last layer is copied to `output_address`, if given.
    `members` are the addresses of their parameters, and their outputs lie `output_distance` floats apart.
    """
    work, rule, chunk, bottom, top = works[0], rules[0], chunks[0], layers[0], layers[len(layers) - 1]
    zeros, totals = floats(work.zeros), doubles(work.totals)
    scratch = shift(floats(work.scratch), worker * work.scratch_size)
    counters, stop, workers = longs(work.counters), longs(stop_flag.ctypes.data), work.workers
    dealt = int64(0)  # pieces, to each worker
    training = len(rates) > 0
    noise = 1.0 if training else 0.0
    float_mode = flush_denormals()

    batches = (len(order) + work.batch_size - 1) // work.batch_size
    for turn in range(len(members) * batches):
        if read_shared(stop):
            break
        member, number = turn // batches, turn % batches
        parameters = floats(members[member])
        start, step = number * work.batch_size, first_step + number
        batch, rows_left = shift(longs(order.ctypes.data), start), len(order) - start
        rows = work.batch_size if work.batch_size < rows_left else rows_left

        each, piece = work.row_pieces, int64(NO_PIECE)
        dealt += each
        while True:
            piece = next_piece(piece, each, dealt, counters, stop, worker, workers)
            if piece == NO_PIECE:
                break
            first, end = share(rows, piece, each * workers)
            sums = shift(totals, piece * work.totals_stride)

            # Forward: the input, then z = a·W + b and a = f(z) for each layer, then the loss and its δ.
            embeddings.gather(work, bottom, chunk, batch, first, end, rows_left)
            if work.embedded_numbers:
                embeddings.embed_numbers(work, bottom, columns, parameters, first, end)
            if work.categories:
                counter = first_counter(seed, step, int64(CATEGORY_STREAM))
                embeddings.embed_categories(
                    work, bottom, columns, parameters, first, end, noise * rule.category_dropout, counter
                )
            if work.sparse:
                counter = first_counter(seed, step, int64(SPARSE_STREAM))
                sparse.forward(
                    work, bottom, chunk, parameters, batch, first, end, noise * rule.sparse_dropout, counter
                )
            for index in range(len(layers)):
                layer = layers[index]
                if layer.single:
                    dense.forward_single(layer, parameters, first, end)
                elif CAN_SKIP and work.batch_size == 1 and first < end:
                    dense.forward_row(layer, parameters, index == 0 and work.sparse > 0)
                else:
                    dense.forward(layer, parameters, first, end, index == 0 and work.sparse > 0)
                if index < len(layers) - 1 and (noise * layer.dropout > 0 or not layer.rectified):
                    activate(layer, first, end, noise * layer.dropout, first_counter(seed, step, index))
            if chunk.targets and work.loss < losses.BINARY:
                losses.score_amounts(work, top, chunk, batch, first, end, rows, sums)
            elif chunk.targets:
                smoothing = noise * rule.label_smoothing
                losses.score_classes(work, top, chunk, batch, first, end, rows, smoothing, sums)
            if output_address:
                out = shift(floats(output_address), member * output_distance + start * top.units)
                for row in range(first, end):
                    for unit in range(top.units):
                        out[row * top.units + unit] = floats(top.sums)[row * top.stride + unit]
            if not training:
                continue

            # Backward: every δ is found before any weight moves.
            for index in range(len(layers) - 1, -1, -1):
                if layers[index].back_columns:
                    dense.backward(layers, index, parameters, zeros, first, end)
        if not training or read_shared(stop):  # once stopped, a team-mate may not have written its rows
            continue

        # The step: each gradient is applied as soon as it is made.
        rate = rates[number]
        update = plan_update(rule, work.moment_distance, rate, step)
        each, pieces = work.step_pieces, work.step_pieces * workers
        dealt += each
        while True:
            piece = next_piece(piece, each, dealt, counters, stop, worker, workers)
            if piece == NO_PIECE:
                break
            sums = shift(totals, piece * work.totals_stride)
            for index in range(len(layers)):
                layer = layers[index]
                squares = 0.0
                if layer.muon:
                    if index % pieces == piece:
                        squares += muon.step_matrix(work, layer, rule, parameters, scratch, rows, rate)
                        dense.copy_transposed(layer, parameters, int64(0), layer.inputs)
                elif not layer.single:
                    first_input, end_input = share(layer.inputs, piece, pieces)
                    squares += dense.step_weights(
                        layer, parameters, update, zeros, scratch, rows, first_input, end_input
                    )
                if index % pieces == piece:
                    squares += dense.step_bias(layer, parameters, update, floats(work.one), scratch, rows)
                    if layer.single:
                        squares += dense.step_single(layer, parameters, update, scratch, rows)
                sums[GRADIENT_TOTALS + index] += squares
            if work.sparse:
                sums[GRADIENT_TOTALS] += sparse.step(
                    work,
                    bottom,
                    chunk,
                    parameters,
                    update,
                    rate,
                    rule.lazy_sparse,
                    scratch,
                    batch,
                    rows,
                    worker,
                    piece,
                    pieces,
                )
            if len(columns):
                bin_update = plan_update(rule, work.moment_distance, rate * rule.bin_rate, step)
                level_update = plan_update(rule, work.moment_distance, rate * rule.level_rate, step)
                for index in range(piece, len(columns), pieces):
                    column = columns[index]
                    if index < work.embedded_numbers:
                        embeddings.step_number(
                            work, bottom, column, index, parameters, update, bin_update, scratch, rows
                        )
                    else:
                        embeddings.step_category(
                            work, bottom, column, index, parameters, level_update, scratch, rows
                        )

    swap_float_mode(int64(0), float_mode)


def parts_for(work: Work, layers: Layers) -> list[Part]:
    """All that `run_batches` can call for this network, the slowest to compile first."""
    wanted = {
        run_batches: True,
        losses.score_amounts: work["loss"] < losses.BINARY,
        multiply: True,
        muon.step_matrix: layers["muon"].any(),
        multiply_rounded: layers["rounded"].any(),
        multiply_skipping: (layers["skips_inputs"] | layers["skips_deltas"]).any(),
        multiply_row: CAN_SKIP and work["batch_size"] == 1,
        losses.score_classes: work["loss"] >= losses.BINARY,
        activate: len(layers) > 1,
        sparse.step: work["sparse"],
        sparse.forward: work["sparse"],
        embeddings.gather: True,
        embeddings.embed_numbers: work["embedded_numbers"],
        embeddings.step_number: work["embedded_numbers"],
        apply_update: True,
        dense.weight_gradient: True,
        transpose: True,
        embeddings.embed_categories: work["categories"],
        embeddings.step_category: work["categories"],
    }
    return [part for part, used in wanted.items() if used]


# What the default needs for any table, the slowest to compile first. `head_start` begins on them.
USUAL_PARTS = [
    run_batches,
    multiply,
    muon.step_matrix,
    *([multiply_rounded] if CAN_ROUND else [multiply_skipping] if CAN_SKIP else []),
    embeddings.gather,
    activate,
    embeddings.step_number,
    embeddings.embed_numbers,
    apply_update,
    dense.weight_gradient,
    embeddings.embed_categories,
    embeddings.step_category,
    transpose,
]
