"""`Forecaster`, its backtest, its command and its route, as users call them."""

import json
import pickle
import warnings
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from browsing import OVERFLOWING
from command_line import plainnet as command  # noqa: F401
from polars.testing import assert_frame_equal
from series_data import FIRST_DAY, QUICK, shop_sales, split
from sklearn.metrics import mean_pinball_loss
from starlette.testclient import TestClient

import plainnet
from plainnet import Forecaster
from plainnet.serve import create_app

HORIZON = 14
SALES = shop_sales()
PAST, LATER = split(SALES, HORIZON)
FUTURE = LATER.drop("units")
KEYS = ["shop", "day"]


def new_forecaster(**changes):
    return Forecaster("day", HORIZON, ["shop"], ["price"], **QUICK | changes)


@pytest.fixture(scope="module")
def fitted():
    return new_forecaster().fit(PAST, "units")


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    fitted.save(path := tmp_path_factory.mktemp("forecaster") / "model.plainnet")
    return path


@pytest.fixture(scope="module")
def backtest():
    return new_forecaster().backtest(SALES, "units", windows=2)


def relative_error(forecast, actual):
    return (forecast["median"] / actual["units"] - 1).abs().mean()


def test_it_learns_the_season_and_the_planned_price_for_series_of_any_size(fitted):
    forecast = fitted.forecast(PAST, FUTURE, coverage=0.8, quantiles=[0.99, 0.01, 0.5])
    assert forecast.columns == [
        *KEYS,
        "prediction",
        "median",
        "lower",
        "upper",
        "quantile_0.99",
        "quantile_0.01",
        "quantile_0.5",
    ]
    assert forecast[KEYS].equals(LATER[KEYS])
    assert relative_error(forecast, LATER) < 0.1  # the noise alone gives 0.08
    assert 0.7 < LATER["units"].is_between(forecast["lower"], forecast["upper"]).mean() < 0.92
    ordered = forecast[
        "quantile_0.01", "lower", "median", "quantile_0.5", "upper", "quantile_0.99"
    ].to_numpy()
    assert (np.diff(ordered) >= 0).all()
    relative_widths = (forecast["upper"] - forecast["lower"]) / forecast["median"]
    assert relative_widths.min() > 0.12 and relative_widths.max() < 0.6  # though sizes differ 400-fold


def test_newer_rows_and_unseen_series_need_no_refit(fitted):
    past, later = split(
        shop_sales(3, 260, seed=1).with_columns(pl.col("shop") + " new", pl.col("units") * 1e4), HORIZON
    )
    assert relative_error(fitted.forecast(past, later), later) < 0.11


def test_a_series_forecast_depends_on_neither_the_order_of_the_rows_nor_the_other_series(fitted):
    whole = fitted.forecast(PAST, FUTURE, 0.8)
    order = np.random.default_rng(0).permutation(len(FUTURE))
    shuffled = fitted.forecast(PAST.sample(fraction=1, shuffle=True, seed=0).to_pandas(), FUTURE[order], 0.8)
    assert_frame_equal(shuffled, whole[order])
    alone = fitted.forecast(PAST.filter(shop="shop 3"), FUTURE.filter(shop="shop 3"), 0.8)
    assert_frame_equal(alone, whole.filter(shop="shop 3"), rel_tol=1e-4)


def test_a_seed_fixes_the_fit_whatever_the_order_of_the_rows_and_the_threads(fitted):
    again = new_forecaster(n_jobs=1).fit(PAST.reverse(), "units")
    assert_frame_equal(again.forecast(PAST, FUTURE), fitted.forecast(PAST, FUTURE))


def test_the_future_may_be_filled_in_or_run_on_in_the_history(fitted):
    rows = fitted.future_rows(PAST)
    assert rows.columns == FUTURE.columns and rows["price"].is_null().all()
    assert rows[KEYS].sort(KEYS).equals(FUTURE[KEYS].sort(KEYS))
    one_file = pl.concat([PAST, FUTURE], how="diagonal")
    assert_frame_equal(fitted.forecast(one_file).sort(KEYS), fitted.forecast(PAST, FUTURE).sort(KEYS))


