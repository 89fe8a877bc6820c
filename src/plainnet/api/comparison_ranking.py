"""Held-out predictions to one ranked table, in which noise is not called a win."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import bootstrap

from plainnet.evaluation.metrics import score

_RESAMPLES = 2000
_SMALLEST_PROBABILITY = 1e-15
_CELLS_PER_BLOCK = 1 << 22


@dataclass(frozen=True)
class Outcome:
    """One model's predictions for the held-out rows, fold after fold."""

    predictions: np.ndarray  # (rows,) values, or (rows, classes) probabilities
    fit_seconds: float  # summed over folds
    predict_seconds: float


def rank(task: str, truth: np.ndarray, outcomes: Mapping[str, Outcome | str], seed: int) -> pl.DataFrame:
    """A row per model, by RMSE or log loss. A string stands for the reason why a model has no outcome."""
    ran = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Outcome)}
    losses = {name: _row_losses(task, truth, outcome.predictions) for name, outcome in ran.items()}
    order = sorted(ran, key=lambda name: losses[name].mean())
    rows: list[dict[str, Any]] = []
    if order:
        gaps = differences(np.array([losses[name] for name in order]), root=task == "regression", seed=seed)
        for name, (gap, low, high) in zip(order, gaps.tolist(), strict=True):
            rows.append(
                {
                    "name": name,
                    **score(task, truth, ran[name].predictions),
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
        *metric_names(task),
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


def metric_names(task: str) -> list[str]:
    """The one that ranks comes first."""
    return (
        ["rmse", "mae", "r2"]
        if task == "regression"
        else ["log_loss", "accuracy", "balanced_accuracy", "auc"]
    )


def differences(losses: np.ndarray, root: bool, seed: int) -> np.ndarray:
    """Each model's mean loss less the first model's, with a 95% percentile bootstrap interval: (models, 3).

    `losses` is (models, rows). Every model is scored on the same resampled rows, so what makes a row hard
    for all of them cancels. With `root`, the means are compared by their square roots.
    """

    def gaps(rows: np.ndarray, axis: int = -1) -> np.ndarray:
        means = losses[:, rows].mean(axis=axis) ** (0.5 if root else 1)
        return means - means[0]

    rows = np.arange(losses.shape[1])
    if len(rows) == 1:
        return np.column_stack([gaps(rows)] * 3)
    batch = max(1, _CELLS_PER_BLOCK // losses.size)
    found = bootstrap((rows,), gaps, n_resamples=_RESAMPLES, batch=batch, method="percentile", rng=seed)
    return np.column_stack([gaps(rows), *found.confidence_interval])


def _row_losses(task: str, truth: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    if task == "regression":
        return (predictions - truth) ** 2
    return -np.log(predictions[np.arange(len(truth)), truth].clip(min=_SMALLEST_PROBABILITY))
