"""The job behind `fit`: set rows aside, train on the rest, and score beside a constant guess."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

import plainnet
from plainnet.analysis.leaks import find_leaks, leak_message
from plainnet.analysis.metrics import Scores, baseline_score, score
from plainnet.data.frames import from_vector
from plainnet.data.names import counted, listed
from plainnet.support.errors import require, warn
from plainnet.training.folds import InTimeOrder, latest_rows
from plainnet.workflows.labelled import Labelled
from plainnet.workflows.split_keys import SplitKeys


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
    general: dict[str, Any] = {"random_state": seed, "verbose": verbose}
    if data.keys is not None and data.keys.by.kind == "time":
        general["cv"] = InTimeOrder()
    return estimator.set_params(**{key: value for key, value in general.items() if key in known}, **settings)


def split(data: Labelled, fraction: float, seed: int) -> tuple[Labelled, Labelled]:
    """Training and test rows: by group or time, or else in proportion from each class, which keeps a row."""
    if data.keys is not None:
        return _split_by_keys(data, data.keys, fraction, seed)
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


def _split_by_keys(data: Labelled, keys: SplitKeys, fraction: float, seed: int) -> tuple[Labelled, Labelled]:
    places = keys.ranks()
    sizes = np.bincount(places)
    _require_distinct(keys, 3)
    if keys.by.kind == "group":
        # Groups are lined up at random, but any too large for the test set go first, and so train.
        order = np.random.default_rng(seed).permutation(len(sizes))
        excess = np.maximum(sizes[order] - 1.5 * fraction * len(places), 0)
        places = np.argsort(order[np.argsort(-excess, kind="stable")])[places]
    held_out = latest_rows(places, fraction) & (places >= 2)  # one to train on, and one to validate on
    train, test = data.take(np.flatnonzero(~held_out)), data.take(np.flatnonzero(held_out))
    if data.task == "classification":
        seen = set(train.y.tolist())
        require(len(seen) > 1, f"{keys.by} leaves only one class, {listed(list(seen))}, to train on.")
        if unseen := set(test.y.tolist()) - seen:
            warn(f"{keys.by} leaves no training row of {listed(sorted(unseen))}: those rows count as misses.")
    return train, test


def _require_distinct(keys: SplitKeys, fewest: int) -> None:
    found = keys.values.n_unique()
    require(
        found >= fewest,
        f"{keys.by} finds only {counted(found, keys.by.kind)}, and needs at least {fewest} to hold some out.",
    )


def check_given_split(train: Labelled, test: Labelled) -> None:
    """Whether a test file keeps to the training data's groups or times, as far as it shows them."""
    if train.keys is None:
        return
    _require_distinct(train.keys, 2)
    if test.keys is None:
        return
    if train.keys.by.kind == "group":
        leaking, fault = test.keys.values.is_in(train.keys.values.implode()), "in a group that is trained on"
    else:
        leaking, fault = test.keys.values <= train.keys.values.max(), "no later than the training rows"
    if leaking.any():
        warn(
            f"The test data has {counted(int(leaking.sum()), 'row')} {fault}, so the scores may be too good."
        )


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
    y = from_vector(data.y).alias(data.target)  # the model keeps the name, for `evaluate`
    if data.keys is not None and has_fit_parameter(estimator, "groups"):
        estimator.fit(data.rows, y, groups=data.keys.ranks())
    else:
        estimator.fit(data.rows, y)
    return time.perf_counter() - start
