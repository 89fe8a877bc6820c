"""Least squares and ridge regression: choose the solver, and gather what `summary` will need."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from plainnet.model.ensemble import Ensemble
from plainnet.model.intervals import NormalIntervals
from plainnet.model.record import GoodnessOfFit, Remark
from plainnet.parameters.words import Solver
from plainnet.support.errors import notice, require, warn
from plainnet.support.wording import counted, listed, option
from plainnet.training.linear import least_squares as accurate
from plainnet.training.linear.descent import descend
from plainnet.training.linear.factor import Factor
from plainnet.training.linear.goodness import inflation_from, normal_log_likelihood
from plainnet.training.linear.job import Job
from plainnet.training.linear.newton import newton_optimum
from plainnet.training.linear.normal import normal_equation
from plainnet.training.linear.problem import Moments, Problem
from plainnet.training.linear.validity import is_shrunk
from plainnet.training.linear.wide import sparse_least_squares

# Sparse columns are factored, a dense block at a time, if they are few or rows × columns² is small.
_FEW_COLUMNS, MOST_FACTORED_COLUMNS, _MOST_FACTOR_WORK = 500, 2_000, 1e11
_MOST_NORMAL_COLUMNS = 5_000
_MOST_ROOT_COLUMNS = 500  # intervals keep a square matrix in the file


@dataclass(frozen=True)
class Factored:
    """All that least squares needs of the rows so far."""

    factor: Factor
    moments: Moments
    suits_classical: bool = True  # no rows so far have called for other standard errors


def fit_regression(
    job: Job, solver: Solver, alpha: float, generator: np.random.Generator
) -> tuple[Ensemble, Factored | None]:
    """The gradient descents need a design of one shard."""
    design, first, solution = job.design, job.design.first, None
    factorable = can_factor(first, job.moments.rows)
    if solver == "auto" and factorable:
        solution = accurate.least_squares(design.blocks, job.intercept, alpha, job.resolution)
        job.record(theta := solution.theta)
    elif solver == "auto":
        notice(f"Solving for {first.width:,} sparse columns by iteration, without standard errors.")
        if design.count == 1:  # LSQR keeps its digits better, but holds a value for every row
            theta = sparse_least_squares(first, alpha)
        else:
            theta = newton_optimum(design, job.target.objective, alpha)[0]
        job.record(theta)
    elif solver == "normal":
        require(
            first.width <= _MOST_NORMAL_COLUMNS,
            f"The normal equation takes up to {_MOST_NORMAL_COLUMNS:,} columns, and there are "
            f"{first.width:,}. Use {option('solver', 'auto')}.",
        )
        job.record(theta := normal_equation(design.blocks(), job.intercept, alpha))
    else:
        theta, converged = descend(first, alpha, solver, generator, on_epoch=job.record)
        factorable &= converged  # standard errors describe the optimum only

    if solution is not None:
        squares = np.array([solution.residual_squares, solution.total_squares])
    else:
        squares, centre = np.zeros((2, job.target.width)), job.moments.target_means * job.intercept
        for each in design:
            squares += [
                each.weights @ np.square(each.targets - z) for z in (each.outputs(job.padded(theta)), centre)
            ]
        if factorable:
            solution = accurate.solve_factor(
                accurate.factorise(design.blocks, job.intercept), alpha, job.resolution
            )
    if not alpha:
        warn_if_undetermined(
            first, job.moments.rows, solution, job.plan.feature_names, least_norm=solver == "auto"
        )
    return regression_model(job, theta, alpha, solution, *squares), Factored(
        solution.factor, job.moments
    ) if solution else None


def regression_model(
    job: Job,
    theta: np.ndarray,
    alpha: float,
    solution: accurate.Solution | None,
    squares: np.ndarray,
    total: np.ndarray,
) -> Ensemble:
    """`squares` and `total` are each target's sums of squares: of the residuals, and about the mean."""
    lowest, highest = job.moments.extremes
    varies = ((highest > lowest) | (not job.intercept)) & (total > 0)
    r2 = 1 - np.divide(squares, total, out=np.full(len(total), np.nan), where=varies)
    if solution is None or (freedom := job.moments.rows - solution.root.shape[1]) <= 0:
        return job.model(theta, alpha, r2)
    rows, rank, ones = job.moments.rows, solution.root.shape[1], np.ones(len(squares))
    with np.errstate(divide="ignore", invalid="ignore"):
        test = (total - squares) / (rank - job.intercept) / (squares / freedom)
    errors = np.outer(solution.unit_errors(), deviations := np.sqrt(squares / freedom))
    remarks: list[Remark] = ["collinear"] if solution.collinear.any() and not alpha else []
    if alpha and (shrunk := _shrunk(job, solution, errors, deviations)).any():
        errors[shrunk] = np.nan
        test[shrunk[int(job.intercept) :].any(axis=0)] = np.nan
        remarks += ["penalty", "untested slope"] if np.isnan(test).any() else ["penalty"]
    likelihood = normal_log_likelihood(rows, squares, job.moments.log_weights)
    goodness = GoodnessOfFit(
        rows * ones, rank * ones, likelihood, test, (rank - job.intercept) * ones, freedom * ones
    )
    model = job.model(
        theta,
        alpha,
        r2,
        errors,
        freedom,
        goodness=goodness,
        inflation=inflation_from(solution.factor),
        remarks=tuple(remarks),
    )
    root, variance = solution.root * deviations[0], float(deviations[0] ** 2 * rows / job.moments.weight)
    if (
        len(squares) > 1
        or job.target.exposure
        or not 0 < rank <= len(root) <= _MOST_ROOT_COLUMNS
        or not np.isfinite(root).all()
    ):
        return model
    return replace(model, normal_intervals=NormalIntervals(job.padded(root), variance, freedom))


def _shrunk(job: Job, ridge: accurate.Solution, errors: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """(columns, targets) bool: the penalty spoils the coefficient's test."""
    free = accurate.solve_factor(ridge.factor, 0.0, job.resolution)
    return is_shrunk(ridge.theta, errors, free.theta, np.outer(free.unit_errors(), deviations))


def can_factor(problem: Problem, rows: int) -> bool:
    width = problem.width
    if problem.sparse is None or width <= _FEW_COLUMNS:
        return True
    return width <= MOST_FACTORED_COLUMNS and rows * width**2 <= _MOST_FACTOR_WORK


def warn_if_undetermined(
    problem: Problem,
    rows: int,
    solution: accurate.Solution | None,
    feature_names: Callable[[], list[str]],
    least_norm: bool,
) -> None:
    answer = "the one with the least norm" if least_norm else "one of them"
    if problem.width + problem.intercept > rows:
        warn(
            f"With {counted(problem.width, 'feature')} for {counted(rows, 'row')}, the columns are "
            f"collinear. Many sets of coefficients fit equally well, and this is {answer}. It will probably "
            f"overfit: set {option('alpha')} above 0."
        )
    elif solution is not None and solution.collinear.any():
        names = feature_names()
        blamed = [names[j] for j in np.flatnonzero(solution.collinear[int(problem.intercept) :])]
        warn(
            f"These columns are collinear or constant: {listed(blamed, 20)}. Many sets of coefficients fit "
            f"equally well, and this is {answer}. Drop the redundant columns, "
            f"or set {option('alpha')} above 0."
        )
