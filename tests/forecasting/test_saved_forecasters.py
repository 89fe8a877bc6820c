"""A saved forecaster keeps its forecasts, which holds the networks' inputs to what they were.

Never regenerate a file of saved/. Run as a script, this adds those that are missing.
"""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import plainnet
from plainnet.forecasting import candidates
from plainnet.forecasting.calendar import Cycle
from plainnet.model.file import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")


def rows(series, steps, first, step):
    """Made by arithmetic, since a generator's numbers may change with NumPy."""
    shop, at = np.indices((series, steps)).reshape(2, -1)
    price = 4.0 + (at * (shop + 3)) % 5 // 3
    return pl.DataFrame(
        {
            "shop": shop // 2,
            "item": shop % 2,
            "time": [first + step(int(number)) for number in at],
            "price": price,
            "offer": np.where(at % 11 == 0, "leaflet", "none"),
            "floor": 100.0 * (shop + 1),
            "visits": (at * 7 + shop) % 13,
            "y": np.where(at % 37 == 5, np.nan, (shop + 1) * (20 + at % 7 + at % 12 + (at * at) % 5) / price),
        }
    )


HISTORIES = {
    "days": rows(4, 620, date(2022, 1, 1), timedelta),
    "months": rows(4, 60, date(2015, 1, 15), lambda number: timedelta(round(30.44 * number))),
    "hours": rows(4, 200, np.datetime64("2024-03-01T00").item(), lambda number: timedelta(hours=number)),
}


def forecast(path):
    data = HISTORIES[path.stem]
    is_future = pl.col("time").rank("dense", descending=True) <= 3
    forecasts = plainnet.load(path).forecast(data.filter(~is_future), data.filter(is_future), coverage=0.8)
    return forecasts.drop("time")


def test_saved_forecasters_give_the_forecasts_that_they_did():
    paths = sorted(SAVED.glob("*/*.plainnet"))
    for path in paths:
        assert_frame_equal(forecast(path), pl.read_csv(path.with_suffix(".csv")), rel_tol=1e-4)
    specs = [candidate.spec for path in paths for candidate in plainnet.load(path).model_.mixture.candidates]
    assert {spec.method for spec in specs} == set(get_args(candidates.Method))
    assert {cycle for spec in specs for cycle in spec.cycles} == set(get_args(Cycle))


if __name__ == "__main__":
    from plainnet.forecasting import mixture

    usual_recipe, usual_standings = candidates._network_recipe, mixture._standings

    def small_recipe(spec, *rest):
        return usual_recipe(spec, *rest).changed(
            hidden_layer_sizes=() if spec.method == "linear" else (3,), members=1
        )

    def equal_standings(specs, *rest):
        share = 1 / len(specs)
        return tuple(
            replace(one, median_weight=share, mean_weight=share) for one in usual_standings(specs, *rest)
        )

    candidates._network_recipe, mixture._standings = small_recipe, equal_standings
    for name, data in HISTORIES.items():
        if not (path := SAVED / str(FORMAT_VERSION) / f"{name}.plainnet").exists():
            path.parent.mkdir(exist_ok=True)
            forecaster = plainnet.Forecaster("time", 3, ["shop", "item"], ["price", "offer"], random_state=0)
            forecaster.fit(data, "y").save(path)
            forecast(path).write_csv(path.with_suffix(".csv"), float_precision=6)
