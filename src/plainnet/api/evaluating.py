"""The jobs that judge models: `evaluate` for those that are fitted, and `cross_validate`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from plainnet.api.dividing import Source
from plainnet.api.foreign import Given, answers_of, fit_afresh
from plainnet.api.out_of_fold import fit_fold, folds_of, held_out_rows, out_of_fold
from plainnet.api.pairing import (
    require_alike,
)
from plainnet.api.trials import Entrant, OwnModel, trial_of
from plainnet.datasets.arguments import read_dataset, require_same_order, target_columns
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import Fold
from plainnet.datasets.labels import spelt_as
from plainnet.datasets.missing_codes import require_no_missing_codes
from plainnet.datasets.scan import TableScan
from plainnet.datasets.scanned import scan_for_scoring
from plainnet.estimators.base import Estimator
from plainnet.evaluation.result import Evaluation
from plainnet.evaluation.scored import expected_by
from plainnet.evaluation.trial import Entry, Trial
from plainnet.evaluation.user_metrics import user_metrics
from plainnet.io.options import Roles, Settled
from plainnet.model.target import Target, class_target, with_usual_positive
from plainnet.prediction.predictor import Predictor
from plainnet.report.run import Run
from plainnet.report.writers import page_for
from plainnet.support.errors import require
from plainnet.support.seeds import checked_seed
from plainnet.training.targets import fit_target

Ours = Estimator | Predictor


def evaluate(
    models: Any,
    X: Any,
    y: Any,
    by: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    metrics: Any = None,
) -> Evaluation:
    """Score fitted models, as they are, on rows that they were not trained on.

    Parameters
    ----------
    models : a fitted model, or a dict of them by name
        Ours, or any that follows scikit-learn's conventions. The evaluation is about the first, which is set
        against each of the others.
    X : whatever the models' `predict` takes, or `scan_table`'s result
    y : the true values, or the name of a column of X, or several
    by : str, list of str, dict, or (rows,), optional
        Also score each segment of these columns of X, which the models need not use. A dict gives cut
        points, as in `{"age": [30, 60], "region": None}`. Without it, the worst slices are looked for.
    groups : (rows,), or the name of a column of X, optional
        Rows of one group may be alike, so the intervals take only the groups as independent.
    sample_weight : (rows,), or the name of a column of X, optional
    metrics : function, scorer or str, or a list or dict of them, optional
        More metrics: a function of `(y_true, y_pred)`, a scikit-learn scorer, or a scorer's name.
    """
    named = _by_name(models)
    require_alike(list(named), len(set(map(_classifies, named.values()))) == 1)
    require_same_order(X, groups=groups, by=by)
    group_values = None if isinstance(groups, str) else groups
    datasets = [_read(model, X, y, sample_weight, group_values) for model in named.values()]
    entrants = {name: _entrant(model, X, y) for name, model in named.items()}
    trial = trial_of(entrants, datasets, from_file=isinstance(X, TableScan))
    source = Source.in_python(datasets[0] if datasets[0].stream else trial.data, X)
    trial = replace(
        trial,
        groups=source.groups(groups) if isinstance(groups, str) else trial.data.groups,
        by=source.segments(by),
        user_metrics=user_metrics(metrics, trial.target, trial.data),
    )
    first = next(iter(named.values()))
    return _evaluation(trial, first, "model.fit(X_train, y_train)\nplainnet.evaluate(model, X, y)")


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    folds: Any = 5,
    by: Any = None,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    metrics: Any = None,
    tag_separator: str | None = None,
    random_state: int = 0,
) -> Evaluation:
    """Fit a model's settings on each fold, and score the out-of-fold predictions. The model is left as it is.

    Parameters
    ----------
    model : estimator
        One of ours, or any that follows scikit-learn's conventions.
    X, y, sample_weight, tag_separator : as for `fit`, but in memory
    folds : int, or a scikit-learn splitter
        Each class is spread evenly over them. If the model has `time_by`, each is a later stretch of rows.
    by, metrics : as for `evaluate`
    groups : (rows,), or the name of a column of X, optional
        No group is split between folds, and the intervals take only the groups as independent.
    random_state : int
        Seeds the folds.
    """
    require(hasattr(model, "fit"), f"cross_validate takes one estimator, not a {type(model).__name__}.")
    require(not isinstance(X, TableScan), "cross_validate needs all the rows at once. Use read_table.")
    random_state = checked_seed(random_state)
    require_same_order(X, by=by)
    if isinstance(model, Estimator):
        require(
            isinstance(cv := getattr(model, "cv", None), Integral | None) or hasattr(cv, "split"),
            "The model's cv lists rows, which differ from fold to fold. Give it a number or a splitter.",
        )
        data = model._read_training(
            X, y, sample_weight, groups, getattr(model, "time_by", None), tag_separator
        )
        answer = partial(fit_fold, model, data)
    else:
        classifies = (
            is_classifier(model) if isinstance(model, BaseEstimator) else hasattr(model, "predict_proba")
        )
        data = _for_a_foreign_model(read_dataset(X, y, classifies, sample_weight, groups))
        answer = partial(_fit_foreign_fold, model, Given(X, y, data), fit_target(data))
    require_no_missing_codes(data)
    splits = folds_of(data, folds, random_state)
    # A mistake in these is refused before the fits, and not after them.
    segments = Source.in_python(held_out_rows(data, splits), X).segments(by)
    more_metrics = user_metrics(metrics, fit_target(data), data)
    trial = out_of_fold(type(model).__name__, answer, data, splits)
    trial = replace(trial, by=segments, user_metrics=more_metrics)
    return _evaluation(trial, model, f"plainnet.cross_validate(model, X, y, folds={len(splits)})")


def _by_name(models: Any) -> dict[str, Any]:
    named = dict(models) if isinstance(models, Mapping) else {type(models).__name__: models}
    require(named, "No model is given.")
    for name, model in named.items():
        require(
            hasattr(model, "predict"),
            f"evaluate takes a fitted model, or a dict of them by name, and {name!r} has no predict. "
            "Open a model's file with plainnet.load.",
        )
        if isinstance(model, BaseEstimator):
            check_is_fitted(model, msg="This %(name)s is not fitted. Fit it, or use plainnet.cross_validate.")
    return {str(name): model for name, model in named.items()}


def _read(model: Any, X: Any, y: Any, weights: Any, groups: Any) -> Dataset:
    """The rows as this model takes them. `groups` is values, and no name."""
    if isinstance(X, TableScan):
        require(isinstance(model, Ours), "Only plainnet's models take scan_table's stream. Use read_table.")
        require(
            isinstance(weights, str | None) and groups is None,
            "With scan_table, sample_weight and groups are the names of columns.",
        )
        return scan_for_scoring(X, expected_by(model._model, target_columns(y), Roles(weights)))
    if not isinstance(model, Ours):
        classifies, settled = _classifies(model), Settled(finds_groups=False)
        return _for_a_foreign_model(read_dataset(X, y, classifies, weights, groups, settled=settled))
    target, schema, name = model._model.target, model._model.schema, type(model).__name__
    return read_dataset(
        X, y, not target.is_regression, weights, groups, schema=schema, model_name=name, tags=target.tags
    )


def _for_a_foreign_model(data: Dataset) -> Dataset:
    require(
        not data.classification or data.y.ndim == 1,
        "Only plainnet's own classifiers can be scored on several labels a row.",
    )
    return data


def _classifies(model: Any) -> bool:
    return not model._model.target.is_regression if isinstance(model, Ours) else hasattr(model, "classes_")


def _entrant(model: Any, X: Any, y: Any) -> Entrant:
    if isinstance(model, Ours):
        return OwnModel(model._model, model._forward, getattr(model, "n_jobs", None))
    return _ForeignModel(model, X, y)


@dataclass(frozen=True)
class _ForeignModel:
    """Another library's, as an `Entrant`, with the rows as the user passed them."""

    model: Any
    X: Any
    y: Any

    def target_for(self, data: Dataset) -> Target:
        if not data.classification:
            return fit_target(data)
        classes = np.asarray(self.model.classes_)
        target = class_target(classes.tolist(), classes.dtype.str, data.target_names)
        if not target.is_binary:
            return target
        data = spelt_as(classes, data)
        return with_usual_positive(target, np.bincount(target.truth(data.y), data.weights, 2))

    def enter(self, target: Target, data: Dataset) -> Entry:
        features = Given(self.X, self.y, data).features_of(self.model)
        return Entry(answers_of(self.model, features, target, data))


def _fit_foreign_fold(model: Any, given: Given, target: Target, fold: Fold) -> Entry:
    data = given.data
    training = data.take(fold.training)
    fitted = fit_afresh(model, given.take(fold.training, data.keys), training.y, training.weights)
    return Entry(
        answers_of(fitted, given.take(fold.validation, data.keys), target, data.take(fold.validation))
    )


def _evaluation(trial: Trial, model: Any, call: str) -> Evaluation:
    """`model` is the one that the trial is about, and `call` a line of Python that would repeat it."""
    run = model._run(call) if isinstance(model, Estimator) else Run({}, call)
    return trial.evaluation(page_for(trial, run))
