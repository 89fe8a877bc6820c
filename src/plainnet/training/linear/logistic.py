"""The optimum of logistic and softmax regression, by Newton's method with conjugate gradients."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.special import expit, log_softmax, softmax

from plainnet.support.errors import warn
from plainnet.training.linear.problem import Problem
from plainnet.training.linear.scaling import Scaled, standardise

_MOST_STEPS = 100
_MOST_INNER_STEPS = 250
_MOST_BLOCK_CELLS = 10_000_000
_MOST_ERROR_COEFFICIENTS, _MOST_ERROR_WORK = 1_000, 3e10
# Stop when a step promises less than this share of the objective. Small problems can afford every digit.
_SMALL_WORK, _SMALL_TOLERANCE, _LARGE_TOLERANCE = 5e6, 1e-13, 1e-5

Operator = Callable[[np.ndarray], np.ndarray]


def probabilities(logits: np.ndarray, exclusive: bool) -> np.ndarray:
    """Softmax across classes that exclude each other; otherwise one sigmoid for each output."""
    return softmax(logits, axis=1) if exclusive else expit(logits)


def log_losses(logits: np.ndarray, targets: np.ndarray, exclusive: bool) -> np.ndarray:
    """Each row's cross-entropy, from logits so that nothing overflows."""
    if exclusive:
        return -(targets * log_softmax(logits, axis=1)).sum(axis=1)
    return np.logaddexp(0, (1 - 2 * targets) * logits).sum(axis=1)


