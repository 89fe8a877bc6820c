"""The first layer's sparse part. Under the lazy rule a step costs in proportion to the batch's non-zeros."""

import torch
from torch import Tensor
from torch.nn import functional

from plainnet.engines.fused.noise import SPARSE_STREAM
from plainnet.engines.torch.bags import Bags, first_places
from plainnet.engines.torch.chunk import Batches
from plainnet.engines.torch.noise import kept


class SparseInput:
    """The sparse entries of several steps, by row for the forward pass and by column for the gradient."""

    def __init__(self, width: int, batches: Batches, training: bool, dropout: float) -> None:
        ends, columns, values = batches["row_ends"], batches["entry_columns"], batches["entry_values"]
        self._batch, entries = ends.shape[-1], values.shape[-1]
        if dropout:
            values = values * kept(batches["counters"], SPARSE_STREAM, (entries,), dropout) / (1 - dropout)
        # One thread adds up a whole bag, so the zeros that fill a batch are shared among spare bags.
        total, spare = ends[..., -1:], torch.arange(1, self._batch, device=ends.device)
        starts = torch.cat(
            [torch.zeros_like(total), ends, total + (entries - total) * spare // self._batch], -1
        )
        self._by_row = Bags(columns, width + 1, starts, values)
        if not training:
            return

        columns, order = columns.sort(stable=True)
        values, rows = values.gather(-1, order), batches["entry_rows"].gather(-1, order)
        distinct = functional.pad((columns.diff() > 0).cumsum(-1), (1, 0))
        bounds = first_places(distinct, min(entries, width) + 1)
        starts = bounds[..., :-1]
        self._by_column = Bags(rows, self._batch, starts, values)
        nonzeros = functional.pad((values != 0).cumsum(-1), (1, 0)).gather(-1, bounds).diff()
        # (steps, members, bags): the column of each row of `gradient`, or the sink if it has no entry left.
        self.columns = columns.gather(-1, starts.clamp(max=entries - 1)).masked_fill_(nonzeros == 0, width)

    def forward(self, step: int, weights: Tensor) -> Tensor:
        """Σ value·W[column] for each row: (members, batch, units)."""
        return self._by_row.sum(step, weights)[:, : self._batch]

    def gradient(self, step: int, deltas: Tensor) -> Tensor:
        """∂loss/∂W[column] = Σ value·δ[row], for the step's `columns` only: (members, bags, units)."""
        return self._by_column.sum(step, deltas)
