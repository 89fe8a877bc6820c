"""A scout's errors choose formulas and combinations of categories, which then act as any other input does."""

import json
from functools import cache

import numpy as np
import onnxruntime
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from scipy.stats import chisquare, norm
from sklearn.metrics import log_loss

from plainnet import MLPClassifier, MLPRegressor, load, scan_table
from plainnet.columns.inputs import conform_table
from plainnet.encoders.combinations import CombinationEncoder
from plainnet.evaluation.mixing import Sources
from plainnet.export.onnx.check import feeds
from plainnet.training.screening.residuals import Residuals

QUICK = {"effort": "quick", "random_state": 0}


def loans(rows, seed=0):
    """The risk is a wave in debt over income, which neither column shows alone."""
    rng = np.random.default_rng(seed)
    debt, income = np.exp(rng.normal(10, 1, (2, rows)))
    risk = np.sin(5 * np.log(debt / income)) + rng.normal(0, 0.2, rows)
    return pl.DataFrame({"debt": debt, "income": income, "age": rng.uniform(20, 70, rows), "risk": risk})


@cache
def lender():
    return MLPRegressor(**QUICK).fit(loans(3000), "risk")


def visits(rows, seed=0):
    """Each of 1,500 combinations has a class of its own, of which no level and no pair says much."""
    rng = np.random.default_rng(0)
    a = rng.integers(35, size=1500)
    b = (a + rng.integers(5, size=1500)) % 35
    c = (a + rng.integers(8, size=1500)) % 35
    label = np.random.default_rng(1).integers(2, size=(35, 35, 35))
    some = np.random.default_rng(seed + 2).integers(1500, size=rows)
    columns = {
        name: [f"{name}{level}" for level in levels[some]]
        for name, levels in zip("abc", (a, b, c), strict=True)
    }
    noise = np.random.default_rng(seed).normal(size=rows)
    return pl.DataFrame(columns | {"noise": noise, "label": label[a, b, c][some]})


@cache
def clinic():
    return MLPClassifier(**QUICK).fit(visits(6000), "label")


def in_onnx(model, X, path, output):
    model.to_onnx(path)
    inputs = feeds(model.model_, conform_table(X, model.model_.schema))
    return onnxruntime.InferenceSession(path).run([output], inputs)[0]


def test_a_ratio_is_found_and_pays():
    assert lender().generated_features_[0] in ("debt / income", "income / debt")
    new = loans(2000, seed=1)
    assert (
        np.sqrt(np.mean(np.square(lender().predict(new) - new["risk"].to_numpy()))) < 0.25
    )  # the noise is 0.2


@pytest.mark.filterwarnings("ignore:.*a likely leak")
@pytest.mark.parametrize("kind", ["number", "rare class", "sure class", "copies"])
def test_hardly_anything_is_generated_where_no_formula_matters(kind):
    found = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(size=(600, 8))
        y = np.log(X[:, 0]) + rng.normal(size=600) * (0 if kind == "sure class" else X[:, 1])
        if kind == "copies":
            X, y = X[:200].repeat(4, axis=0), y[:200].repeat(4)
        if "class" in kind:
            model = MLPClassifier(**QUICK).fit(X, y > np.quantile(y, 0.95 if kind == "rare class" else 0.5))
        else:
            model = MLPRegressor(**QUICK).fit(X, y)
        found += len(model.generated_features_)
    assert found <= 1


@pytest.mark.parametrize("loss", [None, "poisson"])
@pytest.mark.parametrize("kind", ["rare counts", "rare amounts", "long tail"])
def test_hardly_anything_is_generated_for_a_skewed_target_that_is_only_noise(kind, loss):
    found = 0
    for seed in range(3):
        rng = np.random.default_rng(seed)
        y = rng.lognormal(0, 2, 1500) if kind == "long tail" else rng.poisson(0.05, 1500)
        y = y * rng.gamma(2, 500, 1500) if kind == "rare amounts" else y
        found += len(MLPRegressor(loss=loss, **QUICK).fit(rng.normal(size=(1500, 8)), y).generated_features_)
    assert found <= 1


def test_the_time_between_two_dates_is_found(tmp_path):
    rng = np.random.default_rng(0)
    start, days = np.datetime64("2020-01-01") + rng.integers(1500, size=1500), rng.integers(60, size=1500)
    X = pl.DataFrame({"end": start + days, "start": start})
    model = MLPRegressor(**QUICK).fit(X, np.sin(days / 3) + rng.normal(0, 0.2, 1500))
    assert model.generated_features_ == ["end − start"]
    assert np.abs(model.predict(X) - np.sin(days / 3)).mean() < 0.1
    np.testing.assert_allclose(
        in_onnx(model, X, tmp_path / "graph", "prediction"), model.predict(X), atol=1e-4
    )


def test_a_row_a_day_gets_its_ratio_though_it_could_be_a_series():
    table = loans(2000).with_columns(day=np.datetime64("2020-01-01") + np.arange(2000))
    model = MLPRegressor(time_by="day", **QUICK).fit(table, "risk")
    assert model.generated_features_[0] in ("debt / income", "income / debt")


