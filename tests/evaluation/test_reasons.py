"""Importance, effects, baselines and class scores, against known truths and scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn import inspection, linear_model, metrics

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor
from plainnet.datasets.arguments import read_dataset
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation import baselines
from plainnet.evaluation.effects import column_effect, strongest_words, word_effects
from plainnet.evaluation.importance import permutation_importance
from plainnet.evaluation.scored import class_scores, score_rows
from plainnet.support.errors import InputError


def scored(model, X, y):
    return score_rows(model.model_, model._read_like(model.model_.schema, X, np.asarray(y)), fused_forward())


def test_importance_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = X[:, 0] + 3 * X[:, 2] + rng.normal(size=2000)
    model = MLPRegressor(epochs=5, members=1, hidden_layer_sizes=(16,), random_state=0).fit(X, y)
    found = permutation_importance(scored(model, X, y))
    expected = inspection.permutation_importance(
        model, X, y, scoring="neg_root_mean_squared_error", random_state=0
    ).importances_mean
    assert found.names == ["x2", "x0", "x1"]
    np.testing.assert_allclose(found.rises.mean(axis=1), expected[[2, 0, 1]], atol=0.08)
    assert np.ptp(found.rises[0]) > 0


def test_a_one_hot_category_is_shuffled_and_varied_as_one_column():
    rng = np.random.default_rng(0)
    levels = rng.choice(["a", "b", "c"], 600, p=[0.2, 0.3, 0.5])
    X = pl.DataFrame({"noise": rng.normal(size=600), "kind": levels})
    y = X["kind"].replace_strict({"a": 1.0, "b": 5.0, "c": -2.0}).to_numpy()
    rows = scored(LinearRegression().fit(X, y), X, y)
    found = permutation_importance(rows)
    assert found.names == ["kind", "noise"]
    np.testing.assert_allclose(found.rises.mean(axis=1), [2**0.5 * y.std(), 0], atol=0.15)
    effect = column_effect(rows, "kind")
    assert effect.values == ["c", "b", "a"]
    np.testing.assert_allclose(effect.means[:, 0], [-2, 5, 1], atol=1e-9)


def test_an_effect_is_scikit_learns_partial_dependence():
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X[:, 0] * X[:, 1] + X[:, 1] ** 2
    model = MLPRegressor(epochs=5, members=1, random_state=0).fit(X, y)
    effect = column_effect(scored(model, X, y), "x1")
    expected = inspection.partial_dependence(model, X, [1], custom_values={1: effect.values})["average"]
    np.testing.assert_allclose(effect.means.T, expected, atol=1e-5)


@pytest.mark.parametrize("model", [LogisticRegression(), MLPClassifier(epochs=8, random_state=0)], ids=repr)
def test_the_strongest_words_are_the_ones_that_decide(model):
    rng = np.random.default_rng(0)
    y, filler = rng.integers(3, size=300), ["the", "my", "was", "so", "and", "then"]
    X = pl.DataFrame(
        {
            "kind": rng.choice(["p", "q"], 300),
            "other": [" ".join(rng.choice(filler, 9)) for _ in y],
            "said": [" ".join([*rng.choice(filler, 9), ["refund", "tuyệt", "locked"][k]]) for k in y],
        }
    )
    words, effects = word_effects(scored(model.fit(X, y), X, y), "said")
    for word, column in zip(["refund", "tuyệt", "locked"], effects.T, strict=True):
        top = [found for found, _ in strongest_words(words, column, 4)]
        assert [word in found for found in top] == [True] + [False] * (len(top) - 1)


def test_class_scores_are_those_of_scikit_learn_even_with_a_new_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = np.array(["a", "b", "c"])[(X + rng.normal(size=X.shape)).argmax(axis=1)]
    model = LogisticRegression().fit(X, y)
    y[:5] = "d"
    rows = scored(model, X, y)
    found = class_scores(rows)
    expected = metrics.precision_recall_fscore_support(y, model.predict(X), zero_division=np.nan)
    assert rows.outputs == ["a", "b", "c", "d"]
    np.testing.assert_allclose([found.precision, found.recall, found.f1, found.rows], expected)
    with pytest.raises(InputError, match="None of the labels"):
        model.report(X, np.zeros(300, int))


def test_baselines_learn_from_the_training_rows_or_else_cross_validate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 40))
    y = X[:, 0] + rng.normal(size=300)
    model = MLPRegressor(epochs=1, members=1, random_state=0).fit(X[:200], y[:200])
    rows, training = scored(model, X[200:], y[200:]), read_dataset(X[:200], y[:200], False)

    ridge = linear_model.Ridge(LinearRegression(alpha="auto").fit(X[:200], y[:200]).alpha_).fit(
        X[:200], y[:200]
    )
    assert baselines.linear_model(rows, training).scores["r2"] == pytest.approx(ridge.score(X[200:], y[200:]))
    guessed = baselines.constant_model(rows, training).scores["mae"]
    assert guessed == pytest.approx(np.abs(y[200:] - y[:200].mean()).mean())
    # Scored on its own training rows, a ridge with this many columns would beat the noise.
    assert baselines.linear_model(rows, None).scores["rmse"] > 1.0
