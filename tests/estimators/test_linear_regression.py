import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from nist import PROBLEMS, correct_digits, read_problem
from scipy import sparse
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from plainnet import LinearRegression, load
from plainnet.support.errors import InputError, InvariantError, PlainnetWarning
from plainnet.teaching.experiments.linear import noisy_line

SOLVERS = ["auto", "normal", "batch_gd", "minibatch_gd", "sgd"]
PUBLISHED = np.array([4.21509616, 2.77011339])
strict = pytest.mark.filterwarnings("error", "ignore:.*all but equals the target")


@pytest.fixture
def shop():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"area": rng.normal(80, 20, 200), "town": rng.choice(["Bath", "Ely", "York"], 200)})
    frame["opened"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 200), unit="D")
    price = 3 * frame["area"] + 50 * (frame["town"] == "York") + rng.normal(0, 5, 200)
    frame.loc[:9, "area"] = np.nan
    return frame, price.rename("price")


@pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")
@parametrize_with_checks([LinearRegression()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@strict
@pytest.mark.parametrize(
    ("solver", "tolerance"),
    list(zip(SOLVERS, [5e-9, 5e-9, 1e-4, 0.02 * PUBLISHED, 0.02 * PUBLISHED], strict=True)),
)
def test_the_published_line(solver, tolerance):
    X, y = noisy_line()
    for seed in range(5):
        model = LinearRegression(solver=solver, random_state=seed).fit(X, y)
        assert (np.abs([model.intercept_[0], model.coef_[0, 0]] - PUBLISHED) < tolerance).all()
    losses = model.history_["train_loss"]
    assert losses[-1] == pytest.approx(np.square(model.predict(X) - y).mean())
    assert (len(losses) > 1) == solver.endswith("gd")


@strict
@pytest.mark.parametrize("name", PROBLEMS)
def test_nists_certified_values(shared_data, name):
    certified = read_problem(shared_data / "nist", name)
    model = LinearRegression(fit_intercept=certified.intercept).fit(certified.X, certified.y)
    found = np.append([model.intercept_] * certified.intercept, model.coef_)
    summary = model.summary()
    assert correct_digits(found, certified.theta) >= (7 if name == "Filip" else 12)
    errors = summary.coefficients["std_error"].to_numpy()
    assert correct_digits(errors, certified.errors) >= (6 if name == "Filip" else 11)
    assert summary.r2 == pytest.approx(certified.r2, rel=1e-9)


def test_the_normal_equation_warns_where_it_loses_the_digits(shared_data):
    for name, message in [("Filip", "singular"), ("Longley", None), ("Wampler1", None)]:
        certified = read_problem(shared_data / "nist", name)
        model = LinearRegression(solver="normal")
        if message:
            with pytest.warns(PlainnetWarning, match=message):
                model.fit(certified.X, certified.y)
        else:
            found = np.append(model.fit(certified.X, certified.y).intercept_, model.coef_)
            assert correct_digits(found, certified.theta) > 5
    x = 1e6 + np.arange(10.0)[:, None]
    with pytest.warns(PlainnetWarning, match="ill-conditioned.*about 4 correct digits"):
        LinearRegression(solver="normal").fit(x, x[:, 0])


@strict
@pytest.mark.parametrize("solver", ["auto", "normal", "batch_gd"])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_summary_agrees_with_statsmodels(solver, intercept):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(1, 2, (40, 3)), rng.uniform(0.5, 3, 40)
    y = X @ rng.normal(0, 0.3, (3, 2)) + rng.normal(size=(40, 2))
    summary = (
        LinearRegression(solver, fit_intercept=intercept, standard_errors="classical")
        .fit(X, y, weights)
        .summary()
    )
    for k in range(2):
        oracle = sm.WLS(y[:, k], sm.add_constant(X) if intercept else X, weights).fit()
        expected = np.column_stack(
            [oracle.params, oracle.bse, oracle.tvalues, oracle.pvalues, oracle.conf_int()]
        )
        found = summary.coefficients.filter(output=f"y{k}").drop("output", "name")
        np.testing.assert_allclose(found.to_numpy(), expected, rtol=1e-4 if "gd" in solver else 1e-9)
        assert summary.r2[k] == pytest.approx(oracle.rsquared)


@strict
def test_a_raw_table_is_encoded_as_a_statistician_would(shop):
    frame, price = shop
    by_hand = pd.DataFrame(
        {
            "intercept": 1.0,
            "area": frame["area"].fillna(frame["area"].mean()),
            "opened (days)": (frame["opened"] - pd.Timestamp(0)).dt.days,
            "area (missing)": frame["area"].isna(),
            "town=Ely": frame["town"] == "Ely",
            "town=York": frame["town"] == "York",
        }
    ).astype(float)
    model, oracle = LinearRegression().fit(frame, price), sm.OLS(price, by_hand).fit()
    table = model.summary().coefficients
    assert table["name"].to_list() == list(by_hand)
    np.testing.assert_allclose(table["coefficient"], oracle.params, rtol=1e-8)
    np.testing.assert_allclose(model.predict(pl.from_pandas(frame)), oracle.fittedvalues)
    np.testing.assert_allclose(model.model_.record.linear.feature_means, by_hand.mean()[1:])
    assert "measured from 'town=Bath'" in str(model.summary())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_collinear_columns_are_named_and_share_the_effect(dtype):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(10, 1, (100, 3)), columns=["net", "tax", "age"])
    frame["gross"] = frame["net"] + frame["tax"]
    with pytest.warns(PlainnetWarning, match=r"constant: 'net', 'tax', 'gross'\. "):
        model = LinearRegression().fit(frame.astype(dtype), 3 * frame["gross"] + frame["age"])
    np.testing.assert_allclose(model.coef_, [1, 1, 1, 2], rtol=1e-5)
    assert model.summary().coefficients["std_error"].is_null().to_list() == [False, True, True, False, True]


@strict
@pytest.mark.parametrize("solver", SOLVERS)
def test_sparse_ridge_with_several_targets(solver):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.3, (100, 8)).astype(float), rng.normal(size=(100, 2))
    model = LinearRegression(solver, alpha=4.0, random_state=0).fit(sparse.csc_matrix(X), y)
    oracle = Ridge(alpha=4.0).fit(X, y)
    np.testing.assert_allclose(model.coef_, oracle.coef_, atol=1e-3 if "gd" in solver else 1e-12)
    np.testing.assert_allclose(model.predict(X), oracle.predict(X), atol=5e-3)


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_wide_sparse_input_is_never_made_dense():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((2000, 50_000), density=2e-4, rng=rng, format="csr"), rng.normal(size=2000)
    model = LinearRegression(alpha=1.0)
    assert peak_bytes(lambda: model.fit(X, y)) < 0.05 * 8 * 2000 * 50_000
    np.testing.assert_allclose(model.coef_, Ridge(tol=1e-12).fit(X, y).coef_, atol=1e-7)
    assert "300 largest of the 50,001" in str(model.summary())
    with pytest.raises(InputError, match="up to 5,000 columns"):
        LinearRegression("normal").fit(X, y)


