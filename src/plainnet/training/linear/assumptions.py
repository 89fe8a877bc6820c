"""Whether classical standard errors suit the rows, and so what `standard_errors="auto"` stands for."""

from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.special import gammainc

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.units import Units
from plainnet.model.objectives import Poisson
from plainnet.model.record import Remark
from plainnet.training.linear.information import FULL_LEVERAGE, Information, affordable_rows
from plainnet.training.linear.job import Job
from plainnet.training.linear.problem import Design

WeightKind = Literal["none", "counts", "other"]

FALSE_ALARMS = 0.02  # the chance that a check doubts rows which do meet its assumption
_HARMLESS = 1.15  # a variance that is wrong by this factor makes a test at 5% reject 3.6% or 6.8%
_CHECKED_ROWS = 10_000
_PIECE_CELLS, _FEWEST_PIECE_ROWS = 50_000, 256


def kind_of_weights(data: Dataset) -> WeightKind:
    """Weights are counts if they are whole and the rows are a tally: one for each outcome of an input.

    Whole numbers alone are not enough, since surveys' weights and the sizes behind averages are whole too.
    """
    if data.weights is None or np.isin(data.weights, (0, 1)).all():
        return "none"
    are_whole = (data.weights == data.weights.round()).all()
    outcomes_recur = len(np.unique(data.target_hashes)) <= max(2, len(data.weights) / 2)
    is_tally = are_whole and outcomes_recur and Units.of(replace(data, keys=None)).by == "inputs"
    return "counts" if is_tally else "other"


def broken_assumption(
    job: Job, theta: np.ndarray, weights: WeightKind, false_alarms: float = FALSE_ALARMS
) -> Remark | None:
    """Why classical errors would be wrong for independent rows that θ was fitted to, if they would be."""
    objective = job.target.objective
    if job.class_weights is not None and (job.class_weights != 1).any():
        return "class weights"
    if weights == "other":
        return "weights"
    if not job.target.is_regression:  # a class's variance follows from its probability
        return None
    if not (most_rows := min(_CHECKED_ROWS, affordable_rows(job.design, objective.outputs))):
        return "unchecked"
    information = Information(_sample(job.design, most_rows / job.moments.rows), objective, theta, 0.0)
    rounding = 1e-24 * information.scaling.weight * np.square(job.moments.extremes).max(axis=0)
    if not isinstance(objective, Poisson) and (information.pearson <= rounding).all():
        return None
    if isinstance(objective, Poisson) and _is_dispersed(information, false_alarms):
        return "dispersion"
    outputs = range(objective.outputs)
    uneven = any(_is_uneven(information, output, false_alarms / len(outputs)) for output in outputs)
    return "uneven spread" if uneven else None


def _sample(design: Design, share: float) -> Design:
    """About this share of the rows of positive weight, in pieces that are cheap to copy."""
    generator, pieces = np.random.default_rng(0), []
    size = max(_FEWEST_PIECE_ROWS, _PIECE_CELLS // (design.first.width + 1))
    for problem in design:
        rows = np.flatnonzero(problem.weights)
        if share < 1:
            rows = np.sort(generator.choice(rows, int(np.ceil(share * len(rows))), replace=False))
        pieces += [problem.take(rows[start : start + size]) for start in range(0, len(rows), size)]
    return Design(len(pieces), pieces.__getitem__)


def _is_dispersed(information: Information, false_alarms: float) -> bool:
    """Whether counts vary more or less than Poisson's do, by Pearson's statistic."""
    freedom = information.residual_freedom
    return _differ_from_one(information.pearson / freedom, 2 / freedom, false_alarms)


def _is_uneven(information: Information, output: int, false_alarms: float) -> bool:
    """Whether the rows that decide some coefficient are noisier, or quieter, than the rest.

    It is Koenker's test, against each row's part in that coefficient's variance.
    """
    count, noise_sum, noise_squares = 0.0, 0.0, 0.0
    part_sums, part_squares, products = np.zeros((3, information.columns))
    for rows in information:
        leverages = information.leverages(rows)[:, output, output]
        counts = rows.counts[:, output] * (leverages < FULL_LEVERAGE)
        # Both are for a single observation.
        noise = rows.pearson[:, output] / rows.copies / (1 - leverages.clip(max=FULL_LEVERAGE))
        noise /= information.pearson[output] or 1.0
        parts = np.square(information.influences(rows, output)) / rows.copies[:, None]
        count += counts.sum()
        noise_sum += counts @ noise
        noise_squares += counts @ np.square(noise)
        part_sums += counts @ parts
        part_squares += counts @ np.square(parts)
        products += (counts * noise) @ parts
    if not noise_sum or not (used := part_sums > 0).any():
        return False
    ratios = products[used] / part_sums[used] / (noise_sum / count)  # of the robust variance to the classical
    noise_variance = max(count * noise_squares / noise_sum**2 - 1, 2.0)  # at least that of normal noise
    variances = noise_variance * (part_squares[used] / np.square(part_sums[used]) - 1 / count)
    return _differ_from_one(ratios, variances, false_alarms)


def _differ_from_one(ratios: np.ndarray, variances: np.ndarray, false_alarms: float) -> bool:
    """Whether any is further from 1 than is harmless, and than a χ² of that mean and variance would be."""
    shapes = 1 / variances.clip(min=1e-12)
    below = gammainc(shapes, shapes * ratios)
    unlikely = 2 * np.minimum(below, 1 - below) < false_alarms / len(ratios)
    return bool((unlikely & ((ratios > _HARMLESS) | (ratios < 1 / _HARMLESS))).any())
