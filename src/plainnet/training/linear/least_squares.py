"""Accurate least squares: factor the rows, solve the small triangle, then refine on exact residuals."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from plainnet.training.linear.factor import Factor, gram_factor, qr_factor
from plainnet.training.linear.kernels.double_double import add_gradient
from plainnet.training.linear.problem import Block

EPSILON = float(np.finfo(np.float64).eps)
# Columns of length 1 that can be combined into something shorter than this are collinear.
RESOLUTION, FLOAT32_RESOLUTION = 1e-13, 1e-7
_MOST_REFINEMENTS = 8

Blocks = Callable[[], Iterable[Block]]  # each call starts a new pass over the rows


@dataclass(frozen=True)
class Solution:
    """Columns count the intercept, which comes first, if there is one."""

    theta: np.ndarray  # (columns, targets)
    root: np.ndarray  # (columns, rank), with root · rootᵀ the inverse of XᵀX + αI
    collinear: np.ndarray  # (columns,), True where the data do not determine the coefficient
    condition: float  # of the scaled columns, without their collinear directions
    residual_squares: np.ndarray  # (targets,)
    total_squares: np.ndarray  # (targets,)
    factor: Factor

    def unit_errors(self) -> np.ndarray:
        """The coefficients' standard errors if the noise had deviation 1; NaN for collinear columns."""
        return np.where(self.collinear, np.nan, _lengths(self.root.T))


def least_squares(blocks: Blocks, intercept: bool, alpha: float, resolution: float = RESOLUTION) -> Solution:
    """Minimise Σ w·(y − θ₀ − x·θ)² + α‖θ‖². Of several minimisers, give the one with the least ‖θ‖."""
    factor = factorise(blocks, intercept)
    return refine(solve_factor(factor, alpha, resolution), blocks, intercept, alpha)


def factorise(blocks: Blocks, intercept: bool) -> Factor:
    return gram_factor(blocks(), intercept) or qr_factor(blocks(), intercept)


def solve_factor(factor: Factor, alpha: float, resolution: float = RESOLUTION) -> Solution:
    """The solution from the factor alone, with no further look at the rows."""
    first, columns, triangle = int(factor.intercept), factor.columns, factor.triangle
    # Below the intercept's row, the triangle is the factor of the centred data.
    features, targets = triangle[first:columns, first:columns], triangle[first:columns, columns:]
    means = factor.shift + triangle[0] / triangle[0, 0] if first else factor.shift
    root_weight = abs(triangle[0, 0]) if first else 0.0
    offsets = root_weight * means[first:columns]

    if len(features) < features.shape[1]:
        root, left, collinear, condition = _invert_wide(features, alpha)
    else:
        root, left, collinear, condition = _invert_square(features, offsets, alpha, resolution)
    theta = root @ (left.T @ targets)
    residuals = triangle[first:, columns:] - triangle[first:, first:columns] @ theta
    if first:
        feature_means = means[1:columns]
        theta = np.vstack([means[columns:] - feature_means @ theta, theta])
        root = np.block([[1 / root_weight, -feature_means @ root], [np.zeros((len(root), 1)), root]])
        # The intercept is determined only if the mean row lies in the span of the centred rows.
        reproduced = features.T @ (left @ (feature_means @ root[1:, 1:]))
        undetermined = not np.allclose(reproduced[collinear], feature_means[collinear], rtol=1e-6, atol=0)
        collinear = np.append(undetermined, collinear)
    squares = np.square(residuals).sum(axis=0)
    return Solution(theta, root, collinear, condition, squares, factor.total_squares(), factor)


