"""Under `time_by`, each series is predicted from its own past, with intervals of its own size."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from plainnet import MLPRegressor, load
from plainnet.encoders.blur import blurred_means
from plainnet.encoders.series.forecasts import METHODS, simple_forecasts
from plainnet.encoders.series.outliers import Columns, Outliers, Values
from plainnet.encoders.series.shifts import periods_since_a_shift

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


WEEKS = np.arange(156)[:, None]


def panel(seed=0):
    """(weeks, shops) sales of very different sizes, with seasons, a yearly peak and noise."""
    pattern = 1 + 0.3 * np.sin(WEEKS * np.pi / 26) + (WEEKS % 52 == 10)
    return [2, 60, 140, 5000] * pattern * np.random.default_rng(seed).normal(1, 0.05, (len(WEEKS), 4))


def outliers_of(history, columns=None):
    """A mask of the history's shape."""
    rows = Values(history.ravel(), *np.indices(history.shape).reshape(2, -1))
    return Outliers(rows, columns or Columns(), history.shape, 52).among(rows).reshape(history.shape)


def marked(weeks, shops=slice(None)):
    marks = np.zeros((len(WEEKS), 4), bool)
    marks[weeks, shops] = True
    return marks


@pytest.mark.parametrize("factor", [15, 100, -1000])
@pytest.mark.parametrize(
    "slips",
    [marked(50, 1), marked(153), marked([154, 155]), marked([90, 91, 92]), marked([5, 40, 70, 95, 150])],
    ids=["lone", "a week", "the last two weeks", "three weeks", "scattered"],
)
def test_slips_are_outliers_however_many_series_have_them(slips, factor):
    np.testing.assert_array_equal(outliers_of(np.where(slips, factor, 1) * panel()), slips)


def test_what_returns_or_lasts_or_is_foretold_is_no_outlier():
    for real in (marked([30, 82, 135], 1), marked(slice(150, None), 1)):
        assert not outliers_of(np.where(real, 30, 1) * panel()).any()
    offers, slip = marked([20, 90, 140]), marked(60, 2)
    history = np.where(offers, 12, 1) * np.where(slip, 1000, 1) * panel()
    for columns in (Columns(numbers=[5.0 - offers.ravel()]), Columns(codes=[offers.ravel().astype(int)])):
        np.testing.assert_array_equal(outliers_of(history, columns), slip)


def test_a_lone_extreme_is_an_outlier_even_if_it_is_small_beside_the_level():
    np.testing.assert_array_equal(outliers_of(1e6 + panel() + 1e5 * marked(50, 3)), marked(50, 3))


@pytest.mark.parametrize("factor", [0.5, 2, 3])
@pytest.mark.parametrize("week", [70, 100, 145, 153])
def test_a_shift_is_dated_though_it_stays_within_the_seasons_range(factor, week):
    history = np.where(marked(slice(week, None), 1), factor, 1) * panel(seed=week)
    assert periods_since_a_shift(history, 52, amounts=True).tolist() == [156, 156 - week, 156, 156]


def test_a_dip_a_year_ago_is_no_shift_now():
    history = np.where(marked(slice(100, 106), 1), 0.3, 1) * panel()
    assert (periods_since_a_shift(history, 52, amounts=True) == 156).all()


@pytest.mark.parametrize(
    "level",
    [lambda week: 1 + week / 50, lambda week: 1.01**week, lambda week: 1 + 2 * (week >= 145)],
    ids=["linear", "compound", "a jump"],
)
def test_a_level_that_moves_is_followed_despite_a_bad_export(level):
    def pattern(week):
        return level(week) * (1 + 0.3 * np.sin(week * np.pi / 26) + (week % 52 == 10))

    past, later = sales(pattern, dict(list(SIZES.items())[:4]), weeks=182)
    past = past.with_columns(pl.col("units") * np.where(marked(140, slice(3)).ravel(), 100, 1))
    model = MLPRegressor(**QUICK).fit(past, "units")
    assert np.abs(model.predict(later) / later["mean"].to_numpy() - 1).mean() < 0.04
    assert 0.65 < share_covered(model, later) < 0.95


@pytest.mark.parametrize(("time_by", "told"), [("week", "is left out of the fit"), (None, "chase those")])
def test_the_warning_of_an_outlier_says_what_becomes_of_it(time_by, told):
    with pytest.warns(UserWarning, match=f"1 outlier.*{told}"):
        MLPRegressor(**QUICK | {"time_by": time_by}, epochs=1).fit(PAST, "units")


def test_blurring_hides_a_lone_amount_and_does_not_settle_a_count():
    rng = np.random.default_rng(0)
    lone = rng.uniform(1, 1000, (1, 500))
    changes = np.abs(blurred_means(lone, lone.ravel(), amounts=True) / lone - 1)
    assert np.median(changes) > 0.004 and changes.max() < 0.02
    counts = rng.poisson(2, (100, 50)).astype(float)
    assert 0.01 < np.mean(blurred_means(counts, counts.ravel(), amounts=True).round() != counts) < 0.1
