"""Which models a comparison runs, and how each is trained and timed on the folds."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, cast

import numpy as np
from sklearn.pipeline import Pipeline

from plainnet.api.foreign import Given, decided_by, fit_afresh, predicted_by
from plainnet.columns.schema import Schema
from plainnet.comparison.ranking import Outcome
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import Fold
from plainnet.encoders.text import fit_text
from plainnet.estimators.blend import BlendClassifier, BlendRegressor
from plainnet.estimators.linear import LinearRegression, LogisticRegression
from plainnet.estimators.mlp import MLPClassifier, MLPRegressor
from plainnet.model.target import Target
from plainnet.rivals.catalogue import RIVALS
from plainnet.support.errors import InputError, require
from plainnet.support.processes import ProcessError, call_in_subprocess, can_fan_out, fan_out
from plainnet.support.wording import listed
from plainnet.training.advice import already_advised

OWN_MODELS = ("baseline", "linear", "additive", "mlp", "blend")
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
    groups: np.ndarray | None = None
    given: Sequence[Given] = ()  # the data, and any test data, whose rows follow
    given_target: Target | None = None  # with the user's labels, and only those of the training rows

    @property
    def scored(self) -> np.ndarray:
        return np.concatenate([fold.validation for fold in self.folds])

    @property
    def held_out(self) -> Dataset:
        """The scored rows, with the user's labels and row numbers."""
        last = self.given[-1].data
        return last.take(self.scored - (self.data.rows - last.rows))

    @property
    def fold_numbers(self) -> np.ndarray | None:
        """For each scored row, if there are several folds."""
        sizes = [len(fold.validation) for fold in self.folds]
        return np.repeat(np.arange(len(sizes)), sizes) if len(sizes) > 1 else None

    @property
    def clusters(self) -> np.ndarray | None:
        return None if self.groups is None else self.groups[self.scored]

    @property
    def truth(self) -> np.ndarray:
        return self.target.truth(self.data.y[self.scored])


def named_models(models: str | Sequence[str] | Mapping[str, Any]) -> dict[str, Any]:
    """For each name in the ranking: the name of one of our models, or the user's estimator."""
    if isinstance(models, Mapping) and models:
        for name, model in models.items():
            require(
                isinstance(model, str) or (hasattr(model, "fit") and hasattr(model, "predict")),
                f"The model {name!r} must be an estimator, with fit and predict, or one of "
                f"{', '.join(MODELS)}.",
            )
            require(
                not _would_lose_its_fit(model),
                f"The model {name!r} is already fitted, and compare trains each model afresh. To score it as "
                "it is, use plainnet.evaluate, or wrap it in sklearn.frozen.FrozenEstimator and compare on "
                "rows that it has not seen. To compare its settings, pass sklearn.base.clone(model).",
            )
        return {
            str(name): next(iter(named_models([each]))) if isinstance(each, str) else each
            for name, each in models.items()
        }
    given = models.split(",") if isinstance(models, str) else models
    names = list(dict.fromkeys(name for each in given if (name := str(each).strip().lower())))
    choices = f"The models are {', '.join(MODELS)}."
    require(names, f"No model is named. {choices}")
    unknown = [name for name in names if name not in MODELS]
    require(not unknown, f"There is no model {listed(unknown)}. {choices}")
    return dict(zip(names, names, strict=True))


def _would_lose_its_fit(model: Any) -> bool:
    """Whether the user's estimator has been fitted, and is not frozen against being fitted again."""
    if isinstance(model, str) or type(model).__name__ == "FrozenEstimator":
        return False
    if isinstance(model, Pipeline):
        return _would_lose_its_fit(model.steps[-1][1])
    for method in ("__sklearn_is_fitted__", "is_fitted"):  # the second is CatBoost's
        if callable(is_fitted := getattr(model, method, None)):
            return bool(is_fitted())
    return any(name.endswith("_") and not name.startswith("_") for name in getattr(model, "__dict__", ()))


def suitable_models(schema: Schema) -> list[str]:
    may_blend = schema.has_plain_columns and find_spec("lightgbm")  # or a blend is only networks
    suits = {"blend": may_blend, "additive": schema.has_plain_columns}
    own = [name for name in OWN_MODELS if suits.get(name, True)]
    return [*own, *(name for name, rival in RIVALS.items() if rival.suits(schema))]


