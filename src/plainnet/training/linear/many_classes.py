"""Inverses of the Hessian for Newton's method, where a softmax has many classes and few columns."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import linalg

MANY_CLASSES, FEW_COLUMNS, MOST_COEFFICIENTS = 12, 100, 2_000

_VALUES_A_BLOCK = 1 << 21

Operator = Callable[[np.ndarray], np.ndarray]  # on (columns, classes)


def inverse_by_class(blocks: np.ndarray) -> Operator:
    """For a (columns, columns) block for each class, in one call: a call for each would cost far more."""
    roots = np.linalg.inv(np.linalg.cholesky(blocks))
    return lambda residual: (roots.mT @ (roots @ residual.T[..., None]))[..., 0].T


def whole_inverse(shards: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], ridge: np.ndarray) -> Operator:
    """With what classes take from each other, which is most of the Hessian if each has only near rivals.

    A shard is (rows, columns) features, (rows, classes) probabilities and (rows, 1) shares of the weight.
    `ridge` is the penalty's curvature for each column.
    """
    hessian = blocks = np.zeros(())
    for X, probabilities, shares in shards:
        columns, classes = X.shape[1], probabilities.shape[1]
        step = max(1, _VALUES_A_BLOCK // (columns * classes))
        for rows in (slice(start, start + step) for start in range(0, len(X), step)):
            rooted = X[rows] * np.sqrt(shares[rows])
            spread = (probabilities[rows, :, None] * rooted[:, None]).reshape(len(rooted), -1)
            spread[np.abs(spread) < 1e-100] = 0  # their products would be denormal, and very slow
            hessian = hessian - spread.T @ spread
            blocks = blocks + spread.T @ rooted  # (classes × columns, columns)
    hessian += linalg.block_diag(*(blocks.reshape(classes, columns, columns) + np.diag(ridge)))
    # Adding one number to every class's logit changes nothing, so that direction is given some curvature.
    scale = hessian.diagonal().max()
    hessian += np.kron(np.full((classes, classes), scale / classes), np.eye(columns))
    hessian[np.diag_indices_from(hessian)] += 1e-10 * np.abs(blocks).max() + 1e-30  # for collinear columns
    # By NumPy, like the products above: SciPy has a BLAS of its own, whose threads would fight with NumPy's.
    factor = np.linalg.cholesky(hessian).T, False

    def precondition(residual: np.ndarray) -> np.ndarray:
        result = linalg.cho_solve(factor, residual.T.ravel(), check_finite=False).reshape(classes, columns)
        return np.ascontiguousarray((result - result.mean(axis=0)).T)

    return precondition