def test_a_series_that_lacks_its_last_rows_is_forecast_for_the_same_dates(fitted):
    short = PAST.filter((pl.col("shop") != "shop 2") | (pl.col("day") < FUTURE["day"].min() - timedelta(5)))
    assert (
        relative_error(fitted.forecast(short, FUTURE).filter(shop="shop 2"), LATER.filter(shop="shop 2"))
        < 0.15
    )


def test_one_slip_of_the_keyboard_wrecks_nothing(fitted):
    slipped = PAST.clone()
    slipped[len(PAST) // 12 - 4, "units"] = 100_000.0
    with pytest.warns(UserWarning, match="100,000 for shop 'shop 0'"):
        forecast = fitted.forecast(slipped, FUTURE)
    assert relative_error(forecast[:HORIZON], LATER[:HORIZON]) < 0.15


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (None, "future of 'price'"),
        (FUTURE.drop("price"), "future lacks a column.*'price'"),
        (
            FUTURE.with_columns(price=pl.when(pl.col("shop") != "shop 4").then("price")),
            "'price' is empty in 14 rows.*'shop 4'",
        ),
        (pl.concat([FUTURE, FUTURE[20]]), "two rows for shop 'shop 1' at 2023-07-13"),
        (FUTURE.with_columns(pl.col("day") + timedelta(1)), "12 rows outside the horizon"),
        (FUTURE.with_columns(pl.col("day") - timedelta(1)), "12 rows outside the horizon"),
        (FUTURE.with_columns(pl.col("shop").replace("shop 1", "shop 99")), "no values of shop 'shop 99'"),
    ],
)
def test_a_future_that_cannot_be_answered_is_refused_by_name(fitted, future, message):
    with pytest.raises(ValueError, match=message):
        fitted.forecast(PAST, future)


@pytest.mark.parametrize(
    "changes",
    [
        {"horizon": 0},
        {"horizon": 2.5},
        {"series": 3},
        {"effort": "hard"},
        {"skipped": 0},
        {"known": ["units"]},
    ],
)
def test_a_parameter_that_cannot_be_used_is_named(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        Forecaster(**{"time": "day", "horizon": 3, "series": "shop"} | changes).fit(PAST, "units")


def test_the_mean_of_intermittent_demand_adds_up_though_its_median_is_nothing():
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.1, 0.3, (150, 1))
    demand = (rng.random((150, 60)) < chances) * rng.integers(1, 6, (150, 60))
    part, month = np.indices(demand.shape).reshape(2, -1)
    data = pl.DataFrame({"part": part, "month": month, "n": demand.ravel()}).filter(pl.col("n") > 0)
    forecaster = Forecaster("month", 6, ["part"], skipped="zero", **QUICK).fit(data, "n")
    forecast = forecaster.forecast(data, coverage=0.9)
    assert forecast["prediction"].sum() == pytest.approx(6 * 3 * chances.sum(), rel=0.1)
    assert (forecast["median"] == 0).mean() > 0.95 and (forecast["lower"] == 0).all()
    assert (forecast["upper"] % 1 == 0).all() and 2.5 < forecast["upper"].mean() < 5


@pytest.mark.parametrize(
    "values", [[5, 5, 5, 5, 5, 5], [0, 0, 0], [9, 6, 3], [4, None, 5], [-3.5, -1, -2, -4], [1e-9, 2e-9]]
)
def test_a_few_points_give_a_sane_forecast(values):
    data = {"year": list(range(2000, 2000 + len(values))), "y": values}
    forecast = Forecaster("year", 5, **QUICK).fit(data, "y").forecast(data, coverage=0.8)
    known = [value for value in values if value is not None]
    assert forecast["year"].to_list() == list(range(data["year"][-1] + 1, data["year"][-1] + 6))
    assert (forecast["prediction"] - known[-1]).abs().max() <= 4 * np.ptp(known)
    assert (forecast["lower"].min() >= 0) == (min(known) >= 0)
    assert (forecast["upper"] > forecast["lower"]).all() or len(set(known)) < 3 or known == [9, 6, 3]


