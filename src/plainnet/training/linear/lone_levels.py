"""A level that one row holds gets a coefficient that fits that row, so the model would give back its target.

Such a coefficient is rounded, by far less than its standard error. No other level's prediction changes.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from plainnet.encoders.blur import STEP
from plainnet.encoders.one_hot import OneHotEncoder
from plainnet.model.ensemble import Ensemble
from plainnet.model.record import LinearStatistics
from plainnet.training.linear.job import Job

_DIGITS = 3  # that R² and the joint test keep, since either could be solved for the coefficient


def with_lone_levels_rounded(model: Ensemble, job: Job, has_all_rows: bool = True) -> Ensemble:
    """The fitted model of `job`, in which no level of one row fits that row's number exactly.

    Under `partial_fit`, the job has only the latest rows.
    """
    plan, statistics = model.leader.plan, cast(LinearStatistics, model.record.linear)
    encoders = plan.of_type(OneHotEncoder)
    if not (encoders and model.target.is_regression):
        return model
    categories = _categories(encoders[0], first=plan.inputs.numbers + plan.inputs.pixels)
    rows_by_feature, rows = _rows_by_feature(statistics, job, has_all_rows)
    # A lasso's reference is every level with no coefficient, so no row has it alone.
    with_references = [
        places for places, has_reference in categories if has_reference and not statistics.l1_ratio
    ]
    lone_references = [places for places in with_references if rows - rows_by_feature[places].sum() == 1]
    levels = np.concatenate([places for places, _ in categories])
    lone = levels[rows_by_feature[levels] == 1]
    if not (len(lone) or lone_references):
        return model

    theta, steps = model.coefficients.copy(), _steps(model, job)
    slopes = theta[1:]
    # What every row has one of: the intercept or, in its place, a level of the first category.
    constant = np.array([0]) if statistics.fit_intercept else 1 + categories[0][0]
    for places in filter(len, lone_references):  # a reference moves if the constant does and no other level
        shift = _rounded(slopes[places[0]], steps) - slopes[places[0]]
        slopes[places] += shift
        theta[constant] -= shift
    relative_weights = np.maximum(statistics.feature_means[lone] * statistics.rows, 1).round()
    slopes[lone] = _rounded(slopes[lone], steps / np.sqrt(relative_weights)[:, None])

    member = replace(model.leader, weights=model.leader.network.dense[0].from_matrix(theta))
    return replace(model, members=(member,), record=replace(model.record, linear=_coarse(statistics)))


def _categories(encoder: OneHotEncoder, first: int) -> list[tuple[np.ndarray, bool]]:
    """Each category's places among the features, and whether one of its levels is a reference with none."""
    places = np.split(first + np.arange(encoder.width), np.cumsum(encoder.widths)[:-1])
    return list(zip(places, (code == 2 for code in encoder.first_codes), strict=True))


def _rows_by_feature(statistics: LinearStatistics, job: Job, has_all_rows: bool) -> tuple[np.ndarray, float]:
    """(features,): how many rows have each level, with anything in the other places; and all the rows.

    Without all the rows, the levels' shares of the weight stand in.
    """
    first = job.design.first
    if not has_all_rows or (not np.ptp(first.weights) and first.counts is None):
        return np.round(statistics.feature_means * statistics.rows), statistics.rows
    counts, rows = np.zeros(first.width), 0.0
    for problem in job.design:
        observations = (problem.weights > 0).astype(float) if problem.counts is None else problem.counts
        if problem.sparse is not None:
            counts[first.dense.shape[1] :] += observations @ problem.sparse
        rows += observations.sum()
    return counts, rows


def _steps(model: Ensemble, job: Job) -> np.ndarray:
    """(targets,): a share of the errors' deviation, on the scale of the coefficients."""
    if model.normal_intervals:
        return STEP * np.sqrt([model.normal_intervals.variance])
    first = job.design.first
    outputs = first.outputs(model.coefficients)
    is_linear = model.target.objective.link == "identity"
    errors = first.targets - outputs if is_linear else first.targets * np.exp(-outputs) - 1
    deviations = np.sqrt(first.weights @ np.square(np.nan_to_num(errors)) / first.weights.sum())
    return STEP * (deviations if is_linear else np.minimum(deviations, 1))


def _rounded(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """To the powers of two below the steps, which the last digits of a deviation do not move."""
    steps = 2 ** np.floor(np.log2(np.maximum(steps, np.spacing(np.abs(values)))))
    return np.round(values / steps) * steps


def _coarse(statistics: LinearStatistics) -> LinearStatistics:
    goodness = statistics.goodness
    if goodness is not None:
        goodness = replace(goodness, test=np.array([float(f"{test:.{_DIGITS}g}") for test in goodness.test]))
    return replace(statistics, r2=statistics.r2.round(_DIGITS), goodness=goodness)
