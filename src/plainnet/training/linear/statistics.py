"""A linear model from its coefficients: with standard errors, tests and the goodness of its fit."""

import numpy as np

from plainnet.model.ensemble import Ensemble
from plainnet.model.objectives import Huber, Poisson, SquaredError
from plainnet.model.record import GoodnessOfFit
from plainnet.parameters.words import StandardErrors
from plainnet.training.linear import inference
from plainnet.training.linear.job import Job
from plainnet.training.linear.solvers import Penalty


def with_statistics(
    job: Job, theta: np.ndarray, has_errors: bool, penalty: Penalty, kind: StandardErrors
) -> Ensemble:
    """The model of θ.

    Standard errors of this `kind` are worked out if it `has_errors`, and they are affordable.
    """
    target, design, objective, padded = job.target, job.design, job.target.objective, job.padded(theta)
    sums = inference.add_up_losses(design, objective, padded, _null_model(job))
    errors, ranks, test = None, np.count_nonzero(theta, axis=0).astype(float), np.full(target.width, np.nan)
    if has_errors and inference.can_afford(design, job.moments.rows, objective.outputs):
        covariance = inference.covariance(design, objective, theta, penalty.ridge, kind)
        errors, ranks = covariance.errors, covariance.ranks
        test = _test_of_no_slopes(job, kind, sums.null_loss - sums.loss, covariance.wald)
    ranks = ranks.sum(keepdims=True).round() if target.is_multiclass else ranks.round()
    slopes = ranks - job.intercept * (objective.outputs - 1 if target.is_multiclass else 1)
    freedom = np.full(len(ranks), np.inf)
    if isinstance(objective, SquaredError):
        test, freedom = test / slopes.clip(1), sums.rows - ranks
        if kind == "cluster":
            freedom = np.minimum(freedom, len(inference.cluster_keys(design)) - 1)
    likelihood = inference.log_likelihood(design, objective, padded, sums, ranks)
    return job.model(
        theta,
        penalty.strength * (1 if target.is_regression else 2),
        _explained(sums.loss, sums.null_loss, target.is_regression),
        errors,
        int((sums.rows - ranks).min()) if target.is_regression else None,
        goodness=GoodnessOfFit(sums.rows, ranks, likelihood, test, slopes, freedom),
        inflation=None if errors is None else inference.variance_inflation(design),
        l1_ratio=penalty.l1_ratio,
        standard_errors="robust" if isinstance(objective, Huber) and kind != "cluster" else kind,
    )


def _test_of_no_slopes(
    job: Job, kind: StandardErrors, loss_gained: np.ndarray, wald: np.ndarray
) -> np.ndarray:
    """χ² for each target: the likelihood ratio where the likelihood is trusted, and otherwise Wald's."""
    target = job.target
    if kind == "classical" and not target.is_regression:
        return 2 * loss_gained
    if kind == "classical" and isinstance(target.objective, Poisson):
        return loss_gained  # a deviance is doubled already
    return np.full(target.width, np.nan) if target.is_multiclass else wald


def _explained(loss: np.ndarray, null_loss: np.ndarray, is_regression: bool) -> np.ndarray:
    """The share of the null model's loss that is gone: for each numeric target, or over all labels."""
    if not is_regression:
        loss, null_loss = loss.sum(keepdims=True), null_loss.sum(keepdims=True)
    return 1 - np.divide(loss, null_loss, out=np.full(len(loss), np.nan), where=null_loss > 0)


def _null_model(job: Job) -> np.ndarray:
    """The outputs of the best model that has no slopes."""
    objective, means = job.target.objective, job.moments.target_means
    if not job.intercept:
        return np.zeros(objective.outputs)
    if job.target.error == "mae":
        return objective.constant_guess(job.design.first.targets, job.design.first.weights)
    if objective.link == "identity":
        return means
    return np.log(
        means.clip(min=1e-300) / ((1 - means).clip(min=1e-300) if objective.link == "sigmoid" else 1)
    )