def failed_throughout(errors: Mapping[str, str | None], were_named: bool) -> str | None:
    """Why a comparison with these errors, by model, has not done its job; or None if it has.

    A rival that nobody named, and that is not installed, was never expected to run.
    """
    if all(errors.values()):
        return "No model has a result."
    rivals = [name for name in errors if name in RIVALS]
    expected = [name for name in rivals if were_named or all(map(find_spec, RIVALS[name].packages))]
    return "No rival has a result." if expected and all(errors[name] for name in expected) else None


def run_model(name: Any, contest: Contest, time_limit: float) -> Outcome | str:
    """The predictions of a named model or of the user's estimator, or why it has none."""
    contest = replace(contest, given=()) if isinstance(name, str) else contest  # which would only be copied
    if len(contest.folds) == 1 or not can_fan_out():
        return _attempt(name, contest, time_limit)
    calls = [(name, replace(contest, folds=[fold]), time_limit) for fold in contest.folds]
    outcomes = []
    for outcome in fan_out(_attempt, calls):
        if isinstance(outcome, str):
            return outcome
        outcomes.append(outcome)
    return Outcome.joined(outcomes)


def _attempt(name: Any, contest: Contest, time_limit: float) -> Outcome | str:
    try:
        if not isinstance(name, str) or name in OWN_MODELS:
            return _run_folds(name, contest)
        RIVALS[name].require_installed()
        return call_in_subprocess(_run_folds, name, contest, time_limit=time_limit)
    except Exception as error:  # whatever stops one model, the others go on
        message = " ".join(str(error).split())  # only our own explain themselves without their type
        return (
            message if isinstance(error, InputError | ProcessError) else f"{type(error).__name__}: {message}"
        )


def _run_folds(name: Any, contest: Contest) -> Outcome:
    model = _new_model(name, contest) if isinstance(name, str) else name
    target = contest.target if isinstance(name, str) else cast(Target, contest.given_target)
    classes = target.classes if contest.data.classification else None
    outcomes = []
    for fold in contest.folds:
        seen, rows = contest.data.take(fold.training), cast(Any, contest.data.table.take(fold.validation))
        X: Any = seen
        y, weights = seen.y, seen.weights
        if not isinstance(name, str):
            first, last = contest.given[0], contest.given[-1]
            X, y = first.take(fold.training, first.data.keys), first.data.y[fold.training]
            rows = last.take(fold.validation - (contest.data.rows - last.data.rows), first.data.keys)
        elif name == "baseline":
            X = seen.table
        else:
            weights = None  # our own models find the weights, groups and times in X
        start = time.perf_counter()
        with already_advised():
            fitted = fit_afresh(model, X, y, weights)
        middle = time.perf_counter()
        predictions = predicted_by(fitted, rows, classes)
        end = time.perf_counter()
        # A named model has no threshold, so it is spared a second pass over the rows.
        decided = None if isinstance(name, str) else decided_by(fitted, rows, target)
        outcomes.append(Outcome(predictions, middle - start, end - middle, decided))
    return Outcome.joined(outcomes)


def _new_model(name: str, contest: Contest) -> Any:
    """The model with its defaults. What a process pays only once is paid here, before the clock starts."""
    if name == "baseline":
        from sklearn.dummy import DummyClassifier, DummyRegressor

        return DummyClassifier() if contest.data.classification else DummyRegressor()
    if contest.data.table.texts:
        fit_text(["compile or load the kernels"], "subword")
    if name == "linear":
        return LogisticRegression("auto") if contest.data.classification else LinearRegression(alpha="auto")
    if name in ("additive", "mlp", "blend"):
        X, y = np.hsplit(np.random.default_rng(0).random((64, 4)), [3])
        MLPRegressor(epochs=1, effort="quick", engine="fused", random_state=0).fit(X, y).predict(X)
        kinds = (BlendRegressor, BlendClassifier) if name == "blend" else (MLPRegressor, MLPClassifier)
        kind = kinds[contest.data.classification]
        model = kind(device=contest.device, random_state=contest.seed)
        return model.set_params(hidden_layer_sizes=()) if name == "additive" else model
    rival = RIVALS[name].load()(
        task="classification" if contest.data.classification else "regression", random_state=contest.seed
    )
    offered = {"device": contest.device, "model": contest.transformer}
    rival.set_params(**{key: value for key, value in offered.items() if key in rival.get_params()})
    rival._warm_up()
    return rival