def refine(solution: Solution, blocks: Blocks, intercept: bool, alpha: float) -> Solution:
    """Newton's steps on a gradient that is exact to 32 digits, until θ is right to its last digit.

    The factor only has to point roughly the right way, so its own rounding errors leave no trace.
    """
    root, last_size = solution.root, np.inf
    contraction = min(1.0, 100 * EPSILON * solution.condition**2)  # of the error, by one step, at worst
    for _ in range(_MOST_REFINEMENTS):
        theta = solution.theta
        slope, squares = exact_gradient(blocks(), theta)
        if not (np.isfinite(slope).all() and np.isfinite(squares).all()):
            break
        gradient = slope.copy()
        gradient[int(intercept) :] -= alpha * theta[int(intercept) :]
        whitened = root.T @ gradient
        step, size = root @ whitened, float(np.linalg.norm(whitened))
        # ‖r − X·step‖², without another pass
        moved = np.square(whitened).sum(axis=0) - np.square(alpha**0.5 * step[int(intercept) :]).sum(axis=0)
        squares = np.maximum(squares - 2 * (step * slope).sum(axis=0) + moved, 0)
        solution = replace(solution, theta=theta + step, residual_squares=squares)
        if size > last_size / 2 or (contraction * np.abs(step) <= EPSILON * np.abs(theta + step)).all():
            break
        last_size = size
    return solution


def exact_gradient(blocks: Iterable[Block], theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Xᵀ(w·r) as (columns, targets), and Σ w·r² for each target, where r = y − Xθ."""
    by_target = np.array(theta.T, order="C")
    gradient, squares = np.zeros((len(by_target), 2, len(theta))), np.zeros(len(by_target))
    for block in blocks:
        scratch = np.empty((4, len(block.weights)))
        for k, target in enumerate(block.targets):
            squares[k] += add_gradient(
                block.columns, target, block.weights, by_target[k], gradient[k], scratch
            )
    return gradient.sum(axis=1).T, squares


# Both inversions return (root, left, collinear, condition), where θ = root · leftᵀ · targets.
_Inverse = tuple[np.ndarray, np.ndarray, np.ndarray, float]


def _invert_square(features: np.ndarray, offsets: np.ndarray, alpha: float, resolution: float) -> _Inverse:
    width = len(features)
    penalised = np.vstack([features, np.sqrt(alpha) * np.eye(width)]) if alpha else features
    # Lengths before centring: the rounding in the data is relative to those.
    lengths = np.hypot(_lengths(penalised), offsets)
    lengths[lengths == 0] = 1.0
    left, singular, right = _svd(penalised / lengths)
    kept = singular > resolution * singular.max(initial=1.0)
    root = right[kept].T / singular[kept] / lengths[:, None]
    least = singular[kept].min(initial=1.0)

    null = right[~kept].T  # (width, nullity): the combinations of columns that vanish
    noise = 10 * singular[~kept].max(initial=EPSILON * singular.max(initial=1.0)) / least
    collinear = np.linalg.norm(null, axis=1) > np.clip(noise, 1e-9, 1e-3)
    if collinear.any():
        # The norm to minimise is in the user's units. Only the collinear columns take part, or rounding
        # noise in a column of tiny values would pass for a direction.
        directions, _ = np.linalg.qr(null[collinear] / lengths[collinear, None])
        root[collinear] -= directions @ (directions.T @ root[collinear])
    return root, left[:width, kept], collinear, singular.max(initial=1.0) / least


def _invert_wide(features: np.ndarray, alpha: float) -> _Inverse:
    """With fewer rows than columns θ lies in the span of the rows, so nothing need be columns × columns."""
    left, singular, right = _svd(features)
    kept = singular > RESOLUTION * singular.max(initial=0.0)
    damped = np.hypot(singular[kept], np.sqrt(alpha))
    collinear = np.square(right[kept]).sum(axis=0) < 1 - 1e-9
    condition = damped[0] / damped[-1] if kept.any() else 1.0
    return right[kept].T / damped, left[:, kept] * (singular[kept] / damped), collinear, condition


def _svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:  # divide and conquer can fail to converge on many equal singular values
        return linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")


def _lengths(matrix: np.ndarray) -> np.ndarray:
    """Each column's length, without overflow or underflow in the squares."""
    largest = np.abs(matrix).max(axis=0, initial=np.finfo(np.float64).tiny)
    return largest * np.linalg.norm(matrix / largest, axis=0)
