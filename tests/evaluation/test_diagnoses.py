"""Each warning is raised by a real run that has the fault, and by none that lacks it."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation.baselines import constant_model, linear_model
from plainnet.evaluation.diagnoses import diagnose
from plainnet.evaluation.scored import score_rows

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(1200, 6)), RNG.normal(size=1200)
CURVED = X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * NOISE


def findings(model, y, X=X, training=800):
    model.fit(X[:training], y[:training])
    scored = score_rows(
        model.model_, model._read_like(model.model_.schema, X[800:], y[800:]), fused_forward()
    )
    seen = model._read_like(model.model_.schema, X[:training], y[:training])
    linear = linear_model(scored, seen).scores if hasattr(model, "settings_") else None
    return {each.name: each.finding for each in diagnose(scored, constant_model(scored, seen).scores, linear)}


def textbook(**settings):
    return MLPRegressor(recipe="textbook", random_state=0, **settings)


def test_sound_models_get_no_warning():
    assert findings(MLPRegressor(members=1, random_state=0), CURVED) == {}
    assert findings(MLPClassifier(members=1, random_state=0), CURVED > 0) == {}
    assert findings(MLPClassifier(random_state=0), CURVED > 0) == {}
    assert findings(LinearRegression(), CURVED) == {}


@pytest.mark.parametrize("held_out", [0, 0.3])
def test_overfitting(held_out):
    found = findings(
        textbook(epochs=200, learning_rate=0.01, validation_fraction=held_out), NOISE, training=100
    )
    assert ("validation loss rose" if held_out else "in training") in found["Overfitting"]
    assert "No better than a constant guess" in found


def test_overfitting_by_a_linear_model():
    wide = np.random.default_rng(1).normal(size=(1200, 80))
    assert (
        "100.0% in training"
        in findings(LogisticRegression(C=100), NOISE > 0, wide, training=60)["Overfitting"]
    )


def test_divergence():
    # Just past the rate at which descent on a quadratic is stable: it falls at first, then grows.
    rate = 1.03 / np.linalg.eigvalsh(np.corrcoef(X[:800].T))[-1]
    model = textbook(hidden_layer_sizes=(), optimizer="sgd", momentum=0, batch_size=800, learning_rate=rate)
    assert "rose from" in findings(model, CURVED)["Divergence"]


def test_a_leak():
    leaky = np.column_stack([X, np.exp(CURVED)])
    assert "'x6'" in findings(LinearRegression(), CURVED, leaky)["A likely leak"]


def test_imbalance_and_a_new_class():
    y = np.where(CURVED > 2.2, "fraud", "fine")
    y[-1] = "novel"
    found = findings(LogisticRegression(), y)
    assert f"'fraud' makes up {np.mean(y[800:] == 'fraud'):.1%}" in found["Imbalance"]
    assert "'novel'" in found["Classes that the model never saw"]


def test_class_weights_are_not_taken_for_a_useless_model():
    model = MLPClassifier(members=1, class_weight={True: 60}, random_state=0)
    y = X[:, 0] + NOISE > 2
    found = findings(model, y)
    assert log_loss(y[800:], model.predict_proba(X[800:])) > log_loss(y[800:], np.full(400, y[:800].mean()))
    assert found.keys() - {"Overfitting"} == {"Imbalance", "Too confident"}


def test_dead_units():
    assert "hidden layer 2" in findings(textbook(learning_rate=0.5, epochs=10), CURVED)["Dead units"]


def test_vanishing_gradients():
    deep = textbook(hidden_layer_sizes=(8,) * 8, activation="sigmoid", optimizer="sgd", epochs=3)
    assert "Vanishing gradients" in findings(deep, CURVED)


def test_a_linear_model_that_does_as_well():
    assert "A linear model does as well" in findings(textbook(epochs=2), X[:, 0] + X[:, 1] + NOISE)


def test_a_portfolio_that_memorised_groups_is_caught():
    patient = np.r_[np.repeat(np.arange(100), 8), 800:1200]
    visits = X[patient] + 0.01 * np.random.default_rng(1).normal(size=X.shape)
    assert "held out" in findings(MLPRegressor(random_state=0), NOISE[patient], visits)["Overfitting"]
