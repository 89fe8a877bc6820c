from itertools import combinations
from math import comb

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.special import expit

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor, SoftmaxRegression
from plainnet.encoders.statistics import StatisticsEncoder
from plainnet.evaluation.explanations import _walks
from plainnet.support.errors import InputError

QUICK = {"hidden_layer_sizes": (16,), "epochs": 3, "members": 2, "random_state": 0}
COLOUR_EFFECTS = {"red": 2.0, "green": 0.0, "blue": -1.0}


def mixed_frame(rows=400):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "slope": rng.normal(size=rows),
            "bowl": rng.uniform(-2, 2, rows),
            "noise": pl.Series(np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))),
            "colour": rng.choice(list(COLOUR_EFFECTS), rows),
            "day": np.datetime64("2020-01-01") + rng.integers(0, 900, rows).astype("timedelta64[D]"),
            "note": [" ".join(rng.choice(["good", "bad", "tea", "cup", "of"], 9)) for _ in range(rows)],
        }
    )


def true_effects(X):
    colour = X["colour"].replace_strict(COLOUR_EFFECTS).to_numpy()
    return {"slope": 3 * X["slope"].to_numpy(), "bowl": X["bowl"].to_numpy() ** 2, "colour": colour}


def test_a_network_recovers_known_effects():
    X = mixed_frame(3000).drop("note")
    effects = true_effects(X)
    model = MLPRegressor(hidden_layer_sizes=(32,), dropout=0, epochs=20, members=1, random_state=0)
    parts = model.fit(X, sum(effects.values())).explain(X[:300])
    assert parts.columns == [*X.columns, "baseline"]
    for name in X.columns:
        expected = effects.get(name, np.zeros(300))[:300]
        assert np.std(parts[name].to_numpy() - expected) < 0.15, name  # equal, but for a constant


def test_a_linear_model_recovers_known_effects_exactly():
    X = mixed_frame().drop("note", "bowl")
    effects = true_effects(mixed_frame())
    y = 5 + effects["slope"] + effects["colour"]
    parts = LinearRegression().fit(X, y).explain(X)
    for name in X.columns:
        expected = effects.get(name, np.zeros(len(X)))
        np.testing.assert_allclose(parts[name], expected - expected.mean(), atol=1e-9)
    np.testing.assert_allclose(parts["baseline"], y.mean())


@pytest.mark.parametrize(
    "model",
    [LinearRegression(alpha=1), MLPRegressor(**QUICK), MLPRegressor(recipe="textbook", epochs=2)],
    ids=["linear", "auto", "textbook"],
)
@pytest.mark.parametrize("targets", [1, 2])
def test_contributions_add_up_to_the_prediction(model, targets):
    X = mixed_frame()
    y = np.column_stack(list(true_effects(X).values()))[:, :targets]
    new = X[:40].with_columns(colour=pl.Series(["mauve", None, "red", "blue"] * 10))
    parts = model.fit(X, y).explain(new).to_numpy().reshape(40, targets, -1)
    np.testing.assert_allclose(parts.sum(axis=2), model.predict(new), atol=1e-5)
    np.testing.assert_allclose(model.explain(new[7:8]).to_numpy().ravel(), parts[7].ravel(), atol=1e-5)
    assert model.explain(new[:0]).shape == (0, 7 * targets)


@pytest.mark.parametrize("model", [LogisticRegression(), MLPClassifier(**QUICK)], ids=["linear", "mlp"])
def test_classifiers_explain_a_log_odds(model):
    X = mixed_frame()
    amount = sum(true_effects(X).values())

    totals = model.fit(X, amount > 1).explain(X[:30]).sum_horizontal().to_numpy()
    np.testing.assert_allclose(expit(totals), model.predict_proba(X[:30])[:, 1], atol=1e-5)

    totals = model.fit(X, np.digitize(amount, [-1, 1, 3])).explain(X[:30]).sum_horizontal()
    chances = np.sort(model.predict_proba(X[:30]), axis=1)
    np.testing.assert_allclose(totals, np.log(chances[:, -1] / chances[:, -2]), atol=1e-4)

    parts = model.fit(X, np.column_stack([amount > 0, amount > 2]).astype(int)).explain(X[:30])
    totals = parts.to_numpy().reshape(30, 2, -1).sum(axis=2)
    np.testing.assert_allclose(expit(totals), model.predict_proba(X[:30]), atol=1e-5)
    assert parts.columns[6:8] == ["baseline (0)", "slope (1)"]


