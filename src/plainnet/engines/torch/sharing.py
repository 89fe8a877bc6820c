"""How ranks share each batch, so that together they take the very step that one process would."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plainnet.engines.fused.noise import CATEGORY_STREAM, SPARSE_STREAM
from plainnet.engines.torch.bags import Bags, first_places
from plainnet.engines.torch.chunk import Chunk
from plainnet.engines.torch.ranks import Ranks
from plainnet.model.network import Network


@dataclass(frozen=True)
class Share:
    """One rank's stretch of every batch. It may be short or empty, and the rank still takes every step."""

    rows: np.ndarray  # (members, steps, stretch)
    counts: np.ndarray  # (steps, members): how many of them are real
    entries: int  # the most sparse entries in any rank's stretch, so that all have one shape
    draws_before: Tensor  # (steps, members, streams) int32: dropout's draws for the ranks before this one


def own_share(ranks: Ranks, network: Network, chunk: Chunk, rows: np.ndarray, counts: np.ndarray) -> Share:
    """`rows` is (members, steps, batch), and `counts` (steps, members)."""
    members, steps, batch = rows.shape
    stretch = -(-batch // ranks.size)
    first = ranks.rank * stretch
    rows = np.pad(rows, ((0, 0), (0, 0), (0, stretch * ranks.size - batch)), mode="edge")
    draws, entries = np.zeros((steps, members, len(network.hidden) + 2), np.int64), 1
    draws[..., : len(network.hidden)] = first * np.array(network.hidden, np.int64)
    draws[..., CATEGORY_STREAM] = first * len(network.inputs.levels)
    if chunk.row_nonzeros is not None:
        real = np.arange(rows.shape[-1]) < counts.T[..., None]
        by_rank = (chunk.row_nonzeros[rows] * real).reshape(members, steps, ranks.size, stretch).sum(axis=-1)
        draws[..., SPARSE_STREAM] = by_rank[..., : ranks.rank].sum(axis=-1).T
        entries = max(1, int(by_rank.max()))
    own = np.ascontiguousarray(rows[..., first : first + stretch])
    return Share(own, np.clip(counts - first, 0, stretch), entries, torch.from_numpy(draws.astype(np.int32)))


def add_up_columns(ranks: Ranks, columns: Tensor, rows: Tensor, sink: int) -> tuple[Tensor, Tensor]:
    """The ranks' sparse gradients, (members, bags) and (members, bags, units), with each column once."""
    columns, order = ranks.joined(columns).sort(stable=True)
    count = columns.shape[1]
    starts = first_places(functional.pad((columns.diff() > 0).cumsum(-1), (1, 0))[None], count)
    sums = Bags(order[None], count, starts).sum(0, ranks.joined(rows))
    return columns.gather(1, starts[0].clamp(max=count - 1)).masked_fill_(starts[0] == count, sink), sums
