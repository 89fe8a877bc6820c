"""Learning a chunk at a time."""

import pickle

import numpy as np
import pytest
import torch
from scale_data import assert_same_weights, shop_table
from sklearn import linear_model
from sklearn.metrics import log_loss

from plainnet import LinearRegression, MLPClassifier, MLPRegressor, SoftmaxRegression, load

TABLE = shop_table(3000)
X, GRADES = TABLE.drop("sales", "grade"), ["high", "low", "mid"]


@pytest.mark.parametrize("engine", ["fused", "torch"])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_calls_on_the_same_rows_are_epochs(engine, optimizer):
    settings = {"recipe": "textbook", "optimizer": optimizer, "dropout": 0.1, "validation_fraction": 0}
    settings |= {"engine": engine, "device": "cpu", "random_state": 0}
    model = MLPRegressor(**settings)
    for _ in range(3):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[:300], TABLE["sales"][:300])))
    whole = MLPRegressor(**settings, epochs=3).fit(X[:300], TABLE["sales"][:300])
    assert_same_weights(model, whole)
    assert model.history_ == whole.history_


def test_adams_state_carries_over_chunks_as_in_pytorch():
    rng = np.random.default_rng(0)
    chunks, y = rng.normal(size=(6, 20, 3)), rng.normal(size=(6, 20))
    settings = {"recipe": "textbook", "batch_size": 20, "random_state": 0}
    start = MLPRegressor((5,), "tanh", **settings, learning_rate=1e-30).partial_fit(chunks[0], y[0])
    model, module = MLPRegressor((5,), "tanh", **settings, learning_rate=0.05), start.to_torch()
    optimizer = torch.optim.Adam(module.parameters(), lr=0.05)
    for rows, targets in zip(chunks, y, strict=True):
        model.partial_fit(rows, targets)
        optimizer.zero_grad()
        (module(**module.encode(rows)) - torch.tensor(targets)).square().mean().backward()
        optimizer.step()
    expected = module(**module.encode(chunks[0])).detach()
    np.testing.assert_allclose(model.predict(chunks[0]), expected, atol=1e-5)


@pytest.mark.parametrize("kind", [MLPClassifier, SoftmaxRegression])
def test_chunks_may_lack_classes(kind):
    model, first = kind(), TABLE[:400].filter(grade="low")
    if kind is MLPClassifier:
        model.set_params(random_state=0)
    model.partial_fit(first.drop("sales", "grade"), first["grade"], classes=GRADES)
    for chunk in [*TABLE.iter_slices(500)] * 10:
        model.partial_fit(chunk.drop("sales", "grade"), chunk["grade"])
    assert model.classes_.tolist() == GRADES
    at_once = kind(**model.get_params()).fit(X, TABLE["grade"])
    unseen = shop_table(3000, seed=1)
    losses = [log_loss(unseen["grade"], each.predict_proba(unseen)) for each in (model, at_once)]
    assert losses[0] < 1.15 * losses[1]


@pytest.mark.parametrize("kind", [MLPClassifier, SoftmaxRegression])
def test_an_undeclared_class_is_refused_and_the_model_is_kept(kind):
    model = kind().partial_fit(X[:60], ["a", "b", "c"] * 20)
    before = model.predict_proba(X[:5])
    with pytest.raises(ValueError, match="classes"):
        model.partial_fit(X[:2], ["a", "z"])
    np.testing.assert_array_equal(model.predict_proba(X[:5]), before)


def test_a_saved_model_goes_on_learning_and_fit_starts_afresh(tmp_path):
    y = TABLE["sales"].to_numpy()
    fitted = MLPRegressor(epochs=10, random_state=0).fit(X, y)
    fitted.save(tmp_path / "m.plainnet")
    model = load(tmp_path / "m.plainnet").partial_fit(X[:50], y[:50])
    assert model.score(X, y) > fitted.score(X, y) - 0.02
    for _ in range(3):
        model.partial_fit(X, y + 1)
    assert np.mean(model.predict(X) - y) == pytest.approx(1, abs=0.15)
    assert_same_weights(model.fit(X, y), fitted)


@pytest.mark.parametrize("alpha", [0.0, 3.0])
def test_least_squares_in_chunks_is_exact(alpha):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal([100, 0, -5, 1], [1, 0.01, 100, 1], (500, 4)), rng.uniform(0, 2, 500)
    y = rows @ rng.normal(size=(4, 2)) + rng.normal(size=(500, 2))
    model = LinearRegression(alpha=alpha)
    for chunk in np.split(np.arange(500), [1, 3, 200, 201]):
        model.partial_fit(rows[chunk], y[chunk], sample_weight=weights[chunk])
    oracle = linear_model.Ridge(alpha, solver="svd").fit(rows, y, weights)
    np.testing.assert_allclose(model.coef_, oracle.coef_, rtol=1e-9)
    np.testing.assert_allclose(model.intercept_, oracle.intercept_, rtol=1e-9)


def test_least_squares_adds_to_a_fit_but_not_to_a_file(tmp_path):
    model = LinearRegression(standard_errors="classical").fit(X[:1000], TABLE["sales"][:1000])
    model.save(tmp_path / "m.plainnet")
    model.partial_fit(X[1000:], TABLE["sales"][1000:])
    assert str(model.summary()) == str(
        LinearRegression(standard_errors="classical").fit(X, TABLE["sales"]).summary()
    )
    with pytest.raises(ValueError, match="pickle the estimator"):
        load(tmp_path / "m.plainnet").partial_fit(X, TABLE["sales"])
