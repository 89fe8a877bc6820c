"""The job behind `fit`: set rows aside, train on the rest, and score beside a constant guess."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

import plainnet
from plainnet.analysis.leaks import find_leaks, leak_message
from plainnet.analysis.metrics import Scores, baseline_score, score
from plainnet.data.frames import from_vector
from plainnet.support.errors import require, warn
from plainnet.workflows.labelled import Labelled


@dataclass(frozen=True)
class Outcome:
    estimator: Any
    task: str
    train_rows: int
    test_rows: int
    metrics: Scores
    baseline: Scores
    seconds: float  # in training, a refit included


def new_estimator(model: str, data: Labelled, settings: Mapping[str, Any], seed: int, verbose: bool) -> Any:
    """The estimator for the data's task. `settings` are the user's, and every one of them must apply."""
    if model == "mlp":
        name = "MLPRegressor" if data.task == "regression" else "MLPClassifier"
    elif data.task == "regression":
        name = "LinearRegression"
    else:
        name = "LogisticRegression" if len(set(data.y.tolist())) == 2 else "SoftmaxRegression"
    estimator = getattr(plainnet, name)()
    known = estimator.get_params()
    for setting in settings:
        require(setting in known, f"--{setting.replace('_', '-')} does not apply to {name}.")
    general = {"random_state": seed, "verbose": verbose}
    return estimator.set_params(**{key: value for key, value in general.items() if key in known}, **settings)


def split(data: Labelled, fraction: float, seed: int) -> tuple[Labelled, Labelled]:
    """Training and test rows. Each class is shared out in proportion, and keeps a row for training."""
    count = len(data.y)
    order = np.random.default_rng(seed).permutation(count)
    if data.task == "classification":
        classes = np.unique(data.y, return_inverse=True)[1]
        order = order[np.argsort(classes[order], kind="stable")]
        order = order[1:][np.diff(classes[order]) == 0]
    else:
        order = order[1:]
    require(len(order), f"Too few rows ({count}) to set any aside for scoring.")
    size = min(len(order), max(1, round(fraction * count)))
    held_out = np.zeros(count, dtype=bool)
    held_out[order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]] = True
    return data.take(np.flatnonzero(~held_out)), data.take(np.flatnonzero(held_out))


def warn_of_leaks(data: Labelled) -> None:
    for column in find_leaks(data.rows.schema, data.rows.table, data.y, data.task == "regression"):
        warn(leak_message(column, data.target))


def fit_and_score(
    estimator: Any, train: Labelled, test: Labelled, refit_on: Labelled | None = None
) -> Outcome:
    """The scores are those of the model that never saw `test`, even if another is then fitted."""
    seconds = _timed_fit(estimator, train)
    task, metrics = score_estimator(estimator, test)
    baseline = baseline_score(task, train.y, test.y, getattr(estimator, "classes_", None))
    if refit_on is not None:
        estimator = clone(estimator)
        seconds += _timed_fit(estimator, refit_on)
    return Outcome(estimator, task, len(train.y), len(test.y), metrics, baseline, seconds)


def score_estimator(estimator: Any, data: Labelled) -> tuple[str, Scores]:
    task = estimator.model_.target.task
    if task == "regression":
        return task, score(task, data.y, estimator.predict(data.rows))
    return task, score(task, data.y, estimator.predict_proba(data.rows), estimator.classes_)


def _timed_fit(estimator: Any, data: Labelled) -> float:
    start = time.perf_counter()
    estimator.fit(
        data.rows, from_vector(data.y).alias(data.target)
    )  # the model keeps the name, for `evaluate`
    return time.perf_counter() - start
