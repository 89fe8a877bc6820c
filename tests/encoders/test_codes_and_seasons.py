"""Numbers that are codes, series in time, and statistics that never see a member's held-out targets."""

import numpy as np
import polars as pl
import pytest

from plainnet import MLPRegressor
from plainnet.columns.inputs import conform_table
from plainnet.datasets.arguments import read_dataset
from plainnet.datasets.folds import AllRows
from plainnet.datasets.resampling import member_folds
from plainnet.encoders.base import Encodings
from plainnet.encoders.codes import CodeEncoder
from plainnet.encoders.seasons import SeasonEncoder
from plainnet.encoders.series.encoders import SeriesEncoder
from plainnet.encoders.series.past import HAS_PAST, SHOWN
from plainnet.training.features import Features, Preparation
from plainnet.training.targets import fit_target
from plainnet.training.task import Task

QUICK = {"effort": "quick", "random_state": 0}


def encoded(data, folds, series=None):
    encodings = Encodings("robust", "embedding", level_statistics=True, series=series)
    preparation = Preparation(encodings, member_features=True)
    return Features.fit(data, Task(fit_target(data)), folds, preparation, 0).read(0).examples.rows


def encoded_numbers(data, folds):
    return encoded(data, folds).numbers


def coded(model):
    return [name for each in model.model_.leader.plan.of_type(CodeEncoder) for name in each.columns]


def test_a_number_is_also_a_category_only_if_its_values_matter_one_by_one(tmp_path):
    rng = np.random.default_rng(0)
    code, size = rng.integers(600, size=(2, 6000))
    X, y = pl.DataFrame({"clerk": code * 7, "size": size}), rng.normal(size=600)[code] + np.sin(size / 50)
    model = MLPRegressor(**QUICK).fit(X[:5000], y[:5000])
    assert coded(model) == ["clerk"]
    assert model.score(X[5000:], y[5000:]) > 0.9
    model.to_onnx(tmp_path / "m.onnx")  # which checks itself
    assert coded(MLPRegressor(**QUICK, monotonic_cst={"clerk": 1}).fit(X[:5000], y[:5000])) == []
    # Copies of a row agree on its value and its target, which says nothing of the column.
    again = np.tile(np.arange(300), 5)
    assert coded(MLPRegressor(**QUICK).fit(X[again], rng.normal(size=300)[again])) == []


def test_no_feature_of_a_member_depends_on_a_target_that_it_holds_out():
    rng = np.random.default_rng(0)
    X, y = pl.DataFrame({"shop": [f"s{each}" for each in rng.integers(50, size=500)]}), rng.normal(size=500)
    rule = member_folds(read_dataset(X, y, False), 3, 0.2, 0)
    folds = rule.of(read_dataset(X, y, False))

    def features(y):
        numbers = encoded_numbers(read_dataset(X, y, False), rule).reshape(3, 500, -1)
        return (numbers - numbers.mean(axis=1, keepdims=True)) / numbers.std(
            axis=1, keepdims=True
        )  # one scale serves all

    shuffled = y.copy()
    shuffled[folds[1].validation] = rng.permutation(y[folds[1].validation])
    first, second = features(y), features(shuffled)
    np.testing.assert_allclose(first[1], second[1], atol=1e-4)
    assert np.abs(first[0] - second[0]).max() > 0.5


def sales(dates, period):
    """Forty series, each with a level, a trend, and a peak in one season of its own."""
    rng, step = np.random.default_rng(0), np.arange(len(dates)).repeat(40)
    series = np.tile(np.arange(40), len(dates))
    y = rng.uniform(50, 500, 40)[series] * (1 + 0.05 * step / period + (step % period == series % period))
    X = pl.DataFrame(
        {
            "shop": series // 8,
            "item": [f"i{each}" for each in series % 8],
            "rain": rng.integers(3, size=len(y)),
            "day": dates[step],
        }
    )
    return X, y + rng.normal(0, 3, len(y))


@pytest.mark.parametrize(
    ("dates", "period"),
    [
        (np.datetime64("2020-01-03") + 7 * np.arange(140), 52),
        ((np.datetime64("2015-01") + np.arange(60)).astype("datetime64[D]") + 14, 12),
    ],
    ids=["weeks", "months"],
)
def test_later_rows_are_predicted_better_than_by_the_year_before(dates, period, tmp_path):
    (X, y), cut = sales(dates, period), 40 * (len(dates) - period // 2)
    model = MLPRegressor(time_by="day", **QUICK).fit(X[:cut], y[:cut])
    plan = model.model_.leader.plan
    assert plan.of_type(SeasonEncoder)[0].seasons == period
    assert set(plan.of_type(SeriesEncoder)[0].columns) == {"shop", "item", "day"}
    predicted = model.predict(X[cut:])
    assert np.abs(predicted - y[cut:]).mean() < np.abs(y[cut - 40 * period : -40 * period] - y[cut:]).mean()
    np.testing.assert_allclose(model.explain(X[-3:]).sum_horizontal(), predicted[-3:], rtol=1e-4)
    module = model.to_torch()
    np.testing.assert_allclose(module(**module.encode(X[cut:])).detach(), predicted, rtol=1e-3)
    model.to_onnx(tmp_path / "m.onnx")
    strange = X[-2:].with_columns(shop=99, day=pl.Series([None, dates[-1].item()]))
    assert np.isfinite(plan.encode(conform_table(strange, plan.schema)).offset).all()


def test_a_training_rows_series_features_come_from_earlier_rows_alone():
    X, y = sales(np.datetime64("2020-01-03") + 7 * np.arange(80), 52)

    def forecasts(y):
        """Before the methods are blended, by a few shares that all the rows set."""
        rows = encoded(read_dataset(X, y, False, time_by="day"), AllRows(1), ("shop", "item"))
        return rows.offset + np.sinh(rows.numbers[:, HAS_PAST - len(SHOWN) : HAS_PAST]) * rows.spread

    changed = np.concatenate([y[:2400], y[2400:2480] * 1.5, y[2480:]])  # too brief to be a shift
    np.testing.assert_allclose(forecasts(changed)[2080:2440], forecasts(y)[2080:2440], rtol=1e-4)
    assert np.abs(forecasts(changed) / forecasts(y) - 1)[2440:].max() > 0.1
