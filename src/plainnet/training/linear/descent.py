"""Batch, mini-batch and stochastic gradient descent on the mean squared error."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy import sparse

from plainnet.support.errors import warn
from plainnet.support.wording import option
from plainnet.training.linear.kernels.steps import take_steps
from plainnet.training.linear.problem import Design, Problem, mean_within_range
from plainnet.training.linear.scaling import standardise

Descent = Literal["batch_gd", "minibatch_gd", "sgd"]

MINIBATCH_ROWS = 32
# How close to the optimum counts as there, relative to ‖θ‖ in standard units.
_TOLERANCE = {"batch_gd": 1e-8, "minibatch_gd": 1e-3, "sgd": 1e-3}
_FEWEST_EPOCHS, _MOST_EPOCHS = 100, 20_000
_MOST_CELL_VISITS = 5e8  # which, between those bounds, limits the epochs on large data
_MOST_HESSIAN_COLUMNS = 500


def descend(
    problem: Problem,
    alpha: float,
    method: Descent,
    generator: np.random.Generator,
    on_step: Callable[[np.ndarray], None] | None = None,
    on_epoch: Callable[[np.ndarray], None] | None = None,
) -> tuple[np.ndarray, bool]:
    """Go downhill from the constant guess. Returns θ as (columns, targets), and whether it converged.

    `on_step` is shown θ at the start and after each step, and `on_epoch` after each pass over the rows.
    """
    shares = problem.weights / problem.weights.sum()
    scaling = standardise(Design.of(problem), alpha)
    scaled = scaling.apply(problem)
    # With √w folded into the rows, the weighted problem is an ordinary one.
    rows, row_scale = problem.length, np.sqrt(shares * problem.length)
    X = sparse.diags_array(row_scale) @ sparse.hstack([sparse.csr_array(scaled.dense), scaled.sparse], "csr")
    offsets = mean_within_range(problem.targets, shares) * problem.intercept
    y = (problem.targets - offsets) * row_scale[:, None]
    columns = X.shape[1]

    def in_users_units(theta: np.ndarray) -> np.ndarray:
        unscaled = scaling.in_users_units(theta.T)
        unscaled[0] += offsets
        return unscaled

    batch_size = {"batch_gd": rows, "minibatch_gd": min(MINIBATCH_ROWS, rows), "sgd": 1}[method]
    entry_penalty = scaling.penalty * rows / np.maximum(np.bincount(X.indices, minlength=columns), 1)
    rate = highest_rate = _safe_rate(X, scaling.penalty, entry_penalty, batch_size)
    distance_left = _distance_meter(X, scaling.penalty)
    data = X.indptr.astype(np.int64), X.indices.astype(np.int32), X.data, np.array(y.T, order="C")
    theta, scratch = np.zeros((y.shape[1], columns)), np.zeros(columns)
    floor = 0.01 * np.sqrt(np.square(y).mean(axis=0))  # in place of ‖θ‖, when the features explain nothing

    last_objective = np.inf
    epochs = int(np.clip(_MOST_CELL_VISITS / max(X.nnz * len(theta), 1), _FEWEST_EPOCHS, _MOST_EPOCHS))
    if on_step:
        on_step(in_users_units(theta))
    for _ in range(epochs):
        order = np.arange(rows) if batch_size == rows else generator.permutation(rows)
        for part in np.split(order, range(batch_size, rows, batch_size)) if on_step else [order]:
            take_steps(*data, entry_penalty, part, batch_size, rate, theta, scratch)
            if on_step:
                on_step(in_users_units(theta))
        if on_epoch:
            on_epoch(in_users_units(theta))

        errors = X @ theta.T - y
        half_gradient = X.T @ errors / rows + scaling.penalty[:, None] * theta.T
        sizes = np.maximum(np.linalg.norm(theta, axis=1), floor)
        if (distance_left(half_gradient) <= _TOLERANCE[method] * sizes).all():
            return in_users_units(theta), True
        objective = np.square(errors).mean() + (np.square(theta) @ scaling.penalty).mean()
        if batch_size < rows:  # slow down when the batches' noise outweighs the progress, and recover after
            rate = rate * 0.7 if objective > last_objective else min(rate * 1.2, highest_rate)
        last_objective = objective
    warn(
        f"{option('solver', method)} has not converged after {epochs:,} epochs, so "
        "its coefficients are not yet "
        "the least-squares ones. Correlated columns slow gradient descent; "
        f"{option('solver', 'auto')} is exact."
    )
    return in_users_units(theta), False


def _safe_rate(X: sparse.csr_array, penalty: np.ndarray, entry_penalty: np.ndarray, batch_size: int) -> float:
    """Half the rate that would jump to the bottom of the steepest valley a batch can expect to see."""
    rows = X.shape[0]
    direction, steepest = np.random.default_rng(0).normal(size=X.shape[1]), 1.0
    for _ in range(30):  # power iteration, for the largest eigenvalue of XᵀX / n
        direction = X.T @ (X @ direction) / rows + penalty * direction
        steepest = float(np.linalg.norm(direction)) or 1.0
        direction /= steepest
    steepest_row = X.power(2).sum(axis=1).max() + entry_penalty.max()
    sampling = (rows - batch_size) / (batch_size * max(rows - 1, 1))  # 1 for one row, 0 for all
    curvature = 2 * (steepest + sampling * max(steepest_row - steepest, 0))
    return 0.5 / curvature


def _distance_meter(X: sparse.csr_array, penalty: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From half the gradient to the distance from the optimum. It only judges: no step depends on it.

    In a flat valley the gradient is small far from the bottom, so it alone would declare success too soon.
    """
    if X.shape[1] > _MOST_HESSIAN_COLUMNS:
        return lambda half_gradient: np.linalg.norm(half_gradient, axis=0)
    hessian = (X.T @ X).toarray() / X.shape[0] + np.diag(penalty)
    inverse = np.linalg.pinv(hessian, rtol=1e-13, hermitian=True)
    return lambda half_gradient: np.linalg.norm(inverse @ half_gradient, axis=0)
