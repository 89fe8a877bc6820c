"""A weight means the same in every step, copies stay together, and a few odd values set no scale."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.model_selection import KFold, PredefinedSplit

from plainnet import BlendRegressor, LinearRegression, MLPClassifier, MLPRegressor, compare, load
from plainnet.datasets import resampling
from plainnet.datasets.arguments import read_dataset
from plainnet.datasets.resampling import cross_validation_folds, member_folds, splitter_folds
from plainnet.datasets.units import Units
from plainnet.encoders import blur
from plainnet.encoders.numbers import NumberEncoder
from plainnet.model.intervals import fit_intervals

# Several of these targets are made from one column.
pytestmark = pytest.mark.filterwarnings(
    "error::plainnet.support.errors.PlainnetWarning", "ignore:.*(all but equals the target|hardly varies)"
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def quick(kind=MLPRegressor, **parameters):
    return kind(effort="quick", random_state=0, **parameters)


def originals(kind, rng):
    return {
        "numbers": rng.normal(size=(100, 3)),
        "one number": rng.normal(size=(100, 1)),
        "categories": pd.DataFrame(rng.choice(list("abcdefgh"), (100, 7))).add_prefix("c"),
        "texts": np.array([f"note {number} says that all is well here today" for number in range(100)]),
        "images": rng.integers(0, 256, (100, 4, 4), np.uint8),
        "sparse": csr_array(rng.random((100, 30)) * (rng.random((100, 30)) < 0.3)),
    }[kind]


@pytest.mark.parametrize("kind", ["numbers", "one number", "categories", "texts", "images", "sparse"])
def test_no_split_parts_the_copies_of_a_row(kind, rng):
    X, y, source = originals(kind, rng), rng.integers(2, size=100), rng.permutation(300) % 100
    data = read_dataset(X.iloc[source] if kind == "categories" else X[source], y[source], True)
    folds = [
        *member_folds(data, 4, 0.2, 0).of(data),
        *cross_validation_folds(data, 3, 0).of(data),
        *splitter_folds(data, 3, None).of(data),
        *splitter_folds(data, KFold(3, shuffle=True, random_state=0), None).of(data),
    ]
    for fold in folds:
        assert 45 <= len(fold.validation) == 300 - len(fold.training)
        assert not set(source[fold.training]) & set(source[fold.validation])
    assert [part.rows for part in resampling.testing_fold(data, 0.2, 0).divide(data)] == [240, 60]


def test_rows_that_agree_by_chance_are_no_copies(rng):
    few = pd.DataFrame({"a": rng.integers(6, size=3000), "b": rng.choice(list("uvwxyz"), 3000)})
    codes = rng.integers(200, size=3000)
    names = pd.DataFrame({"code": [f"c{code}" for code in codes], "name": [f"n{code}" for code in codes]})
    for X, y in ((few, few.a.to_numpy() % 2), (few, rng.integers(2, size=3000)), (names, codes % 2)):
        assert Units.of(read_dataset(X, y, True)).by == "row"


def test_one_very_common_row_is_shared_among_the_folds(rng):
    X = np.vstack([rng.normal(size=(300, 3)), np.zeros((300, 3))])
    data = read_dataset(X, X[:, 0], False)
    folds = member_folds(data, 5, 0.2, 0).of(data)
    assert [len(fold.validation) for fold in folds] == [120] * 5


def test_copies_of_coin_flips_give_no_skill_and_no_confidence(rng):
    X, y = np.tile(rng.normal(size=(200, 8)), (8, 1)), np.tile(rng.integers(2, size=200), 8)
    assert compare(X, y, models="mlp", folds=2)["accuracy"][0] < 0.62
    chances = MLPClassifier(random_state=0).fit(X, y).predict_proba(rng.normal(size=(500, 8)))
    assert -np.log(chances).mean() < 0.75  # log 2 is 0.69


def test_fixed_splits_are_kept_as_they_are(rng):
    X = np.tile(rng.normal(size=(50, 3)), (2, 1))
    data = read_dataset(X, X[:, 0], False)
    (fold,) = splitter_folds(data, PredefinedSplit([-1] * 50 + [0] * 50), None).of(data)
    assert fold.validation.tolist() == list(range(50, 100))


def test_counts_as_weights_give_the_rates(rng):
    rate, shops = rng.uniform(0.05, 0.95, 200), pd.DataFrame({"shop": [f"s{k}" for k in range(200)]})
    model = MLPClassifier(random_state=0)
    model.fit(pd.concat([shops] * 2), np.repeat([1, 0], 200), np.r_[rate, 1 - rate] * 500)
    assert np.abs(model.predict_proba(shops)[:, 1] - rate).mean() < 0.04


def test_soft_labels_as_weights_give_the_chances(rng):
    chance = 1 / (1 + np.exp(-2 * (X := rng.normal(size=(800, 3)))[:, 0]))
    model = MLPClassifier(random_state=0).fit(np.r_[X, X], np.repeat([1, 0], 800), np.r_[chance, 1 - chance])
    assert np.abs(model.predict_proba(X)[:, 1] - chance).mean() < 0.03


@pytest.mark.parametrize("recipe", ["auto", "textbook"])
def test_rows_of_no_weight_change_nothing(recipe, rng):
    X, y = rng.normal(size=(400, 3)), rng.normal(size=400)
    X[300:], y[300:] = 1e6 * X[300:], 1e9
    with_them = quick(recipe=recipe).fit(X, y, np.arange(400) < 300).predict(X[:300])
    np.testing.assert_allclose(
        with_them, quick(recipe=recipe).fit(X[:300], y[:300]).predict(X[:300]), atol=1e-5
    )


@pytest.mark.parametrize("encoding", ["zscore", "piecewise"])
def test_scales_and_bins_are_those_of_repeated_rows(encoding, rng, monkeypatch):
    monkeypatch.setattr(blur, "FEWEST_ROWS_TO_NAME", 0)  # a value of one row is rounded, whatever its weight
    X = np.where(rng.random((2000, 2)) < 0.1, np.nan, rng.normal(size=(2000, 2)))
    y, counts = np.nan_to_num(X[:, 0]), np.where(X[:, 0] > 0, 5, 1)
    weighted, repeated = (
        quick(epochs=1, numeric_encoding=encoding).fit(*given).model_
        for given in ((X, y, counts), (X.repeat(counts, 0), y.repeat(counts)))
    )
    ours, theirs = (each.leader.plan.of_type(NumberEncoder)[0].scaler for each in (weighted, repeated))
    for name in ("fill", "center", "factor"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=0.005)
    for own, other in zip(ours.knots, theirs.knots, strict=True):
        np.testing.assert_allclose(np.quantile(own, [0.2, 0.8]), np.quantile(other, [0.2, 0.8]), atol=0.03)
    assert (weighted.target.center, weighted.target.scale) == pytest.approx(
        (np.mean(y.repeat(counts)), np.std(y.repeat(counts)))
    )


def test_a_linear_model_fills_a_gap_as_repeated_rows_would(rng):
    X = np.where(rng.random((200, 2)) < 0.2, np.nan, rng.normal(size=(200, 2)))
    y, counts = rng.normal(size=200), np.where(X[:, 0] > 0, 5, 1)
    np.testing.assert_allclose(
        LinearRegression().fit(X, y, counts).coef_,
        LinearRegression().fit(X.repeat(counts, 0), y.repeat(counts)).coef_,
    )


def test_intervals_cover_the_weighted_rows(rng):
    errors = rng.normal(size=4000) * np.tile([1, 10], 2000)
    intervals = fit_intervals(
        np.zeros((4000, 1)) + rng.random((4000, 1)) / 1e6, errors, np.tile([1e3, 1], 2000)
    )
    np.testing.assert_allclose(intervals.around(np.full((1, 1), 5e-7), 0.9), [[-1.645, 1.645]], rtol=0.2)


def odd_column(kind, rng):
    """Its values, and what the target follows."""
    signal = rng.uniform(1, 10, 3000)
    if kind == "orders of magnitude":
        return 10 ** (3 * signal - 15), signal
    if kind == "code for missing":
        return np.where(missing := rng.random(3000) < 0.4, -999999999, signal), np.where(missing, 5, signal)
    signal = np.where(rng.random(3000) < 0.15, signal, 0)
    return np.r_[1e12, signal[1:]], signal


@pytest.mark.parametrize("kind", ["orders of magnitude", "code for missing", "outlier among zeros"])
def test_odd_values_do_not_hide_the_rest_of_a_column(kind, rng, tmp_path):
    values, y = odd_column(kind, rng)
    X = pd.DataFrame({"odd": values, "other": rng.normal(size=3000)})
    model = MLPRegressor(random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.97
    model.to_onnx(tmp_path / "graph")  # which checks it against `predict`
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))
    with warnings.catch_warnings(action="ignore"):
        assert np.isfinite(model.predict([{"odd": 1e300, "other": 0}, {"odd": None, "other": 0}])).all()


def wide_target(rng):
    X = rng.normal(size=(4000, 4))
    return X, np.exp(8 + 1.5 * X[:, 0] + X[:, 1] + 0.1 * rng.normal(size=4000))


def test_a_target_over_orders_of_magnitude_is_right_at_every_size(rng, tmp_path):
    X, y = wide_target(rng)
    model = MLPRegressor(random_state=0).fit(X[:3000], y[:3000])
    errors, small = np.abs(model.predict(X[3000:]) / y[3000:] - 1), y[3000:] < np.median(y)
    assert np.median(errors[small]) < 0.1 and np.median(errors[~small]) < 0.1  # the noise gives 0.07
    low, high = model.predict_interval(X[3000:], 0.9).T
    assert np.mean((low <= y[3000:]) & (y[3000:] <= high)) == pytest.approx(0.9, abs=0.04)
    model.to_onnx(tmp_path / "graph")
    module = model.to_torch()
    np.testing.assert_allclose(module(**module.encode(X)).detach(), model.predict(X), rtol=1e-4)
    np.testing.assert_allclose(model.explain(X[:5]).sum_horizontal(), model.predict(X[:5]), rtol=1e-4)


@pytest.mark.parametrize("kind", [MLPRegressor, BlendRegressor])
def test_quantiles_over_orders_of_magnitude_are_right_at_every_size(kind, rng, tmp_path):
    X, y = wide_target(rng)
    kind(effort="quick", quantiles=[0.1, 0.9], n_jobs=1, random_state=0).fit(X[:2000], y[:2000]).save(
        tmp_path / "m"
    )
    model, X, y = load(tmp_path / "m"), X[2000:], y[2000:]
    (low, high), small = model.predict_quantiles(X).T, y < np.quantile(y, 0.25)
    for rows in (small, ~small):
        # The band is for 80% of all rows. Rows that are chosen by their y are covered less often.
        assert np.mean((low <= y)[rows] & (y <= high)[rows]) > 0.7
        assert 1 < np.median((high / low)[rows]) < 2.2  # the noise gives 1.29, and a quick fit up to 1.85
        assert np.median(np.abs(model.predict(X) / y - 1)[rows]) < 0.15
    model.to_onnx(tmp_path / "graph", interval=0.9)  # which checks it against `predict`


def test_no_log_scale_is_used_beside_a_validation_target_of_zero(rng):
    X, y = wide_target(rng)
    assert np.isfinite(quick(epochs=1).fit(X, y, X_val=X[:30], y_val=0 * y[:30]).predict(X)).all()


@pytest.mark.parametrize("model", [quick(epochs=1), LinearRegression()])
@pytest.mark.parametrize(("count", "value"), [(1, 1e12), (100, -750)])
def test_outliers_in_the_target_are_named(model, count, value, rng):
    X, y = rng.normal(size=(500, 2)), rng.uniform(1, 10, 500)
    y[:count] = value
    with pytest.warns(UserWarning, match=f"has {count} outlier"):
        model.fit(X, y)


def test_an_outlier_is_named_if_the_user_asks_for_z_scores(rng):
    X = rng.random((300, 3))
    X[0, 1] = 1e9
    with pytest.warns(UserWarning, match="scale of 'x1'"):
        quick(epochs=1, recipe="textbook").fit(X, X[:, 0])


@pytest.mark.parametrize("outliers", [[1e9], [-500.0] * 5, [1e30, 1e4, 1e6]])
def test_outliers_do_not_hide_the_rest_of_a_sparse_column(outliers, rng, tmp_path):
    X = rng.random((1500, 6)) * (rng.random((1500, 6)) < 0.5)
    y = X[:, 1].copy()
    X[: len(outliers), 1] = outliers
    MLPRegressor(effort="quick", n_jobs=1, random_state=0).fit(csr_array(X[:1000]), y[:1000]).save(
        tmp_path / "m"
    )
    model = load(tmp_path / "m")
    assert model.score(csr_array(X[1000:]), y[1000:]) > 0.8
    model.to_onnx(tmp_path / "graph")


@pytest.mark.parametrize(
    "names",
    [[0, 1, 2], [2, 0, 1], [0.5, "b", 7], [("a", 1), ("a", 2), ("b", 1)], pd.date_range("2020", periods=3)],
)
def test_columns_are_matched_by_names_of_any_type(names, rng):
    X = pd.DataFrame(rng.normal(size=(60, 3)), columns=pd.Index(names))
    y = X.to_numpy() @ [1.0, 2.0, 3.0]
    model = LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.coef_, [1, 2, 3])
    np.testing.assert_allclose(model.predict(X), y)
    if X.columns.dtype.kind == "i":
        with pytest.raises(ValueError, match="numbered in another order"):
            model.predict(X.iloc[:, ::-1])
    else:
        np.testing.assert_allclose(model.predict(X.iloc[:, ::-1]), y)
