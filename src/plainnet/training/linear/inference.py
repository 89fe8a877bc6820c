"""The covariance of a linear model's coefficients, and how well the rows pin that covariance down."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from plainnet.training.linear.information import FULL_LEVERAGE, FittedRows, Information, has_dispersion
from plainnet.training.linear.problem import Design

# How alike a cluster's errors are taken to be. It serves only to judge how many clusters a term rests on.
_CORRELATION = 0.25
# By Edgeworth's expansion, a t test at 5% of an estimate with skewness s errs as if 1 / freedom = this × s².
_COST_OF_SKEWNESS = 0.9


@dataclass(frozen=True)
class Covariance:
    """Over many samples, each variance is about `bias` × the truth × χ²(`freedom`) / `freedom`."""

    matrix: np.ndarray  # (size, size), of the scaled θ
    bias: np.ndarray  # (size,)
    freedom: np.ndarray  # (size,)


def classical_covariance(information: Information) -> Covariance:
    """The inverse Hessian, times the size of the noise."""
    objective, outputs, columns = information.objective, information.outputs, information.columns
    dispersions, freedom = np.ones(outputs), np.full(outputs, np.inf)
    if has_dispersion(objective):
        freedom = information.residual_freedom
        dispersions = information.pearson / freedom
    # A deviance is −2·dispersion·log likelihood, and a log loss is −log likelihood.
    factors = np.sqrt(dispersions * (2 if objective.metric == "mae" else 1)).repeat(columns)
    matrix = information.inverse.matrix * factors * factors[:, None]
    return Covariance(matrix, np.ones(len(matrix)), freedom.repeat(columns))


def quasi_covariance(covariance: Covariance, dispersion: float, freedom: float) -> Covariance:
    """As quasi-likelihood has it: times a `dispersion` that was estimated with these degrees of `freedom`."""
    return Covariance(dispersion * covariance.matrix, covariance.bias, np.full(len(covariance.bias), freedom))


def robust_covariance(information: Information) -> Covariance:
    """HC3: the sandwich H⁻¹·Σssᵀ·H⁻¹, where s is the score of an observation that the fit had left out."""
    inverse, outputs = information.inverse.matrix, information.outputs
    meat = np.zeros(inverse.shape)
    total, squares, expected = np.zeros((3, outputs, information.columns))
    for rows in information:
        leverages, copies = information.leverages(rows), rows.copies
        left_out = np.linalg.solve((1 + 1e-10) * np.eye(outputs) - leverages, rows.slopes[..., None])[..., 0]
        own = np.einsum("ikk->ik", leverages)
        has_residual = own < FULL_LEVERAGE
        scores = _scores(rows.X, left_out * has_residual / np.sqrt(copies)[:, None])
        meat += scores.T @ scores
        inflation = np.divide(1, 1 - own, out=np.zeros(own.shape), where=has_residual)
        for output in range(outputs):
            parts = np.square(_noise(information, rows, output))
            total[output] += parts.sum(axis=0)
            squares[output] += (1 / copies) @ np.square(parts)
            expected[output] += inflation[:, output] @ parts
    freedom = np.minimum(_effective_count(total, squares) - 1, information.residual_freedom[:, None])
    if information.objective.link == "identity":  # a logarithm or a logit takes out much of the skewness
        freedom /= 1 + freedom.clip(0) * _COST_OF_SKEWNESS * np.square(_skewness(information))
    return Covariance(inverse @ meat @ inverse, _ratio(expected, total).ravel(), freedom.ravel())


def _skewness(information: Information) -> np.ndarray:
    """(outputs, columns): that of each coefficient's estimate, if all rows' noise has the residuals' shape.

    A few rows of skewed noise often miss its long tail. Their mean and their spread are then both too low.
    """
    unit = np.sqrt(information.pearson / information.scaling.weight).clip(min=1e-300)  # keeps cubes finite
    residual_squares, residual_cubes = np.zeros((2, information.outputs))
    squares, cubes = np.zeros((2, information.outputs, information.columns))
    for rows in information:
        residuals = rows.slopes / rows.weights[:, None] / unit
        residual_squares += (rows.counts * residuals**2).sum(axis=0)
        residual_cubes += (rows.counts * residuals**3).sum(axis=0)
        for output in range(information.outputs):
            noise = _noise(information, rows, output)
            parts = np.square(noise)
            squares[output] += parts.sum(axis=0)
            cubes[output] += rows.copies**-0.5 @ (parts * noise)
    of_noise = np.sqrt(information.observations) * _ratio(residual_cubes, residual_squares**1.5)
    return of_noise[:, None] * _ratio(cubes, squares**1.5)


def clustered_covariance(information: Information, grouping: int, clusters: np.ndarray) -> Covariance:
    """The sandwich of the scores of a grouping's `clusters`, corrected for few clusters and few rows."""
    outputs, columns, count = information.outputs, information.columns, len(clusters)
    scores = np.zeros((count, outputs * columns))
    # For each cluster: its rows' noise added up, in squares, and as their mean weighs it; then their
    # curvature, and X times that.
    summed, squared, weighed, bent_columns = np.zeros((4, outputs, count, columns))
    bends = np.zeros((outputs, count))
    for rows in information:
        present, members = cluster_members(rows, grouping, clusters)
        scores[present] += members @ _scores(rows.X, rows.slopes)
        for output in range(outputs):
            noise, own = _noise(information, rows, output), rows.bends[:, output, output]
            summed[output, present] += members @ (noise * np.sqrt(rows.copies)[:, None])
            squared[output, present] += members @ np.square(noise)
            weighed[output, present] += members @ (noise * np.sqrt(own.clip(0))[:, None])
            bent_columns[output, present] += members @ (rows.X * own[:, None])
            bends[output, present] += members @ own

    correction = count / max(count - 1, 1) * (information.observations - 1) / information.residual_freedom
    scores *= np.sqrt(correction).repeat(columns)
    bias, freedom = np.zeros((2, outputs, columns))
    for output in range(outputs):
        shared, apart = _CORRELATION * np.square(summed[output]), (1 - _CORRELATION) * squared[output]
        total = (shared + apart).sum(axis=0)
        shares = _ratio(shared + apart, total)
        # The fit absorbs some noise: that of a cluster's mean by its leverage, and the rest by its share.
        in_mean = (1 - _CORRELATION) * _ratio(np.square(weighed[output]), bends[output, :, None])
        quadratic = ((bent_columns[output] @ information.own_inverse(output)) * bent_columns[output]).sum(1)
        leverages = _ratio(quadratic, bends[output]).clip(max=1)
        absorbed = leverages @ (shared + in_mean) + (shares * (apart - in_mean)).sum(axis=0)
        bias[output] = correction[output] * (1 - _ratio(absorbed, total))
        freedom[output] = _effective_count(shares.sum(axis=0), np.square(shares).sum(axis=0)) - 1
    inverse = information.inverse.matrix
    return Covariance(inverse @ (scores.T @ scores) @ inverse, bias.ravel(), freedom.ravel())


