"""The optimum of a linear model under any objective, by Newton's method with conjugate gradients.

Every sum is taken over shards, so rows on disk reach the same optimum as rows in memory.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import linalg

from plainnet.model.objectives import Objective
from plainnet.support.errors import warn
from plainnet.support.wording import option
from plainnet.training.linear import many_classes
from plainnet.training.linear.problem import Design, Problem
from plainnet.training.linear.scaling import Scaled, standardise

_MOST_STEPS = 100
_MOST_INNER_STEPS = 250
_MOST_PASSES = 1_000  # over rows that are on disk
_MOST_BLOCK_CELLS = 10_000_000
_FEW_COEFFICIENTS = 200
_SMALL_WORK, _SMALL_TOLERANCE, _LARGE_TOLERANCE = 5e6, 1e-13, 1e-5
_ROUGH_TOLERANCE, _MANY_COLUMNS = 1e-3, 500
# Armijo's share of the fall that the slope promises. A parabola gives 0.5. A step that gives much less has
# left some rows sure of a wrong class, where they have no curvature, and the next steps overshoot too.
_SUFFICIENT_DECREASE = 0.4

Operator = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _Fit:
    """A shard at some θ."""

    X: Scaled
    y: np.ndarray
    shares: np.ndarray  # (rows, 1): of the total weight, times the targets, since their losses are summed
    z: np.ndarray
    objective: Objective

    @cached_property
    def curvature(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self.objective.curvature(self.z, self.y)

    @cached_property
    def coarse(self) -> "_Fit":
        """In float32, which halves the cost of a direction that need only be roughly right."""
        X = Scaled(self.X.dense.astype(np.float32), self.X.sparse.astype(np.float32))
        return _Fit(X, self.y, self.shares.astype(np.float32), self.z.astype(np.float32), self.objective)

    def bend(self, direction: np.ndarray) -> np.ndarray:
        """The Hessian times a direction."""
        moved, (diagonal, coupling) = self.X.times(direction), self.curvature
        if coupling is not None:  # softmax's, which is its diagonal too
            moved -= np.einsum("ij,ij->i", coupling, moved)[:, None]
        moved *= diagonal
        moved *= self.shares
        return self.X.transposed_times(moved)


Fits = Callable[[], Iterable[_Fit]]


class Surface:
    """The mean loss plus the ridge penalty, as a function of the standardised θ."""

    def __init__(self, design: Design, objective: Objective, penalty: float) -> None:
        self.design, self.objective, self.scaling = design, objective, standardise(design, penalty)
        self.ridge = 2 * self.scaling.penalty[:, None]  # the penalty's curvature
        self.first = self.scaling.apply(design.first)

    def start(self, theta: np.ndarray | None) -> np.ndarray:
        """From θ in the user's units, or else from the constant guess."""
        if theta is not None:
            return self.scaling.from_users_units(theta)
        theta, first = np.zeros((len(self.ridge), self.objective.outputs)), self.design.first
        if self.scaling.intercept and self.objective.metric == "mae":
            theta[0] = self.objective.constant_guess(first.targets, first.weights)
        return theta

    def at(self, theta: np.ndarray) -> tuple[Fits, float]:
        design, objective, scaling = self.design, self.objective, self.scaling

        def fit(problem: Problem, X: Scaled) -> _Fit:
            shares = problem.weights[:, None] * (objective.target_width / scaling.weight)
            return _Fit(X, problem.targets, shares, X.times(theta), objective)

        kept = fit(design.first, self.first)

        def fits() -> Iterator[_Fit]:
            others = map(design.read, range(1, design.count))
            return chain([kept], (fit(problem, scaling.apply(problem)) for problem in others))

        with np.errstate(over="ignore", invalid="ignore"):  # a step that is too long is simply not taken
            loss = sum(each.shares[:, 0] @ objective.losses(each.z, each.y) for each in fits())
        return fits, float(loss + 0.5 * np.vdot(theta, self.ridge * theta))

    def gradient(self, fits: Fits, theta: np.ndarray) -> np.ndarray:
        slopes = (
            each.X.transposed_times(each.shares * self.objective.gradient(each.z, each.y)) for each in fits()
        )
        return sum(slopes, self.ridge * theta)

    @property
    def tolerance(self) -> float:
        """The share of the objective that is not worth another step. Most problems can afford every digit."""
        work = (self.first.dense.size + self.first.sparse.nnz) * self.objective.outputs * self.design.count
        narrow = len(self.ridge) * self.objective.outputs <= _FEW_COEFFICIENTS and self.design.count == 1
        return _SMALL_TOLERANCE if work <= _SMALL_WORK or narrow else _LARGE_TOLERANCE


