"""From a job to a linear model: choose the solver, and gather what `summary` will need."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import entr

from plainnet.support.errors import notice, require, warn
from plainnet.support.wording import counted, listed
from plainnet.training.linear import least_squares as accurate
from plainnet.training.linear.descent import descend
from plainnet.training.linear.factor import Factor
from plainnet.training.linear.job import Job
from plainnet.training.linear.logistic import logistic_optimum
from plainnet.training.linear.model import LinearModel, Statistics
from plainnet.training.linear.normal import normal_equation
from plainnet.training.linear.problem import Problem, linear_outputs
from plainnet.training.linear.wide import sparse_least_squares

Solver = Literal["auto", "normal", "batch_gd", "minibatch_gd", "sgd"]

# Sparse columns are factored, a dense block at a time, if they are few or rows × columns² is small.
_FEW_COLUMNS, MOST_FACTORED_COLUMNS, _MOST_FACTOR_WORK = 500, 2_000, 1e11
_MOST_NORMAL_COLUMNS = 5_000


@dataclass(frozen=True)
class Factored:
    """All that least squares needs of the rows so far."""

    factor: Factor
    weight: float
    extremes: np.ndarray  # (2, targets): each target's lowest and highest value

    @classmethod
    def of(cls, factor: Factor, problem: Problem, earlier: "Factored | None" = None) -> "Factored":
        """`factor` is of `problem`'s rows, and of `earlier`'s."""
        targets, weight = problem.targets[problem.weights > 0], float(problem.weights.sum())
        if earlier is not None:
            targets, weight = np.vstack([targets, earlier.extremes]), weight + earlier.weight
        return cls(factor, weight, np.array([targets.min(axis=0), targets.max(axis=0)]))

    @property
    def varies(self) -> np.ndarray:
        return (self.extremes[1] > self.extremes[0]) | (not self.factor.intercept)


def fit_regression(
    job: Job, solver: Solver, alpha: float, generator: np.random.Generator
) -> tuple[LinearModel, Factored | None]:
    problem, solution = job.training, None
    factorable = can_factor(problem, problem.length)
    if solver == "auto" and factorable:
        solution = accurate.least_squares(problem.blocks, problem.intercept, alpha, job.resolution)
        job.record(theta := solution.theta)
    elif solver == "auto":
        notice(f"Solving for {problem.width:,} sparse columns by iteration, without standard errors.")
        job.record(theta := sparse_least_squares(problem, alpha))
    elif solver == "normal":
        require(
            problem.width <= _MOST_NORMAL_COLUMNS,
            f"The normal equation takes up to {_MOST_NORMAL_COLUMNS:,} columns, and there are "
            f'{problem.width:,}. Use solver="auto".',
        )
        job.record(theta := normal_equation(problem.blocks(), problem.intercept, alpha))
    else:
        theta, converged = descend(problem, alpha, solver, generator, on_epoch=job.record)
        factorable &= converged  # standard errors describe the optimum only

    weights, rows = problem.weights, int(np.count_nonzero(problem.weights))
    if solution is not None:
        squares, total = solution.residual_squares, solution.total_squares
    else:
        residuals = problem.targets - linear_outputs(problem.dense, problem.sparse, job.padded(theta))
        centre = np.average(problem.targets, axis=0, weights=weights) * problem.intercept
        squares, total = weights @ np.square(residuals), weights @ np.square(problem.targets - centre)
        if factorable:
            factor = accurate.factorise(problem.blocks, problem.intercept)
            solution = accurate.solve_factor(factor, alpha, job.resolution)
    if not alpha:
        warn_if_undetermined(problem, rows, solution, job.plan.feature_names, least_norm=solver == "auto")

    if solution is None:
        factored, varies = None, (np.ptp(problem.targets[weights > 0], axis=0) > 0) | (not problem.intercept)
    else:
        varies = (factored := Factored.of(solution.factor, problem)).varies
    statistics = regression_statistics(job, solution, squares, explained_share(squares, total, varies), rows)
    return job.model(theta, alpha, statistics), factored


def explained_share(squares: np.ndarray, total: np.ndarray, varies: np.ndarray) -> np.ndarray:
    return 1 - np.divide(squares, total, out=np.full(len(total), np.nan), where=varies & (total > 0))


def regression_statistics(
    job: Job, solution: accurate.Solution | None, squares: np.ndarray, r2: np.ndarray, rows: int
) -> Statistics:
    if solution is None or (freedom := rows - solution.root.shape[1]) <= 0:
        return Statistics(rows, r2)
    errors = np.outer(solution.unit_errors(), np.sqrt(squares / freedom))
    return Statistics(rows, r2, job.padded(errors), freedom)


def fit_classification(job: Job, C: float) -> LinearModel:
    problem, exclusive = job.training, job.target.task == "multiclass"
    theta, errors = logistic_optimum(problem, C, exclusive, on_step=job.record)
    shares = np.average(problem.targets, axis=0, weights=problem.weights)
    r2 = mcfadden_r2(job.history["train_loss"][-1], shares, exclusive)
    rows = int(np.count_nonzero(problem.weights))
    return job.model(theta, 1 / C, Statistics(rows, r2, None if errors is None else job.padded(errors)))


def mcfadden_r2(loss: float, shares: np.ndarray, exclusive: bool) -> np.ndarray:
    guessing = entr(shares).sum() if exclusive else (entr(shares) + entr(1 - shares)).mean()
    return np.array([1 - loss / guessing if guessing > 0 else np.nan])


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
            "overfit: set alpha above 0."
        )
    elif solution is not None and solution.collinear.any():
        names = feature_names()
        blamed = [names[j] for j in np.flatnonzero(solution.collinear[int(problem.intercept) :])]
        warn(
            f"These columns are collinear or constant: {listed(blamed, 20)}. Many sets of coefficients fit "
            f"equally well, and this is {answer}. Drop the redundant columns, or set alpha above 0."
        )