def test_softmax_contributions_are_differences_of_coefficients():
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = SoftmaxRegression().fit(X, X.argmax(axis=1))
    second, best = np.argsort(model.predict_proba(X), axis=1)[:, -2:].T
    expected = (model.coef_[best] - model.coef_[second]) * (X - X.mean(axis=0))
    np.testing.assert_allclose(model.explain(X).drop("baseline").to_numpy(), expected, atol=1e-12)


def test_few_columns_get_shapleys_own_formula():
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = MLPRegressor(recipe="textbook", epochs=5, random_state=0).fit(X, X.prod(axis=1))

    def worth(columns):
        return model.predict(np.where(np.isin(range(4), columns), X[:5], X.mean(axis=0)))

    for column in range(4):
        others = [other for other in range(4) if other != column]
        subsets = [subset for size in range(4) for subset in combinations(others, size)]
        expected = sum((worth([*s, column]) - worth(s)) / (4 * comb(3, len(s))) for s in subsets)
        np.testing.assert_allclose(model.explain(X[:5])[f"x{column}"], expected, atol=1e-5)


@pytest.mark.parametrize("count", [7, 30, 200])
def test_sampled_orders_are_exact_for_pairs(count):
    subsets, weights = _walks(count)
    pairs = np.triu(np.random.default_rng(0).normal(size=(count, count)))
    worths = 4 + np.einsum("si,ij,sj->s", subsets, pairs, subsets)
    np.testing.assert_allclose(weights @ worths, [*(pairs + pairs.T).sum(axis=0) / 2, 4], atol=1e-9)


@pytest.mark.parametrize("model", [LinearRegression(alpha=1), MLPRegressor(**QUICK)], ids=["linear", "mlp"])
def test_images_and_sparse_matrices(model):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (100, 4, 5, 3), dtype=np.uint8)
    sparse = csr_array(rng.normal(size=(100, 12)) * (rng.random((100, 12)) < 0.3))
    for X, last in ((images, "pixel_3_4"), (sparse, "x11")):
        parts = model.fit(X, rng.normal(size=100)).explain(X[:9])
        assert parts.columns[-2:] == [last, "baseline"]
        np.testing.assert_allclose(parts.sum_horizontal(), model.predict(X[:9]), atol=1e-5)


def test_a_category_is_credited_with_its_statistics():
    rng = np.random.default_rng(0)
    shops, items = rng.integers(40, size=(2, 2000))
    X = pl.DataFrame({"shop": [f"s{k}" for k in shops], "item": [f"i{k}" for k in items]})
    model = MLPRegressor(**QUICK, quantiles=[0.1, 0.9]).fit(X, items % 5 + rng.normal(size=2000))
    assert model.model_.leader.plan.of_type(StatisticsEncoder)
    parts = model.explain(X[:200])
    alone = model.predict(X[:200].with_columns(shop=pl.lit("new")))
    without = model.predict(X[:200].with_columns(item=pl.lit("new")))
    expected = (alone - parts["baseline"].to_numpy() + model.predict(X[:200]) - without) / 2
    np.testing.assert_allclose(parts["item"], expected, atol=1e-5)


def test_a_column_named_baseline_keeps_its_name():
    X = pl.DataFrame({"baseline": [1.0, 2.0, 6.0]})
    parts = LinearRegression().fit(X, [2, 4, 12]).explain(X[:1])
    assert parts.row(0, named=True) == pytest.approx({"baseline": -4, "baseline_2": 6})


def test_too_many_columns_are_refused():
    X = csr_array(np.eye(4, 5001))
    with pytest.raises(InputError, match="up to 5,000 columns"):
        MLPRegressor(**QUICK).fit(X, [1, 2, 3, 4]).explain(X)
