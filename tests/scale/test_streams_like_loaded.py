"""A stream gets the recipe, the splits and the features that the same rows get in memory.

Most tests shrink the survey's sample, so that most of the rows are outside it, as in a large file.
"""

# ruff: noqa: F811  (the fixture is imported, then named as an argument)
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from command_line import plainnet  # noqa: F401
from PIL import Image
from scale_data import shop_table

from plainnet import (
    BlendRegressor,
    LinearRegression,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    load,
    read_table,
    scan_table,
)
from plainnet.datasets import resampling, survey
from plainnet.datasets.arguments import read_dataset
from plainnet.datasets.units import Units
from plainnet.encoders.base import Encodings
from plainnet.encoders.categories import CategoryEncoder
from plainnet.encoders.rows import Rows
from plainnet.encoders.statistics import StatisticsEncoder
from plainnet.training.features import Features, Preparation
from plainnet.training.targets import fit_target
from plainnet.training.task import Task

QUICK = {"effort": "quick", "random_state": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def scanned(tmp_path, monkeypatch):
    """Writes a table, and gives a scan of it whose sample holds only so many rows."""

    def write(table, sample_rows=500, chunk_rows=700):
        monkeypatch.setattr(survey, "_SAMPLE_ROWS", sample_rows)
        table.write_parquet(tmp_path / "rows.parquet")
        return scan_table(tmp_path / "rows.parquet", chunk_rows=chunk_rows)

    return write


def row_ids(data):
    return np.concatenate(list(data.chunks(lambda chunk: chunk.row_ids)))


def every_split(data):
    """The row ids on each side of the test split, and of each fold that training then makes."""
    train, test = resampling.testing_fold(data, 0.2, 0).divide(data)
    yield row_ids(train), row_ids(test)
    for folds in (resampling.member_folds(train, 3, 0.2, 0), resampling.cross_validation_folds(train, 4, 0)):
        by_chunk = list(
            train.chunks(
                lambda chunk, folds=folds: [
                    (chunk.row_ids[fold.training], chunk.row_ids[fold.validation]) for fold in folds.of(chunk)
                ]
            )
        )
        for parts in zip(*by_chunk, strict=True):
            yield tuple(np.concatenate(side) for side in zip(*parts, strict=True))


@pytest.mark.parametrize("kind", ["copies", "copies of texts", "groups", "groups in order"])
def test_no_split_of_a_stream_parts_a_unit(scanned, rng, kind):
    unit = np.arange(6000) // 4 if kind == "groups in order" else rng.permutation(6000) % 1500
    features = {
        "copies": {"x": rng.normal(size=1500)[unit], "kind": [f"k{each % 7}" for each in unit]},
        "copies of texts": {
            "note": [f"the customer number {each} wrote a long letter to us" for each in unit]
        },
    }.get(kind, {"x": rng.normal(size=6000), "who": [f"p{each}" for each in unit]})
    scan = scanned(pl.DataFrame(features | {"y": rng.integers(2, size=1500)[unit]}))
    types = {"note": "text"} if "note" in features else None
    data = read_dataset(scan, "y", True, groups="who" if "who" in features else None, column_types=types)
    for training, held_out in every_split(data):
        assert 0.15 < len(held_out) / (len(training) + len(held_out)) < 0.3
        assert not set(unit[training]) & set(unit[held_out])


def test_every_split_of_a_stream_by_time_holds_out_later_rows(scanned, rng):
    day = rng.permutation(6000) // 10
    scan = scanned(pl.DataFrame({"day": day, "y": rng.normal(size=6000)}))
    for training, held_out in every_split(read_dataset(scan, "y", False, time_by="day")):
        assert len(held_out) > 300 and day[training].max() < day[held_out].min()


def test_rows_of_a_stream_that_agree_by_chance_are_no_copies(scanned, rng):
    """Holding out all the rows of one case and outcome would hide that outcome from training."""
    table = pl.DataFrame(rng.integers(8, size=(20_000, 4)), ["a", "b", "c", "d"]).with_columns(
        y=rng.integers(2, size=20_000)
    )
    assert Units.of(read_dataset(scanned(table), "y", True)).by == "row"


def test_a_streams_one_very_common_row_is_shared_among_the_folds(scanned, rng):
    table = pl.DataFrame(
        rng.permutation(np.vstack([rng.normal(size=(3000, 3)), np.zeros((3000, 3))])), ["a", "b", "y"]
    )
    for training, held_out in every_split(read_dataset(scanned(table), "y", False)):
        assert 0.15 < len(held_out) / (len(training) + len(held_out)) < 0.3


@pytest.mark.parametrize("seed", range(3))
def test_a_streams_test_rows_are_unrelated_to_numpys_draws(scanned, seed):
    area = np.random.default_rng(seed).uniform(size=6000)
    data = read_dataset(scanned(pl.DataFrame({"area": area, "y": area**2})), "y", False)
    _, test = resampling.testing_fold(data, 0.2, seed).divide(data)
    assert area[row_ids(test)].mean() == pytest.approx(0.5, abs=0.03)


def test_each_class_of_a_stream_keeps_a_training_row(scanned, rng):
    labels = np.append(["usual"] * 5970, [f"rare{each}" for each in range(30)])
    data = read_dataset(scanned(pl.DataFrame({"x": rng.normal(size=6000), "y": labels})), "y", True)
    train, _ = resampling.testing_fold(data, 0.5, 0).divide(data)
    assert len(train.census.class_weights) == 31


@pytest.mark.parametrize("flags", [(), ("--group-by", "town"), ("--time-by", "age")])
def test_a_stream_that_fits_in_its_sample_has_the_very_test_rows_of_the_loaded_file(plainnet, flags):
    shop_table(900).write_csv("rows.csv")
    command = (
        "fit",
        "rows.csv",
        "--target",
        "grade",
        "--drop",
        "sales",
        "--model",
        "linear",
        "--json",
        *flags,
    )
    loaded, streamed = plainnet(*command).json, plainnet(*command, "--chunk-rows", 130).json
    assert streamed["baseline"] == pytest.approx(loaded["baseline"])
    assert streamed["metrics"]["log_loss"] == pytest.approx(loaded["metrics"]["log_loss"], rel=1e-4)


def test_a_level_that_only_the_test_rows_have_is_unknown_to_the_model(plainnet, monkeypatch, rng):
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", 300)
    day = np.arange(3000)
    pl.DataFrame(
        {"day": day, "shop": [f"s{each // 100}" for each in day], "y": rng.normal(size=3000)}
    ).write_csv("rows.csv")
    plainnet(
        "fit",
        "rows.csv",
        "--target",
        "y",
        "--time-by",
        "day",
        "--chunk-rows",
        500,
        "--epochs",
        1,
        "--out",
        "m.plainnet",
    )
    levels = load("m.plainnet").model_.leader.plan.of_type(CategoryEncoder)[0].levels[0].levels
    assert "s0" in levels and "s29" not in levels


def with_streets(rng, rows=6000):
    street = rng.integers(600, size=rows)
    y = rng.normal(size=600)[street] + 0.5 * rng.normal(size=rows)
    return pl.DataFrame({"street": [f"s{each}" for each in street], "x": rng.normal(size=rows), "y": y})


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (MLPRegressor, {"epochs": 3}),
        (MLPRegressor, {"epochs": 3, "cv": 3}),
        (BlendRegressor, {"effort": "quick"}),
    ],
)
def test_a_stream_gets_the_candidates_settings_and_encoders_of_the_loaded_rows(scanned, rng, kind, options):
    table = with_streets(rng, 3000)
    loaded, streamed = (
        kind(random_state=0, **options).fit(X, "y").model_ for X in (table, scanned(table, 1500))
    )
    for one, other in zip(streamed.record.candidates, loaded.record.candidates, strict=True):
        # Rows come in another order, so a candidate may just win the race in one fit and not in the other.
        added = {0, one.settings["added_members"]}
        assert abs(one.settings["members"] - other.settings["members"]) in added
        assert one.settings | {"members": 0} == other.settings | {"members": 0}
    assert [each.kind for each in streamed.leader.plan.encoders] == [
        each.kind for each in loaded.leader.plan.encoders
    ]


