"""Linear models from rows on disk. Least squares is exact; the rest reach their optimum by L-BFGS."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from plainnet.encoders.text import TextEncoding
from plainnet.model.target import fit_target
from plainnet.support.errors import notice, require, warn
from plainnet.training.linear import least_squares as accurate
from plainnet.training.linear.fitting import (
    can_factor,
    explained_share,
    mcfadden_r2,
    regression_statistics,
    warn_if_undetermined,
)
from plainnet.training.linear.job import Job, as_problem, figure_sums, linear_encodings, new_job
from plainnet.training.linear.logistic import probabilities
from plainnet.training.linear.model import LinearModel, Statistics
from plainnet.training.linear.problem import Block, Problem, linear_outputs
from plainnet.training.streams import Stream, encode_stream, plan_stream

_MOST_PASSES = 500
_TOLERANCE = 1e-9  # of the objective's fall in one step, as a share of it

Parts = Callable[[], Iterator[Problem]]  # each call starts a new pass over the rows


@dataclass(frozen=True)
class _Moments:
    rows: int
    feature_means: np.ndarray
    feature_variances: np.ndarray  # of a sparse column, its mean square
    target_means: np.ndarray
    target_variances: np.ndarray


def fit_streamed_linear(
    stream: Stream, classification: bool, penalty: float, text: TextEncoding
) -> LinearModel:
    """`penalty` is alpha, or 1 / C. There is always an intercept."""
    plan, target = plan_stream(stream, linear_encodings(text)), fit_target(stream.sample.y, classification)
    job = new_job(plan, target, stream.sample, plan.encode(stream.sample.table), intercept=True)
    encoded = encode_stream(stream, plan, target, seed=0)

    def parts() -> Iterator[Problem]:
        for examples in map(encoded.spool.read, encoded.shards):
            yield as_problem(plan, target, examples.rows, examples.targets, None, intercept=True)

    def blocks() -> Iterator[Block]:
        return (block for part in parts() for block in part.blocks())

    with closing(encoded.spool):
        moments = _moments(job.training, parts)
        rows, factorable = moments.rows, can_factor(job.training, moments.rows)
        if factorable and not classification:
            solution = accurate.least_squares(blocks, True, penalty, job.resolution)
            if not penalty:
                warn_if_undetermined(job.training, rows, solution, plan.feature_names, least_norm=True)
            theta = solution.theta
            _record(job, _evaluate(job, parts, theta)[0], rows)
            r2 = explained_share(
                solution.residual_squares, solution.total_squares, moments.target_variances > 0
            )
            statistics = regression_statistics(job, solution, solution.residual_squares, r2, rows)
            return job.model(theta, penalty, statistics, moments.feature_means)

        notice("Solving by passes over the rows, without standard errors.")
        ridge = 4 * penalty if classification else penalty  # beside XᵀX: log loss bends by at most ¼
        if factorable:
            basis = accurate.solve_factor(accurate.factorise(blocks, True), ridge, job.resolution).root
        else:
            basis = _standardising_basis(job.training, moments, ridge)
        theta = _minimise(job, parts, basis * rows**0.5, moments, penalty)
    loss = job.history["train_loss"][-1]
    if classification:
        r2 = mcfadden_r2(loss, moments.target_means, target.task == "multiclass")
    else:
        r2 = explained_share(np.array([loss]), moments.target_variances, moments.target_variances > 0)
    return job.model(theta, penalty, Statistics(rows, r2), moments.feature_means)


def _moments(sample: Problem, parts: Parts) -> _Moments:
    """Sums are taken about a row of the sample, so that a large offset costs no digits."""
    width = sample.dense.shape[1]
    origin = np.concatenate([sample.dense[0], np.zeros(sample.width - width), sample.targets[0]])
    sums, rows = np.zeros((2, len(origin))), 0
    for part in parts():
        for place, values in ((slice(width), part.dense), (slice(sample.width, None), part.targets)):
            values = values - origin[place]
            sums[:, place] += values.sum(axis=0), np.einsum("ij,ij->j", values, values)
        if part.sparse is not None:
            sums[:, width : sample.width] += part.sparse.sum(axis=0), part.sparse.power(2).sum(axis=0)
        rows += part.length
    require(np.isfinite(sums).all(), "Some values are too large to square (over 1e154). Rescale them.")
    shifts, variances = sums / rows
    for place in (slice(width), slice(sample.width, None)):
        variances[place] = np.maximum(variances[place] - np.square(shifts[place]), 0)
    (features, targets), spreads = (
        np.split(origin + shifts, [sample.width]),
        np.split(variances, [sample.width]),
    )
    return _Moments(rows, features, spreads[0], targets, spreads[1])


def _standardising_basis(sample: Problem, moments: _Moments, ridge: float) -> sparse.csr_array:
    """θ = basis · u, where u weighs columns of length 1, the dense ones centred."""
    lengths = np.sqrt(moments.rows * moments.feature_variances + ridge)
    factors = np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0)
    offsets = -moments.feature_means * factors * (np.arange(len(factors)) < sample.dense.shape[1])
    return sparse.block_array(
        [[np.array([[moments.rows**-0.5]]), offsets[None]], [None, sparse.diags_array(factors)]], format="csr"
    )


def _evaluate(job: Job, parts: Parts, theta: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    """One pass: the sums of the history's figures, and Xᵀ(prediction − y)."""
    task, sums, slope = job.target.task, dict[str, float](), np.zeros(theta.shape)
    for part in parts():
        outputs = linear_outputs(part.dense, part.sparse, theta)
        for name, value in figure_sums(task, part, outputs).items():
            sums[name] = sums.get(name, 0.0) + value
        errors = (
            outputs if task == "regression" else probabilities(outputs, task == "multiclass")
        ) - part.targets
        split = 1 + part.dense.shape[1]
        slope[0] += errors.sum(axis=0)
        slope[1:split] += part.dense.T @ errors
        if part.sparse is not None:
            slope[split:] += part.sparse.T @ errors
    return sums, slope


