"""What every rival promises, whatever is inside it."""

import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch
from scipy.sparse import random_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from plainnet import rivals
from plainnet.support.errors import InputError

TREES = ["LightGBM", "CatBoost"]
NETWORKS = ["TabNet", "TabTransformer", "CNN", "LSTM", "RNN"]


def new(name, **parameters):
    if name == "LightGBM" and sys.platform == "darwin":
        pytest.skip("LightGBM and PyTorch cannot share a process on macOS")
    return getattr(rivals, name)(**({} if name in TREES else {"epochs": 1}) | parameters)


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr("plainnet.rivals.catboost._ROUNDS", 40)


def messy(count, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "size": pl.Series(np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count))),
            "colour": [[None, "red", "grün"][code] for code in rng.integers(3, size=count)],
            "day": [f"2024-{month:02}-15" for month in rng.integers(1, 13, count)],
            "note": [None, "", *(" ".join(rng.choice(["so", "good", "bad"], 3)) for _ in range(count - 2))],
        }
    )


@pytest.mark.parametrize("name", TREES + NETWORKS)
def test_raw_rows_in_and_the_users_labels_out(name):
    X, y = messy(60), np.array(["thé", "café"] * 29 + ["thé", "seen once"])
    model = new(name, column_types={"note": "text"}).fit(X, y)
    chances = model.predict_proba(X)
    assert model.classes_.tolist() == ["café", "seen once", "thé"]
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert (model.predict(X) == model.classes_[chances.argmax(axis=1)]).all()
    np.testing.assert_allclose(model.predict_proba(X.to_dicts()[3]), chances[3:4], atol=1e-5)
    np.testing.assert_array_equal(model.predict_proba(X[X.columns[::-1]].to_pandas()), chances)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), chances)
    np.testing.assert_allclose(clone(model).fit(X, y).predict_proba(X), chances, atol=1e-6)
    assert np.isfinite(model.predict_proba({"size": 1e30, "colour": "new", "day": None, "note": "新"})).all()
    assert model.predict_proba(X[:0]).shape == (0, 3)


@pytest.mark.parametrize("name", TREES + NETWORKS)
def test_regression_on_ten_rows_answers_in_the_targets_units(name):
    X, y = messy(10), 1e9 + np.linspace(0, 1, 10)
    model = new(name, column_types={"note": "text", "colour": "category"}).fit(X, y)
    assert np.abs(model.predict(X) - y).max() < 3
    with pytest.raises(InputError, match="regressor"):
        model.predict_proba(X)


@pytest.mark.parametrize("name", TREES)
def test_trees_split_on_sets_of_levels_and_on_timestamps(name):
    rng = np.random.default_rng(0)
    level, moment = rng.integers(30, size=1500), rng.random(1500)
    X = pl.DataFrame({"level": [f"L{code}" for code in level], "moment": 1.7e9 + moment})
    y = (level % 2 == 0) & (moment > 0.3)
    model = new(name).fit(X[:1200], y[:1200])
    assert (model.predict(X[1200:]) == y[1200:]).mean() > 0.97
    if name == "CatBoost":
        assert model.booster_.get_cat_feature_indices() == [0]
    else:
        assert '"decision_type": "=="' in str(model.booster_.dump_model(1)).replace("'", '"')


@pytest.mark.parametrize("name", TREES)
def test_trees_read_text_beside_categories(name):
    X = messy(400)
    y = X["note"].fill_null("").str.contains("good").to_numpy()
    model = new(name, column_types={"note": "text"}).fit(X[:300], y[:300])
    assert (model.predict(X[300:]) == y[300:]).mean() > 0.95


@pytest.mark.parametrize("name", [*TREES, "TabNet"])
def test_a_sparse_matrix(name):
    X = random_array((400, 5), density=0.5, format="csr", rng=0)
    y = X.toarray()[:, 2] > 0.2
    model = new(name, **({} if name in TREES else {"epochs": 8})).fit(X[:300], y[:300])
    assert (model.predict(X[300:]) == y[300:]).mean() > 0.85


def test_training_stops_early_and_keeps_its_best_epoch():
    X, X_val = messy(100).drop("note"), messy(100, seed=1).drop("note")
    y, y_val = np.random.default_rng(0).integers(2, size=(2, 100))
    model = new("TabTransformer", epochs=50, patience=2).fit(X, y, X_val=X_val, y_val=y_val)
    losses = model.history_["val_loss"]
    assert len(losses) == np.argmin(losses) + 3 < 50
    assert log_loss(y_val, model.predict_proba(X_val)) == pytest.approx(min(losses), abs=1e-5)


def test_fit_leaves_pytorchs_own_random_numbers_alone():
    before = torch.get_rng_state()
    new("TabNet").fit(messy(20), [0, 1] * 10)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("name", "parameters", "y", "message"),
    [
        ("TabNet", {"epochs": 0}, [0, 1] * 10, "epochs must be"),
        ("TabNet", {"learning_rate": -1}, [0, 1] * 10, "learning_rate must be"),
        ("TabNet", {"learning_rate": 1e30}, np.arange(20.0), "lower learning_rate"),
        ("TabNet", {"device": "cuda:99"}, [0, 1] * 10, "no device"),
        ("TabNet", {"task": "ranking"}, [0, 1] * 10, "task must be"),
        ("CatBoost", {}, ["a"] * 20, "only one class"),
        ("CatBoost", {}, np.zeros((20, 2)), "one target"),
        ("CatBoost", {}, [0, 1], "inconsistent numbers"),
        ("LSTM", {}, [0, 1] * 10, "reads text, and the data has none"),
    ],
)
def test_bad_input_is_named_and_leaves_no_model(name, parameters, y, message):
    model, X = new(name, **parameters), messy(20).drop("note")
    with pytest.raises(InputError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_lightgbm_and_compare_load_no_pytorch():
    code = "import sys, plainnet.rivals; plainnet.compare, plainnet.rivals.LightGBM; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "lightgbm" in loaded and "torch" not in loaded
