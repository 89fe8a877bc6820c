"""Prediction from trained weights, safe to call from several threads and after a fork."""

from collections.abc import Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from plainnet.encoders.rows import Rows
from plainnet.engines.fused.engine import FORWARD_BATCH
from plainnet.engines.fused.layout import Layout, aligned_zeros
from plainnet.engines.fused.threads import WORTH_A_THREAD, Threads
from plainnet.engines.fused.trees import CompiledTrees
from plainnet.engines.fused.workspace import Chunk, Workspace
from plainnet.engines.interface import StepRule
from plainnet.model.ensemble import Forward, Group, numpy_forward
from plainnet.model.layers import Weights
from plainnet.model.network import Network


class CompiledNetworks:
    """Members of one shape, laid out for the kernel."""

    def __init__(self, network: Network, members: Sequence[Weights]) -> None:
        self._network, self._layout = network, Layout(network)
        self._buffers = [aligned_zeros(self._layout.size) for _ in members]
        for buffer, weights in zip(self._buffers, members, strict=True):
            self._layout.write_weights(buffer, weights)
        self._addresses = np.array([buffer.ctypes.data for buffer in self._buffers], np.int64)
        self._row_work = network.dense_products + 500
        self._idle_spaces: list[Workspace] = []  # a list's pop and append are atomic, so this needs no lock

    def outputs(self, rows: Rows, threads: int = 1) -> np.ndarray:
        """Each member's last layer: (members, rows, outputs) float32."""
        self._network.check_rows(rows)
        chunk, order = Chunk(rows), np.arange(rows.length, dtype=np.int64)
        outputs = np.empty((len(self._buffers), rows.length, self._network.outputs), np.float32)
        work = len(self._buffers) * (
            rows.length * self._row_work + 8 * chunk.nonzeros * self._layout.inputs["sparse_stride"]
        )
        pool = Threads(max(1, min(threads, rows.length, int(work / WORTH_A_THREAD))))

        def run_share(lane: int) -> None:
            share = slice(rows.length * lane // pool.count, rows.length * (lane + 1) // pool.count)
            try:
                space = self._idle_spaces.pop()
            except IndexError:
                space = Workspace(self._layout, StepRule(FORWARD_BATCH))
            space.prepare(chunk, order[share])
            space.run(chunk, self._addresses, order[share], pool.stop, outputs=outputs[:, share])
            self._idle_spaces.append(space)

        pool.run([partial(run_share, lane) for lane in range(pool.count)], work / pool.count)
        pool.close()
        return outputs


_COMPILED: WeakKeyDictionary[Group, CompiledNetworks | CompiledTrees] = WeakKeyDictionary()


def fused_forward(threads: int = 1) -> Forward:
    """A `Forward` that runs the kernel. A linear model's float64 stays in NumPy."""
    return partial(_forward, threads)  # no closure, so that what holds it can be pickled


def _forward(threads: int, group: Group, rows: Rows) -> np.ndarray:
    if group.plan.precision != "float32":
        return numpy_forward(group, rows)
    if (compiled := _COMPILED.get(group)) is None:
        kind = CompiledTrees if group.network.trees else CompiledNetworks
        compiled = _COMPILED[group] = kind(group.network, group.weights)
    return compiled.outputs(rows, threads)