def test_the_score_is_a_chi_square_tests_z():
    rng = np.random.default_rng(0)
    bins, y = np.arange(4000) % 20, rng.random(4000) < 0.5 + 0.1 * (np.arange(4000) % 20 == 3)
    errors = (y - y.mean())[None]
    residuals = Residuals(
        np.arange(4000), errors, np.ones_like(errors), np.full(errors.shape, y.var()), errors
    )
    counts = np.array([np.bincount(bins, y), np.bincount(bins, ~y)])
    expected = 200 * np.array([[y.mean()], [1 - y.mean()]]).repeat(20, axis=1)
    p_value = chisquare(counts.ravel(), expected.ravel(), ddof=20).pvalue
    assert residuals.score(bins) == pytest.approx(norm.isf(p_value), abs=0.05)


def test_any_value_of_a_formulas_columns_gives_one_finite_answer_everywhere(tmp_path):
    odd = [None, 0.0, -5.0, 1e-300, 1e300, -1e300, 3e4]
    X = pl.DataFrame(
        [(debt, income, 40.0) for debt in odd for income in odd], ["debt", "income", "age"], orient="row"
    )
    expected = lender().predict(X)
    assert np.isfinite(expected).all()
    lender().save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), expected)
    np.testing.assert_allclose([lender().predict(row)[0] for row in X.to_dicts()], expected, atol=1e-5)
    np.testing.assert_allclose(in_onnx(lender(), X, tmp_path / "graph", "prediction"), expected, atol=1e-4)


def test_a_formula_is_worked_out_again_when_one_of_its_columns_is_changed():

    model, first, second = lender().model_, loans(50, seed=1), loans(50, seed=2)
    encoded = [model.encode(conform_table(rows, model.schema)) for rows in (first, second)]
    sources = Sources(model)
    mixed = model.predict_encoded(sources.mix(sources.single("income"), *encoded))
    np.testing.assert_allclose(mixed[:, 0], lender().predict(second.with_columns(first["income"])), atol=1e-5)


def test_a_constrained_column_is_in_no_formula_and_stays_monotonic():
    model = MLPRegressor(monotonic_cst={"debt": 1}, **QUICK).fit(loans(1000), "risk")
    assert not any("debt" in name for name in model.generated_features_)
    rising = pl.DataFrame({"debt": np.geomspace(100, 1e7, 300), "income": 2e4, "age": 40.0})
    assert np.diff(model.predict(rising)).min() > -1e-5


def test_the_report_and_inspect_name_the_formulas(tmp_path, plainnet):  # noqa: F811
    lender().save(path := tmp_path / "model.plainnet")
    names, new = lender().generated_features_, loans(100, seed=1)
    lender().report(new, new["risk"], tmp_path / "page.html")
    assert json.loads(plainnet("inspect", path, "--json").out)["generated_features"] == names
    assert names[0] in plainnet("inspect", path).out
    assert names[0] in (tmp_path / "page.html").read_text("utf-8").partition("Features that the fit made")[2]


def test_a_stream_and_a_checkpoint_give_the_same_formulas(tmp_path):
    loans(3000).write_parquet(tmp_path / "loans.parquet")
    streamed = MLPRegressor(checkpoint=tmp_path / "fit", **QUICK)
    first = streamed.fit(scan_table(tmp_path / "loans.parquet"), "risk").predict(loans(20))
    assert streamed.generated_features_ == lender().generated_features_
    again = streamed.fit(scan_table(tmp_path / "loans.parquet"), "risk").predict(loans(20))
    np.testing.assert_array_equal(again, first)


def test_three_categories_are_taken_together_where_that_pays(tmp_path):
    new = visits(1500, seed=1)
    assert clinic().settings_["combinations"] == (("a", "b", "c"),)
    assert log_loss(new["label"], clinic().predict_proba(new)) < 0.2  # a guess has 0.69
    found = in_onnx(clinic(), new, tmp_path / "graph", "probabilities")
    np.testing.assert_allclose(found, clinic().predict_proba(new), atol=1e-4)


def test_no_combination_is_stored_where_it_does_not_pay():
    table = visits(2000).with_columns(label=pl.col("a").str.ends_with("1") ^ (pl.col("noise") > 1))
    assert not MLPClassifier(**QUICK).fit(table, "label").model_.leader.plan.of_type(CombinationEncoder)


@pytest.mark.parametrize("given", [{"categorical_encoding": "onehot"}, {"numeric_encoding": "zscore"}])
def test_an_encoding_that_the_user_chose_gets_nothing_that_it_cannot_read(given):
    table = loans(1000).hstack(visits(1000).drop("label"))
    model = MLPRegressor(epochs=8, **QUICK, **given).fit(table, "risk")
    assert bool(model.generated_features_) == ("categorical_encoding" in given)
    assert not model.settings_["combinations"]


def test_a_combination_is_stored_only_as_a_short_hash():
    (encoder,) = clinic().model_.leader.plan.of_type(CombinationEncoder)
    assert encoder.keys.max() < 256 * 6000


def test_new_levels_in_partial_fit_leave_the_combinations_statistics_as_they_were(tmp_path):
    table = visits(6000).with_columns(pl.col("a").replace("a7", None))
    model = MLPClassifier(**QUICK).fit(table, "label")

    def statistics():
        plan = model.model_.leader.plan
        return plan.of_type(CombinationEncoder)[0].encode(plan.encode(conform_table(table, plan.schema)))

    before = statistics()
    model.partial_fit(table.head(20).drop("label").with_columns(a=pl.lit("new")), table["label"].head(20))
    assert model.model_.leader.plan.inputs.levels[0] == 37
    np.testing.assert_array_equal(statistics(), before)
