"""Least squares on sparse features too many to factor, such as the words of a text."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from plainnet.support.errors import warn
from plainnet.training.linear.problem import Design, Problem
from plainnet.training.linear.scaling import standardise

_TOLERANCE = 1e-10
_MOST_STEPS = 2_000
_GAVE_UP = 7  # LSQR's code for running out of steps


def sparse_least_squares(problem: Problem, alpha: float) -> np.ndarray:
    """θ as (columns, targets), by LSQR, which needs only products with X and Xᵀ."""
    total = problem.weights.sum()
    # From θ = 0, LSQR ends at the minimum norm. Scaling the words unequally would change which norm.
    scaling = standardise(Design.of(problem), alpha, scale_sparse=alpha > 0)
    scaled = scaling.apply(problem)
    row_scale, damping = np.sqrt(problem.weights / total), np.sqrt(scaling.penalty)
    rows, columns = problem.length, len(damping)
    system = LinearOperator(  # X, with the penalty's rows under it
        (rows + columns, columns),
        matvec=lambda v: np.append(row_scale * scaled.times(v[:, None])[:, 0], damping * v),
        rmatvec=lambda v: scaled.transposed_times((row_scale * v[:rows])[:, None])[:, 0] + damping * v[rows:],
        dtype=np.float64,
    )
    # Sparse columns are not centred in memory, so take their means out of each product instead.
    split = scaled.dense.shape[1]
    means = np.append(np.zeros(split), row_scale**2 @ scaled.sparse) * problem.intercept
    unit = np.eye(1, columns)[0]
    centring = LinearOperator(
        (columns, columns),
        matvec=lambda v: v - unit * (means @ v),
        rmatvec=lambda v: v - means * v[0],
        dtype=np.float64,
    )

    theta, converged = np.empty((columns, problem.targets.shape[1])), True
    for k, target in enumerate(problem.targets.T):
        offset = row_scale**2 @ target * problem.intercept
        right = np.append(row_scale * (target - offset), np.zeros(columns))
        found, reason, *_ = lsqr(
            system @ centring, right, atol=_TOLERANCE, btol=_TOLERANCE, conlim=0, iter_lim=_MOST_STEPS
        )
        theta[:, k] = centring @ found + unit * offset * scaling.scales[0]
        converged &= reason != _GAVE_UP
    if not converged:
        warn(
            f"Least squares on {problem.width:,} sparse columns has not converged after {_MOST_STEPS:,} "
            "steps. A larger alpha makes the problem easier."
        )
    return scaling.in_users_units(theta)
