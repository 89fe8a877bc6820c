"""Drift: quiet on more of the same rows, and naming the one column that was changed."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from scipy.sparse import random_array

from plainnet import (
    LinearRegression,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    load,
    read_table,
    scan_table,
)
from plainnet.support.errors import InputError, PlainnetWarning

pytestmark = pytest.mark.filterwarnings("ignore:The mean")


def rows(count, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "size": rng.normal(50, 10, count),
            "noise": rng.random(count),
            "income": np.where(rng.random(count) < 0.2, np.nan, rng.lognormal(3, 1.5, count)),
            "seldom": (rng.random(count) < 0.04) * 0.1,
            "plan": rng.choice(["basic", "plus", "max"], count, p=[0.6, 0.3, 0.1]),
            "town": [f"t{each}" for each in rng.zipf(1.4, count)],
            "day": np.datetime64("2020-01-01") + rng.integers(1000, size=count),
            "note": ["all went well " * each for each in rng.integers(1, 6, count)],
        }
    ).fill_nan(None)


@pytest.fixture(scope="module")
def model():
    train = rows(3000, 0)
    return MLPRegressor(effort="quick", random_state=0, column_types={"note": "text"}).fit(
        train, train["size"] + 5 * (train["plan"] == "max").cast(float)
    )


def drifted(model, X):
    return dict(model.drift(X).filter(drifted=True).select("column", "reason").rows())


def test_more_of_the_same_rows_seldom_raise_an_alarm(model):
    sizes = [1, 5, 30, 200, 2000] * 8 + [50_000]
    assert sum(bool(drifted(model, rows(size, seed))) for seed, size in enumerate(sizes, 1)) <= 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (pl.col("size") + 5, "averages 5"),
        (pl.col("noise") - 0.5 / 12**0.5, "averages 0.3"),
        (pl.col("noise") * 0, "averages 0, against"),
        (pl.col("income") * 100, "times as large"),
        (pl.col("size") / 1000, "1,000 times smaller"),
        (pl.col("seldom") * 100, "outside the training range"),
        ((pl.col("size") - 50) * 3 + 50, "with a deviation of"),
        (pl.lit(None, pl.Float64).alias("size"), "empty in 100% of rows, against 0%"),
        (
            pl.col("income").fill_null(
                pl.col("income").drop_nulls().sample(500, with_replacement=True, seed=0)
            ),
            "empty in 0%",
        ),
        (pl.lit(None, pl.String).alias("plan"), "empty"),
        (pl.col("plan").replace("plus", "premium"), "new levels, such as 'premium'"),
        (pl.col("plan").replace("basic", "max"), "mix has changed"),
        (pl.col("town") + "x", "new levels"),
        (pl.col("day").dt.offset_by("-3y"), "averages 2018"),
        (pl.col("note") + pl.col("note"), "length"),
    ],
)
def test_a_changed_column_is_named_alone_with_what_happened(model, change, words):
    found = drifted(model, rows(500, 99).with_columns(change))
    assert list(found) == [change.meta.output_name()]
    assert words in next(iter(found.values()))


def test_the_score_weighs_a_change_by_its_column_and_moved_predictions_are_told(model):
    with pytest.warns(PlainnetWarning, match="The mean prediction for 'size' is"):
        found = model.drift(rows(500, 1).with_columns(pl.col("size") + 20, pl.col("noise") + 20))
    assert found.columns == ["column", "score", "drifted", "reason"]
    assert found["column"][:2].to_list() == ["size", "noise"]
    assert found["score"][0] > 0.4 > 0.15 > found["score"][1]
    assert "heavily" in found["reason"][0]
    assert model.drift(rows(500, 1).with_columns(size=None))["score"][0] > 0.7


def test_next_months_dates_are_no_drift_but_those_of_years_later_are(model):
    def at(day):
        return rows(500, 1).with_columns(day=np.datetime64(day) + np.arange(500) % 30)

    assert not drifted(model, at("2022-10-01"))
    assert list(drifted(model, at("2030-01-01"))) == ["day"]


def test_the_command_streams_reports_and_fails_on_request(model, plainnet):  # noqa: F811
    model.save("m")
    rows(600, 1).write_csv("same.csv")
    rows(600, 1).with_columns(pl.col("size") * 100, plan=pl.lit("<script>x</script>"), note=None).write_csv(
        "new.csv"
    )
    assert plainnet("drift", "m", "same.csv", "--fail-on-drift").code == 0
    result = plainnet("drift", "m", "new.csv", "--fail-on-drift", "--report", "r.html")
    assert (result.code, "3 of 8 columns" in result.out) == (1, True)
    assert "<script>" not in Path("r.html").read_text()
    whole, streamed = (
        plainnet("drift", "m", "new.csv", "--json", *flags).json for flags in ([], ["--chunk-rows", 70])
    )
    assert whole["columns"] == load("m").drift(read_table("new.csv")).to_dicts()
    assert whole["predictions"] == streamed["predictions"] != None  # noqa: E711
    assert drifted(model, scan_table("new.csv", chunk_rows=70)) == drifted(model, read_table("new.csv"))
    assert "no column 'size'" in (
        rows(5, 1).drop("size").write_csv("few.csv") or plainnet("drift", "m", "few.csv").err
    )
    with pytest.raises(InputError, match="no rows"):
        model.drift(rows(5, 1)[:0])


def test_images_sparse_rows_and_a_lost_exposure():
    rng = np.random.default_rng(0)
    images, y = rng.integers(0, 200, (600, 6, 6), np.uint8), np.arange(300) % 2
    model = MLPClassifier(epochs=1, random_state=0).fit(images[:300], y)
    assert (drifted(model, images[300:]), list(drifted(model, images[300:] + 30))) == ({}, ["image"])
    thin, same, thick = (random_array((300, 50), density=each, rng=rng).tocsr() for each in (0.1, 0.1, 0.3))
    model = LogisticRegression().fit(thin, y)
    assert (drifted(model, same), list(drifted(model, thick))) == ({}, ["X"])
    train = rows(500, 0).select("size", "noise")
    model = LinearRegression(loss="poisson", exposure="noise").fit(train, rng.poisson(1, 500))
    assert list(drifted(model, train.with_columns(noise=None))) == ["noise"]


def test_a_model_without_a_summary_says_so_and_finds_gross_changes():
    train = rows(2000, 0).drop("note", "town")
    model = MLPRegressor(random_state=0, members=1).partial_fit(train, 2 * train["noise"].alias("y"))
    changed = rows(500, 1).with_columns(pl.col("size") * 100, pl.col("plan") + "!", noise=None)
    with pytest.warns(PlainnetWarning, match="no summary"):
        assert (drifted(model, rows(500, 1)), set(drifted(model, changed))) == ({}, {"size", "plan", "noise"})
