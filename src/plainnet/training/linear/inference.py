"""What a statistician asks of a fitted linear model: its coefficients' covariance, and its likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from plainnet.model.objectives import Gamma, Huber, Objective, Poisson, Separate, SquaredError
from plainnet.parameters.words import StandardErrors
from plainnet.training.linear.factor import Factor
from plainnet.training.linear.least_squares import factorise
from plainnet.training.linear.problem import Design, Problem
from plainnet.training.linear.scaling import standardise

MOST_COEFFICIENTS, _MOST_WORK = 1_000, 3e10

# Some rows' groups, their standardised X, their weighted gradients and Hessians in the outputs, and their
# squared Pearson residuals.
_Block = tuple[Any, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Covariance:
    errors: np.ndarray  # (columns, outputs); NaN where collinearity leaves θ undetermined
    ranks: np.ndarray  # (outputs,): the coefficients that the data determine; softmax's are shared out
    wald: np.ndarray  # (outputs,): θᵀ·covariance⁻¹·θ for the slopes of each output


def can_afford(design: Design, rows: int, outputs: int) -> bool:
    size = (design.first.width + design.first.intercept) * outputs
    return size <= MOST_COEFFICIENTS and rows * size**2 <= _MOST_WORK


def covariance(
    design: Design,
    objective: Objective,
    theta: np.ndarray,
    ridge: float,
    kind: StandardErrors,
) -> Covariance:
    """The inverse Hessian H⁻¹, or the sandwich H⁻¹·Σssᵀ·H⁻¹ of the rows' or the groups' scores s.

    "robust" is HC3: each row's score is that which it would have had if left out of the fit.
    """
    scaling, outputs = standardise(design, ridge), objective.outputs
    columns, scaled = len(scaling.scales), scaling.from_users_units(theta)

    def blocks() -> Iterator[_Block]:
        for problem in design:
            for rows, X in problem.matrices():
                X, y = (X - scaling.means) / scaling.scales, problem.targets[rows]
                z, weights = X @ scaled, problem.weights[rows, None] * objective.target_width
                slopes = weights * objective.gradient(z, y)
                if objective.link == "exp":  # Fisher's information, as GLMs use
                    y = np.where(np.isnan(y), np.nan, objective.predict(z))
                own, coupling = objective.curvature(z, y)
                bends = own[..., None] * np.eye(outputs)
                bends = bends if coupling is None else bends - coupling[..., None] * coupling[:, None]
                pearson = np.divide(
                    slopes**2, 2 * weights * own, out=np.zeros(z.shape), where=weights * own > 0
                )
                groups = None if problem.groups is None else problem.groups[rows]
                yield groups, X, slopes, weights[..., None] * bends, pearson

    pairs = [
        (a, b) for a in range(outputs) for b in range(a + 1) if a == b or not isinstance(objective, Separate)
    ]
    hessian, squares = np.zeros((outputs, columns, outputs, columns)), np.zeros(outputs)
    for _, X, _, bends, pearson in blocks():
        squares += pearson.sum(axis=0)
        for a, b in pairs:
            hessian[a, :, b] += (X.T * bends[:, a, b]) @ X
    flat = hessian.reshape(outputs * columns, -1) + np.diag(
        np.tile(2 * scaling.penalty * scaling.weight, outputs)
    )
    eigenvalues, vectors = np.linalg.eigh(flat, "L")
    kept = eigenvalues > 1e-12 * eigenvalues[-1]
    inverse = (vectors[:, kept] / eigenvalues[kept]) @ vectors[:, kept].T
    ranks = np.square(vectors[:, kept]).reshape(outputs, -1).sum(axis=1).round(6)
    counts = np.resize(sum(_known_rows(problem) for problem in design), outputs)

    if kind == "classical" and not isinstance(objective, Huber):
        # A deviance is −2·dispersion·log likelihood, and a log loss is −log likelihood.
        dispersions = squares / (counts - ranks).clip(1) if _has_dispersion(objective) else np.ones(outputs)
        factors = np.sqrt(dispersions * (2 if objective.metric == "mae" else 1)).repeat(columns)
        spread = inverse * factors * factors[:, None]
    else:
        if kind == "cluster":
            meat = _clustered_meat(blocks(), cluster_keys(design), counts, ranks, columns)
        else:
            meat = _robust_meat(blocks(), inverse, outputs)
        spread = inverse @ meat @ inverse

    # Each row of `reading` turns the scaled θ into one coefficient. Softmax's sum to 0 across classes.
    across = np.eye(outputs) - (0 if isinstance(objective, Separate) else 1 / outputs)
    reading = np.kron(across, scaling.in_users_units(np.eye(columns)))
    errors = np.sqrt(((reading @ spread) * reading).sum(axis=1).clip(0))
    errors[np.linalg.norm(reading @ vectors[:, ~kept], axis=1) > 1e-5 * np.linalg.norm(reading, axis=1)] = (
        np.nan
    )
    first, by_output = int(scaling.intercept), spread.reshape(outputs, columns, outputs, columns)
    wald = [
        scaled[first:, k]
        @ np.linalg.pinv(by_output[k, first:, k, first:], hermitian=True)
        @ scaled[first:, k]
        for k in range(outputs)
    ]
    return Covariance(errors.reshape(outputs, columns).T, ranks, np.array(wald))


def _scores(X: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """(rows, outputs × columns): each row's gradient in θ."""
    return (slopes[..., None] * X[:, None]).reshape(len(X), -1)


