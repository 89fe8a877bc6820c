"""From a dataset to a linear model: its penalty, optimum and statistics, and its threshold or intervals."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.model.ensemble import Ensemble
from plainnet.model.objectives import AbsoluteError, Huber, Poisson, SquaredError
from plainnet.model.record import GoodnessOfFit, LinearStatistics
from plainnet.support.errors import notice, require
from plainnet.support.wording import either, number, option
from plainnet.training.calibration import averaged, with_decisions
from plainnet.training.held_out import HeldOut
from plainnet.training.linear import inference
from plainnet.training.linear.job import Job, LinearChoices, open_job
from plainnet.training.linear.least_squares import factorise
from plainnet.training.linear.regression import Factored, can_factor, fit_regression
from plainnet.training.linear.solvers import (
    Penalty,
    elastic_net,
    huber_optimum,
    least_absolute_deviations,
    optimum,
)
from plainnet.training.linear.validation import (
    Folds,
    best_strength_for_least_squares,
    held_out_outputs,
    walk_to_best_strength,
)


def fit_linear(
    data: Dataset, choices: LinearChoices, validation: Dataset | None = None, seed: int = 0
) -> tuple[Ensemble, Factored | None]:
    """The model and, for least squares, what `partial_fit` needs to go on from it."""
    with open_job(data, choices, validation) as job:
        objective, design = job.target.objective, job.design
        least_squares = isinstance(objective, SquaredError) and not job.moments.gaps
        _check(data, choices, job, least_squares)
        small = least_squares and can_factor(design.first, job.moments.rows)
        strength, start = _strength(data, choices, job, small)
        penalty = Penalty(strength, choices.l1_ratio)
        groups, factored = data.groups if choices.standard_errors == "cluster" else None, None
        if least_squares and not penalty.lasso:
            model, factored = fit_regression(
                job, choices.solver, penalty.strength, np.random.default_rng(seed)
            )
            theta, plain = (
                model.coefficients[int(not job.intercept) :],
                cast(LinearStatistics, model.record.linear),
            )
            if choices.standard_errors != "classical":
                model = _with_statistics(job, theta, plain.errors is not None, penalty, choices, groups)
        else:
            theta, has_errors = _solve(job, penalty, small, start, choices.tolerance)
            model = _with_statistics(job, theta, has_errors, penalty, choices, groups)

        if goal := choices.target.goal:
            held = averaged(held_out_outputs(design, objective, penalty, Folds.of(data), theta), job.network)
        elif job.target.is_regression and job.target.width == 1 and not model.normal_intervals:
            held = _errors_for_intervals(job, theta)
        else:
            return model, factored
    return with_decisions(model, held, held.predicted(model.target), goal, job.class_weights), factored


def _check(data: Dataset, choices: LinearChoices, job: Job, least_squares: bool) -> None:
    require(
        choices.solver == "auto" or not data.stream,
        f"Streamed least squares is always solved exactly. Leave out {option('solver')}, or "
        f"{either('use read_table', 'pass --no-stream')}.",
    )
    require(
        choices.solver == "auto" or (least_squares and not choices.l1_ratio),
        f"{option('solver', choices.solver)} is for least squares and ridge regression, with no "
        "gaps among the "
        f"targets. Leave out {option('solver')}.",
    )
    require(
        choices.standard_errors != "cluster"
        or (data.groups is not None and inference.count_clusters(job.design.first, data.groups) > 1),
        f"{option('standard_errors', 'cluster')} needs two clusters or more, named by "
        f"{either('groups', '--group-by')}.",
    )
    if isinstance(objective := job.target.objective, AbsoluteError | Huber):
        loss = option("loss", objective.kind)
        require(job.target.width == 1, f"A linear model with {loss} takes one target at a time.")
        require(
            choices.strength == 0 or (choices.strength and isinstance(objective, Huber)),
            f"A linear model with {loss} cannot choose its penalty, and absolute_error takes none: leave out "
            f"{option('alpha')}, or give a number with {option('loss', 'huber')}.",
        )


def _strength(
    data: Dataset, choices: LinearChoices, job: Job, small: bool
) -> tuple[float, np.ndarray | None]:
    """The penalty's, and any θ that the search for it has left to start from."""
    if choices.strength is not None:
        return choices.strength, None
    folds = Folds.of(data)
    if small:
        found, start = best_strength_for_least_squares(job.design, choices.l1_ratio, folds), None
    else:
        found, start = walk_to_best_strength(
            job.design, job.target.objective, choices.l1_ratio, folds, choices.tolerance
        )
    name, value = ("alpha", found) if job.target.is_regression else ("C", 0.5 / found)
    notice(f"Cross-validation chose {option(name)} {number(value, 3)}.")
    return found, start


