"""The statistical candidates against statsforecast, and the weights and bands against what made the data."""

import numpy as np
import polars as pl
import pytest
from statsforecast import models

from plainnet.forecasting.bands import Bands
from plainnet.forecasting.candidates import Candidate, Spec
from plainnet.forecasting.layout import Roles
from plainnet.forecasting.learning import training_history
from plainnet.forecasting.records import as_cells
from plainnet.forecasting.weights import Trial, weigh

HORIZON = 12


def monthly_panel(values):
    """From a (series, months) matrix."""
    series, months = np.indices(values.shape).reshape(2, -1)
    times = (np.datetime64("2000-01") + months).astype("datetime64[D]")
    frame = pl.DataFrame({"id": series, "time": times, "y": values.ravel()})
    return training_history(as_cells(frame, "data"), Roles("time", "y", ("id",)), HORIZON, "missing").panel()


def ours(method, values):
    panel = monthly_panel(values)
    return Candidate(Spec(method, method)).forecast(panel.windows(np.arange(len(values)), panel.lengths), 1)


def theirs(model, values):
    return np.stack([model.forecast(series, HORIZON)["mean"] for series in values])


def trending(seed, seasonal):
    rng, months = np.random.default_rng(seed), np.arange(96)
    level = 200 + 1.5 * months + 2 * rng.normal(size=(6, 96)).cumsum(axis=1) + 2 * rng.normal(size=(6, 96))
    return level * (1 + 0.3 * seasonal * np.sin(months * np.pi / 6))


def test_seasonal_naive_is_statsforecasts():
    values = trending(0, True)
    np.testing.assert_allclose(
        ours("seasonal naive", values), theirs(models.SeasonalNaive(12), values), rtol=1e-6
    )


@pytest.mark.parametrize("seasonal", [False, True])
def test_theta_is_statsforecasts_but_for_its_grid_of_rates(seasonal):
    values = trending(1, seasonal)
    np.testing.assert_allclose(
        ours("theta", values), theirs(models.Theta(12 if seasonal else 1), values), rtol=0.01
    )


def test_a_clear_season_is_found_in_under_two_years():
    values = trending(5, True)
    assert np.abs(ours("theta", values[:, :20]) / values[:, 20:32] - 1).mean() < 0.06


def test_the_damped_trend_is_statsforecasts_but_for_its_grid():
    values = trending(2, False)
    expected, naive = theirs(models.AutoETS(model="AAN", damped=True), values), values[:, -1:]
    assert np.abs(ours("damped trend", values) - expected).mean() < 0.3 * np.abs(naive - expected).mean()


def test_intermittent_demand_is_statsforecasts_once_the_start_is_forgotten():
    rng = np.random.default_rng(3)
    values = rng.poisson(3, (6, 200)) * (rng.random((6, 200)) < 0.4) * 1.0
    np.testing.assert_allclose(ours("intermittent", values), theirs(models.TSB(0.1, 0.1), values), rtol=0.005)


def test_a_filled_gap_owes_nothing_to_later_values():
    values = trending(4, True)
    values[:, [30, 31, 50]] = np.nan
    other = values.copy()
    other[:, 51:] *= 2
    first, second = (monthly_panel(matrix).filled.reshape(6, -1)[:, :51] for matrix in (values, other))
    np.testing.assert_array_equal(first, second)
    assert np.isfinite(first).all()


def random_walks(count, seed=0):
    """Windows of walks whose steps are normal, each of its own size, and their last values as forecasts."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 100 + HORIZON)).cumsum(axis=1) * rng.lognormal(0, 2, (count, 1))
    windows = monthly_panel(values).windows(np.arange(count), np.full(count, 100))
    return windows, np.repeat(values[:, 99:100], HORIZON, axis=1)


def test_weights_follow_the_evidence_and_stay_near_the_prior_without_it():
    def weights(count):
        windows, good = random_walks(count)
        bad = good + 1.5 * windows.scales[:, None] * np.random.default_rng(1).normal(size=good.shape)
        return weigh(Trial(windows, np.stack([good, bad])), np.ones(2), power=1)

    assert weights(500)[0] > 0.85 > weights(1)[0] > 0.5


def test_bands_of_random_walks_are_the_normal_ones():
    windows, medians = random_walks(1500)
    doubts = windows.scales[:, None] / 3
    bands = Bands.fit(Trial(windows, medians[None]), medians, medians, doubts)
    widths = bands.quantile(0.9, bands.around(windows, medians, medians, doubts)) - medians
    deviations = np.diff(windows.recent(100)).std(axis=1, keepdims=True)
    expected = 1.2816 * np.sqrt(np.arange(1, HORIZON + 1))
    np.testing.assert_allclose(np.median(widths / deviations, axis=0), expected, rtol=0.15)
