"""Boosted trees on many rows: each split is put to a whole block of rows at once, a byte to a row.

A row's byte is its slot in the tree. All rows start in slot 0. A split leaves the rows that go left in their
slot, and moves those that go right to a new one. After the last split, each slot holds one leaf's rows.
That is more comparisons than a walk makes, but a vector register does 16 to 64 of them in one instruction.

A value is a byte too: how many of its feature's thresholds it is above. A page is up to 255 thresholds of
one feature, and has a byte for each row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from plainnet.engines.fused.layout import aligned_zeros
from plainnet.engines.fused.memory import doubles, floats, octets, shift
from plainnet.engines.fused.records import Floats
from plainnet.engines.fused.vector import LANES, Tile, broadcast, load_tile, store_tile, where_above, zeros_of
from plainnet.model.trees import Trees
from plainnet.support.jit import inlined, kernel

_BYTE = 255
_MOST_PAGES = 16_384  # which bounds a block's room

# A block's slots stay in eight registers, which hold four bytes in the place of each float.
_SLOTS, _RANKS = Tile(1, 8), Tile(1, 4)
_BLOCK = 4 * 8 * LANES  # rows
_first_slots, _no_ranks = zeros_of(_SLOTS), zeros_of(_RANKS)

_STEP = np.dtype([("page", np.int32), ("rank", np.uint8), ("slot", np.uint8)], align=True)


@intrinsic
def _split(_: Any, slots: Any, page: Any, rank: Any, slot: Any, new_slot: Any) -> Any:
    """The slots, with `new_slot` for each row that is in `slot` and whose byte in `page` is above `rank`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        as_bytes = ir.VectorType(ir.IntType(8), 4 * LANES)
        rank, slot, new_slot = (broadcast(builder, byte, 4 * LANES) for byte in arguments[2:])
        pages, moved = _SLOTS.read(builder, arguments[1], ir.IntType(64)(0)), []
        for registers in zip(_SLOTS.unpack(builder, arguments[0]), pages, strict=True):
            slots, ranks = (builder.bitcast(register, as_bytes) for register in registers)
            is_here, is_above = (
                builder.icmp_unsigned("==", slots, slot),
                builder.icmp_unsigned(">", ranks, rank),
            )
            slots = builder.select(builder.and_(is_here, is_above), new_slot, slots)
            moved.append(builder.bitcast(slots, _SLOTS.register))
        return _SLOTS.pack(builder, moved)

    return _SLOTS(slots, page, types.uint8, types.uint8, types.uint8), emit


@inlined
def _rank(values: Floats, thresholds: Floats, count: int) -> None:
    """Replace each of a block's values by how many of the increasing thresholds it is above."""
    for row in range(0, _BLOCK, 4 * LANES):
        some, ranks, rank = load_tile(_no_ranks(), shift(values, row), 0), _no_ranks(), _no_ranks()
        for at in range(count):
            rank = rank + 1.0
            ranks = where_above(some, thresholds[at], rank, ranks)
        store_tile(shift(values, row), 0, ranks)


@kernel
def _sweep(
    inputs: np.ndarray,
    page_features: np.ndarray,
    page_starts: np.ndarray,
    thresholds: np.ndarray,
    tree_starts: np.ndarray,
    steps: np.ndarray,
    slot_values: np.ndarray,
    targets: np.ndarray,
    room: np.ndarray,
    sums: np.ndarray,
) -> None:
    """As `Sweep.add_leaves`, which makes the `room`."""
    outputs = sums.shape[1]
    totals = doubles(room.ctypes.data)  # (outputs, block)
    values = floats(room.ctypes.data + 8 * outputs * _BLOCK)  # (block,)
    slots_at = room.ctypes.data + (8 * outputs + 4) * _BLOCK  # (block,) bytes
    pages_at = slots_at + _BLOCK  # (pages, block) bytes
    for first in range(0, len(inputs), _BLOCK):
        rows = min(_BLOCK, len(inputs) - first)
        for page in range(len(page_features)):
            column = shift(floats(inputs.ctypes.data), first * inputs.shape[1] + page_features[page])
            for row in range(rows):
                values[row] = column[row * inputs.shape[1]]
            start = page_starts[page]
            _rank(values, shift(floats(thresholds.ctypes.data), start), page_starts[page + 1] - start)
            for row in range(rows):
                octets(pages_at + page * _BLOCK)[row] = values[row]

        for at in range(outputs * _BLOCK):
            totals[at] = 0
        for tree in range(len(targets)):
            start, slots = tree_starts[tree], _first_slots()
            for at in range(tree_starts[tree + 1] - start):
                step = steps[np.uint64(start + at)]
                slots = _split(slots, floats(pages_at + step.page * _BLOCK), step.rank, step.slot, at + 1)
            store_tile(floats(slots_at), 0, slots)
            leaves = shift(doubles(slot_values.ctypes.data), start + tree)
            total = shift(totals, targets[tree] * _BLOCK)
            for row in range(rows):
                total[row] += leaves[octets(slots_at)[row]]

        for row in range(rows):
            for output in range(outputs):
                sums[first + row, output] += totals[output * _BLOCK + row]


