"""Held-out predictions to one ranked table, in which noise is not called a win."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from plainnet.comparison.result import Comparison
from plainnet.datasets.dataset import Dataset
from plainnet.evaluation.metrics import Answers, Scorer, direction
from plainnet.evaluation.trial import Entry, Estimates, Trial, score_frame
from plainnet.evaluation.user_metrics import UserMetric, user_metrics
from plainnet.evaluation.verdicts import by_interval
from plainnet.model.target import Target
from plainnet.support.errors import require
from plainnet.support.files import PathLike
from plainnet.support.wording import option

_FIGURES = ("seconds", "predict_seconds", "difference", "difference_low", "difference_high")


@dataclass(frozen=True)
class Outcome:
    """One model's predictions for the held-out rows, fold after fold."""

    predictions: np.ndarray  # (rows, 1) values, or (rows, classes) probabilities
    fit_seconds: float  # summed over folds
    predict_seconds: float
    decided: np.ndarray | None = None  # (rows,) class numbers. Without them, a row gets its likeliest class

    @classmethod
    def joined(cls, folds: Sequence["Outcome"]) -> "Outcome":
        decided = [fold.decided for fold in folds if fold.decided is not None]
        return cls(
            np.concatenate([fold.predictions for fold in folds]),
            sum(fold.fit_seconds for fold in folds),
            sum(fold.predict_seconds for fold in folds),
            np.concatenate(decided) if decided else None,
        )

    def answers(self, target: Target, truth: np.ndarray, weights: np.ndarray | None) -> Answers:
        outputs = len(target.labels) or 1  # a new class has no probability
        answers = Answers.of(target, truth, self.predictions[:, :outputs], weights)
        return answers if self.decided is None else replace(answers, decided=self.decided)


def ranking_metric(target: Target, metric: Any, held_out: Dataset) -> str | UserMetric:
    """What `compare`'s `metric` asks for. By default, it is the target's error."""
    if users := user_metrics(metric, target, held_out):
        require(len(users) == 1, f"Models are ranked by one {option('metric')}.")
        require(
            users[0].direction,
            f"Nothing shows whether a higher {users[0].name} is better. Say so with scikit-learn's "
            "make_scorer and its greater_is_better.",
        )
        return users[0]
    names = [name for name in Scorer.of(target).names if direction(name)]
    require(
        metric is None or metric in names,
        f"{option('metric')} must be one of {', '.join(names)} for this target, not {metric!r}.",
    )
    return metric or target.error


def rank(
    target: Target,
    held_out: Dataset,
    outcomes: Mapping[str, Outcome | str],
    metric: str | UserMetric | None = None,
    groups: np.ndarray | None = None,
    folds: np.ndarray | None = None,
    rows: int = 0,
) -> Comparison:
    """The models in order of `metric`, or of the target's error. A string is why a model has no outcome.

    `groups` and `folds` have a number for each of the rows `held_out`. `rows` counts the training rows too.
    """
    ran = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Outcome)}
    users = [metric] if isinstance(metric, UserMetric) else []
    by = metric.name if isinstance(metric, UserMetric) else metric or target.error
    sign = users[0].direction if users else direction(by)
    truth = target.truth(held_out.y)
    entries = {name: Entry(outcome.answers(target, truth, held_out.weights)) for name, outcome in ran.items()}
    table, estimates, parts = [], Estimates(), dict[str, Any]()
    if ran:
        trial = Trial(entries, held_out, groups, user_metrics=users, folds=folds)
        estimates = _in_order(trial.estimates(), by, sign)
        best, *others = estimates
        trial = replace(trial, entries={name: entries[name] for name in estimates})
        differences = trial.differences(estimates, [(name, best) for name in others], by_interval)
        parts = trial.parts() | {"differences": differences}
        gaps = {row["model"]: row for row in differences.filter(metric=by).iter_rows(named=True)}
        for name, by_metric in estimates.items():
            scores = {key: estimate.value for key, estimate in by_metric.items()}
            times = {"seconds": ran[name].fit_seconds, "predict_seconds": ran[name].predict_seconds}
            table.append(
                {"name": name, **scores, **times, **_standing(gaps.get(name), sign), "rows": len(truth)}
            )
    table += [{"name": name, "error": why} for name, why in outcomes.items() if isinstance(why, str)]
    figures = dict.fromkeys([by, *Scorer.of(target).names, *_FIGURES], pl.Float64)
    schema = {"name": pl.String, **figures, "verdict": pl.String, "error": pl.String, "rows": pl.Int64}
    page = partial(_write_page, held_out.name, rows or held_out.rows)
    return Comparison(pl.DataFrame(table, schema=schema), score_frame(estimates), page=page, **parts)


def _in_order(estimates: Estimates, metric: str, sign: int) -> Estimates:
    """The best model first. An undefined score, such as the precision of one that never says yes, is last."""
    values = {model: by_metric[metric].value for model, by_metric in estimates.items()}
    merits = {model: sign * value for model, value in values.items() if value is not None}
    require(merits, f"The held-out rows do not define the {metric}. Rank by another.")
    order = sorted(estimates, key=lambda model: -merits.get(model, -np.inf))
    return {model: estimates[model] for model in order}


def _standing(gap: Mapping[str, Any] | None, sign: int) -> dict[str, Any]:
    """How far a model is behind the best, from its row of the differences. The best has no such row."""
    if gap is None:
        return {"difference": 0.0, "difference_low": 0.0, "difference_high": 0.0, "verdict": "best"}
    value, low, high = (
        None if gap[key] is None else 0.0 - sign * gap[key] for key in ("value", "low", "high")
    )
    low, high = (high, low) if sign > 0 else (low, high)
    return {
        "difference": value,
        "difference_low": low,
        "difference_high": high,
        "verdict": gap["verdict"] or "worse",
    }


def _write_page(target: str, rows: int, comparison: Any, path: PathLike | None) -> Any:
    from plainnet.comparison.report import write_comparison  # which is slow to import

    return write_comparison(comparison, target, rows, "plainnet.compare(X, y)", path)
