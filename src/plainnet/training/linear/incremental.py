"""`partial_fit` for linear models: an exact QR update for least squares, and Adam for the classifiers."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from plainnet.encoders.growth import Growth
from plainnet.engines.interface import ADAM_EPSILON
from plainnet.model.ensemble import Ensemble
from plainnet.model.record import LinearStatistics, Remark
from plainnet.support.errors import require
from plainnet.training.linear.assumptions import broken_assumption
from plainnet.training.linear.dependence import dependent_grouping, follows_time
from plainnet.training.linear.factor import Factor
from plainnet.training.linear.job import Job
from plainnet.training.linear.least_squares import Solution, solve_factor
from plainnet.training.linear.problem import Problem, mean_within_range
from plainnet.training.linear.regression import MOST_FACTORED_COLUMNS, Factored, regression_model
from plainnet.training.linear.spec import LinearSpec
from plainnet.training.networks.feeds import shuffled

_BATCH, _RATE, _BETA1, _BETA2 = 64, 0.01, 0.9, 0.999
_FALSE_ALARMS_A_CHUNK = 1e-4  # there may be many chunks, and one alarm lasts
_SMALL_GROUP, _SMALL_SHARE = 20, 0.1  # a group with fewer rows, and a lower share, needs robust errors
_RAREST = 0.01  # a sparse column is scaled as if at least this share of the rows had it


@dataclass(frozen=True)
class Earlier:
    """What the calls so far have left."""

    model: Ensemble
    state: Any  # a `Factored` or a `Descent`; None if the model came from a file
    growth: Growth  # from its features to this call's

    @property
    def statistics(self) -> LinearStatistics:
        return cast(LinearStatistics, self.model.record.linear)


def update_least_squares(job: Job, spec: LinearSpec, earlier: Earlier | None) -> tuple[Ensemble, Factored]:
    """The model of all the rows so far, as if they had come at once."""
    problem, alpha = job.design.first, cast(float, spec.strength)
    require(not job.moments.gaps, "partial_fit's least squares needs every target of every row.")
    require(
        problem.sparse is None or problem.width <= MOST_FACTORED_COLUMNS,
        f"partial_fit takes up to {MOST_FACTORED_COLUMNS:,} sparse features, not {problem.width:,}. "
        "MLPRegressor(hidden_layer_sizes=()) takes any number.",
    )
    require(
        earlier is None or earlier.state is not None,
        "This model does not hold the QR factor of its rows, as none from a file does, so partial_fit cannot "
        "add rows to it. To keep the factor between runs, pickle the estimator.",
    )
    factored = _grown_factor(earlier.state, earlier.growth) if earlier else None
    factor = factored.factor if factored else None
    for block in problem.blocks():
        factor = (factor or Factor.empty(block, problem.intercept)).updated(block)
    assert factor is not None
    solution = solve_factor(factor, alpha, job.resolution)
    suits_classical = spec.standard_errors == "classical" or (
        (factored is None or factored.suits_classical)
        and spec.weights == "none"
        and dependent_grouping(job, solution.theta, _FALSE_ALARMS_A_CHUNK) is None
        and follows_time(job, solution.theta, _FALSE_ALARMS_A_CHUNK) is None
        # A group that is small in this chunk need not be so in all the rows.
        and broken_assumption(job, solution.theta, "none", _FALSE_ALARMS_A_CHUNK) in (None, "small group")
    )
    job.moments = factored.moments.merged(job.moments) if factored else job.moments
    job.record(solution.theta)
    model = regression_model(
        job, solution.theta, alpha, solution, solution.residual_squares, solution.total_squares
    )
    if not suits_classical:
        model = _without_tests(model, None, "one pass")
    elif spec.standard_errors == "auto" and (small := _small_groups(job, solution)).any():
        errors = cast(LinearStatistics, model.record.linear).errors
        if errors is not None:
            model = _without_tests(model, np.where(small[:, None], np.nan, errors), "small group in one pass")
    return model, Factored(factor, job.moments, suits_classical)


def _small_groups(job: Job, solution: Solution) -> np.ndarray:
    """(1 + features,) bool: the feature is 0 or 1, and compares a few of the rows so far with many."""
    factor, first = solution.factor, int(job.intercept)
    rows, means = job.moments.rows, job.moments.feature_means
    with np.errstate(over="ignore"):
        squares = np.square(factor.triangle[first:, first : factor.columns]).sum(axis=0)  # about any mean
        is_flag = np.isclose(squares, rows * means * (1 - first * means), rtol=1e-9, atol=0)
    # The difference of two means has an error of √(1 / m + 1 / n), in which the smaller group prevails.
    is_small = solution.unit_errors()[first:] > min(_SMALL_GROUP, _SMALL_SHARE * rows) ** -0.5
    return np.append(False, is_flag & is_small)


def _grown_factor(factored: Factored, growth: Growth) -> Factored:
    """With a column of zeros for each new level or flag of gaps, which no earlier row had."""
    factor, moments = factored.factor, factored.moments
    first, targets = int(factor.intercept), len(factor.shift) - factor.columns
    factor = replace(
        factor,
        triangle=growth.of(factor.triangle, first, targets, axis=1),
        shift=growth.of(factor.shift, first, targets),
        columns=first + growth.width,
    )
    return replace(
        factored, factor=factor, moments=replace(moments, feature_means=growth.of(moments.feature_means))
    )


def _without_tests(model: Ensemble, errors: np.ndarray | None, reason: Remark) -> Ensemble:
    """The model with no joint test, and with only these standard errors."""
    statistics = cast(LinearStatistics, model.record.linear)
    goodness = statistics.goodness
    goodness = goodness and replace(goodness, test=np.full(len(goodness.test), np.nan))
    remarks = () if errors is None else statistics.remarks or ()
    statistics = replace(statistics, errors=errors, goodness=goodness, remarks=(*remarks, reason))
    return replace(model, record=replace(model.record, linear=statistics))


@dataclass(frozen=True)
class Descent:
    """Adam's state. It moves the coefficients of (features − means) / scales, the intercept's first."""

    means: np.ndarray
    scales: np.ndarray
    state: np.ndarray  # (3, 1 + features, outputs): those coefficients, then their two moments
    weight: float  # of all the rows so far
    steps: int = 0


def update_classifier(job: Job, C: float, earlier: Earlier | None) -> tuple[Ensemble, Descent]:
    """One pass of minibatches. Each moves only the sparse columns that it has."""
    problem, objective, own = job.design.first, job.target.objective, job.moments
    descent = _continued_descent(job, earlier) if earlier else _start_descent(problem, objective.outputs)
    state, steps, weight = descent.state.copy(), descent.steps, descent.weight + problem.weights.sum()
    split, rows = 1 + problem.dense.shape[1], int(np.count_nonzero(problem.weights))
    dense = np.column_stack([np.full(problem.length, float(problem.intercept)), problem.dense])
    dense = (dense - descent.means[:split]) / descent.scales[:split]
    ridge = np.append(0, 1 / (C * weight * np.square(descent.scales[1:])))[:, None]
    rows += earlier.statistics.rows if earlier else 0
    weights = problem.weights / (weight / rows)

    order = shuffled(np.flatnonzero(problem.weights), 0, steps % 2**32)
    for batch in np.split(order, np.arange(_BATCH, len(order), _BATCH)):
        terms, used = _scaled_terms(problem, batch, descent.scales[split:])
        moved = np.append(np.arange(split), split + used)
        theta, first, second = state[:, moved]
        logits = dense[batch] @ theta[:split] + (0 if terms is None else terms @ theta[split:])
        deltas = objective.gradient(logits, problem.targets[batch]) * (
            objective.target_width * weights[batch, None] / len(batch)
        )
        gradient = ridge[moved] * theta
        gradient[:split] += dense[batch].T @ deltas
        gradient[split:] += 0 if terms is None else terms.T @ deltas
        steps += 1
        first += (1 - _BETA1) * (gradient - first)
        second += (1 - _BETA2) * (np.square(gradient) - second)
        theta -= _RATE * first / (1 - _BETA1**steps) / (np.sqrt(second / (1 - _BETA2**steps)) + ADAM_EPSILON)
        state[:, moved] = theta, first, second

    theta = state[0] / descent.scales[:, None]
    theta[0] -= descent.means @ theta
    job.record(theta := theta[int(not problem.intercept) :])
    if earlier:
        means = earlier.growth.of(earlier.statistics.feature_means)
        job.moments = replace(
            own, rows=earlier.statistics.rows, weight=descent.weight, feature_means=means
        ).merged(own)
    model = job.model(theta, 1 / C, _mcfadden_r2(job, own.target_means), remarks=("descent",))
    return model, replace(descent, state=state, weight=weight, steps=steps)


def _mcfadden_r2(job: Job, shares: np.ndarray) -> np.ndarray:
    guessing = (
        entr(shares).sum() if job.target.is_multiclass else (entr(shares) + entr((1 - shares).clip(0))).mean()
    )
    return np.array([1 - job.history["train_loss"][-1] / guessing if guessing > 0 else np.nan])


def _start_descent(problem: Problem, outputs: int) -> Descent:
    shares, dense = problem.weights / problem.weights.sum(), problem.dense
    centres = mean_within_range(dense, problem.weights) * problem.intercept
    squares = shares @ np.square(dense - centres)
    if (sparse := problem.sparse) is not None:
        floor = _RAREST * np.square(sparse.data).mean() if sparse.nnz else 1.0
        squares = np.append(squares, np.maximum(shares @ sparse.power(2), floor))
    require(np.isfinite(squares).all(), "Some values are too large to square (over 1e154). Rescale them.")
    means = np.concatenate([[0], centres, np.zeros(len(squares) - len(centres))])
    scales = np.append(1, np.sqrt(np.where(squares > 0, squares, 1)))
    return Descent(means, scales, np.zeros((3, len(scales), outputs)), 0.0)


def _continued_descent(job: Job, earlier: Earlier) -> Descent:
    """The earlier one, with room for new features. A model from a file gives only its coefficients."""
    problem, growth, descent = job.design.first, earlier.growth, earlier.state
    if descent and not len(growth.new):
        return cast(Descent, descent)
    fresh, new = _start_descent(problem, job.target.objective.outputs), 1 + growth.new
    theta = growth.of(earlier.model.coefficients, 1)
    # A new level starts at the average level, as which it was predicted so far.
    columns = np.array([feature.column for feature in job.plan.features("numbers", "pixels", "sparse")])
    average_parts = growth.of(earlier.statistics.feature_means)[:, None] * theta[1:]
    for column in set(columns[growth.new]).intersection(job.plan.schema.names("category")):
        theta[new[columns[growth.new] == column]] = average_parts[columns == column].sum(axis=0)
    if not descent:
        fresh.state[0] = theta * fresh.scales[:, None]
        fresh.state[0, 0] += fresh.means @ theta
        return replace(fresh, weight=earlier.statistics.rows * float(problem.weights.mean()))
    scales, state = growth.of(descent.scales, 1), growth.of(descent.state, 1, axis=1)
    scales[new] = fresh.scales[new]
    state[0, new] = theta[new] * scales[new, None]
    return replace(descent, means=growth.of(descent.means, 1), scales=scales, state=state)


def _scaled_terms(
    problem: Problem, batch: np.ndarray, scales: np.ndarray
) -> tuple[csr_array | None, np.ndarray]:
    """The batch's sparse part, narrowed to the columns that it uses, and those columns."""
    if problem.sparse is None:
        return None, np.arange(0)
    terms = problem.sparse[batch]
    used, columns = np.unique(terms.indices, return_inverse=True)
    return csr_array(
        (terms.data / scales[terms.indices], columns, terms.indptr), (len(batch), len(used))
    ), used