def statistics_of(data):
    preparation = Preparation(Encodings("robust", "embedding", level_statistics=True))
    folds = resampling.member_folds(data, 2, 0.2, 0)
    return Features.fit(data, Task(fit_target(data)), folds, preparation, 0)


def test_a_streams_statistics_count_every_row(scanned, rng):
    table = with_streets(rng)
    plan = statistics_of(read_dataset(scanned(table), "y", False, column_types={"street": "category"})).plan
    by_street = table.group_by("street").agg(pl.len(), pl.col("y").sum()).sort("street")
    codes = plan.of_type(CategoryEncoder)[0].levels[0].encode(by_street["street"])[:, None]
    found = plan.of_type(StatisticsEncoder)[0].encode(Rows(len(codes), codes=codes))
    counts = by_street["len"].to_numpy()
    assert np.corrcoef(found[:, 0], np.log1p(counts))[0, 1] > 0.99999
    assert np.corrcoef(found[:, 1], by_street["y"].to_numpy() / (counts + 3))[0, 1] > 0.99  # blurred


@pytest.mark.parametrize("groups", [None, "who"])
def test_a_streamed_rows_statistics_know_neither_its_own_target_nor_its_groups(scanned, rng, groups):
    who = rng.permutation(6000) // (5 if groups else 1)
    street, noise = rng.integers(300, size=6000)[who], rng.normal(size=6000)[who]
    table = pl.DataFrame({"street": [f"s{each}" for each in street], "x": rng.normal(size=6000), "y": noise})
    table = table.with_columns(who=who) if groups else table
    features = statistics_of(read_dataset(scanned(table, 1500), "y", False, groups=groups))
    shards = [features.read(index).examples for index in range(len(features.shards))]
    means, targets = (
        np.concatenate([each.rows.numbers[:, -1] for each in shards]),
        np.concatenate([each.targets[:, 0] for each in shards]),
    )
    assert means.std() > 0.5 and abs(np.corrcoef(means, targets)[0, 1]) < 0.1  # a leak gives over 0.2


