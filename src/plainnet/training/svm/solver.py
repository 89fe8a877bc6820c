"""Dual coordinate descent for the squared hinge loss (Hsieh et al., 2008), with each class against the rest.

For each output it minimises, over the terms' weights w and the bias b,

    ½ Σ w² / emphasis  +  ½ b²  +  cost × Σ row's weight × max(0, 1 − sign × score)²

Each row has a dual variable, which is how much of it has been added to w. A step looks at one row and needs
no learning rate, so a few passes are enough.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from plainnet.encoders.rows import Examples
from plainnet.engines.fused.svm import padded_zeros, sweep
from plainnet.model.objectives import Objective, SoftmaxCrossEntropy
from plainnet.training.networks.term_rates import squared_lengths, terms_of, unsigned_indices


@dataclass(frozen=True)
class _RowsState:
    """What a machine keeps of one shard between passes."""

    signs: np.ndarray  # (rows, outputs) int8: 1 for the row's class or label, -1 for another, 0 if unknown
    lengths: np.ndarray  # (rows,): squared, with each term's emphasis, and with 1 for the bias
    duals: np.ndarray  # (rows, outputs) float32


@dataclass
class Machine:
    """One SVM while it is being solved. Its rows may come a shard at a time."""

    objective: Objective
    cost: float
    emphasis: np.ndarray  # (terms,) float32: a term with more is penalised less
    seed: int
    weights: np.ndarray = field(init=False)  # (terms, outputs) float32
    bias: np.ndarray = field(init=False)  # (outputs,) float32

    def __post_init__(self) -> None:
        self._padded = padded_zeros(len(self.emphasis), self.objective.outputs)
        self.weights = self._padded[:, : self.objective.outputs]
        self.bias = np.zeros(self.objective.outputs, np.float32)
        self._rng = np.random.default_rng(self.seed)
        self._shards: dict[int, _RowsState] = {}

    def train(self, shard: int, examples: Examples, rows: np.ndarray) -> float:
        """One pass over these rows of a shard. Returns the sum of the squared moves of their margins."""
        terms = terms_of(examples.rows)
        if shard not in self._shards:
            signs = _signs(self.objective, examples.targets)
            lengths = 1 + squared_lengths(terms, self.emphasis)
            self._shards[shard] = _RowsState(signs, lengths, np.zeros(signs.shape, np.float32))
        state = self._shards[shard]
        weights = np.ones(terms.shape[0]) if examples.weights is None else examples.weights.astype(np.float64)
        with np.errstate(divide="ignore"):
            softness = 0.5 / (self.cost * weights)
        return sweep(
            *unsigned_indices(terms),
            terms.data,
            self._rng.permutation(rows[weights[rows] > 0]).astype(np.int64),
            state.signs,
            softness,
            state.lengths,
            self.emphasis,
            state.duals,
            self._padded,
            self.bias,
            padded_zeros(2, len(self.bias)),
        )

    def scores(self, terms: csr_array) -> np.ndarray:
        """(rows, outputs), for (rows, terms)."""
        return (terms @ self._padded)[:, : len(self.bias)] + self.bias


def _signs(objective: Objective, targets: np.ndarray) -> np.ndarray:
    if isinstance(objective, SoftmaxCrossEntropy):
        return np.where(targets == np.arange(objective.outputs), np.int8(1), np.int8(-1))
    return (targets > 0.5).astype(np.int8) - (targets <= 0.5)
