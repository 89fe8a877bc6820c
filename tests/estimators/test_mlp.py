import io
import pickle

import numpy as np
import polars as pl
import pytest
import torch
from scale_data import assert_same_weights
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler

from plainnet import MLPClassifier, MLPRegressor, load
from plainnet.support.errors import InputError
from plainnet.training.networks.feeds import shuffled


def table(rows, seed=0):
    """Each kind of column matters to the target."""
    rng = np.random.default_rng(seed)
    x, shop, day = rng.normal(size=rows), rng.integers(0, 5, rows), rng.integers(0, 700, rows)
    flag, gap = rng.random(rows) < 0.5, rng.random(rows) < 0.2
    frame = pl.DataFrame(
        {
            "x": x,
            "shop": np.array(list("abcde"))[shop],
            "when": np.datetime64("2024-01-01") + day,
            "flag": flag,
            "gappy": np.where(gap, np.nan, rng.normal(size=rows)),
        }
    )
    return frame, np.sin(2 * x) + (shop % 2) * flag + (day % 7 >= 5) + gap + rng.normal(0, 0.05, rows)


def test_the_defaults_learn_from_every_kind_of_column():
    (X, y), (X_new, y_new) = table(1500), table(500, seed=1)
    assert MLPRegressor(random_state=0).fit(X, y).score(X_new, y_new) > 0.97
    labels = np.array(["low", "middle", "high"])
    classifier = MLPClassifier(random_state=0).fit(X, labels[np.digitize(y, [0.3, 1.3])])
    assert classifier.score(X_new, labels[np.digitize(y_new, [0.3, 1.3])]) > 0.88


def test_several_targets_on_very_different_scales():
    X, y = table(800)
    Y = np.column_stack([1e6 * y, 1e-3 * X["x"].to_numpy()])
    assert (
        r2_score(Y, MLPRegressor(random_state=0).fit(X, Y).predict(X), multioutput="raw_values") > 0.9
    ).all()


def test_the_textbook_recipe_is_the_usual_loop_in_pytorch():
    rng = np.random.default_rng(0)
    X, y = rng.normal(3, 5, (70, 4)), rng.normal(2, 1, 70)
    unmoved = MLPRegressor(recipe="textbook", epochs=1, learning_rate=1e-30, random_state=0).fit(X, y)
    model = MLPRegressor(recipe="textbook", epochs=5, random_state=0).fit(X, y)

    layers = [torch.nn.Linear(*weights.shape) for weights in unmoved.coefs_]
    for layer, weights, bias in zip(layers, unmoved.coefs_, unmoved.intercepts_, strict=True):
        assert 0.8 < np.abs(weights).max() * len(weights) ** 0.5 <= 1  # PyTorch's default bounds
        layer.weight.data, layer.bias.data = torch.tensor(weights.T.copy()), torch.tensor(bias)
    network = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimizer = torch.optim.Adam(network.parameters(), lr=0.001)
    inputs, targets = torch.tensor(StandardScaler().fit_transform(X)).float(), torch.tensor(y).float()
    member_seed = int(np.random.SeedSequence(np.random.RandomState(0).randint(2**31)).generate_state(1)[0])
    for epoch in range(5):
        errors = []
        for batch in torch.tensor(shuffled(np.arange(70), member_seed, epoch)).split(32):
            optimizer.zero_grad()
            errors.append(network(inputs[batch])[:, 0] - targets[batch])
            errors[-1].square().mean().backward()
            optimizer.step()
        assert model.history_["train_loss"][epoch] == pytest.approx(
            torch.cat(errors).square().mean().item(), 1e-5
        )
        assert model.history_["train_mae"][epoch] == pytest.approx(
            torch.cat(errors).abs().mean().item(), 1e-5
        )
    np.testing.assert_allclose(model.predict(X), network(inputs)[:, 0].detach(), atol=1e-5)


def test_one_seed_gives_one_model_whatever_the_threads():
    X, y = table(600)
    first, again, threaded, other = (
        MLPRegressor(epochs=3, random_state=seed, n_jobs=jobs).fit(X, y)
        for seed, jobs in [(0, 1), (0, 1), (0, 3), (1, 1)]
    )
    assert_same_weights(again, first)
    assert_same_weights(threaded, first)
    assert (other.predict(X) != first.predict(X)).all()


@pytest.mark.parametrize("recipe", ["auto", "textbook"])
def test_saved_and_pickled_models_predict_identically(recipe, tmp_path):
    X, y = table(200)
    types = {"flag": "category", 0: "number"}
    model = MLPClassifier((9, 5), recipe=recipe, epochs=2, dropout=[0.1, 0], column_types=types).fit(X, y > 1)
    expected = model.predict_proba(X)
    model.save(tmp_path / "m.plainnet")
    for copy in (load(tmp_path / "m.plainnet"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X), expected)
        assert copy.predict(X).dtype == bool
        assert (copy.get_params(), copy.history_, copy.settings_) == (
            model.get_params(),
            model.history_,
            model.settings_,
        )


