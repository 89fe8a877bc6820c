"""TabNet (Arik and Pfister, "TabNet: Attentive Interpretable Tabular Learning", 2021)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import nn
from torch.nn import functional

from plainnet.rivals.neural.base import NeuralRival
from plainnet.rivals.neural.examples import Batch
from plainnet.rivals.neural.layers import CategoryEmbeddings
from plainnet.rivals.neural.loop import Network, Recipe

# The paper's N_d = N_a, N_steps, γ, λ_sparse and B_V.
WIDTH, STEPS, RELAXATION, SPARSITY, GHOST_BATCH = 16, 3, 1.3, 1e-3, 128
_EMBEDDING = 2


def sparsemax(scores: torch.Tensor) -> torch.Tensor:
    """Each row's nearest point on the simplex (Martins and Astudillo, 2016).

    The threshold is the largest of (sum of the k best scores − 1) / k, so autograd finds the gradient.
    """
    sums = scores.sort(dim=-1, descending=True).values.cumsum(dim=-1)
    counts = torch.arange(1, scores.shape[-1] + 1, device=scores.device)
    return (scores - ((sums - 1) / counts).max(dim=-1, keepdim=True).values).relu()


class GhostBatchNorm(nn.BatchNorm1d):
    """Normalises each GHOST_BATCH rows of a training batch on their own."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        ghosts, spare = divmod(len(values), GHOST_BATCH)
        if not self.training or ghosts < 2 or spare:
            return super().forward(values)
        # The ghosts stand side by side as more features, so that one call normalises them all.
        assert self.running_mean is not None and self.running_var is not None
        running = torch.stack([self.running_mean, self.running_var]).repeat(1, ghosts)
        normal = functional.batch_norm(values.reshape(GHOST_BATCH, -1), running[0], running[1], training=True)
        self.running_mean[:], self.running_var[:] = running.view(2, ghosts, -1).mean(dim=1)
        return torch.addcmul(self.bias, normal.view_as(values), self.weight)


class FeatureTransformer(nn.Module):
    """Four gated layers. The first two have the same weights at every step."""

    def __init__(self, shared: Sequence[nn.Linear]) -> None:
        super().__init__()
        own = [nn.Linear(2 * WIDTH, 4 * WIDTH, bias=False) for _ in range(2)]
        self.layers = nn.ModuleList(
            nn.Sequential(linear, GhostBatchNorm(4 * WIDTH), nn.GLU()) for linear in [*shared, *own]
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        hidden = self.layers[0](features)
        for layer in self.layers[1:]:
            hidden = (hidden + layer(hidden)) * math.sqrt(0.5)
        return hidden  # (rows, 2 WIDTH): the decision, then what the next step attends with


class TabNetNetwork(Network):
    owners: torch.Tensor

    def __init__(
        self, number_owners: Sequence[int], code_owners: Sequence[int], levels: Sequence[int], outputs: int
    ) -> None:
        """An input's owner is the table column that it came from. Masks choose whole columns."""
        super().__init__()
        owners = [*number_owners, *np.repeat(code_owners, _EMBEDDING).tolist()]
        self.register_buffer("owners", torch.tensor(owners))
        self.categories = CategoryEmbeddings(levels, _EMBEDDING, deviation=1.0)
        self.normalise = nn.BatchNorm1d(len(owners))
        shared = [nn.Linear(len(owners), 4 * WIDTH, bias=False), nn.Linear(2 * WIDTH, 4 * WIDTH, bias=False)]
        self.transformers = nn.ModuleList(FeatureTransformer(shared) for _ in range(STEPS + 1))
        columns = max(owners) + 1
        self.attention = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, columns, bias=False), GhostBatchNorm(columns))
            for _ in range(STEPS)
        )
        self.head = nn.Linear(WIDTH, outputs)

    def decide(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Each step's decision (rows, steps, WIDTH) and mask (rows, steps, columns)."""
        features = self.normalise(
            torch.cat([batch["numbers"], self.categories(batch["codes"]).flatten(1)], 1)
        )
        hidden = self.transformers[0](features)
        prior: torch.Tensor | float = 1.0
        decisions, masks = [], []
        for attend, transform in zip(self.attention, self.transformers[1:], strict=True):
            mask = sparsemax(prior * attend(hidden[:, WIDTH:]))  # M[i] = sparsemax(P[i−1] · h(a[i−1]))
            prior = prior * (RELAXATION - mask)  # P[i] = ∏ (γ − M[j])
            hidden = transform(features * mask.index_select(1, self.owners))
            decisions.append(hidden[:, :WIDTH].relu())
            masks.append(mask)
        return torch.stack(decisions, dim=1), torch.stack(masks, dim=1)

    def forward(self, batch: Batch) -> torch.Tensor:
        return self.head(self.decide(batch)[0].sum(dim=1))

    def with_penalty(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        decisions, masks = self.decide(batch)
        entropy = -(masks * (masks + 1e-10).log()).sum(dim=2).mean()  # L_sparse
        return self.head(decisions.sum(dim=1)), SPARSITY * entropy


class TabNet(NeuralRival):
    """Sequential attention over a table's columns. `masks` shows which columns each row's answer used."""

    _recipe = Recipe(epochs=100, patience=10, batch_size=512, learning_rate=0.02)

    def masks(self, X: Any) -> pl.DataFrame:
        """The paper's aggregate mask: the steps' masks, each weighted by how much that step decided.

        One row per row of X and one column per column used. Every row sums to 1.
        """
        shares = []
        with torch.no_grad():
            for batch in self._examples(self._conform(X)).in_order(4096):
                decisions, masks = self.network_.decide(batch)  # type: ignore[operator]
                mask = ((decisions.sum(dim=2, keepdim=True) + 1e-10) * masks).sum(dim=1)
                shares.append((mask / mask.sum(dim=1, keepdim=True)).cpu().numpy())
        return pl.DataFrame(np.concatenate(shares), schema=self._column_names(), orient="row")

    def _column_names(self) -> list[str]:
        return list(dict.fromkeys(self.columns_.number_sources + self.columns_.code_sources))

    def _network(self, outputs: int) -> Network:
        owner = {name: index for index, name in enumerate(self._column_names())}
        return TabNetNetwork(
            [owner[name] for name in self.columns_.number_sources],
            [owner[name] for name in self.columns_.code_sources],
            self.columns_.levels,
            outputs,
        )