def test_a_stream_by_time_follows_each_series_as_well_as_in_memory(scanned, rng):
    week, shop = np.arange(130).repeat(30), np.tile(np.arange(30), 130)
    y = rng.uniform(50, 500, 30)[shop] * (1 + (week % 52 == shop)) + rng.normal(0, 3, len(week))
    table = pl.DataFrame(
        {"day": np.datetime64("2020-01-03") + 7 * week, "shop": [f"s{each}" for each in shop], "y": y}
    )
    past, future = table[:3300], table[3300:]
    errors = [
        np.abs(
            MLPRegressor(time_by="day", **QUICK).fit(X, "y").predict(future) - future["y"].to_numpy()
        ).mean()
        for X in (past, scanned(past, 2000))
    ]
    assert errors[1] < 1.5 * errors[0] < 0.1 * y.mean()


def test_a_streams_target_goes_on_a_log_scale_unless_any_row_is_zero(scanned, rng):
    x = rng.normal(size=3000)
    table = pl.DataFrame({"x": x, "y": np.exp(2 * x + 0.5 * rng.normal(size=3000))})
    assert MLPRegressor(epochs=1, **QUICK).fit(scanned(table), "y").model_.target.objective.link == "exp"
    table[2999, "y"] = 0
    assert (
        MLPRegressor(epochs=1, **QUICK).fit(scanned(table, 100), "y").model_.target.objective.link
        == "identity"
    )


def test_a_streams_rows_of_no_weight_are_left_out(scanned, rng):
    x, kept = rng.normal(size=3000), np.arange(3000) >= 1500
    table = pl.DataFrame({"x": x, "w": kept * 1.0, "y": np.where(kept, x, 50) + rng.normal(size=3000)})
    assert MLPRegressor(**QUICK).fit(scanned(table), "y", "w").predict({"x": 0.0})[0] == pytest.approx(
        0, abs=0.3
    )


def test_a_streams_clustered_errors_are_statsmodels(scanned, rng):
    firm, x = rng.integers(40, size=3000), rng.normal(size=3000)
    y = x + rng.normal(size=40)[firm] + rng.normal(size=3000)
    scan = scanned(pl.DataFrame({"firm": firm, "x": x, "y": y}))
    ours = LinearRegression(standard_errors="cluster").fit(scan, "y", groups="firm").summary().coefficients
    theirs = sm.OLS(y, sm.add_constant(x)).fit(cov_type="cluster", cov_kwds={"groups": firm})
    np.testing.assert_allclose(ours["std_error"], theirs.bse, rtol=1e-6)


