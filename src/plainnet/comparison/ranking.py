"""Held-out predictions to one ranked table, in which noise is not called a win."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import bootstrap

from plainnet.evaluation.metrics import ERROR_NAMES, Scorer, Scores, score
from plainnet.model.target import Target
from plainnet.support.errors import require
from plainnet.support.wording import option

_RESAMPLES, _RESCORINGS = 2000, 400  # the second, for a metric that is no mean over rows
_CELLS_PER_BLOCK = 1 << 22


@dataclass(frozen=True)
class Outcome:
    """One model's predictions for the held-out rows, fold after fold."""

    predictions: np.ndarray  # (rows, 1) values, or (rows, classes) probabilities
    fit_seconds: float  # summed over folds
    predict_seconds: float


def rank(
    target: Target,
    truth: np.ndarray,
    outcomes: Mapping[str, Outcome | str],
    seed: int,
    metric: str | None = None,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> pl.DataFrame:
    """A row per model, by `metric` or the target's error. A string is why a model has no outcome."""
    ran = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Outcome)}
    scores = {name: score(target, truth, outcome.predictions, weights) for name, outcome in ran.items()}
    metric = metric_names(target, metric)[0]
    order = sorted(ran, key=lambda name: _badness(metric, scores[name]))
    rows: list[dict[str, Any]] = []
    if order:
        require(
            scores[order[0]][metric] is not None,
            f"The held-out rows do not define the {metric}. Rank by another.",
        )
        gaps = _differences(
            target, truth, [ran[name].predictions for name in order], metric, weights, groups, seed
        )
        for name, (gap, low, high) in zip(order, gaps.tolist(), strict=True):
            rows.append(
                {
                    "name": name,
                    **scores[name],
                    "seconds": ran[name].fit_seconds,
                    "predict_seconds": ran[name].predict_seconds,
                    "difference": gap,
                    "difference_low": low,
                    "difference_high": high,
                    "verdict": "best" if name == order[0] else "worse" if low > 0 else "tied",
                    "rows": len(truth),
                }
            )
    rows += [{"name": name, "error": why} for name, why in outcomes.items() if isinstance(why, str)]
    figures = [
        *metric_names(target, metric),
        "seconds",
        "predict_seconds",
        "difference",
        "difference_low",
        "difference_high",
    ]
    schema = {
        "name": pl.String,
        **dict.fromkeys(figures, pl.Float64),
        "verdict": pl.String,
        "error": pl.String,
        "rows": pl.Int64,
    }
    return pl.DataFrame(rows, schema=schema)


def metric_names(target: Target, metric: str | None = None) -> list[str]:
    """The one that ranks comes first."""
    names, first = Scorer.of(target).names, metric or target.error
    require(
        first in names,
        f"{option('metric')} must be one of {', '.join(names)} for this target, not {metric!r}.",
    )
    return sorted(names, key=lambda name: name != first)


def _badness(metric: str, scores: Scores) -> float:
    """An undefined score, such as the precision of a model that never says yes, counts as 0."""
    return (scores[metric] or 0.0) * (1 if metric in ERROR_NAMES else -1)


def _differences(
    target: Target,
    truth: np.ndarray,
    predictions: list[np.ndarray],
    metric: str,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    seed: int,
) -> np.ndarray:
    """How far each model is behind the first, with a 95% percentile bootstrap interval: (models, 3).

    Every model is scored on the same resampled rows, or whole groups, so what is hard for all cancels.
    """
    weights = np.ones(len(truth)) if weights is None else weights
    units = np.arange(len(truth)) if groups is None else np.unique(groups, return_inverse=True)[1]
    drawn, totals = np.arange(units.max() + 1), np.bincount(units, weights)
    losses = np.array([np.bincount(units, weights * target.row_losses(truth, each)) for each in predictions])

    def error_gaps(drawn: np.ndarray, axis: int = -1) -> np.ndarray:
        errors = target.error_from(
            losses[:, drawn].sum(axis=axis) / totals[drawn].sum(axis=axis).clip(min=1e-300)
        )
        return errors - errors[0]

    def score_gaps(drawn: np.ndarray) -> np.ndarray:
        own = weights * np.bincount(drawn, minlength=len(totals))[units]
        found = np.array(
            [_badness(metric, score(target, truth, each, own)) if own.any() else 0 for each in predictions]
        )
        return found - found[0]

    gaps, resamples = (error_gaps, _RESAMPLES) if metric == target.error else (score_gaps, _RESCORINGS)
    if len(drawn) == 1:
        return np.column_stack([gaps(drawn)] * 3)
    batch = max(1, _CELLS_PER_BLOCK // losses.size)
    if gaps is error_gaps:
        ends = bootstrap(
            (drawn,), gaps, n_resamples=resamples, batch=batch, method="percentile", rng=seed
        ).confidence_interval
    else:  # SciPy cannot map a statistic with several values over resamples
        rng = np.random.default_rng(seed)
        ends = np.quantile(
            [gaps(rng.choice(drawn, len(drawn))) for _ in range(resamples)], [0.025, 0.975], axis=0
        )
    return np.column_stack([gaps(drawn), *ends])