def test_a_dense_array_is_neither_copied_nor_changed():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 50)), rng.normal(size=50_000)
    X.flags.writeable = y.flags.writeable = False
    LinearRegression().fit(X[:100], y[:100])  # loads the kernel
    assert peak_bytes(lambda: LinearRegression().fit(X, y)) < X.nbytes / 2


def test_validation_rows_are_scored_each_epoch(shop):
    frame, price = shop
    model = LinearRegression("batch_gd").fit(frame[:150], price[:150], X_val=frame[150:], y_val=price[150:])
    assert len({len(values) for values in model.history_.values()}) == 1
    assert model.history_["val_mae"][-1] == pytest.approx(np.abs(model.predict(frame) - price)[150:].mean())


def test_saves_and_loads(shop, tmp_path):
    frame, price = shop
    model = LinearRegression(alpha=0.5).fit(frame, price)
    model.save(tmp_path / "shop.plainnet")
    loaded = load(tmp_path / "shop.plainnet")
    assert loaded.get_params() == model.get_params()
    assert str(loaded.summary()) == str(model.summary())
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))
    with pytest.raises(InvariantError, match="do not have the network's shapes"):
        replace(
            member := model.model_.leader, weights={name: each[1:] for name, each in member.weights.items()}
        )


def test_names_are_printed_as_text():
    frame = pl.DataFrame({"\x1b[2J价格": [1.0, 2.0, 4.0], "b": [0.0, 1.0, 0.5]})
    text = str(LinearRegression().fit(frame, [1, 2, 3]).summary())
    assert "\\x1b[2J价格" in text
    assert "no standard errors" in text  # three rows leave three coefficients no freedom


@pytest.mark.parametrize(
    "setting",
    [{"solver": "qr"}, {"alpha": -1}, {"alpha": np.nan}, {"fit_intercept": "no"}, {"text_encoding": 1}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        LinearRegression(**setting).fit([[0.0], [1.0]], [0, 1])


@pytest.mark.parametrize("seed", range(6))
def test_columns_that_are_constant_in_a_fold_do_not_spoil_the_choice_of_penalty(seed):
    rng = np.random.default_rng(seed)
    X = np.hstack([rng.normal(size=(300, 3)), np.tile(rng.normal(0, 1e3, 12), (300, 1))])
    X[np.arange(12), np.arange(3, 15)] += rng.normal(0, 1e3, 12)  # each varies in one row alone
    y = X[:, :3] @ [3, -2, 1] + rng.normal(0, 0.1, 300)
    oracle = RidgeCV(np.geomspace(1e-4, 1e8, 7), cv=5).fit(X, y)
    assert LinearRegression(alpha="auto").fit(X, y).score(X, y) == pytest.approx(oracle.score(X, y), abs=1e-4)
