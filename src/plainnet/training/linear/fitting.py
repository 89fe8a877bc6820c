"""From a data set to a linear model: encode it, choose the solver, and gather what `summary` will need."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import entr

from plainnet.data.names import counted, listed
from plainnet.data.schema import Schema
from plainnet.features.plan import Encodings, FeaturePlan, fit_plan
from plainnet.features.target import Target, fit_target
from plainnet.features.text import TextEncoding
from plainnet.network.rows import Rows
from plainnet.support.errors import notice, require, warn
from plainnet.training.dataset import Dataset
from plainnet.training.history import History
from plainnet.training.linear import least_squares as accurate
from plainnet.training.linear.descent import descend
from plainnet.training.linear.logistic import log_losses, logistic_optimum
from plainnet.training.linear.model import LinearModel, Statistics, dense_features
from plainnet.training.linear.normal import normal_equation
from plainnet.training.linear.problem import Problem, linear_outputs
from plainnet.training.linear.wide import sparse_least_squares

Solver = Literal["auto", "normal", "batch_gd", "minibatch_gd", "sgd"]

# Sparse columns are factored, a dense block at a time, if they are few or rows × columns² is small.
_FEW_COLUMNS, _MOST_FACTORED_COLUMNS, _MOST_FACTOR_WORK = 500, 2_000, 1e11
_MOST_NORMAL_COLUMNS = 5_000
_MOST_COEFFICIENTS = 100_000_000


@dataclass(frozen=True)
class Job:
    """An encoded data set, and the history of fitting it."""

    plan: FeaturePlan
    target: Target
    training: Problem
    validation: Problem | None
    resolution: float  # see `least_squares.RESOLUTION`
    history: History = field(default_factory=dict)

    def padded(self, theta: np.ndarray) -> np.ndarray:
        """A solver's θ, with a row for the intercept even if none was fitted."""
        return theta if self.training.intercept else np.vstack([np.zeros(theta.shape[1]), theta])

    def record(self, theta: np.ndarray) -> None:
        """Add an epoch to the history, with the figures that a network's has."""
        task = self.target.task
        for part, problem in (("train", self.training), ("val", self.validation)):
            if problem is None:
                continue
            outputs, y = linear_outputs(problem.dense, problem.sparse, self.padded(theta)), problem.targets
            if task == "regression":
                figures = {"loss": np.square(outputs - y), "mae": np.abs(outputs - y)}
            elif task == "multiclass":
                right = outputs.argmax(axis=1) == y.argmax(axis=1)
                figures = {"loss": log_losses(outputs, y, exclusive=True), "accuracy": right}
            else:
                losses = log_losses(outputs, y, exclusive=False) / y.shape[1]
                figures = {"loss": losses, "accuracy": (outputs > 0) == y}
            for name, values in figures.items():
                mean = np.mean(problem.weights @ values) / problem.weights.sum()
                self.history.setdefault(f"{part}_{name}", []).append(float(mean))

    def model(self, theta: np.ndarray, penalty: float, statistics: Statistics) -> LinearModel:
        require(np.isfinite(theta).all(), "The coefficients overflow. Rescale the columns or the target.")
        problem = self.training
        shares = problem.weights / problem.weights.sum()
        means = np.append(shares @ problem.dense, [] if problem.sparse is None else shares @ problem.sparse)
        theta = self.padded(theta)
        return LinearModel(
            self.plan, self.target, theta, means, problem.intercept, penalty, statistics, self.history
        )


def prepare(
    schema: Schema,
    data: Dataset,
    validation: Dataset | None,
    classification: bool,
    intercept: bool,
    text: TextEncoding,
) -> Job:
    target = fit_target(data.y, classification)
    plan, rows = fit_plan(schema, data.table, Encodings("raw", "dummy", text))
    features = plan.inputs.numbers + plan.inputs.pixels + plan.inputs.sparse
    require(features or intercept, "No column varies and there is no intercept, so there is nothing to fit.")
    require(
        features * target.outputs <= _MOST_COEFFICIENTS,
        f"{features:,} features for each of {target.outputs:,} outputs is over the limit of "
        f"{_MOST_COEFFICIENTS:,} coefficients.",
    )

    def problem(data: Dataset, rows: Rows) -> Problem:
        targets = target.encode(data.y.values)
        if target.task == "multiclass":
            targets = (targets == np.arange(target.outputs)).astype(np.float64)
        weights = np.ones(rows.length) if data.weights is None else data.weights
        return Problem(dense_features(plan, rows), rows.sparse, targets, weights, intercept)

    # A float32 column that is the sum of two others is so only to 7 digits.
    single = len(data.table.numbers) and all(column.dtype == np.float32 for column in data.table.numbers)
    return Job(
        plan,
        target,
        problem(data, rows),
        None if validation is None else problem(validation, plan.encode(validation.table)),
        accurate.FLOAT32_RESOLUTION if single else accurate.RESOLUTION,
    )


def fit_regression(job: Job, solver: Solver, alpha: float, generator: np.random.Generator) -> LinearModel:
    problem, solution = job.training, None
    factorable = _can_factor(problem)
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
        _warn_if_undetermined(problem, rows, solution, job.plan.feature_names, least_norm=solver == "auto")

    varies = np.ptp(problem.targets[weights > 0], axis=0) > 0 if problem.intercept else True
    r2 = 1 - np.divide(squares, total, out=np.full(len(total), np.nan), where=varies & (total > 0))
    if solution is None or (freedom := rows - solution.root.shape[1]) <= 0:
        return job.model(theta, alpha, Statistics(rows, r2))
    errors = np.outer(solution.unit_errors(), np.sqrt(squares / freedom))
    return job.model(theta, alpha, Statistics(rows, r2, job.padded(errors), freedom))


def fit_classification(job: Job, C: float) -> LinearModel:
    problem, exclusive = job.training, job.target.task == "multiclass"
    theta, errors = logistic_optimum(problem, C, exclusive, on_step=job.record)
    shares = np.average(problem.targets, axis=0, weights=problem.weights)
    guessing = entr(shares).sum() if exclusive else (entr(shares) + entr(1 - shares)).mean()
    r2 = np.array([1 - job.history["train_loss"][-1] / guessing if guessing > 0 else np.nan])
    rows = int(np.count_nonzero(problem.weights))
    return job.model(theta, 1 / C, Statistics(rows, r2, None if errors is None else job.padded(errors)))


def _can_factor(problem: Problem) -> bool:
    width = problem.width
    if problem.sparse is None or width <= _FEW_COLUMNS:
        return True
    return width <= _MOST_FACTORED_COLUMNS and problem.length * width**2 <= _MOST_FACTOR_WORK


def _warn_if_undetermined(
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
