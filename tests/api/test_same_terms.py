"""Models are judged by their own decisions, on one target, however its labels are written."""

import warnings
from functools import partial

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from sklearn import linear_model, metrics
from sklearn.model_selection import FixedThresholdClassifier, KFold, TimeSeriesSplit

from plainnet import (
    LinearRegression,
    LogisticRegression,
    MLPRegressor,
    compare,
    cross_validate,
    evaluate,
    load,
)
from plainnet.support.errors import InputError, PlainnetWarning

RNG = np.random.default_rng(0)
X = pl.DataFrame({"debt": RNG.normal(size=300), "age": RNG.normal(size=300)})
RISK = X["debt"].to_numpy() * 1.5 - 1 + RNG.logistic(size=300)
LATE, STATUS = RISK > 0, np.where(RISK > 0, "late", "paid")
TEAM = np.array(["billing", "ship", "tech"])[np.digitize(RISK, [-1.5, 0])]


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("plainnet.evaluation.user_metrics._RESAMPLES", 10)


def cost(late, declined):
    return np.mean(5 * (late & ~declined) + (~late & declined))


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(threshold=0.1),
        LogisticRegression(threshold="recall=0.95"),
        FixedThresholdClassifier(linear_model.LogisticRegression(), threshold=0.1),
    ],
    ids=repr,
)
def test_compare_goes_by_an_estimators_own_threshold(model):
    compared = compare(X, LATE, models={"mine": model}, metric=cost, folds=3)
    said = compared.predictions["prediction"].to_numpy()
    assert compared["recall"].item() == pytest.approx(metrics.recall_score(LATE, said))
    assert compared["recall"].item() > 0.9
    assert compared["cost"].item() == pytest.approx(cost(LATE, said))
    assert compared["cost"].item() == pytest.approx(
        cross_validate(model, X, LATE, folds=3, metrics=cost).metrics()["cost"]
    )


def test_models_of_different_targets_are_not_paired_in_silence(plainnet):  # noqa: F811
    rows = X.with_columns(late=LATE, paid=~LATE)
    rows.write_csv("rows.csv")
    models = {name: LogisticRegression().fit(X, rows[name]) for name in ("late", "paid")}
    for name, model in models.items():
        model.save(name)
    gate = "evaluate", "late", "rows.csv", "--against", "paid", "--fail-if-worse"
    refused = plainnet(*gate)
    assert refused.code == 2
    assert "late predicts 'late', and paid predicts 'paid'" in " ".join(refused.err.split())
    assert "trained to predict 'paid'" in plainnet(*gate, "--target", "late").err
    with pytest.warns(PlainnetWarning, match="'paid' was trained to predict 'paid', and is scored on 'late'"):
        evaluate(models, rows, "late")
    with warnings.catch_warnings(action="error"):
        evaluate(models["late"], rows.rename({"late": "Late"}), "Late")
        evaluate(models["late"], X, LATE)


def test_a_classifier_and_a_regressor_are_refused_before_their_columns_are_read():
    rows = X.with_columns(late=LATE)
    models = {
        "classes": LogisticRegression().fit(rows, "late"),
        "amounts": LinearRegression().fit(rows, "age"),
    }
    with pytest.raises(InputError, match="do not predict the same thing"):
        evaluate(models, rows, "late")


@pytest.mark.parametrize("written", [("false", "true"), ("FALSE", "TRUE"), ("no", "yes"), ("0", "1")])
def test_a_model_of_a_files_labels_is_scored_on_booleans_and_paired_with_one_of_booleans(written):
    of_text = LogisticRegression(threshold=0.3).fit(X, np.array(written)[LATE.astype(int)])
    of_booleans = LogisticRegression(threshold=0.3).fit(X, LATE)
    assert of_text.score(X, LATE) == pytest.approx(of_booleans.score(X, LATE))
    foreign = FixedThresholdClassifier(linear_model.LogisticRegression(), threshold=0.3).fit(X, LATE)
    for first, second in [(of_text, of_booleans), (of_booleans, of_text), (foreign, of_text)]:
        result = evaluate({"first": first, "second": second}, X, LATE, metrics=cost)
        for name, model in [("first", first), ("second", second)]:
            said = model.predict(X) == model.classes_[1]
            assert result.metrics(name)["cost"] == pytest.approx(cost(LATE, said))
            assert result.metrics(name)["recall"] == pytest.approx(metrics.recall_score(LATE, said))
        assert result.predictions["prediction"].dtype == pl.Boolean