def newton_optimum(
    design: Design,
    objective: Objective,
    penalty: float,
    on_step: Callable[[np.ndarray], None] | None = None,
    start: np.ndarray | None = None,
    tolerance: float | None = None,
) -> tuple[np.ndarray, bool]:
    """Minimise Σ w·(the loss, summed over the targets) + penalty·‖θ‖².

    Returns θ as (columns, outputs), and whether it has reached a finite optimum.
    """
    surface = Surface(design, objective, penalty)
    scaling, ridge, tolerance = surface.scaling, surface.ridge, tolerance or surface.tolerance
    fits, value = surface.at(theta := surface.start(start))
    first_value, products, passes, rough = value, np.inf, 0, tolerance >= _ROUGH_TOLERANCE
    coarse = rough and len(ridge) > _MANY_COLUMNS and objective.link == "softmax"
    most_passes = _MOST_PASSES if design.count > 1 else np.inf  # each reads a stream again
    if rough and scaling.split > _MANY_COLUMNS:  # it may be done before a whole inverse would pay
        precondition, products = _rough_inverse(fits, ridge, 0, objective.outputs), 0

    # The whole inverse costs about as much as one product for every 10 coefficients.
    whole_price, used = theta.size / 10 if _may_invert_whole(surface) else np.inf, 0
    is_whole = whole_price <= objective.outputs  # which is then no dearer than an inverse for each class

    for _ in range(_MOST_STEPS):
        gradient = surface.gradient(fits, theta)
        is_whole = is_whole or used >= whole_price
        if is_whole and products >= whole_price:
            shards = ((each.X.dense, each.curvature[0], each.shares) for each in fits())
            precondition, products = many_classes.whole_inverse(shards, ridge[:, 0]), 0
        # A new inverse costs about as much as one product for every 20 columns, so wait until it would pay.
        elif not is_whole and products >= scaling.split / 20:
            precondition, products = _rough_inverse(fits, ridge, scaling.split, objective.outputs), 0
        step, used = _conjugate_gradients(
            _hessian(fits, ridge, coarse), precondition, -gradient, value or 1.0, 0.3 if rough else 0.03
        )
        products, passes, promised = products + used, passes + used, -np.vdot(gradient, step)
        converged = promised <= tolerance * value or value < 1e-12 * first_value
        theta, fits, value = _line_search(surface, theta, step, value, promised) or (theta, fits, value)
        if on_step:
            on_step(scaling.in_users_units(theta))
        if converged or passes > most_passes:
            break

    # With no penalty, a class, or a count of 0, that the features mark off has its optimum at infinity.
    if not penalty and objective.link != "identity" and _still_moves(fits, step):
        _warn_of_separation(objective)
        return scaling.in_users_units(theta), False
    if not converged:
        warn("The linear model has not converged by Newton's method. A stronger penalty would help.")
    return scaling.in_users_units(theta), bool(converged)


def _may_invert_whole(surface: Surface) -> bool:
    columns, classes = len(surface.ridge), surface.objective.outputs
    return (
        surface.objective.link == "softmax"
        and classes >= many_classes.MANY_CLASSES
        and surface.scaling.split == columns
        and columns * classes <= many_classes.MOST_COEFFICIENTS
    )


def _hessian(fits: Fits, ridge: np.ndarray, coarse: bool) -> Operator:
    """The product of the Hessian with a direction. If `coarse`, it is taken in float32."""

    def times(direction: np.ndarray) -> np.ndarray:
        rounded = direction.astype(np.float32) if coarse else direction
        return sum(((fit.coarse if coarse else fit).bend(rounded) for fit in fits()), ridge * direction)

    return times