def _robust_meat(blocks: Iterator[_Block], inverse: np.ndarray, outputs: int) -> np.ndarray:
    """Σssᵀ over the rows, with each score as it would have been had its row been left out."""
    meat, columns = np.zeros(inverse.shape), len(inverse) // outputs
    cells = inverse.reshape(outputs, columns, outputs, columns).transpose(0, 2, 1, 3)
    for _, X, slopes, bends, _ in blocks:
        leverages = bends @ ((X @ cells) * X).sum(axis=-1).transpose(2, 0, 1)
        # A row that alone decides a coefficient has a leverage of 1, and no residual.
        left_out = np.linalg.solve((1 + 1e-10) * np.eye(outputs) - leverages, slopes[..., None])[..., 0]
        scores = _scores(X, left_out)
        meat += scores.T @ scores
    return meat


def _clustered_meat(
    blocks: Iterator[_Block], clusters: np.ndarray, rows: np.ndarray, ranks: np.ndarray, columns: int
) -> np.ndarray:
    """Σssᵀ over the clusters, with the usual correction for few clusters and few `rows` for each output."""
    sums = np.zeros((len(clusters), len(ranks) * columns))
    for groups, X, slopes, _, _ in blocks:
        # A group that is no cluster has no weight, so it does not matter where its zeros go.
        np.add.at(sums, np.searchsorted(clusters, groups).clip(max=len(clusters) - 1), _scores(X, slopes))
    correction = len(clusters) / (len(clusters) - 1) * (rows - 1) / (rows - ranks).clip(1)
    sums *= np.sqrt(correction).repeat(columns)
    return sums.T @ sums


def cluster_keys(design: Design) -> np.ndarray:
    """The groups that have any weight, in order. There are none if the rows have no groups."""
    keys = np.empty(0, np.uint64)
    for problem in design:
        if problem.groups is not None:
            keys = np.union1d(keys, problem.groups[problem.weights > 0])
    return keys


def _has_dispersion(objective: Objective) -> bool:
    return objective.metric == "mae" and not isinstance(objective, Poisson)


def _known_rows(problem: Problem) -> np.ndarray:
    return ((problem.weights > 0)[:, None] & ~np.isnan(problem.targets)).sum(axis=0)


