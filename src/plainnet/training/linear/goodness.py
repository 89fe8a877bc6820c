"""How well a linear model fits: its losses, its likelihood, and how far its columns overlap."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln, xlogy

from plainnet.model.objectives import Gamma, Objective, Poisson, Separate, SquaredError
from plainnet.training.linear.factor import Factor
from plainnet.training.linear.information import MOST_COEFFICIENTS
from plainnet.training.linear.least_squares import factorise
from plainnet.training.linear.problem import Design, Problem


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
