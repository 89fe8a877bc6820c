"""The forward pass of boosted trees."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from plainnet.encoders.rows import Rows
from plainnet.engines.fused.threads import WORTH_A_THREAD, Threads
from plainnet.model.layers import Weights
from plainnet.model.network import Network
from plainnet.support.jit import kernel

_ROWS_A_BLOCK = 256  # a tree stays in cache while these pass through it


@kernel
def _add_leaves(
    inputs: np.ndarray,
    roots: np.ndarray,
    targets: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    for start in range(0, len(inputs), _ROWS_A_BLOCK):
        for tree in range(len(roots)):
            for row in range(start, min(start + _ROWS_A_BLOCK, len(inputs))):
                node = roots[tree]
                while node >= 0:
                    node = children[node, int(inputs[row, features[node]] > thresholds[node])]
                sums[row, targets[tree]] += leaves[~node]


class CompiledTrees:
    """As `CompiledNetworks`, for trees under one dense layer."""

    def __init__(self, network: Network, members: Sequence[Weights]) -> None:
        assert network.trees
        self._network, self._trees, self._members = network, network.trees, members

    def outputs(self, rows: Rows, threads: int = 1) -> np.ndarray:
        self._network.check_rows(rows)
        trees, work = self._trees, rows.length * self._network.row_work
        inputs, sums = trees.inputs(rows), np.zeros((rows.length, trees.outputs))
        arrays = trees.roots, trees.targets, trees.features, trees.thresholds, trees.children, trees.leaves
        pool = Threads(max(1, min(threads, rows.length, int(work / WORTH_A_THREAD))))
        ends = [rows.length * lane // pool.count for lane in range(pool.count + 1)]
        shares = map(slice, ends, ends[1:])
        pool.run([partial(_add_leaves, inputs[own], *arrays, sums[own]) for own in shares], work / pool.count)
        pool.close()
        (last,), x = self._network.dense, sums.astype(np.float32)
        return np.array([last.forward(x, rows, *last.own(weights)) for weights in self._members])
