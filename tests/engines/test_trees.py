"""The trees' two kernels, on trees of any shape, against a plain walk in Python."""

import numpy as np
import pytest

from plainnet.encoders.rows import Rows
from plainnet.engines.fused.tree_sweep import Sweep
from plainnet.engines.fused.trees import CompiledTrees
from plainnet.model.layers import Dense
from plainnet.model.network import Network
from plainnet.model.objectives import SquaredError
from plainnet.model.trees import Trees

NUMBERS, OUTPUTS = 3, 4


def random_trees(sizes, rng):
    """A tree with each of these numbers of splits. They are stored mixed, and one more has no root."""
    owners = rng.permutation(np.repeat(np.arange(len(sizes) + 1), [*sizes, 5]))
    leaves = rng.normal(size=50).astype(np.float32)
    # The roots, and then each split's two children. All start as leaves, which splits replace in turn.
    nodes = ~rng.integers(len(leaves), size=len(sizes) + 1 + 2 * len(owners), dtype=np.int32)
    open_places = [[tree] for tree in range(len(sizes) + 1)]
    for split, tree in enumerate(owners):
        places = open_places[tree]
        nodes[places.pop(rng.integers(len(places)))] = split
        places += [len(sizes) + 1 + 2 * split + side for side in (0, 1)]
    return Trees(
        NUMBERS,
        levels=(),
        sparse=0,
        outputs=OUTPUTS,
        level_values=np.empty(0, np.float32),
        roots=nodes[: len(sizes)],
        targets=rng.integers(OUTPUTS, size=len(sizes), dtype=np.int32),
        features=rng.integers(NUMBERS, size=len(owners), dtype=np.int32),
        thresholds=rng.normal(size=len(owners)).round(3).astype(np.float32),
        children=nodes[len(sizes) + 1 :].reshape(-1, 2),
        leaves=leaves,
    )


def walked(trees, row):
    sums = np.zeros(OUTPUTS)
    for node, target in zip(trees.roots, trees.targets, strict=True):
        while node >= 0:
            node = trees.children[node, int(row[trees.features[node]] > trees.thresholds[node])]
        sums[target] += trees.leaves[~node]
    return sums.astype(np.float32)


@pytest.mark.parametrize(
    ("sizes", "is_swept"),
    [
        ([], True),
        ([0, 0], True),
        ([1, 0, 30, 7], True),
        ([255] * 8 + [0, 3], True),  # over 255 thresholds for a feature
        ([256, 3], False),
    ],
)
def test_few_rows_and_many_reach_the_same_leaves_even_on_a_threshold(sizes, is_swept):
    rng = np.random.default_rng(len(sizes))
    trees, last = random_trees(sizes, rng), Dense(0, OUTPUTS, OUTPUTS)
    assert (Sweep.of(trees) is not None) == is_swept
    edges = np.float32([*trees.thresholds, *np.nextafter(trees.thresholds, np.float32(9)), -0.0, 1e12, -1e12])
    rows = Rows(5003, rng.choice(edges, (5003, NUMBERS)))
    weights = last.from_matrix(np.eye(1 + OUTPUTS, OUTPUTS, -1, np.float32) * 2)
    compiled = CompiledTrees(Network((trees, last), SquaredError(OUTPUTS)), [weights])

    many = compiled.outputs(rows, threads=2)[0]
    np.testing.assert_array_equal(many[-200:], [2 * walked(trees, row) for row in rows.numbers[-200:]])
    few = [compiled.outputs(rows.take(slice(start, start + 1000)))[0] for start in range(0, 5003, 1000)]
    np.testing.assert_array_equal(many, np.concatenate(few))