def test_labels_are_matched_in_python_as_on_the_command_line(plainnet):  # noqa: F811
    X.with_columns(team=TEAM).write_csv("train.csv")
    plainnet("fit", "train.csv", "--target", "team", "--model", "linear", "--out", "m")
    model, labels = load("m"), np.array(["other"] * 5 + ["NA"] * 3 + [team.title() for team in TEAM[8:]])
    rows = X.with_columns(team=labels)
    rows.write_csv("later.csv")
    accuracy = (model.predict(X)[8:] == TEAM[8:]).sum() / 297
    told = "no class 'other', so it is scored as wrong on 5 rows"
    printed = plainnet("evaluate", "m", "later.csv", "--json")
    assert told in printed.err
    assert printed.json["metrics"]["accuracy"] == pytest.approx(accuracy)
    for scored in (
        lambda: evaluate(model, rows, "team", by="age").metrics()["accuracy"],
        lambda: model.score(rows, "team"),
        lambda: model.score(X, labels.tolist()),
    ):
        with pytest.warns(PlainnetWarning, match="Skipped 3 rows"), pytest.warns(PlainnetWarning, match=told):
            assert scored() == pytest.approx(accuracy)
    with pytest.warns(PlainnetWarning, match="Skipped 3 rows"), pytest.warns(PlainnetWarning, match=told):
        model.report(rows, "team")
    compared = compare(X, TEAM, X_test=X, y_test=np.char.upper(TEAM), models={"mine": LogisticRegression()})
    assert compared["accuracy"].item() == pytest.approx(LogisticRegression().fit(X, TEAM).score(X, TEAM))


def test_a_second_models_classes_may_sort_in_another_order():
    shouted = np.where(LATE, "late", "PAID")
    models = {"first": LogisticRegression().fit(X, STATUS), "second": LogisticRegression().fit(X, shouted)}
    result = evaluate(models, X, STATUS, metrics=[metrics.roc_auc_score, metrics.f1_score])
    assert result.differences["value"].abs().max() < 1e-4


@pytest.mark.parametrize("positive", ["late", "paid"])
def test_scikit_learns_metrics_get_the_positive_class_unless_they_have_one(positive):
    model = LogisticRegression(pos_label=positive).fit(X, STATUS)
    mine = {
        "function": metrics.f1_score,
        "scorer": metrics.make_scorer(metrics.f1_score),
        "ranks": metrics.average_precision_score,
        "fixed": partial(metrics.recall_score, pos_label="paid"),
        "macro": partial(metrics.f1_score, average="macro"),
    }
    scores, said = evaluate(model, X, STATUS, metrics=mine).metrics(), model.predict(X)
    assert [scores["function"], scores["scorer"]] == pytest.approx([scores["f1"]] * 2)
    assert scores["ranks"] == pytest.approx(scores["average_precision"], abs=1e-3)
    assert scores["fixed"] == pytest.approx(metrics.recall_score(STATUS, said, pos_label="paid"))
    assert scores["macro"] == pytest.approx(metrics.f1_score(STATUS, said, average="macro"))


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (metrics.confusion_matrix, "'confusion_matrix' .* one number, and it returned 4 values"),
        (metrics.classification_report, "'classification_report' .* one number, and it returned a str"),
        ({"mine": lambda truth, said: None}, "'mine' .* one number"),
        ({"mine": lambda truth, said: truth.missing}, "'mine' .* AttributeError"),
        ("unheard_of", "^(?!.*coverage).*not 'unheard_of'"),
    ],
)
def test_a_metric_that_fails_is_named(metric, message):
    with pytest.raises(InputError, match=message):
        cross_validate(LogisticRegression(), X, STATUS, metrics=metric)


def test_under_time_by_no_splitter_may_train_on_later_rows():
    rows, model = X.with_row_index("day"), MLPRegressor(time_by="day", effort="quick", epochs=1, n_jobs=1)
    for frame, splitter in [(rows, KFold(3)), (rows.reverse(), TimeSeriesSplit(2))]:
        with pytest.raises(InputError, match="must not train on rows later"):
            cross_validate(model, frame, "age", folds=splitter)
    assert cross_validate(model, rows, "age", folds=TimeSeriesSplit(2)).predictions["row"].min() == 100