def _line_search(
    surface: Surface, theta: np.ndarray, step: np.ndarray, value: float, promised: float
) -> tuple[np.ndarray, Fits, float] | None:
    """The new θ, its fits and its value, after the longest halving of the step that gains enough. Or None."""
    for length in 0.5 ** np.arange(40):  # far from the optimum, a whole step can overshoot
        fits, trial = surface.at(theta + length * step)
        if trial <= value - _SUFFICIENT_DECREASE * length * promised + 1e-14 * value:
            return theta + length * step, fits, trial
    return None


def _still_moves(fits: Fits, step: np.ndarray) -> bool:
    """Whether the last step changed some row's output by much, though the loss had stopped falling."""
    return bool(max(np.abs(fit.X.times(step)).max() for fit in fits()) > 0.5)


def _warn_of_separation(objective: Objective) -> None:
    counts = objective.link == "exp"
    warn(
        "The features separate "
        f"{'some rows whose target is 0' if counts else 'the classes of some rows'} perfectly, "
        "so without a penalty the coefficients grow without limit and their sizes mean nothing. "
        + (f"Set {option('alpha')} above 0." if counts else f"Use a finite {option('C')}.")
    )


def _rough_inverse(fits: Fits, ridge: np.ndarray, dense_columns: int, outputs: int) -> Operator:
    """The Hessian's, as if the outputs did not interact and the sparse columns were uncorrelated.

    For two classes on a table that leaves nothing out, and the method is all but plain Newton.
    """
    split = dense_columns if dense_columns**2 * outputs <= _MOST_BLOCK_CELLS else 0
    blocks, diagonal = np.tile(np.diag(ridge[:split, 0]), (outputs, 1, 1)), ridge[split:].copy()
    for fit in fits():
        own, coupling = fit.curvature
        curvatures = fit.shares * (own if coupling is None else own - coupling**2)
        alike = (curvatures == curvatures[:, :1]).all()  # as at the start
        if split == 1:  # as for text, with its intercept. A call for each class would cost more than its sum
            blocks += (curvatures.T @ np.square(fit.X.dense))[:, None]
        elif split:
            blocks += [_gram(fit.X.dense, each) for each in (curvatures.T[:1] if alike else curvatures.T)]
        mean, rest = curvatures.mean(axis=1), fit.X.dense[:, split:]
        diagonal[:, 0] += np.append(np.einsum("i,ij,ij->j", mean, rest, rest), mean @ fit.X.sparse.power(2))
    reciprocal = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
    # Collinear columns must not stop Cholesky's method.
    steadied = (block + (1e-10 * block.max() + 1e-30) * np.eye(split) for block in blocks if split > 1)
    is_many = outputs >= many_classes.MANY_CLASSES and 1 < split <= many_classes.FEW_COLUMNS
    by_class = many_classes.inverse_by_class(np.array(list(steadied))) if is_many else None
    factors = [] if is_many else [linalg.cho_factor(block, check_finite=False) for block in steadied]

    def precondition(residual: np.ndarray) -> np.ndarray:
        result = np.empty(residual.shape)
        if split == 1:
            result[0] = residual[0] / (blocks[:, 0, 0] + 1e-30)
        if by_class:
            result[:split] = by_class(residual[:split])
        for output, factor in enumerate(factors):
            result[:split, output] = linalg.cho_solve(factor, residual[:split, output], check_finite=False)
        if coupling is not None:  # adding one number to every class's logit changes nothing, so never do so
            result[:split] -= result[:split].mean(axis=1, keepdims=True)
        np.multiply(reciprocal, residual[split:], out=result[split:])
        return result

    return precondition


def _gram(dense: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """Xᵀ·diag(curvature)·X, from the rows that are still in doubt."""
    doubtful = np.flatnonzero(curvature >= 0.02 * curvature.mean())
    rooted = dense[doubtful]
    rooted *= np.sqrt(curvature[doubtful])[:, None]
    return rooted.T @ rooted


def _conjugate_gradients(
    hessian: Operator, precondition: Operator, right: np.ndarray, scale: float, coarsest: float
) -> tuple[np.ndarray, int]:
    """Solve hessian(step) = right, the more finely the nearer the optimum, and count the products used."""
    step, residual = np.zeros(right.shape), np.ascontiguousarray(right)
    direction = precondition(residual)
    size = np.vdot(residual, direction)
    enough = size * np.clip(np.sqrt(max(size, 0) / scale), 1e-8, coarsest)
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
