"""A change counts by what it does to the model, and the gate fails when the predictions have moved."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor, scan_table

pytestmark = pytest.mark.filterwarnings("ignore:The (mean|predictions|probabilities)", "ignore:.*likely leak")

DAY = np.datetime64("2020-01-01")


def drifted(model, X):
    return dict(model.drift(X).filter(drifted=True).select("column", "reason").rows())


def marked(rng, share, count=5000):
    return rng.random(count) < share


# From the rows that are marked, a column in which those differ from the others.
COLUMNS = {
    "a level": lambda rare, rng: np.where(rare, "y", "n"),
    "a level among many": lambda rare, rng: np.where(
        rare, "y", rng.choice([f"k{n}" for n in range(40)], len(rare))
    ),
    "a flag": lambda rare, rng: rare.astype(float),
    "a tail": lambda rare, rng: np.where(rare, 200, 0) + rng.random(len(rare)),
    "a gap": lambda rare, rng: np.where(rare, np.nan, rng.random(len(rare))),
}


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("effect", [0, 20])
def test_a_rare_value_counts_only_if_the_model_minds_it(kind, effect, tmp_path):
    rng = np.random.default_rng(0)

    def rows(share):
        rare, x = marked(rng, share), rng.normal(size=5000)
        y = x + effect * rare + rng.normal(0, 0.1, 5000)
        return pl.DataFrame({"c": COLUMNS[kind](rare, rng), "x": x, "y": y}).fill_nan(None)

    model = LinearRegression().fit(rows(0.01), "y")
    assert not any(drifted(model, rows(0.01)) for _ in range(3))
    found = drifted(model, changed := rows(0.05 if kind == "a level among many" else 0.04))
    assert list(found) == (["c"] if effect else [])
    changed.write_parquet(tmp_path / "new.parquet")
    assert drifted(model, scan_table(tmp_path / "new.parquet", chunk_rows=1500)) == found


def test_levels_whose_effects_cancel_and_a_level_that_has_gone():
    rng = np.random.default_rng(0)

    def rows(share):
        return pl.DataFrame({"c": rng.choice(["up", "down", "flat"], 5000, p=[share, share, 1 - 2 * share])})

    past = rows(0.015)
    model = LinearRegression().fit(
        past, past["c"].replace_strict({"up": 9.0, "down": -9.0, "flat": 0}).alias("y")
    )
    for share in (0, 0.04):
        assert "which moves the predictions" in drifted(model, rows(share))["c"]


def dated(rng, days):
    return pl.DataFrame({"day": DAY + days, "x": rng.normal(size=len(days))})


def test_later_dates_count_if_they_move_the_predictions():
    rng = np.random.default_rng(0)
    past, later = dated(rng, rng.integers(300, size=1500)), dated(rng, 300 + rng.integers(70, size=700))
    is_weekend = pl.col("day").dt.weekday() > 5
    past = past.with_columns(y=pl.col("x") + 4 * is_weekend)
    model = MLPRegressor(effort="quick", random_state=0, n_jobs=1).fit(past, "y")
    assert not drifted(model, later)
    assert list(drifted(model, later.filter(is_weekend))) == ["day"]
    assert list(drifted(model, later.with_columns(pl.col("x") + 2))) == ["x"]


@pytest.mark.parametrize("stray", [-18_262, 5_000])
def test_stray_dates_are_found_among_later_ones(stray):
    rng = np.random.default_rng(0)
    past = dated(rng, rng.integers(1000, size=1000))
    model = LinearRegression().fit(past, past["x"].to_numpy() + rng.normal(0, 0.1, 1000))
    days = 1000 + rng.integers(30, size=1000)
    assert not drifted(model, dated(rng, days))
    assert (
        "just later, but" in drifted(model, dated(rng, np.where(marked(rng, 0.03, 1000), stray, days)))["day"]
    )


def test_the_gate_fails_when_only_the_predictions_have_moved(plainnet):  # noqa: F811
    texts = ["my card was stolen so help me now please", "so what is the rate for euros now please"]
    model = LogisticRegression().fit(pl.DataFrame({"t": texts * 100}), ["card", "rate"] * 100)
    model.save("m")
    for cells, flagged in ((texts * 100, []), (texts[:1] * 200, ["(predictions)"])):
        (new := pl.DataFrame({"t": cells})).write_csv("new.csv")
        assert list(drifted(model, new)) == flagged
        result = plainnet("drift", "m", "new.csv", "--fail-on-drift", "--json", "--report", "r.html")
        assert result.code == len(flagged)
        assert json.loads(result.out)["columns"] == model.drift(new).to_dicts()
        assert ("No drift" in Path("r.html").read_text("utf-8")) != bool(flagged)


def correlated(rng, correlation, count=1500):
    """Each column is standard normal, whatever the correlation."""
    a, other = rng.normal(size=(2, count))
    return pl.DataFrame({"a": a, "b": correlation * a + np.sqrt(1 - correlation**2) * other})


@pytest.mark.parametrize(
    "model",
    [LinearRegression(), LogisticRegression(), MLPRegressor(effort="quick", random_state=0, n_jobs=1)],
)
def test_the_gate_fails_when_the_predictions_narrow_or_widen(model, plainnet):  # noqa: F811
    rng = np.random.default_rng(0)
    past = correlated(rng, -0.5)
    y = past.sum_horizontal().to_numpy() + rng.normal(size=len(past))
    model.fit(past, y > 0 if isinstance(model, LogisticRegression) else y).save("m")
    assert not any(drifted(model, correlated(rng, -0.5, count)) for count in (2, 10, 100, 5000))
    for correlation, word in ((-1, "vary less"), (-0.9, "vary less"), (0.9, "vary more")):
        new = correlated(rng, correlation)
        assert word in drifted(model, new)["(predictions)"]
    new.write_csv("new.csv")
    assert drifted(model, scan_table("new.csv", chunk_rows=400)) == drifted(model, new)
    assert plainnet("drift", "m", "new.csv", "--fail-on-drift").code == 1


def test_a_spread_that_a_few_rows_make_or_that_overfitting_explains_is_no_change():
    rng = np.random.default_rng(0)
    model = LinearRegression().fit(x := rng.lognormal(0, 2, (2000, 1)), x[:, 0] + rng.normal(size=2000))
    assert not any(drifted(model, rng.lognormal(0, 2, (count, 1))) for count in [30, 300, 3000] * 3)
    model.fit(rng.normal(size=(200, 110)), rng.normal(size=200))
    assert not drifted(model, rng.normal(size=(3000, 110)))


def test_the_training_rows_pass_though_only_the_latest_were_held_out():
    rng = np.random.default_rng(0)
    past = dated(rng, days := np.arange(600)).with_columns(y=days / 50 + rng.normal(size=600))
    assert not drifted(
        MLPRegressor(effort="quick", time_by="day", random_state=0, n_jobs=1).fit(past, "y"), past
    )


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_a_model_that_predicts_almost_one_value_raises_no_alarm(kind):
    rng = np.random.default_rng(0)
    model = kind(effort="quick", random_state=0, n_jobs=1).fit(
        rng.random((300, 2)), rng.integers(2, size=300)
    )
    assert not drifted(model, X := rng.random((3000, 2)))
    model.model_ = replace(model.model_, record=replace(model.model_.record, training_predictions=None))
    assert not drifted(model, X)  # as in a file that has only the held-out predictions


def test_a_row_or_two_of_one_class_among_many_is_no_move():
    X = np.repeat(np.eye(30), 10, axis=0)
    model = LogisticRegression(C=100).fit(X, X.argmax(axis=1))
    assert not drifted(model, X[:1]) and not drifted(model, X[9:11])


@pytest.mark.parametrize(("rows", "far_rows", "value"), [(1000, 3, 1e4), (20_000, 1, -1e6), (30, 1, 300)])
def test_a_few_far_values_count_only_if_they_move_the_predictions(rows, far_rows, value):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"a": rng.normal(size=2000), "unread": rng.normal(size=2000)})
    model = LinearRegression().fit(X, 2 * X["a"].to_numpy())
    usual, far = rng.normal(size=(2, rows))
    far[:far_rows] = value
    assert list(drifted(model, pl.DataFrame({"a": far, "unread": usual}))) == ["a"]
    assert not drifted(model, pl.DataFrame({"a": usual, "unread": far}))


@pytest.mark.parametrize("draw", ["standard_cauchy", "lognormal", "exponential"])
def test_a_long_tail_is_not_taken_for_far_values(draw):
    values = getattr(np.random.default_rng(0), draw)
    for rows in (100, 2000):
        x = values(size=(rows, 1))
        model = LinearRegression().fit(x, x[:, 0])
        assert not any(drifted(model, values(size=(1000, 1))) for _ in range(10))


@pytest.mark.parametrize("first_day", [330, 349, 360])
def test_dates_that_straddle_the_end_of_training_are_just_later(first_day):
    rng = np.random.default_rng(0)

    def rows(days):
        return pl.DataFrame({"day": DAY + days, "x": rng.normal(size=len(days))})

    X = rows(rng.integers(365, size=2000))
    model = LinearRegression().fit(X, X["x"].to_numpy() + rng.normal(size=2000))
    assert not drifted(model, rows(first_day + rng.integers(45, size=1000)))
    assert "day" in drifted(model, rows(rng.integers(45, size=1000)))