def test_columns_are_matched_by_name_and_a_missing_one_is_named():
    X, y = table(100)
    model = MLPRegressor(epochs=2).fit(X, y)
    np.testing.assert_array_equal(model.predict(X.select(*reversed(X.columns), extra=1)), model.predict(X))
    np.testing.assert_allclose(model.predict(X.row(3, named=True)), model.predict(X)[3:4], rtol=1e-12)
    with pytest.raises(InputError, match="'shop'"):
        model.predict(X.drop("shop"))


@pytest.mark.parametrize(
    "settings",
    [
        {"recipe": "textbook", "optimizer": "sgd", "learning_rate": 5.0},
        {"recipe": "textbook", "optimizer": "sgd", "learning_rate": 1e30, "epochs": 1, "batch_size": 1000},
        {"optimizer": "sgd", "learning_rate": 100.0},
        {"learning_rate": 1e4},
    ],
)
def test_a_diverging_run_says_so(settings):
    with pytest.raises(InputError, match=r"diverged.*lower learning rate"):
        MLPRegressor(random_state=0, **settings).fit(*table(300))


def test_early_stopping_keeps_the_best_epoch():
    rng = np.random.default_rng(0)
    X, X_val = rng.normal(size=(2, 80, 10))
    y, y_val = X[:, 0] + rng.normal(size=80), X_val[:, 0] + rng.normal(size=80)
    model = MLPRegressor(recipe="textbook", epochs=500, patience=5, random_state=0).fit(
        X, y, X_val=X_val, y_val=y_val
    )
    losses = model.history_["val_loss"]
    assert len(losses) == np.argmin(losses) + 1 + 5 < 500
    assert np.mean((model.predict(X_val) - y_val) ** 2) == pytest.approx(min(losses), rel=1e-5)
    assert {len(values) for values in model.history_.values()} == {len(losses)}


def test_without_patience_the_textbook_keeps_the_last_epoch_and_reports_in_the_users_units():
    (X, y), (X_val, y_val) = table(100), table(50, seed=1)
    for recipe, epochs in (("textbook", 7), ("auto", 1)):
        model = MLPRegressor(recipe=recipe, epochs=epochs, members=1).fit(
            X, 50 * y, X_val=X_val, y_val=50 * y_val
        )
        assert len(model.history_["val_mae"]) == epochs
        assert np.abs(model.predict(X_val) - 50 * y_val).mean() == pytest.approx(
            model.history_["val_mae"][-1], 1e-5
        )


def test_weights_decide_between_conflicting_rows():
    X, y = np.tile(np.linspace(0, 1, 150), 2)[:, None], np.repeat([0.0, 1.0], 150)
    model = MLPRegressor(random_state=0).fit(X, y, sample_weight=np.repeat([10, 90], 150))
    assert model.predict(X).mean() == pytest.approx(0.9, abs=0.03)


def test_a_single_networks_layers_reproduce_its_predictions():
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = MLPRegressor((7,), "tanh", recipe="textbook", epochs=2).fit(X, X[:, 0])
    hidden = np.tanh(StandardScaler().fit_transform(X) @ model.coefs_[0] + model.intercepts_[0])
    np.testing.assert_allclose(
        (hidden @ model.coefs_[1] + model.intercepts_[1])[:, 0], model.predict(X), atol=1e-6
    )
    assert not hasattr(MLPRegressor(members=2, epochs=1).fit(X, X[:, 0]), "coefs_")


def test_dead_units_are_counted():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = MLPRegressor((40, 40), recipe="textbook", learning_rate=0.3, epochs=30, random_state=0).fit(
        X, X[:, 0]
    )
    first = np.maximum(StandardScaler().fit_transform(X) @ model.coefs_[0] + model.intercepts_[0], 0)
    silent = (first @ model.coefs_[1] + model.intercepts_[1] <= 0).all(axis=0).mean()
    assert model.history_["dead_units_2"][-1] == pytest.approx(silent, abs=0.051)
    assert silent > 0.5


def test_a_search_and_a_splitter_work_on_raw_frames():
    X, y = table(200)
    search = GridSearchCV(MLPRegressor(cv=KFold(2), random_state=0), {"epochs": [1, 30]}, cv=2).fit(X, y)
    assert search.best_params_ == {"epochs": 30}
    assert search.best_estimator_.settings_["members"] == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"activation": "gelu"}, "activation must be one of"),
        ({"dropout": 1}, "dropout must be at least 0 and less than 1"),
        ({"hidden_layer_sizes": (4, 4), "dropout": (0.1, 0.1, 0.1)}, "3 rates for 2 hidden layers"),
        ({"hidden_layer_sizes": (0,)}, "hidden_layer_sizes must be a whole number"),
        ({"hidden_layer_sizes": (10**6, 10**6)}, "the limit is"),
        ({"learning_rate": "fast"}, "learning_rate must be a positive number"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
    ],
)
def test_a_bad_parameter_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        MLPRegressor(**settings).fit(*table(30))


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(capsys, monkeypatch):
    MLPRegressor(epochs=3, effort="quick", members=2, verbose=True).fit(*table(50))
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines() if "loss" in line] == [
        "1/3",
        "2/3",
        "3/3",
    ]
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    MLPRegressor(epochs=3, effort="quick", verbose=True).fit(*table(50))
    assert "Training" in terminal.getvalue()
    assert "epoch 3/3" in terminal.getvalue()