def logistic_optimum(
    problem: Problem, C: float, exclusive: bool, on_step: Callable[[np.ndarray], None] | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Minimise C·Σ w·(log loss) + ½‖θ‖², as scikit-learn does, for targets of 0 and 1.

    Returns θ as (columns, outputs), and its standard errors unless there are too many to compute.
    """
    total, targets = problem.weights.sum(), problem.targets
    shares = problem.weights / total
    X = standardise(problem, 0.5 / (C * total))
    ridge = 2 * X.penalty[:, None]  # the penalty's curvature
    work = (X.dense.size + X.sparse.nnz) * targets.shape[1]
    tolerance = _SMALL_TOLERANCE if work <= _SMALL_WORK else _LARGE_TOLERANCE

    def objective(theta: np.ndarray, logits: np.ndarray) -> float:
        return float(shares @ log_losses(logits, targets, exclusive) + 0.5 * np.vdot(theta, ridge * theta))

    theta, logits = np.zeros((len(ridge), targets.shape[1])), np.zeros(targets.shape)
    value = first_value = objective(theta, logits)
    products = np.inf
    for _ in range(_MOST_STEPS):
        p = probabilities(logits, exclusive)
        gradient = X.transposed_times(shares[:, None] * (p - targets)) + ridge * theta  # δ = p − y
        # A new inverse costs about as much as one product for every 20 columns, so wait until it would pay.
        if products >= X.dense.shape[1] / 20:
            precondition, products = _rough_inverse(X, shares, p, exclusive), 0
        step, used = _conjugate_gradients(_hessian(X, shares, p, exclusive), precondition, -gradient, value)
        products += used
        promised, moved = -np.vdot(gradient, step), X.times(step)
        converged = promised <= tolerance * value or value < 1e-12 * first_value
        for length in 0.5 ** np.arange(40):  # far from the optimum, a whole step can overshoot
            trial = objective(theta + length * step, logits + length * moved)
            if trial <= value - 1e-4 * length * promised + 1e-14 * value:
                theta, logits, value = theta + length * step, logits + length * moved, trial
                break
        if on_step:
            on_step(X.in_users_units(theta))
        if converged:
            break

    # With no penalty, a class that the features mark off perfectly has its optimum at infinity.
    p = probabilities(logits, exclusive)
    if np.isinf(C) and np.abs(moved).max() > 0.5:
        warn(
            "The features separate some rows' classes perfectly, so without a penalty the coefficients grow "
            "without limit and their sizes mean nothing. Use a finite C."
        )
        return X.in_users_units(theta), None
    if not converged:
        warn(f"Logistic regression has not converged after {_MOST_STEPS} Newton steps. Try a smaller C.")
    return X.in_users_units(theta), _standard_errors(X, problem.weights, p, exclusive)


def _hessian(X: Scaled, shares: np.ndarray, p: np.ndarray, exclusive: bool) -> Operator:
    ridge, weighted = 2 * X.penalty[:, None], shares[:, None] * p

    def hessian(direction: np.ndarray) -> np.ndarray:
        moved = X.times(direction)
        moved -= (p * moved).sum(axis=1, keepdims=True) if exclusive else p * moved
        product = X.transposed_times(weighted * moved)
        product += ridge * direction
        return product

    return hessian


def _rough_inverse(X: Scaled, shares: np.ndarray, p: np.ndarray, exclusive: bool) -> Operator:
    """The Hessian's, as if the outputs did not interact and the sparse columns were uncorrelated.

    For two classes on a table that leaves nothing out, and the method is all but plain Newton.
    """
    ridge, curvatures = 2 * X.penalty[:, None], shares[:, None] * p * (1 - p)
    split = X.dense.shape[1] if X.dense.shape[1] ** 2 * p.shape[1] <= _MOST_BLOCK_CELLS else 0
    alike = (p == p[:, :1]).all()  # as at the start
    distinct = curvatures.T[:1] if alike else curvatures.T
    blocks = [_block_factor(X.dense, each, ridge[:split, 0]) for each in distinct] if split else []
    blocks *= p.shape[1] if alike else 1
    curvature = curvatures.mean(axis=1)
    rest = X.dense[:, split:]
    diagonal = np.append(np.einsum("i,ij,ij->j", curvature, rest, rest), curvature @ X.sparse.power(2))
    diagonal = diagonal[:, None] + ridge[split:]
    reciprocal = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)

    def precondition(residual: np.ndarray) -> np.ndarray:
        result = np.empty(residual.shape)
        for output, block in enumerate(blocks):
            result[:split, output] = linalg.cho_solve(block, residual[:split, output], check_finite=False)
        if exclusive:  # adding one number to every class's logit changes nothing, so never move that way
            result[:split] -= result[:split].mean(axis=1, keepdims=True)
        np.multiply(reciprocal, residual[split:], out=result[split:])
        return result

    return precondition


def _block_factor(dense: np.ndarray, curvature: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, bool]:
    """Cholesky's factor of Xᵀ·diag(curvature)·X + ridge, from the rows that are still in doubt."""
    doubtful = np.flatnonzero(curvature >= 0.02 * curvature.mean())
    rooted = dense[doubtful]
    rooted *= np.sqrt(curvature[doubtful])[:, None]
    block = rooted.T @ rooted + np.diag(ridge)
    block += (1e-10 * np.diag(block).max() + 1e-30) * np.eye(len(block))  # collinear columns must not stop it
    return linalg.cho_factor(block, check_finite=False)


def _conjugate_gradients(
    hessian: Operator, precondition: Operator, right: np.ndarray, scale: float
) -> tuple[np.ndarray, int]:
    """Solve hessian(step) = right, the more finely the nearer the optimum, and count the products used."""
    step, residual = np.zeros(right.shape), np.ascontiguousarray(right)
    direction = precondition(residual)
    size = np.vdot(residual, direction)
    enough = size * np.clip(np.sqrt(max(size, 0) / scale), 1e-8, 0.03)
    used = 0
    while used < _MOST_INNER_STEPS:
        product, used = hessian(direction), used + 1
        bend = np.vdot(direction, product)
        if bend <= 0:
            break
        step += size / bend * direction
        product *= size / bend
        residual -= product
        preconditioned = precondition(residual)
        last_size, size = size, np.vdot(residual, preconditioned)
        if size <= enough:
            break
        direction *= size / last_size
        direction += preconditioned
    return step, used


def _standard_errors(X: Scaled, weights: np.ndarray, p: np.ndarray, exclusive: bool) -> np.ndarray | None:
    """From the inverse Hessian of the summed objective. NaN where collinearity leaves θ undetermined."""
    (rows, columns), outputs = X.dense.shape, p.shape[1]
    size = columns * outputs
    if X.sparse.shape[1] or size > _MOST_ERROR_COEFFICIENTS or rows * size**2 > _MOST_ERROR_WORK:
        return None
    hessian = np.zeros((outputs, columns, outputs, columns))
    for a in range(outputs):
        for b in range(a + 1) if exclusive else [a]:
            curvature = weights * p[:, a] * ((a == b) - p[:, b])
            hessian[a, :, b] = hessian[b, :, a] = (X.dense.T * curvature) @ X.dense
    flat = hessian.reshape(size, size) + np.diag(np.tile(2 * X.penalty * weights.sum(), outputs))
    eigenvalues, vectors = np.linalg.eigh(flat)
    kept = eigenvalues > 1e-12 * eigenvalues[-1]

    # Each row of `reading` turns the scaled θ into one coefficient. Softmax's sum to 0 across classes.
    across = np.eye(outputs) - (1 / outputs if exclusive else 0)
    reading = np.kron(across, X.in_users_units(np.eye(columns))) @ vectors
    errors = np.linalg.norm(reading[:, kept] / np.sqrt(eigenvalues[kept]), axis=1)
    errors[np.linalg.norm(reading[:, ~kept], axis=1) > 1e-5 * np.linalg.norm(reading, axis=1)] = np.nan
    return errors.reshape(outputs, columns).T
