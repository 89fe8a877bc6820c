"""The job behind `fit`: set rows aside, train on the rest, and score beside a constant guess."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from sklearn.base import clone

from plainnet.api.labelled import Labelled, load_for_scoring
from plainnet.api.splitting import check_given_split, split
from plainnet.datasets.splits import InTimeOrder
from plainnet.estimators.linear import LinearRegression
from plainnet.estimators.logistic import LogisticRegression, SoftmaxRegression
from plainnet.estimators.mlp import MLPClassifier, MLPRegressor
from plainnet.evaluation.leaks import find_leaks, leak_message
from plainnet.evaluation.metrics import Scores, baseline_score, score
from plainnet.io.frames import from_vector
from plainnet.io.options import ReadOptions
from plainnet.support.errors import require, warn
from plainnet.training.checkpoints import CheckpointFile

if TYPE_CHECKING:
    from plainnet.engines.torch.ranks import Ranks


@dataclass(frozen=True)
class Scoring:
    rows: int
    metrics: Scores
    baseline: Scores
    held_out: Labelled  # these two are samples if the data is streamed
    training: Labelled


@dataclass(frozen=True)
class Outcome:
    estimator: Any  # the one to keep
    rows: int  # that it was trained on
    seconds: float  # in training, a refit included
    scoring: Scoring  # of the model that never saw the test rows


class Split(Protocol):
    """Training and test rows, in memory or streamed."""

    shown: Labelled  # the data, or its sample

    @property
    def train_rows(self) -> int: ...

    def train(self, estimator: Any, everything: bool, **placement: Any) -> int:
        """Fit to the training rows, or to the test rows too. Returns their number."""

    def score(self, estimator: Any) -> Scoring: ...


class LoadedSplit:
    """See `Split`. `test` is a file, or a share of the rows."""

    def __init__(
        self, data: Labelled, test: Path | float, refit: bool, seed: int, reading: ReadOptions
    ) -> None:
        self.shown = self._everything = self._train = data
        if isinstance(test, Path):
            self._test = load_for_scoring(
                test, data.target, reading, data.rows.schema, data.classes(), data.keys
            )
            check_given_split(data, self._test)
            self._everything = data.joined(self._test) if refit else data
        else:
            self._train, self._test = split(data, test, seed)
        self.train_rows = len(self._train.y)

    def train(self, estimator: Any, everything: bool, **placement: Any) -> int:
        data = self._everything if everything else self._train
        y = from_vector(data.y).alias(data.target)  # the model keeps the name, for `evaluate`
        fit = estimator._fit if placement else estimator.fit
        fit(data.rows, y, groups=None if data.keys is None else data.keys.ranks(), **placement)
        return len(y)

    def score(self, estimator: Any) -> Scoring:
        task, metrics = score_estimator(estimator, self._test)
        baseline = baseline_score(task, self._train.y, self._test.y, getattr(estimator, "classes_", None))
        return Scoring(len(self._test.y), metrics, baseline, self._test, self._train)


def new_estimator(model: str, data: Labelled, settings: Mapping[str, Any], seed: int, verbose: bool) -> Any:
    """The estimator for the data's task. `settings` are the user's, and every one of them must apply."""
    name: Any
    if model == "mlp":
        name = MLPRegressor if data.task == "regression" else MLPClassifier
    elif data.task == "regression":
        name = LinearRegression
    else:
        name = LogisticRegression if len(set(data.y.tolist())) == 2 else SoftmaxRegression
    estimator = name()
    known = estimator.get_params()
    for setting in settings:
        require(setting in known, f"--{setting.replace('_', '-')} does not apply to {name.__name__}.")
    general: dict[str, Any] = {"random_state": seed, "verbose": verbose}
    if data.keys is not None and data.keys.by.kind == "time":
        general["cv"] = InTimeOrder()
    return estimator.set_params(**{key: value for key, value in general.items() if key in known}, **settings)


def warn_of_leaks(data: Labelled) -> None:
    for column in find_leaks(data.rows, data.y, data.task == "regression"):
        warn(leak_message(column, data.target))


def fit_and_score(
    estimator: Any, data: Split, refit: bool, checkpoint: Path | None = None, ranks: "Ranks | None" = None
) -> Outcome | None:
    """Only the first rank scores, and so has an outcome. It does so last, when no other waits for it."""

    def placement(run: str) -> dict[str, Any]:
        file = checkpoint and CheckpointFile(checkpoint, run)
        return {"checkpoint": file, "ranks": ranks} if file or ranks else {}

    start, kept = time.perf_counter(), estimator
    rows = data.train(estimator, False, **placement("fit"))
    if refit:
        rows = data.train(kept := clone(estimator), True, **placement("refit"))
    seconds = time.perf_counter() - start
    return None if ranks and ranks.rank else Outcome(kept, rows, seconds, data.score(estimator))


def score_estimator(estimator: Any, data: Labelled) -> tuple[str, Scores]:
    task = estimator.model_.target.task
    if task == "regression":
        return task, score(task, data.y, estimator.predict(data.rows))
    return task, score(task, data.y, estimator.predict_proba(data.rows), estimator.classes_)