@dataclass(frozen=True, eq=False)
class Sweep:
    """A `Trees` layer, as the kernel reads it."""

    page_features: np.ndarray  # (pages,)
    page_starts: np.ndarray  # (pages + 1,): among the thresholds
    thresholds: np.ndarray  # each feature's distinct ones, increasing
    tree_starts: np.ndarray  # (trees + 1,): among the steps
    steps: np.ndarray  # (splits,) `_STEP`, a tree's after another's, and a split before those below it
    slot_values: np.ndarray  # (splits + trees,) float64: the leaves, in the order of the slots
    targets: np.ndarray  # (trees,): the output that each adds to

    @classmethod
    def of(cls, trees: Trees) -> "Sweep | None":
        """None if a tree has more leaves than a byte can number, or there are too many pages."""
        count = len(trees.roots)
        tree_of = np.full(len(trees.features), count)  # a split that no root leads to is left out
        for splits, owners in _levels(trees):
            tree_of[splits] = owners
        sizes = np.bincount(tree_of, minlength=count + 1)[:count]
        tree_starts = np.append(0, sizes.cumsum())
        order = np.argsort(tree_of, kind="stable")[: tree_starts[-1]]

        features, thresholds, pair_of = _distinct_pairs(trees.features[order], trees.thresholds[order])
        ranks = (np.arange(len(features)) - np.searchsorted(features, features)) % _BYTE
        page_starts = np.flatnonzero(ranks == 0)
        if sizes.max(initial=0) > _BYTE or len(page_starts) > _MOST_PAGES:
            return None

        new_slots = np.zeros(len(tree_of), np.int64)
        new_slots[order] = np.arange(len(order)) - tree_starts[tree_of[order]] + 1
        slots, slot_values = _slots(trees, new_slots, first_slots=tree_starts + np.arange(count + 1))
        steps = np.empty(len(order), _STEP)
        steps["page"] = np.searchsorted(page_starts, pair_of, "right") - 1
        steps["rank"], steps["slot"] = ranks[pair_of], slots[order]
        return cls(
            features[page_starts],
            np.append(page_starts, len(thresholds)),
            thresholds,
            tree_starts,
            steps,
            slot_values,
            np.array(trees.targets),
        )

    def add_leaves(self, inputs: np.ndarray, sums: np.ndarray) -> None:
        """Add the leaves that each of the (rows, features) `inputs` reaches to its (rows, outputs) `sums`."""
        room = aligned_zeros((8 * sums.shape[1] + 5 + len(self.page_features)) * _BLOCK, np.uint8)
        _sweep(np.ascontiguousarray(inputs), *vars(self).values(), room, sums)


def _levels(trees: Trees) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The splits at each depth, from the roots down, and the tree that each is in."""
    nodes, owners = trees.roots, np.arange(len(trees.roots))
    while (is_split := nodes >= 0).any():
        yield nodes[is_split], owners[is_split]
        nodes, owners = trees.children[nodes[is_split]].ravel(), owners[is_split].repeat(2)


def _distinct_pairs(features: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, ...]:
    """The features and thresholds of the distinct pairs, in order; and each given pair's place among them."""
    distinct, places = np.unique(thresholds, return_inverse=True)
    keys, pair_of = np.unique(features.astype(np.int64) << 32 | places, return_inverse=True)
    return keys >> 32, distinct[keys & 0xFFFFFFFF], pair_of


def _slots(trees: Trees, new_slots: np.ndarray, first_slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slot whose rows each split divides, and the value of each tree's every slot.

    `new_slots` has the slot that each split opens, and `first_slots` where each tree's start among all.
    """
    slots, values = np.zeros(len(new_slots), np.int64), np.zeros(first_slots[-1])
    is_leaf = trees.roots < 0
    values[first_slots[:-1][is_leaf]] = trees.leaves[~trees.roots[is_leaf]]
    for splits, owners in _levels(trees):
        for children, own in zip(trees.children[splits].T, (slots[splits], new_slots[splits]), strict=True):
            is_leaf = children < 0
            slots[children[~is_leaf]] = own[~is_leaf]
            values[(first_slots[owners] + own)[is_leaf]] = trees.leaves[~children[is_leaf]]
    return slots, values