def test_other_columns_are_read_for_the_past_and_a_known_category_for_the_future():
    """Orders follow the enquiries of three days before, and vanish on a holiday."""
    rng = np.random.default_rng(0)
    enquiries, is_holiday = rng.uniform(50, 150, 2503), rng.random(2500) < 0.1
    data = pl.DataFrame(
        {"day": range(2500), "enquiries": enquiries[3:], "orders": enquiries[:-3] * ~is_holiday}
    )
    data = data.with_columns(holiday=pl.when(is_holiday).then(pl.lit("a day of rest")))
    scores = Forecaster("day", 2, known=["holiday"], **QUICK).backtest(data, "orders", windows=30)
    assert scores.metrics()["mae"] < 0.3 * scores.metrics("seasonal naive")["mae"]


def test_a_saved_forecaster_gives_the_same_forecasts(fitted, saved):
    for copy in (plainnet.load(saved), pickle.loads(pickle.dumps(fitted))):
        assert_frame_equal(copy.forecast(PAST, FUTURE, 0.9), fitted.forecast(PAST, FUTURE, 0.9))
        assert repr(copy) == repr(fitted) and copy.frequency_ == "every day"
    with pytest.raises(ValueError, match="holds a forecaster"):
        plainnet.Predictor(saved)


def test_the_file_holds_no_value_no_series_name_and_no_rare_level(tmp_path):
    data = PAST.with_columns(
        pl.col("units") + 7e6,
        event=pl.when(pl.int_range(pl.len()) == 99)
        .then(pl.lit("zqxjk"))
        .otherwise(pl.col("price").replace_strict({4.0: "sale", 5.0: "none"})),
    )
    Forecaster("day", HORIZON, ["shop"], ["event"], **QUICK).fit(data, "units").save(
        path := tmp_path / "model"
    )
    assert b"zqxjk" not in path.read_bytes() and b"shop 3" not in path.read_bytes()
    assert not any((np.abs(array - 7e6) < 1e6).any() for array in safetensors.numpy.load_file(path).values())


def test_a_time_limit_still_gives_a_forecaster():
    with pytest.warns(UserWarning, match="time_limit"):
        hurried = new_forecaster(time_limit=0.001).fit(PAST, "units")
    assert hurried.candidates_["name"].to_list() == [
        "seasonal naive",
        "theta",
        "damped trend",
        "intermittent",
    ]
    assert relative_error(hurried.forecast(PAST, FUTURE), LATER) < 0.4


def test_a_backtests_scores_are_those_of_its_predictions(backtest):
    rows = backtest.predictions.filter(model="Forecaster")
    assert rows[KEYS].sort(KEYS).equals(split(SALES, 2 * HORIZON)[1][KEYS].sort(KEYS))
    scaled = []
    for (shop, _), part in rows.group_by("shop", "window"):
        past = SALES.filter(pl.col("day") < part["day"].min(), shop=shop)["units"].to_numpy()
        scaled.append((part["median"] - part["actual"]).abs().mean() / np.abs(past[7:] - past[:-7]).mean())
    scores = backtest.metrics()
    assert scores["mase"] == pytest.approx(np.mean(scaled))
    assert scores["bias"] == pytest.approx((rows["prediction"] - rows["actual"]).mean())
    assert scores["coverage"] == pytest.approx(rows["actual"].is_between(rows["lower"], rows["upper"]).mean())
    assert backtest.differences.filter(metric="mase")["verdict"].to_list() == ["better"]
    counts = backtest.segments.filter(metric="pinball", model="seasonal naive")["column"].value_counts()
    assert dict(counts.rows()) == {"step": HORIZON, "window": 2, "series": 12}
    naive = backtest.predictions.filter(model="seasonal naive", window=2, step=8).sort("shop")
    assert (
        naive["median"].to_list()
        == PAST.filter(day=PAST["day"].max() - timedelta(6)).sort("shop")["units"].to_list()
    )


