"""Whether classical standard errors suit the rows, and so what `standard_errors="auto"` stands for."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import gammainc, stdtr

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.units import Units
from plainnet.model.objectives import Poisson
from plainnet.model.record import Remark
from plainnet.training.linear.inference import effective_observations
from plainnet.training.linear.information import FULL_LEVERAGE, Information, Inverse, affordable_rows
from plainnet.training.linear.job import Job
from plainnet.training.linear.problem import Design

WeightKind = Literal["none", "counts", "other"]

FALSE_ALARMS = 0.02  # the chance that a check doubts rows which do meet its assumption
HARMLESS = 1.15  # a variance that is wrong by this factor makes a test at 5% reject 3.6% or 6.8%
# The check of a group's spread is vague under about 50 rows, and then acts on weaker evidence. Under about
# 20 it is as good as blind. The two limits are on its standard error.
_VAGUE, _BLIND, _READINESS = 0.18, 0.3, 5
_MINORITY = 0.45  # of the rows. A coefficient that rests on more has few others to differ from
_LONG_TAILED = 0.25  # a number whose coefficient rests on a smaller share of the rows. A normal one's is 1/3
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
    if information.is_exact(job.moments.extremes):
        return None
    if isinstance(objective, Poisson) and _is_dispersed(information, false_alarms):
        return "dispersion"
    checks = [_check_spread(information, output) for output in range(objective.outputs)]
    if any(check.is_uneven(false_alarms / len(checks)) for check in checks):
        return "uneven spread"
    return "small group" if any(check.has_small_group for check in checks) else None


@dataclass(frozen=True)
class _SpreadCheck:
    """Koenker's test, against each row's part in a coefficient's variance. The arrays are (coefficients,)."""

    chances: np.ndarray  # of so uneven a spread; 1 if it is too slight to matter
    # For the coefficient of a minority of the rows: the test's standard error under normal noise. Else 0.
    vagueness: np.ndarray
    chance_of_trend: float = 1.0  # as the function of that name gives it

    def is_uneven(self, false_alarms: float) -> bool:
        limits = np.where(self.vagueness > _VAGUE, _READINESS, 1 / max(len(self.chances), 1)) * false_alarms
        return bool((self.chances < limits).any()) or self.chance_of_trend < false_alarms

    @property
    def has_small_group(self) -> bool:
        """Whether some group is so small that it would often pass, though its spread were harmful."""
        return bool((self.vagueness > _BLIND).any())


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
    return bool((_chances_of(information.pearson / freedom, 2 / freedom) < false_alarms / len(freedom)).any())


def _check_spread(information: Information, output: int) -> _SpreadCheck:
    """Whether the rows that decide each coefficient are noisier, or quieter, than the rest."""
    count, noise_sum, noise_squares = 0.0, 0.0, 0.0
    part_sums, part_squares, products = np.zeros((3, information.columns))
    marks_a_group = np.arange(information.columns) >= information.scaling.intercept  # it takes two values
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
        marks_a_group &= ((rows.X.min(axis=0) == rows.X) | (rows.X.max(axis=0) == rows.X)).all(axis=0)
    if not noise_sum or not (used := part_sums > 0).any():
        return _SpreadCheck(np.empty(0), np.empty(0))
    ratios = products[used] / part_sums[used] / (noise_sum / count)  # of the robust variance to the classical
    noise_variance = max(count * noise_squares / noise_sum**2 - 1, 2.0)  # at least that of normal noise
    variances = noise_variance * (part_squares[used] / np.square(part_sums[used]) - 1 / count)
    sizes = effective_observations(information).reshape(information.outputs, -1)[output, used].clip(1)
    has_far_rows = ~marks_a_group[used] & (sizes < _LONG_TAILED * count) & (2 / sizes > _VAGUE**2)
    long_tailed = np.flatnonzero(used)[has_far_rows]
    trend = _chance_of_trend(information, output, long_tailed[long_tailed >= information.scaling.intercept])
    is_minority = marks_a_group[used] & (sizes < _MINORITY * count)
    vagueness = np.sqrt(2 * np.where(is_minority, 1 / sizes - 1 / count, 0))
    return _SpreadCheck(_chances_of(ratios, variances), vagueness, trend)


def _chance_of_trend(information: Information, output: int, columns: np.ndarray) -> float:
    """That the noise grows so steadily towards the far values of any of these columns, if it is even.

    The few far rows that decide a long-tailed number's coefficient draw the fit to them, and so hide their
    noise from Koenker's test. Ranks let the other rows show where the spread is heading.
    """
    if not len(columns):
        return 1.0
    X, noise = _resistant_noise(information, output)
    if (freedom := len(noise) - 2) < 1:
        return 1.0
    values = X[:, columns]
    towards_the_tail = values * np.sign((values**3).sum(axis=0))
    towards_both_ends = np.abs(values - np.median(values, axis=0))
    distances = np.hstack([towards_the_tail, towards_both_ends])
    spearman = (_unit_ranks(noise[:, None]).T @ _unit_ranks(distances)).max()
    t = spearman * np.sqrt(freedom / max(1 - spearman**2, 1e-12))
    return float(stdtr(freedom, -t) * len(columns))


def _resistant_noise(information: Information, output: int) -> tuple[np.ndarray, np.ndarray]:
    """The standardised X, and the (rows,) squared, studentised residuals of a fit that far rows cannot draw.

    That fit weighs each row by one over its leverage.
    """
    pieces = []
    for rows in information:
        leverages = information.leverages(rows)[:, output, output]
        kept = (rows.counts[:, output] > 0) & (leverages > 0) & (leverages < FULL_LEVERAGE)
        roots = np.sqrt(rows.bends[kept, output, output] / rows.copies[kept])
        residuals = rows.slopes[kept, output] / rows.copies[kept] / roots
        pieces.append((rows.X[kept], roots, residuals, 1 / leverages[kept]))
    X, roots, residuals, weights = map(np.concatenate, zip(*pieces, strict=True))
    design = X * roots[:, None]  # with which the residuals have an even spread
    weighted = design * weights[:, None]
    gains = design @ Inverse.of(design.T @ weighted).matrix  # the hat matrix is gains @ weighted.T
    residuals = residuals - gains @ (weighted.T @ residuals)
    variances = 1 + ((gains @ (weighted.T @ weighted) - 2 * weighted) * gains).sum(axis=1)
    return X, np.square(residuals) / variances.clip(min=1e-12)


def _unit_ranks(values: np.ndarray) -> np.ndarray:
    """Each column's ranks, with a mean of 0 and a length of 1. Ties share theirs."""
    ranks = pl.DataFrame(values, orient="row").select(pl.all().rank()).to_numpy() - (len(values) + 1) / 2
    return ranks / np.linalg.norm(ranks, axis=0).clip(min=1e-300)


def _chances_of(ratios: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """That a χ² of mean 1 and this variance is as far from 1 as each ratio. It is 1 for a harmless ratio."""
    shapes = 1 / variances.clip(min=1e-12)
    below = gammainc(shapes, shapes * ratios)
    return np.where((ratios > HARMLESS) | (ratios < 1 / HARMLESS), 2 * np.minimum(below, 1 - below), 1.0)
