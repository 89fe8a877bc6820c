"""How a linear model codes a category's levels."""

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest

from plainnet import LinearRegression, LogisticRegression, MLPRegressor, load, read_table, scan_table

pytestmark = pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")

RNG, ROWS = np.random.default_rng(0), 240
TOWNS = np.array(["Ely", "York", "Bath", "Hull"]).repeat([30, 60, 90, 60])
TABLE = pl.DataFrame({"x": RNG.normal(size=ROWS), "town": TOWNS, "kind": ["flat", "house"] * 120})
Y = np.array([3.0, 1, 9, 5]).repeat([30, 60, 90, 60]) + TABLE["x"].to_numpy() + RNG.normal(size=ROWS)
ARMS = ["placebo", "unused", "low", "high"]
GIVEN = ["placebo", "low", "high"] * 80


def names(model):
    return model.summary().coefficients["name"].to_list()


def test_with_no_intercept_the_first_category_keeps_every_level():
    model = LinearRegression(fit_intercept=False).fit(TABLE, Y)
    assert names(model) == ["x", "town=Bath", "town=Ely", "town=Hull", "town=York", "kind=house"]
    np.testing.assert_allclose(model.predict(TABLE), LinearRegression().fit(TABLE, Y).predict(TABLE))
    assert "measured from 'kind=flat'." in str(model.summary())


@pytest.mark.parametrize("intercept", [True, False])
def test_an_unseen_level_is_the_average_rows_in_python_and_onnx(intercept, tmp_path):
    LinearRegression(fit_intercept=intercept).fit(TABLE, Y).save(tmp_path / "m")
    model, new = load(tmp_path / "m"), {"x": [0.5, 0.5], "town": ["Oslo", None], "kind": ["flat", "flat"]}
    expected = model.predict(TABLE.with_columns(x=0.5, kind=pl.lit("flat"))).mean()
    np.testing.assert_allclose(model.predict(new), expected)
    np.testing.assert_allclose(model.explain(new)["town"], 0, atol=1e-9)
    model.to_onnx(tmp_path / "m.onnx")
    feed = {
        "x": np.array(new["x"]),
        "town": np.array(["Oslo", ""], object),
        "kind": np.array(new["kind"], object),
    }
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["prediction"], feed)[0]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_an_unseen_level_among_very_many_is_near_the_average():
    shop = np.arange(3000) % 600
    model = LinearRegression(alpha=0.01).fit(pl.DataFrame({"shop": [f"s{n:03}" for n in shop]}), 1.0 * shop)
    assert model.predict({"shop": "new"})[0] == pytest.approx(shop.mean(), abs=3)


@pytest.mark.parametrize("source", ["pandas", "polars", "parquet", "stream", "arff"])
def test_a_declared_order_gives_the_reference_and_the_terms(source, tmp_path):
    rows = pl.DataFrame({"arm": pl.Series(GIVEN, dtype=pl.Enum(ARMS)), "y": Y})
    rows.write_parquet(tmp_path / "d.parquet")
    header = "@relation r\n@attribute arm {placebo, unused,'low', high} % a, b\n@attribute y real\n@data\n"
    (tmp_path / "d.arff").write_text(header + rows.write_csv(include_header=False))
    given = {
        "pandas": lambda: pd.DataFrame({"arm": pd.Categorical(GIVEN, ARMS, ordered=True), "y": Y}),
        "polars": lambda: rows,
        "parquet": lambda: read_table(tmp_path / "d.parquet"),
        "stream": lambda: scan_table(tmp_path / "d.parquet", chunk_rows=100),
        "arff": lambda: read_table(tmp_path / "d.arff"),
    }[source]()
    model = LinearRegression().fit(given, "y")
    assert names(model) == ["intercept", "arm=low", "arm=high"]
    np.testing.assert_allclose(model.intercept_, Y[::3].mean())
    model.save(tmp_path / "m")
    assert b"unused" not in (tmp_path / "m").read_bytes()


@pytest.mark.parametrize("intercept", [True, False])
def test_partial_fit_learns_late_levels_and_gaps_exactly(intercept):
    rows = TABLE.with_columns(
        pl.col("town").replace("Hull", None), note=pl.Series(RNG.choice(["aa", "bb cc"], ROWS))
    )
    settings = {"fit_intercept": intercept, "column_types": {"note": "text"}, "text_encoding": "counts"}
    model, whole = LinearRegression(**settings), LinearRegression(**settings).fit(rows, Y)
    for start in range(0, ROWS, 30):
        model.partial_fit(rows[start : start + 30], Y[start : start + 30])
    new = pl.concat([rows, rows[:1].with_columns(town=pl.lit("Oslo"))])
    np.testing.assert_allclose(model.predict(new), whole.predict(new))
    np.testing.assert_allclose(model.predict_interval(new), whole.predict_interval(new))


@pytest.mark.parametrize("through_a_file", [False, True])
def test_a_classifier_learns_a_late_level_and_keeps_the_others(through_a_file, tmp_path):
    model = LogisticRegression().partial_fit(pl.DataFrame({"town": ["Bath", "York"] * 3000}), [1, 0] * 3000)
    if through_a_file:
        model.save(tmp_path / "m")
        model = load(tmp_path / "m")
    model.partial_fit(pl.DataFrame({"town": ["Bath", "York", "Ely"] * 4000}), [1, 0, 0] * 4000)
    chances = model.predict_proba({"town": ["Bath", "Ely", "York"]})[:, 1]
    assert chances[0] > 0.7 and max(chances[1:]) < 0.3


def test_partial_fit_keeps_a_networks_intervals():
    model = MLPRegressor((4,), members=1, epochs=2, n_jobs=1, random_state=0).fit(TABLE, Y)
    intervals = model.model_.intervals
    assert intervals and model.partial_fit(TABLE, Y).model_.intervals is intervals
