import numpy as np
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

from plainnet.datasets.arguments import read_dataset
from plainnet.evaluation.metrics import score
from plainnet.evaluation.scored import constant_guess
from plainnet.model.objectives import SquaredError
from plainnet.model.target import MultilabelTarget, RegressionTarget, class_target
from plainnet.training.targets import fit_target

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("classes", [["no", "yes"], ["a", "b", "c", "d"]])
def test_class_scores_match_scikit_learn(classes):
    truth, probabilities = RANDOM.choice(classes, 200), RANDOM.dirichlet(np.ones(len(classes)), 200)
    chosen = np.array(classes)[probabilities.argmax(axis=1)]
    binary, target = len(classes) == 2, class_target(classes, truth.dtype.str)
    scores = score(target, target.truth(truth), probabilities)
    assert dict(list(scores.items())[:4]) == pytest.approx(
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
    scores = score(MultilabelTarget((0, 1, 2)), truth, probabilities)
    assert scores["accuracy"] == metrics.accuracy_score(truth, probabilities > 0.5)
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(truth, probabilities))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(truth.ravel(), probabilities.ravel()))


def constant_scores(seen, truth, classification):
    data = read_dataset(np.zeros((len(seen), 1)), seen, classification)
    target = fit_target(data)
    return score(target, target.truth(truth), constant_guess(target, data))


def test_regression_scores_match_scikit_learn():
    truth, predicted = RANDOM.normal(size=(2, 50, 3))
    oracles = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
        "bias": lambda truth, predicted: np.mean(predicted - truth),
    }
    found = score(RegressionTarget(SquaredError(3), is_vector=False), truth, predicted)
    assert found == pytest.approx({name: oracle(truth, predicted) for name, oracle in oracles.items()})


def test_the_constant_guess_is_scikit_learns_dummy():
    seen, truth = RANDOM.normal(size=(2, 50, 2))
    guess = DummyRegressor().fit(seen, seen).predict(truth)
    assert constant_scores(seen, truth, False)["r2"] == pytest.approx(metrics.r2_score(truth, guess))
    seen, truth = RANDOM.choice(["a", "b", "c"], (2, 50))
    guess = DummyClassifier().fit(seen, seen).predict_proba(truth)
    assert constant_scores(seen, truth, True)["log_loss"] == pytest.approx(metrics.log_loss(truth, guess))


def test_undefined_scores_are_none():
    assert score(RegressionTarget(), np.array([[1.0]]), np.array([[3.0]])) == {
        "rmse": 2,
        "mae": 2,
        "r2": None,
        "bias": 2,
    }
    assert score(class_target((0, 1)), np.array([1, 1]), np.array([[0.8, 0.2], [0.1, 0.9]]))["auc"] is None
