"""Sums of chosen rows of a table: the one operation behind sparse products and embeddings' gradients.

A GPU adds a scatter's terms in whatever order they arrive. These sums have a fixed order, so a run repeats.
"""

import torch
from torch import Tensor
from torch.nn import functional


class Bags:
    """Planned for several steps at once. Each argument is (steps, members, ...) and counts within a member.

    Bag b is the sum of factors[e]·table[rows[e]] for e from starts[b] up to the next bag's start.
    """

    def __init__(self, rows: Tensor, table_rows: int, starts: Tensor, factors: Tensor | None = None) -> None:
        members = torch.arange(rows.shape[1], device=rows.device)[:, None]
        self._rows = (rows + members * table_rows).flatten(1)
        self._starts = (starts + members * rows.shape[2]).flatten(1)
        self._factors = None if factors is None else factors.flatten(1)

    def sum(self, step: int, tables: Tensor) -> Tensor:
        """(members, table_rows, width) to (members, bags, width)."""
        factors = None if self._factors is None else self._factors[step]
        sums = functional.embedding_bag(
            self._rows[step], tables.flatten(0, 1), self._starts[step], mode="sum", per_sample_weights=factors
        )
        return sums.unflatten(0, (len(tables), -1))


def first_places(ordered: Tensor, count: int) -> Tensor:
    """(steps, members, count): where each of 0..count - 1 first stands, or would, in the ordered values."""
    values = torch.arange(count, dtype=ordered.dtype, device=ordered.device)
    return torch.searchsorted(ordered, values.repeat(*ordered.shape[:2], 1))