def test_a_backtest_is_a_fit_on_what_precedes_the_window_and_sees_nothing_of_it(fitted):
    spoilt = pl.concat([PAST, LATER.with_columns(pl.col("units") * -3)])
    scores = new_forecaster().backtest(spoilt, "units", windows=1)
    levels = np.arange(1, 10) / 10
    expected = fitted.forecast(PAST, FUTURE, 0.8, levels).with_columns(actual=LATER["units"] * -3).sort(KEYS)
    rows = scores.predictions.filter(model="Forecaster").sort(KEYS)
    assert_frame_equal(rows["prediction", "lower"], expected["prediction", "lower"], rel_tol=1e-4)
    losses = [
        mean_pinball_loss(expected["actual"], expected[f"quantile_{level}"], alpha=level) for level in levels
    ]
    assert scores.metrics()["pinball"] == pytest.approx(np.mean(losses), rel=1e-4)


def test_series_on_unrelated_dates_are_tested_on_their_own_last_steps():
    data = pl.DataFrame(
        {"id": np.repeat(range(4), 8), "year": np.arange(32) + 1950, "y": np.arange(32.0) % 5}
    )
    scores = Forecaster("year", 2, ["id"], **QUICK).backtest(data, "y", windows=1)
    assert scores.predictions.filter(model="Forecaster")["year"].to_list() == [
        1956,
        1957,
        1964,
        1965,
        1972,
        1973,
        1980,
        1981,
    ]
    with pytest.raises(ValueError, match="long enough"):
        Forecaster("year", 2, ["id"], **QUICK).backtest(data, "y", windows=4)


def test_the_report_draws_fans_and_keeps_names_as_text(fitted, backtest, browser):
    def renamed(frame):
        return frame.with_columns(pl.col("shop").replace("shop 11", "<img src=x onerror=alert(1)>"))

    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.set_content(fitted.report(renamed(PAST), future=renamed(FUTURE), backtest=backtest).html)
    assert page.locator("svg").count() == 6 + 6 + 3 and not page.locator("img").count()
    assert "<img src=x" in page.inner_text("body") and page.evaluate(OVERFLOWING) == []
    assert "The largest series, in the last window" in backtest.report().html


def test_the_command_gives_what_python_does(command, fitted, saved):  # noqa: F811
    PAST.with_columns(pl.col("day").dt.to_string("%d/%m/%Y")).write_csv("past.csv")
    FUTURE.write_csv("future.csv")
    expected = fitted.forecast(PAST, FUTURE, 0.8)
    columns = [
        "--target",
        "units",
        "--time",
        "day",
        "--horizon",
        HORIZON,
        "--series",
        "shop",
        "--known",
        "price",
    ]
    asked = ["--future", "future.csv", "--interval", 0.8]
    done = command(
        "forecast",
        "past.csv",
        *columns,
        *asked,
        "--effort",
        "quick",
        "--out",
        "out.csv",
        "--backtest",
        1,
        "--json",
    )
    assert done.json["metrics"]["mase"] < 0.5
    assert_frame_equal(pl.read_csv("out.csv", try_parse_dates=True), expected)
    printed = command("forecast", "past.csv", "--model", saved, *asked).out
    assert_frame_equal(pl.read_csv(printed.encode(), try_parse_dates=True), expected)
    assert command("forecast", "past.csv", *columns, "--future-rows", "rows.csv").code == 0
    assert pl.read_csv("rows.csv").shape == FUTURE.shape
    assert command("inspect", saved, "--json").json["horizon"] == HORIZON
    for arguments, message in [
        (["forecast", "past.csv", *columns], "--future-rows"),
        (["forecast", "past.csv", "--target", "units"], "--time and --horizon"),
        (["forecast", "past.csv", "--model", saved, "--horizon", 3], "--horizon 14"),
        (["forecast", "past.csv", "--model", saved, *asked, "--out", "future.csv"], "overwrite"),
        (["predict", saved, "past.csv"], "plainnet forecast --model"),
        (["evaluate", saved, "past.csv"], "plainnet forecast --model"),
    ]:
        refused = command(*arguments)
        assert refused.code == 2 and message in refused.err, refused.err


