"""Standardised features for the iterative solvers, and the way back to the user's units."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from plainnet.support.errors import require
from plainnet.training.linear.problem import Design, Problem, mean_within_range

_MOST_DENSE_CELLS = 20_000_000
_MOST_DENSE_COLUMNS = 400


@dataclass(frozen=True)
class Scaled:
    """A shard's X as [1, (dense − means) / scales, sparse / scales]. Sparse columns keep their zeros."""

    dense: np.ndarray  # (rows, columns), with the intercept's ones first
    sparse: csr_array  # (rows, columns), perhaps none

    def times(self, theta: np.ndarray) -> np.ndarray:
        """Xθ, for θ shaped (columns, outputs)."""
        split = self.dense.shape[1]
        if not self.sparse.shape[1]:
            return self.dense @ theta
        product = self.sparse @ theta[split:]
        product += self.dense * theta[0] if split == 1 else self.dense @ theta[:split]
        return product

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        """Xᵀv, for v shaped (rows, outputs)."""
        product = (values.T @ self.dense).T
        return np.vstack([product, self.sparse.T @ values]) if self.sparse.shape[1] else product


@dataclass(frozen=True)
class Scaling:
    means: np.ndarray  # (all columns,)
    scales: np.ndarray  # (all columns,)
    penalty: np.ndarray  # (all columns,): the penalty is Σ penalty·θ², beside the mean loss
    intercept: bool
    split: int  # the columns before this one are dense
    weight: float  # of all the rows

    def apply(self, problem: Problem) -> Scaled:
        first, split = int(self.intercept), self.split
        dense, sparse = _parts(problem, split - first)
        columns = np.ones((problem.length, split))
        np.subtract(dense, self.means[first:split], out=columns[:, first:])
        columns /= self.scales[:split]
        sparse.data /= self.scales[split:][sparse.indices]
        return Scaled(columns, sparse)

    def in_users_units(self, theta: np.ndarray) -> np.ndarray:
        theta = theta / self.scales[:, None]
        if self.intercept:
            theta[0] -= self.means @ theta
        return theta

    def from_users_units(self, theta: np.ndarray) -> np.ndarray:
        scaled = theta * self.scales[:, None]
        if self.intercept:
            scaled[0] += self.means @ theta
        return scaled


def _parts(problem: Problem, dense_width: int) -> tuple[np.ndarray, csr_array]:
    """The dense columns, and a copy of the sparse ones."""
    dense, sparse = problem.dense, problem.sparse
    if sparse is not None and dense_width > dense.shape[1]:
        dense, sparse = np.hstack([dense, sparse.toarray()]), None
    sparse = csr_array((problem.length, 0) if sparse is None else sparse, dtype=np.float64, copy=True)
    sparse.sum_duplicates()
    return dense, sparse


def standardise(design: Design, penalty: float, scale_sparse: bool = True) -> Scaling:
    """Scale each column so that its mean square and its share of `penalty`·‖θ‖² add up to 1.

    `penalty` stands beside the sum of the weighted losses.
    """
    one = design.first
    first, width = int(one.intercept), one.width
    # Centring is worth more than a few zeros.
    few = width <= _MOST_DENSE_COLUMNS and width * one.length <= _MOST_DENSE_CELLS
    dense_width = width if few else one.dense.shape[1]
    shard_means, shard_squares, totals = [], [], []
    with np.errstate(over="ignore", invalid="ignore"):
        for problem in design:
            (dense, sparse), total = _parts(problem, dense_width), problem.weights.sum()
            shares = problem.weights / total
            own = mean_within_range(dense if shares.all() else dense[shares > 0], shares[shares > 0]) * first
            centred = dense - own
            shard_squares.append(
                np.append(np.einsum("i,ij,ij->j", shares, centred, centred), shares @ sparse.power(2))
            )
            shard_means.append(np.append(own, np.zeros(width - dense_width)))
            totals.append(total)
        weight, means = float(np.sum(totals)), mean_within_range(np.array(shard_means), np.array(totals))
        squares = np.array(totals) / weight @ (np.array(shard_squares) + np.square(shard_means - means))
    require(np.isfinite(squares).all(), "Some values are too large to square (over 1e154). Rescale them.")
    if not scale_sparse:
        squares[dense_width:] = squares[dense_width:].max(initial=0.0)
    penalties = np.append([0.0] * first, np.full(width, penalty / weight))
    scales = np.sqrt(np.append([1.0] * first, squares) + penalties)
    scales[scales == 0] = 1.0
    return Scaling(
        np.append([0.0] * first, means),
        scales,
        penalties / scales**2,
        one.intercept,
        first + dense_width,
        weight,
    )
