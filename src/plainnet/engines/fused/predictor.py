"""Prediction from trained weights, safe to call from several threads and after a fork."""

from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from plainnet.encoders.rows import Rows
from plainnet.engines.fused.engine import FORWARD_BATCH
from plainnet.engines.fused.layout import Layout, aligned_zeros
from plainnet.engines.fused.threads import Threads, run_on_rows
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

        def run_share(share: slice, stop: np.ndarray) -> None:
            try:
                space = self._idle_spaces.pop()
            except IndexError:
                space = Workspace(self._layout, StepRule(FORWARD_BATCH))
            space.prepare(chunk, order[share])
            space.run(chunk, self._addresses, order[share], stop, outputs=outputs[:, share])
            self._idle_spaces.append(space)

        run_on_rows(run_share, rows.length, work, threads)
        return outputs

    def bound(self, rows: Rows, outputs: np.ndarray) -> Callable[[], object]:
        """A call that writes to `outputs` for whatever a few dense rows then hold, on one thread at a time.

        The rows are checked only now, so no code may later be higher than it is.
        """
        self._network.check_rows(rows)
        space, order = Workspace(self._layout, StepRule(rows.length)), np.arange(rows.length, dtype=np.int64)
        return partial(space.run, Chunk(rows), self._addresses, order, Threads(1).stop, outputs=outputs)


_COMPILED: WeakKeyDictionary[Group, CompiledNetworks | CompiledTrees] = WeakKeyDictionary()


def fused_forward(threads: int = 1) -> Forward:
    """A `Forward` that runs the kernel. A linear model's float64 stays in NumPy."""
    return partial(_forward, threads)  # no closure, so that what holds it can be pickled


def _forward(threads: int, group: Group, rows: Rows) -> np.ndarray:
    if group.plan.precision != "float32":
        return numpy_forward(group, rows)
    return compiled(group).outputs(rows, threads)


def compiled(group: Group) -> CompiledNetworks | CompiledTrees:
    """A group of float32 members, laid out for its kernel once."""
    if (laid_out := _COMPILED.get(group)) is None:
        kind = CompiledTrees if group.network.trees else CompiledNetworks
        laid_out = _COMPILED[group] = kind(group.network, group.weights)
    return laid_out