def test_the_route_gives_what_python_does(fitted, saved):
    def rows(frame):
        return json.loads(frame.write_json())

    client, body = (
        TestClient(create_app(saved)),
        {"history": rows(PAST), "future": rows(FUTURE), "interval": 0.8},
    )
    answer = pl.DataFrame(client.post("/forecast", json=body).json()["predictions"])
    assert_frame_equal(answer.with_columns(pl.col("day").str.to_date()), fitted.forecast(PAST, FUTURE, 0.8))
    assert "/forecast" in client.get("/openapi.json").json()["paths"]
    assert client.get("/model").json()["horizon"] == HORIZON
    unreadable = [body["history"][0] | {"units": "many"}, *body["history"][1:]]
    for change in (
        {"future": None},
        {"history": []},
        {"interval": 80},
        {"history": unreadable},
        {"rows": []},
    ):
        assert client.post("/forecast", json=body | change).status_code == 422
    assert (
        "limit is 100"
        in TestClient(create_app(saved, max_rows=100)).post("/forecast", json=body).json()["error"]
    )


def weekly(values):
    return pl.DataFrame(
        {"week": [FIRST_DAY + timedelta(weeks=week) for week in range(len(values))], "y": values}
    )


@pytest.mark.parametrize("known", [None, ["event"]])
def test_a_closing_that_came_twice_is_forecast_on_its_own_day(known):
    days = pl.date_range(date(2022, 1, 1), date(2024, 12, 27), eager=True)
    closed = pl.Series(
        [date(2022, 3, 9), date(2023, 8, 2), date(2024, 12, 25)]
        if known
        else [date(year, 12, 25) for year in (2022, 2023, 2024)]
    )
    is_closed = days.is_in(closed.implode())
    data = pl.DataFrame(
        {"day": days, "y": np.random.default_rng(0).poisson(100, len(days)) * ~is_closed.to_numpy()}
    )
    data = data.with_columns(event=pl.when(is_closed).then(pl.lit("closed"))) if known else data
    past, later = split(data, 5)
    forecast = Forecaster("day", 5, known=known, **QUICK).fit(past, "y").forecast(past, later)
    assert forecast["median"].to_list() == pytest.approx([100, 100, 0, 100, 100], abs=15)


def test_a_recent_jump_moves_the_forecast_and_does_not_inflate_its_mean():
    data = weekly(np.repeat([100, 300], [100, 10]) + np.random.default_rng(1).normal(0, 3, 110))
    forecast = Forecaster("week", 6, **QUICK).fit(data, "y").forecast(data, coverage=0.8)
    assert forecast["prediction"].to_list() == pytest.approx([300] * 6, rel=0.08)
    assert forecast["upper"].max() < 700


@pytest.mark.parametrize(
    ("places", "value", "message"),
    [
        ([0], 20_000, "lone value"),
        ([100], 20_000, "lone value"),
        ([109], 5e6, "lone value"),
        ([20, 60, 107], -999, "code for"),
    ],
)
def test_slips_and_codes_for_missing_are_gaps(places, value, message):
    values = np.random.default_rng(0).normal(200, 5, 110)
    values[places] = value
    with pytest.warns(UserWarning, match=message):
        forecaster = Forecaster("week", 3, **QUICK).fit(weekly(values), "y")
        forecast = forecaster.forecast(weekly(values), coverage=0.8)
    assert forecast["lower"].min() > 180 and forecast["upper"].max() < 220


def test_a_real_peak_in_a_quiet_series_is_no_slip(fitted):
    quiet = PAST.filter(shop="shop 0").with_columns(
        units=100 + pl.int_range(pl.len()) % 2 + 400 * (pl.int_range(pl.len()) == 50)
    )
    with warnings.catch_warnings(action="error"):
        assert fitted.forecast(quiet, FUTURE.filter(shop="shop 0"))["median"].min() > 50


def test_a_later_history_or_future_that_is_unlike_training_is_named(fitted):
    with pytest.raises(ValueError, match="step every day, and this history has one every week"):
        fitted.forecast(PAST.filter(pl.col("day").dt.weekday() == 1), FUTURE)
    with pytest.warns(UserWarning, match="12 steps with no row"):
        fitted.forecast(PAST.filter(pl.col("day") != FIRST_DAY + timedelta(9)), FUTURE)
    with pytest.warns(UserWarning, match="50.0 in 'price'"):
        fitted.forecast(PAST, FUTURE.with_columns(price=50.0))
