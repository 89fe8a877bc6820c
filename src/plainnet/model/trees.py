"""Boosted trees as a layer, held as plain arrays, so that a blend needs LightGBM only to be trained."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from plainnet.encoders.rows import Rows
from plainnet.model.layers import Layer
from plainnet.support.errors import ensure, require

MAX_DEPTH = 1_000

_PATHS_A_BLOCK = 1 << 18  # rows × trees


@cache
def _first_levels(levels: tuple[int, ...]) -> np.ndarray:
    return np.cumsum([0, *levels[:-1]])


def tree_inputs(rows: Rows, levels: tuple[int, ...], level_values: np.ndarray) -> np.ndarray:
    """(rows, numbers + categories) float32: the numbers, then the number that each level stands for."""
    parts = [] if rows.numbers is None else [rows.numbers]
    if rows.codes is not None:
        parts.append(level_values[rows.codes + _first_levels(levels)])
    return np.concatenate(parts, axis=1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Trees(Layer):
    """Adds up the leaves that a row reaches. A node is a split's number or, if negative, ~(a leaf's)."""

    kind = "trees"

    numbers: int
    levels: tuple[int, ...]  # of each column of codes
    sparse: int  # columns that the rows have, and that no split reads
    outputs: int
    level_values: np.ndarray  # (all levels,) float32
    roots: np.ndarray  # (trees,) int32 nodes
    targets: np.ndarray  # (trees,) int32: the output that each adds to
    features: np.ndarray  # (splits,) int32: columns of `tree_inputs`
    thresholds: np.ndarray  # (splits,) float32
    children: np.ndarray  # (splits, 2) int32 nodes: for a value up to the threshold, and for one above it
    leaves: np.ndarray  # (leaves,) float32

    def __post_init__(self) -> None:
        def within(values: np.ndarray, lowest: int, end: int) -> bool:
            return values.dtype == np.int32 and bool(((values >= lowest) & (values < end)).all())

        splits, floats = self.features.size, (self.level_values, self.thresholds, self.leaves)
        ensure(
            all(each.dtype == np.float32 and each.ndim == 1 and np.isfinite(each).all() for each in floats)
            and self.level_values.size == sum(self.levels)
            and self.features.shape == self.thresholds.shape
            and self.children.shape == (splits, 2)
            and self.roots.shape == self.targets.shape == (self.roots.size,)
            and within(self.features, 0, self.numbers + len(self.levels))
            and within(self.targets, 0, self.outputs)
            and all(within(nodes, -self.leaves.size, splits) for nodes in (self.roots, self.children))
            # Every path ends, since each split leads only to later ones.
            and ((self.children < 0) | (self.children > np.arange(splits)[:, None])).all(),
            "The trees are inconsistent.",
        )
        # Otherwise a small file could make each of many trees walk one long chain.
        nodes = np.append(self.roots, self.children)
        ensure(np.bincount(nodes[nodes >= 0]).max(initial=0) <= 1, "The trees share a split.")
        require(self._has_depth_within(MAX_DEPTH), f"A tree may be at most {MAX_DEPTH:,} splits deep.")

    def _has_depth_within(self, most: int) -> bool:
        nodes = self.roots
        for _ in range(most + 1):
            if not len(splits := nodes[nodes >= 0]):
                return True
            nodes = self.children[splits].ravel()
        return False

    @property
    def reads(self) -> dict[str, int]:
        return {"numbers": self.numbers, "codes": len(self.levels), "sparse": self.sparse}

    def width_after(self, width: int) -> int:
        ensure(not width, "Trees must be the first layer.")
        return self.outputs

    def check(self, rows: Any) -> None:
        if self.levels:
            ensure((rows.codes.view(np.uint32) < self.levels).all(), "A category code is out of range.")

    def inputs(self, rows: Rows) -> np.ndarray:
        return tree_inputs(rows, self.levels, self.level_values)

    def forward(self, x: np.ndarray, rows: Rows, *weights: np.ndarray) -> np.ndarray:
        inputs, step = self.inputs(rows), max(1, _PATHS_A_BLOCK // max(self.outputs, len(self.roots)))
        sums = np.empty((rows.length, self.outputs), np.float32)
        for start in range(0, rows.length, step):
            block = inputs[start : start + step]
            nodes = np.tile(self.roots, len(block))
            moving = np.flatnonzero(nodes >= 0)
            while len(moving):  # every path goes down one level
                splits = nodes[moving]
                above = block[moving // len(self.roots), self.features[splits]] > self.thresholds[splits]
                nodes[moving] = below = self.children[splits, above.view(np.uint8)]
                moving = moving[below >= 0]
            places = (np.arange(len(block))[:, None] * self.outputs + self.targets).ravel()  # among the sums
            totals = np.bincount(places, self.leaves[~nodes], len(block) * self.outputs)
            sums[start : start + step] = totals.reshape(len(block), self.outputs)
        return sums
