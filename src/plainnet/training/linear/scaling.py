"""Standardised features for the iterative solvers, and the way back to the user's units."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from plainnet.support.errors import require
from plainnet.training.linear.problem import Problem, mean_within_range

_MOST_DENSE_CELLS = 20_000_000
_MOST_DENSE_COLUMNS = 400


@dataclass(frozen=True)
class Scaled:
    """X as [1, (dense − means) / scales, sparse / scales]. Sparse columns keep their zeros."""

    dense: np.ndarray  # (rows, columns), with the intercept's ones first
    sparse: csr_array  # (rows, columns), perhaps none
    means: np.ndarray  # (all columns,)
    scales: np.ndarray  # (all columns,)
    penalty: np.ndarray  # (all columns,): the penalty is Σ penalty·θ², beside the mean loss
    intercept: bool

    def times(self, theta: np.ndarray) -> np.ndarray:
        """Xθ, for θ shaped (columns, outputs)."""
        split = self.dense.shape[1]
        product = self.dense @ theta[:split]
        return product + self.sparse @ theta[split:] if self.sparse.shape[1] else product

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        """Xᵀv, for v shaped (rows, outputs)."""
        product = (values.T @ self.dense).T
        return np.vstack([product, self.sparse.T @ values]) if self.sparse.shape[1] else product

    def in_users_units(self, theta: np.ndarray) -> np.ndarray:
        theta = theta / self.scales[:, None]
        if self.intercept:
            theta[0] -= self.means @ theta
        return theta


def standardise(problem: Problem, penalty: float, scale_sparse: bool = True) -> Scaled:
    """Scale each column so that its mean square and its share of `penalty`·‖θ‖² add up to 1."""
    dense, sparse, first = problem.dense, problem.sparse, int(problem.intercept)
    shares = problem.weights / problem.weights.sum()
    few = problem.width <= _MOST_DENSE_COLUMNS and problem.width * problem.length <= _MOST_DENSE_CELLS
    if sparse is not None and few:  # centring is worth more than a few zeros
        dense, sparse = np.hstack([dense, sparse.toarray()]), None
    sparse = csr_array((problem.length, 0) if sparse is None else sparse, dtype=np.float64, copy=True)
    sparse.sum_duplicates()

    means = np.zeros(first + problem.width)
    split = first + dense.shape[1]
    columns = np.ones((problem.length, split))
    if first:
        means[1:split] = mean_within_range(dense if shares.all() else dense[shares > 0], shares[shares > 0])
    np.subtract(dense, means[first:split], out=columns[:, first:])
    penalties = np.where(np.arange(len(means)) < first, 0.0, penalty)
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.append(np.einsum("i,ij,ij->j", shares, columns, columns), shares @ sparse.power(2))
    require(np.isfinite(squares).all(), "Some values are too large to square (over 1e154). Rescale them.")
    if not scale_sparse:
        squares[split:] = squares[split:].max(initial=0.0)
    scales = np.sqrt(squares + penalties)
    scales[scales == 0] = 1.0
    columns /= scales[:split]
    sparse.data /= scales[split:][sparse.indices]
    return Scaled(columns, sparse, means, scales, penalties / scales**2, problem.intercept)