@pytest.mark.parametrize("model", [LogisticRegression(), MLPClassifier(**QUICK)], ids=["linear", "mlp"])
@pytest.mark.parametrize("columns", [["photo", "y"], ["photo", "x", "y"]])
def test_a_stream_learns_from_its_photos(scanned, tmp_path, rng, model, columns):
    for number in range(120):
        Image.new("RGB", (8, 8), (200 * (number % 2), number, 90)).save(tmp_path / f"{number}.png")
    table = {
        "photo": [f"{number}.png" for number in range(120)],
        "x": rng.normal(size=120),
        "y": ["a", "b"] * 60,
    }
    model.fit(scanned(pl.DataFrame(table)[columns], 60, 50), "y")
    assert model.score(read_table(tmp_path / "rows.parquet"), "y") > 0.95


def test_a_stream_of_texts_is_judged_and_then_trained_on_whole(scanned, rng):
    words = np.array(["très", "bon", "été", "mauvais", "café", "déçu", "film", "soir"])
    picks = rng.integers(8, size=(600, 6))
    table = pl.DataFrame({"note": [" ".join(row) for row in words[picks]], "y": (picks == 5).any(axis=1)})
    options = QUICK | {"column_types": {"note": "text"}}
    loaded, streamed = (MLPClassifier(**options).fit(X, "y") for X in (table, scanned(table, 300, 200)))
    assert streamed.settings_ == loaded.settings_ and streamed.settings_["final_members"]
    assert streamed.predict(["film decu soir", "film bon soir"]).tolist() == [True, False]


def test_a_stream_is_judged_once_on_the_users_validation_rows(scanned):
    table, new = shop_table(2000).drop("grade"), shop_table(300, seed=1).drop("grade")
    model = MLPRegressor(members=1, **QUICK).fit(scanned(table), "sales", X_val=new)
    error = np.sqrt(np.mean(np.square(model.predict(new) - new["sales"].to_numpy())))
    assert model.candidates_["loss"][0] == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize("by", [{"groups": "site"}, {"time_by": "site"}])
def test_a_stream_finds_the_groups_and_times_that_its_even_sample_misses(scanned, rng, by):
    site = np.append([1, 2, 3], np.full(5997, 4))
    data = read_dataset(
        scanned(pl.DataFrame({"site": site, "x": rng.normal(size=6000), "y": rng.normal(size=6000)}), 100),
        "y",
        False,
        **by,
    )
    train, test = resampling.testing_fold(data, 0.2, 0).divide(data)
    assert test.rows and not set(site[row_ids(train)]) & set(site[row_ids(test)])


@pytest.mark.parametrize(("lowest", "advice"), [(1, "gamma"), (0, "tweedie"), (-1, None)])
def test_a_stream_suggests_only_a_loss_that_all_its_rows_allow(scanned, rng, caplog, lowest, advice):
    table = pl.DataFrame({"x": rng.normal(size=12_000), "y": np.append(rng.lognormal(size=11_999), lowest)})
    with caplog.at_level("INFO", "plainnet"):
        LinearRegression().fit(scanned(table, 300, 3000), "y")
    assert [loss for loss in ("gamma", "tweedie") if loss in caplog.text] == ([advice] if advice else [])


def test_copies_in_a_messy_stream_are_split_as_in_the_loaded_file(plainnet, rng):
    """The sample is typed afresh and the chunks are read alike, so a row must hash the same either way."""

    def row():
        day = f"{rng.integers(13, 28)}/0{rng.integers(1, 9)}/2024"
        cells = [day, f"{rng.integers(999)},5 kg", rng.choice(["Yes", "no", ""]), f"0{rng.integers(9)}"]
        return ";".join([*cells, f"{rng.normal():.3f}".replace(".", ",")])

    rows = [row() for _ in range(200)]
    Path("rows.csv").write_text(
        "\n".join(["day;weight;new;code;y", *rng.permutation(rows * 3)]), encoding="utf-8"
    )
    command = ("fit", "rows.csv", "--target", "y", "--model", "linear", "--json")
    assert plainnet(*command, "--chunk-rows", 70).json["baseline"] == pytest.approx(
        plainnet(*command).json["baseline"]
    )
