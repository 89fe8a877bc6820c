"""The optimum under any loss and penalty, by the method that suits them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, linprog, minimize

from plainnet.model.objectives import Huber, Objective, column_medians
from plainnet.support.errors import require, warn
from plainnet.support.wording import either, option
from plainnet.training.linear.factor import Factor
from plainnet.training.linear.newton import Surface, newton_optimum
from plainnet.training.linear.problem import Design, Problem
from plainnet.training.targets import MAD_TO_DEVIATION

_HUBER_DEVIATIONS = 1.345  # 95% as efficient as least squares when the noise is normal
_MOST_SWEEPS, _MOST_QUASI_NEWTON_STEPS, _MOST_RESCALINGS = 20_000, 3_000, 50
_NOT_CONVERGED = "The lasso has not converged. Correlated columns slow it, and a stronger penalty would help."


@dataclass(frozen=True)
class Penalty:
    """strength·[(1 − l1_ratio)·‖θ‖² + 2·l1_ratio·‖θ‖₁], beside the sum of the weighted losses."""

    strength: float
    l1_ratio: float = 0.0

    @property
    def ridge(self) -> float:
        return self.strength * (1 - self.l1_ratio)

    @property
    def lasso(self) -> float:
        return 2 * self.strength * self.l1_ratio


def optimum(
    design: Design,
    objective: Objective,
    penalty: Penalty,
    on_step: Callable[[np.ndarray], None] | None = None,
    start: np.ndarray | None = None,
    tolerance: float | None = None,
) -> tuple[np.ndarray, bool]:
    """As `newton_optimum`, for a smooth loss and any penalty."""
    if not penalty.lasso:
        return newton_optimum(design, objective, penalty.ridge, on_step, start, tolerance)
    surface = Surface(design, objective, penalty.ridge)
    scaling, theta = surface.scaling, surface.start(start)
    costs = penalty.lasso / scaling.weight / scaling.scales[:, None] * np.ones(theta.shape)
    costs[: scaling.intercept] = 0
    unit = surface.at(surface.start(None))[1] or 1.0  # so that the tolerances are relative
    stride = np.sqrt(unit) if objective.link == "identity" else 1.0

    def cost(halves: np.ndarray) -> tuple[float, np.ndarray]:
        """θ is the difference of two halves that cannot be negative, which makes ‖θ‖₁ linear."""
        up, down = stride * halves.reshape(2, *theta.shape)
        fits, value = surface.at(up - down)
        if not np.isfinite(value):
            return 1e30, np.zeros(halves.shape)
        slope = surface.gradient(fits, up - down)
        return (value + np.vdot(costs, up + down)) / unit, np.ravel(
            [costs + slope, costs - slope]
        ) * stride / unit

    found = minimize(
        cost,
        np.ravel([theta, -theta]).clip(0) / stride,
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds(0, np.inf),
        options={
            "ftol": (tolerance or surface.tolerance) / 1000,
            "gtol": 1e-10,
            "maxiter": _MOST_QUASI_NEWTON_STEPS,
        },
    )
    if found.nit >= _MOST_QUASI_NEWTON_STEPS:
        warn(_NOT_CONVERGED)
    theta = scaling.in_users_units(stride * np.subtract(*found.x.reshape(2, *theta.shape)))
    if on_step:
        on_step(theta)
    return theta, True


def penalised_path(
    features: np.ndarray,
    targets: np.ndarray,
    strengths: Sequence[float] | np.ndarray,
    l1_ratio: float,
    tolerance: float,
) -> np.ndarray:
    """(strengths, features, targets): least squares' slopes, for falling strengths.

    The few rows given stand for all the centred data, as the triangle of its QR factorisation does.
    """
    if not l1_ratio:
        left, singular, right = np.linalg.svd(features, full_matrices=False)
        gains = singular / (singular**2 + np.array(strengths)[:, None])
        return right.T @ (gains[..., None] * (left.T @ targets))
    from sklearn.linear_model import enet_path  # only a lasso waits for this import

    alphas, gram = np.array(strengths) / len(features), features.T @ features
    paths = [
        enet_path(
            features,
            y,
            l1_ratio=l1_ratio,
            alphas=alphas,
            precompute=gram,
            tol=tolerance,
            max_iter=_MOST_SWEEPS,
        )[1]
        for y in targets.T
    ]
    return np.transpose(paths)


def elastic_net(factor: Factor, penalty: Penalty) -> np.ndarray:
    """θ as (columns, targets), by coordinate descent on the factor of all the rows."""
    from sklearn.exceptions import ConvergenceWarning

    first, columns, triangle = int(factor.intercept), factor.columns, factor.triangle
    features, targets = triangle[first:, first:columns], triangle[first:, columns:]
    slopes = np.zeros((features.shape[1], targets.shape[1]))
    if features.size:
        with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
            slopes = penalised_path(
                features, targets, penalty.strength * 4.0 ** np.arange(4)[::-1], penalty.l1_ratio, 1e-11
            )[-1]
        if caught:
            warn(_NOT_CONVERGED)
    means = factor.shift + triangle[0] / triangle[0, 0] if first else factor.shift
    return np.vstack([means[columns:] - means[1:columns] @ slopes, slopes]) if first else slopes


def huber_optimum(design: Design, penalty: Penalty, start: np.ndarray) -> tuple[np.ndarray, Huber]:
    """Huber's M-estimate. Its δ follows the first shard's median absolute residual, until both settle."""
    theta, first, objective = start, design.first, Huber(1, 0.0)
    for _ in range(_MOST_RESCALINGS):
        errors = np.abs(first.targets - first.outputs(theta if first.intercept else np.vstack([[0], theta])))
        typical = column_medians(errors, first.weights)[0] if np.ptp(first.weights) else np.median(errors)
        delta = float(_HUBER_DEVIATIONS * MAD_TO_DEVIATION * typical)
        if delta <= 1e-12 * np.abs(first.targets).max() or abs(delta - objective.delta) <= 1e-9 * delta:
            break  # the first, if most rows lie on the line already
        objective = replace(objective, delta=delta)
        theta = optimum(design, objective, penalty, start=theta)[0]
    return theta, objective


def least_absolute_deviations(design: Design) -> np.ndarray:
    """θ as (columns, 1): the multipliers of the dual linear programme: max yᵀa with Xᵀa = 0, |a| ≤ w."""
    require(
        design.count == 1,
        f"{option('loss', 'absolute_error')} needs all the rows at once in a linear model. Use "
        f"{option('loss', 'huber')}, or {either('read_table', '--no-stream')}.",
    )
    problem: Problem = design.first
    surface = Surface(design, Huber(), 0.0)
    X, y = sparse.hstack([sparse.csr_array(surface.first.dense), surface.first.sparse]), problem.targets[:, 0]
    center = np.median(y) * problem.intercept
    unit, weights = np.abs(y - center).mean() or 1.0, problem.weights / problem.weights.mean()
    found = linprog(
        (center - y) / unit,
        A_eq=X.T,
        b_eq=np.zeros(X.shape[1]),
        bounds=np.outer(weights, [-1, 1]),
        method="highs-ipm",
    )
    require(found.success, f"The least absolute deviations could not be found: {found.message}")
    theta = surface.scaling.in_users_units(-unit * found.eqlin.marginals[:, None])
    theta[0] += center
    return theta
