"""What the linear solvers read: a design matrix with its targets, whole or a block of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from plainnet.datasets.folds import Fold
from plainnet.model.objectives import Objective

_BLOCK_CELLS = 65_536  # half a megabyte, so that a block stays in the processor's cache
_MOST_BLOCK_CELLS = 16_000_000


@dataclass(frozen=True)
class Block:
    """Some rows, stored by column. With an intercept, the first column is all ones."""

    columns: np.ndarray  # (columns, rows), float64
    targets: np.ndarray  # (targets, rows), float64
    weights: np.ndarray  # (rows,), positive


@dataclass(frozen=True)
class Problem:
    """One shard. The features are the dense columns, then the sparse. No solver writes to these arrays."""

    dense: np.ndarray  # (rows, columns)
    sparse: csr_array | None
    targets: np.ndarray  # (rows, the objective's target_width), float64
    weights: np.ndarray  # (rows,), float64; a row of weight 0 is as good as absent
    intercept: bool = True
    exposure: np.ndarray | None = None  # (rows, 1); the targets and weights have taken it in already
    folds: Sequence[Fold] = ()  # for cross-validation
    groups: np.ndarray | None = None  # (rows, groupings): a hash of each row's cluster
    counts: np.ndarray | None = None  # (rows,): the observations that each row stands for, in a tally

    @property
    def length(self) -> int:
        return len(self.targets)

    @property
    def width(self) -> int:
        """The number of features, not counting the intercept."""
        return self.dense.shape[1] + (0 if self.sparse is None else self.sparse.shape[1])

    def take(self, rows: np.ndarray) -> "Problem":
        """These rows, without the folds."""
        taken = {name: each[rows] for name, each in vars(self).items() if hasattr(each, "shape")}
        return replace(self, folds=(), **taken)

    def outputs(self, theta: np.ndarray) -> np.ndarray:
        """θ₀ + Xθ as (rows, outputs), for θ shaped (1 + features, outputs)."""
        split = 1 + self.dense.shape[1]
        outputs = self.dense @ theta[1:split] + theta[0]
        return outputs if self.sparse is None else outputs + self.sparse @ theta[split:]

    def matrices(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows at a time, and their dense X, with the intercept's column first."""
        for start in range(0, self.length, size := max(256, 16 * _BLOCK_CELLS // (self.width + 1))):
            dense = self.dense[rows := slice(start, start + size)]
            sparse = [] if self.sparse is None else [self.sparse[rows].toarray()]
            yield rows, np.hstack([np.ones((len(dense), int(self.intercept))), dense, *sparse])

    def blocks(self) -> Iterator[Block]:
        """One pass over the rows. Only a block at a time is copied, or made dense."""
        first, columns = int(self.intercept), self.width + self.intercept
        # A QR update costs as if the block had `columns` more rows, so wide blocks are also long.
        size = max(_BLOCK_CELLS // (columns + 1), min(8 * columns, _MOST_BLOCK_CELLS // (columns + 1)), 256)
        for start in range(0, self.length, size):
            rows: slice | np.ndarray = slice(start, start + size)
            if not self.weights[rows].all():
                rows = start + np.flatnonzero(self.weights[rows])
            weights = np.array(self.weights[rows])
            if not len(weights):
                continue
            values = np.empty((columns, len(weights)))
            values[:first] = 1.0
            values[first : first + self.dense.shape[1]] = self.dense[rows].T
            if self.sparse is not None:
                values[first + self.dense.shape[1] :] = self.sparse[rows].T.toarray()
            yield Block(values, np.array(self.targets[rows].T, order="C"), weights)


def mean_within_range(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted means of (rows, columns) that are exact for a constant column, which then centres to 0."""
    return np.clip((weights / weights.sum()) @ values, values.min(axis=0), values.max(axis=0))


@dataclass(frozen=True)
class Design:
    """All the rows, a `Problem` at a time. Iterating starts a new pass over them."""

    count: int
    read: Callable[[int], Problem]

    @classmethod
    def of(cls, problem: Problem) -> "Design":
        return cls(1, lambda _: problem)

    def __iter__(self) -> Iterator[Problem]:
        return map(self.read, range(self.count))

    def changed(self, change: Callable[[Problem], Problem]) -> "Design":
        """With each shard as `change` makes it."""
        changed = Design(self.count, lambda index: change(self.read(index)))
        return Design.of(changed.first) if self.count == 1 else changed

    @cached_property
    def first(self) -> Problem:
        return self.read(0)

    def blocks(self) -> Iterator[Block]:
        return (block for problem in self for block in problem.blocks())


@dataclass(frozen=True)
class Moments:
    """What one pass tells of the rows of positive weight."""

    rows: int
    weight: float
    feature_means: np.ndarray
    target_means: np.ndarray  # of the objective's ideal predictions, so for classes their shares
    extremes: np.ndarray  # (2, target_width): each target's lowest and highest value
    gaps: bool = False  # among the targets
    log_weights: float = 0.0  # their sum

    @classmethod
    def of(cls, problem: Problem, objective: Objective) -> "Moments":
        weight, sparse = float(problem.weights.sum()), problem.sparse
        shares, targets = problem.weights / weight, problem.targets[problem.weights > 0]
        features = np.append(shares @ problem.dense, [] if sparse is None else shares @ sparse)
        same_shape, gaps = objective.outputs == objective.target_width, bool(np.isnan(targets).any())
        means = shares @ (problem.targets if same_shape and not gaps else objective.ideal(problem.targets))
        return cls(
            len(targets),
            weight,
            features,
            means,
            np.array([np.fmin.reduce(targets), np.fmax.reduce(targets)]),
            gaps,
            float(np.log(problem.weights[problem.weights > 0]).sum()),
        )

    def merged(self, other: "Moments") -> "Moments":
        share, ends = other.weight / (self.weight + other.weight), np.vstack([self.extremes, other.extremes])
        return Moments(
            self.rows + other.rows,
            self.weight + other.weight,
            self.feature_means + (other.feature_means - self.feature_means) * share,
            self.target_means + (other.target_means - self.target_means) * share,
            np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)]),
            self.gaps or other.gaps,
            self.log_weights + other.log_weights,
        )