@dataclass(frozen=True)
class Sums:
    """Over the rows of positive weight. Each is (targets,)."""

    rows: np.ndarray
    loss: np.ndarray
    null_loss: np.ndarray  # with the intercept alone, or with nothing if there is none
    log_weights: np.ndarray


def add_up_losses(design: Design, objective: Objective, theta: np.ndarray, null: np.ndarray) -> Sums:
    """`theta` has a row for the intercept, and `null` is the constant guess."""
    totals = np.zeros((4, objective.target_width))
    for problem in design:
        y, weights = problem.targets, problem.weights
        losses = [
            objective.each_loss(z, y) if isinstance(objective, Separate) else objective.losses(z, y)[:, None]
            for z in (problem.outputs(theta), null[None])
        ]
        logs = np.log(weights, out=np.zeros(len(y)), where=weights > 0)
        totals += [_known_rows(problem), *(weights @ each for each in losses), logs @ ~np.isnan(y)]
    return Sums(*totals)


def normal_log_likelihood(
    rows: np.ndarray | int, squares: np.ndarray, log_weights: np.ndarray | float
) -> np.ndarray:
    """A row of weight w is taken to have 1 / w of the variance."""
    with np.errstate(divide="ignore"):
        return (log_weights - rows * (1 + np.log(2 * np.pi * squares / rows))) / 2


def log_likelihood(
    design: Design, objective: Objective, theta: np.ndarray, sums: Sums, ranks: np.ndarray
) -> np.ndarray:
    """(targets,); NaN for a loss that has no likelihood in closed form."""
    if isinstance(objective, SquaredError):
        return normal_log_likelihood(sums.rows, sums.loss, sums.log_weights)
    if objective.metric != "mae":
        return -sums.loss
    if not isinstance(objective, Poisson | Gamma):
        return np.full(len(ranks), np.nan)

    def parts() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The user's own weights, targets and predictions."""
        for each in design:
            exposure, rows = (
                np.ones((each.length, 1)) if each.exposure is None else each.exposure,
                each.weights > 0,
            )
            weights = each.weights[:, None] / exposure**objective.degree
            yield (
                weights[rows],
                (each.targets * exposure)[rows],
                (np.exp(each.outputs(theta)) * exposure)[rows],
            )

    if isinstance(objective, Poisson):
        return np.sum(
            [np.nansum(w * (xlogy(y, mean) - mean - gammaln(y + 1)), axis=0) for w, y, mean in parts()],
            axis=0,
        )
    dispersion = sum(np.nansum(w * (y / mean - 1) ** 2, axis=0) for w, y, mean in parts()) / (
        sums.rows - ranks
    ).clip(1)
    total = np.zeros(len(ranks))
    for weights, y, mean in parts():
        shapes = weights / np.maximum(dispersion, 1e-300)
        total += np.nansum(
            shapes * (np.log(shapes * y / mean) - y / mean) - np.log(y) - gammaln(shapes), axis=0
        )
    return total


def variance_inflation(design: Design) -> np.ndarray | None:
    """The targets play no part, and may have gaps, so the rows' numbers stand in for them."""
    numbered = design.changed(lambda each: replace(each, targets=np.arange(float(each.length))[:, None]))
    return inflation_from(factorise(numbered.blocks, design.first.intercept))


def inflation_from(factor: Factor) -> np.ndarray | None:
    """(features,): 1 / (1 − R²) of each on all the others. It is infinite for a collinear one."""
    features = factor.triangle[int(factor.intercept) : factor.columns, int(factor.intercept) : factor.columns]
    if not 0 < features.shape[1] == len(features) <= MOST_COEFFICIENTS:
        return None
    features = features / np.abs(features).max(axis=0).clip(min=1e-300)
    _, singular, right = np.linalg.svd(features / np.linalg.norm(features, axis=0).clip(min=1e-300))
    inflation = np.square(right / singular.clip(min=1e-20)[:, None]).sum(axis=0)
    return np.where(inflation < 1e20, inflation, np.inf)
