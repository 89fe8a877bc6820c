"""A verdict on fitted models needs a gap that is both sure and wider than that between seeds."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyClassifier

from plainnet import evaluate

OPPOSITE = {"worse": "better", "tied": "tied"}


class OneColumn(RegressorMixin, BaseEstimator):
    """It predicts what a column of X says."""

    def __init__(self, column):
        self.column = column

    def fit(self, X, y):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.column]


def judged(new_errors, old_errors):
    """The rows of `differences` by metric. The verdict must turn round when the models change places."""
    y = np.linspace(0, 100, len(new_errors))
    X = np.column_stack([y + new_errors, y + old_errors])
    new, old = OneColumn(0).fit(X, y), OneColumn(1).fit(X, y)
    forward, backward = (
        evaluate(models, X, y).differences.rows_by_key("metric", named=True, unique=True)
        for models in ({"new": new, "old": old}, {"old": old, "new": new})
    )
    assert backward["rmse"]["verdict"] == OPPOSITE[forward["rmse"]["verdict"]]
    return forward


@pytest.fixture
def errors():
    return np.random.default_rng(0).normal(size=2000)


@pytest.mark.parametrize(("factor", "verdict"), [(1.015, "tied"), (1.025, "worse")])
def test_a_sure_gap_counts_only_beyond_the_margin(errors, factor, verdict):
    rmse = judged(factor * errors, errors)["rmse"]
    assert (rmse["low"] > 0, rmse["verdict"]) == (True, verdict)


def test_a_wide_gap_that_rests_on_a_few_rows_is_tied(errors):
    rmse = judged(np.append(errors, [40, 0]), np.append(errors, [0, 30]))["rmse"]
    assert (rmse["value"] > 0.1, rmse["verdict"]) == (True, "tied")


def test_a_few_large_errors_do_not_hide_that_most_rows_are_worse(errors):
    rmse = judged(np.append(1.2 * errors, [40, 0]), np.append(errors, [0, 40]))["rmse"]
    assert (rmse["low"] < 0, rmse["verdict"]) == (True, "worse")


def test_the_mae_alone_does_not_fail_a_model_of_the_mean(errors):
    skewed = np.exp(errors)
    X = np.tile([skewed.mean(), np.median(skewed)], (len(skewed), 1))
    models = {"mean": OneColumn(0).fit(X, skewed), "median": OneColumn(1).fit(X, skewed)}
    verdicts = dict(evaluate(models, X, skewed).differences.select("metric", "verdict").rows())
    assert (verdicts["rmse"], verdicts["mae"]) == ("better", "worse")


def test_a_classifier_may_have_a_users_metric_called_rmse():
    def rmse(truth, said):
        return np.sqrt(np.mean(truth != said))

    X, y = np.zeros((100, 1)), np.arange(100) < 10
    models = {
        str(said): DummyClassifier(strategy="constant", constant=[said]).fit(X, y) for said in (True, False)
    }
    assert evaluate(models, X, y, metrics=rmse).differences.filter(metric="rmse")["verdict"].item() == "worse"
