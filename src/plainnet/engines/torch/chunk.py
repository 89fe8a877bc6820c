"""Data that stays on the device, and the batches that are gathered from it there."""

import numpy as np
import torch
from torch import Tensor

from plainnet.encoders.rows import Examples

# Tensors by name, each shaped (steps, members, ...): all that several steps read, apart from the weights.
Batches = dict[str, Tensor]


class Chunk:
    def __init__(self, examples: Examples, device: torch.device) -> None:
        def upload(array: np.ndarray, dtype: type) -> Tensor:
            return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(device)

        rows, sparse = examples.rows, examples.rows.sparse
        self.length = rows.length
        self._parts = {
            name: upload(array, dtype)
            for name, array, dtype in (
                ("numbers", rows.numbers, np.float32),
                ("codes", rows.codes, np.int32),
                ("pixels", rows.pixels, np.uint8),
                ("targets", examples.targets, np.float32),
                ("weights", examples.weights, np.float32),
            )
            if array is not None
        }
        units = np.ones(examples.targets.shape[1]) if examples.target_units is None else examples.target_units
        # float32 may not hold the user's units, so the largest stays on the host.
        self.largest_unit = float(units.max())
        self._units = upload(units / self.largest_unit, np.float32)
        self.row_nonzeros = None if sparse is None else np.diff(sparse.indptr)
        if sparse is not None:
            self._sparse_width = sparse.shape[1]
            self._starts = upload(sparse.indptr, np.int64)
            self._columns = upload(sparse.indices if sparse.nnz else np.zeros(1), np.int32)
            self._values = upload(sparse.data if sparse.nnz else np.zeros(1), np.float32)

    def gather(self, rows: Tensor, counts: Tensor, entries: int) -> Batches:
        """`rows` is (steps, members, batch), and the first `counts` of each batch are real.

        The others get a weight of 0. Each batch has room for `entries` sparse values.
        """
        flat = rows.flatten()
        batches = {
            name: part.index_select(0, flat).unflatten(0, rows.shape) for name, part in self._parts.items()
        }
        real = torch.arange(rows.shape[-1], device=rows.device) < counts[..., None]
        batches["weights"] = batches["weights"] * real if "weights" in batches else real.float()
        batches |= {"counts": counts, "units": self._units.expand(*counts.shape, -1)}
        return batches if self.row_nonzeros is None else batches | self._gather_sparse(rows, real, entries)

    def _gather_sparse(self, rows: Tensor, real: Tensor, entries: int) -> Batches:
        """Each batch's entries in row order, then zeros, which are spread over the columns."""
        starts, stops = self._starts[rows], self._starts[rows + 1]
        ends = ((stops - starts) * real).cumsum(-1)  # of each row among its batch's entries
        places = torch.arange(entries, device=rows.device).repeat(*rows.shape[:2], 1)
        used = places < ends[..., -1:]
        entry_rows = torch.searchsorted(ends, places, right=True) * used
        sources = ((stops - ends).gather(-1, entry_rows) + places) * used
        return {
            "row_ends": ends,
            "entry_rows": entry_rows,
            "entry_columns": torch.where(used, self._columns[sources], places % self._sparse_width),
            "entry_values": self._values[sources] * used,
        }