def _record(job: Job, sums: dict[str, float], rows: int) -> None:
    for name, value in sums.items():
        job.history.setdefault(f"train_{name}", []).append(value / rows)


def _minimise(
    job: Job, parts: Parts, basis: np.ndarray | sparse.csr_array, moments: _Moments, penalty: float
) -> np.ndarray:
    """The same objectives as in memory: ½ Σ (y − ŷ)², or Σ log loss, plus ½·penalty·‖θ‖²."""
    regression, shape = job.target.task == "regression", (basis.shape[1], job.target.outputs)
    start, unit = np.zeros((basis.shape[0], shape[1])), 1.0
    if regression:
        start[0], unit = moments.target_means, float(np.sqrt(moments.target_variances.sum())) or 1.0
    latest: dict[str, float] = {}

    def objective(position: np.ndarray) -> tuple[float, np.ndarray]:
        theta = start + unit * (basis @ position.reshape(shape))
        sums, slope = _evaluate(job, parts, theta)
        latest.update(sums)
        slope[1:] += penalty * theta[1:]
        value = sums["loss"] * (0.5 if regression else 1) + 0.5 * penalty * np.square(theta[1:]).sum()
        return value / (moments.rows * unit**2), (basis.T @ slope).ravel() / (moments.rows * unit)

    result = optimize.minimize(
        objective,
        np.zeros(shape).ravel(),
        jac=True,
        method="L-BFGS-B",
        callback=lambda _: _record(job, latest, moments.rows),
        options={"maxfun": _MOST_PASSES, "ftol": _TOLERANCE, "gtol": 1e-9},
    )
    if not job.history:  # the start was the optimum
        _record(job, latest, moments.rows)
    if result.status == 1:
        warn(
            f"The linear model has not converged after {_MOST_PASSES} passes. A stronger penalty would help."
        )
    return start + unit * (basis @ result.x.reshape(shape))
