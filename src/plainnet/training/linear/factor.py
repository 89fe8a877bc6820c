"""Reduce any number of rows to one small triangle that has the same least-squares solution."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from plainnet.training.linear.problem import Block, mean_within_range

# Cholesky's factor loses log10 of this many digits, which still leaves standard errors about ten.
_MOST_GRAM_CONDITION = 1e6


@dataclass(frozen=True)
class Factor:
    """R of the QR factorisation of √w · ([X, Y] − shift), for the rows seen so far."""

    triangle: np.ndarray  # (at most columns + targets, columns + targets), upper triangular
    shift: np.ndarray  # (columns + targets,): near the means, so that large offsets cost no digits
    columns: int  # of X, with the intercept's
    intercept: bool
    rows: int = 0

    @classmethod
    def empty(cls, block: Block, intercept: bool) -> "Factor":
        """The factor of no rows, with its shift taken from `block`."""
        values = np.concatenate([block.columns, block.targets])
        shift = np.zeros(len(values))
        if intercept:  # which absorbs the shift
            shift[1:] = mean_within_range(values[1:].T, block.weights)
        return cls(np.empty((0, len(values))), shift, len(block.columns), intercept)

    def updated(self, block: Block) -> "Factor":
        """The factor with `block`'s rows added, by Householder reflections. This is exact streaming."""
        stacked = np.concatenate([self.triangle.T, _shifted(block, self.shift)], axis=1).T
        size = min(stacked.shape)
        reflected, _, _ = linalg.lapack.dgeqrt(min(32, size), stacked, overwrite_a=True)
        rows = self.rows + len(block.weights)
        return Factor(np.triu(reflected[:size]), self.shift, self.columns, self.intercept, rows)

    def total_squares(self) -> np.ndarray:
        """Each target's sum of squares: about its mean with an intercept, about 0 without."""
        return np.square(self.triangle[int(self.intercept) :, self.columns :]).sum(axis=0)


def qr_factor(blocks: Iterable[Block], intercept: bool) -> Factor:
    factor = None
    for block in blocks:
        factor = (factor or Factor.empty(block, intercept)).updated(block)
    assert factor is not None
    return factor


def gram_factor(blocks: Iterable[Block], intercept: bool) -> Factor | None:
    """The same factor from XᵀX, several times faster; None if X is too ill-conditioned for that."""
    start, gram, rows = None, np.zeros(()), 0
    with np.errstate(over="ignore", invalid="ignore"):
        for block in blocks:
            if start is None:
                start = Factor.empty(block, intercept)
                if start.columns > len(block.weights):  # XᵀX might be far larger than X
                    return None
            values = _shifted(block, start.shift)
            gram = gram + values @ values.T
            rows += len(block.weights)
    assert start is not None
    columns = start.columns
    squares = np.diag(gram)
    if not np.isfinite(gram).all() or squares.min() < 1e-200:
        return None
    norms = np.sqrt(squares[:columns])
    eigenvalues = linalg.eigvalsh(gram[:columns, :columns] / norms / norms[:, None])
    if eigenvalues[0] * _MOST_GRAM_CONDITION < eigenvalues[-1]:
        return None
    triangle = np.zeros_like(gram)
    triangle[:columns, :columns] = upper = linalg.cholesky(gram[:columns, :columns])
    triangle[:columns, columns:] = fitted = linalg.solve_triangular(
        upper, gram[:columns, columns:], trans="T"
    )
    # Of the targets' own corner only the column norms are ever read.
    unexplained = np.maximum(squares[columns:] - np.square(fitted).sum(axis=0), 0)
    triangle[columns:, columns:] = np.diag(np.sqrt(unexplained))
    return Factor(triangle, start.shift, columns, intercept, rows)


def _shifted(block: Block, shift: np.ndarray) -> np.ndarray:
    columns = len(block.columns)
    values = np.empty((len(shift), len(block.weights)))
    np.subtract(block.columns, shift[:columns, None], out=values[:columns])
    np.subtract(block.targets, shift[columns:, None], out=values[columns:])
    if (block.weights != 1).any():
        values *= np.sqrt(block.weights)
    return values
