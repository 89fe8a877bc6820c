"""What the training loop asks of an engine: train on these batches, score, predict, get and set state."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.model.layers import Weights
from plainnet.parameters.words import Optimizer
from plainnet.support.errors import ensure

ADAM_EPSILON = 1e-8
MUON_POLYNOMIAL = (3.4445, -4.7750, 2.0315)  # of x, x³ and x⁵: Jordan et al.'s (2024)
MUON_SIZE = 0.2  # times √(the longer side), which makes a step about as large as AdamW's (Liu et al. 2025)
MUON_EPSILON = 1e-24


@dataclass(frozen=True)
class StepRule:
    """Everything about a training step except its rate. SGD, Adam and AdamW are PyTorch's.

    "muon" is AdamW but for the hidden layers' matrices. Each of those steps along its Nesterov momentum X,
    after X is divided by √‖XᵀX‖ and `MUON_POLYNOMIAL` is applied `muon_rounds` times to its singular values.
    That norm is nearer the largest singular value than the usual one, so fewer rounds serve.

    A batch's loss is the sum of its rows' weighted losses over its number of rows.
    """

    batch_size: int
    optimizer: Optimizer = "adam"
    momentum: float = 0.9  # SGD's momentum, or Adam's β₁
    beta2: float = 0.999
    weight_decay: float = 0.0  # on every weight and bias
    dropout: tuple[float, ...] = ()  # after each hidden layer; empty for none
    sparse_dropout: float = 0.0  # of the sparse input's entries, the rest scaled up
    category_dropout: float = 0.0  # the chance that a category is read as "unknown"
    label_smoothing: float = 0.0  # softmax only
    bin_rate: float = 1.0  # the rate of `PiecewiseLinear`'s bins, as a multiple of the step's
    level_rate: float = 1.0  # likewise for `Embedding`
    # Lazy: a row of the sparse weights, its moments and its decay move only in a step whose batch has that
    # column (not dropped, not zero). Adam's bias correction still counts every step.
    lazy_sparse: bool = False
    muon_rounds: int = 3
    matrix_rate: float = 1.0  # Muon's rate, as a multiple of the step's
    mixed_precision: bool = False  # an engine may round the factors of its matrix products to bfloat16


@dataclass(frozen=True)
class MemberState:
    """One network in training. Moments are None before the first step; SGD has no second moment."""

    weights: Weights
    seed: int  # of its dropout
    steps: int = 0
    first_moments: Weights | None = None
    second_moments: Weights | None = None
    # (sparse,) float32. If given, the sparse weights leave the optimiser: each row takes a plain gradient
    # step, with no moments and no decay, at its multiple of the step's rate.
    sparse_rates: np.ndarray | None = None
    remembered: Weights | None = None  # see `Engine.remember`


@dataclass(frozen=True)
class Pass:
    """One member's work on a chunk: consecutive batches of `order`, the last one short if need be."""

    order: np.ndarray  # (rows,) row numbers
    rates: np.ndarray  # (batches,) the learning rate of each step

    def checked(self, length: int, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
        ensure(len(self.rates) == -(-len(self.order) // batch_size), "Each batch needs one learning rate.")
        return checked_rows(self.order, length), np.array(self.rates, np.float64)


@dataclass(frozen=True)
class Totals:
    """Sums over rows or steps, so that chunks add up."""

    weight: float  # of the rows
    loss: float  # weighted
    metric: float  # weighted: absolute error in the user's units, or correct answers; a mean over targets
    steps: int = 0
    # Training only. Per dense layer, the squared norms of its weight and bias gradients, before any decay.
    squared_gradients: np.ndarray | None = None
    # Training only. Per hidden unit, one layer after another: the magnitudes of its bias gradients.
    unit_gradients: np.ndarray | None = None


def add_up(chunks: Iterable[Mapping[int, Totals]]) -> dict[int, Totals]:
    """Each member's totals over several chunks."""
    sums: dict[int, Totals] = {}
    for totals in chunks:
        for member, more in totals.items():
            if member in sums:
                pairs = zip(vars(sums[member]).values(), vars(more).values(), strict=True)
                more = Totals(*(None if first is None else first + second for first, second in pairs))  # type: ignore[arg-type]
            sums[member] = more
    return sums


class Engine(Protocol):
    """Trains members of one shape side by side. Mappings are keyed by the member's index."""

    def load(self, examples: Examples) -> Any:
        """Check a chunk and put it where the arithmetic happens; the other methods take the result."""

    def train(self, chunk: Any, passes: Mapping[int, Pass]) -> dict[int, Totals]: ...

    def score(self, chunk: Any, rows: Mapping[int, np.ndarray]) -> dict[int, Totals]:
        """The loss and metric of each member on its rows, without dropout or label smoothing."""

    def outputs(self, chunk: Any, rows: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        """Each member's last layer on its rows: (rows, outputs) float32, before any sigmoid or softmax."""

    def remember(self, members: Sequence[int]) -> None:
        """Keep a copy of these members' present weights."""

    def recall(self) -> None:
        """Return each member that has a remembered copy to it."""

    def weights(self, member: int) -> Weights: ...

    def state(self, member: int) -> MemberState:
        """All that a new engine needs to carry on from here."""

    def close(self) -> None: ...


def checked_rows(rows: np.ndarray, length: int) -> np.ndarray:
    """Row numbers as contiguous int64, once they are known to lie in a chunk of this length."""
    rows = np.ascontiguousarray(rows, np.int64)
    rows = rows if rows.flags.writeable else rows.copy()  # to Numba, a read-only array is another type
    ensure(rows.view(np.uint64).max(initial=0) < max(length, 1), "A row number is out of range.")
    return rows
