"""`compare`: every model that suits the data, on the same rows, in one ranked table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike, fspath
from typing import Any, cast

import numpy as np

from plainnet.api.foreign import Given
from plainnet.comparison.models import Contest, named_models, run_model, suitable_models
from plainnet.comparison.ranking import Outcome, rank, ranking_metric
from plainnet.comparison.result import Comparison
from plainnet.datasets.arguments import require_same_order
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import Fold
from plainnet.datasets.labels import spelt_as
from plainnet.datasets.missing_codes import require_no_missing_codes
from plainnet.datasets.resampling import check_given_split, cross_validation_folds, testing_fold
from plainnet.model.target import Target, class_target, with_threshold
from plainnet.rivals.base import read_one_target
from plainnet.rivals.catalogue import DEFAULT_TRANSFORMER, RIVALS
from plainnet.support.devices import choose_device
from plainnet.support.errors import notice, require, warn
from plainnet.support.seeds import checked_seed
from plainnet.support.wording import counted, listed
from plainnet.training.advice import advise_on, tell_of_positive_class
from plainnet.training.targets import NO_OPTIONS, TargetOptions, fit_target

_FEW_HELD_OUT = 200


def compare(
    X: Any,
    y: Any,
    *,
    models: str | Sequence[str] | Mapping[str, Any] | None = None,
    metric: Any = None,
    pos_label: Any = None,
    groups: Any = None,
    time_by: str | None = None,
    sample_weight: Any = None,
    folds: int | None = None,
    test_fraction: float | None = None,
    X_test: Any = None,
    y_test: Any = None,
    task: str = "auto",
    column_types: Mapping[Any, str] | None = None,
    time_limit: float = 600,
    transformer: str | PathLike[str] | None = None,
    device: str = "auto",
    random_state: int = 0,
) -> Comparison:
    """Train several models on the same rows, and rank them on rows that none has seen.

    Parameters
    ----------
    X : whatever `MLPClassifier.fit` takes
    y : one target, or the name of a column of X
    models : sequence of str, one string with commas, or dict of name to estimator
        A dict's values are your own estimators, unfitted, which get X as you gave it, or the names of ours.
        By default "baseline", "linear", "additive", "mlp", "blend" and each rival that suits the data.
        The rivals are "lightgbm",
        "catboost", "tabnet", "tabtransformer", "cnn", "lstm", "rnn" and "transformer".
    metric : str, function or scorer
        The score to rank by, such as "mae", "auc" or "f1". By default RMSE or log loss. Your own is a
        function of `(y_true, y_pred)`, a scikit-learn scorer, or a scorer's name.
    pos_label : one of two classes
        The class that precision, recall and F1 are about. Unless the labels settle it, the rarer.
    groups : (rows,), or the name of a column of X
        No group is split between training and scoring.
    time_by : str
        A column of X. Every model is scored on rows later than those that it trained on.
    sample_weight : (rows,), or the name of a column of X
        For training and for the scores. Rows of `X_test` have weights only if they have that column.
    folds : int
        Cross-validate, so that every row is predicted once.
    test_fraction : float
        The share of rows held out; 0.2 by default.
    X_test, y_test
        Score on these, and train on all of X.
    task : {"auto", "classification", "regression"}
    column_types : dict
        As for the estimators.
    time_limit : float
        Seconds that each rival's process may take: over all folds, or for each if joblib spreads them.
    transformer : str or path
        The pretrained model for "transformer", by hub name or folder. Naming one adds that rival.
    device : {"auto", "cpu", "cuda", "mps"}
        For the MLP and the neural rivals.
    random_state : int
        Seeds the split and the models.

    Returns
    -------
    Evaluation
        It also has `ranking`, a Polars frame, to which indexing and methods such as `select` apply. That has
        a row per model, best first: `name`, the metrics with the ranking one first, `seconds` to fit,
        `predict_seconds`, the `difference` from the best with its 95% interval (`difference_low`,
        `difference_high`), a `verdict` ("best", "tied" or "worse"), an `error` if it could not run,
        and the number of `rows` scored.
    """
    entrants = None if models is None else named_models(models)
    require(
        isinstance(time_limit, Real) and time_limit > 0,
        f"The time limit must be above 0, not {time_limit!r}.",
    )
    if device != "auto":
        choose_device(device)
    contest = set_up(
        X,
        y,
        folds=folds,
        test_fraction=test_fraction,
        X_test=X_test,
        y_test=y_test,
        task=task,
        column_types=column_types,
        seed=random_state,
        pos_label=pos_label,
        groups=groups,
        time_by=time_by,
        sample_weight=sample_weight,
    )
    target, held_out = cast(Target, contest.given_target), contest.held_out
    ranked_by = ranking_metric(target, metric, held_out)
    contest = replace(contest, device=device, transformer=fspath(transformer or DEFAULT_TRANSFORMER))
    entrants = entrants or named_models(suitable_models(contest.data.table.schema))
    if transformer is not None:
        entrants.setdefault("transformer", "transformer")

    outcomes: dict[str, Outcome | str] = {}
    for position, (name, model) in enumerate(entrants.items(), 1):
        limit = f", for at most {time_limit:g} s" if isinstance(model, str) and model in RIVALS else ""
        notice(f"Training {name} ({position} of {len(entrants)}{limit})...")
        outcomes[name] = run_model(model, contest, time_limit)
    rows = contest.given[0].data.rows
    return rank(target, held_out, outcomes, ranked_by, contest.clusters, contest.fold_numbers, rows)


def set_up(
    X: Any,
    y: Any,
    folds: int | None = None,
    test_fraction: float | None = None,
    X_test: Any = None,
    y_test: Any = None,
    task: str = "auto",
    column_types: Mapping[Any, str] | None = None,
    seed: int = 0,
    pos_label: Any = None,
    **arguments: Any,
) -> Contest:
    """Type the columns and split the rows, once for all models. `arguments` are for `read_dataset`."""
    y_test = y if isinstance(y, str) and y_test is None and X_test is not None else y_test
    require((X_test is None) == (y_test is None), "Give both X_test and y_test, or neither.")
    require(
        sum(choice is not None for choice in (folds, test_fraction, X_test)) <= 1,
        "Give only one of a number of folds, a test fraction and test data.",
    )
    seed = checked_seed(seed)
    require_same_order(X, y=y)
    require_same_order(X_test, y_test=y_test)
    data = read_one_target(X, y, task, column_types, **arguments)
    require_no_missing_codes(data)
    target = fit_target(data, options=TargetOptions(pos_label=pos_label))
    kind = "classification" if data.classification else "regression"
    advise_on(data, NO_OPTIONS)
    tell_of_positive_class(target)

    given, data = [Given(X, y, data)], _numbered(data, target)
    groups = data.groups
    if X_test is None:
        splits = _own_splits(data, folds, test_fraction, seed)
    else:
        weight = arguments.get("sample_weight")
        weight = weight if isinstance(weight, str) and weight in getattr(X_test, "columns", ()) else None
        test = read_one_target(X_test, y_test, kind, None, data.table.schema, sample_weight=weight)
        test = spelt_as(target.classes, test) if target.one_class_a_row else test
        require_no_missing_codes(data, test)
        given.append(Given(X_test, y_test, test))
        splits = [Fold(np.arange(data.rows), data.rows + np.arange(test.rows))]
        data = _with_test_rows(data, _numbered(test, target), target)
        groups = data.groups if test.keys else None

    scored = sum(len(fold.validation) for fold in splits)
    notice(f"Comparing on {counted(scored, 'held-out row')} of {len(data.y):,} ({kind}).")
    if scored < _FEW_HELD_OUT and folds is None and X_test is None:
        notice("So few rows can tell few models apart. With folds, every row is scored.")
    ranked = class_target(range(data.y.max() + 1)) if data.classification else target
    if ranked.is_binary:
        ranked = with_threshold(ranked, None, target.positive_class)
    return Contest(data, splits, ranked, int(seed), "auto", DEFAULT_TRANSFORMER, groups, given, target)


def _numbered(rows: Dataset, target: Target) -> Dataset:
    """With the targets as numbers, or as class numbers."""
    return replace(rows, y=target.truth(rows.y).ravel())


def _own_splits(data: Dataset, folds: int | None, test_fraction: float | None, seed: int) -> list[Fold]:
    """Cross-validation's folds if their number is given, and otherwise one that holds out the test rows."""
    if folds is not None:
        return cross_validation_folds(data, folds, seed).of(data)
    fraction = 0.2 if test_fraction is None else test_fraction
    require(isinstance(fraction, Real) and 0 < fraction < 1, "The test fraction must be above 0 and below 1.")
    return testing_fold(data, fraction, seed).of(data)


def _with_test_rows(data: Dataset, test: Dataset, target: Target) -> Dataset:
    """The training rows and then the user's test rows, with a word on any that cannot be scored fairly."""
    if data.classification and (new := int((test.y >= len(target.labels)).sum())):
        require(new < test.rows, f"No test row has one of the training classes, {listed(target.labels)}.")
        warn(f"Every model is wrong on {counted(new, 'test row')} of a class not seen in training.")
    check_given_split(data, test)
    if data.keys and not test.keys:  # only the training rows' keys are ever read
        test = replace(test, keys=data.keys.take(np.zeros(test.rows, int)))
    return data.joined(test)
