"""What the linear solvers read: a design matrix with its targets, whole or a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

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
    """The features are the dense columns, then the sparse ones. No solver writes to these arrays."""

    dense: np.ndarray  # (rows, columns)
    sparse: csr_array | None
    targets: np.ndarray  # (rows, targets), float64
    weights: np.ndarray  # (rows,), float64; a row of weight 0 is as good as absent
    intercept: bool = True

    @property
    def length(self) -> int:
        return len(self.targets)

    @property
    def width(self) -> int:
        """The number of features, not counting the intercept."""
        return self.dense.shape[1] + (0 if self.sparse is None else self.sparse.shape[1])

    def feature_means(self) -> np.ndarray:
        shares = self.weights / self.weights.sum()
        return np.append(shares @ self.dense, [] if self.sparse is None else shares @ self.sparse)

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


def linear_outputs(dense: np.ndarray, sparse: csr_array | None, theta: np.ndarray) -> np.ndarray:
    """θ₀ + Xθ as (rows, outputs), for θ shaped (1 + features, outputs)."""
    split = 1 + dense.shape[1]
    outputs = dense @ theta[1:split] + theta[0]
    return outputs if sparse is None else outputs + sparse @ theta[split:]


def mean_within_range(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted means of (rows, columns) that are exact for a constant column, which then centres to 0."""
    return np.clip((weights / weights.sum()) @ values, values.min(axis=0), values.max(axis=0))
