"""Which models a comparison runs, and how each is trained and timed on the folds."""

import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from plainnet.api.comparison_ranking import Outcome
from plainnet.columns.schema import Schema
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.splits import Fold
from plainnet.encoders.text import fit_text
from plainnet.estimators.linear import LinearRegression
from plainnet.estimators.logistic import LogisticRegression
from plainnet.estimators.mlp import MLPClassifier, MLPRegressor
from plainnet.model.target import Target
from plainnet.rivals.catalogue import RIVALS
from plainnet.support.errors import InputError, require
from plainnet.support.processes import ProcessError, call_in_subprocess, can_fan_out, fan_out
from plainnet.support.wording import listed

OWN_MODELS = ("baseline", "linear", "mlp")
MODELS = (*OWN_MODELS, *RIVALS)


@dataclass(frozen=True)
class Contest:
    """What every model is given. The data's targets are numbers, or class numbers."""

    data: Dataset
    folds: list[Fold]
    target: Target
    seed: int
    device: str
    transformer: str

    @property
    def truth(self) -> np.ndarray:
        return self.target.truth(np.concatenate([self.data.y[fold.validation] for fold in self.folds]))


def named_models(models: str | Sequence[str]) -> list[str]:
    given = models.split(",") if isinstance(models, str) else models
    names = list(dict.fromkeys(name for each in given if (name := str(each).strip().lower())))
    choices = f"The models are {', '.join(MODELS)}."
    require(names, f"No model is named. {choices}")
    unknown = [name for name in names if name not in MODELS]
    require(not unknown, f"There is no model {listed(unknown)}. {choices}")
    return names


def suitable_models(schema: Schema) -> list[str]:
    return [*OWN_MODELS, *(name for name, rival in RIVALS.items() if rival.suits(schema))]


def run_model(name: str, contest: Contest, time_limit: float) -> Outcome | str:
    """The model's predictions, or why it has none."""
    if len(contest.folds) == 1 or not can_fan_out():
        return _attempt(name, contest, time_limit)
    calls = [(name, replace(contest, folds=[fold]), time_limit) for fold in contest.folds]
    outcomes = []
    for outcome in fan_out(_attempt, calls):
        if isinstance(outcome, str):
            return outcome
        outcomes.append(astuple(outcome))
    predictions, fit_seconds, predict_seconds = zip(*outcomes, strict=True)
    return Outcome(np.concatenate(predictions), sum(fit_seconds), sum(predict_seconds))


def _attempt(name: str, contest: Contest, time_limit: float) -> Outcome | str:
    try:
        if name in OWN_MODELS:
            return _run_folds(name, contest)
        RIVALS[name].require_installed()
        return call_in_subprocess(_run_folds, name, contest, time_limit=time_limit)
    except Exception as error:  # whatever stops one model, the others go on
        message = " ".join(str(error).split())  # only our own explain themselves without their type
        return (
            message if isinstance(error, InputError | ProcessError) else f"{type(error).__name__}: {message}"
        )


def _run_folds(name: str, contest: Contest) -> Outcome:
    model = _new_model(name, contest)
    predictions, fit_seconds, predict_seconds = [], 0.0, 0.0
    for fold in contest.folds:
        seen, rows = contest.data.take(fold.training), contest.data.table.take(fold.validation)
        start = time.perf_counter()
        fitted = clone(model).fit(seen.table, seen.y)
        middle = time.perf_counter()
        predicted = fitted.predict_proba(rows) if contest.data.classification else fitted.predict(rows)
        fit_seconds += middle - start
        predict_seconds += time.perf_counter() - middle
        if not np.isfinite(predicted).all():
            raise InputError("its predictions are not finite")
        if contest.data.classification:  # a class that is missing from the training rows gets no chance
            predicted, known = np.zeros((len(rows), len(contest.target.labels))), predicted
            predicted[:, fitted.classes_] = known
        predictions.append(predicted.reshape(len(rows), -1))
    return Outcome(np.concatenate(predictions), fit_seconds, predict_seconds)


def _new_model(name: str, contest: Contest) -> Any:
    """The model with its defaults. What a process pays only once is paid here, before the clock starts."""
    if name == "baseline":
        from sklearn.dummy import DummyClassifier, DummyRegressor

        return DummyClassifier() if contest.data.classification else DummyRegressor()
    if contest.data.table.texts:
        fit_text(["compile or load the kernels"], "subword")
    if name == "linear":
        if contest.data.classification:
            return LogisticRegression()
        # With a column for each level or word, plain least squares would pass through every training row.
        table = contest.data.table
        wide = table.categories or table.texts or table.sparse is not None or table.images is not None
        return LinearRegression(alpha=1.0 if wide else 0.0)
    if name == "mlp":
        noise = np.random.default_rng(0).random((64, 3))
        MLPRegressor(epochs=1, engine="fused", random_state=0).fit(noise, noise[:, 0]).predict(noise)
        kind = MLPClassifier if contest.data.classification else MLPRegressor
        return kind(device=contest.device, random_state=contest.seed)
    rival = RIVALS[name].load()(
        task="classification" if contest.data.classification else "regression", random_state=contest.seed
    )
    offered = {"device": contest.device, "model": contest.transformer}
    rival.set_params(**{key: value for key, value in offered.items() if key in rival.get_params()})
    rival._warm_up()
    return rival
