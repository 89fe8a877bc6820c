"""The kernel that Python calls: many whole training steps, or forward passes alone, without the GIL.

A team of workers can share one network. Each takes its rows of the batch forward and backward; after a
barrier, each steps its rows of the weights. No sum is split, so the weights do not depend on the team's size.
"""

from typing import Annotated

import numpy as np
from numba import float64, from_dtype, int64

from plainnet.engines.fused import dense, embeddings, losses, muon, sparse
from plainnet.engines.fused.activations import activate
from plainnet.engines.fused.matrix import ROW_GROUP, multiply, transpose
from plainnet.engines.fused.memory import (
    doubles,
    floats,
    flush_denormals,
    longs,
    read_shared,
    shift,
    swap_float_mode,
    write_shared,
    yield_core,
)
from plainnet.engines.fused.noise import CATEGORY_STREAM, SPARSE_STREAM, first_counter
from plainnet.engines.fused.optimizers import apply_update, plan_update
from plainnet.engines.fused.records import (
    CHUNK,
    GRADIENT_TOTALS,
    LINE,
    RULE,
    WORK,
    Columns,
    Layers,
    Longs,
    Work,
)
from plainnet.engines.fused.rounding import multiply_rounded
from plainnet.engines.fused.skipping import multiply_skipping
from plainnet.support.jit import inlined
from plainnet.support.parts import Part, entry

_SPINS_BEFORE_YIELDING = 20_000


@inlined
def _share(count: int, worker: int, workers: int) -> tuple[int, int]:
    groups = (count + ROW_GROUP - 1) // ROW_GROUP
    return min(count, groups * worker // workers * ROW_GROUP), min(
        count, groups * (worker + 1) // workers * ROW_GROUP
    )


@inlined
def _barrier(arrivals: Longs, stop: Longs, worker: int, workers: int, number: int) -> None:
    """Wait until every worker has reached its barrier of this number, or the job is stopped."""
    if workers == 1:
        return
    write_shared(shift(arrivals, worker * LINE), number)
    for other in range(workers):
        spins = 0
        while read_shared(shift(arrivals, other * LINE)) < number and not read_shared(stop):
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                yield_core()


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
    totals: Annotated[np.ndarray, float64[::1]],
    stop_flag: Annotated[np.ndarray, int64[::1]],
    worker: int,
    workers: int,
) -> None:
    """Take the rows in `order` through the network a batch at a time, with a step at each of `rates`.

    With no rates nothing is trained or dropped, and the last layer is copied to `output_address`, if given.
    `members` are the addresses of their parameters, and their outputs lie `output_distance` floats apart.
    """
    work, rule, chunk, bottom, top = works[0], rules[0], chunks[0], layers[0], layers[len(layers) - 1]
    zeros, sums = floats(work.zeros), doubles(totals.ctypes.data)
    scratch = shift(floats(work.scratch), worker * work.scratch_size)
    arrivals, stop = longs(work.arrivals), longs(stop_flag.ctypes.data)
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
        batch, rows = shift(longs(order.ctypes.data), start), min(work.batch_size, len(order) - start)
        first, end = _share(rows, worker, workers)

        # Forward: the input, then z = a·W + b and a = f(z) for each layer, then the loss and its δ.
        embeddings.gather(work, bottom, chunk, batch, first, end, len(order) - start)
        if work.embedded_numbers:
            embeddings.embed_numbers(work, bottom, columns, parameters, first, end)
        if work.categories:
            counter = first_counter(seed, step, CATEGORY_STREAM)
            embeddings.embed_categories(
                work, bottom, columns, parameters, first, end, noise * rule.category_dropout, counter
            )
        if work.sparse:
            counter = first_counter(seed, step, SPARSE_STREAM)
            sparse.forward(
                work, bottom, chunk, parameters, batch, first, end, noise * rule.sparse_dropout, counter
            )
        for index in range(len(layers)):
            layer = layers[index]
            if layer.single:
                dense.forward_single(layer, parameters, first, end)
            else:
                dense.forward(layer, parameters, first, end, index == 0 and work.sparse > 0)
            if index < len(layers) - 1 and (noise * layer.dropout > 0 or not layer.rectified):
                activate(layer, first, end, noise * layer.dropout, first_counter(seed, step, index))
        if chunk.targets:
            losses.score(work, top, chunk, batch, first, end, rows, noise * rule.label_smoothing, sums)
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
        _barrier(arrivals, stop, worker, workers, 2 * number + 1)
        if read_shared(stop):  # a team-mate may not have written its rows
            break

        # The step: each gradient is applied as soon as it is made.
        rate = rates[number]
        update = plan_update(rule, work.moment_distance, rate, step)
        for index in range(len(layers)):
            layer = layers[index]
            squares = 0.0
            if layer.muon:
                if index % workers == worker:
                    squares += muon.step_matrix(work, layer, rule, parameters, scratch, rows, rate)
                    dense.copy_transposed(layer, parameters, int64(0), layer.inputs)
            elif not layer.single:
                first_input, end_input = _share(layer.inputs, worker, workers)
                squares += dense.step_weights(
                    layer, parameters, update, zeros, scratch, rows, first_input, end_input
                )
            if index % workers == worker:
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
                workers,
            )
        if len(columns):
            bin_update = plan_update(rule, work.moment_distance, rate * rule.bin_rate, step)
            level_update = plan_update(rule, work.moment_distance, rate * rule.level_rate, step)
            for index in range(worker, len(columns), workers):
                column = columns[index]
                if index < work.embedded_numbers:
                    embeddings.step_number(
                        work, bottom, column, index, parameters, update, bin_update, scratch, rows
                    )
                else:
                    embeddings.step_category(
                        work, bottom, column, index, parameters, level_update, scratch, rows
                    )
        _barrier(arrivals, stop, worker, workers, 2 * number + 2)

    swap_float_mode(int64(0), float_mode)


def parts_for(work: Work, layers: Layers) -> list[Part]:
    """All that `run_batches` can call for this network, the slowest to compile first."""
    wanted = {
        run_batches: True,
        losses.score: True,
        multiply: True,
        muon.step_matrix: layers["muon"].any(),
        multiply_rounded: layers["rounded"].any(),
        multiply_skipping: (layers["skips_inputs"] | layers["skips_deltas"]).any(),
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
