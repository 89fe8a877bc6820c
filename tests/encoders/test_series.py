"""Under `time_by`, each series is predicted from its own past, with intervals of its own size."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from plainnet import MLPRegressor, load
from plainnet.encoders.blur import blurred_means
from plainnet.encoders.series.forecasts import METHODS, simple_forecasts
from plainnet.encoders.series.outliers import Outliers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of the slip and the new shop

QUICK = {"time_by": "week", "effort": "quick", "n_jobs": 1, "random_state": 0}
END = 120  # weeks of training, which end near the seasons' peak
SIZES = {f"shop {number}": size for number, size in enumerate([50, 100, 200, 400, 800, 1600])}
SIZES |= {"tiny": 2, "young": 20, "closed": 300, "silent": 30, "unseen": 600}


def sales(pattern=lambda week: 1 + 0.7 * np.sin(week * np.pi / 26), sizes=SIZES, weeks=END + 26):
    week, shop = np.arange(weeks).repeat(len(sizes)), np.tile(list(sizes), weeks)
    mean = np.tile(list(sizes.values()), weeks) * pattern(week) * ((shop != "closed") | (week < END - 8))
    units = mean * np.random.default_rng(0).normal(1, 0.05, len(week))
    dates = np.datetime64("2022-01-03") + 7 * week
    rows = pl.DataFrame({"week": dates, "shop": shop, "units": units})
    is_known = (
        (shop != "unseen") & ((shop != "young") | (week >= END - 5)) & ((shop != "silent") | (week < 60))
    )
    is_later = week >= weeks - 26
    return rows.filter(is_known & ~is_later), rows.with_columns(mean=mean).filter(is_later)


PAST, LATER = sales()
PAST[-30, "units"] = 1e7  # a slip, among the held-out rows


@cache
def fitted(loss=None):
    return MLPRegressor(loss=loss, **QUICK).fit(PAST, "units")


def share_covered(model, rows):
    lower, upper = np.transpose(model.predict_interval(rows, coverage=0.8))
    return np.mean((lower <= rows["units"].to_numpy()) & (rows["units"].to_numpy() <= upper))


@pytest.mark.parametrize("loss", [None, "absolute_error", "poisson"])
def test_every_series_with_a_past_is_predicted_at_its_own_level(loss):
    predicted = LATER.with_columns(prediction=fitted(loss).predict(LATER))
    totals = {shop: rows for (shop,), rows in predicted.group_by("shop")}
    assert totals.pop("closed")["prediction"].max() < 0.02 * SIZES["closed"]
    assert SIZES["shop 0"] < totals.pop("unseen")["prediction"].mean() < SIZES["shop 5"]
    for rows in totals.values():
        assert (rows["prediction"] - rows["mean"]).abs().mean() < 0.15 * rows["mean"].mean()


def test_intervals_follow_each_series_size_and_season():
    rows = LATER.filter(~pl.col("shop").is_in(["closed", "unseen"]))
    widths = np.ptp(fitted().predict_interval(rows, coverage=0.8), axis=1) / rows["mean"].to_numpy()
    assert 0.05 < widths.min() < np.median(widths) < 0.3  # the noise alone needs 0.13
    assert 0.65 < share_covered(fitted(), rows) < 0.97
    assert share_covered(fitted(), LATER.filter(shop="unseen")) > 0.7


def test_rows_that_are_held_out_in_the_off_season_do_not_close_the_intervals():
    past, later = sales(lambda week: week % 52 < 16, dict(list(SIZES.items())[:6]), weeks=180)
    model = MLPRegressor(**QUICK).fit(past, "units")
    assert share_covered(model, later.filter(pl.col("mean") > 0)) > 0.55
    assert model.predict(later).min() == np.min(model.predict_interval(later, coverage=0.99)) == 0


@pytest.mark.parametrize("loss", [None, "poisson"])
def test_every_form_of_the_model_agrees(loss, tmp_path):
    model = fitted(loss)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model").predict_interval(LATER, 0.8), model.predict_interval(LATER, 0.8)
    )
    module = model.to_torch()
    np.testing.assert_allclose(
        module(**module.encode(LATER)).detach(), model.predict(LATER), rtol=1e-3, atol=0.1
    )
    model.to_onnx(tmp_path / "graph", interval=0.8)  # which checks itself against `predict`


def test_held_out_rows_reject_a_past_that_only_misleads():
    price = np.random.default_rng(1).uniform(size=len(PAST))
    model = MLPRegressor(**QUICK).fit(PAST.with_columns(price=price, units=np.sin(6 * price)), "units")
    for tried, weights in ((fitted(), [1, 0]), (model, [0, 1])):
        assert tried.candidates_["name"][-1] == "without series"
        assert tried.candidates_["weight"].to_list() == weights
    assert not any("series" in encoder.kind for encoder in model.model_.leader.plan.encoders)
    assert model.predict(LATER.with_columns(price=0.8)).max() < -0.8  # a signed target has no floor


def test_one_series_alone_and_several_candidates_share_one_plan(tmp_path):
    past, later = (rows.drop("shop") for rows in sales(sizes={"only": 100}))
    model = MLPRegressor(**QUICK | {"effort": "normal"}, epochs=3).fit(past, "units")
    assert len(model.model_.plans) == 1 < np.count_nonzero(model.candidates_["weight"])
    assert np.abs(model.predict(later) / later["mean"].to_numpy() - 1).mean() < 0.15
    model.to_onnx(tmp_path / "graph", interval=0.8)


@pytest.mark.parametrize("amounts", [True, False])
def test_an_exact_pattern_is_carried_on_and_lent_to_a_young_series(amounts):
    pattern, levels = np.random.default_rng(0).uniform(0.5, 2, 12)[np.arange(48) % 12, None], [10, 500, 40]
    truth = pattern * levels if amounts else pattern + levels
    history = truth[:36].copy()
    history[:33, 2] = np.nan
    forecasts = simple_forecasts(history, 12, amounts)
    for at, (name, _) in enumerate(METHODS):
        if name in ("own", "common"):
            np.testing.assert_allclose(forecasts.values[..., at], truth[36:], rtol=0.02)
    assert forecasts.has_year.tolist() == [True, True, False]


def test_a_lone_extreme_is_an_outlier_but_a_yearly_one_is_not():
    week = np.arange(110)
    y = np.random.default_rng(0).normal(100, 3, len(week))
    for far, expected in (([50], [50]), ([50, 102], []), ([50, 51], [])):
        rows = np.where(np.isin(week, far), 1000, y), np.zeros(len(week), int), week % 52
        assert np.flatnonzero(Outliers(*rows, (1, 52)).among(*rows)).tolist() == expected


def test_blurring_hides_a_lone_amount_and_does_not_settle_a_count():
    rng = np.random.default_rng(0)
    lone = rng.uniform(1, 1000, (1, 500))
    changes = np.abs(blurred_means(lone, lone.ravel(), amounts=True) / lone - 1)
    assert np.median(changes) > 0.004 and changes.max() < 0.02
    counts = rng.poisson(2, (100, 50)).astype(float)
    assert 0.01 < np.mean(blurred_means(counts, counts.ravel(), amounts=True).round() != counts) < 0.1