def _solve(
    job: Job, penalty: Penalty, small: bool, start: np.ndarray | None, tolerance: float | None
) -> tuple[np.ndarray, bool]:
    """θ, and whether it has standard errors. A lasso's choice of columns, or a median, has none."""
    objective, design = job.target.objective, job.design
    if isinstance(objective, AbsoluteError):
        job.record(theta := least_absolute_deviations(design))
        return theta, False
    if isinstance(objective, Huber):
        theta, objective = huber_optimum(design, penalty, optimum(design, SquaredError(), penalty)[0])
        job.target, finite = replace(cast(Any, job.target), objective=objective), objective.delta > 0
        job.record(theta)
    elif small:
        job.record(theta := elastic_net(factorise(design.blocks, job.intercept), penalty))
        finite = True
    else:
        theta, finite = optimum(design, objective, penalty, job.record, start, tolerance)
    return theta, finite and not penalty.lasso


def _with_statistics(
    job: Job,
    theta: np.ndarray,
    has_errors: bool,
    penalty: Penalty,
    choices: LinearChoices,
    groups: np.ndarray | None,
) -> Ensemble:
    target, design, padded = job.target, job.design, job.padded(theta)
    objective, first = target.objective, design.first
    if not job.intercept:
        null = np.zeros(objective.outputs)
    elif target.error == "mae":
        null = objective.constant_guess(first.targets, first.weights)
    else:  # from the means of all the shards
        null = _best_constant(job)
    sums = inference.add_up_losses(design, objective, padded, null)
    whole = (lambda each: each) if target.is_regression else (lambda each: each.sum(keepdims=True))
    explained = 1 - np.divide(
        whole(sums.loss),
        whole(sums.null_loss),
        out=whole(np.full(len(sums.loss), np.nan)),
        where=whole(sums.null_loss) > 0,
    )

    affordable = inference.can_afford(design, job.moments.rows, objective.outputs)
    errors, ranks, test = None, np.count_nonzero(theta, axis=0).astype(float), np.full(target.width, np.nan)
    if has_errors and affordable:
        found = inference.covariance(design, objective, theta, penalty.ridge, choices.standard_errors, groups)
        errors, ranks = found.errors, found.ranks
        if choices.standard_errors == "classical" and (
            isinstance(objective, Poisson) or not target.is_regression
        ):
            test = (sums.null_loss - sums.loss) * (1 if target.is_regression else 2)  # the likelihood ratio
        elif not target.is_multiclass:
            test = found.wald
    ranks = ranks.sum(keepdims=True).round() if target.is_multiclass else ranks.round()
    slopes = ranks - job.intercept * (objective.outputs - 1 if target.is_multiclass else 1)
    freedom = np.full(len(ranks), np.inf)
    if isinstance(objective, SquaredError):
        test, freedom = test / slopes.clip(1), sums.rows - ranks
        freedom = (
            freedom if groups is None else np.minimum(freedom, inference.count_clusters(first, groups) - 1)
        )
    likelihood = inference.log_likelihood(design, objective, padded, sums, ranks)
    return job.model(
        theta,
        penalty.strength * (1 if target.is_regression else 2),
        explained,
        errors,
        int((sums.rows - ranks).min()) if target.is_regression else None,
        goodness=GoodnessOfFit(sums.rows, ranks, likelihood, test, slopes, freedom),
        inflation=None if errors is None else inference.variance_inflation(design),
        l1_ratio=penalty.l1_ratio,
        standard_errors="robust"
        if isinstance(objective, Huber) and groups is None
        else choices.standard_errors,
    )


def _best_constant(job: Job) -> np.ndarray:
    means, link = job.moments.target_means, job.target.objective.link
    if link == "identity":
        return means
    return np.log(means.clip(min=1e-300) / ((1 - means).clip(min=1e-300) if link == "sigmoid" else 1))


def _errors_for_intervals(job: Job, theta: np.ndarray) -> HeldOut:
    """The training rows' own, if the coefficients are too few to have fitted them much. Else none."""
    first = job.design.first
    rows = np.flatnonzero(first.weights > 0)[
        : len(first.weights) * (10 * np.count_nonzero(theta) <= job.moments.rows)
    ]
    held = HeldOut(
        np.arange(first.length),
        first.outputs(job.padded(theta)),
        first.targets,
        first.weights,
        first.exposure,
    )
    return held.take(rows)
