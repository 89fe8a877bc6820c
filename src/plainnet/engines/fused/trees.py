"""The forward pass of boosted trees: a walk for a few rows, and a sweep for many.

Both add a row's leaves in the trees' order, in float64, so they give the same floats.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from plainnet.encoders.rows import Rows
from plainnet.engines.fused.threads import run_on_rows
from plainnet.engines.fused.tree_sweep import Sweep
from plainnet.model.layers import Weights
from plainnet.model.network import Network
from plainnet.support.jit import kernel

_FEWEST_ROWS_TO_SWEEP = 2048  # fewer are walked before the sweep's tables are made

_SPLIT = np.dtype([("feature", np.uint32), ("threshold", np.float32), ("children", np.int32, 2)])


@kernel
def _walk(
    inputs: np.ndarray,
    roots: np.ndarray,
    targets: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
    room: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the leaves that each row of `inputs` reaches to its `sums`. `room` is (3, trees) int32.

    All the trees go down a level together, in a loop that does nothing else and never branches, so many
    splits are fetched at once. Indexes are unsigned, to spare Numba's test for a negative one.
    """
    nodes, owners, reached = room[0], room[1], room[2]  # the first two are of the trees that still move
    for row in range(len(inputs)):
        values, moving = inputs[row], len(roots)
        for tree in range(moving):
            nodes[tree], owners[tree] = roots[tree], tree
        while moving:
            count, moving = moving, 0
            for at in range(count):
                node, owner = nodes[at], owners[at]
                reached[np.uint32(owner)] = nodes[np.uint32(moving)] = node
                owners[np.uint32(moving)] = owner
                moving += node >= 0
            for at in range(moving):
                split = splits[np.uint32(nodes[at])]
                nodes[at] = split.children[np.uint32(values[split.feature] > split.threshold)]
        for tree in range(len(roots)):
            sums[row, np.uint32(targets[tree])] += leaves[np.uint32(~reached[tree])]


class CompiledTrees:
    """As `CompiledNetworks`, for trees under one dense layer."""

    def __init__(self, network: Network, members: Sequence[Weights]) -> None:
        assert network.trees
        self._network, self._trees = network, network.trees
        trees, (last,) = network.trees, network.dense
        splits = np.empty(len(trees.features), _SPLIT)
        splits["feature"], splits["threshold"] = trees.features, trees.thresholds
        splits["children"] = trees.children
        self._arrays = np.array(trees.roots), np.array(trees.targets), splits, np.array(trees.leaves)
        matrices = np.array([last.matrix(weights) for weights in members])  # (members, 1 + sums, outputs)
        self._weights, self._biases = matrices[:, 1 : 1 + last.inputs], matrices[:, :1]

    @cached_property
    def _sweep(self) -> Sweep | None:
        return Sweep.of(self._trees)

    def outputs(self, rows: Rows, threads: int = 1) -> np.ndarray:
        self._network.check_rows(rows)
        inputs, sums = self._trees.inputs(rows), np.zeros((rows.length, self._trees.outputs))
        sweep = self._sweep if rows.length >= _FEWEST_ROWS_TO_SWEEP else None
        add_leaves = sweep.add_leaves if sweep else self._add_leaves
        work = rows.length * self._network.row_work
        run_on_rows(lambda share, _: add_leaves(inputs[share], sums[share]), rows.length, work, threads)
        return sums.astype(np.float32) @ self._weights + self._biases

    def bound(self, rows: Rows, outputs: np.ndarray) -> Callable[[], object]:
        """As in `CompiledNetworks`."""
        self._network.check_rows(rows)
        trees, (length, width) = self._trees, self._trees.inputs(rows).shape
        # The kernel reads the numbers from a copy, and the levels' values from the columns after them.
        inputs, sums = np.empty((length, width), np.float32), np.empty((length, trees.outputs))
        numbers, levels = np.hsplit(inputs, [trees.numbers])
        first_levels = np.cumsum([0, *trees.levels[:-1]], dtype=np.int32)
        walk = partial(_walk, inputs, *self._arrays, self._new_room(), sums)

        def write_outputs() -> None:
            if rows.numbers is not None:
                numbers[:] = rows.numbers
            if rows.codes is not None:
                levels[:] = trees.level_values.take(rows.codes + first_levels)
            sums.fill(0)
            walk()
            np.add(sums.astype(np.float32) @ self._weights, self._biases, out=outputs)

        return write_outputs

    def _add_leaves(self, inputs: np.ndarray, sums: np.ndarray) -> None:
        _walk(inputs, *self._arrays, self._new_room(), sums)

    def _new_room(self) -> np.ndarray:
        return np.empty((3, len(self._trees.roots)), np.int32)
