"""Held-out predictions to one ranked table, in which noise is not called a win."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import bootstrap

from plainnet.evaluation.metrics import Scorer, score
from plainnet.model.target import Target

_RESAMPLES = 2000
_CELLS_PER_BLOCK = 1 << 22


@dataclass(frozen=True)
class Outcome:
    """One model's predictions for the held-out rows, fold after fold."""

    predictions: np.ndarray  # (rows, 1) values, or (rows, classes) probabilities
    fit_seconds: float  # summed over folds
    predict_seconds: float


def rank(target: Target, truth: np.ndarray, outcomes: Mapping[str, Outcome | str], seed: int) -> pl.DataFrame:
    """A row per model, by RMSE or log loss. A string stands for the reason why a model has no outcome."""
    ran = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Outcome)}
    losses = {name: target.row_losses(truth, outcome.predictions) for name, outcome in ran.items()}
    order = sorted(ran, key=lambda name: losses[name].mean())
    rows: list[dict[str, Any]] = []
    if order:
        gaps = differences(np.array([losses[name] for name in order]), target, seed=seed)
        for name, (gap, low, high) in zip(order, gaps.tolist(), strict=True):
            rows.append(
                {
                    "name": name,
                    **score(target, truth, ran[name].predictions),
                    "seconds": ran[name].fit_seconds,
                    "predict_seconds": ran[name].predict_seconds,
                    "difference": gap,
                    "difference_low": low,
                    "difference_high": high,
                    "verdict": "best" if name == order[0] else "worse" if low > 0 else "tied",
                }
            )
    rows += [{"name": name, "error": why} for name, why in outcomes.items() if isinstance(why, str)]
    figures = [
        *metric_names(target),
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
    }
    return pl.DataFrame(rows, schema=schema)


def metric_names(target: Target) -> list[str]:
    """The one that ranks comes first."""
    return sorted(Scorer.of(target).names, key=lambda name: name != target.error)


def differences(losses: np.ndarray, target: Target, seed: int) -> np.ndarray:
    """Each model's error less the first model's, with a 95% percentile bootstrap interval: (models, 3).

    `losses` is (models, rows). Every model is scored on the same resampled rows, so what makes a row hard
    for all of them cancels.
    """

    def gaps(rows: np.ndarray, axis: int = -1) -> np.ndarray:
        errors = target.error_from(losses[:, rows].mean(axis=axis))
        return errors - errors[0]

    rows = np.arange(losses.shape[1])
    if len(rows) == 1:
        return np.column_stack([gaps(rows)] * 3)
    batch = max(1, _CELLS_PER_BLOCK // losses.size)
    found = bootstrap((rows,), gaps, n_resamples=_RESAMPLES, batch=batch, method="percentile", rng=seed)
    return np.column_stack([gaps(rows), *found.confidence_interval])
