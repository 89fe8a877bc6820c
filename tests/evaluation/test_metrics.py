import numpy as np
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

from plainnet.evaluation.metrics import baseline_score, score

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("classes", [["no", "yes"], ["a", "b", "c", "d"]])
def test_class_scores_match_scikit_learn(classes):
    truth, probabilities = RANDOM.choice(classes, 200), RANDOM.dirichlet(np.ones(len(classes)), 200)
    chosen = np.array(classes)[probabilities.argmax(axis=1)]
    binary = len(classes) == 2
    assert score("binary" if binary else "multiclass", truth, probabilities, classes) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, chosen),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, chosen),
            "log_loss": metrics.log_loss(truth, probabilities),
            "auc": metrics.roc_auc_score(
                truth, probabilities[:, 1] if binary else probabilities, multi_class="ovr"
            ),
        }
    )


def test_multilabel_scores_match_scikit_learn():
    truth, probabilities = RANDOM.integers(0, 2, (100, 3)), RANDOM.random((100, 3))
    scores = score("multilabel", truth, probabilities)
    assert scores["accuracy"] == metrics.accuracy_score(truth, probabilities > 0.5)
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(truth, probabilities))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(truth.ravel(), probabilities.ravel()))


def test_the_constant_guess_is_scikit_learns_dummy():
    seen, truth = RANDOM.normal(size=(2, 50, 2))
    guess = DummyRegressor().fit(seen, seen).predict(truth)
    assert baseline_score("regression", seen, truth)["r2"] == pytest.approx(metrics.r2_score(truth, guess))
    seen, truth = RANDOM.choice(["a", "b", "c"], (2, 50))
    guess = DummyClassifier().fit(seen, seen).predict_proba(truth)
    assert baseline_score("multiclass", seen, truth)["log_loss"] == pytest.approx(
        metrics.log_loss(truth, guess)
    )


def test_undefined_scores_are_none():
    assert score("regression", [1.0], [3.0]) == {"rmse": 2, "mae": 2, "r2": None}
    assert score("binary", [1, 1], [0.2, 0.9])["auc"] is None