def effective_observations(information: Information) -> np.ndarray:
    """(size,): how many equally telling observations each coefficient rests on, such as a level's own."""
    total, squares = np.zeros((2, information.outputs, information.columns))
    for rows in information:
        for output in range(information.outputs):
            parts = np.square(information.influences(rows, output))
            total[output] += parts.sum(axis=0)
            squares[output] += (1 / rows.copies) @ np.square(parts)
    return _effective_count(total, squares).ravel()


def cluster_keys(design: Design, grouping: int = 0) -> np.ndarray:
    """A grouping's clusters that have any weight, in order. There are none if the rows have no groupings."""
    keys = np.empty(0, np.uint64)
    for problem in design:
        if problem.groups is not None:
            keys = np.union1d(keys, problem.groups[problem.weights > 0, grouping])
    return keys


def cluster_members(rows: FittedRows, grouping: int, clusters: np.ndarray) -> tuple[np.ndarray, csr_array]:
    """The places among `clusters` of these rows' own, and the (places, rows) matrix that adds up each one's.

    A key above all the clusters' has the place after the last.
    """
    assert rows.groups is not None
    present, places = np.unique(np.searchsorted(clusters, rows.groups[:, grouping]), return_inverse=True)
    count = len(places)
    return present, csr_array((np.ones(count), (places, np.arange(count))), (len(present), count))


def _noise(information: Information, rows: FittedRows, output: int) -> np.ndarray:
    """As `influences`, if a heavy row is no more precise than a light one."""
    relative_weights = rows.weights / rows.copies / information.scaling.weight
    return information.influences(rows, output) * np.sqrt(relative_weights)[:, None]


def _scores(X: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """(rows, outputs × columns): each row's gradient in θ."""
    return (slopes[..., None] * X[:, None]).reshape(len(X), slopes.shape[1] * X.shape[1])


def _effective_count(total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """How many equal parts would have this sum and this sum of squares, as Satterthwaite has it."""
    return _ratio(np.square(total), squares)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)
